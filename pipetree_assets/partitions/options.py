"""The run options that choose a partitioned table's days."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from datetime import date
from enum import StrEnum
from typing import Any

from pipetree_assets.errors import UsageError, did_you_mean
from pipetree_assets.partitions.days import parse_day


class RunMode(StrEnum):
    AUTO = "auto"
    FULL = "full"
    INCREMENTAL = "incremental"
    RANGE = "range"
    FIRST = "first"
    LAST = "last"


_WINDOWED = (RunMode.INCREMENTAL, RunMode.FIRST, RunMode.LAST)


@dataclass(frozen=True)
class RunOptions:
    run_mode: RunMode = RunMode.AUTO
    partition_detection: bool = True
    start_date: date | None = None
    end_date: date | None = None
    window_days: int | None = None

    @property
    def detects_changes(self) -> bool:
        return self.partition_detection and self.run_mode in (RunMode.AUTO, RunMode.INCREMENTAL)

    @property
    def is_partial(self) -> bool:
        return self.run_mode in (RunMode.RANGE, RunMode.FIRST, RunMode.LAST)


def parse_run_options(given: Mapping[str, Any], *, init: bool = False) -> RunOptions:
    """They come from flags, JSON, Python or Dagster's run configuration. None and blank text mean not given."""
    names = [field.name for field in fields(RunOptions)]
    for name in given:
        if name not in names:
            raise UsageError(f"Unknown run option `{name}`.{did_you_mean(name, names)} Known: {', '.join(names)}.")
    text = {name: str(value).strip().lower() for name, value in given.items() if value is not None}
    text = {name: value for name, value in text.items() if value}
    mode = _mode(text.get("run_mode", "auto"))
    if init and mode not in (RunMode.AUTO, RunMode.FULL):
        raise UsageError(f"--init rebuilds whole tables, so it can't go with run_mode {mode}. Leave out one of them.")
    if text.get("partition_detection", "true") not in ("true", "false"):
        raise UsageError(f"partition_detection is true or false, not `{given['partition_detection']}`.")
    options = RunOptions(
        RunMode.FULL if init else mode,
        text.get("partition_detection") != "false",
        _date("start_date", text),
        _date("end_date", text),
        _window(text.get("window_days")),
    )
    _check_fit(options)
    return options


def _mode(text: str) -> RunMode:
    if text not in list(RunMode):
        raise UsageError(f"Unknown run_mode `{text}`.{did_you_mean(text, RunMode)} Known: {', '.join(RunMode)}.")
    return RunMode(text)


def _date(name: str, text: Mapping[str, str]) -> date | None:
    day = parse_day(text[name]) if name in text else None
    if name in text and day is None:
        raise UsageError(f"{name} `{text[name]}` is not a date. Write it as 2026-03-01 or 20260301.")
    return day


def _window(text: str | None) -> int | None:
    if text is not None and not (text.isdecimal() and len(text) < 10 and int(text) > 0):
        raise UsageError(f"window_days is a whole number from 1 up, not `{text}`.")
    return int(text) if text else None


def _check_fit(options: RunOptions) -> None:
    mode, start, end = options.run_mode, options.start_date, options.end_date
    if mode is RunMode.RANGE:
        if not (start and end):
            raise UsageError("run_mode range needs both start_date and end_date.")
        if start > end:
            raise UsageError(f"start_date {start} is after end_date {end}. Swap them.")
    elif start or end:
        raise UsageError(f"run_mode {mode} can't use start_date or end_date. Use run_mode range, or leave them out.")
    if mode in (RunMode.FIRST, RunMode.LAST) and not options.window_days:
        raise UsageError(f"run_mode {mode} needs window_days.")
    if options.window_days and mode not in _WINDOWED:
        raise UsageError(f"run_mode {mode} can't use window_days. It is for {', '.join(_WINDOWED)}.")
