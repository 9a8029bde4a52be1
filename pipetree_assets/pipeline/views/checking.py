"""A view's step in a run. A view that has passed with the same inputs is left alone, and no engine starts for it."""

from dataclasses import dataclass

from pipetree_assets.config.model import Table
from pipetree_assets.graph.dependencies import Graph
from pipetree_assets.pipeline.attempt import Parents
from pipetree_assets.pipeline.run import Run
from pipetree_assets.results import Findings
from pipetree_assets.table.state.model import fingerprint


@dataclass(frozen=True)
class CheckedView:
    # It changes whenever the view's rows may have.
    data_version: str
    findings: Findings


def check_view(run: Run, view: Table) -> CheckedView:
    """Raises if a check that blocks has failed."""
    graph, parents = run.graph, Parents(run, view.fqn)
    logic, declaration = graph.logic[view.fqn], graph.declaration(view.fqn)
    versions = {fqn: [parents[fqn].state.data_version, parents[fqn].schema] for fqn in graph.reads[view.fqn]}
    inputs = fingerprint(declaration, versions, run.platform.settings.engine)
    if run.checked_inputs.get(view.fqn) == inputs and not run.init and _is_repeatable(graph, view):
        findings = Findings(figures={"up_to_date": True})
    else:
        from pipetree_assets.pipeline.views.judging import judge_view

        findings = judge_view(run, view, parents)
    data_version = fingerprint(logic.texts, [versions[fqn] for fqn in logic.tables])
    return CheckedView(
        data_version, findings + Findings(figures={"checked_inputs": inputs, "declaration": declaration})
    )


def _is_repeatable(graph: Graph, view: Table) -> bool:
    """Says whether the verdicts provably depend on nothing but the pipeline's tables, and so not on the clock."""
    from pipetree_assets.graph.sql_code.scan import is_pure_expression

    conditions = [check.expect for check in view.table_checks if check.expect]
    return all(query.pure for query in graph.queries_checked(view.fqn)) and all(map(is_pure_expression, conditions))
