"""The stage that narrows what a table's logic sees to what has changed in its parents."""

from dataclasses import replace

from pipetree_assets.config.model import Strategy
from pipetree_assets.errors import WarehouseError, start_over
from pipetree_assets.merge.target import Target
from pipetree_assets.pipeline.attempt import Attempt
from pipetree_assets.pipeline.refresh.in_slices import InSlices
from pipetree_assets.pipeline.refresh.increments import increment
from pipetree_assets.pipeline.refresh.parent_rows import ParentRows
from pipetree_assets.pipeline.refresh.verdict import as_incremental, as_whole
from pipetree_assets.pipeline.survey import Scope
from pipetree_assets.results import Findings, Report
from pipetree_assets.table.changes import ChangesLost
from pipetree_assets.table.workspace import Workspace


def narrow(attempt: Attempt, work: Workspace, target: Target, scope: Scope) -> Scope:
    """Raises `NeedsWhole` where slices turn out to be unsafe or slow."""
    table = attempt.table
    if table.incremental and attempt.state.is_built:
        return _with_increments(attempt, work, scope)
    if not (scope.is_sliced and (basis := attempt.stored.latest.basis)):
        return replace(scope, findings=Findings())
    read = sorted({*attempt.run.graph.logic[table.fqn].tables, *table.references})
    found = InSlices(work, target, scope.slicing, {fqn: attempt.parents[fqn] for fqn in read}, basis.parents)
    scope = replace(scope, slices=found.slices, views=found.views())
    return as_incremental(scope, f"{found.slices.count} slice(s) by {', '.join(found.slices.names)}")


def _with_increments(attempt: Attempt, work: Workspace, scope: Scope) -> Scope:
    run, table, views, report = attempt.run, attempt.table, {}, Report()
    # An `append` table would take its rows twice.
    is_full = run.options.run_mode == "full" and table.strategy.is_idempotent
    for fqn in table.incremental:
        rows = ParentRows(work, fqn, attempt.parents[fqn], new_names=run.graph.pipeline.tables[fqn].new_names)
        try:
            exchange = rows.view.exchange_since(attempt.state.taken_from(fqn))
        except ChangesLost as cause:
            report.note(_doing_without(attempt, fqn, cause))
        else:
            views[fqn] = rows.holding(work.stage_files(increment(rows, exchange, table, with_all_rows=is_full)))
    if is_full or not views:
        scope = as_whole(scope, "run mode full" if is_full else "the changes of its parents are not known")
    else:
        scope = as_incremental(scope, f"the changed rows of {', '.join(views)}")
    return replace(scope, views=views, findings=scope.findings + report.findings)


def _doing_without(attempt: Attempt, fqn: str, cause: ChangesLost) -> str:
    table, basis = attempt.table, attempt.state.basis
    if basis and fqn not in basis.parents:
        return f"{fqn} is new to this table, so the logic saw all its rows"
    why = cause if basis else "this table was imported, or written by an earlier release"
    if table.strategy.is_idempotent:
        parent = attempt.run.graph.pipeline.tables[fqn]
        loses_rows = parent.strategy is Strategy.REPLACE or parent.merge.delete_mode == "hard"
        if basis and loses_rows and attempt.run.options.run_mode != "full":
            raise WarehouseError(
                f"It is not known which rows {fqn} has lost, since {why}. To take in all that it has, and delete no "
                f"key, run once with --run-mode full. {start_over(table.fqn)}"
            )
        return f"the logic saw all rows of {fqn}, and none that was removed, since {why}"
    raise WarehouseError(
        f"It is not known which rows of {fqn} this table has taken, since {why}. To append all of them once more, run "
        f"it once without `incremental`. {start_over(table.fqn)}"
    )
