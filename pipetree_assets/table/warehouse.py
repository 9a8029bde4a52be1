"""Where things are in a warehouse."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from filelock import FileLock, Timeout

from pipetree_assets.errors import MissingFileError
from pipetree_assets.storage import LocalLocation, Location
from pipetree_assets.table.erasures import Erasures
from pipetree_assets.table.log.delta_log import DeltaLog
from pipetree_assets.table.snapshot import Snapshot

RUN_LOG = "_meta.pipeline_run_log"
QUARANTINE = "__quarantine"


class Warehouse:
    def __init__(self, root: Location) -> None:
        self.root = root
        # No schema can have this name.
        self.dry_runs = root / "_meta/staging/_meta.dry_runs"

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
        """What must stay with a table when it is renamed."""
        return [self.state_folder(fqn), self.receipts_folder(fqn), self.erased_folder(fqn)]

    def tables(self) -> list[str]:
        """All that we have written here, declared or not, but for quarantine tables."""
        states = self.root / "_meta/state"
        names = (f"{schema}.{name}" for schema in states.children()[0] for name in (states / schema).children()[0])
        return sorted({name.removesuffix(QUARANTINE) for name in names})

    def open(self, fqn: str, version: int | None = None, *, starting_over: bool = False) -> Snapshot:
        """With `starting_over`, a table whose state is lost opens as one that was never built."""
        log, erasures = DeltaLog(self.location(fqn), version), self.erasures(fqn)
        try:
            return Snapshot(fqn, log, self.state_folder(fqn), erasures, starting_over=starting_over)
        except MissingFileError:
            # Since the log was read, `maintain` may have committed a newer state and cleared this one away.
            if version is None and log.has_moved():
                return self.open(fqn, starting_over=starting_over)
            raise

    @contextmanager
    def turn(self, fqn: str, while_waiting: Callable[[], None] = lambda: None) -> Iterator[bool]:
        """Lets writers on one disk queue rather than collide; says whether it could. Commits are safe without it."""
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
