"""Locations in an object store."""

import errno
import io
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Any, BinaryIO, cast

import obstore
from obstore.exceptions import AlreadyExistsError, BaseError
from obstore.store import from_url

from pipetree_assets.errors import TransientError, looks_transient
from pipetree_assets.storage.azure_tokens import Tokens
from pipetree_assets.storage.base import FileInfo, Location
from pipetree_assets.storage.credentials import signs_in, store_options

_READ_AHEAD = 4 << 20
_CONFLICT_PAUSES = (0.1, 0.4, 1.6)
_RETRIES = {"max_retries": 3, "retry_timeout": timedelta(seconds=30)}


@dataclass(frozen=True)
class RemoteLocation(Location):
    # Scheme and bucket, or scheme, container and account.
    root: str
    key: str
    options: dict[str, str] = field(repr=False, compare=False)
    store: Any = field(repr=False, compare=False)
    # Removes a file or a folder by its key, in a store where obstore can't.
    delete_path: Callable[[str], None] | None = field(default=None, repr=False, compare=False)
    tokens: Tokens | None = field(default=None, repr=False, compare=False)

    @staticmethod
    def from_url(url: str, given: Mapping[str, str], tokens: Tokens | None) -> "RemoteLocation":
        scheme, _, rest = url.partition("://")
        authority, _, key = rest.partition("/")
        root = f"{scheme.lower()}://{authority}"
        options = store_options(root, given, has_credential=tokens is not None)
        tokens = None if signs_in(options) else tokens
        settings: Any = {
            "config": {name: value for name, value in options.items() if name != "allow_http"},
            "client_options": {"allow_http": "allow_http" in options},
            "retry_config": _RETRIES,
        }
        if tokens:
            settings["credential_provider"] = tokens.for_obstore
        delete_path = None
        if root.lower().endswith(".fabric.microsoft.com") or "azure_use_fabric_endpoint" in options:
            from pipetree_assets.storage.onelake import OneLake

            delete_path = OneLake(root, options, tokens).delete
        with _translated(url):
            return RemoteLocation(root, key.strip("/"), options, from_url(root, **settings), delete_path, tokens)

    @property
    def url(self) -> str:
        return f"{self.root}/{self.key}".rstrip("/")

    @property
    def storage_options(self) -> dict[str, str]:
        return self.options | ({"azure_storage_token": self.tokens.current().token} if self.tokens else {})

    def __truediv__(self, path: str) -> "RemoteLocation":
        return replace(self, key=f"{self.key}/{path}".strip("/"))

    def info(self) -> FileInfo | None:
        if not self.key:
            return None
        try:
            with _translated(self.url):
                found = self._describe(self.store.head(self.key), self.key.rpartition("/")[0])
        except FileNotFoundError:
            return None
        # Azure's hierarchical namespace answers for a folder as for an empty file.
        return None if found.size == 0 and any(self.children()) else found

    def files(self) -> list[FileInfo]:
        with _translated(self.url):
            found = [
                self._describe(entry, self.key) for page in self.store.list(self.key, chunk_size=1000) for entry in page
            ]
        return sorted((file for file in found if file.path), key=lambda file: file.path)

    def children(self) -> tuple[list[str], list[FileInfo]]:
        with _translated(self.url):
            listing = self.store.list_with_delimiter(self.key)
        folders = sorted(prefix.rpartition("/")[2] for prefix in listing["common_prefixes"])
        files = (self._describe(entry, self.key) for entry in listing["objects"])
        return folders, sorted((file for file in files if file.path), key=lambda file: file.path)

    def open(self) -> BinaryIO:
        with _translated(self.url):
            return io.BufferedReader(_Ranges(self, self.store.head(self.key)), _READ_AHEAD)

    def read_bytes(self) -> bytes:
        with _translated(self.url):
            return bytes(self.store.get(self.key).bytes())

    @contextmanager
    def writer(self) -> Iterator[BinaryIO]:
        with _translated(self.url), obstore.open_writer(self.store, self.key) as upload:
            yield cast(BinaryIO, _Upload(upload))

    def create(self, content: bytes) -> None:
        """The client reports three things as "already exists", and only what is stored tells them apart.

        Another's content: a rival has won. Ours: the put was stored but answered with an error, and the client's retry
        met it. Nothing: S3 answered 409 as another put was under way, which means "try again".
        """
        for pause in (0, *_CONFLICT_PAUSES):
            time.sleep(pause)
            with suppress(FileExistsError), _translated(self.url):
                self.store.put(self.key, content, mode="create")
                return
            with suppress(FileNotFoundError):
                if self.read_bytes() != content:
                    raise FileExistsError(errno.EEXIST, "File exists", self.url)
                return
        raise TransientError(f"{self.url}: the store keeps reporting a conflict with another write.")

    def sync(self) -> None:
        """An object is durable once its upload has been answered."""

    def clone(self, target: Location) -> None:
        with _translated(self.url):
            self.store.copy(self.key, target.url.removeprefix(f"{self.root}/"))

    def delete(self) -> None:
        if self.delete_path:
            self.delete_path(self.key)
            return
        keys = [f"{self.key}/{file.path}" for file in self.files()] or ([self.key] if self.info() else [])
        with _translated(self.url):
            self.store.delete(keys)

    def _describe(self, entry: Mapping[str, Any], folder: str) -> FileInfo:
        modified = entry["last_modified"].timestamp()
        stamp = (entry["e_tag"] or f"{entry['size']}-{modified}").strip('"')
        path = entry["path"].removeprefix(folder).lstrip("/")
        return FileInfo(path, replace(self, key=entry["path"]), entry["size"], modified, stamp)


class _Ranges(io.RawIOBase):
    """Reads one version of an object by ranges."""

    def __init__(self, location: RemoteLocation, head: Mapping[str, Any]) -> None:
        self._location, self._size, self._etag, self._position = location, head["size"], head["e_tag"], 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        end = min(self._position + len(buffer), self._size)
        if end <= self._position:
            return 0
        wanted = {"range": (self._position, end), "if_match": self._etag}
        with _translated(self._location.url):
            content = memoryview(self._location.store.get(self._location.key, options=wanted).bytes())
        buffer[: len(content)] = content
        self._position += len(content)
        return len(content)


class _Upload(io.RawIOBase):
    def __init__(self, upload: Any) -> None:
        self._upload, self._written = upload, 0

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._written

    def write(self, content: Any) -> int:
        self._upload.write(bytes(content))
        self._written += len(content)
        return len(content)


@contextmanager
def _translated(url: str) -> Iterator[None]:
    try:
        yield
    except AlreadyExistsError:
        raise FileExistsError(errno.EEXIST, "File exists", url) from None
    except FileNotFoundError:
        raise FileNotFoundError(errno.ENOENT, "No such file, bucket or container", url) from None
    except BaseError as error:
        cause = " ".join(str(error).partition("\n\nDebug source")[0].split())
        cause = re.sub(r"(?<!<)\?[^\s)>]+", "", cause)  # A query may hold a SAS token.
        if refusal := re.search(r"status code: (40[13] \w+)", cause):
            raise OSError(f"{url}: {refusal[1]}. Check the credentials, and that they may use this place.") from None
        if looks_transient(cause) or "precondition" in cause.lower():
            raise TransientError(f"{url}: {cause}") from None
        raise OSError(f"{url}: {cause}") from None
