"""How a copy looks in its target: its name, columns, key and comments."""

from dataclasses import dataclass
from typing import Any, Literal

from pipetree_assets.config.targets import CURRENT

# Each copy has this column, by which a row that is to go is found. Its comment marks the table as ours.
ROW_HASH = "_pipetree_row"
ROW_HASH_COMMENT = "A hash of the row. Kept by pipetree."
CURRENT_COMMENT = "The rows that are current and not deleted. Kept by pipetree."

KeyKind = Literal["PRIMARY KEY", "UNIQUE", "INDEX"]


@dataclass(frozen=True)
class CopyColumn:
    # It stays the same through a rename.
    id: str
    name: str
    # In the target's SQL, and in Spark's.
    type: str
    spark_type: str
    comment: str | None = None


@dataclass(frozen=True)
class CopyLayout:
    fqn: str
    # Without `ROW_HASH`.
    columns: tuple[CopyColumn, ...]
    # The names of the indexed columns. There may be none.
    key: tuple[str, ...]
    key_kind: KeyKind
    # For an scd table: the condition of the view of its live rows.
    live_rows: str | None
    comment: str | None

    @property
    def current_view(self) -> str:
        return self.fqn + CURRENT

    @property
    def key_columns(self) -> list[CopyColumn]:
        return [column for column in self.columns if column.name in self.key]

    def has_values_of(self, other: "CopyLayout") -> bool:
        """Says whether a row has the same values and hash in both layouts, whatever their names."""
        ours, theirs = ([(c.id, c.type, c.spark_type) for c in layout.columns] for layout in (self, other))
        return ours == theirs

    def has_key_of(self, other: "CopyLayout") -> bool:
        ours, theirs = ((each.key_kind, len(each.key), [c.id for c in each.key_columns]) for each in (self, other))
        return ours == theirs

    def has_structure_of(self, other: "CopyLayout") -> bool:
        """Says whether the two differ in nothing but comments."""
        ours, theirs = ((each.fqn, each.live_rows, [c.name for c in each.columns]) for each in (self, other))
        return ours == theirs and self.has_values_of(other) and self.has_key_of(other)

    @staticmethod
    def of(fields: dict[str, Any]) -> "CopyLayout":
        """Takes what `asdict` gave, after its way through JSON."""
        columns = tuple(CopyColumn(**column) for column in fields["columns"])
        typed: dict[str, Any] = {"columns": columns, "key": tuple(fields["key"])}
        return CopyLayout(**fields | typed)


@dataclass(frozen=True)
class Reshape:
    before: CopyLayout
    after: CopyLayout
