"""Passes one call of a function or an operator through the rules, and gives it Spark's type and name."""

from collections.abc import Sequence
from dataclasses import replace

from pyspark.sql.types import DataType

from pipetree_assets.engine.dialect import datatypes as types
from pipetree_assets.engine.dialect.proven import call_uses
from pipetree_assets.engine.dialect.rules import nested
from pipetree_assets.engine.dialect.rules.guards import guarded_arguments
from pipetree_assets.engine.dialect.rules.registry import RULES, words
from pipetree_assets.engine.dialect.terms import Call, Kind, Term, Trait, canonical
from pipetree_assets.engine.sql_text import type_name

INFIX = words("+ - * / % div = != < <= > >= <=> and or & | ^")
_VOLATILE = words("rand randn random uuid shuffle monotonically_increasing_id uniform randstr")

# Result types that need no round trip.
_RETURNS: dict[str, DataType] = {
    name: kind
    for kind, names in {
        types.BOOLEAN: "= != < <= > >= <=> and or not in between like ilike rlike isnull isnotnull",
        types.STRING: "upper lower trim ltrim rtrim btrim concat_ws replace date_format md5 sha2 regexp_replace "
        "regexp_extract split_part listagg string_agg",
        types.INT: "year month day dayofmonth quarter hour minute length row_number rank dense_rank ntile",
        types.BIGINT: "count count_if grouping_id",
        types.DOUBLE: "percent_rank cume_dist percentile_cont percentile_disc",
        types.DATE: "to_date current_date last_day add_months trunc",
        types.BY_NAME["tinyint"]: "grouping",
    }.items()
    for name in names.split()
}
_KEEPS_TYPE = words("min max first last first_value last_value any_value lag lead nth_value max_by min_by")


def rewrite(call: Call) -> Term:
    """The call as Sail must be given it, with Spark's type and name."""
    call.sail.uses.append(call_uses(call))
    label, checked = _label(call), guarded_arguments(call)
    is_distinct = "DISTINCT" in call.modifiers or call.name == "collect_set"
    call = replace(call, args=list(map(canonical, checked)) if is_distinct else checked)
    rewritten = (rule(call) for arity, rule in RULES.get(call.name, ()) if len(call.args) in arity)
    term = next(filter(None, rewritten), None) or call.again()
    traits: set[Trait] = {"volatile"} if call.name in _VOLATILE else set()
    args = term.args[: len(call.args)] if callable(term.form) else call.args
    typed = (lambda: _result_type(call, args)) if term.typed is None else term.typed
    stand_in = _stand_in(call.name, call.args) if call.name in nested.GENERATORS else None
    return replace(term, typed=typed, label=label, stand_in=stand_in, traits=term.traits | traits)


def _result_type(call: Call, args: Sequence[Term]) -> Kind:
    if call.to is not None or call.name in _RETURNS:
        return _RETURNS.get(call.name, call.to)
    if call.name in _KEEPS_TYPE and args:
        return args[0].type
    stand_in = _stand_in(call.name, args)
    return None if stand_in is None else call.sail.type_of(stand_in)


def _stand_in(name: str, args: Sequence[Term]) -> str | None:
    """The call on constants of its arguments' types."""
    if any(arg.stand_in is None and arg.type is None for arg in args):
        return None
    stand_ins = [arg.stand_in or f"CAST(NULL AS {type_name(arg.type or types.STRING)})" for arg in args]
    return f" {name} ".join(stand_ins) if name in INFIX else f"{name}({', '.join(stand_ins)})"


def _label(call: Call) -> str:
    labels = [arg.label for arg in call.args]
    match call.name, labels:
        case "cast" | "try_cast", [only] if call.to is not None:
            return f"{call.name.upper()}({only} AS {call.to.simpleString().upper()})"
        case "!=", [left, right]:
            return f"(NOT ({left} = {right}))"
        case name, [left, right] if name in INFIX:
            return f"({left} {name if name == 'div' else name.upper()} {right})"
        case "negative" | "not", [only]:
            return f"({'NOT' if call.name == 'not' else '-'} {only})"
        case "isnull" | "isnotnull", [only]:
            return f"({only} IS {'NULL' if call.name == 'isnull' else 'NOT NULL'})"
        case "[]", [whole, key]:
            return f"{whole}[{key}]"
        case "if", _:
            return f"(IF({', '.join(labels)}))"
        case "when", _:
            arms = "".join(f" WHEN {test} THEN {then}" for test, then in zip(labels[::2], labels[1::2], strict=False))
            return f"CASE{arms}{f' ELSE {labels[-1]}' if len(labels) % 2 else ''} END"
        case "round" | "bround", [only]:
            return f"{call.name}({only}, 0)"
    return f"{call.name}({', '.join(labels)})"
