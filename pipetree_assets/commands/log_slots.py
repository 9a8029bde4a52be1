"""The replication slots of `capture: log`: how much log they make a server keep, and releasing them."""

from collections.abc import Collection
from typing import NamedTuple

from pipetree_assets.commands.freshness import Age
from pipetree_assets.commands.maintenance import Maintained
from pipetree_assets.config.model import Source, Strategy, Table
from pipetree_assets.errors import PipetreeError
from pipetree_assets.pipeline.run import Run
from pipetree_assets.report.digest import one_line
from pipetree_assets.sources.databases.log.landed import forget, log_folders
from pipetree_assets.sources.databases.log.publication import Publication
from pipetree_assets.sources.databases.log.reader import open_log
from pipetree_assets.sources.databases.log.server import LogServer, releasing_sql
from pipetree_assets.sources.databases.log.state import TableFeed
from pipetree_assets.table.upkeep.moving import heir_of

# PostgreSQL's default for `max_wal_size`. Beyond it, the slot is what fills the disk.
_MUCH_LOG = 1 << 30


class HeldLog(NamedTuple):
    label: str
    age: Age
    # None if the server does not say.
    megabytes: float | None = None


def held_logs(run: Run, systems: Collection[str]) -> dict[str, HeldLog]:
    """Says how much log the server of each of these systems keeps for its slot, and whether that is too much."""
    return {system: _held_log(run, system) for system in sorted(systems)}


def _held_log(run: Run, system: str) -> HeldLog:
    label = _label(system)
    try:
        with (server := _server(run, system)).connected():
            slot, name = server.slot(), server.slot_name
    except PipetreeError as error:
        return HeldLog(label, Age("fail", run.redact(str(error))))
    if slot is None or slot.is_lost:
        return HeldLog(
            label, Age("warn", f"the slot {name} is missing or lost, so the next run reads its tables whole")
        )
    megabytes = round(slot.held_bytes / 2**20, 1)
    message = f"the server keeps {megabytes:,} MB of log for the slot {name}"
    if slot.held_bytes >= _MUCH_LOG:
        return HeldLog(label, Age("warn", f"{message}; run its tables, or `pipetree drop` them"), megabytes)
    return HeldLog(label, Age("fresh", message), megabytes)


def describe_release(run: Run, system: str, feed: TableFeed) -> str:
    """Says what `release_feeds` would do about the slot."""
    folder = log_folders(run.platform.warehouse.root)[system]
    if others := [other.table for other in folder.load().feeds if other.id != feed.id]:
        return f"stops capturing it; the replication slot stays for {', '.join(sorted(others))}"
    if system not in run.graph.pipeline.systems:
        return f"the file no longer declares system `{system}`, so its replication slot STAYS. {_by_hand(folder.slot)}"
    return f"releases the replication slot and the publication {folder.slot}"


def release_feeds(run: Run, system: str, feeds: Collection[str]) -> None:
    """Ends these feeds, on the server too. With the last one the slot and the publication go."""
    folder = log_folders(run.platform.warehouse.root)[system]
    if system not in run.graph.pipeline.systems:
        forget(folder, feeds)
        return
    with (server := _server(run, system)).connected():
        server.lock(run.pause)
        if all(feed.id in feeds for feed in folder.load().feeds):
            server.drop_slot()
        Publication(server).keep_only([feed.relation for feed in forget(folder, feeds)])


def release_unused(run: Run) -> list[Maintained]:
    """Ends the feeds of tables that no longer have `capture`, or are neither declared nor stored."""
    outcomes, pipeline, stored = [], run.graph.pipeline, run.platform.warehouse.tables()
    for system, folder in log_folders(run.platform.warehouse.root).items():
        outcome, unused = Maintained(_label(system)), []
        for feed in folder.load().feeds:
            table = pipeline.tables.get(heir_of(feed.table, pipeline.tables.values()) or feed.table)
            is_captured = table and table.source and table.captures_log and table.source.system == system
            unused += [feed] * (not is_captured if table else feed.table not in stored)
        if system not in pipeline.systems:
            outcome.note = f": the file no longer declares this system. {_by_hand(folder.slot)}"
        elif unused:
            try:
                release_feeds(run, system, [feed.id for feed in unused])
                outcome.done = f"no longer captured for {', '.join(sorted(feed.table for feed in unused))}"
            except PipetreeError as error:
                outcome.error = one_line(run.redact(str(error)))
        else:
            continue
        outcomes.append(outcome)
    return outcomes


def _label(system: str) -> str:
    return f"log of {system}"


def _by_hand(slot: str) -> str:
    return f"Unless that is done, release its slot: {releasing_sql(slot)}"


def _server(run: Run, system: str) -> LogServer:
    """A connection is opened on behalf of a table, and here no declared one need be left."""
    source = Source(system=system, object="log")
    table = Table(layer="_meta", table_schema="_meta", name="log", strategy=Strategy.APPEND, source=source)
    staging = run.platform.warehouse.dry_runs
    return open_log(run.read_request(table, source, run.graph.pipeline.systems[system], staging))[0]
