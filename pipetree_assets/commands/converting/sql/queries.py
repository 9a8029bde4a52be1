"""Rules for the parts of a query, and the walk that applies all rules."""

from sqlglot import exp

from pipetree_assets.commands.converting.sql import numbers, texts, times  # noqa: F401 (They register their rules.)
from pipetree_assets.commands.converting.sql.inference import OTHERS, Inference, alias_named, star_of
from pipetree_assets.commands.converting.sql.rules import RULES, Rewriting, bracketed, rule, spark
from pipetree_assets.commands.converting.sql.types import INTEGERS

# sqlglot's translation of these functions means what they meant. Any other that has no rule is a doubt.
_SAME_MEANING = frozenset(
    """Abs Acos And AnyValue ArgMax ArgMin Array ArrayContains ArraySize Ascii Asin Atan Atan2 Case Cbrt Ceil Chr
    Coalesce ConcatWs Contains ConvertTimezone Corr Cos Count CountIf CovarPop CovarSamp CumeDist CurrentDate
    CurrentTimestamp Date DateFromParts Day DayOfMonth DayOfWeek DayOfWeekIso DayOfYear DecodeCase Degrees DenseRank
    EndsWith Exists Exp FirstValue Floor Grouping Hour If Lag LastValue Lead Length Levenshtein Ln LogicalAnd
    LogicalOr Lower MD5 Max Median Min Minute Month NthValue Ntile Nullif Nvl2 Or Pad PercentRank
    Pi Pow Quarter Radians Rand Rank Repeat Replace Reverse Round RowNumber SHA2 SafeDivide Second Sign
    Sin SplitPart Sqrt StartsWith Stddev StddevPop StddevSamp StrPosition StrToDate StrToTime Sum Tan TimeToStr
    Translate Trim TsOrDsToDate TsOrDsToTimestamp Upper Uuid Variance VariancePop WeekOfYear WeekStart Year""".split()  # noqa: SIM905
)
# Logic sees this audit column of every stored table, so `*` gives it too.
AUDIT_FLAG = "_is_deleted"


def apply_rules(tree: exp.Expr, how: Rewriting) -> None:
    """Rewrites the tree from its leaves up. A new node gets the type of the one that it replaces."""
    for node in reversed(list(tree.dfs())):
        if (rules := RULES.get(type(node))) is None:
            if isinstance(node, exp.Func) and type(node).__name__ not in _SAME_MEANING:
                how.doubt(node, "Spark may lack this function, or mean something else by it")
            continue
        how.type_of(node)
        parent, key, index = node.parent, node.arg_key, node.index
        for apply in rules:
            if (new := apply(node, how)) is not None and parent and key:
                new = bracketed(new, parent)
                new.meta["type"] = node.meta["type"]
                new.add_comments(node.pop_comments())
                parent.set(key, new, index)
                break


def hide_audit_flag(tree: exp.Expr, inference: Inference) -> bool:
    """Takes the flag out of one `*` where it does harm, and says whether it did. The inference is then out of date.

    `select * from a join b` would have the column twice, and `select * from a union select x from b` on one side only.
    """
    for query in reversed(list(tree.find_all(exp.Select, exp.SetOperation))):
        if isinstance(query, exp.Select):
            selects = [query] if len(_flags(query, inference)) > 1 else []
        else:
            parts = [] if isinstance(query.parent, exp.SetOperation) else _parts(query)
            outputs = [list(inference.outputs(part)) for part in parts]
            is_uneven = len({names.index(AUDIT_FLAG) if AUDIT_FLAG in names else None for names in outputs}) > 1
            selects = [part for part in parts if isinstance(part, exp.Select) and is_uneven]
        flags = [flag for select in selects for flag in _flags(select, inference)]
        for star, column in flags:
            star.append("except_", column)
        if flags:
            return True
    return False


def _flags(select: exp.Select, inference: Inference) -> list[tuple[exp.Star, exp.Column]]:
    """Gives each `*` that brings the flag along, with the name by which it can leave that out."""
    found = []
    for item in select.expressions:
        if (star := star_of(item)) and all(column.name != AUDIT_FLAG for column in star.args.get("except_") or []):
            wanted = item.text("table").lower()
            holders = [
                alias for alias, columns in inference.sources(select) if wanted in ("", alias) and AUDIT_FLAG in columns
            ]
            # A table without an alias goes by its own name.
            names = [alias.strip("\0").split(".")[-1] for alias in holders]
            found += [(star, exp.column(AUDIT_FLAG, name if names[1:] else None)) for name in names]
    return found


def _parts(query: exp.Expr) -> list[exp.Expr]:
    parts, pending = [], [query]
    while pending:
        if isinstance(part := pending.pop().unnest(), exp.SetOperation):
            pending += [part.this, part.expression]
        else:
            parts.append(part)
    return parts


@rule(exp.Where)
def aliases_in_filter(node: exp.Where, how: Rewriting) -> None:
    """DuckDB and Snowflake let a filter use a name that the select list gives."""
    if not isinstance(select := node.parent, exp.Select):
        return
    known = {name for _, columns in how.inference.sources(select) for name in columns}
    for column in list(node.find_all(exp.Column)):
        name = column.name.lower()
        is_alias = not column.table and column.parent_select is select and known.isdisjoint([name, OTHERS])
        if is_alias and (alias := alias_named(select, name)):
            column.replace(bracketed(alias.this.copy(), column.parent))


@rule(exp.Window)
def numbering(node: exp.Window, how: Rewriting) -> None:
    """Numbers that run through a whole table are mostly its ids, and so reach every table that refers to it."""
    if isinstance(node.this, exp.RowNumber) and not (node.args.get("partition_by") or node.args.get("alias")):
        how.doubt(node, "rows that tie get other numbers than in dbt, so the order must be unique")


@rule(exp.Window)
def unordered_window(node: exp.Window, how: Rewriting) -> None:
    """Spark numbers rows only in some order."""
    if isinstance(node.this, exp.RowNumber) and not (node.args.get("order") or node.args.get("alias")):
        node.set("order", exp.Order(expressions=[exp.Ordered(this=exp.Literal.number(1), nulls_first=True)]))


@rule(exp.Star)
def star_options(node: exp.Star, how: Rewriting) -> None:
    if any(node.args.get(option) for option in ("replace", "rename", "ilike")):
        how.doubt(node, "Spark's `*` takes only `except`")


@rule(exp.Union)
def union_by_name(node: exp.Union, how: Rewriting) -> None:
    if node.args.get("by_name"):
        how.doubts.append("`union by name`: Spark matches the columns by position")


@rule(exp.Union, exp.Except, exp.Intersect)
def text_in_union(node: exp.SetOperation, how: Rewriting) -> None:
    """Where one part gives text, DuckDB makes text of the others. Spark casts the text to their type, or fails."""
    if how.adapter != "duckdb" or node.args.get("by_name"):
        return
    wanted = list(how.inference.outputs(node).values())
    for part in _parts(node):
        kinds = how.inference.outputs(part).values()
        for place, (kind, common) in enumerate(zip(kinds, wanted, strict=False)):
            if common != "string" or kind in ("string", "null", None):
                continue
            if not isinstance(part, exp.Select) or part.is_star or len(part.expressions) != len(wanted):
                how.doubt(part, f"its column {place + 1} must be cast to text, as another part of the union has text")
            elif how.type_of((item := part.expressions[place]).unalias()) != "string":
                cast = exp.Cast(this=item.unalias().copy(), to=exp.DataType.build("text"))
                text = numbers.cast(cast, how) or cast
                item.replace(exp.alias_(text, item.output_name) if item.output_name else text)


@rule(exp.Pivot, exp.TableSample, exp.Lateral, exp.SimilarTo, exp.Glob, exp.MatchRecognize, exp.Connect, exp.Collate)
def foreign_clause(node: exp.Expr, how: Rewriting) -> None:
    how.doubt(node, "Spark lacks this, or writes it otherwise")


@rule(exp.Join)
def foreign_join(node: exp.Join, how: Rewriting) -> None:
    if node.method in ("ASOF", "POSITIONAL"):
        how.doubt(node, "Spark lacks this kind of join")


@rule(exp.GenerateSeries, exp.ExplodingGenerateSeries)
def series(node: exp.Func, how: Rewriting) -> exp.Expr | None:
    start, end, step = (node.args.get(name) for name in ("start", "end", "step"))
    if not (start and end):
        how.doubt(node, "Spark's `sequence` needs a start and an end")
        return None
    step = step or exp.Literal.number(1)
    if how.type_of(start) not in INTEGERS:
        start, end = (spark("cast(x as timestamp)", x=bound) for bound in (start, end))
    items = spark("sequence(a, b, s)", a=start, b=end, s=step)
    if node.args.get("is_end_exclusive"):
        items = spark("array_except(x, array(b))", x=items, b=end)
    is_rows = isinstance(node, exp.ExplodingGenerateSeries) or isinstance(node.parent, exp.Table)
    return spark("explode(x)", x=items) if is_rows else items


@rule(exp.Table)
def series_as_table(node: exp.Table, how: Rewriting) -> exp.Expr | None:
    """Names the column of a series as the warehouse did."""
    if not (isinstance(node.this, exp.Anonymous) and node.this.name == "explode"):
        return None
    own_name = "range" if node.this.expressions[0].name == "array_except" else "generate_series"
    name = next(iter(node.alias_column_names), node.alias if how.adapter == "postgres" else "") or own_name
    return exp.select(exp.alias_(node.this, name)).subquery(node.alias or own_name)
