"""`renamed_from` on a table, and `pipetree drop`."""

import pytest

from pipetree_assets.storage import LocalLocation

CLIENT = {
    "strategy": "scd2",
    "business_key": ["id"],
    "surrogate_key": "sk",
    "source": {"system": "files", "object": "client"},
    "checks": [{"name": "named", "expect": "city is not null", "on_fail": "drop"}],
}


def deliver(project, *rows):
    project.write("data/client.csv", "id,city\n" + "".join(f"{row}\n" for row in rows))
    return project.build()


@pytest.fixture
def renamed(project):
    """A table with history and a quarantine, whose new name has just been declared."""
    project.tables("csv", client=CLIENT)
    deliver(project, "1,Oslo", "2,Rome", "3,")
    project.last_run = deliver(project, "1,Bern", "2,Rome")["lake.client"]._execution_id
    project.before = project.arrow("lake.client").to_pylist()
    project.tables("csv", customer=CLIENT | {"renamed_from": "lake.client"})
    return project


def leftovers(project):
    return [path for path in project.warehouse.rglob("client*") if "locks" not in path.parts]


def test_a_renamed_table_keeps_rows_keys_quarantine_and_rollback(renamed):
    stored = renamed.warehouse_bytes()
    dry = renamed.build(dry_run=True)["lake.customer"]
    assert (dry.rows_written, dry.notes[0]) == (0, "lake.client would be renamed to this table")
    assert "the next run renames it" in renamed.invoke("maintain", "--select", "customer").stdout
    assert "still stored as lake.client" in renamed.invoke("migrate", "--yes").stderr
    assert stored.keys() <= renamed.warehouse_bytes().keys()

    assert renamed.build()["lake.customer"].notes == ["lake.client was renamed to this table"]
    assert renamed.arrow("lake.customer").to_pylist() == renamed.before
    assert renamed.rows("lake.customer__quarantine", "id") == [(3,)]
    assert not leftovers(renamed)

    assert renamed.invoke("rollback", renamed.last_run, "--yes").exit_code == 0
    assert deliver(renamed, "1,Oslo", "4,Riga")["lake.customer"].notes == []
    assert renamed.rows("lake.customer", "id", "sk") == [(1, 1), (2, 2), (4, 4)]

    renamed.tables("csv", client=CLIENT | {"renamed_from": "lake.customer"})
    renamed.build()
    assert renamed.rows("lake.client", "id", "sk") == [(1, 1), (2, 2), (4, 4)]


@pytest.mark.parametrize("step", ["clone", "delete"])
def test_a_move_that_is_cut_off_again_and_again_is_finished(renamed, monkeypatch, step):
    real, calls, failures = getattr(LocalLocation, step), [], 0

    def failing(location, *target):
        if location.info() and not location.name.endswith(".tmp") and len(calls) == 3:
            raise PermissionError("cut off")
        calls.extend([location] if location.info() else [])
        real(location, *target)

    with monkeypatch.context() as patch:
        patch.setattr(LocalLocation, step, failing)
        while not renamed.run().succeeded:
            failures += 1
            assert failures < 30
            calls.clear()
    assert failures > 2
    assert renamed.arrow("lake.customer").to_pylist() == renamed.before
    assert renamed.rows("lake.customer__quarantine", "id") == [(3,)]
    assert not leftovers(renamed)


def test_a_table_that_was_started_under_the_new_name_is_dropped_first(renamed):
    renamed.tables("csv", customer=CLIENT | {"renamed_from": "lake.cleint"})
    assert "Did you mean `lake.client`?" in renamed.run().results["lake.customer"].error_message
    renamed.tables("csv", customer=CLIENT | {"renamed_from": "lake.buyer"})
    assert "so this table starts empty" in renamed.build()["lake.customer"].notes[0]
    assert "`pipetree drop lake.client` removes it" in renamed.invoke("maintain").stdout
    renamed.tables("csv", customer=CLIENT | {"renamed_from": "lake.client"})
    assert "run `pipetree drop lake.customer` first" in renamed.run().results["lake.customer"].error_message

    assert "deletes 2 row(s) for good" in renamed.invoke("drop", "customer", "--dry-run").stdout
    assert renamed.invoke("drop", "customer", input="n\n").exit_code == 1
    assert renamed.exists("lake.customer")
    assert renamed.invoke("drop", "customer", "--yes").exit_code == 0
    assert ("lake.customer", ["dropped"], 2) in renamed.rows(
        "_meta.pipeline_run_log", "table_fqn", "notes", "rows_deleted"
    )
    renamed.build()
    assert renamed.arrow("lake.customer").to_pylist() == renamed.before


def test_drop_takes_a_damaged_table_and_nothing_that_is_not_ours(renamed):
    renamed.write("warehouse/lake/theirs/data.txt", "theirs")
    for name in ["lake.theirs", "_meta.pipeline_run_log", "../data", "lake"]:
        assert "has no table" in renamed.invoke("drop", name, "--yes").stderr
    (renamed.warehouse / f"lake/client/_delta_log/{0:020}.json").unlink()
    assert "what is left of it" in renamed.invoke("drop", "lake.client", "--yes").stdout
    assert not leftovers(renamed)


@pytest.mark.parametrize(
    ("file", "logic"),
    [
        ("fact.sql", "select day, c.visitor as city from sale join {0} c using (id)"),
        (
            "fact.sql",
            "select /*+ broadcast({0}) */ day, {0}.city, lake.{0}.id as visitor from sale join lake.{0} using (id)",
        ),
        (
            "fact.py",
            "name, low = '{0}', 0\n"
            "sold = spark.sql(f\"select * from sale where id > '{{low}}' and id in (select id from {0})\")\n"
            "result = sold.join(spark.table(name), 'id').select('day', 'city', 'visitor')",
        ),
    ],
    ids=["a column has the new name", "qualifiers", "Python"],
)
def test_renaming_restates_no_protected_day(project, file, logic):
    def declare(dimension, fact, **former):
        project.write(file, logic.format(dimension))
        days = {"strategy": "replace", "partition_by": "day"}
        tables = {
            dimension: {"strategy": "scd1", "business_key": ["id"], "source": CLIENT["source"]},
            fact: days | {"logic": file, "depends_on": "auto", "ignore_changes": [dimension]},
        }
        project.tables("csv", sale=days, **{n: t | {"renamed_from": former.get(n)} for n, t in tables.items()})

    declare("client", "fact")
    project.write("data/sale.csv", "day,id\n2026-03-01,1\n")
    for city in ("Oslo", "Bern"):
        project.write("data/client.csv", f"id,city,visitor\n1,{city},{city}\n")
        project.build()
    for names, former in [
        (("visitor", "fact"), {"visitor": "lake.client"}),
        (("visitor", "visit"), {"visitor": "lake.client", "visit": "lake.fact"}),
        (("visitor", "visit"), {}),
    ]:
        declare(*names, **former)
        assert project.build()[f"lake.{names[1]}"].partitions == []
    assert project.rows("lake.visit", "city") == [("Oslo",)]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"renamed_from": "client"}, "write the schema and the name"),
        ({"renamed_from": "lake.other"}, "is still declared"),
        ({"renamed_from": "lake.Client"}, "its own name, letter case aside"),
        ({"columns": {"a": {"renamed_from": "b"}, "b": {"renamed_from": "c"}}}, "`b` stands twice"),
        ({"columns": {"key": {"renamed_from": "id"}}}, "still say `id`"),
        ({"columns": {"ID": {"drop": True}}}, "can't be dropped"),
        ({"columns": {"_valid_to": {"type": "date"}}}, "takes only a `description`"),
        ({"columns": {"city": {"type": "strng"}}}, "Did you mean `string`?"),
    ],
)
def test_a_declaration_that_can_not_work_is_refused(project, keys, cause):
    project.tables("csv", client=CLIENT | keys, other=CLIENT)
    assert cause in project.invoke("validate").stderr
