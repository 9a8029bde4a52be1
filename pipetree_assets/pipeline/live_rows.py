"""Stops logic that would take a parent's closed, deleted or removed rows for live ones. It starts no engine."""

from collections.abc import Mapping

import pyarrow.parquet as pq

from pipetree_assets.errors import LogicError
from pipetree_assets.graph.unfiltered import DeadRows
from pipetree_assets.logic.table_view import TableView
from pipetree_assets.pipeline.attempt import Attempt
from pipetree_assets.table.files.damage import is_intact
from pipetree_assets.table.log.data_files import DataFile
from pipetree_assets.table.log.deleted_rows import marked_positions


def require_live_parents(attempt: Attempt) -> None:
    """Also for a table that is up to date, since an earlier release may have built it from such rows."""
    faults = []
    for found in attempt.run.graph.unfiltered.get(attempt.table.fqn, ()):
        if found.rows is DeadRows.CLOSED:
            faults += [found] * has_rows_with(attempt.parents[found.parent], "_is_current", False)
        elif found.rows is DeadRows.DELETED and (found.is_likely or attempt.parents[found.parent].state.imported):
            faults += [found] * has_rows_with(attempt.parents[found.parent], "_is_deleted", True)
    if faults:
        raise LogicError(" ".join(f"The logic {fault}." for fault in faults))


def require_nothing_removed(attempt: Attempt, seen: Mapping[str, TableView]) -> None:
    """For `incremental` logic whose result lacks `_is_deleted`. `seen` has the parents' changed rows."""
    for found in attempt.run.graph.unfiltered[attempt.table.fqn]:
        view = seen.get(found.parent) or attempt.parents[found.parent]
        if found.rows is DeadRows.REMOVED and has_rows_with(view, "_is_deleted", True):
            raise LogicError(f"The logic {found}.")


def has_rows_with(view: TableView, flag: str, value: bool) -> bool:
    # A damaged file is reported by whatever reads the table.
    return any(is_intact(file) and _holds(file, flag, value) for file in view.files)


def _holds(file: DataFile, flag: str, value: bool) -> bool:
    with file.location.open() as stream:
        parquet = pq.ParquetFile(stream)
        if not _may_hold(parquet.metadata, flag, value):
            return False
        flags = parquet.read([flag])[0]
    import pyarrow.compute as pc

    positions = pc.indices_nonzero(flags if value else pc.invert(flags))
    marked = marked_positions(file) if file.marks and len(positions) else ()
    return any(position.as_py() not in marked for position in positions)


def _may_hold(footer: pq.FileMetaData, flag: str, value: bool) -> bool:
    """Delta's log has no statistics of booleans, but the file's footer has."""
    places = [place for place in range(footer.num_columns) if footer.schema.column(place).path == flag]
    found = (footer.row_group(n).column(place).statistics for place in places for n in range(footer.num_row_groups))
    return any(not (bounds and bounds.has_min_max) or value in (bounds.min, bounds.max) for bounds in found)
