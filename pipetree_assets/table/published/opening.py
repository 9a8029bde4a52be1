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
    if past := _exactly(latest, wanted, workspace):
        return past
    if TableVersion.of(latest).differs_by_erasures(wanted):
        return latest
    raise _cleared_away(latest, wanted)


def require_files(latest: Snapshot, wanted: TableVersion) -> None:
    """For a pin it is not enough that the latest version has the same rows, since the next run changes those."""
    if not _exactly(latest, wanted, None):
        raise _cleared_away(latest, wanted)


def columns_held_back(warehouse: Warehouse, state: PublishedState, table: Table, published: Snapshot) -> str:
    """Gives a sentence for the error of SQL that may have been written for the latest version, or else nothing."""
    if (cause := state.cause_for(published.id)) is None:
        return ""
    names = [
        name for name in warehouse.open(table, starting_over=True).columns.names if not published.columns.find(name)
    ]
    return f" {table.fqn} is held back, as {cause}, and so still lacks `{'`, `'.join(names)}`." if names else ""


def _exactly(latest: Snapshot, wanted: TableVersion, workspace: "Callable[[], Workspace] | None") -> Snapshot | None:
    if saved := saved_versions(latest).get(wanted.version):
        past = saved.open(latest, workspace() if workspace else None)
        return None if Scan.of(past).is_damaged() else past
    with suppress(WarehouseError):
        return None if Scan.of(past := latest.at(wanted.version)).is_damaged() else past
    return None


def _cleared_away(latest: Snapshot, wanted: TableVersion) -> WarehouseError:
    return WarehouseError(
        f"Version {wanted.version} of {latest.fqn} can no longer be read: `maintain`, `erase` or another program's "
        f"VACUUM has cleared it away. {PIN_ADVICE}"
    )
