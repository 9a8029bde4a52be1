"""Whether a database's log has something for a table. It starts no engine, and needs no Dagster run."""

from collections.abc import Collection

from pipetree_assets.pipeline.open_source import log_requests
from pipetree_assets.pipeline.run import Run
from pipetree_assets.sources.databases.log.reader import poll


def log_news(run: Run, system: str, among: Collection[str]) -> dict[str, str]:
    """Lands the system's new changes, which also moves an idle slot on, and gives the tables that a run would change.

    Each has a text that stays the same until it has still more to take in.
    """
    requests = log_requests(run, system, among)
    return poll(requests) if requests else {}
