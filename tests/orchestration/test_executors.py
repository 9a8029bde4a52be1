"""A run leaves the same tables, run log and mail, whoever starts it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import dagster as dg
import pytest

from tests.support import code_location as location
from tests.support.code_location import SECRET, event_text, execute, logged, run_job, tell_failure_sensor

pytestmark = [pytest.mark.long, pytest.mark.filterwarnings("ignore:Parameter `repository_def`.* is currently in beta")]


@pytest.fixture
def failing(project, mail):
    project.pipeline(location.add_failures(project, {}, mail.url))
    return project


def test_what_run_pipeline_leaves(failing, mail):
    left = location.outcome_of_run_pipeline(failing, mail)
    assert [(row["table_fqn"], row["status"], row["notes"], row["run_tags"]) for row in left["log"]] == [
        ("risky.blocked", "upstream_failed", [], ["failing"]),
        ("risky.fatal", "skipped", [], ["failing"]),
        ("risky.good", "succeeded", ["1 duplicate row(s) dropped"], ["failing"]),
        ("risky.refused", "failed", [], ["failing"]),
    ]
    assert left["tables"] == {"good": [{"id": 1, "name": "a"}, {"id": 2, "name": "b"}]}
    ((subject, text, _),) = left["mails"]
    assert subject == "[pipetree] Run ID FAILED: 1 failed, 1 blocked, 1 succeeded (risky.refused)"
    assert "the API refuses <b>***</b>" in text
    assert SECRET not in str(left)


@pytest.mark.parametrize("executor", ["threads", "in_process", "multiprocess"])
def test_a_job_leaves_the_same(failing, mail, executor):
    expected = location.outcome_of_run_pipeline(failing, mail)
    with dg.instance_for_test() as instance:
        with execute(failing, "tag_failing", executor, instance) as result:
            assert not result.success
        tell_failure_sensor(failing, instance, result.run_id)
        events = event_text(instance, result.run_id)
    assert location.outcome(failing.warehouse, result.run_id, mail) == expected
    assert len(mail.requests) == 2
    assert "the API refuses" in events
    assert SECRET not in events


def test_a_killed_step_gives_one_mail(failing, mail, instance):
    result = execute(failing, "tag_fatal", "multiprocess", instance)
    for _ in range(2):
        tell_failure_sensor(failing, instance, result.run_id)
    assert [row["status"] for row in logged(failing.warehouse, result.run_id)] == [
        "skipped",
        "failed",
        "skipped",
        "skipped",
    ]
    (sent,) = mail.requests
    assert "DIED: 1 failed, 0 blocked, 0 succeeded (risky.fatal)" in sent.subject
    assert "The table's process died." in sent.text


def test_unusable_run_options_are_mailed_and_logged_in_the_runs_own_warehouse(failing, mail, instance):
    other = failing.folder / "other"
    resources = {
        "pipetree_run": {"config": {"run_mode": "range"}},
        "pipetree_io_manager": {"config": {"warehouse": str(other)}},
    }
    result = execute(failing, "tag_failing", "threads", instance, resources=resources)
    tell_failure_sensor(failing, instance, result.run_id)
    (sent,) = mail.requests
    assert "run_mode range needs both start_date and end_date" in sent.text
    assert {row["status"] for row in logged(other, result.run_id)} == {"skipped"}
    assert not failing.warehouse.exists()


def test_a_success_sends_no_mail(failing, mail):
    assert run_job(failing, asset_selection=[dg.AssetKey(["risky", "good"])]).success
    assert mail.requests == []


def test_a_failing_dry_run_sends_no_mail(failing, mail):
    assert not failing.run(tags=["failing"], dry_run=True, **location.injected()).succeeded
    assert mail.requests == []


def test_independent_tables_run_side_by_side_in_one_process(project, instance):
    project.write(
        "meeting.py",
        "import threading\nimport pyarrow as pa\n\nBOTH = threading.Barrier(2)\n\n\n"
        "class Reader:\n    def read(self, ctx):\n        BOTH.wait(60)\n        return pa.table({'id': [1]})\n",
    )
    tables = {name: {"source": {"system": "api", "object": name}, "strategy": "replace"} for name in "ab"}
    project.pipeline({"systems": {"api": {"type": "custom", "class": "meeting.Reader"}}, "lake": {"tables": tables}})
    assert execute(project, "all_tables", "threads", instance).success
    assert project.rows("lake.a") == project.rows("lake.b") == [{"id": 1}]


def test_a_command_line_run_is_recorded_in_dagster_home(project, instance):
    project.write("data/a.parquet", [{"id": 1}])
    project.tables(a={"strategy": "replace", "tags": ["crm"]})
    done = project.command("run", "--tag", "crm", env={"DAGSTER_HOME": instance.root_directory})
    assert done.returncode == 0, done.stderr
    (run,) = instance.get_runs()
    assert run.is_success
    assert [row["run_tags"] for row in logged(project.warehouse, run.run_id)] == [["crm"]]
    latest = instance.get_latest_materialization_event(dg.AssetKey(["lake", "a"]))
    assert latest.asset_materialization.metadata["dagster/row_count"].value == 1


def test_our_executor_honours_retries_and_hooks_of_users_ops(instance):
    job = dg.build_reconstructable_job(
        location.__name__, "flaky_job", reconstructor_working_directory=str(location.REPOSITORY)
    )
    result = dg.execute_job(job, instance, run_config=location.QUIET)
    kinds = [event.event_type_value for event in result.all_events]
    assert result.success
    assert (kinds.count("STEP_UP_FOR_RETRY"), kinds.count("HOOK_COMPLETED")) == (1, 1)


def test_the_executable_sends_the_same_mail(failing, mail):
    expected = location.outcome_of_run_pipeline(failing, mail)
    # The command takes no credential, so Azure's default is replaced before the command starts.
    failing.write(
        "hook/sitecustomize.py",
        "import sys, types\nfrom tests.support.credential import FakeCredential\n\n"
        "sys.modules['azure.identity'] = types.SimpleNamespace(DefaultAzureCredential=FakeCredential)\n",
    )
    given = {
        "PYTHONPATH": f"{failing.folder / 'hook'}{os.pathsep}{location.REPOSITORY}",
        # Should the hook fail, the real one must not ask the network who it is.
        "AZURE_TOKEN_CREDENTIALS": "EnvironmentCredential",
        "API_KEY": SECRET,
    }
    command = [Path(sys.executable).with_name("pipetree"), "run", "--config", failing.config, "--tag", "failing"]
    done = subprocess.run([*command, "--json"], env=os.environ | given, capture_output=True, text=True)
    assert done.returncode == 1
    run_id = json.loads(done.stdout)["tables"][0]["dagster_run_id"]
    assert location.outcome(failing.warehouse, run_id, mail) == expected
    assert [request.authorization for request in mail.requests] == ["Bearer fake-token"] * 2
    assert SECRET not in done.stdout + done.stderr
