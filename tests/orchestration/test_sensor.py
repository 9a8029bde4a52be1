"""The sensor that waits for a tag's files."""

import json
from datetime import datetime
from types import SimpleNamespace

import dagster as dg
import pytest

from tests.support import dated
from tests.support.code_location import SECRET, definitions, run_job
from tests.support.sensor import LAUNCH, Sensor


@pytest.fixture
def instance():
    """`project.build` leaves no record in it."""
    with dg.instance_for_test(set_dagster_home=False) as lasting:
        yield lasting


@pytest.fixture
def sensor(project, instance):
    return Sensor(project, instance)


def declare(project, mail=None, **tables):
    systems = {
        "files": {"type": "csv", "path": "data/{object}.csv"},
        "landing": {"type": "storage_stream", "format": "csv", "path": "landing"},
        "hidden": {"type": "csv", "path": {"secret": "api-key"}},
        "api": {"type": "custom", "class": "readers.Api"},
    }
    declared = {
        name: {"source": {"system": table.pop("system", "files"), "object": name}, "tags": ["daily"]} | table
        for name, table in tables.items()
    }
    email = {"endpoint": mail and mail.url, "sender": "runs@example.com", "to": ["data@example.com"]}
    project.pipeline(
        {"defaults": {"timezone": "Europe/Oslo"}, "systems": systems, "lake": {"tables": declared}}
        | ({"notifications": {"email": email}} if mail else {})
    )


def test_it_waits_for_every_file_source_and_launches_once_per_tick(project, sensor):
    declare(
        project,
        keyed={"strategy": "scd1", "business_key": ["id"]},
        log={"strategy": "append"},
        stream={"strategy": "append", "system": "landing"},
        untagged={"strategy": "append", "tags": []},
    )

    def deliver(name, day):
        project.write(f"landing/{day}.csv" if name == "stream" else f"data/{name}.csv", f"id\n{day}\n")

    assert "No file matches" in sensor.at(1, 3)
    for day in (1, 2):
        waiting = ["keyed", "log", "stream"]
        while waiting:
            reason = sensor.at(day, 3)
            assert [name for name in ("keyed", "log", "stream", "untagged") if f"lake.{name}" in reason] == waiting
            deliver(waiting.pop(), day)
        assert sensor.at(day, 4) == LAUNCH
        assert sensor.at(day, 5) == sensor.at(day + 1, 1) == f"The run for 2026-03-0{day} 02:00 CET has been launched."
        sensor.run_job()
    assert sensor.run_keys == ["2026-03-01T01:00:00+00:00", "2026-03-02T01:00:00+00:00"]


def test_the_same_rows_delivered_again_count_and_an_edited_table_does_not(project, sensor):
    declare(project, a={"strategy": "replace"})
    project.write("data/a.csv", "id\n1\n")
    # A run that Dagster has no record of.
    project.build()
    assert sensor.at(1, 3) == "Waiting for 1 source(s): files/a for lake.a"
    project.write("data/a.csv", "id\n1\n")
    assert sensor.at(1, 4) == LAUNCH
    sensor.run_job()
    declare(project, a={"strategy": "replace", "checks": [{"name": "some", "min_rows": 1}]})
    assert sensor.at(2, 3) == "Waiting for 1 source(s): files/a for lake.a"


@pytest.mark.parametrize("command", [("erase", "--key", "id=1", "--yes"), ("maintain",)])
def test_files_that_changed_nothing_are_still_old_after_a_command_has_committed(project, sensor, command):
    feed = {"history": "sequence", "sequence_by": ["at"]}
    declare(project, keyed={"strategy": "scd1", "business_key": ["id"], "merge": feed})
    for rows in ("1,1", "2,1", "2,1\n1,1"):
        project.write("data/keyed.csv", f"id,at\n{rows}\n")
        project.build()
    version = project.version("lake.keyed")

    assert project.invoke(*command).exit_code == 0

    assert project.version("lake.keyed") > version == 1
    assert sensor.at(2, 7).endswith("for lake.keyed")


def test_a_backfill_does_not_use_up_a_delivery(project, sensor):
    declare(project, a={"strategy": "replace", "partition_by": "day"})
    project.write("data/a.csv", "day,n\n2026-03-01,1\n2026-03-02,1\n")
    sensor.run_job(run_mode="first", window_days=1)
    assert sensor.at(2, 3) == LAUNCH


def test_sources_still_missing_at_the_next_tick_are_mailed_once(project, sensor, mail):
    declare(project, mail, a={"strategy": "replace"}, b={"strategy": "replace", "system": "hidden"})
    project.write("data/a.csv", "id\n1\n")
    reasons = [sensor.at(1, 3), sensor.at(2, 1)]
    assert mail.requests == []
    reasons += [sensor.at(2, 2), sensor.at(2, 3)]
    (sent,) = mail.requests
    assert sent.subject == "[pipetree] Run for tag daily of 2026-03-01 02:00 CET did not start: 1 source(s) missing"
    assert "hidden/b for lake.b (No file matches" in sent.text
    assert SECRET not in str([sent, reasons])
    project.write(SECRET, "id\n1\n")
    assert sensor.at(3, 2) == LAUNCH
    assert len(mail.requests) == 1


def test_other_sources_are_not_waited_for_but_a_run_under_way_is(project, sensor, instance):
    declare(project, a={"strategy": "replace", "system": "api"})
    assert sensor.at(1, 3) == LAUNCH
    job = definitions(project).resolve_job_def("tag_daily")
    run = instance.create_run_for_job(job, status=dg.DagsterRunStatus.STARTED)
    assert sensor.at(2, 3) == f"Waiting for run {run.run_id[:8]} to end."
    instance.report_run_failed(run)
    assert sensor.at(2, 4) == LAUNCH


def test_it_waits_for_any_run_of_its_tables_and_then_looks_again(project, sensor, instance, mail):
    declare(project, mail, log={"strategy": "append"}, other={"strategy": "append", "tags": []})
    project.write("data/log.csv", "id\n1\n")

    def start_by_hand(name):
        job = definitions(project).resolve_implicit_global_asset_job_def()
        job = job.get_subset(asset_selection={dg.AssetKey(["lake", name])})
        return instance.create_run_for_job(job, status=dg.DagsterRunStatus.STARTED)

    start_by_hand("other")
    run = start_by_hand("log")
    assert sensor.at(1, 3) == sensor.at(2, 3) == f"Waiting for run {run.run_id[:8]} to end."
    (sent,) = mail.requests
    assert sent.subject.endswith("did not start: another run has not ended") and run.run_id[:8] in sent.text
    assert run_job(project, instance=instance, asset_selection=[dg.AssetKey(["lake", "log"])]).success
    instance.report_run_canceled(run)
    assert sensor.at(2, 4) == "Waiting for 1 source(s): files/log for lake.log"


def test_a_delivery_that_was_appended_just_after_the_sensor_looked_is_not_appended_again(project, sensor):
    declare(project, log={"strategy": "append"})
    project.write("data/log.csv", "id\n1\n")
    assert sensor.at(1, 3) == LAUNCH
    # A run that Dagster has no record of.
    project.build()
    sensor.run_job()
    assert project.rows("lake.log", "id") == [(1,)]
    project.write("data/log.csv", "id\n2\n")
    project.build()
    assert sensor.at(2, 3) == "Waiting for 1 source(s): files/log for lake.log"


def test_each_of_two_tags_runs_once_for_a_delivery_that_they_share(project, instance):
    both = {"tags": ["daily", "hourly"]}
    declare(
        project,
        log=both | {"strategy": "append"},
        stream=both | {"strategy": "append", "system": "landing"},
        keyed=both | {"strategy": "scd1", "business_key": ["id"]},
        # With a table of its own, neither tag is part of the other.
        sales={"strategy": "replace"},
        costs={"strategy": "replace", "tags": ["hourly"]},
    )
    sensors = [Sensor(project, instance, tag) for tag in both["tags"]]
    for day in (1, 2):
        for path in ("data/log", "data/keyed", "data/sales", "data/costs", f"landing/{day}"):
            project.write(f"{path}.csv", f"id\n{day}\n")
        for sensor in sensors:
            assert sensor.at(day, 3) == LAUNCH
            sensor.run_job()
    assert all(sensor.at(3, 3).startswith("Waiting for 4 source(s)") for sensor in sensors)
    assert project.rows("lake.log", "id") == project.rows("lake.stream", "id") == [(1,), (2,)]


def forget_listing(project):
    """Leaves lake.log's state as the first release wrote it. Gives the listing, which that release told Dagster."""
    (file,) = (project.warehouse / "_meta/state/lake/log").glob("*.json")
    state = json.loads(file.read_text())
    listing = state["inputs"].pop("source")
    file.write_text(json.dumps(state | {"source": {}}))
    return listing


@pytest.mark.parametrize("host", ["open source", "Dagster+"])
def test_an_upgrade_appends_no_delivery_twice_and_the_next_one_once(project, sensor, instance, monkeypatch, host):
    declare(project, log={"strategy": "append"})
    project.write("data/log.csv", "id\n1\n")
    project.build()
    storage = instance.daemon_cursor_storage
    storage.set_cursor_values({f"pipetree/read/{project.warehouse}/lake/log": forget_listing(project)})
    if host == "Dagster+":
        unreadable = SimpleNamespace(get_cursor_values=lambda keys: NotImplementedError())
        monkeypatch.setattr(dg.DagsterInstance, "daemon_cursor_storage", unreadable)
    for hour in (3, 4):
        reason = sensor.at(1, hour)
        assert reason.startswith("Waiting for 1 source(s): files/log for lake.log")
        assert ("if they are new, materialize it by hand" in reason) == (host == "Dagster+")
    project.write("data/log.csv", "id\n2\n")
    assert sensor.at(1, 5) == LAUNCH
    sensor.run_job()
    assert sensor.at(2, 3) == "Waiting for 1 source(s): files/log for lake.log"
    assert project.rows("lake.log", "id") == [(1,), (2,)]


def test_it_waits_for_a_dated_extract_of_an_asset_without_partitions(project, sensor):
    dated.declare(project, tags=["daily"])
    dated.deliver(project, {1: "a=red", 2: "a=blue"})
    assert sensor.at(2, 4) == LAUNCH
    sensor.run_job()
    assert "lake.t" in sensor.at(3, 4)
    dated.deliver(project, {3: "a=blue"})
    assert sensor.at(3, 5) == LAUNCH
    assert dated.versions(project) == [("a", 1, 2, "red", False), ("a", 2, None, "blue", False)]
    assert {spec.partitions_def for spec in definitions(project).resolve_all_asset_specs()} == {None}


@pytest.mark.parametrize("strategy", ["replace", "append"])
def test_a_table_that_is_yet_to_be_renamed_has_its_old_files_and_is_fresh(project, sensor, strategy):
    table = {"strategy": strategy, "source": {"system": "files", "object": "sale"}}
    declare(project, sale=dict(table))
    project.write("data/sale.csv", [{"at": datetime.now().date()}])
    sensor.run_job() if strategy == "append" else project.build()
    renamed = {"renamed_from": "lake.sale", "columns": {"sold": {"renamed_from": "at"}}}
    declare(project, order=table | renamed | {"freshness": {"column": "sold", "warn_after": "3d"}})

    assert "files/sale for lake.order" in sensor.at(2, 9)
    assert project.invoke("freshness").stdout.split()[0] == "fresh"
    project.write("data/sale.csv", [{"at": "2026-03-02"}])
    assert sensor.at(2, 10) == LAUNCH
