"""Finds the state that was published at a time, that a run left, or that a pin keeps."""

import re
from bisect import bisect_right
from datetime import UTC, date, datetime, time, timedelta

from pipetree_assets.config.durations import parse_time
from pipetree_assets.errors import UsageError, WarehouseError, did_you_mean
from pipetree_assets.table.published.model import PublishedState, time_of
from pipetree_assets.table.published.store import first_state_time, published_state, stored_numbers, stored_state
from pipetree_assets.table.run_log import state_after_run
from pipetree_assets.table.warehouse import Warehouse

# A pin's name, a run's id, or a time. A day stands for its end.
AsOf = str | int | date | datetime
PIN_NAME = re.compile(r"[^\W\d_][\w.-]{0,99}")
PIN_ADVICE = "To keep a state for longer than `maintain --retain-days`, pin it beforehand: `pipetree pin NAME`."
# Digits that are fewer spell a day.
_RUN_ID = re.compile(r"[0-9]{12,15}")
_CLOCKS_DIFFER_BY = timedelta(minutes=5)


def state_as_of(warehouse: Warehouse, as_of: AsOf) -> PublishedState:
    text = as_of.isoformat() if isinstance(as_of, date) else str(as_of).strip()
    if PIN_NAME.fullmatch(text):
        return pinned_state(warehouse, published_state(warehouse), text)
    if _RUN_ID.fullmatch(text):
        return _after_run(warehouse, int(text))
    try:
        start, moment = (datetime.combine(date.fromisoformat(text), hour, UTC) for hour in (time.min, time.max))
    except ValueError:
        if (parsed := parse_time(text)) is None:
            raise UsageError(
                f"`{text}` is no pin, run id or time. Write a time in UTC, such as `2026-03-01 14:00`, a day for its "
                "end, or `2d` for two days ago."
            ) from None
        start = moment = parsed
    if start > (now := datetime.now(UTC)) + _CLOCKS_DIFFER_BY:
        raise UsageError(f"`{text}` is in the future: it is now {now:%Y-%m-%d %H:%M} UTC. Give an earlier time.")
    return _at_time(warehouse, moment)


def pinned_state(warehouse: Warehouse, present: PublishedState, name: str) -> PublishedState:
    if name not in present.pins:
        raise UsageError(
            f"There is no pin `{name}`.{did_you_mean(name, present.pins) or ' `pipetree pin` lists them.'}"
        )
    if state := stored_state(warehouse, present.pins[name]):
        return state
    raise WarehouseError(
        f"The pin `{name}` has lost its file, {warehouse.published_folder}/{present.pins[name]}.json. Restore it from "
        f"a backup, or run `pipetree pin {name} --remove`."
    )


def number_at(warehouse: Warehouse, numbers: list[int], moment: datetime) -> int | None:
    """Gives the number of the state that was published then, or None if it is the present one.

    A file may be a killed process's. But it too names the state that was published when it was written.
    """
    numbered = [number for number in numbers if number]
    later = (stored_state(warehouse, number) for number in numbered[bisect_right(numbered, moment, key=time_of) :])
    return next((state.previous for state in later if state), None)


def _at_time(warehouse: Warehouse, moment: datetime) -> PublishedState:
    # Read first, so that it is no newer than the listing.
    present = published_state(warehouse)
    number = number_at(warehouse, stored_numbers(warehouse), moment)
    state = present if number is None else stored_state(warehouse, number)
    when = f"{moment:%Y-%m-%d %H:%M:%S} UTC"
    if state is None:
        raise WarehouseError(f"`maintain` has cleared away what was published at {when}. {PIN_ADVICE}")
    if not state.number and (not state.tables or moment < first_state_time(warehouse)):
        raise WarehouseError(
            f"Nothing had been published by {when}. For one table's earlier commits, write `TABLE VERSION AS OF N`."
        )
    return state


def _after_run(warehouse: Warehouse, execution_id: int) -> PublishedState:
    if (number := state_after_run(warehouse, execution_id)) is None:
        raise WarehouseError(
            f"Run {execution_id} left no published state: it is not in _meta.pipeline_run_log, or is an earlier "
            "release's."
        )
    if state := stored_state(warehouse, number):
        return state
    raise WarehouseError(f"`maintain` has cleared away the state that run {execution_id} left. {PIN_ADVICE}")
