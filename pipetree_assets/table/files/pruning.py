"""Chooses the files whose statistics can hold some keys."""

from collections.abc import Mapping, Sequence

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from pipetree_assets.engine.pyspark_private import to_arrow
from pipetree_assets.table.files.bounds import Bounds, arrow_columns, file_bounds, plain
from pipetree_assets.table.files.key_set import KeySet
from pipetree_assets.table.log.data_files import DataFile
from pipetree_assets.table.log.delta_log import DeltaLog
from pipetree_assets.table.schema.conversion import FLOATS, NESTED

# Up to so many keys are held in our own memory. Of more, only the lowest and highest values count.
_MOST_KEYS = 2_000_000


def prune(
    log: DeltaLog, files: Sequence[DataFile], key: Mapping[str, T.StructField], rows: DataFrame
) -> tuple[Sequence[DataFile], KeySet | None]:
    """Gives those files, and the keys unless they are too many or of no use.

    `key` has the table's columns by the slots that hold their values in `rows`.
    """
    # Statistics leave NaN out, and say nothing of nested values.
    slots = [slot for slot, field in key.items() if not isinstance(field.dataType, (*FLOATS, *NESTED))]
    if not slots:
        return files, None
    columns = arrow_columns([key[slot].jsonValue() for slot in slots])
    bounded = zip(files, file_bounds(log, files, columns), strict=True)
    found = to_arrow(rows.select(*slots).limit(_MOST_KEYS + 1))
    if len(found) > _MOST_KEYS:
        span = _span(rows, slots, columns)
        return [file for file, bounds in bounded if all(map(Bounds.overlaps, bounds, span))], None
    keys = KeySet.of(found.rename_columns(columns.names), columns)
    return [file for file, bounds in bounded if keys.within(bounds)], keys


def _span(rows: DataFrame, slots: list[str], columns: pa.Schema) -> list[Bounds]:
    forms = ["min({0}) as low_{0}", "max({0}) as high_{0}", "count_if({0} is null) as nulls_{0}"]
    found = to_arrow(rows.selectExpr(*(form.format(slot) for form in forms for slot in slots))).columns
    count = len(slots)
    lows, highs = (plain(pa.table(found[at : at + count], columns.names), columns).columns for at in (0, count))
    return [
        Bounds(low[0].as_py(), high[0].as_py(), bool(nulls[0].as_py()))
        for low, high, nulls in zip(lows, highs, found[2 * count :], strict=True)
    ]
