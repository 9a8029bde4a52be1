"""A table's Parquet files, as its Delta log lists them or as their footers describe them."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable

from pipetree_assets.caching import cached_property
from pipetree_assets.partitions.days import parse_day
from pipetree_assets.storage import FileInfo, Location
from pipetree_assets.table.log.deletion_vectors import DeletionVector
from pipetree_assets.table.log.statistics import statistics


@dataclass(frozen=True)
class DataFile:
    # As the log spells it: relative to the table, percent-encoded.
    path: str
    location: Location
    size: int
    # The rows that are not deleted. None for a file that another writer added without statistics.
    rows: int | None
    # Rows with no `_valid_to`, where the statistics say. Deleted rows may be among them.
    open_rows: int | None = None
    partition_value: str | None = None
    # Delta's statistics, known only for files that are about to be committed.
    stats: Mapping[str, Any] = field(default_factory=dict)
    # Which of its rows are no longer in the table.
    deletion_vector: DeletionVector | None = None

    @property
    def identity(self) -> tuple[str, str | None]:
        """To Delta, the same path with another deletion vector is another file."""
        return self.path, self.deletion_vector.id if self.deletion_vector else None

    @property
    def written_rows(self) -> int | None:
        """Counts the rows in the Parquet file, deleted or not."""
        return None if self.rows is None else self.rows + (self.deletion_vector.count if self.deletion_vector else 0)

    @cached_property
    def day(self) -> date | None:
        return parse_day(self.partition_value)

    def without_bounds(self, is_pii: Callable[[str], bool]) -> "DataFile":
        """Leaves out the lowest and highest values of the columns that may hold personal data."""
        bounds = {
            kind: {name: value for name, value in self.stats[kind].items() if not is_pii(name)}
            for kind in ("minValues", "maxValues")
            if kind in self.stats
        }
        return replace(self, stats={**self.stats, **bounds})

    def without_column_statistics(self) -> "DataFile":
        return replace(self, stats={key: self.stats[key] for key in ("numRecords", "tightBounds") if key in self.stats})

    @property
    def closed_rows(self) -> int:
        """Counts its closed scd2 versions, where the statistics say. Deleted rows are taken to be open ones."""
        return 0 if self.open_rows is None else min(max((self.written_rows or 0) - self.open_rows, 0), self.rows or 0)

    @property
    def may_hold_closed(self) -> bool:
        return self.open_rows is None or self.open_rows != self.written_rows

    @property
    def may_hold_open(self) -> bool:
        return self.open_rows != 0


def count_rows(files: Iterable[DataFile]) -> int | None:
    counts = [file.rows for file in files]
    return None if None in counts else sum(count or 0 for count in counts)


def count_by_day(files: Iterable[DataFile]) -> dict[str, int | None]:
    by_day = defaultdict(list)
    for file in files:
        by_day[str(file.day)].append(file)
    return {day: count_rows(its_files) for day, its_files in by_day.items()}


def add_actions(delta: DeltaTable) -> pa.Table:
    """Gives a row for each file, with columns such as `path` and `max.<column>`."""
    # deltalake 1.7's own flattening fails if only some files have a vector. `pa.table` would import pandas, which a
    # run with nothing to do can go without.
    return pa.RecordBatchReader.from_stream(delta.get_add_actions()).read_all().flatten()


def listed_files(delta: DeltaTable, table: Location, partition_by: str | None) -> list[DataFile]:
    actions = add_actions(delta)

    def column(name: str) -> list[Any]:
        return actions[name].to_pylist() if name in actions.column_names else [None] * actions.num_rows

    names = ["path", "size_bytes", "num_records", "null_count._valid_to", f"partition.{partition_by}"]
    keys = ["storageType", "pathOrInlineDv", "offset", "sizeInBytes", "cardinality"]
    names += [f"deletion_vector.{key}" for key in keys]
    files = []
    for path, size, written, open_rows, day, *descriptor in zip(*map(column, names), strict=True):
        vector = DeletionVector.from_json(table, dict(zip(keys, descriptor, strict=True)))
        rows = written - vector.count if vector and written is not None else written
        value = None if day is None else str(day)
        files.append(DataFile(path, table / unquote(path), size, rows, open_rows, value, deletion_vector=vector))
    return sorted(files, key=lambda file: file.path)


def logged_file(table: Location, action: Mapping[str, Any], partition_by: str | None = None) -> DataFile:
    """Takes an `add` or `remove` action of one log entry. The latter does not count rows, and need not give a size."""
    path, day = action["path"], (action.get("partitionValues") or {}).get(partition_by)
    vector = DeletionVector.from_json(table, action.get("deletionVector"))
    return DataFile(path, table / unquote(path), action.get("size", 0), None, None, day, deletion_vector=vector)


def unlisted(found: Iterable[FileInfo], files: Collection[DataFile]) -> list[FileInfo]:
    """Gives what was found in a table's folder and is neither one of these files nor a deletion vector of one."""
    paths = {unquote(file.path) for file in files}
    vectors = {file.deletion_vector.file_name for file in files if file.deletion_vector}
    return [file for file in found if file.path not in paths and file.location.name not in vectors]


def written_files(root: Location, folder: str) -> list[DataFile]:
    """Describes the files with rows that an engine has written to `root/folder`, and deletes all else there."""
    found = []
    for file in (root / folder).files():
        described = describe(f"{folder}/{file.path}", file) if file.path.endswith(".parquet") else None
        if described and described.rows:
            _, is_partition, value = file.path.rpartition("/")[0].partition("=")
            found.append(replace(described, partition_value=value if is_partition else None))
        else:
            file.location.delete()
    return found


def describe(path: str, file: FileInfo) -> DataFile:
    with file.location.open() as stream:
        footer = pq.read_metadata(stream)
    stats = statistics(footer)
    return DataFile(path, file.location, file.size, footer.num_rows, stats["nullCount"].get("_valid_to"), stats=stats)
