"""Typed expressions, the same for SQL text and PySpark plans, so that each rule is written once."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, Literal
from weakref import WeakKeyDictionary

from pyspark.errors import AnalysisException, IllegalArgumentException, UnsupportedOperationException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.connect import proto
from pyspark.sql.types import DataType, StructType

from pipetree_assets.engine.dialect.datatypes import FLOATING, STRING
from pipetree_assets.engine.dialect.doubts import GUARD_MESSAGE, HAS_GUARDS, OnDoubt
from pipetree_assets.engine.sql_text import quote, type_name

Trait = Literal["column", "outer", "aggregate", "window", "volatile"]
Kind = DataType | None

REFUSALS = (AnalysisException, IllegalArgumentException, UnsupportedOperationException)

_SORTED: WeakKeyDictionary[SparkSession, set[str]] = WeakKeyDictionary()

# Past this many nodes, an argument that a template repeats is computed once and named.
_REPEATABLE_SIZE = 25
# As SQL has them, and as the text of a plan has them.
_CASTS_AND_BRACKETS = re.compile(
    r"(?i)\b(try_)?cast ?[({]| AS \w+(\(\d+, ?\d+\))?|\bexpr {|type_str.*|eval_mode.*|\btype {[^}]*|[(){}\s]"
)


@dataclass(frozen=True, eq=False)
class Term:
    # A template of Sail SQL with {0}, {1}..., or what rebuilds the user's own node around its written arguments.
    form: str | Callable[[list[Any]], Any]
    args: Sequence["Term"] = ()
    # Lazy, as finding a type may cost a round trip. None is unknown, and no rule touches that.
    typed: Kind | Callable[[], Kind] = None
    label: str = ""  # the column name that Spark would give it
    value: object = None  # of a literal
    stand_in: str | None = None  # SQL of the same type without columns, where a typed NULL won't do
    unchecked_sum: "Term | None" = None  # the same sum of integers, before it is narrowed to its type
    identity: str | None = None  # of a column, however it is spelt
    traits: frozenset[Trait] = frozenset()
    rewritten: bool = False
    loose: bool = False  # an operator, which needs brackets inside a template
    size: int = 1

    @property
    def type(self) -> Kind:
        if callable(self.typed):
            object.__setattr__(self, "typed", self.typed())
        return self.typed  # type: ignore[return-value]

    def write(self, fill: Callable[[str, Sequence["Term"], list[Any]], Any]) -> Any:
        written = [arg.write(fill) for arg in self.args]
        return fill(self.form, self.args, written) if isinstance(self.form, str) else self.form(written)


def compose(form: str | Callable[[list[Any]], Any], args: Sequence[Term], **details: Any) -> Term:
    traits = frozenset(details.pop("traits", ())).union(*(arg.traits for arg in args))
    rewritten = details.pop("rewritten", False) or any(arg.rewritten for arg in args)
    uses = [form.count(f"{{{n}}}") if isinstance(form, str) else 1 for n in range(len(args))]
    size = 1 + sum(arg.size * count for arg, count in zip(args, uses, strict=True))
    return Term(form, args, traits=traits, rewritten=rewritten, size=size, **details)


def native(template: str, *args: Term, type: Kind | Callable[[], Kind] = None) -> Term:
    """Sail SQL, to which no rule applies. The template must bracket its own outermost operator."""
    repeated = (arg for n, arg in enumerate(args) if template.count(f"{{{n}}}") > 1)
    if any(arg.size > _REPEATABLE_SIZE or "volatile" in arg.traits for arg in repeated):
        fields = ", ".join(f"'a{n}', {{{n}}}" for n in range(len(args)))
        body = template
        for n in range(len(args)):
            body = body.replace(f"{{{n}}}", f"_once.a{n}")
        template = f"aggregate(array(1), named_struct({fields}), (_kept, _one) -> _kept, _once -> {body})"
    return compose(template, args, typed=type, rewritten=True)


def guarded(term: Term, is_rare: str, what: str, *others: Term) -> Term:
    """The term, but failing where the template `is_rare` holds. The others fill the slots from {1} on."""
    if not HAS_GUARDS.get():
        return term
    template = f"if({is_rare}, raise_error({quoted(GUARD_MESSAGE + what)}), {{0}})"
    checked = native(template, term, *others, type=lambda: term.type)
    return replace(checked, value=term.value, label=term.label, stand_in=term.stand_in)


def matching(pattern: str, text: str = "{0}") -> str:
    """A template that tests the text against one of Rust's regular expressions."""
    return f"regexp_like({text}, {string(pattern).form})"


def canonical(term: Term) -> Term:
    """For comparing. Sail tells -0.0 from 0.0 and one NaN from another, and trusts statistics that leave NaN out."""
    if term.value or (kind := term.type) not in FLOATING:
        return term
    return native(f"(nanvl({{0}}, CAST('NaN' AS {type_name(kind)})) + CAST(0 AS {type_name(kind)}))", term, type=kind)


def checked_key(term: Term) -> Term:
    """For grouping, where Sail keeps apart a NaN with a sign. Only that one is below minus infinity."""
    is_signed = "if(isnan({0}), {0} < CAST('-inf' AS double), false)"
    return guarded(term, is_signed, "a computed NaN as a key") if term.type in FLOATING else term


def slots(count: int) -> str:
    return ", ".join(f"{{{n}}}" for n in range(count))


def quoted(value: str) -> str:
    return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"


def string(value: str) -> Term:
    template = quoted(value).replace("{", "{{").replace("}", "}}")
    return Term(template, typed=STRING, value=value, stand_in=quoted(value), rewritten=True)


def sql_text(term: Term) -> str:
    def fill(template: str, args: Sequence[Term], texts: list[str]) -> str:
        return template.format(*(f"({text})" if arg.loose else text for arg, text in zip(args, texts, strict=True)))

    return term.write(fill)


@dataclass
class Sail:
    """One statement's or plan's dealings with the engine."""

    session: SparkSession
    sql: Callable[[str], DataFrame]
    doubt: OnDoubt
    rewritten: bool = False
    has_distinct_aggregate: bool = False
    # Whether an earlier step sorts its rows. A local Spark keeps that order for the next step, and Sail does not.
    has_sorted: bool = False
    # Why the statement is at fault, should the engine refuse it.
    mistakes: list[str] = field(default_factory=list)
    # What the logic uses, in the words of `proven.txt`. Generators, as naming a use may need types that cost a request.
    uses: list[Iterable[str]] = field(default_factory=list)
    # The first `IN` list of each column, and the first window function of each outline.
    lists: dict[str, list[str]] = field(default_factory=dict)
    windows: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.schema = cache(lambda query: self.schema_of(proto.Relation(sql=proto.SQL(query=query))))
        self.view_schema = cache(lambda name: self.schema_of(_view(name)))

    def schema_of(self, relation: proto.Relation) -> StructType | None:
        plan = proto.Plan()
        plan.root.CopyFrom(relation)
        try:
            return self.session.client.schema(plan)
        except REFUSALS:
            return None

    def type_of(self, expression: str) -> Kind:
        schema = self.schema(f"SELECT {expression}")
        return schema[0].dataType if schema else None

    def text(self, term: Term) -> str:
        self.rewritten |= term.rewritten
        return sql_text(term)

    def note_order(self, source: str) -> None:
        """Remembers for later statements and plans whether this view (by its name) or query (by its text) sorts."""
        sources = _SORTED.setdefault(self.session, set())
        (sources.add if self.has_sorted else sources.discard)(source.lower())

    def inherit_order(self, source: str) -> None:
        self.has_sorted |= source.lower() in _SORTED.get(self.session, ())

    def note_window(self, text: str) -> None:
        """Sail takes two window functions for one if they differ only in casts or brackets."""
        if self.windows.setdefault(_CASTS_AND_BRACKETS.sub("", text), text) != text:
            self.doubt("two window functions that differ only in casts or brackets get the same values")

    def use(self, *uses: str) -> None:
        self.uses.append(uses)


def _view(name: str) -> proto.Relation:
    """Reads the view without SQL, since Sail never frees what it takes to parse that."""
    return proto.Relation(read=proto.Read(named_table=proto.Read.NamedTable(unparsed_identifier=quote(name))))


@dataclass(frozen=True)
class Call:
    """A function or an operator, as the user wrote it."""

    sail: Sail
    name: str
    args: Sequence[Term]
    # The call with this name and as many other arguments, keeping its DISTINCT, FILTER and OVER.
    build: Callable[[str, Sequence[Term]], Term]
    to: Kind = None  # of a cast
    modifiers: Sequence[str] = ()  # such as DISTINCT, FILTER and OVER

    def again(self, *args: Term, name: str | None = None, type: Kind | Callable[[], Kind] = None) -> Term:
        """The same call with its first arguments replaced."""
        term = self.build(name or self.name, [*args, *self.args[len(args) :]])
        return replace(term, typed=type, rewritten=term.rewritten or name is not None)

    def value(self, position: int, default: object = None) -> Any:
        """A literal argument's value: None if it is computed, the default if it is left out."""
        return self.args[position].value if position < len(self.args) else default
