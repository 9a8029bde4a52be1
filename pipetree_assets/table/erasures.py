"""The keys that were erased from a table, as salted hashes. They belong to no version, so nothing takes them back."""

import hashlib
import json
import secrets
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

from pipetree_assets.config.column_names import safe_name
from pipetree_assets.config.model import Table
from pipetree_assets.errors import WarehouseError
from pipetree_assets.storage import Location
from pipetree_assets.table.state import fingerprint, new_token

# By the columns that make up a key: the keys, each as one text. `key_text.py` says how values are written.
Keys = Mapping[tuple[str, ...], set[str]]
_UNFINISHED = "unfinished"


def folded(column: str) -> str:
    """One spelling for a column, whatever its letter case and `column_names`."""
    return safe_name(column).lower()


@dataclass(frozen=True)
class Hashes:
    columns: tuple[str, ...]
    salt: str
    digests: set[str]
    # All the columns that their file names.
    beside: frozenset[str] = frozenset()

    def __contains__(self, key: str) -> bool:
        return _digest(self.salt, key) in self.digests


@dataclass(frozen=True)
class ColumnNames:
    """Knows which names one column has had.

    Say `id` was renamed to `old_id`, and the table has since got a new `id`. The two are then separate columns. In a
    file that names `id` without `old_id`, be it of rows or of hashes, `id` is still the column now called `old_id`.
    """

    renames: Sequence[tuple[str, str]] = ()
    # The table's columns today, folded.
    present: frozenset[str] = frozenset()

    def of(self, column: str) -> set[str]:
        return self._linked(column) - self.namesakes(column)

    def namesakes(self, column: str) -> set[str]:
        """The table's other columns that have had this one's name, or whose name it has had."""
        name = folded(column)
        return self._linked(name) & self.present - {name} if name in self.present else set()

    def meant_by(self, column: str, beside: Iterable[str]) -> str:
        """The column that a name stands for in a file that has these names."""
        name = folded(column)
        heirs = self.namesakes(name) - {former for former, _ in self.renames}
        return min(heirs) if heirs and not (self._linked(name) - {name}) & {*map(folded, beside)} else name

    def find(self, columns: Sequence[str], among: Sequence[str], *, is_new: bool = False) -> Iterator[tuple[str, ...]]:
        """Each way to spell all of `columns` with the names in `among`. A new batch uses names as the table does."""
        meant = {name: self.meant_by(name, self.present if is_new else among) for name in among}
        return product(*([name for name in among if meant[name] in names] for names in map(self.of, columns)))

    def _linked(self, column: str) -> set[str]:
        names = {folded(column)}
        for _ in self.renames:
            names |= {name for pair in self.renames if names.intersection(pair) for name in pair}
        return names


class Erasures:
    """A folder of files that never change, so two commands can't overwrite each other's."""

    def __init__(self, folder: Location) -> None:
        self.folder = folder

    @property
    def hashes(self) -> list[Hashes]:
        return self._stored[0]

    @property
    def is_unfinished(self) -> bool:
        """An erasure began to change the table, and may have been killed."""
        return (self.folder / _UNFINISHED).info() is not None

    def column_names(self, table: Table, present: Iterable[str] = ()) -> ColumnNames:
        declared = _declared_renames(table)
        own = frozenset(map(folded, present)) - {former for former, _ in declared}
        return ColumnNames([*self._stored[1], *declared], own)

    def hashes_by(self, names: ColumnNames) -> list[Hashes]:
        """The hashes, each under the columns that it stands for today."""
        digests: dict[tuple[tuple[str, ...], str], set[str]] = defaultdict(set)
        for each in (each for each in self.hashes if each.digests):
            digests[tuple(names.meant_by(name, each.beside) for name in each.columns), each.salt] |= each.digests
        return [Hashes(columns, salt, found) for (columns, salt), found in digests.items()]

    def with_former_pii(self, table: Table) -> Table:
        """Marks the names that its `pii` columns have had too. Old versions and the quarantine still use them."""
        former = {name for column in table.pii_columns for name in self.column_names(table).of(column)}
        return table.model_copy(update={"derived_pii": table.derived_pii | former})

    def concern(self, table: Table, column: str) -> bool:
        names = self.column_names(table).of(column)
        return any(names.intersection(hashes.columns) for hashes in self.hashes)

    def remember_renames(self, table: Table) -> None:
        """`renamed_from` may leave the file later, while hashes and quarantined rows keep the former name."""
        for pair in (pair for pair in _declared_renames(table) if pair not in self._stored[1]):
            with suppress(FileExistsError):
                (self.folder / f"{fingerprint(pair)}.json").create(json.dumps({"renamed": pair}).encode())

    def has_watermark_of(self, memory: Mapping[str, Any], table: Table) -> bool:
        """Whether the watermark in a source's memory is itself an erased key."""
        if not (mark := memory.get("watermark")):
            return False
        columns = {(name,) for name in self.column_names(table).of(mark["column"])}
        return any(hashes.columns in columns and mark["value"] in hashes for hashes in self.hashes)

    def unknown(self, keys: Keys, names: ColumnNames) -> Keys:
        """Those that have no hash yet."""
        found = {}
        for columns, texts in keys.items():
            known = [hashes for hashes in self.hashes_by(names) if hashes.columns == columns]
            found[columns] = {text for text in texts if not any(text in hashes for hashes in known)}
        return {columns: texts for columns, texts in found.items() if texts}

    def begin(self) -> None:
        with suppress(FileExistsError):
            (self.folder / _UNFINISHED).create(b"")

    def add(self, keys: Keys, names: ColumnNames) -> None:
        # With one salt for a table, a run hashes each row once, however many erasures there have been.
        salt = self.hashes[0].salt if self.hashes else secrets.token_hex(16)
        if new := self.unknown(keys, names):
            # Naming a column's namesakes beside it tells it from them.
            namesakes: Keys = {(other,): set() for key in new for name in key for other in names.namesakes(name)}
            listed = [{"columns": key, "sha256": _digests(salt, texts)} for key, texts in {**namesakes, **new}.items()]
            (self.folder / f"{new_token()}.json").create(json.dumps({"salt": salt, "keys": listed}).encode())

    def finish(self) -> None:
        (self.folder / _UNFINISHED).delete()

    @cached_property
    def _stored(self) -> tuple[list[Hashes], list[tuple[str, str]]]:
        digests, renames = defaultdict(set), []
        for file in (file for file in self.folder.children()[1] if file.path.endswith(".json")):
            try:
                content = json.loads(file.location.read_bytes())
                if "renamed" in content:
                    renames.append(tuple(content["renamed"]))
                    continue
                beside = frozenset(name for keys in content["keys"] for name in keys["columns"])
                for keys in content["keys"]:
                    digests[tuple(keys["columns"]), content["salt"], beside].update(keys["sha256"])
            except (ValueError, KeyError, TypeError):
                raise WarehouseError(
                    f"{file.location}, a list of erased keys, is damaged. Restore it from a backup, or delete it "
                    "and repeat its `pipetree erase`."
                ) from None
        return [Hashes(columns, salt, found, beside) for (columns, salt, beside), found in digests.items()], renames


def _declared_renames(table: Table) -> list[tuple[str, str]]:
    return [
        (folded(column.renamed_from), folded(name)) for name, column in table.columns.items() if column.renamed_from
    ]


def _digest(salt: str, key: str) -> str:
    return hashlib.sha256((salt + key).encode()).hexdigest()


def _digests(salt: str, keys: Iterable[str]) -> list[str]:
    return sorted(_digest(salt, key) for key in keys)
