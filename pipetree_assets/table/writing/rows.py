"""Turns an update of rows into Parquet files and deletion vectors, which nothing refers to until the commit."""

from collections.abc import Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame

from pipetree_assets.errors import WarehouseError, start_over
from pipetree_assets.table.log.data_files import DataFile, count_rows
from pipetree_assets.table.log.deleted_rows import with_inline_vectors, with_vectors
from pipetree_assets.table.snapshot import Snapshot
from pipetree_assets.table.transaction import Transaction
from pipetree_assets.table.workspace import Workspace
from pipetree_assets.table.writing.clustering import Clustering
from pipetree_assets.table.writing.constraints import enforce_constraints
from pipetree_assets.table.writing.file_writer import FileWriter
from pipetree_assets.table.writing.placing import Placing
from pipetree_assets.table.writing.switch import pending_switch
from pipetree_assets.table.writing.touched import Touched, touched_by
from pipetree_assets.table.writing.update import RowUpdate

# Deletion vectors are suggested where a run rewrites so many rows for each that it changed, and half a file or more.
_WASTEFUL_ROWS = 50
_NOT_FOR_ALL = "some readers refuse such a table, as deltalake's to_pandas does"


@dataclass(frozen=True)
class Written:
    """What the footers of new files tell."""

    _files: Sequence[DataFile] = ()

    @property
    def paths(self) -> list[str]:
        return [file.path for file in self._files]

    @property
    def row_count(self) -> int | None:
        return count_rows(self._files)

    def may_have_values(self, column: str) -> bool:
        return any(file.stats["nullCount"].get(column) != file.rows for file in self._files)


def write_rows(transaction: Transaction, work: Workspace, update: RowUpdate, *, dry_run: bool = False) -> Written:
    """The transaction has its schema already. A dry run writes to the staging folder."""
    table, switch = update.stored.table, pending_switch(update.declared, update.stored.table)
    writer = FileWriter(work, transaction, table.log.location, table.log.files, update.clustering)
    touched = touched_by(update, drops_vectors=switch is False)
    placing = Placing(writer, update, touched)
    enforce_constraints(work, update.declared, transaction.schema, placing.all_rows)
    if dry_run:
        added = work.stage_files(rows) if (rows := placing.all_rows()) else []
        added_again = with_inline_vectors(table.log, touched.vectors)
    else:
        added = placing.write()
        added_again = with_vectors(table.log, transaction.new_folder(), touched.vectors)
    work.require_batch_files()
    _require_all_rows(update, touched, added)
    kept = {file.path for file in touched.kept}
    transaction.remove(file for file in table.log.files if file.path not in kept)
    transaction.add([*added, *added_again])
    transaction.switch_deletion_vectors(switch)
    transaction.notes += _notes(update, touched, switch, writer.size)
    return Written(added)


def write_events(
    transaction: Transaction, work: Workspace, table: Snapshot, rows: DataFrame, count: int, by: Clustering | None
) -> Written:
    """Writes into the state folder, in ranges or else as the rows come. The next state has to name the files."""
    writer = FileWriter(work, transaction, table.state_folder, table.log.files, by or Clustering())
    written = Written(writer.write_in_ranges(rows, count) if by else writer.write(rows))
    work.require_batch_files()
    return written


def _require_all_rows(update: RowUpdate, touched: Touched, added: Sequence[DataFile]) -> None:
    """The footers must count exactly the rows that were planned."""
    if (carried := count_rows(touched.rewritten)) is None:
        return
    expected = carried + touched.newly_deleted + update.inserted - update.edits.removed
    if (written := count_rows(added)) != expected:
        update.stored.require_intact()
        raise WarehouseError(
            f"The write came to {written} row(s) where {expected} were planned, so it was not committed. "
            "If another program has given the table a repeated key, remove that row. " + start_over(update.declared.fqn)
        )


def _notes(update: RowUpdate, touched: Touched, switch: bool | None, file_size: int) -> list[str]:
    table, changed = update.stored.table, update.edits.count
    if switch is False and (features := ", ".join(table.log.protocol.other_features)):
        reason = f"another program has added the Delta feature(s) {features}"
        return [f"deletion vectors are off, but the table is not plain Delta: {reason}"]
    if switch is False:
        return [f"deletion vectors are switched off, which writes {len(touched.rewritten)} file(s) again"]
    if switch and table.state.is_built and not table.is_starting_over:
        return [f"deletion vectors are switched on; {_NOT_FOR_ALL}"]
    if not changed or update.declared.deletion_vectors is not None or update.rewrites_all:
        return []
    size, rows = sum(file.size for file in touched.rewritten), count_rows(touched.rewritten) or 0
    if size < file_size // 2 or rows < changed * _WASTEFUL_ROWS:
        return []
    return [
        f"changing {changed} row(s) writes {rows} again; `deletion_vectors: true` would write only those, but "
        f"{_NOT_FOR_ALL}; `deletion_vectors: false` ends this note"
    ]
