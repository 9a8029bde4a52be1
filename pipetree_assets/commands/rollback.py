"""Undoes a run: checks every table that it wrote, and only then restores them."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace

from pipetree_assets.commands.alteration import Alteration
from pipetree_assets.commands.publishing import Altered, after_command
from pipetree_assets.config.model import Table
from pipetree_assets.errors import WarehouseError
from pipetree_assets.graph.dependencies import Graph
from pipetree_assets.graph.walking import reachable
from pipetree_assets.pipeline.run import Run
from pipetree_assets.results import Findings
from pipetree_assets.sources.databases.log.state import LogFolder, LogMemory
from pipetree_assets.table.published.model import PublishedState, TableVersion
from pipetree_assets.table.published.opening import open_version
from pipetree_assets.table.published.renaming import under_todays_names
from pipetree_assets.table.published.store import stored_state
from pipetree_assets.table.run_log import Move, state_after_run
from pipetree_assets.table.snapshot import Snapshot
from pipetree_assets.table.upkeep.restore import Restore, find_write, plan_restore
from pipetree_assets.table.warehouse import QUARANTINE, Warehouse


def plan_rollback(run: Run, selected: list[str], undone: int, *, force: bool) -> list[Alteration]:
    """Children come first. The plan is empty if the run has been undone already."""
    graph, warehouse = run.graph, run.platform.warehouse
    steps, refusals, wrote = [], [], False
    for owner in sorted(selected, key=lambda fqn: -graph.depth[fqn]):
        declared = graph.pipeline.tables[owner]
        for fqn in (owner, owner + QUARANTINE):
            try:
                # While a rename is pending, the quarantine table has the former name too.
                wanted = declared if fqn == owner else warehouse.stored_name(declared) + QUARANTINE
                table = warehouse.open(wanted, starting_over=True)
                write = find_write(table, undone)
                wrote |= write is not None
                if write is None or write.is_undone:
                    continue
                if write.later_writers and not force:
                    later = ", ".join(write.later_writers)
                    refusals.append(f"{fqn} has since been written by {later}. Undo that first, or too with --force")
                else:
                    restore = plan_restore(warehouse, table, write.version - 1)
                    steps.append(_step(run, declared, restore, undone, write.later_writers, selected))
            except WarehouseError as error:
                refusals.append(str(error))
    if refusals:
        raise WarehouseError("\n  ".join([f"Run {undone} can't be rolled back, and no table was touched:", *refusals]))
    if not wrote:
        raise WarehouseError(
            f"Run {undone} loaded none of the selected tables in {warehouse.root}, as far back as their logs reach. "
            "Look up the id in _meta.pipeline_run_log. A rollback is undone by running the pipeline again."
        )
    return steps


def move_of_rollback(run: Run, selected: list[str], undone: int) -> Move:
    """It goes by the tables as they are by then, so a repeat publishes what a killed rollback has restored."""
    warehouse = run.platform.warehouse

    def move(state: PublishedState) -> PublishedState:
        state = under_todays_names(warehouse, state, run.graph.pipeline.tables)
        tables = [warehouse.open(run.graph.pipeline.tables[fqn], starting_over=True) for fqn in selected]
        altered = {}
        for table in tables:
            if (write := find_write(table, undone)) and write.is_undone and not write.later_writers:
                restored = TableVersion.of(table)
                altered[table.fqn] = Altered(restored._replace(version=write.version - 1), restored)
        after = after_command(state, altered)
        return after if after == state else _without_publication(run, after, tables, altered, undone)

    return move


def _without_publication(
    run: Run, state: PublishedState, tables: list[Snapshot], restored: Collection[str], undone: int
) -> PublishedState:
    """A run also publishes what earlier runs wrote, as when it mends a failure. Those tables are held back again."""
    warehouse = run.platform.warehouse
    number = state_after_run(warehouse, undone)
    after = stored_state(warehouse, number) if number else None
    before = stored_state(warehouse, after.previous or 0) if after and after.execution_id == undone else None
    if not (after and before):
        return state
    published, held_back, failed = dict(state.tables), dict(state.held_back), dict(state.failed)
    for table in tables:
        fqn, latest = table.fqn, TableVersion.of(table)
        was, became, held = before.version_of(table.id), after.version_of(table.id), before.held_back.get(fqn)
        if fqn in before.failed:
            failed.setdefault(fqn, before.failed[fqn])
        if fqn not in restored and not (became and became.has_rows_of(published.get(fqn))):
            continue
        if was and not was.has_rows_of(became) and not was.has_rows_of(latest):
            # A version that `maintain` has cleared away can't be published again.
            with suppress(WarehouseError):
                open_version(table, was)
                published[fqn] = was
        if fqn in restored or held_back.get(fqn) == after.held_back.get(fqn):
            held_back.pop(fqn, None)
            held_back |= {fqn: held._replace(table=latest)} if held and held.table.has_rows_of(latest) else {}
    state = replace(state, tables=published, held_back=held_back, failed=failed)
    return _without_failures(run.graph, state, after.failed.keys() - before.failed.keys())


def _without_failures(graph: Graph, state: PublishedState, of_the_run: set[str]) -> PublishedState:
    """A failure goes with its run, unless some of the rows that it failed on are still waiting."""
    waiting = {fqn for fqn, held in state.held_back.items() if not held.table.has_rows_of(state.tables.get(fqn))}
    undone = {fqn for fqn in of_the_run & graph.reads.keys() if waiting.isdisjoint(reachable([fqn], graph.reads))}
    return replace(state, failed={fqn: cause for fqn, cause in state.failed.items() if fqn not in undone})


def _step(
    run: Run, owner: Table, restore: Restore, undone: int, later_writers: list[str], selected: list[str]
) -> Alteration:
    table = restore.table
    target = f"version {restore.version}" if restore.version >= 0 else "empty, as never built"
    plan = f"version {table.version} -> {target}; {table.row_count} -> {restore.transaction.row_count} row(s)"
    plan += f"; also undoes {', '.join(later_writers)}" if later_writers else ""
    lines = [plan, *_losses(run.platform.warehouse, owner, restore)]
    if not table.fqn.endswith(QUARANTINE) and (left := ", ".join(_neighbours_left(run, owner, undone, selected))):
        lines.append(f"what that run wrote to {left} stays, so readers may see rows that don't belong together")
    return Alteration(
        owner, table, lines, lambda: restore.apply(run.execution_id), Findings((f"rollback of run {undone}",))
    )


def _neighbours_left(run: Run, owner: Table, undone: int, selected: list[str]) -> Iterator[str]:
    """Names the parents and children that the run wrote too, and that this rollback leaves out."""
    graph = run.graph
    for fqn in sorted({*graph.reads[owner.fqn], *graph.children[owner.fqn]}.difference(selected)):
        with suppress(WarehouseError):
            write = find_write(run.platform.warehouse.open(graph.pipeline.tables[fqn], starting_over=True), undone)
            if write and not write.is_undone:
                yield fqn


def _losses(warehouse: Warehouse, owner: Table, restore: Restore) -> list[str]:
    """Logic can be computed again, but a source may have moved on since."""
    if restore.table.fqn.endswith(QUARANTINE) or not (owner.source and owner.keeps_history and restore.loses_rows):
        return []
    if owner.captures_log:
        memories = LogMemory.of(restore.state.source), LogMemory.of(restore.table.state.source)
        if LogFolder(warehouse.root, owner.source.system).can_replay(*memories):
            return ["the next run takes these changes in again, from the stored log"]
    what = "versions" if owner.strategy.keeps_versions else "rows"
    return [
        f"LOSES the {what} that this undoes, unless `{owner.source.system}` can deliver them again; "
        "--keep-sources undoes only the tables with logic"
    ]
