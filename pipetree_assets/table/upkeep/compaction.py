"""Joins small files into larger ones. The rows stay as they are, so nothing downstream is rebuilt."""

from collections.abc import Callable
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import ColumnProperties, CommitProperties, PostCommitHookProperties, WriterProperties
from deltalake.exceptions import CommitFailedError

from pipetree_assets.errors import CommitConflictError
from pipetree_assets.table.files.parquet_files import read_whole
from pipetree_assets.table.log.delta_log import DeltaLog
from pipetree_assets.table.snapshot import Snapshot
from pipetree_assets.table.transaction import Transaction

# Small enough that the files of a large table's closed and current versions stay apart.
_TARGET_BYTES = 32 << 20
_SMALL_EVENTS_BYTES = 4 << 20


def compact_rows(log: DeltaLog, is_pii: Callable[[str], bool]) -> int:
    """Gives the number of files that were joined. Columns that may hold personal data get no statistics."""
    joined = 0
    # Bounds leave NaN out, and the embedded engine trusts them.
    floats = [field["name"] for field in log.schema["fields"] if field["type"] in ("float", "double")]
    # The fields of a struct can't be named, so the columns that do get statistics are.
    names = (field["name"] for field in log.schema["fields"])
    bounded = [name for name in names if name not in floats and not is_pii(name)]
    properties = WriterProperties(
        compression="SNAPPY",
        default_column_properties=ColumnProperties(statistics_enabled="NONE"),
        column_properties={name: ColumnProperties(statistics_enabled="PAGE") for name in bounded},
    )
    while log.delta:
        try:
            metrics = log.delta.optimize.compact(
                target_size=_TARGET_BYTES,
                writer_properties=properties,
                commit_properties=CommitProperties(max_commit_retries=0),
                # Rollback finds a run's writes in the log.
                post_commithook_properties=PostCommitHookProperties(cleanup_expired_logs=False),
            )
        except CommitFailedError as error:
            raise CommitConflictError(f"{log.location} was written during compaction.") from error
        joined += metrics["numFilesRemoved"]
        # Joined files can be small enough to join again.
        if metrics["numFilesAdded"] < 2:
            break
    return joined


def compact_events(table: Snapshot) -> int:
    table.require_files([], table.state.event_files)
    found = {path: (table.state_folder / path).info() for path in table.state.event_files}
    small = {path: file for path, file in found.items() if file and file.size < _SMALL_EVENTS_BYTES}
    if len(small) < 2 or table.log.delta is None:
        return 0
    schema = pa.schema(table.log.delta.schema().to_arrow())
    folder = table.new_folder_name()
    joined = f"{folder}/events.parquet"
    with (table.state_folder / joined).writer() as stream, pq.ParquetWriter(stream, schema) as writer:
        waiting = schema.empty_table()
        for file in small.values():
            rows = read_whole(file.location)
            columns = [rows[f.name] if f.name in rows.column_names else pa.nulls(len(rows), f.type) for f in schema]
            waiting = pa.concat_tables([waiting, pa.table(columns, names=schema.names).cast(schema)])
            if waiting.nbytes > _TARGET_BYTES:
                writer.write_table(waiting)
                waiting = schema.empty_table()
        writer.write_table(waiting)
    (table.state_folder / folder).sync()
    state = replace(table.state, event_files=[path for path in found if path not in small] + [joined])
    transaction = Transaction(table, "OPTIMIZE")
    transaction.set_state(state, table.state.execution_id or 0)
    transaction.commit()
    return len(small)
