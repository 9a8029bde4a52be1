"""A DuckDB file as a target."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from pipetree_assets.errors import TargetError, TransientError
from pipetree_assets.sources.databases.duckdb_connection import connect, duckdb_errors
from pipetree_assets.storage import LocalLocation, Location
from pipetree_assets.targets.database import GOING, Restructured, TargetDatabase, TargetObject, listed, literal, quote
from pipetree_assets.targets.layout import CURRENT_COMMENT, ROW_HASH, ROW_HASH_COMMENT, CopyLayout, Reshape

if TYPE_CHECKING:
    from pyspark.sql.types import DataType

# A short query of a reader is waited for.
_TRIES, _PAUSE_SECONDS = 5, 0.2
_ARROW_ROWS = "pipetree_arrow_rows"


class DuckDbFile(TargetDatabase):
    row_id = "rowid"
    system_columns = frozenset({"rowid"})

    def __init__(self, file: Path, pause: Callable[[float], None]) -> None:
        self._file, self._pause = file, pause

    def reading(self) -> AbstractContextManager[None]:
        """Other read-only connections are no obstacle to this."""
        return self._connected(str(self._file), read_only=True) if self._file.exists() else self._connected(":memory:")

    @contextmanager
    def writing(self) -> Iterator[None]:
        self._file.parent.mkdir(parents=True, exist_ok=True)
        with self._connected(str(self._file)):
            self.execute("BEGIN")
            yield
            self.execute("COMMIT")

    @contextmanager
    def _connected(self, path: str, *, read_only: bool = False) -> Iterator[None]:
        with self._errors():
            self._connection = self._open(path, read_only)
        with closing(self._connection):
            ((self._catalog,),) = self.fetch("SELECT current_database()")
            yield

    def _open(self, path: str, read_only: bool) -> Any:
        for _ in range(_TRIES):
            with suppress(TransientError):
                return connect(path, read_only=read_only)
            self._pause(_PAUSE_SECONDS)
        return connect(path, read_only=read_only)

    def _errors(self) -> AbstractContextManager[None]:
        return duckdb_errors(TargetError)

    def execute(self, sql: str) -> None:
        self.fetch(sql)

    def fetch(self, sql: str) -> list[tuple[Any, ...]]:
        with self._errors():
            return self._connection.execute(sql).fetchall()

    def delete_where(self, table: str, condition: str) -> int:
        return self.fetch(f"DELETE FROM {table} WHERE {condition}")[0][0]

    def batches(self, sql: str) -> Iterator[pa.RecordBatch]:
        with self._errors():
            yield from self._connection.sql(sql).to_arrow_reader()

    def append(self, fqn: str | None, rows: pa.Table) -> None:
        with self._errors():
            self._connection.register(_ARROW_ROWS, rows)
            table = self.qualified(fqn) if fqn else GOING
            self.execute(f"INSERT INTO {table} ({listed(rows.column_names)}) SELECT * FROM {_ARROW_ROWS}")
            self._connection.unregister(_ARROW_ROWS)

    def folded(self, name: str) -> str:
        return name.lower()

    def way_to(self, warehouse: Location) -> str:
        """A folder that has both the file and the warehouse may be moved or copied."""
        way = super().way_to(warehouse)
        file = self._file.resolve()
        # On Windows, no relative path leads to another drive.
        is_beside = isinstance(warehouse, LocalLocation) and Path(way).drive == file.drive
        return Path(os.path.relpath(way, file.parent)).as_posix() if is_beside else way

    def qualified(self, fqn: str) -> str:
        """The file's name may also be that of a schema."""
        return f"{quote(self._catalog)}.{super().qualified(fqn)}"

    def schemas(self) -> set[str]:
        found = self.fetch("SELECT lower(schema_name) FROM duckdb_schemas() WHERE database_name = current_database()")
        return {name for (name,) in found}

    def objects(self, schemas: Iterable[str]) -> dict[str, TargetObject]:
        names = ", ".join(literal(name.lower()) for name in schemas)
        where = f"WHERE database_name = current_database() AND lower(schema_name) IN ({names})"
        is_marked = f"column_name = '{ROW_HASH}' AND comment = {literal(ROW_HASH_COMMENT)}"
        tables = f"SELECT schema_name, table_name, bool_or({is_marked}) FROM duckdb_columns() {where} GROUP BY ALL"
        views = f"SELECT schema_name, view_name, comment = {literal(CURRENT_COMMENT)} FROM duckdb_views() {where}"
        found = [*self.fetch(tables), *self.fetch(views)]
        return {f"{schema}.{name}".lower(): TargetObject(bool(is_ours), "") for schema, name, is_ours in found}

    def nested_type(self, kind: "DataType") -> str:
        from pyspark.sql import types as T

        match kind:
            case T.ArrayType():
                return f"{self.type_of(kind.elementType)}[]"
            case T.MapType():
                return f"map({self.type_of(kind.keyType)}, {self.type_of(kind.valueType)})"
        assert isinstance(kind, T.StructType)
        return f"struct({', '.join(f'{quote(field.name)} {self.type_of(field.dataType)}' for field in kind)})"

    def create(self, layout: CopyLayout, *constraints: str) -> None:
        """DuckDB finds rows without an index, so it gets only the keys that say something."""
        key = [] if layout.key_kind == "INDEX" else [f"{layout.key_kind} ({listed(layout.key)})"]
        super().create(layout, *key, *constraints)

    def current_query(self, layout: CopyLayout) -> str:
        """A view looks in its own schema first. Readers may attach the file under any name."""
        columns = listed(column.name for column in layout.columns)
        return f"SELECT {columns} FROM {quote(layout.fqn.partition('.')[2])} WHERE {layout.live_rows}"

    def restructure(self, removed: Sequence[CopyLayout], reshapes: Sequence[Reshape]) -> Restructured:
        """DuckDB can alter little of a table with a key. It has no grants, and its views outlast their tables."""
        for layout in [*removed, *(reshape.before for reshape in reshapes)]:
            if layout.live_rows:
                self.execute(f"DROP VIEW {self.qualified(layout.current_view)}")
            self.execute(f"DROP TABLE {self.qualified(layout.fqn)}")
        for reshape in reshapes:
            self.create(reshape.after)
        pairs = [*((layout, None) for layout in removed), *((each.before, each.after) for each in reshapes)]
        views = "SELECT schema_name || '.' || view_name, sql FROM duckdb_views() WHERE NOT internal ORDER BY 1"
        notes = [
            f"the view {name} names a table or column that is gone. Make it again"
            for name, sql in self.fetch(views)
            if any(_names_what_is_gone(sql, *pair) for pair in pairs)
        ]
        return Restructured(made_anew={reshape.after.fqn for reshape in reshapes}, notes=notes)


def _names_what_is_gone(sql: str, before: CopyLayout, after: CopyLayout | None) -> bool:
    """A view is stored as text, which no rename reaches. To try it out could read from anywhere."""

    def names(word: str) -> bool:
        return bool(re.search(rf"(?i)(?<!\w){re.escape(word)}(?!\w)", sql))

    if not any(names(fqn.partition(".")[2]) for fqn in (before.fqn, before.current_view)):
        return False
    if after is None or after.fqn != before.fqn:
        return True
    return any(map(names, {column.name for column in before.columns} - {column.name for column in after.columns}))
