"""`history: sequence`: what stands when a batch's event has the key and sequence of a remembered one.

    remembered   batch      on_tie: fail   latest                    highest
    red@1        blue@1     fails          blue@1                    red@1
    red@1        delete@1   both stand, the delete last. In scd2 it fails unless the delete is dated after red
    delete@1     red@1      fails          red@1, the row is back    both stand

The frames here have remembered events and the batch's, which `is_fresh` tells apart.
"""

from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql.types import LongType

from pipetree_assets.errors import BatchError
from pipetree_assets.merge.judging.examples import lowest_keys
from pipetree_assets.merge.preparing.duplicates import content, content_hash, winner_first
from pipetree_assets.merge.schema.layout import Layout, new, new_values
from pipetree_assets.merge.sql.frames import with_values
from pipetree_assets.merge.sql.windows import Window, first_of_each
from pipetree_assets.merge.sql.work_columns import EVENT_TIME, IS_DATA, IS_DELETE, KIND
from pipetree_assets.merge.stored_rows import StoredRows
from pipetree_assets.merge.strategies.events.files import IS_PINNED, SHAPE, Events, Shapes, came_with, shape_of
from pipetree_assets.table.schema.row_hash import row_hash


@dataclass(frozen=True)
class Settled:
    # Every event of the batch's keys, one for each key, sequence and `KIND`.
    events: Events
    rows: int
    # How many of them must be stored. The frame marks those with `is_fresh`.
    fresh: int
    notes: tuple[str, ...] = ()


def settle(stored: StoredRows, remembered: DataFrame, batch: Events) -> Settled:
    """Raises `BatchError` for a tie that `merge.on_tie` does not allow."""
    layout, work = stored.layout, stored.work
    both, (rows, deletes) = work.materialize_and_tally([remembered.union(batch.frame)], "true", IS_DELETE)
    parts = [_winners(part, layout, batch.shapes) for part in work.in_slices(both, rows, by=new(layout.keys))]
    frames = [_beside_deletes(part.frame, layout, stored.target.now) if deletes else part.frame for part in parts]
    winners, (rows, fresh, tied) = work.materialize_and_tally(frames, "true", "is_fresh", "is_tie")
    _refuse_ties(winners, layout, tied)
    if deletes and fresh:
        _refuse_undated_deletes(winners, layout)
    outcome = "this run's values are taken" if layout.table.on_tie == "latest" else "the higher values stay"
    notes = (f"{tied} event(s) came again with other values, and {outcome}",) if tied else ()
    return Settled(Events(winners.drop("is_tie", "is_known", "in_batch"), parts[0].shapes), rows, fresh, notes)


def _winners(events: DataFrame, layout: Layout, shapes: Shapes) -> Events:
    """Leaves one of each event, with `is_tie`, `is_known` and `in_batch`."""
    rule, each = layout.table.on_tie, _each_event(layout).over
    found = {"known_shape": f"max(case when not is_fresh then {SHAPE} end) {each}", "in_batch": f"max(is_fresh) {each}"}
    # A correction of a pinned event is pinned too.
    events = with_values(events, found | ({IS_PINNED: f"max({IS_PINNED}) {each}"} if layout.validity else {}))
    # A column that the remembered event lacked contradicts nothing.
    partial = {field: has for field in content(layout) if (has := came_with(field, shapes, "known_shape"))}
    hashes = [content_hash(layout, [field for field in content(layout) if field not in partial])]
    hashes += [f"if({has}, {row_hash(new_values([field]))}, 0L)" for field, has in partial.items()]
    joined = row_hash((value, LongType()) for value in hashes) if partial else hashes[0]
    events = _marking_differences(events, layout, f"if({IS_DATA}, {joined}, 0L)", "is_tie")
    order = winner_first(layout, layout.fields)
    if rule != "highest":
        is_latest = rule == "latest"
        corrected = content_hash(layout, content(layout, with_ignored=is_latest), with_time=is_latest)
        of_delete = content_hash(layout, [], with_time=is_latest)
        events = _marking_differences(events, layout, f"if({IS_DATA}, {corrected}, {of_delete})", "is_corrected")
        events, shapes = _completing_corrections(events, layout, shapes)
        # Of a delete only the time counts, so one that comes again with other values is not stored again.
        later_delete = [f"if({IS_DELETE}, {EVENT_TIME}, null) desc"] if layout.validity else []
        order = ["(is_corrected and is_fresh) desc", *later_delete, f"({IS_DELETE} and is_fresh)", *order]
    winners = first_of_each(events, Window(_each_event(layout).by, [*order, "is_fresh"]))
    return Events(
        winners.selectExpr("*", "known_shape is not null as is_known").drop("known_shape", "is_corrected"), shapes
    )


def _beside_deletes(events: DataFrame, layout: Layout, now: int) -> DataFrame:
    """Settles the winners that are a data event and a delete of one sequence.

    When events are read back (`standing` in feed.py), the one of such a pair that was stored later counts. So the one
    that is to count is stored again, even if the table remembers it already.
    """
    pair = Window(new(layout.event_identity), [KIND]).over
    paired = events.selectExpr(
        "*",
        f"in_batch and coalesce(not lead(in_batch) {pair}, false) as returns",
        f"not in_batch and coalesce(lag(in_batch) {pair}, false) as is_undone",
        f"coalesce(lag(is_fresh) {pair}, false) as follows_fresh",
    )
    is_latest = layout.table.on_tie == "latest"
    is_stored = "returns or follows_fresh" if is_latest else "follows_fresh"
    values = {
        "is_tie": "is_tie or returns",
        "is_fresh": f"is_fresh or {is_stored}",
        "stored_at": f"if({is_stored}, {now}L, stored_at)",
    }
    return with_values(paired.where("not is_undone") if is_latest else paired, values).select(*events.columns)


def _refuse_ties(events: DataFrame, layout: Layout, count: int) -> None:
    if count and layout.table.on_tie == "fail":
        raise BatchError(
            f"{count} event(s) came again with other values, such as {lowest_keys(layout, events.where('is_tie'))}. "
            "If the source corrects an event by sending it again, set `merge.on_tie: latest`. If they are different "
            "events, add the column that orders them to merge.sequence_by."
        )


def _refuse_undated_deletes(events: DataFrame, layout: Layout) -> None:
    """A delete that carries the time of its row's last change would end the version then, and orphan later facts."""
    if not layout.validity or layout.table.on_tie == "highest":
        return
    window = Window(new(layout.keys), [f"{slot} asc nulls first" for slot in [*new(layout.sequence), KIND]]).over
    is_undated = f"lag({IS_DATA} and is_known) {window} and {EVENT_TIME} <= lag({EVENT_TIME}) {window}"
    marked = events.selectExpr(*new(layout.event_identity), f"{IS_DELETE} and not is_known and {is_undated} as undated")
    if count := (undated := marked.where("undated")).count():
        time = "merge.valid_from" if layout.table.merge.valid_from else f"`{layout.sequence[0].name}`"
        raise BatchError(
            f"{count} delete(s) are dated no later than their key's last change, such as "
            f"{lowest_keys(layout, undated)}, so a fact from after that change would lose its version. Date the "
            f"deletes: on a delete row, {time} must give the time of the delete, such as the parent's `_valid_to` or "
            "`_updated_at`. If these rows were deleted at that very time, set `merge.on_tie: highest`."
        )


def _marking_differences(events: DataFrame, layout: Layout, compared: str, flag: str) -> DataFrame:
    """Adds `flag`, which is true where the SQL `compared` differs between the copies of an event."""
    each = _each_event(layout).over
    hashed = events.selectExpr("*", f"{compared} as content")
    return hashed.selectExpr("*", f"min(content) {each} <> max(content) {each} as {flag}").drop("content")


def _completing_corrections(events: DataFrame, layout: Layout, shapes: Shapes) -> tuple[DataFrame, Shapes]:
    """A correction takes the columns that its batch lacks from the event that it corrects, and so has a new shape."""
    if not (lacking := [field.new for field in layout.fields if not field.column]):
        return events, shapes
    joined = [sorted({*known, *shape_of(layout.written)}) for known in shapes]
    shapes = [list(names) for names in dict.fromkeys(map(tuple, shapes + joined))]
    each, is_known = _each_event(layout).over, f"not is_fresh and {IS_DATA}"
    places = " ".join(f"when {place} then {shapes.index(names)}" for place, names in enumerate(joined))
    taken = {slot: f"first(case when {is_known} then {slot} end, true) {each}" for slot in lacking}
    taken[SHAPE] = f"coalesce(max(case when {is_known} then case {SHAPE} {places} end end) {each}, {SHAPE})"
    return with_values(events, {name: f"if(is_fresh, {value}, {name})" for name, value in taken.items()}), shapes


def _each_event(layout: Layout) -> Window:
    return Window([*new(layout.event_identity), KIND])
