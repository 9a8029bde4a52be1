"""`history: dated`: each extract is the source's state on its day, and its events are how it differs from the last.

`extract_differences.py` finds the events. Each key that they concern is worked out again from the run's first day on.
The events before that day are settled: versions that ended before it are not looked at, so a day costs the same however
long the history is.
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date, timedelta
from typing import cast

from pyspark.sql import DataFrame

from pipetree_assets.engine.base import union
from pipetree_assets.engine.sql_text import null
from pipetree_assets.merge.change_set import ChangeSet
from pipetree_assets.merge.preparing.extracts import PreparedExtracts
from pipetree_assets.merge.preparing.prepare import Prepared
from pipetree_assets.merge.schema.layout import Layout, new, old
from pipetree_assets.merge.sql.compare import same
from pipetree_assets.merge.sql.frames import join
from pipetree_assets.merge.sql.windows import Window, first_of_each
from pipetree_assets.merge.sql.work_columns import DATA, EXTRACT_DATE, EXTRACT_DAY, IS_QUARANTINED, KIND, MISSING
from pipetree_assets.merge.stored_rows import StoredRows
from pipetree_assets.merge.strategies.base import History
from pipetree_assets.merge.strategies.events.differences import Wanted, of_keys_in
from pipetree_assets.merge.strategies.events.extract_differences import DayEvents, find_events, is_among, latest
from pipetree_assets.merge.strategies.events.files import SHAPE, EventFiles, Events, shape_of
from pipetree_assets.merge.strategies.events.source import EventSource, TakenIn, Timelines
from pipetree_assets.merge.strategies.events.version_pairs import STORED_AS, paired
from pipetree_assets.partitions.choice import DayChoice
from pipetree_assets.partitions.days import day_number

# Adopted rows that have no dates count as the source's state on a day before any extract.
_BEFORE_ANY_EXTRACT = date(1, 1, 2)
# The event of a quarantined row only says that its key was not missing.
_CHANGES_KEY = f"not {IS_QUARANTINED}"


class DatedExtracts(EventSource):
    def files(self, stored: StoredRows) -> EventFiles:
        return EventFiles(stored, {KIND: "_inserted_at", EXTRACT_DAY: "_updated_at"}, self.pinned_events)

    def take_in(self, stored: StoredRows, batch: Prepared) -> TakenIn:
        files, choice = self.files(stored), batch.days or DayChoice({}, frozenset(), is_complete=True)
        found, loaded = find_events(files, cast(PreparedExtracts, batch), choice), stored.target.state.extracts
        if found.keys is None:
            timelines, change = None, files.adding(None)
        else:
            is_correction = any(str(day) in loaded for day in found.days)
            rewritten = files.that_may_hold(EXTRACT_DAY, [*map(day_number, found.days)]) if is_correction else []
            timelines = _from_first_day(files, found, found.keys)
            change = files.adding(found.events, rewritten, superseded=is_among(found.days))
        extracts = loaded | {str(day): listing for day, listing in choice.build.items()}
        extracts = {day: extracts[day] for day in sorted(extracts) if date.fromisoformat(day) not in choice.remove}
        notes = tuple(f"the extract of {day} was withdrawn" for day in sorted(choice.remove))
        remembers = {**change.remembers, "extracts": extracts}
        return TakenIn(timelines, replace(change, missing=found.judged, remembers=remembers, notes=notes))

    def replay(self, stored: StoredRows, history: History) -> TakenIn:
        """Each key's last row becomes its state on the history's last day. Only later extracts are loaded."""
        if not history.rows:
            return TakenIn(None, ChangeSet())
        layout, files, state = stored.layout, self.files(stored), stored.target.stored.state
        rows, until = _last_rows(layout, history.frame)
        # The extracts that the table has had are in its rows, even those that changed nothing.
        until = max([until, *map(date.fromisoformat, [*state.extracts, *filter(None, [state.adopted_until])])])
        day = day_number(until)
        data = {field.new: field.old for field in layout.fields}
        data |= {KIND: str(DATA), SHAPE: "0L", EXTRACT_DAY: f"if(is_gone, {day - 1}L, {day}L)"}
        gone = data | {field.new: null(field.type) for field in layout.fields if field not in layout.keys}
        gone |= {KIND: str(MISSING), EXTRACT_DAY: f"{day}L"}
        events = union([files.as_events(rows, data), files.as_events(rows.where("is_gone"), gone)])
        change = files.replacing(Events(events, [shape_of(layout.fields)]))
        note = f"only extracts after {until} will be loaded; the history up to that day stays as it is"
        if until == _BEFORE_ANY_EXTRACT:
            note = (
                "these rows have no dates and count as older than every extract, so the next run needs one that is "
                "at least as new as they are"
            )
        return TakenIn(
            None, replace(change, remembers={**change.remembers, "adopted_until": str(until)}, notes=(note,))
        )

    def timelines(self, stored: StoredRows, remembered: Events) -> Timelines:
        # The versions of an imported or migrated history have no events, and must stay as they are.
        until, events = stored.target.state.adopted_until, remembered.frame.where(_CHANGES_KEY)
        first = date.fromisoformat(until) + timedelta(days=1) if until else date.min
        return _timelines(stored, events, replace(remembered, frame=events), first)


def _from_first_day(files: EventFiles, found: DayEvents, keys: DataFrame) -> Timelines:
    """Takes the keys' events from the run's first day on, and of the earlier ones the last of each kind and shape."""
    stored, layout, first = files.stored.of_keys(keys), files.stored.layout, min(found.days)
    slots, events = new(layout.keys), found.events.frame.where(_CHANGES_KEY)
    if stored.target.state.event_files:
        known = files.read().where(f"{_CHANGES_KEY} and not {is_among(found.days)}")
        past, later = (known.where(f"{EXTRACT_DAY} {sign} {day_number(first)}") for sign in "<>")
        past = latest(of_keys_in(keys, past, layout, slots), [*slots, KIND, SHAPE])
        events = stored.work.materialize(union([past, of_keys_in(keys, union([later, events]), layout, slots)]))
    return _timelines(stored, keys, replace(found.events, frame=events), first)


def _timelines(stored: StoredRows, keys: DataFrame, events: Events, first: date) -> Timelines:
    """The events before the `first` day are settled."""
    layout, work = stored.layout, stored.work

    def pair_versions(versions: Sequence[DataFrame]) -> Wanted:
        rows = paired(stored, _versions_reaching(stored, keys, first), work.materialize(*versions), first)
        return Wanted(rows, layout.keys, STORED_AS, _reaches(first), numbered_by=[*new(layout.keys), "valid_from"])

    parts = work.in_slices(events.frame, events.frame.count(), by=new(layout.keys))
    if layout.validity:
        # The version that was valid on the eve of the first day keeps its start, `since`.
        running = _versions_reaching(stored, keys, first).where(f"_valid_from < date'{first}'")
        running = running.selectExpr(*old(layout.keys), "_valid_from as since")
        is_pair = same(new(layout.keys), old(layout.keys))
        parts = [join(part, running, is_pair, "left").drop(*old(layout.keys)) for part in parts]
    is_settled = f"{EXTRACT_DAY} < {day_number(first)}"
    start = f"if({is_settled} and {EXTRACT_DATE} >= since, since, cast(null as date))"
    return Timelines(stored, keys, parts, events.shapes, [EXTRACT_DAY], EXTRACT_DATE, pair_versions, is_settled, start)


def _reaches(day: date) -> str:
    """SQL for a stored version that had not ended before this day."""
    return f"(_valid_to is null or _valid_to >= date'{day}')"


def _versions_reaching(stored: StoredRows, keys: DataFrame, day: date) -> DataFrame:
    return of_keys_in(keys, stored.rows().where(_reaches(day)), stored.layout, old(stored.layout.keys))


def _last_rows(layout: Layout, rows: DataFrame) -> tuple[DataFrame, date]:
    """Gives each key's last row, with `is_gone`, and the last day that the rows speak of."""
    if not layout.validity:
        return rows.selectExpr("*", "_is_deleted as is_gone"), _BEFORE_ANY_EXTRACT
    ((until,),) = rows.selectExpr("max(greatest(_valid_from, _valid_to))").collect()
    last = first_of_each(rows, Window(old(layout.keys), ["_is_current desc", "_valid_to desc", "_valid_from desc"]))
    return last.selectExpr("*", "not _is_current as is_gone"), max(until or date.min, _BEFORE_ANY_EXTRACT)
