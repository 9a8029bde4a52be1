"""Readers get versions that belong together, now or as of an earlier time."""

import shutil
from contextlib import closing
from datetime import UTC, datetime

import dagster as dg
import pyarrow as pa
import pytest
from dagster._core.execution.backfill import BulkActionStatus, PartitionBackfill
from deltalake import write_deltalake

from pipetree_assets import WarehouseError, query
from pipetree_assets.commands.maintenance import maintain_table
from pipetree_assets.graph.dependencies import load_graph
from pipetree_assets.logic.settings import settle
from pipetree_assets.orchestration import reporting
from pipetree_assets.orchestration.spark_session import open_platform
from pipetree_assets.table.published.store import published_state
from pipetree_assets.table.upkeep.maintenance import Policy
from tests.support import code_location as location
from tests.support.erasing import erase, files_with, killed_and_repeated
from tests.support.project import Project

PIPELINE = """
systems: {files: {type: csv, path: "{object}.csv"}}
m:
  defaults: {strategy: replace}
  tables:
    c:
      source: {system: files, object: c}
      strategy: scd1
      business_key: [id]
      columns: {city: {pii: true}}
    o: {source: {system: files, object: o}}
    dim: {logic: dim.sql, depends_on: auto}
    fact: {logic: fact.sql, depends_on: auto, checks: [{name: positive, expect: amount > 0}]}
    report: {logic: report.sql, depends_on: auto, strategy: view}
"""
BEFORE, AFTER = [("Oslo", 10), ("Rome", 20)], [("Bern", 20), ("Oslo", 10), ("Oslo", 5)]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Its second run has changed the dimension, and failed at the fact."""
    project = Project(tmp_path_factory.mktemp("published"))
    project.pipeline(PIPELINE)
    project.write("dim.sql", "select md5(concat(id, city)) as sk, id, city from c")
    project.write("fact.sql", "select oid, sk, amount from o join dim using (id)")
    project.write("report.sql", "select city, amount from fact join dim using (sk)")
    project.write("c.csv", "id,city\n1,Oslo\n2,Rome\n")
    project.write("o.csv", "oid,id,amount\n1,1,10\n2,2,20\n")
    project.first_run = project.run().execution_id
    project.between = datetime.now(UTC)
    assert project.invoke("pin", "audit").exit_code == 0
    project.write("c.csv", "id,city\n1,Oslo\n2,Bern\n")
    project.write("o.csv", "oid,id,amount\n1,1,10\n2,2,20\n3,1,-5\n")
    failed = project.run()
    assert not failed.succeeded
    project.failed_run = failed.execution_id
    return project


@pytest.fixture
def shop(built, project):
    shutil.copytree(built.folder, project.folder, dirs_exist_ok=True)
    return project


def read(project, sql="select city, amount from report", **options):
    rows = query(sql, project.config, **options)
    return sorted(zip(*(column.to_pylist() for column in rows.columns), strict=True), key=str)


def mend(project, **options):
    project.write("o.csv", "oid,id,amount\n1,1,10\n2,2,20\n3,1,5\n")
    digest = project.run(**options)
    assert digest.succeeded
    return digest.execution_id


def maintain(project, days=0):
    done = project.invoke("maintain", "--retain-days", days)
    assert done.exit_code == 0, done.output


def test_a_failure_holds_the_parents_back_until_it_is_mended(shop):
    done = shop.invoke("sql", "select sum(amount) from report", "--format", "csv")
    assert done.stdout.split() == ["sum(amount)", "30"]
    assert "m.dim is held back at version 0, as m.fact has failed" in done.stderr
    assert shop.invoke("sql", "select sum(amount) from report", "--latest").output.split()[-1] == "10"

    assert shop.run(select=["c", "dim"]).held_back == dict.fromkeys(["m.c", "m.dim"], "m.fact has failed")
    maintain(shop)
    assert read(shop) == BEFORE

    # `c` and `dim` go out although this run leaves them out, and its rollback takes them back.
    run = mend(shop, select=["o", "fact"])
    assert read(shop) == AFTER
    assert shop.invoke("rollback", run, "--yes").exit_code == 0
    assert read(shop) == BEFORE


def test_a_failure_goes_with_its_rollback_unless_its_rows_still_wait(shop, built):
    planned = shop.invoke("rollback", built.failed_run, "--keep-sources", "--yes").output
    assert "what that run wrote to m.c stays, so readers may see rows that don't belong together" in planned
    assert shop.run(select=["c"]).held_back == {"m.c": "m.fact has failed"}

    assert shop.invoke("rollback", built.failed_run, "--yes").exit_code == 0
    shop.build(select=["c"])
    assert read(shop, "select city from c") == [("Bern",), ("Oslo",)]


def test_commands_say_what_a_pin_keeps_and_loses(shop):
    shop.pipeline(PIPELINE.replace("{pii: true}", "{drop: true}"))
    planned = shop.invoke("migrate", "--dry-run").output
    assert "STAYS in these pins until they are removed: audit" in planned
    assert "STAYS with readers and targets while the table is held back" in planned

    assert shop.invoke("drop", "fact", "--yes").exit_code == 0
    assert "3 table(s)" in shop.invoke("pin").stdout
    with pytest.raises(WarehouseError, match="as of audit, or has been dropped since"):
        read(shop, as_of="audit")


def test_no_pin_is_made_of_a_version_that_an_erasure_has_cleared(shop):
    run = mend(shop)
    erase(shop, "--key", "oid=3")
    erase(shop, "--key", "oid=2")
    assert "can no longer be read" in shop.invoke("pin", "late", "--as-of", run).stderr


def test_a_retention_by_versions_keeps_what_is_published_but_not_all_since(shop):
    for city in ("Riga", "Chur", "Graz"):
        shop.write("c.csv", f"id,city\n1,Oslo\n2,{city}\n")
        shop.build(select=["c"])
    with closing(open_platform(settle(shop.folder))) as platform:
        (outcome,) = maintain_table(load_graph(shop.config), platform, "m.c", Policy(7, retain_versions=1))

    assert outcome.deleted and not outcome.error
    assert not files_with(shop.warehouse_bytes(), "Riga")
    assert read(shop, "select city from c") == [("Oslo",), ("Rome",)]


def test_as_of_takes_a_time_a_run_or_a_pin_and_only_the_pin_outlasts_maintain(shop, built):
    mend(shop)
    maintain(shop, days=7)
    assert read(shop, as_of=built.between) == read(shop, as_of=built.first_run) == BEFORE
    assert read(shop, as_of=datetime.now(UTC).date()) == AFTER
    with pytest.raises(WarehouseError, match="Nothing had been published by 2020-01-03 23:59:59"):
        read(shop, as_of="2020-01-03")

    renamed = PIPELINE.replace("{city: {pii: true}}", "{code: {renamed_from: id}}").replace("[id]", "[code]")
    shop.pipeline(renamed.replace("    c:\n", "    client:\n      renamed_from: m.c\n"))
    shop.write("c.csv", "code,city\n1,Oslo\n2,Bern\n")
    shop.write("dim.sql", "select md5(concat(code, city)) as sk, code as id, city from client")
    shop.build(select=["client"])
    maintain(shop)
    assert read(shop, "select code, city from client", as_of="audit") == [(1, "Oslo"), (2, "Rome")]
    assert read(shop, as_of="audit") == BEFORE
    assert f"by run {built.first_run}" in shop.invoke("pin").stdout

    assert shop.invoke("pin", "audit", "--remove").exit_code == 0
    maintain(shop)
    assert not files_with(shop.warehouse_bytes(), "Rome")
    assert len(list((shop.warehouse / "_meta/published").iterdir())) == 1
    for past in (built.between, built.first_run):
        with pytest.raises(WarehouseError, match=r"`maintain` has cleared away .* `pipetree pin NAME`"):
            read(shop, as_of=past)


def test_erase_reaches_into_pins_and_what_is_held_back(shop):
    said = erase(shop, "--key", "city=Bern")

    assert "1 row(s) go from the pin(s) audit" in said
    assert not files_with(shop.warehouse_bytes(), "Bern", "Rome")
    maintain(shop)
    assert read(shop) == read(shop, as_of="audit") == [("Oslo", 10)]
    mend(shop)
    assert read(shop) == [("Oslo", 10), ("Oslo", 5)]


@pytest.mark.long
def test_a_killed_erasure_is_finished_in_the_pins_too(shop, built, monkeypatch):
    for steps in killed_and_repeated(shop, built, monkeypatch, ["--key", "c.id=2", "--mask", "--select", "c,dim"], 13):
        assert not files_with(shop.warehouse_bytes(), "Bern", "Rome")
        # The writes up to the first kill are counted, and this query makes one.
        assert steps is None or read(shop, "select id, city from c", as_of="audit") == [(1, "Oslo"), (2, None)]


def test_a_warehouse_from_before_has_its_latest_versions_and_then_holds_back(shop):
    mend(shop)
    for folder in ("published", "pipeline_run_log"):
        shutil.rmtree(shop.warehouse / "_meta" / folder)
    assert read(shop) == AFTER

    shop.write("c.csv", "id,city\n1,Riga\n2,Bern\n")
    shop.write("o.csv", "oid,id,amount\n1,1,-1\n")
    assert not shop.run().succeeded
    assert read(shop) == AFTER


def test_what_was_never_published_keeps_its_children_back_until_a_run_finds_it_up_to_date(shop, caplog):
    mend(shop)
    order = shop.arrow("m.o").slice(0, 1)
    write_deltalake(shop.warehouse / "m/o", order, mode="overwrite")
    shop.build(select=["fact"])
    assert read(shop) == AFTER
    assert "m.fact is held back at version 1, as m.o has commits that no run has published" in caplog.text

    shop.write("o.csv", "oid,id,amount\n1,1,10\n")
    shop.build(select=["o"])
    assert read(shop) == [("Oslo", 10)]


def test_of_two_runs_at_once_the_one_that_ends_last_publishes_nothing_older(shop, monkeypatch):
    ends = []

    def postponed(*given, **more):
        ends.append((given, more))
        return published_state(given[0])

    with monkeypatch.context() as patch:
        patch.setattr(reporting, "append_to_run_log", postponed)
        mend(shop)
    shop.write("c.csv", "id,city\n1,Riga\n2,Bern\n")
    shop.write("o.csv", "oid,id,amount\n1,1,-1\n")
    assert not shop.run().succeeded

    ((given, more),) = ends
    reporting.append_to_run_log(*given, **more)
    assert read(shop) == BEFORE


@pytest.mark.long
def test_a_run_of_several_processes_publishes_at_its_end(shop):
    shop.pipeline(PIPELINE.replace("fact: {", "fact: {tags: [late], ").replace(" o: {", " o: {tags: [late], "))
    shop.write("o.csv", "oid,id,amount\n1,1,10\n2,2,20\n3,1,5\n")
    with dg.instance_for_test() as instance:
        assert location.execute(shop, "tag_late", "multiprocess", instance).success
    assert read(shop) == AFTER


def test_a_run_that_re_executes_a_killed_one_publishes_what_that_built(shop, monkeypatch):
    mend(shop)
    shop.write("c.csv", "id,city\n1,Oslo\n2,Riga\n")
    keys = [dg.AssetKey(["m", name]) for name in ("c", "dim", "fact")]
    with dg.instance_for_test() as instance:
        with monkeypatch.context() as patch:
            patch.setattr(reporting.RunReport, "send_if_last", lambda *_, **__: None)
            killed = location.run_job(shop, instance=instance, asset_selection=keys[:2])
        assert read(shop) == AFTER
        job = dg.build_reconstructable_job(
            location.__name__,
            "job_of",
            (str(shop.folder), "all_tables", "in_process"),
            reconstructor_working_directory=str(location.REPOSITORY),
        )
        create = instance.create_run_for_job
        family = {"parent_run_id": killed.run_id, "root_run_id": killed.run_id}
        monkeypatch.setattr(instance, "create_run_for_job", lambda *given, **more: create(*given, **more | family))
        assert dg.execute_job(job, instance, run_config=location.QUIET, asset_selection=keys[2:]).success
    assert read(shop) == [("Oslo", 10), ("Oslo", 5), ("Riga", 20)]


def test_a_backfill_is_published_by_its_last_run(shop):
    mend(shop)
    shop.write("c.csv", "id,city\n1,Oslo\n2,Riga\n")
    keys = [dg.AssetKey(["m", name]) for name in ("c", "dim", "fact")]
    with dg.instance_for_test() as instance:
        instance.add_backfill(PartitionBackfill("b", BulkActionStatus.REQUESTED, False, {}, 0.0, asset_selection=keys))
        for part, expected in [(keys[:2], AFTER), (keys[2:], [("Oslo", 10), ("Oslo", 5), ("Riga", 20)])]:
            assert location.run_job(
                shop, instance=instance, asset_selection=part, tags={"dagster/backfill": "b"}
            ).success
            assert read(shop) == expected


def test_a_lost_state_is_named_with_a_way_out(shop):
    lost = max((shop.warehouse / "_meta/published").iterdir())
    lost.unlink()
    with pytest.raises(WarehouseError, match=r"is missing. Restore it from a backup. Or write \{\} into the file"):
        read(shop)

    lost.write_text("{}")
    mend(shop)
    assert read(shop) == AFTER


def test_query_gives_audit_times_as_timestamps(built):
    rows = query("select id, _updated_at, 7L as _inserted_at from c", built.config, as_of="audit")

    assert rows.schema.types == [pa.int64(), pa.timestamp("us", "UTC"), pa.int64()]
    assert f"{rows['_updated_at'][0].as_py():%y%m%d%H%M%S%f}"[:15] >= str(built.first_run)
    assert query("select id, _updated_at from c where false", built.config).schema == rows.schema.remove(2)
    aliased = query("select t as since, t + 1 as n from (select _updated_at as t from c)", built.config)
    assert aliased.schema.types == [pa.timestamp("us", "UTC"), pa.int64()]
    stacked = "select id, _updated_at as t from (select * from c union all select * from c) where false"
    assert query(stacked, built.config).schema.types == aliased.schema.types[::-1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["pin", "audit"], "There is a pin `audit` already"),
        (["pin", "2026-03"], "can't name a pin"),
        (["pin", "audti", "--remove"], "Did you mean `audit`"),
        (["sql", "select 1", "--as-of", "3rd"], "is no pin, run id or time"),
        (["sql", "select 1", "--as-of", "2099-01-01"], "is in the future"),
        (["sql", "select 1", "--as-of", "200101000000000"], "left no published state"),
        (["sql", "select 1", "--as-of", "audit", "--latest"], "not for both"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(built, arguments, message):
    before = built.warehouse_bytes()
    done = built.invoke(*arguments)

    assert done.exit_code and message in done.stderr, done.output
    assert built.warehouse_bytes() == before
