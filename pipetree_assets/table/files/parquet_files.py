"""Reads a table's Parquet files with Arrow, whichever engine wrote them.

Arrow's threads, also those that read ahead, can hold the stream's Python objects after a read has returned. If the
interpreter is ending by then, the process aborts. So the calling thread does the reading.
"""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import accumulate
from typing import TYPE_CHECKING, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

from pipetree_assets.errors import WarehouseError
from pipetree_assets.storage import Location

if TYPE_CHECKING:
    from numpy import ndarray
    from pyroaring import BitMap64

# A batch of some columns, such as a key's, may be longer than one of whole rows.
_ROWS_AT_ONCE, _KEYS_AT_ONCE = 65_536, 250_000
_Rows = TypeVar("_Rows", pa.Table, pa.RecordBatch)


class DamagedFile(WarehouseError):
    """The file has no footer, as after a write that was killed."""

    reported_as = "WarehouseError"


@contextmanager
def opened(file: Location) -> Iterator[pq.ParquetFile]:
    with file.open() as stream:
        try:
            parquet = pq.ParquetFile(stream, coerce_int96_timestamp_unit="us", pre_buffer=False)
        except pa.ArrowInvalid as error:
            raise DamagedFile(f"{file} is damaged: {error} Restore it from a backup.") from None
        yield parquet


def live_batches(
    parquet: pq.ParquetFile,
    deleted: "BitMap64 | None",
    columns: list[str] | None = None,
    groups: Iterable[int] | None = None,
) -> Iterator[pa.RecordBatch]:
    """Gives the rows that are not at the `deleted` positions, by default of all columns and row groups."""
    every = range(parquet.num_row_groups)
    starts = [0, *accumulate(parquet.metadata.row_group(group).num_rows for group in every)]
    for group in every if groups is None else groups:
        start = starts[group]
        for rows in parquet.iter_batches(
            _KEYS_AT_ONCE if columns else _ROWS_AT_ONCE, [group], columns, use_threads=False
        ):
            plain = _plain_layout(rows)
            yield plain.filter(~is_among(deleted, start, len(rows))) if deleted else plain
            start += len(rows)


def is_among(positions: "BitMap64", start: int, count: int) -> "ndarray":
    """Says for each of `count` rows from `start` on whether it is at one of the positions."""
    import numpy as np
    from pyroaring import BitMap64

    found = np.zeros(count, bool)
    found[np.array((positions & BitMap64(range(start, start + count))).to_array(), np.int64) - start] = True
    return found


def read_group(parquet: pq.ParquetFile, group: int, columns: Collection[str] | None = None) -> pa.Table:
    """Reads those of the columns that the file has."""
    return _plain_layout(parquet.read_row_group(group, None if columns is None else list(columns), use_threads=False))


def _plain_layout(rows: _Rows) -> _Rows:
    """A cast would lose the number of rows that have no columns."""
    return rows.cast(pa.schema(map(without_views, rows.schema))) if rows.num_columns else rows


def without_views(column: pa.Field) -> pa.Field:
    """The embedded engine may ask for its own layouts of text and bytes, which Arrow can't filter."""
    kind = column.type
    if pa.types.is_struct(kind):
        kind = pa.struct(map(without_views, kind))
    elif pa.types.is_map(kind):
        kind = pa.map_(without_views(kind.key_field), without_views(kind.item_field))
    elif pa.types.is_list(kind) or pa.types.is_large_list(kind):
        kind = pa.list_(without_views(kind.value_field))
    return column.with_type({"string_view": pa.string(), "binary_view": pa.binary()}.get(str(kind), kind))
