"""`history: dated`, by example."""

from datetime import date, datetime

import pyarrow as pa
import pytest

from pipetree_assets.logic.platform import Platform
from pipetree_assets.pipeline import extract_batches
from tests.config.files import refusal
from tests.support.dated import day, declare, deliver, versions


def failure(project, **options):
    return project.run(**options).results["lake.t"].error_message


def by_surrogate_key(project):
    return {row["sk"]: row for row in project.arrow("lake.t").to_pylist()}


def check_a_bad_load_is_repaired_a_week_later(project):
    declare(project, surrogate_key="sk")
    deliver(project, {1: "a=red b=red c=red", 2: "a=junk b=blue", 3: "a=red b=blue c=red", 9: "a=red b=blue c=pink"})
    assert project.build()["lake.t"].partitions == [str(day(number)) for number in (1, 2, 3, 9)]
    before = by_surrogate_key(project)
    for file in project.folder.glob("dumps/*"):
        file.unlink()
    deliver(project, {2: "a=red b=green c=red"})
    repair = project.run()
    assert versions(project) == [
        ("a", 1, None, "red", False),
        ("b", 1, 2, "red", False),
        ("b", 2, 3, "green", False),
        ("b", 3, None, "blue", False),
        ("c", 1, 9, "red", False),
        ("c", 9, None, "pink", False),
    ]
    return before, repair


def test_a_bad_load_is_repaired_a_week_later(project, monkeypatch):
    before, repair = check_a_bad_load_is_repaired_a_week_later(project)
    after = by_surrogate_key(project)
    assert [(row["k"], row["v"]) for sk, row in sorted(after.items()) if sk not in before] == [("b", "green")]
    assert all(row["v"] == before[sk]["v"] for sk, row in after.items() if sk in before)
    assert sorted(row["v"] for sk, row in after.items() if row == before.get(sk)) == ["pink", "red"]

    assert project.invoke("rollback", repair.execution_id, "--yes").exit_code == 0
    assert project.run(dry_run=True).results["lake.t"].rows_written == repair.results["lake.t"].rows_written
    assert by_surrogate_key(project) == before
    project.build()
    assert project.invoke("maintain", "--retain-days", "0").exit_code == 0
    assert project.build(run_options={"run_mode": "full"})["lake.t"].rows_written == 0

    with monkeypatch.context() as patch:
        patch.setattr(Platform, "engine", property(lambda self: pytest.fail("An engine was started.")))
        assert project.build()["lake.t"].up_to_date
        (project.folder / "dumps/2026-03-02.csv").unlink()
        assert "no extract matches" in project.build()["lake.t"].notes[0]
    assert "No file matches" in failure(project, init=True)
    declare(project, {"skip_days": [day(2)]}, surrogate_key="sk")
    assert "the extract of 2026-03-02 was withdrawn" in project.build()["lake.t"].notes
    assert versions(project)[1:3] == [("b", 1, 3, "red", False), ("b", 3, None, "blue", False)]


@pytest.mark.spark
def test_on_spark(project):
    check_a_bad_load_is_repaired_a_week_later(project)


def test_a_late_day_keeps_the_versions_that_a_newly_ignored_column_told_apart(project):
    declare(project)
    deliver(project, {1: "a=red", 3: "a=blue"})
    project.build()
    declare(project, {"ignore_columns": ["v"]})
    deliver(project, {2: "a=pink", 4: "a=green"})
    project.build()
    assert versions(project) == [("a", 1, 3, "pink", False), ("a", 3, None, "green", False)]


def test_the_guard_judges_each_day(project):
    declare(project)
    deliver(project, {1: "a=x", 2: "a=x b=x c=x", 3: "a=x", 4: "", 5: "a=x b=x c=x"})
    assert "2 of the 3 key(s) of 2026-03-02 are not in the extract of 2026-03-03" in failure(project)
    project.build(run_options={"run_mode": "range", "start_date": "2026-03-03", "end_date": "2026-03-03"})
    # The day that is loaded already gets a new day before it.
    assert "not in the extract of 2026-03-03 (66.7%); the limit is 0.5. Missing: b, c." in failure(project)
    declare(project, {"skip_days": [day(3)]})
    assert "The extract of 2026-03-04 has 0 rows" in failure(project)
    (project.folder / "dumps/2026-03-04.csv").unlink()
    project.build()
    assert versions(project) == [("a", 1, None, "x", False), ("b", 2, None, "x", False), ("c", 2, None, "x", False)]


def test_one_run_may_take_an_extract_that_the_guard_refuses(project):
    declare(project, {"snapshot_max_missing_ratio": 0.5}, strategy="scd1")
    deliver(project, {1: "a=x b=x c=x", 2: "a=x"})
    assert "`--accept-deletes lake.t`" in failure(project)
    project.build(accept_deletes=["t"])
    assert project.rows("lake.t", "k", "_is_deleted") == [("a", False), ("b", True), ("c", True)]


def test_checks_and_duplicates_concern_one_day(project, monkeypatch):
    monkeypatch.setattr(extract_batches, "_MOST_ROWS", 5)
    checks = [
        {"name": "once", "unique": ["v"], "on_fail": "drop"},
        {"name": "enough", "min_rows": 3, "on_fail": "warn"},
    ]
    declare(project, {}, strategy="scd1", checks=checks)
    deliver(project, {1: "a=x b=y", 2: "a=y b=x b=z", 3: "a=w b=w c=z c=z"})
    assert "(k=b). The first is in the extract of 2026-03-02" in failure(project)
    deliver(project, {2: "a=y b=x b=x"})
    result = project.build()["lake.t"]
    assert project.rows("lake.t", "k", "v", "_is_deleted") == [("a", "y", False), ("b", "x", False), ("c", "z", False)]
    assert project.rows("lake.t__quarantine", "k", "v") == [("a", "w"), ("b", "w")]
    assert result.duplicates_dropped == 2
    assert "2 row(s) in the extract of 2026-03-01, and at least 3" in str(result.notes)
    assert "quarantined, first in the extract of 2026-03-03" in str(result.notes)


def test_days_of_several_files_and_columns_that_change(project):
    declare(project, path="dumps/day={date}/*.parquet")

    def write(number, name, **columns):
        return project.write(f"dumps/day={day(number):%Y%m%d}/{name}.parquet", pa.table(columns))

    expiring = write(1, "one", k=["a"], v=pa.array([1], pa.int32()))
    write(1, "two", k=["b"], v=pa.array([1], pa.int32()))
    project.build()
    expiring.unlink()
    write(3, "one", v=[1])
    write(2, "one", k=["a", "b"], v=[1, 2**40], tags=[["x"], []])
    assert "The extract of 2026-03-03 has no column `k`" in failure(project)
    write(3, "one", k=["a", "b"], v=[1, 1])
    assert "from 2026-03-01 to 2026-03-01 have lost files" in project.build()["lake.t"].notes[0]
    assert list(project.types("lake.t")) == ["k", "v", "tags"]
    assert project.rows("lake.t", "k", "_valid_from", "v", "tags") == [
        ("a", day(1), 1, ["x"]),
        ("b", day(1), 1, None),
        ("b", day(2), 2**40, []),
        ("b", day(3), 1, None),
    ]


def test_the_same_rows_saved_in_other_ways_and_under_a_new_name_are_no_change(project):
    declare(project, schema_policy="fail")
    project.write("dumps/2026-03-01.csv", "k,colour\na,red\n")
    project.write("dumps/20260302.csv", "\ufeffCOLOUR;K\r\nred;a\r\n")
    project.write("dumps/2026-03-04.csv", "k,v\na,red\n")
    assert "The extract of 2026-03-01 has no column `v`" in failure(project)
    declare(project, schema_policy="fail", columns={"v": {"renamed_from": "colour"}})
    project.write("dumps/2026-03-03.csv", "")
    assert "2026-03-03.csv is empty" in failure(project)
    project.write("dumps/2026-03-03.csv", "k,v\na,red\n")
    project.build()
    assert versions(project) == [("a", 1, None, "red", False)]

    declare(project, columns={"shade": {"renamed_from": "v"}})
    project.write("dumps/2026-03-03.csv", "k,shade\na,blue\n")
    project.build()
    assert project.rows("lake.t", "_valid_from", "shade") == [(day(1), "red"), (day(3), "blue"), (day(4), "red")]


def test_versions_that_only_a_dropped_column_told_apart_keep_their_surrogate_keys(project):
    declare(project, surrogate_key="sk")
    for number, fax in {1: "x", 3: "y", 5: "y"}.items():
        project.write(f"dumps/{day(number)}.csv", f"k,v,fax\na,red,{fax}\n")
    project.build()
    declare(project, surrogate_key="sk", columns={"fax": {"drop": True}})
    assert project.invoke("migrate", "--yes").exit_code == 0

    deliver(project, {2: "a=red", 6: "a=blue"})
    project.build()
    assert project.build(run_options={"run_mode": "full"})["lake.t"].rows_written == 0
    deliver(project, {1: "a=red b=red", 4: "a=pink"})
    project.build()
    assert project.rows("lake.t", "k", "_valid_from", "sk")[:2] == [("a", day(1), 1), ("a", day(3), 2)]
    assert [version[1:4] for version in versions(project)[:3]] == [(1, 3, "red"), (3, 4, "red"), (4, 5, "pink")]


def test_an_imported_history_is_carried_on(project):
    declare(project)
    history = [("a", "red", 1, 3), ("a", "pink", 3, 3), ("a", "blue", 3, None), ("b", "red", 1, 4), ("c", "x", 2, None)]
    rows = [
        {"k": k, "v": v, "since": datetime(2026, 3, a), "until": b and datetime(2026, 3, b)} for k, v, a, b in history
    ]
    project.write("old.parquet", rows)
    arguments = ("t", "--from", project.folder / "old.parquet", "--valid-from", "since", "--valid-to", "until", "--yes")
    assert "only extracts after 2026-03-04" in project.invoke("import", *arguments).output
    deliver(project, {2: "z=old", 5: "a=blue c=x", 7: "a=green b=red c=x"})
    result = project.build()["lake.t"]
    assert "1 extract(s) from 2026-03-02 to 2026-03-02 are left out" in result.notes[0]
    assert (result.rows_inserted, result.rows_updated, result.rows_deleted) == (2, 1, 0)
    assert versions(project) == [
        ("a", 1, 3, "red", False),
        ("a", 3, 3, "pink", False),
        ("a", 3, 7, "blue", False),
        ("a", 7, None, "green", False),
        ("b", 1, 4, "red", True),
        ("b", 7, None, "red", False),
        ("c", 2, None, "x", False),
    ]

    # A rename that is declared late works a key out again from its events, and those have nothing of the import.
    project.write("dumps/2026-03-08.csv", "k,shade\na,grey\nb,red\nc,x\n")
    project.build()
    declare(project, columns={"shade": {"renamed_from": "v"}})
    project.build()
    assert [row[1:] for row in project.rows("lake.t", "k", "_valid_from", "shade") if row[0] == "a"] == [
        (day(1), "red"),
        (day(3), "blue"),
        (day(3), "pink"),
        (day(7), "green"),
        (day(8), "grey"),
    ]


def test_imported_rows_come_before_every_extract(project):
    declare(project, strategy="scd1")
    project.write("old.parquet", [{"k": key, "v": "x"} for key in "abc"])
    assert project.invoke("import", "t", "--from", project.folder / "old.parquet", "--yes").exit_code == 0
    deliver(project, {1: "a=x b=y"})
    assert project.build()["lake.t"].rows_written == 2
    assert project.rows("lake.t", "k", "v", "_is_deleted") == [("a", "x", False), ("b", "y", False), ("c", "x", True)]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"path": "dumps/*.csv"}, "needs `{date}` in the `path` of `dumps`"),
        ({"merge": {"snapshot": False}}, "needs `snapshot: true`"),
        ({"merge": {"history": "arrival", "skip_days": [date(2026, 3, 1)]}}, "needs `history: dated`"),
        ({"merge": {"valid_from": "v"}}, "needs scd2 and `history: sequence`"),
        ({"source": None, "logic": "t.sql"}, "needs a `source`, not `logic`"),
        ({"strategy": "append"}, "is for scd1 and scd2, not append"),
        ({"system": {"type": "storage_stream", "format": "csv"}}, "`dumps` is storage_stream"),
        ({"system": {"pick": "latest"}}, "can't have `pick: latest`"),
    ],
)
def test_what_can_not_be_dated_is_refused(project, changes, message):
    project.write("t.sql", "select 1 as k")
    declare(project, **changes)
    assert message in str(refusal(project.config))


def test_an_extract_from_the_future_is_loaded_only_when_asked_for(project):
    declare(project)
    deliver(project, {1: "a=red"})
    project.write("dumps/2262-03-02.csv", "k,v\na,blue\n")
    assert "`skip_days: [2262-03-02]`" in failure(project) and not project.exists("lake.t")
    project.build(run_options={"run_mode": "range", "start_date": "2262-03-02", "end_date": "2262-03-02"})
    project.build()
    assert project.rows("lake.t", "v", "_is_current") == [("blue", True), ("red", False)]
