"""The settings that give a table's rows their meaning, and so can change only by `pipetree migrate`."""

from typing import Any

from pipetree_assets.config.model import Table
from pipetree_assets.errors import WarehouseError, migrating
from pipetree_assets.table.state.model import State


def identity_of(table: Table) -> dict[str, Any]:
    identity: dict[str, Any] = {
        "strategy": table.strategy.value,
        "business_key": sorted(name.lower() for name in table.business_key),
        "surrogate_key": table.surrogate_key and table.surrogate_key.lower(),
        "history": table.merge.history,
        "first_version": table.merge.first_version,
        "partition_by": table.partition_by and table.partition_by.lower(),
    }
    if table.merge.history == "sequence":
        # The remembered events are told apart, ordered and dated by these.
        identity["valid_from"] = table.merge.valid_from and " ".join(table.merge.valid_from.split())
        identity["sequence_by"] = [name.lower() for name in table.merge.sequence_by]
    return identity


def changed_options(table: Table, state: State) -> dict[str, tuple[str, str]]:
    """Gives each option's stored and declared value, for a message, where the two differ."""
    pairs = {option: (state.identity.get(option, value), value) for option, value in identity_of(table).items()}
    return {option: (_shown(before), _shown(now)) for option, (before, now) in pairs.items() if before != now}


def require_same_identity(table: Table, state: State) -> None:
    for option, (before, now) in changed_options(table, state).items():
        raise WarehouseError(
            f"{table.fqn} was built with {option} {before}, and its file now says {now}. "
            f"Change it back, or {migrating(table.fqn)}."
        )


def _shown(value: Any) -> str:
    return f"[{', '.join(value)}]" if isinstance(value, list) else str(value or "none")
