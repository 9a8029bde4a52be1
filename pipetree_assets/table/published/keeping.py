"""Says which versions of a table the published state and the pins need, which a vacuum or an erasure must leave."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass

from pipetree_assets.errors import WarehouseError
from pipetree_assets.table.published.model import PublishedState
from pipetree_assets.table.published.past import pinned_state
from pipetree_assets.table.published.saved import SavedVersion, saved_versions
from pipetree_assets.table.published.store import stored_present_state
from pipetree_assets.table.snapshot import Snapshot
from pipetree_assets.table.warehouse import Warehouse


@dataclass(frozen=True)
class Keepers:
    present: PublishedState
    pins: Mapping[str, PublishedState]

    @staticmethod
    def of(warehouse: Warehouse) -> "Keepers":
        present = stored_present_state(warehouse) or PublishedState()
        return Keepers(present, {name: pinned_state(warehouse, present, name) for name in sorted(present.pins)})

    def present_versions(self, table: Snapshot) -> set[int]:
        """Gives the version that is published, and the one that is held back."""
        known = [*self.present.tables.values(), *(held.table for held in self.present.held_back.values())]
        return {each.version for each in known if each.id == table.id and each.version <= table.version}

    def pinned_versions(self, table: Snapshot) -> dict[int, list[str]]:
        """Gives each with the names of its pins."""
        versions: dict[int, list[str]] = {}
        for name, state in self.pins.items():
            if (pinned := state.version_of(table.id, table.fqn)) and pinned.version <= table.version:
                versions.setdefault(pinned.version, []).append(name)
        return versions

    def pins_of(self, table: Snapshot) -> str:
        """Lists the pins that have a version of the table, for a command's plan."""
        return ", ".join(sorted(name for names in self.pinned_versions(table).values() for name in names))


def to_save(table: Snapshot, versions: Collection[int]) -> list[SavedVersion]:
    """Gives these versions as they were saved, or else as the log has them. One that the log has lost is left out."""
    saved, found = saved_versions(table) if versions else {}, []
    for version in sorted(versions):
        with suppress(WarehouseError):
            found.append(saved.get(version) or SavedVersion.of(table.at(version)))
    return found
