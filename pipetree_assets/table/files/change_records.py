"""A change record holds the rows that one commit changed, so that nobody has to compare the files that it rewrote.

It is a few Parquet files in the state folder, which the commit's `commitInfo` names with their bytes and rows:

    "pipetree.changes": {"went": {"v8-ab/…/0.parquet": [9120, 300]}, "came": {"v8-ab/…/1.parquet": [9344, 310]}}

Both sides have the columns that the table has after the commit. A record is only a shortcut: without one, or if one of
its files is lost, the commit's own files tell the same.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from pipetree_assets.storage import Location
from pipetree_assets.table.log.data_files import DataFile

_CHANGES = "pipetree.changes"
_SIDES = ("went", "came")


def naming_record(went: Sequence[DataFile], came: Sequence[DataFile]) -> dict[str, Any]:
    """Gives the entry for `commitInfo`."""
    sides = zip(_SIDES, (went, came), strict=True)
    return {_CHANGES: {side: {file.path: [file.size, file.rows] for file in files} for side, files in sides}}


def named_record(info: Mapping[str, Any], state_folder: Location) -> tuple[list[DataFile], list[DataFile]]:
    """Gives the files of the rows that went and of those that came. Both are empty for a commit without a record."""
    record = info.get(_CHANGES, {})
    went, came = (
        [DataFile(path, state_folder / path, size, rows) for path, (size, rows) in record.get(side, {}).items()]
        for side in _SIDES
    )
    return went, came
