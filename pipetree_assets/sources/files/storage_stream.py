"""The storage_stream system: each file of a landing folder is read once."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date

from pipetree_assets.caching import cached_property
from pipetree_assets.errors import SourceError
from pipetree_assets.sources.base import Extract, Reader, ReadRequest, Survey
from pipetree_assets.sources.files.ledger import Ledger
from pipetree_assets.sources.files.listing import ListedFile, find_files, is_being_written, unchanged
from pipetree_assets.sources.files.options import FileOptions
from pipetree_assets.sources.files.reader import no_match
from pipetree_assets.storage import FileInfo


class StorageStreamReader(Reader):
    def __init__(self, request: ReadRequest) -> None:
        super().__init__(request)
        self._options = FileOptions.of(request)
        self._ledger = Ledger(request)

    @cached_property
    def _new_files(self) -> list[ListedFile]:
        refuse_snapshot(self.request, "only the files that are new")
        found = find_files(self.request, self._options.path, latest=self._options.pick == "latest")
        if not found and not self._ledger.entries:
            self.request.note(f"{no_match(self.request, self._options.path)} The table was left alone.")
        unread = {file.path for file in self._ledger.unread(match.file for match in found)}
        return [m for m in found if m.file.path in unread and not is_being_written(self.request, m.file)]

    def survey(self) -> Survey:
        return Survey(nothing_new=not self._new_files)

    def read(self, days: Sequence[date] | None = None) -> Extract:
        from pipetree_assets.sources.files.contents import read_files

        if self._options.format is None:
            raise SourceError(f"System `{self.request.system.name}` needs `format`: csv, json or parquet.")
        files = [match.file for match in self._new_files]
        with unchanged(files):
            read_before = zip(self._new_files, self._rows_to_pass_over(files), strict=True)
            listed = [replace(match, rows_read=rows) for match, rows in read_before]
            extract = read_files(self.request, self._options, self._options.format, listed)
            memory = self._ledger.with_read(files, extract.rows_by_file)
        return replace(extract, memory={**extract.memory, **memory}, is_once_only=True)

    def _rows_to_pass_over(self, files: Sequence[FileInfo]) -> list[int]:
        strategy, read = self.request.table.strategy, list(map(self._ledger.rows_read, files))
        if overwritten := [file for file, rows in zip(files, read, strict=True) if rows is None]:
            named = f"{overwritten[0].path}" + f" and {len(overwritten) - 1} more" * (len(overwritten) > 1)
            if strategy == "append" and self._options.overwritten == "fail":
                raise SourceError(
                    f"Overwritten with other content since the last read: {named}. The table may have some of its rows."
                    " If all are new, give the file a new name, or set `overwritten: append` on the system."
                    " Else move the new ones to a file with a new name, and remove this one."
                )
            self.request.note(f"Overwritten since the last read, and read again: {named}.")
        # A `replace` table, or its day, is to hold the whole file.
        return [0 if strategy == "replace" else rows or 0 for rows in read]


def refuse_snapshot(request: ReadRequest, delivers: str) -> None:
    if request.table.merge.snapshot:
        raise SourceError(
            f"System `{request.system.name}` delivers {delivers}, so `snapshot: true` would delete every other key."
            " Remove `snapshot`, and mark deletes with `delete_when`."
        )
