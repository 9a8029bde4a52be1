"""Compacts and vacuums the selected tables, their quarantine tables and the run log."""

import math
import shutil
from dataclasses import dataclass

from pipetree_assets.config.model import Table
from pipetree_assets.errors import CommitConflictError, UsageError
from pipetree_assets.graph.dependencies import Graph
from pipetree_assets.logic.platform import Platform
from pipetree_assets.pipeline.refresh.lag import children_behind
from pipetree_assets.report.digest import one_line
from pipetree_assets.report.failures import describe
from pipetree_assets.storage import LocalLocation
from pipetree_assets.table.log.delta_log import RECENT_COMMITS, DeltaLog
from pipetree_assets.table.upkeep.compaction import compact_events, compact_rows
from pipetree_assets.table.upkeep.log_expiry import expire_log, log_retention
from pipetree_assets.table.upkeep.moving import heir_of
from pipetree_assets.table.upkeep.old_days import convert_old_days
from pipetree_assets.table.upkeep.vacuum import DAY, Vacuum, is_disk_full, is_stale
from pipetree_assets.table.warehouse import QUARANTINE, RUN_LOG

_MOST_ROOM_ASKED, _ROOM_FOR_A_COMMIT = 256 << 20, 64 << 10
_STILL_FULL = "The disk is full. Lower --retain-days, or delete something else on it."


@dataclass
class Maintained:
    fqn: str
    compacted: int = 0
    deleted: int = 0
    expired: int = 0
    note: str = ""
    error: str | None = None

    def __str__(self) -> str:
        done = f"{self.compacted} file(s) compacted, {self.deleted} deleted" if self.compacted or self.deleted else ""
        done = "; ".join(filter(None, [done, f"{self.expired} file(s) of the log expired" * bool(self.expired)]))
        return f"{self.fqn:<30} " + (f"failed: {self.error}" if self.error else (done or "nothing to do") + self.note)


def maintain(graph: Graph, platform: Platform, selected: list[str], retain_days: float) -> list[Maintained]:
    if not (math.isfinite(retain_days) and retain_days >= 0):
        raise UsageError(f"retain_days is a number from 0 up, not {retain_days}.")
    warehouse = platform.warehouse
    if not any(warehouse.root.children()):
        return []
    outcomes = []
    for owner in [*selected, RUN_LOG]:
        for fqn in (owner, owner + QUARANTINE):
            outcome = Maintained(fqn)
            try:
                if any(warehouse.location(fqn).children()) or any(warehouse.staging_folder(fqn).children()):
                    outcomes.append(outcome)
                    with warehouse.turn(owner) as is_alone, platform.classifying_errors():
                        _maintain(graph, platform, owner, outcome, retain_days, is_alone)
            except Exception as error:
                message = _STILL_FULL if is_disk_full(error) else describe(error, platform.redact).message
                outcome.error = one_line(message)
    for fqn in sorted(set(warehouse.tables()) - graph.pipeline.tables.keys()):
        heir = heir_of(fqn, graph.pipeline.tables.values())
        fate = f"the next run renames it to {heir}" if heir else f"`pipetree drop {fqn}` removes it"
        state = "it is now a view" if fqn in graph.pipeline.views else "the file does not declare it"
        outcomes.append(Maintained(fqn, note=f": {state}; {fate}"))
    for folder in (warehouse.dry_runs / name for name in warehouse.dry_runs.children()[0]):
        if (files := folder.files()) and all(map(is_stale, files)):
            folder.delete()
    return outcomes


def _maintain(
    graph: Graph, platform: Platform, name: str, outcome: Maintained, retain_days: float, is_alone: bool
) -> None:
    """`name` is the table's own, or that of the one whose quarantine it is."""
    warehouse, fqn, owner = platform.warehouse, outcome.fqn, graph.pipeline.tables.get(name)
    has_state = fqn != RUN_LOG
    # A table whose state is lost is left as it is, for whoever mends it.
    log = warehouse.open(fqn).log if has_state else DeltaLog(warehouse.location(fqn))
    log.require_writable()
    try:
        has_compacted = _has_room_to_compact(log) and _compact(platform, owner, log, outcome)
        outcome.note = "" if has_compacted else "; the disk has no room to compact it, so run this again once it has"
        table = warehouse.open(fqn) if has_state else None
        log = table.log if table else DeltaLog(log.location)
        behind = children_behind(graph, warehouse, table) if table else {}
        if behind:
            outcome.note += f"; its changes are kept until they are taken in by {', '.join(behind)}"
        vacuum = Vacuum(log, retain_days, is_alone, max(behind.values(), key=len, default=()))
        outcome.deleted = vacuum.run(table, warehouse.staging_folder(fqn))
    except CommitConflictError:
        outcome.note = "; a run was writing it, so the rest waits for the next time"
        return
    # A table's entries since its last run tell whether another program has changed it.
    needed_from = table.state.version if table else log.version - RECENT_COMMITS
    seconds = max(retain_days * DAY, log_retention(log) if table else 0)
    outcome.expired = expire_log(log, seconds, min(needed_from, vacuum.oldest_whole_version))


def _has_room_to_compact(log: DeltaLog) -> bool:
    """deltalake panics if the disk fills up under it."""
    if not (isinstance(log.location, LocalLocation) and log.files):
        return True
    needed = min(2 * sum(file.size for file in log.files), _MOST_ROOM_ASKED) + _ROOM_FOR_A_COMMIT
    return shutil.disk_usage(log.location.path).free >= needed


def _compact(platform: Platform, owner: Table | None, log: DeltaLog, outcome: Maintained) -> bool:
    """False if the disk is full, which must not keep the vacuum from freeing it."""
    try:
        is_pii = platform.warehouse.erasures(owner.fqn).with_former_pii(owner).is_pii if owner else lambda column: False
        if outcome.fqn != RUN_LOG and convert_old_days(platform.warehouse.open(outcome.fqn), owner):
            log = DeltaLog(log.location)
        if owner and owner.fqn == outcome.fqn and log.files:
            outcome.compacted += _tidy(platform, owner)
        else:
            outcome.compacted += compact_rows(log, is_pii)
        outcome.compacted += compact_events(platform.warehouse.open(outcome.fqn)) if outcome.fqn != RUN_LOG else 0
    except Exception as error:
        if is_disk_full(error):
            return False
        raise
    return True


def _tidy(platform: Platform, table: Table) -> int:
    """A table with an order is cut by it. The files of any other are only joined, which takes no engine."""
    from pipetree_assets.merge.writing.clustering import order_of, tidy
    from pipetree_assets.table.workspace import Workspace

    stored = platform.warehouse.open(table)
    if stored.columns.renames:
        # The next run writes all files again.
        return 0
    staging = platform.warehouse.staging_folder(table.fqn) / stored.new_folder_name()
    try:
        rewritten = tidy(Workspace(lambda: platform.engine, staging), table, stored)
    finally:
        staging.delete()
    if order_of(table, stored).fields:
        return rewritten
    return rewritten + compact_rows(DeltaLog(stored.log.location), table.is_pii)
