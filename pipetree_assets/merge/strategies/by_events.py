"""`history: sequence` and `dated`: works keys out again from their events, and changes the rows that differ.

A source turns the batch into events. Say a key has had the events red@1 and red@3, and the batch brings blue@2:

    events    stored rows        wanted rows       decision
    red@1     red [1, open)      red  [1, 2)       update: it continues the stored version, and keeps its surrogate key
    blue@2                       blue [2, 3)       insert
    red@3                        red  [3, open)    insert

red@3 had left no row, which is why all events are remembered and not only the versions.
"""

from dataclasses import dataclass, replace

from pyspark.sql import DataFrame

from pipetree_assets.merge.change_set import ChangeSet, Counts, NewRows
from pipetree_assets.merge.preparing.prepare import Prepared
from pipetree_assets.merge.rows.new_rows import in_table_columns, new_rows
from pipetree_assets.merge.schema.layout import new, old
from pipetree_assets.merge.sql.compare import same
from pipetree_assets.merge.sql.frames import flagged, in_one_frame, join, with_values
from pipetree_assets.merge.sql.windows import Window
from pipetree_assets.merge.sql.work_columns import IS_DATA
from pipetree_assets.merge.stored_rows import StoredRows
from pipetree_assets.merge.strategies.base import History, MergeStrategy, restated
from pipetree_assets.merge.strategies.events.differences import Wanted, differences, of_keys_in, status_of_wanted
from pipetree_assets.merge.strategies.events.files import IS_PINNED, Events, ignored_names
from pipetree_assets.merge.strategies.events.rows import latest_rows, marking_openers, versions
from pipetree_assets.merge.strategies.events.source import EventSource, Timelines


@dataclass(frozen=True)
class ByEvents(MergeStrategy):
    source: EventSource

    def changes(self, stored: StoredRows, batch: Prepared) -> ChangeSet:
        taken = self._keeping_versions(stored).take_in(stored, batch)
        if (timelines := taken.timelines) is None:
            return taken.change
        rows = differences(timelines.stored, timelines.keys, _wanted(timelines))
        return replace(taken.change, counts=rows.counts, inserts=rows.inserts, patch=rows.patch)

    def adopt(self, stored: StoredRows, history: History) -> ChangeSet:
        taken = self.source.replay(stored, history)
        rows = _worked_out(taken.timelines, history) if taken.timelines else restated(stored, history)
        return replace(taken.change, counts=rows.counts, inserts=rows.inserts, clears_all=True)

    def work_out_again(self, stored: StoredRows, keys: DataFrame) -> ChangeSet:
        """Changes the rows of these keys, which are in `new` slots, to those that their remembered events give."""
        remembered = self._keeping_versions(stored).files(stored).read()
        events = of_keys_in(keys, remembered, stored.layout, new(stored.layout.keys))
        timelines = self.source.timelines(stored, Events(events, stored.target.state.event_shapes))
        return differences(stored, keys, _wanted(timelines))

    def without_batch(self, stored: StoredRows) -> ChangeSet:
        return self._keeping_versions(stored).files(stored).adding(None)

    def _keeping_versions(self, stored: StoredRows) -> EventSource:
        """Gives the source with the pins that are due because a column was added to `ignore_columns`."""
        layout, state = stored.layout, stored.target.state
        if not (layout.validity and state.event_files) or {*ignored_names(layout)} <= {*state.event_ignores}:
            return self.source
        remembered = Events(self.source.files(stored).read(), state.event_shapes)
        pinned = self.pinning_versions(stored, remembered, stored.rows())
        return self.source if pinned is remembered else replace(self.source, pinned_events=pinned.frame)

    def pinning_versions(self, stored: StoredRows, events: Events, stored_versions: DataFrame) -> Events:
        """Pins each event that opened one of these versions, and would open none in the layout's columns.

        Say (red, fax 1)@1 and (red, fax 2)@2 made two versions, and `fax` is dropped or ignored. red@2 then only
        repeats red@1, but facts hold the surrogate key of its version. A pinned event always opens a version, so that
        key stays.
        """
        timelines, keys = self.source.timelines(stored, events), stored.layout.keys
        identity = list(dict.fromkeys([*new(keys), *timelines.order]))
        repeats = [marking_openers(timelines, part).where(f"{IS_DATA} and not opens") for part in timelines.parts]
        # A version has the sequence of the event that opened it. Where there is none, it starts at that event's time.
        in_event, in_version = new(timelines.sequence) or [timelines.time], old(timelines.sequence) or ["_valid_from"]
        is_opener = same([*new(keys), *in_event], [*old(keys), *in_version])
        lost = join(stored.work.materialize(*repeats), stored_versions, is_opener, "inner")
        pins, count = stored.work.materialize_and_count(lost.select(*identity).distinct())
        if not count:
            return events
        pinned = with_values(
            flagged(events.frame, pins, identity, "has_pin"), {IS_PINNED: f"coalesce(has_pin, {IS_PINNED})"}
        )
        return replace(events, frame=pinned.select(*events.frame.columns))


def _wanted(timelines: Timelines) -> Wanted:
    stored = timelines.stored
    if stored.layout.validity:
        return timelines.pair_versions([versions(timelines, part) for part in timelines.parts])
    rows = [latest_rows(timelines, part) for part in timelines.parts]
    return Wanted(in_one_frame(stored.work, rows), stored.layout.keys)


def _worked_out(timelines: Timelines, history: History) -> ChangeSet:
    """Gives the rows that the events make, as later batches will. The history lends audit values and surrogate keys."""
    stored, layout = timelines.stored, timelines.stored.layout
    keys, identity = new(layout.keys), layout.event_identity if layout.validity else layout.keys
    parts = [(versions if layout.validity else latest_rows)(timelines, part) for part in timelines.parts]
    is_pair = same(old(identity), new(identity))
    if layout.validity and not history.has_versions:
        # An scd1 row lives on as its key's last version.
        last_first = Window(keys, [f"{slot} desc" for slot in new(timelines.sequence)])
        parts = [part.selectExpr("*", f"row_number() {last_first.over} = 1 as is_last") for part in parts]
        is_pair = f"{same(old(layout.keys), keys)} and is_last"
    pairs = join(history.frame, stored.work.materialize(*parts), is_pair, "right")
    pairs, (total, known) = stored.work.materialize_and_tally([pairs], "true", "_is_deleted is not null")
    values = {field.old: field.new for field in layout.fields} | status_of_wanted(layout)
    kept = in_table_columns(pairs.where("_is_deleted is not null"), layout, values)
    fresh = new_rows(stored, pairs.where("_is_deleted is null"), total - known, values, above=history.high_water_mark)
    return ChangeSet(
        Counts(inserted=total - known, updated=known), (NewRows(kept, known, history.high_water_mark), *fresh)
    )
