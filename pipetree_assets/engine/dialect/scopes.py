"""What the names in a query stand for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from pyspark.sql.types import StructType

from pipetree_assets.engine.dialect.terms import Kind, Term
from pipetree_assets.engine.sql_text import quote


class UnreadableError(Exception):
    """SQL of a shape that the rewriter does not know."""


def verbatim(text: str, typed: Kind | Callable[[], Kind] = None, **details: object) -> Term:
    return Term(lambda _: text, typed=typed, **details)  # type: ignore[arg-type]


@dataclass(frozen=True)
class Output:
    name: str
    term: Term


@dataclass(frozen=True)
class Relation:
    """A query as Sail must be given it, or the name of a view."""

    text: str
    outputs: Sequence[Output]

    def renamed(self, names: Sequence[str]) -> "Relation":
        if len(names) != len(self.outputs):
            return self
        return Relation(self.text, [Output(name, old.term) for name, old in zip(names, self.outputs, strict=True)])


def outputs_of(schema: StructType) -> list[Output]:
    return [Output(column.name, verbatim("", column.dataType)) for column in schema]


@dataclass(frozen=True)
class VisibleColumn:
    table: str | None  # None for the column that USING makes of two, and for an expression's own frame
    name: str
    term: Term
    needs_table: bool = False  # one of the two columns behind USING

    @staticmethod
    def of(table: str | None, output: Output) -> "VisibleColumn":
        text = ".".join(quote(part) for part in (table, output.name) if part is not None)
        term = verbatim(text, lambda: output.term.type, label=output.name, identity=text, traits=frozenset({"column"}))
        return VisibleColumn(table, output.name, term)


@dataclass(frozen=True)
class Namespace:
    columns: Sequence[VisibleColumn] = ()
    outer: "Namespace | None" = None
    # These have lower-case keys.
    tables: dict[str, Relation] = field(default_factory=dict)
    aliases: dict[str, Term] = field(default_factory=dict)
    parameters: dict[str, Term] = field(default_factory=dict)
    # Aliases that win over a column of their name, except inside an aggregate.
    preferred: frozenset[str] = frozenset()
    # Names of aliases that Sail might take for the column of that name.
    shadowed: frozenset[str] = frozenset()
    # For the names that only the engine can resolve, such as those of a PySpark frame's alias.
    ask_type: Callable[[str], Kind] | None = None
    # The named queries in force, as `name AS (query)`.
    with_clause: Sequence[str] = ()
    # While a subquery is read: how it refers to the columns of this scope.
    references: list[str] = field(default_factory=list)

    def matches(self, table: str | None, name: str) -> list[VisibleColumn]:
        return [column for column in self.visible(table) if column.name.lower() == name.lower()]

    def visible(self, table: str | None) -> list[VisibleColumn]:
        if table is None:
            return [column for column in self.columns if not column.needs_table]
        return [column for column in self.columns if (column.table or "").lower() == table.lower()]

    def standalone(self, query: str) -> str:
        return f"WITH {', '.join(self.with_clause)} SELECT * FROM ({query})" if self.with_clause else query
