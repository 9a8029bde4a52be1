"""Compares the inputs of each built day of a partitioned table with today's, and so chooses the days to build.

Take a table with `ignore_changes: [client]`, built on the embedded engine and now run on Spark:

    day       causes                   what happens
    1 March   engine, client           kept: computing it again would bring in the newer client
    2 March   engine                   computed again
    3 March   engine, client, sales    computed again, since a parent that it follows has changed
"""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from datetime import date
from functools import partial

from pipetree_assets.caching import cached_property
from pipetree_assets.errors import WarehouseError
from pipetree_assets.graph.walking import reachable
from pipetree_assets.partitions.choice import DayChoice, choose_days
from pipetree_assets.pipeline.upstream import Upstream
from pipetree_assets.table.scan import Scan
from pipetree_assets.table.schema.columns import columns_fingerprint
from pipetree_assets.table.state.former_inputs import FormerDayHashes
from pipetree_assets.table.state.inputs import Changed, Inputs, ParentInput
from pipetree_assets.table.state.model import fingerprint


@dataclass(frozen=True)
class UpstreamDays:
    """The days that there are to build."""

    upstream: Upstream
    # Each day has the fingerprint of its files or of its rows in the batch, or None if it comes from aligned parents.
    sources: Mapping[date, str | None]
    # The batch was computed whole, so its rows already show the engine and all parents that the logic reads.
    is_of_batch: bool = False

    @staticmethod
    def of(upstream: Upstream) -> "UpstreamDays | None":
        """Gives None for a table without partitions, and where only the batch can tell which days there are."""
        if upstream.attempt.table.partition_by and upstream.listing.days is not None:
            return UpstreamDays(upstream, upstream.listing.days)
        days = {date.fromisoformat(day) for fqn in upstream.aligned for day in upstream.parents[fqn].state.days}
        return UpstreamDays(upstream, dict.fromkeys(days)) if upstream.aligned else None

    @cached_property
    def inputs(self) -> dict[date, Inputs]:
        whole = self.upstream.inputs
        return {day: whole.of_day(source, self._parents_on(day)) for day, source in self.sources.items()}

    def choose(self) -> DayChoice:
        attempt = self.upstream.attempt
        run, stored, report = attempt.run, attempt.stored, attempt.report
        # A day that can stay gets today's inputs here, and any other None.
        built: dict[date, Inputs | None] = {}
        if stored.outside_write is not None and not run.init:
            built = dict.fromkeys(Scan.of(stored).days)
        renewed, protected = dict[date, Inputs](), set[date]()
        for spelled, known in attempt.state.days.items():
            built[day := date.fromisoformat(spelled)] = None
            if (now := self.inputs.get(day)) is None:
                continue
            if known.inputs == now:
                built[day] = now
                continue
            then = self._recognised(day, known.inputs)
            changed = {cause.what for cause in now.causes_since(then, self._accepted_engines)}
            if changed - {Changed.ENGINE, Changed.IGNORED_PARENT}:
                continue
            if Changed.ENGINE in changed:
                if Changed.IGNORED_PARENT not in changed and not self._would_restate_children:
                    continue
                protected.add(day)
                then = then._replace(engine=now.engine)
            built[day] = now
            if then != known.inputs:
                renewed[day] = then
        if run.options.detects_changes:
            self._require_some_recognised()
        choice = choose_days(self.inputs, built, run.options, days_expire=attempt.table.source is not None)
        if run.options.is_partial and not choice.build:
            report.note("there is no upstream day among those asked for")
        if kept := sorted(protected - choice.build.keys()):
            report.note(
                f"{len(kept)} day(s) from {kept[0]} to {kept[-1]} stay as another engine or release computed them, so "
                "that no day that ignore_changes protects is restated; --run-mode full or range computes them again"
            )
        return replace(choice, renewed=renewed)

    @cached_property
    def _accepted_engines(self) -> Collection[str] | None:
        is_any = self.is_of_batch and not self.upstream.attempt.table.without_warnings().expressions
        return None if is_any else self.upstream.engines.accepted()

    @cached_property
    def _would_restate_children(self) -> bool:
        """Logic that reads the clock, say, gives new rows each time, and its children would then rebuild every day."""
        if self.is_of_batch or self.upstream.is_repeatable:
            return False
        graph, fqn = self.upstream.attempt.run.graph, self.upstream.attempt.table.fqn
        below = reachable(graph.children[fqn], graph.children)
        return any(graph.pipeline.tables[name].ignore_changes for name in below)

    @property
    def _read(self) -> set[str]:
        return set() if self.is_of_batch else self.upstream.read_by_logic

    @cached_property
    def _parents(self) -> list[tuple[ParentInput, bool]]:
        """Lists the parents that bear on a day, and whether a day depends on only some days of each."""
        upstream, table = self.upstream, self.upstream.attempt.table.without_warnings()
        found = []
        for parent in (each for each in upstream.inputs.parents if each.name in self._read | table.references):
            view, is_aligned = upstream.parents[parent.name], parent.name in upstream.aligned
            if parent.name in table.ignore_changes:
                found.append((parent._replace(epoch=view.state.epoch), is_aligned))
            elif is_aligned and parent.name not in table.references:
                found.append((parent._replace(columns=columns_fingerprint(view.schema)), True))
            else:
                found.append((parent, False))
        return found

    def _parents_on(self, day: date) -> tuple[ParentInput, ...]:
        return tuple(self._seen_on(day, parent) if by_day else parent for parent, by_day in self._parents)

    def _seen_on(self, day: date, parent: ParentInput) -> ParentInput:
        seen = self._versions_seen(day, parent.name)
        return parent.at(seen[0] if len(seen) == 1 else fingerprint(seen)[:12])

    def _versions_seen(self, day: date, fqn: str) -> list[str]:
        """Gives the data versions of the rows of that parent which the logic sees for this day."""
        if fqn not in self._days_of_aligned:
            return [self.upstream.parents[fqn].state.data_version]
        (days, versions), last = self._days_of_aligned[fqn], day.toordinal()
        return versions[bisect_left(days, last - self.upstream.attempt.table.lookback_days) : bisect_right(days, last)]

    @cached_property
    def _days_of_aligned(self) -> dict[str, tuple[list[int], list[str]]]:
        built = {fqn: sorted(self.upstream.parents[fqn].state.days.items()) for fqn in self.upstream.aligned}
        return {
            fqn: ([date.fromisoformat(day).toordinal() for day, _ in days], [known.data_version for _, known in days])
            for fqn, days in built.items()
        }

    def _recognised(self, day: date, stored: Inputs) -> Inputs:
        if stored.former_hash is None:
            return stored
        return self._former_hashes.of_day(stored, self.inputs[day], partial(self._versions_seen, day))

    def _require_some_recognised(self) -> None:
        """If no day of an earlier format is recognised, the cause may be a rename, which must restate nothing."""
        table, days = self.upstream.attempt.table, self.upstream.attempt.state.days
        former = {date.fromisoformat(day): known.inputs for day, known in days.items() if known.inputs.former_hash}
        former = {day: inputs for day, inputs in former.items() if day in self.inputs}
        if not former or self.is_of_batch or not (table.ignore_changes or self._would_restate_children):
            return
        if all(self._recognised(day, inputs).former_hash for day, inputs in former.items()):
            raise WarehouseError(
                f"None of the {len(former)} day(s) that an earlier release built fits today's logic and inputs, and "
                "computing them again would restate days that ignore_changes protects. If you have renamed a table or "
                "edited the logic since, take that back for one run. To restate the days, run once with "
                f"--run-mode full --select {table.fqn}."
            )

    @cached_property
    def _former_hashes(self) -> FormerDayHashes:
        return FormerDayHashes(self.upstream.former_hashes, self._read, self.upstream.aligned)
