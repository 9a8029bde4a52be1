"""The resource `pipetree_run`: a run's typed configuration, its tables' results, and the report at its end."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import dagster as dg

from pipetree_assets.config.model import Table
from pipetree_assets.errors import PipetreeError, TransientError, UsageError
from pipetree_assets.graph.dependencies import Graph, load_graph
from pipetree_assets.graph.selection import guarded_tables, stale_input_notes
from pipetree_assets.logic.platform import Platform
from pipetree_assets.orchestration import dagster_private as private
from pipetree_assets.orchestration.project import IO_MANAGER, Project
from pipetree_assets.orchestration.reporting import RunReport
from pipetree_assets.orchestration.view_events import describe_views
from pipetree_assets.partitions.options import RunMode, RunOptions, parse_run_options
from pipetree_assets.pipeline.run import Run
from pipetree_assets.sources.registry import jars_for
from pipetree_assets.storage import Location
from pipetree_assets.table.published.store import keep_first_state
from pipetree_assets.table.warehouse import Warehouse
from pipetree_assets.watching.upkeep import keep_up

_CONFIG = {
    "init": dg.Field(bool, default_value=False, description="Rebuild the selected tables from empty."),
    "accept_deletes": dg.Field([str], default_value=[], description="Tables whose guard lets any deletes through."),
    "vars": dg.Field(dg.Permissive(), is_required=False, description="Values for `var()` in this run."),
    "run_mode": dg.Field(
        dg.Enum("PipetreeRunMode", [dg.EnumValue(mode.value) for mode in RunMode]),
        is_required=False,
        description="Which days to build. Without it: range in a run with partition keys, else auto.",
    ),
    "partition_detection": dg.Field(bool, default_value=True, description="Also rebuild days whose inputs changed."),
    "start_date": dg.Field(str, is_required=False, description="For range, as 2026-03-01."),
    "end_date": dg.Field(str, is_required=False, description="For range; included."),
    "window_days": dg.Field(
        dg.Any, is_required=False, description="For incremental, first and last: a number of days."
    ),
    "round": dg.Field(dg.Permissive(), is_required=False, description="Set by the sensor pipetree_watch."),
}


class RunState:
    """Holds one process's share of a run, which with our executor is the whole run."""

    def __init__(self, project: Project, platform: Platform, context: dg.InitResourceContext) -> None:
        dagster_run, instance = context.run, context.instance
        if dagster_run is None or instance is None or context.log is None:
            raise dg.DagsterInvariantViolationError("Tables can be built only within a Dagster run.")
        given = dict(context.resource_config)
        init, caller = given.pop("init"), project.caller
        is_round = given.pop("round", None) is not None
        accepted = guarded_tables(project.graph, given.pop("accept_deletes"))
        production = caller and caller.request.defer
        self.project, self._instance = project, instance
        self.report = RunReport(project, platform, instance, dagster_run, context.log.warning)
        self.run = Run(
            _with_variables(project.graph, given.pop("vars", {})),
            platform,
            self.report.secrets,
            self.report.execution_id,
            _options(given, init, dagster_run.tags),
            init,
            dry_run=bool(caller and caller.request.dry_run),
            differences=caller.differences if caller else None,
            production=Warehouse(platform.locate(production)) if production else None,
            token=dagster_run.run_id,
            accept_deletes=accepted,
            waits_for_writers=is_round,
            selected=frozenset(self.report.selected),
        )
        related = self.report.related
        # The tables that count as built by this run.
        self.refreshed = {*self.report.selected, *related.built_earlier, *related.built_by_backfill()}
        self.staging_folders: list[Location] = []
        deferred = caller.request.deferred if caller else ()
        # A round leaves out the parents that have nothing new.
        self.stale_inputs = {} if is_round else stale_input_notes(project.graph, self.refreshed, deferred)
        platform.verbose = bool(caller and caller.verbose)
        # A log's backlog can have any size. In `--watch`, saving memory would nearly double the time of each round.
        captures_log = any(project.graph.pipeline.declared[fqn].captures_log for fqn in self.report.selected)
        platform.saves_memory = captures_log and not project.watching
        platform.need_jars(jars_for(project.graph.pipeline, self.report.selected))
        if not (self.run.dry_run or self.report.was_over):
            # A warehouse that can't be used fails each table, and then the run log, with the cause.
            with suppress(PipetreeError, OSError):
                keep_first_state(platform.warehouse)

    def whole_tags(self, table: Table) -> list[str]:
        """Returns those of the table's scheduled tags of which this run builds every table."""
        scheduled = (tag for tag in table.tags if tag in self.project.crons)
        return [tag for tag in scheduled if self.refreshed.issuperset(self.project.tagged[tag])]

    def close(self) -> None:
        if is_interrupted := self.run.cancelled.is_set():
            # A step that was left behind can't clear its own staging folder, and its engine may still be filling it.
            self.run.platform.close()
            for folder in self.staging_folders:
                with suppress(OSError, TransientError):
                    folder.delete()
        digest = self.report.send_if_last(self.run, interrupted=is_interrupted)
        if digest and self.report.round and not is_interrupted:
            keep_up(self.run, digest, self.report.round.retain_versions, self.report.warn)
        if digest and self.run.graph.pipeline.views and not (is_interrupted or private.is_temporary(self._instance)):
            built = {fqn for fqn, result in digest.results.items() if result.has_succeeded}
            describe_views(self.project, self.run, self._instance, built, self.report.warn)


def run_resource(project: Project) -> dg.ResourceDefinition:
    @dg.resource(config_schema=_CONFIG, required_resource_keys={IO_MANAGER}, description="Options of the whole run.")
    def pipetree_run(context: dg.InitResourceContext) -> Iterator[RunState]:
        state = RunState(project, getattr(context.resources, IO_MANAGER).platform, context)
        try:
            yield state
        finally:
            state.close()

    return pipetree_run


def _with_variables(graph: Graph, variables: Mapping[str, Any]) -> Graph:
    if not variables:
        return graph
    rendered = load_graph(graph.pipeline.path, {**graph.pipeline.variables.given, **variables})
    for fqn in (fqn for fqn, parents in graph.parents.items() if not {*rendered.parents.get(fqn, [])} <= {*parents}):
        raise UsageError(f"These vars give {fqn} other parents than its asset has. Pass them to build_definitions.")
    return rendered


def _options(given: dict[str, Any], init: bool, tags: Mapping[str, str]) -> RunOptions:
    first = tags.get("dagster/asset_partition_range_start") or tags.get("dagster/partition")
    last = tags.get("dagster/asset_partition_range_end") or first
    if first and not init and given.get("run_mode", RunMode.RANGE) == RunMode.RANGE:
        given = {"run_mode": RunMode.RANGE, "start_date": first, "end_date": last} | given
    return parse_run_options(given, init=init)
