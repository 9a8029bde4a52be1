"""Where a stored table differs from what its `columns` declare. The log alone tells."""

from collections.abc import Sequence

from pipetree_assets.config.model import Table
from pipetree_assets.config.type_names import sql_name
from pipetree_assets.table.schema.columns import DeltaField, TableColumn
from pipetree_assets.table.snapshot import Snapshot


def pending_types(table: Table, stored: Snapshot) -> dict[str, tuple[str, str]]:
    """Gives the stored and the declared type of each column where they differ."""
    declared = ((column, table.declared(column.name).type) for column in stored.columns if stored.state.is_built)
    return {
        column.name: (kind, wanted)
        for column, wanted in declared
        for kind in (sql_name(field["type"]) for field in column.stored)
        if wanted and wanted != kind
    }


def pending_drops(table: Table, stored: Snapshot) -> list[str]:
    return [name for name in stored.columns.names if stored.state.is_built and table.declared(name).drop]


def renames_of_nothing(table: Table, stored: Snapshot) -> dict[str, str]:
    """Gives the declared renames, as former and new name, for which the table has neither column."""
    absent = ((former, name) for former, name in table.new_names.items() if stored.columns.find(name) is None)
    return {former: name for former, name in absent if not table.declared(name).drop}


def filled_fields(stored: Snapshot, column: TableColumn) -> Sequence[DeltaField]:
    """Gives the stored fields whose types count. One that has never held a value yields to one that has."""
    filled = [field for field in column.stored if field["name"] not in stored.stored_state.unfilled]
    return filled or column.stored[:1]
