"""What holds for both kinds of target."""

import json
import math
import shutil
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from pipetree_assets import query
from pipetree_assets.errors import ConfigError, LogicError
from tests.support.targets import DuckDbReader, assert_published, columns_of, declare, quoted, send

SCD1 = {"strategy": "scd1", "business_key": ["id"]}
SNAPSHOTS = {"business_key": ["id"], "merge": {"snapshot": True}}


def logic(project, name, sql, strategy="replace", **keys):
    return {"logic": project.write(f"{name}.sql", sql).name, "strategy": strategy, "depends_on": "auto", **keys}


def people(project, *names, **more):
    project.write("data/people.parquet", [{"id": n, "name": name, **more} for n, name in enumerate(names) if name])


def moved(result):
    return result.rows_inserted, result.rows_deleted


def test_only_changed_rows_are_sent_and_a_rollback_follows(project, target):
    source = {"source": {"system": "files", "object": "people"}}
    declare(
        project,
        target,
        people={"strategy": "scd2", "surrogate_key": "sk", "description": "All of them", **SNAPSHOTS},
        latest={**source, **SNAPSHOTS, "strategy": "scd1"},
        names=logic(project, "names", "select name from lake.latest where not _is_deleted", "view"),
    )
    names = ["lake.people", "lake.latest", "lake.names"]
    people(project, "Ada", "Bo", "Bo", "Bo", "Cy", "Di")
    assert project.run(dry_run=True).targets == {}
    assert columns_of(target, "lake.people") == {}
    assert moved(send(project)) == (18, 0)
    assert columns_of(target, "lake.people")["_valid_from"].lower() == "timestamp with time zone"
    keys = "select table_name from information_schema.table_constraints where constraint_type = 'PRIMARY KEY'"
    assert {("people",), ("latest",)} <= set(target.sql(keys))
    assert send(project).tables == []

    people(project, "Ada", "Bo", "Bo", "Ed", None, "Di")
    digest = project.run()
    # `people` closes two versions and opens one, `latest` changes two rows, and the view loses a Bo and Cy.
    assert moved(digest.targets["bi"]) == (3 + 2 + 1, 2 + 2 + 2)
    assert_published(project, target, *names)
    for view in ("people_current", "latest_current"):
        assert target.sql(f"select id from lake.{view} order by id") == [(0,), (1,), (2,), (3,), (5,)]

    undone = project.invoke("rollback", digest.execution_id, "--yes")
    assert undone.exit_code == 0 and "inserted=6 deleted=6" in undone.output
    assert target.sql("select count(*) from lake.names where name = 'Bo'") == [(3,)]
    assert_published(project, target, *names)


def test_equal_rows_and_null_keys_go_one_by_one(project, target):
    pairs = {"strategy": "scd1", "business_key": ["a", "b"], "source": {"system": "files", "object": "pairs"}}
    declare(project, target, events={"strategy": "append"}, pairs=pairs)
    project.write("data/events.parquet", [{"x": 1.5}] * 3 + [{"x": None}])
    project.write(
        "data/pairs.parquet", [{"a": 1, "b": None, "v": 1}, {"a": 1, "b": 2, "v": 1}, {"a": 2, "b": 2, "v": 1}]
    )
    send(project)
    project.write("data/events.parquet", [{"x": 1.5}] * 2 + [{"x": math.nan}] * 2)
    project.write("data/pairs.parquet", [{"a": 1, "b": None, "v": 2}, {"a": 1, "b": 2, "v": 2}])
    digest = project.run()
    assert moved(digest.targets["bi"]) == (4 + 2, 2)
    assert target.sql("select count(*), count(*) filter (where x = 'NaN') from lake.events") == [(8, 2)]
    assert_published(project, target, "lake.pairs")
    assert "inserted=2 deleted=6" in project.invoke("rollback", digest.execution_id, "--yes").output
    assert_published(project, target, "lake.events", "lake.pairs")


def test_odd_names_and_values_stay_what_they_are(project, target):
    odd, text = "a\"'--$1%s?\\", "'); drop table x; -- \\N\t\r\n\"é😀"
    when = datetime(9999, 12, 30, 1, 2, 3, 456789, UTC)
    amount = Decimal("-12345678901234567890.123456789012345678")
    rows = pa.table(
        {
            odd: [text, ""],
            "select": pa.array([amount, None], pa.decimal128(38, 18)),
            "Time": [when, None],
            "day": [date(1, 1, 1), None],
            "tiny": pa.array([-128, None], pa.int8()),
            "real": pa.array([math.inf, None], pa.float32()),
            "bytes": [b"\0\xff", None],
            "list": [[text, None], []],
            "nested": [{odd: math.inf, "at": [when], "amount": Decimal("1.10"), "none": [None, [1]]}, None],
            "map": pa.array([[(7, text)], None], pa.map_(pa.int32(), pa.string())),
        }
    )
    described = {"description": text, "columns": {odd: {"description": text}}}
    seen = logic(project, "seen", "select nested, map, null as nothing from lake.`Odd-One` where tiny < 0", "view")
    declare(project, target, seen=seen, **{"Odd-One": {"strategy": "scd1", "business_key": [odd], **described}})
    # The second run has to find the first row by its key.
    for tiny in (5, -128):
        project.write("data/Odd-One.parquet", rows.set_column(4, "tiny", pa.array([tiny, None], pa.int8())))
        result = send(project)
    assert moved(result) == (1 + 1, 1)

    columns = ", ".join(map(quoted, rows.column_names))
    empty, full = target.sql(f'select {columns} from lake."Odd-One_current" order by length({quoted(odd)})')
    assert empty == ("", *[None] * 6, [], None, None)
    assert (*full[:6], bytes(full[6]), full[7]) == (
        text,
        amount,
        when,
        date.min,
        -128,
        math.inf,
        b"\0\xff",
        [text, None],
    )
    if isinstance(target, DuckDbReader):
        assert full[8:] == (rows["nested"][0].as_py(), [(7, text)])
        comments = "select comment from duckdb_tables() union all select comment from duckdb_columns()"
    else:
        assert full[8:] == (
            {odd: "Infinity", "at": [when.isoformat()], "amount": 1.1, "none": [None, [1]]},
            {"7": text},
        )
        comments = "select description from pg_description"
    assert target.sql("select nested, map, nothing from lake.seen") == [(*full[8:], None)]
    assert target.sql(comments).count((text,)) == 2


def test_columns_and_tables_change_under_a_users_view(project, target):
    declare(project, target, people=SCD1)
    people(project, "Ada", "Bo", score=1)
    send(project)
    target.sql("create view lake.report as select id, score from lake.people_current")

    declare(project, target, people=SCD1 | {"columns": {"title": {"renamed_from": "name"}}})
    people(project, "Ada", "Bo", score=1.5, city="Oslo")
    digest = project.run()
    assert digest.succeeded, digest.targets
    assert target.sql("select * from lake.report order by id") == [(0, 1.5), (1, 1.5)]
    assert target.sql("select title, city from lake.people_current where id = 0") == [("Ada", "Oslo")]
    assert_published(project, target, "lake.people")

    assert project.invoke("rollback", digest.execution_id, "--yes").exit_code == 0
    assert target.sql("select * from lake.report order by id") == [(0, 1), (1, 1)]
    assert_published(project, target, "lake.people")

    source = {"source": {"system": "files", "object": "people"}, "columns": {"title": {"renamed_from": "name"}}}
    declare(project, target, persons=SCD1 | source | {"renamed_from": "lake.people", "table_schema": "gold"})
    result = send(project)
    assert columns_of(target, "lake.people") == columns_of(target, "lake.people_current") == {}
    assert target.sql("select count(city) from gold.persons_current") == [(2,)]
    assert_published(project, target, "gold.persons")
    if isinstance(target, DuckDbReader):
        assert result.notes == ["the view lake.report names a table or column that is gone. Make it again"]
    else:
        assert target.sql("select count(*) from lake.report") == [(2,)]


def test_a_migration_changes_the_key_and_drops_a_column(project, target):
    declare(project, target, people=SCD1)
    people(project, "Ada", "Bo", secret="x")
    send(project)
    declare(project, target, people=SCD1 | {"strategy": "scd2", "columns": {"secret": {"drop": True}}})
    assert project.invoke("migrate", "--yes").exit_code == 0
    assert "secret" not in columns_of(target, "lake.people") | columns_of(target, "lake.people_current")
    people(project, "Al", "Bo", secret="x")
    assert moved(send(project)) == (2, 1)
    assert target.sql("select name from lake.people_current order by id") == [("Al",), ("Bo",)]
    assert_published(project, target, "lake.people")


def test_a_target_catches_up_when_the_changes_have_been_vacuumed(project, duck):
    source = {"source": {"system": "files", "object": "people"}}
    daily = {"strategy": "replace", "partition_by": "day", **source}
    declare(project, duck, people=SCD1 | {"deletion_vectors": True}, daily=daily)
    people(project, "Ada", "Bo", "Cy", day=date(2026, 3, 1))
    send(project)
    backup = duck.file.read_bytes()
    people(project, "Ada", "Bo", "Di", day=date(2026, 3, 1))
    send(project)
    assert_published(project, duck, "lake.people", "lake.daily")
    assert project.invoke("maintain", "--retain-days", 0).exit_code == 0
    duck.file.write_bytes(backup)
    # Each row of a day that is built again has new audit times.
    assert moved(send(project)) == (1 + 3, 1 + 3)
    assert_published(project, duck, "lake.people", "lake.daily")


def test_a_copy_that_is_not_as_the_ledger_says_is_repaired(project, target):
    declare(project, target, people=SCD1)
    people(project, "Ada", "Bo", "Cy", "Di")
    send(project)
    target.sql("delete from lake.people where id < 2")
    people(project, "Al", "Bo", "Cy", "Di")
    assert moved(send(project)) == (2, 0)
    assert_published(project, target, "lake.people")
    target.sql("drop view lake.people_current")
    send(project)
    assert target.sql("select count(*) from lake.people_current") == [(4,)]
    target.sql("drop view lake.people_current; drop table lake.people")
    assert moved(send(project)) == (4, 0)


def test_what_is_not_ours_is_never_replaced(project, target):
    declare(project, target, people=SCD1)
    people(project, "Ada")
    target.sql("create schema lake; create table lake.people_current as select 7 as n")
    failure = project.run().targets["bi"]
    assert "has a lake.people_current that is not ours" in failure.error_message
    target.sql("drop table lake.people_current")
    send(project)

    shutil.rmtree(project.warehouse)
    people(project, "Bo")
    failure = project.run().targets["bi"]
    assert "is a copy from another warehouse" in failure.error_message
    assert target.sql("select name from lake.people") == [("Ada",)]
    target.sql(failure.error_message.partition("run there: ")[2].partition(". Once")[0])
    send(project)
    assert target.sql("select name from lake.people") == [("Bo",)]

    target.sql("create table lake.mine as select * from lake.people; drop view lake.people_current")
    target.sql("drop table lake.people; alter table lake.mine rename to people")
    assert "has a lake.people that is not ours" in project.run().targets["bi"].error_message


def test_an_erased_person_leaves_the_target_or_the_command_says_so(project, target):
    copy = {"source": {"system": "files", "object": "people"}, **SCD1}
    declare(project, target, people=SCD1, quiet=copy, gone=copy, forgotten=copy)
    people(project, "Ada", "Bo", "Cy")
    send(project)

    declare(project, target, people=SCD1, quiet=copy | {"publish_to": []})
    assert project.invoke("drop", "lake.gone", "--yes").exit_code == 0
    assert columns_of(target, "lake.gone") == columns_of(target, "lake.quiet") == {}
    erased = project.invoke("erase", "--key", "name=Ada", "--yes")
    assert erased.exit_code == 0 and "inserted=0 deleted=1" in erased.output
    assert "lake.forgotten is not declared, so its copy STAYS" in erased.output
    assert target.sql("select name from lake.people order by id") == [("Bo",), ("Cy",)]

    project.tables(people=SCD1)
    planned = project.invoke("erase", "--key", "name=Bo", "--dry-run")
    assert "STAY in a database that was the target `bi`" in planned.output


def test_an_erasure_reaches_the_copy_of_a_held_back_table_and_of_its_view(project, duck):
    total = logic(
        project, "total", "select count(*) as n from lake.people", checks=[{"name": "few", "expect": "n < 3"}]
    )
    names = logic(project, "names", "select name from lake.people", "view")
    declare(project, duck, people=SCD1, total=total, names=names)
    people(project, "Ada", "Bo")
    send(project)
    people(project, "Ada", "Bob", "Cy")
    assert not project.run().succeeded
    for command in (["pin", "audit"], ["maintain", "--retain-days", 0], ["erase", "--key", "id=0", "--yes"]):
        assert project.invoke(*command).exit_code == 0
    both = "select name from lake.people union all select name from lake.names"
    assert duck.sql(both) == [("Bo",), ("Bo",)]
    assert query(both, project.config, as_of="audit")["name"].to_pylist() == ["Bo", "Bo"]
    assert project.invoke("drop", "people", "--yes").exit_code == 0
    assert duck.sql(both) == []


def test_a_held_back_table_waits_and_a_held_file_catches_up(project, duck):
    checks = [{"name": "not_two", "expect": "n <> 2"}]
    total = logic(project, "total", "select count(*) as n from lake.people", checks=checks)
    declare(project, duck, people=SCD1, total=total)
    counts = "select (select count(*) from lake.people), n from lake.total"
    people(project, "Ada")
    send(project)
    backup = duck.file.read_bytes()
    people(project, "Ada", "Bo")
    assert not project.run().succeeded
    assert duck.sql(counts) == [(1, 1)]

    people(project, "Ada", "Bo", "Cy")
    with duck.held_open():
        done = project.invoke("run", "--json")
    (failure,) = json.loads(done.stdout)["targets"]
    assert done.exit_code == 1 and f"Another program has {duck.file} open" in failure["error_message"]
    assert project.rows("lake.total", "n") == [(3,)] and duck.sql(counts) == [(1, 1)]
    for _ in ("catching up", "restored from a backup"):
        assert moved(send(project)) == (2 + 1, 1)
        assert duck.sql(counts) == [(3, 3)]
        with duck.held_open():
            assert send(project).tables == []
        duck.file.write_bytes(backup)

    assert project.run(defer=project.warehouse, warehouse=project.folder / "mine").targets == {}


def test_a_view_that_cannot_be_read_keeps_back_only_what_is_tied_to_it(project, duck):
    def run(view_sql, *names, also=None, **more):
        checks = [{"name": "few", "expect": "n < 2"}]
        total = logic(project, "total", "select count(*) as n from lake.people", checks=checks)
        lone = {"strategy": "replace", "source": {"system": "files", "object": "people"}}
        view = logic(project, "names", view_sql, "view")
        declare(project, duck, people={"strategy": "replace"}, total=total, lone=lone, names=view, **also or {})
        people(project, *names, **more)
        failure = project.run().targets["bi"].error_message
        tops = ", ".join(f"(select max(name) from lake.{name})" for name in ("people", "names", "lone"))
        return failure, *duck.sql(f"select {tops}")

    both = "select * from lake.people union all select * from lake.people"
    assert run(f"select id, name, _updated_at as since from ({both})", "Ada") == (None, ("Ada", "Ada", "Ada"))
    assert columns_of(duck, "lake.names")["since"] == "TIMESTAMP WITH TIME ZONE"
    assert_published(project, duck, "lake.names")

    failure, tops = run("select name, phone from lake.people", "Ada", "Bo", phone="1")
    why = "lake.people is held back, as lake.total has failed, and so still lacks `phone`."
    assert why in failure and tops == ("Ada", "Ada", "Bo")
    with pytest.raises(LogicError, match=why):
        query("select * from names", project.config)

    failure, tops = run("select name, phnoe from lake.people", "Cy", phone="1")
    assert "These wait for that: lake.people." in failure and tops == ("Ada", "Ada", "Cy")

    source = {"source": {"system": "files", "object": "undelivered"}, "strategy": "replace"}
    failure, tops = run("select name from lake.people join lake.new using (name)", "Di", also={"new": source})
    assert "a table that it now reads, is not published yet" in failure and tops == ("Ada", "Ada", "Di")


def test_a_copied_warehouse_leaves_the_originals_target_alone(project, target):
    declare(project, target, people=SCD1)
    people(project, "Ada")
    send(project)
    mine = shutil.copytree(project.warehouse, project.folder / "mine")
    people(project, "Test")
    failure = project.run(warehouse=mine).targets["bi"].error_message
    assert "Give a copy of a warehouse another target" in failure
    assert target.sql("select name from lake.people") == [("Ada",)]

    target.sql(failure.partition("run there: ")[2].partition(". Once")[0])
    assert moved(send(project, warehouse=mine)) == (1, 1)


@pytest.mark.parametrize(
    ("url", "tables", "message"),
    [
        ("duckdb:///x.db", {"a": {"publish_to": ["bj"]}}, "`bj` is not declared under `systems`"),
        ("duckdb:///x.db", {"a": {"publish_to": ["files"]}}, "a target is a `sql` system, and `files` is parquet"),
        ("mysql://me:hunter2@127.0.0.1/x", {"a": {}}, "the `url` of `bi` must look like"),
        ("duckdb:///:memory:", {"a": {}}, "the `url` of `bi` must look like"),
        ("duckdb:///x.db", {"a": {}, "a_current": {}}, "`lake.a_current` is published too"),
    ],
)
def test_a_wrong_declaration_is_refused(project, duck, url, tables, message):
    duck.url = url
    declare(project, duck, **{name: SCD1 | keys for name, keys in tables.items()})
    with pytest.raises(ConfigError, match=message) as raised:
        project.run()
    assert "hunter2" not in str(raised.value)
