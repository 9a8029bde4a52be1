"""Copies rows out of a table's files together with their place, which the embedded engine can't tell."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pipetree_assets.storage import Location
from pipetree_assets.storage.parquet import stream_writer
from pipetree_assets.table.files.bounds import footer_bounds
from pipetree_assets.table.files.key_set import KeySet
from pipetree_assets.table.files.parquet_files import is_among, opened, read_group
from pipetree_assets.table.log.data_files import DataFile
from pipetree_assets.table.log.deleted_rows import deleted_positions
from pipetree_assets.table.schema.row_places import FILE, POSITION
from pipetree_assets.table.workspace import Workspace

if TYPE_CHECKING:
    from pyroaring import BitMap64

# Each thread holds a row group in memory.
_MOST_THREADS = 8


@dataclass(frozen=True)
class Picking:
    """Says which rows and columns to copy. Deleted rows are never among them."""

    work: Workspace
    # None stands for all rows, and for all columns.
    keys: KeySet | None = None
    columns: Collection[str] | None = None
    # By a file's number, the only positions to pick.
    positions: Mapping[int, "BitMap64"] | None = None

    def copy(self, files: Sequence[tuple[int, DataFile]]) -> list[Location]:
        """Takes each file with its number, and gives new files in the staging folder."""
        threads = max(min(pa.cpu_count(), _MOST_THREADS, len(files)), 1)
        with ThreadPoolExecutor(threads) as pool:
            shares = pool.map(self._copy_share, (files[start::threads] for start in range(threads)))
            return [copy for share in shares for copy in share]

    def _copy_share(self, files: Sequence[tuple[int, DataFile]]) -> list[Location]:
        copies, writers = [], {}
        with ExitStack() as stack:
            for number, file in files:
                for rows in self._picked(number, file):
                    # A file from before a column was added has another schema.
                    if (shape := str(rows.schema)) not in writers:
                        copies.append(self.work.new_file())
                        stream = stack.enter_context(copies[-1].writer())
                        writers[shape] = stack.enter_context(stream_writer(stream, rows.schema, is_scratch=True))
                    writers[shape].write(rows)
        return copies

    def _picked(self, number: int, file: DataFile) -> Iterator[pa.Table]:
        deleted, end = deleted_positions(file), 0
        with opened(file.location) as parquet:
            for group in range(parquet.num_row_groups):
                start, end = end, end + parquet.metadata.row_group(group).num_rows
                is_picked = self._has_key(parquet, group, end - start) & ~is_among(deleted, start, end - start)
                if self.positions:
                    is_picked &= is_among(self.positions[number], start, end - start)
                if len(places := np.flatnonzero(is_picked)):
                    # The position comes first, as a file may lack all the columns, and Arrow takes no rows of none.
                    rows = read_group(parquet, group, self.columns).append_column(POSITION, pa.arange(start, end))
                    yield rows.take(places).append_column(FILE, pa.repeat(pa.scalar(number, pa.int32()), len(places)))

    def _has_key(self, parquet: pq.ParquetFile, group: int, rows: int) -> np.ndarray:
        if self.keys is None:
            return np.ones(rows, bool)
        if not (keys := self.keys.within(footer_bounds(parquet, [group], self.keys.columns))):
            return np.zeros(rows, bool)
        return np.array(keys.finds(read_group(parquet, group, keys.columns.names)), bool)


def without_deleted_rows(
    work: Workspace, files: Sequence[DataFile], names: Sequence[str] | None = None, keys: KeySet | None = None
) -> list[Location]:
    """Gives plain Parquet files with at least these columns and keys. A file with a deletion vector is copied."""
    with_vectors = [(0, file) for file in files if file.deletion_vector]
    copies = Picking(work, keys, names).copy(with_vectors) if with_vectors else []
    return [file.location for file in files if not file.deletion_vector] + copies
