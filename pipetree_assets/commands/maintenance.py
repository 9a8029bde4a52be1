"""Compacts and vacuums the selected tables, their quarantine tables and the run log."""

import math
from dataclasses import dataclass

from pipetree_assets.errors import CommitConflictError, UsageError
from pipetree_assets.graph.dependencies import Graph
from pipetree_assets.logic.platform import Platform
from pipetree_assets.pipeline.refresh.lag import children_behind
from pipetree_assets.report.digest import one_line
from pipetree_assets.report.failures import describe
from pipetree_assets.sources.databases.log.landed import LandedFiles
from pipetree_assets.table.snapshot import RUN_LOG
from pipetree_assets.table.upkeep.maintenance import Maintenance, Policy
from pipetree_assets.table.upkeep.moving import heir_of
from pipetree_assets.table.upkeep.vacuum import is_disk_full, is_stale
from pipetree_assets.table.warehouse import QUARANTINE

_STILL_FULL = "The disk is full. Lower --retain-days, or delete something else on it."


@dataclass
class Maintained:
    fqn: str
    compacted: int = 0
    deleted: int = 0
    expired: int = 0
    note: str = ""
    error: str | None = None
    # What was done beside compacting and deleting.
    done: str = ""

    def __str__(self) -> str:
        done = f"{self.compacted} file(s) compacted, {self.deleted} deleted" if self.compacted or self.deleted else ""
        done = "; ".join(
            filter(None, [self.done, done, f"{self.expired} file(s) of the log expired" * bool(self.expired)])
        )
        return f"{self.fqn:<30} " + (f"failed: {self.error}" if self.error else (done or "nothing to do") + self.note)


def maintain(graph: Graph, platform: Platform, selected: list[str], retain_days: float) -> list[Maintained]:
    if not (math.isfinite(retain_days) and retain_days >= 0):
        raise UsageError(f"retain_days is a number from 0 up, not {retain_days}.")
    warehouse = platform.warehouse
    if not any(warehouse.root.children()):
        return []
    policy = Policy(retain_days)
    outcomes = [outcome for fqn in [*selected, RUN_LOG] for outcome in maintain_table(graph, platform, fqn, policy)]
    for fqn in sorted(set(warehouse.tables()) - graph.pipeline.tables.keys()):
        heir = heir_of(fqn, graph.pipeline.tables.values())
        fate = f"the next run renames it to {heir}" if heir else f"`pipetree drop {fqn}` removes it"
        state = "it is now a view" if fqn in graph.pipeline.views else "the file does not declare it"
        outcomes.append(Maintained(fqn, note=f": {state}; {fate}"))
    for folder in (warehouse.dry_runs / name for name in warehouse.dry_runs.children()[0]):
        if (files := folder.files()) and all(map(is_stale, files)):
            folder.delete()
    return outcomes


def maintain_table(graph: Graph, platform: Platform, owner: str, policy: Policy) -> list[Maintained]:
    """Maintains the table and its quarantine table, as far as they exist."""
    warehouse, outcomes = platform.warehouse, []
    for fqn in (owner, owner + QUARANTINE):
        outcome = Maintained(fqn)
        try:
            if any(warehouse.location(fqn).children()) or any(warehouse.staging_folder(fqn).children()):
                outcomes.append(outcome)
                with warehouse.turn(owner) as is_alone, platform.classifying_errors():
                    _maintain(graph, platform, outcome, policy, is_alone)
        except Exception as error:
            message = _STILL_FULL if is_disk_full(error) else describe(error, platform.redact).message
            outcome.error = one_line(message)
    return outcomes


def _maintain(graph: Graph, platform: Platform, outcome: Maintained, policy: Policy, is_alone: bool) -> None:
    maintenance = Maintenance(platform.warehouse, outcome.fqn, graph.pipeline.tables.get(outcome.fqn), policy)
    try:
        if (compacted := maintenance.compact(lambda: platform.engine)) is None:
            outcome.note = "; the disk has no room to compact it, so run this again once it has"
        outcome.compacted = compacted or 0
        if not policy.vacuums:
            return
        table = maintenance.open()
        behind = children_behind(graph, platform.warehouse, table)
        if behind:
            outcome.note += f"; its changes are kept until they are taken in by {', '.join(behind)}"
        awaited = max(behind.values(), key=len, default=())
        landed = LandedFiles(platform.warehouse.root, outcome.fqn, table.state.source)
        oldest = maintenance.oldest_retained(table, awaited) if landed.feeds else None
        outcome.deleted, outcome.expired = maintenance.vacuum(table, is_alone, awaited)
        outcome.deleted += landed.expire(oldest.state.source if oldest else {})
    except CommitConflictError:
        outcome.note = "; a run was writing it, so the rest waits for the next time"
