"""`history: sequence`: the events that would have made a given history, for a table that takes it over.

    history                     events
    red   @1  [1, 4)            red@1
    blue  @4  [4, 6) deleted    blue@4, delete@6
    green @9  [9, open)         green@9

A delete whose time is not known is put just after its version, and a deleted scd1 row just before its delete.
"""

from collections.abc import Callable

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from pipetree_assets.engine.base import union
from pipetree_assets.engine.sql_text import null, type_name
from pipetree_assets.merge.judging.refusals import Fault, Judge
from pipetree_assets.merge.schema.layout import Field, Layout, new, old
from pipetree_assets.merge.sql.compare import lower
from pipetree_assets.merge.sql.frames import project
from pipetree_assets.merge.sql.work_columns import DATA, DELETE, EVENT_TIME, KIND
from pipetree_assets.merge.stored_rows import StoredRows
from pipetree_assets.merge.strategies.events import Events
from pipetree_assets.table.conversion import convert
from pipetree_assets.table.identity import identity_of

_REMEDY = "Choose a merge.sequence_by that puts each key's rows in order, or keep `history: arrival`"


def events_of(stored: StoredRows, rows: DataFrame) -> Events:
    """`rows` has all of the layout's stored slots."""
    layout, shapes = stored.layout, [sorted(field.name for field in stored.layout.fields)]
    _judge(layout, old).refuse(rows, [Fault(f"{layout.sequence[0].old} is null", "have no sequence", _REMEDY)])
    if not layout.validity:
        last, time = layout.sequence[-1], layout.sequence[0].old
        before = {last.new: f"if(_is_deleted, {_next_to(last, -1)}, {last.old})"}
        return Events(
            union(
                [
                    _as_events(stored, rows, DATA, before, time),
                    _as_events(stored, rows.where("_is_deleted"), DELETE, {}, time),
                ]
            ),
            0,
            shapes,
        )
    rows = _with_deletes(stored, rows)
    deletes = _as_events(
        stored, rows.where("_is_deleted"), DELETE, {f.new: f"end_{f.old}" for f in layout.sequence}, "end_time"
    )
    return Events(union([_as_events(stored, rows, DATA, {}, "_valid_from"), deletes]), 0, shapes)


def require_placeable(stored: StoredRows, events: DataFrame) -> None:
    layout, slots = stored.layout, new(stored.layout.event_identity)
    # A delete may share its row's sequence. Under another `sequence_by`, it might have come before that row.
    if stored.target.stored.state.identity.get("sequence_by") == identity_of(layout.table)["sequence_by"]:
        slots.append(KIND)
    copies = f"count(*) over (partition by {', '.join(slots)}) as copies"
    faults = [Fault("copies > 1", "share their key and sequence", _REMEDY)]
    faults += [Fault(f"{EVENT_TIME} is null", "have no time", _REMEDY)] if layout.validity else []
    _judge(layout, new).refuse(events.selectExpr(*new(layout.event_identity), EVENT_TIME, copies), faults)


def _with_deletes(stored: StoredRows, rows: DataFrame) -> DataFrame:
    """Adds the sequence of each version's delete, as `end_` and the slot, and its `end_time`."""
    layout, work = stored.layout, stored.work
    keys, sequence = old(layout.keys), old(layout.sequence)
    order = f"over (partition by {', '.join(keys)} order by {', '.join(sequence)})"
    following = [f"lead({slot}) {order} as next_{slot}" for slot in [*sequence, "_valid_from"]]
    rows = work.materialize(rows.selectExpr("*", *following))
    first, last = layout.sequence[0], layout.sequence[-1]
    ends = {slot: slot for slot in sequence} | {last.old: _next_to(last, 1)}
    if layout.table.merge.valid_from:
        time = "greatest(least(coalesce(_valid_to, _valid_from), next__valid_from), _valid_from)"
    else:
        is_known = f"coalesce(_valid_to > {first.old} and coalesce(_valid_to < next_{first.old}, true), false)"
        ends[first.old] = time = f"if({is_known}, _valid_to, {ends[first.old]})"
    rows = rows.selectExpr("*", *(f"{value} as end_{slot}" for slot, value in ends.items()), f"{time} as end_time")
    own, nexts = [f"end_{slot}" for slot in sequence], [f"next_{slot}" for slot in sequence]
    has_room = f"{lower(sequence, own)} and (next_{first.old} is null or {lower(own, nexts)})"
    faults = [
        Fault("next__valid_from < _valid_from", "start after the version that follows them in sequence", _REMEDY),
        Fault(
            f"_is_deleted and not ({has_room})", "were deleted, and their sequence leaves no place for that", _REMEDY
        ),
    ]
    _judge(layout, old).refuse(rows, faults)
    return rows


def _as_events(stored: StoredRows, rows: DataFrame, kind: int, changed: dict[str, str], time: str) -> DataFrame:
    values = {field.new: field.old for field in stored.layout.fields} | changed
    values |= {KIND: str(kind), "shape": "0", EVENT_TIME: time, "stored_at": f"{stored.target.now}L"}
    return project(rows, *(f"{value} as {name}" for name, value in values.items()))


def _next_to(field: Field, step: int) -> str:
    """SQL for a value just above or below the field's. Where there is none it is NULL, the lowest of all."""
    match field.type:
        case T.NumericType():
            return f"try_cast({field.old} + ({step}L) as {type_name(field.type)})"
        case T.DateType():
            return f"date_add({field.old}, {step})"
        case T.TimestampType():
            return f"timestamp_micros(unix_micros({field.old}) + ({step}))"
        case T.StringType() if step > 0:
            return f"concat({field.old}, ' ')"
    return null(field.type)


def _judge(layout: Layout, slots: Callable[[list[Field]], list[str]]) -> Judge:
    fields = layout.event_identity
    shown = {f.name: convert(slot, f.type, T.StringType()) for f, slot in zip(fields, slots(fields), strict=True)}
    return Judge.showing(layout.table, shown, "can't keep this history by sequence")
