"""`history: sequence`: the events that a table has seen, which are kept beside its state."""

from dataclasses import dataclass, replace

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from pipetree_assets.engine.sql_text import null, quote
from pipetree_assets.merge.change_set import ChangeSet
from pipetree_assets.merge.preparing.duplicates import winner_first
from pipetree_assets.merge.preparing.prepare import Prepared
from pipetree_assets.merge.schema.layout import Field, Layout, new
from pipetree_assets.merge.sql.compare import same
from pipetree_assets.merge.sql.frames import join, project
from pipetree_assets.merge.sql.work_columns import EVENT_TIME, IS_DATA, IS_DELETE, IS_QUARANTINED, KIND
from pipetree_assets.merge.stored_rows import StoredRows
from pipetree_assets.merge.strategies import ties
from pipetree_assets.table.conversion import convert


@dataclass(frozen=True)
class Events:
    """Every event of the batch's keys, one per key, sequence and `KIND`, with `EVENT_TIME` and all `new` slots."""

    frame: DataFrame
    # How many were not known before. The frame marks them with `is_fresh`.
    fresh: int
    # The sets of columns that events came with. The frame's `shape` is a place in this list.
    shapes: list[list[str]]
    # How many of the batch's were known with other values.
    tied: int = 0
    # Counted only for a batch's events.
    rows: int = 0

    def has(self, field: Field) -> str | None:
        """SQL that says whether an event came with the column; None if all did."""
        return ties.came_with(field, self.shapes)


def gather_events(stored: StoredRows, batch: Prepared) -> Events:
    layout, state = stored.layout, stored.target.state
    shape = sorted(field.name for field in layout.written)
    shapes = state.event_shapes + [shape] * (shape not in state.event_shapes)
    events = project(
        batch.frame.where(f"not {IS_QUARANTINED}"),
        *(field.new if field.column else f"{null(field.type)} as {field.new}" for field in layout.fields),
        KIND,
        f"{shapes.index(shape)} as shape",
        f"{EVENT_TIME if layout.table.merge.valid_from else layout.sequence[0].new} as {EVENT_TIME}",
        f"{stored.target.now}L as stored_at",
        "true as is_fresh",
    )
    if not state.event_files:
        return Events(events, count := events.count(), shapes, rows=count)
    work, keys = stored.work, new(layout.keys)
    both = work.materialize(_standing(of_keys_in(events, _remembered(stored), layout, keys), layout).union(events))
    ((rows, deletes),) = both.selectExpr("count(*)", f"count_if({IS_DELETE})").collect()
    parts = [ties.winners(part, layout, shapes, shape) for part in work.in_slices(both, rows, by=keys)]
    frames = [ties.beside_deletes(frame, layout, stored.target.now) if deletes else frame for frame, _ in parts]
    winners, shapes = work.materialize_all(frames), parts[0][1]
    ((fresh, tied, rows),) = winners.selectExpr("count_if(is_fresh)", "count_if(is_tie)", "count(*)").collect()
    ties.refuse_ties(winners, layout, tied)
    if deletes and fresh:
        ties.refuse_undated_deletes(winners, layout)
    return Events(winners.drop("is_tie", "is_known", "in_batch"), fresh or 0, shapes, tied or 0, rows)


def all_events(stored: StoredRows) -> DataFrame:
    """Every remembered event that counts."""
    work, layout = stored.work, stored.layout
    return work.materialize(_standing(_remembered(stored), layout))


def _standing(events: DataFrame, layout: Layout) -> DataFrame:
    """An event that lost a tie is still in its file, behind the one that was stored later. So is an undone delete."""
    order = ", ".join(["stored_at desc nulls last", *winner_first(layout, layout.fields)])
    window = f"partition by {', '.join(new(layout.event_identity))} order by {order}"
    place = f"row_number() over ({window})"
    among_data = f"sum(if({IS_DATA}, 1, 0)) over ({window} rows between unbounded preceding and current row)"
    return events.selectExpr("*", f"if({IS_DATA}, {among_data}, {place}) as place").where("place = 1").drop("place")


def of_keys_in(events: DataFrame, rows: DataFrame, layout: Layout, slots: list[str]) -> DataFrame:
    """The rows whose key, in these slots, has one of the events."""
    # Without `distinct`, the embedded engine pairs each of a key's rows with each of its events.
    keys = project(events, *(f"{key} as k{key}" for key in new(layout.keys))).distinct()
    return join(rows, keys, same(slots, [f"k{key}" for key in new(layout.keys)], layout.instants), "left_semi")


def with_events(stored: StoredRows, events: Events, change: ChangeSet) -> ChangeSet:
    """The change set, with the fresh events to remember; when columns are retyped, with all events."""
    layout, remembers = stored.layout, dict(change.remembers)
    if events.tied:
        outcome = "this run's values are taken" if layout.table.on_tie == "latest" else "the higher values stay"
        change = replace(change, notes=(f"{events.tied} event(s) came again with other values, and {outcome}",))
    kept = events.frame.where("is_fresh") if events.fresh else None
    if layout.retypes_files and stored.target.state.event_files:
        kept = _remembered(stored).union(kept) if kept else _remembered(stored)
        remembers["event_files"] = []
    if not kept:
        return change
    return replace(change, events=as_stored(layout, kept), remembers=remembers | {"event_shapes": events.shapes})


def as_stored(layout: Layout, events: DataFrame) -> DataFrame:
    """An event's kind, shape and times borrow the names of audit columns, as no user's column can have those."""
    values = [f"{field.new} as {quote(field.name)}" for field in layout.fields]
    values += [f"{IS_DELETE} as _is_deleted", "cast(shape as bigint) as _execution_id", "stored_at as _inserted_at"]
    values += [f"{EVENT_TIME} as _valid_from"] if layout.validity else []
    return project(events, *values)


def _remembered(stored: StoredRows) -> DataFrame:
    layout = stored.layout
    values = [convert(quote(f.name), f.stored_type or T.NullType(), f.type) + f" as {f.new}" for f in layout.fields]
    time = layout.sequence[0]
    event_time = convert(quote(time.name), time.stored_type or T.NullType(), time.type)
    if layout.validity:
        event_time = convert("_valid_from", stored.target.schema["_valid_from"].dataType, layout.validity)
    return project(
        stored.events(),
        *values,
        f"cast(_is_deleted as int) as {KIND}",
        "cast(_execution_id as int) as shape",
        f"{event_time} as {EVENT_TIME}",
        "_inserted_at as stored_at",
        "false as is_fresh",
    )
