"""append: every row of the batch is a new row."""

from pipetree_assets.merge.batch.naming import apart_from_audit
from pipetree_assets.merge.change_set import ChangeSet, Counts
from pipetree_assets.merge.preparing.prepare import Prepared
from pipetree_assets.merge.rows.new_rows import new_rows
from pipetree_assets.merge.sql.work_columns import IS_DELETE, IS_QUARANTINED
from pipetree_assets.merge.stored_rows import StoredRows
from pipetree_assets.merge.strategies.base import MergeStrategy
from pipetree_assets.merge.strategies.read_again import not_yet_stored
from pipetree_assets.merge.target import Needs


class Append(MergeStrategy):
    @property
    def needs(self) -> Needs:
        return Needs(self.key_columns)

    def changes(self, stored: StoredRows, batch: Prepared) -> ChangeSet:
        source = self.table.source
        if source and source.incremental and batch.data_rows and not stored.is_empty:
            (cursor,) = stored.layout.named([self.table.name_for(apart_from_audit(source.incremental.column))])
            rows, count = not_yet_stored(stored, batch.data, batch.data_rows, cursor)
            return ChangeSet(Counts(inserted=count), new_rows(stored, rows, count))
        if not self.table.incremental or batch.rows == batch.data_rows:
            return insert_all(stored, batch)
        # The rows that a parent has lost are appended too, flagged.
        rows = batch.frame.where(f"not {IS_QUARANTINED}")
        count = rows.count()
        return ChangeSet(Counts(inserted=count), new_rows(stored, rows, count, {"_is_deleted": IS_DELETE}))


def insert_all(stored: StoredRows, batch: Prepared) -> ChangeSet:
    return ChangeSet(Counts(inserted=batch.data_rows), new_rows(stored, batch.data, batch.data_rows))
