"""Every private name of PySpark that we use, and every patch that we make to it. Look here first for a new PySpark.

This module has what both clients, classic and Connect, need for frames and types. The Spark Connect client is imported
only where it is used, as a classic Spark may lack what it needs.
"""

from collections.abc import Iterator
from inspect import signature
from typing import Any

import pyarrow as pa
import pyspark
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import from_arrow_schema as from_arrow_schema
from pyspark.sql.pandas.types import to_arrow_schema, to_arrow_type
from pyspark.sql.types import StructType

# Major and minor, of the client. A cluster's PySpark may have no package metadata.
VERSION = tuple(map(int, pyspark.__version__.split(".")[:2]))
# Those by which users' logic reaches the JVM.
JVM_ATTRIBUTES = {"_jvm", "_jsc", "_sc", "_jdf", "_jsparkSession"}


def is_connect(session: Any) -> bool:
    return hasattr(session, "_client")


def arrow_batches(frame: DataFrame) -> Iterator[pa.Table]:
    """The frame's rows. Over Spark Connect they come piece by piece."""
    session: Any = frame.sparkSession
    if is_connect(session):
        parts = session.client.to_table_as_iterator(vars(frame)["_plan"].to_proto(session.client), {})
        yield from (part for part in parts if isinstance(part, pa.Table))
    else:
        yield to_arrow(frame)


def arrow_type(kind: Any) -> pa.DataType:
    """Newer releases must be told the zone, which older ones take to be UTC."""
    zone: dict[str, Any] = {"timezone": "UTC"} if "timezone" in signature(to_arrow_type).parameters else {}
    return to_arrow_type(kind, **zone)


def to_arrow(frame: Any) -> pa.Table:
    if is_connect(frame.sparkSession):
        # `toArrow` would first ask for the schema, which comes with the rows anyway.
        rows, schema = frame._to_table()
        fields = ((field.name, arrow_type(field.dataType)) for field in schema or frame.schema)
        return rows.cast(pa.schema(fields)) if VERSION >= (4, 0) else rows
    if VERSION >= (4, 0):
        return frame.toArrow()
    batches = frame._collect_as_arrow()
    return pa.Table.from_batches(batches) if batches else to_arrow_schema(frame.schema).empty_table()


def nullable(schema: StructType) -> StructType:
    """For reading files. Spark 3.5 can't convert a schema, but its readers allow NULL everywhere anyway."""
    return schema.toNullable() if VERSION >= (4, 0) else schema
