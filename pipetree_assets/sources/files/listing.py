"""The files that a `path` names, and what their paths say."""

import fnmatch
import hashlib
import re
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import date
from typing import TypeVar
from urllib.parse import unquote

from pipetree_assets.errors import SourceError, TransientError
from pipetree_assets.sources.base import ReadRequest
from pipetree_assets.storage import FileInfo, LocalLocation, Location

_WILDCARD = re.compile(r"(\{date\}|\{[^{}]*,[^{}]*\}|\*+|\?|\[!?[^\]]+\])")
_DAY = r"\d{4}-\d\d-\d\d|\d{8}"
# A file whose day is spelled otherwise must not be passed over in silence.
_ANY_DAY = _DAY + r"|(?:\d{4}[-_. ]\d\d?[-_. ]\d\d?|\d\d?[-_. ]\d\d?[-_. ](?:\d\d){1,2})(?!\d)"
_YEAR_FIRST = re.compile(r"(\d{4})(\d\d)(\d\d)|(\d{4})[-_. ](\d\d?)[-_. ](\d\d?)")
_ENDING = re.compile(r"((?:\.[A-Za-z0-9]+)*)$")
# Drafts, markers and lock files. A folder such as `_day=1` is data.
_VISIBLE = r"(?!\.|~\$|_[^/=]*(?:/|$)|[^/]*\.(?i:tmp)(?:/|$))"
_NO_VALUE = ("", "__HIVE_DEFAULT_PARTITION__")
_REQUESTS_AT_ONCE = 16
_QUIET_SECONDS = 1

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class ListedFile:
    # Its path starts below the last folder that `path` names without a wildcard.
    file: FileInfo
    # From `name=value` folders, and from `{date}`.
    columns: dict[str, str | None]
    # The day of the table's partition column, if the path names it, or that of a dated extract.
    day: date | None
    # How many of its first rows an earlier run took, if it is a landing file that has grown since.
    rows_read: int = 0


def find_files(request: ReadRequest, path: str, latest: bool = False) -> list[ListedFile]:
    """Lists the files in name order. With `latest`, it takes only the last file or folder that matches."""
    path = path.replace("{object}", request.source.object).rstrip("/") or "/"
    whole = request.locate(path)
    if file := whole.info():
        return [ListedFile(file, {}, None)]
    parts = path.split("/")
    fixed = next((place for place, part in enumerate(parts) if _WILDCARD.search(part)), len(parts))
    # A name such as `Exports [2026]` is no pattern if it exists.
    while fixed < len(parts) and "[" in parts[fixed] and any(request.locate("/".join(parts[: fixed + 1])).children()):
        fixed = next((place for place in range(fixed + 1, len(parts)) if _WILDCARD.search(parts[place])), len(parts))
    root = request.locate("/".join(parts[:fixed]) or ("/" if fixed else "."))
    exact, lenient = (_path_pattern(parts[fixed:] or ["*"], day) for day in (_DAY, _ANY_DAY))
    files = _candidates(root, parts[fixed:])
    _refuse_delta(root, (file.path for file in files))
    # Object stores can list a folder as an empty file.
    files = [file for file in files if file.size or "." in file.location.name]
    found = [(file, match) for file in files if (match := exact.fullmatch(file.path) or lenient.fullmatch(file.path))]
    if latest and found:
        last = max(found, key=lambda pair: _name_order(*pair))[1]["match"]
        found = [(file, match) for file, match in found if match["match"] == last]
    if request.table.merge.is_dated:
        return [_describe_extract(file, match) for file, match in found]
    column = None if request.table.partition_expr else request.table.partition_by
    return [_describe(file, match.groupdict().get("date"), column) for file, match in found]


def is_being_written(request: ReadRequest, file: FileInfo) -> bool:
    """An object store shows a file only once it is whole."""
    is_recent = abs(time.time() - file.modified) < _QUIET_SECONDS
    return request.waits_for_writers and isinstance(file.location, LocalLocation) and is_recent


def fingerprint(files: Iterable[FileInfo], settings: str) -> str:
    return digest(settings, *(f"{file.path}\0{file.stamp}" for file in files))


def digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="surrogateescape")).hexdigest()[:32]


def checksum(file: Location, size: int) -> int:
    """Returns the CRC of the file's first `size` bytes."""
    total = 0
    with file.open() as stream:
        while size and (content := stream.read(min(size, 1 << 20))):
            total, size = zlib.crc32(content, total), size - len(content)
    return total


def verify_unchanged(files: Sequence[FileInfo]) -> None:
    for file, now in zip(files, for_each(lambda place: place.info(), [file.location for file in files]), strict=True):
        if now is None or now.stamp != file.stamp:
            raise TransientError(f"{file.location} changed while it was being read.")


@contextmanager
def unchanged(files: Sequence[FileInfo]) -> Iterator[None]:
    """A file that is being rewritten also explains a failure to read it."""
    try:
        yield
    except (SourceError, OSError):
        verify_unchanged(files)
        raise
    verify_unchanged(files)


def for_each(ask: Callable[[Location], _Result], places: Sequence[Location]) -> list[_Result]:
    """Requests to an object store spend their time waiting, so several run at once."""
    if len(places) < 2 or isinstance(places[0], LocalLocation):
        return [ask(place) for place in places]
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        return list(pool.map(ask, places))


def _candidates(root: Location, parts: Sequence[str]) -> list[FileInfo]:
    """Lists only the folders that can hold a match."""
    folders, found = [""], []

    def places() -> list[Location]:
        return [root / folder.rstrip("/") if folder else root for folder in folders]

    for place, part in enumerate(parts):
        if part == "**":
            break
        wanted = re.compile(_name_pattern(part, _ANY_DAY).replace("?P<date>", "?:"))
        listings = list(zip(folders, for_each(lambda folder: folder.children(), places()), strict=True))
        folders = [f"{at}{name}/" for at, (names, _) in listings for name in names if wanted.fullmatch(name)]
        _refuse_delta(root, (f"{at}{name}/" for at, (names, _) in listings for name in names))
        if place == len(parts) - 1:
            found = [replace(file, path=at + file.path) for at, (_, files) in listings for file in files]
    for at, files in zip(folders, for_each(lambda folder: folder.files(), places()), strict=True):
        found += [replace(file, path=at + file.path) for file in files]
    return sorted(found, key=lambda file: file.path)


def _refuse_delta(root: Location, paths: Iterable[str]) -> None:
    for path in paths:
        if "/_delta_log/" in f"/{path}":
            table = f"{root}/{path}".partition("/_delta_log/")[0]
            raise SourceError(
                f"{table} is a Delta table, whose files include removed rows. Read it with `type: delta`."
            )


def _path_pattern(parts: Sequence[str], day: str) -> re.Pattern[str]:
    parts = [*parts, "*"] if parts[-1] == "**" else parts
    named = "".join(f"(?:{_VISIBLE}[^/]+/)*" if part == "**" else f"{_name_pattern(part, day)}/" for part in parts)
    first, group, rest = named.removesuffix("/").partition(f"(?P<date>{day})")
    named = first + group + rest.replace(f"(?P<date>{day})", f"(?:{day})")
    return re.compile(f"(?P<match>{named})(?:/{_VISIBLE}[^/]+)*")


def _name_pattern(part: str, day: str) -> str:
    def translate(wildcard: str) -> str:
        if wildcard == "{date}":
            return rf"(?<!\d)(?P<date>{day})"
        if wildcard[0] == "{":
            return f"(?:{'|'.join(map(re.escape, wildcard[1:-1].split(',')))})"
        return "[^/]*?" if wildcard[0] == "*" else f"(?!/){fnmatch.translate(wildcard)[:-2]}"

    stem, ending, *_ = _ENDING.split(part, maxsplit=1)
    pieces = _WILDCARD.split(stem)
    pattern = "".join(translate(piece) if place % 2 else re.escape(piece) for place, piece in enumerate(pieces))
    pattern += f"(?i:{re.escape(ending)})"
    return pattern if part.startswith(("_", ".")) else _VISIBLE + pattern


def _describe(file: FileInfo, dated: str | None, partition_by: str | None) -> ListedFile:
    pairs = (folder.partition("=") for folder in file.path.split("/")[:-1])
    columns = {
        unquote(name): None if value in _NO_VALUE else unquote(value) for name, sign, value in pairs if name and sign
    }
    if partition_by is None:
        return ListedFile(file, columns, None)
    name = next((name for name in columns if name.lower() == partition_by.lower()), partition_by)
    if name not in columns and dated is None:
        return ListedFile(file, columns, None)
    day = _day_in_path(file, columns.get(name, dated) or "", f"`{partition_by}`")
    return ListedFile(file, columns | {name: day.isoformat()}, day)


def _describe_extract(file: FileInfo, match: re.Match[str]) -> ListedFile:
    """The folder `day={date}` gives no column, which would change with every extract."""
    if not (written := match.groupdict().get("date")):
        return _describe(file, None, None)
    before, after = file.path[: match.start("date")], file.path[match.end("date") :]
    undated = before.rpartition("/")[0] + "/" + after.partition("/")[2]
    columns = _describe(replace(file, path=undated), None, None).columns
    return ListedFile(file, columns, _day_in_path(file, written, "`history: dated`"))


def _name_order(file: FileInfo, match: re.Match[str]) -> tuple[str, str]:
    """Days sort by the calendar, however each is spelled."""
    name = match["match"]
    if not match.groupdict().get("date"):
        return name, name
    day = _day_in_path(file, match["date"], "`pick: latest`")
    return name[: match.start("date")] + day.isoformat() + name[match.end("date") :], name


def _day_in_path(file: FileInfo, written: str, purpose: str) -> date:
    if spelled := _YEAR_FIRST.fullmatch(written):
        with suppress(ValueError):
            return date(*(int(number) for number in spelled.groups() if number))
    raise SourceError(
        f"{file.location}: `{written}` in the path is no day for {purpose}. "
        "Write the year first, as in 2026-03-01 or 20260301."
    )
