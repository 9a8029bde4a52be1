"""Reads the state that a version of a table names, and allows for what other programs have committed since."""

import json
from contextlib import suppress
from dataclasses import dataclass, replace

from pipetree_assets.errors import MissingFileError, WarehouseError, start_over
from pipetree_assets.storage import Location
from pipetree_assets.table.log.delta_log import DeltaLog
from pipetree_assets.table.log.our_keys import RENAMED_TO, STATE
from pipetree_assets.table.state.migrations import read_state
from pipetree_assets.table.state.model import State
from pipetree_assets.table.state.source_files import SourceFiles

# Another program's RESTORE never takes these back.
_KEPT_BY_RESTORE = ("version", "execution_id", "now", "high_water_mark", "data_version", "epoch")


@dataclass(frozen=True)
class FoundState:
    state: State
    source_files: SourceFiles
    # The latest version at which another program changed the rows, if no commit of ours has come since.
    outside_write: int | None = None
    # After another program's RESTORE: the numbers of the states that it has brought back, or else its version.
    restored_states: tuple[int | None, ...] = ()
    stateless_restore: int | None = None


def state_number(log: DeltaLog, state_folder: Location) -> int | None:
    number = log.transaction(STATE)
    return _lost_state_number(log, state_folder) if number is None and log.delta else number


def _lost_state_number(log: DeltaLog, state_folder: Location) -> int | None:
    """If our last entry has expired too, the state is the one that was written for the latest expired version."""
    number, last_expired = log.search_entries(STATE)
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


def find_state(fqn: str, log: DeltaLog, folder: Location, number: int | None) -> FoundState:
    if number is None:
        raise WarehouseError(
            f"{log.location} is a Delta table that we did not write. Move it away, or give ours another name. "
            + start_over(fqn)
        )
    found = _read(fqn, log, folder, number)
    later = range(log.version, found.state.version, -1)
    for version in later:
        info = log.commit_info(version) or {}
        # A newer commit of ours names a newer state in its last line. Delta found none, so that line is lost.
        if STATE in info:
            raise log.unreadable(f"the log entry of version {version} has been cut short")
        if (name := info.get(RENAMED_TO, fqn)) != fqn and log.commit_info(version + 1) is None:
            raise WarehouseError(f"{fqn} is being renamed to {name}. Declare that, with renamed_from, and run it.")
        if log.changes_rows(version):
            restores = (v for v in later if (log.commit_info(v) or {}).get("operation") == "RESTORE")
            if (restore := next(restores, None)) is not None:
                found = _as_restored(fqn, log, folder, found, restore)
            return replace(found, state=found.state.after_outside_write(version), outside_write=version)
    return found


def _read(fqn: str, log: DeltaLog, folder: Location, number: int) -> FoundState:
    file, layers = folder / f"{number}.json", {}
    try:
        state = read_state(file, log)
        for path in state.source_files:
            file = folder / path
            layers[path] = dict(json.loads(file.read_bytes()))
    except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
        is_missing = isinstance(error, FileNotFoundError)
        raise (MissingFileError if is_missing else WarehouseError)(
            f"The state of {fqn}, {file}, is {'missing' if is_missing else 'damaged'}. "
            f"Restore it from a backup. {start_over(fqn)}"
        ) from None
    source_files = SourceFiles(folder, layers)
    return FoundState(source_files.unpack(state), source_files)


def _as_restored(fqn: str, log: DeltaLog, folder: Location, found: FoundState, restore: int) -> FoundState:
    """Delta's RESTORE brings back rows only. With the state of that time, what it took away is delivered again."""
    with suppress(WarehouseError):
        earlier = _log_restored_by(fqn, log, restore)
        number = state_number(earlier, folder)
        then = find_state(fqn, earlier, folder, number)
        if then.stateless_restore is None:
            state = replace(then.state, **{name: getattr(found.state, name) for name in _KEPT_BY_RESTORE})
            return replace(found, state=state, restored_states=(number, *then.restored_states))
    return replace(found, stateless_restore=restore)


def _log_restored_by(fqn: str, log: DeltaLog, restore: int) -> DeltaLog:
    """A RESTORE may name a time in place of a version. The version is then the last one with the same files."""
    named = str((log.commit_info(restore) or {}).get("operationParameters", {}).get("version"))
    files = {file.identity for file in DeltaLog(log.location, restore).files}
    for version in range(int(named) if named.isdigit() else restore - 1, -1, -1):
        earlier = DeltaLog(log.location, version)
        if {file.identity for file in earlier.files} == files:
            return earlier
    raise WarehouseError(f"No version of {fqn} has the files that version {restore} restored.")
