"""Works out why one commit changed a table, by comparing the inputs that it stored with those of the commit before.

A run that changes nothing makes no commit, so the two may differ in things that have proved harmless:

    Monday      commits                       logic a, orders at 1
    Tuesday     the logic is edited           no row changes, and nothing is committed
    Wednesday   commits                       logic b, orders at 2

The run log has Tuesday's run, which clears the edit. So Wednesday's cause is `orders` alone.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date
from functools import cache
from itertools import dropwhile

from pipetree_assets.graph.dependencies import Graph
from pipetree_assets.graph.walking import reachable
from pipetree_assets.table import clock
from pipetree_assets.table.state.inputs import Cause, Changed, Inputs, ParentInput
from pipetree_assets.table.state.model import State
from pipetree_assets.table.timeline import RecentRuns, Revision, RunRow, Timeline
from pipetree_assets.table.warehouse import Warehouse

_OF_PARENTS = (Changed.PARENT, Changed.IGNORED_PARENT)
_OF_LOGIC = (Changed.LOGIC, Changed.VARIABLE)


@dataclass(frozen=True)
class Reason:
    """A reason is either a sentence, or a parent with those of its revisions that led to the change."""

    text: str = ""
    parent: str = ""
    revisions: frozenset[Revision] = frozenset()


@dataclass
class _Difference:
    """Says where one cause applies."""

    # For a parent: the data versions that had been taken in before.
    taken: set[str] = field(default_factory=set)
    # For a parent that is read day by day: the days that it bore on.
    days: set[str] = field(default_factory=set)
    # Those of them that were built before. After a run of other days, they may be further behind than `taken`.
    stale_days: set[str] = field(default_factory=set)


class Causes:
    """Explains the changes of one table or view, and of all that it comes from."""

    def __init__(self, graph: Graph, warehouse: Warehouse, fqn: str) -> None:
        self._graph, self._tables = graph, graph.pipeline.tables
        self._upstream = sorted(reachable([fqn], graph.reads) & self._tables.keys())
        self.runs = RecentRuns(warehouse, (self._tables[name] for name in self._upstream))
        self.timeline = cache(lambda name: Timeline(warehouse.open(self._tables[name], starting_over=True)))
        self.reasons = cache(lambda name, revision: list(self._reasons(name, revision)))

    def row(self, fqn: str, revision: Revision) -> RunRow | None:
        """A run that was killed has no row in the run log, and nor has another program."""
        return self.runs.of(fqn, revision.at).get(revision.execution_id) if revision.execution_id else None

    def _reasons(self, fqn: str, revision: Revision) -> Iterator[Reason]:
        row = self.row(fqn, revision)
        if revision.execution_id is None:
            yield Reason(f"another program wrote it ({revision.operation or 'it did not say how'})")
        elif command := command_in(row) or _command_of(revision):
            yield Reason(command)
        elif states := self.timeline(fqn).states_around(revision):
            yield from self._of_run(fqn, revision, *states)
        elif revision.version == 0:
            yield Reason("it was built for the first time")
        else:
            yield Reason("the cause is no longer known: `maintain` or `erase` has removed the inputs of that time")

    def _of_run(self, fqn: str, revision: Revision, before: State, after: State) -> Iterator[Reason]:
        source = self._tables[fqn].source
        origin = f"the source `{source.object}` of `{source.system}`" if source else "its logic"
        if after.imported and after.imported != before.imported:
            yield Reason("`pipetree import`")
        elif not before.is_built:
            yield Reason(f"it was built for the first time, from {origin}")
        elif after.epoch != before.epoch:
            yield Reason(f"`--init` built it anew, from {origin}")
        elif after.identity != before.identity and after.inputs == before.inputs.in_doubt():
            yield Reason("`pipetree migrate`")
        elif not (before.inputs.logic and after.inputs.logic):
            yield Reason(f"it was loaded from {origin}; an import or an earlier release left no inputs to compare")
        else:
            reasons = list(self._of_inputs(fqn, revision, before, after))
            # Nothing identifies a server's batch, so it may always have brought the change.
            if source and (after.inputs.source is None or after.inputs.source != before.inputs.source):
                reasons.append(Reason(origin))
            if revision.before != before.data_version:
                reasons.append(Reason("it was loaded again after another program's write"))
            yield from reasons or [Reason(self._without_new_inputs(fqn, origin, before, after))]

    def _without_new_inputs(self, fqn: str, origin: str, before: State, after: State) -> str:
        if after.days.keys() != before.days.keys() or (self._tables[fqn].source and after.days):
            return f"days were added, removed or loaded again, from {origin}"
        if fqn in self._graph.logic and not self._graph.is_repeatable(fqn):
            return "no recorded input has changed, but its logic may also read the clock, outside data or itself"
        return f"no recorded input has changed; it was loaded again from {origin}"

    def _of_inputs(self, fqn: str, revision: Revision, before: State, after: State) -> Iterator[Reason]:
        harmless = None if after.days else self._run_without_change(fqn, revision, before)
        row = self.row(fqn, revision)
        is_declared_alike = harmless and row and row.get("declaration") == harmless["declaration"]
        for cause, difference in self._differences(fqn, before, after).items():
            if cause.what in _OF_PARENTS:
                yield from self._of_parent(fqn, revision, after.inputs, cause.name, difference, harmless)
            elif cause.what in (Changed.UNKNOWN, Changed.SOURCE) or (cause.what in _OF_LOGIC and is_declared_alike):
                continue
            elif cause.what is Changed.LOGIC:
                yield Reason(self._edit(fqn))
            else:
                yield Reason(str(cause))

    def _edit(self, fqn: str) -> str:
        if (logic := self._graph.logic.get(fqn)) is None:
            return "its settings in the pipeline file were edited"
        return "its logic or its settings were edited" + "".join(f", or the view {view}" for view in logic.views)

    def _differences(self, fqn: str, before: State, after: State) -> dict[Cause, _Difference]:
        """A run may build only some days, so the inputs of the days that changed count before the table's own."""
        by_day = self._graph.parents_by_day(fqn)
        of_table = dict(_compared(before.inputs, after.inputs))
        found: dict[Cause, _Difference] = {}
        for day in changed_days(before, after) or [""]:
            then, now = before.days.get(day), after.days.get(day)
            if then and now and then.inputs.logic:
                causes = _of_day(dict(_compared(then.inputs, now.inputs)), of_table, now.inputs)
            else:
                # The parents that have days bring or remove a day. A change in any other parent does not.
                follows_days = by_day and not (then and now)
                causes = {cause: taken for cause, taken in of_table.items() if cause.name in by_day or not follows_days}
            for cause, taken in causes.items():
                difference = found.setdefault(cause, _Difference())
                if cause.name in by_day and day:
                    difference.days.add(day)
                    difference.stale_days.update([day] if then and now else [])
                    taken = of_table.get(cause, "")
                difference.taken.update([taken] if taken else [])
        return found

    def _run_without_change(self, fqn: str, revision: Revision, before: State) -> RunRow | None:
        """Finds the last run since the commit before, which therefore changed nothing."""
        earlier = (each for each in self.timeline(fqn).revisions(until=revision.at) if each.version < revision.version)
        if (previous := next(earlier, None)) is None:
            return None
        return self.runs.last_without_change(fqn, range(before.version, revision.version), previous.at)

    def _of_parent(
        self, fqn: str, revision: Revision, inputs: Inputs, name: str, difference: _Difference, harmless: RunRow | None
    ) -> Iterator[Reason]:
        read = next(parent for parent in inputs.parents if parent.name == name)
        if (parent := self._todays_name(read)) is None:
            yield Reason(f"{name} changed, and has since been dropped or is no longer read")
            return
        timeline, lookback = self.timeline(parent), self._tables[fqn].lookback_days
        since = clock.from_stamp(harmless["started_at"]) if harmless else None
        awaited, unexplained, found = set(difference.taken), set(difference.stale_days), []
        # This goes back from the version that the run read to those that had been taken in before.
        for each in dropwhile(lambda each: not each.gave(read.data_version), timeline.revisions(since, revision.at)):
            awaited = {version for version in awaited if not each.gave(version)}
            if not (awaited or unexplained):
                break
            reached = _days_reached(timeline, each, difference.days if awaited else unexplained, lookback)
            found += [each] if reached or not difference.days else []
            awaited.discard(each.before or "")
            unexplained -= reached
            if not (awaited or unexplained):
                break
        else:
            if timeline.oldest_version > 0 and not (since and timeline.oldest_time < since):
                yield Reason(f"{parent} changed before {reach(timeline)}")
        if found:
            yield Reason(parent=parent, revisions=frozenset(found))

    def _todays_name(self, read: ParentInput) -> str | None:
        likely_first = sorted(self._upstream, key=lambda name: name != read.name)
        return next((name for name in likely_first if self.timeline(name).table.id == read.id), None)


def command_in(row: RunRow | None) -> str | None:
    """Says which command other than `run` a row of the run log is from, and what that did."""
    notes = (row["notes"] or []) if row and not row.get("declaration") else []
    first = next(iter(notes), "")
    if first.startswith("migrate: "):
        return "`pipetree migrate`: " + "; ".join(note.removeprefix("migrate: ") for note in notes)
    if first.startswith("erase: "):
        return "`pipetree erase`"
    if first.startswith(("rollback of run ", "import from ")):
        return "`pipetree {}` {}".format(*first.split(" ", 1))
    return "`pipetree drop`" if first == "dropped" else None


def _command_of(revision: Revision) -> str | None:
    return "`pipetree rollback`" if revision.is_rollback else "`pipetree erase`" if revision.is_erasure else None


def reach(timeline: Timeline) -> str:
    """Says where a log that has been cut short begins, and why."""
    remover = "erase" if timeline.starts_with_erasure else "maintain"
    return f"{timeline.oldest_time:%Y-%m-%d %H:%M:%S}; `{remover}` has removed its log up to then"


def changed_days(before: State, after: State) -> list[str]:
    versions = [{day: known.data_version for day, known in state.days.items()}.items() for state in (before, after)]
    return sorted({day for day, _ in versions[0] ^ versions[1]})


def _compared(then: Inputs, now: Inputs) -> Iterator[tuple[Cause, str]]:
    """Gives each cause, and for a parent the data version that had been taken in."""
    for cause in now.causes_since(then, [now.engine]):
        if cause.what in _OF_PARENTS:
            parent = next(parent for parent in now.parents if parent.name == cause.name)
            yield Cause(Changed.PARENT, cause.name), then.taken_from(parent.id, parent.name)[0]
        else:
            yield cause, ""


def _of_day(own: dict[Cause, str], of_table: dict[Cause, str], inputs: Inputs) -> dict[Cause, str]:
    """A day's inputs can't tell a variable from an edit, and those of a batch that was computed whole lack parents."""
    in_logic = {cause: "" for cause in of_table if cause.what in (*_OF_LOGIC, Changed.REBUILT_PARENT)}
    if in_logic and own.pop(Cause(Changed.LOGIC), None) is not None:
        own |= in_logic
    named = {parent.name for parent in inputs.parents}
    return own | {cause: taken for cause, taken in of_table.items() if taken and cause.name not in named}


def _days_reached(timeline: Timeline, revision: Revision, days: set[str], lookback: int) -> set[str]:
    """Gives those of a child's days that read a day which this revision of its parent changed. In doubt, all do."""
    states = timeline.states_around(revision) if days and revision.execution_id else None
    if not (states and (changed := changed_days(*states))):
        return set(days)
    ordinals = [date.fromisoformat(day).toordinal() for day in changed]
    lasts = {day: date.fromisoformat(day).toordinal() for day in days}
    return {day for day, last in lasts.items() if bisect_left(ordinals, last - lookback) < bisect_right(ordinals, last)}
