"""The rows for which a keyed strategy has decided on an action, materialized and counted."""

from collections.abc import Mapping
from dataclasses import dataclass

from pyspark.sql import DataFrame

from pipetree_assets.merge.change_set import Patch, is_one_of
from pipetree_assets.merge.sql.work_columns import ACTION, IS_STORED, REMOVE
from pipetree_assets.merge.stored_rows import StoredRows
from pipetree_assets.table.workspace import Workspace

# The action for a delete row that comes too late. It changes nothing, and the user is told.
LATE_DELETE = "late delete"
# The action for a row that is refused because it has no sequence.
UNORDERED = "unordered"
_ACTIONS = ("insert", "update", "touch", "delete", "missing", "unplaced", "late", REMOVE, LATE_DELETE, UNORDERED)
_PATCHES = f"{IS_STORED} and not {is_one_of(LATE_DELETE)}"


@dataclass(frozen=True)
class Decisions:
    # Each row has an `ACTION` and `IS_STORED`.
    frame: DataFrame
    counts: Mapping[str, int]
    # How many of them change a stored row.
    patched: int

    @staticmethod
    def materialize(work: Workspace, *parts: DataFrame) -> "Decisions":
        """Leaves out the rows whose action is NULL. Each part is computed by a query of its own."""
        rows = [part.where(f"{ACTION} is not null") for part in parts]
        has_action = (f"{ACTION} = '{action}'" for action in _ACTIONS)
        decided, (patched, *counts) = work.materialize_and_tally(rows, _PATCHES, *has_action)
        return Decisions(decided, dict(zip(_ACTIONS, counts, strict=True)), patched)

    def count(self, *actions: str) -> int:
        return sum(self.counts[action] for action in actions)

    def rows(self, *actions: str) -> DataFrame:
        return self.frame.where(is_one_of(*actions))

    def patch(self, among: StoredRows, matches: str, updates: Mapping[str, Mapping[str, str]]) -> Patch:
        return Patch(
            among,
            self.frame.where(_PATCHES),
            matches,
            {action: values for action, values in updates.items() if self.count(action)},
            self.patched,
            removed_rows=self.count(REMOVE),
        )
