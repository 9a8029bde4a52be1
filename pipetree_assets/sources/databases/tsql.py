"""SQL Server and Azure SQL: the T-SQL that both drivers send, and what the server's failures mean."""

import re
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from itertools import pairwise

from tenacity import Retrying, retry_if_exception_message, stop_after_attempt, wait_exponential

from pipetree_assets.config.by_name import by_name
from pipetree_assets.config.server_options import AadToken, SqlServerOptions
from pipetree_assets.errors import PipetreeError, SourceError, did_you_mean
from pipetree_assets.sources.base import ReadRequest
from pipetree_assets.sources.databases.database import Database, SqlColumn, SqlRelation
from pipetree_assets.sources.incremental import Value, Watermark
from pipetree_assets.sources.secrets import azure_token

MOMENTS = frozenset({"date", "smalldatetime", "datetime", "datetime2", "datetimeoffset"})
_NUMBERS = {"tinyint", "smallint", "int", "bigint", "decimal", "numeric", "money", "smallmoney", "float", "real"}
# The catalog's name for rowversion.
_ROWVERSION = "timestamp"
# A plain cast would round a float to six digits and money to two decimals, and drop a datetime's seconds.
_VARIANT_STYLES = (
    ("'binary', 'varbinary'", "varbinary(8000)", 1),
    ("'float', 'real'", "float", 3),
    ("'money', 'smallmoney'", "money", 2),
    ("'datetime', 'smalldatetime'", "datetime", 121),
    *((f"'{kind}'", kind, 121) for kind in ("date", "time", "datetime2", "datetimeoffset")),
)
_VARIANT_CASES = " ".join(
    f"WHEN CAST(SQL_VARIANT_PROPERTY({{0}}, 'BaseType') AS sysname) IN ({names}) "
    f"THEN CONVERT(nvarchar(max), CAST({{0}} AS {kind}), {style})"
    for names, kind, style in _VARIANT_STYLES
)
_FORMS = {
    "time": "CAST({0} AS varchar(16))",
    "sql_variant": f"CASE {_VARIANT_CASES} ELSE CAST({{0}} AS nvarchar(max)) END",
}
# Looked at first: these also come wrapped in a driver's words for a failed connection.
_LASTING = {
    r"certificate verify failed|PKIX path|Failed to validate the server name|subject name does not match": (
        "The server's certificate is not trusted. Install its issuer, or set `trust_server_certificate: true`."
    ),
    r"Encryption not supported|not configured to support SSL": "The server can't encrypt; see `encrypt`.",
    r"Failed to load the driver": "On Debian and Ubuntu, install libltdl7, libkrb5-3 and libgssapi-krb5-2.",
    r"Query timeout expired|The query has timed out": "Raise the system's `timeout`, or split the read.",
    r"^(?![\s\S]*Cannot open database)[\s\S]*Login failed": "Check the system's `auth`.",
}
# Error 40613. A paused Azure SQL database answers so for about a minute, while it resumes.
_RESUMING = "is not currently available"


class SqlServer(Database):
    count_of_rows = SqlColumn("rows", "COUNT_BIG(*)")
    passing = (
        r"Communication link failure|unable to establish connection|Login timeout expired|TCP Provider"
        r"|TCP/IP connection to the host|Connection is (closed|broken)|connection has been closed"
        r"|did not return a (complete )?response|transport-level error"
        # Errors 1205; 615, 926, 4060; 4221; 40197; 40501; 49918 to 49920; 10928, 10929; 40613.
        r"|Serialization failure|deadlock victim"
        r"|Could not find database ID|marked SUSPECT|Cannot open database .* requested by the login"
        r"|HADR_DATABASE_WAIT_FOR_TRANSITION_TO_VERSIONING"
        r"|service has encountered an error processing your request|service is currently busy"
        r"|Not enough resources to process request|Too many (create or update )?operations in progress"
        r"|limit for the (database|elastic pool) is \d+ and has been reached|too busy to support requests"
        f"|{_RESUMING}"
    )

    def __init__(self, request: ReadRequest) -> None:
        super().__init__(request)
        self.options = request.options(SqlServerOptions)

    def token(self, auth: AadToken) -> str:
        return azure_token(self.request, auth.resource or "https://database.windows.net")

    def query(self, sql: str) -> SqlRelation:
        raise SourceError("`source.object` must name a table or view. Put the query in a view.")

    def table(self, parts: Sequence[str]) -> SqlRelation:
        database = self.options.database
        if len(parts) == 3 and parts[0].lower() != database.lower():
            raise SourceError("`source.object` names another database than `database` does. Write `schema.table`.")
        name = ".".join(map(_quote, parts[-2:]))
        if not (columns := self._once_awake(name)):
            raise SourceError(
                f"Database `{database}` has no table or view {name} that this login may see. "
                "Check `source.object`, and grant SELECT on it."
            )
        return SqlRelation(name, columns)

    def _once_awake(self, table: str) -> list[SqlColumn]:
        """The first login wakes a paused database, which takes far longer than a table's retries wait."""
        retrying = Retrying(
            retry=retry_if_exception_message(match=f"(?s).*{_RESUMING}"),
            wait=wait_exponential(max=15),
            stop=stop_after_attempt(10),
            sleep=self.request.pause,
            reraise=True,
        )
        columns = retrying(self._columns, table)
        if waited := retrying.statistics["idle_for"]:
            self.request.note(f"Waited {waited:.0f} s for the database `{self.options.database}` to become available.")
        return columns

    def _columns(self, table: str) -> list[SqlColumn]:
        kind, name = "COALESCE(TYPE_NAME(system_type_id), TYPE_NAME(user_type_id))", table.replace("'", "''")
        asked = [SqlColumn("position", "column_id"), SqlColumn("name", "name"), SqlColumn("type", kind)]
        catalog = SqlRelation("sys.all_columns", asked).where(f"object_id = OBJECT_ID(N'{name}')")
        found = sorted(tuple(row.values()) for batch in self.rows(catalog) for row in batch.to_pylist())
        return [SqlColumn(name, _quote(name), None, _FORMS.get(kind, "{0}"), kind) for _, name, kind in found]

    def literal(self, value: Value, column: SqlColumn) -> str:
        if isinstance(value, datetime) and column.native == "datetimeoffset":
            return f"CAST('{value.isoformat(timespec='microseconds')}' AS datetimeoffset)"
        if isinstance(value, datetime):
            # The type `datetime` counts 300ths of a second, and what we read as .007 compares as .00667.
            value -= timedelta(milliseconds=column.native == "datetime" and value.year > 1)
            return f"CAST('{value.replace(tzinfo=None).isoformat(timespec='microseconds')}' AS datetime2)"
        if isinstance(value, date):
            return f"CAST('{value.isoformat()}' AS date)"
        if isinstance(value, bytes):
            return f"0x{value.hex()}"
        return f"{value:.16e}" if isinstance(value, float) else f"{Decimal(value):f}"

    def settled(self, column: SqlColumn, watermark: Watermark) -> str | None:
        if column.native not in {*MOMENTS, *_NUMBERS, _ROWVERSION, "binary", "varbinary"}:
            raise watermark.refusal(column.native)
        if column.native != _ROWVERSION:
            return None
        (oldest_open,) = self.values(SqlRelation("", [SqlColumn("oldest", "MIN_ACTIVE_ROWVERSION()")]))
        if isinstance(watermark.highest, bytes) and oldest_open <= watermark.highest:
            raise SourceError(
                f"The database's rowversions are below the last `{watermark.column}` that was read, so it has been "
                "restored or replaced. Run once with `--run-mode full`."
            )
        return f"{column.sql} < {self.literal(oldest_open, column)}"

    def open_transactions(self) -> set[str]:
        writing = SqlRelation("sys.dm_tran_database_transactions", [SqlColumn("id", "transaction_id")])
        try:
            found = self.values(writing.where("database_id = DB_ID()", "database_transaction_begin_time IS NOT NULL"))
        except SourceError:
            # The login lacks the right to see them, or the service has no such view.
            return set()
        return set(map(str, found))

    def select(self, relation: SqlRelation, *more: str) -> str:
        """The columns are called c0, c1 and so on."""
        items = [f"{column.expression} AS [c{place}]" for place, column in enumerate(relation.columns)]
        select = f"SELECT {', '.join([*items, *more])}"
        return f"{select} FROM {relation.sql}" if relation.sql else select

    def split(self, relation: SqlRelation) -> tuple[list[str], list[str]]:
        """Returns a further item to select, and conditions on it of which every row meets exactly one."""
        options, columns = self.options, by_name(relation.columns)
        name, count = options.partition_column, options.partitions
        lower, upper = options.lower_bound, options.upper_bound
        if name is None or count is None:
            return [], []
        if (column := columns.get(name)) is None:
            raise SourceError(f"`partitionColumn` `{name}` is not in the source.{did_you_mean(name, columns)}")
        if column.native not in (MOMENTS if isinstance(lower, datetime) else _NUMBERS):
            raise SourceError(
                f"`partitionColumn` `{column.name}` is of type {column.native}. It must be a number with whole numbers "
                "as bounds, or a date or time with dates or times as bounds."
            )
        steps = {lower + (upper - lower) * step // count for step in range(1, count)} - {lower}
        if not (cuts := [self.literal(cut, column) for cut in sorted(steps)]):
            return [], []
        # The outer two ranges are open, so the bounds filter nothing.
        inner = [f"[split] >= {start} AND [split] < {end}" for start, end in pairwise(cuts)]
        parts = [f"[split] < {cuts[0]} OR [split] IS NULL", *inner, f"[split] >= {cuts[-1]}"]
        return [f"{column.sql} AS [split]"], parts

    def failure(self, text: str, *, is_lost: bool = False) -> PipetreeError:
        error = super().failure(text, is_lost=is_lost)
        fixes = (fix for pattern, fix in _LASTING.items() if re.search(pattern, text, re.IGNORECASE))
        return next((SourceError(f"{error}\n{fix}") for fix in fixes), error)


def _quote(name: str) -> str:
    return "[" + name.replace("]", "]]") + "]"
