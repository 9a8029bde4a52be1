"""What a strategy decides: the rows that come, change and go. It knows no files; those are the writer's matter."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass, field
from datetime import date
from typing import Any

from pyspark.sql import DataFrame

from pipetree_assets.merge.sql.work_columns import ACTION
from pipetree_assets.merge.stored_rows import StoredRows
from pipetree_assets.results import Findings, row_figures


@dataclass(frozen=True)
class NewRows:
    # Has the table's columns.
    frame: DataFrame
    count: int
    # No surrogate key among them is higher.
    high_water_mark: int = 0
    # In a partitioned table: the days that they are on.
    days: frozenset[date] = frozenset()


@dataclass(frozen=True)
class Patch:
    """What happens to single stored rows, like the WHEN MATCHED clauses of a MERGE."""

    # The stored rows that were compared.
    among: StoredRows
    # Exactly one row, with an `ACTION`, matches each stored row that changes or goes.
    changes: DataFrame
    # SQL that pairs a stored row with its change.
    matches: str
    # By action, the new value of each stored slot that it sets. The action `REMOVE` takes the row away.
    updates: Mapping[str, Mapping[str, str]]
    rows: int
    # Whether `matches` pairs only current versions.
    only_current: bool = False
    removed_rows: int = 0
    closed_rows: int = 0


@dataclass(frozen=True)
class MissingKeys:
    """The active keys that a snapshot lacks, for the guard to judge."""

    keys: DataFrame
    count: int


@dataclass(frozen=True)
class JudgedDay:
    """`history: dated`: what the guard needs to know of one extract."""

    day: date
    # None for an extract that was loaded earlier, and has a new day before it.
    rows: int | None
    # The keys that it lacks, of the `keys_before` that the extract of `day_before` has. None: adopted rows.
    missing: MissingKeys | None = None
    day_before: date | None = None
    keys_before: int = 0


@dataclass(frozen=True)
class Counts:
    inserted: int = 0
    updated: int = 0
    deleted: int = 0

    @property
    def total(self) -> int:
        return self.inserted + self.updated + self.deleted


@dataclass(frozen=True)
class ChangeSet:
    # What users are told. The unknown member is in no count, and a new version is an insert and an update.
    counts: Counts = Counts()
    inserts: tuple[NewRows, ...] = ()
    patch: Patch | None = None
    # Stored rows that go without being looked at: all of them, or those of some days.
    clears_all: bool = False
    cleared_days: frozenset[date] = frozenset()
    # For the guard: what a snapshot lacks, or what each of several dated extracts does.
    missing: MissingKeys | tuple[JudgedDay, ...] | None = None
    # `history: sequence` and `dated`: events to remember.
    events: DataFrame | None = None
    # The fields of the table's state that the strategy sets.
    remembers: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @property
    def changes_rows(self) -> bool:
        return bool(self.inserts or self.clears_all or self.cleared_days or (self.patch and self.patch.rows))

    @property
    def findings(self) -> Findings:
        return Findings(figures=row_figures(*astuple(self.counts)), effects=self.notes)


def is_one_of(*actions: str) -> str:
    return f"coalesce({ACTION}, '') in (" + ", ".join(f"'{action}'" for action in actions) + ")"
