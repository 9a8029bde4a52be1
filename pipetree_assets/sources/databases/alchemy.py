"""Any database that has a SQLAlchemy dialect, and what MySQL and SQLite need besides."""

import ssl
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from inspect import signature
from typing import Any, ClassVar

import pyarrow as pa
import sqlalchemy as sa

from pipetree_assets.config.type_names import MAX_PRECISION
from pipetree_assets.errors import SourceError, did_you_mean, missing_extra
from pipetree_assets.sources.base import TIMESTAMP, ReadRequest
from pipetree_assets.sources.databases.database import (
    CONNECT_SECONDS,
    FIRST_BATCH_ROWS,
    Database,
    SqlColumn,
    SqlRelation,
    next_batch_rows,
)
from pipetree_assets.sources.databases.values import Converter, Unfit
from pipetree_assets.sources.incremental import Value

_TYPES = {
    sa.Boolean: pa.bool_(),
    sa.Integer: pa.int64(),
    sa.Float: pa.float64(),
    sa.DateTime: TIMESTAMP,
    sa.Date: pa.date32(),
    sa.String: pa.string(),
}
# MySQL's own names, in PyMySQL's terms.
_SSL_MODES: dict[str, dict[str, Any]] = {
    "": {},
    "PREFERRED": {},
    "DISABLED": {"ssl_disabled": True},
    "REQUIRED": {"ssl": {"verify_mode": False, "check_hostname": False}},
    "VERIFY_CA": {"ssl": {"verify_mode": True, "check_hostname": False}},
    # Without a file, PyMySQL would not check the name. The system's own certificates are in this folder.
    "VERIFY_IDENTITY": {"ssl": {"verify_mode": True, "capath": ssl.get_default_verify_paths().openssl_capath}},
}
_SSL_FILES = ("ca", "cert", "key")


class Alchemy(Database):
    # The statements that begin a read.
    _OPENING: ClassVar[Sequence[str]] = ()

    def __init__(self, request: ReadRequest, url: sa.URL) -> None:
        super().__init__(request)
        self.url, self._convert = url, Converter(self)

    @contextmanager
    def connected(self) -> Iterator[None]:
        try:
            engine = self._engine()
        except (ImportError, sa.exc.NoSuchModuleError) as error:
            raise self._without_driver(error) from None
        try:
            with engine.connect() as connection:
                self._connection = connection.execution_options(no_parameters=True)
                for statement in self._OPENING:
                    self._connection.exec_driver_sql(statement)
                try:
                    yield
                except SourceError:
                    # To close a result in order, a driver may first read all the rest of it.
                    connection.invalidate()
                    raise
        except sa.exc.DBAPIError as error:
            raise self.failure(str(error.orig), is_lost=error.connection_invalidated) from None

    def inspector(self) -> sa.Inspector:
        return sa.inspect(self._connection)

    def quote(self, name: str) -> str:
        quoted = self._connection.dialect.identifier_preparer.quote(name)
        # It doubles `%` for drivers that format statements, which none does without parameters.
        return quoted if quoted.count("%") == name.count("%") else quoted.replace("%%", "%")

    def literal(self, value: Value, column: SqlColumn) -> str:
        return str(sa.literal(value).compile(dialect=self._connection.dialect, compile_kwargs={"literal_binds": True}))

    def table(self, parts: Sequence[str]) -> SqlRelation:
        inspector, (*schema, name) = self.inspector(), parts
        try:
            with warnings.catch_warnings(action="ignore", category=sa.exc.SAWarning):
                types = {c["name"]: _type(c["type"]) for c in inspector.get_columns(name, ".".join(schema) or None)}
        except sa.exc.NoSuchTableError:
            hint = "" if schema else did_you_mean(name, inspector.get_table_names())
            raise self.failure(f"it has no table `{'.'.join(parts)}` that this user may see.{hint}") from None
        return self._described(".".join(map(self.quote, parts)), types)

    def query(self, sql: str) -> SqlRelation:
        return self._described(sql, {})

    def as_declared(self, column: SqlColumn) -> SqlColumn:
        return replace(column, type=pa.string()) if self.declared_type(column.name) == "string" else column

    def rows(self, relation: SqlRelation) -> Iterator[pa.RecordBatch]:
        columns, count, done = relation.columns, FIRST_BATCH_ROWS, 0
        names = [column.name for column in columns]
        yield pa.RecordBatch.from_pylist([], pa.schema((c.name, c.type or pa.null()) for c in columns))
        sql = f"SELECT {', '.join(column.expression for column in columns)} FROM {relation.sql}"
        result = self._connection.exec_driver_sql(sql, execution_options={"stream_results": True})
        while rows := result.fetchmany(count):
            try:
                batch = pa.record_batch(list(map(self._convert, columns, zip(*rows, strict=True))), names)
            except Unfit as problem:
                row = dict(zip(names, rows[problem.place], strict=True))
                raise self._misfit_in(row, done + problem.place + 1, problem) from None
            count, done = next_batch_rows(batch), done + len(rows)
            yield batch
        # Only a connection that is still alive has sent all its rows.
        self._connection.execute(sa.select(sa.literal_column("1"))).all()

    def _misfit_in(self, row: dict[str, Any], number: int, problem: Unfit) -> SourceError:
        table, hides = self.request.table, self.request.hides
        key = {name.lower() for name in table.business_key}
        found = [f"{name} = {value}" for name, value in row.items() if table.name_for(name).lower() in key]
        where = f"the row with {', '.join(found)}" if found and not hides(None) else f"row {number}"
        value = "a value" if hides(problem.column) else repr(row[problem.column])[:80]
        return self.misfit(problem.column, f"holds {value} in {where}, which {problem}")

    def _engine(self) -> sa.Engine:
        return sa.create_engine(self.url, poolclass=sa.NullPool)

    def _without_driver(self, error: Exception) -> Exception:
        return SourceError(f"Install the SQLAlchemy dialect and driver for `{self.url.drivername}`: {error}")

    def _described(self, sql: str, types: dict[str, pa.DataType | None]) -> SqlRelation:
        with self._connection.exec_driver_sql(f"SELECT * FROM {sql} WHERE 1 = 0") as result:
            found = list(zip(result.keys(), result.cursor.description, strict=True))
        columns = []
        for name, told in found:
            kind = types.get(name)
            column = SqlColumn(name, self.quote(name), kind, native="text" if kind == pa.string() else "")
            columns.append(self._column(column, told, sql))
        return SqlRelation(sql, columns)

    def _column(self, column: SqlColumn, description: Sequence[Any], source: str) -> SqlColumn:
        """`description` is the driver's, by Python's database API."""
        return column


class MySql(Alchemy):
    _OPENING = (
        "SET SESSION time_zone = '+00:00', net_write_timeout = 600",
        "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED",
        "START TRANSACTION READ ONLY",
    )
    # By the protocol's type code. A FLOAT would come with six digits only, and a TIME may be negative or over a day.
    _BY_CODE: ClassVar[dict[int, tuple[str, pa.DataType | None]]] = {
        4: ("{} + 0e0", pa.float32()),
        7: ("{}", TIMESTAMP),
        10: ("{}", pa.date32()),
        11: ("CAST({} AS CHAR)", pa.string()),
        12: ("{}", TIMESTAMP),
        16: ("CAST({} AS UNSIGNED)", None),
    }

    def literal(self, value: Value, column: SqlColumn) -> str:
        return f"x'{value.hex()}'" if isinstance(value, bytes) else super().literal(value, column)

    def open_transactions(self) -> set[str]:
        name = SqlColumn("id", "CONCAT(trx_mysql_thread_id, ' ', trx_started)", pa.string())
        try:
            return set(self.values(SqlRelation("information_schema.innodb_trx", [name]).where("trx_lock_structs > 0")))
        except sa.exc.DBAPIError as error:
            if error.connection_invalidated:
                raise
            # The user lacks the privilege PROCESS.
            return set()

    def _engine(self) -> sa.Engine:
        if self.url.drivername.partition("+")[2] not in ("", "pymysql"):
            return super()._engine()
        query = {key.replace("-", "_"): value for key, value in self.url.query.items()}
        mode = str(query.pop("ssl_mode", "")).upper()
        if mode not in _SSL_MODES:
            raise SourceError(f"`ssl-mode` must be one of {', '.join(filter(None, _SSL_MODES))}, not `{mode}`.")
        # PyMySQL would send a password as Latin-1.
        given: dict[str, Any] = {"password": (self.url.password or "").encode(), **_SSL_MODES[mode]}
        if "ssl" in given:
            given["ssl"] = given["ssl"] | {key: query.pop(f"ssl_{key}") for key in _SSL_FILES if f"ssl_{key}" in query}
        defaults = {"connect_timeout": str(CONNECT_SECONDS), "charset": "utf8mb4"}
        url = self.url.set(drivername="mysql+pymysql", query=defaults | query)
        engine = sa.create_engine(url, poolclass=sa.NullPool, connect_args=given)
        known = signature(engine.dialect.loaded_dbapi.connect).parameters
        if key := min(engine.dialect.create_connect_args(url)[1].keys() - known.keys(), default=None):
            raise SourceError(f"The `url` has the unknown setting `{key}`.{did_you_mean(key, [*known, 'ssl-mode'])}")
        return engine

    def _without_driver(self, error: Exception) -> Exception:
        is_ours = getattr(error, "name", None) == "pymysql"
        return missing_extra("mysql", "Reading MySQL or MariaDB") if is_ours else super()._without_driver(error)

    def _column(self, column: SqlColumn, description: Sequence[Any], source: str) -> SqlColumn:
        form, kind = self._BY_CODE.get(description[1], ("{}", column.type))
        return replace(column, form=form, type=kind)


class Sqlite(Alchemy):
    _OPENING = ("BEGIN",)
    has_text_times = True

    def _engine(self) -> sa.Engine:
        file = self.existing_file(self.url)
        url = self.url.set(database=file.as_uri(), query={**self.url.query, "mode": "ro", "uri": "true"})
        return sa.create_engine(url, poolclass=sa.NullPool)

    def _column(self, column: SqlColumn, description: Sequence[Any], source: str) -> SqlColumn:
        """A column without a known type is text if any of its values is, however late that comes."""
        stored = self.request.stored_types.get(column.name.lower())
        if column.type is None and stored is None:
            texts = f"SELECT 1 FROM {source} WHERE typeof({column.sql}) = 'text' AND {column.sql} <> '' LIMIT 1"
            stored = pa.string() if self._connection.exec_driver_sql(texts).first() else None
        return replace(column, type=stored) if column.type is None and stored == pa.string() else column


def _type(kind: sa.types.TypeEngine[Any]) -> pa.DataType | None:
    if isinstance(kind, sa.BigInteger) and getattr(kind, "unsigned", False):
        return pa.decimal128(20, 0)
    if isinstance(kind, sa.Numeric) and not isinstance(kind, sa.Float) and kind.precision:
        scale = kind.scale or 0
        return pa.decimal128(kind.precision, scale) if 0 <= scale <= kind.precision <= MAX_PRECISION else pa.string()
    return next((found for general, found in _TYPES.items() if isinstance(kind, general)), None)
