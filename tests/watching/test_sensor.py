"""Rounds, as the watch sensor starts them. Here the clock is the test's."""

import json
import os
import time
from datetime import UTC, datetime

import dagster as dg
import pytest
from dagster._core.test_utils import freeze_time

from pipetree_assets.watching import upkeep
from tests.support.code_location import QUIET, definitions
from tests.support.web import serve_web


class Rounds:
    def __init__(self, project, instance):
        self.project, self.instance, self.cursor, self.now = project, instance, None, time.time()

    def tick(self, after=0):
        """Gives the run that the sensor asks for, so many seconds after its last tick."""
        self.now += after
        loaded = definitions(self.project)
        resources = {"pipetree_io_manager": loaded.resources["pipetree_io_manager"]}
        context = dg.build_sensor_context(self.instance, self.cursor, definitions=loaded, resources=resources)
        with freeze_time(datetime.fromtimestamp(self.now, UTC)), context:
            tick = loaded.resolve_sensor_def("pipetree_watch").evaluate_tick(context)
        self.cursor = tick.cursor
        return next(iter(tick.run_requests), None)

    def next(self, after=0):
        """Makes that run, and gives the names of its tables."""
        if not (asked := self.tick(after)):
            return []
        job = definitions(self.project).resolve_job_def("all_tables")
        settings = {"asset_selection": asked.asset_selection, "tags": asked.tags, "raise_on_error": False}
        job.execute_in_process(QUIET | asked.run_config, self.instance, **settings)
        return [key.path[-1] for key in asked.asset_selection]


@pytest.fixture
def rounds(project):
    with dg.instance_for_test(set_dagster_home=False) as instance:
        yield Rounds(project, instance)


def deliver(project, path, content, age=5):
    then = time.time() - age
    os.utime(project.write(path, content), (then, then))


def declare(project, hook=None, **tables):
    systems = {
        "landing": {"type": "storage_stream", "format": "csv", "path": "landing"},
        "files": {"type": "csv", "path": "data/{object}.csv"},
    }
    orders = {"source": {"system": "landing", "object": "orders"}, "strategy": "scd1", "business_key": ["id"]}
    channels = [{"url": hook.url, "on": ["failure", "recovery"]}] if hook else []
    tables = {"orders": orders} | tables
    project.pipeline({"systems": systems, "lake": {"tables": tables}, "notifications": {"channels": channels}})
    deliver(project, "landing/1.csv", [{"id": 1, "amount": 10}])


def from_file(name, **keys):
    return {"source": {"system": "files", "object": name}, "strategy": "replace", **keys}


def test_a_round_has_what_is_new_and_what_lies_below_it(project, rounds, monkeypatch):
    total = {"logic": "total.sql", "depends_on": "auto", "strategy": "replace"}
    declare(project, rates=from_file("rates", tags=["daily"]), shops=from_file("shops"), total=total)
    project.write("total.sql", "select sum(amount * rate) as amount from orders cross join rates")
    deliver(project, "data/rates.csv", [{"rate": 1}])
    deliver(project, "data/shops.csv", [{"shop": 1}])
    project.build(select=["rates"])
    assert (rounds.next(), rounds.next()) == (["orders", "shops", "total"], [])

    project.write("landing/2.csv", "id,amount\n2,1")
    project.write("data/shops.csv", "shop\n2")
    with monkeypatch.context() as patch:
        patch.setattr("pipetree_assets.sources.files.listing._QUIET_SECONDS", 600)
        assert rounds.next() == []
    deliver(project, "landing/2.csv", "id,amount\n2,15\n")
    deliver(project, "data/shops.csv", "shop\n23\n")
    assert (rounds.next(), rounds.next()) == (["orders", "shops", "total"], [])
    assert (project.rows("lake.total", "amount"), project.rows("lake.shops", "shop")) == ([(25,)], [(23,)])

    deliver(project, "data/rates.csv", [{"rate": 2}])
    assert rounds.next() == []
    project.build(select=["rates"])
    assert (rounds.next(), project.rows("lake.total", "amount")) == (["total"], [(50,)])


def test_a_failure_is_tried_less_and_less_often_and_told_again_only_if_it_is_another(project, rounds):
    with serve_web(lambda request: {}) as hook:
        declare(project, hook, shops=from_file("shops", checks=[{"name": "few", "expect": "shop < 9"}]))

        def told():
            return [json.loads(request.body)["type"] for request in hook.requests]

        assert (rounds.next(), rounds.next(), told()) == (["orders", "shops"], [], ["failure"])
        assert (rounds.next(after=3), rounds.next(), rounds.next(after=3)) == (["shops"], [], [])
        assert told() == ["failure"]
        deliver(project, "data/shops.csv", [{"shop": 10}])
        assert (rounds.next(after=3), rounds.next(), told()) == (["shops"], [], ["failure"] * 2)
        deliver(project, "data/shops.csv", [{"shop": 11}, {"shop": 12}])
        assert (rounds.next(after=60), rounds.next(), told()) == (["shops"], [], ["failure"] * 2)
        deliver(project, "data/shops.csv", [{"shop": 1}])
        assert (rounds.next(after=60), told()[2:]) == (["shops"], ["success"])
        deliver(project, "data/shops.csv", [{"shop": 10}])
        assert (rounds.next(), told()[3:]) == (["shops"], ["failure"])


def test_a_round_that_never_ran_is_made_up_for(project, rounds):
    declare(project, shops=from_file("shops"))
    deliver(project, "data/shops.csv", [{"shop": 1}])
    assert rounds.tick() and (rounds.next(), rounds.next(after=3)) == ([], ["orders", "shops"])
    assert project.rows("lake.shops", "shop") == [(1,)]


def test_a_round_that_could_not_publish_is_repeated(project, rounds):
    declare(project)
    obstacle = project.write("warehouse/_meta/pipeline_run_log", "not a folder")
    assert (rounds.next(), rounds.next(), project.rows("lake.orders", "id")) == (["orders"], [], [(1,)])
    obstacle.unlink()
    assert (rounds.next(after=3), rounds.next(after=60), rounds.next(after=60)) == (["orders"], [], [])
    assert "10" in project.invoke("sql", "select amount from orders").output


@pytest.mark.long
def test_rounds_compact_and_expire(project, monkeypatch):
    monkeypatch.setattr(upkeep, "_COMPACT_EVERY", 4)
    keys = {"strategy": "scd2", "business_key": ["id"], "deletion_vectors": True}
    declare(project, orders={"source": {"system": "landing", "object": "orders"}, **keys})
    project.build()
    job = definitions(project).resolve_job_def("all_tables")
    for number in range(2, 16):
        deliver(project, f"landing/{number}.csv", [{"id": number, "amount": 1}, {"id": 0, "amount": number}])
        job.execute_in_process(QUIET | {"resources": {"pipetree_run": {"config": {"round": {"retain_versions": 2}}}}})
    written = [(1, 10), *((number, 1) for number in range(2, 16)), *((0, number) for number in range(2, 16))]
    assert project.rows("lake.orders", "id", "amount") == sorted(written)
    logged = project.rows("_meta.pipeline_run_log", "is_round", "version_after")
    assert logged[0] == (False, 0) and 3 <= len(logged) <= 6 and logged[-1][1] > 12
    for fqn in ("lake.orders", "_meta.pipeline_run_log"):
        folder = project.warehouse.joinpath(*fqn.split("."))
        assert len(project.delta(fqn).file_uris()) < 10 and len(list(folder.glob("v*"))) < 12
    assert not (project.warehouse / f"lake/orders/_delta_log/{0:020}.json").exists()
