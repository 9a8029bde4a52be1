"""Deletes the data, state and staging files that no retained version refers to.

Delta's own vacuum knows nothing of state, and with a short retention it deletes what a run is about to commit. Ours
commits an empty version between listing and deleting. A write that had made one of those files was aiming at that very
version, so it conflicts and starts again. No lock is needed for that.
"""

import errno
import os
import re
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from pipetree_assets.caching import cached_property
from pipetree_assets.storage import FileInfo, LocalLocation, Location
from pipetree_assets.table.files.change_records import named_record
from pipetree_assets.table.log.data_files import logged_file, unlisted
from pipetree_assets.table.log.delta_log import DeltaLog
from pipetree_assets.table.log.our_keys import OLDEST_WHOLE, STATE, VACUUM
from pipetree_assets.table.published.saved import SavedVersion, save_versions, saved_file_name, saved_versions
from pipetree_assets.table.snapshot import Snapshot
from pipetree_assets.table.state.migrations import read_state
from pipetree_assets.table.state.reading import state_number
from pipetree_assets.table.transaction import Transaction
from pipetree_assets.table.upkeep.retention import Needed

DAY = 24 * 3600
_MEANT_FOR = re.compile(r"v(\d+)-[0-9a-f]+/")


@dataclass(frozen=True)
class Vacuum:
    table: Snapshot
    retain_days: float
    # We hold the table's lock, so what is not committed is most likely a killed run's.
    is_alone: bool
    # Versions whose changes a child has yet to take in. They are retained whatever their age.
    awaited: Collection[int] = ()
    # Versions before the newest so many count as old.
    most_versions: int | None = None
    needed: Needed = field(default_factory=Needed)

    @property
    def _log(self) -> DeltaLog:
        return self.table.log

    def run(self, staging: Location, beside: Sequence[tuple[Location, list[FileInfo]]] = ()) -> int:
        """Gives the number of files deleted. Raises `CommitConflictError` if the table was written meanwhile.

        `beside` has further folders, each with files that only a commit to this table could come to name.
        """
        garbage = [(staging, [file for file in staging.files() if self._is_abandoned(file)])]
        # What a killed first load left waits until there is a log to commit to.
        if self._log.delta:
            stored = [(self._log.location, self._data_files()), (self.table.state_folder, self._state_files())]
            stored += beside
            if any(files for _, files in stored) or self._changes_saved:
                return self._announce_and_delete(garbage + stored)
        return sum(delete_files(root, files) for root, files in garbage)

    def _announce_and_delete(self, garbage: list[tuple[Location, list[FileInfo]]]) -> int:
        is_announced = True
        try:
            self._announce()
        except OSError as error:
            # A full disk has no room for the commit until something is deleted. The lock keeps writers out meanwhile.
            if not (self.is_alone and is_disk_full(error)):
                raise
            is_announced = False
        deleted = sum(delete_files(root, files) for root, files in garbage)
        if not is_announced:
            self._announce()
        return deleted

    def _announce(self) -> None:
        with Transaction(self.table, VACUUM) as start:
            start.record({OLDEST_WHOLE: self.oldest_whole_version})
            if self._changes_saved:
                save_versions(start, self.table, self._to_save)
            start.commit()

    @cached_property
    def _to_save(self) -> list[SavedVersion]:
        return self.needed.to_save(self.table, self.oldest_whole_version)

    @cached_property
    def _changes_saved(self) -> bool:
        return {saved.version for saved in self._to_save} != saved_versions(self.table).keys()

    @property
    def oldest_whole_version(self) -> int:
        return min(self._retained_changes, default=self._log.version + 1) - 1

    def _data_files(self) -> list[FileInfo]:
        kept = [*self._log.files, *(file for saved in self._to_save for file in saved.files)]
        for version in self._retained_changes:
            if (removals := self._log.actions(version, "remove")) is None:
                return []
            kept += [logged_file(self._log.location, removal) for removal in removals]
        unused = unlisted((file for file in self._log.location.files() if not _is_deltas(file)), kept)
        # A file that isn't in one of our folders may be another program's, written under no lock of ours.
        oldest = time.time() - max(self.retain_days * DAY, 0 if self.is_alone else DAY)
        return [f for f in unused if (self._is_abandoned(f) if _MEANT_FOR.match(f.path) else f.modified < oldest)]

    def _state_files(self) -> list[FileInfo]:
        table, changes = self.table, self._retained_changes
        if table.state_number is None:
            return []
        numbers = {table.state_number, *((self._log.commit_info(version) or {}).get(STATE) for version in changes)}
        numbers.update(table.restored_states)
        if changes and min(changes) > 0:
            if self._log.commit_info(min(changes)) is None:
                return []
            oldest = DeltaLog(self._log.location, self.oldest_whole_version)
            numbers.add(state_number(oldest, table.state_folder))
        files = {file.path: file for file in table.state_folder.files() if not file.path.startswith("hints/")}
        files.pop(saved_file_name(table) or "", None)
        for number in numbers:
            if file := files.pop(f"{number}.json", None):
                for path in read_state(file.location, self._log).side_files:
                    files.pop(path, None)
        for version in changes:
            went, came = named_record(self._log.commit_info(version) or {}, table.state_folder)
            for recorded in (*went, *came):
                files.pop(recorded.path, None)
        return [file for file in files.values() if self._is_abandoned(file)]

    @cached_property
    def _retained_changes(self) -> list[int]:
        """Lists the versions made within the retention. An expired entry is among them, as its age is unknown."""
        versions, published = [], min(self.needed.with_log, default=self._log.version)
        for version in range(self._log.version, -1, -1):
            info = self._log.commit_info(version)
            is_old = info and info.get("timestamp", float("inf")) / 1000 <= time.time() - self.retain_days * DAY
            is_surplus = self.most_versions is not None and version <= self._log.version - self.most_versions
            if (is_old or is_surplus) and version not in self.awaited and version <= published:
                break
            versions.append(version)
            if info is None:
                break
        return versions

    def _is_abandoned(self, file: FileInfo) -> bool:
        """Says whether no write that is still running is likely to want this file."""
        if self.is_alone or is_stale(file):
            return True
        if meant_for := _MEANT_FOR.match(file.path):
            return int(meant_for[1]) <= self._log.version
        return file.path.endswith(".json") and read_state(file.location, self._log).version <= self._log.version


def is_disk_full(error: Exception) -> bool:
    """The engines and deltalake report a full disk only in words."""
    return any(os.strerror(code) in str(error) for code in (errno.ENOSPC, errno.EDQUOT))


def is_stale(file: FileInfo) -> bool:
    """Says whether the file is older than any write that we wait for."""
    return file.modified < time.time() - DAY


def _is_deltas(file: FileInfo) -> bool:
    top = file.path.partition("/")[0]
    return top.startswith(("_", ".")) and "=" not in top and not file.path.endswith(".tmp")


def delete_files(root: Location, files: list[FileInfo]) -> int:
    for file in files:
        file.location.delete()
    if isinstance(root, LocalLocation):
        folders = {
            folder for file in files for folder in (root.path / file.path).parents if root.path in folder.parents
        }
        for folder in sorted(folders, reverse=True):
            with suppress(OSError):
                folder.rmdir()
    return len(files)
