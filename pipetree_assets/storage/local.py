"""Locations on a disk."""

import errno
import os
import shutil
import stat
import tempfile
import threading
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

from pipetree_assets.storage.base import FileInfo, Location
from pipetree_assets.storage.credentials import is_switched_on

_SYNC_SECONDS = 0.2
_SINGLE_WRITER = "PIPETREE_SINGLE_WRITER"
# How mounts of object stores, FAT and some network shares refuse a hard link.
_NO_LINKS = {errno.ENOSYS, errno.EOPNOTSUPP, errno.EPERM}


@dataclass(frozen=True)
class LocalLocation(Location):
    path: Path

    @property
    def url(self) -> str:
        return self.path.as_posix()

    @property
    def storage_options(self) -> dict[str, str]:
        return {"allow_unsafe_rename": "true"} if is_switched_on(_SINGLE_WRITER) else {}

    def __truediv__(self, path: str) -> "LocalLocation":
        return LocalLocation(self.path / path)

    def info(self) -> FileInfo | None:
        try:
            status = self.path.stat()
        except (FileNotFoundError, NotADirectoryError):
            return None
        if not stat.S_ISREG(status.st_mode):
            return None
        stamp = f"{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}"
        return FileInfo(self.path.name, self, status.st_size, status.st_mtime, stamp, status.st_ctime)

    def files(self) -> list[FileInfo]:
        folders, found = self.children()
        for folder in folders:
            found += [replace(file, path=f"{folder}/{file.path}") for file in (self / folder).files()]
        return sorted(found, key=lambda file: file.path)

    def children(self) -> tuple[list[str], list[FileInfo]]:
        try:
            with os.scandir(self.path) as scan:
                entries = sorted((entry.name, entry.is_dir()) for entry in scan)
        except (FileNotFoundError, NotADirectoryError):
            return [], []
        files = ((self / name).info() for name, is_folder in entries if not is_folder)
        return [name for name, is_folder in entries if is_folder], [file for file in files if file]

    def open(self) -> BinaryIO:
        return self.path.open("rb")

    def writer(self) -> BinaryIO:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        return self.path.open("wb")

    def create(self, content: bytes) -> None:
        draft = LocalLocation(self.path.with_name(f".{uuid.uuid4().hex}.tmp"))
        try:
            with draft.writer() as stream:
                stream.write(content)
                stream.flush()
                os.fsync(stream.fileno())
            _publish(draft.path, self.path)
        finally:
            draft.delete()
        _flush(self.path.parent)

    def sync(self) -> None:
        for folder, _, names in os.walk(self.path):
            for name in names:
                _flush(Path(folder, name))
            _flush(Path(folder))
        if self.path.is_dir():
            # A new folder's own name is in its parent.
            _flush(self.path.parent)

    @contextmanager
    def syncing(self) -> Iterator[None]:
        is_written = threading.Event()

        def keep_up() -> None:
            while not is_written.wait(_SYNC_SECONDS):
                # The engine renames each file that it has finished.
                with suppress(FileNotFoundError):
                    self.sync()

        with ThreadPoolExecutor(1) as pool:
            synced = pool.submit(keep_up)
            try:
                yield
            finally:
                is_written.set()
        # Linux reports a failed write to one fsync only.
        synced.result()

    def clone(self, target: Location) -> None:
        target.delete()
        Path(target.url).parent.mkdir(parents=True, exist_ok=True)
        try:
            os.link(self.path, target.url)
        except OSError as error:
            if error.errno not in {*_NO_LINKS, errno.EXDEV}:
                raise
            self.copy(target)

    def delete(self) -> None:
        if self.path.is_dir():
            shutil.rmtree(self.path, ignore_errors=True)
        elif self.path.exists():
            self.path.unlink(missing_ok=True)


def _publish(draft: Path, path: Path) -> None:
    try:
        # Unlike a rename, a link refuses to replace a file that is there.
        os.link(draft, path)
    except OSError as error:
        if error.errno not in _NO_LINKS:
            raise
        if not is_switched_on(_SINGLE_WRITER):
            raise OSError(
                f"The file system of {path.parent} has no hard links ({error.strerror}), so two machines could "
                "overwrite each other's commits. Give the warehouse as an abfss:// or s3:// URL. "
                f"If only one machine at a time writes it, set {_SINGLE_WRITER}=1."
            ) from None
        from filelock import FileLock

        with FileLock(Path(tempfile.gettempdir(), f"pipetree-rename-{os.getuid()}.lock")):
            if path.exists():
                raise FileExistsError(errno.EEXIST, "File exists", str(path)) from None
            draft.rename(path)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
