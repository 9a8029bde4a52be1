"""Compares a target's ledger with the originals, and says what is due."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from pipetree_assets.errors import TargetError
from pipetree_assets.pipeline.run import Run
from pipetree_assets.targets.database import TargetDatabase, TargetObject, literal
from pipetree_assets.targets.ledger import LEDGER, LedgerEntry, read_ledger
from pipetree_assets.targets.originals import Original, Originals, find_originals


@dataclass(frozen=True)
class Shipment:
    original: Original
    # None if the target has no copy yet.
    entry: LedgerEntry | None


@dataclass(frozen=True)
class TargetPlan:
    originals: Originals
    # What the target has in the schemas of all copies.
    objects: Mapping[str, TargetObject]
    shipments: list[Shipment]
    # Copies of tables that are still to be published, but are not built, as after `drop` or a rollback.
    to_empty: list[LedgerEntry]
    # Copies of views whose new SQL reads a table that has not been published yet. They keep their rows.
    unready: list[LedgerEntry]
    # Copies of tables that are no longer to be published, or that were dropped and are no longer declared.
    to_remove: list[LedgerEntry]
    # Copies that this pipeline file knows nothing of. Another file may keep them.
    undeclared: list[LedgerEntry]
    # The ledger's names for copies that someone has dropped or replaced.
    forgotten: list[str]
    # How many copies that this warehouse has sent are in the target now.
    held: int

    @property
    def is_due(self) -> bool:
        return bool(self.shipments or self.to_empty or self.unready or self.to_remove)


def plan_for(run: Run, system: str, database: TargetDatabase) -> TargetPlan:
    originals, ledger = find_originals(run, system), read_ledger(database)
    names = [*(entry.name for entry in ledger), *(original.table.fqn for original in originals.built)]
    objects = database.objects({name.partition(".")[0] for name in names}) if names else {}
    present = {entry.name.lower(): seen for entry in ledger if (seen := _as_found(entry, database, objects))}
    forgotten = [entry.name for entry in ledger if entry.name.lower() not in present]
    # A warehouse whose run log was started anew is still known by its tables.
    table_ids = {original.table_id for original in originals.built} - {""}
    own_ids = {originals.warehouse_id, *(each.warehouse for each in present.values() if each.table_id in table_ids)}
    place = database.way_to(run.platform.warehouse.root)
    if other := next((each for each in present.values() if each.warehouse in own_ids and each.place != place), None):
        raise TargetError(
            f"It is kept by the warehouse at {other.place}, and this one is at {place}. Give a copy of a warehouse "
            f"another target. {_taking_over(other, originals, place)}"
        )
    held = sum(entry.warehouse in own_ids and entry.system == system for entry in present.values())

    by_name = {original.table.fqn: present.pop(original.table.fqn.lower(), None) for original in originals.built}
    # Those that no name has claimed may be of tables that were renamed.
    by_id = {entry.table_id: entry for entry in present.values() if entry.table_id}
    shipments = []
    for original in originals.built:
        entry = by_name[original.table.fqn] or by_id.pop(original.table_id, None)
        if entry:
            present.pop(entry.name.lower(), None)
            if entry.warehouse not in own_ids:
                raise TargetError(
                    f"Its {entry.name} is a copy from another warehouse, and is not replaced. Publish to another "
                    f"database. {_taking_over(entry, originals, place)}"
                )
        if not (entry and _is_current(entry, original, originals.warehouse_id, system)):
            shipments.append(Shipment(original, entry))

    left = [entry for entry in present.values() if entry.warehouse in own_ids and entry.system == system]
    unbuilt, to_remove, undeclared = _sort_out(run, system, left)
    unready = [entry for entry in unbuilt if all(map(originals.published, entry.inputs))]
    to_empty = [entry for entry in unbuilt if entry not in unready]
    return TargetPlan(originals, objects, shipments, to_empty, unready, to_remove, undeclared, forgotten, held)


def _as_found(entry: LedgerEntry, database: TargetDatabase, objects: Mapping[str, TargetObject]) -> LedgerEntry | None:
    """Corrects the ledger by what the target really has."""
    table, view = (objects.get(database.folded(name)) for name in (entry.name, entry.layout.current_view))
    if table is None or not table.is_ours:
        return None
    if table.object_id != entry.object_id:
        # A table that was restored by itself may be older than the ledger, so no changes can be based on it.
        entry = replace(entry, data_version="unknown")
    if entry.layout.live_rows and not (view and view.is_ours):
        entry = replace(entry, definition="", layout=replace(entry.layout, live_rows=None))
    return entry


def _is_current(entry: LedgerEntry, original: Original, warehouse_id: str, system: str) -> bool:
    held = (entry.warehouse, entry.system, entry.table_id, entry.data_version, entry.definition)
    return held == (warehouse_id, system, original.table_id, original.data_version, original.definition)


def _taking_over(entry: LedgerEntry, originals: Originals, place: str) -> str:
    return (
        f"Or, if this warehouse has moved or is to take over, run there: UPDATE {LEDGER} SET warehouse = "
        f"{literal(originals.warehouse_id)}, place = {literal(place)} WHERE warehouse = {literal(entry.warehouse)}"
    )


def _sort_out(
    run: Run, system: str, left: list[LedgerEntry]
) -> tuple[list[LedgerEntry], list[LedgerEntry], list[LedgerEntry]]:
    """Takes the copies that have no original, and gives those not built, to remove, and to leave as they are."""
    declared = {fqn.lower(): table for fqn, table in run.graph.pipeline.declared.items()}
    stored = run.platform.warehouse.tables() if left else []
    unbuilt, to_remove, undeclared = list[LedgerEntry](), list[LedgerEntry](), list[LedgerEntry]()
    for entry in (entry for entry in left if entry.data_version):
        if table := declared.get(entry.name.lower()):
            (unbuilt if system in table.publish_to else to_remove).append(entry)
        else:
            (to_remove if entry.table_id and entry.name not in stored else undeclared).append(entry)
    return unbuilt, to_remove, undeclared
