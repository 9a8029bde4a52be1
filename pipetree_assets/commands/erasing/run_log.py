"""Takes samples of rows out of the run log.

A message may quote any of a row's values, without its key, cut short, or from a row that was never stored. So nothing
is gained by searching for values: each message of a table that may have had the rows ends before its first sample.

    2 row(s) fail, such as (id=7, name=Ada), (id=9, name=Bo)    ->    2 row(s) fail, [erased]
"""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa

from pipetree_assets.table.erasures import Keys, folded
from pipetree_assets.table.files.key_text import SEPARATOR
from pipetree_assets.table.files.parquet_files import read_whole, without_views
from pipetree_assets.table.log.deleted_rows import marked_positions, unmarked
from pipetree_assets.table.log.delta_log import DeltaLog
from pipetree_assets.table.transaction import Transaction
from pipetree_assets.table.upkeep import purge
from pipetree_assets.table.warehouse import QUARANTINE, RUN_LOG, Warehouse

_ERASED = "[erased]"
_SAMPLE = re.compile(
    r"""`(?P<name>[^`]*)`|`|(?<!\w)['"]|such as |Missing: |on a row: |fails?: |\w+(?:Error|Exception)\b"""
)
# Errors in our own words. An engine, a driver or the user's code may put a value anywhere.
_OWN_WORDS = {"BatchError", "CheckError", "SchemaError", "SnapshotGuardError", "WarehouseError", "Interrupted"}
# A shorter key, such as 7, can't be told from a count.
_SHORTEST_WORD = 4


@dataclass(frozen=True)
class Words:
    """Finds any of many values where it stands as a word, in time that does not grow with their number."""

    values: frozenset[str]

    @cached_property
    def _lengths(self) -> list[int]:
        return sorted({len(value) for value in self.values})

    def search(self, text: str) -> int | None:
        """Where the first begins."""
        for start in (found.start() for found in re.finditer(r"(?<![^\W_])\S", text)):
            for end in (start + length for length in self._lengths):
                if text[start:end].lower() in self.values and not text[end : end + 1].isalnum():
                    return start
        return None


def whole_words(keys: Keys) -> Words:
    values = (value for texts in keys.values() for text in texts for value in text.split(SEPARATOR))
    return Words(frozenset(value.lower() for value in values if len(value) >= _SHORTEST_WORD))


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


def erase_from_run_log(warehouse: Warehouse, samples: Samples) -> int:
    """Gives the number of rows that lost a sample."""
    with warehouse.turn(RUN_LOG):
        log = DeltaLog(warehouse.location(RUN_LOG))
        if log.delta is None:
            return 0
        log.require_writable()
        earlier_files, transaction, count = purge.data_files(log), Transaction(log, purge.ERASE), 0
        for file in log.files:
            table = read_whole(file.location)
            # Another program's DELETE may have marked rows, and those are still on disk.
            if file.marks:
                table = table.cast(pa.schema(map(without_views, table.schema)))
                table = table.filter(unmarked(marked_positions(file), 0, len(table)))
            before = table.select(["table_fqn", "error_type", "error_message", "notes"]).to_pylist()
            after = list(map(samples.removed_from, before))
            if after == before and not file.marks:
                continue
            count += sum(old != new for old, new in zip(before, after, strict=True))
            for name in ("error_message", "notes"):
                column = table.schema.field(name)
                values = pa.array([row[name] for row in after], column.type)
                table = table.set_column(table.column_names.index(name), column, values)
            transaction.write_file([table], table.schema)
            transaction.remove([file])
        purge.purge(DeltaLog(log.location, transaction.commit()), earlier_files)
    return count
