"""SQL Server through mssql-python, streamed to Parquet."""

import struct
import threading
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from pipetree_assets.config.server_options import Password
from pipetree_assets.errors import TransientError, missing_extra
from pipetree_assets.sources.base import ParquetFiles, ReadRequest
from pipetree_assets.sources.databases.database import CONNECT_SECONDS, FIRST_BATCH_ROWS, SqlRelation, next_batch_rows
from pipetree_assets.sources.databases.tsql import SqlServer
from pipetree_assets.sources.staging import stage

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

MAX_CONNECTIONS = 8
_ACCESS_TOKEN_ATTRIBUTE = 1256
_VALUE_CUT = "[01004]"


class Odbc(SqlServer):
    def __init__(self, request: ReadRequest) -> None:
        super().__init__(request)
        try:
            import mssql_python
        except ImportError:
            raise missing_extra("sqlserver", "Reading SQL Server on the embedded engine") from None
        if not mssql_python.PoolingManager.is_initialized():
            # A pool would hand a retry the connection that has just failed, and keep sessions open between runs.
            mssql_python.pooling(enabled=False)
        self._driver = mssql_python
        self._abandoned = threading.Event()

    def rows(self, relation: SqlRelation) -> Iterator[pa.RecordBatch]:
        return self._batches(relation, self.select(relation))

    def extract(self, relation: SqlRelation, *, may_split: bool = False) -> "ParquetFiles | DataFrame":
        more, conditions = self.split(relation) if may_split else ([], [])
        if not conditions:
            return super().extract(relation)
        names = ", ".join(f"[c{place}]" for place in range(len(relation.columns)))

        def stage_part(condition: str) -> ParquetFiles | None:
            sql = f"SELECT {names} FROM ({self.select(relation, *more)}) AS [source] WHERE {condition}"
            if self._abandoned.is_set():
                return None
            try:
                with closing(self._batches(relation, sql)) as batches:
                    return stage(batches, next(batches).schema, self.request.staging)
            except BaseException:
                self._abandoned.set()
                raise

        with ThreadPoolExecutor(MAX_CONNECTIONS) as pool:
            # A part is only ever cut short after another has failed, and that failure is raised here.
            parts = [part for part in pool.map(stage_part, conditions) if part]
        if any(part.schema != parts[0].schema for part in parts):
            raise TransientError("The source's columns changed during a split read.")
        return ParquetFiles([file for part in parts for file in part.files], parts[0].schema)

    def _batches(self, relation: SqlRelation, sql: str) -> Generator[pa.RecordBatch, None, None]:
        """Yields an empty batch, then the rows."""
        names, rows = [column.name for column in relation.columns], FIRST_BATCH_ROWS
        with self._cursor() as cursor:
            cursor.execute(sql)
            yield cursor.arrow_batch(0).rename_columns(names)
            while (batch := cursor.arrow_batch(rows)).num_rows:
                self.request.pause(0)
                if self._abandoned.is_set():
                    return
                yield batch.rename_columns(names)
                rows = next_batch_rows(batch)
            # When the server hangs up in mid-result, the driver reports the end of the rows. Only these two tell.
            for state, message in cursor.messages:
                if not state.startswith(("[00", "[01")) or state.startswith(_VALUE_CUT):
                    raise self.failure(f"{state} {message}")
            cursor.execute("SELECT 1").fetchall()

    @contextmanager
    def _cursor(self) -> Iterator[Any]:
        settings, auth = self.options, self.options.auth
        options: dict[str, Any] = {
            "Server": "tcp:" + settings.address(","),
            "Database": settings.database,
            "Encrypt": "yes" if settings.encrypt else "no",
            "TrustServerCertificate": "yes" if settings.trust_server_certificate else "no",
            # A silent reconnection would hide that a result was cut.
            "ConnectRetryCount": "0",
        }
        if isinstance(auth, Password):
            options |= {"UID": auth.user, "PWD": auth.password}
        else:
            token = self.token(auth).encode("utf-16-le")
            options["attrs_before"] = {_ACCESS_TOKEN_ATTRIBUTE: struct.pack("<I", len(token)) + token}
        try:
            connection = self._driver.connect(autocommit=True, timeout=CONNECT_SECONDS, **options)
            try:
                connection.timeout = settings.timeout
                yield connection.cursor()
            finally:
                with suppress(self._driver.Error, RuntimeError):
                    connection.close()
        except (self._driver.Error, RuntimeError) as error:
            text = str(error).removeprefix("Driver Error: ").replace("; DDBC Error:", ":")
            raise self.failure(text) from None
