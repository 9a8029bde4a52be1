"""A file system's options, resolved and checked."""

import re
from typing import Self

import pyarrow as pa
from pydantic import field_validator

from pipetree_assets.config.file_options import ExportOptions, SheetOptions
from pipetree_assets.config.type_names import simple_type
from pipetree_assets.sources.base import TIMESTAMP, ReadRequest
from pipetree_assets.sources.values.time_formats import time_pattern

_SPARK_TYPES = {
    "string": pa.string(),
    "boolean": pa.bool_(),
    "tinyint": pa.int8(),
    "smallint": pa.int16(),
    "int": pa.int32(),
    "bigint": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "date": pa.date32(),
    "timestamp": TIMESTAMP,
}


def arrow_type(spark_type: str) -> pa.DataType:
    name = simple_type(spark_type)
    return _SPARK_TYPES[name] if name in _SPARK_TYPES else pa.decimal128(*map(int, re.findall(r"\d+", name)))


def type_name(kind: pa.DataType) -> str:
    """The type as users write it."""
    if pa.types.is_decimal(kind):
        return f"decimal({kind.precision},{kind.scale})"
    return next((name for name, known in _SPARK_TYPES.items() if known == kind), str(kind))


class FileOptions(ExportOptions, SheetOptions):
    """The options of any system that reads files, and what its table declares."""

    # From the table's own `columns`, under their former names too.
    table_types: dict[str, str] = {}

    @classmethod
    def of(cls, request: ReadRequest) -> Self:
        table = request.table
        types = {name: kind for name in [*table.columns, *table.new_names] if (kind := table.declared(name).type)}
        return request.options(cls).model_copy(update={"table_types": types})

    @field_validator("date_format", "timestamp_format")
    @classmethod
    def _time_format(cls, written: str) -> str:
        time_pattern(written)
        return written

    @property
    def declared_types(self) -> dict[str, pa.DataType]:
        """By lower-case name."""
        return {name.lower(): arrow_type(kind) for name, kind in (self.table_types | self.columns).items()}
