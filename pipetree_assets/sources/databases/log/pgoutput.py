"""Decodes the messages of `pgoutput`, protocol version 1, in which each value is text."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

BEGIN, RELATION, INSERT, UPDATE, DELETE, TRUNCATE = b"BRIUDT"
# Stands for a long value that an update left alone, and that the log therefore lacks. No text has this byte.
UNCHANGED = "\0"

_TEXT, _UNCHANGED, _NEW = b"tuN"
# The server counts from the year 2000.
_MICROSECONDS_BEFORE_2000 = 946_684_800_000_000
_number = struct.Struct(">I").unpack_from


class LoggedColumn(NamedTuple):
    name: str
    type: int
    modifier: int
    # A delete has only these columns.
    is_identity: bool


def begin(message: bytes) -> tuple[int, int]:
    """Returns where the transaction's commit starts in the log, and its time in microseconds since 1970."""
    position, time = struct.unpack_from(">Qq", message, 1)
    return position, time + _MICROSECONDS_BEFORE_2000


def relation_of(message: bytes) -> int:
    return _number(message, 1)[0]


def columns(message: bytes) -> list[LoggedColumn]:
    # The names of the schema and the table come first, and then the kind of replica identity.
    at = message.index(0, message.index(0, 5) + 1) + 2
    (count,), at, found = struct.unpack_from(">H", message, at), at + 2, []
    for _ in range(count):
        end = message.index(0, at + 1)
        kind, modifier = struct.unpack_from(">Ii", message, end + 1)
        found.append(LoggedColumn(message[at + 1 : end].decode(), kind, modifier, bool(message[at] & 1)))
        at = end + 9
    return found


def truncated(message: bytes) -> tuple[int, ...]:
    return struct.unpack_from(f">{_number(message, 1)[0]}I", message, 6)


class ChangeMessages:
    """Inserts, updates and deletes of one table. They are decoded together, a column at a time.

    Each message has a first row. That is the new one, unless the message is a delete, or an update whose old row the
    replica identity needs. Such an update has the new row second.
    """

    def __init__(self, messages: Sequence[bytes], width: int) -> None:
        # The padding lets a length be read after any byte.
        self._content, self._width = b"".join([*messages, bytes(4)]), width
        self._bytes = np.frombuffer(self._content, np.uint8)
        self._lengths = np.ndarray((len(self._content) - 3,), ">u4", self._content, strides=(1,))
        sizes = np.fromiter(map(len, messages), np.int64, len(messages))
        starts = np.cumsum(sizes) - sizes
        self.is_delete = self._bytes[starts] == DELETE
        self.has_second = (self._bytes[starts + 5] != _NEW) & ~self.is_delete
        self.first, ends = self._rows(starts + 6)
        self.second, _ = self._rows(ends[self.has_second] + 1)

    def _rows(self, starts: np.ndarray) -> tuple[list[pa.Array], np.ndarray]:
        """Gives the columns of the rows that start at these offsets, and where each row ends."""
        at, count, found = starts + 2, len(starts), []
        for _ in range(self._width):
            kinds = self._bytes[at]
            is_text = kinds == _TEXT
            begins = at + np.where(is_text, 5, 1)
            at = begins + np.where(is_text, self._lengths[at + 1], 0)
            # Seen as one array, the content has each value and then the gap up to the next.
            offsets = np.append(np.column_stack([begins, at]), len(self._content))
            buffers = [None, pa.py_buffer(offsets), pa.py_buffer(self._content)]
            pieces = pa.Array.from_buffers(pa.large_binary(), 2 * count, buffers)
            values = pieces.take(pa.array(np.arange(count) * 2, mask=~is_text)).cast(pa.string())
            found.append(pc.if_else(kinds == _UNCHANGED, UNCHANGED, values) if _UNCHANGED in kinds else values)
        return found, at
