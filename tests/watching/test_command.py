"""`pipetree run --watch`."""

import json
import signal
from collections import Counter

import pytest

from tests.support.watching import watching
from tests.support.web import Answer, serve_web

LOG = "_meta.pipeline_run_log"


def declare(project, hook=None, api=None, **tables):
    systems = {"landing": {"type": "storage_stream", "format": "csv", "path": "landing"}}
    systems |= {"api": {"type": "rest", "base_url": api.url, "max_attempts": 1}} if api else {}
    orders = {"source": {"system": "landing", "object": "orders"}, "strategy": "scd1", "business_key": ["id"]}
    total = {"logic": "total.sql", "depends_on": "auto", "strategy": "replace"}
    channels = [{"url": hook.url, "on": ["failure", "recovery"]}] if hook else []
    tables = {"orders": orders, "total": total} | tables
    project.pipeline({"systems": systems, "lake": {"tables": tables}, "notifications": {"channels": channels}})
    project.write("total.sql", "select sum(amount) as amount from orders")
    project.write("landing/1.csv", [{"id": 1, "amount": 10}])


def total_is(project, amount):
    return lambda: project.exists("lake.total") and project.rows("lake.total", "amount") == [(amount,)]


def titles(hook):
    return [json.loads(request.body)["title"] for request in hook.requests]


@pytest.mark.long
def test_it_follows_files_and_edits_through_new_processes_and_ends_on_a_signal(project):
    with serve_web(lambda request: {}) as hook, serve_web(lambda request: [{"rate": 1}]) as api:
        declare(project, hook, api, rates={"source": {"system": "api", "object": "rates"}, "strategy": "append"})
        with watching(project, builds_per_process=5) as watch:
            watch.until(total_is(project, 10))
            project.write("landing/2.csv", [{"id": 2, "amount": 5}])
            watch.until(total_is(project, 15))
            watch.until_it_says("a new process", times=2)
            project.write("landing/3.csv", [{"id": 1, "amount": 20}])
            watch.until(total_is(project, 25))

            project.write("total.sql", "select sum(amount from orders")
            watch.until(lambda: hook.requests)
            project.write("landing/4.csv", [{"id": 3, "amount": 1}])
            watch.until(total_is(project, 26))
            project.write("total.sql", "select 2 * sum(amount) as amount from orders")
            watch.until(total_is(project, 52))
            watch.until_it_says("a new process", times=3)
            assert watch.end(signal.SIGTERM) == 0
    assert titles(hook) == ["[pipetree] Watching pipeline.yaml: The edited pipeline is not used until it is valid"]
    assert "read only at the start: lake.rates" in watch.said and len(api.requests) == 1
    logged = Counter(project.rows(LOG, "table_fqn", "status"))
    assert logged == {("lake.orders", "succeeded"): 4, ("lake.total", "succeeded"): 5, ("lake.rates", "succeeded"): 1}


@pytest.mark.long
def test_a_lasting_failure_alerts_once_and_holds_up_no_other_table(project):
    answers = [Answer(status=503)]
    with serve_web(lambda request: {}) as hook, serve_web(lambda request: answers[-1]) as api:
        declare(project, hook, api, rates={"source": {"system": "api", "object": "rates"}, "strategy": "replace"})
        with watching(project, "--every", "1s", "--json") as watch:
            watch.until(lambda: hook.requests)
            tries = len(api.requests)
            project.write("landing/2.csv", [{"id": 2, "amount": 5}])
            watch.until(total_is(project, 15))
            watch.until(lambda: len(api.requests) > tries)
            answers.append([{"rate": 1}])
            watch.until(lambda: len(hook.requests) == 2)
            answers.append([{"rate": 2}])
            watch.until(lambda: project.rows("lake.rates", "rate") == [(2,)])
            assert watch.end(signal.SIGINT) == 0
    failed, recovered = titles(hook)
    assert "FAILED" in failed and "RECOVERED" in recovered
    assert project.rows(LOG, "table_fqn", "status").count(("lake.rates", "failed")) == 1
    printed = [json.loads(line) for line in watch.said.splitlines() if line.startswith("{")]
    assert len(printed) == len(project.rows(LOG))


@pytest.mark.long
def test_a_signal_cuts_a_long_round_short(project):
    declare(project, slow={"logic": "slow.py", "depends_on": ["total"], "strategy": "replace"})
    project.write(
        "slow.py", "import time\nprint('at work', flush=True)\nwhile True:\n    time.sleep(0.1)\nresult = 1\n"
    )
    with watching(project, is_patient=False) as watch:
        watch.until_it_says("at work")
        assert watch.end(signal.SIGTERM) == 130
    assert ("lake.slow", "Interrupted") in project.rows(LOG, "table_fqn", "error_type")
    assert total_is(project, 10)() and not project.exists("lake.slow")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--watch --init --yes", "--init is for one run"),
        ("--watch --dry-run", "--dry-run is for one run"),
        ("--watch --run-mode full", "--run-mode is for one run"),
        ("--watch --accept-deletes orders", "--accept-deletes is for one run"),
        ("--every 5m", "--every goes with --watch"),
        ("--watch --every 5", "--every: `5` is no duration"),
        ("--watch --every 0s", "--every is at least 1s"),
        ("--watch --select constant", "Add --every"),
    ],
)
def test_flags_that_make_no_sense_are_refused(project, arguments, message):
    declare(project, constant={"logic": "constant.sql", "strategy": "replace"})
    project.write("constant.sql", "select 1 as n")
    done = project.invoke("run", *arguments.split())
    assert (done.exit_code, message in done.output, project.warehouse.exists()) == (2, True, False), done.output
