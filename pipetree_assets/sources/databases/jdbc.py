"""SQL Server through Spark's JDBC source, with the columns, types and values that `odbc` gives."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

import pyarrow as pa

from pipetree_assets.config.server_options import Password
from pipetree_assets.config.source_types import SOURCE_TYPES
from pipetree_assets.errors import PipetreeError, SourceError
from pipetree_assets.sources.databases.database import CONNECT_SECONDS, SqlRelation
from pipetree_assets.sources.databases.tsql import MOMENTS, SqlServer

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_DRIVER = "com.microsoft.sqlserver.jdbc.SQLServerDriver"
# Where Spark's own choice depends on its version or settings.
_SPARK_TYPES = {"tinyint": "smallint", "smallint": "smallint", "real": "float", "date": "date"}


class Jdbc(SqlServer):
    def rows(self, relation: SqlRelation) -> Iterator[pa.RecordBatch]:
        """Reads a small result into memory."""
        from pipetree_assets.engine.pyspark_private import to_arrow

        with self._drivers_errors():
            found = to_arrow(self._frame(relation, [], []))
        return iter([pa.RecordBatch.from_pylist([], found.schema), *found.to_batches()])

    def extract(self, relation: SqlRelation, *, may_split: bool = False) -> "DataFrame":
        more, conditions = self.split(relation) if may_split else ([], [])
        with self._drivers_errors():
            # Read now, and once: a failure is then ours to classify, and no later plan holds the password.
            return self._frame(relation, more, conditions).localCheckpoint(eager=True)

    def _frame(self, relation: SqlRelation, more: list[str], conditions: list[str]) -> "DataFrame":
        from pyspark.sql import functions

        # Dates and times travel as text, as JDBC would shift them by the JVM's time zone and calendar.
        sent = [
            replace(c, form="CONVERT(varchar(34), {0}, 121)") if c.native in MOMENTS else c for c in relation.columns
        ]
        frame = self.request.spark().read.jdbc(
            f"jdbc:sqlserver://{self.options.address(':')}",
            f"({self.select(relation.only(*sent), *more)}) AS [source]",
            predicates=conditions or ["1 = 1"],
            properties=self._properties(),
        )
        columns = []
        for column, field in zip(relation.columns, frame.schema, strict=False):
            value = functions.col(field.name)
            if column.native in MOMENTS - {"date", "datetimeoffset"}:
                value = functions.concat(value, functions.lit("Z"))
            kind = _SPARK_TYPES.get(column.native, "timestamp" if column.native in MOMENTS else field.dataType)
            columns.append(value.cast(kind).alias(column.name, metadata={}))
        return frame.select(columns)

    def _properties(self) -> dict[str, str]:
        settings, auth = self.options, self.options.auth
        properties = {
            "driver": _DRIVER,
            "databaseName": settings.database,
            "encrypt": str(settings.encrypt).lower(),
            "trustServerCertificate": str(settings.trust_server_certificate).lower(),
            "loginTimeout": str(CONNECT_SECONDS),
            "queryTimeout": str(settings.timeout),
            "connectRetryCount": "0",
            "vectorTypeSupport": "off",
        }
        if isinstance(auth, Password):
            return properties | {"user": auth.user, "password": auth.password}
        return properties | {"accessToken": self.token(auth)}

    @contextmanager
    def _drivers_errors(self) -> Iterator[None]:
        try:
            yield
        except PipetreeError:
            raise
        except Exception as error:
            # Spark's message for a failed connection omits the cause, which is in the stack trace that the error holds.
            text = "\n".join(part for part in (str(error), *vars(error).values()) if isinstance(part, str))
            if "ClassNotFoundException" in text and _DRIVER in text:
                (driver,) = SOURCE_TYPES["sqlserver"].jars
                raise SourceError(f"Spark lacks the SQL Server driver. Install {driver} on the cluster.") from None
            causes = re.findall(r"SQLServerException\)?:? (.+)", text)
            if not causes:
                raise
            raise self.failure(causes[0]) from None
