"""Parquet files that count days before October 1582 in the Julian calendar, as Spark 2 and Databricks write them.

Spark says so in such a file's footer, and converts on reading. Arrow, `deltalake` and the embedded engine don't, and
take 0001-01-01 for 0000-12-30. Outside UTC, times before 1900 also differ by some minutes.
"""

import json
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING
from zipfile import ZipFile

import pyarrow as pa
import pyarrow.parquet as pq

from pipetree_assets.errors import WarehouseError

if TYPE_CHECKING:
    from numpy import ndarray

DAY_OF_1900 = -25_566
_DAY = 86_400
# From each of these days on, the calendars differ by another number of days.
_FIRST_DAYS = [-719_164, -682_945, -646_420, -609_895, -536_845, -500_320, -463_795, -390_745, -354_220, -317_695]
_FIRST_DAYS += [-244_645, -208_120, -171_595, -141_427]
_DAYS_TO_ADD = [*range(2, -11, -1), 0]
_UTC = ("UTC", "Etc/UTC", "GMT", "Etc/GMT", "Z", "+00:00")
_PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}


def old_columns(footer: pq.FileMetaData) -> list[bool]:
    """Says for each Parquet column, which is a leaf of the schema, whether it may have values to convert."""
    metadata = footer.metadata or {}
    if not (version := metadata.get(b"org.apache.spark.version")):
        return []
    has_old_int96 = version < b"3.1.0" or b"org.apache.spark.legacyINT96" in metadata
    has_old_times = version < b"3.0.0" or b"org.apache.spark.legacyDateTime" in metadata

    def is_old(place: int) -> bool:
        column = footer.schema.column(place)
        if column.physical_type == "INT96":
            return has_old_int96
        kind = str(column.logical_type)
        if not (has_old_times and (kind == "Date" or kind.startswith("Timestamp(isAdjustedToUTC=true"))):
            return False
        modern = DAY_OF_1900 * (1 if kind == "Date" else _DAY * _PER_SECOND["ms" if "milli" in kind else "us"])
        bounds = (footer.row_group(group).column(place).statistics for group in range(footer.num_row_groups))
        return not all(each and each.has_min_max and each.min_raw >= modern for each in bounds)

    return list(map(is_old, range(footer.num_columns)))


def in_our_calendar(rows: pa.RecordBatch, footer: pq.FileMetaData) -> pa.RecordBatch:
    """`rows` have all the columns of the file with this footer."""
    if not any(old := old_columns(footer)):
        return rows
    zone, leaves = footer.metadata.get(b"org.apache.spark.timeZone", b"UTC").decode(), iter(old)
    return pa.record_batch([_converted(column, leaves, zone) for column in rows.columns], schema=rows.schema)


def _converted(values: pa.Array, leaves: Iterator[bool], zone: str) -> pa.Array:
    kind = values.type
    if pa.types.is_struct(kind):
        fields = [_converted(values.field(place), leaves, zone) for place in range(kind.num_fields)]
        return pa.StructArray.from_arrays(fields, fields=list(kind), mask=values.is_null())
    if pa.types.is_nested(kind):
        # Arrow can't put a list or map together again from the offsets of a slice.
        values = pa.concat_arrays([values])
        parts = [values.keys, values.items] if pa.types.is_map(kind) else [values.values]
        parts = [_converted(part, leaves, zone) for part in parts]
        return type(values).from_arrays(values.offsets, *parts, kind, mask=values.is_null())
    if not next(leaves):
        return values
    if pa.types.is_date(kind):
        return _shifted(values, pa.int32(), _FIRST_DAYS, _DAYS_TO_ADD)
    earliest = values.view(pa.int64()).fill_null(0).to_numpy().min(initial=0)
    if earliest >= DAY_OF_1900 * _DAY * _PER_SECOND[kind.unit]:
        return values
    starts, steps = ([seconds * _PER_SECOND[kind.unit] for seconds in each] for each in _seconds_to_add(zone))
    return _shifted(values, pa.int64(), starts, steps)


def _shifted(values: pa.Array, plain: pa.DataType, starts: list[int], steps: list[int]) -> pa.Array:
    import numpy as np

    numbers: ndarray = values.view(plain).fill_null(0).to_numpy()
    added = np.array(steps)[np.searchsorted(starts[1:], numbers, side="right")]
    return pa.array(numbers + added, plain, mask=values.is_null().to_numpy(zero_copy_only=False)).view(values.type)


@cache
def _seconds_to_add(zone: str) -> tuple[list[int], list[int]]:
    """Gives from which second on to add how many. For local time, only Spark's own table gives its result."""
    if zone in _UTC:
        return [day * _DAY for day in _FIRST_DAYS], [days * _DAY for days in _DAYS_TO_ADD]
    for jar in Path(str(files("pyspark"))).glob("jars/spark-sql-api_*.jar"):
        with ZipFile(jar) as archive:
            for table in json.loads(archive.read("julian-gregorian-rebase-micros.json")):
                if table["tz"] == zone:
                    return table["switches"], table["diffs"]
    raise WarehouseError(
        f"A Parquet file has times before 1900 in Spark's legacy calendar, for the time zone {zone}. Write it again"
        " with spark.sql.parquet.datetimeRebaseModeInWrite and int96RebaseModeInWrite set to CORRECTED."
    )
