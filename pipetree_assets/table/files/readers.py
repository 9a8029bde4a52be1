"""Turns a scan into a frame, either through the engine's Delta reader or from the Parquet files themselves.

The Delta reader knows what files don't: their days and their deleted rows. But it can't be told which files to read.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import date

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from pipetree_assets.caching import cached_property
from pipetree_assets.engine.base import Engine, union
from pipetree_assets.engine.sql_text import is_on, quote
from pipetree_assets.storage import Location
from pipetree_assets.table.files.bounds import Bounds, bounds_by_footer
from pipetree_assets.table.files.damage import require_intact
from pipetree_assets.table.files.key_set import KeySet
from pipetree_assets.table.files.picking import Picking, without_deleted_rows
from pipetree_assets.table.files.projection import Projection
from pipetree_assets.table.log.data_files import DataFile
from pipetree_assets.table.schema.conversion import spark_schema
from pipetree_assets.table.schema.row_places import FILE, POSITION
from pipetree_assets.table.snapshot import Snapshot
from pipetree_assets.table.workspace import Workspace

_PLACE = (T.StructField(FILE, T.IntegerType()), T.StructField(POSITION, T.LongType()))


@dataclass(frozen=True)
class LogReader:
    """Reads a table's committed rows with the engine's Delta reader."""

    table: Snapshot
    schema: T.StructType
    engine: Engine
    session: SparkSession

    def rows(self, days: Collection[date] | None = None, *, is_open_only: bool = False) -> DataFrame:
        table, log = self.table, self.table.log
        rows = self.engine.read_delta(self.session, log.location, log.version)
        if days is not None and log.partition_by:
            kind = spark_schema(log.schema["fields"])[log.partition_by].dataType
            rows = rows.where(is_on(quote(log.partition_by), kind, days))
        # By this the engine skips the files of closed versions.
        rows = rows.where("_valid_to is null") if is_open_only else rows
        if table.base:
            return Projection.of_earlier(table.columns, self.schema, log.schema, None).select(rows)
        projection = Projection.of(table.columns, self.schema, None)
        has_just_these = projection.stored.names == [field["name"] for field in log.schema["fields"]]
        return projection.apply(rows) if has_just_these else projection.select(rows)


@dataclass(frozen=True)
class FileReader:
    """Reads these files of a table, or at least their rows that have these keys."""

    table: Snapshot
    schema: T.StructType
    files: Sequence[DataFile]
    keys: KeySet | None
    work: Workspace
    session: SparkSession

    def rows(self, days: Collection[date] | None = None) -> DataFrame:
        """Of a partitioned table, all stored rows on the files' days are read."""
        table, parts = self.table, []
        stored, files = table.stored_and_staged(self.files) if table.partition_by else ([], self.files)
        if stored:
            their_days = None if len(stored) == len(table.log.files) else {file.day for file in stored if file.day}
            parts.append(LogReader(table, self.schema, self.work.engine, self.session).rows(their_days))
        by_day = defaultdict[str | None, list[DataFile]](list)
        for file in files:
            by_day[file.partition_value].append(file)
        for day, its_files in by_day.items():
            plain = without_deleted_rows(self.work, its_files, self._projection.stored.names, self.keys)
            parts.append(self._read(plain, day=day))
        rows = union(parts) if parts else self._read([])
        if days is None or (column := table.partition_by) is None:
            return rows
        return rows.where(is_on(quote(column), self.schema[column].dataType, days))

    def copy_with_places(self, *, may_hold_open: bool, names: Collection[str] | None = None) -> list[Location]:
        """Copies the rows of the files that may hold open versions, or of the others, for `rows_with_places`.

        Columns that are not named will be NULL.
        """
        files = [(number, file) for number, file in enumerate(self.files) if file.may_hold_open == may_hold_open]
        sources = self._projection.sources
        stored = None if names is None else [field.name for name in names for field in sources.get(name, ())]
        return Picking(self.work, self.keys, stored).copy(files)

    def rows_with_places(self, copies: Sequence[Location]) -> DataFrame:
        """Gives each row with its `POSITION`, and as `FILE` its file's place in `files`."""
        return self._read(copies, _PLACE)

    def events(self, paths: Sequence[str]) -> DataFrame:
        """Reads files of the state folder that have the table's columns, but for those that hold none of the keys."""
        files = [self.table.state_folder / path for path in paths]
        if (keys := self.keys) is not None:
            files = [file for file in files if keys.within(bounds_by_footer(file, keys.columns))]
        # Events are never staged, so they have the committed table's names.
        return replace(self, table=self.table.base or self.table)._read(files)

    def event_files_with(self, column: str, values: Collection[int]) -> list[str]:
        """Names the event files whose footers allow one of these values in a column of whole numbers."""
        table, paths = self.table, self.table.state.event_files
        require_intact(table, [], paths)
        columns = pa.schema([(column, pa.int64())])
        bounds = {path: bounds_by_footer(table.state_folder / path, columns)[0] for path in paths}
        return [path for path in paths if any(bounds[path].overlaps(Bounds(value, value, False)) for value in values)]

    @cached_property
    def _projection(self) -> Projection:
        return Projection.of(self.table.columns, self.schema, self.table.partition_by)

    def _read(
        self, files: Sequence[Location], others: Sequence[T.StructField] = (), day: str | None = None
    ) -> DataFrame:
        schema = T.StructType([*self._projection.in_files(day), *others])
        stored = spark_schema(self.table.schema["fields"])
        rows = self.work.footers.read(self.work.engine, self.session, files, schema, stored)
        return self._projection.apply(rows, *(field.name for field in others), day=day)
