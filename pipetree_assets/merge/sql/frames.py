"""Short forms of the DataFrame calls that the merge makes most."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import DataType, StringType

from pipetree_assets.merge.schema.types import loses, loses_as_declared
from pipetree_assets.merge.sql.compare import same
from pipetree_assets.redaction import MASK
from pipetree_assets.table.schema.conversion import convert
from pipetree_assets.table.workspace import Workspace


def with_values(frame: DataFrame, values: Mapping[str, str]) -> DataFrame:
    """Computes these columns of the frame anew, or adds them at its end."""
    wanted = {name: name for name in frame.columns} | dict(values)
    return frame.selectExpr(*(f"{value} as {name}" for name, value in wanted.items()))


def in_one_frame(work: Workspace, parts: Sequence[DataFrame]) -> DataFrame:
    """Several parts are computed one after the other, so that each has all the memory."""
    return work.materialize(*parts) if len(parts) > 1 else parts[0]


def join(left: DataFrame, right: DataFrame, condition: str, how: str) -> DataFrame:
    return left.join(right, F.expr(condition), how)


def among(
    rows: DataFrame, others: DataFrame, slots: Sequence[str], instants: Collection[str], how: str = "left_semi"
) -> DataFrame:
    """Gives the rows that equal one of the others in these slots; with `left_anti`, those that equal none."""
    renamed = others.selectExpr(*(f"{slot} as other_{slot}" for slot in slots))
    return join(rows, renamed, same(slots, [f"other_{slot}" for slot in slots], instants), how)


def flagged(rows: DataFrame, others: DataFrame, slots: Sequence[str], flag: str) -> DataFrame:
    """Adds `flag`: true for a row that equals one of the others in these slots, or else NULL. None may repeat."""
    names = [f"other_{slot}" for slot in slots]
    renamed = others.selectExpr(*map("{} as {}".format, slots, names), f"true as {flag}")
    return join(renamed, rows, same(names, slots), "right").drop(*names)


def repeated(rows: DataFrame, slots: Sequence[str]) -> DataFrame:
    """Gives each combination of values in these slots that several rows have."""
    return totals(rows, slots, "count(*) as copies").where("copies > 1").drop("copies")


def totals(frame: DataFrame, by: Sequence[str], *aggregates: str) -> DataFrame:
    return frame.groupBy(*by).agg(*map(F.expr, aggregates))


def has_rows(frame: DataFrame) -> bool:
    return bool(frame.selectExpr("1").limit(1).collect())


def lost_value(
    frame: DataFrame, value: str, source: DataType, target: DataType, *, is_pii: bool, is_declared: bool = False
) -> str | None:
    """Finds, for a message, a value that `convert` would not keep."""
    if (condition := (loses_as_declared if is_declared else loses)(value, source, target)) is None:
        return None
    # No filter: the embedded engine fails on one with a lambda in it.
    ((lost,),) = frame.selectExpr(f"min(if({condition}, {convert(value, source, StringType())}, null))").collect()
    return None if lost is None else f"`{show(lost, is_pii=is_pii)}`"


def show(value: Any, *, is_pii: bool) -> str:
    """Spells a value for a message."""
    if is_pii and value is not None:
        return MASK
    shown = "NULL" if value is None else str(value)
    return shown if len(shown) <= 80 else shown[:77] + "..."
