"""What a table's `columns` do to a batch: two names of one column become one, and a declared type is a Spark type."""

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from pipetree_assets.config.by_name import ByName
from pipetree_assets.config.model import Table
from pipetree_assets.config.type_names import spark_type
from pipetree_assets.errors import BatchError
from pipetree_assets.merge.schema.types import is_narrower
from pipetree_assets.merge.sql.frames import has_rows
from pipetree_assets.table.schema.conversion import convert


def declared_type(table: Table, column: str) -> T.DataType | None:
    name = table.declared(column).type
    return spark_type(name) if name else None


def join_renamed_columns(table: Table, frame: DataFrame, schema: T.StructType) -> tuple[DataFrame, T.StructType]:
    """Files from before and after a rename, read together, give a column under both names. They become one."""
    places = ByName((name, place) for place, name in enumerate(schema.names))
    todays = {name: table.todays_name(name) for name in schema.names}
    pairs = [(places[name], places[today]) for name, today in todays.items() if today != name and today in places]
    if not pairs:
        return frame, schema
    slotted, fields = frame.toDF(*(f"c{place}" for place in range(len(schema)))), dict(enumerate(schema.fields))
    values = {place: f"c{place}" for place in fields}
    for old, new in pairs:
        kinds = [fields[old].dataType, fields[new].dataType]
        kind = next((wide for wide in kinds if all(is_narrower(one, wide) for one in kinds)), None)
        before, after = (convert(values[place], fields[place].dataType, kind or kinds[0]) for place in (old, new))
        if kind is None or has_rows(slotted.where(f"{before} <> {after}")):
            raise BatchError(
                f"The batch has both `{fields[new].name}` and its former name `{fields[old].name}`, and their "
                f"{'values' if kind else 'types'} differ. If they are two columns now, remove renamed_from"
                + ("." if kind else "; else declare the column's type.")
            )
        values[new], fields[new] = f"coalesce({after}, {before})", T.StructField(fields[new].name, kind)
        del values[old], fields[old]
    return slotted.selectExpr(*(f"{value} as c{place}" for place, value in values.items())), T.StructType(
        [*fields.values()]
    )
