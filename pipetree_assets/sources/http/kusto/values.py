"""Kusto's JSON values as Arrow columns."""

import json
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pipetree_assets.errors import SourceError
from pipetree_assets.sources.base import TIMESTAMP
from pipetree_assets.sources.values.decimals import FittedDecimals

_TICKS_PER_SECOND = 10_000_000
# The service keeps no order among a bag's keys, and a new order must not look like a change.
_JSON = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), sort_keys=True, default=float)


def _timespan(value: str | int) -> str:
    if isinstance(value, str):
        return value
    seconds, ticks = divmod(abs(value), _TICKS_PER_SECOND)
    days, seconds = divmod(seconds, 86_400)
    clock = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return "-" * (value < 0) + f"{days}." * bool(days) + clock + f".{ticks:07}" * bool(ticks)


# Each type's column, and what a value needs before it fits there.
_TYPES: dict[str, tuple[pa.DataType, Callable[[Any], Any] | None]] = {
    "bool": (pa.bool_(), {0: False, 1: True}.__getitem__),
    "int": (pa.int32(), None),
    "long": (pa.int64(), None),
    "real": (pa.float64(), float),
    "decimal": (pa.string(), lambda value: f"{Decimal(value):f}"),
    "string": (pa.string(), None),
    "guid": (pa.string(), None),
    "datetime": (TIMESTAMP, None),
    "timespan": (pa.string(), _timespan),
    "dynamic": (pa.string(), _JSON.encode),
}


def record_batch(
    columns: Sequence[Mapping[str, str]], rows: Sequence[Sequence[Any]], fitted: FittedDecimals
) -> pa.RecordBatch:
    if any(len(row) != len(columns) for row in rows):
        raise SourceError("Kusto sent a row that does not have the result's columns.")
    arrays = [
        _array([row[index] for row in rows], column["ColumnName"], column["ColumnType"], fitted)
        for index, column in enumerate(columns)
    ]
    return pa.record_batch(arrays, [column["ColumnName"] for column in columns])


def _array(values: list[Any], name: str, kusto_type: str, fitted: FittedDecimals) -> pa.Array:
    if kusto_type not in _TYPES:
        raise SourceError(f"Column `{name}` has the unknown Kusto type {kusto_type}. Use `tostring()` in the query.")
    kind, convert = _TYPES[kusto_type]
    try:
        if convert:
            values = [None if value is None else convert(value) for value in values]
        if kind == TIMESTAMP:
            return pc.replace_substring_regex(pa.array(values, pa.string()), r"(\.\d{6})\d+", r"\1").cast(kind)
        array = pa.array(values, kind)
    except (ValueError, TypeError, KeyError, ArithmeticError) as error:
        raise SourceError(f"Column `{name}` has a value that {kind} can't hold. Use `tostring()`. {error}") from None
    if kusto_type == "decimal" and (array := fitted(name, array)) is None:
        raise SourceError(f"Column `{name}` has more digits than its decimal can take. Use `round()` or `tostring()`.")
    return array
