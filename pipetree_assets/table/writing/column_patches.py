"""Rewrites a file in which a few rows change, by encoding only the columns whose values differ.

The other columns are copied as bytes, and no row is joined. Closing an scd2 version thus costs its audit columns.
Only the embedded engine's tables are written so, since on Spark the bytes would have to pass through the driver.
"""

import io
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from pipetree_assets.engine.base import Engine
from pipetree_assets.engine.pyspark_private import to_arrow
from pipetree_assets.engine.sql_text import quote
from pipetree_assets.storage.old_calendar import old_columns
from pipetree_assets.storage.parquet import stream_writer
from pipetree_assets.storage.splicing import splice_columns
from pipetree_assets.table.files.bounds import arrow_columns
from pipetree_assets.table.files.parquet_files import opened, read_group
from pipetree_assets.table.log.data_files import DataFile, written_files
from pipetree_assets.table.scan import Scan
from pipetree_assets.table.schema.row_places import FILE, POSITION
from pipetree_assets.table.writing.clustering import file_size
from pipetree_assets.table.writing.file_writer import FileWriter
from pipetree_assets.table.writing.update import RowUpdate

# With more changed rows than this share, copying them out of the files costs what the join would.
_MOST_CHANGED = 1 / 8
# Each holds the changed columns of a file in memory.
_MOST_THREADS = 8


def is_worth_patching(scan: Scan, engine: Engine, rows: int) -> bool:
    """Says whether the writer wants the places and the values of so many rows of the scan."""
    if scan.table.partition_by or not _can_patch(engine, rows, len(scan.schema)):
        return False
    are_few = rows <= _MOST_CHANGED * scan.known_rows
    return are_few and 2 * max((file.size for file in scan.files), default=0) >= file_size(scan.table.files)


def _can_patch(engine: Engine, rows: int, columns: int) -> bool:
    return engine.name == "embedded" and rows <= engine.rows_at_once(columns)


@dataclass(frozen=True)
class _ColumnPatch:
    file: DataFile
    # The rows that change, in ascending order, and their new values in the columns that differ.
    positions: np.ndarray
    values: pa.Table


def patch_columns(
    writer: FileWriter, update: RowUpdate, files: Sequence[DataFile]
) -> tuple[list[DataFile], list[DataFile]]:
    """Gives the new files, and those of `files` that are left for the engine to rewrite."""
    can_patch = _can_patch(writer.work.engine, update.edits.count, len(update.schema))
    if not (patches := _patches(update, files) if can_patch else []):
        return [], list(files)
    folder = writer.transaction.new_folder(writer.root)

    def write(number: int, patch: _ColumnPatch) -> None:
        target = writer.root / f"{folder}/{writer.clustering.label}={number}/part-0.parquet"
        with patch.file.location.open() as original, target.writer() as out:
            splice_columns(original, _new_columns(patch), out)

    with (writer.root / folder).syncing(), ThreadPoolExecutor(min(pa.cpu_count(), _MOST_THREADS)) as pool:
        list(pool.map(write, range(len(patches)), patches))
    done = {patch.file.path for patch in patches}
    added = [replace(file, partition_value=None) for file in written_files(writer.root, folder)]
    return added, [file for file in files if file.path not in done]


def _patches(update: RowUpdate, files: Sequence[DataFile]) -> list[_ColumnPatch]:
    matches = update.edits.matches
    if not (files and matches and matches.before and matches.after):
        return []
    columns = arrow_columns([field.jsonValue() for field in update.schema if field.name in update.edits.columns])
    before, after = _by_file(matches.before, columns), _by_file(matches.after, columns)
    numbers = {file.path: number for number, file in enumerate(matches.among.files)}
    patches = []
    for file in files:
        old, new = before.get(numbers.get(file.path, -1)), after.get(numbers.get(file.path, -1))
        # A row that goes shifts all columns.
        if file.deletion_vector or old is None or new is None or not old[POSITION].equals(new[POSITION]):
            continue
        values = new.select([name for name in columns.names if not _is_same(old[name], new[name])])
        if values.num_columns and _has_flat_columns(file, values.column_names):
            patches.append(_ColumnPatch(file, new[POSITION].to_numpy(), values))
    return patches


def _by_file(rows: DataFrame, columns: pa.Schema) -> dict[int, pa.Table]:
    """Gives these columns and `POSITION` by each file's number, in the order of the rows in the file."""
    found = to_arrow(rows.select(*map(quote, columns.names), POSITION, FILE))
    found = found.cast(pa.schema([*columns, (POSITION, pa.int64()), (FILE, pa.int64())]))
    found = found.sort_by([(FILE, "ascending"), (POSITION, "ascending")])
    numbers, starts, counts = np.unique(found[FILE].to_numpy(), return_index=True, return_counts=True)
    return {
        int(number): found.slice(start, count) for number, start, count in zip(numbers, starts, counts, strict=True)
    }


def _is_same(old: pa.ChunkedArray, new: pa.ChunkedArray) -> bool:
    """Arrow takes -0.0 for 0.0, so floats are compared by their bits, and inside a nested value count as changed."""
    if pa.types.is_floating(old.type):
        bits = pa.int64() if old.type == pa.float64() else pa.int32()
        return bool(old.combine_chunks().view(bits).equals(new.combine_chunks().view(bits)))
    return not ("float" in str(old.type) or "double" in str(old.type)) and bool(old.equals(new))


def _has_flat_columns(file: DataFile, names: Sequence[str]) -> bool:
    """A file that is older than a column lacks it, and one in Spark's legacy calendar needs its metadata."""
    with opened(file.location) as parquet:
        flat = {field.name for field in parquet.schema_arrow if not pa.types.is_nested(field.type)}
        return flat.issuperset(names) and not any(old_columns(parquet.metadata))


def _new_columns(patch: _ColumnPatch) -> io.BytesIO:
    """Gives a Parquet file of the changed columns, with the row groups of the original."""
    encoded, schema, end = io.BytesIO(), patch.values.schema, 0
    with opened(patch.file.location) as parquet, stream_writer(encoded, schema) as out:
        for group in range(parquet.num_row_groups):
            rows = read_group(parquet, group, schema.names).select(schema.names).cast(schema)
            start, end = end, end + len(rows)
            first, last = patch.positions.searchsorted([start, end])
            # The new values are put behind the old rows, and each changed row is taken from there.
            taken = np.arange(len(rows))
            taken[patch.positions[first:last] - start] = np.arange(len(rows), len(rows) + last - first)
            out.write(pa.concat_tables([rows, patch.values[first:last]]).take(taken), row_group_size=len(rows))
    return encoded
