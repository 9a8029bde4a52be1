"""Finds the rows of some keys in Parquet files, and copies a file without them or with them masked.

A search reads only the columns of the keys and of the mask. A row that a deletion vector has deleted is not found,
since it is no longer in its table, and is not copied either.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import reduce
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pipetree_assets.caching import cached_property
from pipetree_assets.storage import Location
from pipetree_assets.storage.parquet import write_parquet
from pipetree_assets.table.erasing.hashes import Keys, Mask
from pipetree_assets.table.erasing.key_columns import NamesById
from pipetree_assets.table.erasing.key_text import key_texts, loosely
from pipetree_assets.table.files.bounds import footer_bounds
from pipetree_assets.table.files.key_set import KeySet
from pipetree_assets.table.files.parquet_files import live_batches, opened, without_views
from pipetree_assets.table.schema.columns import Columns

if TYPE_CHECKING:
    from pyroaring import BitMap64

_IS_PINNED = "_is_current"
# The column ids of each kind of key that a file has, with the file's names for them.
_Spellings = Sequence[tuple[tuple[str, ...], tuple[str, ...]]]


@dataclass
class Found:
    """What one file holds."""

    # Whether it has the columns of any of the keys.
    is_judged: bool = False
    # The rows that have a key, and those of them that must change. A row that is masked already need not.
    matches: int = 0
    rows: int = 0
    # Rows whose key differs from one that is sought only in letter case, spaces or leading zeros.
    near_misses: int = 0
    keys: dict[tuple[str, ...], set[str]] = field(default_factory=lambda: defaultdict(set))


class KeySearch:
    def __init__(self, keys: Keys, columns: Columns, deleted: Mapping[str, "BitMap64"], mask: Mask = None) -> None:
        """`deleted` has the positions in the files' deletion vectors, by the files' URLs."""
        self.keys, self.mask, self._columns, self._deleted = keys, mask, columns, deleted
        self._sought = {ids: pa.array(list(texts), pa.string()) for ids, texts in keys.items()}

    def look(self, file: Location, *, deleted_too: bool = False) -> Found:
        deleted = None if deleted_too else self._deleted.get(file.url)
        with opened(file) as parquet:
            spellings, masked = self._spellings(parquet, self.keys), self._masked_names(parquet)
            found = Found(is_judged=bool(spellings))
            read = list(masked.union(*(names for _, names in spellings)))
            for rows in live_batches(parquet, deleted, read, self._groups_that_may_hold(parquet, spellings)):
                exact, near = [], []
                for ids, names in spellings:
                    texts = _texts(rows, names)
                    exact.append(pc.is_in(texts, self._sought[ids]))
                    near.append(pc.is_in(loosely(texts), self._loosely_sought[ids]))
                    found.keys[ids].update(pc.unique(texts.filter(exact[-1])).to_pylist())
                matches = reduce(pc.or_, exact)
                unmasked = (pc.and_(matches, pc.is_valid(rows[name])) for name in masked)
                changes = matches if self.mask is None else reduce(pc.or_, unmasked, pa.repeat(False, len(rows)))
                found.matches += matches.true_count
                found.rows += changes.true_count
                found.near_misses += reduce(pc.or_, near).true_count - matches.true_count
        return found

    def values(self, file: Location, ids: tuple[str, ...], *, of_others: bool = False) -> Iterator[pa.Array]:
        """Gives the texts that the rows that are sought, or else all other rows, have in these columns."""
        with opened(file) as parquet:
            spellings = self._spellings(parquet, self.keys)
            for _, wanted in self._spellings(parquet, [ids]):
                read = {*wanted, *(name for _, names in spellings for name in names)}
                for rows in live_batches(parquet, self._deleted.get(file.url), list(read)):
                    matches = self._matches(rows, spellings)
                    yield pc.unique(_texts(rows, wanted).filter(pc.invert(matches) if of_others else matches))

    def copy(self, file: Location, copy: Location, pinned: Keys | None = None) -> int:
        """Writes the file as it is to be. Gives the number of rows that it had, without the deleted ones.

        In a file of events, those with the `pinned` keys will go on opening a version.
        """
        deleted = self._deleted.get(file.url)
        with opened(file) as parquet:
            spellings, masked = self._spellings(parquet, self.keys), self._masked_names(parquet)
            has_int96 = any(column.physical_type == "INT96" for column in parquet.schema)
            fields = map(without_views, parquet.schema_arrow)
            schema = pa.schema(each.with_nullable(True) if each.name in masked else each for each in fields)
            batches = (self._erased(rows.cast(schema), spellings, masked) for rows in live_batches(parquet, deleted))
            if pinned:
                pins = KeySearch(pinned, self._columns, {})
                schema = pa.schema([*(each for each in schema if each.name != _IS_PINNED), (_IS_PINNED, pa.bool_())])
                batches = (pins._pinned(rows, pins._spellings(parquet, pinned), schema) for rows in batches)
            write_parquet(copy, batches, schema, int96=has_int96)
        return parquet.metadata.num_rows - len(deleted or ())

    def _erased(self, rows: pa.RecordBatch, spellings: _Spellings, masked: set[str]) -> pa.RecordBatch:
        matches = self._matches(rows, spellings)
        if self.mask is None:
            return rows.filter(pc.invert(matches))
        # Taking the place NULL gives NULL in a column of any type.
        places = pc.if_else(matches, None, pa.array(range(len(rows)), pa.int64()))
        values = [rows[name].take(places) if name in masked else rows[name] for name in rows.schema.names]
        return pa.record_batch(values, schema=rows.schema)

    def _pinned(self, events: pa.RecordBatch, spellings: _Spellings, schema: pa.Schema) -> pa.RecordBatch:
        pins = self._matches(events, spellings)
        if _IS_PINNED in events.schema.names:
            pins = pc.or_(pins, pc.fill_null(events[_IS_PINNED], False))
        return pa.record_batch([pins if name == _IS_PINNED else events[name] for name in schema.names], schema=schema)

    def _spellings(self, parquet: pq.ParquetFile, keys: Iterable[tuple[str, ...]]) -> _Spellings:
        scalars = [column.name for column in parquet.schema_arrow if not pa.types.is_nested(column.type)]
        own = NamesById.of_file(self._columns, scalars)
        return [(ids, names) for ids in keys for names in own.of_key(ids)]

    def _masked_names(self, parquet: pq.ParquetFile) -> set[str]:
        return NamesById.of_file(self._columns, parquet.schema_arrow.names).of_any(self.mask) if self.mask else set()

    def _matches(self, rows: pa.RecordBatch, spellings: _Spellings) -> pa.Array:
        each = (pc.is_in(_texts(rows, names), self._sought[ids]) for ids, names in spellings)
        return reduce(pc.or_, each, pa.repeat(False, len(rows)))

    def _groups_that_may_hold(self, parquet: pq.ParquetFile, spellings: _Spellings) -> list[int]:
        groups = range(parquet.num_row_groups)
        return [group for group in groups if any(self._may_hold(parquet, group, *each) for each in spellings)]

    def _may_hold(self, parquet: pq.ParquetFile, group: int, ids: tuple[str, ...], names: tuple[str, ...]) -> bool:
        """Bounds rule out only whole numbers: they say nothing about text in another letter case."""
        if len(names) > 1 or not pa.types.is_signed_integer(parquet.schema_arrow.field(names[0]).type):
            return True
        return bool(self._numbers[ids].within(footer_bounds(parquet, [group], pa.schema([(names[0], pa.int64())]))))

    @cached_property
    def _loosely_sought(self) -> dict[tuple[str, ...], pa.Array]:
        return {ids: loosely(texts) for ids, texts in self._sought.items()}

    @cached_property
    def _numbers(self) -> dict[tuple[str, ...], KeySet]:
        column = pa.schema([("number", pa.int64())])
        return {
            ids: KeySet.of(pa.table([list(_whole_numbers(texts))], schema=column), column)
            for ids, texts in self.keys.items()
        }


def _texts(rows: pa.RecordBatch, names: Sequence[str]) -> pa.Array:
    return key_texts([rows[name] for name in names])


def _whole_numbers(texts: Iterable[str]) -> Iterator[int]:
    for text in texts:
        with suppress(ValueError):
            if -(2**63) <= (number := int(text)) < 2**63:
                yield number
