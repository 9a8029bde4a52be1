"""append: every row of the batch is a new row."""

from pipetree_assets.merge.batch.naming import apart_from_audit
from pipetree_assets.merge.change_set import ChangeSet, Counts
from pipetree_assets.merge.preparing.prepare import Prepared
from pipetree_assets.merge.rows.new_rows import new_rows
from pipetree_assets.merge.sql.work_columns import IS_DELETE, IS_QUARANTINED
from pipetree_assets.merge.stored_rows import StoredRows
from pipetree_assets.merge.strategies.base import MergeStrategy
from pipetree_assets.merge.strategies.read_again import not_yet_stored


class Append(MergeStrategy):
    def changes(self, stored: StoredRows, batch: Prepared) -> ChangeSet:
        source, rows, count, overrides = self.table.source, batch.data, batch.data_rows, {}
        if source and source.incremental and count and not stored.is_empty:
            (cursor,) = stored.layout.named([self.table.name_for(apart_from_audit(source.incremental.column))])
            rows, count = not_yet_stored(stored, rows, count, cursor)
        elif self.table.incremental and batch.rows > count:
            # The rows that a parent has lost are appended too, flagged.
            rows = batch.frame.where(f"not {IS_QUARANTINED}")
            count, overrides = rows.count(), {"_is_deleted": IS_DELETE}
        return ChangeSet(Counts(inserted=count), new_rows(stored, rows, count, overrides))
