"""A DuckDB file, which is opened read-only and streamed as Arrow batches."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import date
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from sqlalchemy import URL

from pipetree_assets.sources.base import ReadRequest
from pipetree_assets.sources.databases.database import Database, SqlColumn, SqlRelation
from pipetree_assets.sources.databases.duckdb_connection import connect, duckdb_errors
from pipetree_assets.sources.incremental import Value
from pipetree_assets.sources.staging import conform, portable_schema

# Arrow gets these as they are, by DuckDB's id of the type. DuckDB turns all others into text.
_NATIVE = {
    *("boolean", "float", "double", "decimal", "blob", "date"),
    *(f"{sign}{size}" for sign in ("", "u") for size in ("tinyint", "smallint", "integer", "bigint")),
    *("timestamp", "timestamp with time zone", "timestamp_s", "timestamp_ms", "timestamp_ns"),
}
_BATCH_ROWS = 16_384
# DuckDB would otherwise fill most of the machine's memory with the blocks that it has read.
_MEMORY_LIMIT = "1GB"


class DuckDb(Database):
    def __init__(self, request: ReadRequest, url: URL) -> None:
        super().__init__(request)
        self.url = url

    @contextmanager
    def connected(self) -> Iterator[None]:
        file = self.existing_file(self.url)
        with duckdb_errors(self.failure), closing(connect(str(file), read_only=True)) as self._connection:
            # A view may read a CSV file by a path from the database's folder, as those of dbt do.
            folders = _text(f"{self.request.system.folder},{file.parent}")
            for setting in ("TimeZone = 'UTC'", f"memory_limit = '{_MEMORY_LIMIT}'", f"file_search_path = {folders}"):
                self._connection.execute(f"SET {setting}")
            yield

    def quote(self, name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    def literal(self, value: Value, column: SqlColumn) -> str:
        if isinstance(value, bytes):
            return f"from_hex('{value.hex()}')"
        # It is untyped, so that it takes the column's type.
        return _text(f"{value:f}" if isinstance(value, Decimal) else str(value))

    def table(self, parts: Sequence[str]) -> SqlRelation:
        # A schema that is named like the file, which is the default with dbt, would be ambiguous without the database.
        ((database,),) = self._connection.execute("SELECT current_database()").fetchall()
        return self.query(".".join(map(self.quote, [database, *parts] if len(parts) == 2 else parts)))

    def query(self, sql: str) -> SqlRelation:
        found = self._connection.sql(f"SELECT * FROM {sql}")
        # A struct's field may have braces in its name, which the form must not take for its own.
        targets = (self._readable(kind).replace("{", "{{").replace("}", "}}") for kind in found.types)
        columns = [
            SqlColumn(name, self.quote(name), form=f"CAST({{0}} AS {target})")
            for name, target in zip(found.columns, targets, strict=True)
        ]
        empty = self._connection.sql(f"{_select(SqlRelation(sql, columns))} LIMIT 0").to_arrow_table()
        types = portable_schema(empty.rename_columns(found.columns).schema).types
        return SqlRelation(sql, [replace(column, type=kind) for column, kind in zip(columns, types, strict=True)])

    def as_declared(self, column: SqlColumn) -> SqlColumn:
        if self.declared_type(column.name) == "string" and column.type != pa.binary():
            return replace(column, form="CAST({0} AS VARCHAR)", type=pa.string())
        return column

    def rows(self, relation: SqlRelation) -> Iterator[pa.RecordBatch]:
        schema = pa.schema((column.name, column.type) for column in relation.columns)
        yield pa.RecordBatch.from_pylist([], schema)
        try:
            for batch in self._connection.sql(_select(relation)).to_arrow_reader(_BATCH_ROWS):
                yield pa.record_batch(list(map(self._typed, batch.columns, schema)), schema)
        except (OSError, pa.ArrowException) as error:
            raise self.failure(str(error).partition("\n\nLINE ")[0]) from None

    def _readable(self, kind: Any) -> str:
        """Gives the nearest type that a table can store, at any depth."""
        parts = dict(kind.children) if kind.id in ("list", "array", "map", "struct") else {}
        match kind.id:
            case "list" | "array":
                return f"{self._readable(parts['child'])}[]"
            case "map":
                return f"MAP({self._readable(parts['key'])}, {self._readable(parts['value'])})"
            case "struct":
                return f"STRUCT({', '.join(f'{self.quote(name)} {self._readable(t)}' for name, t in parts.items())})"
            case "hugeint" | "uhugeint":
                # It is the type of any sum of integers. The cast fails for a value of 39 digits.
                return "DECIMAL(38, 0)"
        return str(kind) if kind.id in _NATIVE else "VARCHAR"

    def _typed(self, values: pa.Array, field: pa.Field) -> pa.Array:
        if not pa.types.is_temporal(field.type):
            typed = conform(values, field, self.request.note)
        else:
            # DuckDB stores `infinity` as the highest number, and `-infinity` as its negative.
            numbers = values.view(pa.int32() if pa.types.is_date32(values.type) else pa.int64())
            highest = 2 ** (numbers.type.bit_width - 1) - 1
            is_finite = pc.not_equal(pc.abs(numbers), highest)
            typed = conform(pc.if_else(is_finite, values, None), field, self.request.note)
            for infinity, number, day in (("-infinity", -highest, date.min), ("infinity", highest, date.max)):
                is_infinite = pc.equal(numbers, number)
                self.replaced[field.name, f"were `{infinity}`, and are stored as {day}"] += is_infinite.true_count
                typed = pc.if_else(is_infinite, pa.scalar(day).cast(field.type), typed)
        if not _is_in_calendar(typed):
            raise self.misfit(field.name, "holds a time outside the years 1 to 9999")
        return typed


def _is_in_calendar(values: pa.Array) -> bool:
    if pa.types.is_struct(values.type):
        return all(map(_is_in_calendar, values.flatten()))
    if pa.types.is_nested(values.type):
        return _is_in_calendar(values.values)
    if not pa.types.is_temporal(values.type):
        return True
    days = values.cast(pa.date32())
    return not pc.or_(pc.less(days, date.min), pc.greater(days, date.max)).true_count


def _select(relation: SqlRelation) -> str:
    items = (f"{column.expression} AS pipetree_{place}" for place, column in enumerate(relation.columns))
    return f"SELECT {', '.join(items)} FROM {relation.sql}"


def _text(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"
