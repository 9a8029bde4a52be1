"""The tables that logic reads, and their layout as plain files for a Spark that has no jars for Delta or a store."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

from pipetree_assets.graph.dependencies import Graph
from pipetree_assets.logic.handover.messages import DAY_FOLDER, TableFiles, ViewQuery
from pipetree_assets.table.scan import Scan
from pipetree_assets.table.snapshot import Snapshot

if TYPE_CHECKING:
    from pipetree_assets.engine.base import Engine


@dataclass(frozen=True)
class Input:
    """A table as logic is to see it."""

    fqn: str
    view: Snapshot
    # The logic sees only these days. None stands for all rows.
    days: Collection[date] | None = None

    @property
    def scan(self) -> Scan:
        return Scan.of(self.view).on_days(self.days)


# It takes a name as the logic spells it, and gives None for a name outside the pipeline.
Find = Callable[[str], Input | ViewQuery | None]


def finder(graph: Graph, stored: Callable[[str], Input], resolve: Callable[[str], str | None] | None = None) -> Find:
    """`stored` takes a table's full name."""

    def find(name: str) -> Input | ViewQuery | None:
        if (fqn := (resolve or graph.resolve)(name)) is None:
            return None
        return ViewQuery(fqn, graph.logic[fqn].text) if fqn in graph.pipeline.views else stored(fqn)

    return find


def lay_out(table: Input, folder: Path, embedded: "Engine") -> TableFiles:
    return TableFiles(table.fqn, folder, table.view.schema, table.scan.export(folder, embedded, DAY_FOLDER))
