"""Files of bounded size in the table's order: which a merge opens and writes, and what `maintain` does to them."""

import json
import random
from contextlib import contextmanager
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from itertools import pairwise
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pipetree_assets.engine.embedded import EmbeddedEngine
from pipetree_assets.table.files import pruning
from pipetree_assets.table.log.data_files import DataFile
from pipetree_assets.table.log.delta_log import Commit
from pipetree_assets.table.writing import file_writer
from tests.support.marks import log_of
from tests.support.merge_cases import keyed

SIZE = 64 << 10
ROWS = 20_000
NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)

pytestmark = pytest.mark.long


@pytest.fixture(autouse=True)
def _small_files(monkeypatch):
    monkeypatch.setenv("PIPETREE_FILE_SIZE", "64kB")


def rows_of(keys, n=0, **more):
    chance = random.Random(n)
    keys = list(keys)
    return {"k": keys, "n": [n] * len(keys), "text": [chance.randbytes(8).hex() for _ in keys], **more}


def shuffled(count):
    return random.Random(1).sample(range(count), count)


def load(project, **batches):
    for name, batch in batches.items():
        project.write(f"data/{name}.parquet", pa.table(batch))
    return project.build(select=list(batches))


def files(project, name):
    return set(map(Path, project.delta(f"lake.{name}").file_uris()))


def ranges(project, name, *columns):
    """The lowest and highest row of each file, in order."""
    found = (pq.ParquetFile(file).read(list(columns)).to_pydict().values() for file in files(project, name))
    return sorted((min(rows), max(rows)) for rows in (list(zip(*values, strict=True)) for values in found))


def assert_in_order(project, name, *columns):
    found = ranges(project, name, *columns)
    assert len(found) > 3
    assert all(one[1] <= following[0] for one, following in pairwise(found)), found
    assert max(file.stat().st_size for file in files(project, name)) < 2.5 * SIZE


@contextmanager
def unreadable(paths, but_for_footer=False):
    """The files keep their sizes, so only opening one shows the damage."""
    contents = {path: path.read_bytes() for path in paths}
    for path, content in contents.items():
        kept = content[-8 - int.from_bytes(content[-8:-4], "little") :] if but_for_footer else b""
        path.write_bytes(kept.rjust(len(content), b"\0"))
    yield
    for path, content in contents.items():
        path.write_bytes(content)


def has_any(file, keys):
    return not set(keys).isdisjoint(pq.ParquetFile(file).read()["k"].to_pylist())


def without(project, name, keys):
    return {file for file in files(project, name) if not has_any(file, keys)}


@pytest.mark.parametrize("at_once", [128, 2], ids=["at once", "in rounds"])
def test_a_first_load_gives_bounded_files_in_order(project, monkeypatch, at_once):
    monkeypatch.setattr(EmbeddedEngine, "files_at_once", lambda self, size: at_once)
    monkeypatch.setattr(file_writer, "_UNCLUSTERED_FACTOR", 1)
    keys = shuffled(ROWS)
    batch = rows_of(keys, shop=[f"shop {key % 3}" for key in keys], part=[key % 2 for key in keys])
    tables = {
        "one": keyed("scd2", surrogate_key="id"),
        "two": keyed("scd1") | {"business_key": ["shop", "k"]},
        "clustered": keyed("replace", cluster_by=["TEXT"]),
        "skewed": {"strategy": "append", "cluster_by": ["part"]},
        "log": {"strategy": "append"},
    }
    project.tables(**tables)

    load(project, **dict.fromkeys(tables, batch))

    for name, columns in {"one": ["k"], "two": ["shop", "k"], "clustered": ["text"], "skewed": ["part"]}.items():
        assert_in_order(project, name, *columns)
    assert len(files(project, "log")) > 4
    for name in tables:
        assert sorted(project.arrow(f"lake.{name}")["k"].to_pylist()) == list(range(ROWS))
    assert len(set(project.arrow("lake.one")["id"].to_pylist())) == ROWS


@pytest.mark.parametrize("most_keys", [100, 1], ids=["few keys", "many keys"])
def test_a_merge_opens_only_files_with_its_keys_and_writes_only_those_that_change(project, monkeypatch, most_keys):
    monkeypatch.setattr(pruning, "_MOST_KEYS", most_keys)
    events = {"history": "sequence", "sequence_by": ["n"]}
    tables = {"one": keyed("scd1"), "two": keyed("scd2"), "events": keyed("scd2", merge=events)}
    tables["marked"] = keyed("scd2", deletion_vectors=True)
    project.tables(**tables)
    first = pa.table(rows_of(range(ROWS)))
    load(project, **dict.fromkeys(tables, first))
    before = {name: files(project, name) for name in tables}
    # The lower key comes again as it is.
    batch = pa.concat_tables([first[10:11], pa.table(rows_of([9_000], 1))])
    opened = [10, 9_000] if most_keys > 1 else range(9_001)
    unchanged = {name: without(project, name, [9_000]) for name in tables}
    event_files = [file for file in project.warehouse.glob("_meta/state/**/*.parquet") if not has_any(file, opened)]
    assert event_files

    with (
        unreadable(file for name in tables for file in without(project, name, opened)),
        unreadable(event_files if most_keys > 1 else [], but_for_footer=True),
    ):
        results = load(project, **dict.fromkeys(tables, batch))

    for name in tables:
        assert before[name] & files(project, name) == (before if name == "marked" else unchanged)[name]
        rows = project.arrow(f"lake.{name}")
        assert (len(rows), sum(rows["n"].to_pylist())) == (ROWS + (name != "one"), 1)
        suggests = any(
            "`deletion_vectors: true` would write only those" in note for note in results[f"lake.{name}"].notes
        )
        assert suggests == (name != "marked")


MISLEADING = {
    "long_texts": ["x" * 300 + f"{key:04}" for key in range(40)],
    "last_letters": ["\U0010ffff" * 20 + chr(0x10FFFF - key) for key in range(40)],
    "microseconds": [NOON + timedelta(microseconds=key) for key in range(40)],
    "before_1970": [datetime(1960, 1, 1, tzinfo=UTC) + timedelta(microseconds=300 * key) for key in range(40)],
    "far_days": [date(1, 1, 1), date(9999, 12, 31), *(date(2026, 1, 1) + timedelta(key) for key in range(38))],
    "nan": [float("nan"), *map(float, range(39))],
    "decimals": [Decimal((10**30 + key) * (-1) ** key) for key in range(40)],
    "big_numbers": [2**62 + key for key in range(40)],
    "raw_bytes": [bytes([key * 6, 255]) for key in range(40)],
    "nulls": [None, *range(39)],
    "personal": [f"{key}@example.com" for key in range(40)],
    "no_statistics": list(range(40)),
    "cut_statistics": [f"{key // 10}-{key}" for key in range(40)],
}


def _edit_statistics(project, name, edit):
    entry = project.warehouse / "lake" / name / "_delta_log" / f"{0:020}.json"
    actions = [json.loads(line) for line in entry.read_text().splitlines()]
    for action in actions:
        if "add" in action:
            action["add"]["stats"] = edit(json.loads(action["add"]["stats"]))
    entry.write_text("".join(json.dumps(action) + "\n" for action in actions))


@pytest.mark.parametrize("has_marks", [False, True], ids=["plain", "marks"])
def test_every_key_is_found_where_statistics_mislead(project, monkeypatch, has_marks):
    monkeypatch.setenv("PIPETREE_FILE_SIZE", "1kB")
    table = keyed("scd1", deletion_vectors=has_marks) | {"business_key": ["k", "same"]}
    project.tables(**dict.fromkeys(MISLEADING, table) | {"personal": table | {"columns": {"k": {"pii": True}}}})
    first = {name: pa.table(rows_of(keys, same=[0] * 40)) for name, keys in MISLEADING.items()}
    monkeypatch.setattr(file_writer.FileWriter, "rows_per_file", 8)
    load(project, **first)
    _edit_statistics(project, "no_statistics", lambda stats: None)
    _edit_statistics(project, "cut_statistics", lambda s: json.dumps(s | {"maxValues": {"k": s["maxValues"]["k"][:1]}}))
    # Files start at every eighth key, so these are at their ends.
    places = [0, 1, 7, 8, 24, 39]

    results = load(project, **{name: r.take(places).set_column(1, "n", [[1] * 6]) for name, r in first.items()})

    for name in MISLEADING:
        result, rows = results[f"lake.{name}"], project.arrow(f"lake.{name}")
        assert (name, result.rows_inserted, result.rows_updated) == (name, 0, 6)
        assert (name, len(rows), sum(rows["n"].to_pylist())) == (name, 40, 6)
        assert len(files(project, name)) > 3


def test_maintain_brings_files_into_order_and_then_writes_only_those_that_loose_rows_belong_to(project, monkeypatch):
    keys = [2 * key for key in shuffled(ROWS)]
    tables = {"one": keyed("scd1"), "marked": keyed("scd1", deletion_vectors=True)}
    project.tables(**tables)
    monkeypatch.delenv("PIPETREE_FILE_SIZE")
    for half in (keys[: ROWS // 2], keys[ROWS // 2 :]):
        load(project, **dict.fromkeys(tables, rows_of(half)))
    monkeypatch.setenv("PIPETREE_FILE_SIZE", "64kB")
    monkeypatch.setattr(EmbeddedEngine, "files_at_once", lambda self, size: 4)
    assert project.invoke("maintain").exit_code == 0
    kept = {name: without(project, name, [0, 10_000, 20_000, 2 * ROWS - 2]) for name in tables}
    load(project, **dict.fromkeys(tables, rows_of([-1, 10_000, 20_001, 3 * ROWS], 1)))
    expected = project.arrow("lake.one").select(["k", "n", "text"])

    assert project.invoke("maintain", "--retain-days", 0).exit_code == 0

    for name in tables:
        assert_in_order(project, name, "k")
        assert kept[name] and kept[name] <= files(project, name)
        assert project.arrow(f"lake.{name}").select(["k", "n", "text"]) == expected
    assert not list(project.warehouse.rglob("*.bin"))
    assert project.invoke("maintain", "--retain-days", 0).stdout.count("nothing to do") == 3
    assert all(result.up_to_date for result in project.build().values())

    project.tables(one=keyed("scd1", cluster_by=["text"]))
    assert project.invoke("maintain").exit_code == 0
    assert_in_order(project, "one", "text")


def test_maintain_sets_closed_versions_apart_and_then_leaves_them_alone(project):
    project.tables(two=keyed("scd2", deletion_vectors=True))
    load(project, two=rows_of(range(ROWS)))
    closed = []
    for n in (1, 2):
        load(project, two=rows_of(range(n, ROWS, 4), n))
        assert project.invoke("maintain").exit_code == 0
        flags = {file: set(pq.ParquetFile(file).read()["_is_current"].to_pylist()) for file in files(project, "two")}
        assert all(len(found) == 1 for found in flags.values())
        closed.append({file for file, found in flags.items() if found == {False}})

    assert set() < closed[0] < closed[1]
    assert len(project.arrow("lake.two")) == ROWS * 3 // 2


@pytest.mark.parametrize("strategy", ["scd1", "scd2"])
def test_more_changes_than_a_join_holds_are_merged_a_few_files_at_a_time(project, monkeypatch, strategy):
    project.tables(t=keyed(strategy, deletion_vectors=True))
    load(project, t=rows_of(range(ROWS)))
    monkeypatch.setattr(EmbeddedEngine, "keys_at_once", lambda self, columns: ROWS // 2)
    changed = [key for key in range(ROWS + 100) if key % 5]

    load(project, t=rows_of(changed, 1))

    kept = [(key, 0) for key in range(ROWS) if strategy == "scd2" or not key % 5]
    assert project.rows("lake.t", "k", "n") == sorted(kept + [(key, 1) for key in changed])
    if strategy == "scd2":
        closed = [(key, 0) for key in changed if key < ROWS]
        assert [row[1:] for row in project.rows("lake.t", "_is_current", "k", "n") if not row[0]] == closed


def test_a_large_day_is_cut_by_cluster_by(project):
    project.tables(days={"strategy": "replace", "partition_by": "day", "cluster_by": ["k"]})
    days = [date(2026, 3, 1 + (key < 5)) for key in range(ROWS)]

    load(project, days=rows_of(shuffled(ROWS), day=days))

    actions = pa.table(project.delta("lake.days").get_add_actions(flatten=True)).to_pylist()
    large = sorted((file["min.k"], file["max.k"]) for file in actions if file["partition.day"].day == 1)
    assert len(actions) - 1 == len(large) > 3
    assert all(one[1] < following[0] for one, following in pairwise(large))
    assert project.rows("lake.days", "k", "day") == sorted(zip(shuffled(ROWS), days, strict=True))
    assert project.invoke("maintain").stdout.count("nothing to do") == 2


def test_what_cannot_order_files_is_refused(project, monkeypatch):
    project.tables(lost=keyed("scd1", cluster_by=["twon"]), nested=keyed("scd1", cluster_by=["tags"]), t=keyed("scd1"))
    for name in ("lost", "nested", "t"):
        project.write(f"data/{name}.parquet", [{"k": 1, "town": "Brno", "tags": ["a"]}])

    errors = {fqn: result.error_message for fqn, result in project.run().results.items()}

    assert errors["lake.lost"] == "cluster_by: there is no column `twon`. Did you mean `town`?"
    assert errors["lake.nested"].startswith("cluster_by: `tags` is a array<string>")
    project.tables(t=keyed("scd1", cluster_by=["twon"]))
    assert project.build()["lake.t"].notes == [
        "cluster_by: the table has no column `twon` so far. Did you mean `town`?"
    ]
    monkeypatch.setenv("PIPETREE_FILE_SIZE", "large")
    refused = project.invoke("run")
    assert (refused.exit_code, refused.stderr) == (
        2,
        "Error: PIPETREE_FILE_SIZE is `large`. Write a size, such as 64MB.\n",
    )


def test_columns_named_like_our_working_columns_keep_their_values(project):
    names = ["pipetree_file", "pipetree_position", "pipetree_part", "part"]
    project.tables(t=keyed("scd1", deletion_vectors=True))
    load(project, t={"k": [1, 2, 3], **dict.fromkeys(names, [1, 2, 3])})
    load(project, t={"k": [2], **dict.fromkeys(names, [7])})
    assert project.invoke("maintain").exit_code == 0
    assert project.rows("lake.t", *names) == [(1,) * 4, (3,) * 4, (7,) * 4]


@pytest.mark.parametrize("form", [{"coerce_timestamps": "ms"}, {"use_deprecated_int96_timestamps": True}])
def test_a_file_in_which_another_program_spells_times_its_own_way_is_marked_and_maintained(project, form):
    def at(*hours, n=0):
        return {"k": [NOON + timedelta(hours=hour) for hour in hours], "n": [n] * len(hours)}

    project.tables(t=keyed("scd1", deletion_vectors=True))
    load(project, t=at(*range(10)))
    log = log_of(project)
    other = log.location / "other.parquet"
    pq.write_table(pq.ParquetFile(log.files[0].location.path).read(), other.path, store_schema=False, **form)
    compacted = DataFile("other.parquet", other, other.info().size, 10, stats={"numRecords": 10})
    log.commit(Commit("OPTIMIZE", log.schema, added=[compacted], removed=log.files, changes_data=False))

    for hours in ([20], [1, 20], [5]):
        load(project, t=at(*hours, n=hours[0]))
    assert project.invoke("maintain").exit_code == 0
    assert [n for _, n in project.rows("lake.t", "k", "n")] == [0, 1, 0, 0, 0, 5, 0, 0, 0, 0, 1]
