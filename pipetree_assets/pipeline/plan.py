"""What the asset body hands to the IO manager."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from typing import TYPE_CHECKING, Any

from pipetree_assets.pipeline.attempt import Attempt
from pipetree_assets.pipeline.scope import Nothing
from pipetree_assets.results import SKIPPED, Findings
from pipetree_assets.table.inputs import Inputs
from pipetree_assets.table.snapshot import Snapshot
from pipetree_assets.table.state.model import State
from pipetree_assets.table.transaction import Transaction
from pipetree_assets.table.writing.switch import pending_switch

if TYPE_CHECKING:
    from pipetree_assets.merge.judging.rejected import Rejected
    from pipetree_assets.merge.writing.next_state import Write


@dataclass(frozen=True)
class PlannedWrite:
    write: "Write"
    rejected: "Rejected | None"
    # Raises `TransientError` if the source's files have changed since the guard and the checks saw them.
    verify_source: Callable[[], None]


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

    def preview(self, staged: Transaction) -> Snapshot:
        """Gives the table as it would be if this write were committed."""
        work = self.merge.write.stored.work if self.merge else None
        return self.attempt.stored.with_files(
            staged.files, work, schema=self.schema, partition_by=staged.partition_by, state=self.state
        )


def plan_without_batch(attempt: Attempt, nothing: Nothing, findings: Findings) -> Plan:
    """The table is left alone, unless a column is to be renamed, or deletion vectors switched on or off."""
    run, table = attempt.run, attempt.table
    if run.init or findings.figures.get("status") == SKIPPED or not _is_behind(attempt):
        return Plan(attempt, None, replace(findings, effects=()), nothing.listing, nothing.renewed_days)
    from pipetree_assets import merge
    from pipetree_assets.merge.restating import stored_layout

    target = merge.Target.of(table, merge.strategy_for(table).needs, attempt.stored, run.execution_id, init=False)
    target = replace(target, state=target.state.with_day_inputs(nothing.renewed_days))
    work = merge.Workspace(lambda: run.platform.engine, attempt.staging)
    target, notes = merge.with_late_versions(work, target)
    stored, state = merge.StoredRows(work, target, stored_layout(target)), target.state
    change = merge.add_unknown_member(stored, merge.strategy_for(table).without_batch(stored))
    write = merge.decide_write(stored, change, state.inputs, state.source)
    findings += Findings(figures={"up_to_date": False}, effects=notes)
    return Plan(attempt, PlannedWrite(write, None, lambda: None), findings, nothing.listing)


def _is_behind(attempt: Attempt) -> bool:
    table, stored = attempt.table, attempt.stored
    return stored.state.is_built and (pending_switch(table, stored) is not None or stored.columns.is_renaming)
