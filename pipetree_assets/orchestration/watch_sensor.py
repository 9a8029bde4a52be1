"""The sensor that does in Dagster what `pipetree run --watch` does."""

import json
from collections.abc import Mapping
from dataclasses import asdict

import dagster as dg

from pipetree_assets.orchestration import dagster_private as private
from pipetree_assets.orchestration.project import IO_MANAGER, RUN, SELECTION, Project
from pipetree_assets.orchestration.reporting import UNPUBLISHED, RunReport
from pipetree_assets.pipeline.run import Run
from pipetree_assets.table.state.model import new_token
from pipetree_assets.watching.agenda import Agenda
from pipetree_assets.watching.lookout import Lookout

_ROUND = "pipetree/round"


class _Cursor(Agenda):
    # The round that was asked for last, until its results are in: its tag and its tables.
    pending: tuple[str, list[str]] | None = None


def watch_sensor(project: Project, keys: Mapping[str, dg.AssetKey]) -> dg.SensorDefinition | None:
    """Gives None if there is no table to watch."""
    graph = project.graph
    # A scheduled tag says when its tables are to be built.
    watched = [fqn for fqn, table in graph.pipeline.runnable.items() if project.crons.keys().isdisjoint(table.tags)]

    @dg.sensor(
        name="pipetree_watch",
        job_name="all_tables",
        minimum_interval_seconds=5,
        required_resource_keys={IO_MANAGER},
        description="Builds the tables without a scheduled tag whenever a log or a listing shows something new.",
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        if busy := project.runs_under_way(context.instance, watched):
            return dg.SkipReason(f"Waiting for {' and '.join(busy)} to end.")
        agenda, now = _Cursor.model_validate_json(context.cursor or "{}"), private.now().timestamp()
        platform = getattr(context.resources, IO_MANAGER).platform
        if agenda.pending:
            token, tables = agenda.pending
            records = context.instance.get_run_records(dg.RunsFilter(tags={_ROUND: token}), limit=1)
            ended = [record.dagster_run for record in records]
            reports = (RunReport(project, platform, context.instance, run, context.log.warning) for run in ended)
            results = {fqn: result for report in reports for fqn, result in report.results_in_events().items()}
            agenda.note_results(graph, [fqn for fqn in tables if fqn in watched], results, now)
            unpublished = [name for run in ended for name in json.loads(run.tags.get(UNPUBLISHED, "[]"))]
            agenda.note_publishing(unpublished, tables, now)
        run = Run(graph, platform, project.secrets(platform), execution_id=0, waits_for_writers=True)
        chosen, token = agenda.next_round(graph, watched, Lookout(run, watched), now), new_token()
        agenda.pending = (token, chosen) if chosen else None
        context.update_cursor(agenda.model_dump_json())
        if not chosen:
            failing = f" Waiting to try again: {', '.join(agenda.failing)}." * bool(agenda.failing)
            return dg.SkipReason(f"Nothing is new.{failing}")
        return dg.RunRequest(
            run_key=token,
            asset_selection=[keys[fqn] for fqn in chosen],
            run_config={"resources": {RUN: {"config": {"round": asdict(agenda.round)}}}},
            tags={_ROUND: token, SELECTION: "what had something new"},
        )

    return sensor if watched else None
