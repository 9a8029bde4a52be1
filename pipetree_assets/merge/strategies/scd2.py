"""scd2: one row per version, in the order of arrival."""

from dataclasses import replace

from pyspark.sql import DataFrame

from pipetree_assets.merge.change_set import ChangeSet, Counts, is_one_of
from pipetree_assets.merge.preparing.prepare import Prepared
from pipetree_assets.merge.rows.first_version import start_of_version
from pipetree_assets.merge.rows.new_rows import audit_of_changed_row, new_rows
from pipetree_assets.merge.schema.layout import new, old, old_values
from pipetree_assets.merge.sql.compare import same
from pipetree_assets.merge.sql.frames import among, flagged, join, totals
from pipetree_assets.merge.sql.windows import Window
from pipetree_assets.merge.sql.work_columns import ACTION, IS_DATA, IS_DELETE, IS_QUARANTINED, IS_STORED
from pipetree_assets.merge.stored_rows import StoredRows
from pipetree_assets.merge.strategies.base import MergeStrategy
from pipetree_assets.merge.strategies.by_arrival import (
    IGNORED_DIFFER,
    NEW_TRACKED,
    NOT_IN_BATCH,
    NOT_IN_TABLE,
    TRACKED_DIFFER,
    change_set,
    compare_with_live_rows,
    has_sequence,
    is_late,
    refusing_unordered,
    rows_to_compare,
    unless_unordered,
)
from pipetree_assets.merge.strategies.decisions import LATE_DELETE, Decisions
from pipetree_assets.table.schema.row_hash import row_hash

# The actions that open a version.
_OPENING = ("insert", "update", "late")


class Scd2(MergeStrategy):
    def changes(self, stored: StoredRows, batch: Prepared) -> ChangeSet:
        layout, now = stored.layout, f"{stored.target.now}L"
        if stored.is_empty:
            start = {"_valid_from": start_of_version(layout, now, "true")}
            return ChangeSet(Counts(inserted=batch.data_rows), new_rows(stored, batch.data, batch.data_rows, start))
        stored = rows_to_compare(stored, batch)
        # A key with no current version may have closed ones that make its row late.
        may_be_late = layout.sequence and stored.scan.may_hold_closed_versions
        # `update` closes a version and opens the next. `touch` gives the open one new values of ignored columns.
        action = f"""case
            when {NOT_IN_BATCH} then 'missing'
            when {IS_QUARANTINED} then null
            when {NOT_IN_TABLE} then if({IS_DATA}, '{"unplaced" if may_be_late else "insert"}', null)
            when {is_late(layout)} then if({IS_DATA}, 'unplaced', '{LATE_DELETE}')
            when {IS_DELETE} then 'delete'
            when {TRACKED_DIFFER} then 'update'
            when {IGNORED_DIFFER} then 'touch'
        end"""
        decided = compare_with_live_rows(stored, batch, action)
        if decided.count("unplaced"):
            decided = _place_in_history(stored, decided)

        closed = {"_valid_to": now, "_is_current": "false"} | audit_of_changed_row(stored.target)
        updates = {
            "update": closed,
            "touch": {field.old: field.new for field in layout.ignored},
            "delete": closed | {"_is_deleted": "true"},
            "missing": closed | {"_is_deleted": "true"},
        }
        matches = same(old(layout.keys), new(layout.keys), layout.instants) + " and _is_current"
        patch = decided.patch(stored, matches, updates)
        patch = replace(patch, only_current=True, closed_rows=decided.count("update", "delete", "missing"))
        late = {"_valid_from": f"coalesce(moment, {now})", "_valid_to": "moment", "_is_current": "moment is null"}
        rows, audit = decided.rows(*_OPENING), late if decided.count("late") else {"_valid_from": now}
        if self.table.merge.starts_at_beginning and decided.count("insert"):
            rows = _marking_new_keys(stored, rows)
            audit["_valid_from"] = start_of_version(layout, audit["_valid_from"], "is_new_key")
        return change_set(layout, decided, new_rows(stored, rows, decided.count(*_OPENING), audit), patch)


def _marking_new_keys(stored: StoredRows, rows: DataFrame) -> DataFrame:
    """Adds `is_new_key`. An `insert` may also be of a key that returns after a delete, and so has closed versions."""
    if not stored.scan.may_hold_closed_versions:
        return rows.selectExpr("*", f"{is_one_of('insert')} as is_new_key")
    layout, keys = stored.layout, new(stored.layout.keys)
    closed = stored.rows().where("not _is_current").selectExpr(*(f"{key.old} as {key.new}" for key in layout.keys))
    returning = among(closed, rows.where(is_one_of("insert")), keys, layout.instants).distinct()
    return flagged(rows, returning, keys, "returns").selectExpr(
        "*", f"{is_one_of('insert')} and returns is null as is_new_key"
    )


def _place_in_history(stored: StoredRows, decided: Decisions) -> Decisions:
    """Decides each `unplaced` row: a new current version, a late one that starts and ends at `moment`, or nothing.

    Say a key has red (sequence 1, valid from Monday) and green (sequence 3, from Friday). Blue with sequence 2 becomes
    a closed version from Friday to Friday, since the table never showed it. Red with sequence 2 only repeats the
    version before it, and is dropped.
    """
    layout = stored.layout
    keys, sequence = old(layout.keys), old(layout.sequence)
    unplaced = decided.rows("unplaced")
    versions = join(stored.rows(), unplaced, same(keys, new(layout.keys)), "inner").selectExpr(
        *dict.fromkeys(keys + sequence),
        "_valid_from",
        "_inserted_at",
        f"{is_late(layout)} as is_later",
        f"{has_sequence(layout)} as has_sequence",
        f"not _is_deleted and {row_hash(old_values(layout.tracked))} = {NEW_TRACKED} as is_same",
    )
    window = Window(keys, [*(f"{slot} asc nulls first" for slot in sequence), "_inserted_at"]).over
    neighbours = versions.selectExpr(
        *keys,
        "has_sequence",
        f"if(is_later and not coalesce(lag(is_later) {window}, false), _valid_from, null) as next_start",
        f"if(not is_later and lead(is_later) {window} and is_same, 1, 0) as repeats_previous",
    )
    flags = (f"max({flag}) as {flag}" for flag in ("repeats_previous", "has_sequence"))
    places = totals(neighbours, keys, "max(next_start) as moment", *flags)
    action = "case when moment is null then 'insert' when repeats_previous = 0 then 'late' end"
    action = f"{unless_unordered(layout, 'has_sequence', action)} as {ACTION}"
    placed = join(unplaced, places, same(keys, new(layout.keys)), "left").selectExpr(
        action, f"cast(null as boolean) as {IS_STORED}", "moment", *new(layout.written)
    )
    others = decided.frame.where(f"not {is_one_of('unplaced')}").selectExpr(
        ACTION, IS_STORED, "cast(null as bigint) as moment", *new(layout.written)
    )
    return refusing_unordered(layout, Decisions.materialize(stored.work, others.union(placed)))
