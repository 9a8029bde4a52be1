"""Durations such as `10m`, and the `overlap` of an incremental source, which may also be a number."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

_SECONDS = {
    **dict.fromkeys(["ms"], 0.001),
    **dict.fromkeys(["s", "sec", "second", "seconds"], 1),
    **dict.fromkeys(["m", "min", "minute", "minutes"], 60),
    **dict.fromkeys(["h", "hour", "hours"], 3600),
    **dict.fromkeys(["d", "day", "days"], 86400),
    **dict.fromkeys(["w", "week", "weeks"], 7 * 86400),
}
_NUMBER = r"[0-9]{1,20}(?:\.[0-9]+)?"
_PART = rf"({_NUMBER}) *([a-z]+) *"


def parse_overlap(value: object) -> timedelta | int | float:
    """Parses a duration such as `10m` or `1h 30m`, or a number that is not negative. Raises `ValueError` otherwise."""
    text = f"{value:f}" if isinstance(value, float) and "e" in str(value) else str(value).strip()
    if re.fullmatch(_NUMBER, text):
        return value if isinstance(value, float) else float(text) if "." in text else int(text)
    parts = re.findall(_PART, text) if re.fullmatch(f"(?:{_PART})+", text) else []
    if parts and all(unit in _SECONDS for _, unit in parts):
        seconds = sum(float(amount) * _SECONDS[unit] for amount, unit in parts)
        if seconds <= 36500 * 86400:
            return timedelta(seconds=seconds)
    raise ValueError(
        f"`{value}` is neither a number from 0 up nor a duration of up to 100 years, such as `30s`, `10m`, `2h` or `1d`"
    )


def parse_duration(value: object) -> timedelta:
    with suppress(ValueError):
        if isinstance(parsed := parse_overlap(value), timedelta):
            return parsed
    raise ValueError(f"`{value}` is no duration of up to 100 years, such as `90m`, `26h` or `1d 12h`")


def parse_time(text: str) -> datetime | None:
    """Takes a time, in UTC unless it names a zone, or a duration for that long ago."""
    with suppress(ValueError):
        return datetime.now(UTC) - parse_duration(text)
    with suppress(ValueError, OverflowError):
        time = datetime.fromisoformat(text.strip())
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    return None


def duration_text(duration: timedelta) -> str:
    """Spells the duration in its two largest units."""
    hours, minutes = divmod(int(duration.total_seconds()) // 60, 60)
    return f"{hours // 24}d {hours % 24}h" if hours >= 24 else f"{hours}h {minutes}m"
