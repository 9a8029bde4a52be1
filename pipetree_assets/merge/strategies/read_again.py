"""`append` with `source.incremental`: leaves out the rows that an earlier read has brought.

A read starts at the watermark less the overlap, so it always brings some rows again. Rows are the same if they agree in
the incremental column and the business key. Without a key, all columns count that have a value in each of those stored
rows; so a column that has been added since does not. Of three such rows in the batch and two in the table, one is new.
"""

from dataclasses import replace

from pyspark.sql import DataFrame

from pipetree_assets.merge.schema.layout import Field, new, new_values, old_values
from pipetree_assets.merge.sql.compare import same
from pipetree_assets.merge.sql.frames import join, totals
from pipetree_assets.merge.stored_rows import StoredRows
from pipetree_assets.table.schema.row_hash import row_hash


def not_yet_stored(stored: StoredRows, rows: DataFrame, count: int, cursor: Field) -> tuple[DataFrame, int]:
    """Gives those of the `count` rows that are new, and their number."""
    layout = stored.layout
    values = rows.select(cursor.new).distinct()
    near = replace(stored, key=[cursor]).of_keys(values).rows()
    near = stored.work.materialize(join(near, values, same([cursor.old], [cursor.new], layout.instants), "left_semi"))
    total, *filled = near.selectExpr("count(*)", *(f"count({field.old})" for field in layout.written)).collect()[0]
    if not total:
        return rows, count
    always_filled = [field for field, count in zip(layout.written, filled, strict=True) if count == total]
    identity = list(dict.fromkeys([cursor, *(layout.keys or always_filled)]))
    hashes = {"identity": identity, "content": layout.written}
    rows = rows.selectExpr(
        *new(layout.written), *(f"{row_hash(new_values(f))} as {name}" for name, f in hashes.items())
    )
    for name, fields in hashes.items():
        known = totals(
            near.selectExpr(f"{row_hash(old_values(fields))} as known"), ["known"], f"count(*) as copies_of_{name}"
        )
        rows = join(rows, known, f"{name} = known", "left").drop("known")
    # Among rows of one identity, those that equal a stored row are the first to be taken for stored.
    is_equal = "row_number() over (partition by content order by content) <= coalesce(copies_of_content, 0) as is_equal"
    place = "row_number() over (partition by identity order by is_equal desc, content) as place"
    rows = rows.selectExpr("*", is_equal).selectExpr("*", place)
    fresh = rows.where("place > coalesce(copies_of_identity, 0)").select(*new(layout.written))
    return stored.work.materialize_and_count(fresh)
