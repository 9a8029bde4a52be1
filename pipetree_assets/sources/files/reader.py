"""The csv, json and parquet systems."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import date

from pipetree_assets.caching import cached_property
from pipetree_assets.errors import SourceError
from pipetree_assets.sources.base import Extract, ListedDay, Reader, ReadRequest, Survey
from pipetree_assets.sources.files.earlier_appends import appended_earlier
from pipetree_assets.sources.files.ledger import Ledger
from pipetree_assets.sources.files.listing import ListedFile, find_files, fingerprint, is_being_written, unchanged
from pipetree_assets.sources.files.options import FileOptions
from pipetree_assets.storage import FileInfo


class FileSourceReader(Reader):
    @cached_property
    def _options(self) -> FileOptions:
        return FileOptions.of(self.request)

    @cached_property
    def _files(self) -> list[ListedFile]:
        files = find_files(self.request, self._options.path, latest=self._options.pick == "latest")
        is_dated = self.request.table.merge.is_dated
        if is_dated and not all(match.day for match in files):
            raise SourceError(f"`history: dated` needs `{{date}}` in the `path` of `{self.request.system.name}`.")
        # All of a dated table's extracts may have expired.
        if not files and not (is_dated and self.request.stored_names and not self.request.init):
            raise SourceError(no_match(self.request, self._options.path))
        undated = [match for match in files if match.day is None]
        if undated and len(undated) < len(files):
            raise SourceError(
                f"{undated[0].file.location} is in no `{self.request.table.partition_by}=<day>` folder, as other"
                " files are. Move it into one, or narrow `path`."
            )
        return files

    @cached_property
    def _ledger(self) -> Ledger:
        return Ledger(self.request)

    @cached_property
    def _settings(self) -> str:
        return self._options.model_dump_json(exclude_defaults=True)

    @cached_property
    def _unrecorded(self) -> list[FileInfo]:
        """Returns the files that an `append` table holds, though its memory does not name them."""
        last = None if "written" in self.request.memory else self.request.last_append()
        return appended_earlier([match.file for match in self._files], self._settings, last) if last else []

    @cached_property
    def _new_files(self) -> list[ListedFile]:
        """An `append` table takes a file once, and again each time that it is written, even with the same rows."""
        if self.request.table.strategy.is_idempotent:
            return self._files
        written = self.request.memory.get("written", {})
        as_before = [match.file for match in self._files if written.get(match.file.path) == match.file.modified]
        taken = {file.path for file in [*as_before, *self._unrecorded]}
        taken -= {file.path for file in self._ledger.unread(as_before)}
        return [match for match in self._files if match.file.path not in taken]

    def survey(self) -> Survey:
        if any(is_being_written(self.request, match.file) for match in self._files):
            return Survey(nothing_new=True)
        days: dict[date, list[FileInfo]] = defaultdict(list)
        for match in self._files:
            if match.day:
                days[match.day].append(match.file)
        of_day = {day: fingerprint(days[day], self._settings) for day in sorted(days)}
        if self.request.table.merge.is_dated:
            of_day = {day: str(ListedDay.of(days[day], digest)) for day, digest in of_day.items()}
        listing = fingerprint((match.file for match in self._files), self._settings)
        return Survey(listing, of_day or None, nothing_new=bool(self._files) and not self._new_files)

    def read(self, days: Sequence[date] | None = None) -> Extract:
        from pipetree_assets.sources.files.contents import read_files

        wanted = set(days or ())
        files = [match for match in self._new_files if days is None or match.day in wanted]
        if self.request.table.merge.is_dated:
            # So that the staged rows of a few days lie together.
            files.sort(key=lambda match: match.day or date.min)
        extract = read_files(self.request, self._options, self.request.system.type, files)
        if self.request.table.strategy.is_idempotent:
            return extract
        with unchanged(read := [*self._unrecorded, *(match.file for match in files)]):
            written = self.request.memory.get("written", {}) | {file.path: file.modified for file in read}
            return replace(extract, memory={**extract.memory, **self._ledger.with_read(read), "written": written})


def no_match(request: ReadRequest, path: str) -> str:
    return (
        f"No file matches {request.locate(path.replace('{object}', request.source.object))}, the `path` of system"
        f" `{request.system.name}`. Names that start with `_` or `.`, or end in `.tmp`, are passed over."
    )
