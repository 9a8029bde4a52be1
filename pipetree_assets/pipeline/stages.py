"""A table's way, from what changed upstream to the write that is due. docs/development.md has a glossary.

Each stage takes values and returns an immutable one. Nothing is committed here: the IO manager takes the plan through
the last two stages, `write` and `commit`. The stages that handle rows are listed in `building.py`, which imports
PySpark. A table that is left alone does not wait for that.
"""

from dataclasses import replace

from pipetree_assets.pipeline.attempt import Attempt
from pipetree_assets.pipeline.live_rows import require_live_parents
from pipetree_assets.pipeline.plan import Plan
from pipetree_assets.pipeline.scope import Nothing
from pipetree_assets.pipeline.survey import survey
from pipetree_assets.pipeline.upstream import Upstream
from pipetree_assets.table.writing.switch import pending_switch


def plan_table(attempt: Attempt) -> Plan:
    with attempt.report, attempt.classifying_errors():
        upstream = Upstream(attempt)
        scope = survey(attempt, upstream)
        if not attempt.is_skipped:
            require_live_parents(attempt)
        if isinstance(scope, Nothing) and not _needs_upkeep(attempt):
            plan = Plan(attempt, None, replace(attempt.report.findings, effects=()), scope.listing, scope.renewed_days)
        else:
            from pipetree_assets.pipeline.building import plan_rows

            plan = plan_rows(attempt, upstream, scope)
    if attempt.is_skipped or not (attempt.table.table_checks and plan.state.is_built):
        return plan
    from pipetree_assets.pipeline.table_checks import check_table

    return check_table(plan)


def _needs_upkeep(attempt: Attempt) -> bool:
    """A column is renamed, and deletion vectors are switched on or off, also in a table that has no new rows."""
    if attempt.is_skipped or not attempt.state.is_built:
        return False
    return pending_switch(attempt.table, attempt.stored) is not None or attempt.stored.columns.is_renaming
