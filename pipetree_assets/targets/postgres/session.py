"""A connection through ADBC, which sends Arrow rows as a binary COPY.

The driver's own objects are used, since its DB-API would import pandas into a run that has nothing to send.
"""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import pyarrow as pa

from pipetree_assets.errors import TargetError, missing_extra

# A later setting in the URL wins over these.
_DEFAULTS = "application_name=pipetree&connect_timeout=10&keepalives_idle=60&client_encoding=UTF8"
# The driver encodes a whole batch before it sends it. With small ones, the server stores one meanwhile.
_BATCH_ROWS = 2048


class PostgresError(TargetError):
    reported_as = "TargetError"

    def __init__(self, message: str, state: str | None) -> None:
        super().__init__(message)
        # The SQLSTATE.
        self.state = state or ""


class PostgresSession:
    def __init__(self, url: str, cleanup: ExitStack) -> None:
        try:
            import adbc_driver_manager
            import adbc_driver_postgresql
        except ImportError:
            raise missing_extra("postgres", "Publishing to PostgreSQL") from None
        self._adbc = adbc_driver_manager
        address, _, settings = url.strip().partition("://")[2].partition("?")
        if address.count("@") > 1 or "@" in address.partition("/")[2] or ("@" in settings and "/" not in address):
            # The driver would take a part of the password for the host, and quote it.
            raise TargetError("In the password of its `url`, write `@` as %40, `/` as %2F, `?` as %3F and `%` as %25.")
        uri = f"postgresql://{address.replace(' ', '%20')}?{'&'.join(filter(None, [_DEFAULTS, settings]))}"
        with self._errors():
            database = cleanup.enter_context(adbc_driver_postgresql.connect(uri))
            self._connection = cleanup.enter_context(adbc_driver_manager.AdbcConnection(database))

    def execute(self, sql: str) -> int:
        """Gives the number of rows that the statement has changed."""
        with self._statement() as statement:
            statement.set_sql_query(sql)
            return statement.execute_update()

    def batches(self, sql: str) -> Iterator[pa.RecordBatch]:
        with self._statement() as statement:
            statement.set_sql_query(sql)
            with pa.RecordBatchReader.from_stream(statement.execute_query()[0]) as reader:
                yield from reader

    def fetch(self, sql: str) -> list[tuple[Any, ...]]:
        columns = ([column.to_pylist() for column in batch.columns] for batch in self.batches(sql))
        return [row for values in columns for row in zip(*values, strict=True)]

    def copy(self, schema: str, name: str, rows: pa.Table) -> None:
        options = {"target_db_schema": schema, "target_table": name, "mode": "adbc.ingest.mode.append"}
        with self._statement() as statement:
            statement.set_options(**{f"adbc.ingest.{option}": value for option, value in options.items()})
            statement.bind_stream(rows.to_reader(_BATCH_ROWS))
            statement.execute_update()

    @contextmanager
    def _statement(self) -> Iterator[Any]:
        with self._errors(), self._adbc.AdbcStatement(self._connection) as statement:
            yield statement

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (self._adbc.Error, OSError, pa.ArrowException) as error:
            state = getattr(error, "sqlstate", None)
            text = re.sub(r"(?s)^\w+: |\[libpq\] |\n+(LINE \d+|Query was):.*|\. SQLSTATE: .*", "", str(error))
            text = re.sub(r"(?s)^Failed to .*?ERROR: +|\nHINT: +Use DROP[^\n]*", "", text)
            # The detail of a fault in the data quotes the row.
            if state and state[:2] in ("22", "23"):
                text = re.sub(r"(?s)\nDETAIL:.*", "", text)
            raise PostgresError(" ".join(text.split()), state) from None
