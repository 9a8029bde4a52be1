"""Shows some of the rows that a message is about, with personal data masked."""

from collections.abc import Mapping

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StringType

from pipetree_assets.config.model import Table
from pipetree_assets.merge.schema.layout import Layout
from pipetree_assets.merge.sql.compare import comparable
from pipetree_assets.merge.sql.frames import show
from pipetree_assets.table.schema.conversion import convert

SHOWN_ROWS = 5


def lowest_values(table: Table, rows: DataFrame, slots: Mapping[str, str], count: int = SHOWN_ROWS) -> list[list[str]]:
    """Gives the lowest rows as text. `slots` has the frame's column for each of the table's that is to be shown."""
    types = {column.name: column.dataType for column in rows.schema}
    values = [(slot, types[slot]) for slot in slots.values()]
    lowest = rows.orderBy(*(F.expr(comparable(*value)) for value in values)) if values else rows
    # The engine makes the text, since Python would show a timestamp in the machine's zone.
    texts = (f"{convert(*value, StringType())} as text{place}" for place, value in enumerate(values))
    found = lowest.limit(count).selectExpr(*texts, "0 as never_empty").collect()
    return [[show(row[place], is_pii=table.is_pii(name)) for place, name in enumerate(slots)] for row in found]


def examples(table: Table, rows: DataFrame, slots: Mapping[str, str], count: int = SHOWN_ROWS) -> str:
    """Gives the lowest rows in the form `(id=1, zip=1000), (id=2, zip=2000)`."""
    named = (map("{}={}".format, slots, row) for row in lowest_values(table, rows, slots, count))
    return ", ".join(f"({', '.join(values)})" for values in named)


def lowest_keys(layout: Layout, rows: DataFrame) -> str:
    """Shows some of these batch rows by their key and sequence."""
    return examples(layout.table, rows, {field.name: field.new for field in layout.event_identity})
