"""Gives types to the values of a test file, where everything is still text."""

import re
from collections.abc import Iterable, Mapping
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

import pyarrow as pa

from pipetree_assets.config.by_name import ByName, by_name
from pipetree_assets.config.document import Plain, nullable
from pipetree_assets.sources.base import TIMESTAMP

_DAY = r"\d{4}-\d\d-\d\d"
_SPELLINGS = {
    pa.bool_(): "(?i)true|false",
    pa.int64(): r"-?(0|[1-9]\d{0,17})",
    pa.float64(): r"-?(0|[1-9]\d{0,14})(\.\d+)?([eE][-+]?\d+)?",
    pa.date32(): _DAY,
    TIMESTAMP: rf"{_DAY}([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[-+]\d\d:?\d\d)?)?",
}


def by_column(rows: Iterable[Mapping[str, Any]]) -> dict[str, list[Any]]:
    """Gives each column's values, under its first spelling."""
    first: dict[str, str] = {}
    columns: dict[str, list[Any]] = {}
    for row in rows:
        for name, value in row.items():
            columns.setdefault(first.setdefault(name.lower(), name), []).append(value)
    return columns


def type_of(values: Iterable[Any]) -> pa.DataType:
    """Gives text, unless all values are written without quotes and are plainly of another type."""
    present = [value for value in values if nullable(value) is not None]
    if present and all(isinstance(value, dict) for value in present):
        return pa.struct({name: type_of(items) for name, items in by_column(present).items()})
    if present and all(isinstance(value, list) for value in present):
        return pa.list_(type_of(item for value in present for item in value))
    for kind, spelling in _SPELLINGS.items() if present else ():
        if all(isinstance(value, Plain) and re.fullmatch(spelling, value) for value in present):
            return kind
    return pa.string()


def typed(value: Any, kind: pa.DataType) -> Any:
    """Raises `ValueError` for a value that is not of the type."""
    if nullable(value) is None:
        return None
    if isinstance(value, list) and pa.types.is_list(kind):
        return [typed(item, kind.value_type) for item in value]
    if isinstance(value, dict) and pa.types.is_map(kind):
        return {typed(key, kind.key_type): typed(item, kind.item_type) for key, item in value.items()}
    if isinstance(value, dict) and pa.types.is_struct(kind):
        given = ByName(value.items())
        if all(name in by_name(kind) for name in given):
            return {field.name: typed(given.get(field.name), field.type) for field in kind}
    elif isinstance(value, str) and not pa.types.is_nested(kind):
        return _scalar(str(value), kind)
    raise ValueError(f"`{value}` is no {kind}")


def _scalar(text: str, kind: pa.DataType) -> Any:
    if pa.types.is_timestamp(kind):
        moment = datetime.fromisoformat(text)
        moment = moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
        return moment if kind.tz else moment.replace(tzinfo=None)
    if pa.types.is_date(kind):
        return date.fromisoformat(text)
    if pa.types.is_integer(kind) and re.fullmatch(r"-?\d+\.0+", text):
        return int(Decimal(text))
    return text if pa.types.is_null(kind) else pa.scalar(text).cast(kind).as_py()
