"""What the Delta log says of a file's values, taken from the file's footer."""

import json
from datetime import UTC, date, datetime, timedelta
from typing import Any

import pyarrow.parquet as pq

_LONGEST_BOUND = 64


def statistics(footer: pq.FileMetaData) -> dict[str, Any]:
    stats: dict[str, Any] = {"numRecords": footer.num_rows, "minValues": {}, "maxValues": {}, "nullCount": {}}
    groups = [footer.row_group(index) for index in range(footer.num_row_groups)]
    for index in range(footer.num_columns):
        column = footer.schema.column(index)
        chunks = [group.column(index).statistics for group in groups]
        if column.path != column.name or not all(chunk is not None and chunk.has_null_count for chunk in chunks):
            continue
        stats["nullCount"][column.name] = sum(chunk.null_count for chunk in chunks)
        filled = [chunk for chunk in chunks if chunk.num_values]
        if filled and all(chunk.has_min_max for chunk in filled) and (bounds := _bounds(column, filled)):
            stats["minValues"][column.name], stats["maxValues"][column.name] = bounds
    return stats


def microseconds_per_unit(timestamp: pq.ParquetLogicalType) -> int | None:
    """Other writers may count in milliseconds, or in nanoseconds, for which this is None."""
    return {"milliseconds": 1000, "microseconds": 1}.get(json.loads(timestamp.to_json()).get("timeUnit"))


def _bounds(column: pq.ColumnSchema, chunks: list[pq.Statistics]) -> tuple[Any, Any] | None:
    """Gives bounds for the types whose order JSON keeps exactly. Floats (NaN) and decimals get none."""
    low, high = min(chunk.min_raw for chunk in chunks), max(chunk.max_raw for chunk in chunks)
    try:
        match column.physical_type, column.logical_type.type:
            case "INT32" | "INT64", "NONE" | "INT":
                return low, high
            case "BYTE_ARRAY", "STRING" if max(len(low), len(high)) <= _LONGEST_BOUND:
                return low.decode(), high.decode()
            case "INT32", "DATE":
                return _day(low), _day(high)
            case "INT64", "TIMESTAMP" if scale := microseconds_per_unit(column.logical_type):
                return _moment(low * scale // 1000), _moment(-(-high * scale // 1000))
    except (OverflowError, UnicodeDecodeError):
        pass
    return None


def _day(days: int) -> str:
    return (date(1970, 1, 1) + timedelta(days=days)).isoformat()


def _moment(milliseconds: int) -> str:
    moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=milliseconds)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
