"""What `maintain` does to one table: it compacts the files, deletes those that nothing needs, and expires the log."""

import shutil
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pipetree_assets.config.model import Table
from pipetree_assets.errors import WarehouseError
from pipetree_assets.storage import LocalLocation
from pipetree_assets.table.log.delta_log import RECENT_COMMITS
from pipetree_assets.table.snapshot import RUN_LOG, Snapshot
from pipetree_assets.table.upkeep.log_expiry import expire_log, log_retention, sets_log_retention
from pipetree_assets.table.upkeep.old_days import convert_old_days
from pipetree_assets.table.upkeep.retention import Needed, needed_versions, publish_compaction, unneeded_states
from pipetree_assets.table.upkeep.vacuum import DAY, Vacuum, is_disk_full
from pipetree_assets.table.warehouse import QUARANTINE, Warehouse

if TYPE_CHECKING:
    from pipetree_assets.engine.base import Engine

_MOST_ROOM_ASKED, _ROOM_FOR_A_COMMIT = 256 << 20, 64 << 10


@dataclass(frozen=True)
class Policy:
    retain_days: float
    # Of the versions of those days, at most so many are retained, and the log expires with them.
    retain_versions: int | None = None
    # The compaction leaves large files as they are, even those with deletion vectors, and so is quick.
    small_files_only: bool = False
    vacuums: bool = True


@dataclass(frozen=True)
class Maintenance:
    """Each step raises `CommitConflictError` if the table is written meanwhile."""

    warehouse: Warehouse
    fqn: str
    # None for a quarantine table and the run log.
    declared: Table | None
    policy: Policy

    def open(self) -> Snapshot:
        """A table whose state is lost raises, and is left as it is."""
        is_here = self.declared and self.warehouse.stored_name(self.declared) == self.fqn
        return self.warehouse.open(self.declared if self.declared and is_here else self.fqn)

    def compact(self, start_engine: Callable[[], "Engine"]) -> int | None:
        """Counts the files that it rewrote. Gives None if the disk is full, which the vacuum may yet mend."""
        from pipetree_assets.table.upkeep.compaction import compact
        from pipetree_assets.table.upkeep.old_rounds import forget_old_rounds
        from pipetree_assets.table.workspace import Workspace

        table = self.open()
        table.require_writable()
        if self.fqn == RUN_LOG and self.policy.vacuums and self.policy.retain_versions:
            forget_old_rounds(table, self.policy.retain_versions)
            table = self.open()
        if not _has_room_to_compact(table):
            return None
        staging = self.warehouse.staging_folder(self.fqn) / table.new_folder_name()
        try:
            table = self.open() if convert_old_days(table) else table
            return compact(Workspace(start_engine, staging), table, small_files_only=self.policy.small_files_only)
        except Exception as error:
            if is_disk_full(error):
                return None
            raise
        finally:
            staging.delete()

    def oldest_retained(self, table: Snapshot, awaited: Collection[int]) -> Snapshot | None:
        """Gives the version that a rollback can still reach after the vacuum. None if it can undo the first load."""
        vacuum = Vacuum(table, self.policy.retain_days, False, awaited, self.policy.retain_versions)
        oldest = vacuum.oldest_whole_version
        for version in range(oldest, table.version + 1) if oldest >= 0 else ():
            # An erasure, or a vacuum with a shorter retention, may have removed it.
            with suppress(WarehouseError):
                if table.log.commit_info(version) is not None:
                    return self.warehouse.open(self.fqn, version)
        return None

    def vacuum(self, table: Snapshot, is_alone: bool, awaited: Collection[int]) -> tuple[int, int]:
        """Counts the files that it deleted beside the log, and in it. `Vacuum` explains the arguments."""
        log, is_run_log = table.log, self.fqn == RUN_LOG
        retain_days, most = self.policy.retain_days, self.policy.retain_versions
        vacuum = Vacuum(table, retain_days, is_alone, awaited, most, self._needed(table))
        states = unneeded_states(self.warehouse, table, retain_days, most) if is_run_log else []
        deleted = vacuum.run(self.warehouse.staging_folder(self.fqn), [(self.warehouse.published_folder, states)])
        # A table's entries since its last run tell whether another program has changed it.
        needed_from = log.version - RECENT_COMMITS if is_run_log else table.state.version
        seconds = max(retain_days * DAY, 0 if is_run_log else log_retention(log))
        if most is not None and log.version - vacuum.oldest_whole_version >= most and not sets_log_retention(log):
            seconds = 0
        return deleted, expire_log(log, seconds, min(needed_from, vacuum.oldest_whole_version))

    def _needed(self, table: Snapshot) -> Needed:
        if self.fqn == RUN_LOG or self.fqn.endswith(QUARANTINE) or not table.exists:
            return Needed()
        try:
            publish_compaction(self.warehouse, table)
        except OSError as error:
            # The vacuum then leaves the published files, and may yet make room.
            if not is_disk_full(error):
                raise
        keeps_past_states = self.policy.retain_versions is None
        return needed_versions(self.warehouse, table, self.policy.retain_days if keeps_past_states else None)


def _has_room_to_compact(table: Snapshot) -> bool:
    """A compaction that filled the disk would make other writers fail too."""
    if not (isinstance(table.location, LocalLocation) and table.files):
        return True
    needed = min(2 * sum(file.size for file in table.files), _MOST_ROOM_ASKED) + _ROOM_FOR_A_COMMIT
    return shutil.disk_usage(table.location.path).free >= needed
