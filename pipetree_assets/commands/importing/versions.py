"""Turns the history's spans of time into a table's versions.

the history                   the table
red    [Mon, Tue)             red    [Mon, Tue)
blue   [Tue, Wed)             blue   [Tue, Wed)   deleted, as the next version starts later
green  [Fri, 9999-12-31)      green  [Fri, open)  current
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from pipetree_assets import merge
from pipetree_assets.commands.importing.roles import END, START, Roles
from pipetree_assets.commands.times import STAMP, TIMESTAMP, as_timestamp, from_stamp, from_timestamp, moment
from pipetree_assets.engine.sql_text import null
from pipetree_assets.merge.judging.refusals import Fault, Judge
from pipetree_assets.merge.rows.first_version import beginning_of_time
from pipetree_assets.merge.schema.layout import old
from pipetree_assets.merge.schema.types import loses
from pipetree_assets.merge.sql.compare import lower
from pipetree_assets.merge.sql.frames import with_values
from pipetree_assets.merge.sql.windows import Window, with_window_values
from pipetree_assets.merge.sql.work_columns import EVENT_TIME
from pipetree_assets.table.schema.conversion import TIMES, convert

# Any day of that year, since a time zone may have moved 31 December.
_OPEN_END = date(9999, 1, 1)
# A history in local time is ahead of UTC by less than this.
_AHEAD = timedelta(days=1)
# In microseconds: by how much the last moment of a version may come before the first of the next.
_STEPS = {86_400_000_000: "day", 1_000_000: "second", 1000: "millisecond", 1: "microsecond"}
# SQL Server's `datetime` ends a day at 23:59:59.997.
_STEPS[3000] = "step of 3 ms"


@dataclass(frozen=True)
class Dating:
    stored: merge.StoredRows
    roles: Roles
    # The types that the columns `START` and `END` came with.
    types: Mapping[str, T.DataType]
    open_end: date | None
    judge: Judge
    note: Callable[[str], None]

    @property
    def _validity(self) -> T.DataType:
        return self.stored.layout.validity or T.LongType()

    @property
    def _keeps_stamps(self) -> bool:
        return self.stored.target.table.merge.history == "arrival"

    @property
    def _is_in_time(self) -> bool:
        """Whether the versions are dated by times, and not by a counter or a text."""
        return self._keeps_stamps or isinstance(self._validity, TIMES)

    @property
    def _sequence(self) -> list[str]:
        """The slots by which the table orders its events, if it has any."""
        return old(self.stored.layout.sequence) if self.stored.target.is_feed else []

    @property
    def _is_backdated(self) -> str:
        """SQL for a first version whose start may be the beginning of time, and not its event's."""
        return "not has_earlier" if self.stored.target.table.merge.starts_at_beginning else "false"

    def versions(self, rows: DataFrame, count: int) -> DataFrame:
        """Sets `_valid_from`, `_valid_to`, `_is_current` and `_is_deleted`, and adds `starts`."""
        rows = rows.selectExpr("*", f"{self._read(START)} as starts", f"{self._read(END)} as given_end")
        rows = rows.selectExpr("*", f"if({self._is_open}, null, given_end) as ends")
        self.judge.refuse(rows, self._unreadable())
        keys, work = old(self.stored.layout.keys), self.stored.work
        each_key = Window(keys, ["starts", "ends asc nulls last", *self._sequence]).over
        neighbours = {
            "next_start": f"lead(starts) {each_key}",
            "has_earlier": f"lag(starts) {each_key} is not null",
            "earlier_end": f"lag(ends) {each_key}",
            **{f"earlier_{slot}": f"lag({slot}) {each_key}" for slot in self._sequence},
            "open_versions": f"sum(if(ends is null, 1, 0)) {Window(keys).over}",
        }
        rows = with_window_values(work, rows, count, keys, neighbours)
        self.judge.refuse(rows, self._impossible() + self._out_of_sequence())
        self._note_early_starts(rows)
        ends = self._exclusive_end(rows)
        if gaps := rows.where(f"next_start > {ends}").count():
            self.note(f"{gaps} version(s) end before their key's next one starts, so the key was deleted in between")
        start = self._as_stored("starts")
        if self._sequence:
            # The event must have its own time, for when a late one comes before it.
            own = EVENT_TIME if self.stored.target.table.merge.valid_from else self._sequence[0]
            is_beginning = f"{self._is_backdated} and {start} <= {beginning_of_time(self.stored.layout)}"
            start = f"if({is_beginning}, least({own}, {self._as_stored(ends)}), {start})"
        values = {
            "_valid_from": start,
            "_valid_to": self._as_stored(ends),
            "_is_current": "ends is null",
            "_is_deleted": f"ends is not null and coalesce(next_start > {ends}, true)",
        }
        # The audit values of a table of ours are taken as they are.
        return with_values(rows, {name: value for name, value in values.items() if name not in self.roles.special})

    def _read(self, column: str) -> str:
        kind = self.types[column]
        if self._is_in_time:
            is_stamp = kind == STAMP and self.roles.written_by == "pipetree"
            return from_stamp(column) if is_stamp else as_timestamp(column, kind)
        value, lost = convert(column, kind, self._validity), loses(column, kind, self._validity)
        return f"if({lost}, {null(self._validity)}, {value})" if lost else value

    @property
    def _is_open(self) -> str:
        is_open = f"{END} is null"
        if self.types[END] == T.StringType():
            is_open += f" or lower(trim({END})) in ('', 'infinity') or {END} like '9999-%'"
        if self._is_in_time:
            is_open += f" or given_end >= {moment(datetime.combine(self.open_end or _OPEN_END, time()))}"
        return f"coalesce({is_open}, false)"

    def _as_stored(self, value: str) -> str:
        return from_timestamp(value, self._validity) if self._is_in_time else value

    def _unreadable(self) -> list[Fault]:
        start, end = (f"`{self.roles.special[column]}`" for column in (START, END))
        what, remedy = f"{self._validity.simpleString()}, as the table's versions are dated", "Correct those rows"
        if self._is_in_time:
            what = "date or time"
            remedy = (
                "Write them as 2026-03-01 12:00:00, or for CSV give --option date_format=... or timestamp_format=..."
            )
        return [
            Fault(f"{START} is null", f"have no {start}", "Give each version a start"),
            Fault(f"{START} is not null and starts is null", f"have a {start} that is no {what}", remedy),
            Fault(f"ends is null and not {self._is_open}", f"have a {end} that is no {what}", remedy),
        ]

    def _impossible(self) -> list[Fault]:
        is_overlap = "(next_start is not null and coalesce(next_start < ends, true))"
        is_overlapped = "(has_earlier and coalesce(starts < earlier_end, true))"
        faults = [
            Fault("ends < starts", "end before they start"),
            Fault("ends is null and open_versions > 1", "are current versions of the same key", "Close all but one"),
            Fault(
                f"open_versions <= 1 and ({is_overlap} or {is_overlapped})",
                "overlap another version of their key",
                "Correct those rows, or add the column that tells them apart to business_key",
            ),
        ]
        if "_is_current" in self.roles.special:
            faults.append(Fault("_is_current <> (ends is null)", "have an `_is_current` that `_valid_to` contradicts"))
        soon, remedy = moment(datetime.now(UTC) + _AHEAD), "To keep such times, declare `history: sequence`"
        by_sequence = self.stored.target.is_feed
        if self._is_in_time and not (by_sequence and self.roles.written_by == "pipetree"):
            naming = "If that day stands for `still valid`, name it with --open-end"
            faults.append(Fault(f"next_start is null and ends > {soon}", "end in the future", naming))
        if not by_sequence:
            faults.append(Fault(f"starts > {soon}", "start in the future, which new versions would wait for", remedy))
        if self._keeps_stamps:
            faults.append(Fault("year(ends) < 2000", "end before 2000, which `yyMMddHHmmssSSS` can't express", remedy))
        if by_sequence and self._validity == T.DateType():
            is_cut = " or ".join(f"cast(cast({t} as date) as timestamp) <> {t}" for t in ("starts", "ends"))
            faults.append(Fault(is_cut, "have a time of day, and the table's sequence is a date"))
        return faults

    def _out_of_sequence(self) -> list[Fault]:
        """Under `history: sequence` a key's next event works all its versions out again, from their sequences."""
        if not (slots := self._sequence):
            return []
        first, remedy = self.stored.layout.sequence[0], "Correct those rows, or import with `history: arrival`"
        is_later = lower([f"earlier_{slot}" for slot in slots], slots)
        faults = [
            Fault(f"{first.old} is null", f"have no `{first.name}`", remedy),
            Fault(f"has_earlier and not {is_later}", "have no higher sequence than the version before them", remedy),
        ]
        if not self.stored.target.table.merge.valid_from:
            remedy += "; a first version may start earlier under `first_version: beginning_of_time`"
            own = convert(first.old, first.type, TIMESTAMP) if self._is_in_time else first.old
            differs = f"starts <> {own} and not ({self._is_backdated} and starts < {own})"
            faults.append(Fault(differs, f"do not start at their `{first.name}`, as this table's versions do", remedy))
        return faults

    def _note_early_starts(self, rows: DataFrame) -> None:
        if self._keeps_stamps and (early := rows.where("year(starts) < 2000").count()):
            self.note(f"LOSES dates: {early} version(s) start before 2000, and will start on 2000-01-01")

    def _exclusive_end(self, rows: DataFrame) -> str:
        """Some histories end a version on its last day, which would make each change a delete and a return."""
        if self.roles.written_by or not self._is_in_time:
            return "ends"
        ((step,),) = rows.selectExpr("min(unix_micros(next_start) - unix_micros(ends))").collect()
        if step not in _STEPS:
            return "ends"
        self.note(
            f"`{self.roles.special[END]}` is taken for a version's last {_STEPS[step]}, since none ends where the "
            f"next starts; `_valid_to` is one {_STEPS[step]} later"
        )
        return f"timestamp_micros(unix_micros(ends) + {step}L)"
