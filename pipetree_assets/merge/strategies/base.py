"""What every strategy is."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from pyspark.sql import DataFrame

from pipetree_assets.config.model import Table
from pipetree_assets.merge.change_set import ChangeSet, Counts, NewRows
from pipetree_assets.merge.preparing.prepare import Prepared
from pipetree_assets.merge.rows.first_version import with_first_versions_dated
from pipetree_assets.merge.rows.new_rows import in_table_columns
from pipetree_assets.merge.stored_rows import StoredRows
from pipetree_assets.merge.strategies.events.files import Events


@dataclass(frozen=True)
class History:
    """Finished rows, with their audit values and surrogate keys. The unknown member is not among them."""

    # Has all of `Layout.slots`, in their types.
    frame: DataFrame
    rows: int
    # No surrogate key among them is higher.
    high_water_mark: int = 0
    # What the unknown member keeps of its former row: see `add_unknown_member`.
    member: DataFrame | None = None
    # `history: sequence`: the events behind the rows, if they are known, and whether the rows were made as versions.
    events: Events | None = None
    has_versions: bool = True


def restated(stored: StoredRows, history: History) -> ChangeSet:
    """Puts these rows in the place of all stored ones. They count as updated."""
    rows = in_table_columns(with_first_versions_dated(stored, history.frame), stored.layout)
    inserts = (NewRows(rows, history.rows, history.high_water_mark),) if history.rows else ()
    return ChangeSet(Counts(updated=history.rows), inserts, clears_all=True)


@dataclass(frozen=True)
class MergeStrategy(ABC):
    table: Table

    @abstractmethod
    def changes(self, stored: StoredRows, batch: Prepared) -> ChangeSet:
        """Says what must happen to the stored rows for them to take in the batch."""

    def adopt(self, stored: StoredRows, history: History) -> ChangeSet:
        """Gives the table the history from `migrate` or `import`, and remembers of it what later batches need."""
        return restated(stored, history)

    def without_batch(self, stored: StoredRows) -> ChangeSet:
        """Says what a write that brings no rows, such as a column's rename, does to what the strategy remembers."""
        return ChangeSet()
