"""A file in which few rows change gets only its changed columns encoded anew."""

import random
from datetime import datetime, timedelta
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pipetree_assets.table.writing import column_patches
from tests.support.merge_cases import keyed

ROWS = 6000
NOON = datetime(2026, 3, 1, 12, tzinfo=ZoneInfo("UTC"))
HARD = {"delete_when": "text = 'gone'", "delete_mode": "hard"}


def row(key):
    return {
        "k": key,
        "nested": {"text": str(key), "more": [{"k": key}]},
        "text": random.Random(key).randbytes(12).hex(),
        "zero": 0.0,
        "price": Decimal("1.50"),
        "at": NOON + timedelta(seconds=key),
        "flag": key % 2 == 0,
    }


@pytest.mark.parametrize("strategy", ["scd1", "scd2"])
def test_rows_change_as_with_a_join_and_other_columns_keep_their_bytes(project, monkeypatch, strategy):
    monkeypatch.setenv("PIPETREE_FILE_SIZE", "64kB")
    spliced, splice = [], column_patches.splice_columns

    def splice_and_record(original, replacements, out):
        spliced.append(set(pq.read_schema(replacements).names))
        splice(original, replacements, out)

    monkeypatch.setattr(column_patches, "splice_columns", splice_and_record)
    project.tables(t=keyed(strategy, merge=HARD if strategy == "scd1" else {}))
    expected = {key: row(key) for key in range(ROWS)}
    project.write("data/t.parquet", pa.Table.from_pylist(list(expected.values())))
    project.build()
    # The engine makes row groups far larger than these files, so they are given several.
    split_row_groups(project)

    def change(changes, **added):
        for key, values in changes.items():
            expected[key] |= values | added
        project.write("data/t.parquet", pa.Table.from_pylist([expected[key] for key in changes]))
        spliced.clear()
        project.build()
        stored = project.arrow("lake.t").to_pylist()
        current = {each["k"]: each for each in stored if each.get("_is_current", True)}
        live = {key: values for key, values in expected.items() if values["text"] != "gone"}
        # By their text, since -0.0 equals 0.0.
        assert repr(live) == repr({key: {name: current[key][name] for name in live[key]} for key in live})
        assert len(current) == len(live)
        return set().union(*spliced) - {"_updated_at", "_execution_id"}

    keys = range(0, ROWS, 97)
    later = {"zero": -0.0, "price": Decimal("2.25"), "at": NOON - timedelta(days=1)}
    encoded = change({key: later | {"flag": None if key else False} for key in keys})
    if strategy == "scd2":
        assert encoded == {"_valid_to", "_is_current"}
        assert len(project.arrow("lake.t")) == ROWS + len(keys)
        return
    assert encoded == {*later, "flag"}
    assert change({5: {"text": "new"}, ROWS - 1: {"text": "newer"}}) == {"text"}
    # These are left to the engine: a nested value, a row that goes, and a column that the files lack.
    assert change({5: {"nested": {"text": "new", "more": [{"k": 0}]}}}) == set()
    assert change({5: {"text": "gone"}, 6: {"text": "new"}}) == set()
    assert change({ROWS - 1: {}}, added=1) == set()


def split_row_groups(project):
    (entry,) = project.warehouse.glob("lake/t/_delta_log/*.json")
    for file in map(Path, project.delta("lake.t").file_uris()):
        size = file.stat().st_size
        pq.write_table(pq.ParquetFile(file).read(), file, row_group_size=400)
        entry.write_text(entry.read_text().replace(f'"size":{size},', f'"size":{file.stat().st_size},'))
