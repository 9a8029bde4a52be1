"""Computes logic whose result is read and not stored: a query, a check or a test."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import pyarrow.parquet as pq
from pyspark.sql import DataFrame
from pyspark.sql.types import StructType

from pipetree_assets.engine.base import Note, plain_rows
from pipetree_assets.logic.handover.choice import ACCEPT_BY_KEY, Choice
from pipetree_assets.logic.handover.engines import Engines
from pipetree_assets.logic.handover.inputs import Find
from pipetree_assets.logic.handover.messages import Rows, Task
from pipetree_assets.logic.platform import Platform


@dataclass(frozen=True)
class Answer:
    schema: StructType
    rows: Iterator[list[Any]]

    @property
    def columns(self) -> list[str]:
        return self.schema.names


@contextmanager
def answering(
    platform: Platform, task: Task, find: Find, note: Note, engine_key: str | None, how_to_accept: str = ACCEPT_BY_KEY
) -> Iterator[Answer]:
    """It is handed over to Apache Spark as a table's logic would be. `Choice` explains the last two arguments."""

    def from_frame(frame: DataFrame) -> Answer:
        rows = platform.engine.rows(frame)
        # Asking for the first rows makes the engine start, which is when it may still fail.
        return Answer(frame.schema, chain(list(islice(rows, task.limit or 1)), rows))

    with platform.classifying_errors(), ExitStack() as cleanup:
        engines = Engines(platform, task, find, cleanup)
        yield Choice(engines, from_frame, _from_files, note, how_to_accept).compute(engine_key)[0]


def _from_files(result: Rows) -> Answer:
    batches = (batch for file in result.files for batch in pq.ParquetFile(file).iter_batches())
    return Answer(StructType.fromJson(dict(result.schema)), plain_rows(batches))
