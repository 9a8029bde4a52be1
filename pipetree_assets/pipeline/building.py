"""The stages that handle rows, in their order: from a scope to the write that is due."""

from dataclasses import replace

from pyarrow import ArrowException

from pipetree_assets import merge
from pipetree_assets.errors import NeedsWhole, PipetreeError, TransientError
from pipetree_assets.merge.schema.layout import stored_layout
from pipetree_assets.pipeline.attempt import Attempt
from pipetree_assets.pipeline.discarding import count_discarded
from pipetree_assets.pipeline.plan import Plan, PlannedWrite
from pipetree_assets.pipeline.reading import cut_to_scope, read, referenced_tables
from pipetree_assets.pipeline.refresh.narrowing import narrow, refresh_figures
from pipetree_assets.pipeline.scope import Days, Keys, Nothing, Whole
from pipetree_assets.pipeline.upstream import Upstream
from pipetree_assets.results import Findings, Report


def plan_rows(attempt: Attempt, upstream: Upstream, scope: Nothing | Whole | Days) -> Plan:
    run, table = attempt.run, attempt.table
    target = merge.Target.of(table, attempt.stored, run.execution_id, init=run.init)
    if isinstance(scope, Nothing):
        target = replace(target, state=target.state.with_day_inputs(scope.renewed_days))
    target, notes = merge.with_late_versions(attempt.work, target)
    attempt.report.add(Findings(effects=notes))
    if isinstance(scope, Nothing):
        return _plan_without_batch(attempt, target, scope)
    try:
        if isinstance(narrowed := narrow(attempt, upstream, target, scope), Keys):
            return _plan_scope(attempt, upstream, target, narrowed)
        scope = narrowed
    except TransientError:
        raise
    except (NeedsWhole, PipetreeError, OSError, ArrowException) as error:
        # A failure may come of rows that the logic saw without their partners, so only the whole can tell.
        run.stop_if_cancelled()
        scope = Whole(str(error) if isinstance(error, NeedsWhole) else f"in slices it met a {type(error).__name__}")
    try:
        return _plan_scope(attempt, upstream, target, scope)
    except NeedsWhole as lacking:
        # Only a whole read brings the keys that `compare_keys` has found, or a value that a log lacks.
        attempt.report.note(str(lacking))
        return _plan_scope(attempt, Upstream(attempt, is_second_read=True), target, scope)


def _plan_without_batch(attempt: Attempt, target: merge.Target, scope: Nothing) -> Plan:
    stored = merge.StoredRows(attempt.work, target, stored_layout(target))
    change = merge.add_unknown_member(stored, merge.strategy_for(attempt.table).without_batch(stored))
    write = merge.decide_write(stored, change, target.state.inputs, target.state.source)
    attempt.report.set(up_to_date=False)
    return Plan(attempt, PlannedWrite(write), attempt.report.findings, scope.listing)


def _plan_scope(attempt: Attempt, upstream: Upstream, target: merge.Target, scope: Whole | Days | Keys) -> Plan:
    run, table, work, strategy = attempt.run, attempt.table, attempt.work, merge.strategy_for(attempt.table)
    with Report() as report, attempt.classifying_errors():
        report.add(refresh_figures(attempt, upstream, scope))
        delivery = report(read(attempt, upstream, target, scope))
        with merge.blaming_expressions(delivery.batch):
            batch = cut_to_scope(attempt, upstream, scope, delivery)
            if batch.days:
                report.set(partitions=[day.isoformat() for day in batch.days.build])
            layout = report(merge.apply_schema_policy(work, target, batch))
            stored, referenced = merge.StoredRows(work, target, layout), referenced_tables(attempt)
            checked: merge.Prepared
            if isinstance(batch, merge.DatedBatch):
                checked = report(merge.prepare_extracts(work, target, batch, layout, referenced))
            else:
                prepared = merge.with_other_slices(stored, report(merge.prepare(work, target, batch, layout)))
                checked = report(merge.run_checks(work, table, batch, prepared, referenced))
            is_whole = bool(upstream.reader and upstream.reader.request.full)
            prepared = merge.with_missing_keys(stored, checked, delivery.keys, is_whole=is_whole)
            change = report(merge.add_unknown_member(stored, strategy.changes(stored, prepared)))
            report.add(merge.guard_snapshot(stored, prepared, change, is_accepted=table.fqn in run.accept_deletes))
        report.add(count_discarded(attempt, change.counts.inserted))
        has_passed = all(verdict.passed for verdict in checked.findings.verdicts)
        inputs = upstream.inputs_of_result(delivery.computed_by, has_passed=has_passed)
        if batch.days and not batch.days.is_complete:
            inputs = inputs.in_doubt()
        write = merge.decide_write(stored, change, inputs, delivery.memory)
    findings = attempt.report.findings + report.findings
    return Plan(
        attempt, PlannedWrite(write, checked.rejected, delivery.verify, delivery.release), findings, inputs.source
    )
