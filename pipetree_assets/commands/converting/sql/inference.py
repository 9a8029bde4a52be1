"""Works out the columns of a query and the types of its expressions, as far as the rules need them.

It is asked about few nodes of a query, and so is many times faster than qualifying and annotating all of them.
"""

from collections.abc import Callable

from sqlglot import exp

from pipetree_assets.commands.converting.sql.types import (
    FLOATS,
    INTEGERS,
    SOME_DECIMAL,
    TIMESTAMPS,
    common_type,
    is_decimal,
    type_name,
)

# Each column's type, or None if that is unknown, by its name in lower case.
Columns = dict[str, str | None]
# This name stands for any number of further columns that are not known.
OTHERS = "*"

_RESULTS = {
    "bigint": "Count CountIf RowNumber Rank DenseRank Ntile Length StrPosition DateDiff TimestampDiff DatetimeDiff "
    "Year Quarter Month Week WeekOfYear Day DayOfMonth DayOfWeek DayOfWeekIso DayOfYear Hour Minute ArraySize Sign",
    "double": "Pow Sqrt Ln Log Exp Stddev StddevPop StddevSamp Variance VariancePop Corr PercentRank CumeDist "
    "TimeToUnix Rand Pi Sin Cos Tan Asin Acos Atan Atan2 Radians Degrees Median PercentileCont",
    "string": "Concat ConcatWs DPipe Lower Upper Initcap Trim Substring Left Right Replace Pad SplitPart MD5 SHA2 "
    "RegexpReplace RegexpExtract GroupConcat TimeToStr ToChar JSONExtract JSONExtractScalar Dayname Monthname",
    "boolean": "And Or Not Boolean LogicalOr LogicalAnd RegexpLike Contains StartsWith EndsWith",
    "date": "Date CurrentDate LastDay DateFromParts TsOrDsToDate StrToDate",
    "timestamp": "StrToTime CurrentDatetime TimestampFromParts ConvertTimezone",
    "timestamptz": "CurrentTimestamp UnixToTime",
    "interval": "Interval",
    "null": "Null",
}
_RESULT_OF = {name: kind for kind, names in _RESULTS.items() for name in names.split()}
# These have the type of their first argument.
_PASSING = (
    *(exp.Alias, exp.Paren, exp.Neg, exp.Abs, exp.Round, exp.Floor, exp.Ceil, exp.Nullif, exp.Min, exp.Max),
    *(exp.Window, exp.Filter, exp.IgnoreNulls, exp.WithinGroup, exp.Order, exp.AnyValue, exp.ArgMax, exp.ArgMin),
    *(exp.Lag, exp.Lead, exp.First, exp.Last, exp.FirstValue, exp.LastValue, exp.NthValue),
)
TRUNCATIONS = (exp.DateTrunc, exp.TimestampTrunc, exp.DatetimeTrunc)
ADDITIONS = (exp.DateAdd, exp.TimestampAdd, exp.DatetimeAdd, exp.TimeAdd)
SUBTRACTIONS = (exp.DateSub, exp.TimestampSub, exp.DatetimeSub)
DAY_UNITS = ("day", "week", "month", "quarter", "year")


class Inference:
    def __init__(self, adapter: str, columns_of: Callable[[exp.Table], Columns]) -> None:
        self._adapter, self._columns_of = adapter, columns_of
        self._keeps_dates = adapter in ("snowflake", "bigquery")
        # Each entry holds its node, so that no other node gets that id.
        self._outputs: dict[int, tuple[exp.Expr, Columns]] = {}

    def outputs(self, query: exp.Expr) -> Columns:
        if id(query) not in self._outputs:
            # A recursive query finds this.
            self._outputs[id(query)] = query, {OTHERS: None}
            self._outputs[id(query)] = query, self._find_outputs(query)
        return self._outputs[id(query)][1]

    def _find_outputs(self, query: exp.Expr) -> Columns:
        if isinstance(query, exp.Subquery):
            return self.outputs(query.this)
        if isinstance(query, exp.SetOperation):
            left, right = self.outputs(query.this), self.outputs(query.expression)
            if len(left) != len(right) or OTHERS in left or OTHERS in right:
                return dict.fromkeys(left)
            pairs = {name: [left[name], kind] for name, kind in zip(left, right.values(), strict=True)}
            prefers_text = self._adapter == "duckdb"
            return {
                name: "string" if prefers_text and "string" in pair else common_type(pair)
                for name, pair in pairs.items()
            }
        if not isinstance(query, exp.Select):
            return {OTHERS: None}
        found: Columns = {}
        for place, item in enumerate(query.expressions):
            if star := star_of(item):
                left_out = {column.name.lower() for column in star.args.get("except_") or []}
                found |= {name: kind for name, kind in self.expanded(query, item).items() if name not in left_out}
            else:
                found[item.output_name.lower() or f"_c{place}"] = self.type_of(item)
        return found

    def expanded(self, select: exp.Select, star: exp.Expr) -> Columns:
        """Gives the columns that `*` or `table.*` stands for."""
        wanted = star.text("table").lower()
        sources = [columns for alias, columns in self.sources(select) if wanted in ("", alias)]
        return {name: kind for columns in sources or [{OTHERS: None}] for name, kind in columns.items()}

    def sources(self, select: exp.Select) -> list[tuple[str, Columns]]:
        clauses = [select.args.get("from_"), *(select.args.get("joins") or []), *(select.args.get("laterals") or [])]
        return [(clause.this.alias_or_name.lower(), self._source(clause.this)) for clause in clauses if clause]

    def _source(self, source: exp.Expr) -> Columns:
        if source.args.get("pivots"):
            return {OTHERS: None}
        if not isinstance(source, exp.Table):
            return _renamed(self.outputs(source), source)
        if cte := cte_of(source):
            return _renamed(_renamed(self.outputs(cte.this), cte), source)
        return _renamed(self._columns_of(source), source)

    def type_of(self, node: exp.Expr) -> str | None:
        if "type" not in node.meta:
            # An alias that names itself finds this.
            node.meta["type"] = None
            node.meta["type"] = self._find_type(node)
        return node.meta["type"]

    def _find_type(self, node: exp.Expr) -> str | None:
        match node:
            case exp.Column():
                return self._column_type(node)
            case exp.Literal():
                is_double = "e" in node.name.lower() or self._adapter == "bigquery"
                return "string" if node.is_string else "int" if node.is_int else "double" if is_double else SOME_DECIMAL
            case exp.Cast():
                return type_name(node.to, self._adapter)
            case exp.Subquery():
                return next(iter(self.outputs(node).values()), None)
            case exp.Predicate():
                return "boolean"
            case exp.Case():
                return self._common(*(arm.args["true"] for arm in node.args["ifs"]), node.args.get("default"))
            case exp.If():
                return self._common(node.args["true"], node.args.get("false"))
            case exp.Coalesce() | exp.Greatest() | exp.Least() | exp.Distinct():
                return self._common(node.this, *node.expressions)
            case exp.Add() | exp.Sub() | exp.Mul() | exp.Mod() | exp.IntDiv() | exp.Div() | exp.SafeDivide():
                return self._arithmetic(node, self.type_of(node.this), self.type_of(node.expression))
            case exp.Sum():
                kind = self.type_of(node.this)
                # PostgreSQL's sum of bigints is a numeric, which it divides with a fraction.
                if is_decimal(kind) or (self._adapter, kind) == ("postgres", "bigint"):
                    return SOME_DECIMAL
                return "bigint" if kind in INTEGERS else kind
            case exp.Avg():
                return "double" if self._adapter == "duckdb" else common_type([self.type_of(node.this), SOME_DECIMAL])
            case exp.Extract():
                return "double" if self._adapter == "postgres" or node.name.lower() == "epoch" else "bigint"
            case exp.AtTimeZone():
                return {"timestamp": "timestamptz", "timestamptz": "timestamp"}.get(self.type_of(node.this) or "")
            case exp.Anonymous():
                return "timestamptz" if node.name.lower() == "now" else None
        if isinstance(node, TRUNCATIONS + ADDITIONS + SUBTRACTIONS):
            kind = self.type_of(node.this)
            is_date = kind == "date" and self._keeps_dates and unit_of(node) in DAY_UNITS
            return kind if is_date or kind in TIMESTAMPS or (self._keeps_dates and not kind) else "timestamp"
        return self.type_of(node.this) if isinstance(node, _PASSING) else _RESULT_OF.get(type(node).__name__)

    def _common(self, *nodes: exp.Expr | None) -> str | None:
        return common_type([self.type_of(node) for node in nodes if node])

    def _arithmetic(self, node: exp.Expr, left: str | None, right: str | None) -> str | None:
        kinds = {left, right}
        if kinds & {"date", *TIMESTAMPS}:
            if kinds <= {"date", *TIMESTAMPS}:
                return "bigint" if kinds == {"date"} else "interval"
            if "interval" in kinds:
                return "timestamptz" if "timestamptz" in kinds else "timestamp"
            return "date" if "date" in kinds and kinds & set(INTEGERS) else None
        if "interval" in kinds:
            return "interval" if isinstance(node, exp.Mul | exp.Div) or kinds == {"interval"} else None
        kind = common_type([left, right])
        if isinstance(node, exp.Div | exp.SafeDivide) and self._adapter != "postgres":
            return "double" if self._adapter == "duckdb" or kind in INTEGERS + FLOATS else kind and SOME_DECIMAL
        return SOME_DECIMAL if is_decimal(kind) else kind

    def _column_type(self, column: exp.Column) -> str | None:
        name, table, select = column.name.lower(), column.table.lower(), column.parent_select
        while select:
            sources = [columns for alias, columns in self.sources(select) if table in ("", alias)]
            if holder := next((columns for columns in sources if name in columns), None):
                return holder[name]
            if any(OTHERS in columns for columns in sources):
                return None
            if not table and (alias := alias_named(select, name)):
                return self.type_of(alias)
            select = select.parent_select
        return None


def unit_of(node: exp.Expr) -> str:
    """Gives a date function's unit in the singular. BigQuery's `week` names the day on which it starts."""
    unit = node.args.get("unit")
    if isinstance(unit, exp.WeekStart):
        return "week"
    return unit.name.lower().removesuffix("s") if unit else "day"


def star_of(item: exp.Expr) -> exp.Star | None:
    star = item.this if isinstance(item, exp.Column) else item
    return star if isinstance(star, exp.Star) else None


def alias_named(select: exp.Select, name: str) -> exp.Alias | None:
    return next(
        (item for item in select.expressions if isinstance(item, exp.Alias) and item.alias.lower() == name), None
    )


def cte_of(table: exp.Table) -> exp.CTE | None:
    """Finds the nearest CTE of that name which the table can see."""
    name, child, node = table.name.lower(), None, None if table.db else table.parent
    while node:
        visible = []
        if isinstance(node, exp.With):
            visible = node.expressions if node.recursive or child is None else node.expressions[: child.index]
        elif (clause := node.args.get("with_")) and clause is not child:
            visible = clause.expressions
        if found := next((cte for cte in visible if cte.alias.lower() == name), None):
            return found
        child, node = node, node.parent
    return None


def _renamed(columns: Columns, source: exp.Expr) -> Columns:
    """Applies the names of an alias such as `t(a, b)`."""
    names = [name.lower() for name in source.alias_column_names]
    if not names:
        return columns
    if OTHERS in columns:
        return dict.fromkeys(names)
    return dict(zip([*names, *list(columns)[len(names) :]], columns.values(), strict=False))
