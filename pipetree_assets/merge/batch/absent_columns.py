"""Names in the pipeline file that are no column of the batch or of the table.

The column may be yet to come, as in JSON, or the name may come from a layer's defaults. But if a column is spelled
almost like it, that one may be meant, and would be stored without its setting: tracked, unmasked, or without its past.
"""

from collections.abc import Iterable
from difflib import get_close_matches

from pipetree_assets.config.by_name import spellings
from pipetree_assets.config.column_names import safe_name
from pipetree_assets.engine.base import Note
from pipetree_assets.errors import BatchError
from pipetree_assets.merge.sql.work_columns import AUDIT, HISTORY
from pipetree_assets.merge.target import Target
from pipetree_assets.table.schema.declared_columns import renames_of_nothing

# `prize` is this much like `price`; `created_at` is less like `updated_at`.
_SLIP_LIKENESS = 0.8


def judge_absent_columns(target: Target, in_batch: Iterable[str], note: Note) -> None:
    table = target.table
    stored, given = spellings(target.schema.names), spellings(in_batch)
    present = spellings([*stored, *given, *AUDIT, *HISTORY, table.surrogate_key or ""])
    declared = [name for name, column in table.columns.items() if not column.drop]
    for option, names in {"ignore_columns": table.merge.ignore_columns, "columns": declared}.items():
        for name in (name for name in names if name not in present):
            cause = f"{option}: there is no column `{name}`"
            # A `pii` mark holds under the safe spelling of its name too.
            is_unmarked = table.declared(name).pii and safe_name(name) not in present
            if option == "ignore_columns" or is_unmarked or table.declared(name).type:
                _refuse_slip(cause, name, given, but=names)
            note(f"{cause} so far")
    for missing, name in renames_of_nothing(table, target.stored).items() if stored else ():
        cause = f"renamed_from: the table has no column `{missing}`"
        _refuse_slip(cause, missing, stored, but=[*given, *AUDIT, *HISTORY])
        note(f"{cause}, so `{name}` is new")


def _refuse_slip(cause: str, name: str, among: Iterable[str], but: Iterable[str]) -> None:
    candidates = {*map(str.lower, among)} - {*map(str.lower, but)}
    for meant in get_close_matches(name.lower(), candidates, n=1, cutoff=_SLIP_LIKENESS):
        raise BatchError(f"{cause}. Did you mean `{meant}`? Correct `{name}` in the pipeline file, or take it out.")
