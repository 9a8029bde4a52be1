"""A batch that stands for some slices of its table: all rows that the logic gives for some values of a key."""

from collections.abc import Sequence, Sized
from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from pipetree_assets.config.column_names import own_column
from pipetree_assets.merge.sql.compare import same
from pipetree_assets.merge.sql.frames import join


@dataclass(frozen=True)
class Slices:
    # The key's columns, in lower case.
    names: tuple[str, ...]
    # One row for each slice, under `slots_for`.
    keys: DataFrame
    count: int

    def among(self, rows: DataFrame, slots: Sequence[str], how: str = "left_semi") -> DataFrame:
        """The rows that are in these slices, given the slots of their key. With `left_anti`, the others."""
        return join(rows, self.keys, same(slots, slots_for(slots), instants(self.keys)), how)


def instants(frame: DataFrame) -> list[str]:
    """For `same`."""
    return [column.name for column in frame.schema if column.dataType == T.TimestampType()]


def slots_for(values: Sized) -> list[str]:
    return [own_column(f"key{place}") for place in range(len(values))]


def compared_as(kind: T.DataType) -> T.DataType:
    """Whole numbers of any size are equal when their values are."""
    return T.LongType() if isinstance(kind, T.IntegralType) else kind
