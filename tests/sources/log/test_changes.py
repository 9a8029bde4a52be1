"""What the log's changes become in scd2, scd1 and append."""

import pytest

from tests.support.captured import assert_each_way, capture_each_way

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
    assert_each_way(project, {1: ["a", "b", "c"], 2: ["a", "c", "gone", "c"], 3: ["a", "gone"], 4: ["a"]})
    committed = db.execute("select extract(epoch from pg_xact_commit_timestamp(xmin)) from t where id = 4")
    assert f"{project.rows('lake.versions', 'id', '_valid_from')[-1][1].timestamp():.6f}" == committed
    assert not any(result.notes for result in results.values())
    assert "deletionVectors" in project.delta("lake.versions").protocol().reader_features
    assert all(result.up_to_date for result in project.build().values())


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
