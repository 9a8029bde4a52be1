"""The parts of a query, and how each hands on the knowledge that only some of its rows are needed."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Generic, TypeVar

from sqlglot import exp

from pipetree_assets.config.spark_sql import DIALECT
from pipetree_assets.graph.slicing.cuts import Cut
from pipetree_assets.graph.slicing.values import column, substituted

# A CTE is gone through once for each use, and chains of them multiply.
_MOST_STEPS = 2000
_Other = TypeVar("_Other")


class Unprovable(Exception):
    """The query has a construct of which nothing can be said. The message names it."""


@dataclass(frozen=True)
class Pair(Generic[_Other]):
    """A value of a relation's row, and what it must equal."""

    value: exp.Expr
    other: _Other
    # Whether a NULL equals nothing.
    rejects_null: bool = False


@dataclass(frozen=True)
class Need:
    """Only those rows of a relation matter whose values equal the anchor's. Without pairs, all rows do."""

    pairs: Sequence[Pair[str]] = ()
    anchor: Cut | None = None
    obstacle: str = ""

    def of(self, pairs: Sequence[Pair[str]], obstacle: str) -> "Need":
        """Fewer pairs only let more rows through. But a changed row has to name all of its slice's key."""
        if not self.pairs:
            return self
        is_enough = pairs and (self.anchor or len(pairs) == len(self.pairs))
        return replace(self, pairs=pairs) if is_enough else Need(obstacle=obstacle)


# Takes values of a relation, each paired with one of a second relation, and tells what is needed of the second: the
# rows for any of the needs. None if those values can't be found in a parent's rows.
Follow = Callable[[Sequence[Pair[exp.Expr]]], list[Need] | None]


def nowhere(pairs: Sequence[Pair[exp.Expr]]) -> None:
    return None


def through(pairs: Sequence[Pair[_Other]], meaning: Callable[[exp.Column], exp.Expr | None]) -> list[Pair[_Other]]:
    """Keeps the pairs whose columns all have a meaning one level down, and puts that meaning in their place."""
    found = ((pair, substituted(pair.value, meaning)) for pair in pairs)
    return [replace(pair, value=value) for pair, value in found if value]


def all_of(found: Sequence[list[Need] | None]) -> list[Need] | None:
    return None if None in found or not found else [need for needs in found for need in needs or ()]


@dataclass
class Proof:
    cuts: list[Cut] = field(default_factory=list)
    whole: dict[str, str] = field(default_factory=dict)
    has_unknown_types: bool = False
    steps: int = 0

    def step(self) -> None:
        self.steps += 1
        if self.steps > _MOST_STEPS:
            raise Unprovable("CTEs that use each other too often")


class QueryPart(ABC):
    # The columns that it is known to have, in lower case and in order.
    names: Sequence[str] = ()
    # Whether it may have others.
    is_open = False

    @abstractmethod
    def narrow(self, need: Need, proof: Proof) -> Follow:
        """Adds to the proof what is needed of each parent below."""

    def place_of(self, name: str) -> int | None:
        return None if self.is_open or self.names.count(name) != 1 else self.names.index(name)

    def column_at(self, place: int | None) -> exp.Column | None:
        is_known = place is not None and place < len(self.names) and self.place_of(self.names[place]) == place
        return column(self.names[place or 0]) if is_known else None


class Parent(QueryPart):
    def __init__(self, fqn: str, is_comparable: Mapping[str, bool] | None) -> None:
        """Takes each column by name, and whether its values can be a key's. None for a table that is not built."""
        self._fqn, self.is_open = fqn, is_comparable is None
        self.names = [name.lower() for name in is_comparable or ()]
        self._usable = {name.lower(): name for name, is_usable in (is_comparable or {}).items() if is_usable}

    def narrow(self, need: Need, proof: Proof) -> Follow:
        need = need.of(through(need.pairs, self._stored), "a float, an array, a struct or a map as the key")
        if not need.pairs:
            proof.whole.setdefault(self._fqn, need.obstacle)
            return nowhere
        values = tuple(pair.value.sql(DIALECT) for pair in need.pairs)
        cut = Cut(self._fqn, values, need.anchor, tuple(pair.other for pair in need.pairs))
        proof.cuts.append(cut)

        def follow(pairs: Sequence[Pair[exp.Expr]]) -> list[Need] | None:
            found = [Pair(pair.other, pair.value.sql(DIALECT)) for pair in through(pairs, self._stored)]
            return [Need(found, cut)] if found else None

        return follow

    def _stored(self, wanted: exp.Column) -> exp.Column | None:
        name = wanted.name if self.is_open else self._usable.get(wanted.name)
        return None if name is None else column(name)


class Constant(QueryPart):
    """Rows that come from no parent, or that a lateral view makes of each row."""

    def __init__(self, names: Sequence[str] = ()) -> None:
        self.names, self.is_open = names, not names

    def narrow(self, need: Need, proof: Proof) -> Follow:
        return nowhere


class Limited(QueryPart):
    def __init__(self, inner: QueryPart) -> None:
        self.inner, self.names, self.is_open = inner, inner.names, inner.is_open

    def narrow(self, need: Need, proof: Proof) -> Follow:
        return self.inner.narrow(need.of([], "LIMIT"), proof)


class Stacked(QueryPart):
    """Relations whose columns go by place: the sides of UNION, EXCEPT and INTERSECT, or one with a list of names."""

    def __init__(self, sides: Sequence[QueryPart], names: Sequence[str] = ()) -> None:
        self._sides = sides
        self.names, self.is_open = (names, False) if names else (sides[0].names, sides[0].is_open)

    def narrow(self, need: Need, proof: Proof) -> Follow:
        obstacle = "a UNION or a list of column names in which the key's place is not known"
        follows, are_cut = [], set()
        for side in self._sides:
            cuts, of_side = len(proof.cuts), need.of(self._in(side, need.pairs), obstacle)
            follows.append(side.narrow(of_side, proof))
            are_cut.add(len(proof.cuts) > cuts and len(of_side.pairs) == len(need.pairs))
        proof.has_unknown_types |= len(self._sides) > 1 and bool(need.pairs) and False in are_cut

        def follow(pairs: Sequence[Pair[exp.Expr]]) -> list[Need] | None:
            return all_of([each(self._in(side, pairs)) for side, each in zip(self._sides, follows, strict=True)])

        return follow

    def _in(self, side: QueryPart, pairs: Sequence[Pair[_Other]]) -> list[Pair[_Other]]:
        # A union may widen a column's type, and a function of it would then give something else.
        pairs = [pair for pair in pairs if isinstance(pair.value, exp.Column) or len(self._sides) == 1]
        return through(pairs, lambda wanted: side.column_at(self.place_of(wanted.name)))
