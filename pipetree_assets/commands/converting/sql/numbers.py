"""Rules for casts and arithmetic."""

from sqlglot import exp

from pipetree_assets.commands.converting.sql.rules import Rewriting, rule, spark
from pipetree_assets.commands.converting.sql.types import (
    DIALECTS,
    FLOATS,
    INTEGERS,
    SOME_DECIMAL,
    TIMESTAMPS,
    declarable,
    is_decimal,
)


@rule(exp.Cast, exp.TryCast)
def cast(node: exp.Cast, how: Rewriting) -> exp.Expr | None:
    value, source, target = node.this, how.type_of(node.this), how.type_of(node)
    if target == "interval" and value.is_string:
        return exp.maybe_parse(f"interval {value.sql()}", dialect=DIALECTS[how.adapter])
    if not (name := declarable(target)) or node.args.get("format"):
        how.doubt(node, "Spark may lack this type or format")
        return None
    if node.to.is_type("json", "jsonb", "variant") and source == "string":
        return value
    if node.to.is_type("time"):
        how.doubt(node, "Spark has no time of day, so this is text")
        value = spark("date_format(x, 'HH:mm:ss')", x=value) if source in TIMESTAMPS else value
    elif target in INTEGERS:
        value = _rounded(node, source, how)
    elif target == "string":
        value = _as_text(node, source, how)
    elif target == SOME_DECIMAL and not node.to.expressions and source not in INTEGERS:
        how.doubt(node, f"a `numeric` without a size has any number of digits, and is now {SOME_DECIMAL}")
    return type(node)(this=value, to=exp.DataType.build(name, dialect=DIALECTS["spark"]), safe=node.args.get("safe"))


def _rounded(node: exp.Cast, source: str | None, how: Rewriting) -> exp.Expr:
    """Spark cuts off a fraction, where the warehouses round it."""
    if isinstance(node.this, exp.Floor | exp.Ceil) or (isinstance(node.this, exp.Round) and len(node.this.args) == 1):
        return node.this
    if source in FLOATS and how.adapter in ("duckdb", "postgres"):
        return spark("bround(x)", x=node.this)
    if source in FLOATS or is_decimal(source):
        return spark("round(x)", x=node.this)
    if source is None:
        how.doubt_type(node, "Spark cuts off a fraction that was rounded")
    return node.this


def _as_text(node: exp.Cast, source: str | None, how: Rewriting) -> exp.Expr:
    _doubt_spelling(node, source, how)
    if node.to.expressions and how.adapter == "postgres":
        return spark("left(cast(x as string), n)", x=node.this, n=node.to.expressions[0].this)
    return node.this


def _doubt_spelling(node: exp.Expr, source: str | None, how: Rewriting) -> None:
    is_time_spelled_otherwise = source == "timestamptz" or (source == "timestamp" and how.adapter == "snowflake")
    if source in (*FLOATS, SOME_DECIMAL) or is_time_spelled_otherwise:
        how.doubt(node, "Spark spells some of these values otherwise, which changes a key that is hashed from them")


@rule(exp.Div)
def division(node: exp.Div, how: Rewriting) -> exp.Expr | None:
    kinds = {how.type_of(node.this), how.type_of(node.expression)}
    if how.adapter == "postgres" and kinds <= {*INTEGERS}:
        return exp.IntDiv(this=node.this, expression=node.expression)
    if how.adapter == "postgres" and kinds <= {*INTEGERS, None}:
        how.doubt_type(node, "PostgreSQL drops the fraction if both are whole numbers")
    node.set("typed", False)
    # DuckDB divides decimals as doubles, where Spark may keep only six digits after the point.
    if how.adapter == "duckdb" and not (kinds <= {*INTEGERS} or kinds & {*FLOATS, "interval"}):
        node.set("this", spark("cast(x as double)", x=node.this.unnest() if node.this.key == "paren" else node.this))
    return None


@rule(exp.IntDiv)
def whole_division(node: exp.IntDiv, how: Rewriting) -> exp.Expr | None:
    kinds = {how.type_of(node.this), how.type_of(node.expression)}
    if how.adapter != "duckdb" or kinds <= {*INTEGERS}:
        return None
    if kinds <= {*INTEGERS, None}:
        how.doubt_type(node, "DuckDB keeps the fraction unless both are whole numbers")
        return None
    return spark("cast(a as double) / b", a=node.this, b=node.expression)


@rule(exp.Avg)
def average(node: exp.Avg, how: Rewriting) -> None:
    """Spark's average of decimals has only four more digits than they have."""
    holder = node.this if isinstance(node.this, exp.Distinct) else node
    value = holder.expressions[0] if holder is not node else node.this
    if how.adapter != "snowflake" and ((kind := how.type_of(value)) is None or is_decimal(kind)):
        value.replace(spark("cast(x as double)", x=value))


@rule(exp.PercentileCont, exp.PercentileDisc)
def percentile(node: exp.Func, how: Rewriting) -> exp.Expr | None:
    """DuckDB and BigQuery take the value as an argument."""
    is_exact = isinstance(node, exp.PercentileDisc)
    template = "percentile_disc(p) within group (order by x)" if is_exact else "percentile(x, p)"
    return spark(template, x=node.this, p=node.expression) if node.expression else None


@rule(exp.DPipe, exp.Concat, exp.ConcatWs)
def numbers_in_text(node: exp.Expr, how: Rewriting) -> None:
    for value in node.iter_expressions():
        _doubt_spelling(node, how.type_of(value), how)


@rule(exp.Log)
def logarithm(node: exp.Log, how: Rewriting) -> exp.Expr | None:
    return None if node.expression else spark("log10(x)", x=node.this)


@rule(exp.Greatest, exp.Least)
def extreme(node: exp.Greatest | exp.Least, how: Rewriting) -> exp.Expr | None:
    """Spark passes over NULLs, where Snowflake and BigQuery give NULL."""
    nullable = [value for value in (node.this, *node.expressions) if not isinstance(value, exp.Literal)]
    if node.args.get("ignore_nulls") or not nullable:
        return None
    node.set("ignore_nulls", True)
    return spark("if(c, null, x)", c=exp.or_(*(spark("x is null", x=value) for value in nullable)), x=node)
