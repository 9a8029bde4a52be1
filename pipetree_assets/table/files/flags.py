"""Looks for a value of a boolean column, such as `_is_deleted`, with neither an engine nor pandas."""

import pyarrow.parquet as pq

from pipetree_assets.table.files.parquet_files import opened
from pipetree_assets.table.log.data_files import DataFile
from pipetree_assets.table.log.deleted_rows import deleted_positions


def has_flag(file: DataFile, flag: str, value: bool) -> bool:
    with opened(file.location) as parquet:
        if not _may_hold(parquet.metadata, flag, value):
            return False
        flags = parquet.read([flag], use_threads=False)[0]
    import pyarrow.compute as pc

    positions = pc.indices_nonzero(flags if value else pc.invert(flags))
    deleted = deleted_positions(file) if file.deletion_vector and len(positions) else ()
    return any(position.as_py() not in deleted for position in positions)


def _may_hold(footer: pq.FileMetaData, flag: str, value: bool) -> bool:
    """Delta's log has no statistics of booleans, but the file's footer has."""
    places = [place for place in range(footer.num_columns) if footer.schema.column(place).path == flag]
    found = (footer.row_group(n).column(place).statistics for place in places for n in range(footer.num_row_groups))
    return any(not (bounds and bounds.has_min_max) or value in (bounds.min, bounds.max) for bounds in found)
