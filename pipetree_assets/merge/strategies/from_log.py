"""`capture: log`: merges committed changes, which come in order, so a key's live row is all that it needs of the past.

A *clear* is a TRUNCATE, or a copy of the whole table. It deletes the keys that its own commit does not bring again.

    commit    change       opens    shows    decision
              red          yes               (the live row)
    1         red                   yes      update: the stored version ends at 2
    2         blue         yes      yes      insert: blue [2, 3) deleted
    3         (clear)
    4         blue         yes      yes      insert: blue [4, open)

A version is shown by its last change, which has its latest ignored values and is followed by what closes it.
"""

from dataclasses import replace

from pyspark.sql import DataFrame

from pipetree_assets.engine.sql_text import null
from pipetree_assets.merge.change_set import ChangeSet, Counts, MissingKeys
from pipetree_assets.merge.preparing.compared_keys import with_missing_keys
from pipetree_assets.merge.preparing.prepare import Prepared
from pipetree_assets.merge.rows.first_version import start_of_version
from pipetree_assets.merge.rows.new_rows import audit_of_changed_row, new_rows
from pipetree_assets.merge.rows.unknown_member import is_stored_member
from pipetree_assets.merge.schema.layout import Field, Layout, new, new_values, old, old_values
from pipetree_assets.merge.sql.compare import same
from pipetree_assets.merge.sql.frames import among, flagged, totals, with_values
from pipetree_assets.merge.sql.windows import Window
from pipetree_assets.merge.sql.work_columns import (
    ACTION,
    COMMIT,
    DATA,
    IS_DATA,
    IS_DELETE,
    IS_QUARANTINED,
    IS_STORED,
    KIND,
    MISSING,
    NEXT_CLEAR,
)
from pipetree_assets.merge.stored_rows import StoredRows, latest_appended
from pipetree_assets.merge.strategies.base import MergeStrategy
from pipetree_assets.merge.strategies.decisions import Decisions
from pipetree_assets.merge.strategies.events.differences import of_keys_in
from pipetree_assets.merge.strategies.scd1 import Scd1
from pipetree_assets.table.schema.log_changes import COMMITTED_AT
from pipetree_assets.table.schema.row_hash import row_hash

# The `COMMIT` of a key's live row, which comes before all of its changes.
_LIVE = "0L"
_BUCKETS = 1021


class LatestFromLog(Scd1):
    """scd1. `prepare` has left each key's last change."""

    def changes(self, stored: StoredRows, batch: Prepared) -> ChangeSet:
        if batch.clears.first is None or self.table.merge.delete_mode == "ignore":
            return super().changes(stored, batch)
        if not batch.clears.is_only_copy:
            standing = batch.frame.where(f"{NEXT_CLEAR} is null or {IS_DELETE}")
            frame, (rows, data_rows) = stored.work.materialize_and_tally([standing], "true", IS_DATA)
            batch = replace(batch, frame=frame, rows=rows, data_rows=data_rows)
        no_keys = batch.frame.select(*new(stored.layout.keys)).limit(0)
        return super().changes(stored, with_missing_keys(stored, batch, no_keys, is_whole=True))


class VersionsFromLog(MergeStrategy):
    """scd2: every committed version, dated by its commit."""

    def changes(self, stored: StoredRows, batch: Prepared) -> ChangeSet:
        layout = stored.layout
        stored = stored.of_keys(batch.frame) if batch.clears.first is None else stored
        if _is_bulk_load(stored, batch):
            start = {"_valid_from": start_of_version(layout, _time(COMMIT), "true")}
            return ChangeSet(Counts(inserted=batch.data_rows), new_rows(stored, batch.data, batch.data_rows, start))
        parts, missing = _timelines(stored, batch, _of_batch(stored, batch, stored.rows(only_current=True)))
        decided = Decisions.materialize(stored.work, *(_deciding(layout, part) for part in parts))

        # The live row shows the version itself if no change has repeated it.
        ignored = {field.old: f"if({COMMIT} = {_LIVE}, {field.old}, {field.new})" for field in layout.ignored}
        closed = {"_valid_to": _time("ends"), "_is_current": "false", **audit_of_changed_row(stored.target), **ignored}
        updates = {"update": closed, "delete": closed | {"_is_deleted": "true"}, "touch": ignored}
        matches = same(old(layout.keys), new(layout.keys), layout.instants) + " and _is_current"
        patch = replace(
            decided.patch(stored, matches, updates), only_current=True, closed_rows=decided.count("update", "delete")
        )
        rows, count = decided.rows("insert"), decided.count("insert")
        if self.table.merge.starts_at_beginning:
            known = stored.rows().selectExpr(*(f"{key.old} as {key.new}" for key in layout.keys)).distinct()
            rows = flagged(rows, known, new(layout.keys), "is_known")
        validity = {
            "_valid_from": start_of_version(layout, _time("starts"), "is_first and is_known is null"),
            "_valid_to": _time("ends"),
            "_is_current": "ends is null",
            "_is_deleted": "is_deleted",
        }
        inserts = new_rows(stored, rows, count, validity, order=[*new(layout.keys), "starts"])
        counts = Counts(count, decided.count("update", "touch"), decided.count("delete"))
        return ChangeSet(counts, inserts, patch, missing=missing)


class AppendFromLog(MergeStrategy):
    """append: a row for every committed change. That of a delete is flagged, and has only the key."""

    def changes(self, stored: StoredRows, batch: Prepared) -> ChangeSet:
        layout = stored.layout
        dated = {field.old: _time(COMMIT) for field in layout.named([COMMITTED_AT])}
        stored = stored.of_keys(batch.frame) if batch.clears.first is None else stored
        if _is_bulk_load(stored, batch):
            return ChangeSet(Counts(inserted=batch.data_rows), new_rows(stored, batch.data, batch.data_rows, dated))
        parts, missing = _timelines(stored, batch, latest_appended(stored, _of_batch(stored, batch, stored.rows())))
        is_change = f"{COMMIT} <> {_LIVE} and if({IS_DATA}, opens, follows_data)"
        rows, (count,) = stored.work.materialize_and_tally([part.where(is_change) for part in parts], "true")
        inserts = new_rows(stored, rows, count, dated | {"_is_deleted": f"not {IS_DATA}"})
        return ChangeSet(Counts(inserted=count), inserts, missing=missing)


def _is_bulk_load(stored: StoredRows, batch: Prepared) -> bool:
    """Says whether the batch is one commit of new keys, which needs no sorting."""
    if not stored.is_empty or batch.clears.first is not None:
        return stored.is_empty and batch.clears.is_only_copy
    return bool(batch.frame.selectExpr(f"min({COMMIT}) = max({COMMIT})").collect()[0][0])


def _of_batch(stored: StoredRows, batch: Prepared, rows: DataFrame) -> DataFrame:
    """Gives at least the stored rows that the batch can change. A clear reaches them all."""
    rows = rows.where(f"not {is_stored_member(stored)}")
    # Sorting a few rows too many takes less memory than a join with all the keys of a large batch.
    if batch.clears.first is not None or stored.has_picked_rows or 0 < stored.count() <= 2 * batch.rows:
        return rows
    return of_keys_in(batch.frame, rows, stored.layout, old(stored.layout.keys))


def _timelines(stored: StoredRows, batch: Prepared, live: DataFrame) -> tuple[list[DataFrame], MissingKeys | None]:
    """Gives each key's live row, changes and clears, with `opens` and `follows_data`, in parts that fit in memory."""
    layout, work, keys, clears = stored.layout, stored.work, new(stored.layout.keys), batch.clears
    compared, values = _compared(layout), [field for field in layout.written if field not in layout.keys]
    # Only the keys and hashes of stored rows are sorted.
    no_values = [f"{null(field.type)} as {field.new}" for field in values]
    live = live.selectExpr(
        *(f"{key.old} as {key.new}" for key in layout.keys),
        f"{DATA} as {KIND}",
        f"{_LIVE} as {COMMIT}",
        f"cast({clears.first or 'null'} as bigint) as {NEXT_CLEAR}",
        *(f"{row_hash(old_values(fields))} as {name}" for name, fields in compared.items()),
        *no_values,
    )
    hashes = (f"{row_hash(new_values(fields))} as {name}" for name, fields in compared.items())
    rows = batch.frame.selectExpr(*keys, KIND, COMMIT, NEXT_CLEAR, *hashes, *new(values)).union(live)
    if "->" in row_hash(new_values(layout.written)):
        # The embedded engine moves filters onto these hashes, and fails on a lambda in one.
        rows = work.materialize(rows)
    count, missing = 2 * batch.rows, None
    if clears.first is not None and layout.table.merge.delete_mode != "ignore":
        count = batch.rows + 2 * stored.count()
        rows, missing = _with_clears(stored, rows, count, no_values)
    in_order, bucket = _in_order(layout).over, f"pmod(hash({', '.join(keys)}), {_BUCKETS})"
    is_same_key = same(keys, [f"lag({key}) {in_order}" for key in keys])
    follows_data = f"coalesce(lag({KIND}) {in_order} = {DATA} and {is_same_key}, false)"
    # The copy only fills a new column in, as any run does that adds one.
    differs = f"tracked <> lag(tracked) {in_order}"
    if compared["added"]:
        differs += f" or ({COMMIT} <> {clears.copy or 0}L and added <> lag(added) {in_order})"
    marks = [f"{follows_data} as follows_data", f"{IS_DATA} and (not {follows_data} or {differs}) as opens"]
    rows = rows.where(f"not {IS_QUARANTINED}")
    parts = work.in_slices(rows, count, keys)
    return [with_values(part, {"bucket": bucket}).selectExpr("*", *marks) for part in parts], missing


def _in_order(layout: Layout) -> Window:
    """Keys share a window's partitions, since the embedded engine takes five times as long with one for each."""
    return Window(["bucket"], [*new(layout.keys), COMMIT])


def _compared(layout: Layout) -> dict[str, list[Field]]:
    listed = layout.named(layout.table.merge.ignore_columns)
    ours = [] if layout.validity else layout.named([COMMITTED_AT])
    return {
        "tracked": [field for field in layout.tracked if field not in ours],
        "added": [field for field in layout.ignored if field not in listed + ours],
        "ignored": layout.ignored,
    }


def _with_clears(
    stored: StoredRows, rows: DataFrame, count: int, no_values: list[str]
) -> tuple[DataFrame, MissingKeys | None]:
    """Adds a `MISSING` row wherever a clear finds a key and its commit does not bring it again.

    Also gives the stored keys that stay missing, for the guard. A quarantined row counts as present.
    """
    work, keys, hashes = stored.work, new(stored.layout.keys), list(_compared(stored.layout))
    next_commit = f"lead({COMMIT}) {Window(keys, [COMMIT]).over}"
    is_cleared = f"not {IS_DELETE} and {NEXT_CLEAR} is not null and coalesce(next_commit > {NEXT_CLEAR}, true)"
    slim = rows.select(*keys, KIND, COMMIT, NEXT_CLEAR, *hashes)
    parts = [with_values(part, {"next_commit": next_commit}) for part in work.in_slices(slim, count, keys)]
    cleared = work.materialize(*(part.where(is_cleared) for part in parts))
    for_good = totals(cleared.where("next_commit is null"), keys, "count(*) as clears").select(*keys)
    live_keys = rows.where(f"{COMMIT} = {_LIVE}").select(*keys)
    gone, gone_count = work.materialize_and_count(among(for_good, live_keys, keys, stored.layout.instants))
    deletes = cleared.selectExpr(
        *keys, f"{MISSING} as {KIND}", f"{NEXT_CLEAR} as {COMMIT}", NEXT_CLEAR, *hashes, *no_values
    )
    return rows.union(deletes), MissingKeys(gone, gone_count) if gone_count else None


def _deciding(layout: Layout, timelines: DataFrame) -> DataFrame:
    in_order, each_key = _in_order(layout), Window(new(layout.keys), [COMMIT])
    is_followed = f"coalesce(lead(follows_data) {in_order.over}, false)"
    at_opening = f"last(if(opens, {{}}, null), true) {in_order.so_far}"
    versions = timelines.selectExpr(
        COMMIT,
        *new(layout.written),
        f"{at_opening.format(COMMIT)} as starts",
        f"if({is_followed}, lead({COMMIT}) {in_order.over}, null) as ends",
        f"{is_followed} and lead({KIND}) {in_order.over} <> {DATA} as is_deleted",
        f"{IS_DATA} and (not {is_followed} or lead(opens or not {IS_DATA}) {in_order.over}) as shows",
        f"ignored <> {at_opening.format('ignored')} as is_touched" if layout.ignored else "false as is_touched",
        *[f"sum(if(opens, 1, 0)) {each_key.so_far} = 1 as is_first"] * layout.table.merge.starts_at_beginning,
    )
    action = f"""case
        when not shows then null
        when starts <> {_LIVE} then 'insert'
        when is_deleted then 'delete'
        when ends is not null then 'update'
        when is_touched then 'touch'
    end"""
    return versions.selectExpr("*", f"{action} as {ACTION}", f"if(starts = {_LIVE}, true, null) as {IS_STORED}")


def _time(microseconds: str) -> str:
    return f"timestamp_micros({microseconds})"
