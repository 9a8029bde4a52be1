"""Takes samples of rows out of the run log.

A message may quote any of a row's values, without its key, cut short, or from a row that was never stored. So nothing
is gained by searching for values: each message of a table that may have had the rows ends before its first sample.

    2 row(s) fail, such as (id=7, name=Ada), (id=9, name=Bo)    ->    2 row(s) fail, [erased]
"""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from pipetree_assets.caching import cached_property
from pipetree_assets.config.column_names import folded
from pipetree_assets.table.erasing.hashes import Keys
from pipetree_assets.table.erasing.key_text import SEPARATOR
from pipetree_assets.table.warehouse import QUARANTINE

_ERASED = "[erased]"
_SAMPLE = re.compile(
    r"""`(?P<name>[^`]*)`|`|(?<!\w)['"]|such as |Missing: |on a row: |fails?: |\w+(?:Error|Exception)\b"""
)
# Errors in our own words. An engine, a driver or the user's code may put a value anywhere.
_OWN_WORDS = {"BatchError", "CheckError", "SchemaError", "SnapshotGuardError", "WarehouseError", "Interrupted"}
# A shorter key, such as 7, can't be told from a count.
SHORTEST_WORD = 4


@dataclass(frozen=True)
class Words:
    """Finds any of many values where it stands as a word, in time that does not grow with their number."""

    values: frozenset[str]

    @cached_property
    def _lengths(self) -> list[int]:
        return sorted({len(value) for value in self.values})

    def search(self, text: str) -> int | None:
        """Gives the place where the first of them begins."""
        for start in (found.start() for found in re.finditer(r"(?<![^\W_])\S", text)):
            for end in (start + length for length in self._lengths):
                if text[start:end].lower() in self.values and not text[end : end + 1].isalnum():
                    return start
        return None


def whole_words(keys: Keys) -> Words:
    values = (value for texts in keys.values() for text in texts for value in text.split(SEPARATOR))
    return Words(frozenset(value.lower() for value in values if len(value) >= SHORTEST_WORD))


@dataclass(frozen=True)
class Samples:
    """Which messages lose what."""

    # All messages of these tables lose their samples, and any other that has one of the words.
    tables: Collection[str]
    words: Words
    # A column's name in backticks is no sample.
    columns: Collection[str]
    # Of any other table, dropped or renamed, nobody knows which rows it had.
    known_tables: Collection[str]

    def removed_from(self, row: dict[str, Any]) -> dict[str, Any]:
        fqn = (row["table_fqn"] or "").removesuffix(QUARANTINE)
        is_own = row["error_type"] in _OWN_WORDS
        return row | {
            "error_message": row["error_message"] and self._cut(row["error_message"], fqn, is_in_own_words=is_own),
            "notes": row["notes"] and [self._cut(note, fqn, is_in_own_words=True) for note in row["notes"]],
        }

    def _cut(self, text: str, fqn: str, *, is_in_own_words: bool) -> str:
        word = self.words.search(text.removesuffix(_ERASED))
        if word is None and fqn in self.known_tables and fqn not in self.tables:
            return text
        if not is_in_own_words:
            return _ERASED
        samples = (found for found in _SAMPLE.finditer(text) if folded(found["name"] or "") not in self.columns)
        ends = [end for end in (word, next((found.start() for found in samples), None)) if end is not None]
        return text[: min(ends)] + _ERASED if ends else text
