"""The tables and views that a target is to have copies of, as the published state has them. This needs no engine."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache

from pipetree_assets.config.model import Table
from pipetree_assets.pipeline.run import Run
from pipetree_assets.table.published.model import PublishedState
from pipetree_assets.table.published.opening import open_published
from pipetree_assets.table.published.store import published_state
from pipetree_assets.table.snapshot import RUN_LOG, Snapshot
from pipetree_assets.table.state.model import fingerprint


@dataclass(frozen=True)
class Original:
    table: Table
    # The table itself, or all that the view reads, by full name.
    snapshots: dict[str, Snapshot]
    # The same one means the same rows. A view that reads the clock, say, has the run's token in it.
    data_version: str
    # The same one means the same layout.
    definition: str

    @property
    def stored(self) -> Snapshot | None:
        return None if self.table.is_view else self.snapshots[self.table.fqn]

    @property
    def inputs(self) -> dict[str, str]:
        return {fqn: _rows_token(snapshot) for fqn, snapshot in self.snapshots.items()}

    @property
    def table_id(self) -> str:
        return self.stored.id if self.stored else ""


@dataclass(frozen=True)
class Originals:
    # It is that of the run log, and is empty before the first run.
    warehouse_id: str
    state: PublishedState
    built: list[Original]
    # Gives a stored table as it is published, or None if it is not, or is not built.
    published: Callable[[str], Snapshot | None]

    def changed_since(self, inputs: Mapping[str, str]) -> list[str]:
        """Names those of the tables that a copy was made from that have other rows now."""
        return [fqn for fqn, token in inputs.items() if _rows_token(self.published(fqn)) != token]


def find_originals(run: Run, system: str) -> Originals:
    warehouse, declared = run.platform.warehouse, run.graph.pipeline.declared
    run_log = warehouse.open(RUN_LOG)
    state = published_state(warehouse, run_log)

    @cache
    def published(fqn: str) -> Snapshot | None:
        table = run.graph.pipeline.tables.get(fqn)
        found = table and open_published(warehouse, state, table, run.platform.workspace)
        return found if found and found.state.is_built else None

    built = []
    for fqn, table in ((fqn, table) for fqn, table in declared.items() if system in table.publish_to):
        names = run.graph.reads[fqn] if table.is_view else [fqn]
        snapshots = {name: found for name in names if (found := published(name))}
        if len(snapshots) == len(names):
            built.append(_original(run, table, snapshots))
    return Originals(run_log.id, state, built, published)


def _original(run: Run, table: Table, snapshots: dict[str, Snapshot]) -> Original:
    comments = [table.description, {name: column.description for name, column in table.columns.items()}]
    structures = [(each.schema, each.columns.ids, each.state.identity) for each in snapshots.values()]
    if not table.is_view:
        data_version = snapshots[table.fqn].state.data_version or f"version {snapshots[table.fqn].version}"
        return Original(table, snapshots, data_version, fingerprint(table.fqn, comments, structures))
    logic = run.graph.logic[table.fqn]
    definition = fingerprint(table.fqn, comments, structures, logic.texts)
    versions = list(map(_rows_token, snapshots.values()))
    return Original(table, snapshots, fingerprint(definition, versions, logic.pure or run.token), definition)


def _rows_token(table: Snapshot | None) -> str:
    return fingerprint(table.id, table.state.data_version or table.version) if table else ""
