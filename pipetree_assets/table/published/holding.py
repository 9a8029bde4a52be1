"""Decides which versions go out together, and which are held back.

    customers -> dim -> fact        fact has failed, and the other tables have changed
    customers -> cities             held back: customers and dim, which fact has not taken in;
    regions   -> cities                        cities, which was computed from the new customers;
    rates     -> prices                        regions, which the published cities has not taken in
                                    published: rates and prices

A parent whose rows have not changed holds nothing back, and neither does a table that has never been published.
"""

from collections import ChainMap
from collections.abc import Mapping
from dataclasses import replace

from pipetree_assets.graph.dependencies import Graph
from pipetree_assets.graph.walking import reachable
from pipetree_assets.table.published.model import Candidate, PublishedState, TableVersion


def after_run(
    state: PublishedState, graph: Graph, built: Mapping[str, Candidate], failed: Mapping[str, str]
) -> PublishedState:
    """Takes what a run has built, and the tables that failed in it, as `PublishedState.failed` has them.

    A table that the graph lacks, such as one of another pipeline, is left as it is.
    """
    own = graph.pipeline.tables
    newest = {fqn: candidate for fqn, candidate in built.items() if not _is_overtaken(state, fqn, candidate)}
    candidates = {**state.held_back, **newest}
    mended = {fqn for fqn, candidate in newest.items() if _has_taken_in(candidate, state)}
    failed = {**{fqn: cause for fqn, cause in state.failed.items() if fqn not in mended}, **failed}
    causes = _causes(state, graph, candidates, failed)
    going = {fqn: candidate.table for fqn, candidate in candidates.items() if fqn in own and fqn not in causes}
    held_back = {
        fqn: candidate._replace(cause=causes.get(fqn, candidate.cause))
        for fqn, candidate in candidates.items()
        if fqn not in going
    }
    # `maintain` may have published a later version with the same rows, and cleared this one away.
    kept = {fqn: table for fqn, table in state.tables.items() if fqn not in going or table.is_later_than(going[fqn])}
    return replace(state, tables=going | kept, held_back=held_back, failed=failed)


def _is_overtaken(state: PublishedState, fqn: str, candidate: Candidate) -> bool:
    """Of two runs at once, the one that ends last may have seen the older version."""
    held, own = state.held_back.get(fqn), candidate.table
    pairs = [(state.tables.get(fqn), own)]
    if held:
        pairs += [(held.table, own), *((held.parents.get(name), read) for name, read in candidate.parents.items())]
    return any(_is_newer(known, seen) for known, seen in pairs)


def _has_taken_in(candidate: Candidate, state: PublishedState) -> bool:
    """A success mends no failure of a run beside it that had newer parents."""
    held = state.held_back
    return not any(_is_newer(held[fqn].table, read) for fqn, read in candidate.parents.items() if fqn in held)


def _is_newer(known: TableVersion | None, seen: TableVersion) -> bool:
    return known is not None and known.is_later_than(seen) and not known.has_rows_of(seen)


def _causes(
    state: PublishedState, graph: Graph, candidates: Mapping[str, Candidate], failed: Mapping[str, str]
) -> dict[str, str]:
    """Gives the tables that stay at their published versions, each with the reason."""
    parents = graph.reads
    offered = {fqn: candidate.table for fqn, candidate in candidates.items() if fqn in graph.pipeline.tables}
    changed = {fqn for fqn, table in offered.items() if not table.has_rows_of(state.tables.get(fqn))}
    causes: dict[str, str] = {}
    outgoing = ChainMap(offered, dict(state.tables))

    def hold(fqn: str, cause: str) -> None:
        waiting = [fqn]
        while waiting:
            if (name := waiting.pop()) not in causes:
                causes[name] = cause
                offered.pop(name, None)
                waiting += changed.intersection(parents[name]) if name in state.tables else ()

    for fqn in sorted(failed.keys() & parents.keys()):
        # A view fails by its checks.
        is_published = all(name in state.tables for name in (parents[fqn] if fqn in graph.pipeline.views else [fqn]))
        for ancestor in changed.intersection(reachable([fqn], parents)) if is_published else ():
            hold(ancestor, failed[fqn])
    count = None
    while count != len(causes):
        count = len(causes)
        for fqn in sorted(offered):
            for parent, read in candidates[fqn].parents.items():
                # A parent whose rename is pending is published under its former name.
                if read.is_ahead_of(outgoing.get(parent) or state.version_of(read.id)):
                    hold(fqn, causes.get(parent, f"{parent} has commits that no run has published"))
    return causes
