"""What does not fit in the embedded engine's memory spills to disk, and gives the same rows."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from pipetree_assets.engine.embedded import EmbeddedEngine
from pipetree_assets.merge.preparing import prepare
from tests.support.merge_cases import keyed

LIMIT = {"memory_limit": "64MB"}
# Either side is too large for a hash join. The ids that are multiples of 7 have a partner.
WIDE = "(select id, lpad(cast(id * {} as string), 400, '0') as code from range(210000))"
JOINED = f"{WIDE.format(1)} a left join {WIDE.format(7)} b on a.code = b.code"
COUNTS = f"select count(*) as n, count(b.id) as paired from {JOINED}"
# Sail has no semi join on timestamps that spills.
TIMED = f"(select code, timestamp_seconds(id % 2) as moment from {WIDE})"
UNSPILLABLE = (
    f"select count(*) as n from {TIMED.format(1)} a left semi join {TIMED.format(7)} b "
    "on a.moment = b.moment and a.code = b.code"
)


def logic(file, **more):
    return {"logic": file, "strategy": "replace", "engine": "embedded", **more}


def spill_notes(result):
    return [note for note in result.notes if "run again to spill" in note]


@pytest.mark.long
def test_logic_is_run_again_to_spill_and_python_starts_only_once(project):
    starts = project.folder / "starts"
    project.write("rows.sql", f"select a.id, b.id as partner from {JOINED}")
    project.write("small.sql", "select 1 as n")
    project.write("stuck.sql", UNSPILLABLE)
    project.write(
        "action.py",
        f"open({str(starts)!r}, 'a').write('x')\n"
        f"result = spark.createDataFrame(spark.sql({COUNTS!r}).collect(), 'n long, paired long')",
    )
    project.tables(
        rows=logic("rows.sql"), small=logic("small.sql"), stuck=logic("stuck.sql"), action=logic("action.py")
    )
    results = project.run(**LIMIT).results

    assert project.rows("lake.rows", "id", "partner") == [(n, None if n % 7 else n // 7) for n in range(210_000)]
    assert (project.rows("lake.action", "n", "paired"), starts.read_text()) == ([(210_000, 30_000)], "x")
    assert [len(spill_notes(results[f"lake.{name}"])) for name in ("rows", "action", "small")] == [1, 1, 0]
    assert {result.attempts for result in results.values()} == {1}
    assert "Raise --memory-limit" in results["lake.stuck"].error_message
    assert not project.exists("lake.stuck")

    answer = project.invoke("sql", "--memory-limit", "64MB", COUNTS)
    assert ["210000", "30000"] in [line.replace("|", " ").split() for line in answer.stdout.splitlines()]


def test_logic_that_cannot_spill_is_handed_over(project, shared_spark):
    project.write("stuck.sql", UNSPILLABLE)
    project.tables(stuck={"logic": "stuck.sql", "strategy": "replace"})
    (note,) = project.build(**LIMIT)["lake.stuck"].notes
    assert note.startswith("handed over to Apache Spark: the embedded engine failed: ")
    assert project.rows("lake.stuck", "n") == [(30_000,)]


@pytest.mark.long
def test_a_snapshot_whose_keys_do_not_fit_is_merged(project):
    def deliver(ids, values):
        codes = pc.utf8_lpad(pa.array(ids).cast(pa.string()), 500, "0")
        times = pa.array(ids, pa.timestamp("us", "UTC"))
        project.write("data/t.parquet", pa.table({"code": codes, "at": times, "id": ids, "v": values}))

    project.tables(t=keyed("scd2", "code at", {"snapshot": True}, surrogate_key="sk"))
    ids = np.arange(150_000)
    deliver(ids, ids * 0)
    project.build(**LIMIT)
    # 10 keys go, 10 come, one in 1,000 changes, and one comes twice.
    ids = np.append(ids + 10, 11)
    deliver(ids, (ids % 1000 == 500).astype(int))
    project.build(**LIMIT)

    rows = project.delta("lake.t").scan(columns=["id", "v", "_is_current", "sk"])
    rows = pa.table(rows)
    current = rows.filter(rows["_is_current"]).sort_by("id")
    assert current["id"].to_pylist() == list(range(10, 150_010))
    assert current["v"].to_pylist() == [int(n % 1000 == 500) for n in range(10, 150_010)]
    assert len(rows) == len(rows["sk"].unique()) == 150_000 + 10 + 150


def test_events_are_worked_through_in_slices_of_keys(project):
    merge = {"history": "sequence", "sequence_by": ["n"], "on_tie": "latest"}
    project.tables(t=keyed("scd1", merge=merge))
    keys = np.arange(40_000)
    project.write("data/t.parquet", pa.table({"k": keys, "n": keys * 0 + 1, "v": keys}))
    project.build(**LIMIT)
    # A third of the events are late, a third are corrections, and a third are new.
    project.write("data/t.parquet", pa.table({"k": keys, "n": keys % 3, "v": -keys}))
    project.build(**LIMIT)
    assert project.rows("lake.t", "k", "n", "v") == [(k, k % 3, -k) if k % 3 else (k, 1, k) for k in range(40_000)]


def test_a_snapshot_is_compared_in_ranges_of_its_keys(project, monkeypatch):
    monkeypatch.setattr(EmbeddedEngine, "keys_at_once", lambda self, columns: 20)
    keys = [(group, number) for group in (None, "a", "b") for number in (None, float("nan"), *map(float, range(30)))]
    keys.remove((None, None))
    project.tables(t={"strategy": "scd1", "business_key": ["g", "n"], "merge": {"snapshot": True}})
    project.write("data/t.parquet", [{"g": group, "n": number, "v": 0} for group, number in keys[1:]])
    project.build()

    rows = [{"g": group, "n": number, "v": place % 2} for place, (group, number) in enumerate(keys)]
    project.write("data/t.parquet", [*rows[:-3][::-1], {"g": "z", "n": 0.0, "v": 0}])
    result = project.build()["lake.t"]
    assert (result.rows_inserted, result.rows_updated, result.rows_deleted) == (2, 46, 3)


@pytest.mark.parametrize("key", [["n"], ["g"], ["g", "n"]])
def test_the_keys_of_a_large_batch_are_counted_in_parts(project, monkeypatch, key):
    monkeypatch.setattr(prepare, "_FEW_ROWS", 10)
    monkeypatch.setattr(EmbeddedEngine, "rows_at_once", lambda self, columns: 3)
    monkeypatch.setattr(EmbeddedEngine, "files_at_once", lambda self, size: 2)
    numbers = [-(2**63), -65, -64, -1, 0, 1, 63, 64, 127, 2**32, 2**63 - 1]
    rows = [{"g": str(n), "n": n} for n in numbers] + [{"g": "0", "n": None}] * (len(key) - 1)
    project.tables(t={"strategy": "scd1", "business_key": key})
    project.write("data/t.parquet", rows + rows[:2])
    result = project.build()["lake.t"]
    assert (result.rows_inserted, result.duplicates_dropped) == (len(rows), 2)
