"""`history: dated`: takes each span of days through `prepare` and the checks, and joins what they say."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date

from pipetree_assets.config.model import SchemaPolicy
from pipetree_assets.engine.base import union
from pipetree_assets.errors import BatchError, SchemaError
from pipetree_assets.merge.batch.intake import Batch
from pipetree_assets.merge.judging.checks import Referenced, run_checks
from pipetree_assets.merge.judging.rejected import all_rejected
from pipetree_assets.merge.preparing.prepare import Prepared, prepare
from pipetree_assets.merge.schema.layout import Layout
from pipetree_assets.merge.sql.frames import totals
from pipetree_assets.merge.sql.work_columns import EXTRACT_DAY, IS_DATA
from pipetree_assets.merge.target import Target
from pipetree_assets.partitions.days import day_number
from pipetree_assets.results import SCHEMA_POLICY, Findings, Report, Verdict
from pipetree_assets.table.workspace import Workspace


@dataclass(frozen=True)
class ExtractDay:
    """What is known of one day's extract without reading its rows again."""

    rows: int
    # The lower-case names of the columns that it came with.
    columns: frozenset[str]
    # From `prepare_extracts` on: how many of the rows are no delete rows.
    keys: int = 0


Extracts = Mapping[date, ExtractDay]


@dataclass(frozen=True, kw_only=True)
class DatedBatch(Batch):
    # The same rows in spans of a few consecutive days, so that no query holds them all. They have `EXTRACT_DAY`.
    spans: Sequence[tuple[Batch, Extracts]]


@dataclass(frozen=True, kw_only=True)
class PreparedSpan(Prepared):
    extracts: Extracts

    def rows_for_min_rows(self) -> tuple[int, str]:
        """Each extract counts by itself."""
        rows, day = min((extract.keys, day) for day, extract in self.extracts.items())
        return rows, f" in the extract of {day}"


@dataclass(frozen=True, kw_only=True)
class PreparedExtracts(Prepared):
    spans: Sequence[PreparedSpan]


def prepare_extracts(
    work: Workspace, target: Target, batch: DatedBatch, layout: Layout, referenced: Mapping[str, Referenced]
) -> PreparedExtracts:
    spans, findings = [], []
    for rows, extracts in batch.spans:
        _require_columns(target, extracts, layout)
        with Report() as report:
            prepared = report(prepare(work, target, rows, layout))
            span = PreparedSpan(**vars(prepared), extracts=_recounted(extracts, prepared))
            # A run that only withdraws a day has no rows to check.
            spans.append(report(run_checks(work, target.table, rows, span, referenced)) if extracts else span)
        findings.append(_dated(report.findings, list(extracts)) if len(batch.spans) > 1 else report.findings)
    counts = sum(span.rows for span in spans), sum(span.data_rows for span in spans)
    frame, rejected = union([span.frame for span in spans]), all_rejected(span.rejected for span in spans)
    return PreparedExtracts(frame, *counts, batch.days, _joined(findings), rejected=rejected, spans=spans)


def _recounted(extracts: Extracts, prepared: Prepared) -> Extracts:
    """Counts each day's rows and keys after duplicates and NULL keys have gone."""
    if prepared.data_rows == sum(extract.rows for extract in extracts.values()):
        return {day: replace(extract, keys=extract.rows) for day, extract in extracts.items()}
    found = totals(prepared.frame, [EXTRACT_DAY], "count(*)", f"count_if({IS_DATA})").collect()
    rows, keys = ({counts[0]: counts[place] for counts in found} for place in (1, 2))
    if prepared.erased_rows:
        # An extract that holds only erased keys is not one that came empty.
        rows = {day_number(day): extract.rows for day, extract in extracts.items()} | rows
    return {
        day: replace(extract, rows=rows.get(day_number(day), 0), keys=keys.get(day_number(day), 0))
        for day, extract in extracts.items()
    }


def _require_columns(target: Target, extracts: Extracts, layout: Layout) -> None:
    """The batch has a column if any of its days has, so each day is judged here."""
    for day, extract in extracts.items():
        lacking = [field for field in layout.written if extract.rows and field.name.lower() not in extract.columns]
        if needed := [field for field in lacking if field in layout.event_identity]:
            raise BatchError(
                f"The extract of {day} has no column `{needed[0].name}`, which business_key or merge.sequence_by "
                "names. Deliver it again with that column, or list the day in merge.skip_days."
            )
        if lacking and target.table.schema_policy is SchemaPolicy.FAIL:
            message = (
                f"The extract of {day} has no column `{lacking[0].name}`, as other extracts have. "
                "Correct it, or change schema_policy from fail to evolve or ignore."
            )
            raise Findings(verdicts=(Verdict(SCHEMA_POLICY, False, message),)).attach(SchemaError(message))


def _dated(findings: Findings, days: Sequence[date]) -> Findings:
    when = str(days[0]) if len(days) == 1 else f"{days[0]} to {days[-1]}"
    verdicts = tuple(replace(verdict, message=f"{when}: {verdict.message}") for verdict in findings.verdicts)
    return replace(findings, notes=tuple(f"{when}: {note}" for note in findings.notes), verdicts=verdicts)


def _joined(findings: Sequence[Findings]) -> Findings:
    """Joins the spans' findings, so that each check has one verdict and the counts add up."""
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
