"""What `maintain` does to one table: it compacts the files, deletes those that nothing needs, and expires the log."""

import shutil
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pipetree_assets.config.model import Table
from pipetree_assets.storage import LocalLocation
from pipetree_assets.table.log.delta_log import RECENT_COMMITS, DeltaLog
from pipetree_assets.table.snapshot import Snapshot
from pipetree_assets.table.state.model import new_token
from pipetree_assets.table.upkeep.log_expiry import expire_log, log_retention
from pipetree_assets.table.upkeep.old_days import convert_old_days
from pipetree_assets.table.upkeep.vacuum import DAY, Vacuum, is_disk_full
from pipetree_assets.table.warehouse import RUN_LOG, Warehouse

if TYPE_CHECKING:
    from pipetree_assets.engine.base import Engine

_MOST_ROOM_ASKED, _ROOM_FOR_A_COMMIT = 256 << 20, 64 << 10


@dataclass(frozen=True)
class Maintenance:
    """Each step raises `CommitConflictError` if the table is written meanwhile."""

    warehouse: Warehouse
    fqn: str
    # None for a quarantine table and the run log.
    declared: Table | None

    def open(self) -> Snapshot | None:
        """The run log has no state, and so no snapshot. A table whose state is lost raises, and is left as it is."""
        if self.fqn == RUN_LOG:
            return None
        is_here = self.declared and self.warehouse.stored_name(self.declared) == self.fqn
        return self.warehouse.open(self.declared if self.declared and is_here else self.fqn)

    def compact(self, start_engine: Callable[[], "Engine"]) -> int | None:
        """Counts the files that it rewrote. Gives None if the disk is full, which the vacuum may yet mend."""
        from pipetree_assets.table.upkeep.compaction import compact
        from pipetree_assets.table.workspace import Workspace

        table = self.open()
        log = self._log_of(table)
        log.require_writable()
        if not _has_room_to_compact(log):
            return None
        staging = self.warehouse.staging_folder(self.fqn) / f"v{log.version + 1}-{new_token()}"
        try:
            if table and convert_old_days(table):
                log = self._log_of(table := self.open())
            return compact(Workspace(start_engine, staging), log, table)
        except Exception as error:
            if is_disk_full(error):
                return None
            raise
        finally:
            staging.delete()

    def vacuum(
        self, table: Snapshot | None, retain_days: float, is_alone: bool, awaited: Collection[int]
    ) -> tuple[int, int]:
        """Counts the files that it deleted beside the log, and in it. `Vacuum` explains the arguments."""
        log = self._log_of(table)
        vacuum = Vacuum(log, retain_days, is_alone, awaited)
        deleted = vacuum.run(table, self.warehouse.staging_folder(self.fqn))
        # A table's entries since its last run tell whether another program has changed it.
        needed_from = table.state.version if table else log.version - RECENT_COMMITS
        seconds = max(retain_days * DAY, log_retention(log) if table else 0)
        return deleted, expire_log(log, seconds, min(needed_from, vacuum.oldest_whole_version))

    def _log_of(self, table: Snapshot | None) -> DeltaLog:
        return table.log if table else DeltaLog(self.warehouse.location(self.fqn))


def _has_room_to_compact(log: DeltaLog) -> bool:
    """A compaction that filled the disk would make other writers fail too."""
    if not (isinstance(log.location, LocalLocation) and log.files):
        return True
    needed = min(2 * sum(file.size for file in log.files), _MOST_ROOM_ASKED) + _ROOM_FOR_A_COMMIT
    return shutil.disk_usage(log.location.path).free >= needed
