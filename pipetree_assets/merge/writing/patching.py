"""Says a change set in the kernel's terms. The SQL here is a MERGE's ON and WHEN MATCHED clauses."""

import re
from collections.abc import Mapping

from pyspark.sql import DataFrame

from pipetree_assets.merge.change_set import Patch, is_one_of
from pipetree_assets.merge.rows.new_rows import as_table_rows
from pipetree_assets.merge.schema.layout import Layout
from pipetree_assets.merge.sql.frames import join
from pipetree_assets.merge.sql.work_columns import ACTION, REMOVE
from pipetree_assets.merge.writing.next_state import Write
from pipetree_assets.table.schema.row_places import FILE, POSITION
from pipetree_assets.table.writing.clustering import Clustering
from pipetree_assets.table.writing.switch import uses_deletion_vectors
from pipetree_assets.table.writing.update import Edits, Matches, RowUpdate


def as_row_update(write: Write) -> RowUpdate:
    stored, change, layout = write.stored, write.change, write.stored.layout
    return RowUpdate(
        declared=stored.target.table,
        schema=layout.schema,
        partition_by=layout.partition_by,
        clustering=Clustering.of(stored.target.table, layout.schema, write.state),
        stored=stored.scan.only([]) if change.clears_all else stored.scan,
        cleared_days=change.cleared_days,
        rewrite=lambda rows, *others: _patched(layout, stored.in_slots(rows, *others), change.patch, "left", *others),
        rewrites_all=layout.retypes_files,
        edits=_edits(layout, change.patch) if change.patch else Edits(),
        inserts=[rows.frame for rows in change.inserts],
        inserted=sum(rows.count for rows in change.inserts),
        inserted_days=frozenset(day for rows in change.inserts for day in rows.days),
    )


def _edits(layout: Layout, patch: Patch) -> Edits:
    updated = {slot for values in patch.updates.values() for slot in values}
    columns = frozenset(name for name, slot in zip(layout.schema.names, layout.slots, strict=True) if slot in updated)
    matches = _matches(layout, patch) if patch.rows and not layout.retypes_files else None
    return Edits(patch.rows, patch.removed_rows, patch.closed_rows, columns, matches)


def _matches(layout: Layout, patch: Patch) -> Matches:
    stored, scan = patch.among, patch.among.scan_of(patch.only_current)
    if patch.rows > max(stored.work.engine.keys_at_once(len(layout.keys)), scan.known_rows // 2):
        # Most files would be rewritten anyway, and the join that finds the places would not fit in memory.
        return Matches(scan)
    has_vectors = uses_deletion_vectors(stored.target.table, stored.target.stored)
    # Where the strategy has picked its keys' rows already, those serve again.
    if not stored.has_picked_rows and (has_vectors or not scan.is_small):
        stored = stored.of_keys(patch.changes)
    scan, has_updates = stored.scan_of(patch.only_current), patch.removed_rows < patch.rows
    has_values = has_vectors or (stored.has_picked_rows and (has_updates or stored is patch.among))
    if scan.is_small and not (has_values or scan.is_empty):
        return Matches(scan)
    placed = stored.placed(patch.only_current, slots=None if has_values else re.findall(r"\w+", patch.matches))
    found = join(placed, patch.changes, patch.matches, "left_semi")
    if not (has_values and has_updates):
        return Matches(stored.scan, found.select(FILE, POSITION))
    before = _patched(layout, found, None, "inner", FILE, POSITION)
    after = _patched(layout, placed, patch, "inner", FILE, POSITION)
    return Matches(stored.scan, found.select(FILE, POSITION), before, after)


def _patched(layout: Layout, rows: DataFrame, patch: Patch | None, how: str, *others: str) -> DataFrame:
    """Gives stored rows as the patch leaves them, with the table's columns. An `inner` join keeps only changed rows."""
    if patch:
        rows = join(rows, patch.changes, patch.matches, how)
        rows = rows.where(f"not {is_one_of(REMOVE)}") if patch.removed_rows else rows
    return as_table_rows(rows, layout, _values(layout, patch.updates if patch else {}), *others)


def _values(layout: Layout, updates: Mapping[str, Mapping[str, str]]) -> dict[str, str]:
    values = {slot: slot for slot in layout.slots}
    for slot in values:
        cases = [f"when {ACTION} = '{action}' then {to[slot]}" for action, to in updates.items() if slot in to]
        if cases:
            values[slot] = f"case {' '.join(cases)} else {slot} end"
    return values
