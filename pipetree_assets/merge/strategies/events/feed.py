"""`history: sequence`: every row of a change feed is an event, and `sequence_by` orders them."""

from dataclasses import replace

from pyspark.sql import DataFrame

from pipetree_assets.merge.preparing.duplicates import winner_first
from pipetree_assets.merge.preparing.prepare import Prepared
from pipetree_assets.merge.schema.layout import Layout, new
from pipetree_assets.merge.sql.frames import in_one_frame
from pipetree_assets.merge.sql.windows import Window
from pipetree_assets.merge.sql.work_columns import EVENT_TIME, IS_DATA, IS_QUARANTINED, KIND
from pipetree_assets.merge.stored_rows import StoredRows
from pipetree_assets.merge.strategies.base import History
from pipetree_assets.merge.strategies.events import ties
from pipetree_assets.merge.strategies.events.differences import Wanted, of_keys_in
from pipetree_assets.merge.strategies.events.files import SHAPE, EventFiles, Events, batch_values, shape_of
from pipetree_assets.merge.strategies.events.replay import events_of, require_placeable
from pipetree_assets.merge.strategies.events.source import EventSource, TakenIn, Timelines


class Feed(EventSource):
    def files(self, stored: StoredRows) -> EventFiles:
        time = {EVENT_TIME: "_valid_from"} if stored.layout.validity else {}
        return EventFiles(stored, {KIND: "_is_deleted", "stored_at": "_inserted_at", **time}, self.pinned_events)

    def take_in(self, stored: StoredRows, batch: Prepared) -> TakenIn:
        stored = stored.of_keys(batch.frame)
        layout, state, files = stored.layout, stored.target.state, self.files(stored)
        shape = shape_of(layout.written)
        shapes = state.event_shapes + [shape] * (shape not in state.event_shapes)
        values = batch_values(layout) | {SHAPE: f"{shapes.index(shape)}L", "stored_at": f"{stored.target.now}L"}
        values[EVENT_TIME] = EVENT_TIME if layout.table.merge.valid_from else layout.sequence[0].new
        events = Events(files.as_events(batch.frame.where(f"not {IS_QUARANTINED}"), values, "true as is_fresh"), shapes)
        if state.event_files:
            known = standing(of_keys_in(events.frame, files.read(), layout, new(layout.keys)), layout)
            settled = ties.settle(stored, known.selectExpr("*", "false as is_fresh"), events)
        else:
            count = batch.rows if batch.rows == batch.data_rows else events.frame.count()
            settled = ties.Settled(events, rows=count, fresh=count)
        fresh = replace(settled.events, frame=settled.events.frame.where("is_fresh")) if settled.fresh else None
        timelines = _timelines(stored, settled.events, settled.rows) if fresh else None
        return TakenIn(timelines, replace(files.adding(fresh), notes=settled.notes))

    def replay(self, stored: StoredRows, history: History) -> TakenIn:
        files = self.files(stored)
        events = history.events or events_of(files, history.frame)
        frame, count = stored.work.materialize_and_count(events.frame)
        events = replace(events, frame=frame)
        require_placeable(stored, events.frame)
        return TakenIn(_timelines(stored, events, count), files.replacing(events))

    def timelines(self, stored: StoredRows, remembered: Events) -> Timelines:
        events, count = stored.work.materialize_and_count(standing(remembered.frame, stored.layout))
        return _timelines(stored, replace(remembered, frame=events), count)


def _timelines(stored: StoredRows, events: Events, count: int) -> Timelines:
    layout, work = stored.layout, stored.work
    return Timelines(
        stored,
        events.frame,
        work.in_slices(events.frame, count, by=new(layout.keys)),
        events.shapes,
        # A delete comes after a data event of the same sequence.
        order=[*new(layout.sequence), KIND],
        time=EVENT_TIME,
        # A version has the key and sequence of the event that opened it, and is known by them.
        pair_versions=lambda versions: Wanted(in_one_frame(work, versions), layout.event_identity),
    )


def standing(remembered: DataFrame, layout: Layout) -> DataFrame:
    """Leaves out the events that lost a tie, and the deletes that were undone. They are still in their files.

    Of the data events with one key and sequence, the one stored last stands. A delete stands if none was stored later.
    """
    last_first = Window(new(layout.event_identity), ["stored_at desc nulls last", *winner_first(layout, layout.fields)])
    place = f"if({IS_DATA}, sum(if({IS_DATA}, 1, 0)) {last_first.so_far}, row_number() {last_first.over})"
    return remembered.selectExpr("*", f"{place} as place").where("place = 1").drop("place")
