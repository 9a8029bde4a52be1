"""The part of a table that a run must work out. `survey` chooses among the first three, and `narrow` may find keys."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from typing import TYPE_CHECKING

from pipetree_assets.partitions.choice import DayChoice
from pipetree_assets.table.snapshot import Snapshot
from pipetree_assets.table.state.inputs import Inputs

if TYPE_CHECKING:
    from pipetree_assets.merge.batch.slices import Slices
    from pipetree_assets.sources.base import Extract


@dataclass(frozen=True)
class Nothing:
    """The table's rows stay as they are."""

    # The fingerprint of the source's files, if they were listed.
    listing: str | None = None
    # See `DayChoice.renewed`.
    renewed_days: Mapping[date, Inputs] = field(default_factory=dict)


@dataclass(frozen=True)
class Whole:
    """The source or the logic gives all that it has. If the table is partitioned, the batch then tells its days."""

    # Why logic is not computed for some keys only. None before `narrow`, and for a table with a source.
    reason: str | None = None


@dataclass(frozen=True)
class Days:
    """Only these days are read or computed."""

    choice: DayChoice


@dataclass(frozen=True)
class Keys:
    """The logic is computed, or the source is read, only for these values of a key."""

    slices: "Slices"
    # The parents of which the logic sees only the rows that it needs for those keys.
    cut_parents: Mapping[str, Snapshot]
    # A source gives their rows along with the keys.
    extract: "Extract | None" = None
