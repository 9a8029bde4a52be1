"""`incremental.deletes: compare_keys`: finds the keys that the source has lost, for the guard and the strategy."""

from dataclasses import replace

from pyspark.sql import DataFrame

from pipetree_assets.engine.sql_text import all_of, null, quote
from pipetree_assets.errors import NeedsWhole
from pipetree_assets.merge.preparing.prepare import Prepared
from pipetree_assets.merge.rows.unknown_member import active_rows
from pipetree_assets.merge.schema.layout import new, old
from pipetree_assets.merge.sql.compare import same
from pipetree_assets.merge.sql.frames import join
from pipetree_assets.merge.stored_rows import StoredRows
from pipetree_assets.table.schema.conversion import convert
from pipetree_assets.table.schema.row_hash import canonical


def with_missing_keys(
    stored: StoredRows, batch: Prepared, source_keys: DataFrame | None, *, is_whole: bool
) -> Prepared:
    """Adds each lost key to the batch as a row of no kind, which is how a strategy sees a key that a snapshot lacks.

    `source_keys` has the columns of the business key, in its order. Unless the batch `is_whole`, a key that neither
    it nor the table has raises `NeedsWhole`.
    """
    if source_keys is None:
        return batch
    target, layout, work = stored.target, stored.layout, stored.work
    batch = replace(batch, source_keys=source_keys.count())
    if stored.is_empty:
        return batch
    pairs = zip(source_keys.schema, layout.keys, strict=True)
    values = (f"{canonical(convert(quote(c.name), c.dataType, k.type), k.type)} as {k.new}" for c, k in pairs)
    present, in_batch = source_keys.selectExpr(*values), batch.frame.select(*new(layout.keys))
    is_pair = same(old(layout.keys), new(layout.keys), layout.instants)
    live = active_rows(stored).select(*old(layout.keys))
    lost, count = work.materialize_and_count(join(live, present.union(in_batch), is_pair, "left_anti"))

    # A row that is restored, or given another key, may keep its value in the incremental column. Only a whole read
    # brings it.
    table = target.table
    if not (is_whole or table.merge.delete_when):
        expected = present.where(all_of([f"{slot} is not null" for slot in new(layout.keys)]))
        has_erased_rows = any(hashes.mask is None for hashes in target.stored.erasures.hashes)
        if has_erased_rows or any(check.on_fail == "drop" for check in table.checks):
            # Such a table lacks some keys on purpose.
            gone = stored.rows().where("_is_deleted").select(*old(layout.keys))
            expected = join(expected, gone, is_pair, "left_semi")
        known = live.union(in_batch.toDF(*old(layout.keys)))
        if unread := join(expected, known, is_pair, "left_anti").count():
            raise NeedsWhole(f"the source was read whole, as the table lacked {unread} key(s) below the watermark")
    if not count:
        return batch
    keys = {key.new: key.old for key in layout.keys}
    rows = lost.selectExpr(*(f"{keys.get(f.name) or null(f.dataType)} as {f.name}" for f in batch.frame.schema))
    return replace(batch, frame=batch.frame.union(rows), rows=batch.rows + count)
