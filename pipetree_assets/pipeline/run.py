"""What all tables of one run share."""

import threading
from dataclasses import dataclass, field
from pathlib import Path

from pipetree_assets.caching import cached_property
from pipetree_assets.config.model import Source, Table
from pipetree_assets.config.pipeline import System
from pipetree_assets.graph.dependencies import Graph
from pipetree_assets.logic.platform import Platform
from pipetree_assets.partitions.options import RunOptions
from pipetree_assets.redaction import passwords_in, without_quoted_values
from pipetree_assets.report.difference import Difference
from pipetree_assets.sources.base import ReadRequest
from pipetree_assets.sources.secrets import Secrets
from pipetree_assets.storage import Location
from pipetree_assets.table.run_log import last_checked_inputs
from pipetree_assets.table.snapshot import Snapshot
from pipetree_assets.table.state.model import new_token
from pipetree_assets.table.warehouse import Warehouse


class Interrupted(Exception):
    """The run was cancelled."""


@dataclass
class Run:
    graph: Graph
    platform: Platform
    secrets: Secrets
    execution_id: int
    options: RunOptions = field(default_factory=RunOptions)
    init: bool = False
    dry_run: bool = False
    # Tells this run's commits from those of another that began in the same millisecond. All attempts share it.
    token: str = field(default_factory=new_token)
    # In a dry run, the tables as they would be.
    previews: dict[str, Snapshot] = field(default_factory=dict)
    # With `--diff`, what would change in each table.
    differences: dict[str, Difference] | None = None
    # `--defer`: it has the tables that the run's own warehouse lacks, and is only read.
    production: Warehouse | None = None
    # The tables whose guard lets any deletes through in this run.
    accept_deletes: frozenset[str] = frozenset()
    # A round starts as soon as a file shows, and so must leave alone those that are still being written.
    waits_for_writers: bool = False
    # The tables that the whole run builds, in this process and in others.
    selected: frozenset[str] = frozenset()
    cancelled: threading.Event = field(default_factory=threading.Event)

    def __post_init__(self) -> None:
        for system in self.graph.pipeline.systems.values():
            self.platform.redact.remember(*passwords_in(system.options))

    @cached_property
    def checked_inputs(self) -> dict[str, str]:
        """Returns the inputs with which each view last passed its checks. The run log is read once for all views."""
        try:
            return last_checked_inputs(self.platform.warehouse)
        except Exception:
            # A damaged run log stops no table. Without it, the views are only checked once more.
            return {}

    def view(self, fqn: str) -> Snapshot:
        if fqn in self.previews:
            return self.previews[fqn]
        stored = self.open(fqn)
        return stored if stored.state.is_built else self.in_production(fqn) or stored

    def open(self, fqn: str, *, starting_over: bool = False) -> Snapshot:
        return self.platform.warehouse.open(self.graph.pipeline.tables.get(fqn, fqn), starting_over=starting_over)

    def in_production(self, fqn: str) -> Snapshot | None:
        if self.production is None:
            return None
        stored = self.production.open(self.graph.pipeline.tables[fqn])
        return stored if stored.state.is_built else None

    def locate(self, where: str, folder: Path | None = None) -> Location:
        return self.platform.locate(where, folder or self.graph.pipeline.base_dir)

    def read_request(self, table: Table, source: Source, system: System, staging: Location) -> ReadRequest:
        """Lends a reader this run's secrets, storage and engine. The caller adds what the table remembers."""
        return ReadRequest(
            table=table,
            source=source,
            system=system,
            base_dir=self.graph.pipeline.base_dir,
            staging=staging,
            locate=lambda where: self.locate(where, system.folder),
            resolve=self.secrets.resolve,
            credential=self.secrets.credential,
            engine=self.platform.settings.engine,
            spark=lambda: self.platform.engine.session,
            pause=self.pause,
            waits_for_writers=self.waits_for_writers,
            warehouse=self.platform.warehouse.root,
        )

    def redact(self, text: str) -> str:
        return self.platform.redact(text)

    def redact_for(self, fqn: str, text: str) -> str:
        """An engine's message about a table may also quote values of its `pii` columns."""
        return without_quoted_values(self.redact(text)) if self.graph.handles_pii(fqn) else self.redact(text)

    def cancel(self) -> None:
        self.cancelled.set()
        self.platform.interrupt()

    def stop_if_cancelled(self) -> None:
        if self.cancelled.is_set():
            raise Interrupted

    def pause(self, seconds: float) -> None:
        if self.cancelled.wait(seconds):
            raise Interrupted
