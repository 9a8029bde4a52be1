"""SQLite, and through it what all databases share: text cursors, `append` and `compare_keys`."""

import random
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from pipetree_assets import ConfigError
from pipetree_assets.sources.databases.reader import SqlReader
from tests.support.databases import declare
from tests.support.server_reads import Reads

# With an overlap, only the keys show a row that has come below the watermark.
BY_KEYS = {"column": "v", "overlap": 0, "deletes": "compare_keys"}


def test_columns_get_their_declared_types_or_those_of_their_values(project, sqlite):
    sqlite.execute(
        """create table t (id integer, paid boolean, price decimal(10,2), day date, at datetime, code text, any);
        with recursive n(id) as (select 1 union all select id + 1 from n where id < 500)
        insert into t select id, 1, 10, '2026-03-01', '2026-03-01T13:00:00+01:00', '007', nullif(id / 100, 0) from n;
        insert into t values (501, 0, 0.1 + 0.2, null, '2026-03-01 12:00', '', 2.5)"""
    )
    declare(project, sqlite, t={"object": "T"})
    project.build()

    rows, noon = project.rows("lake.t"), datetime(2026, 3, 1, 12, tzinfo=UTC)
    assert [tuple(rows[place].values()) for place in (0, 499, 500)] == [
        (1, True, Decimal(10), date(2026, 3, 1), noon, "007", None),
        (500, True, Decimal(10), date(2026, 3, 1), noon, "007", 5.0),
        (501, False, Decimal("0.3"), None, noon, "", 2.5),
    ]


def test_a_value_that_does_not_fit_its_column_is_refused_until_the_column_is_declared_as_text(project, sqlite):
    odd = {"integer": "'a'", "bigint": "1.5", "boolean": "2", "decimal(5,2)": "1.005", "datetime": "20260301"}
    for place, (kind, value) in enumerate(odd.items()):
        sqlite.execute(f"create table t{place} (id, v {kind}); insert into t{place} values (1, {value}), (2, 1)")
    tables = {f"t{place}": {"object": f"t{place}"} for place in range(len(odd))}
    declare(project, sqlite, **tables)
    for result, value in zip(project.run().results.values(), odd.values(), strict=True):
        assert f"Column `v` holds {value} in the row with id = 1" in result.error_message

    declare(project, sqlite, **{name: t | {"columns": {"v": {"type": "string"}}} for name, t in tables.items()})
    project.build()
    assert [project.rows(f"lake.{name}", "id", "v")[0][1] for name in tables] == [v.strip("'") for v in odd.values()]


def test_everyday_spellings_are_read(project, sqlite):
    sqlite.execute(
        """create table t (id integer, at timestamp, age integer, login string, ok boolean, day date, body text);
        insert into t values (1, 1598313600, 4, '743278', 'f', '2026-03-01 00:00:00', cast('{"ä":1}' as blob)),
            (2, '2020-08-25', '', 'anna', 't', '2026-03-02', 'plain')"""
    )
    declare(project, sqlite, t={"object": "t"})
    assert "Column `age`: 1 value(s) were empty, and are NULL." in project.build()["lake.t"].notes
    assert [tuple(row.values()) for row in project.rows("lake.t")] == [
        (1, datetime(2020, 8, 25, tzinfo=UTC), 4, "743278", False, date(2026, 3, 1), '{"ä":1}'),
        (2, datetime(2020, 8, 25, tzinfo=UTC), None, "anna", True, date(2026, 3, 2), "plain"),
    ]


def test_a_double_keeps_every_digit_unless_that_would_open_versions(tmp_path, sqlite, project):
    sqlite.execute("create table t (d decimal(20,2), s, b text)")
    sqlite.execute("insert into t values (12345678901234.56, 0.1 + 0.2, x'61'), (null, 'a', null)")
    reads, system = Reads(SqlReader, tmp_path), {"type": "sql", "url": f"sqlite:///{project.folder}/shop.db"}
    exact = {"d": Decimal("12345678901234.56"), "s": "0.30000000000000004", "b": "a"}
    assert reads(system, "t").to_pylist()[0] == exact
    reads.strategy, reads.stored_types = "scd2", {"s": pa.string()}
    assert reads(system, "t").to_pylist()[0] == exact
    reads.memory = {}
    assert reads(system, "t").to_pylist()[0] == {"d": Decimal("12345678901234.60"), "s": "0.3", "b": "61"}


def test_a_missing_file_is_not_created_and_a_missing_table_is_named(project, sqlite):
    declare(project, sqlite, t={"object": "ordres"})
    assert "shop.db, which is no file" in project.run().results["lake.t"].error_message
    sqlite.execute("create table orders (id)")
    assert "Did you mean `orders`?" in project.run().results["lake.t"].error_message


def test_a_text_cursor_finds_every_spelling_and_refuses_what_is_no_time(project, sqlite):
    sqlite.execute("create table t (id, at text); insert into t values (1, '2026-03-02T00:30:00+02:00')")
    declare(project, sqlite, t={"object": "t", "incremental": {"column": "at"}})
    project.build()
    sqlite.execute("insert into t values (2, '2026-03-01 22:45'), (3, '2026-03-01T18:00-05:00'), (4, '2026-02-01')")
    project.build()
    assert project.rows("lake.t", "id") == [(1,), (2,), (3,), (4,)]

    sqlite.execute("insert into t values (5, '03/04/2026')")
    assert "text that is no ISO date" in project.run().results["lake.t"].error_message


def test_append_takes_each_row_once_whatever_repeats_or_comes_late(project, sqlite):
    chance, count = random.Random(4), 0
    sqlite.execute("create table t (id, v, note)")
    source = {"object": "t", "strategy": "append", "business_key": [], "incremental": {"column": "v", "overlap": 2}}
    declare(project, sqlite, t=source, whole={"object": "t", "strategy": "replace"})
    for step in range(7):
        if step == 3:
            sqlite.execute("alter table t add column added default 'x'")
        for _ in range(step % 3 * 3 + 1):
            values = chance.randrange(2), step - chance.randrange(3), chance.choice(["null", "'a'"])
            sqlite.execute("insert into t (id, v, note) values ({}, {}, {})".format(*values))
            count += 1
        run = project.build(run_options={"run_mode": "full"} if step == 5 else None)["lake.t"]._execution_id
        if step == 4:
            assert project.invoke("rollback", run, "--yes").exit_code == 0
            project.build()
        rows = project.rows("lake.t", "id", "v", "note")
        assert (len(rows), rows) == (count, project.rows("lake.whole", "id", "v", "note")), step


def test_with_a_key_append_takes_a_row_again_only_when_its_cursor_has_moved(project, sqlite):
    sqlite.execute("create table t (id, v, status); insert into t values (1, 1, 'new'), (2, 1, 'new')")
    declare(project, sqlite, t={"object": "t", "strategy": "append", "incremental": {"column": "v"}})
    project.build()
    sqlite.execute("update t set status = 'paid', v = id")
    project.build()
    assert project.rows("lake.t", "id", "v", "status") == [(1, 1, "new"), (2, 1, "new"), (2, 2, "paid")]


def test_keys_that_the_source_has_lost_are_deleted_under_the_guard(project, sqlite):
    sqlite.execute("""create table t ("Order Id", v); insert into t values (1, 1), (2, 2), (3, 3), (4, 4), (5, 5)""")
    table = {"object": "t", "incremental": BY_KEYS, "column_names": "safe", "business_key": ["Order_Id"]}
    hard = table | {"strategy": "scd1", "merge": {"delete_mode": "hard"}, "checks": [{"name": "c", "expect": "v > 0"}]}
    declare(project, sqlite, history=table | {"unknown_member": True}, mirror=hard)
    project.build()

    sqlite.execute("delete from t where v = 1; insert into t values (6, 6)")
    assert {(r.rows_inserted, r.rows_deleted, r.snapshot_deleted) for r in project.build().values()} == {(1, 1, 1)}
    assert project.rows("lake.mirror", "v") == [(n,) for n in range(2, 7)]
    assert project.rows("lake.history", "Order_Id", "_is_deleted")[:3] == [(-1, False), (1, True), (2, False)]

    sqlite.execute("insert into t values (1, 1)")
    assert all("read whole, as the table lacked 1 key(s)" in r.notes[0] for r in project.build().values())
    assert project.rows("lake.mirror", "v") == [(n,) for n in range(1, 7)]
    assert [result.notes for result in project.build().values()] == [[], []]
    for statement, refusal in [("delete from t where v < 5", "4 of 6 active key(s)"), ("delete from t", "has 0 rows")]:
        sqlite.execute(statement)
        assert all(refusal in result.error_message for result in project.run().results.values())


def test_an_application_table_may_start_empty_and_one_run_may_accept_its_deletes(project, sqlite):
    sqlite.execute("create table carts (id integer, v integer)")
    carts = {"object": "carts", "incremental": BY_KEYS, "strategy": "scd1", "merge": {"delete_mode": "hard"}}
    declare(project, sqlite, carts=carts, other=carts)
    project.build()
    sqlite.execute("insert into carts values (1, 1), (2, 2), (3, 3), (4, 4), (5, 5)")
    project.build()

    sqlite.execute("delete from carts where id < 4")
    results = project.run(accept_deletes=["carts"]).results
    assert project.rows("lake.carts", "id") == [(4,), (5,)] and len(project.rows("lake.other")) == 5
    refusal = results["lake.other"].error_message
    assert "3 of 5 active key(s) are not in the source" in refusal and "`--accept-deletes lake.other`" in refusal

    sqlite.execute("delete from carts")
    assert "The source has 0 rows" in project.run(select=["carts"]).results["lake.carts"].error_message
    assert project.invoke("run", "--accept-deletes", "lake.other", "--accept-deletes", "carts").exit_code == 0
    project.build()
    assert project.rows("lake.carts") == project.rows("lake.other") == []


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"strategy": "append"}, "deletes: is for scd1 and scd2"),
        ({"strategy": "replace"}, "not replace"),
        ({"merge": {"history": "sequence", "sequence_by": ["v"]}}, "can't tell when a key was deleted"),
        ({"merge": {"delete_mode": "ignore"}}, "then leaves out"),
    ],
)
def test_what_could_not_compare_keys_is_refused(project, sqlite, keys, message):
    declare(project, sqlite, t={"object": "t", "incremental": BY_KEYS} | keys)
    with pytest.raises(ConfigError, match=message):
        project.run()


def test_the_quarantine_of_an_incremental_table_takes_rows_run_after_run(project, sqlite):
    sqlite.execute("""create table t (id, "Changed At"); insert into t values (1, 1), (-1, 1)""")
    checks = [{"name": "positive", "expect": "id > 0", "on_fail": "drop"}]
    declare(
        project,
        sqlite,
        t={"object": "t", "incremental": {"column": "Changed At"}, "column_names": "safe", "checks": checks},
    )
    project.build()
    sqlite.execute("insert into t values (-2, 2)")
    project.build()
    assert (-2,) in project.rows("lake.t__quarantine", "id")
