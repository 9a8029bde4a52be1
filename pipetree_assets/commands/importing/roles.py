"""Which of the history's columns hold its validity, surrogate keys and audit values, and which are the table's own."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pipetree_assets.commands.importing.request import ImportRequest
from pipetree_assets.config.by_name import ByName, spellings
from pipetree_assets.config.column_names import safe_name
from pipetree_assets.config.model import Table
from pipetree_assets.errors import BatchError, UsageError, did_you_mean
from pipetree_assets.merge.sql.work_columns import AUDIT, HISTORY, SURROGATE

# The work columns of an import, beside `SURROGATE` and the audit columns.
START, END, IS_TOMBSTONE = "version_start", "version_end", "is_tombstone"
_DBT = ("dbt_valid_from", "dbt_valid_to", "dbt_scd_id", "dbt_updated_at", "dbt_is_deleted")


@dataclass(frozen=True)
class Roles:
    # The history's column for each work column.
    special: Mapping[str, str]
    own: Sequence[str]
    # "dbt", "pipetree", or None where the user has named the columns or there are none.
    written_by: str | None

    @property
    def has_versions(self) -> bool:
        return START in self.special


def assign_roles(table: Table, asked: ImportRequest, names: Sequence[str]) -> Roles:
    spelled = ByName([*((safe_name(name), name) for name in names), *((name, name) for name in names)])

    def named(flag: str, name: str) -> str:
        if name not in spelled:
            advice = did_you_mean(name, names) + table.listing(names)
            raise UsageError(f"{flag}: the history has no column `{name}`.{advice}")
        return spelled[name]

    special, written_by = {}, None
    if asked.valid_from and asked.valid_to:
        special = {START: named("--valid-from", asked.valid_from), END: named("--valid-to", asked.valid_to)}
    elif spelled.keys() >= set(_DBT[:2]):
        special = {START: spelled["dbt_valid_from"], END: spelled["dbt_valid_to"]}
    elif spelled.keys() >= {"_valid_from", "_valid_to"}:
        special = {START: spelled["_valid_from"], END: spelled["_valid_to"]}
    start = special.get(START, "").lower()
    if "dbt_is_deleted" in spelled:
        special[IS_TOMBSTONE] = spelled["dbt_is_deleted"]
    if start == "dbt_valid_from":
        written_by = "dbt"
    elif start in ("", "_valid_from") and spelled.keys() >= AUDIT.keys():
        written_by = "pipetree"
        special |= {name: spelled[name] for name in [*AUDIT, "_is_current"] if name in spelled}
    if asked.surrogate_key:
        if not table.surrogate_key:
            raise UsageError(f"--surrogate-key needs a `surrogate_key` on {table.fqn}. Declare one.")
        special[SURROGATE] = named("--surrogate-key", asked.surrogate_key)
    elif table.surrogate_key and table.surrogate_key in spelled:
        special[SURROGATE] = spelled[table.surrogate_key]
    _require_fitting_strategy(table, special, names)
    left_out = spellings([*_DBT, *AUDIT, *HISTORY, *special.values()])
    own = [name for name in names if name not in left_out or _is_needed(table, name)]
    return Roles(special, own, written_by)


def _is_needed(table: Table, name: str) -> bool:
    """A column such as `changed_at` may both date the versions and be one that the table is declared with."""
    words = re.findall(r"\w+", table.merge.valid_from or "")
    declared = spellings([*table.business_key, *table.merge.sequence_by, *words])
    return name in declared or safe_name(name) in declared


def _require_fitting_strategy(table: Table, special: Mapping[str, str], names: Sequence[str]) -> None:
    if table.strategy.keeps_versions and START not in special:
        raise UsageError(
            "The history has neither dbt's nor pipetree's columns for when a version was valid. "
            f"Name them with --valid-from and --valid-to.{table.listing(names)}"
        )
    if START in special and not table.strategy.keeps_versions:
        raise BatchError(
            f"The history has versions, dated by `{special[START]}`, and {table.fqn} is {table.strategy}, which keeps "
            "none. Declare it as scd2, or import a file of the current rows without those columns."
        )
