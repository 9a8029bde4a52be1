"""`columns` on a table: former names, types and descriptions."""

import json
from datetime import date

import pytest

from pipetree_assets.storage import LocalLocation
from pipetree_assets.table.warehouse import Warehouse

SCD2 = {"strategy": "scd2", "business_key": ["id"], "surrogate_key": "sk"}
TOWN = {"town": {"renamed_from": "city"}}


def load(project, text, table=SCD2, **keys):
    project.tables("csv", t=table | keys)
    project.write("data/t.csv", text)
    return project.run().results["lake.t"]


@pytest.fixture
def history(project):
    load(project, "id,city\n1,Oslo\n2,Rome\n")
    load(project, "id,city\n1,Bern\n2,Rome\n")
    return project


@pytest.mark.parametrize("header", ["id,town", "ID,City"])
def test_a_renamed_column_keeps_its_past_and_opens_no_version(history, header):
    audit = ["sk", "_valid_from", "_updated_at", "_execution_id"]
    before, version = history.rows("lake.t", *audit, "city"), history.version("lake.t")
    result = load(history, f"{header}\n1,Bern\n2,Rome\n", columns=TOWN, schema_policy="fail")
    assert (result.rows_written, result.notes) == (0, ["the column `city` is now `town`"])
    assert history.rows("lake.t", *audit, "town") == before
    assert (list(history.types("lake.t")), history.version("lake.t")) == (["sk", "id", "town"], version + 1)
    assert history.build()["lake.t"].up_to_date

    assert history.invoke("rollback", result._execution_id, "--yes").exit_code == 0
    assert history.rows("lake.t", *audit, "city") == before


def test_the_suggested_rename_still_works_after_the_run_that_suggests_it(history):
    advice = "`columns: {town: {renamed_from: city}}` keeps its past"
    assert advice in load(history, "id,town\n1,Bern\n", schema_policy="fail").error_message
    assert advice in load(history, "id,town\n1,Bern\n").notes[-1]
    load(history, "id,town\n1,Riga\n")
    load(history, "id,town\n1,Riga\n", columns=TOWN)
    assert [list(row.values()) for row in history.rows("lake.t")] == [
        [1, 1, "Oslo"],
        [2, 2, "Rome"],
        [3, 1, "Bern"],
        [4, 1, "Riga"],
    ]


@pytest.mark.parametrize("by", ["a run with a new batch", "a run with the same", "migrate"])
def test_a_late_rename_opens_the_version_of_a_value_that_changed_along_with_the_name(history, by):
    adding = load(history, "id,town\n1,Bern\n2,Graz\n")
    load(history, "id,town\n1,Bern\n2,Linz\n")
    history.tables("csv", t=SCD2 | {"columns": TOWN})
    fresh = [(6, 3, "Riga")] if by == "a run with a new batch" else []
    if fresh:
        history.write("data/t.csv", "id,town\n3,Riga\n")
    before = history.version("lake.t")

    done = history.invoke("migrate", "--yes") if by == "migrate" else history.invoke("run")

    assert done.exit_code == 0 and "opens 1 version(s)" in done.output
    assert history.version("lake.t") == before + 1
    stayed = [(1, 1, "Oslo"), (2, 2, "Rome"), (3, 1, "Bern"), (4, 2, "Linz")]
    assert history.rows("lake.t", "sk", "id", "town") == [*stayed, (5, 2, "Graz"), *fresh]
    spans = {town: span for town, *span in history.rows("lake.t", "town", "_valid_from", "_valid_to", "_is_current")}
    assert spans["Rome"][1:] == [adding._execution_id, False]
    assert spans["Graz"] == [adding._execution_id, spans["Linz"][0], False]
    load(history, "id,town\n9,Kiel\n", columns=TOWN)
    assert (6 + len(fresh), "Kiel") in history.rows("lake.t", "sk", "town")


@pytest.mark.parametrize("merge", [{}, {"history": "sequence", "sequence_by": ["at"]}])
def test_a_late_rename_keeps_the_time_in_which_the_value_was_null(project, merge):
    load(project, "id,at,city\n1,1,\n2,1,Rome\n", merge=merge)
    later = f"id,at,town\n1,{2 if merge else 1},Graz\n3,1,Riga\n"
    load(project, later, merge=merge)
    load(project, later, merge=merge, columns=TOWN)
    versions = {(1, None, False), (1, "Graz", True), (2, "Rome", True), (3, "Riga", True)}
    assert set(project.rows("lake.t", "id", "town", "_is_current")) == versions


def test_two_columns_that_were_renamed_late_in_different_runs_open_a_version_each(project):
    for text in ("id,city,zip\n1,Rome,1\n", "id,town,zip\n1,Graz,1\n", "id,town,code\n1,Graz,2\n"):
        load(project, text)
    assert not load(project, text, columns=TOWN | {"code": {"renamed_from": "zip"}}).error_message
    assert project.rows("lake.t", "sk", "town", "code", "_is_current") == [
        (1, "Rome", 1, False),
        (2, "Graz", 1, False),
        (3, "Graz", 2, True),
    ]


@pytest.mark.parametrize("kind", ["sequence", "dated"])
def test_a_late_rename_works_the_versions_out_from_the_events(project, kind):
    def deliver(day, text, **columns):
        merge = {"history": kind} | ({"sequence_by": ["at"]} if kind == "sequence" else {"snapshot": True})
        table = SCD2 | {"source": {"system": "files", "object": "t"}, "merge": merge, "columns": columns}
        system = {"type": "csv", "path": "data/{date}.csv" if kind == "dated" else f"data/2026-03-0{day}.csv"}
        project.pipeline({"systems": {"files": system}, "lake": {"tables": {"t": table}}})
        project.write(f"data/2026-03-0{day}.csv", text.replace("@", f"2026-03-0{day}" if kind == "sequence" else "0"))
        project.build()

    deliver(1, "id,at,city\n1,@,Rome\n2,@,Bern\n")
    deliver(2, "id,at,town\n1,@,Graz\n2,@,Bern\n")
    deliver(3, "id,at,town\n1,@,Linz\n2,@,Bern\n", **TOWN)

    versions = [(key, start.day, town) for key, start, town in project.rows("lake.t", "id", "_valid_from", "town")]
    assert versions == [(1, 1, "Rome"), (1, 2, "Graz"), (1, 3, "Linz"), (2, 1, "Bern")]
    # As in any correction of dated extracts, a surrogate key stays with the values that it has shown.
    kept, opened = ("Rome", "Graz") if kind == "sequence" else ("Graz", "Rome")
    assert project.rows("lake.t", "sk", "town") == [(1, kept), (2, "Bern"), (3, opened), (4, "Linz")]


def test_a_late_rename_refuses_two_columns_that_came_with_different_values(history):
    load(history, "id,city,town\n3,Riga,Graz\n")
    before = history.version("lake.t")
    refused = load(history, "id,town\n3,Graz\n", columns=TOWN)
    assert "1 value(s) of `city` would be in no version" in refused.error_message
    assert history.version("lake.t") == before


def test_the_quarantine_takes_a_rename_before_the_name_means_another_column(project):
    table = {"strategy": "append", "checks": [{"name": "few", "expect": "n < 5", "on_fail": "drop"}]}
    load(project, "id,n\n1,7\n", table)
    load(project, "old_id,n\n2,1\n", table, columns={"old_id": {"renamed_from": "id"}})
    load(project, "old_id,id,n\n3,1,8\n", table)
    assert project.invoke("maintain").exit_code == 0
    assert project.rows("lake.t__quarantine", "old_id", "id") == [(1, None), (3, 1)]

    assert project.invoke("erase", "--key", "id=1", "--select", "t", "--yes").exit_code == 0

    assert project.rows("lake.t__quarantine", "old_id", "id") == [(1, None)]


def test_a_dropped_column_stays_apart_in_the_quarantine_from_the_one_that_took_its_first_name(project):
    table = {"strategy": "replace", "checks": [{"name": "few", "expect": "n < 5", "on_fail": "drop"}]}
    load(project, "id,n\n1,7\n2,1\n", table)
    load(project, "old_id,n\n2,1\n", table, columns={"old_id": {"renamed_from": "id"}})
    load(project, "old_id,id,n\n2,5,1\n", table)
    load(project, "id,n\n5,1\n", table)
    load(project, "id,n\n5,1\n6,8\n", table)
    assert project.rows("lake.t__quarantine", "old_id", "id") == [(None, 6), (1, None)]


def test_ids_outlive_renames_and_rollbacks_and_only_the_tables_is_new_after_a_drop(project):
    def ids(name):
        stored = Warehouse(LocalLocation(project.warehouse)).open(f"lake.{name}")
        return stored.id, [stored.columns.ids.get(column) for column in ("city", "town")]

    load(project, "id,city\n1,Oslo\n")
    first, _ = ids("t")
    renaming = load(project, "id,town\n1,Oslo\n", columns=TOWN)
    load(project, "id,town,city\n1,Oslo,x\n")
    assert ids("t") == (first, ["city~2", "city"])
    assert project.invoke("rollback", renaming._execution_id, "--force", "--yes").exit_code == 0
    assert ids("t") == (first, ["city", None])

    project.tables("csv", u=SCD2 | {"renamed_from": "lake.t", "columns": TOWN})
    assert "Oslo" in project.invoke("show", "u", "--key", "town=Oslo").stdout
    project.write("data/u.csv", "id,town\n1,Oslo\n")
    project.build()
    assert ids("u") == (first, [None, "city"])

    assert project.invoke("drop", "u", "--yes").exit_code == 0
    project.tables("csv", u=SCD2)
    project.write("data/u.csv", "id,city,town\n1,x,Oslo\n")
    project.build()
    second, columns = ids("u")
    assert (second != first, columns) == (True, ["city~2", "city"])


def test_both_names_in_one_batch_are_one_column_unless_they_disagree(history):
    assert load(history, "id,city,town\n1,Bern,\n2,,Rome\n", columns=TOWN).rows_written == 0
    assert "their values differ" in load(history, "id,city,town\n1,Bern,Oslo\n", columns=TOWN).error_message


def test_key_and_sequence_are_renamed_in_the_remembered_events_too(project):
    def table(key, sequence):
        merge = {"history": "sequence", "sequence_by": [sequence], "valid_from": f"{sequence} * 10"}
        return {"strategy": "scd2", "business_key": [key], "merge": merge}

    load(project, "id,at,city\n1,1,Oslo\n1,3,Oslo\n", table("id", "at"))
    columns = TOWN | {"key": {"renamed_from": "id"}, "place": {"renamed_from": "at"}}
    load(project, "key,place,town\n1,2,Bern\n", table("key", "place"), columns=columns)
    assert project.rows("lake.t", "_valid_from", "key", "town") == [(10, 1, "Oslo"), (20, 1, "Bern"), (30, 1, "Oslo")]


def test_days_that_are_not_built_again_take_the_new_names(project):
    def run(day, **columns):
        table = {"strategy": "replace", "source": {"system": "files", "object": "t"}, "partition_by": day}
        system = {"type": "csv", "path": "data/{date}.csv"}
        project.pipeline({"systems": {"files": system}, "lake": {"tables": {"t": table | {"columns": columns}}}})
        return project.build()["lake.t"]

    project.write("data/2026-03-01.csv", "city\nOslo\n")
    project.write("data/2026-03-02.csv", "city\nRome\n")
    run("day")
    (project.folder / "data/2026-03-01.csv").unlink()
    assert run("day", **TOWN).partitions == []
    run("sold_on", sold_on={"renamed_from": "day"}, **TOWN)
    assert project.rows("lake.t", "sold_on", "town") == [(date(2026, 3, 1), "Oslo"), (date(2026, 3, 2), "Rome")]


def test_a_declared_type_is_the_columns_type_or_the_run_fails(project):
    columns = {"code": {"type": "VARCHAR(10)"}, "price": {"type": "decimal(9, 2)"}, "secret": {"drop": True}}
    load(project, "id,code,price,secret\n1,12,1.5,x\n", columns=columns)
    assert project.types("lake.t") == {"sk": "int64", "id": "int64", "code": "string", "price": "decimal128(9, 2)"}

    project.tables(t=SCD2 | {"columns": columns | {"phone": {"pii": True}}})
    project.write("data/t.parquet", [{"id": 1, "code": 12, "price": 1.5}])
    result = project.build()["lake.t"]
    assert (result.rows_written, result.notes) == (0, ["columns: there is no column `phone` so far"])
    project.write("data/t.parquet", [{"id": 1, "code": 12, "price": 1.555}])
    assert "the value `1.555` would be lost" in project.run().results["lake.t"].error_message


def test_descriptions_reach_delta_and_rebuild_nothing(history):
    history.write("child.sql", "select id from lake.t where _is_current")
    child = {"logic": "child.sql", "strategy": "replace", "depends_on": "auto"}
    history.tables("csv", t=SCD2, child=child)
    history.build()
    described = SCD2 | {"description": "Who's who", "columns": {"CITY": {"description": "Where"}}}
    history.tables("csv", t=described, child=child)
    assert all(result.up_to_date and not result.notes for result in history.build().values())
    history.write("data/t.csv", "id,city,zip\n3,Riga,1\n")
    assert history.build()["lake.t"].notes == ["schema: added: zip (bigint)"]

    table = history.delta("lake.t")
    comments = {field["name"]: field["metadata"] for field in json.loads(table.schema().to_json())["fields"]}
    assert (table.metadata().description, comments["city"]) == ("Who's who", {"comment": "Where"})


def test_a_delta_feature_stops_runs_only_while_it_is_in_use(history):
    def alter():
        return history.delta("lake.t").alter

    alter().set_table_properties({"delta.enableChangeDataFeed": "true"})
    alter().add_constraint({"positive": "id > 0"})
    assert "do not write: changeDataFeed, checkConstraints." in load(history, "id,city\n3,Riga\n").error_message
    alter().set_table_properties({"delta.enableChangeDataFeed": "false"})
    alter().drop_constraint("positive")

    assert load(history, "id,city\n3,Riga\n").rows_inserted == 1
    assert history.invoke("maintain").exit_code == 0
    assert history.delta("lake.t").protocol().min_writer_version == 4
    assert load(history, "id,city\n3,Graz\n", deletion_vectors=True).error_message is None
    assert "changeDataFeed" in history.delta("lake.t").protocol().writer_features
    assert history.rows("lake.t", "city") == [("Bern",), ("Graz",), ("Oslo",), ("Riga",), ("Rome",)]
