"""Fills a transaction with a change set's rows, and with the table's next columns and state, and commits it."""

from dataclasses import replace

from pipetree_assets.merge.writing.next_state import Write
from pipetree_assets.merge.writing.patching import as_row_update
from pipetree_assets.table.schema.conversion import NESTED
from pipetree_assets.table.state.model import State
from pipetree_assets.table.transaction import Transaction
from pipetree_assets.table.writing.clustering import Clustering
from pipetree_assets.table.writing.constraints import with_constraints
from pipetree_assets.table.writing.rows import Written, write_events, write_rows


def write_files(write: Write, *, dry_run: bool = False) -> Transaction:
    """A dry run writes to the staging folder, and leaves out the events."""
    stored, target = write.stored, write.stored.target
    if not target.is_replaced:
        stored.scan.require_intact(target.state.event_files)
    with Transaction(target.stored, "MERGE" if target.is_keyed else "WRITE") as transaction:
        schema = with_constraints(stored.layout.schema, target.stored if target.state.is_built else None)
        transaction.set_schema(schema, stored.layout.partition_by)
        transaction.set_descriptions(target.table)
        rows = write_rows(transaction, stored.work, as_row_update(write), dry_run=dry_run)
        events = Written() if dry_run else _write_events(write, transaction)
        if stored.layout.retypes_files:
            # The state records no number of events, so only this shows that none were missing as they were read.
            stored.scan.only([]).require_intact(target.state.event_files)
        if write.needs_commit:
            high_water_mark = max((rows.high_water_mark for rows in write.change.inserts), default=0)
            transaction.set_state(_state_after(write, rows, events), target.execution_id, high_water_mark)
    return transaction


def commit_files(write: Write, transaction: Transaction, token: str) -> int:
    """Gives the table's version afterwards. A later attempt can find the commit by its `token`.

    If nothing changes, a hint records that of the inputs.
    """
    target = write.stored.target
    if not write.needs_commit:
        if write.state.inputs.is_conclusive:
            target.stored.note_result_of(write.state.inputs)
        return target.stored.version
    return transaction.commit(token)


def _write_events(write: Write, transaction: Transaction) -> Written:
    """A feed's events are looked up by key. Those of dated extracts are looked up by day, and come in that order."""
    stored, target, change = write.stored, write.stored.target, write.change
    if change.events is None:
        return Written()
    by_key = Clustering.of(target.table.model_copy(update={"cluster_by": []}), stored.layout.schema, write.state)
    by = None if target.table.merge.is_dated else by_key
    return write_events(transaction, stored.work, target.stored, change.events, change.counts.total, by)


def _state_after(write: Write, rows: Written, events: Written) -> State:
    """Adds to the planned state what only the written files tell."""
    pii = [name.lower() for name in write.stored.layout.schema.names if write.stored.target.table.is_pii(name)]
    event_files = write.state.event_files + events.paths
    return replace(write.state, unfilled=_unfilled(write, rows, events), event_files=event_files, pii=pii)


def _unfilled(write: Write, rows: Written, events: Written) -> list[str]:
    """Gives the columns that have still never held a value, and so may yet take any type."""
    target, layout = write.stored.target, write.stored.layout
    # The unknown member's key is made up. Counting it as a value would fix the key's type before any real key has come.
    holds_only_member = target.has_unknown_member and not write.change.counts.total and rows.row_count == 1
    evidence = [events] if holds_only_member else [events, rows]
    names = [field.name for field in layout.schema.fields if not isinstance(field.dataType, NESTED)]
    own = {field.name for field in layout.fields} | ({"_valid_from"} if target.is_feed else set())
    # A `replace` table takes the batch's spelling of a name.
    filled = {name.lower() for name in target.schema.names if name not in target.state.unfilled}
    return [
        name
        for name in names
        if name in own
        and name.lower() not in filled
        and not any(each.paths if name == layout.partition_by else each.may_have_values(name) for each in evidence)
    ]
