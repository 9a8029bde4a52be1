"""Lists a table's changes since some time. Under each are its causes, and under a parent that parent's own."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from datetime import datetime

from pipetree_assets.commands.history.causes import Causes, Reason, changed_days, command_in, reach
from pipetree_assets.config.durations import parse_time
from pipetree_assets.config.model import Table
from pipetree_assets.errors import UsageError
from pipetree_assets.graph.dependencies import Graph
from pipetree_assets.report.digest import format_days, one_line, shorten
from pipetree_assets.table import clock
from pipetree_assets.table.timeline import Revision, RunRow
from pipetree_assets.table.warehouse import Warehouse

_TIME, _MAX_REASON = "%Y-%m-%d %H:%M:%S", 500
_COUNTS = {"inserted": "rows_inserted", "updated": "rows_updated", "deleted": "rows_deleted"}
_FORGOTTEN = "the cause is no longer known: `maintain`, `erase` or `drop` has removed the commit"
_STAMPS_BEGIN = clock.from_stamp(clock.EARLIEST)


def parse_since(text: str) -> datetime:
    if time := parse_time(text):
        return time
    raise UsageError(f"--since {text}: write a time in UTC, such as `2026-03-01 14:00`, or a duration, such as `2d`.")


def changes_since(graph: Graph, warehouse: Warehouse, table: Table, since: datetime) -> Iterator[str]:
    """A view has no commits, so it gives those of the tables behind it."""
    listing = _Listing(graph, Causes(graph, warehouse, table.fqn))
    if not table.is_view:
        yield from listing.of_table(table.fqn, since)
        return
    yield f"{table.fqn} is a view. It changes with the tables that it reads; edits of its own SQL are not recorded."
    for fqn in graph.reads[table.fqn]:
        yield from ["", *listing.of_table(fqn, since)]


class _Listing:
    def __init__(self, graph: Graph, causes: Causes) -> None:
        self._graph, self._causes = graph, causes

    def of_table(self, fqn: str, since: datetime) -> Iterator[str]:
        timeline = self._causes.timeline(fqn)
        revisions = list(timeline.revisions(since))
        forgotten = self._only_in_run_log(fqn, since, {revision.execution_id for revision in revisions})
        yield f"{fqn}: {len(revisions) + len(forgotten) or 'no'} change(s) since {since:{_TIME}} UTC"
        for revision in revisions:
            run = f"run {revision.execution_id}  " if revision.execution_id else ""
            yield from ["", f"{revision.at:{_TIME}}  {run}version {revision.version}  {self._counts(fqn, [revision])}"]
            yield from self._tree(fqn, revision)
        for row in forgotten:
            counts = _summed([row]) if row["rows_written"] else ""
            yield from [
                "",
                f"{clock.from_stamp(row['ended_at']):{_TIME}}  run {row['_execution_id']}  {counts}".strip(),
            ]
            yield f"  <- {_plain(command_in(row) or _FORGOTTEN)}"
        if not timeline.table.exists:
            yield from ["", "It is not built."]
        elif timeline.oldest_version > 0 and timeline.oldest_time >= since:
            yield from ["", f"Only the run log tells of changes before {reach(timeline)}."]

    def _only_in_run_log(self, fqn: str, since: datetime, listed: Collection[int | None]) -> list[RunRow]:
        """Gives the changes whose commits `maintain`, `erase` or `drop` has removed, newest first."""
        first, last = (clock.to_stamp(max(at, _STAMPS_BEGIN)) for at in (since, self._causes.timeline(fqn).oldest_time))
        rows = [
            row
            for run, row in self._causes.runs.of(fqn, since).items()
            if run not in listed and first <= row["ended_at"] <= last and (row["rows_written"] or command_in(row))
        ]
        return sorted(rows, key=lambda row: row["ended_at"], reverse=True)

    def _tree(self, fqn: str, revision: Revision) -> Iterator[str]:
        """A parent that is reached on several ways is explained once."""
        pending = [(1, fqn, reason) for reason in reversed(self._merged(fqn, [revision]))]
        explained = set[Reason]()
        while pending:
            depth, child, reason = pending.pop()
            line = self._parent_line(child, reason) if reason.parent else _plain(reason.text)
            yield f"{'  ' * depth}<- {line}" + " (see above)" * (reason in explained)
            if reason.parent and reason not in explained:
                explained.add(reason)
                below = self._merged(reason.parent, reason.revisions)
                pending += [(depth + 1, reason.parent, each) for each in reversed(below)]

    def _merged(self, fqn: str, revisions: Collection[Revision]) -> list[Reason]:
        """Gives the reasons of all these revisions, each once."""
        merged = defaultdict[tuple[str, str], set[Revision]](set)
        for revision in sorted(revisions, key=lambda revision: revision.version):
            for reason in self._causes.reasons(fqn, revision):
                merged[reason.text, reason.parent] |= reason.revisions
        return [Reason(text, parent, frozenset(found)) for (text, parent), found in merged.items()]

    def _parent_line(self, child: str, reason: Reason) -> str:
        first, *later = sorted(reason.revisions, key=lambda revision: revision.version)
        if later:
            when = f"{len(later) + 1} times from {first.at:{_TIME}} to {later[-1].at:{_TIME}}"
        else:
            when = f"in run {first.execution_id}" if first.execution_id else f"at {first.at:{_TIME}}"
        graph = self._graph
        read = graph.declared_parents[child]
        views = [name for name in read if name in graph.pipeline.views and reason.parent in graph.reads[name]]
        way = f" (through the view {', '.join(views)})" if views else ""
        return f"{reason.parent}{way} changed {when}: {self._counts(reason.parent, reason.revisions)}"

    def _counts(self, fqn: str, revisions: Collection[Revision]) -> str:
        """The run log counts the rows of a run. For any other commit, the Delta log gives the table's size."""
        timeline, rows, parts, days = self._causes.timeline(fqn), [], [], set[str]()
        for revision in sorted(revisions, key=lambda revision: revision.version):
            if not revision.is_rollback and (row := self._causes.row(fqn, revision)):
                rows.append(row)
            else:
                sizes = timeline.row_counts_around(revision)
                parts.append("{} -> {} row(s)".format(*sizes) if sizes else "rows not counted")
            if timeline.table.partition_by and revision.execution_id and (states := timeline.states_around(revision)):
                days.update(changed_days(*states))
        parts = [_summed(rows), *parts] if rows else parts
        parts += [format_days(list(days))] if days else []
        parts += dict.fromkeys(one_line(change) for row in rows for change in row["schema_changes"] or [])
        return "; ".join(parts)


def _summed(rows: Collection[RunRow]) -> str:
    return " ".join(f"{name}={sum(row.get(column) or 0 for row in rows)}" for name, column in _COUNTS.items())


def _plain(text: str) -> str:
    return shorten(one_line(text), _MAX_REASON)
