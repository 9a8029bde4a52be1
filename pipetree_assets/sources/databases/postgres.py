"""PostgreSQL through ADBC, which turns a binary COPY into Arrow batches.

The first query locks the tables until the read ends, and each later one takes a new snapshot. A snapshot from before
the lock would show a table as empty that has since been truncated and filled again, or rewritten by ALTER TABLE.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
from sqlalchemy import URL

from pipetree_assets.config.type_names import MAX_PRECISION
from pipetree_assets.errors import missing_extra
from pipetree_assets.sources.base import TIMESTAMP, ReadRequest
from pipetree_assets.sources.databases.database import CONNECT_SECONDS, Database, SqlColumn, SqlRelation
from pipetree_assets.sources.incremental import Value
from pipetree_assets.sources.values.decimals import NARROWEST
from pipetree_assets.sources.values.parse import Spelling, parse

# The driver gives these as they are. The server turns all others into text.
_NATIVE = {
    "bool": pa.bool_(),
    "int2": pa.int16(),
    "int4": pa.int32(),
    "int8": pa.int64(),
    "float4": pa.float32(),
    "float8": pa.float64(),
    "bytea": pa.binary(),
    "date": pa.date32(),
    "timestamp": TIMESTAMP,
    "timestamptz": TIMESTAMP,
    **dict.fromkeys(["text", "varchar", "bpchar"], pa.string()),
}
# The driver's usual 16 MB are slower, and leave more memory behind.
_BATCH_BYTES = 2 << 20
# The driver can't carry `infinity`, so it travels as a day that nobody means. The numbers count days since 1970.
_INFINITIES = {"-infinity": ("1000-01-01 BC", -1_084_405, date.min), "infinity": ("12000-01-01", 3_663_382, date.max)}
_OUT_OF_CALENDAR = "holds a time outside the years 1 to 9999"
_APPLICATION = "pipetree"
# Any user may see these. Even one that has not written yet counts, since `now()` is the time at which it began.
_OPEN_TRANSACTIONS = SqlRelation(
    "pg_locks LEFT JOIN pg_stat_activity USING (pid)",
    [SqlColumn("id", "coalesce(virtualxid, transactionid::text)", pa.string())],
).where(
    "locktype IN ('virtualxid', 'transactionid') AND mode = 'ExclusiveLock'",
    "pid IS NULL OR pid <> pg_backend_pid() AND datname = current_database() AND usesysid IS NOT NULL"
    f" AND application_name <> '{_APPLICATION}'",
)
_MAY_SEE_THEM = "has_table_privilege('pg_locks', 'select') AND has_table_privilege('pg_stat_activity', 'select')"
SETTINGS = ("TimeZone = 'UTC'", "DateStyle = 'ISO'", "IntervalStyle = 'iso_8601'", "extra_float_digits = 3")


class Postgres(Database):
    def __init__(self, request: ReadRequest, url: URL, snapshot: str | None = None) -> None:
        """Given a `snapshot` that another connection has exported, all queries see that one."""
        super().__init__(request)
        self.url, self._snapshot = url, snapshot

    @property
    def address(self) -> str:
        """This is the URL as libpq takes it."""
        defaults = {"connect_timeout": str(CONNECT_SECONDS), "keepalives_idle": "60", "client_encoding": "UTF8"}
        url = self.url.set(
            drivername="postgresql", query={"application_name": _APPLICATION, **defaults, **self.url.query}
        )
        # SQLAlchemy writes a space as `+`, which libpq would keep.
        address, _, settings = url.render_as_string(hide_password=False).partition("?")
        return f"{address.replace(' ', '%20')}?{settings.replace('+', '%20')}"

    @contextmanager
    def connected(self) -> Iterator[None]:
        try:
            from adbc_driver_postgresql import dbapi
        except ImportError:
            raise missing_extra("postgres", "Reading PostgreSQL") from None
        try:
            connection = dbapi.connect(self.address)
            self._cursor = connection.cursor()
            self._cursor.adbc_statement.set_options(**{"adbc.postgresql.batch_size_hint_bytes": str(_BATCH_BYTES)})
            try:
                isolation = "REPEATABLE READ" if self._snapshot else "READ COMMITTED"
                self._cursor.execute(f"SET TRANSACTION ISOLATION LEVEL {isolation}, READ ONLY")
                if self._snapshot:
                    self._cursor.execute(f"SET TRANSACTION SNAPSHOT '{self._snapshot}'")
                for setting in SETTINGS:
                    self._cursor.execute(f"SET LOCAL {setting}")
                yield
            finally:
                for resource in (self._cursor, connection):
                    with suppress(dbapi.Error):
                        resource.close()
        except dbapi.Error as error:
            raise self._failure(error) from None

    def quote(self, name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    def literal(self, value: Value, column: SqlColumn) -> str:
        # Untyped, so that it takes the column's type: a `real` equals no `double precision`.
        text = f"\\x{value.hex()}" if isinstance(value, bytes) else f"{value:f}" if type(value) is Decimal else value
        return f"'{text}'"

    def table(self, parts: Sequence[str]) -> SqlRelation:
        """Tries the name as it is spelled, and then in lower case, as PostgreSQL reads a name without quotes."""
        name = ".".join(map(self.quote, parts))
        self._cursor.execute("SELECT to_regclass($1) IS NULL AND to_regclass($2) IS NOT NULL", (name, name.lower()))
        ((is_lower,),) = self._cursor.fetchall()
        return self.query(name.lower() if is_lower else name)

    def query(self, sql: str) -> SqlRelation:
        self._cursor.execute(f"SELECT * FROM {sql} LIMIT 0")
        return SqlRelation(sql, [self._column(field) for field in self._cursor.fetch_arrow_table().schema])

    def open_transactions(self) -> set[str]:
        self._cursor.execute(f"SELECT {_MAY_SEE_THEM}")
        return set(self.values(_OPEN_TRANSACTIONS)) if self._cursor.fetchall()[0][0] else set()

    def as_declared(self, column: SqlColumn) -> SqlColumn:
        declared, is_unsized = self.declared_type(column.name), column.type is NARROWEST
        if declared == "double" and is_unsized:
            return replace(column, form="{0}::numeric::float8", type=pa.float64())
        if declared == "string" or (declared and is_unsized):
            form = "{0}::numeric::text" if column.native == "money" else "{0}::text"
            return replace(column, form=form, type=pa.string())
        return column

    def rows(self, relation: SqlRelation) -> Iterator[pa.RecordBatch]:
        columns = relation.columns
        # The driver would flatten an array of arrays.
        lists = [column for column in columns if pa.types.is_list(column.type)]
        selected = [column.expression for column in columns] + [f"array_ndims({column.sql}) > 1" for column in lists]
        yield self._batch([pa.array([], column.type) for column in columns], columns)
        self._cursor.execute(f"SELECT {', '.join(selected)} FROM {relation.sql}")
        try:
            for batch in self._cursor.fetch_record_batch():
                for column, is_nested in zip(lists, batch.columns[len(columns) :], strict=True):
                    if is_nested.true_count:
                        raise self.misfit(column.name, "holds an array of several dimensions")
                yield self._batch(batch.columns[: len(columns)], columns)
        except (OSError, pa.ArrowException) as error:
            raise self._failure(error) from None
        # Only a transaction that is still alive has sent all its rows.
        self._cursor.execute("SELECT 1")
        self._cursor.fetchall()

    def _column(self, field: pa.Field) -> SqlColumn:
        name = field.metadata[b"POSTGRESQL:type"].decode()
        is_list, name = pa.types.is_list(field.type), name.removeprefix("_")
        form, kind, brackets = "{0}", _NATIVE.get(name), "[]" * is_list
        if name in ("numeric", "money"):
            form, kind = f"{{0}}::numeric{brackets}", _decimal(int(field.metadata.get(b"POSTGRESQL:typmod", -1)))
            name = "money" if name == "money" else "unsized" if kind is NARROWEST else name
        if kind is None:
            form, kind = f"{form}::text{brackets}", pa.string()
        elif pa.types.is_temporal(kind) and is_list:
            for infinity, (day, *_) in _INFINITIES.items():
                form = f"array_replace({form}, '{infinity}', '{day}')"
        elif pa.types.is_temporal(kind):
            cases = " ".join(f"WHEN '{infinity}' THEN '{day}'" for infinity, (day, *_) in _INFINITIES.items())
            form = f"CASE {{0}} {cases} ELSE {{0}} END"
        return SqlColumn(field.name, self.quote(field.name), pa.list_(kind) if is_list else kind, form, name, is_list)

    def _batch(self, arrays: Sequence[pa.Array], columns: Sequence[SqlColumn]) -> pa.RecordBatch:
        typed = [self.typed(values, column.type, column) for values, column in zip(arrays, columns, strict=True)]
        return pa.record_batch(typed, [column.name for column in columns])

    def typed(self, values: pa.Array, kind: pa.DataType, column: SqlColumn) -> pa.Array:
        if pa.types.is_list(kind):
            items = self.typed(values.values, kind.value_type, column)
            return pa.ListArray.from_arrays(values.offsets, items, mask=values.is_null())
        if not pa.types.is_decimal(kind):
            values = values.cast(kind)
            return self._in_calendar(values, column.name) if pa.types.is_temporal(kind) else values
        text = getattr(values, "storage", values).cast(pa.string())
        numbers = parse(text, kind, Spelling()) if column.native == "numeric" else self.fitted(column.name, text)
        if numbers is None:
            problem = "holds NaN, or more digits than its decimal can take. Use `round`, or declare the type `double`"
            raise self.misfit(column.name, problem)
        return numbers

    def _in_calendar(self, times: pa.Array, name: str) -> pa.Array:
        def is_within(times: pa.Array) -> bool:
            ends = pc.min_max(times)
            days = pa.array([ends["min"], ends["max"]]).cast(pa.date32())
            return not pc.or_(pc.less(days, date.min), pc.greater(days, date.max)).true_count

        if is_within(times):
            return times
        for infinity, (_, number, day) in _INFINITIES.items():
            is_infinite = pc.equal(times, pa.scalar(number, pa.date32()).cast(times.type))
            self.replaced[name, f"were `{infinity}`, and are stored as {day}"] += is_infinite.true_count
            times = pc.if_else(is_infinite, pa.scalar(day).cast(times.type), times)
        if not is_within(times):
            raise self.misfit(name, _OUT_OF_CALENDAR)
        return times

    def _failure(self, error: Exception) -> Exception:
        text = re.sub(r"(?s)^\w+: |\[libpq\] |\n+(LINE \d+|Query was):.*", "", str(error))
        if "would overflow" in text or "timestamp value" in text:
            return self.misfit("COLUMN", _OUT_OF_CALENDAR)
        return self.failure(text)


def _decimal(modifier: int) -> pa.DataType | None:
    """Unpacks PostgreSQL's precision and scale. Returns None if Delta has no such decimal."""
    if modifier < 0:
        return NARROWEST
    precision, scale = divmod(modifier - 4, 1 << 16)
    scale -= 2048 * (scale >= 1024)
    precision, scale = max(precision - scale, 0) + max(scale, 0), max(scale, 0)
    return pa.decimal128(precision, scale) if precision <= MAX_PRECISION else None
