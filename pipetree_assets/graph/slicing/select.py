"""One SELECT. What is needed of its result is needed of one source, and spreads from there along the joins."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

from sqlglot import exp

from pipetree_assets.graph.slicing.relations import (
    Follow,
    Limited,
    Need,
    Pair,
    Proof,
    QueryPart,
    Unprovable,
    all_of,
    through,
)
from pipetree_assets.graph.slicing.sources import Sources, Value, equalities
from pipetree_assets.graph.slicing.values import column, conjuncts

_Other = TypeVar("_Other")
_NOT_TIED = "a join or subquery that no `=` ties to the key"


@dataclass(frozen=True)
class _Narrowed:
    """A source of which only the rows for this need matter."""

    need: Need
    follow: Follow


# By the source's place. A source that is needed whole is not there.
_Found = dict[int, list[_Narrowed]]


class Select(QueryPart):
    def __init__(self, node: exp.Select, relation_of: Callable[[exp.Expr], QueryPart]) -> None:
        self._node, self._sources = node, Sources(node, relation_of)
        self._subqueries = [(query, relation_of(query)) for query in self._own(exp.Query)]
        # None for a column that aggregates, mixes sources, or is computed in a way that we don't repeat.
        outputs: list[tuple[str, Value | None]] = []
        self._open_sources: list[int] = []
        for item in node.expressions:
            outputs += self._star(item) if item.is_star else self._named(item, len(outputs))
        self.names, self._values = [name for name, _ in outputs], [value for _, value in outputs]

    def narrow(self, need: Need, proof: Proof) -> Follow:
        start, pairs = self._in_one_source(need.pairs, lambda value, pair: self._sources.can_pair(value, False))
        need = need.of(pairs, self._why_not(need))
        if any(isinstance(node, exp.Rollup | exp.Cube | exp.GroupingSets) for node in self._own(exp.Expr)):
            need = need.of([], "ROLLUP, CUBE or GROUPING SETS")
        needs = [need] if need.pairs else []
        if needs and self._partition is not None:
            start, needs = self._widened_to_partitions(start, need, proof)
        obstacle = need.obstacle or (_NOT_TIED if needs else "a window that is not partitioned by a parent's column")
        found = self.narrow_sources(start, needs, obstacle, proof)

        def follow(pairs: Sequence[Pair[exp.Expr]]) -> list[Need] | None:
            def is_usable(value: Value, pair: Pair[exp.Expr]) -> bool:
                return value.source in found and self._sources.can_pair(value, pair.rejects_null)

            place, inner = self._in_one_source(pairs, is_usable)
            return all_of([narrowed.follow(inner) for narrowed in found[place]]) if inner else None

        return follow

    def narrow_sources(self, start: int, needs: Sequence[Need], obstacle: str, proof: Proof) -> _Found:
        """Only the rows of one source for these needs get past WHERE. `obstacle` is for what they don't reach."""
        found = self._spread(start, needs, proof)
        for place, source in enumerate(self._sources.all):
            if place not in found:
                source.relation.narrow(Need(obstacle=obstacle), proof)
        for query, relation in self._subqueries:
            if not (
                self._narrow_correlated(query, relation, found, proof) or self._narrow_in(query, relation, found, proof)
            ):
                relation.narrow(Need(obstacle=obstacle), proof)
        return found

    def _spread(self, start: int, needs: Sequence[Need], proof: Proof) -> _Found:
        found: _Found = {}
        pending = {start: needs} if needs else {}
        while pending:
            place = next(iter(pending))
            proof.step()
            relation, cuts = self._sources.all[place].relation, len(proof.cuts)
            found[place] = [_Narrowed(need, relation.narrow(need, proof)) for need in pending.pop(place)]
            # Types are compared where a parent is cut, so equal values are not handed on past anything else.
            if len(proof.cuts) == cuts:
                found[place] = []
            for other in range(len(self._sources.all)):
                pairs = [tie.pair for tie in self._sources.ties if (tie.start, tie.to) == (place, other)]
                if other not in found and other not in pending and (more := self._across(found, place, pairs)):
                    pending[other] = more
        return found

    def _across(self, found: _Found, place: int, pairs: Sequence[Pair[exp.Expr]]) -> list[Need] | None:
        """Returns what is needed of a relation whose values must equal these of the source at this place."""
        pairs = [pair for pair in pairs if self._sources.can_pair(Value(place, pair.value), pair.rejects_null)]
        equal = {pair.value: pair.other for pair in pairs}

        def needs_for(narrowed: _Narrowed) -> list[Need] | None:
            own = narrowed.need.pairs
            if all(pair.value in equal for pair in own):
                return [replace(narrowed.need, pairs=[replace(pair, value=equal[pair.value]) for pair in own])]
            return narrowed.follow(pairs)

        return all_of([needs_for(narrowed) for narrowed in found.get(place, ())]) if pairs else None

    @cached_property
    def _partition(self) -> list[Value] | None:
        """Returns the values by which all its windows are partitioned. None if it has no window."""
        named = {window.name.lower(): window for window in self._node.args.get("windows") or []}
        shared: list[Value] | None = None
        for window in self._own(exp.Window):
            if window.arg_key != "windows":
                parts = named.get(window.alias.lower(), window).args.get("partition_by") or []
                values = [value for value in map(self._sources.value, parts) if value]
                shared = [value for value in values if shared is None or value in shared]
        return shared and [value for value in shared if self._sources.can_pair(value, False)]

    def _widened_to_partitions(self, start: int, need: Need, proof: Proof) -> tuple[int, list[Need]]:
        """A window sees its whole partition, so a row that is needed brings the partition's others with it."""
        partition = self._partition or []
        if (within := need.of([p for p in need.pairs if Value(start, p.value) in partition], "")).pairs:
            return start, [within]
        for place, each in self._spread(start, [need], proof).items() if partition else ():
            pairs = [Pair(value.value, value.value) for value in partition if value.source == place]
            if pairs and (needs := all_of([narrowed.follow(pairs) for narrowed in each])):
                return place, needs
        return start, []

    def _narrow_correlated(self, query: exp.Expr, relation: QueryPart, found: _Found, proof: Proof) -> bool:
        """A subquery's WHERE comes before all else in it, so an equality with our row narrows it, whatever follows."""
        inner = relation.inner if isinstance(relation, Limited) else relation
        if not isinstance(inner, Select) or _clause_of(query, self._node) not in ("where", "expressions", "joins"):
            return False
        ties: dict[tuple[int, int], list[Pair[exp.Expr]]] = {}
        for left, right, rejects_null in equalities(inner._node.args.get("where")):
            for ours, theirs in ((left, right), (right, left)):
                is_ours = all(map(inner._sources.lacks, ours.find_all(exp.Column)))
                start, to = self._sources.value(ours), inner._sources.value(theirs)
                if is_ours and start and to and inner._sources.can_pair(to, False):
                    ties.setdefault((start.source, to.source), []).append(Pair(start.value, to.value, rejects_null))
        for (place, inner_place), pairs in ties.items():
            if needs := self._across(found, place, pairs):
                inner.narrow_sources(inner_place, needs, _NOT_TIED, proof)
                return True
        return False

    def _narrow_in(self, query: exp.Expr, relation: QueryPart, found: _Found, proof: Proof) -> bool:
        """Anywhere but as a requirement of WHERE, a NULL in the subquery tells false from NULL for every row."""
        test = query.parent
        if not (isinstance(test, exp.In) and any(test is part for part in conjuncts(self._node.args.get("where")))):
            return False
        ours = self._sources.value(test.this.expressions[0] if isinstance(test.this, exp.Tuple) else test.this)
        theirs = relation.column_at(0)
        needs = self._across(found, ours.source, [Pair(ours.value, theirs, True)]) if ours and theirs else None
        for need in needs or ():
            relation.narrow(need, proof)
        return bool(needs)

    def _in_one_source(
        self, pairs: Sequence[Pair[_Other]], is_usable: Callable[[Value, Pair[_Other]], bool]
    ) -> tuple[int, list[Pair[_Other]]]:
        """Takes pairs over the result. Gives the source that has the most of them, and those over its columns."""

        def in_source(place: int) -> list[Pair[_Other]]:
            def meaning(wanted: exp.Column) -> exp.Expr | None:
                return found.value if (found := self._value_of(wanted.name)) and found.source == place else None

            return [pair for pair in through(pairs, meaning) if is_usable(Value(place, pair.value), pair)]

        each = ((place, in_source(place)) for place in range(len(self._sources.all)))
        return max(each, key=lambda found: len(found[1]), default=(0, []))

    def _value_of(self, name: str) -> Value | None:
        if name in self.names:
            return self._values[self.names.index(name)] if self.names.count(name) == 1 else None
        return Value(self._open_sources[0], column(name)) if self._open_sources else None

    def _why_not(self, need: Need) -> str:
        names = [found.name for pair in need.pairs for found in pair.value.find_all(exp.Column)]
        for name in names:
            if (value := self._value_of(name)) and self._sources.all[value.source].is_optional:
                return f"`{name}` from a side of an outer join that may be missing"
        if not self._node.args.get("group") and any(
            not call.find_ancestor(exp.Window) for call in self._own(exp.AggFunc)
        ):
            return "an aggregate without GROUP BY"
        for name in (name for name in names if not self._value_of(name)):
            return f"`{name}` as its key, which is no simple function of one parent's row"
        return "a key from several parents"

    def _star(self, item: exp.Expr) -> list[tuple[str, Value | None]]:
        star, sources = item.this if isinstance(item, exp.Column) else item, self._sources
        alias = item.text("table").lower()
        places = [p for p, source in enumerate(sources.all) if source.is_visible and alias in ("", source.alias)]
        left_out = star.args.get("except_") or []
        is_plain = all(key == "except_" or not value for key, value in star.args.items())
        if not (is_plain and places) or (alias and len(places) > 1) or any(name.table for name in left_out):
            raise Unprovable(f"`{item.sql()}`")
        self._open_sources += [place for place in places if sources.all[place].relation.is_open]
        self.is_open |= bool(self._open_sources)
        columns = [(name, places[0]) for name in sources.all[places[0]].relation.names] if alias else sources.columns
        names = {name.name.lower() for name in left_out}
        return [(name, Value(place, column(name))) for name, place in columns if name not in names]

    def _named(self, item: exp.Expr, place: int) -> list[tuple[str, Value | None]]:
        if isinstance(item, exp.Aliases):
            return [(name.name.lower(), None) for name in item.aliases]
        if isinstance(item, exp.Alias | exp.Column):
            return [(item.alias_or_name.lower(), self._sources.value(item.unalias()))]
        # A generator without names may give any number of columns.
        self.is_open |= isinstance(item, exp.UDTF | exp.Explode | exp.Inline | exp.Anonymous)
        return [(f"#{place}", self._sources.value(item))]

    def _own(self, kind: type[exp.Expr]) -> Iterator[exp.Expr]:
        """Yields the nodes of this SELECT itself.

        They include the top of a subquery in an expression, but no source.
        """

        def is_source(node: exp.Expr) -> bool:
            return isinstance(node, exp.With | exp.From) or (
                isinstance(node.parent, exp.Join) and node.arg_key == "this"
            )

        def is_foreign(node: exp.Expr) -> bool:
            return node is not self._node and (isinstance(node, exp.Query) or is_source(node))

        nodes = self._node.walk(prune=is_foreign)
        return (node for node in nodes if isinstance(node, kind) and node is not self._node and not is_source(node))


def _clause_of(node: exp.Expr, select: exp.Select) -> str | None:
    while node.parent is not None and node.parent is not select:
        node = node.parent
    return node.arg_key
