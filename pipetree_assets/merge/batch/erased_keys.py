"""Keeps erased keys out of a batch before an expression, check or message sees their rows, and flags masked ones."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from pipetree_assets.config.by_name import ByName, spellings
from pipetree_assets.config.column_names import own_column
from pipetree_assets.engine.sql_text import any_of, quote, text
from pipetree_assets.merge.batch.declared_columns import declared_type
from pipetree_assets.merge.schema.types import loses
from pipetree_assets.merge.sql.frames import flagged, join, with_values
from pipetree_assets.merge.target import Target
from pipetree_assets.table.erasing.hashes import Hashes, Keys, Mask
from pipetree_assets.table.erasing.key_columns import NamesById, column_id, unmaskable_columns
from pipetree_assets.table.erasing.key_text import key_text_sql, value_text_sql
from pipetree_assets.table.schema.conversion import NESTED, convert
from pipetree_assets.table.workspace import Workspace

_IS_MASKED = own_column("masked")


@dataclass(frozen=True)
class Sifted:
    frame: DataFrame
    is_pinned: bool
    erased_rows: int = 0
    # The columns that some rows must lose. The frame still has their values, for the user's expressions.
    masked_columns: Collection[str] = ()
    # The `whole_keys` that had an erased or masked row. They are hashed too once the batch is committed.
    reached: Sequence[tuple[Keys, Mask]] = ()

    def value(self, name: str) -> str:
        """Gives the SQL for what the table may store of a column."""
        return f"case when not {_IS_MASKED} then {quote(name)} end" if name in self.masked_columns else quote(name)


def without_erased_keys(
    work: Workspace, target: Target, frame: DataFrame, *, is_pinned: bool, whole_keys: Sequence[str] = ()
) -> Sifted:
    """`frame` has the table's names for its columns. What happens to a row happens to all that share `whole_keys`."""
    if not (stored := target.stored.erasures.hashes):
        return Sifted(frame, is_pinned)
    fields = {field.name: field for field in frame.schema.fields}
    slots = {name: f"c{place}" for place, name in enumerate(fields)}
    own = NamesById.of_batch(target.stored.columns, [*fields])
    masked = _masked_columns(target, own, [*fields])
    lookups = [
        (hashes, key_text_sql(values))
        for hashes in stored
        if hashes.mask is None or masked
        for names in own.of_key(hashes.column_ids)
        if not any(isinstance(fields[name].dataType, NESTED) for name in names)
        for values in dict.fromkeys(zip(*(_forms(target, slots[name], fields[name]) for name in names), strict=True))
    ]
    if not lookups:
        return Sifted(frame, is_pinned)
    rows = frame.toDF(*slots.values())
    rows = rows if is_pinned else work.materialize(rows)
    shared = [slot for name, slot in slots.items() if name in spellings(whole_keys)]
    marked = _flagged(work, rows, lookups, shared)
    ((erased_rows, masked_rows),) = marked.selectExpr("count_if(is_erased)", "count_if(is_masked)").collect()
    if not (erased_rows or masked_rows):
        return Sifted(rows.toDF(*fields), is_pinned=True)
    kept = work.materialize(marked.where("not is_erased").select(*slots.values(), "is_masked"))
    reached = []
    if shared:
        key = [name for name in fields if slots[name] in shared]
        key_text = key_text_sql([_forms(target, slots[name], fields[name])[0] for name in key])
        mask = frozenset(column_id(target.stored.columns, name) for name in masked)
        for flag, taken in (("is_erased", None), ("is_masked", mask)):
            texts = {row[0] for row in marked.where(flag).selectExpr(key_text).distinct().collect()}
            reached.append(({tuple(column_id(target.stored.columns, name) for name in key): texts}, taken))
    return Sifted(kept.toDF(*fields, _IS_MASKED), True, erased_rows or 0, masked if masked_rows else (), reached)


def _masked_columns(target: Target, own: NamesById, names: Sequence[str]) -> set[str]:
    """A column stays masked when its `pii` mark goes, and one that is marked later is masked too."""
    table = target.table
    stored = own.of_any(each for hashes in target.stored.erasures.hashes for each in hashes.mask or ())
    declared = {name for name in names if table.declared(name).pii and name.lower() not in table.derived_pii}
    return {name for name in stored | declared if name not in spellings(unmaskable_columns(table))}


def _flagged(work: Workspace, rows: DataFrame, lookups: Sequence[tuple[Hashes, str]], shared: list[str]) -> DataFrame:
    """Adds `is_erased` and `is_masked`. Each lookup has the SQL of the text whose hash it looks for."""
    slots, conditions = rows.columns, {"is_erased": list[str](), "is_masked": list[str]()}
    for place, (hashes, key) in enumerate(lookups):
        hit = f"erased{place}"
        known = work.materialize_arrow(pa.table({hit: list(hashes.digests)}), T.StructType().add(hit, T.StringType()))
        rows = rows.selectExpr("*", f"sha2(concat({text(hashes.salt)}, {key}), 256) as digest")
        rows = join(rows, known, f"digest = {hit}", "left").drop("digest")
        conditions["is_erased" if hashes.mask is None else "is_masked"].append(f"{hit} is not null")
    rows = rows.selectExpr(*slots, *(f"{any_of(found)} as {flag}" for flag, found in conditions.items()))
    for flag in (flag for flag, found in conditions.items() if shared and found):
        keys = work.materialize(rows.where(flag).select(*shared).distinct())
        rows = with_values(flagged(rows.drop(flag), keys, shared, flag), {flag: f"{flag} is not null"})
    return rows


def _forms(target: Target, slot: str, field: T.StructField) -> tuple[str, str, str, str]:
    """Gives SQL for the value's text in the table's type, and for the other ways that it may have been hashed.

    The user may have given `007` or `1.50` before the table had a type for it, and format 2 hashed a decimal's zeros.
    """
    stored = ByName((column.name, column.dataType) for column in target.schema)
    source = field.dataType
    kind = declared_type(target.table, field.name) or stored.get(field.name, source)
    kind = source if isinstance(kind, NESTED) else kind
    as_sent, as_stored = _texts(slot, source), _texts(convert(slot, source, kind), kind)
    if lost := loses(slot, source, kind):
        # 7.4 is not the key 7. The column is widened for it, or the batch fails.
        as_stored = f"if({lost}, {as_sent[0]}, {as_stored[0]})", f"if({lost}, {as_sent[0]}, {as_stored[1]})"
    return *as_stored, *as_sent


def _texts(value: str, kind: T.DataType) -> tuple[str, str]:
    """Gives the key's text, and for a fraction the digits as the engine writes them."""
    own = value_text_sql(value, kind.simpleString())
    return own, value_text_sql(f"cast({value} as string)", "string") if isinstance(kind, T.FractionalType) else own
