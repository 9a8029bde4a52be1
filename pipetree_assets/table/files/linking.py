"""Lays a scan out as a folder of plain Parquet files, for a Spark that has no jars for Delta or an object store."""

from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from pipetree_assets.storage import LocalLocation
from pipetree_assets.table.files.damage import require_intact
from pipetree_assets.table.log.data_files import DataFile
from pipetree_assets.table.snapshot import Snapshot


def files_tell_all(table: Snapshot, files: Sequence[DataFile]) -> bool:
    """They don't for staged rows, deleted rows, renamed or mapped columns, or a second partitioning."""
    delta = table.log.delta
    if table.base or delta is None or any(file.deletion_vector for file in files) or table.columns.renames:
        return False
    return table.log.protocol.is_parquet_but_for_vectors and len(delta.metadata().partition_columns) <= 1


def link_files(table: Snapshot, files: Sequence[DataFile], folder: Path, day_folder: str) -> None:
    """A partitioned table gets subfolders `<day_folder>=<value>`. The files of an object store are copied."""
    # Spark would pass over a link that leads nowhere, and over a file with no bytes.
    require_intact(table, files)
    folder.mkdir()
    for number, file in enumerate(files):
        place = folder / f"{number:08}.parquet"
        if table.partition_by:
            value = quote(file.partition_value or "__HIVE_DEFAULT_PARTITION__", safe="")
            place = folder / f"{day_folder}={value}" / place.name
            place.parent.mkdir(exist_ok=True)
        if isinstance(file.location, LocalLocation):
            place.symlink_to(file.location.path)
        else:
            file.location.copy(LocalLocation(place))
