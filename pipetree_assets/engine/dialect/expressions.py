"""Reads a SQL expression into a rewritten term. The syntax tree is used up on the way."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from pyspark.sql.types import DecimalType
from sqlglot import exp

from pipetree_assets.config.sqlglot_private import function
from pipetree_assets.engine.dialect import datatypes as types
from pipetree_assets.engine.dialect.calls import rewrite
from pipetree_assets.engine.dialect.datatypes import BOOLEAN, family
from pipetree_assets.engine.dialect.failures import unsupported
from pipetree_assets.engine.dialect.names_and_literals import NameReader, member, read_literal
from pipetree_assets.engine.dialect.proven import key_uses
from pipetree_assets.engine.dialect.rules.aggregates import AGGREGATES, MOVING
from pipetree_assets.engine.dialect.rules.branches import comparable
from pipetree_assets.engine.dialect.rules.dates import SECONDS, TAKES_UNIT
from pipetree_assets.engine.dialect.rules.nested import lambda_term, lambda_types
from pipetree_assets.engine.dialect.scopes import Namespace, Relation, UnreadableError, verbatim
from pipetree_assets.engine.dialect.subqueries import SubqueryReader, correlation
from pipetree_assets.engine.dialect.syntax import as_call, written
from pipetree_assets.engine.dialect.terms import Call, Kind, Sail, Term, canonical, compose, sql_text
from pipetree_assets.engine.sql_text import quote, type_name

_MODIFIERS: dict[type[exp.Expr], str] = {
    exp.Window: "OVER",
    exp.Filter: "FILTER",
    exp.IgnoreNulls: "IGNORE NULLS",
    exp.RespectNulls: "RESPECT NULLS",
    exp.WithinGroup: "WITHIN GROUP",
    exp.Escape: "ESCAPE",
}
_OPERATORS = (exp.Binary, exp.Unary, exp.Predicate)
_GAP = re.compile("\0([0-9]+)\0")


def cut_out(node: exp.Expr, parts: Sequence[exp.Expr]) -> Callable[[list[str]], str]:
    """Takes the parts out of the node, and gives what writes the node with other texts in their places."""
    for n, part in enumerate(parts):
        part.replace(exp.Var(this=f"\0{n}\0"))
    text = written(node)
    return lambda texts: _GAP.sub(lambda gap: texts[int(gap[1])], text)


@dataclass(frozen=True)
class ExpressionReader:
    sail: Sail
    scope: Namespace
    subquery: Callable[..., Relation]

    def within(self, **changes: object) -> "ExpressionReader":
        return replace(self, scope=replace(self.scope, **changes))  # type: ignore[arg-type]

    def text(self, node: exp.Expr) -> str:
        return self.sail.text(self.read(node))

    def read(self, node: exp.Expr) -> Term:
        match node:
            case (
                exp.Literal() | exp.RawString() | exp.Boolean() | exp.Null() | exp.Neg(this=exp.Literal(is_number=True))
            ):
                return read_literal(node)
            case exp.Paren():
                inner = self.read(node.this)
                return replace(inner, form=lambda texts: f"({texts[0]})", args=[inner], loose=False)
            case exp.Star() | exp.Column(this=exp.Star()):
                return verbatim(written(node), label="1")
            case exp.Column() | exp.Identifier():
                return self._name(node, [part.name for part in getattr(node, "parts", [node])])
            case exp.Dot(this=exp.Identifier(), expression=exp.Identifier()):
                return self._name(node, [node.this.name, node.expression.name])
            case exp.Dot(expression=exp.Identifier()):
                return member(self.read(node.this), node.expression.name)
            case exp.Subquery() | exp.Select() | exp.SetOperation():
                return self._subqueries.scalar(node)
            case exp.Exists():
                return self._subqueries.exists(node)
            case exp.In() if node.args.get("query"):
                return self._subqueries.membership(node)
            case exp.Like(expression=exp.Any() | exp.All()) | exp.ILike(expression=exp.Any() | exp.All()):
                return self._like_many(node)
            case exp.Cast(this=exp.Literal(is_number=True), to=exp.DataType(this=exp.DType.DOUBLE)):
                return verbatim(f"{node.name}D", types.DOUBLE, label=str(float(node.name)), value=float(node.name))
            case exp.Cast(this=exp.Literal(is_int=True)) if _has_suffix(node.this) and not node.is_type(
                "decimal", "float"
            ):
                value = int(node.name)
                return replace(self._call(node), value=value)
            case exp.Interval() | exp.CurrentDate() | exp.CurrentTimestamp() | exp.CurrentUser() | exp.HexString():
                text = written(node)
                return verbatim(text, partial(self.sail.type_of, text), label=text, stand_in=text)
            case exp.Alias() | exp.IgnoreNulls() | exp.RespectNulls() if not _is_after_call(node):
                return self._wrapped(node)
            case exp.Placeholder(this=str(name)) if name != "?":
                return verbatim(f":{name}", lambda: self.sail.sql(f"SELECT :{name}").schema[0].dataType, label=name)
            case exp.DPipe():
                return self.read(function("concat", *node.flatten(unnest=False)))
            case exp.Concat():
                return self.read(function("concat", *node.expressions))
            case exp.Collate():
                raise unsupported("`COLLATE`")
        return self._call(node)

    @property
    def _subqueries(self) -> SubqueryReader:
        return SubqueryReader(self.sail, self.scope, self.read, self.subquery)

    def _name(self, node: exp.Expr, parts: list[str]) -> Term:
        return NameReader(self.sail, self.scope, partial(correlation, node)).read(parts, written(node))

    def _wrapped(self, node: exp.Expr) -> Term:
        inner, stand_in = self.read(node.this), None
        if isinstance(node, exp.Alias) and inner.type is not None:
            stand_in = f"CAST(NULL AS {type_name(inner.type)}) AS {quote(node.alias)}"
        return replace(inner, form=cut_out(node, [node.this]), args=[inner], loose=False, stand_in=stand_in)

    def _call(self, node: exp.Expr) -> Term:
        core, extras, layers = node, [], set()
        while type(core) in _MODIFIERS:
            layers.add(type(core))
            extras += self._modifier_parts(core)
            core = core.this
        name, operands = as_call(core) or (core.key, [])
        if not operands and not isinstance(core, exp.Anonymous):
            return self._other(node)
        traits = {"window"} if exp.Window in layers else {"aggregate"} if name in AGGREGATES else set()
        reader = self.within(preferred=frozenset()) if "aggregate" in traits else self
        args = reader._arguments(name, operands)
        rest = [canonical(reader.read(extra)) for extra in extras]
        to = self.data_type(core.to) if isinstance(core, exp.Cast) else None
        is_distinct = isinstance(core, exp.Anonymous) and core.find(exp.Distinct) in core.expressions
        is_moving = (frame := node.args.get("spec")) is not None and frame.text("start").upper() != "UNBOUNDED"
        if is_named := isinstance(core, exp.Anonymous):
            spelling = core.name
            core.set("this", f"\0{len(operands) + len(extras)}\0")
        write = cut_out(node, [*operands, *extras])

        def build(new_name: str, new_args: Sequence[Term]) -> Term:
            own = [spelling if new_name == name else new_name] if is_named else []
            loose = isinstance(node, _OPERATORS)
            term = compose(lambda texts: write([*texts, *own]), [*new_args, *rest], traits=traits, loose=loose)
            if "window" in traits:
                self.sail.note_window(sql_text(term))
            return term

        modifiers = sorted(_MODIFIERS[layer] for layer in layers) + ["DISTINCT"] * is_distinct + [MOVING] * is_moving
        self.sail.uses.append(key_uses(rest if exp.Window in layers else args if is_distinct else []))
        term = rewrite(Call(self.sail, name, args, build, to, modifiers))
        return replace(term, label=term.label.replace("(", "(DISTINCT ", 1)) if is_distinct else term

    def _arguments(self, name: str, operands: list[exp.Expr]) -> list[Term]:
        terms: list[Term] = []
        values: list[Term] = []
        for n, operand in enumerate(operands):
            if n == 0 and name in TAKES_UNIT and len(operands) == 3:
                terms.append(verbatim(unit := operand.name, label=unit, value=unit, stand_in=unit))
            elif isinstance(operand, exp.Lambda):
                names = [parameter.name for parameter in operand.expressions]
                kinds = lambda_types(name, values, is_last=n == 3)
                known = {own.lower(): verbatim(own, kind, label=own) for own, kind in zip(names, kinds, strict=False)}
                body = self.within(parameters=self.scope.parameters | known).read(operand.this)
                terms.append(lambda_term(cut_out(operand, [operand.this]), names, body))
            else:
                values.append(self.read(operand))
                terms.append(values[-1])
        return terms

    def _modifier_parts(self, node: exp.Expr) -> list[exp.Expr]:
        match node:
            case exp.Filter():
                return [node.expression.this]
            case exp.WithinGroup():
                return [key.this for key in node.expression.expressions]
            case exp.Window():
                keys = node.args["order"].expressions if node.args.get("order") else []
                if keys and (frame := node.args.get("spec")):
                    self._range_in_numbers(frame, keys[0])
                return [*(node.args.get("partition_by") or []), *(key.this for key in keys)]
        return []

    def _range_in_numbers(self, frame: exp.Expr, key: exp.Expr) -> None:
        """Sail misreads the bounds of a frame over dates or timestamps, so the key becomes days or microseconds."""
        intervals = list(frame.find_all(exp.Interval))
        for bound in intervals:
            length = re.fullmatch(r"interval\s+'?(\d+)'?\s+([a-z]+?)s?'?", bound.name.lower())
            if not length or length[2] not in SECONDS:
                raise unsupported(f"a window frame bounded by `{bound.name}`")
            bound.replace(exp.Literal.number(int(length[1]) * SECONDS[length[2]] * 10**6))
        if intervals:
            key.set("this", function("unix_micros", function("timestamp", key.this)))
            self.sail.rewritten = True
        elif frame.text("kind").upper() == "RANGE" and frame.find(exp.Literal):
            kind = self.read(key.this.copy()).type
            self.sail.use(f"a RANGE frame over {family(kind)}")
            if kind == types.DATE:
                key.set("this", function("unix_date", key.this))
                self.sail.rewritten = True

    def _other(self, node: exp.Expr) -> Term:
        """Syntax to which no rule applies, though one may to its parts."""
        if not isinstance(node, (*_OPERATORS, exp.Cube, exp.Rollup, exp.GroupingSets, exp.Tuple, exp.Kwarg)):
            raise UnreadableError(written(node))
        parts = [part for part in node.iter_expressions() if not isinstance(part, exp.Var)]
        terms = [self.read(part) for part in parts]
        if isinstance(node, exp.NullSafeNEQ):
            terms = comparable(terms)
        label = written(node)
        self.sail.use(f"the operator `{type(node).__name__}`")
        typed = BOOLEAN if isinstance(node, exp.Predicate) else lambda: terms[0].type if terms else None
        return compose(cut_out(node, parts), terms, typed=typed, label=label, loose=isinstance(node, _OPERATORS))

    def data_type(self, node: exp.DataType) -> Kind:
        name = written(node).lower()
        if digits := re.fullmatch(r"decimal\((\d+), (\d+)\)", name):
            return DecimalType(int(digits[1]), int(digits[2]))
        return types.BY_NAME.get(name) or self.sail.type_of(f"CAST(NULL AS {written(node)})")

    def _like_many(self, node: exp.Expr) -> Term:
        patterns = node.expression.this.unnest()
        tests = [
            type(node)(this=node.this.copy(), expression=pattern, negate=node.args.get("negate"))
            for pattern in (patterns.expressions if isinstance(patterns, exp.Tuple) else [patterns])
        ]
        joined = (exp.or_ if isinstance(node.expression, exp.Any) else exp.and_)(*tests)
        return replace(self.read(exp.paren(joined)), rewritten=True)


def _has_suffix(number: exp.Expr) -> bool:
    """sqlglot reads the literal `5L` as a cast, but leaves the number the place of the whole word."""
    return number.meta.get("end", 0) - number.meta.get("start", 0) >= len(number.name)


def _is_after_call(node: exp.Expr) -> bool:
    """`first(x) IGNORE NULLS`, as against `first(x IGNORE NULLS)`."""
    return not isinstance(node, exp.Alias) and not isinstance(node.parent, exp.Anonymous)
