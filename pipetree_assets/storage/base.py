"""The interface that disks and object stores share."""

import shutil
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import BinaryIO

from pipetree_assets.storage.azure_tokens import Tokens


@dataclass(frozen=True)
class FileInfo:
    # From the folder that was listed, with `/` between the parts.
    path: str
    location: "Location"
    size: int
    # Seconds since the epoch.
    modified: float
    # Differs whenever the content may: size with modification and change time, or the ETag.
    stamp: str
    # When it was last written, moved or given other rights, where the store says so.
    changed: float = 0


class Location(ABC):
    """A file or folder that may or may not exist. Failures are `OSError`s or `TransientError`s."""

    # Set where the user's Azure credential signs in.
    tokens: Tokens | None = None

    @property
    @abstractmethod
    def url(self) -> str:
        """Returns an absolute path, or a URL that is not percent-encoded."""

    @property
    def storage_options(self) -> dict[str, str]:
        """`deltalake` needs these to reach the location. Ask anew for each use, as a token in them runs out."""
        return {}

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    def __str__(self) -> str:
        return self.url

    @abstractmethod
    def __truediv__(self, path: str) -> "Location": ...

    @abstractmethod
    def info(self) -> FileInfo | None:
        """Returns the file here; None for a folder or nothing."""

    @abstractmethod
    def files(self) -> list[FileInfo]:
        """Returns all files below this folder, at any depth, in path order; none if it does not exist."""

    @abstractmethod
    def children(self) -> tuple[list[str], list[FileInfo]]:
        """Returns the names of the folders, and the files, directly in this folder, each in name order."""

    @abstractmethod
    def open(self) -> BinaryIO:
        """Opens the file as a seekable stream."""

    @abstractmethod
    def writer(self) -> AbstractContextManager[BinaryIO]:
        """Returns a stream that becomes this file."""

    @abstractmethod
    def create(self, content: bytes) -> None:
        """Write the file whole and durably, or raise `FileExistsError`. Of two racing callers one wins.

        An object store can't tell callers with the very same content apart, so there both may.
        """

    @abstractmethod
    def sync(self) -> None:
        """Make what another program wrote below this folder survive a power cut."""

    def syncing(self) -> AbstractContextManager[None]:
        """Syncs now and then while another program writes, which leaves little for the `sync` after it."""
        return nullcontext()

    @abstractmethod
    def delete(self) -> None:
        """Remove the file, or the folder with all it holds, if there is one."""

    def read_bytes(self) -> bytes:
        with self.open() as stream:
            return stream.read()

    def clone(self, target: "Location") -> None:
        """Copies a file that never changes to another place in the same store, without reading it if possible."""
        self.copy(target)

    def copy(self, target: "Location") -> "Location":
        with self.open() as source, target.writer() as stream:
            shutil.copyfileobj(source, stream, 4 << 20)
        return target
