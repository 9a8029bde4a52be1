"""The writer: turns a change set's rows into Parquet files and marks, which nothing refers to until the commit."""

from collections.abc import Sequence
from dataclasses import replace

from pipetree_assets.errors import WarehouseError, start_over
from pipetree_assets.merge.schema.types import NESTED
from pipetree_assets.merge.writing.constraints import enforce_constraints, schema_to_commit
from pipetree_assets.merge.writing.next_state import Write
from pipetree_assets.merge.writing.patching import Touched, touched_by
from pipetree_assets.merge.writing.placing import Placing
from pipetree_assets.table.files.damage import require_intact
from pipetree_assets.table.log.data_files import DataFile, count_rows
from pipetree_assets.table.log.deleted_rows import with_marks, with_marks_in_memory
from pipetree_assets.table.state import State
from pipetree_assets.table.transaction import Transaction
from pipetree_assets.table.writing.clustering import Clustering
from pipetree_assets.table.writing.file_writer import FileWriter

# Deletion vectors are suggested where a run rewrites so many rows for each that it changed, and half a file or more.
_WASTEFUL_ROWS = 50
_NOT_FOR_ALL = "some readers refuse such a table, as deltalake's to_pandas does"


def write_files(write: Write, *, dry_run: bool = False) -> Transaction:
    """A dry run writes to the staging folder, and leaves out the events."""
    stored = write.stored
    target, work, table = stored.target, stored.work, stored.target.stored
    transaction = Transaction(table, "MERGE" if target.needs.unique else "WRITE")
    writer = FileWriter(
        work,
        transaction,
        table.log.location,
        table.log.files,
        Clustering.of(target.table, stored.layout.schema, write.state),
    )
    if target.needs.stored_rows:
        require_intact(table, stored.files, target.state.event_files)
    kept, touched = _kept_and_touched(write)
    placing = Placing(writer, write, kept, touched)
    rows = placing.all_rows()
    enforce_constraints(stored, [rows] if rows else [])
    events: list[DataFile] = []
    with transaction:
        if dry_run:
            added = work.stage_files(rows) if rows else []
            marked = with_marks_in_memory(table.log, touched.marked)
        else:
            added = placing.write()
            marked = with_marks(table.log, transaction.new_folder(), touched.marked)
            events = _write_events(write, writer)
        work.require_batch_files()
        if stored.layout.retypes_files:
            # The state records no number of events, so only reading them shows that none is missing.
            require_intact(table, [], target.state.event_files)
        _require_all_rows(write, touched, added)
        staying = {file.path for file in kept}
        transaction.remove(file for file in table.log.files if file.path not in staying)
        transaction.add([*added, *marked])
        transaction.set_schema(schema_to_commit(stored), stored.layout.partition_by)
        transaction.set_descriptions(target.table)
        transaction.switch_deletion_vectors(target.marks_switch)
        if write.needs_commit:
            high_water_mark = max((rows.high_water_mark for rows in write.change.inserts), default=0)
            transaction.set_state(_state_after(write, added, events), target.execution_id, high_water_mark)
        transaction.notes += _notes(write, touched, writer)
    return transaction


def _state_after(write: Write, added: Sequence[DataFile], events: Sequence[DataFile]) -> State:
    """Adds to the planned state what only the written files tell."""
    event_files = write.state.event_files + [file.path for file in events]
    pii = [name.lower() for name in write.stored.layout.schema.names if write.stored.target.table.is_pii(name)]
    return replace(write.state, unfilled=_unfilled(write, added, events), event_files=event_files, pii=pii)


def _unfilled(write: Write, added: Sequence[DataFile], events: Sequence[DataFile]) -> list[str]:
    """The columns that have still never held a value, and so may yet take any type."""
    target, layout = write.stored.target, write.stored.layout
    # The unknown member's key is made up. Counting it as a value would fix the key's type before any real key has come.
    holds_only_member = target.has_unknown_member and not write.change.counts.total and count_rows(added) == 1
    evidence = [*events, *([] if holds_only_member else added)]
    names = [field.name for field in layout.schema.fields if not isinstance(field.dataType, NESTED)]
    own = {field.name for field in layout.fields} | ({"_valid_from"} if target.needs.event_times else set())
    return [
        name
        for name in names
        if name in own
        and (name in target.state.unfilled or name not in target.schema.names)
        and all(name != layout.partition_by and file.stats["nullCount"].get(name) == file.rows for file in evidence)
    ]


def _kept_and_touched(write: Write) -> tuple[list[DataFile], Touched]:
    """The files that stay as they are, and those that are marked or written again. All others go."""
    stored, change = write.stored, write.change
    remaining = [] if change.clears_all else [file for file in stored.files if file.day not in change.cleared_days]
    if stored.layout.retypes_files:
        return [], Touched(remaining)
    touched = touched_by(change.patch) if change.patch and change.patch.rows else Touched()
    if stored.target.drops_marks:
        # A partitioned table is read by the day.
        paths, days = {f.path for f in touched.rewritten}, {f.day for f in remaining if f.marks and f.day}
        touched = Touched([file for file in remaining if file.marks or file.path in paths or file.day in days])
    paths = {file.path for file in [*touched.rewritten, *(file for file, _ in touched.marked)]}
    return [file for file in remaining if file.path not in paths], touched


def _write_events(write: Write, writer: FileWriter) -> list[DataFile]:
    """A feed's events are looked up by key. Those of dated extracts are looked up by day, and come in that order."""
    stored, events = write.stored, write.change.events
    if events is None:
        return []
    by_key = Clustering.of(stored.target.table.model_copy(update={"cluster_by": []}), stored.layout.schema, write.state)
    writer = replace(writer, clustering=by_key, root=stored.target.stored.state_folder)
    return (
        writer.write(events) if stored.target.needs.dated else writer.write_in_ranges(events, write.change.counts.total)
    )


def _require_all_rows(write: Write, touched: Touched, added: Sequence[DataFile]) -> None:
    """The footers must count exactly the rows that were planned."""
    change, written = write.change, count_rows(added)
    if (carried := count_rows(touched.rewritten)) is None:
        return
    expected = carried + touched.new_marks + sum(rows.count for rows in change.inserts)
    expected -= change.patch.removed_rows if change.patch else 0
    if written != expected:
        require_intact(write.stored.target.stored, write.stored.files, [])
        raise WarehouseError(
            f"The write came to {written} row(s) where {expected} were planned, so it was not committed. "
            "If another program has given the table a repeated key, remove that row. "
            + start_over(write.stored.target.table.fqn)
        )


def _notes(write: Write, touched: Touched, writer: FileWriter) -> tuple[str, ...]:
    target, patch = write.stored.target, write.change.patch
    if target.drops_marks and (reason := target.stored.log.why_not_plain):
        return (f"deletion vectors are off, but the table is not plain Delta: {reason}",)
    if target.drops_marks:
        return (f"deletion vectors are switched off, which writes {len(touched.rewritten)} file(s) again",)
    if target.marks_switch and target.state.is_built:
        return (f"deletion vectors are switched on; {_NOT_FOR_ALL}",)
    if not patch or target.table.deletion_vectors is not None or write.stored.layout.retypes_files:
        return ()
    size, rows = sum(file.size for file in touched.rewritten), count_rows(touched.rewritten) or 0
    if not patch.rows or size < writer.size // 2 or rows < patch.rows * _WASTEFUL_ROWS:
        return ()
    return (
        f"changing {patch.rows} row(s) writes {rows} again; `deletion_vectors: true` would only mark them, but "
        f"{_NOT_FOR_ALL}; `deletion_vectors: false` ends this note",
    )
