"""Which values a file can hold in some columns, by its statistics.

Values are compared in a plain form that keeps their order: text as UTF-8 bytes, dates and times as whole numbers.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import Schema

from pipetree_assets.storage import Location
from pipetree_assets.table.files.parquet_files import opened
from pipetree_assets.table.log.data_files import DataFile, add_actions
from pipetree_assets.table.log.deleted_rows import deleted_positions
from pipetree_assets.table.log.delta_log import DeltaLog
from pipetree_assets.table.log.statistics import microseconds_per_unit


@dataclass(frozen=True)
class Bounds:
    """No value is below `low` or above `high`. By default, nothing is known."""

    low: Any = None
    high: Any = None
    may_be_null: bool = True

    def overlaps(self, other: "Bounds") -> bool:
        if None in (self.low, other.low) or (self.may_be_null and other.may_be_null):
            return True
        return self.low <= other.high and other.low <= self.high


def arrow_columns(fields: Sequence[Mapping[str, Any]]) -> pa.Schema:
    """Takes the fields in Delta's JSON form."""
    return pa.schema(Schema.from_json(json.dumps({"type": "struct", "fields": fields})).to_arrow())


def plain(rows: pa.Table, columns: pa.Schema) -> pa.Table:
    """Gives these columns of the rows, in the plain form. One that the rows lack is NULL."""
    found = (rows[c.name] if c.name in rows.column_names else pa.nulls(len(rows), c.type) for c in columns)
    return pa.table([_plain(values, c.type) for values, c in zip(found, columns, strict=True)], names=columns.names)


def _plain(values: Any, kind: pa.DataType) -> Any:
    if pa.types.is_string(kind) or pa.types.is_binary(kind):
        return values.cast(pa.large_binary())
    if pa.types.is_temporal(kind):
        return values.cast(kind).cast(pa.int32() if pa.types.is_date(kind) else pa.int64())
    return values.cast(kind)


def file_bounds(log: DeltaLog, files: Sequence[DataFile], columns: pa.Schema) -> list[list[Bounds]]:
    """Gives each file's bounds of each column. Where the log has none for the first column, the footer is read."""
    logged = _logged(log, columns)
    return [
        bounds_by_footer(file.location, columns) if logged[file.path][0].low is None else logged[file.path]
        for file in files
    ]


def bounds_by_footer(file: Location, columns: pa.Schema) -> list[Bounds]:
    with opened(file) as parquet:
        return footer_bounds(parquet, range(parquet.num_row_groups), columns)


def has_flag(file: DataFile, flag: str, value: bool) -> bool:
    """Looks for a value of a boolean column, with neither an engine nor pandas. Only the footer has its bounds."""
    with opened(file.location) as parquet:
        (bounds,) = footer_bounds(parquet, range(parquet.num_row_groups), pa.schema([(flag, pa.bool_())]))
        if flag not in parquet.schema_arrow.names or not bounds.overlaps(Bounds(value, value, False)):
            return False
        flags = parquet.read([flag], use_threads=False)[0]
    import pyarrow.compute as pc

    positions = pc.indices_nonzero(flags if value else pc.invert(flags))
    deleted = deleted_positions(file) if file.deletion_vector and len(positions) else ()
    return any(position.as_py() not in deleted for position in positions)


def _logged(log: DeltaLog, columns: pa.Schema) -> dict[str, list[Bounds]]:
    actions = add_actions(log.delta) if log.delta else pa.table({"path": []})

    def statistic(name: str, column: str, kind: pa.DataType) -> list[Any]:
        # JSON does not keep decimals and bytes exactly.
        is_exact = pa.types.is_integer(kind) or pa.types.is_string(kind) or pa.types.is_temporal(kind)
        if not is_exact or f"{name}.{column}" not in actions.column_names:
            return [None] * len(actions)
        return _plain(actions[f"{name}.{column}"], kind).to_pylist()

    each = [
        [
            _widened(low, high, nulls != 0, column.type)
            for low, high, nulls in zip(
                statistic("min", column.name, column.type),
                statistic("max", column.name, column.type),
                statistic("null_count", column.name, pa.int64()),
                strict=True,
            )
        ]
        for column in columns
    ]
    return {path: list(bounds) for path, *bounds in zip(actions["path"].to_pylist(), *each, strict=True)}


def footer_bounds(parquet: pq.ParquetFile, groups: Sequence[int], columns: pa.Schema) -> list[Bounds]:
    """Gives each column's bounds over these row groups together."""
    places = {column.name: place for place, column in enumerate(parquet.schema) if column.path == column.name}
    found = []
    for column in columns:
        place = places.get(column.name)
        chunks = [None if place is None else parquet.metadata.row_group(g).column(place).statistics for g in groups]
        pairs = [_ends(chunk, column.type) if chunk and chunk.has_min_max else None for chunk in chunks]
        may_be_null = not all(chunk and chunk.has_null_count and not chunk.null_count for chunk in chunks)
        if len(known := [pair for pair in pairs if pair]) < max(len(pairs), 1):
            found.append(Bounds(may_be_null=may_be_null))
        else:
            lows, highs = zip(*known, strict=True)
            found.append(_widened(min(lows), max(highs), may_be_null, column.type))
    return found


def _ends(chunk: pq.Statistics, kind: pa.DataType) -> tuple[Any, Any] | None:
    if pa.types.is_decimal(kind):
        return chunk.min, chunk.max
    if pa.types.is_timestamp(kind):
        scale = microseconds_per_unit(chunk.logical_type)
        return (chunk.min_raw * scale, chunk.max_raw * scale) if scale else None
    return chunk.min_raw, chunk.max_raw


def _widened(low: Any, high: Any, may_be_null: bool, kind: pa.DataType) -> Bounds:
    """Writers may cut a text after its first letters, and a time after its milliseconds."""
    if low is None or high is None:
        return Bounds(may_be_null=may_be_null)
    if pa.types.is_timestamp(kind):
        return Bounds(low - 999, high + 999, may_be_null)
    return Bounds(low, high + b"\xff" if pa.types.is_string(kind) else high, may_be_null)
