"""Stops logic that would take a parent's closed, deleted or removed rows for live ones. It starts no engine."""

from collections.abc import Mapping

from pipetree_assets.errors import LogicError
from pipetree_assets.graph.unfiltered import DeadRows
from pipetree_assets.pipeline.attempt import Attempt
from pipetree_assets.table.scan import Scan
from pipetree_assets.table.snapshot import Snapshot


def require_live_parents(attempt: Attempt) -> None:
    """This also judges a table that is up to date, since an earlier release may have built it from such rows."""
    faults = []
    for found in attempt.run.graph.unfiltered.get(attempt.table.fqn, ()):
        if found.rows is DeadRows.CLOSED:
            faults += [found] * Scan.of(attempt.parents[found.parent]).has_rows_with("_is_current", False)
        elif found.rows is DeadRows.DELETED and (found.is_likely or attempt.parents[found.parent].state.imported):
            faults += [found] * Scan.of(attempt.parents[found.parent]).has_rows_with("_is_deleted", True)
    if faults:
        raise LogicError(" ".join(f"The logic {fault}." for fault in faults))


def require_nothing_removed(attempt: Attempt, seen: Mapping[str, Snapshot]) -> None:
    """This judges `incremental` logic whose result lacks `_is_deleted`. `seen` has the parents' changed rows."""
    for found in attempt.run.graph.unfiltered[attempt.table.fqn]:
        view = seen.get(found.parent) or attempt.parents[found.parent]
        if found.rows is DeadRows.REMOVED and Scan.of(view).has_rows_with("_is_deleted", True):
            raise LogicError(f"The logic {found}.")
