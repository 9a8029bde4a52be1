"""A table grows stale while nothing runs, so a sensor watches its age."""

import json
from dataclasses import replace

import dagster as dg

from pipetree_assets.commands.freshness import Age, age_of
from pipetree_assets.orchestration import dagster_private as private
from pipetree_assets.orchestration.check_events import evaluation
from pipetree_assets.orchestration.markdown import as_markdown
from pipetree_assets.orchestration.project import IO_MANAGER, Project
from pipetree_assets.orchestration.specs import Specs
from pipetree_assets.pipeline.run import Run
from pipetree_assets.results import FRESHNESS, Verdict
from pipetree_assets.table import clock

_OCCASIONS = {"fail": "failure", "warn": "warning", "fresh": "recovery"}


def freshness_sensor(project: Project) -> dg.SensorDefinition:
    pipeline = project.graph.pipeline

    @dg.sensor(
        name="pipetree_freshness",
        minimum_interval_seconds=600,
        default_status=dg.DefaultSensorStatus.RUNNING,
        required_resource_keys={IO_MANAGER},
        description="Updates the check `freshness`, and sends a message, when a table grows stale or fresh again.",
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        platform, specs, now = getattr(context.resources, IO_MANAGER).platform, Specs(project), private.now()
        secrets, before = project.secrets(platform), json.loads(context.cursor or "{}")
        ages = {
            fqn: age_of(platform.warehouse, t, t.freshness, now) for fqn, t in pipeline.tables.items() if t.freshness
        }
        logs, observations = _held_logs(project, Run(project.graph, platform, secrets, clock.now()))
        # A table that is fresh when it is first seen is no news.
        if news := {fqn: age for fqn, age in (ages | logs).items() if age.status != before.get(fqn, "fresh")}:
            from pipetree_assets.orchestration.notifying import notify
            from pipetree_assets.report.mail import freshness_mail

            mail = freshness_mail({fqn: (age.status, secrets.redact(age.message)) for fqn, age in news.items()})
            occasions, key = {_OCCASIONS[age.status] for age in news.values()}, f"{platform.settings.warehouse} {now}"
            notify(mail, occasions, pipeline.notifications, secrets, key, context.log.warning)
        verdicts = {
            specs.key_of(fqn): replace(age, message=secrets.redact(age.message)).verdict for fqn, age in ages.items()
        }
        instance = context.instance
        evaluations = [evaluation(instance, key, v) for key, v in verdicts.items() if not _is_shown(instance, key, v)]
        cursor = json.dumps({fqn: age.status for fqn, age in (ages | logs).items()})
        return dg.SensorResult(asset_events=[*evaluations, *observations], cursor=cursor)

    return sensor


def _held_logs(project: Project, run: Run) -> tuple[dict[str, Age], list[dg.AssetObservation]]:
    """A server keeps log for a slot while nothing runs. Each table that captures it shows how much."""
    systems = {fqn: t.source.system for fqn, t in project.graph.pipeline.tables.items() if t.source and t.captures_log}
    if not systems:
        return {}, []
    from pipetree_assets.commands.log_slots import held_logs

    held, specs = held_logs(run, {*systems.values()}), Specs(project)
    observations = [
        dg.AssetObservation(specs.key_of(fqn), held[system].age.message, {"log_held_mb": held[system].megabytes})
        for fqn, system in systems.items()
    ]
    return {log.label: log.age for log in held.values()}, observations


def _is_shown(instance: dg.DagsterInstance, asset: dg.AssetKey, verdict: Verdict) -> bool:
    """Runs judge the check too, so only Dagster knows what it shows. A fresh table's age is not worth an event."""
    shown = private.shown_check_result(instance, dg.AssetCheckKey(asset, FRESHNESS))
    return bool(shown) and (shown.passed if verdict.passed else shown.description == as_markdown(verdict.message))
