"""Synapse Link's incremental folders. The table remembers the last one it has read: `{"folder": name}`."""

import re
from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime, timedelta

from pipetree_assets.caching import cached_property
from pipetree_assets.errors import SourceError, TransientError
from pipetree_assets.sources.base import Extract, Reader, ReadRequest, Survey
from pipetree_assets.sources.dynamics.dataverse import Entity, find_entity, stage_parts, unknown_entity
from pipetree_assets.sources.dynamics.export import csv_files
from pipetree_assets.sources.dynamics.metadata import read_document, understood
from pipetree_assets.sources.dynamics.rows import Part
from pipetree_assets.sources.files.listing import for_each, unchanged
from pipetree_assets.sources.files.options import FileOptions
from pipetree_assets.sources.files.storage_stream import refuse_snapshot
from pipetree_assets.storage import FileInfo, Location

_FOLDER = re.compile(r"(\d{4}-\d\d-\d\dT\d\d)[.:](\d\d)[.:](\d\d(?:\.\d+)?)Z")
# How long after the next folder has opened a folder may still get its `model.json`.
_PATIENCE = timedelta(hours=1)
# A table without changes moves its place on this often, so that a cleanup of old folders does not look like a gap.
_QUIET = timedelta(hours=6)


def folder_time(name: str) -> datetime | None:
    parts = _FOLDER.fullmatch(name)
    try:
        return datetime.fromisoformat(":".join(parts.groups())).replace(tzinfo=UTC) if parts else None
    except ValueError:
        return None


class IncrementalFolders(Reader):
    def __init__(self, request: ReadRequest, root: Location, options: FileOptions, folders: Iterable[str]) -> None:
        super().__init__(request)
        refuse_snapshot(request, "only the changes since the last run")
        self._root, self._options, self._name = root, options, request.source.object
        self._folders = sorted((time, name) for name in folders if (time := folder_time(name)))
        self._last_read: str | None = request.memory.get("folder")
        after = folder_time(self._last_read or "")
        self._has_gap = bool(after and self._folders and self._folders[0][0] > after)

    def survey(self) -> Survey:
        # The first run makes the table, even if it is empty.
        is_known = "folder" in self.request.memory and not any(files for _, files in self._unread)
        after, last = folder_time(self._last_read or ""), folder_time(self._unread[-1][0]) if self._unread else None
        return Survey(nothing_new=is_known and not (after and last and (last - after > _QUIET or self._has_gap)))

    def read(self, days: Sequence[date] | None = None) -> Extract:
        entities, parts = [], []
        for name, files in (folder for folder in self._unread if folder[1]):
            entities.append(find_entity(self._root / name, self._name) or self._stand_in(name))
            parts += [Part(file, entities[-1].schema, appended=True) for file in files]
        with unchanged([part.file for part in parts]):
            staged = stage_parts(self.request, self._options, parts, entities or [self._newest])
        return Extract(staged, {"folder": self._unread[-1][0] if self._unread else self._last_read}, is_once_only=True)

    @cached_property
    def _newest(self) -> Entity:
        places = [self._root, *(self._root / name for _, name in reversed(self._folders))]
        # The root's description is the newest; only an export without one is searched further.
        found = (
            find_entity(place, self._name)
            for place in places[: 1 if read_document(self._root / "model.json") else None]
        )
        if entity := next(filter(None, found), None):
            return entity
        raise unknown_entity(self._root, self._name)

    @cached_property
    def _unread(self) -> list[tuple[str, list[FileInfo]]]:
        """Returns the closed folders after the last one read, with the table's files in each."""
        after = folder_time(self._last_read or "")
        if self._has_gap and not self.request.full:
            raise SourceError(
                f"The folder {self._last_read}, which was read last, is gone, so later changes may be too. Restore the"
                " folders or resynchronise the link. To go on with the folders that are there, run with"
                f" `--run-mode full --select {self.request.table.fqn}`."
            )
        open_from = self._open_from()
        closed = [(time, name) for time, name in self._folders if time < open_from and not (after and time <= after)]
        table = self._newest.name
        listings = for_each(csv_files, [self._root / f"{name}/{table}" for _, name in closed])
        ends = [time for time, _ in closed[1:]] + [open_from] * bool(closed)
        unread = []
        for (_, name), end, files in zip(closed, ends, listings, strict=True):
            if datetime.now(UTC) - end < _PATIENCE and not read_document(self._root / f"{name}/model.json"):
                if files:
                    self.request.note(
                        f"The folder {name} has no model.json yet. It and later ones wait for the next run."
                    )
                break
            unread.append((name, files))
        return unread

    def _open_from(self) -> datetime:
        """Returns the time of the folder that is being written."""
        marker = self._root / "Changelog/changelog.info"
        if marker.info():
            with understood(marker):
                written = marker.read_bytes().decode("utf-8-sig").strip()
            if not written:
                raise TransientError(f"{marker} is empty; the export may be writing it.")
            if time := folder_time(written):
                return time
            raise SourceError(f"{marker} should name the folder being written, but holds `{written[:60]}`.")
        time, name = self._folders[-1]
        return time + timedelta(microseconds=bool(read_document(self._root / f"{name}/model.json")))

    def _stand_in(self, name: str) -> Entity:
        """Columns are only ever added at the end, so the newest description fits older files."""
        self.request.note(
            f"The folder {name} does not describe `{self._name}`; it was read with the newest model.json."
        )
        return self._newest
