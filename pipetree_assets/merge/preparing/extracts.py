"""`history: dated`: takes each part of a batch through `prepare` and the checks, and joins what they say."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date

from pipetree_assets.config.model import SchemaPolicy
from pipetree_assets.engine.base import union
from pipetree_assets.errors import BatchError, SchemaError
from pipetree_assets.merge.batch.intake import Batch
from pipetree_assets.merge.judging.checks import Checked, Referenced, run_checks
from pipetree_assets.merge.judging.rejected import all_rejected
from pipetree_assets.merge.preparing.prepare import Prepared, prepare
from pipetree_assets.merge.schema.layout import Layout
from pipetree_assets.merge.target import Target
from pipetree_assets.results import SCHEMA_POLICY, Findings, Report, Verdict
from pipetree_assets.table.workspace import Workspace


def prepare_extracts(
    work: Workspace, target: Target, batch: Batch, layout: Layout, referenced: Mapping[str, Referenced]
) -> Checked:
    done, findings = [], []
    for part in batch.parts:
        _require_columns(target, part, layout)
        with Report() as report:
            prepared = report(prepare(work, target, part, layout))
            done.append(report(run_checks(work, target.table, part, prepared, referenced)))
        findings.append(_dated(report.findings, list(part.extracts)) if len(batch.parts) > 1 else report.findings)
    parts = tuple(checked.batch for checked in done)
    rows, data_rows = sum(part.rows for part in parts), sum(part.data_rows for part in parts)
    whole = Prepared(union([part.frame for part in parts]), rows, data_rows, batch.days, Findings(), parts=parts)
    return Checked(whole, all_rejected(checked.rejected for checked in done), _joined(findings))


def _require_columns(target: Target, part: Batch, layout: Layout) -> None:
    """The batch has a column if any of its days has, so each day is judged here."""
    for day, extract in part.extracts.items():
        lacking = [field for field in layout.written if extract.rows and field.name.lower() not in extract.columns]
        if needed := [field for field in lacking if field in layout.event_identity]:
            raise BatchError(
                f"The extract of {day} has no column `{needed[0].name}`, which business_key or merge.sequence_by "
                "names. Deliver it again with that column, or list the day in merge.skip_days."
            )
        if lacking and target.table.schema_policy is SchemaPolicy.FAIL:
            message = (
                f"The extract of {day} has no column `{lacking[0].name}`, as other extracts have. "
                "Mend it, or change schema_policy from fail to evolve or ignore."
            )
            raise Findings(verdicts=(Verdict(SCHEMA_POLICY, False, message),)).attach(SchemaError(message))


def _dated(findings: Findings, days: Sequence[date]) -> Findings:
    when = str(days[0]) if len(days) == 1 else f"{days[0]} to {days[-1]}"
    verdicts = tuple(replace(verdict, message=f"{when}: {verdict.message}") for verdict in findings.verdicts)
    return replace(findings, notes=tuple(f"{when}: {note}" for note in findings.notes), verdicts=verdicts)


def _joined(findings: Sequence[Findings]) -> Findings:
    """A check has one verdict, and the counts add up."""
    figures: Counter[str] = Counter()
    by_check = defaultdict(list)
    for found in findings:
        figures.update(found.figures)
        for verdict in found.verdicts:
            by_check[verdict.name].append(verdict)
    verdicts = []
    for its in by_check.values():
        shown = [verdict for verdict in its if not verdict.passed] or its
        verdicts.append(replace(shown[0], message="; ".join(verdict.message for verdict in shown)))
    return Findings(tuple(note for found in findings for note in found.notes), tuple(verdicts), dict(figures))
