"""Ticks the sensor that waits for a tag's files."""

from datetime import datetime

import dagster as dg
import pytest
from dagster._core.test_utils import freeze_time

from pipetree_assets.logic.platform import Platform
from tests.support.code_location import definitions, run_job

LAUNCH = "launch"


class Sensor:
    def __init__(self, project, instance, tag="daily"):
        self.project, self.instance, self.tag = project, instance, tag
        self.cursor, self.run_keys, self.run_tags = None, [], {}

    def at(self, day, hour):
        """LAUNCH, or the skip reason. The time is in Oslo in March 2026."""
        loaded = definitions(self.project)
        resources = {"pipetree_io_manager": loaded.resources["pipetree_io_manager"]}
        context = dg.build_sensor_context(self.instance, self.cursor, definitions=loaded, resources=resources)
        moment = datetime.fromisoformat(f"2026-03-{day:02}T{hour:02}:00+01:00")
        with pytest.MonkeyPatch.context() as patch, freeze_time(moment), context:
            patch.setattr(Platform, "engine", property(lambda self: pytest.fail("The sensor started an engine.")))
            tick = loaded.resolve_sensor_def(f"{self.tag}_sensor").evaluate_tick(context)
        self.cursor = tick.cursor
        self.run_keys += [request.run_key for request in tick.run_requests]
        self.run_tags = tick.run_requests[0].tags if tick.run_requests else {}
        return LAUNCH if tick.run_requests else tick.skip_message

    def run_job(self, **options):
        """As the sensor's last answer asked for it, or else by hand."""
        assert run_job(self.project, f"tag_{self.tag}", self.instance, options, tags=self.run_tags).success
