"""Finds out what a table would take in now. This lists files and asks logs, and starts no engine."""

from collections import defaultdict
from typing import NamedTuple

from pipetree_assets.graph.dependencies import Graph
from pipetree_assets.pipeline.listing import list_source
from pipetree_assets.pipeline.log_news import log_news
from pipetree_assets.pipeline.run import Run
from pipetree_assets.table.snapshot import Snapshot
from pipetree_assets.table.state.model import fingerprint


class Sighting(NamedTuple):
    # A fingerprint of the table's declaration, and of the rows of those parents that someone else builds.
    inputs: str
    # The fingerprint of its source's listing. None if there is none, or if the source says that nothing is new.
    listing: str | None = None
    # A source that delivers everything once, such as a landing folder or a log, has something to deliver.
    has_unread: bool = False


class Lookout:
    """An error counts as something new, since the table's run meets it too and is the one to report it."""

    def __init__(self, run: Run, watched: list[str]) -> None:
        self._run, self._watched = run, set(watched)
        self._opened: dict[str, Snapshot] = {}

    def look(self, tables: list[str]) -> dict[str, Sighting]:
        declared, by_system = self._run.graph.pipeline.declared, defaultdict[str, list[str]](list)
        for table in (declared[fqn] for fqn in tables):
            if table.source and table.captures_log:
                by_system[table.source.system].append(table.fqn)
        sightings = {fqn: self._look_at(fqn) for fqn in tables}
        for system, captured in by_system.items():
            # A transaction that commits before the round begins may touch any of them, and must not be seen in part.
            if self._has_log_news(system, captured):
                sightings |= {fqn: sightings[fqn]._replace(has_unread=True) for fqn in captured}
        return sightings

    def _has_log_news(self, system: str, tables: list[str]) -> bool:
        try:
            return bool(log_news(self._run, system, tables))
        except Exception:
            return True

    def _look_at(self, fqn: str) -> Sighting:
        graph = self._run.graph
        table = graph.pipeline.declared[fqn]
        try:
            foreign = [self._open(name).state.data_version for name in graph.reads[fqn] if name not in self._watched]
            inputs = fingerprint(graph.declaration(fqn), *foreign)
            if not graph.pipeline.is_listable(table):
                return Sighting(inputs)
            survey = list_source(self._run, table, self._open(fqn).state)
        except Exception:
            return Sighting("", has_unread=True)
        return Sighting(inputs) if survey.nothing_new else Sighting(inputs, survey.fingerprint, not survey.fingerprint)

    def _open(self, fqn: str) -> Snapshot:
        if fqn not in self._opened or self._opened[fqn].is_outdated():
            self._opened[fqn] = self._run.open(fqn)
        return self._opened[fqn]


def unlistable(graph: Graph, tables: list[str]) -> list[str]:
    """Gives the tables whose source must be read to learn whether it has changed."""
    sourced = (table for fqn in tables if (table := graph.pipeline.declared[fqn]).source)
    return [table.fqn for table in sourced if not (table.captures_log or graph.pipeline.is_listable(table))]
