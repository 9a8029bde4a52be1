"""Subqueries inside expressions: EXISTS, IN and those that give one value.

Sail turns each into a join, and loses on the way what Spark does with NULLs and with empty groups.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from pyspark.sql.types import StructType
from sqlglot import exp

from pipetree_assets.config.sqlglot_private import function
from pipetree_assets.engine.dialect.datatypes import BOOLEAN
from pipetree_assets.engine.dialect.rules.aggregates import AGGREGATES
from pipetree_assets.engine.dialect.rules.branches import comparable
from pipetree_assets.engine.dialect.scopes import Namespace, Relation, UnreadableError, verbatim
from pipetree_assets.engine.dialect.syntax import parse_projection
from pipetree_assets.engine.dialect.terms import Sail, Term, compose

_CLAUSES = {
    "expressions": "the select list",
    "where": "WHERE",
    "joins": "a join",
    "group": "GROUP BY",
    "having": "HAVING",
    "qualify": "QUALIFY",
    "order": "ORDER BY",
    "limit": "LIMIT",
    "offset": "OFFSET",
    "distinct": "DISTINCT",
    "laterals": "LATERAL VIEW",
    "with_": "WITH",
}
_NOT_IN_WHERE = (exp.Window, exp.Star, exp.Query, exp.Lambda, exp.Aliases)


@dataclass(frozen=True)
class SubqueryReader:
    sail: Sail
    scope: Namespace
    read: Callable[[exp.Expr], Term]
    read_query: Callable[..., Relation]

    def exists(self, node: exp.Exists) -> Term:
        query = node.this.unnest()
        if not _is_one_total(query):
            return verbatim(f"EXISTS ({self._query('EXISTS', node, query)[0].text})", BOOLEAN, label="exists()")
        # A total has a row even where nothing matches, unless HAVING drops it.
        having = query.args.pop("having", None)
        if having is None:
            self.read_query(query, self.scope)
            return verbatim("true", BOOLEAN, label="exists()", rewritten=True)
        query.set("expressions", [function("if", parse_projection("count(*) >= 0"), having.this, exp.false())])
        total = self._query("scalar", node, query, as_scalar=True)[0]
        return verbatim(f"coalesce(({total.text}), false)", BOOLEAN, label="exists()", rewritten=True)

    def scalar(self, node: exp.Expr) -> Term:
        relation = self._query("scalar", node, node.unnest(), as_scalar=True)[0]
        return verbatim(f"({relation.text})", lambda: relation.outputs[0].term.type, label="scalarsubquery()")

    def membership(self, node: exp.In) -> Term:
        """`value IN (query)`. Spark never makes it NULL: an unknown match fails both IN and NOT IN."""
        is_negated, query = _is_negated(node), node.args["query"].unnest()
        sought = list(node.this.expressions) if isinstance(node.this, exp.Tuple) else [node.this]
        if not (node.this.find(exp.Column) or isinstance(node.this, exp.Literal) or _is_conjunct(node)):
            self.sail.doubt("Spark gives NULL where a constant NULL is sought in a subquery")
        if search := self._as_search(sought, query, is_negated):
            # The caller still holds `node`, so the search only borrows its place in the tree.
            search.parent, search.arg_key = node.parent, node.arg_key
            return replace(self.exists(search), rewritten=True)
        is_plain = len(sought) == 1 and not is_negated and _is_conjunct(node)
        values = [self.read(part) for part in sought]
        relation, is_correlated = self._query("NOT IN" if is_negated else "IN", node, query)
        if len(values) != len(relation.outputs) or any(isinstance(value.type, StructType) for value in values):
            raise UnreadableError("IN with a struct, or with another number of columns")
        keys = [verbatim(f"_sought{n}", output.term.type) for n, output in enumerate(relation.outputs)]
        pairs = [comparable([value, key]) for value, key in zip(values, keys, strict=True)]
        values, matched = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
        names, text = ", ".join(map(self.sail.text, keys)), relation.text
        if matched != keys:
            text = f"SELECT {', '.join(map(self.sail.text, matched))} FROM ({text}) AS _keys({names})"
        text = text.replace("{", "{{").replace("}", "}}")
        if is_plain:
            return compose(f"{{0}} IN ({text})", values, typed=BOOLEAN, loose=True)
        rows = f"FROM ({text}) AS _keys({names})"
        tests = [f"_sought{n} = {{{n}}}" for n in range(len(values))]
        if is_negated and (is_correlated or len(values) > 1):
            tests = [f"coalesce({test}, true)" for test in tests]
        template = f"EXISTS (SELECT 1 {rows} WHERE {' AND '.join(tests)})"
        if is_negated and not is_correlated and len(values) == 1:
            # Unknown matches are tested apart, so that Sail can hash the others instead of trying each pair of rows.
            unknown = f"(SELECT CASE WHEN count(*) > count(_sought0) THEN 2 WHEN count(*) > 0 THEN 1 ELSE 0 END {rows})"
            template = f"({template} OR {unknown} > if(isnull({{0}}), 0, 1))"
        return compose(template, values, typed=BOOLEAN, rewritten=True)

    def _as_search(self, sought: list[exp.Expr], query: exp.Expr, is_negated: bool) -> exp.Exists | None:
        """`a.k IN (SELECT b.k FROM b WHERE b.n < a.n)` as `EXISTS (SELECT 1 FROM b WHERE b.n < a.n AND b.k = a.k)`.

        Only for a plain correlated query, where Sail would lose `b.n` if the query were nested one level deeper.
        """
        is_plain = _clauses(query) - {"joins"} == {"expressions", "from_", "where"}
        if not isinstance(query, exp.Select) or not is_plain or len(sought) != len(query.expressions):
            return None
        inner = {source.alias_or_name.lower() for source in query.find_all(exp.Table, exp.Subquery, exp.Values)}
        if all(column.table.lower() in inner | {""} for column in query.args["where"].find_all(exp.Column)):
            return None
        sought = [exp.paren(part) for part in sought]
        for part in (*sought, *query.expressions):
            if any(_is_aggregate(node) or isinstance(node, _NOT_IN_WHERE) for node in part.walk()):
                return None
        for column in (column for part in sought for column in part.find_all(exp.Column)):
            found = self.scope.matches(column.table or None, column.name)
            if len(found) != 1 or column.db or found[0].table is None or found[0].table.lower() in inner:
                return None
            column.set("table", exp.to_identifier(found[0].table, quoted=True))
        tests = [exp.paren(item.unalias()).eq(part) for item, part in zip(query.expressions, sought, strict=True)]
        search = query.select("1", append=False)
        return exp.Exists(this=search.where(*(function("coalesce", t, exp.true()) if is_negated else t for t in tests)))

    def _query(self, kind: str, node: exp.Expr, query: exp.Expr, **options: bool) -> tuple[Relation, bool]:
        """The rewritten query, and whether it is correlated."""
        place, features = _place(node), list(_features(query))
        references: list[str] = []
        relation = self.read_query(query, replace(self.scope, references=references), **options)
        subject = f"{'a correlated' if references else 'an uncorrelated'} {kind} subquery"
        self.sail.use(f"{subject} in {place}", *(f"{subject} that refers out {how}" for how in references))
        self.sail.use(*(f"{subject} with {feature}" for feature in features if references))
        return relation, bool(references)


def correlation(column: exp.Expr, levels: int) -> str:
    """How a subquery uses this column of a query that lies that many levels further out."""
    if levels > 1:
        return "from a nested query"
    test = column
    while test.parent and not isinstance(test.parent, exp.Select) and not _is_conjunct(test):
        test = test.parent
    if not _is_conjunct(test):
        return f"in {_CLAUSES.get(test.arg_key or '', 'FROM')}"
    test = test.unnest()
    is_plain = isinstance(test, exp.EQ) and all(
        isinstance(side.unnest(), exp.Column) for side in (test.left, test.right)
    )
    return "by equal columns" if is_plain else "by another condition"


def _is_conjunct(node: exp.Expr) -> bool:
    parent = node.parent
    while isinstance(parent, exp.And | exp.Paren):
        parent = parent.parent
    return isinstance(parent, exp.Where) and isinstance(parent.parent, exp.Select)


def _is_negated(node: exp.Expr) -> bool:
    """Spark moves each NOT inwards through AND and OR."""
    negated, parent = False, node.parent
    while isinstance(parent, exp.Connector | exp.Paren | exp.Not):
        negated, parent = negated ^ isinstance(parent, exp.Not), parent.parent
    return negated


def _place(node: exp.Expr) -> str:
    while node.parent and not isinstance(node.parent, exp.Select):
        node = node.parent
        if _is_aggregate(node) or isinstance(node, exp.Window):
            return "an aggregate or a window"
    return _CLAUSES.get(node.arg_key or "", "an expression")


def _is_aggregate(node: exp.Expr) -> bool:
    return isinstance(node, exp.Anonymous) and node.name.lower() in AGGREGATES


def _own_nodes(select: exp.Expr) -> Iterator[exp.Expr]:
    """The nodes of the select list, but for those inside subqueries."""
    return (node for item in select.expressions for node in item.walk(prune=lambda node: isinstance(node, exp.Query)))


def _has_aggregate(select: exp.Expr) -> bool:
    return any(
        _is_aggregate(node) and node.find_ancestor(exp.Window, exp.Select) is select for node in _own_nodes(select)
    )


def _clauses(query: exp.Expr) -> set[str]:
    return {name for name, part in query.args.items() if part}


def _is_one_total(query: exp.Expr) -> bool:
    is_plain = isinstance(query, exp.Select) and _clauses(query) <= {"expressions", "from_", "joins", "where", "having"}
    return is_plain and ("having" in _clauses(query) or _has_aggregate(query))


def _features(query: exp.Expr) -> Iterator[str]:
    """What a subquery has beyond SELECT, FROM and WHERE."""
    if not isinstance(query, exp.Select):
        yield query.key.upper()
        return
    yield from (
        words for name, words in _CLAUSES.items() if query.args.get(name) and name not in ("expressions", "where")
    )
    if _has_aggregate(query):
        yield "an aggregate"
    if any(isinstance(node, exp.Window) for node in _own_nodes(query)):
        yield "a window"
