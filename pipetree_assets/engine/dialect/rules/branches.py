"""Comparisons and conditionals, whose operands Spark first brings to one type."""

from pyspark.sql.types import DecimalType, StructType

from pipetree_assets.config.type_names import MAX_PRECISION
from pipetree_assets.engine.dialect import datatypes as types
from pipetree_assets.engine.dialect.datatypes import DIGITS, FLOATING, INT, MOMENTS
from pipetree_assets.engine.dialect.rules.casts import cast, field_of, sealed, unified
from pipetree_assets.engine.dialect.rules.registry import MANY, rule
from pipetree_assets.engine.dialect.terms import Call, Term, canonical, native, slots


def comparable(terms: list[Term]) -> list[Term]:
    """The operands of a comparison, cast where Sail would choose another type than Spark."""
    kind = types.common(term.type for term in terms)
    if kind is None or (isinstance(kind, DecimalType) and kind.precision < MAX_PRECISION):
        return terms

    has_float = any(term.type == types.FLOAT for term in terms)

    def is_safe(term: Term) -> bool:
        exact = term.type in DIGITS and not has_float
        return exact or term.type == types.NULL or (kind in MOMENTS and isinstance(term.value, str))

    return [term if is_safe(term) else canonical(cast(term, kind)) for term in terms]


@rule("= != < <= > >= <=>", 2)
@rule("between", 3)
@rule("in", 2, MANY)
def comparison(call: Call) -> Term:
    first = call.args[0]
    if call.name in ("in", "=") and all(isinstance(arg.type, StructType) for arg in call.args):
        tests = [_same_fields(first, other) for other in call.args[1:]]
        return native(f"({slots(len(tests)).replace(',', ' OR')})", *tests)
    term = call.again(*comparable(list(call.args)), type=types.BOOLEAN)
    # Sail merges two lists for one column into `true` or `false`, even where the column is NULL.
    name, *items = (arg.label for arg in call.args)
    is_second_list = call.name == "in" and call.sail.lists.setdefault(name.lower(), items) != items
    return sealed(term) if is_second_list else term


def _fields(struct: Term) -> list[Term]:
    if struct.label.startswith("struct(") and len(struct.args) == len(struct.type):  # type: ignore[arg-type]
        return list(struct.args)
    return [field_of(struct, field) for field in struct.type]  # type: ignore[union-attr]


def _same_fields(left: Term, right: Term) -> Term:
    a, b = _fields(left), _fields(right)
    tests = [native("({0} <=> {1})", *comparable([x, y])) for x, y in zip(a, b, strict=False)]
    equal = native(f"({slots(len(tests)).replace(',', ' AND')})", *tests)
    return native("CASE WHEN isnotnull({0}) AND isnotnull({1}) THEN {2} END", left, right, equal)


@rule("coalesce greatest least", 1, MANY)
def one_of(call: Call) -> Term:
    args, kind = unified(call.args)
    return call.again(*(args if call.name == "coalesce" else map(canonical, args)), type=kind)


@rule("nvl ifnull", 2)
@rule("zeroifnull")
def nvl(call: Call) -> Term:
    args, kind = unified([*call.args, native("0", type=INT)][:2])
    return native("coalesce({0}, {1})", *args, type=kind)


@rule("if nvl2", 3)
def either(call: Call) -> Term:
    args, kind = unified(call.args[1:])
    if call.name == "nvl2":
        return native("if(isnotnull({0}), {1}, {2})", call.args[0], *args, type=kind)
    return call.again(call.args[0], *args, type=kind)


@rule("when", 2, MANY)
def case(call: Call) -> Term:
    args = list(call.args)
    results = [n for n in range(len(args)) if n % 2 or n == len(args) - 1]
    values, kind = unified([args[n] for n in results])
    for n, value in zip(results, values, strict=True):
        args[n] = value
    return call.again(*args, type=kind)


@rule("nullif", 2)
def nullif(call: Call) -> Term:
    first, second = call.args
    if first.type is None or (types.same(first.type, second.type) and first.type not in (*FLOATING, types.NULL)):
        return call.again(type=first.type)
    equal = native("({0} = {1})", *comparable([first, second]))
    return native("CASE WHEN NOT coalesce({0}, false) THEN {1} END", equal, first, type=first.type)
