"""scd1: one row per key, in the order of arrival."""

from dataclasses import replace

from pipetree_assets.merge.change_set import ChangeSet, Counts, is_one_of
from pipetree_assets.merge.preparing.prepare import Prepared
from pipetree_assets.merge.rows.new_rows import audit_of_changed_row, new_rows
from pipetree_assets.merge.schema.layout import new, old
from pipetree_assets.merge.sql.compare import same
from pipetree_assets.merge.sql.work_columns import ACTION, IS_DATA, IS_DELETE, IS_QUARANTINED, REMOVE
from pipetree_assets.merge.stored_rows import StoredRows
from pipetree_assets.merge.strategies.base import MergeStrategy
from pipetree_assets.merge.strategies.by_arrival import (
    IGNORED_DIFFER,
    NOT_IN_BATCH,
    NOT_IN_TABLE,
    TRACKED_DIFFER,
    change_set,
    compare_with_live_rows,
    is_late,
    rows_to_compare,
)
from pipetree_assets.merge.strategies.decisions import LATE_DELETE


class Scd1(MergeStrategy):
    def changes(self, stored: StoredRows, batch: Prepared) -> ChangeSet:
        if stored.is_empty:
            return ChangeSet(Counts(inserted=batch.data_rows), new_rows(stored, batch.data, batch.data_rows))
        layout, is_hard = stored.layout, self.table.merge.delete_mode == "hard"
        # `touch` takes new values of ignored columns, and leaves the audit columns alone.
        action = f"""case
            when {NOT_IN_BATCH} then if(_is_deleted, null, 'missing')
            when {IS_QUARANTINED} then null
            when {NOT_IN_TABLE} then if({IS_DATA}, 'insert', null)
            when {is_late(layout)} then if({IS_DELETE} and not _is_deleted, '{LATE_DELETE}', null)
            when {IS_DELETE} then {"'delete'" if is_hard else "if(_is_deleted, null, 'delete')"}
            when _is_deleted or {TRACKED_DIFFER} then 'update'
            when {IGNORED_DIFFER} then 'touch'
        end"""
        stored = rows_to_compare(stored, batch)
        decided = compare_with_live_rows(stored, batch, action)

        audit = audit_of_changed_row(stored.target)
        deleted = {"_is_deleted": "true"} | audit
        updates = {
            "update": {f.old: f.new for f in layout.tracked + layout.ignored} | {"_is_deleted": "false"} | audit,
            "touch": {field.old: field.new for field in layout.ignored},
            "delete": {field.old: field.new for field in layout.sequence} | deleted,
            "missing": deleted,
        }
        patch = decided.patch(stored, same(old(layout.keys), new(layout.keys), layout.instants), updates)
        if is_hard:
            removal = f"if({is_one_of('delete', 'missing')}, '{REMOVE}', {ACTION}) as {ACTION}"
            changes = patch.changes.selectExpr(removal, *new(layout.written))
            patch = replace(patch, changes=changes, removed_rows=decided.count("delete", "missing"))
        return change_set(layout, decided, new_rows(stored, decided.rows("insert"), decided.count("insert")), patch)
