"""Where published states are kept. As with any table, a commit of the run log names a state file that never changes."""

import secrets
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

from pipetree_assets.errors import MissingFileError, WarehouseError
from pipetree_assets.storage import Location
from pipetree_assets.table import clock
from pipetree_assets.table.log.our_keys import PUBLISHED
from pipetree_assets.table.published.model import RANDOM_DIGITS, PublishedState, TableVersion
from pipetree_assets.table.snapshot import RUN_LOG, Snapshot
from pipetree_assets.table.transaction import Transaction
from pipetree_assets.table.warehouse import Warehouse

_ADVICE = "Restore it from a backup. Or write {} into the file and run all tables, which gives up the pins."


def published_state(warehouse: Warehouse, run_log: Snapshot | None = None) -> PublishedState:
    """Reads the present state. A warehouse in which this release has never run has its tables' latest versions."""
    return stored_present_state(warehouse, run_log) or _latest_versions(warehouse)


def stored_present_state(warehouse: Warehouse, run_log: Snapshot | None = None) -> PublishedState | None:
    run_log = run_log or warehouse.open(RUN_LOG)
    number = run_log.log.transaction(PUBLISHED) or 0
    if state := stored_state(warehouse, number):
        return state
    if run_log.has_moved():
        # Since the log was read, `maintain` has cleared this state away.
        return stored_present_state(warehouse)
    if number:
        raise MissingFileError(f"The published state, {_file(warehouse, number)}, is missing. {_ADVICE}")
    return None


def stored_state(warehouse: Warehouse, number: int) -> PublishedState | None:
    """Gives None for a state that `maintain` has cleared away."""
    file = _file(warehouse, number)
    try:
        return PublishedState.of(number, file.read_bytes())
    except FileNotFoundError:
        return None
    except (ValueError, KeyError, TypeError):
        raise WarehouseError(f"The published state, {file}, is damaged. {_ADVICE}") from None


def stored_numbers(warehouse: Warehouse) -> list[int]:
    """Lists the state files, oldest first. One that a killed process left was never published."""
    names = (file.path.removesuffix(".json") for file in warehouse.published_folder.children()[1])
    return sorted(int(name) for name in names if name.isdecimal())


def keep_first_state(warehouse: Warehouse) -> None:
    """Call this before a table is written. If nothing was ever published, it stores the latest versions as state 0."""
    first = _file(warehouse, 0)
    if not first.info() and warehouse.open(RUN_LOG).log.transaction(PUBLISHED) is None:
        with suppress(FileExistsError):
            first.create(_latest_versions(warehouse).to_json())


def first_state_time(warehouse: Warehouse) -> datetime:
    """Gives the time from which state 0 is known to have held."""
    file = _file(warehouse, 0).info()
    return datetime.fromtimestamp(file.modified, UTC) if file else datetime.now(UTC)


def add_state(
    warehouse: Warehouse, transaction: Transaction, before: PublishedState, after: PublishedState, run: int | None
) -> PublishedState:
    """Lets a commit of the run log move the state. Gives `after` with its number."""
    last = before.number // 10**RANDOM_DIGITS
    # A clock that was once far ahead must not date all later states.
    stamp = clock.now(after=last if last and not clock.is_ahead(last) else None)
    number = stamp * 10**RANDOM_DIGITS + secrets.randbelow(10**RANDOM_DIGITS)
    after = replace(after, number=number, previous=before.number, execution_id=run)
    transaction.name_file(PUBLISHED, number, _file(warehouse, number), after.to_json())
    return after


def _latest_versions(warehouse: Warehouse) -> PublishedState:
    tables = {}
    for fqn in warehouse.tables():
        # A table that can't be opened reports that when it is run or read.
        with suppress(WarehouseError):
            if (table := warehouse.open(fqn, starting_over=True)).exists:
                tables[fqn] = TableVersion.of(table)
    return PublishedState(tables)


def _file(warehouse: Warehouse, number: int) -> Location:
    return warehouse.published_folder / f"{number}.json"
