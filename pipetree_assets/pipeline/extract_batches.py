"""`history: dated`: cuts the extracts that were read into spans of a few days, so that no query holds them all."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import date
from functools import cache

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from pipetree_assets.engine.base import union
from pipetree_assets.engine.pyspark_private import from_arrow_schema
from pipetree_assets.merge.batch.intake import take_batch
from pipetree_assets.merge.batch.naming import table_names
from pipetree_assets.merge.preparing.extracts import DatedBatch, ExtractDay
from pipetree_assets.merge.schema.types import storable
from pipetree_assets.merge.target import Target
from pipetree_assets.partitions.choice import DayChoice
from pipetree_assets.partitions.days import DAY_COLUMN, day_number
from pipetree_assets.sources.base import DayFiles, ParquetFiles
from pipetree_assets.table.workspace import Workspace

_MOST_ROWS = 2_000_000
_MOST_DAYS_IN_PLACE = 32


def batch_of_extracts(
    work: Workspace, target: Target, data: ParquetFiles, days: Mapping[date, DayFiles], choice: DayChoice
) -> DatedBatch:
    own = [field for field in from_arrow_schema(pa.schema(data.schema)).fields if field.name != DAY_COLUMN]
    physical = [T.StructField(field.name, storable(field.name, field.dataType, T.StringType())) for field in own]
    day_field = T.StructField(DAY_COLUMN, T.LongType())

    @cache
    def staged() -> DataFrame:
        return work.read_source(data.files, T.StructType([*physical, day_field]))

    def rows_of(span: list[date]) -> DataFrame:
        if in_place := {day: files for day in span if (files := days[day].files)}:
            frames = {day: work.read_source(files, T.StructType(physical)) for day, files in in_place.items()}
            return union([rows.selectExpr("*", f"{day_number(day)}L as {DAY_COLUMN}") for day, rows in frames.items()])
        if not span:
            return staged()
        return staged().where(f"{DAY_COLUMN} between {day_number(span[0])} and {day_number(span[-1])}")

    @cache
    def in_table(columns: frozenset[str]) -> frozenset[str]:
        named = (table_names(target, [field], lambda note: None)[0] for field in own if field.name.lower() in columns)
        return frozenset(name.lower() for name in named if name)

    if not days:
        # A run that only withdraws a day has the table's columns, and the expressions may need others.
        merge = target.table.merge.model_copy(update={"delete_when": None})
        target = replace(target, table=target.table.model_copy(update={"merge": merge, "checks": []}))
    spans = []
    for span in _spans(target, days, choice, min(_MOST_ROWS, work.engine.rows_at_once(len(own) + 1))):
        batch = take_batch(work, target, rows_of(span), T.StructType([*own, day_field]), is_pinned=True)
        spans.append((batch, {day: ExtractDay(days[day].rows, in_table(days[day].columns)) for day in span}))
    frame, erased_rows = union([batch.frame for batch, _ in spans]), sum(batch.erased_rows for batch, _ in spans)
    return DatedBatch(**vars(replace(spans[0][0], frame=frame, days=choice, erased_rows=erased_rows)), spans=spans)


def _spans(target: Target, days: Mapping[date, DayFiles], choice: DayChoice, most_rows: int) -> Iterator[list[date]]:
    """Groups the days so that no other day of the table lies within a span. Without any day there is one empty span.

    Say 3 March is loaded, and 1, 2, 4 and 5 March come. The spans are [1, 2] and [4, 5], or shorter ones if these have
    too many rows.
    """
    span: list[date] = []
    rows, follows = 0, True
    for day in sorted({*days, *map(date.fromisoformat, target.state.extracts)} - choice.remove):
        if day in days:
            is_full = rows + days[day].rows > most_rows or (days[day].files and len(span) == _MOST_DAYS_IN_PLACE)
            if span and (is_full or not follows):
                yield span
                span, rows = [], 0
            span.append(day)
            rows += days[day].rows
        follows = day in days
    yield span
