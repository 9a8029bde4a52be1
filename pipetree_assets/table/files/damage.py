"""Finds files that are lost or cut short. The embedded engine would read them as files without rows."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from pipetree_assets.errors import WarehouseError, start_over
from pipetree_assets.storage import LocalLocation, Location
from pipetree_assets.table.log.data_files import DataFile
from pipetree_assets.table.log.deletion_vectors import DeletionVector
from pipetree_assets.table.snapshot import Snapshot

# In an object store each look at a file is a request. For more files than this, their folder is listed instead.
_LOOKS_AT_ONCE = 32


def is_intact(file: DataFile) -> bool:
    return _size_of(file.location) == file.size and not _faults_of_vectors([file])


def damaged_files(table: Snapshot, files: Sequence[DataFile]) -> list[DataFile]:
    faults = _faults_of_vectors(files)
    sizes = _sizes(table.log.location, [file.location for file in files])
    return [file for file, size in zip(files, sizes, strict=True) if size != file.size or file.path in faults]


def require_intact(table: Snapshot, files: Sequence[DataFile], event_files: list[str]) -> None:
    sizes = _sizes(table.state_folder, [table.state_folder / path for path in event_files])
    events = [path for path, size in zip(event_files, sizes, strict=True) if not size]
    damaged = damaged_files(table, files)
    table.require_files([file for file in damaged if _size_of(file.location) is None], events)
    cut_short = [file.location for file in damaged if _size_of(file.location) != file.size]
    for location in [*cut_short, *(table.state_folder / path for path in events)]:
        raise WarehouseError(
            f"{location}, a file of {table.fqn}, is damaged. Restore it from a backup. {start_over(table.fqn)}"
        )
    for fault in _faults_of_vectors(damaged).values():
        raise type(fault)(f"{fault} {start_over(table.fqn)}")


def require_deletion_vectors(files: Iterable[DataFile]) -> None:
    """An engine fails on a damaged vector too, but the embedded one does not say which file it means."""
    for fault in _faults_of_vectors(files).values():
        raise fault


def _size_of(file: Location) -> int | None:
    return info.size if (info := file.info()) else None


def _sizes(folder: Location, files: Sequence[Location]) -> list[int | None]:
    """Gives None for a file that is missing."""
    if isinstance(folder, LocalLocation):
        return list(map(_size_of, files))
    listed = {file.location.url: file.size for file in folder.files()} if len(files) > _LOOKS_AT_ONCE else {}
    with ThreadPoolExecutor(_LOOKS_AT_ONCE) as pool:
        return list(pool.map(lambda file: listed.get(file.url) or _size_of(file), files))


def _faults_of_vectors(files: Iterable[DataFile]) -> dict[str, WarehouseError]:
    """Gives them by the data file's path. The vectors of one write share a file, which is read once."""
    by_place = defaultdict[str, dict[str, DeletionVector]](dict)
    for file in files:
        if file.deletion_vector:
            by_place[file.deletion_vector.place][file.path] = file.deletion_vector
    with ThreadPoolExecutor(_LOOKS_AT_ONCE) as pool:
        return {path: fault for faults in pool.map(_faults_in_one_file, by_place.values()) for path, fault in faults}


def _faults_in_one_file(vectors: Mapping[str, DeletionVector]) -> list[tuple[str, WarehouseError]]:
    faults, content = [], None
    for path, vector in vectors.items():
        try:
            if content is None and len(vectors) > 1 and vector.file:
                with suppress(FileNotFoundError):
                    content = vector.file.read_bytes()
            vector.read(content)
        except WarehouseError as error:
            faults.append((path, error))
    return faults
