"""What the reader asks of a database. Each query sees what has been committed by the time that it starts."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from pipetree_assets.errors import PipetreeError, SourceError, TransientError, looks_transient
from pipetree_assets.sources.base import ParquetFiles, ReadRequest
from pipetree_assets.sources.incremental import Value, Watermark
from pipetree_assets.sources.staging import stage_pages
from pipetree_assets.sources.values.decimals import FittedDecimals

if TYPE_CHECKING:
    from pyspark.sql import DataFrame
    from sqlalchemy import URL

CONNECT_SECONDS = 30
FIRST_BATCH_ROWS, _MAX_BATCH_ROWS, _BATCH_BYTES = 64, 16_384, 8 << 20
_NAME_PART = r'\[(?:[^\]]|\]\])+\]|"(?:[^"]|"")+"|`(?:[^`]|``)+`|[^.\["`][^.]*'
_QUERY = re.compile(r"\(|--|/\*|(select|with|values)\b(?![.\w]|$)", re.IGNORECASE)
# The semicolon that ends a query, with any comments after it. With a quote there, it might be inside a text.
_ENDING = re.compile(r""";(?:[\s;]|--[^\n'"]*+|/\*[^*'"]*\*/)*\Z""")


@dataclass(frozen=True)
class SqlColumn:
    name: str
    # Its quoted name, or other SQL that yields it.
    sql: str
    # None where only the values can tell.
    type: pa.DataType | None = None
    # The SQL around it, for a type that the driver would refuse or shorten.
    form: str = "{0}"
    # The database's own name for its type, where the reader needs that.
    native: str = ""
    # An array stays one in the database, though it may be read as text.
    is_array: bool = False

    @property
    def expression(self) -> str:
        return self.form.format(self.sql)


@dataclass(frozen=True)
class SqlRelation:
    """A table or a query."""

    # As it stands after FROM.
    sql: str
    columns: Sequence[SqlColumn]

    def where(self, *conditions: str) -> "SqlRelation":
        joined = " AND ".join(f"({condition})" for condition in conditions)
        return replace(self, sql=f"{self.sql} WHERE {joined}") if joined else self

    def only(self, *columns: SqlColumn) -> "SqlRelation":
        return replace(self, columns=columns)


class Database(ABC):
    # Whether times are stored as text, whatever their column's type says.
    has_text_times = False
    count_of_rows = SqlColumn("rows", "COUNT(*)", pa.int64())
    # The failures that may pass by themselves. Drivers tell them only in words.
    passing = (
        r"server closed the connection|no connection to the server|terminating connection|SSL SYSCALL|lost connection"
        r"|connection was killed|gone away|can't connect|timeout expired|starting up|shutting down|shutdown in progress"
        r"|in recovery mode|conflict with recovery|too many (clients|connections)|deadlock|database is locked"
    )

    def __init__(self, request: ReadRequest) -> None:
        self.request, self.fitted = request, FittedDecimals(request)
        # How many values of each column were replaced by what, for a note.
        self.replaced = Counter[tuple[str, str]]()
        # What to commit with the rows, beside the watermark.
        self.memory: dict[str, Any] = {}

    def connected(self) -> AbstractContextManager[None]:
        """Holds the connection, and turns the driver's errors into ours."""
        return nullcontext()

    @abstractmethod
    def literal(self, value: Value, column: SqlColumn) -> str:
        """Spells the value in SQL, as a lower bound for the column."""

    @abstractmethod
    def table(self, parts: Sequence[str]) -> SqlRelation: ...

    @abstractmethod
    def query(self, sql: str) -> SqlRelation:
        """Takes the query in parentheses, with an alias."""

    @abstractmethod
    def rows(self, relation: SqlRelation) -> Iterator[pa.RecordBatch]:
        """Yields at least one batch, so that the columns are known."""

    def open_transactions(self) -> set[str]:
        """Returns the transactions that may yet commit rows, as far as this user may see them."""
        return set()

    def settled(self, column: SqlColumn, watermark: Watermark) -> str | None:
        """Returns a condition on the column that no open transaction's values meet, where the database knows one."""
        return None

    def as_declared(self, column: SqlColumn) -> SqlColumn:
        """The merge converts to the type that the table declares, and from text it loses nothing."""
        return column

    def relation(self, written: str) -> SqlRelation:
        if is_query(written):
            # The line break ends a trailing comment.
            return self.query(f"(\n{_ENDING.sub('', written)}\n) source_query")
        return self.table(name_parts(written))

    def values(self, relation: SqlRelation) -> list[Any]:
        """Returns the values of a small result's first column."""
        return [value for batch in self.rows(relation) for value in batch[0].to_pylist()]

    def extract(self, relation: SqlRelation, *, may_split: bool = False) -> "ParquetFiles | DataFrame":
        def batches() -> Iterator[pa.RecordBatch]:
            for batch in self.rows(relation):
                self.request.pause(0)
                yield batch

        return stage_pages(batches(), self.request.staging, self.request.note)

    def note_replacements(self) -> None:
        for (column, replacement), count in sorted((+self.replaced).items()):
            self.request.note(f"Column `{column}`: {count} value(s) {replacement}.")
        self.replaced.clear()

    def declared_type(self, column: str) -> str | None:
        return self.request.table.declared(self.request.table.name_for(column)).type

    def existing_file(self, url: "URL") -> Path:
        """Returns the file that the URL of SQLite or DuckDB names. Their drivers would create one that is missing."""
        file, scheme = self.request.system.folder / (url.database or ""), url.get_backend_name()
        if not file.is_file():
            raise SourceError(
                f"System `{self.request.system.name}` names {file}, which is no file. Write `{scheme}:///FILE` for a "
                f"path from the pipeline file's folder, and `{scheme}:////FOLDER/FILE` for one from the root."
            )
        return file

    def failure(self, text: str, *, is_lost: bool = False) -> PipetreeError:
        passes = is_lost or looks_transient(text) or re.search(self.passing, text, re.IGNORECASE)
        kind = TransientError if passes and "certificate verify failed" not in text else SourceError
        return kind(f"The database of system `{self.request.system.name}` failed: {text.strip()}")

    def misfit(self, column: str, problem: str) -> SourceError:
        return SourceError(
            f"Column `{column}` {problem}. Convert it in a query as `source.object`, or read it as text: "
            f"`columns: {{{self.request.table.name_for(column)}: {{type: string}}}}`."
        )


def is_query(written: str) -> bool:
    return bool(_QUERY.match(written))


def name_parts(written: str) -> list[str]:
    """Splits a table's name at its dots, and takes the quotes off."""
    if not re.fullmatch(rf"(?:{_NAME_PART})(?:\.(?:{_NAME_PART})){{0,2}}", written):
        raise SourceError(f"`source.object` is `{written}`. Write `schema.table`, with quotes around a dot.")
    parts = re.findall(_NAME_PART, written)
    return [p[1:-1].replace(p[-1] * 2, p[-1]) if p[0] in '["`' else p for p in parts]


def next_batch_rows(batch: pa.RecordBatch) -> int:
    """Batches start small and grow, as far as the size of their rows allows."""
    return max(1, min(batch.num_rows * 4, _MAX_BATCH_ROWS, _BATCH_BYTES * batch.num_rows // max(batch.nbytes, 1)))
