"""Where a stored table differs from what its `columns` and `description` declare. The log alone tells."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from pipetree_assets.config.model import Table
from pipetree_assets.config.type_names import sql_name
from pipetree_assets.table.snapshot import Snapshot
from pipetree_assets.table.state import State


def pending_renames(table: Table, stored: Snapshot) -> dict[str, str]:
    """For each column that is still stored under its former name: the name that it will have."""
    names = {name.lower(): name for name in _stored_types(stored)}
    return {names[old]: names.get(new.lower(), new) for old, new in table.new_names.items() if old in names}


def pending_types(table: Table, stored: Snapshot) -> dict[str, tuple[str, str]]:
    """For each column that is stored in another type than its declared one: those two types."""
    declared = ((name, kind, table.declared(name).type) for name, kind in _stored_types(stored).items())
    return {name: (kind, wanted) for name, kind, wanted in declared if wanted not in (None, kind) and wanted}


def pending_drops(table: Table, stored: Snapshot) -> list[str]:
    return [name for name in _stored_types(stored) if table.declared(name).drop]


def with_renames(state: State, renames: Mapping[str, str]) -> State:
    """The state as if the columns had always had their new names."""
    if not renames:
        return state
    lower = {old.lower(): new.lower() for old, new in renames.items()}

    def renamed(names: Iterable[str]) -> list[str]:
        return sorted({renames.get(name, name) for name in names})

    identity: dict[str, Any] = {
        option: [lower.get(name, name) for name in value] if isinstance(value, list) else lower.get(value, value)
        for option, value in state.identity.items()
        if option in ("business_key", "sequence_by", "surrogate_key", "partition_by")
    }
    identity["business_key"].sort()
    if expression := state.identity.get("valid_from"):
        spelled = {old.lower(): new for old, new in renames.items()}
        identity["valid_from"] = re.sub(r"'[^']*'|\w+", lambda word: spelled.get(word[0].lower(), word[0]), expression)
    return replace(
        state,
        identity=state.identity | identity,
        unfilled=[name for name in state.unfilled if name not in {*renames, *renames.values()}],
        source_names={name: given for name, given in state.source_names.items() if name not in renames},
        event_shapes=[renamed(shape) for shape in state.event_shapes],
    )


def _stored_types(stored: Snapshot) -> dict[str, str]:
    fields = stored.log.schema["fields"] if stored.state.is_built else []
    return {field["name"]: sql_name(field["type"]) for field in fields}
