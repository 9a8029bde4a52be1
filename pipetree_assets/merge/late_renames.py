"""Opens the versions that a late `renamed_from` shows to be missing. `table/schema/two_names.py` has an example.

They are staged, and the run's batch is then merged into the staged table, so that one commit has both.
"""

from dataclasses import replace

from pyspark.sql import DataFrame

from pipetree_assets.config.by_name import spellings
from pipetree_assets.merge.change_set import ChangeSet, Counts, NewRows
from pipetree_assets.merge.rows.new_rows import as_table_rows, audit_of_changed_row, new_rows
from pipetree_assets.merge.schema.layout import new, old, stored_layout
from pipetree_assets.merge.stored_rows import StoredRows
from pipetree_assets.merge.strategies import strategy_for
from pipetree_assets.merge.strategies.by_events import ByEvents
from pipetree_assets.merge.target import Target
from pipetree_assets.merge.writing.next_state import Write
from pipetree_assets.merge.writing.write import write_files
from pipetree_assets.table.schema.two_names import IS_CUT, IS_NEW, TwoNames
from pipetree_assets.table.workspace import Workspace


def with_late_versions(work: Workspace, target: Target) -> tuple[Target, tuple[str, ...]]:
    """Gives the target with those versions, and the notes on them."""
    table, ignored = target.table, spellings(target.table.merge.ignore_columns)
    if not (target.is_renaming and target.table.strategy.keeps_versions):
        return target, ()
    doubled = [column for column in target.stored.columns if column.has_two_names]
    if not (tracked := [c for c in doubled if c.name not in ignored and not table.declared(c.name).drop]):
        return target, ()
    both = TwoNames(work, target.stored, target.schema, tracked)
    stored, strategy = StoredRows(work, target, stored_layout(target)), strategy_for(table)
    affected, count = work.materialize_and_count(stored.in_slots(both.rows_that_may_have_changed()))
    if not count:
        return target, ()
    if isinstance(strategy, ByEvents):
        both.require_one_value_per_event()
        keys = affected.selectExpr(*map("{} as {}".format, old(stored.layout.keys), new(stored.layout.keys)))
        change = strategy.work_out_again(stored, keys)
    else:
        change = _with_cut_versions(stored, stored.in_slots(both.cut_versions(), IS_CUT, IS_NEW))
    note = f"opens {change.counts.inserted} version(s) for values that changed when their column got its new name"
    return _staged(stored, change), (note,) if change.counts.inserted else ()


def _with_cut_versions(stored: StoredRows, rows: DataFrame) -> ChangeSet:
    """The first part of a version keeps its surrogate key, as it would have if the rename had been declared in time."""
    layout, audit = stored.layout, audit_of_changed_row(stored.target)
    values = {slot: slot for slot in layout.slots} | {s: f"if({IS_CUT}, {value}, {s})" for s, value in audit.items()}
    kept, opened = rows.where(f"not {IS_NEW}"), rows.where(IS_NEW)
    count = opened.count()
    inserts = new_rows(stored, opened, count, values, order=[*old(layout.keys), "_valid_from"])
    all_rows = (NewRows(as_table_rows(kept, layout, values), kept.count()), *inserts)
    return ChangeSet(Counts(inserted=count), all_rows, clears_all=True)


def _staged(stored: StoredRows, change: ChangeSet) -> Target:
    target = stored.target
    transaction = write_files(Write(stored, change, target.state, needs_commit=False), dry_run=True)
    highest = max([target.stored.high_water_mark, *(rows.high_water_mark for rows in change.inserts)])
    state = replace(target.stored.state, high_water_mark=highest)
    staged = target.stored.with_files(transaction.files, stored.work, schema=transaction.schema, state=state)
    return replace(target, stored=staged)
