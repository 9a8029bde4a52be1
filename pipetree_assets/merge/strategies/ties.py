"""`history: sequence`: what stands when a batch's event has the key and sequence of a remembered one.

    remembered   batch      on_tie: fail   latest                    highest
    red@1        blue@1     fails          blue@1                    red@1
    red@1        delete@1   both stand, the delete last. In scd2 that leaves red no time: see `refuse_undated_deletes`
    delete@1     red@1      fails          red@1, the row is back    both stand

The frames here have remembered events and the batch's, which `is_fresh` tells apart.
"""

from pyspark.sql import DataFrame
from pyspark.sql.types import LongType

from pipetree_assets.errors import BatchError
from pipetree_assets.merge.preparing.duplicates import content, content_hash, lowest_keys, winner_first
from pipetree_assets.merge.schema.layout import Field, Layout, new, new_values
from pipetree_assets.merge.sql.frames import project
from pipetree_assets.merge.sql.work_columns import EVENT_TIME, IS_DATA, IS_DELETE, KIND
from pipetree_assets.table.row_hash import row_hash

Shapes = list[list[str]]


def came_with(field: Field, shapes: Shapes, shape: str = "shape") -> str | None:
    """SQL that says whether an event of this shape had the column; None if all did."""
    places = [str(place) for place, names in enumerate(shapes) if field.name in names]
    return None if len(places) == len(shapes) else f"{shape} in ({', '.join(places or ['-1'])})"


def winners(events: DataFrame, layout: Layout, shapes: Shapes, shape: list[str]) -> tuple[DataFrame, Shapes]:
    """One of each event, with `is_tie`, `is_known` and `in_batch`; and the new shapes. `shape` is the batch's."""
    rule, each = layout.table.on_tie, _each_event(layout)
    events = events.selectExpr(
        "*", f"max(case when not is_fresh then shape end) {each} as known_shape", f"max(is_fresh) {each} as in_batch"
    )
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
        events, shapes = _completing_corrections(events, layout, shapes, shape)
        # Of a delete only the time counts, so one that comes again with other values is not stored again.
        later_delete = [f"if({IS_DELETE}, {EVENT_TIME}, null) desc"] if layout.validity else []
        order = ["(is_corrected and is_fresh) desc", *later_delete, f"({IS_DELETE} and is_fresh)", *order]
    window = f"over (partition by {_identity(layout)}, {KIND} order by {', '.join(order)}, is_fresh)"
    ranked = events.selectExpr("*", "known_shape is not null as is_known", f"row_number() {window} as place")
    return ranked.where("place = 1").drop("place", "known_shape", "is_corrected"), shapes


def beside_deletes(events: DataFrame, layout: Layout, now: int) -> DataFrame:
    """Settles the winners that are a data event and a delete of one sequence.

    A delete stands unless its data event was stored after it. So a delete that is to stand beside a fresh data event
    is stored again, and so is a data event that is to end a delete.
    """
    pair = f"over (partition by {_identity(layout)} order by {KIND})"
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
    paired = paired.where("not is_undone") if is_latest else paired
    return project(paired, *(f"{values[name]} as {name}" if name in values else name for name in events.columns))


def refuse_ties(events: DataFrame, layout: Layout, count: int) -> None:
    if count and layout.table.on_tie == "fail":
        raise BatchError(
            f"{count} event(s) came again with other values, such as {lowest_keys(layout, events.where('is_tie'))}. "
            "If the source corrects an event by sending it again, set `merge.on_tie: latest`. If they are different "
            "events, add the column that orders them to merge.sequence_by."
        )


def refuse_undated_deletes(events: DataFrame, layout: Layout) -> None:
    """A delete that carries the time of its row's last change would end the version then, and orphan later facts."""
    if not layout.validity or layout.table.on_tie == "highest":
        return
    order = ", ".join(f"{slot} asc nulls first" for slot in [*new(layout.sequence), KIND])
    window = f"over (partition by {', '.join(new(layout.keys))} order by {order})"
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


def _marking_differences(events: DataFrame, layout: Layout, compared: str, mark: str) -> DataFrame:
    each = _each_event(layout)
    hashed = events.selectExpr("*", f"{compared} as content")
    return hashed.selectExpr("*", f"min(content) {each} <> max(content) {each} as {mark}").drop("content")


def _completing_corrections(
    events: DataFrame, layout: Layout, shapes: Shapes, shape: list[str]
) -> tuple[DataFrame, Shapes]:
    """A correction takes the columns that its batch lacks, of the `shape` given, from the event that it corrects."""
    if not (lacking := [field.new for field in layout.fields if not field.column]):
        return events, shapes
    joined = [sorted({*known, *shape}) for known in shapes]
    shapes = [list(names) for names in dict.fromkeys(map(tuple, shapes + joined))]
    each, is_known = _each_event(layout), f"not is_fresh and {IS_DATA}"
    places = " ".join(f"when {place} then {shapes.index(names)}" for place, names in enumerate(joined))
    taken = {slot: f"first(case when {is_known} then {slot} end, true) {each}" for slot in lacking}
    taken["shape"] = f"coalesce(max(case when {is_known} then case shape {places} end end) {each}, shape)"
    values = (f"if(is_fresh, {taken[name]}, {name}) as {name}" if name in taken else name for name in events.columns)
    return project(events, *values), shapes


def _identity(layout: Layout) -> str:
    return ", ".join(new(layout.event_identity))


def _each_event(layout: Layout) -> str:
    return f"over (partition by {_identity(layout)}, {KIND})"
