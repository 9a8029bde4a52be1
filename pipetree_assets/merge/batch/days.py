"""The days that a partitioned table's batch holds."""

from collections.abc import Collection
from dataclasses import replace
from datetime import date

from pyspark.sql import types as T

from pipetree_assets.engine.sql_text import is_on
from pipetree_assets.errors import BatchError
from pipetree_assets.merge.batch.intake import Batch
from pipetree_assets.merge.schema.types import storable
from pipetree_assets.merge.sql.compare import rows_digest
from pipetree_assets.merge.sql.frames import show, totals
from pipetree_assets.partitions.choice import DayChoice
from pipetree_assets.partitions.days import parse_day
from pipetree_assets.table.state.model import fingerprint


def days_in(batch: Batch, partition_by: str, *, with_content: bool, is_pii: bool) -> dict[date, str]:
    """Checks each row's day. Gives each day with a fingerprint, which covers its rows only `with_content`."""
    column = batch.column(partition_by)
    if not isinstance(column.type, T.DateType | T.StringType | T.IntegerType | T.LongType | T.NullType):
        raise BatchError(
            f"partition_by: `{column.name}` is {column.type.simpleString()}, not a date. "
            "Compute the day with partition_expr, for example to_date(event_time)."
        )
    columns = sorted(batch.columns, key=lambda other: other.name.lower())
    values = [(other.slot, storable(other.name, other.type, T.StringType())) for other in columns]
    spelled = batch.frame.selectExpr("*", f"cast({column.slot} as string) as spelling")
    found: dict[date, list[object]] = {}
    summary = totals(spelled, ["spelling"], "count(*)", *[rows_digest(values)] * with_content).collect()
    for spelling, rows, *digested in sorted(summary, key=lambda row: row[0] or ""):
        if (day := parse_day(spelling)) is None:
            raise BatchError(
                f"{rows} row(s) have `{show(spelling, is_pii=is_pii)}` in the partition column `{column.name}`. "
                "Every row needs a date, or text such as 2026-03-01 or 20260301."
            )
        found.setdefault(day, []).append((rows, digested))
    shape = [(other.name.lower(), other.type.simpleString()) for other in columns]
    return {day: fingerprint(shape, summaries) for day, summaries in found.items()}


def cut_to_days(batch: Batch, partition_by: str, found: Collection[date], choice: DayChoice) -> Batch:
    """Leaves the rows of the days to build. `found` has the days that the batch holds."""
    column, wanted = batch.column(partition_by), choice.build.keys() & found
    frame = batch.frame if len(wanted) == len(found) else batch.frame.where(is_on(column.slot, column.type, wanted))
    return replace(batch, frame=frame, days=choice)
