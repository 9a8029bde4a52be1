"""The columns by which a table's rows are spread over its files, and the size of those files.

A file's folder tells whether it is clustered. `v7-aa/by_1f2e3d4c=0/` holds a range of rows that no other clustered
file reaches into, and the digits stand for the columns. `v8-bb/part=0/` came later, and waits for `maintain`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from pipetree_assets.caching import cached_property
from pipetree_assets.config.by_name import by_name, spellings
from pipetree_assets.config.model import Strategy, Table
from pipetree_assets.config.sizes import chosen_file_size
from pipetree_assets.engine.pyspark_private import to_arrow
from pipetree_assets.engine.sql_text import quote
from pipetree_assets.errors import SchemaError, did_you_mean
from pipetree_assets.table.files.bounds import arrow_columns, plain
from pipetree_assets.table.log.data_files import DataFile
from pipetree_assets.table.schema.conversion import FLOATS, NESTED
from pipetree_assets.table.state.model import State, fingerprint

UNCLUSTERED = "part"
# Small enough that one changed row costs a fraction of a second.
_USUAL_SIZE = 16 << 20
# Past this many files they grow instead, so that the log stays quick to read.
_MANY_FILES = 8192

# A row's place among the clustering columns: for each column `()` if NULL, which sorts first, or `(value,)`.
Point = tuple[tuple[Any, ...], ...]


def file_size(files: Sequence[DataFile]) -> int:
    """Gives the bytes that a file should have in a table with these files."""
    return chosen_file_size() or max(_USUAL_SIZE, sum(file.size for file in files) // _MANY_FILES)


@dataclass(frozen=True)
class Clustering:
    # Empty for a table whose rows stay as they come.
    fields: tuple[T.StructField, ...] = ()

    @staticmethod
    def of(table: Table, schema: T.StructType, state: State) -> "Clustering":
        """Takes `cluster_by`, the business key or the slices' key. Appended rows and days have no default."""
        known = by_name(schema.fields)
        for name in table.cluster_by:
            if (found := known.get(name)) is None:
                raise SchemaError(f"cluster_by: there is no column `{name}`.{did_you_mean(name, schema.names)}")
            if isinstance(found.dataType, NESTED):
                raise SchemaError(f"cluster_by: `{name}` is a {found.dataType.simpleString()}. Use simple columns.")
        keys = [] if table.strategy is Strategy.APPEND or table.partition_by else table.business_key
        keys = keys or list(state.inputs.sliced_by)
        named = (known[name] for name in spellings(table.cluster_by or keys) if name in known)
        fields = (field for field in named if field is not known.get(table.partition_by or ""))
        return Clustering(tuple(field for field in fields if not isinstance(field.dataType, NESTED)))

    @cached_property
    def label(self) -> str:
        """Names the folders of the clustered files."""
        return f"by_{fingerprint([field.name.lower() for field in self.fields])[:8]}" if self.fields else UNCLUSTERED

    @cached_property
    def columns(self) -> pa.Schema:
        return arrow_columns([field.jsonValue() for field in self.fields])

    def holds(self, file: DataFile) -> bool:
        return bool(self.fields) and file.location.url.split("/")[-2].startswith(f"{self.label}=")

    def sample(self, rows: DataFrame, share: float) -> list[Point]:
        """Gives the sorted points of about this share of the rows."""
        chosen = rows.select(*(quote(field.name) for field in self.fields)).where(F.rand(1) < share)
        return sorted(self.points(plain(to_arrow(chosen), self.columns)))

    def points(self, plain_rows: pa.Table) -> list[Point]:
        """NaN has no place in Python's order, so it counts as NULL."""
        columns = ([() if v is None or v != v else (v,) for v in column.to_pylist()] for column in plain_rows.columns)
        return list(zip(*columns, strict=True))

    def is_before(self, point: Point) -> Column:
        """Gives a condition that is never NULL."""
        found = None
        for field, value in reversed(list(zip(self.fields, point, strict=True))):
            column = F.col(quote(field.name))
            if isinstance(field.dataType, FLOATS):
                column = F.when(~F.isnan(column), column)
            if value:
                bound = _literal(value[0], field.dataType)
                is_lower, is_equal = column.isNull() | (column < bound), column.eqNullSafe(bound)
            else:
                is_lower, is_equal = F.lit(False), column.isNull()
            found = is_lower if found is None else is_lower | (is_equal & found)
        return F.lit(False) if found is None else found


def _literal(value: Any, kind: T.DataType) -> Column:
    match kind:
        case T.StringType():
            return F.lit(value.decode())
        case T.DateType():
            return F.date_from_unix_date(F.lit(value))
        case T.TimestampType():
            return F.timestamp_micros(F.lit(value))
        case T.DecimalType():
            return F.lit(f"{value:f}").cast(kind)
    return F.lit(value).cast(kind)
