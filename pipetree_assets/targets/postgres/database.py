"""A PostgreSQL database as a target."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from pipetree_assets.errors import TargetError
from pipetree_assets.table.state.model import new_token
from pipetree_assets.targets.database import GOING, Restructured, TargetDatabase, TargetObject, listed, literal
from pipetree_assets.targets.layout import CURRENT_COMMENT, ROW_HASH, ROW_HASH_COMMENT, CopyLayout, Reshape
from pipetree_assets.targets.postgres.altering import KEY_PREFIX, Altering, our_keys
from pipetree_assets.targets.postgres.session import PostgresError, PostgresSession
from pipetree_assets.targets.postgres.values import for_postgres

if TYPE_CHECKING:
    from pyspark.sql.types import DataType

_LONGEST_NAME = 63
# The advisory lock of all senders is the word "pipetree" as a number.
_SENDERS_LOCK = int.from_bytes(b"pipetree")
_QUEUE_SECONDS, _POLL_SECONDS = 3600, 0.1
_SETTINGS = {
    "standard_conforming_strings": "on",
    # The definitions of views then come with every name in full.
    "search_path": "pg_catalog",
    "lock_timeout": "'60s'",
    # The server notices a sender that has vanished, and frees its lock.
    "tcp_keepalives_idle": "60",
    "jit": "off",
}
_NUL_STATES = ("22021", "22P05")


class PostgresTarget(TargetDatabase):
    row_id = "ctid"
    system_columns = frozenset({"ctid", "tableoid", "xmin", "xmax", "cmin", "cmax"})

    def __init__(self, url: str, pause: Callable[[float], None]) -> None:
        self._url, self._pause = url, pause

    @contextmanager
    def reading(self) -> Iterator[None]:
        """To close the connection ends its transaction."""
        with ExitStack() as cleanup:
            self._session = PostgresSession(self._url, cleanup)
            # What is read after the lock must be what the sender before us has left.
            settings = (f"SET LOCAL {name} = {value}" for name, value in _SETTINGS.items())
            self.execute("; ".join(["BEGIN ISOLATION LEVEL READ COMMITTED", *settings]))
            yield

    @contextmanager
    def writing(self) -> Iterator[None]:
        with self.reading():
            for _ in range(int(_QUEUE_SECONDS / _POLL_SECONDS)):
                if self.fetch(f"SELECT pg_try_advisory_xact_lock({_SENDERS_LOCK})")[0][0]:
                    break
                self._pause(_POLL_SECONDS)
            else:
                raise TargetError("Another run has been sending to it for an hour. Look for it in pg_stat_activity.")
            yield
            self.execute("COMMIT")

    def execute(self, sql: str) -> None:
        self._session.execute(sql)

    def delete_where(self, table: str, condition: str) -> int:
        """A changed row is deleted and inserted, which must not reach into a user's table."""
        for name, owner in self.fetch(f"""
            SELECT conname::text, conrelid::regclass::text FROM pg_constraint
            WHERE confrelid = {literal(table)}::regclass AND confdeltype <> 'a'"""):
            raise TargetError(
                f"The foreign key {name} of {owner} would act on each row that changes, since that is deleted and "
                "inserted. Make it again without ON DELETE, as DEFERRABLE INITIALLY DEFERRED."
            )
        if self.fetch(f"SELECT 1 FROM pg_inherits WHERE inhparent = {literal(table)}::regclass"):
            raise TargetError("Another table inherits from it, and would lose rows with it. Give that one NO INHERIT.")
        return self._session.execute(f"DELETE FROM {table} WHERE {condition}")

    def fetch(self, sql: str) -> list[tuple[Any, ...]]:
        return self._session.fetch(sql)

    def batches(self, sql: str) -> Iterator[pa.RecordBatch]:
        return self._session.batches(sql)

    def append(self, fqn: str | None, rows: pa.Table) -> None:
        schema, _, name = (fqn or f"pg_temp.{GOING}").partition(".")
        try:
            self._session.copy(schema, name, for_postgres(rows))
        except PostgresError as error:
            if error.state not in _NUL_STATES:
                raise
            raise TargetError(
                f"A text has a character that this database can't store, such as NUL: {error}. Take it out in the "
                "logic, or publish a view that does, as with `replace(COLUMN, chr(0), '')`."
            ) from None

    def name_fault(self, name: str) -> str | None:
        if len(name.encode()) > _LONGEST_NAME:
            return f"is longer than PostgreSQL's {_LONGEST_NAME} bytes"
        return super().name_fault(name)

    def schemas(self) -> set[str]:
        return {name for (name,) in self.fetch("SELECT nspname::text FROM pg_namespace")}

    def objects(self, schemas: Iterable[str]) -> dict[str, TargetObject]:
        found = self.fetch(f"""
            SELECT nspname || '.' || relname, c.oid::text, CASE relkind
                WHEN 'v' THEN obj_description(c.oid, 'pg_class') = {literal(CURRENT_COMMENT)}
                WHEN 'r' THEN col_description(c.oid, attnum) = {literal(ROW_HASH_COMMENT)} END
            FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
                LEFT JOIN pg_attribute ON attrelid = c.oid AND attname = '{ROW_HASH}'
            WHERE nspname IN ({", ".join(map(literal, schemas))})""")
        return {fqn: TargetObject(bool(is_ours), oid) for fqn, oid, is_ours in found}

    def nested_type(self, kind: "DataType") -> str:
        from pyspark.sql import types as T

        if isinstance(kind, T.ArrayType) and isinstance(kind.elementType, T.AtomicType):
            return f"{self.type_of(kind.elementType)}[]"
        return "jsonb"

    def restructure(self, removed: Sequence[CopyLayout], reshapes: Sequence[Reshape]) -> Restructured:
        return Restructured(kept=Altering(self, self._pause).carry_out(removed, reshapes))

    def finish(self, layout: CopyLayout, *, is_rewritten: bool) -> None:
        table = self.qualified(layout.fqn)
        if is_rewritten and layout.key and not our_keys(self, layout.fqn):
            name, columns = KEY_PREFIX + new_token(), listed(layout.key)
            if layout.key_kind == "INDEX":
                self.execute(f"CREATE INDEX {name} ON {table} ({columns})")
            else:
                self.execute(f"ALTER TABLE {table} ADD CONSTRAINT {name} {layout.key_kind} ({columns})")
        if is_rewritten:
            # The statistics also hold values, which may be of rows that were erased.
            self.execute(f"ANALYZE {table}")
