"""Finds the rows of some keys in Parquet files, and copies a file without them. A search reads only key columns.

A row that a deletion vector marks is not found, since it is no longer in its table, and is not copied either.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, reduce
from itertools import accumulate
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pipetree_assets.storage import Location
from pipetree_assets.storage.parquet import write_parquet
from pipetree_assets.table.erasures import ColumnNames, Keys
from pipetree_assets.table.files.key_text import key_texts, loosely
from pipetree_assets.table.files.parquet_files import opened, without_views
from pipetree_assets.table.log.deleted_rows import unmarked

if TYPE_CHECKING:
    from pyroaring import BitMap64

_ROWS_AT_ONCE = 250_000


@dataclass
class Found:
    """What one file holds."""

    # Whether it has the columns of any of the keys.
    is_judged: bool = False
    rows: int = 0
    # Rows whose key differs from one that is sought only in letter case, spaces or leading zeros.
    near_misses: int = 0
    keys: set[str] = field(default_factory=set)


class KeySearch:
    def __init__(self, keys: Keys, names: ColumnNames, marked: Mapping[str, "BitMap64"]) -> None:
        """`marked` has the marked positions of files, by their URLs."""
        self.keys, self._names, self._marked = keys, names, marked
        self._sought = {columns: pa.array(list(texts), pa.string()) for columns, texts in keys.items()}

    def look(self, file: Location, *, marked_too: bool = False) -> Found:
        marked = None if marked_too else self._marked.get(file.url)
        with opened(file) as parquet:
            spellings = self._spellings(parquet)
            found = Found(is_judged=bool(spellings))
            read = list({name for _, names in spellings for name in names})
            for rows in _batches(parquet, marked, read, self._groups_that_may_hold(parquet, spellings)):
                exact, near = [], []
                for columns, names in spellings:
                    texts = _texts(rows, names)
                    exact.append(pc.is_in(texts, self._sought[columns]))
                    near.append(pc.is_in(loosely(texts), self._loosely_sought[columns]))
                    found.keys.update(pc.unique(texts.filter(exact[-1])).to_pylist())
                found.rows += (count := reduce(pc.or_, exact).true_count)
                found.near_misses += reduce(pc.or_, near).true_count - count
        return found

    def keys_of_rows(self, file: Location, columns: Sequence[str], *, of_all: bool = False) -> Iterator[str]:
        """What the rows that are sought, or all rows, have in these other columns."""
        with opened(file) as parquet:
            spellings = [] if of_all else self._spellings(parquet)
            for wanted in self._names.find(columns, _scalar_names(parquet)):
                read = {*wanted, *(name for _, names in spellings for name in names)}
                for rows in _batches(parquet, self._marked.get(file.url), list(read)):
                    texts = _texts(rows, wanted)
                    yield from pc.unique(texts if of_all else texts.filter(self._mask(rows, spellings))).to_pylist()

    def copy_without(self, file: Location, copy: Location) -> int:
        """Gives the number of rows that the file has and that are not marked."""
        marked = self._marked.get(file.url)
        with opened(file) as parquet:
            spellings = self._spellings(parquet)
            has_int96 = any(column.physical_type == "INT96" for column in parquet.schema)
            schema = pa.schema(map(without_views, parquet.schema_arrow))
            batches = (rows.cast(schema) for rows in _batches(parquet, marked))
            kept = (rows.filter(pc.invert(self._mask(rows, spellings))) if spellings else rows for rows in batches)
            write_parquet(copy, kept, schema, int96=has_int96)
        return parquet.metadata.num_rows - len(marked or ())

    def _spellings(self, parquet: pq.ParquetFile) -> list[tuple[tuple[str, ...], tuple[str, ...]]]:
        """The columns of each kind of key that the file has, with its own names for them."""
        among = _scalar_names(parquet)
        return [(columns, names) for columns in self.keys for names in self._names.find(columns, among)]

    def _mask(self, rows: pa.RecordBatch, spellings: Iterable[tuple[tuple[str, ...], tuple[str, ...]]]) -> pa.Array:
        return reduce(pc.or_, (pc.is_in(_texts(rows, names), self._sought[columns]) for columns, names in spellings))

    def _groups_that_may_hold(
        self, parquet: pq.ParquetFile, spellings: Sequence[tuple[tuple[str, ...], tuple[str, ...]]]
    ) -> list[int]:
        return [
            group
            for group in range(parquet.num_row_groups)
            if any(self._may_hold(parquet, group, columns, names) for columns, names in spellings)
        ]

    def _may_hold(self, parquet: pq.ParquetFile, group: int, columns: tuple[str, ...], names: tuple[str, ...]) -> bool:
        """Bounds rule out only whole numbers: they say nothing about text in another letter case."""
        if len(names) > 1 or not pa.types.is_signed_integer(parquet.schema_arrow.field(names[0]).type):
            return True
        place = [column.path for column in parquet.schema].index(names[0])
        bounds = parquet.metadata.row_group(group).column(place).statistics
        if bounds is None or not bounds.has_min_max:
            return True
        numbers = self._numbers[columns]
        return bool(pc.and_(pc.greater_equal(numbers, bounds.min), pc.less_equal(numbers, bounds.max)).true_count)

    @cached_property
    def _loosely_sought(self) -> dict[tuple[str, ...], pa.Array]:
        return {columns: loosely(texts) for columns, texts in self._sought.items()}

    @cached_property
    def _numbers(self) -> dict[tuple[str, ...], pa.Array]:
        return {columns: pa.array(_whole_numbers(texts), pa.int64()) for columns, texts in self.keys.items()}


def _batches(
    parquet: pq.ParquetFile, marked: "BitMap64 | None", columns: list[str] | None = None, only: list[int] | None = None
) -> Iterator[pa.RecordBatch]:
    """The rows that are not marked, of all row groups or of these `only`."""
    groups = range(parquet.num_row_groups)
    wanted = list(groups) if only is None else only
    if not marked:
        yield from parquet.iter_batches(_ROWS_AT_ONCE, wanted, columns) if wanted else ()
        return
    starts = [0, *accumulate(parquet.metadata.row_group(group).num_rows for group in groups)]
    for group in wanted:
        position = starts[group]
        for rows in parquet.iter_batches(_ROWS_AT_ONCE, [group], columns):
            yield rows.cast(pa.schema(map(without_views, rows.schema))).filter(unmarked(marked, position, len(rows)))
            position += len(rows)


def _scalar_names(parquet: pq.ParquetFile) -> list[str]:
    return [column.name for column in parquet.schema_arrow if not pa.types.is_nested(column.type)]


def _texts(rows: pa.RecordBatch, names: Sequence[str]) -> pa.Array:
    return key_texts([rows[name] for name in names])


def _whole_numbers(texts: Iterable[str]) -> Iterator[int]:
    for text in texts:
        with suppress(ValueError):
            if -(2**63) <= (number := int(text)) < 2**63:
                yield number
