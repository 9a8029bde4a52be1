"""The one place where the names and types that a file has become those that its table has today."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from pipetree_assets.caching import cached_property
from pipetree_assets.engine.sql_text import null, quote, text, type_name
from pipetree_assets.table.schema.columns import Columns
from pipetree_assets.table.schema.conversion import convert, spark_schema


@dataclass(frozen=True)
class Projection:
    """Says how files that were written with one schema give the wanted columns."""

    wanted: T.StructType
    # For each wanted column, the fields that hold its values. The first that is not NULL counts.
    sources: Mapping[str, Sequence[T.StructField]]
    # The field whose values are in the log, and not in the files.
    partition_by: str | None = None

    @staticmethod
    def of(columns: Columns, wanted: T.StructType, partition_by: str | None) -> "Projection":
        """Gives the projection for the files of the snapshot that has these columns."""
        sources = {column.name: spark_schema(column.stored).fields for column in columns}
        return Projection(wanted, sources, partition_by)

    @staticmethod
    def of_earlier(
        columns: Columns, wanted: T.StructType, schema: Mapping[str, Any], partition_by: str | None
    ) -> "Projection":
        """Gives the projection for the files of a version that had this schema."""
        fields, sources = spark_schema(schema["fields"]), defaultdict[str, list[T.StructField]](list)
        for name, column in columns.identify(fields.names).items():
            is_todays = name.lower() == column.name.lower()
            sources[column.name].insert(0 if is_todays else len(fields), fields[name])
        return Projection(wanted, sources, partition_by)

    @cached_property
    def stored(self) -> T.StructType:
        """The fields that have to be read."""
        return T.StructType([field for name in self.wanted.names for field in self.sources.get(name, ())])

    def in_files(self, day: str | None) -> T.StructType:
        """A staged file has no partition value, and holds that column itself."""
        return T.StructType([field for field in self.stored if day is None or field.name != self.partition_by])

    def apply(self, rows: DataFrame, *others: str, day: str | None = None) -> DataFrame:
        """Takes rows with the fields of `in_files` and these others, which are passed on."""
        if day is None and all(map(self._is_stored_as_wanted, self.wanted)):
            return rows
        return self.select(rows, *others, day=day)

    def select(self, rows: DataFrame, *others: str, day: str | None = None) -> DataFrame:
        """Does the same for rows that may have further columns."""
        return rows.select(*(self._value(column, day) for column in self.wanted), *others)

    def _is_stored_as_wanted(self, column: T.StructField) -> bool:
        found = [(field.name, field.dataType) for field in self.sources.get(column.name, ())]
        return found == [(column.name, column.dataType)]

    def _value(self, column: T.StructField, day: str | None) -> Column:
        in_log = None if day is None else self.partition_by
        if self._is_stored_as_wanted(column) and column.name != in_log:
            return F.col(quote(column.name))

        def converted(field: T.StructField) -> str:
            value = f"cast({text(day)} as {type_name(field.dataType)})" if field.name == in_log else quote(field.name)
            return convert(value, field.dataType, column.dataType)

        values = list(map(converted, self.sources.get(column.name, ()))) or [null(column.dataType)]
        return F.expr(values[0] if len(values) == 1 else f"coalesce({', '.join(values)})").alias(column.name)
