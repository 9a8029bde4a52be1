"""Finds the keys in the earlier versions that outlast an erasure: those that are pinned, published or held back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pipetree_assets.table.erasing.key_search import Found, KeySearch
from pipetree_assets.table.files.damage import find_damage
from pipetree_assets.table.log.data_files import DataFile
from pipetree_assets.table.log.deleted_rows import deleted_positions
from pipetree_assets.table.published.keeping import Keepers, to_save
from pipetree_assets.table.published.saved import SavedVersion
from pipetree_assets.table.snapshot import Snapshot


@dataclass(frozen=True)
class KeptVersion:
    saved: SavedVersion
    pins: Sequence[str]


@dataclass(frozen=True)
class KeptHolding:
    """What one such version holds of the keys."""

    kept: KeptVersion
    # It knows this version's deleted rows, and also masks the `pii` columns that the table has lost since.
    search: KeySearch
    # The files that must change, by their paths.
    files: Mapping[str, Found]
    # Some of its files lack the keys' columns.
    has_unjudged_files: bool

    @property
    def rows(self) -> int:
        return sum(found.rows for found in self.files.values())

    def needs_copy(self, file: DataFile) -> bool:
        return file.path in self.files or file.deletion_vector is not None


def kept_versions(keepers: Keepers, table: Snapshot) -> list[KeptVersion]:
    """One that has lost a file can't be read any more, and goes with the table's past."""
    pins = keepers.pinned_versions(table)
    saved = to_save(table, {*pins, *keepers.present_versions(table)})
    return [KeptVersion(each, pins.get(each.version, [])) for each in saved if not find_damage(table, each.files)]


def search_kept(table: Snapshot, kept: KeptVersion, search: KeySearch, known: Mapping[str, Found]) -> KeptHolding:
    """`known` has what `search` found, by the files' URLs. It holds for a file that has the same deleted rows here."""
    saved, mask = kept.saved, search.mask
    if mask is not None:
        marked = {each for name, each in saved.state.column_ids.items() if name.lower() in saved.state.pii}
        mask |= {each for each in marked if table.columns.by_id(each) is None}
    deleted = {file.location.url: deleted_positions(file) for file in saved.files if file.deletion_vector}
    own = KeySearch(search.keys, table.columns, deleted, mask)
    latest = {file.identity for file in table.log.files} if mask == search.mask else set()
    found = {
        file.path: known[file.location.url] if file.identity in latest else own.look(file.location)
        for file in saved.files
    }
    files = {path: each for path, each in found.items() if each.rows}
    is_unjudged = any(not found[file.path].is_judged for file in saved.files if file.identity not in latest)
    return KeptHolding(kept, own, files, is_unjudged)
