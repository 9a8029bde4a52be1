"""The keys that were erased from a table, as salted hashes. They belong to no version, so nothing takes them back."""

import hashlib
import json
import secrets
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from pipetree_assets.caching import cached_property
from pipetree_assets.errors import WarehouseError
from pipetree_assets.storage import Location
from pipetree_assets.table.schema.former_names import RENAME_FILE, FormerNames
from pipetree_assets.table.state.migrations import upgraded_erasure
from pipetree_assets.table.state.model import new_token

# The keys, each as one text (see `key_text.py`), by the columns that make them up. Within a table these are ids.
Keys = Mapping[tuple[str, ...], set[str]]
# The ids of the columns to blank in the keys' rows. None: the rows go.
Mask = frozenset[str] | None
_UNFINISHED = "unfinished"


def joined(*parts: Keys) -> Keys:
    keys: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for columns, texts in (item for part in parts for item in part.items() if item[1]):
        keys[columns] |= texts
    return dict(keys)


@dataclass(frozen=True)
class Hashes:
    column_ids: tuple[str, ...]
    salt: str
    mask: Mask
    digests: set[str]

    def __contains__(self, key: str) -> bool:
        return _digest(self.salt, key) in self.digests

    def covers(self, mask: Mask) -> bool:
        """Says whether these keys lose at least what that mask would take."""
        return self.mask is None or (mask is not None and mask <= self.mask)


class Erasures:
    """A folder of files that never change, so two commands can't overwrite each other's."""

    def __init__(self, folder: Location) -> None:
        self.folder = folder

    @cached_property
    def hashes(self) -> list[Hashes]:
        digests: dict[tuple[tuple[str, ...], str, Mask], set[str]] = defaultdict(set)
        files = [f for f in self.folder.children()[1] if f.path.endswith(".json") and not RENAME_FILE.fullmatch(f.path)]
        if not files:
            return []
        former_names = FormerNames.read(self.folder)
        for file in files:
            try:
                content = upgraded_erasure(json.loads(file.location.read_bytes()), former_names.assign_ids)
                mask = None if content["mask"] is None else frozenset(content["mask"])
                for keys in content["keys"]:
                    digests[tuple(keys["column_ids"]), content["salt"], mask].update(keys["sha256"])
            except (ValueError, KeyError, TypeError):
                raise WarehouseError(
                    f"{file.location}, a list of erased keys, is damaged. Restore it from a backup, or delete it "
                    "and repeat its `pipetree erase`."
                ) from None
        return [Hashes(*kind, found) for kind, found in digests.items()]

    @property
    def is_unfinished(self) -> bool:
        """An erasure began to change the table, and may have been killed."""
        return (self.folder / _UNFINISHED).info() is not None

    def unknown(self, keys: Keys, mask: Mask) -> Keys:
        """Gives the keys for which no hash yet does what this mask asks."""
        found = {}
        for columns, texts in keys.items():
            known = [hashes for hashes in self.hashes if hashes.column_ids == columns and hashes.covers(mask)]
            found[columns] = {text for text in texts if not any(text in hashes for hashes in known)}
        return joined(found)

    def add(self, keys: Keys, mask: Mask) -> None:
        # With one salt for a table, a run hashes each row once, however many erasures there have been.
        salt = self.hashes[0].salt if self.hashes else secrets.token_hex(16)
        if new := self.unknown(keys, mask):
            listed = [{"column_ids": columns, "sha256": _digests(salt, texts)} for columns, texts in new.items()]
            content = {"salt": salt, "mask": None if mask is None else sorted(mask), "keys": listed}
            (self.folder / f"{new_token()}.json").create(json.dumps(content).encode())

    def begin(self) -> None:
        with suppress(FileExistsError):
            (self.folder / _UNFINISHED).create(b"")

    def finish(self) -> None:
        (self.folder / _UNFINISHED).delete()


def _digest(salt: str, key: str) -> str:
    return hashlib.sha256((salt + key).encode()).hexdigest()


def _digests(salt: str, keys: Iterable[str]) -> list[str]:
    return sorted(_digest(salt, key) for key in keys)
