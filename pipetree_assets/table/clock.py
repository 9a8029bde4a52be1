"""Times as the integer `yyMMddHHmmssSSS`, in UTC."""

from datetime import UTC, datetime, timedelta

# The start of the year 2000.
EARLIEST = 101_000_000_000


def to_stamp(moment: datetime) -> int:
    return int(moment.astimezone(UTC).strftime("%y%m%d%H%M%S%f")[:-3])


def from_stamp(stamp: int) -> datetime:
    return datetime.strptime(f"{stamp:015d}", "%y%m%d%H%M%S%f").replace(tzinfo=UTC)


def is_ahead(stamp: int) -> bool:
    """By more than the clocks of two well-set machines differ."""
    return from_stamp(stamp) > datetime.now(UTC) + timedelta(minutes=1)


def now(after: int | None = None) -> int:
    """The present, or just past `after` if the clock has not got there."""
    moment = datetime.now(UTC)
    return to_stamp(max(moment, from_stamp(after) + timedelta(milliseconds=1)) if after else moment)
