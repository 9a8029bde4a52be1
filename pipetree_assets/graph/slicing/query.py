"""Turns a SQL file into relations. Whatever is not known here makes the whole query unprovable."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from sqlglot import exp

from pipetree_assets.config.model import AUDIT_COLUMNS
from pipetree_assets.graph.slicing.relations import Constant, Limited, QueryPart, Stacked, Unprovable
from pipetree_assets.graph.slicing.select import Select
from pipetree_assets.graph.sql_code.statement import Statement

_ORDERING = {"order", "sort", "cluster", "distribute", "limit", "offset", "with_", "alias"}
_SELECT = {"expressions", "from_", "joins", "laterals", "where", "group", "having", "qualify", "windows", "distinct"}
_KNOWN_PARTS: dict[type[exp.Expr], set[str]] = {
    exp.Select: _ORDERING | _SELECT | {"hint"},
    exp.Subquery: _ORDERING | {"this"},
    exp.Table: {"this", "db", "catalog", "alias"},
    exp.Values: {"expressions", "alias"},
    **{kind: _ORDERING | {"this", "expression", "distinct"} for kind in (exp.Union, exp.Except, exp.Intersect)},
}
_CONSTRUCTS = {"pivots": "PIVOT or UNPIVOT", "joins": "a join in parentheses"}


@dataclass(frozen=True)
class _Names:
    parent: Callable[[exp.Table], QueryPart]
    # CTEs and temporary views.
    defined: Mapping[str, Callable[[], QueryPart]] = field(default_factory=dict)

    def with_(self, name: str, query: exp.Expr, columns: Sequence[str]) -> "_Names":
        relation = cache(lambda: _renamed(self.relation(query), columns))
        return replace(self, defined={**self.defined, name.lower(): relation})

    def relation(self, node: exp.Expr) -> QueryPart:
        if (known := _KNOWN_PARTS.get(type(node))) is None:
            raise Unprovable(node.key.upper())
        for part in (key for key, value in node.args.items() if value and key not in known):
            raise Unprovable(_CONSTRUCTS.get(part, part.upper().replace("_", " ")))
        names = self
        if clause := node.args.get("with_"):
            if clause.recursive:
                raise Unprovable("a recursive CTE")
            for cte in clause.expressions:
                names = names.with_(cte.alias, cte.this, cte.alias_column_names)
        found = _renamed(names._bare(node), node.alias_column_names)
        return Limited(found) if node.args.get("limit") or node.args.get("offset") else found

    def _bare(self, node: exp.Expr) -> QueryPart:
        match node:
            case exp.Select():
                return Select(node, self.relation)
            case exp.Subquery():
                return self.relation(node.this)
            case exp.SetOperation():
                return Stacked([self.relation(node.this), self.relation(node.expression)])
            case exp.Table() if isinstance(node.this, exp.Identifier):
                defined = None if node.db else self.defined.get(node.name.lower())
                return defined() if defined else self.parent(node)
        if node.find(exp.Query):
            raise Unprovable("a subquery in VALUES or in a table function")
        return Constant()


def relation_of(statements: Sequence[Statement], parent: Callable[[exp.Table], QueryPart]) -> QueryPart:
    """Returns the last statement as a query part. The statements before it make temporary views."""
    names, views = _Names(parent), [statement.created_view for statement in statements[:-1]]
    for statement, view in zip(statements, [*views, None], strict=True):
        if (tree := statement.tree) is None or "|>" in statement.words or "collate" in statement.words:
            raise Unprovable("COLLATE, or syntax that is new to the parser")
        if statement is statements[-1]:
            break
        if view is None or views.count(view) > 1:
            raise Unprovable("a temporary view that is dropped or defined twice, or a second query")
        names = names.with_(view, tree.expression, [name.name for name in tree.this.expressions])
    return names.relation(statements[-1].tree or exp.Select())


def columns_read(statements: Sequence[Statement], names: Sequence[str]) -> frozenset[str]:
    """Returns those of a parent's columns that may have an effect on the result."""
    nodes = [node for statement in statements if statement.tree for node in statement.tree.walk()]
    # The tree lacks some arguments of some functions.
    written = {token.text.lower() for statement in statements for token in statement.tokens}
    stars = [node for node in nodes if isinstance(node, exp.Star) and not isinstance(node.parent, exp.Count)]
    stars = [star for star in stars if not ((select := _select_of(star)) and isinstance(select.parent, exp.Exists))]
    by_place = any(isinstance(node, exp.TableAlias) and node.columns and not _is_made_up(node) for node in nodes)
    # An audit column that `*` only hands on is left out of the batch.
    uses_all = any(isinstance(node, exp.SetOperation | exp.Distinct | exp.Schema) for node in nodes)
    uses_all = uses_all or not all(map(_is_only_handed_on, stars))
    if by_place or (stars and uses_all):
        return frozenset(names)
    return frozenset(name for name in names if name in written or (stars and name not in AUDIT_COLUMNS))


def _is_made_up(alias: exp.TableAlias) -> bool:
    return isinstance(alias.parent, exp.Lateral | exp.Values)


def _select_of(star: exp.Star) -> exp.Select | None:
    """Returns None for a star that is a function's argument."""
    item = star.parent if isinstance(star.parent, exp.Column) else star
    return item.parent if isinstance(item.parent, exp.Select) else None


def _is_only_handed_on(star: exp.Star) -> bool:
    if not (select := _select_of(star)) or select.args.get("group") or select.args.get("order"):
        return False
    return not select.find_ancestor(exp.Condition)


def _renamed(relation: QueryPart, names: Sequence[str]) -> QueryPart:
    return Stacked([relation], [name.lower() for name in names]) if names else relation
