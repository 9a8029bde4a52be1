"""Writes rows as files of about one size, each with its own range of the clustering columns.

Nothing is sorted. A sample of the rows gives the points at which the files start, each row gets the number of its
range, and the engine writes one file for each number.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from pipetree_assets.caching import cached_property
from pipetree_assets.config.by_name import spellings
from pipetree_assets.engine.base import union
from pipetree_assets.engine.sql_text import quote
from pipetree_assets.storage import Location
from pipetree_assets.table.log.data_files import DataFile, written_files
from pipetree_assets.table.schema.row_hash import row_hash
from pipetree_assets.table.schema.row_places import FILE
from pipetree_assets.table.transaction import Transaction
from pipetree_assets.table.workspace import Workspace
from pipetree_assets.table.writing.clustering import UNCLUSTERED, Clustering, Point, file_size

# Files then differ in size by about a tenth.
_SAMPLED_PER_FILE = 100
# No merge picks among the files of a table without clustering columns, so they may be larger.
_UNCLUSTERED_FACTOR = 8


@dataclass(frozen=True)
class FileWriter:
    work: Workspace
    transaction: Transaction
    # The table's folder, or for events its state folder.
    root: Location
    stored_files: Sequence[DataFile]
    clustering: Clustering = field(default_factory=Clustering)

    @cached_property
    def size(self) -> int:
        return file_size(self.stored_files)

    @cached_property
    def rows_per_file(self) -> int:
        """The largest file at hand, stored or staged, tells how much room a row takes."""
        known = [(file.size, file.written_rows or 0) for file in self.stored_files]
        size, rows = max(((s, r) for s, r in [*known, self.work.largest_file()] if r), default=(1, 1))
        return max(self.size * rows // size, 1)

    @cached_property
    def files_at_once(self) -> int:
        return self.work.engine.files_at_once(self.size)

    def count(self, files: Sequence[DataFile]) -> int:
        """Counts their rows, or guesses where another writer's files don't say."""
        return sum(file.size * self.rows_per_file // self.size if file.rows is None else file.rows for file in files)

    def are_many(self, closed_rows: int) -> bool:
        """Says whether so many closed versions are worth files of their own, which later runs skip."""
        return closed_rows > self.rows_per_file // 8

    def write_in_ranges(
        self, rows: DataFrame, count: int, label: str = UNCLUSTERED, boundaries: Sequence[Point] = ()
    ) -> list[DataFile]:
        """`count` may be a guess. No file reaches across one of the `boundaries`, which are sorted."""
        if self.clustering.fields:
            return self._write_ranges(rows, self._starts(rows, count, boundaries), label)
        if not self.needs_ranges(count):
            return self.write(rows)
        # Ranges with one start share their rows evenly.
        return self._write_ranges(rows, [()] * round(count / (self.rows_per_file * _UNCLUSTERED_FACTOR)), label)

    def needs_ranges(self, count: int) -> bool:
        if self.clustering.fields:
            return round(count / self.rows_per_file) > 1
        files = self.work.engine.files_per_write
        return files is not None and count > self.rows_per_file * _UNCLUSTERED_FACTOR * files

    def write(self, rows: DataFrame, by: str | None = None) -> list[DataFile]:
        """Leaves the files' sizes to the engine. The values of the column `by` name folders."""
        name = self.transaction.new_folder(self.root)
        with (self.root / name).syncing():
            self.work.engine.write_parquet(rows, self.root / name, by)
        return written_files(self.root, name)

    def write_each(self, parts: Sequence[DataFrame], days: Sequence[str | None]) -> list[DataFile]:
        """Writes one file for each part, in one query. `days` has each part's partition value."""
        return self.write_numbered(numbered(parts), F.col(FILE), UNCLUSTERED, days)

    def write_numbered(
        self, rows: DataFrame, number: Column, label: str, days: Sequence[str | None] = ()
    ) -> list[DataFile]:
        """Writes one file for each number."""
        # The name appears only in the folders, but must not be that of a column.
        while label in spellings(field["name"] for field in self.transaction.schema["fields"]):
            label += "_"
        files = self.write(self.work.engine.gathered(rows.select("*", number.alias(label)).drop(FILE), label), label)
        return [replace(file, partition_value=days[int(file.partition_value or 0)] if days else None) for file in files]

    def _starts(self, rows: DataFrame, count: int, boundaries: Sequence[Point]) -> list[Point]:
        if not (boundaries or self.needs_ranges(count)):
            return [()]
        share = min(_SAMPLED_PER_FILE / self.rows_per_file, 1)
        sample, starts = self.clustering.sample(rows, share), []
        ends = [*(bisect_left(sample, boundary) for boundary in boundaries), len(sample)]
        for boundary, (first, end) in zip([(), *boundaries], pairwise([0, *ends]), strict=True):
            files = round((end - first) / share / self.rows_per_file)
            starts += [boundary, *(sample[first + (end - first) * place // files] for place in range(1, files))]
        return starts

    def _write_ranges(self, rows: DataFrame, starts: Sequence[Point], label: str, depth: int = 0) -> list[DataFile]:
        if len(starts) <= self.files_at_once:
            return self.write_numbered(rows, self.range_of(rows, starts, depth), label)
        # Once the rows must be staged in parts, smaller parts cost no more time, and less memory.
        step = max(self.files_at_once // 2, -(-len(starts) // self.files_at_once))
        parts = self.work.split(rows, self.range_of(rows, starts[::step], depth))
        return [
            file
            for number, part in parts.items()
            for file in self._write_ranges(part, starts[number * step : (number + 1) * step], label, depth + 1)
        ]

    def range_of(self, rows: DataFrame, starts: Sequence[Point], depth: int = 0) -> Column:
        """Gives the place in `starts` of each row's range, by halving. Ranges with one start share their rows."""

        def between(low: int, high: int) -> Column:
            if high - low == 1:
                return F.lit(low)
            if starts[low] == starts[high - 1]:
                # Another hash at each depth, so that the rows of one part are spread again.
                whole = row_hash((quote(column.name), column.dataType) for column in rows.schema)
                return F.expr(f"{low} + cast(pmod(xxhash64({whole}, {depth}), {high - low}) as int)")
            middle = bisect_left(starts, starts[(low + high) // 2], low, high)
            middle = middle if middle > low else bisect_right(starts, starts[low], low, high)
            return F.when(self.clustering.is_before(starts[middle]), between(low, middle)).otherwise(
                between(middle, high)
            )

        return between(0, len(starts))


def numbered(parts: Sequence[DataFrame]) -> DataFrame:
    """Unites the parts, with each one's place among them as `FILE`."""
    return union([part.select("*", F.lit(number).alias(FILE)) for number, part in enumerate(parts)])
