"""Finds files that are lost or cut short. The embedded engine would read them as files without rows."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from pipetree_assets.errors import WarehouseError, start_over
from pipetree_assets.storage import LocalLocation
from pipetree_assets.table.log.data_files import DataFile
from pipetree_assets.table.snapshot import Snapshot

_LOOKS_AT_ONCE = 32


def is_intact(file: DataFile) -> bool:
    return _has_its_size(file) and _fault_of_vector(file) is None


def require_intact(table: Snapshot, files: Iterable[DataFile], event_files: list[str]) -> None:
    events = [path for path in event_files if not ((info := (table.state_folder / path).info()) and info.size)]
    files = list(files)
    # In an object store each look is a request.
    with ThreadPoolExecutor(_LOOKS_AT_ONCE) as pool:
        is_local = isinstance(table.log.location, LocalLocation)
        each = map if is_local else pool.map
        sizes, faults = list(each(_has_its_size, files)), list(each(_fault_of_vector, files))
    damaged = [file for file, is_right in zip(files, sizes, strict=True) if not is_right]
    table.require_files(damaged, events)
    if damaged or events:
        raise WarehouseError(
            f"{damaged[0].location if damaged else table.state_folder / events[0]}, a file of {table.fqn}, is damaged. "
            f"Restore it from a backup. {start_over(table.fqn)}"
        )
    for fault in filter(None, faults):
        raise type(fault)(f"{fault} {start_over(table.fqn)}")


def require_deletion_vectors(files: Iterable[DataFile]) -> None:
    """An engine fails on a damaged vector too, but the embedded one does not say which file it means."""
    for fault in filter(None, map(_fault_of_vector, files)):
        raise fault


def _has_its_size(file: DataFile) -> bool:
    return (info := file.location.info()) is not None and info.size == file.size


def _fault_of_vector(file: DataFile) -> WarehouseError | None:
    try:
        if file.marks:
            file.marks.read()
    except WarehouseError as error:
        return error
    return None
