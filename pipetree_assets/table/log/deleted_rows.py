"""Tells which rows of a file its deletion vector deletes, and gives files new vectors in place of rewriting them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from pipetree_assets.errors import MissingFileError, WarehouseError
from pipetree_assets.table.log.data_files import DataFile, describe
from pipetree_assets.table.log.deletion_vectors import DeletionVector, write_vectors
from pipetree_assets.table.log.delta_log import DeltaLog

if TYPE_CHECKING:
    from pyroaring import BitMap64


def deleted_positions(file: DataFile) -> "BitMap64":
    """Gives the positions in the Parquet file, counted from 0, of the rows that are no longer in the table."""
    from pyroaring import BitMap64

    positions = file.deletion_vector.read() if file.deletion_vector else BitMap64()
    _require_within(file, positions)
    return positions


def with_vectors(log: DeltaLog, folder: str, positions: Sequence[tuple[DataFile, "BitMap64"]]) -> list[DataFile]:
    """Gives the files with just these rows deleted, to be added by a commit that removes them as they were."""
    if not positions:
        return []
    vectors = write_vectors(log.location, folder, [deleted for _, deleted in positions])
    files = [to_add_again(file, vector) for (file, _), vector in zip(positions, vectors, strict=True)]
    for file, (_, deleted) in zip(files, positions, strict=True):
        _require_within(file, deleted)
    return files


def with_inline_vectors(log: DeltaLog, positions: Sequence[tuple[DataFile, "BitMap64"]]) -> list[DataFile]:
    """Does the same for a dry run, which writes nothing into the table's folder."""
    return [to_add_again(file, DeletionVector.inline(log.location, deleted)) for file, deleted in positions]


def to_add_again(file: DataFile, vector: DeletionVector | None) -> DataFile:
    """Gives a file that a log lists with this vector, and with the statistics that an `add` action needs."""
    if (found := file.location.info()) is None:
        raise MissingFileError(f"{file.location} is missing. Restore it from a backup.")
    whole = replace(describe(file.path, found), partition_value=file.partition_value)
    if vector is None:
        return whole
    # The statistics still cover the deleted rows, and so can't answer a query for the lowest or highest value.
    stats = {**whole.stats, "tightBounds": False}
    return replace(whole, rows=(whole.rows or 0) - vector.count, deletion_vector=vector, stats=stats)


def _require_within(file: DataFile, positions: "BitMap64") -> None:
    if positions and file.written_rows is not None and positions.max() >= file.written_rows:
        raise WarehouseError(
            f"The deletion vector of {file.location} deletes row {positions.max() + 1} of {file.written_rows}, "
            "so it is another file's. Restore the table from a backup."
        )
