"""A failure hides those of the tables below it. A dry run looks for them, to show all that there is to fix."""

import logging
from dataclasses import replace

from pipetree_assets.cli.invocation import opened
from pipetree_assets.orchestration.launch import launch
from pipetree_assets.pipeline.request import RunRequest
from pipetree_assets.report.digest import format_error
from pipetree_assets.results import FAILED, UPSTREAM_FAILED, RunDigest


def note_later_failures(request: RunRequest, digest: RunDigest) -> RunDigest:
    """Tries the tables that waited for a failed one on their parents as stored, and notes those that fail too."""
    log, latest = logging.getLogger("pipetree_assets"), digest
    # The warnings have been shown.
    log.disabled = True
    try:
        while not latest.interrupted and (waiting := _ready(request, latest)):
            views = [fqn for fqn in waiting if fqn in request.views]
            latest = launch(replace(request, selected=[fqn for fqn in waiting if fqn not in views], views=views))
            for fqn in (fqn for fqn in waiting if latest.results[fqn].status == FAILED):
                digest.results[fqn].notes.append(f"fails too, on the stored rows: {format_error(latest.results[fqn])}")
    finally:
        log.disabled = False
    return replace(digest, interrupted=latest.interrupted)


def _ready(request: RunRequest, digest: RunDigest) -> list[str]:
    """Returns the tables that waited for a failed one, and whose parents all have rows."""
    waiting = [fqn for fqn, result in digest.results.items() if result.status == UPSTREAM_FAILED]
    if not waiting:
        return []
    graph, ready = request.graph, set[str]()
    with opened(request.settings) as platform:
        stored = {*request.deferred, *platform.warehouse.tables()}
    for fqn in sorted(waiting, key=graph.depth.__getitem__):
        if all(parent in stored or parent in ready for parent in graph.reads[fqn]):
            ready.add(fqn)
    return sorted(ready)
