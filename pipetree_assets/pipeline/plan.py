"""What the asset body hands to the IO manager."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import date
from typing import TYPE_CHECKING, Any

from pipetree_assets.pipeline.attempt import Attempt
from pipetree_assets.results import Findings
from pipetree_assets.table.published.model import TableVersion
from pipetree_assets.table.snapshot import Snapshot
from pipetree_assets.table.state.inputs import Inputs
from pipetree_assets.table.state.model import State
from pipetree_assets.table.transaction import Transaction

if TYPE_CHECKING:
    from pipetree_assets.merge.judging.rejected import Rejected
    from pipetree_assets.merge.writing.next_state import Write


@dataclass(frozen=True)
class PlannedWrite:
    write: "Write"
    rejected: "Rejected | None" = None
    # Raises `TransientError` if the source's files have changed since the guard and the checks saw them.
    verify_source: Callable[[], None] = lambda: None
    # Lets the source's reader delete what only this write needed.
    release_source: Callable[[], None] = lambda: None


@dataclass(frozen=True)
class Plan:
    attempt: Attempt
    # None for a table that is left alone.
    merge: PlannedWrite | None
    findings: Findings
    # The fingerprint of the source's files, for a sensor's receipt.
    listing: str | None = None
    # A table that is left alone may have days whose inputs are to be stored anew.
    renewed_days: Mapping[date, Inputs] = field(default_factory=dict)
    # The write, if checks on the whole table have needed it already.
    written: Transaction | None = None

    @property
    def state(self) -> State:
        """The table's state as it will be."""
        return self.merge.write.state if self.merge else self.attempt.stored.state

    @property
    def schema(self) -> Mapping[str, Any]:
        """The table's columns as they will be, in Delta's JSON form."""
        return self.merge.write.stored.layout.schema.jsonValue() if self.merge else self.attempt.stored.schema

    def versions(self, version: int) -> dict[str, tuple[str, int, str]]:
        """Gives `TableResult.versions`, once the table is at this version. A first load does not know its own id."""
        stored, run = self.attempt.stored, self.attempt.run
        # With `--defer`, some parents are production's.
        parents = self.attempt.parents.pinned.items()
        own = {fqn: p for fqn, p in parents if p.location.url == run.platform.warehouse.location(p.fqn).url}
        found: dict[str, tuple[str, int, str]] = {fqn: TableVersion.of(parent) for fqn, parent in own.items()}
        if stored.exists:
            found[self.attempt.table.fqn] = (stored.id, version, self.state.data_version)
        return found

    def preview(self, staged: Transaction) -> Snapshot:
        """Gives the table as it would be if this write were committed."""
        return self.attempt.stored.with_files(
            staged.files, self.attempt.work, schema=self.schema, partition_by=staged.partition_by, state=self.state
        )
