"""Which files a table has read, and how far. In its memory: `{"files": {path: "<stamp>:<size>:<checksum>:<rows>"}}`.

Size and checksum are those of the content before its closing `]` and line breaks, which stays as it is when rows are
added to a CSV file, to JSON Lines or to a JSON array. Entries of the first releases are `<stamp>:<version>`.
"""

import zlib
from collections.abc import Iterable, Sequence
from typing import Any

from pipetree_assets.sources.base import ReadRequest
from pipetree_assets.sources.files.listing import checksum, digest, for_each
from pipetree_assets.storage import FileInfo, Location

_DIGEST_LENGTH = 12
_CLOSING = b" \t\r\n]"


class Ledger:
    def __init__(self, request: ReadRequest) -> None:
        # Files that have gone stay in it, so one that comes back is not read twice.
        self.entries: dict[str, str] = dict(request.memory.get("files", {}))

    def unread(self, files: Iterable[FileInfo]) -> list[FileInfo]:
        # An upload can show as an empty file before its content arrives.
        listed = {file.path: file for file in files if file.size}
        unread = [file for file in listed.values() if not self._has_read(file)]
        gone = self.entries.keys() - listed.keys() if unread else ()
        former = {(self.entries[path][:_DIGEST_LENGTH], path.rpartition("/")[2]): path for path in gone}
        for file in unread:
            # A wildcard in another place of `path` gives the same file a longer or shorter name.
            path = former.get((_stamp(file), file.location.name), "")
            if path and (path.endswith(f"/{file.path}") or file.path.endswith(f"/{path}")):
                self.entries[file.path] = self.entries[path]
        return [file for file in unread if not self.entries.get(file.path, "").startswith(_stamp(file))]

    def rows_read(self, file: FileInfo) -> int | None:
        """Returns how many of the file's first rows have been read, or None if it has been overwritten."""
        if file.path not in self.entries:
            return 0
        _, *known = self.entries[file.path].split(":")
        if len(known) < 3 or not known[2] or checksum(file.location, int(known[0])) != int(known[1]):
            return None
        with file.location.open() as stream:
            stream.seek(int(known[0]))
            # A compressed part starts with 0x1F. Anything else goes on with a last row that was not complete.
            starts_anew = stream.read(64).lstrip(b" \t]")[:1] in b"\r\n,{\x1f"
        return int(known[2]) if starts_anew else None

    def with_read(self, files: Sequence[FileInfo], rows: Sequence[int] = ()) -> dict[str, Any]:
        """Returns the memory to commit with these files' rows.

        With the number of `rows` in each, they can be read on.
        """
        contents = for_each(_content, [file.location for file in files])
        counts = list(map(str, rows)) or [""] * len(files)
        read = {f.path: f"{_stamp(f)}:{content}:{n}" for f, content, n in zip(files, contents, counts, strict=True)}
        return {"files": self.entries | read}

    def _has_read(self, file: FileInfo) -> bool:
        """`chmod`, a restored backup or a repeated upload changes the stamp of a file whose content is the same."""
        if file.path not in self.entries:
            return False
        stamp, _, known = self.entries[file.path].partition(":")
        if stamp != _stamp(file):
            if not (known.startswith(f"{_content(file.location)}:") if ":" in known else known == _version(file)):
                return False
            self.entries[file.path] = f"{_stamp(file)}:{known}"
        return True


def _stamp(file: FileInfo) -> str:
    return digest(file.stamp)[:_DIGEST_LENGTH]


def _content(file: Location) -> str:
    size, total, pending = 0, 0, b""
    with file.open() as stream:
        while piece := stream.read(1 << 20):
            body = (pending := pending + piece).rstrip(_CLOSING)
            size, total, pending = size + len(body), zlib.crc32(body, total), pending[len(body) :]
    return f"{size}:{total}"


def _version(file: FileInfo) -> str:
    return digest(f"{file.size} {file.modified!r} {checksum(file.location, file.size)}")[:_DIGEST_LENGTH]
