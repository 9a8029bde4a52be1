"""What is asked of a target, and the SQL that PostgreSQL and DuckDB share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence, Set
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import pyarrow as pa

from pipetree_assets.storage import LocalLocation, Location
from pipetree_assets.targets.layout import CURRENT_COMMENT, ROW_HASH, ROW_HASH_COMMENT, CopyLayout, Reshape

if TYPE_CHECKING:
    from pyspark.sql.types import DataType

# A temporary table of the rows that are to go.
GOING = "pipetree_going"
# The types that both databases spell alike, by Spark's names. A decimal is spelled as in Spark.
_TYPES = {
    "boolean": "boolean",
    "tinyint": "smallint",
    "smallint": "smallint",
    "int": "integer",
    "bigint": "bigint",
    "float": "real",
    "double": "double precision",
    "string": "text",
    "binary": "bytea",
    "date": "date",
    "timestamp": "timestamptz",
}


@dataclass(frozen=True)
class TargetObject:
    """A table or view in the target."""

    is_ours: bool
    # It is another after the table has been restored from a dump. Empty where the database has none that lasts.
    object_id: str


@dataclass(frozen=True)
class Restructured:
    # The copies that can't be dropped, since something depends on them.
    kept: Set[str] = frozenset()
    # The copies that are new tables now, with no rows, comments or view.
    made_anew: Set[str] = frozenset()
    notes: Sequence[str] = ()


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(value: str | int | None) -> str:
    # No database takes NUL in SQL, and only a comment could have one.
    return "NULL" if value is None else "'" + str(value).replace("'", "''").replace("\0", "") + "'"


def listed(names: Iterable[str]) -> str:
    return ", ".join(map(quote, names))


class TargetDatabase(ABC):
    """Its methods take a table's name as `schema.name`, and raise `TargetError`."""

    # The column that tells equal rows of a table apart.
    row_id: ClassVar[str]
    system_columns: ClassVar[Set[str]]

    @abstractmethod
    def reading(self) -> AbstractContextManager[None]:
        """Connects, and waits for no other sender."""

    @abstractmethod
    def writing(self) -> AbstractContextManager[None]:
        """Holds one transaction, which no other sender overlaps."""

    @abstractmethod
    def execute(self, sql: str) -> None: ...

    @abstractmethod
    def fetch(self, sql: str) -> list[tuple[Any, ...]]: ...

    @abstractmethod
    def batches(self, sql: str) -> Iterator[pa.RecordBatch]: ...

    @abstractmethod
    def append(self, fqn: str | None, rows: pa.Table) -> None:
        """Columns go by name. None stands for `GOING`."""

    @abstractmethod
    def schemas(self) -> set[str]:
        """Gives the names as `folded` does."""

    @abstractmethod
    def objects(self, schemas: Iterable[str]) -> dict[str, TargetObject]:
        """Gives all that these schemas hold, by `folded` full name."""

    @abstractmethod
    def nested_type(self, kind: "DataType") -> str: ...

    @abstractmethod
    def restructure(self, removed: Sequence[CopyLayout], reshapes: Sequence[Reshape]) -> Restructured:
        """Drops and alters copies. One whose values have changed is emptied."""

    def folded(self, name: str) -> str:
        """Gives one spelling for the names that the database takes for the same."""
        return name

    def way_to(self, warehouse: Location) -> str:
        """Says where the warehouse is, which tells it from a copy of its folder."""
        return warehouse.path.resolve().as_posix() if isinstance(warehouse, LocalLocation) else warehouse.url

    def name_fault(self, name: str) -> str | None:
        return "is empty or has a NUL character" if not name or "\0" in name else None

    def finish(self, layout: CopyLayout, *, is_rewritten: bool) -> None:  # noqa: B027
        """Does what is quicker once the rows are there."""

    def qualified(self, fqn: str) -> str:
        return ".".join(map(quote, fqn.split(".")))

    def type_of(self, kind: "DataType") -> str:
        name = kind.simpleString()
        return name if name.startswith("decimal") else _TYPES.get(name) or self.nested_type(kind)

    def create_schemas(self, names: Iterable[str]) -> None:
        """`IF NOT EXISTS` would need the right to create them even where they are there."""
        existing = self.schemas()
        for name in {self.folded(name): name for name in names if self.folded(name) not in existing}.values():
            self.execute(f"CREATE SCHEMA {self.qualified(name)}")

    def create(self, layout: CopyLayout, *constraints: str) -> None:
        table, columns = self.qualified(layout.fqn), (f"{quote(c.name)} {c.type}" for c in layout.columns)
        self.execute(f"CREATE TABLE {table} ({', '.join([*columns, f'{ROW_HASH} bigint', *constraints])})")
        self.execute(f"COMMENT ON COLUMN {table}.{ROW_HASH} IS {literal(ROW_HASH_COMMENT)}")

    def create_current_view(self, layout: CopyLayout) -> None:
        view = self.qualified(layout.current_view)
        self.execute(f"CREATE VIEW {view} AS {self.current_query(layout)}")
        self.execute(f"COMMENT ON VIEW {view} IS {literal(CURRENT_COMMENT)}")

    def current_query(self, layout: CopyLayout) -> str:
        columns = listed(column.name for column in layout.columns)
        return f"SELECT {columns} FROM {self.qualified(layout.fqn)} WHERE {layout.live_rows}"

    def set_comments(self, before: CopyLayout | None, after: CopyLayout) -> None:
        """A comment that the pipeline file has not changed stays as it is, whoever wrote it."""
        table, earlier = self.qualified(after.fqn), {c.id: c.comment for c in before.columns} if before else {}
        if after.comment != (before and before.comment):
            self.execute(f"COMMENT ON TABLE {table} IS {literal(after.comment)}")
        for column in (column for column in after.columns if column.comment != earlier.get(column.id)):
            self.execute(f"COMMENT ON COLUMN {table}.{quote(column.name)} IS {literal(column.comment)}")

    def empty(self, fqn: str) -> int:
        """Counts the rows. After `TRUNCATE`, a reader whose transaction began earlier would see no rows."""
        return self.delete_where(self.qualified(fqn), "true")

    def delete(self, layout: CopyLayout, going: Iterable[pa.Table]) -> tuple[int, int]:
        """Deletes a row for each given one, which has the key and `ROW_HASH`. Counts those found, and those not."""
        table, key = self.qualified(layout.fqn), [quote(column.name) for column in layout.key_columns]
        columns = ", ".join([*key, ROW_HASH])
        self.execute(f"CREATE TEMPORARY TABLE {GOING} AS SELECT {columns} FROM {table} LIMIT 0")
        wanted = 0
        for rows in going:
            self.append(None, rows)
            wanted += rows.num_rows
        self.execute(f"ANALYZE {GOING}")
        # The key lets the index find a row. NULL equals nothing, so such a row is found by its hash alone.
        has_key = " AND ".join(["true", *(f"{name} IS NOT NULL" for name in key)])
        deleted = 0
        for condition, matched in ((has_key, [*key, ROW_HASH]), (f"NOT ({has_key})", [ROW_HASH])):
            if self.fetch(f"SELECT 1 FROM {GOING} WHERE {condition} LIMIT 1"):
                deleted += self._delete_matching(table, condition, matched)
        self.execute(f"DROP TABLE {GOING}")
        return deleted, wanted - deleted

    @abstractmethod
    def delete_where(self, table: str, condition: str) -> int:
        """Takes the name as `qualified` gives it, and counts the rows."""

    def _delete_matching(self, table: str, condition: str, matched: Sequence[str]) -> int:
        columns, equal = ", ".join(matched), " AND ".join(f"t.{name} = g.{name}" for name in matched)
        going = f"SELECT {columns}, count(*) AS {ROW_HASH}_count FROM {GOING} WHERE {condition} GROUP BY {columns}"
        found = f"""
            SELECT t.{self.row_id} AS id, g.{ROW_HASH}_count AS copies,
                row_number() OVER (PARTITION BY t.{ROW_HASH}) AS place
            FROM ({going}) g JOIN {table} t ON {equal}"""
        chosen = f"SELECT id FROM ({found}) found WHERE place <= copies"
        return self.delete_where(table, f"{self.row_id} IN ({chosen})")
