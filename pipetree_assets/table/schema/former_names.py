"""Gives columns their ids, and remembers the names that each has had.

A column's id is the first name that it had. If another column holds that id, a number is added:

    the table has       its columns' ids
    id                  id: "id"
    old_id              old_id: "id"                  after `old_id: {renamed_from: id}`
    old_id, id          old_id: "id", id: "id~2"      the source has added a new `id`

Each state lists the ids of its version. The renames belong to no version: like the erased keys, beside which they are
kept, they outlive a rollback and a drop. So a table that is built anew gets the same ids again, and the ids of any
file can be worked out from its names.
"""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, count

from pipetree_assets.config.column_names import folded
from pipetree_assets.errors import WarehouseError
from pipetree_assets.storage import Location
from pipetree_assets.table.state.migrations import upgraded_renames
from pipetree_assets.table.state.model import fingerprint

# The other files of the folder have erased keys, and shorter names.
RENAME_FILE = re.compile(r"[0-9a-f]{32}\.json")


@dataclass(frozen=True, order=True)
class Rename:
    column_id: str
    # Both names are folded.
    former: str
    new: str


@dataclass(frozen=True)
class FormerNames:
    folder: Location
    stored: frozenset[Rename]
    declared: frozenset[Rename] = frozenset()

    @staticmethod
    def read(folder: Location) -> "FormerNames":
        files = [file.location for file in folder.children()[1] if RENAME_FILE.fullmatch(file.path)]
        try:
            records = upgraded_renames([json.loads(file.read_bytes()) for file in files])
            return FormerNames(folder, frozenset(Rename(each["column"], *each["renamed"]) for each in records))
        except (ValueError, KeyError, TypeError):
            raise WarehouseError(
                f"A column's former name is damaged in {', '.join(map(str, files))}. Restore that from a backup."
            ) from None

    def with_declared(self, new_names: Mapping[str, str], ids: Mapping[str, str]) -> "FormerNames":
        """Adds what `renamed_from` says. `ids` are those of the stored columns, by name."""
        known = {folded(name): column_id for name, column_id in ids.items()}
        pairs = [(folded(former), folded(new)) for former, new in new_names.items()]
        declared = (
            Rename(known.get(former) or known.get(new) or self.assign_ids([former])[former], former, new)
            for former, new in pairs
        )
        return replace(self, declared=frozenset(declared))

    def save(self) -> None:
        """Stores the declared renames, since `renamed_from` may leave the pipeline file."""
        for rename in self.declared - self.stored:
            record = {"renamed": [rename.former, rename.new], "column": rename.column_id}
            with suppress(FileExistsError):
                (self.folder / f"{fingerprint(record)}.json").create(json.dumps(record).encode())

    def of(self, column_id: str) -> frozenset[str]:
        """Gives all names of a column that has been renamed, and none for any other."""
        return frozenset(
            name for each in self._renames if each.column_id == column_id for name in (each.former, each.new)
        )

    def sharing(self, name: str) -> set[str]:
        """Gives all names of the renamed columns that have had this one."""
        ids = {each.column_id for each in self._renames if folded(name) in (each.former, each.new)}
        return {other for column_id in ids for other in self.of(column_id)}

    def assign_ids(self, names: Sequence[str], *known: Mapping[str, str]) -> dict[str, str]:
        """Gives each name an id of its own: a known one, else that of a column renamed to it, else a new one."""
        by_folded = {folded(name): name for name in names}
        left_behind = {(each.column_id, each.former) for each in self._renames}
        # Where a file has two names that one column has had, the later name is that column.
        latest_first = sorted(self._renames, key=lambda each: ((each.column_id, each.new) in left_behind, each))
        claims: Iterable[tuple[str | None, str | None]] = chain(
            ((name, ids.get(name)) for ids in known for name in names),
            ((by_folded.get(each.new), each.column_id) for each in latest_first),
        )
        assigned: dict[str, str] = {}
        taken: set[str] = set()
        for name, column_id in claims:
            if name and column_id and name not in assigned and column_id not in taken:
                assigned[name] = column_id
                taken.add(column_id)
        for name in (name for name in names if name not in assigned):
            candidates = chain([folded(name)], (f"{folded(name)}~{number}" for number in count(2)))
            assigned[name] = next(column_id for column_id in candidates if column_id not in taken)
            taken.add(assigned[name])
        return {name: assigned[name] for name in names}

    @property
    def _renames(self) -> frozenset[Rename]:
        return self.stored | self.declared
