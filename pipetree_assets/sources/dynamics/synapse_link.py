"""The synapse_link system: a Dataverse export in any of its four layouts."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date

import pyarrow as pa

from pipetree_assets.config.pipeline import System
from pipetree_assets.errors import SourceError, TransientError, did_you_mean
from pipetree_assets.sources.base import Extract, Reader, ReadRequest, Survey
from pipetree_assets.sources.delta import DeltaReader
from pipetree_assets.sources.dynamics.dataverse import find_entity, rank_deletes, stage_parts, unknown_entity
from pipetree_assets.sources.dynamics.export import csv_files, export_reader, subfolder
from pipetree_assets.sources.dynamics.incremental_folders import IncrementalFolders, folder_time
from pipetree_assets.sources.dynamics.rows import Part
from pipetree_assets.sources.files.listing import fingerprint, unchanged
from pipetree_assets.sources.files.options import FileOptions
from pipetree_assets.storage import Location


def synapse_link_reader(request: ReadRequest) -> Reader:
    return export_reader(request, _find_layout)


def _find_layout(request: ReadRequest, root: Location, options: FileOptions) -> Reader:
    name = request.source.object
    folders = root.children()[0]
    if "deltalake" in folders:
        # The CSV files beside it are only staged for conversion, and get removed.
        if table := subfolder(root / "deltalake", f"{name}_partitioned", name):
            return _DeltaExport(request, table)
        known = [folder.removesuffix("_partitioned") for folder in (root / "deltalake").children()[0]]
        raise SourceError(f"{root / 'deltalake'} has no table `{name}` yet.{did_you_mean(name, known)}")
    if any(map(folder_time, folders)) or (root / "Changelog/changelog.info").info():
        return IncrementalFolders(request, root, options, folders)
    if "folder" in request.memory:
        raise SourceError(
            f"{root} no longer has incremental folders. Check `path`. If the link has changed, read it into a"
            f" new table, or {request.starting_over}."
        )
    return _TableFolder(request, root, options)


class _TableFolder(Reader):
    """Reads the layouts "in place" and "append only". All files are read whenever one has changed."""

    def __init__(self, request: ReadRequest, root: Location, options: FileOptions) -> None:
        super().__init__(request)
        self._root, self._options = root, options
        entity = find_entity(root, request.source.object)
        if entity is None:
            raise unknown_entity(root, request.source.object)
        self._entity = entity
        self._files = csv_files(subfolder(root, entity.name) or root / entity.name)

    def survey(self) -> Survey:
        settings = f"{self._options.model_dump_json(exclude_defaults=True)} {self._entity.initial_sync_done}"
        columns = " ".join(f"{field.name} {field.type}" for field in self._entity.schema)
        return Survey(fingerprint(self._files, f"{settings} {columns}"))

    def read(self, days: Sequence[date] | None = None) -> Extract:
        if not self._entity.initial_sync_done:
            problem = f"The link has not finished its first copy of `{self._entity.name}`"
            if self.request.table.merge.snapshot:
                raise SourceError(f"{problem}, so a missing row is no delete. Run again once it has.")
            self.request.note(f"{problem}; more rows will follow.")
        parts = [Part(file, self._entity.schema, appended=False) for file in self._files]
        try:
            with unchanged(self._files):
                return Extract(stage_parts(self.request, self._options, parts, [self._entity]))
        except SourceError as error:
            if find_entity(self._root, self._entity.name) != self._entity:
                raise TransientError(
                    f"The columns of `{self._entity.name}` changed while it was being read."
                ) from error
            raise


class _DeltaExport(DeltaReader):
    def __init__(self, request: ReadRequest, folder: Location) -> None:
        # Read through Spark, the rows would not pass `_finished`.
        system = System(request.system.name, "delta", {"path": folder.url})
        super().__init__(replace(request, system=system, locate=lambda path: folder, engine="embedded"))

    def _finished(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        return rank_deletes(rows)
