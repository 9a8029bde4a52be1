"""What both kinds of export share."""

from collections.abc import Callable

from pipetree_assets.config.by_name import spellings
from pipetree_assets.sources.base import Reader, ReadRequest
from pipetree_assets.sources.files.options import FileOptions
from pipetree_assets.sources.files.storage_stream import StorageStreamReader
from pipetree_assets.storage import FileInfo, Location


def export_reader(request: ReadRequest, find_layout: Callable[[ReadRequest, Location, FileOptions], Reader]) -> Reader:
    """With `format`, the folder holds plain files. Otherwise `find_layout` gives the reader for the export's root."""
    options = FileOptions.of(request)
    if options.format:
        return StorageStreamReader(request)
    root = request.locate(options.path.replace("{object}", request.source.object).rstrip("/"))
    return find_layout(request, root, options)


def subfolder(folder: Location, *names: str) -> Location | None:
    """Returns the first of the named folders that exists, in any letter case."""
    found = spellings(folder.children()[0])
    return next((folder / found[name] for name in names if name in found), None)


def csv_files(folder: Location) -> list[FileInfo]:
    """Subfolders are left out, because `Snapshot` holds the same rows again."""
    return [file for file in folder.children()[1] if file.path.lower().endswith(".csv") and file.path[0] != "."]
