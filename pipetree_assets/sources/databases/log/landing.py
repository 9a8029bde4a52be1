"""Sorts the log's messages into the files of the feeds.

A file has one row for each change, with the values as the server's text. A change of the key is two rows:

    UPDATE t SET id = 2 WHERE id = 1        change    id    body
                                            moved     1
                                            data      2     UNCHANGED
"""

from collections import defaultdict
from collections.abc import Callable
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pydantic import BaseModel

from pipetree_assets.config.column_names import own_column
from pipetree_assets.sources.databases.log import pgoutput
from pipetree_assets.sources.databases.log.pgoutput import UNCHANGED, ChangeMessages, LoggedColumn
from pipetree_assets.sources.databases.log.state import LogState, TableFeed

TIME, CHANGE = own_column("time"), own_column("change")
DATA, DELETED, MOVED = 0, 1, 2
_LEFT_OUT = -1
# What the messages that wait for their files may take in memory. Python adds about so much to each.
_WAITING_BYTES, _BYTES_PER_MESSAGE = 16 << 20, 64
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
                self._waiting += len(message) + _BYTES_PER_MESSAGE
                writer.change(self._state.time, message)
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
        self._messages: list[bytes] = []
        self._times: list[int] = []
        self._truncated_at: int | None = None
        self._has_gap = False

    def describe(self, columns: list[LoggedColumn]) -> None:
        if columns == self._columns:
            return
        self.flush()
        places = {column.name: place for place, column in enumerate(columns) if column.is_identity}
        self._key = [places[name] for name in self._feed.key] if places.keys() >= {*self._feed.key} else []
        self._columns = columns

    def change(self, time: int, message: bytes) -> None:
        if self._key:
            self._times.append(time)
            self._messages.append(message)
        elif not self._has_gap:
            self.flush()
            self._feed.count += 1
            self._has_gap = True

    def truncate(self, time: int) -> None:
        self.flush()
        self._truncated_at = time

    def flush(self) -> None:
        if not self._messages and self._truncated_at is None:
            return
        header = FileHeader(columns={}, key=self._feed.key, truncated_at=self._truncated_at)
        arrays = self._decoded(header) if self._messages else {TIME: pa.array([], pa.int64())}
        content = pa.BufferOutputStream()
        rows = pa.table(arrays, metadata={_HEADER: header.model_dump_json()})
        pq.write_table(rows, content, write_statistics=False, use_dictionary=False)
        self._feed.count += 1
        self._store(self._feed, content.getvalue().to_pybytes())
        self._messages, self._times, self._truncated_at, self._has_gap = [], [], None, False

    def _decoded(self, header: FileHeader) -> dict[str, pa.Array]:
        """Gives the file's columns, and fills its header in."""
        messages = ChangeMessages(self._messages, len(self._columns))
        updates = np.flatnonzero(messages.has_second)
        before = [values.take(updates) for values in messages.first]
        after = list(map(_with_old_values, messages.second, before))
        is_moved = reduce(pc.or_, (pc.not_equal(before[place], after[place]) for place in self._key))
        # The first rows and then the second ones, of which an update's old row stays only if the key has changed.
        owners = np.concatenate([np.arange(len(self._messages)), updates])
        changes = np.concatenate([np.where(messages.is_delete, DELETED, DATA), np.full(len(updates), DATA)])
        changes[updates] = np.where(is_moved.fill_null(False), MOVED, _LEFT_OUT)
        order = np.argsort(owners, kind="stable")
        order = order[changes[order] != _LEFT_OUT]
        header.has_moves = bool(is_moved.true_count)
        arrays = {TIME: pa.array(np.array(self._times)[owners[order]]), CHANGE: pa.array(changes[order], pa.int8())}
        # A delete has only the key, under every replica identity.
        of_key, of_others = pa.array(order), pa.array(order, mask=changes[order] != DATA)
        for place, column in enumerate(self._columns):
            if column.name not in self._feed.left_out:
                values = pa.concat_arrays([messages.first[place], after[place]])
                arrays[column.name] = values = values.take(of_key if place in self._key else of_others)
                header.columns[column.name] = column.type, column.modifier
                if pc.equal(values, UNCHANGED).true_count:
                    header.unchanged.add(column.name)
        return arrays


def _with_old_values(after: pa.Array, before: pa.Array) -> pa.Array:
    """The old row has an unchanged value if its column is part of the replica identity."""
    return pc.if_else(pc.equal(after, UNCHANGED), pc.coalesce(before, after), after)
