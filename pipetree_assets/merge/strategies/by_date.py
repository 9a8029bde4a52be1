"""`history: dated`: each extract is the source's state on its day.

`day_events.py` finds what the run's extracts change. Each key that they concern is then worked out again from the
run's first day on, and the rows that differ are changed. What ended before that day is not looked at.
"""

from abc import abstractmethod
from dataclasses import replace
from datetime import date

from pyspark.sql import DataFrame

from pipetree_assets.engine.base import union
from pipetree_assets.engine.sql_text import any_of, null
from pipetree_assets.merge.change_set import ChangeSet
from pipetree_assets.merge.preparing.prepare import Prepared
from pipetree_assets.merge.rows.first_version import start_of_version
from pipetree_assets.merge.schema.layout import Field, Layout, new, new_values, old
from pipetree_assets.merge.sql.compare import same
from pipetree_assets.merge.sql.frames import join, project
from pipetree_assets.merge.sql.work_columns import (
    DATA,
    EXTRACT_DATE,
    EXTRACT_DAY,
    IS_DATA,
    IS_QUARANTINED,
    KIND,
    MISSING,
)
from pipetree_assets.merge.stored_rows import StoredRows
from pipetree_assets.merge.strategies.base import History, MergeStrategy
from pipetree_assets.merge.strategies.day_event_files import (
    SHAPE,
    as_stored,
    event_columns,
    files_with,
    latest,
    remembered,
)
from pipetree_assets.merge.strategies.day_events import DayEvents, find_events, is_among
from pipetree_assets.merge.strategies.differences import Wanted, differences, last_value
from pipetree_assets.merge.strategies.events import of_keys_in
from pipetree_assets.merge.strategies.version_pairs import STORED_AS, paired
from pipetree_assets.merge.target import Needs
from pipetree_assets.partitions.choice import DayChoice
from pipetree_assets.partitions.days import day_number
from pipetree_assets.table.row_hash import row_hash

_SO_FAR = "rows between unbounded preceding and current row"
# Adopted rows that have no dates count as the source's state on a day before any extract.
_BEFORE_ANY_EXTRACT = date(1, 1, 2)


class _ByDate(MergeStrategy):
    def changes(self, stored: StoredRows, batch: Prepared) -> ChangeSet:
        choice = batch.days or DayChoice({}, frozenset(), is_complete=True)
        events = find_events(stored, batch, choice)
        change = ChangeSet() if events.keys is None else self._reworked(stored, events, events.keys)
        extracts = stored.target.state.extracts | {str(day): files for day, files in choice.build.items()}
        extracts = {day: extracts[day] for day in sorted(extracts) if date.fromisoformat(day) not in choice.remove}
        to_store, kept_files = _to_store(stored, events)
        return replace(
            change,
            judged_days=events.judged,
            events=to_store,
            remembers={"extracts": extracts, "event_shapes": events.shapes, "event_files": kept_files},
            notes=tuple(f"the extract of {day} was withdrawn" for day in sorted(choice.remove)),
        )

    def adopt(self, stored: StoredRows, history: History) -> ChangeSet:
        """Each key's last row becomes its state on the history's last day. Only later extracts are loaded."""
        layout = stored.layout
        remembers: dict[str, object] = {"extracts": {}, "adopted_until": None, "event_files": [], "event_shapes": []}
        if not history.rows:
            return replace(super().adopt(stored, history), remembers=remembers)
        rows, until = self._last_rows(layout, history.frame)
        # The extracts that the table has had are in its rows, even those that changed nothing.
        state = stored.target.stored.state
        until = max([until, *map(date.fromisoformat, [*state.extracts, *filter(None, [state.adopted_until])])])
        day = day_number(until)
        values = [f"{field.old} as {field.new}" for field in layout.fields]
        data = project(rows, *values, f"{DATA} as {KIND}", f"0L as {SHAPE}", f"if(is_gone, {day - 1}L, {day}L)")
        keys = [f.old if f in layout.keys else null(f.type) for f in layout.fields]
        keys = [f"{value} as {field.new}" for value, field in zip(keys, layout.fields, strict=True)]
        gone = project(rows.where("is_gone"), *keys, f"{MISSING} as {KIND}", f"0L as {SHAPE}", f"{day}L")
        events = union([part.toDF(*event_columns(layout)) for part in (data, gone)])
        remembers |= {"adopted_until": str(until), "event_shapes": [sorted(field.name for field in layout.fields)]}
        note = f"only extracts after {until} will be loaded; the history up to that day stays as it is"
        if until == _BEFORE_ANY_EXTRACT:
            note = (
                "these rows have no dates and count as older than every extract, so the next run needs one that is "
                "at least as new as they are"
            )
        adopted = super().adopt(stored, history)
        return replace(adopted, events=as_stored(layout, events), remembers=remembers, notes=(note,))

    @abstractmethod
    def _reworked(self, stored: StoredRows, events: DayEvents, keys: DataFrame) -> ChangeSet: ...

    @abstractmethod
    def _last_rows(self, layout: Layout, rows: DataFrame) -> tuple[DataFrame, date]:
        """Each key's last row, with `is_gone`, and the last day that the rows speak of."""


class Scd1ByDate(_ByDate):
    @property
    def needs(self) -> Needs:
        return Needs(self.key_columns, self.table.business_key, dated=True)

    def _reworked(self, stored: StoredRows, events: DayEvents, keys: DataFrame) -> ChangeSet:
        """Each key's last values. A column that its last extract lacks keeps its own, unless the row was removed."""
        layout, is_hard = stored.layout, self.table.merge.delete_mode == "hard"
        so_far, values = _window(layout, _SO_FAR), []
        for field in layout.fields:
            has = _has(events, field)
            sets = f"not {IS_DATA} or {has}" if is_hard else f"{IS_DATA} and {has}"
            values.append(f"{last_value(field.new, sets, so_far) if has else field.new} as {field.new}")
        whole = _window(layout, "rows between unbounded preceding and unbounded following")
        values += [f"last({KIND}) {whole} <> {DATA} as is_deleted"]
        values += [f"{EXTRACT_DAY} = max(if({IS_DATA}, {EXTRACT_DAY}, null)) {whole} as shows"]
        shows = "shows and not is_deleted" if is_hard else "shows"
        parts = [project(part, *values).where(shows).drop("shows") for part in _timelines(stored, events, keys)]
        return differences(stored.of_keys(keys), keys, Wanted(stored.work.materialize_all(parts), layout.keys))

    def _last_rows(self, layout: Layout, rows: DataFrame) -> tuple[DataFrame, date]:
        return project(rows, "*", "_is_deleted as is_gone"), _BEFORE_ANY_EXTRACT


class Scd2ByDate(_ByDate):
    @property
    def needs(self) -> Needs:
        return Needs(self.key_columns, self.table.business_key, versions=True, dated=True)

    def _reworked(self, stored: StoredRows, events: DayEvents, keys: DataFrame) -> ChangeSet:
        layout, first = stored.layout, min(events.days)
        near = stored.of_keys(keys)
        in_scope = f"(_valid_to is null or _valid_to >= date'{first}')"
        versions = of_keys_in(keys, near.rows().where(in_scope), layout, old(layout.keys))
        # The version that was valid on the eve of the first day keeps its start.
        running = project(versions.where(f"_valid_from < date'{first}'"), *old(layout.keys), "_valid_from as since")
        parts = []
        for part in _timelines(stored, events, keys):
            part = join(part, running, same(new(layout.keys), old(layout.keys)), "left").drop(*old(layout.keys))
            parts.append(self._versions(layout, events, part))
        rows = paired(stored, versions, stored.work.materialize_all(parts), first)
        audit = {"_valid_from": "valid_from", "_valid_to": "valid_to", "_is_current": "valid_to is null"}
        more_columns = ["valid_from", "valid_to", *STORED_AS.values()]
        return differences(near, keys, Wanted(rows, layout.keys, more_columns, audit, STORED_AS, in_scope))

    def _versions(self, layout: Layout, events: DayEvents, timeline: DataFrame) -> DataFrame:
        """Each version is shown by its last data event, since the event after that one closes it."""
        ordered, so_far = _window(layout, ""), _window(layout, _SO_FAR)
        values = []
        for field in layout.fields:
            has = _has(events, field)
            values.append(f"{last_value(field.new, f'opens or {has}', so_far) if has else field.new} as {field.new}")
        start = f"if(is_past, since, {start_of_version(layout, 'day', 'is_first')})"
        versions = project(
            self._marking_openers(layout, events, timeline),
            *values,
            f"last(case when opens then {start} end, true) {so_far} as valid_from",
            f"lead(day) {ordered} as valid_to",
            f"coalesce(lead({KIND}) {ordered} <> {DATA}, false) as is_deleted",
            f"{IS_DATA} and is_in_scope and coalesce(lead(opens or not {IS_DATA}) {ordered}, true) as shows",
        )
        return versions.where("shows").drop("shows")

    def _marking_openers(self, layout: Layout, events: DayEvents, timeline: DataFrame) -> DataFrame:
        """The events with `opens`. Of those before the first day, only the running version's first one opens."""
        ordered, before = _window(layout, ""), _window(layout, "rows between unbounded preceding and 1 preceding")
        options = self.table.merge
        untracked = layout.keys + layout.named(options.ignore_columns)
        tracked = [field for field in layout.fields if field not in untracked]
        # A column that came or went is compared only between extracts that have it.
        partial = {f"hash{field.place}": field for field in tracked if _has(events, field)}
        is_past = f"{EXTRACT_DAY} < {day_number(min(events.days))}"
        hashed = project(
            timeline,
            "*",
            f"{EXTRACT_DATE} as day",
            f"{is_past} as is_past",
            *[f"sum(if({IS_DATA}, 1, 0)) {_window(layout, _SO_FAR)} = 1 as is_first"] * options.starts_at_beginning,
            f"not {is_past} or coalesce({EXTRACT_DATE} >= since, false) as is_in_scope",
            f"{row_hash(new_values([field for field in tracked if not _has(events, field)]))} as hash",
            *(
                f"if({IS_DATA} and {_has(events, f)}, {row_hash(new_values([f]))}, null) as {n}"
                for n, f in partial.items()
            ),
        )
        differs = [f"hash <> lag(hash) {ordered}", *(f"{name} <> last({name}, true) {before}" for name in partial)]
        follows_gap = f"not coalesce(lag({IS_DATA} and is_in_scope) {ordered}, false)"
        changes = f"not is_past and coalesce({any_of(differs)}, false)"
        return project(hashed, "*", f"{IS_DATA} and is_in_scope and ({follows_gap} or {changes}) as opens")

    def _last_rows(self, layout: Layout, rows: DataFrame) -> tuple[DataFrame, date]:
        ((until,),) = rows.selectExpr("max(greatest(_valid_from, _valid_to))").collect()
        order = "_is_current desc, _valid_to desc, _valid_from desc"
        place = f"row_number() over (partition by {', '.join(old(layout.keys))} order by {order}) as place"
        last = project(rows, "*", "not _is_current as is_gone", place).where("place = 1")
        return last, max(until or date.min, _BEFORE_ANY_EXTRACT)


def _timelines(stored: StoredRows, events: DayEvents, keys: DataFrame) -> list[DataFrame]:
    """The keys' events from the first day on, and of the earlier ones the last of each kind and shape.

    They come in parts that the engine can sort. A quarantined row changes nothing, so its event is left out.
    """
    layout, first = stored.layout, day_number(min(events.days))
    slots, timeline = new(layout.keys), events.frame.where(f"not {IS_QUARANTINED}")
    if stored.target.state.event_files:
        known = remembered(stored).where(f"not {IS_QUARANTINED} and not {is_among(events.days)}")
        past = latest(of_keys_in(keys, known.where(f"{EXTRACT_DAY} < {first}"), layout, slots), [*slots, KIND, SHAPE])
        later = of_keys_in(keys, union([known.where(f"{EXTRACT_DAY} > {first}"), timeline]), layout, slots)
        timeline = stored.work.materialize(union([past, later]))
    return stored.work.in_slices(timeline, timeline.count(), by=slots)


def _to_store(stored: StoredRows, events: DayEvents) -> tuple[DataFrame | None, list[str]]:
    """The events to write, and the event files that stay. A file with events of the run's days is written again."""
    files, state = stored.target.state.event_files, stored.target.state
    if stored.layout.retypes_files:
        rewritten = files
    elif events.keys is None:
        return None, files
    else:
        rewritten = files_with(stored, events.days) if any(str(day) in state.extracts for day in events.days) else []
    carried = [remembered(stored, rewritten).where(f"not {is_among(events.days)}")] if rewritten else []
    return as_stored(stored.layout, union([*carried, events.frame])), [f for f in files if f not in rewritten]


def _has(events: DayEvents, field: Field) -> str | None:
    """SQL that says whether a data event came with the column; None if all did."""
    places = [str(place) for place, shape in enumerate(events.shapes) if field.name in shape]
    return None if len(places) == len(events.shapes) else f"{SHAPE} in ({', '.join(places or ['-1'])})"


def _window(layout: Layout, frame: str) -> str:
    return f"over (partition by {', '.join(new(layout.keys))} order by {EXTRACT_DAY} {frame})"
