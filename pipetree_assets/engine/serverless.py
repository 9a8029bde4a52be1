"""Ways round the settings that a Spark, such as serverless Databricks, withholds. They cost speed, never results."""

import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, groupby
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame

from pipetree_assets.engine.pyspark_private import arrow_batches
from pipetree_assets.engine.sql_text import quote
from pipetree_assets.errors import LogicError
from pipetree_assets.storage import Location
from pipetree_assets.storage.parquet import write_parquet

FILE_PREFIX = "part-"
# In memory, before compression.
_FILE_BYTES = 512 << 20


def variables_refused() -> LogicError:
    return LogicError(
        "This Spark would replace `${...}` in SQL, even inside quotes, and does not let us switch that off. "
        "In a string, write `$\\u007b` for `${`."
    )


def write_here(frame: DataFrame, folder: Location, partition_by: str | None) -> None:
    """Streams the rows through this process into Parquet files, in the folders that Spark would use."""
    if partition_by is None:
        _write_files(arrow_batches(frame), folder)
        return
    parts = _by_value(arrow_batches(frame.sort(quote(partition_by))), partition_by)
    for value, group in groupby(parts, key=lambda part: part[0]):
        name = "__HIVE_DEFAULT_PARTITION__" if value is None else value
        _write_files((rows for _, rows in group), folder / f"{partition_by}={name}")


def _by_value(batches: Iterator[pa.Table], column: str) -> Iterator[tuple[Any, pa.Table]]:
    """Cuts batches that are sorted by the column wherever its value changes, and drops the column."""
    for batch in batches:
        runs, start = pc.run_end_encode(batch[column].combine_chunks()), 0
        for value, end in zip(runs.values.to_pylist(), runs.run_ends.to_pylist(), strict=True):
            yield value, batch.slice(start, end - start).drop_columns(column)
            start = end


def _write_files(batches: Iterator[pa.Table], folder: Location) -> None:
    for first in (rows for rows in batches if rows.num_rows):
        file = folder / f"{FILE_PREFIX}{uuid.uuid4()}.parquet"
        write_parquet(file, _up_to(_FILE_BYTES, first, batches), first.schema)


def _up_to(size: int, first: pa.Table, rest: Iterator[pa.Table]) -> Iterator[pa.Table]:
    for rows in chain([first], rest):
        yield rows
        if (size := size - rows.nbytes) <= 0:
            return


class TableFileCopies:
    """Copies of tables' files outside their folders, made only if Spark refuses Parquet below a _delta_log."""

    def __init__(self, folder: Location) -> None:
        self._folder = folder
        self._copies: dict[str, Location] = {}
        self._lock = threading.Lock()

    def read(self, read: Callable[[Sequence[Location]], DataFrame], files: Sequence[Location]) -> DataFrame:
        try:
            frame = read(files)
            frame.limit(0).collect()
            return frame
        except PySparkException as error:
            if "Incompatible format detected" not in str(error):
                raise
        return read([self._copy(file) for file in files])

    def delete(self) -> None:
        if self._copies:
            self._folder.delete()

    def _copy(self, file: Location) -> Location:
        # A table's file never changes, so one copy serves the whole run.
        with self._lock:
            if file.url not in self._copies:
                self._copies[file.url] = file.copy(self._folder / f"{len(self._copies)}/{file.name}")
            return self._copies[file.url]
