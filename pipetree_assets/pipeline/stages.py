"""A table's way, from what changed upstream to the write that is due. docs/development.md has a glossary.

Each stage takes values and returns an immutable one, with its own notes and counts. Nothing is written here: the IO
manager takes the plan through the last two stages, `write` and `commit`.
"""

from pyarrow import ArrowException

from pipetree_assets.errors import NeedsWhole, PipetreeError, TransientError
from pipetree_assets.pipeline.attempt import Attempt
from pipetree_assets.pipeline.discarding import count_discarded
from pipetree_assets.pipeline.live_rows import require_live_parents
from pipetree_assets.pipeline.plan import Merge, Plan, plan_without_batch
from pipetree_assets.pipeline.refresh.verdict import as_whole, basis_of, with_slicing
from pipetree_assets.pipeline.survey import Nothing, Scope, survey, with_whole_source
from pipetree_assets.results import SKIPPED, Findings, Report


def plan_table(attempt: Attempt) -> Plan:
    plan = _plan_write(attempt)
    is_skipped = plan.findings.figures.get("status") == SKIPPED
    if is_skipped or not (attempt.table.table_checks and plan.view.state.is_built):
        return plan
    from pipetree_assets.pipeline.table_checks import check_table

    return check_table(plan)


def _plan_write(attempt: Attempt) -> Plan:
    with Report() as report, attempt.classifying_errors():
        scope = report(survey(attempt))
        if scope.findings.figures.get("status") != SKIPPED:
            require_live_parents(attempt)
        if isinstance(scope, Nothing):
            return plan_without_batch(attempt, scope)
        scope = report(with_slicing(attempt, scope))
        if scope.is_sliced:
            try:
                return _plan_scope(attempt, scope, report.findings)
            except TransientError:
                raise
            except (NeedsWhole, PipetreeError, OSError, ArrowException) as error:
                # A failure may come of rows that the logic saw without their partners, so only the whole can tell.
                attempt.run.stop_if_cancelled()
                cause = error if isinstance(error, NeedsWhole) else f"in slices it met a {type(error).__name__}"
                scope = report(as_whole(scope, str(cause)))
        elif attempt.table.compares_keys:
            try:
                return _plan_scope(attempt, scope, report.findings)
            except NeedsWhole as cause:
                report.note(str(cause))
                scope = with_whole_source(attempt, scope)
        return _plan_scope(attempt, scope, report.findings)


def _plan_scope(attempt: Attempt, scope: Scope, earlier: Findings) -> Plan:
    # These import PySpark, which a table that is left alone does not wait for.
    from pipetree_assets import merge
    from pipetree_assets.pipeline.reading import cut_to_scope, read, referenced_tables
    from pipetree_assets.pipeline.refresh.narrowing import narrow

    run, table = attempt.run, attempt.table
    strategy = merge.strategy_for(table)
    target = merge.Target.of(table, strategy.needs, attempt.stored, run.execution_id, init=run.init)
    work = merge.Workspace(lambda: run.platform.engine, attempt.staging)
    with Report() as report, attempt.classifying_errors():
        scope = report(narrow(attempt, work, target, scope))
        delivery = report(read(attempt, work, target, scope))
        with merge.blaming_expressions(delivery.batch):
            batch = report(cut_to_scope(attempt, scope, delivery))
            layout = report(merge.apply_schema_policy(work, target, batch))
            stored, referenced = merge.StoredRows(work, target, layout), referenced_tables(attempt, work)
            if batch.parts:
                checked = report(merge.prepare_extracts(work, target, batch, layout, referenced))
            else:
                prepared = merge.with_other_slices(stored, report(merge.prepare(work, target, batch, layout)))
                checked = report(merge.run_checks(work, table, batch, prepared, referenced))
            is_whole = bool(scope.source and scope.source.reader.request.full)
            prepared = merge.with_missing_keys(stored, checked.batch, delivery.keys, is_whole=is_whole)
            change = report(merge.add_unknown_member(stored, strategy.changes(stored, prepared)))
            report.add(merge.guard_snapshot(stored, prepared, change, is_accepted=table.fqn in run.accept_deletes))
        report.add(count_discarded(attempt, change.counts.inserted))
        inputs = scope.inputs.of_result(batch.days, delivery.computed_by)
        basis = basis_of(attempt, scope, checked.findings)
        write = merge.decide_write(stored, change, inputs, delivery.memory, scope.listing, basis)
        return Plan(attempt, Merge(write, checked.rejected, delivery.verify), earlier + report.findings, scope.listing)
