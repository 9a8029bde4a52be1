"""A change to a table's rows, as the kernel takes it. Whoever makes one knows rows and columns, but no files."""

from dataclasses import dataclass, field
from datetime import date
from typing import Protocol

from pyspark.sql import DataFrame
from pyspark.sql.types import StructType

from pipetree_assets.config.model import Table
from pipetree_assets.table.scan import Scan
from pipetree_assets.table.writing.clustering import Clustering


class RowRewrite(Protocol):
    def __call__(self, rows: DataFrame, *others: str) -> DataFrame:
        """Turns stored rows, as a scan gives them, into those that the table will have. `others` are passed on."""


@dataclass(frozen=True)
class Matches:
    """Where the stored rows are that change or go."""

    among: Scan
    # The `FILE` and `POSITION` of each. None if the scan is small or most of it changes, so that it is rewritten whole.
    places: DataFrame | None = None
    # The same rows with the table's columns too, as they are and, but for those that go, as they will be.
    # They are given only where the writer can use them: for deletion vectors, or if `is_worth_patching`.
    before: DataFrame | None = None
    after: DataFrame | None = None


@dataclass(frozen=True)
class Edits:
    """What happens to single stored rows."""

    count: int = 0
    # How many of them go, and how many are scd2 versions that close.
    removed: int = 0
    closed: int = 0
    # The columns that get new values.
    columns: frozenset[str] = frozenset()
    matches: Matches | None = None


@dataclass(frozen=True)
class RowUpdate:
    declared: Table
    # The table's columns and layout afterwards.
    schema: StructType
    partition_by: str | None
    clustering: Clustering
    # The rows that the update starts from. All others go, as do those of the cleared days.
    stored: Scan
    cleared_days: frozenset[date]
    rewrite: RowRewrite
    # Whether the stored files no longer fit the schema.
    rewrites_all: bool
    edits: Edits
    # New rows, with the table's columns; their number; and in a partitioned table, their days.
    inserts: list[DataFrame] = field(default_factory=list)
    inserted: int = 0
    inserted_days: frozenset[date] = frozenset()
