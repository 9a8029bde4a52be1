"""`row_order` through real runs: changes to a key at one timestamp end in the order of the files."""

import pytest

from pipetree_assets.errors import SourceError
from pipetree_assets.sources.files.storage_stream import StorageStreamReader
from tests.support.file_reads import Runs

SEQUENCE = {"sequence_by": ["at", "line"]}
MERGES = {"scd1": SEQUENCE, "scd2": SEQUENCE | {"history": "sequence"}}
SYSTEMS = {
    "csv": {"type": "csv", "path": "csv"},
    "parquet": {"type": "parquet", "path": "parquet"},
    "landing": {"type": "storage_stream", "format": "json", "path": "json"},
}


def table(system, strategy, merge):
    return {"source": {"system": system, "object": "o"}, "strategy": strategy, "business_key": ["id"], "merge": merge}


def test_rows_follow_file_name_delivery_and_line_and_a_repeat_changes_nothing(project):
    tables = {f"{system}_{kind}": table(system, kind, merge) for system in SYSTEMS for kind, merge in MERGES.items()}
    systems = {name: system | {"row_order": "line"} for name, system in SYSTEMS.items()}
    project.pipeline({"systems": systems, "lake": {"tables": tables}})

    def deliver(**files):
        for name, statuses in files.items():
            for kind in ("csv", "json", "parquet"):
                project.write(
                    f"{kind}/{name}.{kind}", [{"id": 1, "at": 5, "status": each} for each in statuses.split()]
                )
        return project.build()

    def assert_history(statuses):
        for system in SYSTEMS:
            assert [status for _, status in project.rows(f"lake.{system}_scd2", "line", "status")] == statuses.split()
            assert project.rows(f"lake.{system}_scd1", "status") == [(statuses.split()[-1],)]

    deliver(b="open " * 9 + "packed delivered")
    assert_history("open packed delivered")
    assert {result.rows_written for result in deliver(b="open " * 9 + "packed delivered").values()} == {0}
    deliver(a="quoted", c="billed")
    assert_history("quoted open packed delivered billed")
    deliver(c="archived")
    assert_history("quoted open packed delivered billed archived")


def test_a_row_that_has_only_moved_makes_no_version(project):
    system = {"type": "csv", "path": "o.csv", "row_order": "line"}
    project.pipeline(
        {"systems": {"s": system}, "lake": {"tables": {"t": table("s", "scd2", {"sequence_by": ["line"]})}}}
    )
    for rows in ("1,open\n2,open\n", "3,open\n2,packed\n1,open\n"):
        project.write("o.csv", f"id,status\n{rows}")
        project.build()
    assert project.rows("lake.t", "id", "status") == [(1, "open"), (2, "open"), (2, "packed"), (3, "open")]


def test_a_file_that_grows_keeps_its_values_in_any_block(folder, small_blocks):
    runs = Runs(folder, StorageStreamReader, "storage_stream", "in", format="csv", row_order="line")
    for rows in (["1"] * 70, ["1"] * 140 + ["text that makes a second reading"]):
        folder.write("in/9.csv", "id\n" + "".join(f"{row}\n" for row in rows))
        assert runs.next()["line"].to_pylist() == [f"9.csv 000001 {row + 1:012}" for row in range(len(rows))]
    folder.write("in/10.csv", "id\n1\n")
    with pytest.raises(SourceError, match="10.csv comes before 9.csv"):
        runs.next(table={"merge": {"sequence_by": ["line"]}})
    (folder.root / "in/10.csv").rename(folder.root / "in/9_10.csv")
    assert len(runs.next(table={"merge": {"sequence_by": ["line"]}})) == 1
    folder.write("in/99.csv", "id,LINE\n1,1\n")
    with pytest.raises(SourceError, match="a column that the files have"):
        runs.next()


def test_the_column_must_have_a_name_that_delta_allows(project):
    systems = {"csv": SYSTEMS["csv"] | {"row_order": "line no"}}
    project.pipeline({"systems": systems, "lake": {"tables": {"t": table("csv", "scd1", {})}}})
    assert "Write `line_no`" in project.invoke("validate").output
