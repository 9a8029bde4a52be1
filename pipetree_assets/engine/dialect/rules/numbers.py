"""Arithmetic: Spark fails on overflow where Sail wraps, and rounds decimals where Sail cuts them off."""

from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal

from pyspark.sql.types import DataType, DecimalType, NumericType

from pipetree_assets.config.type_names import MAX_PRECISION
from pipetree_assets.engine.dialect import datatypes as types
from pipetree_assets.engine.dialect.datatypes import BIGINT, DIGITS, DOUBLE, FLOATING, STRING
from pipetree_assets.engine.dialect.rules.casts import cast, plain_cast, sealed, unified
from pipetree_assets.engine.dialect.rules.registry import rule
from pipetree_assets.engine.dialect.terms import Call, Term, native

# Sail has decimals of up to 76 digits, for steps in between.
_WIDEST = 76
_LONG_SUM = 40


@rule("+ - * / % mod pmod", 2)
def arithmetic(call: Call) -> Term | None:
    left, right = call.args
    operator = "%" if call.name == "mod" else call.name
    kind = types.common([left.type, right.type])
    if operator in ("/", "%") and right.value == 0:
        call.sail.doubt("a division by the constant 0 fails even in a branch that is never taken")
    if isinstance(kind, DecimalType) and types.NULL not in (left.type, right.type):
        return _decimal_arithmetic(operator, left, right, call.again)
    if not isinstance(kind, NumericType):
        return None
    call = replace(call, args=[cast(arg, kind) if arg.type == STRING else arg for arg in call.args])
    if operator == "/":
        kind = DOUBLE
    if kind in DIGITS and operator in ("+", "-", "*"):
        roomy = DecimalType(19, 0) if kind == BIGINT else BIGINT
        operands = [cast(arg, roomy) for arg in call.args]
        if operator == "*":
            return _narrowed(native("({0} * {1})", *operands), kind)
        # A long sum is checked once. A short one keeps its parts whole, as GROUP BY may name one.
        if left.unchecked_sum and left.type == kind and left.size > _LONG_SUM:
            operands[0] = replace(left.unchecked_sum, loose=False)
        total = replace(native(f"{{0}} {operator} {{1}}", *operands), loose=True)
        return replace(_narrowed(total, kind), unchecked_sum=total)
    # Sail brings an integer to a double or a wider integer by itself.
    by_itself = operator == "/" or types.FLOAT not in (left.type, right.type)
    return call.again(*(arg if arg.type in DIGITS and by_itself else cast(arg, kind) for arg in call.args), type=kind)


def _narrowed(term: Term, kind: DataType) -> Term:
    """Sail plans casts nested in arithmetic in exponential time, unless a function stands between them."""
    return plain_cast(sealed(term), kind)


def _operand_type(term: Term) -> DecimalType:
    if isinstance(term.value, int):
        return DecimalType(len(str(abs(term.value))), 0)
    return types.as_decimal(term.type) or DecimalType()


def _decimal_arithmetic(operator: str, left: Term, right: Term, as_written: Callable[..., Term]) -> Term:
    a, b = _operand_type(left), _operand_type(right)
    whole_a, whole_b = a.precision - a.scale, b.precision - b.scale
    if operator == "/":
        whole, scale = whole_a + b.scale, max(6, a.scale + b.precision + 1)
    elif operator == "*":
        whole, scale = whole_a + whole_b + 1, a.scale + b.scale
    elif operator in ("+", "-"):
        whole, scale = max(whole_a, whole_b) + 1, max(a.scale, b.scale)
    else:
        whole, scale = min(whole_a, whole_b), max(a.scale, b.scale)
    fits = whole + scale <= MAX_PRECISION
    if not fits:
        scale = max(MAX_PRECISION - whole, min(scale, 6))
    result = DecimalType(min(whole + scale, MAX_PRECISION), scale)
    if operator == "/":
        # Sail cuts a quotient off four places after the dividend's last. One more than needed lets the cast round.
        places = max(a.scale, scale - 3)
        a = DecimalType(whole_a + places, places)
        fits = a.precision + 4 + b.scale <= MAX_PRECISION
    elif fits and operator in ("+", "-", "*"):
        exact = as_written(cast(left, a), cast(right, b), type=result)
        # Sail simplifies `x * 0` to the zero and `x * 1` to x, each with its own type.
        return plain_cast(exact, result) if operator == "*" and {left.value, right.value} & {0, 1} else exact
    if not fits:
        a, b = DecimalType(_WIDEST, a.scale), DecimalType(_WIDEST, b.scale)
    template = "pmod({0}, {1})" if operator == "pmod" else f"({{0}} {operator} {{1}})"
    return _narrowed(native(template, cast(left, a), cast(right, b)), result)


@rule("try_divide", 2)
def try_divide(call: Call) -> Term | None:
    left, right = call.args
    kind = types.common([left.type, right.type])
    if not isinstance(kind, NumericType):
        return None
    if not isinstance(kind, DecimalType):
        return native("({0} / nullif({1}, 0D))", cast(left, DOUBLE), cast(right, DOUBLE), type=DOUBLE)
    divisor = right if right.value else native("CASE WHEN {0} != 0 THEN {0} END", right, type=right.type)
    # The digits of a literal count for the result's type, even those of a zero.
    return _decimal_arithmetic("/", left, replace(divisor, value=right.value), call.again)


@rule("round bround", 1, 2)
def rounding(call: Call) -> Term | None:
    number, places = call.args[0], call.value(1, 0)
    if not isinstance(places, int):
        call.sail.use(f"`{call.name}` to a computed number of places")
        return None
    if isinstance(kind := number.type, DecimalType):
        return round_decimal(number, kind, places, half_even=call.name == "bround")
    if kind in (*FLOATING, STRING) and abs(places) <= 22:
        rounded = round_double(cast(number, DOUBLE), places, half_even=call.name == "bround")
        return cast(rounded, DOUBLE if kind == STRING else kind)
    return None


def round_decimal(number: Term, kind: DecimalType, places: int, *, half_even: bool) -> Term:
    whole, scale = kind.precision - kind.scale + 1, max(0, min(kind.scale, places))
    if places < kind.scale and half_even:
        half = f"{Decimal(5).scaleb(-places - 1):f}"
        nudged = f"{{0}} - CAST(sign({{0}}) AS int) * {half}"
        number = native(f"CASE WHEN abs({{0}}) % (4 * {half}) = {half} THEN {nudged} ELSE {{0}} END", number)
    if places < 0:
        number = native(f"round({{0}}, {places})", plain_cast(number, DecimalType(_WIDEST, kind.scale)))
    return plain_cast(number, DecimalType(min(max(whole + scale, 1 - places), MAX_PRECISION), scale))


def round_double(number: Term, places: int, *, half_even: bool) -> Term:
    """Spark rounds the digits it would print, so 1.005 is a tie: compare with the double nearest to the tie."""
    up, down = (f"* 1e{places}", f"/ 1e{places}") if places >= 0 else (f"/ 1e{-places}", f"* 1e{-places}")
    below = f"CAST(CAST(abs({{0}}) {up} AS bigint) AS double)"
    tie = f"({below} + 5e-1) {down}"
    rises = f"abs({{0}}) >= {tie}"
    if half_even:
        rises = f"abs({{0}}) > {tie} OR abs({{0}}) = {tie} AND {below} % 2e0 = 1e0"
    rounded = f"sign({{0}}) * ({below} + CAST(({rises}) AS double)) {down} + 0e0"
    # With `abs` in the condition, Sail could not sort a window by the result.
    return native(f"if({{0}} {up} < 4e15 AND {{0}} {up} > -4e15, {rounded}, {{0}})", number, type=DOUBLE)


@rule("floor ceil ceiling", 2)
def to_places(call: Call) -> Term | None:
    number = call.args[0]
    exact = DecimalType(30, 15) if number.type == DOUBLE else DecimalType(14, 7)
    return call.again(cast(number, exact)) if number.type in FLOATING else None


@rule("log")
def natural_logarithm(call: Call) -> Term:
    return call.again(name="ln", type=DOUBLE)


@rule("abs negative ceil ceiling floor")
def text_as_number(call: Call) -> Term | None:
    return call.again(cast(call.args[0], DOUBLE)) if call.args[0].type == STRING else None


@rule("div", 2)
def whole_division(call: Call) -> Term | None:
    return call.again(*unified(call.args)[0]) if STRING in (arg.type for arg in call.args) else None


@rule("isnan")
def isnan(call: Call) -> Term:
    return native("coalesce({0}, false)", call.again(), type=types.BOOLEAN)
