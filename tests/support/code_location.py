"""Pipelines as Dagster code locations, and what their runs leave behind."""

import os
import shutil
from pathlib import Path

import dagster as dg
import yaml
from deltalake import DeltaTable

from pipetree_assets import build_definitions
from pipetree_assets.orchestration.executor import thread_executor
from tests.support.credential import FakeCredential
from tests.support.project import Project, read_delta

REPOSITORY = Path(__file__).parents[2]
SECRET = "planted-7f3a9c-secret"
QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
_READERS = """
import os
import signal
import time

import pyarrow as pa


class Refused:
    def read(self, ctx):
        key = ctx.resolve(ctx.system.key)
        try:
            raise ValueError(f"bad key {key}")
        except ValueError as error:
            raise PermissionError(f"the API refuses <b>{key}</b>") from error


class Fatal:
    def read(self, ctx):
        os.kill(os.getpid(), signal.SIGKILL)


class Endless:
    def read(self, ctx):
        yield pa.table({"text": pa.repeat("x" * 1000, 100_000)})
        while True:
            # One is busy in Python, and the other stuck in a call.
            time.sleep(0.05 if ctx.table.name == "busy" else 3600)
"""
# What differs between any two runs.
_PASSING = ("_execution_id", "started_at", "ended_at", "duration_ms", "dagster_run_id", "published_state")


def injected():
    """Keeps Azure's default credential from ever running."""
    return {"credential": FakeCredential(), "secret_resolver": {"api-key": SECRET}.__getitem__}


def definitions(project, **options):
    return build_definitions(project.config, **injected(), **options)


def run_job(project, name="all_tables", instance=None, options=None, **arguments):
    """Under Dagster's serial executor, in this process."""
    config = QUIET | {"resources": {"pipetree_run": {"config": options or {}}}}
    job = definitions(project).resolve_job_def(name)
    return job.execute_in_process(config, instance, raise_on_error=False, **arguments)


def job_of(folder, name, executor):
    executors = {"in_process": dg.in_process_executor, "multiprocess": dg.multiprocess_executor}
    chosen = {"executor": executors[executor]} if executor != "threads" else {}
    return definitions(Project(Path(folder)), **chosen).resolve_job_def(name)


def flaky_job():
    @dg.op(retry_policy=dg.RetryPolicy(max_retries=1))
    def flaky(context):
        assert context.retry_number == 1

    @dg.job(executor_def=thread_executor, hooks={dg.success_hook(name="done")(lambda context: None)})
    def job():
        flaky()

    return job


def execute(project, name, executor, instance, **config):
    """As a run worker does it, under the executor of this name."""
    job = dg.build_reconstructable_job(
        __name__, "job_of", (str(project.folder), name, executor), reconstructor_working_directory=os.fspath(REPOSITORY)
    )
    return dg.execute_job(job, instance, run_config=QUIET | config)


def tell_failure_sensor(project, instance, run_id):
    repository = definitions(project).get_repository_def()
    (entry,) = instance.all_logs(run_id, of_type=dg.DagsterEventType.RUN_FAILURE)
    context = dg.build_run_status_sensor_context(
        "pipetree_failures", entry.dagster_event, instance, instance.get_run_by_id(run_id), repository_def=repository
    )
    repository.get_sensor_def("pipetree_failures")(context.for_run_failure())


def copy_retail(project):
    """Gives the example's pipeline, to add to."""
    shutil.copytree(
        REPOSITORY / "examples/retail", project.folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("warehouse")
    )
    return yaml.safe_load(project.config.read_text())


def add_failures(project, pipeline, mail_url):
    """Tag `failing`: one table with a note, one that fails over a secret, one blocked. Tag `fatal` kills its run."""
    project.write("failing_readers.py", _READERS)
    project.write("data/good.csv", "id,name\n1,a\n1,a\n2,b\n")
    project.write("blocked.sql", "select * from risky.refused")
    systems = {
        "drop": {"type": "csv", "path": "data/{object}.csv"},
        "api": {"type": "custom", "class": "failing_readers.Refused", "key": {"secret": "api-key"}},
        "crash": {"type": "custom", "class": "failing_readers.Fatal"},
    }
    failing = {"strategy": "replace", "tags": ["failing"]}
    tables = {
        "good": failing | {"source": {"system": "drop", "object": "good"}, "strategy": "scd1", "business_key": ["id"]},
        "refused": failing | {"source": {"system": "api", "object": "contacts"}},
        "blocked": failing | {"logic": "blocked.sql", "depends_on": "auto"},
        "fatal": {"source": {"system": "crash", "object": "x"}, "strategy": "replace", "tags": ["fatal"]},
    }
    return pipeline | {
        "systems": pipeline.get("systems", {}) | systems,
        "notifications": {"email": {"endpoint": mail_url, "sender": "runs@example.com", "to": ["data@example.com"]}},
        "risky": {"tables": tables},
    }


def add_endless(pipeline):
    """Tag `endless`: two tables that fill their staging folders, and then never end. Comes after `add_failures`."""
    endless = {"strategy": "replace", "tags": ["endless"]}
    tables = {name: endless | {"source": {"system": "tap", "object": name}} for name in ("busy", "stuck")}
    systems = pipeline["systems"] | {"tap": {"type": "custom", "class": "failing_readers.Endless"}}
    return pipeline | {"systems": systems, "slow": {"tables": tables}}


def add_days(project, pipeline):
    """Tag `days`: a table of five days in March 2026 with an unpartitioned parent and a partitioned child."""
    project.write("data/visits.csv", "day,page\n" + "".join(f"2026-03-0{day},home\n" for day in (1, 2, 3, 4, 6)))
    project.write("by_day.sql", "select * from web.visits")
    project.write("totals.sql", "select day, count(*) as visits from web.by_day group by day")
    plain = {"strategy": "replace", "tags": ["days"]}
    daily = plain | {"depends_on": "auto", "partition_by": "day"}
    tables = {
        "visits": plain | {"source": {"system": "site", "object": "visits"}},
        "by_day": daily | {"logic": "by_day.sql"},
        "totals": daily | {"logic": "totals.sql"},
    }
    return pipeline | {
        "defaults": pipeline.get("defaults", {}) | {"partition_start": "2026-03-01"},
        "systems": pipeline.get("systems", {}) | {"site": {"type": "csv", "path": "data/{object}.csv"}},
        "web": {"tables": tables},
    }


def logged(warehouse, run_id):
    rows = read_delta(DeltaTable(warehouse / "_meta/pipeline_run_log")).to_pylist()
    return sorted((row for row in rows if row["dagster_run_id"] == run_id), key=lambda row: row["table_fqn"])


def mails_of(service, warehouse, run_id):
    return [mail for mail in service.mails if str(logged(warehouse, run_id)[0]["_execution_id"]) in mail.subject]


def outcome(warehouse, run_id, service):
    """What a run of the tag `failing` left, without what differs between any two runs."""
    rows = logged(warehouse, run_id)
    execution_id = str(rows[0]["_execution_id"])
    return {
        "log": [{name: value for name, value in row.items() if name not in _PASSING} for row in rows],
        "tables": {
            folder.name: read_delta(DeltaTable(folder)).select(["id", "name"]).sort_by("id").to_pylist()
            for folder in (warehouse / "risky").iterdir()
        },
        "mails": [
            [part.replace(execution_id, "ID") for part in (mail.subject, mail.text, mail.html)]
            for mail in mails_of(service, warehouse, run_id)
        ],
    }


def outcome_of_run_pipeline(project, service):
    warehouse = project.folder / "reference"
    digest = project.run(tags=["failing"], warehouse=warehouse, **injected())
    return outcome(warehouse, digest.results["risky.good"].dagster_run_id, service)


def event_text(instance, run_id):
    return "\n".join(dg.serialize_value(entry) for entry in instance.all_logs(run_id))
