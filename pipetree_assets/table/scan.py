"""The one way to read a table: choose rows and columns of a snapshot, then take them as a frame or as Arrow batches.

    Scan.of(orders).select(["id", "total"]).with_keys(wanted, key_columns).rows(work)

Choosing reads no rows. It leaves out the files whose statistics or day rule them out, so the result has *at least* the
rows that were asked for. Reading leaves out deleted rows, and gives each column under today's name.

PySpark is imported only to read, since a run with nothing to do counts rows too.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder

from pipetree_assets.caching import cached_property
from pipetree_assets.config.by_name import spellings
from pipetree_assets.errors import WarehouseError
from pipetree_assets.storage import LocalLocation
from pipetree_assets.table.files.bounds import has_flag
from pipetree_assets.table.files.damage import find_damage, is_intact, require_deletion_vectors, require_intact
from pipetree_assets.table.files.foreign_files import require_our_calendar
from pipetree_assets.table.files.linking import files_tell_all, link_files
from pipetree_assets.table.log.data_files import DataFile, count_rows
from pipetree_assets.table.schema.columns import TableColumn
from pipetree_assets.table.snapshot import Snapshot

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession
    from pyspark.sql.types import StructField, StructType

    from pipetree_assets.engine.base import Engine
    from pipetree_assets.table.files.key_set import KeySet
    from pipetree_assets.table.files.readers import FileReader
    from pipetree_assets.table.workspace import Workspace

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Scan:
    table: Snapshot
    # Only the kernel and the writer look at these.
    files: Sequence[DataFile]
    # None stands for all columns, in their own types.
    selected: "StructType | None" = None
    chosen_days: frozenset[date] | None = None
    # None if any row of the files may be wanted.
    keys: "KeySet | None" = None
    is_open_only: bool = False

    @staticmethod
    def of(table: Snapshot) -> "Scan":
        return Scan(table, table.files)

    @cached_property
    def schema(self) -> "StructType":
        from pipetree_assets.table.schema.conversion import spark_schema

        return spark_schema(self.table.schema["fields"]) if self.selected is None else self.selected

    def select(self, names: Collection[str]) -> "Scan":
        """Takes names in any letter case, and passes over those that the table lacks."""
        from pyspark.sql.types import StructType

        wanted = spellings(names)
        return self.in_types(StructType([field for field in self.schema if field.name in wanted]))

    def in_types(self, schema: "StructType") -> "Scan":
        """Selects these columns, converted to these types."""
        return replace(self, selected=schema)

    def on_days(self, days: Iterable[date] | None) -> "Scan":
        """Gives exactly the rows of these days. None, and a table that is not partitioned, give all rows."""
        if days is None or self.table.partition_by is None:
            return self
        chosen = frozenset(days)
        files = [file for file in self.files if file.partition_value is None or file.day in chosen]
        return replace(self, files=files, chosen_days=chosen)

    def reaches_beyond(self, days: Collection[date]) -> bool:
        """Says whether some rows are on none of these days."""
        return any(file.day not in days for file in self.files)

    def open_versions(self) -> "Scan":
        """Gives at least the scd2 versions that have no `_valid_to`."""
        return replace(self, files=[file for file in self.files if file.may_hold_open], is_open_only=True)

    def with_keys(self, rows: "DataFrame", columns: Mapping[str, "StructField"]) -> "Scan":
        """Gives at least the rows that equal one of `rows`. `columns` has the table's by their names in `rows`."""
        from pipetree_assets.table.files.pruning import prune

        # Statistics are kept under the stored names.
        renamed = self.table.columns.renames.values()
        key = {slot: column for slot, column in columns.items() if column.name not in renamed}
        stored, staged = self.table.stored_and_staged(self.files)
        files, keys = prune(self.table.log, stored, key, rows)
        return replace(self, files=[*files, *staged], keys=keys)

    def __or__(self, other: "Scan") -> "Scan":
        """Gives at least the rows of both scans, which are of one snapshot and were chosen by keys."""
        files = {file.path: file for file in [*self.files, *other.files]}
        return replace(self, files=list(files.values()), keys=None)

    def only(self, files: Sequence[DataFile]) -> "Scan":
        """Gives the writer all rows of these files, or of their days in a partitioned table."""
        return Scan(self.table, files, self.selected)

    @property
    def is_empty(self) -> bool:
        return not self.files

    @property
    def is_small(self) -> bool:
        """Whether choosing keys could not spare the reading of any file."""
        return len(self.files) <= 1

    @property
    def row_count(self) -> int | None:
        """It is unknown if another program has written files without statistics."""
        return count_rows(self.files)

    @property
    def size(self) -> int:
        """Counts the bytes of the files."""
        return sum(file.size for file in self.files)

    @property
    def file_count(self) -> int:
        return len(self.files)

    @property
    def known_rows(self) -> int:
        """Counts the rows of the files that have statistics."""
        return sum(file.rows or 0 for file in self.files)

    @property
    def closed_versions(self) -> int:
        """Counts the closed scd2 versions that the statistics tell of."""
        return sum(file.closed_rows for file in self.files)

    @property
    def may_hold_closed_versions(self) -> bool:
        return any(file.may_hold_closed for file in self.files)

    @property
    def days(self) -> set[date]:
        return {file.day for file in self.files if file.day}

    @property
    def has_deletion_vectors(self) -> bool:
        return any(file.deletion_vector for file in self.files)

    def has_rows_with(self, flag: str, value: bool) -> bool:
        """Looks at a boolean column without an engine. A damaged file is left for whatever reads it to report."""
        return any(is_intact(file) and has_flag(file, flag, value) for file in self.files)

    def newest_time(self, column: TableColumn, until: datetime) -> datetime | None:
        """Looks at a column of dates, timestamps or ISO texts, in all committed rows and without an engine."""
        micros = f"cast(arrow_try_cast({_quoted(column.stored_names[0])}, 'Timestamp(Microsecond, None)') as bigint)"
        latest = (until - _EPOCH) // timedelta(microseconds=1)
        sql = f"select max(at) from (select {micros} as at from t) where at <= {latest}"
        (found,) = QueryBuilder().register("t", self._delta).execute(sql).read_all().column(0).to_pylist()
        return None if found is None else _EPOCH + timedelta(microseconds=found)

    def is_damaged(self) -> bool:
        return bool(find_damage(self.table, self.files))

    def damaged_days(self) -> set[date]:
        damaged = find_damage(self.table, self.files)
        return {file.day for file in self.files if file.day and file.path in damaged}

    def require_intact(self, event_files: Sequence[str] = ()) -> None:
        """Raises `WarehouseError` for a lost or damaged file, in which the embedded engine would find no rows."""
        require_intact(self.table, self.files, event_files)

    def rows(self, work: "Workspace") -> "DataFrame":
        """Reads in whichever way is quickest, which may copy some rows to the staging folder."""
        from pipetree_assets.table.files.readers import LogReader

        table = self.table
        if self.has_deletion_vectors and self.keys is None and not (table.base or table.partition_by):
            every = Scan.of(table).open_versions() if self.is_open_only else Scan.of(table)
            # Of many rows, the engine leaves out the deleted ones more quickly than we do.
            if 2 * self.known_rows >= every.known_rows:
                return LogReader(table, self.schema, work.engine, work.session).rows(is_open_only=self.is_open_only)
        return self.reader(work).rows(self.chosen_days)

    def for_logic(self, engine: "Engine", session: "SparkSession") -> "DataFrame":
        """Reads in a session of the user's logic, and copies nothing of a committed table."""
        from pipetree_assets.table.files.readers import FileReader, LogReader

        table = self.table
        for column in (c for c in table.columns if any(field["type"] != c.type for field in c.stored)):
            raise WarehouseError(
                f"{table.fqn} has `{column.name}` under its former name too, in another type. Run that table first."
            )
        if table.work:
            return FileReader(table, self.schema, self.files, self.keys, table.work, session).rows(self.chosen_days)
        if table.is_saved:
            raise WarehouseError(f"This version of {table.fqn} has outlived its log, and needs a workspace to be read.")
        if table.base:
            return engine.read_parquet(session, [], self.schema)
        if engine.name == "embedded":
            require_our_calendar(table.log, table.state.version)
        require_deletion_vectors(table.files)
        return LogReader(table, self.schema, engine, session).rows(self.chosen_days)

    def reader(self, work: "Workspace") -> "FileReader":
        """Gives the further ways of reading that a merge needs."""
        from pipetree_assets.table.files.readers import FileReader

        return FileReader(self.table, self.schema, self.files, self.keys, work, work.session)

    def export(self, folder: Path, embedded: "Engine", day_folder: str) -> str | None:
        """Lays the rows out as plain Parquet. Gives the column, if any, that is in subfolders named `day_folder=…`."""
        if files_tell_all(self.table, self.files):
            on_days = [file for file in self.files if file.day or self.chosen_days is None]
            link_files(self.table, on_days, folder, day_folder)
            return self.table.partition_by
        embedded.write_parquet(self.for_logic(embedded, embedded.session), LocalLocation(folder))
        # The embedded engine writes no folder for no rows.
        folder.mkdir(exist_ok=True)
        return None

    def batches(self) -> pa.RecordBatchReader:
        """Reads all columns of a committed table without an engine, under their stored names."""
        delta, predicate = self._delta, None
        if self.chosen_days is not None and (column := self.table.log.partition_by):
            values = ", ".join(sorted({f"'{file.partition_value}'" for file in self.files if file.day}))
            predicate = f"{_quoted(column)} in ({values})" if values else "false"
        # `to_pyarrow_dataset` refuses deletion vectors, and calls Python from Arrow's threads.
        rows = pa.RecordBatchReader.from_stream(delta.scan(predicate=predicate))
        # They come with text and bytes as views, which much of pyarrow can't work with.
        return rows.cast(pa.schema(delta.schema().to_arrow()))

    @property
    def _delta(self) -> DeltaTable:
        if self.table.log.delta is None or self.table.base:
            raise WarehouseError(f"{self.table.fqn} has not been stored.")
        return self.table.log.delta


def _quoted(name: str) -> str:
    """Gives the name in DataFusion's SQL."""
    return '"' + name.replace('"', '""') + '"'
