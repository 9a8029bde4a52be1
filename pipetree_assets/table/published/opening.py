"""Opens a table as a published state has it."""

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from pipetree_assets.config.model import Table
from pipetree_assets.errors import WarehouseError
from pipetree_assets.table.published.model import PublishedState, TableVersion
from pipetree_assets.table.published.past import PIN_ADVICE
from pipetree_assets.table.published.saved import saved_versions
from pipetree_assets.table.scan import Scan
from pipetree_assets.table.snapshot import Snapshot
from pipetree_assets.table.warehouse import Warehouse

if TYPE_CHECKING:
    from pipetree_assets.table.workspace import Workspace


def open_published(
    warehouse: Warehouse, state: PublishedState, table: Table | str, workspace: "Callable[[], Workspace]"
) -> Snapshot | None:
    """Gives None for a table that the state lacks. The columns have today's names."""
    latest = warehouse.open(table, starting_over=True)
    wanted = state.version_of(latest.id, latest.fqn)
    return wanted and open_version(latest, wanted, workspace)


def open_version(
    latest: Snapshot, wanted: TableVersion, workspace: "Callable[[], Workspace] | None" = None
) -> Snapshot:
    """Gives that version, or the latest if it has the same rows. Logic needs a `workspace` to read some."""
    if TableVersion.of(latest).has_rows_of(wanted):
        return latest
    if saved := saved_versions(latest).get(wanted.version):
        if not Scan.of(past := saved.open(latest, workspace() if workspace else None)).is_damaged():
            return past
    else:
        with suppress(WarehouseError):
            if not Scan.of(past := latest.at(wanted.version)).is_damaged():
                return past
    if TableVersion.of(latest).differs_by_erasures(wanted):
        return latest
    raise WarehouseError(
        f"Version {wanted.version} of {latest.fqn} can no longer be read: `maintain`, `erase` or another program's "
        f"VACUUM has cleared it away. {PIN_ADVICE}"
    )
