"""Writes the result of logic as Parquet files that either engine reads."""

from pathlib import Path

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from pipetree_assets.engine.base import Engine
from pipetree_assets.engine.sql_text import type_name
from pipetree_assets.errors import BatchError
from pipetree_assets.logic.handover.messages import Rows
from pipetree_assets.merge.schema.types import storable
from pipetree_assets.storage import LocalLocation


def write_rows(engine: Engine, frame: DataFrame, folder: Path) -> Rows:
    schema = frame.schema
    stored = T.StructType([T.StructField(f"c{n}", _file_type(field)) for n, field in enumerate(schema.fields)])
    values = [
        new.name
        if new.dataType.simpleString() == old.dataType.simpleString()
        else f"cast({new.name} as {type_name(new.dataType)}) as {new.name}"
        for old, new in zip(schema.fields, stored.fields, strict=True)
    ]
    engine.write_parquet(frame.toDF(*stored.names).selectExpr(*values), LocalLocation(folder))
    return Rows(sorted(folder.glob("*.parquet")), schema.jsonValue(), stored.jsonValue())


def _file_type(field: T.StructField) -> T.DataType:
    """A value that no table can store, such as an interval, can still be shown and compared as text."""
    try:
        return storable(field.name, field.dataType, T.StringType())
    except BatchError:
        return T.StringType()
