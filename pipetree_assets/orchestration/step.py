"""One execution of a table's asset. The body plans the write; the IO manager writes and commits."""

import random
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, NoReturn, TypeVar

import dagster as dg

from pipetree_assets.caching import cached_property
from pipetree_assets.commands.freshness import age_of
from pipetree_assets.errors import TransientError
from pipetree_assets.orchestration import dagster_private as private
from pipetree_assets.orchestration.check_events import (
    NOT_WRITTEN,
    StandingWarning,
    evaluation,
    severity_of,
    with_warning,
)
from pipetree_assets.orchestration.deliveries import WatchedSource
from pipetree_assets.orchestration.markdown import as_markdown
from pipetree_assets.orchestration.metadata import materialization_metadata
from pipetree_assets.orchestration.partition_events import PartitionEvents
from pipetree_assets.orchestration.run_state import RunState
from pipetree_assets.orchestration.specs import TableAsset
from pipetree_assets.pipeline.attempt import open_attempt
from pipetree_assets.pipeline.plan import Plan
from pipetree_assets.pipeline.stages import plan_table
from pipetree_assets.report.digest import one_line
from pipetree_assets.report.failures import Failure, describe
from pipetree_assets.results import (
    FAILED,
    RETRIED,
    RUNNING,
    SCHEMA_POLICY,
    SKIPPED,
    SUCCEEDED,
    Findings,
    TableResult,
    Verdict,
    row_figures,
)
from pipetree_assets.table import clock
from pipetree_assets.table.transaction import Transaction

ATTEMPTS = 3
_FIRST_WAIT_SECONDS = 1.0
_WAIT_GROWTH = 4


_Result = TypeVar("_Result")


class TableStep:
    """The asset's output: it has the plan, and turns the outcome of each stage into Dagster's events and a result."""

    plan: Plan

    def __init__(self, context: dg.OpExecutionContext, state: RunState, fqn: str, asset: TableAsset) -> None:
        self._context, self._state, self._asset = context, state, asset
        number = context.retry_number + 1
        started_at, _ = state.report.started.get(fqn, (clock.now(), 0))
        state.report.started[fqn] = (started_at, number)
        self._result = state.report.new_result(fqn, RUNNING, attempts=number, started_at=started_at)
        self._result.notes += state.stale_inputs.get(fqn, [])
        self._verdicts: list[Verdict] = []
        # Holds the attempt, with its lock and staging folder, from the plan until the commit or a failure.
        self._held = ExitStack()

    def events(self) -> Iterator[Any]:
        self._state.report.announce(self._result)
        with self._held:
            planned = self._try(self._plan)
            if isinstance(planned, Failure):
                # Dagster records a failed check only if the body yields it, which is why the body plans.
                if self._is_recorded and not self._will_retry(planned):
                    yield from self._checks_of_failure()
                self._fail(planned)
            self.plan = planned
            self._take(planned.findings)
            # Read before the write, after which the asset's events may be wiped.
            warnings = self._standing_warnings()
            yield self._output()
        if self._result.status != SKIPPED:
            yield from (self._check_result(name, warnings.get(name)) for name in self._asset.checks)

    def run(self, stage: Callable[..., _Result], *arguments: Any) -> _Result:
        """The IO manager runs its stages through this. If one fails, so does the table, or it is tried again."""
        outcome = self._try(lambda: stage(*arguments))
        if isinstance(outcome, Failure):
            self._fail(outcome)
        return outcome

    def succeed(self, context: dg.OutputContext, written: Transaction, version: int | None) -> None:
        if self._delivery:
            self._leave_receipts(self._delivery)
        self._held.close()
        result = self._result
        result.notes += [*self.plan.findings.effects, *written.notes]
        if version is not None:
            result.version_after = version
        if result.version_after is not None:
            result.versions = self.plan.versions(max(result.version_after, self.plan.attempt.stored.version))
        if result.status == RUNNING:
            self._judge_freshness()
            # After a run of some days, the others may be of an earlier declaration.
            if not (self._state.run.options.is_partial and self._asset.table.partition_by):
                result.declaration = self._state.run.graph.declaration(result.table_fqn)
            result.status = SUCCEEDED if result.attempts == 1 else RETRIED
        self._finish(result)
        if self._is_recorded:
            metadata = materialization_metadata(self.plan, written, result, self._asset.key_of)
            context.add_output_metadata(metadata)
            if self._partitions:
                self._partitions.log(result.partitions, written, metadata)

    def _plan(self) -> Plan:
        run, table = self._state.run, self._asset.table
        run.stop_if_cancelled()
        attempt = self._held.enter_context(open_attempt(run, table, self._result.attempts))
        self._state.staging_folders.append(attempt.staging)
        return plan_table(attempt)

    def _judge_freshness(self) -> None:
        run, table = self._state.run, self._asset.table
        if table.freshness and not run.dry_run:
            verdict = age_of(run.platform.warehouse, table, table.freshness, datetime.now(UTC)).verdict
            self._take(Findings(() if verdict.passed else (f"freshness: {verdict.message}",), (verdict,)))

    def _output(self) -> dg.Output["TableStep"]:
        """A table that is skipped still has one, because the tables below it wait for that."""
        is_misleading = self._result.status == SKIPPED or (self._partitions and self._partitions.lacks_an_asked_day)
        version = dg.DataVersion(self.plan.state.data_version or "empty")
        return private.output(self, version, is_materialization=not is_misleading)

    @property
    def _is_recorded(self) -> bool:
        """Says whether anybody can look at Dagster's events afterwards."""
        return not (private.is_temporary(self._context.instance) and self._state.project.caller)

    @cached_property
    def _partitions(self) -> PartitionEvents | None:
        days = self._asset.spec.partitions_def
        return PartitionEvents(self._context, days, self.plan) if days and self._is_recorded else None

    @cached_property
    def _delivery(self) -> WatchedSource | None:
        """Returns None unless a sensor may be watching the table's files, and this run takes all of them in."""
        run, table, instance = self._state.run, self._asset.table, self._context.instance
        is_watched = not (private.is_temporary(instance) or self._state.project.crons.keys().isdisjoint(table.tags))
        return WatchedSource.of(run, instance, table) if is_watched and not run.options.is_partial else None

    def _leave_receipts(self, delivery: WatchedSource) -> None:
        try:
            delivery.leave_receipts(self.plan.listing, self.plan.state, self._state.whole_tags(self._asset.table))
        except (OSError, TransientError) as error:
            # The table has committed. At worst a sensor launches a run that finds nothing to do.
            self._result.notes.append(f"the sensors were not told of this delivery: {error}")

    def _take(self, findings: Findings) -> None:
        self._result.notes = list(dict.fromkeys([*self._result.notes, *findings.notes]))
        self._verdicts += findings.verdicts
        vars(self._result).update(findings.figures)

    def _try(self, work: Callable[[], _Result]) -> _Result | Failure:
        """Gives the failure rather than raise it: an exception's chain would carry secrets into Dagster's events."""
        try:
            return work()
        except BaseException as error:
            self._held.close()
            self._take(Findings.of(error))
            if isinstance(error, KeyboardInterrupt | dg.DagsterExecutionInterruptedError):
                self._state.run.cancel()
                raise
            if self._state.run.cancelled.is_set():
                return Failure("Interrupted", "The run was interrupted.", is_transient=False)
            return describe(error, self._redact)

    def _redact(self, text: str) -> str:
        return self._state.run.redact_for(self._result.table_fqn, text)

    def _will_retry(self, failure: Failure) -> bool:
        # The next round tries a table again that has failed before. To wait here would hold up all others.
        was_failing = (earlier := self._state.report.round) and self._result.table_fqn in earlier.failing
        return failure.is_transient and self._result.attempts < ATTEMPTS and not was_failing

    def _fail(self, failure: Failure) -> NoReturn:
        result, text = self._result, f"{failure.type}: {failure.message}"
        if self._will_retry(failure):
            wait = _FIRST_WAIT_SECONDS * _WAIT_GROWTH ** (result.attempts - 1) * random.uniform(0.5, 1.5)
            self._warn(f"attempt {result.attempts} of {ATTEMPTS} failed; the next is in {wait:.1f} s. {text}")
            raise dg.RetryRequested(max_retries=ATTEMPTS - 1, seconds_to_wait=wait)
        failed = replace(result, status=FAILED, error_type=failure.type, error_message=failure.message, partitions=[])
        vars(failed).update(row_figures(0, 0, 0), snapshot_deleted=0)
        self._finish(failed)
        raise dg.Failure(text, allow_retries=False)

    def _finish(self, result: TableResult) -> None:
        redact = self._redact
        result.notes, result.schema_changes = list(map(redact, result.notes)), list(map(redact, result.schema_changes))
        result.failed_checks = sorted({verdict.name for verdict in self._verdicts if not verdict.passed})
        result.ended_at = clock.now()
        elapsed = clock.from_stamp(result.ended_at) - clock.from_stamp(result.started_at or result.ended_at)
        result.duration_ms = round(elapsed.total_seconds() * 1000)
        for note in result.notes:
            # `run_pipeline` has given these at the start of the run.
            self._warn(note, tell_caller=note not in self._state.stale_inputs.get(result.table_fqn, []))
        self._state.report.record(result)
        if self._state.run.dry_run and result.status != FAILED:
            passed = [v for v in self._verdicts if v.passed and v.name != SCHEMA_POLICY]
            result.notes += [f"{verdict.name} passed: {verdict.message}" for verdict in passed]

    def _warn(self, text: str, tell_caller: bool = True) -> None:
        self._context.log.warning(one_line(text))
        if tell_caller and (caller := self._state.project.caller):
            caller.on_warning(f"{self._result.table_fqn}: {text}")

    def _standing_warnings(self) -> dict[str, StandingWarning | None]:
        """Returns each check's last warning, which must not turn green while its rows are in the table."""
        instance, key, table = self._context.instance, self._asset.spec.key, self._asset.table
        checks = table.table_checks if table.is_view else table.checks
        lenient = [check.name for check in checks if check.on_fail != "fail" and self._is_recorded]
        return {name: StandingWarning.last(instance, dg.AssetCheckKey(key, name)) for name in lenient}

    def _checks_of_failure(self) -> Iterator[dg.AssetCheckEvaluation]:
        for verdict in self._verdicts:
            if verdict.name in self._asset.checks:
                shown = replace(verdict, message=self._state.run.redact(verdict.message))
                yield evaluation(self._context.instance, self._asset.spec.key, shown, NOT_WRITTEN)

    def _check_result(self, name: str, standing: StandingWarning | None) -> dg.AssetCheckResult:
        """Dagster wants one for every check, also where the table was left alone."""
        table, metadata = self._asset.table, None
        judged = next((verdict for verdict in reversed(self._verdicts) if verdict.name == name), None)
        verdict = judged or Verdict(name, True, "no new rows to judge", self._asset.checks[name].blocking)
        if standing and not (judged or standing.days):
            verdict = replace(verdict, passed=False, message=standing.message)
        elif table.partition_by and any(check.name == name for check in table.checks):
            verdict, metadata = with_warning(verdict, standing, self._result.partitions, self.plan.state.days)
        return dg.AssetCheckResult(
            passed=verdict.passed,
            asset_key=self._asset.spec.key,
            check_name=name,
            description=as_markdown(self._state.run.redact(verdict.message)),
            severity=severity_of(verdict),
            metadata=metadata,
        )
