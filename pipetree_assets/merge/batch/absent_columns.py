"""Names in the pipeline file that are no column of the batch or of the table.

The column may be yet to come, as in JSON, or the name may come from a layer's defaults. But if a column is spelled
almost like it, that one may be meant, and would be stored without its setting: tracked, unmasked, or without its past.
"""

from collections.abc import Iterable
from difflib import get_close_matches

from pipetree_assets.config.column_names import safe_name
from pipetree_assets.engine.base import Note
from pipetree_assets.errors import BatchError
from pipetree_assets.merge.sql.work_columns import AUDIT, HISTORY
from pipetree_assets.merge.target import Target

# `prize` is this much like `price`; `created_at` is less like `updated_at`.
_SLIP_LIKENESS = 0.8


def judge_absent_columns(target: Target, in_batch: Iterable[str], note: Note) -> None:
    table = target.table
    stored, given = {name.lower() for name in target.schema.names}, {name.lower() for name in in_batch}
    present = {*stored, *given, *AUDIT, *HISTORY, (table.surrogate_key or "").lower()}
    declared = [name for name, column in table.columns.items() if not column.drop]
    for option, names in {"ignore_columns": table.merge.ignore_columns, "columns": declared}.items():
        for name in (name for name in names if name.lower() not in present):
            cause = f"{option}: there is no column `{name}`"
            # A `pii` mark holds under the safe spelling of its name too.
            is_unmarked = table.declared(name).pii and safe_name(name).lower() not in present
            if option == "ignore_columns" or is_unmarked or table.declared(name).type:
                _refuse_slip(cause, name, given - {*map(str.lower, names)})
            note(f"{cause} so far")
    for former, name in table.new_names.items() if stored else ():
        if name.lower() not in stored and not table.declared(name).drop:
            cause = f"renamed_from: the table has no column `{former}`"
            _refuse_slip(cause, former, stored - given - AUDIT.keys() - HISTORY.keys())
            note(f"{cause}, so `{name}` is new")


def _refuse_slip(cause: str, name: str, candidates: set[str]) -> None:
    for meant in get_close_matches(name.lower(), candidates, n=1, cutoff=_SLIP_LIKENESS):
        raise BatchError(f"{cause}. Did you mean `{meant}`? Correct `{name}` in the pipeline file, or take it out.")
