"""Reads a table or a query's result, and fails unless the service vouches for all of it."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from datetime import date, datetime
from decimal import Decimal
from typing import Any

import pyarrow as pa

from pipetree_assets.errors import PipetreeError, SourceError, TransientError
from pipetree_assets.sources.base import Extract, Reader, ReadRequest
from pipetree_assets.sources.http.kusto.client import describe, frames
from pipetree_assets.sources.http.kusto.values import record_batch
from pipetree_assets.sources.incremental import Value, Watermark
from pipetree_assets.sources.late_rows import memory_before_rows
from pipetree_assets.sources.staging import stage_pages
from pipetree_assets.sources.values.decimals import FittedDecimals

# Levels below this one are warnings and errors.
_INFORMATION = 4


class KustoReader(Reader):
    def read(self, days: Sequence[date] | None = None) -> Extract:
        request, watermark, memory = self.request, Watermark.of(self.request), {}
        query = request.source.object.strip()
        if query.startswith("."):
            raise SourceError("`source.object` must be a table or a query, not a management command.")
        if is_table := bool(re.fullmatch(r"[\w.-]+", query)):
            query = _quote(query)
        if watermark:
            query = query.rstrip(";")
            cursor = _KustoCursor(request, query, watermark)
            memory = memory_before_rows(watermark, cursor)
            if (since := watermark.since) is not None:
                query += f"\n| where {cursor.name} >= {_literal(since)} or isnull({cursor.name})"
                if is_table and isinstance(since, datetime):
                    # A row that came after the last read was ingested after the watermark, whatever it is dated.
                    query += f" or ingestion_time() >= {_literal(since)}"
        with closing(frames(request, query)) as reply:
            files = stage_pages(_batches(reply, FittedDecimals(request)), request.staging, request.note)
        return Extract(files, memory, is_once_only=bool(memory))


class _KustoCursor:
    """The questions of `late_rows.IncrementalCursor`, in KQL."""

    def __init__(self, request: ReadRequest, query: str, watermark: Watermark) -> None:
        self._request, self._query = request, query
        schema = self._ask("take 0", None, None).schema
        kind = schema.field(watermark.find_column(schema.names)).type
        watermark.check_type(kind)
        watermark.read_all_for_new_columns(schema.names)
        self.name = _quote(watermark.column)

    def highest(self, since: Value | None, below: Value | None) -> list[pa.Array]:
        return [self._ask(f"summarize max({self.name})", since, below)[0]]

    def count(self, since: Value | None, below: Value) -> int:
        return self._ask("count", since, below)[0][0].as_py()

    def open_transactions(self) -> set[str]:
        return set()

    def _ask(self, operator: str, since: Value | None, below: Value | None) -> pa.RecordBatch:
        bounds = [(sign, value) for sign, value in ((">=", since), ("<", below)) if value is not None]
        steps = [self._query, *(f"where {self.name} {sign} {_literal(value)}" for sign, value in bounds), operator]
        *_, last = _batches(frames(self._request, "\n| ".join(steps)), FittedDecimals(self._request))
        return last


def _quote(name: str) -> str:
    return "['" + name.replace("\\", "\\\\").replace("'", "\\'") + "']"


def _literal(value: Value) -> str:
    if isinstance(value, datetime):
        return f"datetime({value.replace(tzinfo=None).isoformat(timespec='microseconds')}Z)"
    if isinstance(value, Decimal):
        return f"decimal({value:f})"
    return f"{'real' if isinstance(value, float) else 'long'}({value!r})"


def _batches(reply: Iterable[Mapping[str, Any]], fitted: FittedDecimals) -> Iterator[pa.RecordBatch]:
    """Yields an empty batch, then the result's rows."""
    tables: dict[int, Mapping[str, Any]] = {}
    result_id, count, complete = None, 0, False
    for frame in reply:
        kind = frame.get("FrameType")
        if frame.get("OneApiErrors") or frame.get("HasErrors") or frame.get("Cancelled"):
            raise _partial_failure(frame)
        complete = kind == "DataSetCompletion"
        if kind in ("DataTable", "TableHeader"):
            tables[frame["TableId"]] = {"kind": frame["TableKind"], "columns": frame["Columns"]}
            if frame["TableKind"] == "PrimaryResult":
                if result_id is not None:
                    raise SourceError("The query has several results. `source.object` must have exactly one.")
                result_id = frame["TableId"]
                yield record_batch(frame["Columns"], [], fitted)
        if kind == "TableCompletion" and frame["TableId"] == result_id and frame["RowCount"] != count:
            raise TransientError(f"Kusto counted {frame['RowCount']} rows, but sent {count}.")
        if kind not in ("DataTable", "TableFragment"):
            continue
        if frame.get("TableFragmentType") == "DataReplace":
            raise SourceError("Kusto sent a progressive result. Remove `results_progressive_enabled` from the query.")
        table, rows = tables[frame["TableId"]], frame["Rows"]
        for row in rows:
            if isinstance(row, dict):
                raise _partial_failure(row)
        if frame["TableId"] == result_id:
            count += len(rows)
            yield record_batch(table["columns"], rows, fitted)
        elif table["kind"] == "QueryCompletionInformation":
            _check_status([column["ColumnName"] for column in table["columns"]], rows)
    if not complete:
        raise TransientError("Kusto's reply ended without saying that the result is complete.")
    if result_id is None:
        raise SourceError("The query has no result. `source.object` must have exactly one.")


def _check_status(names: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    for row in rows:
        status = dict(zip(names, row, strict=True))
        if status["Level"] < _INFORMATION:
            detail = " ".join(str(status[key]) for key in ("StatusCodeName", "Payload") if status.get(key))
            raise SourceError(f"Kusto's result is incomplete. {detail}")


def _partial_failure(report: Mapping[str, Any]) -> PipetreeError:
    errors = report.get("OneApiErrors") or []
    if not errors:
        if report.get("Cancelled"):
            return TransientError("Kusto's result is incomplete: the query was cancelled.")
        return SourceError(f"Kusto's result is incomplete. {report.get('Exceptions', 'The service gave no reason.')}")
    passing = all(error.get("error", error).get("@permanent") is False for error in errors)
    text = " ".join(map(describe, errors))
    # The service does not always mark a limit as permanent, but the same query meets it again.
    kind = TransientError if passing and "LimitsExceeded" not in text else SourceError
    return kind(f"Kusto's result is incomplete. {text}")
