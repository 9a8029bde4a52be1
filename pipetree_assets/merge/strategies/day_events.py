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
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from itertools import pairwise

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from pipetree_assets.engine.base import union
from pipetree_assets.engine.pyspark_private import nullable
from pipetree_assets.engine.sql_text import null
from pipetree_assets.merge.change_set import JudgedDay, MissingKeys
from pipetree_assets.merge.preparing.prepare import Prepared
from pipetree_assets.merge.schema.layout import Layout, new, new_values
from pipetree_assets.merge.sql.compare import same
from pipetree_assets.merge.sql.frames import join, project, totals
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
from pipetree_assets.merge.strategies.day_event_files import SHAPE, event_columns, latest, remembered
from pipetree_assets.partitions.choice import DayChoice
from pipetree_assets.partitions.days import day_number
from pipetree_assets.table.row_hash import row_hash


@dataclass(frozen=True)
class DayEvents:
    # The days whose events were found anew or are withdrawn, and all the events that they now have.
    days: frozenset[date]
    frame: DataFrame
    # The keys whose events are not what they were; None if there is none.
    keys: DataFrame | None
    # The sets of columns that extracts came with. An event's `SHAPE` is a place in this list.
    shapes: list[list[str]]
    judged: tuple[JudgedDay, ...]


@dataclass(frozen=True)
class _Run:
    """The rows of consecutive days."""

    days: list[date]
    # Has `event_columns`.
    frame: DataFrame
    # The same rows with a hash, `content`, in place of their values. The days are compared by these.
    digests: DataFrame


def find_events(stored: StoredRows, batch: Prepared, choice: DayChoice) -> DayEvents:
    layout, state, work = stored.layout, stored.target.state, stored.work
    loaded = {date.fromisoformat(day) for day in [*state.extracts, *filter(None, [state.adopted_until])]}
    before = _days_before((loaded | choice.build.keys()) - choice.remove)
    was_before = _days_before(loaded)
    anew = {d for d, prior in before.items() if d in choice.build or prior in choice.build or prior != was_before[d]}
    shapes = list(state.event_shapes)
    runs = [_run(stored, list(part.extracts), _rows_of(part, layout, shapes)) for part in batch.parts if part.extracts]
    needed = {day for each in anew for day in (each, before[each]) if day} - choice.build.keys()
    runs += [_run(stored, [day], _rows_on(stored, day)) for day in needed]
    ending = {run.days[-1]: run for run in runs}

    files, empty = [], remembered(stored, files=[])
    for run in runs:
        if run.days[0] in anew:
            prior = before[run.days[0]]
            files += work.stage(_compared(stored, run, ending[prior] if prior else None))
    compared = work.read(files, nullable(empty.schema).add("is_lost", T.BooleanType()))
    events, days = compared.drop("is_lost"), frozenset(anew | choice.remove)
    fresh, stale = compared, None
    if state.event_files and days & loaded:
        known = remembered(stored).where(is_among(days & loaded))
        fresh, stale = (
            work.materialize(_without(layout, compared, known)),
            work.materialize(_without(layout, known, events)),
        )
    supersedes = stale is not None and stale.count() > 0
    counted = totals(fresh, [EXTRACT_DAY], "count_if(is_lost)").collect()
    differing = [rows.select(*new(layout.keys)) for rows in (fresh, stale) if rows is not None]
    keys = work.materialize(union(differing).distinct()) if counted or supersedes else None
    # A day is judged again only if it lacks a key that it did not lack before.
    losing = {number for number, lost in counted if lost}
    judged = _judged(stored, batch, compared, ending, {day: before[day] for day in sorted(anew)}, losing)
    return DayEvents(days, events, keys, shapes, tuple(judged))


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


def _rows_of(part: Prepared, layout: Layout, shapes: list[list[str]]) -> DataFrame:
    """Adds the part's sets of columns to `shapes`."""
    places = {}
    for day, extract in part.extracts.items():
        shape = sorted(field.name for field in layout.written if field.name.lower() in extract.columns)
        if extract.rows and shape not in shapes:
            shapes.append(shape)
        places[day] = shapes.index(shape) if extract.rows else 0
    values = (field.new if field.column else f"{null(field.type)} as {field.new}" for field in layout.fields)
    return project(part.frame, *values, KIND, f"{_by_day(places)} as {SHAPE}", EXTRACT_DAY)


def _rows_on(stored: StoredRows, day: date) -> DataFrame:
    """A loaded day's extract, as `prepare` and the checks left it."""
    layout, number = stored.layout, day_number(day)
    events = latest(remembered(stored).where(f"{EXTRACT_DAY} <= {number}"), new(layout.keys))
    values = (f"{number}L as {name}" if name == EXTRACT_DAY else name for name in event_columns(layout))
    return stored.work.materialize(project(events.where(f"{KIND} <> {MISSING}"), *values))


def _content(layout: Layout) -> str:
    values = new_values([field for field in layout.fields if field not in layout.keys])
    return f"if({IS_DATA}, {row_hash([(SHAPE, T.LongType()), *values])}, 0L)"


def _run(stored: StoredRows, days: list[date], rows: DataFrame) -> _Run:
    layout = stored.layout
    digests = project(rows, *new(layout.keys), KIND, f"{_content(layout)} as content", EXTRACT_DAY)
    return _Run(days, rows, stored.work.materialize(digests))


def _compared(stored: StoredRows, run: _Run, prior: _Run | None) -> DataFrame:
    """The run's events, with `is_lost` for a missing key that the day before had. `prior` ends on that day."""
    layout = stored.layout
    identity = [*new(layout.keys), EXTRACT_DAY]
    days = (prior.days[-1:] if prior else []) + run.days
    gaps = {day: (after - day).days for day, after in pairwise(days)} or {days[0]: 0}
    earlier = union([prior.digests, run.digests]) if prior else run.digests
    earlier = project(
        earlier.where(f"{EXTRACT_DAY} >= {day_number(days[0])} and {EXTRACT_DAY} < {day_number(days[-1])}"),
        *(f"{name} as was_{name}" for name in [*new(layout.keys), KIND, "content"]),
        f"{EXTRACT_DAY} + {_by_day(gaps)} as was_{EXTRACT_DAY}",
    )
    pairs = join(earlier, run.digests, same([f"was_{name}" for name in identity], identity), "full")
    # Where missing keys stay, one is like a quarantined row: it says nothing about its key.
    kind = f"coalesce({KIND}, {QUARANTINED if layout.table.merge.delete_mode == 'ignore' else MISSING})"
    changes = project(
        pairs.where(f"was_{KIND} is null or was_{KIND} <> {kind} or was_content <> coalesce(content, 0L)"),
        *(f"if({KIND} is null, was_{name}, {name}) as changed_{name}" for name in identity),
        f"{kind} as changed_{KIND}",
        f"{kind} = {MISSING} and was_{KIND} <> {DELETE} as is_lost",
    )
    has_values = same([f"changed_{name}" for name in identity], identity)
    values = {f.new: f"if(changed_{KIND} = {DATA}, {f.new}, {null(f.type)})" for f in layout.fields}
    values |= {SHAPE: f"if(changed_{KIND} = {DATA}, {SHAPE}, 0L)"} | {n: f"changed_{n}" for n in [*identity, KIND]}
    rows = join(stored.work.materialize(changes), run.frame, has_values, "left")
    return project(rows, *(f"{values[name]} as {name}" for name in event_columns(layout)), "is_lost")


def _without(layout: Layout, events: DataFrame, others: DataFrame) -> DataFrame:
    identity, content = [*new(layout.keys), EXTRACT_DAY, KIND, "content"], f"{_content(layout)} as content"
    others = project(project(others, "*", content), *(f"{name} as other_{name}" for name in identity))
    is_same = same(identity, [f"other_{name}" for name in identity], layout.instants)
    return join(project(events, "*", content), others, is_same, "left_anti").drop("content")


def _judged(
    stored: StoredRows,
    batch: Prepared,
    compared: DataFrame,
    ending: Mapping[date, _Run],
    before: Mapping[date, date | None],
    losing: Collection[int],
) -> Iterator[JudgedDay]:
    extracts = {day: extract for part in batch.parts for day, extract in part.extracts.items()}
    lost = compared.where("is_lost")
    lost_on = {row[0]: row[1] for row in totals(lost, [EXTRACT_DAY], "count(*)").collect()} if losing else {}
    for day, prior in before.items():
        rows = extracts[day].rows if day in extracts else None
        if prior is None or day_number(day) not in losing:
            yield JudgedDay(day, rows)
            continue
        had = extracts[prior].keys if prior in extracts else ending[prior].frame.where(f"not {IS_DELETE}").count()
        keys = lost.where(is_among([day])).select(*new(stored.layout.keys))
        day_before = None if str(prior) == stored.target.state.adopted_until else prior
        yield JudgedDay(day, rows, MissingKeys(keys, lost_on[day_number(day)]), day_before, had)
