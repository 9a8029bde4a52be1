"""Keeps erased keys out of a batch, before any expression, check or message can see their rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from pipetree_assets.engine.sql_text import any_of, text
from pipetree_assets.merge.batch.declared_columns import declared_type
from pipetree_assets.merge.schema.types import loses, without_trailing_zeros
from pipetree_assets.merge.sql.compare import same
from pipetree_assets.merge.sql.frames import join
from pipetree_assets.merge.target import Target
from pipetree_assets.table.conversion import FLOATS, NESTED, convert
from pipetree_assets.table.files.key_text import NULL, SEPARATOR, WHOLE_FLOAT_LIMIT, WHOLE_NUMBER
from pipetree_assets.table.workspace import Workspace


@dataclass(frozen=True)
class Sifted:
    frame: DataFrame
    erased_rows: int
    is_pinned: bool


def without_erased_keys(
    work: Workspace, target: Target, frame: DataFrame, *, is_pinned: bool, whole_keys: Sequence[str] = ()
) -> Sifted:
    """`frame` has the table's names for its columns. A row that goes takes all that share its `whole_keys`."""
    erasures = target.stored.erasures
    if not erasures.hashes:
        return Sifted(frame, 0, is_pinned)
    fields = frame.schema.fields
    column_names = erasures.column_names(target.table, [*target.schema.names, *frame.columns])
    slots = [f"c{place}" for place in range(len(fields))]
    spellings = {
        field.name: _spellings(target, slot, field)
        for slot, field in zip(slots, fields, strict=True)
        if not isinstance(field.dataType, NESTED)
    }
    lookups = [
        (hashes, values)
        for hashes in erasures.hashes_by(column_names)
        for names in column_names.find(hashes.columns, [*spellings], is_new=True)
        for values in dict.fromkeys(zip(*(spellings[name] for name in names), strict=True))
    ]
    if not lookups:
        return Sifted(frame, 0, is_pinned)
    rows = frame.toDF(*slots)
    marked = rows = rows if is_pinned else work.materialize(rows)
    marks = [f"erased{place}" for place in range(len(lookups))]
    for mark, (hashes, values) in zip(marks, lookups, strict=True):
        key = f"concat_ws(chr({ord(SEPARATOR)}), {', '.join(values)})"
        marked = marked.selectExpr("*", f"sha2(concat({text(hashes.salt)}, {key}), 256) as digest")
        known = work.materialize_arrow(pa.table({mark: list(hashes.digests)}), T.StructType().add(mark, T.StringType()))
        marked = join(marked, known, f"digest = {mark}", "left").drop("digest")
    is_erased = any_of([f"{mark} is not null" for mark in marks])
    if erased_rows := marked.where(is_erased).count():
        kept = marked.where(f"not {is_erased}").select(*slots)
        wanted = {name.lower() for name in whole_keys}
        if shared := [slot for slot, field in zip(slots, fields, strict=True) if field.name.lower() in wanted]:
            gone = work.materialize(marked.where(is_erased).selectExpr(*(f"{slot} as g{slot}" for slot in shared)))
            kept = work.materialize(join(kept, gone, same(shared, gone.columns), "left_anti"))
            rows, erased_rows = kept, rows.count() - kept.count()
        else:
            rows = work.materialize(kept)
    return Sifted(rows.toDF(*(field.name for field in fields)), erased_rows, is_pinned=True)


def _spellings(target: Target, slot: str, field: T.StructField) -> tuple[str, str, str]:
    """The value's text as it comes, in the type that the table will store it in, and as the shortest such number.

    A hash is of the text that the user gave or the table had, such as `1.50`, whatever type the source sends.
    """
    stored = {column.name.lower(): column.dataType for column in target.schema}
    source = field.dataType
    kind = declared_type(target.table, field.name) or stored.get(field.name.lower(), source)
    kind = source if isinstance(kind, NESTED) else kind
    as_sent = _key_text(slot, source)
    as_stored = shortest = _key_text(convert(slot, source, kind), kind)
    if isinstance(kind, T.DecimalType):
        shortest = without_trailing_zeros(as_stored)
    if lost := loses(slot, source, kind):
        # 7.4 is not the key 7. The column is widened for it, or the batch fails.
        own = without_trailing_zeros(as_sent) if isinstance(source, T.DecimalType) else as_sent
        as_stored, shortest = f"if({lost}, {as_sent}, {as_stored})", f"if({lost}, {own}, {shortest})"
    return as_sent, as_stored, shortest


def _key_text(value: str, kind: T.DataType) -> str:
    """SQL for what `table/files/key_text.py` makes of the value, but for the trailing zeros of a decimal."""
    written = convert(value, kind, T.StringType())
    if isinstance(kind, FLOATS):
        whole = f"try_cast({value} as bigint)"
        is_whole = f"abs({value}) < {WHOLE_FLOAT_LIMIT:.0f}d and {whole} = {value}"
        written = f"if({is_whole}, cast({whole} as string), {written})"
    elif isinstance(kind, T.StringType | T.DecimalType):
        written = f"regexp_replace({written}, '{WHOLE_NUMBER}', '$1')"
    return f"coalesce({written}, chr({ord(NULL)}))"
