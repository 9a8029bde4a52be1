"""Casts, written and implied."""

from collections.abc import Sequence

from pyspark.sql import types as T

from pipetree_assets.engine.dialect import datatypes as types
from pipetree_assets.engine.dialect.datatypes import BOOLEAN, DATE, DOUBLE, FLOATING, STRING
from pipetree_assets.engine.dialect.rules.registry import rule
from pipetree_assets.engine.dialect.terms import Call, Kind, Term, guarded, matching, native, slots, string
from pipetree_assets.engine.sql_text import type_name

# Java writes 1.0E7 and 1.0E-4. {0} is Sail's text: 10000000.0, 0.0001, 1e16 or inf.
_JAVA_NOTATION = r"""CASE
    WHEN endswith({0}, 'inf') THEN replace({0}, 'inf', 'Infinity')
    WHEN contains({0}, 'e') THEN replace(regexp_replace({0}, '^(-?[0-9])e', '${{1}}.0e'), 'e', 'E')
    WHEN rlike({0}, '^-?([0-9]{{8}}|0[.]000)') THEN concat(
        regexp_replace(regexp_replace(replace({0}, '.', ''), '^(-?)0*([1-9])([0-9]*?)0*$', '$1$2.$3'), '[.]$', '.0'),
        'E',
        CAST(instr(replace({0}, '-', ''), '.') - 2 - length(regexp_extract(replace({0}, '.', ''), '^-?(0*)', 1))
            AS string))
    ELSE {0} END"""
# A number with an exponent passes through a double, which is exact enough unless it is large, long or a tie.
_UNUSUAL_DIGITS = r"[[\d\s]--[:ascii:]]|\d[eE]\+?\d\d|\d{15}[eE]\+?\d|^-?(\d\.\d{0,9})?5[eE]-"
_TRUTH = """CASE WHEN lower(trim({0})) IN ('t', 'true', 'y', 'yes', '1') THEN true
    WHEN lower(trim({0})) IN ('f', 'false', 'n', 'no', '0') THEN false END"""


@rule("cast try_cast")
def written_cast(call: Call) -> Term | None:
    if call.to is None:
        return None
    source = call.args[0]
    return _rewritten_cast(source, call.to, call.name) or (
        sealed(call.again(type=call.to)) if _is_lossy(source, call.to) else None
    )


@rule("string date timestamp boolean int bigint float double")
def cast_function(call: Call) -> Term:
    return cast(call.args[0], types.BY_NAME[call.name])


def cast(term: Term, to: Kind, how: str = "cast") -> Term:
    """The term as that type, by Spark's rules."""
    if to is None or term.type is None or types.same(term.type, to):
        return term
    return _rewritten_cast(term, to, how) or plain_cast(term, to, how)


def plain_cast(term: Term, to: T.DataType, how: str = "cast") -> Term:
    result = native(f"{how}({{0}} AS {type_name(to).replace('{', '{{').replace('}', '}}')})", term, type=to)
    return sealed(result) if _is_lossy(term, to) else result


def sealed(term: Term) -> Term:
    """The same value, in a call that Sail's optimizer does not look into."""
    return native("greatest({0})", term, type=lambda: term.type)


def _is_lossy(term: Term, to: T.DataType) -> bool:
    """Sail turns `cast(price AS int) = 5` into `price = 5.00`, which is right only if the cast loses nothing."""
    if (target := types.as_decimal(to)) is None or term.value is not None:
        return False
    if (source := types.as_decimal(term.type)) is None:
        return term.type is None
    return source.scale > target.scale or source.precision - source.scale > target.precision - target.scale


def unified(terms: Sequence[Term]) -> tuple[list[Term], Kind]:
    """The terms as their common type, and that type."""
    kind = types.common(term.type for term in terms)
    return [cast(term, kind) for term in terms], kind


def _rewritten_cast(term: Term, to: T.DataType, how: str) -> Term | None:
    source = term.type
    if to == STRING:
        return _as_text(term)
    if isinstance(to, T.DecimalType):
        if source == BOOLEAN:
            return plain_cast(plain_cast(term, types.INT), to, how)
        if source in FLOATING:
            # Spark rounds the digits that it would print, not the binary value.
            # NaN and infinity become NULL.
            finite = native("CASE WHEN abs({0}) < CAST('inf' AS double) THEN {0} END", plain_cast(term, DOUBLE))
            term, source = plain_cast(finite, STRING), STRING
        if source == STRING and term.value is None:
            term = guarded(
                term, matching(_UNUSUAL_DIGITS + "|[eE]-" * (to.scale > 18)), "an unusual number as a decimal"
            )
            exponent = f"{how}({how}({{0}} AS double) AS {type_name(to)})"
            return native(f"if(rlike({{0}}, '[0-9.][eE]'), {exponent}, {how}({{0}} AS {type_name(to)}))", term, type=to)
    if to in FLOATING and source == STRING and how == "try_cast":
        # Java reads `8D` and `1.5f` as numbers.
        return plain_cast(native("regexp_replace({0}, {1}, '$1')", term, string(r"([0-9.])[dDfF]\s*$")), to, how)
    if to == BOOLEAN and isinstance(source, T.DecimalType):
        return native("({0} != 0)", term, type=to)
    if to == BOOLEAN and source == STRING:
        truth = native(_TRUTH, term, type=to)
        return (
            guarded(truth, "isnull({0}) AND isnotnull({1})", "text that is no boolean", term)
            if how == "cast"
            else truth
        )
    if to == types.TIMESTAMP and isinstance(source, T.NumericType):
        return plain_cast(guarded(term, "abs(CAST({0} AS double)) > 1e12", "a time that far away"), to, how)
    if to == DATE and source == STRING and (term.value is None or len(str(term.value)) > len("2000-01-01")):
        day = string(r"^\s*([0-9]{4}-[0-9]{1,2}-[0-9]{1,2})(?:[T\s].*)?$")
        return plain_cast(native("regexp_replace({0}, {1}, '$1')", term, day), to, how)
    if to in types.DIGITS and source == types.TIMESTAMP:
        # Before 1970, Sail would round towards zero.
        seconds = native("((unix_micros({0}) - pmod(unix_micros({0}), 1000000)) DIV 1000000)", term, type=types.BIGINT)
        return cast(seconds, to, how)
    if to in types.DIGITS and source == T.DayTimeIntervalType(0, 0):
        return plain_cast(native("(CAST({0} AS bigint) DIV 86400)", term), to, how)
    if to in types.DIGITS and source == T.DayTimeIntervalType():
        return plain_cast(guarded(term, "abs(CAST({0} AS bigint)) > 4e9", "an interval of over a century"), to, how)
    if isinstance(source, T.ArrayType) and isinstance(to, T.ArrayType):
        item = _rewritten_cast(native("_item", type=source.elementType), to.elementType, how)
        return item and native("transform({0}, _item -> {1})", term, item, type=to)
    if isinstance(to, T.StructType) and isinstance(source, T.StructType) and len(to) == len(source):
        return _by_position(term, source, to)
    return None


def field_of(term: Term, field: T.StructField) -> Term:
    return native("{0}[{1}]", term, string(field.name), type=field.dataType)


def _by_position(term: Term, source: T.StructType, to: T.StructType) -> Term:
    pairs = ((string(new.name), cast(field_of(term, old), new.dataType)) for old, new in zip(source, to, strict=True))
    rebuilt = native(f"named_struct({slots(2 * len(to))})", *(part for pair in pairs for part in pair))
    return native("CASE WHEN isnotnull({0}) THEN {1} END", term, rebuilt, type=to)


def _as_text(term: Term) -> Term | None:
    match term.type:
        case T.FloatType() | T.DoubleType():
            return native(_JAVA_NOTATION, plain_cast(term, STRING), type=STRING)
        case T.StructType() as struct:
            fields = [_or_null(field_of(term, field)) for field in struct]
            joined = native(f"concat_ws(', ', {slots(len(fields))})", *fields)
            return native("CASE WHEN isnotnull({0}) THEN concat('{{', {1}, '}}') END", term, joined, type=STRING)
        case T.ArrayType(elementType=element):
            item = _or_null(native("_item", type=element))
            return native("concat('[', array_join(transform({0}, _item -> {1}), ', '), ']')", term, item, type=STRING)
        case T.MapType():
            return plain_cast(guarded(term, "isnotnull({0})", "a map as text"), STRING)
    return None


def _or_null(term: Term) -> Term:
    return native("coalesce({0}, 'null')", cast(term, STRING))
