"""A driver's Python values become an Arrow array, exactly or not at all."""

import json
import re
from collections.abc import Sequence
from datetime import UTC, date, datetime
from decimal import Decimal
from types import NoneType
from typing import Any
from uuid import UUID

import pyarrow as pa
import pyarrow.compute as pc

from pipetree_assets.config.model import Strategy
from pipetree_assets.config.type_names import MAX_PRECISION, arrow_type_name
from pipetree_assets.sources.databases.database import Database, SqlColumn
from pipetree_assets.sources.staging import DIGITS_CUT
from pipetree_assets.sources.values.parse import Spelling, every, parse

_FLAGS = {"t": "true", "f": "false", "y": "true", "n": "false", "yes": "true", "no": "false"}
# From 1973 to 2286. Neither a day such as 20260301 nor a count of milliseconds lies in between.
_EPOCH_SECONDS = range(10**8, 10**10)
_SAFE_DIGITS = 15


class Unfit(Exception):
    """The message says what the value at this place "is"."""

    def __init__(self, column: SqlColumn, place: int) -> None:
        super().__init__(
            f"is no {arrow_type_name(column.type)}" if column.type else "fits no type beside the other values"
        )
        self.column, self.place = column.name, place


class Converter:
    """In SQLite any column may hold any value, whatever its type. Without a type, the values tell it."""

    def __init__(self, database: Database) -> None:
        self._database, request = database, database.request
        # Early releases cut a double in a text to 15 digits, and gave bytes as hex. To a table that holds
        # such texts and keeps every change, the exact ones would look like changes.
        keeps_changes = request.stored_names and request.table.strategy in (Strategy.SCD2, Strategy.APPEND)
        self._is_exact = request.memory.get("exact_text", not keeps_changes)
        database.memory |= {"exact_text": True} if self._is_exact else {}

    def __call__(self, column: SqlColumn, values: Sequence[Any]) -> pa.Array:
        if (array := self._array(column, values)) is None:
            alone = (place for place, value in enumerate(values) if self._array(column, [value]) is None)
            first = type(next(value for value in values if value is not None))
            other = (place for place, value in enumerate(values) if type(value) not in (first, NoneType))
            raise Unfit(column, next(alone, next(other, 0)))
        return array

    def _array(self, column: SqlColumn, values: Sequence[Any]) -> pa.Array | None:
        kind, found = column.type, set(map(type, values)) - {NoneType}
        has_stray_text = str in found and kind != pa.string() and (kind is not None or len(found) > 1)
        has_epoch_seconds = int in found and kind is not None and pa.types.is_temporal(kind)
        if has_stray_text or has_epoch_seconds:
            values = [self._normalized(value, column) for value in values]
            found = set(map(type, values)) - {NoneType}
        if not found:
            return pa.nulls(len(values), kind or pa.null())
        if kind == pa.string() or found <= {UUID, dict}:
            return pa.array(values, pa.string()) if found == {str} else self._texts(values, column)
        if kind is None and found == {Decimal}:
            # Staging turns a decimal of over 38 digits into text.
            return self._database.fitted(column.name, self._texts(values, column)) or pa.array(values)
        if kind and (str in found or (pa.types.is_decimal(kind) and float in found)):
            if (text := self._texts(values, column)) is None:
                return None
            note, cut = self._database.request.note, DIGITS_CUT.format(column.name)
            return parse(text, kind, Spelling(), declared=True, cut_nanoseconds=lambda: note(cut))
        return _cast(values, found, kind) if len(found) == 1 or found <= {int, float} else None

    def _normalized(self, value: Any, column: SqlColumn) -> Any:
        """Normalizes the everyday spellings of programs that write to SQLite and MySQL."""
        kind = column.type or pa.null()
        if type(value) is int and pa.types.is_temporal(kind) and value in _EPOCH_SECONDS:
            value = f"{datetime.fromtimestamp(value, UTC):%F %T}"
        if not isinstance(value, str):
            return value
        if not value or (pa.types.is_temporal(kind) and value.startswith("0000-00-00")):
            self._database.replaced[column.name, f"were {'a zero date' if value else 'empty'}, and are NULL"] += 1
            return None
        if kind == pa.date32():
            return re.sub(r"[T ]00:00(:00(\.0+)?)?Z?$", "", value)
        return _FLAGS.get(value.lower(), value) if kind == pa.bool_() else value

    def _texts(self, values: Sequence[Any], column: SqlColumn) -> pa.Array | None:
        try:
            return pa.array([self._text(value, column) for value in values], pa.string())
        except UnicodeDecodeError:
            return None

    def _text(self, value: Any, column: SqlColumn) -> str | None:
        match value:
            case None | str():
                return value
            case float():
                short, kind = f"{value:.{_SAFE_DIGITS}g}", column.type or pa.null()
                # Digits far beyond a decimal's scale are the noise of sums: 0.1 + 0.2 is 0.30.
                is_noise = pa.types.is_decimal(kind) and abs(value) < 10 ** (_SAFE_DIGITS - kind.scale - 1)
                return short if is_noise or float(short) == value or not self._is_exact else repr(value)
            case Decimal():
                return f"{value:f}"
            case dict() | list():
                return json.dumps(value, ensure_ascii=False, default=str)
            case bytes() | memoryview():
                is_text = column.native == "text" and self._is_exact and not self._database.declared_type(column.name)
                return bytes(value).decode() if is_text else value.hex().upper()
        return str(value)


def _cast(values: Sequence[Any], found: set[type], kind: pa.DataType | None) -> pa.Array | None:
    # Arrow would take a number for a count of days or microseconds.
    if kind and pa.types.is_temporal(kind) and not all(issubclass(each, date) for each in found):
        return None
    try:
        if kind and pa.types.is_decimal(kind):
            return pa.array(values, kind)
        try:
            array = pa.array(values)
        except OverflowError:
            array = pa.array(values, pa.decimal128(MAX_PRECISION, 0))
        if kind == pa.bool_() and not every(pc.is_in(array.drop_null().cast(pa.int64()), pa.array([0, 1]))):
            return None
        if kind == pa.date32() and pa.types.is_timestamp(array.type):
            # Oracle's DATE has a time of day.
            return array
        return array.cast(kind) if kind else array
    except pa.ArrowException:
        return None
