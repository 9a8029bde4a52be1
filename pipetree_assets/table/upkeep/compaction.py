"""Rewrites files that are small, unclustered or have deletion vectors. Rows stay as they are, so no child is rebuilt.

Files of a table without clustering columns are joined with their neighbours in time, as are files of events. For a
table with such columns, say three files are clustered, and an unclustered one has come since:

    clustered      a: 1 to 99      b: 100 to 199      c: 200 to 299
    unclustered    d: 7 and 305

Each row of d belongs to the last file that starts at or before it. So a, c and d are rewritten and b stays, with a
boundary at 100 that keeps the new files from reaching across it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql.types import StructType

from pipetree_assets.errors import WarehouseError
from pipetree_assets.table.files.bounds import plain
from pipetree_assets.table.files.damage import require_intact
from pipetree_assets.table.files.parquet_files import opened, read_group
from pipetree_assets.table.files.picking import without_deleted_rows
from pipetree_assets.table.log.data_files import DataFile, count_rows, describe
from pipetree_assets.table.log.deleted_rows import to_add_again
from pipetree_assets.table.log.our_keys import OPTIMIZE
from pipetree_assets.table.schema.conversion import spark_schema
from pipetree_assets.table.snapshot import Snapshot
from pipetree_assets.table.transaction import Transaction
from pipetree_assets.table.workspace import Workspace
from pipetree_assets.table.writing.clustering import Clustering, Point
from pipetree_assets.table.writing.file_writer import FileWriter

_JOINED_BYTES = 32 << 20
_MOST_FILES_READ = 10_000
# Larger files of events each have a range of keys or days, which joining them would blur.
_SMALL_EVENTS_BYTES = 4 << 20

# The files that go, and those that take their place.
_Rewrite = tuple[list[DataFile], list[DataFile]]


def compact(work: Workspace, table: Snapshot, *, small_files_only: bool = False) -> int:
    """Gives the number of files that were rewritten."""
    log, schema = table.log, spark_schema(table.log.schema["fields"])
    with Transaction(table, OPTIMIZE) as transaction:
        writer = FileWriter(work, transaction, log.location, log.files)
        old_events = _compact_events(_Compactor(replace(writer, root=table.state_folder), schema, table))
        # After a column's rename, the next run rewrites all files anyway.
        if not table.columns.renames:
            if table.declared:
                as_stored = table.declared.model_copy(update={"partition_by": log.partition_by})
                writer = replace(writer, clustering=Clustering.of(as_stored, schema, table.state))
            in_files = StructType([field for field in schema if field.name != log.partition_by])
            compactor = _Compactor(writer, in_files, table)
            removed, added = (compactor.join_small if small_files_only else compactor.rewrite)(log.files)
            transaction.remove(removed)
            transaction.add(added)
        if count := len(transaction.removed) + len(old_events):
            work.require_batch_files()
            transaction.keep_rows()
            transaction.commit()
    return count


def _compact_events(compactor: "_Compactor") -> list[DataFile]:
    """Gives the files that go."""
    table, state = compactor.table, compactor.table.state_to_keep()
    require_intact(table, [], state.event_files)
    found = ((path, (table.state_folder / path).info()) for path in state.event_files)
    small = [describe(path, file) for path, file in found if file and file.size < _SMALL_EVENTS_BYTES]
    removed, added = _checked(*compactor.joined(list(_neighbours(small))))
    if gone := {file.path for file in removed}:
        event_files = [path for path in state.event_files if path not in gone] + [file.path for file in added]
        compactor.writer.transaction.set_state(replace(state, event_files=event_files), state.execution_id or 0)
    return removed


@dataclass(frozen=True)
class _Compactor:
    writer: FileWriter
    # The files lack the partition column.
    schema: StructType
    table: Snapshot

    def rewrite(self, files: Sequence[DataFile]) -> _Rewrite:
        pools = [(kind, list(pool)) for kind, pool in groupby(sorted(files, key=_pool), _pool)]
        if not self.writer.clustering.fields:
            return _checked(*self.joined([each for _, pool in pools for each in _neighbours(sorted(pool, key=_age))]))
        removed, added = [], []
        for (day, is_open), pool in pools:
            gone, new = self._clustered(pool) if is_open else self._closed_versions(pool)
            removed += gone
            added += [replace(file, partition_value=day or None) for file in new]
        return _checked(removed, added)

    def join_small(self, files: Sequence[DataFile]) -> _Rewrite:
        """A file takes part only once the smaller ones together are half its size, so no row is written often."""
        removed, added = [], []
        for (day, _), pool in groupby(sorted(filter(self._is_small, files), key=_pool), _pool):
            gone = sorted(pool, key=lambda file: file.size)
            smaller = sum(file.size for file in gone)
            while gone and gone[-1].size > 2 * (smaller := smaller - gone[-1].size):
                gone.pop()
            if self.writer.clustering.fields and gone:
                written = self.writer.write_in_ranges(self._rows(gone), self.writer.count(gone))
                new = [replace(file, partition_value=day or None) for file in written]
            else:
                gone, new = self.joined(list(_neighbours(sorted(gone, key=_age))))
            removed += gone
            added += new
        return _checked(removed, added)

    def joined(self, groups: Sequence[list[DataFile]]) -> _Rewrite:
        """Writes one file for each group."""
        if not groups:
            return [], []
        added, step = [], self.writer.work.engine.files_at_once(_JOINED_BYTES)
        # A query's plan names each file that it reads.
        step = max(min(step, _MOST_FILES_READ // max(map(len, groups))), 1)
        for some in (groups[at : at + step] for at in range(0, len(groups), step)):
            added += self.writer.write_each(list(map(self._rows, some)), [group[0].partition_value for group in some])
        return [file for group in groups for file in group], added

    def _closed_versions(self, files: list[DataFile]) -> _Rewrite:
        """They are not clustered as a whole, since that would rewrite all history each time."""
        small = list(filter(self._is_small, files))
        paths = {file.path for file in [*filter(self._is_unfit, files), *(small if len(small) > 1 else [])]}
        gone = [file for file in files if file.path in paths]
        return gone, self.writer.write_in_ranges(self._rows(gone), self.writer.count(gone)) if gone else []

    def _clustered(self, files: list[DataFile]) -> _Rewrite:
        writer, clustering = self.writer, self.writer.clustering
        newer, clustered = [f for f in files if not clustering.holds(f)], [f for f in files if clustering.holds(f)]
        is_compact = len(files) == 1 or not (newer or sum(map(self._is_small, files)) > 1)
        if is_compact and not any(map(self._is_unfit, files)):
            return [], []
        starts = {file.path: self._lowest(file) for file in clustered}
        clustered.sort(key=lambda file: starts[file.path])
        boundaries: list[Point] = [(), *(starts[file.path] for file in clustered[1:])]
        newer_rows = self._rows(newer)
        places = self._places_to_rewrite(clustered, boundaries, newer_rows if newer else None)
        gone = newer + [clustered[place] for place in places]
        is_apart = writer.are_many(sum(file.closed_rows for file in gone))
        added, step = [], writer.files_at_once // 2
        # Each stretch of files takes its share of the newer rows, so that no row is written twice.
        for at in range(0, max(len(places), 1) if gone else 0, step):
            stretch = places[at : at + step]
            start = boundaries[stretch[0]] if at else None
            end = boundaries[places[at + step]] if at + step < len(places) else None
            own = [clustered[place] for place in stretch]
            rows, count = self._between(newer_rows, start, end).union(self._rows(own)), writer.count(own + newer)
            if is_apart:
                added += writer.write_in_ranges(rows.where("not _is_current"), count)
            gaps = [boundaries[place + 1] for place in stretch[:-1] if place + 1 not in stretch]
            rows = rows.where("_is_current") if is_apart else rows
            added += writer.write_in_ranges(rows, count, clustering.label, gaps)
        return gone, added

    def _between(self, rows: DataFrame, start: Point | None, end: Point | None) -> DataFrame:
        rows = rows if start is None else rows.where(~self.writer.clustering.is_before(start))
        return rows if end is None else rows.where(self.writer.clustering.is_before(end))

    def _places_to_rewrite(self, files: list[DataFile], starts: list[Point], newer: DataFrame | None) -> list[int]:
        places = {place for place, file in enumerate(files) if self._is_unfit(file)}
        if newer and files:
            places.update(place for (place,) in newer.select(self.writer.range_of(newer, starts)).distinct().collect())
        small = {place for place, file in enumerate(files) if self._is_small(file)}
        return sorted(places | {place for place in small if {place - 1, place + 1} & (places | small)})

    def _is_small(self, file: DataFile) -> bool:
        return self.writer.count([file]) < self.writer.rows_per_file // 2

    def _is_unfit(self, file: DataFile) -> bool:
        return self.writer.count([file]) > 2 * self.writer.rows_per_file or file.deletion_vector is not None

    def _rows(self, files: Sequence[DataFile]) -> DataFrame:
        require_intact(self.table, files)
        return self.writer.work.read(without_deleted_rows(self.writer.work, files), self.schema)

    def _lowest(self, file: DataFile) -> Point:
        clustering = self.writer.clustering
        require_intact(self.table, [file])
        with opened(file.location) as parquet:
            groups = (read_group(parquet, group, clustering.columns.names) for group in range(parquet.num_row_groups))
            return min(point for rows in groups for point in clustering.points(_first(plain(rows, clustering.columns))))


def _pool(file: DataFile) -> tuple[str, bool]:
    """Only files of one day are compacted together, and files of closed versions only with each other."""
    return file.partition_value or "", file.may_hold_open


def _age(file: DataFile) -> tuple[int, str]:
    """Our paths start with the version that they were written for, so `v9-` precedes `v10-`."""
    return file.path.find("-"), file.path


def _neighbours(files: Sequence[DataFile]) -> Iterator[list[DataFile]]:
    """Groups the small files, and those with deletion vectors, into the content of one file each."""
    groups: list[list[DataFile]] = []
    room = 0
    for file in (file for file in files if file.size < _JOINED_BYTES // 2 or file.deletion_vector):
        if file.size > room:
            groups.append([])
            room = _JOINED_BYTES
        groups[-1].append(file)
        room -= file.size
    return (group for group in groups if len(group) > 1 or group[0].deletion_vector)


def _checked(removed: list[DataFile], added: list[DataFile]) -> _Rewrite:
    before = count_rows(to_add_again(file, file.deletion_vector) if file.rows is None else file for file in removed)
    if before != count_rows(added):
        raise WarehouseError(f"{before} row(s) became {count_rows(added)}, so nothing was changed.")
    return removed, added


def _first(rows: pa.Table) -> pa.Table:
    """Gives the lowest row, with NULL before all values."""
    for name in rows.column_names:
        is_null = pc.is_null(rows[name], nan_is_null=True)
        rows = rows.filter(is_null if pc.any(is_null).as_py() else pc.equal(rows[name], pc.min(rows[name])))
    return rows[:1]
