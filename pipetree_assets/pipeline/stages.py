"""A table's way, from what changed upstream to the write that is due. docs/development.md has a glossary.

Each stage takes values and returns an immutable one, with its own notes and counts. Nothing is written here: the IO
manager takes the plan through the last two stages, `write` and `commit`. The stages that handle rows are
listed in `building.py`.
"""

from dataclasses import replace

from pipetree_assets.pipeline.attempt import Attempt
from pipetree_assets.pipeline.live_rows import require_live_parents
from pipetree_assets.pipeline.plan import Plan, plan_without_batch
from pipetree_assets.pipeline.scope import Nothing
from pipetree_assets.pipeline.survey import survey
from pipetree_assets.pipeline.upstream import Upstream
from pipetree_assets.results import SKIPPED, Report


def plan_table(attempt: Attempt) -> Plan:
    plan = _plan_write(attempt)
    is_skipped = plan.findings.figures.get("status") == SKIPPED
    if is_skipped or not (attempt.table.table_checks and plan.state.is_built):
        return plan
    from pipetree_assets.pipeline.table_checks import check_table

    return check_table(plan)


def _plan_write(attempt: Attempt) -> Plan:
    with Report() as report, attempt.classifying_errors():
        upstream = Upstream(attempt)
        scope = report(survey(attempt, upstream)).scope
        if report.findings.figures.get("status") != SKIPPED:
            require_live_parents(attempt)
        if isinstance(scope, Nothing):
            return plan_without_batch(attempt, scope, report.findings)
        # This imports PySpark, which a table that is left alone does not wait for.
        from pipetree_assets.pipeline.building import plan_rows

        plan = plan_rows(attempt, upstream, scope)
        return replace(plan, findings=report.findings + plan.findings)
