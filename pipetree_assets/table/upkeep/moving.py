"""Moves or removes a table with all that belongs to it. Either can be repeated after a crash at any point.

A move first commits the new name to the old table, which stops every other writer and says that the move has begun.
It then copies all files, as hard links or within the store, and deletes the old ones. That entry goes last.
"""

from collections.abc import Iterable

from pipetree_assets.config.model import Table
from pipetree_assets.errors import WarehouseError, did_you_mean
from pipetree_assets.storage import FileInfo, Location
from pipetree_assets.table.log.our_keys import RENAMED_TO
from pipetree_assets.table.transaction import Transaction
from pipetree_assets.table.warehouse import LOG_ENTRY, QUARANTINE, Warehouse


def move_table(warehouse: Warehouse, old: str, new: str) -> None:
    pairs = [pair for pair in [(old, new), (old + QUARANTINE, new + QUARANTINE)] if warehouse.needs_move(*pair)]
    for before, after in pairs:
        if warehouse.renamed_to(before) != after:
            table = warehouse.open(before)
            if any(file.deletion_vector and file.deletion_vector.storage == "p" for file in table.files):
                raise WarehouseError(
                    f"{before} names deletion vectors by their full paths, which a move would break. Under its old "
                    "name, fold them in with Spark's REORG TABLE ... APPLY (PURGE), and then rename it."
                )
            announcement = Transaction(table, "RENAME")
            announcement.record({RENAMED_TO: after})
            announcement.commit()
    for before, after in reversed(pairs):
        for source, target in zip(warehouse.side_folders(before), warehouse.side_folders(after), strict=True):
            _copy(source, target)
        _copy(warehouse.location(before), warehouse.location(after))
        for folder in [*warehouse.side_folders(before), warehouse.staging_folder(before)]:
            folder.delete()
        _delete_table(warehouse.location(before))


def start_without_former(warehouse: Warehouse, table: Table, declared: Iterable[Table], *, dry_run: bool) -> list[str]:
    """Handles a `renamed_from` that names no stored table, and gives the notes on that."""
    former = table.renamed_from
    if former is None or any(warehouse.location(table.fqn).children()):
        return []
    # The schemas are left out, as they would make all names look alike.
    name = former.partition(".")[2]
    similar = [fqn for fqn in unclaimed(warehouse, declared) if did_you_mean(name, [fqn.partition(".")[2]])]
    if advice := did_you_mean(former, similar):
        raise WarehouseError(
            f"renamed_from: the warehouse has no {former}.{advice} To start this table empty, remove renamed_from."
        )
    if not dry_run:
        # The hashes of erased keys outlast a table that was dropped, or never built.
        _copy(warehouse.erased_folder(former), warehouse.erased_folder(table.fqn))
    return [f"renamed_from: the warehouse has no {former}, so this table starts empty"]


def unclaimed(warehouse: Warehouse, declared: Iterable[Table]) -> list[str]:
    """Gives the stored tables that the pipeline file names nowhere."""
    named = {name for table in declared for name in (table.fqn, table.renamed_from)}
    return [fqn for fqn in warehouse.tables() if fqn not in named]


def heir_of(fqn: str, declared: Iterable[Table]) -> str | None:
    """Gives the declared table that is renamed from this one."""
    return next((table.fqn for table in declared if table.renamed_from == fqn), None)


def remove_table(warehouse: Warehouse, fqn: str) -> None:
    """The state folder goes last: by it a repeat knows that what is left is ours."""
    for name in (fqn + QUARANTINE, fqn):
        warehouse.staging_folder(name).delete()
        warehouse.receipts_folder(name).delete()
        _delete_table(warehouse.location(name))
        warehouse.state_folder(name).delete()


def _copy(source: Location, target: Location) -> None:
    """The log goes last, and from its newest entry back, so that no reader takes an old version for the table."""
    present = {file.path: file.size for file in target.files()}
    entries, others = _split(source)
    is_log = lambda file: file.path.startswith("_")  # noqa: E731
    for files in ([f for f in others if not is_log(f)], entries[::-1], list(filter(is_log, others))):
        for file in files:
            if present.get(file.path) != file.size:
                file.location.clone(target / file.path)
        if files:
            target.sync()


def _delete_table(table: Location) -> None:
    """The log goes last, and from its oldest entry on, for the same reason."""
    entries, others = _split(table)
    for file in [*others, *entries]:
        file.location.delete()
    table.delete()


def _split(folder: Location) -> tuple[list[FileInfo], list[FileInfo]]:
    files = folder.files()
    is_entry = {file.path for file in files if file.path.startswith("_") and LOG_ENTRY.fullmatch(file.path)}
    return [file for file in files if file.path in is_entry], [file for file in files if file.path not in is_entry]
