"""`renamed_from`: what a run does for a table that is still stored under its former name."""

from pipetree_assets.config.model import Table
from pipetree_assets.errors import WarehouseError, did_you_mean
from pipetree_assets.pipeline.run import Run
from pipetree_assets.results import Findings
from pipetree_assets.table.upkeep.moving import inherit_erasures, move_table


def carry_over(run: Run, table: Table) -> Findings:
    """Moves the former table to its new name, whose lock is held. A dry run reads it where it is."""
    warehouse, former = run.platform.warehouse, table.renamed_from
    if former is None:
        return Findings()
    if not warehouse.needs_move(former, table.fqn):
        if any(warehouse.location(table.fqn).children()):
            return Findings()
        if advice := did_you_mean(former, _likely_meant(run, former)):
            raise WarehouseError(
                f"renamed_from: the warehouse has no {former}.{advice} To start this table empty, remove renamed_from."
            )
        if not run.dry_run:
            inherit_erasures(warehouse, former, table.fqn)
        return Findings((f"renamed_from: the warehouse has no {former}, so this table starts empty",))
    if run.dry_run:
        return Findings((f"{former} would be renamed to this table",))
    with warehouse.turn(former, run.stop_if_cancelled), run.platform.classifying_errors():
        run.platform.unregister(former)
        move_table(warehouse, former, table.fqn)
    return Findings((f"{former} was renamed to this table",))


def _likely_meant(run: Run, former: str) -> list[str]:
    """Stored tables that nothing in the file names, and whose names are much like this one, their schemas aside."""
    named = {name for table in run.graph.pipeline.tables.values() for name in (table.fqn, table.renamed_from)}
    unnamed = set(run.platform.warehouse.tables()) - named
    return [fqn for fqn in unnamed if did_you_mean(former.partition(".")[2], [fqn.partition(".")[2]])]
