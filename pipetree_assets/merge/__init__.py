"""The stages from a batch to a commit, written once in Spark SQL for both engines. Importing this imports PySpark."""

from pipetree_assets.merge.batch.intake import blaming_expressions
from pipetree_assets.merge.judging.checks import run_checks
from pipetree_assets.merge.judging.guard import guard_snapshot
from pipetree_assets.merge.late_renames import with_late_versions
from pipetree_assets.merge.preparing.compared_keys import with_missing_keys
from pipetree_assets.merge.preparing.extracts import DatedBatch, prepare_extracts
from pipetree_assets.merge.preparing.other_slices import with_other_slices
from pipetree_assets.merge.preparing.prepare import Prepared, prepare
from pipetree_assets.merge.rows.unknown_member import add_unknown_member
from pipetree_assets.merge.schema.policy import apply_schema_policy
from pipetree_assets.merge.stored_rows import StoredRows
from pipetree_assets.merge.strategies import strategy_for
from pipetree_assets.merge.target import Target
from pipetree_assets.merge.writing.next_state import decide_write

__all__ = [
    "DatedBatch",
    "Prepared",
    "StoredRows",
    "Target",
    "add_unknown_member",
    "apply_schema_policy",
    "blaming_expressions",
    "decide_write",
    "guard_snapshot",
    "prepare",
    "prepare_extracts",
    "run_checks",
    "strategy_for",
    "with_late_versions",
    "with_missing_keys",
    "with_other_slices",
]
