"""Reads GROUP BY and HAVING."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sqlglot import exp

from pipetree_assets.engine.dialect.expressions import ExpressionReader, cut_out
from pipetree_assets.engine.dialect.failures import unsupported
from pipetree_assets.engine.dialect.proven import key_uses
from pipetree_assets.engine.dialect.terms import Term, checked_key, sql_text

_SETS = (exp.Cube, exp.Rollup, exp.GroupingSets, exp.Tuple)


@dataclass(frozen=True)
class Grouping:
    text: str
    # Whether a row of the result may stand for all rows, as without GROUP BY or with ROLLUP.
    has_total: bool


def read_grouping(reader: ExpressionReader, clauses: dict[str, Any], terms: list[Term]) -> Grouping:
    """`terms` is the select list."""
    sail, has_aggregate = reader.sail, any("aggregate" in term.traits for term in terms)
    text, keys = _group_by(reader, clauses["group"], terms) if "group" in clauses else ("", [])
    if text or has_aggregate:
        sail.mistakes += _ungrouped(terms, keys)
    sail.uses.append(key_uses(keys))
    has_subtotals = bool(keys) and _has_subtotals(clauses["group"])
    has_total = has_subtotals or (not keys and (has_aggregate or "having" in clauses))
    # Spark gives no grand total of no rows.
    tests = ["count(*) > 0"] if has_subtotals else []
    tests += [f"{sail.text(own)} <=> {sail.text(key)}" for key in keys if (own := checked_key(key)) is not key]
    if having := clauses.get("having"):
        grouped = {key.label.lower() for key in keys if key.identity}
        tests.insert(0, reader.within(preferred=frozenset(reader.scope.aliases.keys() - grouped)).text(having.this))
    if test := " AND ".join(f"({test})" for test in tests):
        # `greatest` makes the whole test depend on an aggregate, so that Sail leaves it above the total.
        text += f" HAVING greatest({test}, count(*) < 0)" if has_total else f" HAVING {test}"
        sail.rewritten |= has_total
    return Grouping(text, has_total)


def _has_subtotals(group: exp.Expr) -> bool:
    return any(isinstance(part, exp.Cube | exp.Rollup | exp.GroupingSets) for part in group.iter_expressions())


def _group_by(reader: ExpressionReader, group: exp.Expr, terms: list[Term]) -> tuple[str, list[Term]]:
    if group.args.get("all") and not group.expressions:
        reader.sail.rewritten = True
        keys = [term for term in terms if term.traits & {"column", "aggregate", "window"} == {"column"}]
        if not keys and not any("aggregate" in term.traits for term in terms):
            raise unsupported("`GROUP BY ALL` of constants alone")
        return f" GROUP BY {', '.join(map(sql_text, keys))}" if keys else "", keys
    for sets in list(group.find_all(exp.GroupingSets)):
        # Sail wants brackets around a set of one key too.
        sets.set(
            "expressions",
            [part if isinstance(part, _SETS) else exp.Tuple(expressions=[part.unnest()]) for part in sets.expressions],
        )
    parts = [key for part in group.iter_expressions() for key in _grouping_keys(part)]
    # By its number, a key would not match the same expression in HAVING.
    numbered = {str(n): term for n, term in enumerate(terms, 1) if term.traits == {"column"}}
    keys = [(part.is_int and numbered.get(part.name)) or reader.read(part) for part in parts]
    # Spark takes `a + b` and `b + a` for one key. Expressions made of the same characters may be such a pair.
    computed = {key.label for key in keys if key.args}
    if _has_subtotals(group) and len(computed) > len({"".join(sorted(label)) for label in computed}):
        reader.sail.doubt("grouping sets hold expressions that Spark may take for the same key")
    return f" {cut_out(group, parts)([reader.sail.text(key) for key in keys])}", keys


def _bare_columns(term: Term) -> Iterator[Term]:
    """The columns that stand outside any aggregate."""
    if term.identity and not term.args:
        yield term
    elif "aggregate" not in term.traits or any("aggregate" in arg.traits for arg in term.args):
        for arg in term.args:
            yield from _bare_columns(arg)


def _ungrouped(terms: list[Term], keys: list[Term]) -> list[str]:
    grouped = {column.identity for key in keys for column in _bare_columns(key)}
    loose = (column for term in terms for column in _bare_columns(term) if column.identity not in grouped)
    return [f"The column `{column.label}` must be in `GROUP BY` or inside an aggregate." for column in loose]


def _grouping_keys(node: exp.Expr) -> list[exp.Expr]:
    if isinstance(node, _SETS):
        return [key for part in node.expressions for key in _grouping_keys(part)]
    return [node]
