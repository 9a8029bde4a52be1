"""The FROM clause of one SELECT: which source a column belongs to, and which sources are tied by equal values."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from pipetree_assets.graph.slicing.relations import Constant, Pair, QueryPart, Unprovable
from pipetree_assets.graph.slicing.values import column, conjuncts, is_of_one_row, substituted

_KINDS = ("", "INNER", "CROSS", "OUTER", "SEMI", "ANTI")


@dataclass(frozen=True)
class FromEntry:
    alias: str
    relation: QueryPart
    # An outer join may put NULLs in its place. Also true of what a semi or anti join only looks at.
    is_optional: bool = False
    is_visible: bool = True


@dataclass(frozen=True)
class Value:
    """An expression over the columns of one source."""

    source: int
    value: exp.Expr


@dataclass(frozen=True)
class Tie:
    """A row of the source `to` matters only beside a row of `start` with an equal value."""

    start: int
    to: int
    pair: Pair[exp.Expr]


class Sources:
    def __init__(self, select: exp.Select, relation_of: Callable[[exp.Expr], QueryPart]) -> None:
        self.all: list[FromEntry] = []
        # What `*` stands for: each name with its source.
        self.columns: list[tuple[str, int]] = []
        joins: list[exp.Join] = select.args.get("joins") or []
        ties: list[tuple[Tie, int | None]] = []
        if first := select.args.get("from_"):
            self._add(FromEntry(first.this.alias_or_name.lower(), relation_of(first.this)))
        for place, join in enumerate(joins, start=1):
            ties += self._join(place, join, relation_of(join.this))
        for view in select.args.get("laterals") or []:
            self._add(FromEntry(view.alias.lower(), Constant([name.lower() for name in view.alias_column_names])))
        ties += [(tie, None) for tie in self._ties_in(select.args.get("where"))]
        # Only its own ON narrows an optional source. Elsewhere a row that is cut away would turn into NULLs.
        self.ties = [tie for tie, only in ties if tie.to == only or (only is None and not self.all[tie.to].is_optional)]

    @property
    def is_open(self) -> bool:
        return any(source.relation.is_open and source.is_visible for source in self.all)

    def value(self, written: exp.Expr) -> Value | None:
        if not is_of_one_row(written):
            return None
        places = {self.source_of(found) for found in written.find_all(exp.Column)}
        place = places.pop()
        value = substituted(written, lambda found: column(found.name.lower()))
        return None if places or place is None or value is None else Value(place, value)

    def source_of(self, written: exp.Column) -> int | None:
        name, alias = written.name.lower(), written.table.lower()
        among = [place for place, source in enumerate(self.all) if source.alias == alias or not alias]
        if written.db:
            return None
        if alias:
            found = [place for place in among if name in self.all[place].relation.names]
        else:
            found = [place for known, place in self.columns if known == name]
        found = found or [place for place in among if self.all[place].relation.is_open and self.all[place].is_visible]
        return found[0] if len(found) == 1 else None

    def lacks(self, written: exp.Column) -> bool:
        """Says whether the column must be an outer query's. A first part may also name a struct."""
        first = written.parts[0].name.lower()
        if any(first in source.relation.names for source in self.all):
            return False
        if written.table:
            return all(source.alias != first for source in self.all)
        # Spark names a column without an alias, such as `cast(id as int)`, in ways of its own.
        return not self.is_open and not any(name.startswith("#") for name, _ in self.columns)

    def can_pair(self, value: Value, rejects_null: bool) -> bool:
        """The NULLs that stand in for an optional source are in none of its rows, so they must match nothing."""
        return not self.all[value.source].is_optional or (rejects_null and isinstance(value.value, exp.Column))

    def _add(self, source: FromEntry) -> None:
        self.columns += [(name, len(self.all)) for name in source.relation.names]
        self.all.append(source)

    def _join(self, place: int, join: exp.Join, relation: QueryPart) -> list[tuple[Tie, int | None]]:
        """Gives its ties, each with the only source that it may lead to, if the join is no inner one."""
        if join.method or join.kind not in _KINDS:
            raise Unprovable(f"{join.method or join.kind} JOIN")
        is_filter, side = join.kind in ("SEMI", "ANTI"), join.side
        using = [name.name.lower() for name in join.args.get("using") or []]
        lefts = [self.source_of(column(name)) for name in using]
        if side in ("RIGHT", "FULL"):
            self.all = [replace(source, is_optional=True) for source in self.all]
        before = list(self.columns)
        self._add(FromEntry(join.this.alias_or_name.lower(), relation, is_filter or side in ("LEFT", "FULL")))
        ties = list(self._ties_in(join.args.get("on")))
        for name, left in zip(using, lefts, strict=True):
            ties += self._tied(Value(left, column(name)), Value(place, column(name)), True) if left is not None else []
        if is_filter:
            self.columns, self.all[place] = before, replace(self.all[place], is_visible=False)
        if using:
            # A name of unknown origin goes to the first source, which can only be open or lack it.
            owners = [place if side == "RIGHT" else left or 0 for left in lefts]
            self.columns = [*zip(using, owners, strict=True), *(pair for pair in self.columns if pair[0] not in using)]
        # Spark joins `b right join c` first in `a, b right join c`, so only a first RIGHT JOIN is plain.
        if side == "FULL" or (side == "RIGHT" and place > 1):
            return []
        only = 0 if side == "RIGHT" else place if is_filter or side else None
        return [(tie, only) for tie in ties]

    def _ties_in(self, condition: exp.Expr | None) -> Iterator[Tie]:
        for left, right, rejects_null in equalities(condition):
            if (one := self.value(left)) and (other := self.value(right)) and one.source != other.source:
                yield from self._tied(one, other, rejects_null)

    def _tied(self, one: Value, other: Value, rejects_null: bool) -> Sequence[Tie]:
        both_ways = [(one, other), (other, one)]
        return [Tie(start.source, to.source, Pair(start.value, to.value, rejects_null)) for start, to in both_ways]


def equalities(condition: exp.Expr | None) -> Iterator[tuple[exp.Expr, exp.Expr, bool]]:
    """Returns both sides of each equality that the condition requires, and whether it rejects NULL."""
    for part in conjuncts(condition):
        if isinstance(part, exp.EQ | exp.NullSafeEQ):
            yield part.this, part.expression, isinstance(part, exp.EQ)
