"""A file system's options, resolved and checked."""

from typing import Self

import pyarrow as pa
from pydantic import field_validator

from pipetree_assets.config.file_options import ExportOptions, SheetOptions
from pipetree_assets.config.type_names import arrow_type, simple_type
from pipetree_assets.sources.base import ReadRequest
from pipetree_assets.sources.values.time_formats import time_pattern


class FileOptions(ExportOptions, SheetOptions):
    """The options of any system that reads files, and what its table declares."""

    # From the table's own `columns`, under each name that the source may use.
    table_types: dict[str, str] = {}

    @classmethod
    def of(cls, request: ReadRequest) -> Self:
        table = request.table
        types = table.by_either_name({name: column.type for name, column in table.columns.items() if column.type})
        return request.options(cls).model_copy(update={"table_types": types})

    @field_validator("date_format", "timestamp_format")
    @classmethod
    def _time_format(cls, written: str) -> str:
        time_pattern(written)
        return written

    @property
    def declared_types(self) -> dict[str, pa.DataType]:
        """The keys are the columns' names in lower case."""
        return {name.lower(): arrow_type(simple_type(kind)) for name, kind in (self.table_types | self.columns).items()}
