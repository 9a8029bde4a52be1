"""`history: dated`: how each extract differs from the one before it. These events are kept beside the table's state.

They give any loaded day's rows back, so a late or corrected extract needs no other. Say 1 and 3 March are loaded, and
2 March comes late:

    day       extract         events before    events after
    1 March   a=red, b=red    a=red, b=red     the same
    2 March   a=blue                           a=blue, b missing
    3 March   a=red, b=blue   b=blue           a=red, b=blue

Only the events of the days that came, and of the day after each, are found anew.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import pairwise

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from pipetree_assets.engine.base import union
from pipetree_assets.engine.pyspark_private import nullable
from pipetree_assets.engine.sql_text import null
from pipetree_assets.merge.change_set import JudgedDay, MissingKeys
from pipetree_assets.merge.preparing.extracts import PreparedExtracts, PreparedSpan
from pipetree_assets.merge.schema.layout import Layout, new, new_values
from pipetree_assets.merge.sql.compare import same
from pipetree_assets.merge.sql.frames import among, flagged, join, totals
from pipetree_assets.merge.sql.work_columns import (
    DATA,
    DELETE,
    EXTRACT_DAY,
    IS_DATA,
    IS_DELETE,
    KIND,
    MISSING,
    QUARANTINED,
)
from pipetree_assets.merge.stored_rows import StoredRows
from pipetree_assets.merge.strategies.events.files import (
    IS_PINNED,
    SHAPE,
    EventFiles,
    Events,
    Shapes,
    batch_values,
    shape_of,
)
from pipetree_assets.partitions.choice import DayChoice
from pipetree_assets.partitions.days import day_number
from pipetree_assets.table.schema.row_hash import row_hash


@dataclass(frozen=True)
class DayEvents:
    # The days whose events were found anew or are withdrawn, and all the events that they now have.
    days: frozenset[date]
    events: Events
    # The keys whose events are not what they were; None if there is none.
    keys: DataFrame | None
    judged: tuple[JudgedDay, ...]


@dataclass(frozen=True)
class _HashedDays:
    """The rows of consecutive days."""

    days: list[date]
    # Has `EventFiles.columns`.
    frame: DataFrame
    # The same rows with a hash, `content`, in place of their values. The days are compared by these.
    digests: DataFrame


def find_events(files: EventFiles, batch: PreparedExtracts, choice: DayChoice) -> DayEvents:
    stored, layout, state, work = files.stored, files.stored.layout, files.stored.target.state, files.stored.work
    loaded = {date.fromisoformat(day) for day in [*state.extracts, *filter(None, [state.adopted_until])]}
    before = _days_before((loaded | choice.build.keys()) - choice.remove)
    was_before = _days_before(loaded)
    anew = {d for d, prior in before.items() if d in choice.build or prior in choice.build or prior != was_before[d]}
    days, shapes = frozenset(anew | choice.remove), list(state.event_shapes)
    # What is remembered for the days that are found anew. A run that only adds later days has no such events.
    known = files.read().where(is_among(days & loaded)) if state.event_files and days & loaded else None

    spans = [_hashed(stored, [*span.extracts], _rows_of(files, span, shapes)) for span in batch.spans if span.extracts]
    needed = {day for each in anew for day in (each, before[each]) if day} - choice.build.keys()
    spans += [_hashed(stored, [day], _rows_on(files, day)) for day in needed]
    ending, staged = {span.days[-1]: span for span in spans}, []
    for span in spans:
        if span.days[0] in anew:
            prior = before[span.days[0]]
            staged += work.stage(_compared(files, span, ending[prior] if prior else None, known))
    compared = work.read(staged, nullable(files.read([]).schema).add("is_lost", T.BooleanType()))
    events = compared.drop("is_lost")

    summary = [*new(layout.keys), EXTRACT_DAY]
    differing = compared.select(*summary, "is_lost")
    if known is not None:
        fresh = _without(layout, compared, known).select(*summary, "is_lost")
        superseded = _without(layout, known, events).selectExpr(*summary, "false as is_lost")
        differing = work.materialize(fresh, superseded)
    newly_lost = _lost_by_day(differing)
    keys = work.materialize(differing.select(*new(layout.keys)).distinct()) if newly_lost else None
    # A day is judged again only if it lacks a key that it did not lack before.
    lost = {number: count for number, count in newly_lost.items() if count}
    if lost and known is not None:
        lost = {number: count for number, count in _lost_by_day(compared).items() if number in lost}
    judged = _judged(stored, batch, compared, ending, {day: before[day] for day in sorted(anew)}, lost)
    return DayEvents(days, Events(events, shapes), keys, tuple(judged))


def latest(events: DataFrame, by: Sequence[str]) -> DataFrame:
    """Gives the last event for each value of these columns. Unlike a window, this sorts nothing."""
    last = totals(events, by, f"max({EXTRACT_DAY}) as last_day")
    last = last.selectExpr(*(f"{name} as last_{name}" for name in by), "last_day")
    is_last = same([*(f"last_{name}" for name in by), "last_day"], [*by, EXTRACT_DAY])
    return join(last, events, is_last, "inner").select(*events.columns)


def _lost_by_day(events: DataFrame) -> dict[int, int]:
    """Counts the lost keys of each day that has an event."""
    return {day: lost or 0 for day, lost in totals(events, [EXTRACT_DAY], "count_if(is_lost)").collect()}


def is_among(days: Collection[date]) -> str:
    return f"{EXTRACT_DAY} in ({', '.join(str(day_number(day)) for day in sorted(days))})"


def _days_before(days: Collection[date]) -> dict[date, date | None]:
    return {day: prior for prior, day in pairwise([None, *sorted(days)]) if day}


def _by_day(values: Mapping[date, int]) -> str:
    """SQL for the value of a row's day. Most days have the same one."""
    days = defaultdict(list)
    for day, value in values.items():
        days[value].append(day)
    *others, usual = sorted(days, key=lambda value: len(days[value]))
    cases = " ".join(f"when {is_among(days[value])} then {value}L" for value in others)
    return f"case {cases} else {usual}L end" if others else f"{usual}L"


def _rows_of(files: EventFiles, span: PreparedSpan, shapes: Shapes) -> DataFrame:
    """Gives the span's rows in the columns of events, and adds the shapes that are new to `shapes`."""
    layout, places = files.stored.layout, {}
    for day, extract in span.extracts.items():
        shape = shape_of([field for field in layout.written if field.name.lower() in extract.columns])
        if extract.rows and shape not in shapes:
            shapes.append(shape)
        places[day] = shapes.index(shape) if extract.rows else 0
    return files.as_events(span.frame, batch_values(layout) | {SHAPE: _by_day(places)})


def _rows_on(files: EventFiles, day: date) -> DataFrame:
    """Gives a loaded day's extract back, as `prepare` and the checks left it."""
    events = latest(files.read().where(f"{EXTRACT_DAY} <= {day_number(day)}"), new(files.stored.layout.keys))
    rows = files.as_events(events.where(f"{KIND} <> {MISSING}"), {EXTRACT_DAY: f"{day_number(day)}L"})
    return files.stored.work.materialize(rows)


def _content(layout: Layout) -> str:
    values = new_values([field for field in layout.fields if field not in layout.keys])
    return f"if({IS_DATA}, {row_hash([(SHAPE, T.LongType()), *values])}, 0L)"


def _hashed(stored: StoredRows, days: list[date], rows: DataFrame) -> _HashedDays:
    layout = stored.layout
    digests = rows.selectExpr(*new(layout.keys), KIND, f"{_content(layout)} as content", EXTRACT_DAY)
    return _HashedDays(days, rows, stored.work.materialize(digests))


def _compared(files: EventFiles, span: _HashedDays, prior: _HashedDays | None, known: DataFrame | None) -> DataFrame:
    """Gives the span's events, with `is_lost` for a missing key that the day before had. `prior` ends on that day."""
    layout, work = files.stored.layout, files.stored.work
    identity = [*new(layout.keys), EXTRACT_DAY]
    days = (prior.days[-1:] if prior else []) + span.days
    gaps = {day: (after - day).days for day, after in pairwise(days)} or {days[0]: 0}
    earlier = union([prior.digests, span.digests]) if prior else span.digests
    # Each row moves on to the next loaded day, where it meets that day's row of its key.
    earlier = earlier.where(
        f"{EXTRACT_DAY} >= {day_number(days[0])} and {EXTRACT_DAY} < {day_number(days[-1])}"
    ).selectExpr(
        *(f"{name} as was_{name}" for name in [*new(layout.keys), KIND, "content"]),
        f"{EXTRACT_DAY} + {_by_day(gaps)} as was_{EXTRACT_DAY}",
    )
    digests = _with_pins(layout, span.digests, known)
    pairs = join(earlier, digests, same([f"was_{name}" for name in identity], identity), "full")
    # Where missing keys stay, one is like a quarantined row: it says nothing about its key.
    kind = f"coalesce({KIND}, {QUARANTINED if layout.table.merge.delete_mode == 'ignore' else MISSING})"
    changes = pairs.where(
        f"was_{KIND} is null or was_{KIND} <> {kind} or was_content <> coalesce(content, 0L) or has_pin"
    ).selectExpr(
        *(f"if({KIND} is null, was_{name}, {name}) as changed_{name}" for name in identity),
        f"{kind} as changed_{KIND}",
        f"{kind} = {MISSING} and was_{KIND} <> {DELETE} as is_lost",
        "has_pin",
    )
    has_values = same([f"changed_{name}" for name in identity], identity)
    values = {f.new: f"if(changed_{KIND} = {DATA}, {f.new}, {null(f.type)})" for f in layout.fields}
    values |= {SHAPE: f"if(changed_{KIND} = {DATA}, {SHAPE}, 0L)", IS_PINNED: "has_pin"}
    values |= {name: f"changed_{name}" for name in [*identity, KIND]}
    return files.as_events(join(work.materialize(changes), span.frame, has_values, "left"), values, "is_lost")


def _with_pins(layout: Layout, rows: DataFrame, known: DataFrame | None) -> DataFrame:
    """Adds `has_pin`. A pinned event is no difference between its day and the last, and must stay an event even so."""
    if known is None or not layout.validity:
        return rows.selectExpr("*", "false as has_pin")
    return flagged(rows, known.where(IS_PINNED), [*new(layout.keys), EXTRACT_DAY], "has_pin")


def _without(layout: Layout, events: DataFrame, others: DataFrame) -> DataFrame:
    identity, content = [*new(layout.keys), EXTRACT_DAY, KIND, "content"], f"{_content(layout)} as content"
    return among(
        events.selectExpr("*", content), others.selectExpr("*", content), identity, layout.instants, "left_anti"
    )


def _judged(
    stored: StoredRows,
    batch: PreparedExtracts,
    compared: DataFrame,
    ending: Mapping[date, _HashedDays],
    before: Mapping[date, date | None],
    lost_on: Mapping[int, int],
) -> Iterator[JudgedDay]:
    extracts = {day: extract for span in batch.spans for day, extract in span.extracts.items()}
    lost = compared.where("is_lost")
    for day, prior in before.items():
        rows = extracts[day].rows if day in extracts else None
        if prior is None or day_number(day) not in lost_on:
            yield JudgedDay(day, rows)
            continue
        had = extracts[prior].keys if prior in extracts else ending[prior].frame.where(f"not {IS_DELETE}").count()
        keys = lost.where(is_among([day])).select(*new(stored.layout.keys))
        day_before = None if str(prior) == stored.target.state.adopted_until else prior
        yield JudgedDay(day, rows, MissingKeys(keys, lost_on[day_number(day)]), day_before, had)
