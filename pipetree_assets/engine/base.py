"""What the product asks of an engine. The two engines override only what differs."""

import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any, ClassVar

import pyarrow as pa
from pyspark.sql import DataFrame, DataFrameReader, SparkSession
from pyspark.sql.types import StructType

from pipetree_assets.engine.dialect import OnDoubt, guarding
from pipetree_assets.engine.pyspark_private import arrow_batches
from pipetree_assets.engine.pyspark_private.sessions import active_in_thread
from pipetree_assets.engine.sql_text import null, quote
from pipetree_assets.errors import LogicError
from pipetree_assets.storage import Location

Note = Callable[[str], None]
# The embedded engine holds more than a megabyte for each partition that it is writing.
MOST_FOLDERS_AT_ONCE = 64


def plain_rows(batches: Iterable[pa.Table | pa.RecordBatch]) -> Iterator[list[Any]]:
    for batch in batches:
        columns = [column.to_pylist(maps_as_pydicts="lossy") for column in batch.columns]
        yield from map(list, zip(*columns, strict=True))


def union(frames: Sequence[DataFrame]) -> DataFrame:
    """The union is balanced, since a chain of hundreds would be too deep a plan."""
    half = len(frames) // 2
    return union(frames[:half]).union(union(frames[half:])) if half else frames[0]


class Engine(ABC):
    name: ClassVar[str]
    # Over how many files it spreads a write of any size. None if it keeps the files to a size, unasked.
    files_per_write: ClassVar[int | None] = None
    # Whether it takes a Parquet file's bounds for exact, and the layout of one file for that of all. See `Footers`.
    trusts_footers: ClassVar[bool] = False
    # How many files one query must write again to keep all cores at work.
    files_to_keep_busy: ClassVar[int] = 256

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._sessions: list[SparkSession] = []
        self._shared: SparkSession | None = None

    @property
    def session(self) -> SparkSession:
        """The session for work that needs no temporary views."""
        with self._lock:
            if self._shared is None:
                self._shared = self._open_session()
                self._sessions.append(self._shared)
            return self._shared

    @contextmanager
    def private_session(self) -> Iterator[SparkSession]:
        """A session whose temporary views no other table sees."""
        with self._lock:
            session = self._open_session()
            self._sessions.append(session)
        try:
            with self._activated(session):
                yield session
        finally:
            with self._lock:
                if session in self._sessions:
                    self._sessions.remove(session)
                    self._release(session)

    def read_parquet(self, session: SparkSession, files: Sequence[Location], schema: StructType) -> DataFrame:
        if not files:
            return session.range(0).selectExpr(*(f"{null(f.dataType)} as {quote(f.name)}" for f in schema.fields))
        return self._reader(session).schema(schema).parquet(*(self._read_path(file) for file in files))

    def reaches(self, file: Location) -> bool:
        """Whether the engine can read a source's file where it is."""
        return True

    def rows_at_once(self, columns: int) -> int:
        """How many rows it can be trusted to sort or join in one query."""
        return sys.maxsize

    def keys_at_once(self, columns: int) -> int:
        """How many keys of so many columns, each with a hash of its row, one side of a join can hold."""
        return sys.maxsize

    def files_at_once(self, size: int) -> int:
        """How many files of this size one query may write."""
        return 256

    def gathered(self, frame: DataFrame, column: str) -> DataFrame:
        """The frame, such that a write by this column gives one file for each value."""
        return frame.repartition(column)

    def write_parquet(self, frame: DataFrame, folder: Location, partition_by: str | None = None) -> None:
        writer = frame.write.option("compression", "snappy")
        (writer.partitionBy(partition_by) if partition_by else writer).parquet(self._path(folder))

    def written_schema(self, frame: DataFrame, files: Sequence[Location]) -> StructType:
        """The schema of a frame that was just written to these files."""
        return frame.schema

    def has_spilled(self, session: SparkSession) -> bool:
        """Whether a query of the session did not fit in memory, and was run again in a slower form."""
        return False

    def read_delta(self, session: SparkSession, table: Location, version: int) -> DataFrame:
        return self._reader(session).format("delta").option("versionAsOf", version).load(self._path(table))

    def rows(self, frame: DataFrame) -> Iterator[list[Any]]:
        """A result for people to read, with times in UTC whatever the machine's zone."""
        return plain_rows(arrow_batches(frame))

    def read_only_sql(self, session: SparkSession, text: str) -> DataFrame:
        """`session.sql` for text that is known to write nothing. A query's mistakes may show only when it is used."""
        return session.sql(text)

    def run_statement(
        self, sql: Callable[[str], DataFrame], session: SparkSession, text: str, on_doubt: OnDoubt
    ) -> DataFrame:
        """Runs one statement of the user's Spark SQL through `sql`."""
        return sql(text)

    def expression(self, frame: DataFrame, text: str, on_doubt: OnDoubt) -> str:
        """The user's Spark SQL expression over `frame`, as this engine needs it."""
        return text

    def table_expression(self, frame: DataFrame, text: str, table_key: str | None, note: Note) -> str:
        """The same for a table's key such as `delete_when`. `table_key` is the value of the table's key `engine`."""
        is_accepted = table_key == "embedded"

        def on_doubt(doubt: str) -> None:
            if not is_accepted:
                raise LogicError(
                    f"on the embedded engine, {doubt}. Compute it in a table's logic, or use --engine spark. "
                    "To accept the embedded engine's result, give the table `engine: embedded`."
                )
            note(f"embedded engine: {doubt}; the table has `engine: embedded`")

        with guarding(not is_accepted):
            return self.expression(frame, text, on_doubt)

    def running_python(self, session: SparkSession, folder: Path, on_doubt: OnDoubt) -> AbstractContextManager[None]:
        """Held while the user's PySpark code runs; it may import modules from `folder`."""
        return nullcontext()

    def accept_frame(self, frame: DataFrame, on_doubt: OnDoubt) -> DataFrame:
        """The result of the user's PySpark code, as this engine needs it."""
        return frame

    def unknown_column(self, error: Exception) -> str | None:
        """The name that the error is about, where the engine's own words for that are hard to read."""
        return None

    def advice(self, error: Exception) -> str | None:
        """What to do about an error that is this engine's own shortcoming."""
        return None

    def register(self, schema: str, name: str, table: Location) -> None:  # noqa: B027
        """Makes the table known by name, where the engine has a catalog."""

    def unregister(self, schema: str, name: str, table: Location) -> None:  # noqa: B027
        """Takes the name out of the catalog, if it stands for this table."""

    def forget_queries(self) -> None:  # noqa: B027
        """Frees what the engine keeps of past queries. No frame from before can be used afterwards."""

    def close(self) -> None:
        with self._lock:
            while self._sessions:
                self._release(self._sessions.pop())
            self._shared = None

    @abstractmethod
    def interrupt(self) -> None:
        """Cancels our running queries, from any thread."""

    @abstractmethod
    def _open_session(self) -> SparkSession: ...

    @abstractmethod
    def _release(self, session: SparkSession) -> None: ...

    @abstractmethod
    def _path(self, location: Location) -> str:
        """The location as the engine's readers and writers spell it."""

    def _reader(self, session: SparkSession) -> DataFrameReader:
        return session.read

    def _read_path(self, location: Location) -> str:
        return self._path(location)

    def _activated(self, session: SparkSession) -> AbstractContextManager[None]:
        return active_in_thread(session)
