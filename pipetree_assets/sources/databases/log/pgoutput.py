"""Decodes the messages of `pgoutput`, protocol version 1, in which each value is text."""

import struct
from typing import NamedTuple

BEGIN, RELATION, INSERT, UPDATE, DELETE, TRUNCATE = b"BRIUDT"
# Stands for a long value that an update left alone, and that the log therefore lacks. No text has this byte.
UNCHANGED = b"\0"

Row = list[bytes | None]

_TEXT, _NULL, _NEW = b"tnN"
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


def rows(message: bytes) -> tuple[Row | None, Row | None]:
    """Returns the row before and after a change. An update has the former only if the replica identity needs it."""
    first, at = _row(message, 6)
    if message[5] == _NEW:
        return None, first
    return first, _row(message, at + 1)[0] if at < len(message) else None


def _row(message: bytes, at: int) -> tuple[Row, int]:
    count, row = message[at] << 8 | message[at + 1], Row()
    at += 2
    for _ in range(count):
        kind = message[at]
        if kind == _TEXT:
            start = at + 5
            at = start + _number(message, at + 1)[0]
            row.append(message[start:at])
        else:
            row.append(None if kind == _NULL else UNCHANGED)
            at += 1
    return row, at
