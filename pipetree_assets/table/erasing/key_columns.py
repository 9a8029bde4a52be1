"""Translates between the ids by which keys name their columns and the names in a command, a file or a batch."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any

from pipetree_assets.config.column_names import folded
from pipetree_assets.config.model import Table
from pipetree_assets.table.schema.columns import Columns
from pipetree_assets.table.snapshot import Snapshot


def column_id(columns: Columns, name: str) -> str:
    """Takes any name that a column has had, today's first. A column that the table lacks has the id it would get."""
    found = next((column for column in columns if folded(column.name) == folded(name)), None)
    found = found or columns.identify([name]).get(name)
    return found.id if found else columns.former_names.assign_ids([name])[name]


def has_erased_keys(stored: Snapshot, name: str) -> bool:
    return any(column_id(stored.columns, name) in hashes.column_ids for hashes in stored.erasures.hashes)


def is_erased_watermark(stored: Snapshot, memory: Mapping[str, Any]) -> bool:
    """Says whether the watermark in a source's memory is itself an erased key."""
    if not (mark := memory.get("watermark")):
        return False
    return not stored.erasures.unknown({(column_id(stored.columns, mark["column"]),): {str(mark["value"])}}, None)


def unmaskable_columns(table: Table) -> dict[str, str]:
    """Gives the columns by which rows are matched, ordered or placed, each with the option that names it."""
    incremental = table.source and table.source.incremental
    options: dict[str, Sequence[str | None]] = {
        "incremental.column": [incremental.column if incremental else None],
        "partition_by": [table.partition_by],
        "merge.sequence_by": table.merge.sequence_by,
        "business_key": table.business_key,
    }
    return {name: option for option, names in options.items() for name in names if name}


class NamesById:
    """The names that one file or batch has for the table's columns."""

    def __init__(self, columns: Columns, ids: Mapping[str, str]) -> None:
        self._names = defaultdict[str, list[str]](list)
        in_use = {*ids.values(), *columns.ids.values()}
        for name, own in ids.items():
            # A late `renamed_from` joins two columns, and keys may have been erased under the id that is gone.
            for each in {own, *(columns.former_names.of(own) - in_use)}:
                self._names[each].append(name)

    @staticmethod
    def of_file(columns: Columns, names: Sequence[str]) -> "NamesById":
        present = {name: column.id for name, column in columns.identify(names).items()}
        return NamesById(columns, columns.former_names.assign_ids(names) | present)

    @staticmethod
    def of_batch(columns: Columns, names: Sequence[str]) -> "NamesById":
        present = {name: column.id for name in names if (column := columns.find(name))}
        return NamesById(columns, columns.former_names.assign_ids(names, present))

    def of_key(self, column_ids: Sequence[str]) -> Iterator[tuple[str, ...]]:
        """Gives each way to name all of these columns; there is none if one is lacking."""
        return product(*(self._names[each] for each in column_ids))

    def of_any(self, column_ids: Iterable[str]) -> set[str]:
        return {name for each in column_ids for name in self._names[each]}
