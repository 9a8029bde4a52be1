"""For `maintain`: folds marks in, and brings loose files into the table's order. The rows stay as they are.

Say three files are in order, and a loose one has come since:

    in order    a: 1 to 99      b: 100 to 199      c: 200 to 299
    loose       d: 7 and 305

Each loose row belongs to the last file that starts at or before it. So a, c and d are written again and b stays, with
a fence at 100 that keeps the new files from reaching across it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql.types import StructType

from pipetree_assets.config.model import Table
from pipetree_assets.errors import WarehouseError
from pipetree_assets.merge.target import stored_schema
from pipetree_assets.merge.writing.cutting import Cutter
from pipetree_assets.merge.writing.file_order import Order, Point
from pipetree_assets.table.files.bounds import plain
from pipetree_assets.table.files.damage import require_intact
from pipetree_assets.table.files.parquet_files import opened, read_group
from pipetree_assets.table.log.data_files import DataFile, count_rows
from pipetree_assets.table.log.deleted_rows import to_add_again
from pipetree_assets.table.snapshot import Snapshot
from pipetree_assets.table.transaction import Transaction
from pipetree_assets.table.workspace import Workspace

# The files that go, and those that take their place.
_Exchange = tuple[list[DataFile], list[DataFile]]


def order_of(table: Table, stored: Snapshot) -> Order:
    as_stored = table.model_copy(update={"partition_by": stored.log.partition_by})
    return Order.of(as_stored, stored_schema(stored), stored.state)


def tidy(work: Workspace, table: Table, stored: Snapshot) -> int:
    """Gives the number of files that were written again."""
    log, transaction = stored.log, Transaction(stored, "OPTIMIZE", table)
    cutter = Cutter(work, stored, transaction, order_of(table, stored))
    tidier = _Tidier(cutter, StructType([field for field in stored_schema(stored) if field.name != log.partition_by]))
    removed, added = [], []
    with transaction:
        for (day, is_open), group in groupby(sorted(log.files, key=_pool), _pool):
            exchange = tidier.in_order if is_open and cutter.order.fields else tidier.packed
            gone, new = exchange(list(group))
            removed += gone
            added += [replace(file, partition_value=day or None) for file in new]
        if not removed:
            return 0
        work.require_batch_files()
        before = count_rows(to_add_again(file, file.marks) if file.rows is None else file for file in removed)
        if before != count_rows(added):
            require_intact(stored, removed, [])
            raise WarehouseError(f"{before} row(s) became {count_rows(added)}, so nothing was changed.")
        transaction.add(added)
        transaction.remove(removed)
        transaction.keep_rows()
        transaction.commit()
    return len(removed)


def _pool(file: DataFile) -> tuple[str, bool]:
    return file.partition_value or "", file.may_hold_open


@dataclass(frozen=True)
class _Tidier:
    cutter: Cutter
    # Of the files.
    schema: StructType

    def packed(self, files: list[DataFile]) -> _Exchange:
        """Closed versions are not brought into one order, since that would write all history again each time."""
        small = list(filter(self._is_small, files)) if self.cutter.order.fields else []
        paths = {file.path for file in [*filter(self._is_unfit, files), *(small if len(small) > 1 else [])]}
        gone = [file for file in files if file.path in paths]
        return gone, self.cutter.cut(self._rows(gone), self.cutter.count(gone)) if gone else []

    def in_order(self, files: list[DataFile]) -> _Exchange:
        cutter, order = self.cutter, self.cutter.order
        loose, ordered = [f for f in files if not order.holds(f)], [f for f in files if order.holds(f)]
        is_tidy = len(files) == 1 or not (loose or sum(map(self._is_small, files)) > 1)
        if is_tidy and not any(map(self._is_unfit, files)):
            return [], []
        starts = {file.path: self._lowest(file) for file in ordered}
        ordered.sort(key=lambda file: starts[file.path])
        fences: list[Point] = [(), *(starts[file.path] for file in ordered[1:])]
        loose_rows = self._rows(loose)
        places = self._places_to_rewrite(ordered, fences, loose_rows if loose else None)
        gone = loose + [ordered[place] for place in places]
        is_apart = cutter.are_many(sum(file.closed_rows for file in gone))
        added, step = [], cutter.files_at_once // 2
        # In stretches of the order, each with its share of the loose rows, so that nothing is written twice.
        for at in range(0, max(len(places), 1) if gone else 0, step):
            stretch = places[at : at + step]
            start = fences[stretch[0]] if at else None
            end = fences[places[at + step]] if at + step < len(places) else None
            own = [ordered[place] for place in stretch]
            rows, count = self._between(loose_rows, start, end).union(self._rows(own)), cutter.count(own + loose)
            if is_apart:
                added += cutter.cut(rows.where("not _is_current"), count)
            gaps = [fences[place + 1] for place in stretch[:-1] if place + 1 not in stretch]
            added += cutter.cut(rows.where("_is_current") if is_apart else rows, count, order.label, gaps)
        return gone, added

    def _between(self, rows: DataFrame, start: Point | None, end: Point | None) -> DataFrame:
        rows = rows if start is None else rows.where(~self.cutter.order.is_before(start))
        return rows if end is None else rows.where(self.cutter.order.is_before(end))

    def _places_to_rewrite(self, ordered: list[DataFile], fences: list[Point], loose: DataFrame | None) -> list[int]:
        places = {place for place, file in enumerate(ordered) if self._is_unfit(file)}
        if loose and ordered:
            places.update(place for (place,) in loose.select(self.cutter.number(loose, fences)).distinct().collect())
        small = {place for place, file in enumerate(ordered) if self._is_small(file)}
        return sorted(places | {place for place in small if {place - 1, place + 1} & (places | small)})

    def _is_small(self, file: DataFile) -> bool:
        return self.cutter.count([file]) < self.cutter.rows_per_file // 2

    def _is_unfit(self, file: DataFile) -> bool:
        is_large = bool(self.cutter.order.fields) and self.cutter.count([file]) > 2 * self.cutter.rows_per_file
        return is_large or file.marks is not None

    def _rows(self, files: Sequence[DataFile]) -> DataFrame:
        require_intact(self.cutter.table, files, [])
        return self.cutter.work.read(self.cutter.work.unmarked(files), self.schema)

    def _lowest(self, file: DataFile) -> Point:
        order = self.cutter.order
        require_intact(self.cutter.table, [file], [])
        with opened(file.location) as parquet:
            groups = (read_group(parquet, group, order.columns.names) for group in range(parquet.num_row_groups))
            return min(point for rows in groups for point in order.points(_first(plain(rows, order.columns))))


def _first(rows: pa.Table) -> pa.Table:
    """The lowest row, NULL before all values."""
    for name in rows.column_names:
        is_null = pc.is_null(rows[name], nan_is_null=True)
        rows = rows.filter(is_null if pc.any(is_null).as_py() else pc.equal(rows[name], pc.min(rows[name])))
    return rows[:1]
