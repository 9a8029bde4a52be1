"""Undoes a run: checks every table that it wrote, and only then restores them."""

from pipetree_assets.commands.alteration import Alteration
from pipetree_assets.config.model import Table
from pipetree_assets.errors import WarehouseError
from pipetree_assets.pipeline.run import Run
from pipetree_assets.results import Findings
from pipetree_assets.table.upkeep.restore import Restore, find_write, plan_restore
from pipetree_assets.table.warehouse import QUARANTINE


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
                    steps.append(_step(run, declared, restore, undone, write.later_writers))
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


def _step(run: Run, owner: Table, restore: Restore, undone: int, later_writers: list[str]) -> Alteration:
    table = restore.table
    target = f"version {restore.version}" if restore.version >= 0 else "empty, as never built"
    plan = f"version {table.version} -> {target}; {table.row_count} -> {restore.transaction.row_count} row(s)"
    plan += f"; also undoes {', '.join(later_writers)}" if later_writers else ""
    lines = [plan, *_losses(owner, restore)]
    return Alteration(
        owner, table, lines, lambda: restore.apply(run.execution_id), Findings((f"rollback of run {undone}",))
    )


def _losses(owner: Table, restore: Restore) -> list[str]:
    """Logic can be computed again, but a source may have moved on since."""
    if restore.table.fqn.endswith(QUARANTINE) or not (owner.source and owner.keeps_history and restore.loses_rows):
        return []
    what = "versions" if owner.strategy.keeps_versions else "rows"
    return [
        f"LOSES the {what} that this undoes, unless `{owner.source.system}` can deliver them again; "
        "--keep-sources undoes only the tables with logic"
    ]
