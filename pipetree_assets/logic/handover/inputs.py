"""The tables that logic reads."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import date

from pipetree_assets.graph.dependencies import Graph
from pipetree_assets.logic.handover.messages import ViewQuery
from pipetree_assets.table.scan import Scan
from pipetree_assets.table.snapshot import Snapshot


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
