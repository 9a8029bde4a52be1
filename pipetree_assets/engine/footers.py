"""Reads Parquet files whose floats, maps or timestamps the embedded engine would get wrong."""

from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple
from uuid import uuid4

import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from pipetree_assets.engine.base import Engine
from pipetree_assets.engine.dialect.datatypes import FLOATING
from pipetree_assets.storage import Location
from pipetree_assets.storage.parquet import write_parquet

_USUAL_TIME = "isAdjustedToUTC=true, timeUnit=microseconds"


class _Form(NamedTuple):
    """What writers do differently. The embedded engine fails on a mix of files."""

    # The path and depth of each Parquet column inside an array or map.
    nesting: tuple[tuple[str, int], ...] = ()
    # Those that hold times in another way than as microseconds in UTC, such as Spark's INT96.
    odd_times: tuple[tuple[str, str], ...] = ()


class Footers:
    """Looks at the footers of files with such columns, once each, to hand them over in a form that is read right."""

    def __init__(self, staging: Location) -> None:
        self._staging = staging
        self._seen: dict[str, tuple[Location, _Form]] = {}
        self.copies: list[Location] = []

    def read(
        self,
        engine: Engine,
        session: SparkSession,
        files: Sequence[Location],
        schema: T.StructType,
        stored: T.StructType | None = None,
    ) -> DataFrame:
        """`stored` has all of the files' columns, if `schema` has only some. The engine compares unread ones too."""
        groups = self._groups(files, schema, stored or schema) if engine.trusts_footers else [list(files)]
        return reduce(lambda a, b: a.union(b), (engine.read_parquet(session, group, schema) for group in groups))

    def _groups(self, files: Sequence[Location], schema: T.StructType, stored: T.StructType) -> list[list[Location]]:
        """Files that can be read together."""
        has_maps, has_times = (kind in stored.simpleString() for kind in ("map<", "timestamp"))
        if not (files and (has_maps or has_times or any(field.dataType in FLOATING for field in schema))):
            return [list(files)]
        groups = defaultdict(list)
        for file in files:
            if file.url not in self._seen:
                self._seen[file.url] = self._inspect(file)
            readable, form = self._seen[file.url]
            groups[form.nesting if has_maps else (), form.odd_times].append(readable)
        return list(groups.values())

    def _inspect(self, file: Location) -> tuple[Location, _Form]:
        """Parquet's bounds leave NaN out, and a column whose bounds are equal is read as that value in every row.

        So a file with such a column is swapped for a copy without the bounds of floats.
        """
        if not ((info := file.info()) and info.size):
            return file, _Form()
        with file.open() as stream:
            parquet = pq.ParquetFile(stream)
            if not any(_hides_nan(parquet, index) for index in range(parquet.metadata.num_columns)):
                return file, _form(parquet.schema)
            copy = self._staging / f"{uuid4().hex}.parquet"
            write_parquet(copy, parquet.iter_batches(), parquet.schema_arrow)
        self.copies.append(copy)
        return self._inspect(copy)


def _form(columns: pq.ParquetSchema) -> _Form:
    times = [c for c in columns if c.physical_type == "INT96" or c.logical_type.type == "TIMESTAMP"]
    return _Form(
        tuple((c.path, c.max_definition_level) for c in columns if c.max_repetition_level),
        tuple((c.path, str(c.logical_type)) for c in times if _USUAL_TIME not in str(c.logical_type)),
    )


def _hides_nan(parquet: pq.ParquetFile, index: int) -> bool:
    column, footer = parquet.schema.column(index), parquet.metadata
    if column.physical_type not in ("FLOAT", "DOUBLE") or column.path != column.name:
        return False
    chunks = [footer.row_group(group).column(index).statistics for group in range(footer.num_row_groups)]
    if len({bound for chunk in chunks if chunk and chunk.has_min_max for bound in (chunk.min, chunk.max)}) != 1:
        return False
    return any(pc.any(pc.is_nan(rows[column.name])).as_py() for rows in parquet.iter_batches(columns=[column.name]))
