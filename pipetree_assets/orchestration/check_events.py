"""Keeps what Dagster shows for each check true, also where a run judged only some rows or none.

Dagster shows a check's newest event, and only if that names the asset's newest materialization. Creating a run makes
an event for each of its checks. One that gets no result hides the verdict before it, and turns red if the run fails.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

import dagster as dg

from pipetree_assets.commands.freshness import age_of
from pipetree_assets.logic.platform import Platform
from pipetree_assets.orchestration import dagster_private as private
from pipetree_assets.orchestration.markdown import as_markdown, as_text
from pipetree_assets.orchestration.project import Project
from pipetree_assets.report.digest import format_days, format_error
from pipetree_assets.results import FAILED, FRESHNESS, SKIPPED, RunDigest, Verdict
from pipetree_assets.table.state.model import Day

# Metadata of a result. The first marks that of a failed table, which says nothing about the stored rows.
NOT_WRITTEN = {"rows_written": False}
_FAILING_DAYS = "failing_days"


@dataclass(frozen=True)
class StandingWarning:
    """A `warn` or `drop` check's failure on rows that the table has taken in."""

    message: str
    # Of a partitioned table: each day that failed, with the data version that it had then.
    days: Mapping[str, str] = field(default_factory=dict)

    @staticmethod
    def last(instance: dg.DagsterInstance, key: dg.AssetCheckKey) -> "StandingWarning | None":
        results = private.check_results(instance, key)
        last = next((result for result in results if result.metadata.keys().isdisjoint(NOT_WRITTEN)), None)
        if last is None or last.passed:
            return None
        days: Any = last.metadata[_FAILING_DAYS].value if _FAILING_DAYS in last.metadata else {}
        return StandingWarning(as_text(last.description), days)


def with_warning(
    verdict: Verdict, standing: StandingWarning | None, built: Collection[str], days: Mapping[str, Day]
) -> tuple[Verdict, dict[str, Any]]:
    """Turns the verdict on the days just `built` into one on all days, and gives the metadata to keep with it."""
    earlier = standing.days if standing else {}
    kept = [day for day in earlier if day in days and days[day].data_version == earlier[day] and day not in built]
    new = [] if verdict.passed else verdict.days or built
    if not (failing := {day: days[day].data_version for day in sorted({*kept, *new}) if day in days}):
        return verdict, {}
    parts = [f"{verdict.message} ({format_days(list(new))})"] if new else []
    parts += [f"rows from earlier runs fail ({format_days(kept)})"] if kept else []
    # The last message has examples, and holds for as long as its days do.
    message = standing.message if standing and failing == earlier and not new else "; ".join(parts)
    return replace(verdict, passed=False, message=message), {_FAILING_DAYS: failing}


def severity_of(verdict: Verdict) -> dg.AssetCheckSeverity:
    return dg.AssetCheckSeverity.ERROR if verdict.blocks else dg.AssetCheckSeverity.WARN


def evaluation(
    instance: dg.DagsterInstance, asset: dg.AssetKey, verdict: Verdict, metadata: Mapping[str, Any] | None = None
) -> dg.AssetCheckEvaluation:
    """Returns a result that comes without a materialization. It names the newest one, whichever day that is of."""
    target = private.newest_materialization(instance, asset)
    return dg.AssetCheckEvaluation(
        asset, verdict.name, verdict.passed, metadata, target, severity_of(verdict), as_markdown(verdict.message)
    )


def answer_open_checks(
    project: Project, platform: Platform, instance: dg.DagsterInstance, run: dg.DagsterRun, digest: RunDigest
) -> None:
    """At a run's end, gives a result to each check that a failed, blocked or skipped table has left without one."""
    # A run that is over already is one that died.
    will_succeed = digest.succeeded and not run.is_finished
    for step, key in private.open_checks(instance, run):
        result = digest.results.get(project.table_of_step(step) or "")
        if result is None or result.has_succeeded:
            continue
        table, metadata = project.graph.pipeline.declared[result.table_fqn], NOT_WRITTEN
        if key.name == FRESHNESS and table.freshness:
            verdict = age_of(platform.warehouse, table, table.freshness, datetime.now(UTC)).verdict
        elif result.status == FAILED:
            verdict = Verdict(key.name, False, f"not judged, since the table failed: {format_error(result)}", False)
        elif last := next(private.check_results(instance, key), None):
            blocks, metadata = last.severity is dg.AssetCheckSeverity.ERROR, last.metadata
            verdict = Verdict(key.name, last.passed, as_text(last.description), blocks)
        elif will_succeed:
            # Dagster shows the check as skipped.
            continue
        elif result.status == SKIPPED and result.attempts:
            verdict = Verdict(key.name, True, "no new rows to judge")
        else:
            verdict = Verdict(key.name, False, "not judged, since the run did not reach the table", False)
        verdict = replace(verdict, message=platform.redact(verdict.message))
        private.log_check(instance, run, evaluation(instance, key.asset_key, verdict, metadata))
