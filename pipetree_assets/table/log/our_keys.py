"""Finds a table's state and high-water mark, even when its log no longer names them.

Both are `txn` actions. With `delta.setTransactionRetentionDuration` set, another program's checkpoint drops those of an
idle table.
"""

import json
from contextlib import suppress

from pipetree_assets.errors import WarehouseError
from pipetree_assets.storage import Location
from pipetree_assets.table.log.delta_log import DeltaLog

STATE = "pipetree.state"
# It is in the log so that it outlives a rollback and a lost state file.
HIGH_WATER_MARK = "pipetree.surrogate_mark"


def search_entries(log: DeltaLog, name: str) -> tuple[int | None, int]:
    """Gives the newest value of this `txn` in the log's entries, and the first version at which the search ended."""
    for version in range(log.version, -1, -1):
        if (transactions := log.actions(version, "txn")) is None:
            return None, version
        for transaction in transactions:
            if transaction["appId"] == name:
                return transaction["version"], version
    return None, -1


def state_number(log: DeltaLog, state_folder: Location) -> int | None:
    number = log.transaction(STATE)
    return _lost_state_number(log, state_folder) if number is None and log.delta else number


def _lost_state_number(log: DeltaLog, state_folder: Location) -> int | None:
    """If our last entry has expired too, the state is the one that was written for the latest expired version."""
    number, last_expired = search_entries(log, STATE)
    if number is not None or last_expired < 0:
        return number
    written_for: dict[int, int] = {}
    for file in state_folder.children()[1]:
        with suppress(ValueError, KeyError, TypeError):
            written_for[int(file.path.removesuffix(".json"))] = json.loads(file.location.read_bytes())["version"]
    latest = max((version for version in written_for.values() if version <= last_expired), default=None)
    numbers = [number for number, version in written_for.items() if version == latest]
    if len(numbers) > 1:
        raise WarehouseError(
            f"The log of {log.location} no longer names its state, and {len(numbers)} files in {state_folder} were "
            f"written for version {latest}. Keep the one whose execution_id succeeded in the run log; move the others."
        )
    return numbers[0] if numbers else None
