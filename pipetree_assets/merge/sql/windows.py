"""SQL for window functions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame

from pipetree_assets.merge.sql.frames import with_values
from pipetree_assets.table.workspace import Workspace


@dataclass(frozen=True)
class Window:
    """The rows that are equal in `by`. Each property is an OVER clause."""

    by: Sequence[str]
    order: Sequence[str] = ()

    @property
    def over(self) -> str:
        return self._clause("")

    @property
    def so_far(self) -> str:
        return self._clause("rows between unbounded preceding and current row")

    @property
    def before(self) -> str:
        return self._clause("rows between unbounded preceding and 1 preceding")

    @property
    def whole(self) -> str:
        return self._clause("rows between unbounded preceding and unbounded following")

    def _clause(self, frame: str) -> str:
        order = f"order by {', '.join(self.order)}" if self.order else ""
        return f"over (partition by {', '.join(self.by)} {order} {frame})"


def first_of_each(frame: DataFrame, window: Window) -> DataFrame:
    return frame.selectExpr("*", f"row_number() {window.over} as place").where("place = 1").drop("place")


def last_value(value: str, condition: str, over: str) -> str:
    """SQL for the value, NULL included, at the window's last row that meets the condition."""
    return f"(last(case when {condition} then named_struct('v', {value}) end, true) {over}).v"


def with_window_values(
    work: Workspace, frame: DataFrame, rows: int, by: Sequence[str], values: Mapping[str, str]
) -> DataFrame:
    """Sets columns to window functions that are partitioned `by` these, in parts that the engine can sort."""
    return work.materialize(*(with_values(part, values) for part in work.in_slices(frame, rows, by)))
