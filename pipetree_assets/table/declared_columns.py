"""Where a stored table differs from what its `columns` and `description` declare. The log alone tells."""

from pipetree_assets.config.model import Table
from pipetree_assets.config.type_names import sql_name
from pipetree_assets.table.snapshot import Snapshot


def pending_types(table: Table, stored: Snapshot) -> dict[str, tuple[str, str]]:
    """For each column that is stored in another type than its declared one: those two types."""
    declared = ((name, kind, table.declared(name).type) for name, kind in _stored_types(stored).items())
    return {name: (kind, wanted) for name, kind, wanted in declared if wanted not in (None, kind) and wanted}


def pending_drops(table: Table, stored: Snapshot) -> list[str]:
    return [name for name in _stored_types(stored) if table.declared(name).drop]


def _stored_types(stored: Snapshot) -> dict[str, str]:
    fields = stored.log.schema["fields"] if stored.state.is_built else []
    return {field["name"]: sql_name(field["type"]) for field in fields}
