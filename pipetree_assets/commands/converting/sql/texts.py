"""Rules for text, patterns, JSON and arrays."""

import re

from sqlglot import exp

from pipetree_assets.commands.converting.sql.rules import Rewriting, rule, spark
from pipetree_assets.commands.converting.sql.types import DIALECTS
from pipetree_assets.config.sqlglot_private import function

_JSON_PATHS = (exp.JSONExtract, exp.JSONExtractScalar)


@rule(exp.Concat)
def concatenation(node: exp.Concat, how: Rewriting) -> exp.Expr | None:
    """DuckDB and PostgreSQL pass over NULLs, as Spark's `concat_ws` does."""
    return function("concat_ws", exp.Literal.string(""), *node.expressions) if node.args.get("coalesce") else None


@rule(exp.Like, exp.ILike)
def like(node: exp.Like | exp.ILike, how: Rewriting) -> None:
    """A backslash is an escape on Spark, and a plain character in DuckDB and Snowflake."""
    pattern = node.expression
    if pattern.is_string and how.adapter in ("duckdb", "snowflake") and not isinstance(node.parent, exp.Escape):
        pattern.set("this", pattern.name.replace("\\", "\\\\"))


@rule(exp.Substring, exp.Left, exp.Right)
def part_of_text(node: exp.Func, how: Rewriting) -> None:
    if isinstance(node, exp.Substring):
        start = node.args.get("start")
        is_odd = start and (start.is_string or start.name == "0" or (how.adapter, start.key) == ("postgres", "neg"))
    else:
        is_odd = isinstance(node.expression, exp.Neg)
    if is_odd:
        how.doubt(node, "Spark reads this position otherwise")


@rule(exp.Split)
def split(node: exp.Split, how: Rewriting) -> exp.Expr | None:
    if not (node.expression and node.expression.is_string):
        return None
    pattern = re.sub(r"[\\.^$|?*+()\[\]{}]", r"\\\g<0>", node.expression.name)
    return spark("split(x, p)", x=node.this, p=exp.Literal.string(pattern))


@rule(exp.Bracket)
def item(node: exp.Bracket, how: Rewriting) -> exp.Expr | None:
    """Past the end of an array Spark fails, where the warehouses give NULL."""
    index = node.expressions[0]
    if how.adapter == "bigquery" and node.args.get("offset") is not None:
        return None
    if len(node.expressions) == 1 and isinstance(index, exp.Literal) and index.is_int:
        return spark(
            "get(x, n)" if how.adapter in ("snowflake", "bigquery") else "try_element_at(x, n)", x=node.this, n=index
        )
    how.doubt(node, "Spark counts the items of an array from 0, and reads no JSON this way")
    return None


def _pattern(node: exp.Func, flags: exp.Expr | None, how: Rewriting) -> str | None:
    """Gives the regular expression with its flags in it, or None after a doubt."""
    pattern, letters = node.expression, flags.name if flags else ""
    is_literal = pattern.is_string or isinstance(pattern, exp.RawString)
    is_placed = any(node.args.get(name) for name in ("position", "occurrence"))
    if not is_literal or is_placed or re.search(r"\[:\w+:\]|\\[mMyY]", pattern.name) or set(letters) - set("gic"):
        how.doubt(node, "Spark reads patterns by Java's rules, and takes no options")
        return None
    return "(?i)" * ("i" in letters) + pattern.name


@rule(exp.RegexpLike, exp.RegexpILike, exp.RegexpFullMatch)
def matches(node: exp.Func, how: Rewriting) -> exp.Expr | None:
    if (pattern := _pattern(node, node.args.get("flag") or node.args.get("options"), how)) is None:
        return None
    pattern = f"^(?:{pattern})$" if node.args.get("full_match") or isinstance(node, exp.RegexpFullMatch) else pattern
    pattern = "(?i)" * isinstance(node, exp.RegexpILike) + pattern
    return exp.RegexpLike(this=node.this, expression=exp.Literal.string(pattern))


@rule(exp.RegexpReplace)
def replacement(node: exp.RegexpReplace, how: Rewriting) -> exp.Expr | None:
    flags, new = node.args.get("modifiers"), node.args.get("replacement") or exp.Literal.string("")
    if (pattern := _pattern(node, flags, how)) is None:
        return None
    if not (new.is_string or isinstance(new, exp.RawString)):
        how.doubt(node, "Spark replaces every match, and writes a group as `$1`")
        return None
    text = new.name.replace("$", "\\$")
    if node.args.get("single_replace") and "g" not in (flags.name if flags else ""):
        # Spark replaces every match. So this one starts where the text does, and puts back what it skips.
        pattern = rf"^([\s\S]*?)({pattern})"
        text = "$1" + re.sub(r"^\d", r"\\\g<0>", re.sub(r"\\(\d)", lambda group: f"${int(group[1]) + 2}", text))
    else:
        text = re.sub(r"\\(\d)", r"$\1", text)
    return function("regexp_replace", node.this, exp.Literal.string(pattern), exp.Literal.string(text))


@rule(exp.RegexpExtract)
def extract(node: exp.RegexpExtract, how: Rewriting) -> exp.Expr | None:
    if (pattern := _pattern(node, node.args.get("parameters"), how)) is None:
        return None
    group = node.args.get("group") or exp.Literal.number(0)
    if how.adapter == "bigquery":
        group = exp.Literal.number(int(bool(re.search(r"(?<!\\)\((?!\?)", pattern))))
    found = "regexp_extract(x, p, n)"
    template = f"if(x rlike p, {found}, null)" if node.args.get("null_if_no_match") else found
    return spark(template, x=node.this, p=exp.Literal.string(pattern), n=group)


@rule(*_JSON_PATHS)
def json_value(node: exp.Func, how: Rewriting) -> exp.Expr | None:
    if isinstance(node, exp.JSONExtract) and not isinstance(node.parent, (exp.Cast, *_JSON_PATHS)):
        how.doubt(node, "Spark gives a JSON string without its quotes")
    if not isinstance(node.expression, exp.JSONPath):
        how.doubt(node, "Spark takes a path that starts with `$`")
        return None
    path = node.expression.sql(DIALECTS["duckdb"])[1:-1].replace("''", "'")
    return spark("get_json_object(x, p)", x=node.this, p=exp.Literal.string(re.sub(r'\."([^"]*)"', r"['\1']", path)))


@rule(exp.ParseJSON)
def parsed_json(node: exp.ParseJSON, how: Rewriting) -> exp.Expr:
    """JSON stays text here."""
    return node.this


@rule(exp.GroupConcat)
def joined_texts(node: exp.GroupConcat, how: Rewriting) -> exp.Expr | None:
    if not node.args.get("separator"):
        node.set("separator", exp.Literal.string("" if how.adapter == "snowflake" else ","))
    if node.args.get("empty_string_on_empty"):
        how.doubt(node, "Spark gives NULL for a group without values, not empty text")
    # Both names are Spark's, but only this one is proven with `DISTINCT` on the embedded engine.
    return None if node.this.find(exp.Order) else function("string_agg", node.this, node.args["separator"])


@rule(exp.ArrayAgg)
def collected(node: exp.ArrayAgg, how: Rewriting) -> None:
    how.doubt(node, "Spark's `collect_list` leaves out NULLs, and keeps no order")
