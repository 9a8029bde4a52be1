"""`first_version: beginning_of_time`: a key's very first version is valid for every fact that came before it."""

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from pipetree_assets.engine.sql_text import type_name
from pipetree_assets.merge.schema.layout import Layout, old
from pipetree_assets.merge.sql.frames import with_values
from pipetree_assets.merge.sql.windows import Window
from pipetree_assets.merge.stored_rows import StoredRows
from pipetree_assets.table import clock
from pipetree_assets.table.schema.conversion import TIMES


def beginning_of_time(layout: Layout) -> str:
    """SQL for the earliest start of a version, in the type of `_valid_from`."""
    kind = layout.audit["_valid_from"]
    if layout.table.merge.history == "arrival":
        return f"{clock.EARLIEST}L"
    # Apache Spark refuses to write an earlier timestamp to Parquet.
    value = "'1900-01-01'" if isinstance(kind, TIMES) else "''" if kind in (T.StringType(), T.BinaryType()) else "0"
    return f"cast({value} as {type_name(kind)})"


def start_of_version(layout: Layout, start: str, is_first: str) -> str:
    """SQL for `_valid_from`, given SQL for the version's own start and for whether it is its key's first."""
    if not layout.table.merge.starts_at_beginning:
        return start
    return f"if({is_first}, least({start}, {beginning_of_time(layout)}), {start})"


def with_first_versions_dated(stored: StoredRows, rows: DataFrame) -> DataFrame:
    """Applies the option to a whole history, which has all of the layout's stored slots."""
    layout, keys = stored.layout, old(stored.layout.keys)
    if not (layout.validity and layout.table.merge.starts_at_beginning):
        return rows
    is_first = (
        f"row_number() {Window(keys, ['_valid_from', '_valid_to asc nulls last', *old(layout.sequence)]).over} = 1"
    )
    return stored.work.materialize(
        with_values(rows, {"_valid_from": start_of_version(layout, "_valid_from", is_first)})
    )
