"""A table is left alone only where we can prove that nothing changed."""

import os
from datetime import date, timedelta

import pytest
from deltalake import write_deltalake


def logic(file, **more):
    return {"logic": file, "depends_on": "auto", "strategy": "replace", **more}


def left_alone(results):
    return [fqn.removeprefix("lake.") for fqn, result in results.items() if result.up_to_date]


@pytest.fixture
def pair(project):
    project.tables("csv", parent={"strategy": "scd1", "business_key": ["k"]}, child=logic("child.sql"))
    project.write("child.sql", "select k, v from parent")
    project.write("data/parent.csv", "k,v\n1,a\n")
    project.build()
    return project


def test_only_what_is_provably_unchanged(project):
    outside = project.write("outside.parquet", [{"n": 1}])
    files = {
        "pure.sql": "select k from raw",
        "clock.sql": "select k, current_date() as today from raw",
        "chance.sql": "select k, rand() < 2 as always from raw",
        "outside.sql": f"select n from parquet.`{outside}`",
        "python.py": "result = spark.table('raw')",
    }
    for name, text in files.items():
        project.write(name, text)
    for name in ("raw", "log", "expiring"):
        project.write(f"data/{name}.csv", "k\n1\n")
    expiring = {"strategy": "scd1", "business_key": ["k"], "merge": {"delete_when": "k > year(current_date())"}}
    tables = {name.partition(".")[0]: logic(name, engine="embedded") for name in files}
    project.tables("csv", raw={"strategy": "replace"}, log={"strategy": "append"}, expiring=expiring, **tables)
    project.build()
    assert left_alone(project.build()) == ["log", "pure", "raw"]
    assert left_alone(project.build(run_options={"run_mode": "full"})) == ["log"]
    assert left_alone(project.build(run_options={"partition_detection": False})) == ["log"]
    assert project.build(run_options={"run_mode": "last", "window_days": 1})["lake.log"].status == "skipped"
    assert len(project.rows("lake.log")) == 1


def test_an_edit_that_keeps_size_and_modification_time_is_seen(pair):
    file = pair.folder / "data/parent.csv"
    before = file.stat()
    file.write_text("k,v\n1,b\n")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert left_alone(pair.build()) == []
    assert pair.rows("lake.child", "v") == [("b",)]


def test_a_file_delivered_again_is_read_once_and_makes_no_commit(pair):
    pair.write("data/parent.csv", "k,v\n1,a\n")
    assert left_alone(pair.build()) == ["child"]
    assert left_alone(pair.build()) == ["child", "parent"]
    assert pair.version("lake.parent") == 0


def test_a_parent_that_depends_on_leaves_out_still_counts(pair):
    pair.tables("csv", parent={"strategy": "scd1", "business_key": ["k"]}, child=logic("child.sql", depends_on=[]))
    pair.write("data/parent.csv", "k,v\n1,b\n")
    pair.build(select=["parent"])
    assert left_alone(pair.build()) == ["parent"]
    assert pair.rows("lake.child", "v") == [("b",)]


def test_a_table_that_another_program_changed_is_put_right(pair):
    write_deltalake(pair.delta("lake.child"), pair.arrow("lake.child"), mode="append")
    pair.delta("lake.parent").delete()
    results = pair.build()
    assert left_alone(results) == []
    assert results["lake.child"].notes == ["another program changed this table (version 1)"]
    assert pair.rows("lake.child") == pair.rows("lake.parent") == [{"k": 1, "v": "a"}]
    assert left_alone(pair.build()) == ["child", "parent"]


def test_a_run_names_the_input_that_has_changed(project):
    def reason(**options):
        return project.build(**options)["lake.child"].refresh_reason

    project.tables("csv", parent={"strategy": "replace"}, child=logic("child.sql"))
    project.pipeline(project.config.read_text() + "defaults: {templates: true}\nvars: {least: 0, other: 0}\n")
    project.write("child.sql", "select k from parent where k > {{ var('least') }}")
    project.write("data/parent.csv", "k\n1\n2\n")
    assert reason() == "a first load"
    assert reason(vars={"other": 1}) is None
    assert reason(vars={"least": 1}) == "the variable `least` has changed"
    project.write("child.sql", "select k from parent where k >= {{ var('least') }}")
    assert reason(vars={"least": 1, "other": 1}) == "the logic or the table's keys have changed"
    project.write("child.sql", "select k from parent where k <> {{ var('least') }}")
    assert reason() == "the logic or the table's keys have changed; the variable `least` has changed"


def test_the_state_takes_little_room_for_each_day(project):
    days = {"strategy": "replace", "partition_by": "day"}
    project.tables("csv", sale=days, shop={"strategy": "replace"}, child=logic("child.sql", **days))
    project.write("child.sql", "select day, shop.id from sale join shop on sale.id = shop.id")
    project.write("data/shop.csv", "id\n1\n")
    project.write("data/sale.csv", [{"day": date(2026, 1, 1) + timedelta(n), "id": 1} for n in range(50)])
    assert len(project.build()["lake.child"].partitions) == 50
    (state,) = (project.warehouse / "_meta/state/lake/child").glob("*.json")
    assert state.stat().st_size < 2000 + 50 * 140
