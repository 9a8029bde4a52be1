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
from pipetree_assets.merge.sql.windows import Window
from pipetree_assets.merge.sql.work_columns import DATA, DELETE, EVENT_TIME, KIND
from pipetree_assets.merge.stored_rows import StoredRows
from pipetree_assets.merge.strategies.events.files import SHAPE, EventFiles, Events, shape_of
from pipetree_assets.table.state.identity import identity_of

_REMEDY = "Choose a merge.sequence_by that puts each key's rows in order, or keep `history: arrival`"


def events_of(files: EventFiles, rows: DataFrame) -> Events:
    """`rows` has all of the layout's stored slots."""
    stored, layout = files.stored, files.stored.layout
    _judge(layout, old).refuse(rows, [Fault(f"{layout.sequence[0].old} is null", "have no sequence", _REMEDY)])
    values = {field.new: field.old for field in layout.fields} | {SHAPE: "0L", "stored_at": f"{stored.target.now}L"}
    data, delete = values | {KIND: str(DATA)}, values | {KIND: str(DELETE)}
    if layout.validity:
        rows = _with_deletes(stored, rows)
        data[EVENT_TIME] = "_valid_from"
        delete |= {field.new: f"end_{field.old}" for field in layout.sequence} | {EVENT_TIME: "end_time"}
    else:
        last = layout.sequence[-1]
        data[last.new] = f"if(_is_deleted, {_next_to(last, -1)}, {last.old})"
    events = union([files.as_events(rows, data), files.as_events(rows.where("_is_deleted"), delete)])
    return Events(events, [shape_of(layout.fields)])


def require_placeable(stored: StoredRows, events: DataFrame) -> None:
    layout, slots = stored.layout, new(stored.layout.event_identity)
    # A delete may share its row's sequence. Under another `sequence_by`, it might have come before that row.
    if stored.target.stored.state.identity.get("sequence_by") == identity_of(layout.table)["sequence_by"]:
        slots.append(KIND)
    copies = f"count(*) {Window(slots).over} as copies"
    faults = [Fault("copies > 1", "share their key and sequence", _REMEDY)]
    faults += [Fault(f"{EVENT_TIME} is null", "have no time", _REMEDY)] if layout.validity else []
    _judge(layout, new).refuse(events.selectExpr("*", copies), faults)


def _with_deletes(stored: StoredRows, rows: DataFrame) -> DataFrame:
    """Adds the sequence of each version's delete, as `end_` and the slot, and its `end_time`."""
    layout, work = stored.layout, stored.work
    keys, sequence = old(layout.keys), old(layout.sequence)
    order = Window(keys, sequence).over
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
    shown = dict(zip((field.name for field in layout.event_identity), slots(layout.event_identity), strict=True))
    return Judge(layout.table, "can't keep this history by sequence", shown)
