"""Decides which tables the next round builds. It is stored as JSON: in the sensor's cursor, or for a new process."""

from collections.abc import Mapping
from datetime import timedelta

from pydantic import BaseModel

from pipetree_assets.config.model import Strategy
from pipetree_assets.graph.dependencies import Graph
from pipetree_assets.graph.walking import reachable
from pipetree_assets.results import FAILED, THE_RUN_LOG, UPSTREAM_FAILED, TableResult
from pipetree_assets.watching.lookout import Lookout, unlistable
from pipetree_assets.watching.rounds import DIED, Round, trouble_of

_LONGEST_WAIT_SECONDS = 60
# A check may warn of one batch and not of the next, so a clean round is no recovery.
_WARN_AGAIN_SECONDS = 24 * 3600


class Setback(BaseModel):
    """A table, or publishing, has failed in each of its last rounds."""

    wait: float = 1
    retry_at: float = 0
    troubles: list[str] = []

    def back_off(self, now: float) -> None:
        self.wait = min(2 * self.wait, _LONGEST_WAIT_SECONDS)
        self.retry_at = now + self.wait


class Agenda(BaseModel):
    """All times are in seconds since the epoch."""

    # For each table, `inputs` and `listing` of the `Sighting` with which its last round began.
    seen: dict[str, tuple[str, str | None]] = {}
    failing: dict[str, Setback] = {}
    # When each warning was sent.
    warned: dict[str, float] = {}
    # When all tables were last due.
    all_due_at: float = 0
    # Its troubles are what the last round could not publish to.
    publishing: Setback = Setback()
    # The tables whose commits are not published, because their rounds could not write the run log.
    unlogged: list[str] = []

    def next_round(
        self, graph: Graph, watched: list[str], lookout: Lookout, now: float, every: timedelta | None = None
    ) -> list[str]:
        """Gives the tables that have something new and those below them, and counts them as started."""
        within = set(watched)
        self.failing = {fqn: setback for fqn, setback in self.failing.items() if fqn in within}
        waiting = [fqn for fqn, setback in self.failing.items() if 0 < setback.retry_at - now <= setback.wait]
        blocked = reachable(waiting, graph.awaited_by, within)
        sightings = lookout.look([fqn for fqn in watched if fqn not in blocked])
        if every and abs(now - self.all_due_at) >= every.total_seconds():
            self.all_due_at, due = now, set(sightings)
        else:
            due = sightings.keys() & self.failing.keys()
        if now >= self.publishing.retry_at:
            due |= _safe_to_repeat(graph, sightings.keys() & self.unlogged)
        for fqn, sighting in sightings.items():
            inputs, listing = self.seen.get(fqn, (None, None))
            if sighting.has_unread or sighting.inputs != inputs or sighting.listing not in (None, listing):
                due.add(fqn)
        chosen = sorted(reachable(due, graph.awaited_by, within) - blocked)
        self.seen |= {fqn: (sightings[fqn].inputs, sightings[fqn].listing) for fqn in chosen}
        return chosen

    @property
    def round(self) -> Round:
        troubles = (trouble for setback in self.failing.values() for trouble in setback.troubles)
        return Round(sorted(self.failing), [*troubles, *self.warned], unpublished=self.publishing.troubles)

    def note_results(self, graph: Graph, chosen: list[str], results: Mapping[str, TableResult], now: float) -> None:
        """A chosen table without a result counts as failed, since its run has died."""
        self.warned = {trouble: at for trouble, at in self.warned.items() if now - at < _WARN_AGAIN_SECONDS}
        for fqn in chosen:
            result = results.get(fqn)
            if result and result.has_succeeded:
                self._note_success(graph, result, now)
            elif not (result and result.status == UPSTREAM_FAILED):
                setback = self.failing.setdefault(fqn, Setback())
                setback.back_off(now)
                trouble = trouble_of(result) if result and result.status == FAILED else DIED
                setback.troubles = sorted({*setback.troubles, trouble})

    def note_publishing(self, unpublished: list[str], chosen: list[str], now: float) -> None:
        self.unlogged = sorted(
            {*self.unlogged, *chosen} if THE_RUN_LOG in unpublished else {*self.unlogged} - {*chosen}
        )
        self.publishing = Setback(wait=self.publishing.wait if unpublished else 1, troubles=unpublished)
        self.publishing.back_off(now)

    def retry_now(self) -> None:
        for setback in self.failing.values():
            setback.retry_at = 0

    def _note_success(self, graph: Graph, result: TableResult, now: float) -> None:
        self.failing.pop(result.table_fqn, None)
        if result.has_warning:
            self.warned.setdefault(trouble_of(result), now)
        if result.version_before is None and result.version_after is not None:
            # The tables below may have failed only because this one had never been built.
            for fqn in self.failing.keys() & reachable([result.table_fqn], graph.awaited_by):
                self.failing[fqn].retry_at = 0


def _safe_to_repeat(graph: Graph, tables: set[str]) -> set[str]:
    """An `append` table would take another batch from a source that can't be listed."""
    blind = unlistable(graph, sorted(tables))
    return tables - {fqn for fqn in blind if graph.pipeline.tables[fqn].strategy is Strategy.APPEND}
