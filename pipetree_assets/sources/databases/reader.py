"""Reads a table or a query: its columns, the watermark, the keys if they are to be compared, and then the rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import date, datetime, timedelta

import pyarrow as pa
from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from pipetree_assets.config.server_options import SqlOptions
from pipetree_assets.errors import SourceError
from pipetree_assets.sources.base import Extract, Reader, ReadRequest
from pipetree_assets.sources.databases.alchemy import Alchemy, MySql, Sqlite
from pipetree_assets.sources.databases.database import Database, SqlRelation
from pipetree_assets.sources.databases.duckdb_source import DuckDb
from pipetree_assets.sources.databases.jdbc import Jdbc
from pipetree_assets.sources.databases.odbc import Odbc
from pipetree_assets.sources.databases.postgres import Postgres
from pipetree_assets.sources.incremental import Value, Watermark
from pipetree_assets.sources.late_rows import memory_before_rows
from pipetree_assets.sources.staging import refuse_repeats

_BY_SCHEME: dict[str, Callable[[ReadRequest, URL], Database]] = {
    "duckdb": DuckDb,
    "mysql": MySql,
    "mariadb": MySql,
    "sqlite": Sqlite,
}


class SqlReader(Reader):
    def read(self, days: Sequence[date] | None = None) -> Extract:
        request, database, watermark = self.request, database_of(self.request), Watermark.of(self.request)
        mark = {}
        with database.connected():
            relation = database.relation(request.source.object.strip())
            refuse_repeats((column.name for column in relation.columns), "The source")
            columns = {column.name: database.as_declared(column) for column in relation.columns}
            wanted = relation.only(*columns.values())
            if watermark:
                cursor = _SqlCursor(database, relation, watermark)
                watermark.read_all_for_new_columns(columns)
                mark = memory_before_rows(watermark, cursor, counts=not cursor.settled)
                if watermark.since is not None:
                    wanted = wanted.where(f"{cursor.at_or_above(watermark.since)} OR {cursor.column.sql} IS NULL")
            # A key that comes in between is then among the rows, and one that goes is found next time.
            compares = request.table.compares_keys and request.stored_names
            key = [columns[name] for name in request.key_among(columns)] if compares else []
            keys = database.extract(relation.only(*key)) if key else None
            database.replaced.clear()
            rows = database.extract(wanted, may_split=True)
        database.note_replacements()
        return Extract(rows, database.memory | mark, is_once_only=bool(mark), keys=keys)


def database_of(request: ReadRequest) -> Database:
    system = request.system
    if system.type == "sqlserver":
        return (Jdbc if request.engine == "spark" else Odbc)(request)
    try:
        url = make_url(request.options(SqlOptions).url.strip())
    except (ArgumentError, ValueError):
        url = None
    if url is None or "@" in (url.host or "") or "@" in (url.host and url.database or ""):
        raise SourceError(
            f"The `url` of system `{system.name}` must look like postgresql://USER:PASSWORD@HOST:5432/DATABASE, "
            "mysql://..., sqlite:///FILE or duckdb:///FILE. "
            "In a password, write `@` as %40, `/` as %2F and `%` as %25."
        )
    scheme = url.get_backend_name()
    return (Postgres if scheme.startswith("postgres") else _BY_SCHEME.get(scheme, Alchemy))(request, url)


class _SqlCursor:
    """The questions of `late_rows.IncrementalCursor`, in SQL."""

    def __init__(self, database: Database, relation: SqlRelation, watermark: Watermark) -> None:
        self._database, self._relation, self._watermark = database, relation, watermark
        columns = {column.name: column for column in relation.columns}
        self.column = columns[watermark.find_column(columns)]
        if self.column.type not in (None, pa.string()):
            watermark.check_type(self.column.type)
        self.settled = database.settled(self.column, watermark)

    def at_or_above(self, value: Value) -> str:
        name = self.column.sql
        if not (isinstance(value, date) and (self._database.has_text_times or self._watermark.is_text)):
            return f"{name} >= {self._database.literal(value, self.column)}"
        # Texts sort like their times only up to the day, and a zone moves that by one. Other spellings always count.
        day = max(value.date() if isinstance(value, datetime) else value, date(1, 1, 2)) - timedelta(days=1)
        return f"{name} >= '{day}' OR {name} NOT LIKE '____-__-__%'"

    def highest(self, since: Value | None, below: Value | None) -> Iterator[pa.Array]:
        rows, column = self._between(since, below), self.column
        if column.type not in (pa.string(), pa.binary()):
            *_, top = self._database.rows(rows.only(replace(column, sql=f"MAX({column.sql})")))
            kind = top[0].type
            if not (kind == pa.string() or (self._database.has_text_times and pa.types.is_temporal(kind))):
                return iter([top[0]])
        # The highest text need not be the latest time.
        return (batch[0] for batch in self._database.rows(rows.only(column)))

    def count(self, since: Value | None, below: Value) -> int:
        return self._database.values(self._between(since, below).only(self._database.count_of_rows))[0]

    def open_transactions(self) -> set[str]:
        return set() if self.settled else self._database.open_transactions()

    def _between(self, since: Value | None, below: Value | None) -> SqlRelation:
        lower = [] if since is None else [self.at_or_above(since)]
        upper = [] if below is None else [f"NOT ({self.at_or_above(below)})"]
        return self._relation.where(*lower, *upper, *filter(None, [self.settled]))
