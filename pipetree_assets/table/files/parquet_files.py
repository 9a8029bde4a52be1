"""Reads a table's Parquet files with Arrow, whichever engine wrote them.

Arrow's threads, also those that read ahead, can hold the stream's Python objects after a read has returned. If the
interpreter is ending by then, the process aborts. So the calling thread does the reading.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq

from pipetree_assets.errors import WarehouseError
from pipetree_assets.storage import Location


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


def read_whole(file: Location) -> pa.Table:
    with opened(file) as parquet:
        return parquet.read(use_threads=False)


def read_group(parquet: pq.ParquetFile, group: int, columns: Collection[str] | None = None) -> pa.Table:
    """Reads those of the columns that the file has."""
    rows = parquet.read_row_group(group, None if columns is None else list(columns), use_threads=False)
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
