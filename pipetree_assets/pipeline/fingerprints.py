"""Fingerprints of what a table, or each of its days, is built from."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import date
from functools import cached_property
from itertools import combinations
from typing import Any

from pipetree_assets.config.model import Table
from pipetree_assets.errors import LogicError
from pipetree_assets.graph.code_version import BARE_NAMES
from pipetree_assets.graph.dependencies import Graph
from pipetree_assets.graph.walking import reachable
from pipetree_assets.logic.computed_by import ComputedBy, EngineStamps
from pipetree_assets.logic.table_view import TableView
from pipetree_assets.partitions.choice import DayChoice
from pipetree_assets.pipeline.day_fingerprints import DayInputs, UpstreamDays
from pipetree_assets.sources.base import Survey
from pipetree_assets.table.log.delta_log import plain_schema
from pipetree_assets.table.snapshot import Snapshot
from pipetree_assets.table.state import fingerprint


class Inputs:
    def __init__(
        self, graph: Graph, table: Table, parents: Mapping[str, TableView], survey: Survey, engine: str
    ) -> None:
        """`engine` is the run's."""
        self._graph, self._table, self._parents, self._survey = graph, table, parents, survey
        self._code = graph.code_version(table.fqn)
        self._stamps = EngineStamps(table, engine)
        logic = graph.logic.get(table.fqn)
        self.read = {*(logic.tables if logic else []), *graph.views.tables_behind(table.listed_parents)}
        column = (table.partition_by or "").lower()
        # The parents that are partitioned by the same column, so that a day here needs only their like days.
        self.aligned = [
            fqn
            for fqn, view in parents.items()
            if logic and column and fqn in self.read and (view.partition_by or "").lower() == column
        ]
        # What in the logic needs other days of those parents too. It is then computed whole.
        self.span = _span_of(graph, table, self.aligned, parents) if self.aligned else None
        if self.span:
            self.aligned = []

    def are_in(self, stored: Snapshot) -> bool:
        """Whether the table is the result of these inputs already, by an engine that this run accepts."""
        stamps = [self._stamps.setting] if self._is_built_by_days else self._stamps.accepted()
        return any(stored.is_result_of(self._of_table(self._code, stamp)) for stamp in stamps)

    def differ_only_in_parents(self, earlier: str, data_versions: Mapping[str, str]) -> bool:
        """Whether that fingerprint is of this code and an accepted engine, with the parents at those versions."""
        then = {fqn: data_versions.get(fqn) for fqn in self._parents}
        return any(self._of_table(self._code, stamp, then) == earlier for stamp in self._stamps.accepted())

    @property
    def data_versions(self) -> dict[str, str]:
        return {fqn: view.state.data_version for fqn, view in self._parents.items()}

    def were_read_by(self, stored: Snapshot) -> bool:
        """The same by any engine or release, for a sensor that waits for new files."""
        engines = [EngineStamps(self._table, name) for name in ("embedded", "spark")]
        stamps = {stamp for engine in engines for stamp in [engine.setting, *engine.accepted()]}
        code = self._graph.code(self._table.fqn)
        first = self._of_table(code.version_in_first_release(), "")
        codes = [
            self._code,
            *(code.under_names(former, BARE_NAMES[0]).version() for former in self._possible_renames()),
        ]
        return any(
            map(stored.is_result_of, [*(self._of_table(each, stamp) for each in codes for stamp in stamps), first])
        )

    def of_result(self, days: DayChoice | None, computer: ComputedBy | None) -> str | None:
        """What the table is the result of once these days, or all of it, are built. None while days are left out."""
        if days is not None and not days.is_complete:
            return None
        return self._of_table(self._code, self._stamps.setting if self._is_built_by_days else self._stamps.of(computer))

    def stamped(self, days: DayChoice, computer: ComputedBy | None) -> DayChoice:
        """The choice, with the engine that has computed its days in their fingerprints."""
        stamp = self._stamps.of(computer)
        build = {day: str(DayInputs.parse(inputs)._replace(stamp=stamp)) for day, inputs in days.build.items()}
        return replace(days, build=build)

    def of_upstream_days(self) -> UpstreamDays | None:
        """None where only the batch can tell which days there are."""
        if not self._is_built_by_days:
            return None
        own: Mapping[date, object] | None = self._survey.days
        if own is None:
            days = {date.fromisoformat(day) for fqn in self.aligned for day in self._parents[fqn].state.days}
            followed = [self._versions_seen(fqn) for fqn in self.aligned if fqn not in self._table.ignore_changes]
            own = {day: [seen(day) for seen in followed] for day in days}
        return self._upstream(own, lambda table: self.read | table.references, is_whole_batch=False)

    def of_batch_days(self, rows: Mapping[date, str]) -> UpstreamDays:
        """The parents show in the rows, except those that only a check reads."""
        return self._upstream(rows, lambda table: table.references, is_whole_batch=True)

    @property
    def _is_built_by_days(self) -> bool:
        """Whether a run may compute some days and not others, so that each day has an engine of its own."""
        return bool(self._table.partition_by and (self._survey.days is not None or self.aligned))

    def _of_table(self, code: str, stamp: str, parents: Mapping[str, str | None] | None = None) -> str | None:
        """None unless equal fingerprints prove that a run would change nothing."""
        table = self._table
        if not table.strategy.is_idempotent or (table.source and self._survey.fingerprint is None):
            return None
        if not self._is_repeatable:
            return None
        # A day that came out empty changes no row of its table, but is a day for that table's children.
        days = [list(self._parents[fqn].state.days) for fqn in self.aligned]
        return fingerprint(code, self._survey.fingerprint, parents or self.data_versions, *days, *filter(None, [stamp]))

    @cached_property
    def _is_repeatable(self) -> bool:
        return self._graph.is_repeatable(self._table.fqn)

    def _upstream(
        self, own: Mapping[date, object], parents_of: Callable[[Table], set[str]], *, is_whole_batch: bool
    ) -> UpstreamDays:
        """`own` has what is particular to each day, and `parents_of` names the parents that concern all days."""

        def wholes(table: Table, shape: Callable[[Any], Any]) -> dict[str, object]:
            return {fqn: self._whole(fqn, table, shape) for fqn in parents_of(table) & self._parents.keys()}

        table, code = self._table.without_warnings(), self._graph.code(self._table.fqn)
        parents = wholes(table, plain_schema)
        ignored = [
            self._versions_seen(fqn)
            for fqn in sorted(parents_of(table) & {*table.ignore_changes} & self._parents.keys())
        ]
        return UpstreamDays(
            own=own,
            shared=fingerprint(self._code, parents),
            shared_in_first_release=fingerprint(code.version_in_first_release(), wholes(self._table, dict)),
            shared_before_renames=[
                fingerprint(code.under_names(former, bare).version(), {former.get(n, n): v for n, v in parents.items()})
                for former in self._possible_renames()
                for bare in BARE_NAMES
            ],
            ignored={day: fingerprint(*(seen(day) for seen in ignored))[:12] for day in own} if ignored else {},
            stamp=self._stamps.of(None),
            # A whole batch has just been computed, and its rows show in `own`.
            accepted=None if is_whole_batch and not table.expressions else self._stamps.accepted(),
            is_recomputable=is_whole_batch or not self._would_restate_children(),
        )

    def _possible_renames(self) -> list[dict[str, str]]:
        """A `renamed_from` may stay in the file for years, so any few of them may be the ones that are new."""
        tables = [self._table, *(self._graph.pipeline.tables[fqn] for fqn in self._parents)]
        renames = [(table.fqn, table.renamed_from) for table in tables if table.renamed_from]
        return [dict(some) for count in {1, 2, len(renames)} - {0} for some in combinations(renames, count)]

    def _would_restate_children(self) -> bool:
        """Logic that reads the clock, say, gives new rows each time, and its children would then rebuild every day."""
        if self._is_repeatable:
            return False
        below = reachable(self._graph.children[self._table.fqn], self._graph.children)
        return any(self._graph.pipeline.tables[fqn].ignore_changes for fqn in below)

    def _whole(self, fqn: str, table: Table, shape: Callable[[Any], Any]) -> object:
        """What about a parent concerns every day. `shape` gives what counts of its schema."""
        view = self._parents[fqn]
        if fqn in table.ignore_changes:
            return view.state.epoch
        return shape(view.schema) if fqn in self.aligned and fqn not in table.references else view.state.data_version

    def _versions_seen(self, fqn: str) -> Callable[[date], list[str]]:
        """Gives, for a day of this table, the data versions of what the logic sees of that parent."""
        state = self._parents[fqn].state
        if fqn not in self.aligned:
            return lambda day: [state.data_version]
        days = sorted(state.days.items())
        known, versions = [date.fromisoformat(day).toordinal() for day, _ in days], [d.data_version for _, d in days]

        def seen(day: date) -> list[str]:
            last = day.toordinal()
            return versions[bisect_left(known, last - self._table.lookback_days) : bisect_right(known, last)]

        return seen


def _span_of(graph: Graph, table: Table, aligned: list[str], parents: Mapping[str, TableView]) -> str | None:
    from pipetree_assets.graph.day_spans import span_of, why_it_fails

    span = span_of(graph, table, aligned, {fqn: view.schema for fqn, view in parents.items()})
    if span and table.ignore_changes:
        raise LogicError(why_it_fails(table, span))
    return span
