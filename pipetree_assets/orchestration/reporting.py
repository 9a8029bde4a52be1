"""Ends a run with its rows in the run log and at most one message, under any executor.

Each table's result goes into Dagster's event log. Whichever process finds all results there reports; of several,
the one whose claim was logged first. The failure sensor finishes the job for a run that died.
"""

import json
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import dagster as dg

from pipetree_assets.graph.walking import reachable, reversed_edges
from pipetree_assets.logic.platform import Platform
from pipetree_assets.orchestration import dagster_private as private
from pipetree_assets.orchestration.check_events import answer_open_checks
from pipetree_assets.orchestration.project import RUN, RUN_TAGS, SELECTION, Project
from pipetree_assets.orchestration.related_runs import RelatedRuns
from pipetree_assets.pipeline.publishing import move_of_run
from pipetree_assets.pipeline.run import Run
from pipetree_assets.report.digest import format_target
from pipetree_assets.report.failures import describe
from pipetree_assets.results import FAILED, SKIPPED, UPSTREAM_FAILED, RunDigest, TableResult
from pipetree_assets.table import clock
from pipetree_assets.table.run_log import append_to_run_log, last_failed
from pipetree_assets.table.state.model import new_token
from pipetree_assets.targets.sending import send_to_targets
from pipetree_assets.watching.rounds import Round

_RESULT, _CLAIM = "pipetree/result", "pipetree/claim"
# Run tags. Their value is the run's id, because re-executing a run copies its tags.
_LOGGED, _MAILED = "pipetree/logged", "pipetree/mail_settled"
# A run tag with `RunDigest.unpublished` as JSON.
UNPUBLISHED = "pipetree/unpublished"
_EVENTS = ("ENGINE_EVENT", "STEP_START", "STEP_FAILURE", "STEP_SKIPPED")
_INTERRUPTED = ("Interrupted", "The run was interrupted.")
_STEP_DIED = "The table's process died. It may have been killed for lack of memory."


class RunReport:
    def __init__(
        self,
        project: Project,
        platform: Platform,
        instance: dg.DagsterInstance,
        run: dg.DagsterRun,
        warn: Callable[[str], None],
    ) -> None:
        self._project, self._platform, self._instance, self._run = project, platform, instance, run
        self.warn = project.caller.on_warning if project.caller else warn
        self.secrets = project.secrets(platform)
        record = instance.get_run_record_by_id(run.run_id)
        # Dagster sets a run's resources up again for whoever reads its outputs afterwards.
        self.was_over = bool(record and record.dagster_run.is_finished)
        started = record and (record.start_time or record.create_timestamp.replace(tzinfo=UTC).timestamp())
        self.execution_id = clock.to_stamp(datetime.fromtimestamp(started, UTC) if started else datetime.now(UTC))
        self.selected = project.caller.request.steps if project.caller else project.tables_of_run(instance, run)
        config: Any = run.run_config.get("resources", {})
        given = config.get(RUN, {}).get("config", {}).get("round")
        # None unless `--watch` or the watch sensor has started the run.
        self.round = None if given is None else Round(**given)
        self.related = RelatedRuns(project, instance, run)
        self._results: dict[str, TableResult] = {}
        # It is set when this process reports the run.
        self.digest: RunDigest | None = None
        # When each table's first attempt began, and how many it has had.
        self.started: dict[str, tuple[int, int]] = {}

    def new_result(self, fqn: str, status: str, **fields: Any) -> TableResult:
        table = self._project.graph.pipeline.declared[fqn]
        tags = list(filter(None, self._run.tags.get(RUN_TAGS, "").split(",")))
        fields |= {"run_tags": tags, "dagster_run_id": self._run.run_id, "is_round": bool(self.round)}
        return TableResult(self.execution_id, fqn, table.layer, table.strategy.value, status, **fields)

    def record(self, result: TableResult) -> None:
        self._results[result.table_fqn] = result
        if not private.is_temporary(self._instance):
            self._log_event(f"{result.table_fqn}: {result.status}", {_RESULT: json.dumps(vars(result))})
        self.announce(result)
        if result.status == FAILED and self._project.caller:
            # A table outside the run passes no failure on.
            below = reachable([result.table_fqn], self._project.graph.awaited_by, within={*self.selected})
            for fqn in sorted(below - {result.table_fqn}):
                self.announce(self.new_result(fqn, UPSTREAM_FAILED))

    def announce(self, result: TableResult) -> None:
        """Hands the result to the progress lines and the live page."""
        if self._project.caller:
            self._project.caller.on_result(result)

    def send_if_last(self, run: Run, *, interrupted: bool) -> RunDigest | None:
        """Returns the digest, if this process was the one to report a real run."""
        if self.was_over:
            return None
        if self._unfinished():
            self._read_events()
            if not interrupted and (self._unfinished() or not self._wins_claim()):
                return None
        digest = self._digest(*_INTERRUPTED) if interrupted else self._digest()
        if not digest.dry_run:
            digest = self._write_run_log(digest, is_cut_short=interrupted)
        if not (interrupted or digest.publishing_error):
            digest = self._with_targets(run, digest)
        self.digest = digest
        if self._project.caller:
            self._project.caller.digest = digest
        if digest.dry_run:
            return None
        has_failed = any(r.status == FAILED and r.error_type != "Interrupted" for r in self._news(digest))
        has_failed |= bool(set(digest.unpublished).difference(self.round.unpublished if self.round else ()))
        if digest.unpublished:
            private.add_run_tags(self._instance, self._run, {UNPUBLISHED: json.dumps(digest.unpublished)})
        # A run that was ended from outside may yet be marked as failed, and is then the sensor's to report.
        if has_failed or not interrupted:
            self._notify(digest, None, has_failed=has_failed)
            self._mark(_MAILED)
        # An interrupted run is to end at once, and Dagster rightly shows its checks as skipped.
        if not interrupted:
            self._answer_checks(digest)
        return digest

    def send_for_dead_run(self, cause: str) -> None:
        """Does whatever the run did not live to do."""
        tags = (self._instance.get_run_by_id(self._run.run_id) or self._run).tags
        if not self.selected or tags.get(_MAILED) == self._run.run_id:
            return
        self._read_events()
        self._log_event(self.secrets.redact(cause), {})
        digest = self._digest("RunDied", cause)
        if tags.get(_LOGGED) != self._run.run_id:
            self._write_run_log(digest, is_cut_short=True)
        self._notify(digest, cause, has_failed=not (self.round and self.round.follows_death))
        self._mark(_MAILED)
        self._answer_checks(digest)

    def results_in_events(self) -> dict[str, TableResult]:
        """Returns what a run that has ended has recorded of its tables."""
        self._read_events()
        self._unfinished()
        return self._results

    def _news(self, digest: RunDigest) -> list[TableResult]:
        """Leaves out the results whose failure or warning an earlier round has told of."""
        return [result for result in digest.results.values() if not self.round or self.round.is_news(result)]

    def _answer_checks(self, digest: RunDigest) -> None:
        if private.is_temporary(self._instance) or all(digest.results[fqn].has_succeeded for fqn in self.selected):
            return
        try:
            answer_open_checks(self._project, self._platform, self._instance, self._run, digest)
        except Exception as error:
            self.warn(f"Dagster lacks the results of some checks: {describe(error, self.secrets.redact).message}")

    def _unfinished(self) -> list[str]:
        """Returns the selected tables without a result, after marking those that a failure blocks."""
        graph = self._project.graph
        for fqn in sorted(self.selected, key=graph.depth.__getitem__):
            parents = (self._results.get(parent) for parent in graph.waits_for[fqn])
            if fqn not in self._results and any(p and p.status in (FAILED, UPSTREAM_FAILED) for p in parents):
                self._results[fqn] = self.new_result(fqn, UPSTREAM_FAILED)
        return [fqn for fqn in self.selected if fqn not in self._results]

    def _read_events(self) -> None:
        for entry in private.events_of(self._instance, self._run.run_id, *_EVENTS):
            event = entry.get_dagster_event()
            fqn = self._project.table_of_step(entry.step_key)
            if row := private.engine_event_value(event, _RESULT):
                result = TableResult(**json.loads(row))
                self._results[result.table_fqn] = result
            elif fqn and event.is_step_start:
                self.started.setdefault(fqn, (clock.to_stamp(datetime.fromtimestamp(entry.timestamp, UTC)), 1))
            elif fqn and event.is_step_failure and fqn not in self._results:
                self._results[fqn] = self._cut_short(fqn, *self._cause_of(event))
            elif fqn and event.is_step_skipped:
                self._results.setdefault(fqn, self.new_result(fqn, SKIPPED))
            elif not fqn and event.is_step_failure and entry.step_key:
                for blocked in self._tables_below(entry.step_key):
                    self._results.setdefault(blocked, self.new_result(blocked, UPSTREAM_FAILED))

    def _cause_of(self, failure: dg.DagsterEvent) -> tuple[str, str]:
        """Returns the type and message for a step that failed without a result of ours."""
        error = private.error_of(failure)
        if not error or error.cls_name in (None, "ChildProcessCrashException"):
            return "RunDied", _STEP_DIED
        if error.cls_name == dg.DagsterExecutionInterruptedError.__name__:
            return _INTERRUPTED
        return error.cls_name, self.secrets.redact(error.message.strip())

    def _tables_below(self, step_key: str) -> set[str]:
        """Returns the selected tables that wait for one of the user's own steps."""
        children = defaultdict(list, reversed_edges(private.parents_of_steps(self._instance, self._run)))
        below = map(self._project.table_of_step, reachable([step_key], children))
        return set(self.selected).intersection(below)

    def _cut_short(self, fqn: str, error_type: str, cause: str) -> TableResult:
        started_at, attempts = self.started.get(fqn, (None, 1))
        return self.new_result(
            fqn, FAILED, attempts=attempts, started_at=started_at, error_type=error_type, error_message=cause
        )

    def _wins_claim(self) -> bool:
        if private.is_temporary(self._instance):
            return True
        token = new_token()
        self._log_event("Every table has ended.", {_CLAIM: token})
        entries = private.events_of(self._instance, self._run.run_id, "ENGINE_EVENT")
        claims = (private.engine_event_value(entry.get_dagster_event(), _CLAIM) for entry in entries)
        return next(filter(None, claims)) == token

    def _digest(self, error_type: str = "", cause: str = "") -> RunDigest:
        """`cause` says why the run ended early, if it did."""
        for fqn in self._unfinished():
            if cause and fqn in self.started:
                self._results[fqn] = self._cut_short(fqn, error_type, cause)
        for fqn in self._unfinished():
            self._results[fqn] = self.new_result(fqn, SKIPPED, notes=["the run ended before this table began"])
        tables = self._project.graph.pipeline.runnable
        results = {fqn: self._results.get(fqn) or self.new_result(fqn, SKIPPED) for fqn in tables}
        is_dry = bool(self._project.caller and self._project.caller.request.dry_run)
        return RunDigest(self.execution_id, results, interrupted=error_type == "Interrupted", dry_run=is_dry)

    def _write_run_log(self, digest: RunDigest, *, is_cut_short: bool) -> RunDigest:
        """Returns the digest with what came of publishing. A run that was cut short publishes nothing."""
        results = list(digest.results.values())
        try:
            warehouse = self._platform.warehouse
            inherited, due = self.related.built_earlier - {*self.selected}, self.related.left_to_backfill(self.selected)
            move = None if is_cut_short else move_of_run(self._project.graph, warehouse, results, inherited, due)
            rows = list(filter(self.round.is_worth_logging, results)) if self.round else results
            state = append_to_run_log(warehouse, rows, self._run.run_id, move, again=is_cut_short)
        except Exception as error:
            cause = describe(error, self.secrets.redact).message
            self.warn(f"The run log was not written, so nothing was published: {cause}")
            return replace(digest, publishing_error=f"The run log was not written: {cause}")
        self._mark(_LOGGED)
        for result in results:
            result.published_state = state.number
        held_back = {fqn: held.cause for fqn, held in sorted(state.held_back.items()) if fqn in self.selected}
        # Rounds would say it every second.
        if not (is_cut_short or self.round) or any(result.status == FAILED for result in self._news(digest)):
            for cause in sorted(set(held_back.values())):
                names = ", ".join(fqn for fqn in held_back if held_back[fqn] == cause)
                self.warn(f"Held back from readers, as {cause}: {names}")
        return replace(digest, held_back=held_back)

    def _with_targets(self, run: Run, digest: RunDigest) -> RunDigest:
        try:
            digest = replace(digest, targets=send_to_targets(run, around_each=private.raising_interrupts))
        except dg.DagsterExecutionInterruptedError:
            return replace(digest, interrupted=True)
        for target in () if private.is_temporary(self._instance) else digest.targets.values():
            self._log_event(format_target(target), {})
        return digest

    def _notify(self, digest: RunDigest, run_error: str | None, *, has_failed: bool) -> None:
        # The channels in the file are production's.
        if self._project.caller and self._project.caller.request.defer:
            return
        graph, notifications = self._project.graph, self._project.graph.pipeline.notifications
        recovered = self._recovered(digest) if "recovery" in notifications.occasions else []
        has_warning = any(result.has_warning for result in self._news(digest))
        applies = {"failure": has_failed, "warning": has_warning, "recovery": bool(recovered)}
        if not (occasions := [occasion for occasion in notifications.occasions if applies[occasion]]):
            return
        from pipetree_assets.orchestration.notifying import notify
        from pipetree_assets.report.mail import run_mail

        selection = self._run.tags.get(SELECTION) or f"{len(self.selected)} table(s), job {self._run.job_name}"
        mail = run_mail(digest, graph, selection, run_error and self.secrets.redact(run_error), recovered)
        notify(mail, occasions, notifications, self.secrets, self._run.run_id, self.warn)

    def _recovered(self, digest: RunDigest) -> list[str]:
        try:
            failed = self.round.failing if self.round else last_failed(self._platform.warehouse, digest.execution_id)
        except Exception as error:
            self.warn(f"The run log can't tell what has recovered: {describe(error, self.secrets.redact).message}")
            return []
        return [fqn for fqn, result in digest.results.items() if fqn in failed and result.has_succeeded]

    def _mark(self, tag: str) -> None:
        private.add_run_tags(self._instance, self._run, {tag: self._run.run_id})

    def _log_event(self, message: str, metadata: dict[str, str]) -> None:
        private.log_engine_event(self._instance, self._run, message, metadata)
