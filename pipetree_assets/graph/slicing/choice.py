"""Chooses the key by which a table's SQL is computed in slices."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

from sqlglot import exp

from pipetree_assets.config.model import AUDIT_COLUMNS, Strategy, Table
from pipetree_assets.graph.dependencies import Graph
from pipetree_assets.graph.logic_files import Logic
from pipetree_assets.graph.slicing.cuts import Slicing
from pipetree_assets.graph.slicing.query import columns_read, relation_of
from pipetree_assets.graph.slicing.relations import Constant, Need, Pair, Parent, Proof, QueryPart, Unprovable
from pipetree_assets.graph.slicing.values import column
from pipetree_assets.graph.sql import quote
from pipetree_assets.graph.sql_code.statement import split

# Delta's JSON form of each parent's columns. A parent that is not built yet is left out.
Schemas = Mapping[str, Mapping[str, Any]]

_MOST_COLUMNS_TRIED = 64
# Where no business key tells a parent's rows apart, so many of its columns together do it well enough.
_WIDEST_KEY = 4


def slicing_of(graph: Graph, table: Table, schemas: Schemas) -> Slicing:
    """Finds the best key for a table whose SQL reads nothing but the pipeline's tables."""
    best, logic = _attempt(graph, table, schemas, _Search.best), graph.logic[table.fqn]
    statements = [statement for text in logic.texts for statement, _ in split(text)]
    names = {fqn: [field["name"].lower() for field in _seen(logic, schema)] for fqn, schema in schemas.items()}
    return replace(best, columns={fqn: columns_read(statements, found) for fqn, found in names.items()})


def slicing_by(graph: Graph, table: Table, schemas: Schemas, name: str) -> Slicing:
    """Returns what the result's rows for one value of this column need of the pipeline's tables."""
    return _attempt(graph, table, schemas, lambda search: search.by((name,)))


def _attempt(graph: Graph, table: Table, schemas: Schemas, find: Callable[["_Search"], Slicing]) -> Slicing:
    logic = graph.logic[table.fqn]

    @cache
    def relation(text: str) -> QueryPart:
        return relation_of([statement for statement, _ in split(text)], parent)

    def parent(node: exp.Table) -> QueryPart:
        if (fqn := graph.resolve(".".join(quote(part.name) for part in node.parts))) is None:
            return Constant()
        if fqn in logic.views:
            return relation(logic.views[fqn])
        fields = _seen(logic, schemas[fqn]) if fqn in schemas else None
        return Parent(fqn, {field["name"]: _can_be_key(field["type"]) for field in fields} if fields else None)

    try:
        return find(_Search(graph, table, relation(logic.text)))
    except Unprovable as construct:
        return Slicing(obstacle=str(construct))
    except RecursionError:
        return Slicing(obstacle="a query that is nested too deeply")


def _seen(logic: Logic, schema: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    return [field for field in schema["fields"] if field["name"] not in logic.hidden]


def _can_be_key(kind: Any) -> bool:
    """The engines disagree on when two floats are equal."""
    return isinstance(kind, str) and kind not in ("float", "double")


class _Search:
    def __init__(self, graph: Graph, table: Table, query: QueryPart) -> None:
        self._graph, self._table, self._query = graph, table, query
        self._own_key = tuple(name.lower() for name in table.business_key)
        self.by = cache(self._prove)

    def best(self) -> Slicing:
        found = [self.by(key) for key in dict.fromkeys(self._keys()) if key]
        if not found:
            return Slicing(obstacle="`*` of parents whose columns are not known before their first run")
        best = min(found, key=self._cost)
        if len(best.whole) < len({cut.table for cut in best.cuts} | best.whole.keys()):
            return best
        return Slicing(obstacle=next(iter(best.whole.values()), "a query that reads no table"))

    def _keys(self) -> Iterator[tuple[str, ...]]:
        """All rows of one business key must be in one slice, since a merge chooses among them."""
        yield self._own_key
        if self._table.strategy is not Strategy.REPLACE:
            yield from ((name,) for name in self._own_key)
            return
        names = list(self._query.names)
        if self._query.is_open:
            names += [name for fqn in self._graph.logic[self._table.fqn].tables for name in self._key_of(fqn)]
        names = [name for name in names if name not in AUDIT_COLUMNS and not self._table.declared(name).drop]
        singles = [self.by((name,)) for name in names[:_MOST_COLUMNS_TRIED]]
        yield from (single.key for single in singles)
        fewest = min((len(single.whole) for single in singles), default=0)
        by_parent: dict[str, dict[str, str]] = {}
        for single in (single for single in singles if len(single.whole) == fewest):
            for cut in (cut for cut in single.cuts if cut.anchor is None):
                by_parent.setdefault(cut.table, {}).setdefault(cut.values[0].lower(), single.key[0])
        for fqn, outputs in by_parent.items():
            key = [quote(name) for name in self._key_of(fqn)]
            # Files are skipped by plain columns only, so those come first.
            plain_first = sorted(outputs, key=lambda value: not value.startswith("`"))[:_WIDEST_KEY]
            yield tuple(outputs[value] for value in (key if key and outputs.keys() >= {*key} else plain_first))

    def _prove(self, key: tuple[str, ...]) -> Slicing:
        proof = Proof()
        self._query.narrow(Need([Pair(column(name), name) for name in key]), proof)
        return Slicing(key, tuple(dict.fromkeys(proof.cuts)), proof.whole, proof.has_unknown_types)

    def _cost(self, slicing: Slicing) -> tuple[int, ...]:
        """The best key has few parents read whole, few ways into each, and then the narrowest slices."""
        cuts = [cut for cut in slicing.cuts if cut.table not in slicing.whole]
        by_their_key = sum(
            bool(key := self._key_of(cut.table)) and {*map(quote, key)} <= {value.lower() for value in cut.values}
            for cut in cuts
        )
        return len(slicing.whole), len(cuts), slicing.key != self._own_key, -by_their_key, -len(slicing.key)

    def _key_of(self, fqn: str) -> list[str]:
        return [name.lower() for name in self._graph.pipeline.tables[fqn].business_key]
