"""The table that a batch is merged into, as it was found, and what its strategy needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pyspark.sql.types import StructField, StructType

from pipetree_assets.config.model import Table
from pipetree_assets.errors import SchemaError
from pipetree_assets.merge.schema.types import is_narrower
from pipetree_assets.partitions.choice import DayChoice
from pipetree_assets.table import clock
from pipetree_assets.table.log.data_files import DataFile
from pipetree_assets.table.scan import Scan
from pipetree_assets.table.snapshot import Snapshot
from pipetree_assets.table.state import State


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
    # The batch is the extracts of some days, and each is prepared and judged by itself.
    dated: bool = False
    # False: the batch takes the place of the stored rows in scope.
    stored_rows: bool = True


@dataclass(frozen=True)
class Target:
    table: Table
    needs: Needs
    stored: Snapshot
    # What the batch is applied to: all three are empty on a first load and with `--init`.
    state: State
    files: Sequence[DataFile]
    schema: StructType
    execution_id: int
    # The time in this write's audit columns.
    now: int
    # The columns that this write renames, by stored name. `state` and `schema` have the new names already.
    renames: Mapping[str, str] = field(default_factory=dict)

    @staticmethod
    def of(table: Table, needs: Needs, stored: Snapshot, execution_id: int, *, init: bool) -> "Target":
        if init or not stored.state.is_built:
            return Target(table, needs, stored, State(), [], StructType(), execution_id, clock.now())
        renames, now = stored.columns.renames, clock.now(after=stored.state.now)
        state, schema = stored.state, _renamed(stored_schema(stored), renames, stored.stored_state)
        return Target(table, needs, stored, state, stored.log.files, schema, execution_id, now, renames)

    @property
    def scan(self) -> Scan:
        return Scan(self.stored, self.files, self.schema)

    @property
    def has_unknown_member(self) -> bool:
        """Facts may point to the unknown member, so once it is there it stays until the table is rebuilt."""
        return self.table.unknown_member or (self.state.has_unknown_member and self.needs.stored_rows)

    def keeps_rows(self, days: DayChoice | None) -> bool:
        """Whether some stored rows may outlive a write of these days, or of the whole table."""
        if days is None or self.needs.stored_rows:
            return self.needs.stored_rows
        return any(file.day not in days.build and file.day not in days.remove for file in self.files)


def stored_schema(stored: Snapshot) -> StructType:
    """The engines are given no NOT NULL, which `constraints.py` enforces."""
    return StructType.fromJson({"fields": [column | {"nullable": True} for column in stored.log.schema["fields"]]})


def _renamed(schema: StructType, renames: Mapping[str, str], state: State) -> StructType:
    columns: dict[str, StructField] = {}
    for column in sorted(schema, key=lambda column: column.name in state.unfilled) if renames else ():
        name, kind = renames.get(column.name, column.name), column.dataType
        if other := columns.get(name):
            if column.name in state.unfilled or is_narrower(kind, other.dataType):
                continue
            if not is_narrower(other.dataType, kind):
                raise SchemaError(
                    f"The table has `{name}` under its former name too, as {other.dataType.simpleString()} and as "
                    f"{kind.simpleString()}. Declare them as two columns of one `type`, run `pipetree migrate`, "
                    "and then declare the rename."
                )
        columns[name] = StructField(name, kind, metadata=column.metadata)
    names = dict.fromkeys(renames.get(name, name) for name in schema.names)
    return StructType([columns[name] for name in names]) if renames else schema
