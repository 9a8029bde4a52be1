"""`source.incremental`: where a read starts, and the watermark that it leaves for the next one."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta
from decimal import Context, Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pipetree_assets.config.by_name import spellings
from pipetree_assets.config.durations import parse_overlap
from pipetree_assets.config.model import Incremental, SchemaPolicy, Strategy
from pipetree_assets.errors import SourceError, did_you_mean
from pipetree_assets.sources.base import TIMESTAMP, Extract, ParquetFiles, ReadRequest

# `bytes` is a rowversion: eight bytes, big-endian.
Value = datetime | date | int | Decimal | float | bytes

ROWVERSION_BYTES = 8
# For times. It also covers a column in local time when the clocks go back.
DEFAULT_OVERLAP = timedelta(hours=2)
# The names are stored with every table that has a watermark.
_PARSERS: dict[str, Callable[[str], Value]] = {
    "timestamp": datetime.fromisoformat,
    "date": date.fromisoformat,
    "integer": int,
    "decimal": Decimal,
    "float": float,
    "rowversion": bytes.fromhex,
}
_NUMBERS = {"integer", "decimal", "float"}
_EXACT = Context(prec=80)


class Watermark:
    """The highest value that a table has committed of its source's incremental column. The future does not count."""

    def __init__(self, request: ReadRequest, incremental: Incremental) -> None:
        self._request, self.note = request, request.note
        self._origin = {"system": request.source.system, "object": request.source.object}
        self._now = datetime.now(UTC)
        # Today or now, once a value has been met that lies beyond it.
        self._limit: Value | None = None
        self.overlap = None if incremental.overlap is None else parse_overlap(incremental.overlap)
        # As the source spells it, once that is known.
        self.column = incremental.column
        self.stored = self._usable({} if request.full else request.memory.get("watermark", {}))
        self.column = self.stored.get("column", self.column)
        # Whether the source holds its times as ISO texts.
        self.is_text = self.stored.get("is_text", False)
        self.highest = self._stored_value("value")
        # Lower while it waits for a transaction; see `late_rows`.
        self.start = self._stored_value("start") if "start" in self.stored else self.highest
        # The lowest value to read; None for all rows.
        self.since = self.less_overlap(self.start)

    @classmethod
    def of(cls, request: ReadRequest) -> "Watermark | None":
        return cls(request, request.source.incremental) if request.source.incremental else None

    def _usable(self, stored: dict[str, Any]) -> dict[str, Any]:
        if not stored:
            return {}
        if stored["column"].lower() != self.column.lower() or not self._origin.items() <= stored.items():
            self.read_all("The source or its incremental column has changed")
        elif stored["type"] in ("timestamp", "date") and stored["value"] > self._now.isoformat():
            self.read_all("The watermark was in the future")
        else:
            return stored
        return {}

    def _stored_value(self, key: str) -> Value | None:
        return None if self.stored.get(key) is None else _PARSERS[self.stored["type"]](self.stored[key])

    def read_all(self, reason: str) -> None:
        self.note(f"{reason}, so every row was read.")
        self.since = None

    def read_all_for_new_columns(self, names: Iterable[str]) -> bool:
        """The run that adds a column fills it in without new versions, but only for the keys in its batch."""
        table, known = self._request.table, {name.lower() for name in self._request.stored_names}
        takes_values = known and table.schema_policy is SchemaPolicy.EVOLVE and table.strategy is not Strategy.APPEND
        for name in names if takes_values and self.since is not None else ():
            own = table.name_for(name)
            if known.isdisjoint((name.lower(), own.lower())) and not table.declared(own).drop:
                self.read_all(f"The source has the new column `{name}`")
                return True
        return False

    def find_column(self, names: Iterable[str]) -> str:
        if self.column not in (spelled := spellings(names)):
            raise SourceError(
                f"`source.incremental.column` is `{self.column}`, but the source has no such column."
                + did_you_mean(self.column, spelled)
            )
        self.column = spelled[self.column]
        return self.column

    def advanced(self, values: Callable[[Value | None], Iterable[pa.Array]]) -> Value | None:
        """Finds the next watermark.

        `values` gives the column's values, or their highest, below a limit if given one.
        """
        peaks = [peak for found in values(None) if (peak := self._peak(found)) is not None]
        if not peaks and self._limit:
            peaks = [peak for found in values(self._limit) if (peak := self._peak(found)) is not None]
        return max(peaks if self.highest is None else [*peaks, self.highest], default=None)

    def memory(self, value: Value | None, **more: Any) -> dict[str, Any]:
        """Returns what to commit with the rows."""
        if value is None:
            return {}
        mark = {**self._origin, "column": self.column, "type": _type_name(value), "value": _text(value), **more}
        return {"watermark": mark | ({"is_text": True} if self.is_text else {})}

    def refusal(self, kind: object) -> SourceError:
        return SourceError(
            f"The incremental column `{self.column}` holds {kind}. It must hold timestamps, dates, finite numbers "
            "or rowversions. Text must be like 2026-03-01 or 2026-03-01T10:00:00Z, and is not for every system."
        )

    def check_type(self, kind: pa.DataType) -> None:
        types = pa.types
        ordered = (types.is_timestamp, types.is_date, types.is_integer, types.is_decimal, types.is_floating)
        if not any(test(kind) for test in (*ordered, types.is_binary, types.is_large_binary, types.is_null)):
            raise self.refusal(kind)

    def less_overlap(self, value: Value | None) -> Value | None:
        overlap = DEFAULT_OVERLAP if self.overlap is None and isinstance(value, date) else self.overlap
        if value is None or not overlap:
            return value
        if isinstance(value, date) and isinstance(overlap, timedelta):
            moment = value if isinstance(value, datetime) else datetime.combine(value, time(), UTC)
            moment -= min(overlap, moment - datetime.min.replace(tzinfo=UTC))
            return moment if isinstance(value, datetime) else moment.date()
        if isinstance(value, date) or isinstance(overlap, timedelta):
            needed = "a duration, such as `10m`" if isinstance(value, date) else "a number"
            raise SourceError(f"`{self.column}` is of type {_type_name(value)}, so its `overlap` must be {needed}.")
        if isinstance(value, bytes):
            return max(int.from_bytes(value) - math.ceil(overlap), 0).to_bytes(ROWVERSION_BYTES)
        if isinstance(value, Decimal):
            return _EXACT.subtract(value, Decimal(str(overlap)))
        return value - (math.ceil(overlap) if isinstance(value, int) else overlap)

    def _peak(self, values: pa.Array) -> Any:
        if values.type == pa.string():
            values, self.is_text = self._times(values), True
        self.check_type(values.type)
        if pa.types.is_temporal(values.type):
            values = values.cast(TIMESTAMP if pa.types.is_timestamp(values.type) else pa.date32())
            now = self._now if values.type == TIMESTAMP else self._now.date()
            if (is_future := pc.greater(values, pa.scalar(now, values.type))).true_count:
                values, self._limit = values.filter(pc.invert(is_future)), now
        if (value := pc.max(values).as_py()) is not None:
            self._check_value(value)
        return value

    def _times(self, text: pa.Array) -> pa.Array:
        from pipetree_assets.sources.values.parse import Spelling, every, matches, parse

        text = text.filter(pc.not_equal(text, ""))
        times = parse(text, TIMESTAMP, Spelling()) if every(matches(text, r"\d{4}-\d\d-\d\d.*")) else None
        if times is None:
            raise self.refusal("text that is no ISO date or time")
        return times

    def _check_value(self, value: Value) -> None:
        if isinstance(value, float) and not math.isfinite(value):
            raise self.refusal(value)
        if isinstance(value, bytes) and len(value) != ROWVERSION_BYTES:
            raise self.refusal(f"binary values of {len(value)} bytes")
        before, now = self.stored.get("type"), _type_name(value)
        if before not in (None, now) and not {before, now} <= _NUMBERS:
            raise SourceError(
                f"The incremental column `{self.column}` has changed its type from {before} to {now}. "
                "Run once with `--run-mode full`."
            )
        # An overlap of the wrong kind fails the first run rather than the second.
        self.less_overlap(value)


def read_since(request: ReadRequest, read: Callable[[Value | None], Extract]) -> Extract:
    """Reads a source that can only be asked for its rows from a value on. The rows then tell the watermark."""
    watermark = Watermark.of(request)
    extract = read(watermark.since if watermark else None)
    if watermark is None:
        return extract
    if watermark.read_all_for_new_columns(extract.data.schema.names):
        extract = read(None)
    mark = watermark.memory(watermark.advanced(lambda below: _values(extract, watermark, below)))
    return replace(extract, memory={**extract.memory, **mark}, is_once_only=bool(mark))


def _values(extract: Extract, watermark: Watermark, below: Value | None) -> Iterator[pa.Array]:
    data = extract.data
    if not isinstance(data, ParquetFiles):
        from pyspark.sql import functions

        from pipetree_assets.engine.pyspark_private import to_arrow

        # The frame is computed later, so a source that moves in between has rows read twice, never skipped.
        column = functions.col("`" + watermark.find_column(data.columns).replace("`", "``") + "`")
        rows = data if below is None else data.where(column < functions.lit(below))
        yield from to_arrow(rows.select(functions.max(column)))[0].chunks
        return
    # Flat, a field `at` of the struct `meta` is called `meta.at`. So is it in Parquet.
    for file in data.files:
        name = watermark.find_column(_flat(data.schema.empty_table()).column_names)
        with file.open() as stream:
            for batch in pq.ParquetFile(stream).iter_batches(columns=[name]):
                yield from (_number_if_digits(column.combine_chunks()) for column in _flat(pa.table(batch)).columns)


def _flat(table: pa.Table) -> pa.Table:
    return _flat(table.flatten()) if any(map(pa.types.is_struct, table.schema.types)) else table


def _number_if_digits(values: pa.Array) -> pa.Array:
    """Web APIs often give seconds since 1970 as text."""
    if values.type == pa.string():
        text = values.filter(pc.not_equal(values, ""))
        for pattern, kind in ((r"^\d{1,18}$", pa.int64()), (r"^\d{1,18}(\.\d{1,6})?$", pa.decimal128(24, 6))):
            if pc.all(pc.match_substring_regex(text, pattern), min_count=0).as_py():
                return text.cast(kind)
    return values


def _text(value: Value) -> str:
    return value.hex() if isinstance(value, bytes) else value.isoformat() if isinstance(value, date) else str(value)


def _type_name(value: Value) -> str:
    names = {datetime: "timestamp", date: "date", int: "integer", Decimal: "decimal", float: "float"}
    return names.get(type(value), "rowversion")
