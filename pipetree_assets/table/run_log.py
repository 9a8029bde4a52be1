"""The Delta table that has a row for each table of each run. Its commits also move the published state."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.json as pj
from deltalake import QueryBuilder, Schema
from tenacity import retry, retry_if_exception_type, stop_after_attempt, wait_random_exponential

from pipetree_assets.config.model import Table
from pipetree_assets.errors import CommitConflictError
from pipetree_assets.results import FAILED, RETRIED, SKIPPED, SUCCEEDED, TableResult
from pipetree_assets.table.published.model import PublishedState
from pipetree_assets.table.published.store import add_state, published_state
from pipetree_assets.table.snapshot import RUN_LOG
from pipetree_assets.table.transaction import Transaction
from pipetree_assets.table.warehouse import Warehouse

_TEXT, _NUMBER, _LIST = pa.string(), pa.int64(), pa.list_(pa.field("element", pa.string()))
_COLUMNS = pa.schema(
    {
        "_execution_id": _NUMBER,
        "table_fqn": _TEXT,
        "layer": _TEXT,
        "strategy": _TEXT,
        "status": _TEXT,
        "attempts": _NUMBER,
        "started_at": _NUMBER,
        "ended_at": _NUMBER,
        "duration_ms": _NUMBER,
        "rows_written": _NUMBER,
        "duplicates_dropped": _NUMBER,
        "null_keys_dropped": _NUMBER,
        "snapshot_deleted": _NUMBER,
        "schema_changes": _LIST,
        "error_type": _TEXT,
        "error_message": _TEXT,
        "run_tags": _LIST,
        "notes": _LIST,
        "rows_inserted": _NUMBER,
        "rows_updated": _NUMBER,
        "rows_deleted": _NUMBER,
        "partitions": _LIST,
        "up_to_date": pa.bool_(),
        "version_before": _NUMBER,
        "version_after": _NUMBER,
        "dagster_run_id": _TEXT,
        "refresh": _TEXT,
        "refresh_reason": _TEXT,
        "failed_checks": _LIST,
        "declaration": _TEXT,
        "checked_inputs": _TEXT,
        "published_state": _NUMBER,
        "is_round": pa.bool_(),
    }
)


Move = Callable[[PublishedState], PublishedState]


def append_to_run_log(
    warehouse: Warehouse, results: Sequence[TableResult], run: str, move: Move | None = None, *, again: bool = False
) -> PublishedState:
    """Adds the rows and moves the published state, in one commit. Gives the state afterwards.

    `move` is called anew if another commit comes first. With `again`, a process that died may have logged this run.
    """
    with warehouse.turn(RUN_LOG):
        return _append(warehouse, results, run, move, again)


@retry(
    retry=retry_if_exception_type(CommitConflictError),
    wait=wait_random_exponential(0.05, max=1),
    stop=stop_after_attempt(20),
    reraise=True,
)
def _append(
    warehouse: Warehouse, results: Sequence[TableResult], run: str, move: Move | None, again: bool
) -> PublishedState:
    log = warehouse.open(RUN_LOG)
    before = published_state(warehouse, log)
    if again and log.version_by(run) is not None:
        return before
    state = move(before) if move else before
    if state == before and not results:
        return before
    log.require_writable()
    with Transaction(log, "WRITE") as transaction:
        transaction.set_schema(json.loads(Schema.from_arrow(_COLUMNS).to_json()), None)
        if state != before:
            state = add_state(warehouse, transaction, before, state, results[0]._execution_id if results else None)
        if results:
            transaction.write_file([_rows(results, state.number)], _COLUMNS)
        transaction.commit(run)
    return state


def state_after_run(warehouse: Warehouse, execution_id: int) -> int | None:
    """Gives the number of the state that was published when this run had ended."""
    sql = f"select max(published_state) as number from log where _execution_id = {execution_id}"
    return next((row["number"] for row in _query(warehouse, sql, needs="published_state")), None)


def last_failed(warehouse: Warehouse, before: int) -> set[str]:
    """Gives the tables whose last attempt before this execution failed. To be interrupted is no failure."""
    sql = f"""select table_fqn from log
        where _execution_id < {before} and attempts > 0 and status <> '{SKIPPED}'
            and coalesce(error_type, '') <> 'Interrupted'
        group by table_fqn having max(_execution_id) = max(case when status = '{FAILED}' then _execution_id end)"""
    return {row["table_fqn"] for row in _query(warehouse, sql)}


def last_declarations(warehouse: Warehouse) -> dict[str, str | None]:
    """Gives the declaration of each table's last success; None after a command such as `rollback`."""
    sql = f"""select table_fqn, last_value(declaration order by _execution_id) as declaration from log
        where status in ('{SUCCEEDED}', '{RETRIED}') group by table_fqn"""
    return {row["table_fqn"]: row["declaration"] for row in _query(warehouse, sql, needs="declaration")}


def last_checked_inputs(warehouse: Warehouse) -> dict[str, str]:
    """Gives the fingerprint of the inputs with which each view last passed its checks."""
    sql = """select table_fqn, last_value(checked_inputs order by _execution_id) as inputs from log
        where checked_inputs is not null group by table_fqn"""
    return {row["table_fqn"]: row["inputs"] for row in _query(warehouse, sql, needs="checked_inputs")}


def last_runs(warehouse: Warehouse, table: Table, count: int, run: int | None = None) -> list[dict[str, Any]]:
    """Gives the table's newest rows, also under its former name, without those of runs that did not select it."""
    names = [table.fqn, table.renamed_from or table.fqn]
    listed = ", ".join("'" + name.replace("'", "''") + "'" for name in names)
    wanted = f"status <> '{SKIPPED}'" if run is None else f"_execution_id = {run}"
    sql = f"select * from log where table_fqn in ({listed}) and {wanted} order by _execution_id desc limit {count}"
    return _query(warehouse, sql)


def _query(warehouse: Warehouse, sql: str, needs: str = "status") -> list[dict[str, Any]]:
    """Gives no rows if the log lacks the column that the query `needs`."""
    log = warehouse.open(RUN_LOG).log
    if log.delta is None or all(field["name"] != needs for field in log.schema["fields"]):
        return []
    batches = QueryBuilder().register("log", log.delta).execute(sql)
    return [row for batch in pa.RecordBatchReader.from_stream(batches) for row in batch.to_pylist()]


def _rows(results: Sequence[TableResult], state: int) -> pa.Table:
    """Goes through JSON, since Arrow would import pandas to convert Python's values, which slows an idle run."""
    rows = (result.as_row() | {"published_state": state} for result in results)
    lines = "".join(f"{json.dumps(row, ensure_ascii=False)}\n" for row in rows).encode()
    in_one_piece = pj.ReadOptions(use_threads=False, block_size=len(lines))
    columns = pj.ParseOptions(explicit_schema=_COLUMNS, unexpected_field_behavior="ignore")
    return pj.read_json(pa.BufferReader(lines), in_one_piece, columns)
