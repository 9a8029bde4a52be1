"""Follows columns through SQL, from the parents to the result. Imports sqlglot.

It needs no schema: a caller may name only the parents' columns that it cares about. With `email` of `client` named,

    with c as (select * from client) select id, lower(email) as contact from c

gives `contact` the origin (client, email), and `id` none. Where a column's way is not certain, as through PIVOT, its
origin goes into the relation's `mixed`.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from sqlglot import exp

from pipetree_assets.graph.sql import quote
from pipetree_assets.graph.sql_code.statement import split

# Pairs of a table's full name and one of its columns.
Origins = frozenset[tuple[str, str]]
_NONE: Origins = frozenset()
# For `CopyTracer`: an origin of every column that is more than a copy of its other origins.
COMPUTED = ("", "")
# For `CopyTracer`: an origin of every copy that has passed through the SQL function, and what that does to a text.
NORMALIZERS: Mapping[tuple[str, str], Callable[[str], str]] = {
    ("", "LOWER"): str.lower,
    ("", "UPPER"): str.upper,
    ("", "TRIM"): lambda text: text.strip(" "),
}
_NORMALIZING = (exp.Lower, exp.Upper, exp.Trim)
_KEEP_VALUES = (exp.Alias, exp.Paren, exp.Cast, *_NORMALIZING)
_MATCHES = (exp.EQ, exp.NullSafeEQ, exp.In)


class Untraceable(Exception):
    """The SQL does not parse."""


@dataclass(frozen=True)
class Traced:
    # In order. A column that the SQL gives no name has the empty one.
    columns: Sequence[tuple[str, Origins]] = ()
    # Whether it may have other columns, so that the places of these are not known.
    is_open: bool = True
    # What may be in any of its columns.
    mixed: Origins = _NONE

    @staticmethod
    def of_table(fqn: str, names: Iterable[str], *, is_open: bool) -> "Traced":
        return Traced([(name, frozenset([(fqn, name)])) for name in names], is_open)

    @property
    def everything(self) -> Origins:
        return self.mixed.union(*(origins for _, origins in self.columns))

    def named(self, name: str) -> Origins | None:
        found = [origins for known, origins in self.columns if known.lower() == name.lower()]
        return _NONE.union(*found) if found else None

    def beside(self, other: "Traced") -> "Traced":
        return Traced([*self.columns, *other.columns], self.is_open or other.is_open, self.mixed | other.mixed)

    def without(self, names: Iterable[str]) -> "Traced":
        left_out = {name.lower() for name in names}
        return replace(self, columns=[column for column in self.columns if column[0].lower() not in left_out])

    def blurred(self) -> "Traced":
        return Traced(self.columns, True, self.everything)

    def renamed(self, names: Sequence[str]) -> "Traced":
        if not names:
            return self
        if self.is_open or len(names) != len(self.columns):
            return Traced([(name, _NONE) for name in names], False, self.everything)
        return replace(self, columns=[(name, origins) for name, (_, origins) in zip(names, self.columns, strict=True)])


@dataclass(frozen=True)
class _Scope:
    # CTEs and temporary views, by lower-case name.
    defined: Mapping[str, Traced] = field(default_factory=dict)
    # For each SELECT around a place, innermost first: its sources with their aliases.
    levels: Sequence[Sequence[tuple[str, Traced]]] = ()


class Tracer:
    def __init__(
        self,
        resolve: Callable[[str], str | None],
        tables: Mapping[str, Traced],
        views: Mapping[str, str],
        *,
        tells_readings_apart: bool = False,
    ) -> None:
        """`views` has the SQL of each view, after those that it reads."""
        self._resolve, self._tables, self._views = resolve, dict(tables), views
        # The origins of all that the SQL names, and of what it matches with `=`, IN or USING.
        self.used: set[tuple[str, str]] = set()
        self.matched: set[tuple[str, str]] = set()
        # With `tells_readings_apart`, each place that reads a table has a name of its own in origins.
        self.readings = defaultdict[str, list[str]](list)
        self._apart = {*tables} if tells_readings_apart else set()

    def result_of(self, text: str) -> Traced:
        try:
            for fqn, query in self._views.items():
                self._tables[fqn] = self._file(query)
            return self._file(text)
        except (ValueError, RecursionError):
            raise Untraceable from None

    def _file(self, text: str) -> Traced:
        views: dict[str, Traced] = {}
        result = Traced()
        for statement, _ in split(text):
            if statement.dropped_view:
                views.pop(statement.dropped_view, None)
            elif (tree := statement.tree) is None:
                raise Untraceable
            elif statement.created_view:
                rows = self._relation(tree.expression, _Scope(views)) if tree.expression else Traced()
                views[statement.created_view] = rows.renamed([name.name for name in tree.this.expressions])
            else:
                result = self._relation(tree, _Scope(views))
        return result

    def _relation(self, node: exp.Expr, scope: _Scope) -> Traced:
        clause = node.args.get("with_")
        if (clause and clause.recursive) or node.args.get("pivots") or node.find(exp.QueryTransform):
            return self._opaque(node, scope)
        for cte in clause.expressions if clause else ():
            rows = self._relation(cte.this, scope).renamed(cte.alias_column_names)
            scope = replace(scope, defined={**scope.defined, cte.alias.lower(): rows})
        match node:
            case exp.Select():
                return self._select(node, scope)
            case exp.SetOperation():
                return self._stacked(node, self._relation(node.this, scope), self._relation(node.expression, scope))
            case _ if node.args.get("joins") or node.args.get("laterals"):
                return self._opaque(node, scope)
            case exp.Subquery() | exp.Lateral() if isinstance(node.this, exp.Query | exp.Table | exp.Values):
                return self._relation(node.this, scope).renamed(node.alias_column_names)
            case exp.Table(this=exp.Identifier()):
                return self._table(node, scope).renamed(node.alias_column_names)
        # VALUES, a lateral view or a table function makes each of its columns of all its arguments.
        origins = _NONE.union(*(self._origins(part, scope) for part in node.iter_expressions()))
        names = node.alias_column_names
        return Traced([(name, origins) for name in names or [""]], not names)

    def _table(self, node: exp.Table, scope: _Scope) -> Traced:
        if not node.db and node.name.lower() in scope.defined:
            return scope.defined[node.name.lower()]
        fqn = self._resolve(".".join(quote(part.name) for part in node.parts)) or ""
        if fqn not in self._apart:
            return self._tables.get(fqn, Traced())
        self.readings[fqn].append(reading := f"{fqn} {len(self.readings[fqn])}")
        return Traced.of_table(reading, [name for name, _ in self._tables[fqn].columns], is_open=True)

    def _opaque(self, node: exp.Expr, scope: _Scope) -> Traced:
        rows = Traced()
        for table in node.find_all(exp.Table):
            rows = rows.beside(self._table(table, scope))
        for name in node.find_all(exp.Identifier):
            self._note(rows.named(name.name) or _NONE, is_match=True)
        return rows.blurred()

    @staticmethod
    def _stacked(node: exp.SetOperation, left: Traced, right: Traced) -> Traced:
        # The right side of EXCEPT only filters.
        if isinstance(node, exp.Except):
            return left
        if left.is_open or right.is_open or len(left.columns) != len(right.columns) or node.args.get("by_name"):
            return left.beside(right).blurred()
        pairs = zip(left.columns, right.columns, strict=True)
        return Traced([(name, ours | theirs) for (name, ours), (_, theirs) in pairs], False, left.mixed | right.mixed)

    def _select(self, node: exp.Select, outer: _Scope) -> Traced:
        sources: list[tuple[str, Traced]] = []
        scope, star = replace(outer, levels=[sources, *outer.levels]), Traced(is_open=False)
        joins = node.args.get("joins") or []
        for clause in filter(None, [node.args.get("from_"), *joins, *(node.args.get("laterals") or [])]):
            source = clause if isinstance(clause, exp.Lateral) else clause.this
            rows = self._relation(source, scope if isinstance(source, exp.Lateral | exp.UDTF | exp.Table) else outer)
            sources.append((source.alias_or_name.lower(), rows))
            star = self._joined(star, rows, clause) if isinstance(clause, exp.Join) else star.beside(rows)
        result = Traced(is_open=False)
        # An item may use the alias of an earlier one, where no source has that name.
        aliases: list[tuple[str, Traced]] = []
        scope = replace(outer, levels=[sources, aliases, *outer.levels])
        for item in node.expressions:
            result = result.beside(self._star(item, star, scope) if item.is_star else self._item(item, scope))
            aliases[:] = [("", Traced(result.columns, False))]
        for key, value in node.args.items():
            for part in () if key in ("expressions", "from_", "with_", "laterals") else _as_list(value):
                for condition in _as_list(part.args.get("on") if key == "joins" else part):
                    self._origins(condition, scope)
        return result

    def _joined(self, left: Traced, right: Traced, join: exp.Join) -> Traced:
        shared = [name.name for name in join.args.get("using") or []]
        if join.method:
            shared = [name for name, _ in left.columns if right.named(name) is not None]
        both = left.beside(right)
        keys = [(name, both.named(name) or _NONE) for name in shared]
        for _, origins in keys:
            self._note(origins, is_match=True)
        return left if join.kind in ("SEMI", "ANTI") else Traced(keys, False).beside(both.without(shared))

    def _star(self, item: exp.Expr, of_sources: Traced, scope: _Scope) -> Traced:
        star, rows = item.find(exp.Star) or item, of_sources
        if not isinstance(item, exp.Star):
            own = [rows for alias, rows in scope.levels[0] if alias == item.text("table").lower()]
            # Otherwise these are the fields of a struct.
            rows = own[0] if own else Traced([("", self._origins(item, scope))])
        if any(value for key, value in star.args.items() if key != "except_"):
            return rows.blurred()
        return rows.without(name.name for name in star.args.get("except_") or [] if not name.args.get("table"))

    def _item(self, item: exp.Expr, scope: _Scope) -> Traced:
        origins = self._origins(item, scope)
        if isinstance(item, exp.Aliases):
            return Traced([(name.name, origins) for name in item.aliases], False)
        is_named = isinstance(item, exp.Alias | exp.Column | exp.Dot)
        # A generator without names may give any number of columns.
        is_open = isinstance(item, exp.UDTF | exp.Explode | exp.Inline | exp.Anonymous)
        return Traced([(item.output_name if is_named else "", origins)], is_open)

    def _origins(self, expression: exp.Expr, scope: _Scope) -> Origins:
        found = set[tuple[str, str]]()
        for node in expression.walk(prune=lambda node: isinstance(node, exp.Query | exp.Column)):
            if isinstance(node, exp.Query):
                rows = self._relation(node, scope)
                self._note(rows.everything, is_match=True) if isinstance(node.parent, _MATCHES) else None
                found |= _NONE if isinstance(node.parent, exp.Exists) else rows.everything
            elif isinstance(node, exp.Column):
                found |= self._column(node, scope)
            elif isinstance(node, exp.Star) and not isinstance(node.parent, exp.Count):
                found.update(*(rows.everything for level in scope.levels[:1] for _, rows in level))
        return frozenset(found)

    def _column(self, column: exp.Column, scope: _Scope) -> Origins:
        """In `a.b.c`, either of `a` and `b` may be a source's alias. If neither is, `a` is a struct."""
        parts, unsure = [part.name.lower() for part in column.parts], _NONE
        qualified = (
            ([rows], parts[place + 1])
            for level in scope.levels
            for alias, rows in level
            for place in range(len(parts) - 1)
            if alias == parts[place]
        )
        bare = [([rows for _, rows in level], parts[0]) for level in scope.levels]
        for sources, name in [own] if (own := next(qualified, None)) else bare:
            if name == "*":
                return sources[0].everything
            unsure = unsure.union(*(rows.mixed for rows in sources))
            if known := [origins for rows in sources if (origins := rows.named(name)) is not None]:
                self._note(_NONE.union(*known), is_match=_is_matched(column))
                return unsure.union(*known)
            # The engine names those that the SQL has not.
            unsure = unsure.union(*(rows.named("") or _NONE for rows in sources))
        return unsure

    def _note(self, origins: Origins, *, is_match: bool) -> None:
        self.used |= origins
        self.matched |= origins if is_match else _NONE


class CopyTracer(Tracer):
    """Also tells the columns that pass their origins' values on from those that are computed from them."""

    def _origins(self, expression: exp.Expr, scope: _Scope) -> Origins:
        found = super()._origins(expression, scope)
        if not _is_copy(expression):
            return found | {COMPUTED}
        return found | {("", call.sql_name()) for call in expression.find_all(*_NORMALIZING)}


class UnchangedTracer(Tracer):
    """Adds `COMPUTED` to the origins of each column that is more than a known column under some name."""

    def _origins(self, expression: exp.Expr, scope: _Scope) -> Origins:
        found = super()._origins(expression, scope)
        return found if found and isinstance(expression.unalias(), exp.Column) else found | {COMPUTED}


def _is_copy(value: exp.Expr) -> bool:
    if isinstance(value, exp.Coalesce):
        return all(_is_copy(part) or part.is_number or part.is_string for part in [value.this, *value.expressions])
    return _is_copy(value.this) if isinstance(value, _KEEP_VALUES) else isinstance(value, exp.Column | exp.Null)


def _is_matched(column: exp.Column) -> bool:
    return isinstance(column.find_ancestor(*_MATCHES, exp.Select), _MATCHES)


def _as_list(value: object) -> list[exp.Expr]:
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, exp.Expr)]
