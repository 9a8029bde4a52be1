"""A schedule and a sensor for each scheduled tag, and the sensors that watch the whole pipeline."""

import json
from collections.abc import Mapping
from datetime import UTC, datetime

import dagster as dg

from pipetree_assets.orchestration import dagster_private as private
from pipetree_assets.orchestration.deliveries import WatchedSource
from pipetree_assets.orchestration.freshness_sensor import freshness_sensor
from pipetree_assets.orchestration.jobs import job_names
from pipetree_assets.orchestration.project import IO_MANAGER, Project, dagster_names
from pipetree_assets.orchestration.reporting import RunReport
from pipetree_assets.orchestration.watch_sensor import watch_sensor
from pipetree_assets.pipeline.run import Run


def build_schedules(project: Project) -> list[dg.ScheduleDefinition]:
    names, jobs = _names(project), job_names(project)
    return [
        dg.ScheduleDefinition(
            name=f"{names[tag]}_schedule",
            job_name=jobs[tag],
            cron_schedule=cron,
            execution_timezone=project.graph.pipeline.defaults.timezone,
            description=f"Builds the tables tagged `{tag}` at each tick.",
        )
        for tag, cron in project.crons.items()
    ]


def build_sensors(project: Project, keys: Mapping[str, dg.AssetKey]) -> list[dg.SensorDefinition]:
    """`keys` has each table's asset key."""
    names, jobs = _names(project), job_names(project)
    sensors = [_delivery_sensor(project, tag, f"{names[tag]}_sensor", jobs[tag]) for tag in project.crons]
    has_freshness = any(table.freshness or table.captures_log for table in project.graph.pipeline.tables.values())
    others = [watch_sensor(project, keys), freshness_sensor(project) if has_freshness else None]
    return [*sensors, _failure_sensor(project), *filter(None, others)]


def _names(project: Project) -> dict[str, str]:
    return dagster_names((tag, tag) for tag in project.tagged)


def _delivery_sensor(project: Project, tag: str, name: str, job: str) -> dg.SensorDefinition:
    pipeline, cron = project.graph.pipeline, project.crons[tag]

    def tick_at(moment: datetime) -> datetime:
        return private.latest_cron_tick(cron, moment, pipeline.defaults.timezone)

    @dg.sensor(
        name=name,
        job_name=job,
        required_resource_keys={IO_MANAGER},
        description=f"After each tick of `{cron}`, builds the tables tagged `{tag}` once all their files are new.",
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        tick = tick_at(private.now())
        key = tick.astimezone(UTC).isoformat()
        # `tick`: the last one that was looked at. `waiting`: it has no run yet. `doubts`: see `WatchedSource.missing`.
        last = json.loads(context.cursor or "{}")
        if last.get("tick") == key and not last.get("waiting"):
            return dg.SkipReason(f"The run for {tick:%Y-%m-%d %H:%M %Z} has been launched.")

        platform = getattr(context.resources, IO_MANAGER).platform
        run = Run(project.graph, platform, project.secrets(platform), execution_id=0)
        doubts = last.get("doubts", {})
        # Files that a run has yet to commit would look new.
        busy = project.runs_under_way(context.instance, project.tagged[tag])
        tables = [] if busy else [pipeline.tables[fqn] for fqn in project.tagged[tag]]
        deliveries = filter(None, (WatchedSource.of(run, context.instance, table) for table in tables))
        missing = list(filter(None, (delivery.missing(tag, doubts) for delivery in deliveries)))
        # A listing takes time, in which a run may have begun.
        busy = busy or project.runs_under_way(context.instance, project.tagged[tag])
        if (missing or busy) and last.get("waiting") and last["tick"] != key:
            from pipetree_assets.orchestration.notifying import notify
            from pipetree_assets.report.mail import late_run_mail

            mail = late_run_mail(tag, tick_at(datetime.fromisoformat(last["tick"])), missing, busy)
            mail_key = f"{platform.settings.warehouse} {tag} {last['tick']}"
            notify(mail, ["failure"], pipeline.notifications, run.secrets, mail_key, context.log.warning)
        context.update_cursor(json.dumps({"tick": key, "waiting": bool(missing or busy), "doubts": doubts}))
        if busy:
            return dg.SkipReason(f"Waiting for {' and '.join(busy)} to end.")
        if missing:
            return dg.SkipReason(f"Waiting for {len(missing)} source(s): {'; '.join(missing)}")
        return dg.RunRequest(run_key=key)

    return sensor


def _failure_sensor(project: Project) -> dg.SensorDefinition:
    @dg.run_failure_sensor(
        name="pipetree_failures",
        default_status=dg.DefaultSensorStatus.RUNNING,
        description="For a run that died, logs the cause, writes the run log and sends the failure message.",
    )
    def sensor(context: dg.RunFailureSensorContext) -> None:
        run = context.dagster_run
        manager = private.resources_of_location(context)[IO_MANAGER]
        # The run may have been given another warehouse.
        config = {name: given for name, given in run.run_config.get("resources", {}).items() if name == IO_MANAGER}  # type: ignore[attr-defined]
        cause = _cause(context.failure_event, context.instance, run)
        with dg.build_resources({IO_MANAGER: manager}, context.instance, config) as resources:
            platform = getattr(resources, IO_MANAGER).platform
            RunReport(project, platform, context.instance, run, context.log.warning).send_for_dead_run(cause)

    return sensor


def _cause(failure: dg.DagsterEvent, instance: dg.DagsterInstance, run: dg.DagsterRun) -> str:
    # What kept a job from loading, or ended its process, is told in an event of its own.
    told = [entry.get_dagster_event() for entry in private.events_of(instance, run.run_id, "ENGINE_EVENT")]
    error = next(filter(None, map(private.error_of, [failure, *reversed(told)])), None)
    while error and error.cause:
        error = error.cause
    lines = [private.message_of(failure), *([error.message.strip()] if error else map(private.message_of, told[-1:]))]
    if error and not private.events_of(instance, run.run_id, "RUN_START"):
        lines.insert(0, "The run did not start. If the pipeline has changed, reload the code location in Dagster.")
    return "\n".join(filter(None, lines))
