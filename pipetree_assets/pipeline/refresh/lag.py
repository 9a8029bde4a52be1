"""Finds the `incremental` children that still need a table's past, which `maintain` and `erase` must then leave."""

from contextlib import suppress

from pipetree_assets.errors import ChangesLost
from pipetree_assets.graph.dependencies import Graph
from pipetree_assets.table.changes import only_erased, versions_since
from pipetree_assets.table.snapshot import Snapshot
from pipetree_assets.table.upkeep.moving import heir_of
from pipetree_assets.table.warehouse import Warehouse


def children_behind(
    graph: Graph, warehouse: Warehouse, parent: Snapshot, *, erasures_count: bool = True
) -> dict[str, range]:
    """Gives each with the parent's versions that it has yet to take in. The parent's rename may be pending."""
    fqn, behind = heir_of(parent.fqn, graph.pipeline.tables.values()) or parent.fqn, {}
    for child in graph.incremental_children(fqn):
        taken = warehouse.open(child, starting_over=True).state.inputs.taken_from(parent.id, fqn)
        now = parent.state.data_version
        if taken and now not in taken and (erasures_count or not only_erased(taken, now)):
            with suppress(ChangesLost):
                behind[child.fqn] = versions_since(parent, taken)
    return behind
