"""The leaves of a SQL expression: names and literals."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from decimal import Decimal

from pyspark.sql.types import DataType, DecimalType
from sqlglot import exp

from pipetree_assets.engine.dialect import datatypes as types
from pipetree_assets.engine.dialect.datatypes import BOOLEAN, STRING
from pipetree_assets.engine.dialect.failures import unsupported
from pipetree_assets.engine.dialect.rules.nested import member_type
from pipetree_assets.engine.dialect.scopes import Namespace, VisibleColumn, verbatim
from pipetree_assets.engine.dialect.syntax import written
from pipetree_assets.engine.dialect.terms import Sail, Term, compose, native, quoted
from pipetree_assets.engine.sql_text import quote
from pipetree_assets.errors import did_you_mean

_LARGEST_ALIAS = 20_000


@dataclass(frozen=True)
class NameReader:
    sail: Sail
    scope: Namespace
    # How the name is used, should it belong to a query that many levels further out.
    correlation: Callable[[int], str]

    def read(self, parts: list[str], text: str) -> Term:
        found = self._find(parts, text)
        if found is None and self.scope.ask_type and (kind := self.scope.ask_type(text)) is not None:
            return verbatim(text, kind, label=parts[-1], traits=frozenset({"column"}))
        if found is None and text.lower() == "grouping__id":
            raise unsupported("`grouping__id`; `grouping_id()` is the same")
        if found is None:
            known = [column.name for column in self.scope.columns] + list(self.scope.aliases)
            self.sail.mistakes.append(f"There is no column `{'.'.join(parts)}`.{did_you_mean(parts[-1], known)}")
            return verbatim(text, label=parts[-1], traits=frozenset({"column"}))
        return found

    def _find(self, parts: list[str], text: str) -> Term | None:
        head = parts[0].lower()
        if head in self.scope.parameters:
            return _members(self.scope.parameters[head], parts[1:])
        scopes = [self.scope]
        while outer := scopes[-1].outer:
            scopes.append(outer)
        for levels, scope in enumerate(scopes):
            for used in (2, 1):
                columns = scope.matches(parts[0] if used == 2 else None, parts[used - 1]) if len(parts) >= used else []
                if used == 1 and not levels and head in scope.aliases and (not columns or head in scope.preferred):
                    return _members(self._alias(parts[0]), parts[1:])
                if len(columns) > 1:
                    self.sail.mistakes.append(f"The column `{'.'.join(parts)}` is ambiguous. Name its table.")
                if columns:
                    term = self._column(columns[0], parts[:used], text if len(parts) == used else None, len(columns))
                    if levels:
                        term = replace(term, traits=frozenset({"outer"}))
                        for passed in scopes[1 : levels + 1]:
                            passed.references.append(self.correlation(levels))
                    return _members(term, parts[used:])
        return None

    def _column(self, column: VisibleColumn, parts: list[str], text: str | None, count: int) -> Term:
        name = parts[-1]
        # Sail folds only ASCII letters, and lets an alias hide a column.
        is_missed = name.encode().lower() != column.name.encode().lower() or name.lower() in self.scope.shadowed
        if column.term.rewritten or (is_missed and count == 1):
            return replace(column.term, label=name, rewritten=True)
        as_written = text or ".".join(map(quote, parts))
        return replace(column.term, form=lambda _: as_written, label=name)

    def _alias(self, name: str) -> Term:
        term = self.scope.aliases[name.lower()]
        if "volatile" in term.traits or term.size > _LARGEST_ALIAS:
            raise unsupported(f"this use of the alias `{name}`, unless a subquery computes it")
        return replace(native("{0}", term, type=lambda: term.type), label=name)


def _members(term: Term, names: list[str]) -> Term:
    for name in names:
        term = member(term, name)
    return term


def member(whole: Term, name: str) -> Term:
    def write(texts: list[str]) -> str:
        return f"{texts[0]}.{quote(name)}"

    return compose(write, [whole], typed=lambda: member_type(whole.type, name), label=name)


def read_literal(node: exp.Expr) -> Term:
    text = written(node)
    value: object
    kind: DataType
    if isinstance(node, exp.Null):
        value, kind = None, types.NULL
    elif isinstance(node, exp.Boolean):
        value, kind = node.this, BOOLEAN
    elif node.is_string or isinstance(node, exp.RawString):
        return verbatim(quoted(node.name), STRING, label=node.name, value=node.name, stand_in=quoted(node.name))
    elif "e" in text.lower():
        value, kind = float(text), types.DOUBLE
    elif "." not in text and -(2**63) <= int(text) < 2**63:
        value, kind = int(text), types.INT if -(2**31) <= int(text) < 2**31 else types.BIGINT
    else:
        value, scale = Decimal(text), len(text.partition(".")[2])
        kind = DecimalType(max(len(value.as_tuple().digits), scale), scale)
    return verbatim(
        text, kind, label=text.lower() if kind == BOOLEAN else text, value=value, stand_in=text, loose=text[0] == "-"
    )
