"""The table that a batch is merged into, as it was found, and what its strategy needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pyspark.sql.types import StringType, StructField, StructType

from pipetree_assets.config.model import Table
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
class Needs:
    """What a strategy declares, so that the stages before it need not know which strategy it is."""

    # The columns that the batch must have, by the option that names them.
    columns: Mapping[str, Sequence[str]]
    # `prepare` leaves one row for each value of these columns. Empty: every row counts.
    unique: Sequence[str] = ()
    # Every row must have a time, which dates its version if the table keeps versions.
    event_times: bool = False
    # The table has `_valid_from`, `_valid_to` and `_is_current`.
    versions: bool = False
    # False: the batch takes the place of the stored rows in scope.
    stored_rows: bool = True


@dataclass(frozen=True)
class Target:
    table: Table
    needs: Needs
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
    def of(table: Table, needs: Needs, stored: Snapshot, execution_id: int, *, init: bool) -> "Target":
        if init or not stored.state.is_built:
            return Target(table, needs, stored, State(), StructType(), execution_id, clock.now())
        state, now = stored.state, clock.now(after=stored.state.now)
        schema = StructType([_field_of(table, stored, column) for column in stored.columns])
        return Target(table, needs, stored, state, schema, execution_id, now, stored.columns.is_renaming)

    @property
    def scan(self) -> Scan:
        scan = Scan.of(self.stored).in_types(self.schema)
        return scan if self.schema.fields else scan.only([])

    @property
    def has_unknown_member(self) -> bool:
        """Facts may point to the unknown member, so once it is there it stays until the table is rebuilt."""
        return self.table.unknown_member or (self.state.has_unknown_member and self.needs.stored_rows)

    def keeps_rows(self, days: DayChoice | None) -> bool:
        """Says whether some stored rows may outlive a write of these days, or of the whole table."""
        if days is None or self.needs.stored_rows:
            return self.needs.stored_rows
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
