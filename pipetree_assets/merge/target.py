"""The table that a batch is merged into, as it was found, and what the stages before its strategy must know of that."""

from dataclasses import dataclass

from pyspark.sql.types import StringType, StructField, StructType

from pipetree_assets.config.model import Strategy, Table
from pipetree_assets.errors import SchemaError
from pipetree_assets.merge.schema.types import is_narrower
from pipetree_assets.partitions.choice import DayChoice
from pipetree_assets.table import clock
from pipetree_assets.table.scan import Scan
from pipetree_assets.table.schema.columns import TableColumn
from pipetree_assets.table.schema.conversion import spark_schema
from pipetree_assets.table.schema.declared_columns import filled_fields
from pipetree_assets.table.snapshot import Snapshot
from pipetree_assets.table.state.model import State
from pipetree_assets.table.warehouse import QUARANTINE


@dataclass(frozen=True)
class Target:
    table: Table
    stored: Snapshot
    # The batch is applied to these, and to `scan`. All three are empty on a first load and with `--init`.
    state: State
    schema: StructType
    execution_id: int
    # The time in this write's audit columns.
    now: int
    # This write stores a column under its new name, which `state` and `schema` have already.
    is_renaming: bool = False

    @staticmethod
    def of(table: Table, stored: Snapshot, execution_id: int, *, init: bool) -> "Target":
        if init or not stored.state.is_built:
            return Target(table, stored, State(), StructType(), execution_id, clock.now())
        state, now = stored.state, clock.now(after=stored.state.now)
        schema = StructType([_field_of(table, stored, column) for column in stored.columns])
        return Target(table, stored, state, schema, execution_id, now, stored.columns.is_renaming)

    @property
    def scan(self) -> Scan:
        scan = Scan.of(self.stored).in_types(self.schema)
        return scan if self.schema.fields else scan.only([])

    @property
    def is_keyed(self) -> bool:
        """The strategy takes one row for each key, or in a feed for each event. Otherwise every row counts."""
        return self.table.strategy in (Strategy.SCD1, Strategy.SCD2)

    @property
    def is_feed(self) -> bool:
        """Every row is an event, and must have a time. That dates its version, if the table keeps versions."""
        return self.is_keyed and self.table.merge.history == "sequence"

    @property
    def is_replaced(self) -> bool:
        """The batch takes the place of the stored rows in scope."""
        return self.table.strategy is Strategy.REPLACE

    @property
    def has_unknown_member(self) -> bool:
        """Facts may point to the unknown member, so once it is there it stays until the table is rebuilt."""
        return self.table.unknown_member or (self.state.has_unknown_member and not self.is_replaced)

    def keeps_rows(self, days: DayChoice | None) -> bool:
        """Says whether some stored rows may outlive a write of these days, or of the whole table."""
        if days is None or not self.is_replaced:
            return not self.is_replaced
        return self.scan.reaches_beyond({*days.build, *days.remove})


def _field_of(table: Table, stored: Snapshot, column: TableColumn) -> StructField:
    """A column that is stored under two names gets the wider of their types."""
    fields = spark_schema(filled_fields(stored, column)).fields
    for wide in reversed(fields):
        if all(is_narrower(field.dataType, wide.dataType) for field in fields):
            return StructField(column.name, wide.dataType, metadata=wide.metadata)
    if table.fqn.endswith(QUARANTINE):
        return StructField(column.name, StringType())
    kinds = " and as ".join(field.dataType.simpleString() for field in reversed(fields))
    raise SchemaError(
        f"The table has `{column.name}` under its former name too, as {kinds}. Declare them as two columns of one "
        "`type`, run `pipetree migrate`, and then declare the rename."
    )
