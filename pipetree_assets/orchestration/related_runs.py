"""The other Dagster runs that share one piece of work with a run: those that it re-executes, and its backfill's."""

from collections.abc import Collection, Iterable, Iterator

import dagster as dg

from pipetree_assets.graph.walking import reachable
from pipetree_assets.orchestration import dagster_private as private
from pipetree_assets.orchestration.project import Project
from pipetree_assets.orchestration.specs import Specs

_BACKFILL = "dagster/backfill"


class RelatedRuns:
    def __init__(self, project: Project, instance: dg.DagsterInstance, run: dg.DagsterRun) -> None:
        self._project, self._instance, self._run = project, instance, run
        self._backfill = run.tags.get(_BACKFILL)
        self.built_earlier = self._built_by(self._reexecuted())

    def built_by_backfill(self) -> set[str]:
        records = (
            self._instance.get_run_records(dg.RunsFilter(tags={_BACKFILL: self._backfill})) if self._backfill else []
        )
        return self._built_by(record.dagster_run for record in records)

    def left_to_backfill(self, selected: Collection[str]) -> set[str]:
        """Returns the tables downstream of these that later runs of the backfill are to build."""
        if not self._backfill:
            return set()
        keys, key_of = private.assets_of_backfill(self._instance, self._backfill), Specs(self._project).key_of
        below = reachable(selected, self._project.graph.awaited_by) & self._project.graph.pipeline.tables.keys()
        return {fqn for fqn in below.difference(selected) if key_of(fqn) in keys} - self.built_by_backfill()

    def _reexecuted(self) -> Iterator[dg.DagsterRun]:
        earlier: dg.DagsterRun | None = self._run
        while earlier and (earlier := private.reexecuted_run(self._instance, earlier)):
            yield earlier

    def _built_by(self, runs: Iterable[dg.DagsterRun]) -> set[str]:
        built = (e for run in runs for e in private.events_of(self._instance, run.run_id, "ASSET_MATERIALIZATION"))
        return set(filter(None, (self._project.table_of_step(entry.step_key) for entry in built)))
