"""Whether a table with logic may be computed in slices, as far as that can be told without reading a row."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pipetree_assets.config.model import Strategy, Table
from pipetree_assets.graph.dependencies import Graph
from pipetree_assets.graph.slicing.cuts import Slicing
from pipetree_assets.pipeline.attempt import Attempt
from pipetree_assets.pipeline.survey import Scope
from pipetree_assets.results import Findings
from pipetree_assets.table.state import Basis, fingerprint


def slicing_for(graph: Graph, table: Table, schemas: Mapping[str, Mapping[str, Any]]) -> Slicing:
    """By the declaration and the logic alone. `schemas` has those of the parents that are built."""
    logic, explicit = graph.logic[table.fqn], "the key `incremental` shows it only changed rows"
    causes = {
        "the table has `refresh: full`": table.refresh == "full",
        f"an `append` table takes all that its logic gives; {explicit}": table.strategy is Strategy.APPEND,
        f"the logic is Python; {explicit}": logic.language == "python",
        "the table reads itself": table.fqn in {*logic.tables, *table.references},
        "the SQL depends on more than the pipeline's tables, such as the clock, chance or an unknown function": (
            not graph.is_repeatable(table.fqn)
        ),
    }
    if cause := next((cause for cause, applies in causes.items() if applies), None):
        return Slicing(obstacle=cause)
    from pipetree_assets.graph.slicing.choice import slicing_of

    slicing = slicing_of(graph, table, schemas)
    return Slicing(obstacle=f"the logic has {slicing.obstacle}") if slicing.obstacle else slicing


def with_slicing(attempt: Attempt, scope: Scope) -> Scope:
    """Sets `is_sliced`, or else says how the table is computed and why."""
    graph, table = attempt.run.graph, attempt.table
    if table.logic is None:
        return replace(scope, findings=Findings())
    if scope.days and attempt.state.days.keys() - {str(day) for day in scope.days.build}:
        return as_incremental(scope, f"{len(scope.days.build)} day(s) by {table.partition_by}")
    if table.partition_by or table.incremental:
        return as_whole(scope, _why_whole(attempt) or scope.inputs.span or "all its days are to be computed")
    schemas = {fqn: attempt.parents[fqn].schema for fqn in graph.logic[table.fqn].tables if fqn != table.fqn}
    scope = replace(scope, slicing=slicing_for(graph, table, schemas), findings=Findings())
    cause = _why_whole(attempt) or scope.slicing.obstacle or _why_stored_rows_may_differ(attempt, scope)
    return as_whole(scope, cause) if cause else replace(scope, is_sliced=True)


def as_whole(scope: Scope, cause: str) -> Scope:
    return replace(scope, is_sliced=False, findings=Findings(figures={"refresh": "full", "refresh_reason": cause}))


def as_incremental(scope: Scope, extent: str) -> Scope:
    return replace(scope, findings=Findings(figures={"refresh": "incremental", "refresh_reason": extent}))


def basis_of(attempt: Attempt, scope: Scope, checked: Findings) -> Basis | None:
    """What the next run must know of this one."""
    if attempt.table.logic is None:
        return None
    # A parent that is no longer read keeps its entry, so that its rows are not taken twice if it returns.
    earlier = attempt.state.basis.parents if attempt.state.basis else {}
    if scope.inputs.data_versions.keys() - earlier.keys():
        # But not under a former name, to which it may return too.
        earlier = {fqn: version for fqn, version in earlier.items() if fqn in attempt.run.graph.pipeline.tables}
    passed = _filters(attempt) if all(verdict.passed for verdict in checked.verdicts) else None
    return Basis(earlier | scope.inputs.data_versions, passed, list(scope.slicing.key))


def _why_whole(attempt: Attempt) -> str | None:
    options = attempt.run.options
    if attempt.run.init:
        return "--init"
    if not attempt.state.is_built:
        return "a first load"
    if options.detects_changes:
        return None
    return f"run mode {options.run_mode}" if options.partition_detection else "partition_detection is off"


def _why_stored_rows_may_differ(attempt: Attempt, scope: Scope) -> str | None:
    """The slices that are left alone must be what a full computation would make of them, and pass its checks."""
    latest = attempt.stored.latest
    if latest.basis is None or latest.inputs is None:
        return "it is not known what the stored rows were computed from"
    if not scope.inputs.differ_only_in_parents(latest.inputs, latest.basis.parents):
        return "the logic, the table's keys or the engine have changed"
    if latest.basis.passed_checks != _filters(attempt):
        changed = "the checks or the erased keys have changed"
        return changed if latest.basis.passed_checks else "a check failed in the last run"
    return None


def _filters(attempt: Attempt) -> str:
    """A fingerprint of what keeps rows of the logic out of the table."""
    erased = sorted(digest for hashes in attempt.stored.erasures.hashes for digest in hashes.digests)
    return fingerprint([check.model_dump(exclude_defaults=True) for check in attempt.table.checks], *erased)
