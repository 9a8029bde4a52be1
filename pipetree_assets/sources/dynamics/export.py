"""What both kinds of export share: a reader that first finds out which layout it has before it."""

from abc import abstractmethod
from collections.abc import Sequence
from datetime import date
from functools import cached_property

from pipetree_assets.sources.base import Extract, Reader, Survey
from pipetree_assets.sources.files.options import FileOptions
from pipetree_assets.sources.files.storage_stream import StorageStreamReader
from pipetree_assets.storage import FileInfo, Location


class ExportReader(Reader):
    @abstractmethod
    def _find_layout(self, root: Location, options: FileOptions) -> Reader: ...

    @cached_property
    def _layout(self) -> Reader:
        options = FileOptions.of(self.request)
        if options.format:
            return StorageStreamReader(self.request)
        root = self.request.locate(options.path.replace("{object}", self.request.source.object).rstrip("/"))
        return self._find_layout(root, options)

    def survey(self) -> Survey:
        return self._layout.survey()

    def read(self, days: Sequence[date] | None = None) -> Extract:
        return self._layout.read()


def subfolder(folder: Location, *names: str) -> Location | None:
    """The first of the named folders that exists, in any letter case."""
    found = {name.lower(): name for name in folder.children()[0]}
    return next((folder / found[name.lower()] for name in names if name.lower() in found), None)


def csv_files(folder: Location) -> list[FileInfo]:
    """Not those of subfolders: `Snapshot` holds the same rows again."""
    return [file for file in folder.children()[1] if file.path.lower().endswith(".csv") and file.path[0] != "."]
