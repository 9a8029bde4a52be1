"""Targets follow however the run was started."""

import json
import signal

import dagster as dg
import pytest

from tests.support.code_location import execute, run_job, tell_failure_sensor
from tests.support.targets import declare, send
from tests.support.watching import watching
from tests.support.web import serve_web
from tests.test_imports import FOR_ROWS, UNUSED, imported_by_run

SCD1 = {"strategy": "scd1", "business_key": ["id"]}


def deliver(project, amount):
    project.write("data/orders.parquet", [{"id": 1, "amount": amount}, {"id": 2, "amount": 0}])


def declare_with_channel(project, target, hook):
    declare(project, target, orders=SCD1)
    project.pipeline(project.config.read_text() + f"notifications: {{channels: [{{url: '{hook.url}'}}]}}")


def test_dagster_publishes_and_fails_the_run_with_one_message(project, duck):
    with serve_web(lambda request: {}) as hook, dg.instance_for_test(set_dagster_home=False) as instance:
        declare_with_channel(project, duck, hook)
        deliver(project, 1)
        assert run_job(project).success
        assert duck.sql("select sum(amount) from lake.orders") == [(1,)]
        deliver(project, 2)
        with duck.held_open(), execute(project, "all_tables", "threads", instance) as result:
            assert not result.success
        tell_failure_sensor(project, instance, result.run_id)
    (told,) = (json.loads(request.body) for request in hook.requests)
    assert "target bi" in told["title"] and "Another program has" in told["message"]
    assert project.rows("lake.orders", "amount") == [(0,), (2,)]


@pytest.mark.long
@pytest.mark.services
def test_watching_alerts_once_and_catches_up_with_nothing_new(project, postgres):
    with serve_web(lambda request: {}) as hook:
        declare_with_channel(project, postgres, hook)
        postgres.sql("create schema lake; create table lake.orders (n int)")
        deliver(project, 1)
        with watching(project) as watch:
            watch.until_it_says("that is not ours")
            deliver(project, 2)
            watch.until_it_says("updated=1")
            postgres.sql("drop table lake.orders")
            watch.until_it_says("tables=1 inserted=2")
            assert watch.end(signal.SIGTERM) == 0
    assert postgres.sql("select sum(amount) from lake.orders") == [(2,)]
    assert len(hook.requests) == watch.said.count("that is not ours") == 1


@pytest.mark.long
def test_a_run_with_nothing_to_send_starts_no_engine(project, target):
    project.write("big.sql", "select id from lake.orders where amount > 0")
    declare(project, target, orders=SCD1, big={"logic": "big.sql", "strategy": "view", "depends_on": "auto"})
    deliver(project, 1)
    send(project)
    digest, imported = imported_by_run(project)
    assert digest.count("up to date") == 2 and "target bi" in digest
    assert not imported & (UNUSED | FOR_ROWS)
