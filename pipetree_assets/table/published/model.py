"""What a published state holds."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain
from typing import NamedTuple

from pipetree_assets.table import clock
from pipetree_assets.table.snapshot import Snapshot
from pipetree_assets.table.state.model import before_erasures

# A state's number is the time of its making as a stamp, followed by this many random digits.
RANDOM_DIGITS = 3


class TableVersion(NamedTuple):
    """One version of the table that has this id."""

    id: str
    version: int
    # It changes only with the rows or columns, so a compaction keeps it.
    data_version: str

    @staticmethod
    def of(table: Snapshot) -> "TableVersion":
        return TableVersion(table.id, table.version, table.state.data_version)

    def has_rows_of(self, other: "TableVersion | None") -> bool:
        if other is None or other.id != self.id:
            return False
        return self.data_version == other.data_version if self.data_version else self.version == other.version

    def differs_by_erasures(self, other: "TableVersion | None") -> bool:
        """Says whether they have the same rows, but for any that have been erased."""
        if other is None or other.id != self.id or not self.data_version:
            return self.has_rows_of(other)
        return before_erasures(self.data_version) == before_erasures(other.data_version)

    def is_later_than(self, other: "TableVersion") -> bool:
        return self.id == other.id and self.version > other.version

    def is_ahead_of(self, other: "TableVersion | None") -> bool:
        """Says whether this version has changes that `other` lacks."""
        return other is None or other.id != self.id or (self.is_later_than(other) and not self.has_rows_of(other))


class Candidate(NamedTuple):
    """A version that a run has built or found up to date, with the versions of the parents that it read."""

    table: TableVersion
    parents: Mapping[str, TableVersion]
    # Why it is held back, such as `gold.fact has failed`.
    cause: str = ""


@dataclass(frozen=True)
class PublishedState:
    """Every mapping of tables is by full name, as it was when the state was made."""

    tables: Mapping[str, TableVersion] = field(default_factory=dict)
    held_back: Mapping[str, Candidate] = field(default_factory=dict)
    # The tables that were selected, did not get through, and have not succeeded since. Each has the cause.
    failed: Mapping[str, str] = field(default_factory=dict)
    # The number of the state that each pin keeps.
    pins: Mapping[str, int] = field(default_factory=dict)
    # The token of this state, which is new whenever anything above changes. It is 0 before the first publication.
    number: int = field(default=0, compare=False)
    previous: int | None = field(default=None, compare=False)
    # The run that made it, if a run did.
    execution_id: int | None = field(default=None, compare=False)

    @property
    def origin(self) -> str:
        """Says when and by which run it was published."""
        if not self.number:
            return "as they were before the first publication"
        by_run = f" by run {self.execution_id}" if self.execution_id else ""
        return f"as published at {time_of(self.number):%Y-%m-%d %H:%M:%S} UTC{by_run}"

    def version_of(self, table_id: str, name: str = "") -> TableVersion | None:
        """Finds a table whatever it was called. The name tells it from a copy of its folder, which has the same id."""
        found = filter(None, chain([self.tables.get(name)], self.tables.values()))
        return next((table for table in found if table.id == table_id), None)

    def cause_for(self, table_id: str) -> str | None:
        """Says why the table is held back, if it is."""
        return next((held.cause for held in self.held_back.values() if held.table.id == table_id), None)

    def to_json(self) -> bytes:
        return json.dumps(vars(self), separators=(",", ":"), sort_keys=True).encode()

    @staticmethod
    def of(number: int, content: bytes) -> "PublishedState":
        fields = json.loads(content) | {"number": number}
        fields["tables"] = versions_of(fields.get("tables", {}))
        fields["held_back"] = {
            fqn: Candidate(TableVersion(*table), versions_of(parents), cause)
            for fqn, (table, parents, cause) in fields.get("held_back", {}).items()
        }
        return PublishedState(**fields)


def versions_of(fields: Mapping[str, tuple[str, int, str]]) -> dict[str, TableVersion]:
    return {fqn: TableVersion(*version) for fqn, version in fields.items()}


def time_of(number: int) -> datetime:
    return clock.from_stamp(number // 10**RANDOM_DIGITS)
