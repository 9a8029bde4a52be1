"""How the end of a run moves the published state."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace

from pipetree_assets.errors import WarehouseError
from pipetree_assets.graph.dependencies import Graph
from pipetree_assets.graph.walking import reachable
from pipetree_assets.results import FAILED, UPSTREAM_FAILED, TableResult
from pipetree_assets.table.published.holding import after_run
from pipetree_assets.table.published.model import Candidate, PublishedState, TableVersion, versions_of
from pipetree_assets.table.published.renaming import under_todays_names
from pipetree_assets.table.run_log import Move
from pipetree_assets.table.warehouse import Warehouse


def move_of_run(
    graph: Graph, warehouse: Warehouse, results: Sequence[TableResult], inherited: Collection[str], due: Collection[str]
) -> Move:
    """Takes all of a run's results.

    `inherited` are the tables built by the runs that this one re-executes, which may have been killed. `due` are those
    that later runs of its backfill are to build.
    """
    inherited = graph.pipeline.tables.keys() & inherited
    built = {fqn: Candidate(found, {}) for fqn in inherited if (found := stored_version(warehouse, fqn))}
    for result in (result for result in results if result.has_succeeded and result.version_after is not None):
        parents = versions_of(result.versions)
        own = parents.pop(result.table_fqn, None) or stored_version(warehouse, result.table_fqn, result.version_after)
        built |= {result.table_fqn: Candidate(own, parents)} if own else {}
    failed = {fqn: f"{fqn} has yet to be built by its backfill" for fqn in due} | _failures(graph, results)
    passed_views = {result.table_fqn for result in results if result.has_succeeded} & graph.pipeline.views.keys()

    def move(state: PublishedState) -> PublishedState:
        own = {fqn: candidate for fqn, candidate in built.items() if fqn not in inherited or fqn not in state.held_back}
        state = under_todays_names(warehouse, state, graph.pipeline.tables, own)
        state = replace(state, failed={fqn: cause for fqn, cause in state.failed.items() if fqn not in passed_views})
        return after_run(state, graph, own, failed)

    return move


def _failures(graph: Graph, results: Sequence[TableResult]) -> dict[str, str]:
    """Gives each table that did not get through with the cause, which is its own failure or one upstream."""
    own = {result.table_fqn for result in results if result.status == FAILED}
    blocked = (result.table_fqn for result in results if result.status == UPSTREAM_FAILED)
    origins = {fqn: min(own.intersection(reachable([fqn], graph.waits_for)), default=fqn) for fqn in blocked}
    return {fqn: f"{origin} has failed" for fqn, origin in (origins | {fqn: fqn for fqn in own}).items()}


def stored_version(warehouse: Warehouse, fqn: str, version: int | None = None) -> TableVersion | None:
    """Gives None for a table that has been dropped or cleared meanwhile."""
    with suppress(WarehouseError):
        if (table := warehouse.open(fqn, version)).exists:
            return TableVersion.of(table)
    return None
