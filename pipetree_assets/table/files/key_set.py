"""Some keys in our own memory, by which files, row groups and rows that can't have one are passed over."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pipetree_assets.table.files.bounds import Bounds, plain


@dataclass(frozen=True)
class KeySet:
    # These have the table's types.
    columns: pa.Schema
    # These are in the plain form, sorted by the first column with NULL last.
    keys: pa.Table

    @staticmethod
    def of(rows: pa.Table, columns: pa.Schema) -> "KeySet":
        keys = plain(rows, columns)
        return KeySet(columns, keys.take(pc.sort_indices(keys.column(0))).combine_chunks())

    def __len__(self) -> int:
        return len(self.keys)

    def within(self, bounds: Sequence[Bounds]) -> "KeySet":
        """Gives the keys that a file with these bounds can hold."""
        keys, first, leading = self.keys, bounds[0], self.keys.column(0)
        if first.low is not None:
            filled = len(keys) - leading.null_count
            start = bisect_left(leading, first.low, 0, filled, key=_value)
            end = bisect_right(leading, first.high, start, filled, key=_value)
            keys = pa.concat_tables([keys[start:end], keys[filled:] if first.may_be_null else keys[:0]])
        for place, column in enumerate(bounds):
            if place and column.low is not None and len(keys):
                values = keys.column(place)
                low, high = pa.scalar(column.low, values.type), pa.scalar(column.high, values.type)
                is_inside = pc.and_(pc.greater_equal(values, low), pc.less_equal(values, high))
                keys = keys.filter(pc.fill_null(is_inside, column.may_be_null))
        return KeySet(self.columns, keys)

    def finds(self, rows: pa.Table) -> pa.ChunkedArray:
        """Says for each row whether its key is one of these. NULL equals NULL."""
        theirs = plain(rows, self.columns)
        known, found = self.keys.column(0), theirs.column(0)
        # Arrow looks up single values, so each further column is folded with those before it into one number.
        for more_known, more_found in zip(self.keys.columns[1:], theirs.columns[1:], strict=True):
            found = pc.add(pc.multiply(_place(found, known), len(self)), _place(more_found, more_known))
            known = pc.add(pc.multiply(_place(known, known), len(self)), _place(more_known, more_known))
        return pc.is_in(found, known)


def _value(scalar: pa.Scalar) -> Any:
    return scalar.as_py()


def _place(values: pa.ChunkedArray, among: pa.ChunkedArray) -> pa.ChunkedArray:
    """Gives NULL for a value that is not there."""
    return pc.index_in(values, among).cast(pa.int64())
