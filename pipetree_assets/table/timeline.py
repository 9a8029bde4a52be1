"""A table's past, newest first: the commits that changed it, their states, and its rows in the run log.

Everything is read only when it is asked for, so looking back one day costs one day's commits.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count
from typing import Any

from pipetree_assets.config.model import Table
from pipetree_assets.errors import WarehouseError
from pipetree_assets.results import RETRIED, SUCCEEDED
from pipetree_assets.table.files.parquet_files import live_batches, opened
from pipetree_assets.table.log.data_files import add_actions
from pipetree_assets.table.log.deleted_rows import deleted_positions
from pipetree_assets.table.log.our_keys import DATA_VERSIONS, ERASE, EXECUTION_ID, OPTIMIZE, RESTORED_VERSION, STATE
from pipetree_assets.table.snapshot import RUN_LOG, Snapshot
from pipetree_assets.table.state.migrations import read_state
from pipetree_assets.table.state.model import State
from pipetree_assets.table.warehouse import Warehouse

RunRow = dict[str, Any]


@dataclass(frozen=True)
class Revision:
    """A revision is a commit that changed the table's rows or columns."""

    version: int
    at: datetime
    operation: str
    # None for another program's commit.
    execution_id: int | None
    # The table's data versions. Format 1 and other programs record none.
    before: str | None
    after: str | None
    is_rollback: bool

    @property
    def is_erasure(self) -> bool:
        return self.execution_id is not None and self.operation == ERASE

    def gave(self, data_version: str) -> bool:
        """Another program's write puts its version behind our last data version."""
        return data_version == self.after or data_version.endswith(f"+{self.version}")


class Timeline:
    def __init__(self, table: Snapshot) -> None:
        self.table = table
        # The oldest log entry that has been read so far: its version, its time, and whether an erasure made it.
        self.oldest_version = table.version + 1
        self.oldest_time = datetime.now(UTC)
        self.starts_with_erasure = False
        self._unread = table.log.history()
        self._revisions: list[Revision] = []

    def revisions(self, since: datetime | None = None, until: datetime | None = None) -> Iterator[Revision]:
        """Gives those between the two times, newest first, as far as the log reaches."""
        first = bisect_left(self._revisions, True, key=lambda revision: revision.at <= until) if until else 0
        for place in count(first):
            while place == len(self._revisions):
                if (since and self.oldest_time < since) or not self._read_entry():
                    return
            if since and self._revisions[place].at < since:
                return
            if until is None or self._revisions[place].at <= until:
                yield self._revisions[place]

    def states_around(self, revision: Revision) -> tuple[State, State] | None:
        """Gives the states before and after one of our commits, or None if either has been deleted."""
        before, after = self._state_at(revision.version - 1), self._state_at(revision.version)
        return (before, after) if before and after else None

    def row_counts_around(self, revision: Revision) -> tuple[int, int] | None:
        try:
            before = self.table.at(revision.version - 1).row_count if revision.version else 0
            after = self.table.at(revision.version).row_count
        except WarehouseError:
            return None
        return None if before is None or after is None else (before, after)

    def _read_entry(self) -> bool:
        if (entry := next(self._unread, None)) is None:
            return False
        version, info = entry
        # A writer need not give a time. Its commit is then no later than the one after it.
        at = datetime.fromtimestamp(info["timestamp"] / 1000, UTC) if info.get("timestamp") else self.oldest_time
        operation, (before, after) = str(info.get("operation", "")), info.get(DATA_VERSIONS) or (None, None)
        self.oldest_version, self.oldest_time, self.starts_with_erasure = version, at, operation == ERASE
        if before != after or (after is None and operation != OPTIMIZE and self.table.log.changes_rows(version)):
            run = info.get(EXECUTION_ID)
            self._revisions.append(Revision(version, at, operation, run, before, after, RESTORED_VERSION in info))
        return True

    def _state_at(self, version: int) -> State | None:
        log = self.table.log
        for earlier in range(version, -1, -1):
            if (info := log.commit_info(earlier)) is None:
                # After an erasure or an expiry, only a checkpoint may name the state.
                return self._state_by_checkpoint(version)
            if STATE in info:
                try:
                    return read_state(self.table.state_folder / f"{info[STATE]}.json", log)
                except (FileNotFoundError, ValueError, KeyError, TypeError):
                    return None
            if EXECUTION_ID in info:
                # Format 1 named the state only in a transaction.
                return self._state_by_checkpoint(version)
        return State()

    def _state_by_checkpoint(self, version: int) -> State | None:
        try:
            earlier = self.table.at(version)
        except WarehouseError:
            return None
        return earlier.stored_state if earlier.has_state else None


class RecentRuns:
    """Holds some tables' successful rows of the run log.

    The run log has no statistics to prune by, but a row is never in a file that was written before the row's run.
    """

    def __init__(self, warehouse: Warehouse, tables: Iterable[Table]) -> None:
        self._names = {name: table.fqn for table in tables for name in (table.renamed_from, table.fqn) if name}
        self._rows = defaultdict[str, dict[int, RunRow]](dict)
        # For each table and version, the last whole run that found it so and left it so.
        self._without_change: dict[tuple[str, int], RunRow] = {}
        log = warehouse.open(RUN_LOG).log
        actions = add_actions(log.delta).select(["path", "modification_time"]).to_pylist() if log.delta else []
        written = {each["path"]: datetime.fromtimestamp(each["modification_time"] / 1000, UTC) for each in actions}
        self._unread = sorted(((written[file.path], file) for file in log.files), key=lambda pair: pair[0])

    def of(self, fqn: str, since: datetime) -> dict[int, RunRow]:
        """Gives the table's rows by execution id: at least those of the runs that ended since that time."""
        while self._read_earlier(since):
            pass
        return self._rows[fqn]

    def last_without_change(self, fqn: str, versions: range, since: datetime) -> RunRow | None:
        """Finds the last run since that time which left the table at one of these versions, without a commit."""
        while True:
            found = [row for version in versions if (row := self._without_change.get((fqn, version)))]
            if found or not self._read_earlier(since):
                return found[-1] if found else None

    def _read_earlier(self, since: datetime) -> bool:
        """Reads the newest file that is still unread, if it was written since that time."""
        if not self._unread or self._unread[-1][0] < since:
            return False
        _, file = self._unread.pop()
        with opened(file.location) as parquet:
            for batch in live_batches(parquet, deleted_positions(file)):
                places = [place for place, name in enumerate(batch["table_fqn"].to_pylist()) if name in self._names]
                for row in batch.take(places).to_pylist() if places else ():
                    if row["status"] in (SUCCEEDED, RETRIED):
                        self._add(self._names[row["table_fqn"]], row)
        return True

    def _add(self, fqn: str, row: RunRow) -> None:
        self._rows[fqn][row["_execution_id"]] = row
        # A command, and a run of only some days, have no `declaration`.
        if row.get("declaration") and row["version_before"] == row["version_after"]:
            known = self._without_change.get(place := (fqn, row["version_after"]), row)
            self._without_change[place] = max(known, row, key=lambda each: each["started_at"])
