"""Writes rows as files of about one size, each with its own range of the table's order.

Nothing is sorted. A sample of the rows gives the points at which the files start, each row gets the number of its
range, and the engine writes one file for each number.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from pipetree_assets.engine.sql_text import quote
from pipetree_assets.merge.sql.compare import row_hash
from pipetree_assets.merge.writing.file_order import LOOSE, Order, Point, file_size
from pipetree_assets.storage import Location
from pipetree_assets.table.files.picking import FILE
from pipetree_assets.table.log.data_files import DataFile, written_files
from pipetree_assets.table.snapshot import Snapshot
from pipetree_assets.table.transaction import Transaction
from pipetree_assets.table.workspace import Workspace

# Files then differ in size by about a tenth.
_SAMPLED_PER_FILE = 100
# No merge picks among files that have no order, so they may be larger.
_UNORDERED_FACTOR = 8


@dataclass(frozen=True)
class Cutter:
    work: Workspace
    table: Snapshot
    transaction: Transaction
    order: Order
    # By default, the table's folder.
    root: Location | None = None

    @cached_property
    def size(self) -> int:
        return file_size(self.table.log.files)

    @cached_property
    def rows_per_file(self) -> int:
        """The largest file at hand, stored or staged, tells how much room a row takes."""
        known = [(file.size, file.written_rows or 0) for file in self.table.log.files]
        size, rows = max(((s, r) for s, r in [*known, self.work.largest_file()] if r), default=(1, 1))
        return max(self.size * rows // size, 1)

    @cached_property
    def files_at_once(self) -> int:
        return self.work.engine.files_at_once(self.size)

    def count(self, files: Sequence[DataFile]) -> int:
        """Their rows; a guess, where another writer's files don't say."""
        return sum(file.size * self.rows_per_file // self.size if file.rows is None else file.rows for file in files)

    def are_many(self, closed_rows: int) -> bool:
        """Whether so many closed versions are worth files of their own, which later runs skip."""
        return closed_rows > self.rows_per_file // 8

    def cut(self, rows: DataFrame, count: int, label: str = LOOSE, fences: Sequence[Point] = ()) -> list[DataFile]:
        """`count` may be a guess. No file reaches across one of the `fences`, which are sorted."""
        if self.order.fields:
            return self._write_ranges(rows, self._starts(rows, count, fences), label)
        if not self.needs_cutting(count):
            return self.write(rows)
        # Ranges with one start share their rows evenly.
        return self._write_ranges(rows, [()] * round(count / (self.rows_per_file * _UNORDERED_FACTOR)), label)

    def needs_cutting(self, count: int) -> bool:
        if self.order.fields:
            return round(count / self.rows_per_file) > 1
        files = self.work.engine.files_per_write
        return files is not None and count > self.rows_per_file * _UNORDERED_FACTOR * files

    def write(self, rows: DataFrame, by: str | None = None) -> list[DataFile]:
        """In the engine's own way, into a new folder. The values of the column `by` name folders within it."""
        root, name = self.root or self.table.log.location, self.transaction.new_folder(self.root)
        with (root / name).syncing():
            self.work.engine.write_parquet(rows, root / name, by)
        return written_files(root, name)

    def write_numbered(self, rows: DataFrame, number: Column, label: str) -> list[DataFile]:
        """One file for each number."""
        # The name appears only in the folders, but must not be that of a column.
        while label in map(str.lower, rows.columns):
            label += "_"
        numbered = self.work.engine.gathered(rows.select("*", number.alias(label)).drop(FILE), label)
        return [replace(file, partition_value=None) for file in self.write(numbered, label)]

    def _starts(self, rows: DataFrame, count: int, fences: Sequence[Point]) -> list[Point]:
        if not (fences or self.needs_cutting(count)):
            return [()]
        share = min(_SAMPLED_PER_FILE / self.rows_per_file, 1)
        sample, starts = self.order.sample(rows, share), []
        ends = [*(bisect_left(sample, fence) for fence in fences), len(sample)]
        for fence, (first, end) in zip([(), *fences], pairwise([0, *ends]), strict=True):
            files = round((end - first) / share / self.rows_per_file)
            starts += [fence, *(sample[first + (end - first) * place // files] for place in range(1, files))]
        return starts

    def _write_ranges(self, rows: DataFrame, starts: Sequence[Point], label: str, depth: int = 0) -> list[DataFile]:
        if len(starts) <= self.files_at_once:
            return self.write_numbered(rows, self.number(rows, starts, depth), label)
        step = max(self.files_at_once, -(-len(starts) // self.files_at_once))
        parts = self.work.split(rows, self.number(rows, starts[::step], depth))
        return [
            file
            for number, part in parts.items()
            for file in self._write_ranges(part, starts[number * step : (number + 1) * step], label, depth + 1)
        ]

    def number(self, rows: DataFrame, starts: Sequence[Point], depth: int = 0) -> Column:
        """The place in `starts` of each row's range, found by halving. Ranges with one start share their rows."""

        def between(low: int, high: int) -> Column:
            if high - low == 1:
                return F.lit(low)
            if starts[low] == starts[high - 1]:
                # Another hash at each depth, so that the rows of one part are spread again.
                whole = row_hash((quote(column.name), column.dataType) for column in rows.schema)
                return F.expr(f"{low} + cast(pmod(xxhash64({whole}, {depth}), {high - low}) as int)")
            middle = bisect_left(starts, starts[(low + high) // 2], low, high)
            middle = middle if middle > low else bisect_right(starts, starts[low], low, high)
            return F.when(self.order.is_before(starts[middle]), between(low, middle)).otherwise(between(middle, high))

        return between(0, len(starts))
