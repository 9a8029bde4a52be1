"""The `row_order` column: text that sorts rows by file name, then by delivery of that name, then by line.

    orders-02.csv 000001 000000000007

A value does not depend on the run that reads it, so a file that comes again or late sorts where it belongs. In the
reader's memory: `{"row_order": {path: [delivery, size, checksum]}}`.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise

import pyarrow as pa
import pyarrow.compute as pc

from pipetree_assets.errors import SourceError
from pipetree_assets.sources.base import ReadRequest
from pipetree_assets.sources.files.listing import checksum
from pipetree_assets.storage import FileInfo

_DIGITS = re.compile(r"[0-9]+")


class RowOrder:
    def __init__(self, request: ReadRequest, column: str, files: Sequence[FileInfo]) -> None:
        self.column, self._files = column, files
        known = request.memory.get("row_order", {})
        self.deliveries = {**known, **{file.path: _delivery(file, known.get(file.path)) for file in files}}
        orders_changes = column.lower() in map(str.lower, request.table.merge.sequence_by)
        if orders_changes and (pair := _misnumbered(self.deliveries, {file.path for file in files} - known.keys())):
            raise SourceError(
                f"`{column}` follows the files' names, in which {pair[0]} comes before {pair[1]}."
                " Rename the new files so that they sort by their numbers, best by padding those with zeros."
            )

    def values(self, runs: Iterable[tuple[int, int, int]], other_columns: Iterable[str]) -> pa.Array:
        """Each run of rows is its file's place in the listing, the number of its first row, and its length."""
        if self.column.lower() in map(str.lower, other_columns):
            raise SourceError(f"`row_order` is `{self.column}`, a column that the files have. Choose a new name.")
        values = []
        for place, first, rows in runs:
            path = self._files[place].path
            numbers = pc.utf8_lpad(pa.arange(first, first + rows).cast(pa.string()), 12, "0")
            values.append(pc.binary_join_element_wise(f"{path} {self.deliveries[path][0]:06}", numbers, " "))
        return pa.concat_arrays(values)


def _delivery(file: FileInfo, before: Sequence[int] | None) -> list[int]:
    """A file that is unchanged, or has only grown, keeps its number, so that its rows keep their values."""
    number, size, known = before or (1, file.size, None)
    whole = checksum(file.location, file.size)
    if before and known != (whole if size >= file.size else checksum(file.location, size)):
        number += 1
    return [number, file.size, whole]


def _misnumbered(paths: Iterable[str], new: set[str]) -> tuple[str, str] | None:
    """Returns two names, one of them new, that sort against their numbers, as `10.csv` and `9.csv` do."""
    series = defaultdict(list)
    for path in sorted(paths):
        series[_DIGITS.sub("0", path)].append(path)
    for names in series.values():
        for pair in pairwise(names):
            if not new.isdisjoint(pair) and _numbers(pair[0]) > _numbers(pair[1]):
                return pair
    return None


def _numbers(path: str) -> list[int]:
    return list(map(int, _DIGITS.findall(path)))
