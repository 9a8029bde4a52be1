"""The slot and the publication: making them, losing them and releasing them."""

import re
import shutil
import subprocess

import dagster as dg
import pyarrow.parquet as pq
import pytest

from pipetree_assets import ConfigError
from pipetree_assets.sources.databases.log import draining, landing
from pipetree_assets.sources.databases.log.server import LogServer
from tests.support.captured import capture, history
from tests.support.code_location import definitions, execute
from tests.support.databases import PASSWORD, LoggingPostgres, Sqlite, declare
from tests.support.project import Project

pytestmark = pytest.mark.long
TABLE = "create table {0} (id int primary key, v text); insert into {0} values (1, 'a'), (2, 'a');"
ON_SERVER = "select (select count(*) from pg_replication_slots where not temporary), count(*) from pg_publication"
UPDATE_BOTH = "update t set v = 'c'; update u set v = 'c'"
DROP_SLOT = "select pg_drop_replication_slot(slot_name) from pg_replication_slots where not temporary;"


def set_both(db, value):
    db.execute(f"begin; update t set v = '{value}' where id = 1; update u set v = '{value}' where id = 1; commit")


@pytest.fixture
def two(project, db):
    db.as_loader(TABLE.format("t") + TABLE.format("u"))
    capture(project, db, t={}, u={})
    project.build()
    return project


def test_a_table_that_fails_is_left_out_or_rolled_back_loses_nothing(two, db):
    set_both(db, "b")
    two.build(select="t")
    set_both(db, "c")
    capture(two, db, t={}, u={"checks": [{"name": "never", "expect": "false"}]})
    assert [result.status for result in two.run().results.values()] == ["succeeded", "failed"]
    set_both(db, "d")
    capture(two, db, t={}, u={})
    undone = two.invoke("rollback", two.run().execution_id, "--yes")
    assert undone.exit_code == 0 and "takes these changes in again" in undone.stdout and "LOSES" not in undone.stdout
    assert [history(two, fqn)[1] for fqn in ("lake.t", "lake.u")] == [list("abc"), ["a"]]
    assert two.invoke("maintain").exit_code == 0

    set_both(db, "e")
    capture(two, db, t={}, renamed={"object": "u", "renamed_from": "lake.u"})
    assert not any("read whole" in str(result.notes) for result in two.build().values())
    assert [history(two, fqn)[1] for fqn in ("lake.t", "lake.renamed")] == [list("abcde")] * 2
    assert two.invoke("maintain", "--retain-days", 0).exit_code == 0
    assert list(two.warehouse.glob("_meta/log/**/*.parquet")) == []
    assert all(result.up_to_date for result in two.build().values())


def test_a_backlog_comes_in_portions_also_after_a_crash_before_the_slot_was_confirmed(two, db, monkeypatch):
    monkeypatch.setattr(draining, "_PORTION", 2)
    monkeypatch.setattr(landing, "_WAITING_BYTES", 1)
    for value in "bcd":
        set_both(db, value)
    with monkeypatch.context() as crash:
        crash.setattr(LogServer, "confirm", lambda server, position: None)
        crash.setattr(draining, "_PORTION", 1000)
        two.build(select="t")
    for value in "efg":
        set_both(db, value)
    assert not any(result.notes for result in two.build().values())
    assert [history(two, fqn)[1] for fqn in ("lake.t", "lake.u")] == [list("abcdefg")] * 2


def test_a_table_that_is_added_later_joins_at_the_same_commit_in_any_process(project, db):
    """The first table's step makes the application write on, before the second table's step begins."""
    db.as_loader(TABLE.format("t") + TABLE.format("u"))
    capture(project, db, t={})
    project.build()
    set_both(db, "b")
    psql = [*map(str, db.client("shop")), "-c", UPDATE_BOTH]
    project.write("between.py", f"import subprocess\n\nsubprocess.run({psql}, check=True)\nresult = spark.range(1)\n")
    capture(project, db, t={}, u={"depends_on": ["between"]})
    between = "    between: {logic: between.py, strategy: replace, depends_on: [t]}\n"
    project.pipeline(project.config.read_text() + between)
    with dg.instance_for_test() as instance, execute(project, "all_tables", "multiprocess", instance) as result:
        assert result.success
    assert [history(project, fqn)[1] for fqn in ("lake.t", "lake.u")] == [["a", "b"], ["b"]]
    project.build(select="t,u")
    assert [history(project, fqn)[1] for fqn in ("lake.t", "lake.u")] == [["a", "b", "c"], ["b", "c"]]


LOSSES = {
    "the replication slot is gone": DROP_SLOT,
    "replaced or read by another program": r"""
        select slot_name as slot from pg_replication_slots where not temporary \gset
        select pg_drop_replication_slot(:'slot'); select pg_create_logical_replication_slot(:'slot', 'pgoutput')""",
    "the publication was replaced": r"select 'drop publication ' || pubname from pg_publication \gexec",
    "discarded log": """
        alter system set max_slot_wal_keep_size = 0; select pg_reload_conf(); select pg_sleep(0.1);
        select pg_switch_wal(); checkpoint; select pg_switch_wal(); checkpoint;
        alter system reset max_slot_wal_keep_size; select pg_reload_conf()""",
}


def test_a_lost_slot_is_noticed_and_a_full_read_keeps_the_history(two, db):
    """`u` sits all that out, with a change from before in its feed."""
    set_both(db, "b")
    two.build(select="t")
    for number, (cause, loss) in enumerate(LOSSES.items()):
        set_both(db, "lost")
        set_both(db, number)
        db.execute(loss)
        assert cause in (run := two.run(select="t")).results["lake.t"].notes[0]
    assert "LOSES" in two.invoke("rollback", run.execution_id).stdout
    set_both(db, "z")
    results = two.build()
    assert results["lake.t"].notes == [] and "read whole" in results["lake.u"].notes[0]
    assert [history(two, fqn)[1] for fqn in ("lake.t", "lake.u")] == [list("ab0123z"), list("abz")]
    assert db.execute(ON_SERVER) == "1|1"


def test_a_server_that_is_restored_or_promoted(project):
    """A copy of its files has the slot, and its log soon grows past the position that we remember."""
    with LoggingPostgres.started() as db:
        data, backup = db.folder / "data", db.folder / "backup"
        db.as_loader(TABLE.format("t"))
        capture(project, db, t={})
        project.build()
        db.kill()
        subprocess.run(["cp", "-a", data, backup], check=True)
        db.start()
        db.execute("update t set v = 'forgotten' where id = 1")
        project.build()
        db.kill()
        shutil.rmtree(data)
        backup.rename(data)
        db.start()
        db.execute("update t set v = 'b' where id = 2; create table filler as select generate_series(1, 50000)")
        assert "restored to an earlier time" in project.build()["lake.t"].notes[0]
        assert history(project, "lake.t") == {1: ["a", "forgotten", "a"], 2: ["a", "b"]}

        db.kill()
        (data / "standby.signal").touch()
        db.start()
        assert "needs the primary server" in project.run().results["lake.t"].error_message
        db.execute("select pg_promote()")
        assert "restored or promoted" in project.build()["lake.t"].notes[0]


def test_a_copy_of_the_warehouse_and_trial_runs_take_nothing_from_it(two, db, tmp_path_factory):
    set_both(db, "b")
    set_both(db, "c")
    before = two.warehouse_bytes()
    assert [result.rows_inserted for result in two.build(dry_run=True).values()] == [2, 2]
    assert two.warehouse_bytes() == before
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    assert two.build(warehouse=str(elsewhere / "dry"), dry_run=True)["lake.t"].rows_inserted == 2
    assert two.build(warehouse=str(elsewhere / "dev"), defer=str(two.warehouse))["lake.t"].rows_inserted == 2
    assert db.execute(ON_SERVER) == "1|1"

    copy = Project(shutil.copytree(two.folder, elsewhere / "copy"))
    assert "moved or copied" in copy.build()["lake.t"].notes[0]
    two.build()
    assert [history(project, "lake.t")[1] for project in (two, copy)] == [list("abc"), list("ac")]

    # A new warehouse at the same path can't tell whether the old one is gone, or is on another machine.
    shutil.rmtree(copy.warehouse)
    message = copy.run().results["lake.t"].error_message
    db.execute(re.search(r"release it: (.*;)", message)[1])
    assert db.execute(ON_SERVER) == "1|1" and copy.run().succeeded


def test_the_application_is_never_harmed(project, db):
    db.as_loader(f"{TABLE.format('t')} create table keyless as table t; create view seen as table t")
    db.as_loader(
        "create table swapping (id int primary key deferrable); create unlogged table quick (like t including all)"
    )
    refused = {"keyless": "has no primary key", "seen": "is a view", "swapping": "not deferrable", "quick": "unlogged"}
    capture(project, db, t={}, **{name: {} for name in refused})
    results = project.run().results
    assert all(cause in results[f"lake.{name}"].error_message for name, cause in refused.items())
    assert db.execute("update keyless set v = 'b'; select tablename from pg_publication_tables") == "t"

    idle = db.execute("select pg_current_wal_flush_lsn()")
    assert project.build(select="t")["lake.t"].up_to_date
    assert db.execute(f"select confirmed_flush_lsn >= '{idle}' from pg_replication_slots where not temporary") == "t"

    db.execute("alter table t replica identity full, drop constraint t_pkey; update t set v = 'c'")
    db.execute("alter table t replica identity default")
    assert not project.run(select="t").succeeded
    db.execute("update t set v = 'b'")


def test_without_rights_it_prints_the_sql_for_an_administrator(project, db):
    db.execute(TABLE.format("t") + TABLE.format("u") + "alter role loader noreplication")
    capture(project, db, t={}, u={})
    for start in ("ALTER ROLE loader REPLICATION;", "CREATE PUBLICATION"):
        assert start in project.run(dry_run=True, select="t").results["lake.t"].error_message
        (sql,) = {result.error_message.partition("to run: ")[2] for result in project.run().results.values()}
        db.execute(sql)
        assert sql.startswith(start) and PASSWORD not in sql
    project.build()
    set_both(db, "b")
    project.build()
    assert history(project, "lake.u")[1] == ["a", "b"]


def test_freshness_shows_the_slot_and_drop_and_maintain_release_it(two, db):
    assert re.fullmatch(r"fresh +log of db +the server keeps [\d.]+ MB of log .*\n", two.invoke("freshness").stdout)
    loaded = definitions(two)
    resources = {"pipetree_io_manager": loaded.resources["pipetree_io_manager"]}
    with dg.instance_for_test() as instance, dg.build_sensor_context(instance, resources=resources) as context:
        events = loaded.resolve_sensor_def("pipetree_freshness").evaluate_tick(context).asset_events
    assert [event.metadata["log_held_mb"].value >= 0 for event in events] == [True, True]

    declare(two, db, t={"object": "t", "capture": "log"}, u={"object": "u"})
    assert "no longer captured for lake.u" in two.invoke("maintain").stdout
    assert db.execute("select tablename from pg_publication_tables") == "t"
    assert "releases the replication slot" in two.invoke("drop", "t", "--yes").stdout
    assert db.execute(ON_SERVER) == "0|0" and not (two.warehouse / "_meta/log/db").exists()


def test_erase_reaches_the_landed_changes(two, db):
    def holding():
        files = (file for file in two.warehouse.rglob("*.parquet") if "lake/u" not in str(file))
        return [file for file in files if "personal" in str(pq.read_table(file).to_pylist())]

    db.execute("update t set v = 'personal' where id = 1")
    two.build(select="u")
    erase = ("erase", "--key", "id=1", "--select", "t", "--yes")
    assert "First run: pipetree run --select lake.t" in two.invoke(*erase).stderr
    two.build()
    assert holding() and two.invoke(*erase).exit_code == 0 and not holding()
    db.execute("update t set v = 'personal too' where id = 1; update t set v = 'b' where id = 2")
    two.build()
    assert history(two, "lake.t") == {2: ["a", "b"]} and not holding()


def test_a_table_with_a_past_goes_over_to_the_log(project, db):
    db.as_loader(TABLE.format("t"))
    declare(project, db, t={"object": "t"})
    project.build()
    capture(project, db, t={}, imported={"object": "t"})
    assert project.invoke("migrate", "--yes").exit_code == 0
    assert project.invoke("import", "imported", "--from", project.warehouse / "lake/t", "--yes").exit_code == 0
    for value in "bc":
        db.execute(f"update t set v = '{value}' where id = 1")
        project.build()
    assert history(project, "lake.t") == history(project, "lake.imported") == {1: list("abc"), 2: ["a"]}
    assert project.delta("lake.t").protocol().min_reader_version == 1


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"strategy": "replace"}, "is for scd1, scd2 and append"),
        ({"strategy": "append", "business_key": []}, "needs a `business_key`"),
        ({"incremental": {"column": "v"}}, "reads only changes by itself"),
        ({"merge": {"snapshot": True}}, "is not for `capture: log`"),
        ({}, "with a PostgreSQL `url`"),
    ],
)
def test_a_declaration_that_cannot_work_is_refused(project, keys, message):
    capture(project, Sqlite(project.folder), t=keys)
    with pytest.raises(ConfigError, match=message):
        project.run()
