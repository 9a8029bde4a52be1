"""The engine and the staging folder that one attempt works with."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from pipetree_assets.config.column_names import own_column
from pipetree_assets.engine.base import MOST_FOLDERS_AT_ONCE, Engine
from pipetree_assets.engine.footers import Footers
from pipetree_assets.engine.pyspark_private import nullable
from pipetree_assets.errors import TransientError
from pipetree_assets.storage import Location
from pipetree_assets.storage.parquet import write_parquet
from pipetree_assets.table.files.key_set import KeySet
from pipetree_assets.table.files.parquet_files import opened
from pipetree_assets.table.files.picking import Picking
from pipetree_assets.table.log.data_files import DataFile, describe
from pipetree_assets.table.state import new_token

if TYPE_CHECKING:
    from pyroaring import BitMap64

_PART = own_column("part")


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
        """A source's Parquet files, copied to the staging folder if the engine can't reach them."""
        reachable = [
            file if self.engine.reaches(file) else file.copy(self._staging / f"{new_token()}.parquet") for file in files
        ]
        self._batch_files += reachable
        return self.read(reachable, schema)

    def stage(self, frame: DataFrame) -> list[Location]:
        folder = self._staging / new_token()
        self.engine.write_parquet(frame, folder)
        return self._files_in(folder)

    def stage_files(self, frame: DataFrame) -> list[DataFile]:
        """The same, with what their footers say."""
        return _described(self.stage(frame))

    def materialize(self, frame: DataFrame, schema: StructType | None = None) -> DataFrame:
        """The frame's rows as they are now. Without this, each use of a frame would compute it again."""
        return self.read(self.stage(frame), nullable(schema or frame.schema))

    def materialize_all(self, frames: Sequence[DataFrame]) -> DataFrame:
        """The rows of these frames, which have the same columns and are computed one after the other."""
        return self.read([file for frame in frames for file in self.stage(frame)], nullable(frames[0].schema))

    def materialize_arrow(self, rows: pa.Table, schema: StructType) -> DataFrame:
        """Rows from our own process, however many."""
        return self.read([self._write_arrow(rows)], schema)

    def stage_arrow(self, rows: pa.Table) -> list[DataFile]:
        return _described([self._write_arrow(rows)])

    def _write_arrow(self, rows: pa.Table) -> Location:
        file = self._staging / f"{new_token()}.parquet"
        write_parquet(file, [rows], rows.schema)
        self._batch_files.append(file)
        return file

    def in_slices(self, frame: DataFrame, rows: int, by: Sequence[str]) -> list[DataFrame]:
        """The frame in parts that fit in memory. Rows equal in `by` are in one part.

        For a window that reaches to its partition's end: the embedded engine holds all its input, and can't spill it.
        """
        count = min(-(-rows // self.engine.rows_at_once(len(frame.columns))), MOST_FOLDERS_AT_ONCE)
        if count <= 1:
            return [frame]
        return list(self.split(frame, F.expr(f"pmod(hash({', '.join(by)}), {count})")).values())

    def split(self, frame: DataFrame, number: Column) -> dict[int, DataFrame]:
        """Holds the frame's rows in parts, by a number that each is given."""
        folder, schema = self._staging / new_token(), nullable(frame.schema)
        self.engine.write_parquet(frame.select("*", number.alias(_PART)), folder, partition_by=_PART)
        names = folder.children()[0]
        return {int(name.rpartition("=")[2]): self.read(self._files_in(folder / name), schema) for name in names}

    def pick(
        self,
        files: Sequence[tuple[int, DataFile]],
        keys: KeySet | None = None,
        columns: Collection[str] | None = None,
        positions: Mapping[int, "BitMap64"] | None = None,
    ) -> list[Location]:
        """See `Picking`."""
        copies = Picking(self._staging / new_token(), keys, columns, positions).copy(files)
        self._batch_files += copies
        return copies

    def unmarked(
        self, files: Sequence[DataFile], keys: KeySet | None = None, columns: Collection[str] | None = None
    ) -> list[Location]:
        """Parquet files with the same rows, at least of these keys and columns. Those that have marks are copied."""
        marked = [(0, file) for file in files if file.marks]
        copies = self.pick(marked, keys, columns) if marked else []
        return [file.location for file in files if not file.marks] + copies

    def largest_file(self) -> tuple[int, int]:
        """The bytes and rows of the largest file that the batch has come in or been held in."""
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
