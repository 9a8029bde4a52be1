"""Sorts the log's messages into the files of the feeds.

A file has one row for each change, with the values as the server's text. A change of the key is two rows:

    UPDATE t SET id = 2 WHERE id = 1        change    id    body
                                            moved     1
                                            data      2     UNCHANGED
"""

from collections import defaultdict
from collections.abc import Callable

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

from pipetree_assets.config.column_names import own_column
from pipetree_assets.sources.databases.log import pgoutput
from pipetree_assets.sources.databases.log.pgoutput import UNCHANGED, LoggedColumn, Row
from pipetree_assets.sources.databases.log.state import LogState, TableFeed

TIME, CHANGE = own_column("time"), own_column("change")
DATA, DELETED, MOVED = 0, 1, 2
# What the rows that wait for their files may take in memory. Python adds about so much to each value.
_WAITING_BYTES, _BYTES_PER_VALUE = 64 << 20, 48
_HEADER = b"pipetree.header"


class FileHeader(BaseModel):
    """What a feed's file says about its rows, so that a reader can plan before it reads them."""

    # The oid and the modifier of each column's type.
    columns: dict[str, tuple[int, int]]
    key: list[str]
    # The time of a commit that emptied the table just before these rows.
    truncated_at: int | None = None
    # The columns in which some row has `UNCHANGED`.
    unchanged: set[str] = set()
    has_moves: bool = False

    @staticmethod
    def of(file: pq.ParquetFile) -> "FileHeader":
        return FileHeader.model_validate_json(file.metadata.metadata[_HEADER])


class Landing:
    """Takes the messages in their order, and moves the state on. It is for the caller to save that."""

    def __init__(self, state: LogState, until: int, store: Callable[[TableFeed, bytes], None]) -> None:
        """Commits from the position `until` on are left for later. `store` writes the file of the feed's `count`."""
        self._state, self._until = state, until
        self._writers = defaultdict[int, list[_FeedWriter]](list)
        for feed in state.feeds:
            self._writers[feed.relation].append(_FeedWriter(feed, store))
        self._is_wanted, self._waiting = False, 0

    def take(self, message: bytes) -> None:
        kind = message[0]
        if kind == pgoutput.BEGIN:
            self._begin(*pgoutput.begin(message))
        elif kind == pgoutput.RELATION:
            for writer in self._writers[pgoutput.relation_of(message)]:
                writer.describe(pgoutput.columns(message))
        elif not self._is_wanted:
            return
        elif kind in (pgoutput.INSERT, pgoutput.UPDATE, pgoutput.DELETE):
            for writer in self._writers[pgoutput.relation_of(message)]:
                self._waiting += len(message) + writer.bytes_per_row
                writer.change(self._state.time, *pgoutput.rows(message))
            if self._waiting > _WAITING_BYTES:
                self.flush()
        elif kind == pgoutput.TRUNCATE:
            for relation in pgoutput.truncated(message):
                for writer in self._writers[relation]:
                    writer.truncate(self._state.time)

    def flush(self) -> None:
        for writers in self._writers.values():
            for writer in writers:
                writer.flush()
        self._waiting = 0

    def _begin(self, position: int, time: int) -> None:
        state = self._state
        self._is_wanted = (state.position or 0) <= position < self._until
        if self._is_wanted:
            # Times that rise with the log give each commit its own, and put every table's versions in one order.
            state.time, state.last_commit = max(time, state.time + 1), (position, time)


class _FeedWriter:
    def __init__(self, feed: TableFeed, store: Callable[[TableFeed, bytes], None]) -> None:
        self._feed, self._store = feed, store
        self._columns: list[LoggedColumn] = []
        # The places of the key's columns. There are none if the log does not identify rows by them.
        self._key: list[int] = []
        self._rows: list[Row] = []
        self._times: list[int] = []
        self._changes: list[int] = []
        self._truncated_at: int | None = None
        self._has_gap, self.bytes_per_row = False, 0

    def describe(self, columns: list[LoggedColumn]) -> None:
        if columns == self._columns:
            return
        self.flush()
        places = {column.name: place for place, column in enumerate(columns) if column.is_identity}
        self._key = [places[name] for name in self._feed.key] if places.keys() >= {*self._feed.key} else []
        self._columns, self.bytes_per_row = columns, _BYTES_PER_VALUE * (len(columns) + 2)

    def change(self, time: int, before: Row | None, after: Row | None) -> None:
        if not self._key:
            self._feed.count += not self._has_gap
            self._has_gap = True
            return
        if before and after:
            if UNCHANGED in after:
                after = [old if new is UNCHANGED and old else new for old, new in zip(before, after, strict=True)]
            if any(before[place] != after[place] for place in self._key):
                self._add(time, MOVED, self._key_of(before))
        if after:
            self._add(time, DATA, after)
        elif before:
            self._add(time, DELETED, self._key_of(before))

    def truncate(self, time: int) -> None:
        self.flush()
        self._truncated_at = time

    def flush(self) -> None:
        if not self._rows and self._truncated_at is None:
            return
        header = FileHeader(columns={}, key=self._feed.key, truncated_at=self._truncated_at)
        header.has_moves = MOVED in self._changes
        arrays = {TIME: pa.array(self._times, pa.int64()), CHANGE: pa.array(self._changes, pa.int8())}
        for column, values in zip(self._columns, zip(*self._rows, strict=True), strict=False):
            if column.name not in self._feed.left_out:
                arrays[column.name] = pa.array(values, pa.string())
                header.columns[column.name] = column.type, column.modifier
                header.unchanged |= {column.name} if UNCHANGED in values else set()
        content = pa.BufferOutputStream()
        rows = pa.table(arrays, metadata={_HEADER: header.model_dump_json()})
        pq.write_table(rows, content, write_statistics=False, use_dictionary=False)
        self._feed.count += 1
        self._store(self._feed, content.getvalue().to_pybytes())
        self._rows, self._times, self._changes, self._truncated_at, self._has_gap = [], [], [], None, False

    def _add(self, time: int, change: int, row: Row) -> None:
        self._times.append(time)
        self._changes.append(change)
        self._rows.append(row)

    def _key_of(self, row: Row) -> Row:
        """A delete is the same under every replica identity."""
        return [value if place in self._key else None for place, value in enumerate(row)]
