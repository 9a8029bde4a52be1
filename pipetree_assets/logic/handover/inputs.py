"""The tables that logic reads, and their layout as plain files for a Spark that has no jars for Delta or a store."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from pipetree_assets.errors import MissingFileError
from pipetree_assets.graph.dependencies import Graph
from pipetree_assets.logic.handover.messages import DAY_FOLDER, TableFiles, ViewQuery
from pipetree_assets.logic.table_view import TableView
from pipetree_assets.storage import LocalLocation

if TYPE_CHECKING:
    from pipetree_assets.engine.base import Engine


@dataclass(frozen=True)
class Input:
    """A table as logic is to see it."""

    fqn: str
    view: TableView
    # The days that it is cut to; None for all its rows.
    days: Collection[date] | None = None


# Takes a name as the logic spells it. None for a name outside the pipeline.
Find = Callable[[str], Input | ViewQuery | None]


def finder(graph: Graph, stored: Callable[[str], Input], resolve: Callable[[str], str | None] | None = None) -> Find:
    """`stored` takes a table's full name."""

    def find(name: str) -> Input | ViewQuery | None:
        if (fqn := (resolve or graph.resolve)(name)) is None:
            return None
        return ViewQuery(fqn, graph.logic[fqn].text) if fqn in graph.pipeline.views else stored(fqn)

    return find


def lay_out(table: Input, folder: Path, embedded: "Engine") -> TableFiles:
    view = table.view
    if not _files_tell_all(view):
        embedded.write_parquet(view.read(embedded, embedded.session, table.days), LocalLocation(folder))
        # The embedded engine writes no folder for no rows.
        folder.mkdir(exist_ok=True)
        return TableFiles(table.fqn, folder, view.schema, None)
    folder.mkdir()
    for number, file in enumerate(view.log.files):
        place = folder / f"{number:08}.parquet"
        if view.partition_by:
            if table.days is not None and file.day not in table.days:
                continue
            value = quote(file.partition_value or "__HIVE_DEFAULT_PARTITION__", safe="")
            place = folder / f"{DAY_FOLDER}={value}" / place.name
            place.parent.mkdir(exist_ok=True)
        # Spark would pass over a link that leads nowhere, and over a file with no bytes.
        if not ((info := file.location.info()) and info.size):
            raise MissingFileError(f"{file.location}, a file of {table.fqn}, is missing. Restore it from a backup.")
        if isinstance(file.location, LocalLocation):
            place.symlink_to(file.location.path)
        else:
            file.location.copy(LocalLocation(place))
    return TableFiles(table.fqn, folder, view.schema, view.partition_by)


def _files_tell_all(view: TableView) -> bool:
    """Not so for a dry run's preview, or for a table with marked rows, mapped columns or a second partitioning."""
    delta = view.log.delta
    if view.preview or delta is None or any(file.marks for file in view.log.files):
        return False
    return view.log.protocol.is_parquet_but_for_marks and len(delta.metadata().partition_columns) <= 1
