"""Large and wide tables, the files that a merge rewrites, and files that are lost."""

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from deltalake.transaction import AddAction

from pipetree_assets.merge.rows import new_rows
from tests.support.merge_cases import keyed

EVENTS = {"history": "sequence", "sequence_by": ["n"]}
KINDS = {"one": keyed("scd1"), "two": keyed("scd2"), "events": keyed("scd2", merge=EVENTS)}


def load(project, names, batch, **options):
    for name in names:
        project.write(f"data/{name}.parquet", pa.table(batch))
    return project.run(**options)


def numbered(keys, n):
    return {"k": keys, "v": pa.repeat(n, len(keys)), "n": pa.repeat(n, len(keys))}


def files(project, name):
    return set(project.delta(f"lake.{name}").file_uris())


def test_every_row_of_a_large_table_changes(project, monkeypatch):
    monkeypatch.setattr(new_rows, "_ROWS_PER_LANE", 50_000)
    project.tables(small=keyed("scd1"), one=keyed("scd1"), two=keyed("scd2", surrogate_key="id"))

    for n in (1, 2):
        project.write("data/small.parquet", pa.table(numbered(range(8193), n)))
        assert load(project, ["one", "two"], numbered(range(120_000), n)).succeeded

    for name, count in {"small": 8193, "one": 120_000}.items():
        assert project.arrow(f"lake.{name}")["v"].value_counts().to_pylist() == [{"values": 2, "counts": count}]
    versions = project.arrow("lake.two")
    closed, current = (versions.filter(pc.field("_is_current") == flag)["id"].to_pylist() for flag in (False, True))
    assert len(set(closed)) == len(set(current)) == 120_000
    assert 1 <= min(closed) < max(closed) < min(current)


def test_only_files_with_changed_keys_are_rewritten(project):
    project.tables(**KINDS)
    written = []
    for start in (0, 10, 20):
        assert load(project, KINDS, numbered(range(start, start + 10), 1)).succeeded
        written.append({name: files(project, name) for name in KINDS})

    assert load(project, KINDS, numbered([15], 2)).succeeded

    for name in KINDS:
        first, second, third = (after[name] for after in written)
        assert third - files(project, name) == second - first != set()
        closed = [] if name == "one" else [(15, 1)]
        assert project.rows(f"lake.{name}", "k", "v") == sorted([(k, 1 + (k == 15)) for k in range(30)] + closed)


def test_closed_versions_get_files_that_later_runs_leave_alone(project, monkeypatch):
    monkeypatch.setenv("PIPETREE_FILE_SIZE", "16kB")
    project.tables(two=keyed("scd2", merge={"sequence_by": ["n"]}))
    for n in (2, 4):
        assert load(project, ["two"], numbered(range(10), n)).succeeded
    before = files(project, "two")

    # Key 1 gets a late row, whose place is found among the closed versions.
    assert load(project, ["two"], {"k": [0, 1], "v": [5, 1], "n": [5, 1]}).succeeded

    (kept,) = before & files(project, "two")
    assert pq.read_table(kept)["_is_current"].to_pylist() == [False] * 10
    starts = {(k, n): start for k, n, start in project.rows("lake.two", "k", "n", "_valid_from")}
    assert (len(starts), starts[1, 1]) == (22, starts[1, 2])

    assert load(project, ["two"], {"k": [0], "v": [0.5], "n": [6]}).succeeded
    assert kept not in files(project, "two")
    assert project.rows("lake.two", "k", "v")[:5] == [(0, 0.5), (0, 2), (0, 4), (0, 5), (1, 1)]


def test_300_columns(project):
    project.tables(two=keyed("scd2", merge={"on_duplicate": "pick"}))
    values = {f"c{place}": [str(place) if place % 2 else place + 0.5] * 2 for place in range(299)}
    assert load(project, ["two"], {"k": [1, 2]} | values).succeeded

    assert load(project, ["two"], {"k": [1, 1]} | values | {"c297": ["y", "x"]}).succeeded

    assert project.rows("lake.two", "k", "c0", "c297") == [(1, 0.5, "297"), (1, 0.5, "y"), (2, 0.5, "297")]


@pytest.mark.parametrize("damage", ["missing", "damaged"])
def test_a_lost_file_fails_the_table_and_loses_nothing_more(project, damage):
    tables = {"two": keyed("scd2"), "log": keyed("append"), "events": KINDS["events"], "all": keyed("replace")}
    project.tables(**tables)
    assert load(project, tables, numbered([1, 2], 1)).succeeded
    folders = [project.warehouse / "lake" / name for name in ("two", "log", "all")]
    folders += [folder for folder in (project.warehouse / "_meta").rglob("*events") if folder.is_dir()]
    lost = {path: path.read_bytes() for folder in folders for path in folder.rglob("*.parquet")}
    for path in lost:
        path.unlink() if damage == "missing" else path.write_bytes(b"")

    for dry_run in (True, False):
        results = load(project, tables, numbered([2, 1], 1), dry_run=dry_run).results
        for fqn in ("lake.two", "lake.log", "lake.events"):
            assert (results[fqn].error_type, project.version(fqn)) == ("WarehouseError", 0)
            assert f".parquet, a file of {fqn}, is {damage}" in results[fqn].error_message

    # `replace` needs none of its old rows.
    assert project.rows("lake.all", "k") == [(1,), (2,)]
    for path, content in lost.items():
        path.write_bytes(content)
    assert load(project, ["two"], numbered([2], 2), select=["two"]).succeeded
    assert project.rows("lake.two", "k", "v") == [(1, 1), (2, 1), (2, 2)]


def test_maps_from_different_writers(project):
    project.tables(one=keyed("scd1"))

    def batch(key):
        return {"k": [key], "m": pa.array([[("a", key)]], pa.map_(pa.string(), pa.int32()))}

    assert load(project, ["one"], batch(1)).succeeded
    # The same rows, as Apache Spark lays them out.
    (file,) = files(project, "one")
    rewritten = project.warehouse / "lake/one/spark.parquet"
    pq.write_table(pq.read_table(file), rewritten, store_schema=False)
    table = project.delta("lake.one")
    added = AddAction(rewritten.name, rewritten.stat().st_size, {}, 0, True, '{"numRecords": 1}')
    table.create_write_transaction([added], "overwrite", table.schema())

    for key in (2, 3):
        assert load(project, ["one"], batch(key)).succeeded

    assert project.rows("lake.one", "k", "m") == [(key, [("a", key)]) for key in (1, 2, 3)]


def test_a_child_reads_other_columns_of_files_whose_maps_an_erasure_has_laid_out_anew(project):
    project.write("totals.sql", "select g, sum(v) as v from one group by g")
    project.tables(one=keyed("scd1"), totals={"logic": "totals.sql", "depends_on": "auto", "strategy": "replace"})

    def deliver(*keys):
        maps = pa.array([[("a", key)] for key in keys], pa.map_(pa.string(), pa.int32()))
        return load(project, ["one"], {"k": keys, "g": [0] * len(keys), "v": keys, "m": maps}).results["lake.totals"]

    deliver(1, 2)
    assert project.invoke("erase", "--key", "k=1", "--yes").exit_code == 0
    deliver(3)

    assert deliver(4).refresh == "incremental"
    assert project.rows("lake.totals", "g", "v") == [(0, 9)]


def test_a_comment_on_a_column_stays(project):
    project.tables(one=keyed("scd1"))
    assert load(project, ["one"], numbered([1], 1)).succeeded
    project.delta("lake.one").alter.set_column_metadata("v", {"comment": "In cents"})

    assert load(project, ["one"], numbered([1], 2)).succeeded

    assert project.delta("lake.one").schema().fields[1].metadata == {"comment": "In cents"}
