"""The engine and the staging folder that one attempt works with."""

from collections.abc import Callable, Iterator, Sequence

import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from pipetree_assets.caching import cached_property
from pipetree_assets.config.column_names import own_column
from pipetree_assets.engine.base import MOST_FOLDERS_AT_ONCE, Engine
from pipetree_assets.engine.footers import Footers
from pipetree_assets.engine.pyspark_private import nullable
from pipetree_assets.errors import TransientError
from pipetree_assets.storage import Location
from pipetree_assets.storage.parquet import write_parquet
from pipetree_assets.table.files.parquet_files import live_batches, opened
from pipetree_assets.table.log.data_files import DataFile, count_rows, describe
from pipetree_assets.table.state.model import new_token

_PART = own_column("part")
_BYTES_PER_OPEN_PART = 16 << 20


class Workspace:
    def __init__(self, start_engine: Callable[[], Engine], staging: Location) -> None:
        """The engine starts on first use, so a source that can't be read costs no start of Spark."""
        self._start_engine, self._staging = start_engine, staging
        self._batch_files: list[Location] = []
        self.footers = Footers(staging)

    @cached_property
    def engine(self) -> Engine:
        return self._start_engine()

    @cached_property
    def session(self) -> SparkSession:
        return self.engine.session

    def read(self, files: Sequence[Location], schema: StructType) -> DataFrame:
        return self.footers.read(self.engine, self.session, files, schema)

    def read_source(self, files: Sequence[Location], schema: StructType) -> DataFrame:
        """Reads Parquet files of any place, copying to the staging folder those that the engine can't reach."""
        reachable = [
            file if self.engine.reaches(file) else file.copy(self._staging / f"{new_token()}.parquet") for file in files
        ]
        self._batch_files += reachable
        return self.read(reachable, schema)

    def stage(self, frame: DataFrame) -> list[Location]:
        folder = self._staging / new_token()
        self.engine.write_parquet(frame, folder)
        return self._files_in(folder)

    def batches(self, frame: DataFrame) -> Iterator[pa.RecordBatch]:
        """Gives the rows through staged files, so that neither engine has to hold them all."""
        for file in self.stage(frame):
            with opened(file) as parquet:
                yield from live_batches(parquet, None)

    def stage_files(self, frame: DataFrame) -> list[DataFile]:
        """Stages the frame, and describes each file by its footer."""
        return _described(self.stage(frame))

    def materialize(self, *parts: DataFrame, schema: StructType | None = None) -> DataFrame:
        """Gives the rows as they are now. Without this, each use of a frame would compute it again.

        The parts have the same columns, and are computed one after the other. Their `schema` spares asking for it.
        """
        return self._materialized(parts, schema)[0]

    def materialize_and_count(self, frame: DataFrame, schema: StructType | None = None) -> tuple[DataFrame, int]:
        """The count comes from the files' footers, and so costs no query."""
        rows, files = self._materialized([frame], schema)
        return rows, count_rows(_described(files)) or 0

    def materialize_and_tally(self, parts: Sequence[DataFrame], *conditions: str) -> tuple[DataFrame, list[int]]:
        """Also counts the rows that meet each SQL condition. Each becomes a column, whose NULLs footers count."""
        flags = {own_column(f"meets{place}"): condition for place, condition in enumerate(conditions)}
        values = [f"if({condition}, true, null) as {flag}" for flag, condition in flags.items()]
        files = [file for part in parts for file in self.stage(part.selectExpr("*", *values))]
        schema = self.engine.written_schema(parts[0], files)
        filled = [file for file in _described(files) if file.rows]
        counts = [sum(file.rows - file.stats["nullCount"][flag] for file in filled) for flag in flags]
        return self.read(files, nullable(StructType([field for field in schema if field.name not in flags]))), counts

    def _materialized(self, parts: Sequence[DataFrame], schema: StructType | None) -> tuple[DataFrame, list[Location]]:
        files = [file for part in parts for file in self.stage(part)]
        return self.read(files, nullable(schema or self.engine.written_schema(parts[0], files))), files

    def materialize_arrow(self, rows: pa.Table, schema: StructType) -> DataFrame:
        """Gives a frame of rows from our own process, however many they are."""
        return self.read([self._write_arrow(rows)], schema)

    def stage_arrow(self, rows: pa.Table) -> list[DataFile]:
        return _described([self._write_arrow(rows)])

    def new_file(self) -> Location:
        """Names a file in the staging folder, which must be written and stay until the table is."""
        file = self._staging / f"{new_token()}.parquet"
        self._batch_files.append(file)
        return file

    def _write_arrow(self, rows: pa.Table) -> Location:
        write_parquet(file := self.new_file(), [rows], rows.schema)
        return file

    def in_slices(self, frame: DataFrame, rows: int, by: Sequence[str]) -> list[DataFrame]:
        """Splits the frame into parts that fit in memory. Rows equal in `by` are in one part.

        A window that reaches to its partition's end needs this, as the embedded engine can't spill its input.
        """
        count = min(-(-rows // self.engine.rows_at_once(len(frame.columns))), MOST_FOLDERS_AT_ONCE)
        if count <= 1:
            return [frame]
        number, groups = F.expr(f"pmod(hash({', '.join(by)}), {count})"), [frame]
        # Each part takes memory while it is being written, so many parts are made in two steps.
        if (group_count := -(-count // self.engine.files_at_once(_BYTES_PER_OPEN_PART))) > 1:
            groups = list(self.split(frame, number % group_count).values())
        return [part for group in groups for part in self.split(group, number).values()]

    def split(self, frame: DataFrame, number: Column) -> dict[int, DataFrame]:
        """Materializes the frame's rows in parts, by a number that each is given."""
        folder, schema = self._staging / new_token(), nullable(frame.schema)
        self.engine.write_parquet(frame.select("*", number.alias(_PART)), folder, partition_by=_PART)
        names = folder.children()[0]
        return {int(name.rpartition("=")[2]): self.read(self._files_in(folder / name), schema) for name in names}

    def largest_file(self) -> tuple[int, int]:
        """Gives the bytes and rows of the largest file that the batch has come in or been staged in."""
        found = max(filter(None, (file.info() for file in self._batch_files)), key=lambda f: f.size, default=None)
        if found is None or not found.size:
            return 0, 0
        with opened(found.location) as parquet:
            return found.size, parquet.metadata.num_rows

    def require_batch_files(self) -> None:
        """The embedded engine reads a file that has gone as an empty one."""
        if any(file.info() is None for file in self._batch_files + self.footers.copies):
            raise TransientError("A file of the batch was removed while the table was being built.")

    def _files_in(self, folder: Location) -> list[Location]:
        files = [file.location for file in folder.files() if file.path.endswith(".parquet")]
        self._batch_files += files
        return files


def _described(files: Sequence[Location]) -> list[DataFile]:
    return [describe(file.name, info) for file in files if (info := file.info())]
