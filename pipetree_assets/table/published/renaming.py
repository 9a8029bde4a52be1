"""Carries a table's place in the published state over to its new name."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TypeVar

from pipetree_assets.config.model import Table
from pipetree_assets.table.published.model import Candidate, PublishedState
from pipetree_assets.table.warehouse import Warehouse

_Value = TypeVar("_Value")


def under_todays_names(
    warehouse: Warehouse,
    state: PublishedState,
    declared: Mapping[str, Table],
    built: Mapping[str, Candidate] | None = None,
) -> PublishedState:
    """Follows the tables that a run has moved. Ids in `built` tell of a move that is no longer declared."""
    known = {*state.tables, *state.held_back, *state.failed}
    renamed = {table.renamed_from: fqn for fqn, table in declared.items() if table.renamed_from in known}
    names = {candidate.table.id: fqn for fqn, candidate in (built or {}).items()}
    renamed |= {old: names[table.id] for old, table in state.tables.items() if names.get(table.id, old) != old}
    moved = {old: new for old, new in renamed.items() if old and not any(warehouse.location(old).children())}
    if not moved:
        return state

    def rename(mapping: Mapping[str, _Value]) -> dict[str, _Value]:
        return {moved.get(fqn, fqn): value for fqn, value in mapping.items() if moved.get(fqn) not in mapping}

    held_back = {fqn: held._replace(parents=rename(held.parents)) for fqn, held in rename(state.held_back).items()}
    return replace(state, tables=rename(state.tables), held_back=held_back, failed=rename(state.failed))
