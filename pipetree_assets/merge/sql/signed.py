"""The one way to compare two sets of rows: give them opposite signs, and let equal rows cancel.

    row    SIGN          row    NET
    a      -1
    a      +1     ->     b      -1
    b      -1            c      +2
    c      +1
    c      +1

Rows count as equal if their `identity` is, which is SQL such as `row_hash` gives.
"""

from collections.abc import Mapping

from pyspark.sql import DataFrame

from pipetree_assets.config.column_names import own_column
from pipetree_assets.merge.sql.frames import join, totals
from pipetree_assets.table.changes import SIGN

# A row's identity, and the sum of the signs of the rows that have it.
ROW, NET = own_column("row"), own_column("net")
_OWN_ROW = own_column("hash")


def net(signed: DataFrame, identity: str, values: Mapping[str, str] | None = None) -> DataFrame:
    """Gives each `ROW` that does not cancel once, with its `NET`. `values` has SQL for further columns, by name."""
    values = values or {}
    rows = signed.selectExpr(f"{identity} as {ROW}", SIGN, *(f"{value} as {name}" for name, value in values.items()))
    return totals(rows, [ROW, *values], f"sum({SIGN}) as {NET}").where(f"{NET} <> 0")


def uncancelled(signed: DataFrame, identity: str) -> DataFrame:
    """Gives all rows of the sign that prevails among their equals, each with its `ROW` and `NET`."""
    rows = signed.selectExpr("*", f"{identity} as {_OWN_ROW}")
    return join(rows, net(signed, identity), f"{_OWN_ROW} = {ROW}", "inner").where(f"{SIGN} * {NET} > 0")
