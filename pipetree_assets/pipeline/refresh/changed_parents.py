"""`incremental`: decides, parent by parent, whether the logic sees the changed rows or all of them."""

from pipetree_assets.config.model import Strategy
from pipetree_assets.errors import ChangesLost, WarehouseError, start_over
from pipetree_assets.pipeline.attempt import Attempt
from pipetree_assets.pipeline.refresh.increments import increment
from pipetree_assets.pipeline.refresh.narrowing import refreshed
from pipetree_assets.pipeline.refresh.parent_rows import ParentRows
from pipetree_assets.results import Report
from pipetree_assets.table.changes import Changes
from pipetree_assets.table.snapshot import Snapshot
from pipetree_assets.table.state.inputs import Inputs


def changed_parents(attempt: Attempt, then: Inputs, report: Report) -> dict[str, Snapshot]:
    """Gives each such parent with only the rows that have changed since the table's last commit, which had `then`."""
    run, table, views = attempt.run, attempt.table, {}
    # An `append` table would take its rows twice.
    is_full = run.options.run_mode == "full" and table.strategy.is_idempotent
    for fqn in table.incremental:
        rows = ParentRows(attempt.work, attempt.parents[fqn])
        try:
            changes = Changes.since(rows.table, then.taken_from(rows.table.id, fqn))
        except ChangesLost as cause:
            report.note(_doing_without(attempt, then, fqn, cause))
        else:
            views[fqn] = rows.cut_to(increment(rows, changes, table, with_all_rows=is_full))
    if is_full or not views:
        report.add(refreshed("full", "run mode full" if is_full else "the changes of its parents are not known"))
    else:
        report.add(refreshed("incremental", f"the changed rows of {', '.join(views)}"))
    return views


def _doing_without(attempt: Attempt, then: Inputs, fqn: str, cause: ChangesLost) -> str:
    """Gives a note on a parent whose changes are not known, or fails where rows might come twice or stay."""
    table, is_known = attempt.table, then.is_known
    if is_known and then.parent(attempt.parents[fqn].id, fqn) is None:
        return f"{fqn} is new to this table, so the logic saw all its rows"
    why = cause if is_known else "this table was imported, or written by an earlier release"
    if table.strategy.is_idempotent:
        parent = attempt.run.graph.pipeline.tables[fqn]
        loses_rows = parent.strategy is Strategy.REPLACE or parent.merge.delete_mode == "hard"
        if is_known and loses_rows and attempt.run.options.run_mode != "full":
            raise WarehouseError(
                f"It is not known which rows {fqn} has lost, since {why}. To take in all that it has, and delete no "
                f"key, run once with --run-mode full. {start_over(table.fqn)}"
            )
        return f"the logic saw all rows of {fqn}, and none that was removed, since {why}"
    raise WarehouseError(
        f"It is not known which rows of {fqn} this table has taken, since {why}. To append all of them once more, run "
        f"it once without `incremental`. {start_over(table.fqn)}"
    )
