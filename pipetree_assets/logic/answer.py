"""Computes logic whose result is read and not stored: a query, a check or a test."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame
from pyspark.sql.types import StructType

from pipetree_assets.caching import cached_property
from pipetree_assets.engine.base import Note, plain_rows
from pipetree_assets.engine.pyspark_private import arrow_batches
from pipetree_assets.logic.handover.choice import ACCEPT_BY_KEY, Choice
from pipetree_assets.logic.handover.engines import Engines
from pipetree_assets.logic.handover.inputs import Find
from pipetree_assets.logic.handover.messages import Rows, Task
from pipetree_assets.logic.platform import Platform


@dataclass(frozen=True)
class Answer:
    schema: StructType
    # They can be gone through once, in this form or as `rows`.
    batches: Iterator[pa.Table | pa.RecordBatch]

    @cached_property
    def rows(self) -> Iterator[list[Any]]:
        return plain_rows(self.batches)

    @property
    def columns(self) -> list[str]:
        return self.schema.names


@contextmanager
def answering(
    platform: Platform, task: Task, find: Find, note: Note, engine_key: str | None, how_to_accept: str = ACCEPT_BY_KEY
) -> Iterator[Answer]:
    """It is handed over to Apache Spark as a table's logic would be. `Choice` explains the last two arguments."""

    def from_frame(frame: DataFrame) -> Answer:
        batches, first, count = arrow_batches(frame), [], 0
        # Asking for the first rows makes the engine start, which is when it may still fail.
        while count < (task.limit or 1) and (batch := next(batches, None)) is not None:
            first.append(batch)
            count += len(batch)
        return Answer(frame.schema, chain(first, batches))

    with platform.classifying_errors(), ExitStack() as cleanup:
        engines = Engines(platform, task, find, cleanup)
        yield Choice(engines, from_frame, _from_files, note, how_to_accept).compute(engine_key)[0]


def _from_files(result: Rows) -> Answer:
    batches = (batch for file in result.files for batch in pq.ParquetFile(file).iter_batches())
    return Answer(StructType.fromJson(dict(result.schema)), batches)
