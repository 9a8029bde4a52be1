"""Finds files that are lost or cut short. The embedded engine would read them as files without rows."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from pipetree_assets.errors import MissingFileError, WarehouseError, start_over
from pipetree_assets.storage import LocalLocation, Location
from pipetree_assets.table.log.data_files import DataFile
from pipetree_assets.table.log.deletion_vectors import DeletionVector
from pipetree_assets.table.snapshot import RUN_LOG, Snapshot

# In an object store each look at a file is a request. For more files than this, their folder is listed instead.
_LOOKS_AT_ONCE = 32


def is_intact(file: DataFile) -> bool:
    return _size_of(file.location) == file.size and not _faults_of_vectors([file])


def find_damage(
    table: Snapshot, files: Sequence[DataFile], event_files: Sequence[str] = ()
) -> dict[str, WarehouseError]:
    """Gives what is wrong with each file that can't be read, by its path."""
    faults = _faults_of_vectors(files)
    for file, size in zip(files, _sizes(table.location, [file.location for file in files]), strict=True):
        if size != file.size:
            faults[file.path] = _fault(table, file.location, size)
    events = [table.state_folder / path for path in event_files]
    for path, location, size in zip(event_files, events, _sizes(table.state_folder, events), strict=True):
        if not size:
            faults[path] = _fault(table, location, size)
    return faults


def require_intact(table: Snapshot, files: Sequence[DataFile], event_files: Sequence[str] = ()) -> None:
    for fault in find_damage(table, files, event_files).values():
        raise fault if table.fqn == RUN_LOG else type(fault)(f"{fault} {start_over(table.fqn)}")


def require_deletion_vectors(files: Sequence[DataFile]) -> None:
    """An engine fails on a damaged vector too, but the embedded one does not say which file it means."""
    for fault in _faults_of_vectors(files).values():
        raise fault


def _fault(table: Snapshot, file: Location, size: int | None) -> WarehouseError:
    kind, word = (MissingFileError, "missing") if size is None else (WarehouseError, "damaged")
    return kind(f"{file}, a file of {table.fqn}, is {word}. Restore it from a backup.")


def _size_of(file: Location) -> int | None:
    return info.size if (info := file.info()) else None


def _sizes(folder: Location, files: Sequence[Location]) -> list[int | None]:
    """Gives None for a file that is missing."""
    if isinstance(folder, LocalLocation):
        return list(map(_size_of, files))
    listed = {file.location.url: file.size for file in folder.files()} if len(files) > _LOOKS_AT_ONCE else {}
    with ThreadPoolExecutor(_LOOKS_AT_ONCE) as pool:
        return list(pool.map(lambda file: listed.get(file.url) or _size_of(file), files))


def _faults_of_vectors(files: Sequence[DataFile]) -> dict[str, WarehouseError]:
    """Gives them by the data file's path. The vectors of one write share a file, which is read once."""
    by_place = defaultdict[str, dict[str, DeletionVector]](dict)
    for file in files:
        if file.deletion_vector:
            by_place[file.deletion_vector.place][file.path] = file.deletion_vector
    is_local = all(isinstance(file.location, LocalLocation) for file in files)
    with ThreadPoolExecutor(_LOOKS_AT_ONCE) as pool:
        # On a disk, starting a thread takes longer than the read.
        found = (map if is_local else pool.map)(_faults_in_one_file, by_place.values())
        return {path: fault for faults in found for path, fault in faults}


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
