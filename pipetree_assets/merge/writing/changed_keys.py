"""Tells the kernel which keys a write has changed, so that it can record their rows for the table's children."""

from pyspark.sql import DataFrame

from pipetree_assets.engine.base import union
from pipetree_assets.engine.sql_text import quote
from pipetree_assets.merge.batch.slices import slots_for
from pipetree_assets.merge.schema.layout import new
from pipetree_assets.merge.sql.compare import same
from pipetree_assets.merge.sql.frames import join
from pipetree_assets.merge.writing.next_state import Write
from pipetree_assets.table.schema.conversion import FLOATS, NESTED
from pipetree_assets.table.transaction import Transaction
from pipetree_assets.table.writing.change_record import write_change_record


def record_changes(write: Write, transaction: Transaction) -> None:
    """Takes a transaction whose files have been written."""
    stored, change, patch = write.stored, write.change, write.change.patch
    if patch is None or change.clears_all or stored.layout.retypes_files:
        return
    key = list(patch.among.key or stored.layout.keys)
    if any(isinstance(field.type, (*FLOATS, *NESTED)) for field in key):
        # A join on such values may miss a row.
        return

    def with_changed_keys(rows: DataFrame) -> DataFrame:
        names, slots = [quote(field.name) for field in key], slots_for(key)
        parts = [patch.changes.select(*new(key)), *(inserted.frame.select(*names) for inserted in change.inserts)]
        instants = [slot for slot, field in zip(slots, key, strict=True) if field.new in stored.layout.instants]
        return join(rows, union(parts).toDF(*slots), same(names, slots, instants), "left_semi")

    inserted = sum(rows.count for rows in change.inserts)
    write_change_record(
        transaction, stored.work, stored.target.stored, with_changed_keys, edited=patch.rows, inserted=inserted
    )
