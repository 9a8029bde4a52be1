"""`incremental`: shows logic only the rows of a parent that were added, changed or removed since its last commit."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from pipetree_assets.config.by_name import spellings
from pipetree_assets.config.column_names import own_column
from pipetree_assets.config.model import AUDIT_COLUMNS, Strategy, Table
from pipetree_assets.engine.base import union
from pipetree_assets.engine.sql_text import quote
from pipetree_assets.merge.batch.intake import Batch
from pipetree_assets.merge.batch.slices import slots_for
from pipetree_assets.merge.sql.compare import same
from pipetree_assets.merge.sql.frames import join, totals
from pipetree_assets.merge.sql.signed import NET, ROW, uncancelled
from pipetree_assets.merge.sql.work_columns import MARKS_DELETE
from pipetree_assets.pipeline.attempt import Attempt
from pipetree_assets.pipeline.refresh.parent_rows import Match, ParentRows
from pipetree_assets.table.changes import CAME, SIGN, WENT, Changes
from pipetree_assets.table.scan import Scan
from pipetree_assets.table.snapshot import Snapshot

# These say when a row was written. A parent that is computed or loaded again sets them anew for the same row.
_OF_THE_WRITE = ("_inserted_at", "_updated_at", "_execution_id", "_source_system")
_PLACE = own_column("place")


def increment(parent: ParentRows, changes: Changes, child: Table, *, with_all_rows: bool) -> DataFrame:
    """`with_all_rows` gives the rows that have not changed too."""
    names, signed = list(map(quote, parent.schema.names)), parent.signed(changes)
    came, went = signed.select(*names), None
    if changes.only(WENT):
        changed = parent.work.materialize(_uncancelled(parent, signed, _compared(parent, changes, child)))
        came = changed.where(f"{SIGN} = {CAME}").select(*names)
        went = _removed(parent, changed.where(f"{SIGN} = {WENT} and not _is_deleted").select(*names), came)
        went = went.selectExpr(*(f"true as {name}" if name == "`_is_deleted`" else name for name in names))
    rows = came if went is None else came.union(went)
    if with_all_rows:
        stored = parent.scan.for_logic(parent.work.engine, parent.work.session).select(*names)
        return stored if went is None else stored.union(went)
    return _with_survivors(parent, rows, child) if child.strategy.is_idempotent else rows


def without_outlived_removals(attempt: Attempt, seen: Mapping[str, Snapshot], batch: Batch) -> Batch:
    """A row that a parent has lost deletes no key for which the logic also gives a live row.

    Say a parent without a key had (1, Oslo) and now has (1, Bern). The logic sees both, the first with `_is_deleted`.
    """
    table, tables = attempt.table, attempt.run.graph.pipeline.tables
    if not table.strategy.is_idempotent or MARKS_DELETE not in batch.computed:
        return batch

    def may_give_both(parent: Table) -> bool:
        if parent.strategy.keeps_versions:
            return not table.merge.sequence_by
        # An `append` table with `incremental` stores the flag, as an event that comes after the others.
        stores_flag = parent.strategy is Strategy.SCD1 or parent.incremental
        return not stores_flag and parent.fqn in seen and Scan.of(seen[parent.fqn]).has_rows_with("_is_deleted", True)

    is_by_flag = "_is_deleted" in (table.merge.delete_when or "_is_deleted").lower()
    if not (is_by_flag and any(may_give_both(tables[fqn]) for fqn in table.incremental)):
        return batch
    key, deletes = [batch.column(name).slot for name in table.business_key], f"{MARKS_DELETE} <=> true"
    live = batch.frame.where(f"not ({deletes})")
    return replace(batch, frame=live.union(_by_key(batch.frame.where(deletes), live, key, "left_anti")))


def _compared(parent: ParentRows, changes: Changes, child: Table) -> set[str]:
    """Gives the columns in which a row must differ to count as changed."""
    names = {*parent.schema.names} - {*_OF_THE_WRITE}
    if child.strategy is not Strategy.APPEND:
        return names
    # It is no further row if it only fills a new column, or has another surrogate key from being loaded again.
    earlier, surrogate = changes.earlier_columns, parent.table.state.identity.get("surrogate_key")
    return {name for name in names if name in earlier and name.lower() != surrogate}


def _uncancelled(parent: ParentRows, signed: DataFrame, compared: set[str]) -> DataFrame:
    """Of three equal rows that came and one that went, the two newest are left."""
    left = uncancelled(signed, parent.row_hash(compared))
    placed = left.selectExpr("*", f"row_number() over (partition by {ROW} order by _updated_at desc) as {_PLACE}")
    return placed.where(f"{_PLACE} <= abs({NET})").select(*map(quote, parent.schema.names), SIGN)


def _removed(parent: ParentRows, went: DataFrame, came: DataFrame) -> DataFrame:
    """Leaves out the rows that are only an earlier state of their key."""
    strategy, key = parent.table.state.identity["strategy"], _own_key(parent)
    if not key or strategy == Strategy.APPEND:
        return went
    if strategy == Strategy.REPLACE:
        # Its key may repeat, and a row has only changed if it was the key's only one before, and another is now.
        went, slots = parent.work.materialize(went), slots_for(key)
        sides = [went, came, _stored_with_keys_of(parent, went, key)]
        keys = union([_keys(side, key).selectExpr("*", f"{place}L as {_PLACE}") for place, side in enumerate(sides)])
        counted = totals(keys, slots, *(f"count_if({_PLACE} = {place}) as n{place}" for place in range(len(sides))))
        return join(went, counted.where("n0 = 1 and n1 = 1 and n2 = 1").select(*slots), same(key, slots), "left_anti")
    went, count = parent.work.materialize_and_count(_by_key(went, came, key, "left_anti"))
    if not count:
        return went
    return _by_key(went, _stored_with_keys_of(parent, went, key).where(_is_live(parent)), key, "left_anti")


def _with_survivors(parent: ParentRows, rows: DataFrame, child: Table) -> DataFrame:
    """Adds, beside a deleted or removed row, the unchanged live rows that the parent still has of its key.

    Otherwise a child would delete a key because of one of its closed versions, or one of its several rows.
    """
    if parent.table.state.identity["strategy"] == Strategy.SCD1:
        return rows
    rows, (gone,) = parent.work.materialize_and_tally([rows], "_is_deleted")
    if not gone:
        return rows
    values = [field.name for field in parent.schema if field.name not in AUDIT_COLUMNS]
    plain = [quote(name) for name in values if isinstance(parent.schema[name].dataType, T.AtomicType)]
    key = _own_key(parent) if "_is_current" in parent.schema.names else []
    key = key or _as_stored(parent, child.business_key) or _own_key(parent) or plain
    if not key:
        return rows
    alive = _stored_with_keys_of(parent, rows.where("_is_deleted"), key).where(_is_live(parent))
    digest = [parent.row_hash({*parent.schema.names} - {*_OF_THE_WRITE})]
    return rows.union(_by_key(alive, rows, digest, "left_anti"))


def _own_key(parent: ParentRows) -> list[str]:
    return _as_stored(parent, parent.table.state.identity["business_key"])


def _as_stored(parent: ParentRows, names: Sequence[str]) -> list[str]:
    """Quotes the names in the parent's letter case, which Sail heeds beyond ASCII. Gives none if one is missing."""
    stored = spellings(parent.schema.names)
    return [quote(stored[name]) for name in names] if all(name in stored for name in names) else []


def _is_live(parent: ParentRows) -> str:
    return "_is_current" if "_is_current" in parent.schema.names else "not _is_deleted"


def _stored_with_keys_of(parent: ParentRows, rows: DataFrame, key: Sequence[str]) -> DataFrame:
    return parent.matching([Match(key, _keys(rows, key).distinct())])


def _by_key(rows: DataFrame, others: DataFrame, key: Sequence[str], how: str) -> DataFrame:
    return join(rows, _keys(others, key), same(key, slots_for(key)), how)


def _keys(rows: DataFrame, key: Sequence[str]) -> DataFrame:
    return rows.selectExpr(*map("{} as {}".format, key, slots_for(key)))
