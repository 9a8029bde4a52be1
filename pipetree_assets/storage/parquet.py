"""Writes Arrow rows as Parquet, in the form that both engines and other Delta readers take."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import BinaryIO, TypeAlias

import pyarrow as pa
import pyarrow.parquet as pq

from pipetree_assets.storage.base import Location

# In memory, before compression.
_ROW_GROUP_BYTES = 32 << 20
_ROW_GROUP_PIECES = 1000
# A column of many values gives its dictionary up early, which makes writing a third quicker.
_DICTIONARY_BYTES = 64 << 10

Rows: TypeAlias = pa.RecordBatch | pa.Table


def write_parquet(file: Location, batches: Iterable[Rows], schema: pa.Schema, *, int96: bool = False) -> None:
    """Writes batches of any size as one file. With `int96`, timestamps are stored as older Sparks store them."""
    with file.writer() as stream, stream_writer(stream, schema, int96=int96) as writer, ThreadPoolExecutor(1) as pool:
        # The source goes on delivering while a row group is encoded.
        writing = pool.submit(lambda: None)
        for group in row_groups(batches):
            writing.result()
            writing = pool.submit(writer.write, group)
        writing.result()


def stream_writer(
    stream: BinaryIO, schema: pa.Schema, *, is_scratch: bool = False, int96: bool = False
) -> pq.ParquetWriter:
    """Each write is a row group. A scratch file is read once and whole, so it gets no statistics or dictionaries."""
    # The bounds of a float column leave NaN out, and the embedded engine trusts them.
    bounded = [field.name for field in schema if not (pa.types.is_floating(field.type) or is_scratch)]
    return pq.ParquetWriter(
        stream,
        schema,
        store_schema=False,
        write_statistics=bounded,
        use_dictionary=not is_scratch,
        dictionary_pagesize_limit=_DICTIONARY_BYTES,
        use_deprecated_int96_timestamps=int96,
    )


def row_groups(batches: Iterable[Rows]) -> Iterator[pa.Table]:
    """Joins small batches into tables that are worth a row group each. No table is empty."""
    waiting: list[pa.RecordBatch] = []
    size = 0
    for rows in batches:
        if rows.num_rows:
            waiting += rows.to_batches() if isinstance(rows, pa.Table) else [rows]
            size += rows.nbytes
        if size >= _ROW_GROUP_BYTES or len(waiting) >= _ROW_GROUP_PIECES:
            yield pa.Table.from_batches(waiting)
            waiting, size = [], 0
    if waiting:
        yield pa.Table.from_batches(waiting)
