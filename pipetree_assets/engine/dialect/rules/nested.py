"""Arrays, maps, structs and JSON."""

import re
from collections.abc import Callable
from typing import Any

from pyspark.sql.types import ArrayType, DecimalType, MapType, StructType

from pipetree_assets.engine.dialect import datatypes as types
from pipetree_assets.engine.dialect.datatypes import BOOLEAN, FLOATING, STRING, TIMESTAMP
from pipetree_assets.engine.dialect.rules.casts import cast, plain_cast, unified
from pipetree_assets.engine.dialect.rules.registry import MANY, rule, words
from pipetree_assets.engine.dialect.terms import Call, Kind, Term, compose, guarded, matching, native, quoted, string
from pipetree_assets.engine.sql_text import type_name

GENERATORS = words("explode explode_outer posexplode posexplode_outer inline inline_outer stack json_tuple")
# Sail's `array_compact` reads other rows' items where a batch has been cut, as by OFFSET or a window.
COMPACT = "filter({0}, _kept -> isnotnull(_kept))"
HAS_NULL = "size({0}) > 0 AND isnull(get(sort_array({0}), 0))"
# Sail reads only one form of timestamps, and lets a small integer overflow.
_READ_AS = {"timestamp": "string", "int": "bigint", "smallint": "bigint", "tinyint": "bigint"}
# In JSON, a number that Java writes with other digits or with an exponent.
UNUSUAL_NUMBER = r"[:,\[]\s*-?(\d{8,}\.|0\.000|[\d.]+[eE]|[\d.]{17})[\d+-]*\s*[,}\]]"


def member_type(kind: Kind, key: object) -> Kind:
    match kind:
        case StructType():
            return next((field.dataType for field in kind if field.name.lower() == str(key).lower()), None)
        case ArrayType(elementType=StructType() as struct) if isinstance(key, str):
            member = member_type(struct, key)
            return None if member is None else ArrayType(member)
        case ArrayType():
            return kind.elementType
        case MapType():
            return kind.valueType
    return None


def lambda_types(function: str, values: list[Term], *, is_last: bool) -> list[Kind]:
    """The types of a lambda's parameters, from the call's other arguments."""
    first = values[0].type if values else None
    if isinstance(first, MapType):
        return [first.keyType, first.valueType, member_type(values[-1].type, None)]
    element = member_type(first, 0)
    if function in ("aggregate", "reduce"):
        return [values[-1].type] if is_last else [values[-1].type, element]
    return [element, member_type(values[-1].type, 0) if function in ("zip_with", "array_sort") else types.INT]


def lambda_term(form: Callable[[list[Any]], Any], names: list[str], body: Term) -> Term:
    stand_in = None if body.type is None else f"({', '.join(names)}) -> CAST(NULL AS {type_name(body.type)})"
    return compose(form, [body], value=tuple(names), stand_in=stand_in, label=f"lambdafunction({body.label})")


@rule("[]", 2)
def member(call: Call) -> Term:
    return call.again(type=lambda: member_type(call.args[0].type, call.value(1)))


@rule("array", 1, MANY)
def array(call: Call) -> Term:
    args, kind = unified(call.args)
    return call.again(*args, type=None if kind is None else ArrayType(kind))


@rule("array_contains", 2)
def array_contains(call: Call) -> Term:
    """Not finding a value among NULLs is unknown."""
    unknown = native(f"({HAS_NULL} OR isnull({{1}}))", *call.args)
    return native("({0} OR nullif({1}, true))", call.again(), unknown, type=BOOLEAN)


@rule("array_compact")
def array_compact(call: Call) -> Term:
    return native(COMPACT, call.args[0], type=call.args[0].type)


@rule("array_except", 2)
def array_except(call: Call) -> Term | None:
    kind = types.common(arg.type for arg in call.args)
    return None if kind is None else call.again(*(plain_cast(arg, kind) for arg in call.args), type=kind)


@rule("slice", 3)
def slice_from_end(call: Call) -> Term | None:
    """Counted from the end, Sail gives nothing if the length reaches past the end."""
    if isinstance(start := call.value(1), int) and start > 0:
        return None
    length = native("if({1} < 0, least({2}, -{1}), {2})", *call.args)
    return call.again(*call.args[:2], length, type=call.args[0].type)


@rule("to_json", 1, 2)
def to_json(call: Call) -> Term | None:
    kinds = list(types.leaves(call.args[0].type))
    if any(kind in FLOATING or isinstance(kind, DecimalType) for kind in kinds):
        call.sail.doubt("`to_json` writes decimals and doubles differently, and drops the sign between -1 and 0")
    if TIMESTAMP in kinds and len(call.args) == 1:
        milliseconds = string("yyyy-MM-dd'T'HH:mm:ss.SSSXXX")
        return native("to_json({0}, map('timestampFormat', {1}))", call.args[0], milliseconds, type=STRING)
    return None


@rule("from_json", 2, 3)
def from_json(call: Call) -> Term | None:
    """Empty text is NULL."""
    schema = call.value(1)
    kind = call.sail.type_of(f"from_json('', {quoted(schema)})") if isinstance(schema, str) else None
    if kind is None:
        call.sail.doubt("`from_json` with a computed schema can't be checked")
        return None
    text, leaves = native("nullif({0}, '')", call.args[0], type=STRING), list(types.leaves(kind))
    rare = [r'"[+-]?(NaN|INF|Infinity)"'] * any(leaf in FLOATING for leaf in leaves)
    if isinstance(kind, ArrayType):
        rare.append(r"^\s*\[\s*[^\s{\]]" if isinstance(kind.elementType, StructType) else r"^\s*\{")
    if rare:
        text = guarded(text, matching("|".join(rare)), "JSON of another shape than the schema's")
    wide = string(re.sub(r"`[^`]*`|\w+", lambda word: _READ_AS.get(word[0], word[0]), type_name(kind)))
    if STRING in leaves or TIMESTAMP in leaves:
        # Only if the document has such a number is it worth asking whether that is read as text.
        is_rare = matching(UNUSUAL_NUMBER + r"|[:,\[]\s*-?\d+\s*[,}\]]" * (TIMESTAMP in leaves))
        is_rare += " AND " + matching(r'"(-?\d[\d.e+-]*"[^:]|[{\[])', "to_json({1})")
        text = guarded(text, is_rare, "a JSON number as text or as a time", call.again(text, wide))
    parsed = call.again(text, wide, type=kind)
    if re.search("array<(?!string)", type_name(kind)):
        parsed = guarded(parsed, matching(r"[\[,]null", "to_json({0})"), "a JSON array with an item of another type")
    return parsed if wide.value == type_name(kind) else plain_cast(parsed, kind, "try_cast")


@rule("get_json_object", 2)
def get_json_object(call: Call) -> Term:
    """Sail gives a value as it stands in the text. Spark drops white space, and writes a fraction as a double."""
    path = str(call.value(1))
    if not re.fullmatch(r"\$(\.\w+|\[\d+\])+", path):
        call.sail.doubt("`get_json_object` may misread a path of more than names and positions")
    found = call.again(type=STRING)
    is_bare = "contains({0}, {1}) AND NOT contains({0}, concat('\"', {1}, '\"'))"
    # A fraction that the document holds both in quotes and bare could be either.
    is_rare = matching(r"^-?\d+[.eE]", "{2}") + " AND contains({1}, concat('\"', {2}, '\"'))"
    is_rare += " AND contains(replace({1}, concat('\"', {2}, '\"'), ''), {2}) OR "
    is_rare += matching(r"(?s)^[{\[].*(\\[u/]|\.\d+0\s*[,}\]])|" + UNUSUAL_NUMBER, "{2}")
    is_rare += " OR isnull({2}) AND contains({1}, 'null')" * path.endswith("]")
    as_double = cast(native("try_cast({0} AS double)", found, type=types.DOUBLE), STRING)
    template = (
        f"CASE WHEN NOT ({is_bare}) THEN {{1}} "
        "WHEN left({1}, 1) IN ('{{', '[') THEN regexp_replace({1}, {2}, '$1') "
        "WHEN regexp_like({1}, '^-?[0-9]+[.eE]') THEN {3} ELSE {1} END"
    )
    value = native(template, call.args[0], found, string(r'("(?:[^"\\]|\\.)*")|\s+'), as_double, type=STRING)
    return guarded(value, is_rare, "JSON that Spark writes differently", call.args[0], found)


@rule("hash xxhash64", 1, MANY)
def hashed(call: Call) -> Term:
    """Spark hashes a decimal of up to 18 digits as the whole number of its smallest units."""

    def units(term: Term) -> Term:
        if not isinstance(kind := term.type, DecimalType):
            return term
        if kind.precision > 18:
            call.sail.doubt(f"`{call.name}` of a decimal of more than 18 digits is another number")
            return term
        return native(f"CAST({{0}} * {10**kind.scale}BD AS bigint)", term, type=types.BIGINT)

    return call.again(*map(units, call.args))
