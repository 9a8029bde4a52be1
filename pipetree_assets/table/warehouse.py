"""Where things are in a warehouse."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from filelock import FileLock, Timeout

from pipetree_assets.config.model import Table
from pipetree_assets.errors import MissingFileError, WarehouseError
from pipetree_assets.storage import FileInfo, LocalLocation, Location
from pipetree_assets.table.erasing.hashes import Erasures
from pipetree_assets.table.log.delta_log import DeltaLog
from pipetree_assets.table.log.our_keys import RENAMED_TO
from pipetree_assets.table.log.recent_logs import RecentLogs
from pipetree_assets.table.snapshot import Snapshot

QUARANTINE = "__quarantine"
LOG_ENTRY = re.compile(r"(_delta_log/)?\d{20}\.json")


class Warehouse:
    def __init__(self, root: Location) -> None:
        self.root = root
        # No schema can have this name.
        self.dry_runs = root / "_meta/staging/_meta.dry_runs"
        self._recent_logs = RecentLogs()
        self.published_folder = root / "_meta/published"
        self.targets_folder = root / "_meta/targets"

    def location(self, fqn: str) -> Location:
        return self.root / _path(fqn)

    def state_folder(self, fqn: str) -> Location:
        return self.root / f"_meta/state/{_path(fqn)}"

    def staging_folder(self, fqn: str) -> Location:
        return self.root / f"_meta/staging/{_path(fqn)}"

    def receipts_folder(self, fqn: str) -> Location:
        return self.root / f"_meta/receipts/{_path(fqn)}"

    def erased_folder(self, fqn: str) -> Location:
        return self.root / f"_meta/erased/{_path(fqn)}"

    def erasures(self, fqn: str) -> Erasures:
        return Erasures(self.erased_folder(fqn))

    def side_folders(self, fqn: str) -> list[Location]:
        """These must stay with a table when it is renamed."""
        return [self.state_folder(fqn), self.receipts_folder(fqn), self.erased_folder(fqn)]

    def tables(self) -> list[str]:
        """Lists all that we have written here, declared or not, but for quarantine tables."""
        states = self.root / "_meta/state"
        names = (f"{schema}.{name}" for schema in states.children()[0] for name in (states / schema).children()[0])
        return sorted({name.removesuffix(QUARANTINE) for name in names})

    def stored_name(self, table: Table) -> str:
        """A renamed table is under its former name until a run moves it."""
        former = table.renamed_from
        return former if former and self.needs_move(former, table.fqn) else table.fqn

    def needs_move(self, old: str, new: str) -> bool:
        """Raises `WarehouseError` if both names have a table of their own."""
        if not self._log_entries(old):
            return False
        if self._log_entries(new) and self.renamed_to(old) != new:
            raise WarehouseError(
                f"{new} is renamed_from {old}, but the warehouse has both. To carry the history of {old} over, "
                f"run `pipetree drop {new}` first. To keep {new} as it is, remove renamed_from."
            )
        return True

    def renamed_to(self, fqn: str) -> str | None:
        """Gives the name that a move of the table has begun to."""
        first_action = self._log_entries(fqn)[-1].location.read_bytes().partition(b"\n")[0]
        name: str | None = json.loads(first_action).get("commitInfo", {}).get(RENAMED_TO)
        return name

    def open(self, table: Table | str, version: int | None = None, *, starting_over: bool = False) -> Snapshot:
        """This is the door to a table. A declared one is found and presented through its `renamed_from` keys.

        A bare name opens what is stored under it, as it is. With `starting_over`, a table whose state is lost opens
        as one that was never built.
        """
        if isinstance(table, str):
            return self._open(table, version, starting_over)
        return self._open(self.stored_name(table), version, starting_over, declared=table)

    def open_quarantine(self, owner: Snapshot, *, starting_over: bool = False) -> Snapshot:
        """Its columns have the names that they have in `owner` today, and its next write stores them so."""
        return self._open(owner.fqn + QUARANTINE, None, starting_over, owner=owner)

    def _open(
        self,
        fqn: str,
        version: int | None,
        starting_over: bool,
        declared: Table | None = None,
        owner: Snapshot | None = None,
    ) -> Snapshot:
        log = self._recent_logs.latest(self.location(fqn)) if version is None else DeltaLog(self.location(fqn), version)
        folder, erasures = self.state_folder(fqn), self.erasures(fqn)
        try:
            return Snapshot(fqn, log, folder, erasures, starting_over=starting_over, declared=declared, owner=owner)
        except MissingFileError:
            # Since the log was read, `maintain` may have committed a newer state and cleared this one away.
            if version is None and log.has_moved():
                return self._open(fqn, None, starting_over, declared, owner)
            raise

    def _log_entries(self, fqn: str) -> list[FileInfo]:
        """Delta itself can't open a table that is half moved."""
        return [file for file in (self.location(fqn) / "_delta_log").children()[1] if LOG_ENTRY.fullmatch(file.path)]

    @contextmanager
    def turn(self, fqn: str, while_waiting: Callable[[], None] = lambda: None) -> Iterator[bool]:
        """Lets writers on one disk queue rather than collide, and says if it could. Commits are safe without it."""
        if not isinstance(self.root, LocalLocation):
            yield False
            return
        lock = FileLock(self.root.path / "_meta" / "locks" / fqn, thread_local=False)
        while not lock.is_locked:
            while_waiting()
            with suppress(Timeout):
                lock.acquire(timeout=0.5)
        try:
            yield True
        finally:
            lock.release()


def _path(fqn: str) -> str:
    return fqn.replace(".", "/")
