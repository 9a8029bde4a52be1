"""Gathers the columns, size and freshness of all tables for the catalog. It starts no engine."""

from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from functools import partial

from pipetree_assets.commands.freshness import age_of, last_change
from pipetree_assets.config.model import Table
from pipetree_assets.errors import PipetreeError
from pipetree_assets.graph.dependencies import Graph
from pipetree_assets.report.page.catalog import StoredFacts
from pipetree_assets.table.published.model import PublishedState
from pipetree_assets.table.published.store import published_state
from pipetree_assets.table.scan import Scan
from pipetree_assets.table.warehouse import Warehouse

# On an object store, opening a table is mostly waiting.
_THREADS = 8


def stored_facts(graph: Graph, warehouse: Warehouse, now: datetime) -> dict[str, StoredFacts]:
    tables, facts_of = graph.pipeline.tables, partial(_facts, warehouse, published_state(warehouse), now)
    with ThreadPoolExecutor(_THREADS) as threads:
        return dict(zip(tables, threads.map(facts_of, tables.values()), strict=True))


def _facts(warehouse: Warehouse, published: PublishedState, now: datetime, table: Table) -> StoredFacts:
    try:
        stored = warehouse.open(table)
        scan, changed_at = Scan.of(stored), last_change(stored)
    except (PipetreeError, OSError):
        # The error may name places and values that don't belong on the page.
        return StoredFacts(size=f"It can't be read. `pipetree run --dry-run --select {table.fqn}` says why.")
    freshness = None
    if rule := table.freshness:
        age = age_of(warehouse, table, rule, now)
        # An age gives away the newest value.
        is_private = age.is_error or (rule.column and table.is_pii(rule.column))
        freshness = (age.status, f"{age.status}; see `pipetree freshness`" if is_private else age.message)
    if not stored.state.is_built:
        return StoredFacts(size="It has not been built.", freshness=freshness)
    types = {column.name: column.type_name for column in stored.columns}
    return StoredFacts(types, _size(scan), changed_at, freshness, published.cause_for(stored.id))


def _size(scan: Scan) -> str:
    parts = [] if scan.row_count is None else [f"{scan.row_count:,} row(s)"]
    parts += [f"{scan.closed_versions:,} of them closed versions"] * bool(scan.closed_versions)
    parts += [f"{len(scan.days):,} day(s)"] * bool(scan.days)
    unit, factor = next(
        (pair for pair in [("TB", 1e12), ("GB", 1e9), ("MB", 1e6)] if scan.size >= pair[1]), ("kB", 1e3)
    )
    return ", ".join([*parts, f"{scan.size / factor:,.1f} {unit}"])
