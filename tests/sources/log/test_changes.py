"""What the log's changes become in scd2, scd1 and append."""

from datetime import timedelta

import pytest

from tests.support.captured import assert_each_way, capture, capture_each_way, history

pytestmark = pytest.mark.long
# Random enough to be stored apart from its row.
LONG = "(select string_agg(md5(n::text || '{}'), '') from generate_series(1, 300) n)"


def test_every_committed_version_is_kept_and_dated_by_its_commit(project, db):
    db.as_loader("create table t (id int primary key, v text not null); insert into t values (1, 'a'), (2, 'a')")
    capture_each_way(project, db, "t")
    project.build()
    db.execute("""
        update t set v = 'b' where id = 1;
        begin; update t set v = 'never seen'; update t set v = 'c'; insert into t values (9, 'x');
            delete from t where id = 9; commit;
        begin; update t set v = 'undone'; rollback;
        update t set v = v;
        delete from t where id = 2; insert into t values (2, 'c'), (3, 'a'); update t set id = 4 where id = 3
    """)
    results = project.build()
    expected = {1: ["a", "b", "c"], 2: ["a", "c", "gone", "c"], 3: ["a", "gone"], 4: ["a"]}
    assert_each_way(project, expected)
    committed = db.execute("select extract(epoch from pg_xact_commit_timestamp(xmin)) from t where id = 4")
    assert f"{project.rows('lake.versions', 'id', '_valid_from')[-1][1].timestamp():.6f}" == committed
    assert not any(result.notes for result in results.values())
    assert "deletionVectors" in project.delta("lake.versions").protocol().reader_features
    assert all(result.up_to_date for result in project.build().values())
    db.execute("begin; insert into t values (10, 'a'), (11, 'a'); delete from t where id = 11; commit")
    project.build()
    assert_each_way(project, expected | {10: ["a"]})


def test_long_values_that_an_update_leaves_alone(project, db):
    db.as_loader(
        f"create table t (id int primary key, v int, body text); insert into t values (1, 0, {LONG.format(1)})"
    )
    capture_each_way(project, db, "t")
    project.build()
    db.execute(f"""
        update t set v = 1; insert into t values (2, 0, {LONG.format(2)}); update t set v = 2;
        update t set id = 3 where id = 1; insert into t values (1, 0, {LONG.format(3)});
        begin; update t set id = 4 where id = 3; update t set id = 3 where id = 2; commit; update t set v = 3
    """)
    results = project.build()
    one, two, three = (db.execute(f"select {LONG.format(n)}") for n in (1, 2, 3))
    expected = {1: [one, one, one, "gone", three, three], 2: [two, two, "gone"], 3: [one, two, two], 4: [one, one]}
    assert_each_way(project, expected, "body")
    db.execute("update t set v = 4 where id = 4")
    results |= {f"then {fqn}": result for fqn, result in project.build().items()}
    assert_each_way(project, expected | {4: [one] * 3}, "body")
    assert not any(result.notes for result in results.values())


def test_truncate_is_under_the_guard_and_keeps_the_history(project, db):
    db.as_loader(
        "create table t (id int primary key, v text); insert into t select n, 'a' from generate_series(1, 3) n"
    )
    capture_each_way(project, db, "t")
    project.build()
    db.execute("""
        begin; insert into t values (8, 'undone'); truncate t;
            insert into t values (1, 'a'), (2, 'b'), (3, 'a'); commit;
        insert into t values (4, 'a'); truncate t; insert into t values (1, 'a')
    """)
    for result in project.run().results.values():
        assert result.error_type == "SnapshotGuardError" and "2 of 3 active key(s)" in result.error_message
    project.build(accept_deletes=["lake.versions", "lake.latest", "lake.changes"])
    assert_each_way(project, {1: ["a", "gone", "a"], 2: ["a", "b", "gone"], 3: ["a", "gone"], 4: ["a", "gone"]})


def test_long_values_of_rows_that_went_to_quarantine(project, db):
    db.as_loader("create table t (id int primary key, v int, body text)")
    one, two = (db.execute(f"select {LONG.format(n)}") for n in (1, 2))
    db.execute(f"insert into t values (1, 0, '{one}'), (2, -1, '{one}'), (3, 0, '{one}'), (4, 0, '{one}')")
    checks = [{"name": "filled", "expect": "v >= 0 and body is not null", "on_fail": "drop"}]
    capture(project, db, t={"checks": checks})
    project.build()
    db.execute(f"""
        update t set v = -1 where id = 1; update t set v = -1, body = '{two}' where id > 2;
        update t set v = 0, body = '{one}' where id = 4
    """)
    project.build()
    # Only the quarantine has the value of key 2, and it agrees with the table about that of key 1.
    db.execute("update t set v = 1 where id < 3; update t set v = 2 where id < 3")
    assert project.build()["lake.t"].notes == []
    # Key 3 has the quarantine's value, and key 4 the table's. Only the source can tell, with or without the check.
    capture(project, db, t={})
    db.execute("update t set v = 1 where id > 2; update t set id = 5 where id = 3; update t set v = 2 where id > 2")
    notes = project.build()["lake.t"].notes
    assert "the log lacks a long value" in notes[0] and not any("left out" in note for note in notes)
    assert history(project, "lake.t") == {1: [0, 1, 2], 2: [1, 2], 3: [0, 1, "gone"], 4: [0, 1, 2], 5: [1, 2]}
    bodies = {1: [one] * 3, 2: [one] * 2, 3: [one, two, "gone"], 4: [one] * 3, 5: [two] * 2}
    assert history(project, "lake.t", "body") == bodies


def test_long_values_that_the_table_has_not_kept(project, db):
    db.as_loader("create table t (id int primary key, v int, body text)")
    one, two = (db.execute(f"select {LONG.format(n)}") for n in (1, 2))
    db.execute(f"insert into t values (1, 0, '{one}')")
    checked = {"columns": {"body": {"drop": True}}, "checks": [{"name": "filled", "expect": "body is not null"}]}
    capture(project, db, t={"merge": {"delete_when": "v < 0", "delete_mode": "ignore"}}, slim={"object": "t"} | checked)
    project.build()
    db.execute(f"update t set v = -1, body = '{two}'")
    project.build()
    db.execute("update t set v = 1; update t set v = 2")
    project.build()
    assert project.rows("lake.t", "v", "body") == [(0, one), (1, two), (2, two)]
    assert history(project, "lake.slim") == {1: [0, -1, 1, 2]}


def test_added_retyped_and_dropped_columns(project, db):
    db.as_loader("create table t (id int primary key, v int, old text); insert into t values (1, 1, 'x'), (2, 1, 'x')")
    capture_each_way(project, db, "t")
    project.build()
    db.execute("""
        update t set v = 2 where id = 1; alter table t add w int default 7, drop old; update t set w = 8 where id = 1
    """)
    assert "read whole: the source table was altered" in project.build()["lake.versions"].notes[0]
    assert_each_way(project, {1: [1, 2, 2], 2: [1]})
    assert history(project, "lake.versions", "w") == {1: [None, None, 8], 2: [7]}
    assert project.rows("lake.latest", "id", "w") == [(1, 8), (2, 7)]

    db.execute("update t set v = 3 where id = 2; alter table t alter v type bigint using v * 10000000000")
    project.build()
    assert_each_way(project, {1: [1, 2, 2, 2 * 10**10], 2: [1, 3, 3 * 10**10]})
    db.execute("update t set v = 4 where id = 2; alter table t alter v type text; update t set v = 'x' where id = 2")
    assert "`columns: {v: {type: string}}`" in project.run(select="versions").results["lake.versions"].error_message
    capture(project, db, versions={"object": "t", "columns": {"v": {"type": "string"}}})
    assert project.invoke("migrate", "--yes").exit_code == 0
    project.build()
    assert history(project, "lake.versions")[2] == ["1", "3", "30000000000", "4", "x"]


def test_a_partitioned_table(project, db):
    db.as_loader("""
        create table t (id int primary key, v text) partition by range (id);
        create table low partition of t for values from (0) to (10);
        create table high (v text, id int not null); alter table t attach partition high for values from (10) to (20);
        insert into t values (1, 'a'), (2, 'a'), (11, 'a'), (3, 'a'), (4, 'a')
    """)
    capture(project, db, t={})
    project.build()
    db.execute("update t set id = 12 where id = 2; update high set v = 'b' where id = 11")
    assert project.build()["lake.t"].notes == []
    db.as_loader("""
        truncate high; create table more (like t); insert into more values (21, 'a');
        alter table t attach partition more for values from (20) to (30)
    """)
    project.build()
    untouched = {id: ["a"] for id in (1, 3, 4, 21)}
    assert history(project, "lake.t") == untouched | {2: ["a", "gone"], 11: ["a", "b", "gone"], 12: ["a", "gone"]}
    db.as_loader("""
        alter table t detach partition more; update more set v = 'b';
        alter table t attach partition more for values from (20) to (30)
    """)
    project.build()
    assert history(project, "lake.t")[21] == ["a", "b"]
    # A new partition would not inherit this identity.
    db.as_loader("alter table t drop constraint t_pkey; create unique index on t (id)")
    db.as_loader("".join(f"alter table {name} replica identity full;" for name in ("t", "low", "high", "more")))
    assert "is partitioned and has no primary key" in project.run().results["lake.t"].error_message


def test_a_key_other_than_the_primary_key(project, db):
    db.as_loader("create table t (serial int primary key, id text not null unique, v text, body text)")
    db.execute(f"insert into t values (1, 'k', 'a', {LONG.format(1)})")
    capture(project, db, t={"surrogate_key": "sk", "merge": {"ignore_columns": ["serial"]}})
    advice = project.run().results["lake.t"].error_message.partition("to run: ")[2]
    assert advice == "ALTER TABLE t REPLICA IDENTITY USING INDEX t_id_key;"
    db.execute(advice)
    project.build()
    db.execute("update t set serial = 2; update t set id = 'l'; alter table t replica identity full")
    db.execute("update t set v = 'b'; update t set serial = 3; delete from t")
    project.build()
    body = db.execute(f"select {LONG.format(1)}")
    assert history(project, "lake.t") == {"k": ["a", "gone"], "l": ["a", "b", "gone"]}
    assert project.rows("lake.t", "sk", "serial", "body") == [(1, 2, body), (2, 2, body), (3, 3, body)]


def test_a_table_that_is_dropped_and_made_again(project, db):
    create = "create table t (id int primary key, v text); insert into t values (1, 'a'), (2, 'a');"
    db.as_loader(create)
    capture(project, db, t={"merge": {"first_version": "beginning_of_time"}})
    project.build()
    db.as_loader(f"update t set v = 'b' where id = 1; delete from t where id = 2; drop table t; {create}")
    project.build()
    db.execute("update t set v = 'c' where id = 1; insert into t values (3, 'a')")
    project.build()
    assert history(project, "lake.t") == {1: ["a", "b", "a", "c"], 2: ["a", "gone", "a"], 3: ["a"]}
    assert [id for id, start in project.rows("lake.t", "id", "_valid_from") if start.year == 1900] == [1, 2, 3]


def test_commits_with_equal_or_backward_times_keep_their_order(project, db):
    """A session that replays another server's changes may give its commits any time."""
    db.as_loader("create table t (id int primary key, v text)")
    capture(project, db, t={})
    project.build()
    db.execute("select pg_replication_origin_create('clock'); insert into t values (1, 'a')")
    replayed = "begin; select pg_replication_origin_xact_setup('0/1', '2001-01-01Z'); update t set v = '{}'; commit;"
    db.execute(f"select pg_replication_origin_session_setup('clock'); {''.join(map(replayed.format, 'bcd'))}")
    project.build()
    assert history(project, "lake.t") == {1: ["a", "b", "c", "d"]}
    starts = [start for (start,) in project.rows("lake.t", "_valid_from")]
    assert starts[-1] - starts[0] == timedelta(microseconds=3)
