"""Rules for dates and times."""

from sqlglot import exp

from pipetree_assets.commands.converting.sql.inference import ADDITIONS, DAY_UNITS, SUBTRACTIONS, TRUNCATIONS, unit_of
from pipetree_assets.commands.converting.sql.rules import Rewriting, rule, spark
from pipetree_assets.commands.converting.sql.types import INTEGERS, TIMESTAMPS

_CLOCK_UNITS = ("hour", "minute", "second", "millisecond", "microsecond")
_MULTIPLES = {"week": ("day", 7), "quarter": ("month", 3), "year": ("month", 12)}
_BOUNDARIES = {
    "day": "datediff(b, a)",
    "month": "(year(b) - year(a)) * 12 + month(b) - month(a)",
    "quarter": "(year(b) - year(a)) * 4 + quarter(b) - quarter(a)",
    "year": "year(b) - year(a)",
    **{unit: f"timestampdiff({unit}, date_trunc('{unit}', a), date_trunc('{unit}', b))" for unit in _CLOCK_UNITS},
}
_WEEKS_BETWEEN = {
    "duckdb": "datediff(b, a) div 7",
    "snowflake": "datediff(date_trunc('week', b), date_trunc('week', a)) div 7",
    "bigquery": "(datediff(b, a) - dayofweek(b) + dayofweek(a)) div 7",
}
_PARTS = {
    "dow": "dayofweek(x) - 1",
    "dayofweek": "dayofweek(x) - 1",
    "isodow": "weekday(x) + 1",
    "dayofweekiso": "weekday(x) + 1",
    "doy": "dayofyear(x)",
    "dayofyear": "dayofyear(x)",
    "isoweek": "weekofyear(x)",
    "weekiso": "weekofyear(x)",
    "isoyear": "date_part('yearofweek', x)",
    "date": "cast(x as date)",
}


@rule(exp.Add, exp.Sub)
def arithmetic(node: exp.Add | exp.Sub, how: Rewriting) -> exp.Expr | None:
    left, right, sign = how.type_of(node.this), how.type_of(node.expression), "-" * isinstance(node, exp.Sub)
    if sign and left == "date" and (right == "date" or node.expression.is_string):
        return spark("datediff(a, b)", a=node.this, b=node.expression)
    if left == "date" and right in INTEGERS and right != "int":
        return spark(f"date_add(a, cast({sign}n as int))", a=node.this, n=node.expression)
    if sign and {left, right} == {"date", None}:
        how.doubt_type(node, "on Spark the difference of two dates is an interval, not a number")
    count, unit = _as_count(node.expression) or (None, "")
    is_plain = isinstance(node.expression, exp.Interval) and count and count.is_int and unit != "quarter"
    # Spark's sum of a date and an interval is a date, where the warehouses give a timestamp.
    if count and how.type_of(count) in (*INTEGERS, None) and (left == "date" or not is_plain):
        return _shifted(node.this, count, unit, sign)
    return None


def _as_count(node: exp.Expr) -> tuple[exp.Expr, str] | None:
    """Reads `interval (n) day` and `n * interval '1 day'` as `n` days."""
    if isinstance(node, exp.Paren):
        return _as_count(node.this)
    if isinstance(node, exp.Interval) and node.unit and unit_of(node) in DAY_UNITS + _CLOCK_UNITS:
        if not node.this.is_string:
            return node.this, unit_of(node)
        return (exp.Literal.number(node.name), unit_of(node)) if node.name.lstrip("-").isdigit() else None
    for interval, factor in [(node.this, node.expression), (node.expression, node.this)] * isinstance(node, exp.Mul):
        if found := _as_count(interval):
            return factor if found[0].name == "1" else spark("a * b", a=factor, b=found[0]), found[1]
    return None


def _shifted(moment: exp.Expr, count: exp.Expr, unit: str, sign: str) -> exp.Expr:
    unit, times = _MULTIPLES.get(unit, (unit, 1))
    return spark(f"timestampadd({unit}, {sign}n{f' * {times}' * (times > 1)}, x)", n=count, x=moment)


@rule(exp.Interval)
def interval(node: exp.Interval, how: Rewriting) -> None:
    is_shift = isinstance(node.find_ancestor(exp.Add, exp.Sub, exp.DateAdd), exp.Expr) and _as_count(node)
    if not (is_shift or (node.unit and isinstance(node.this, exp.Literal))):
        how.doubt(node, "Spark may not read this interval")


@rule(*ADDITIONS, *SUBTRACTIONS)
def addition(node: exp.Func, how: Rewriting) -> exp.Expr | None:
    count, unit = _as_count(node.expression) or (node.expression, unit_of(node))
    if how.adapter == "duckdb" and how.type_of(count) == "interval":
        return spark("a + b", a=node.this, b=count)
    if unit not in DAY_UNITS + _CLOCK_UNITS:
        how.doubt(node, "Spark may lack this unit")
        return None
    count = exp.Literal.number(count.name) if count.is_string else count
    return _with_its_type(_shifted(node.this, count, unit, "-" * isinstance(node, SUBTRACTIONS)), node, how)


@rule(*TRUNCATIONS)
def truncation(node: exp.Func, how: Rewriting) -> exp.Expr | None:
    unit, start = unit_of(node), node.args["unit"].name.lower()
    if start == "sunday" or (start, how.adapter) == ("week", "bigquery"):
        return _with_its_type(
            spark("timestampadd(day, 1 - dayofweek(x), date_trunc('day', x))", x=node.this), node, how
        )
    unit = "week" if unit == "isoweek" else unit
    if (
        unit not in DAY_UNITS + _CLOCK_UNITS
        or node.args.get("zone")
        or start not in (unit, f"{unit}s", "isoweek", "monday")
    ):
        how.doubt(node, "Spark lacks this unit or zone")
        return None
    return _with_its_type(spark(f"date_trunc('{unit}', x)", x=node.this), node, how)


def _with_its_type(timestamp: exp.Expr, node: exp.Func, how: Rewriting) -> exp.Expr:
    """Snowflake and BigQuery give a date for a date."""
    if (kind := how.type_of(node)) is None:
        how.doubt_type(node, "Spark gives a timestamp for a date too")
    return spark("cast(x as date)", x=timestamp) if kind == "date" else timestamp


@rule(exp.DateDiff, exp.DatetimeDiff, exp.TimestampDiff)
def difference(node: exp.Func, how: Rewriting) -> exp.Expr | None:
    """The warehouses count the boundaries that lie between two times, and Spark counts whole units."""
    unit = unit_of(node)
    template = _WEEKS_BETWEEN.get(how.adapter) if unit == "week" else _BOUNDARIES.get(unit)
    if isinstance(node, exp.TimestampDiff) and how.adapter == "bigquery" and how.type_of(node.this) != "date":
        template = f"timestampdiff({unit}, a, b)" if unit in ("day", *_CLOCK_UNITS) else None
    if not template or (isinstance(start := node.args.get("unit"), exp.WeekStart) and start.name.lower() != "sunday"):
        how.doubt(node, "Spark counts this unit otherwise")
        return None
    return spark(template, a=node.expression, b=node.this)


@rule(exp.Extract)
def extraction(node: exp.Extract, how: Rewriting) -> exp.Expr | None:
    return _part(node, node.name.lower(), node.expression, how)


@rule(exp.TimeToUnix)
def epoch(node: exp.TimeToUnix, how: Rewriting) -> exp.Expr | None:
    return None if how.adapter == "snowflake" else _part(node, "epoch", node.this, how)


@rule(exp.Anonymous)
def unparsed(node: exp.Anonymous, how: Rewriting) -> exp.Expr | None:
    """sqlglot leaves these functions as they are written."""
    match node.name.lower(), node.expressions:
        case "date_part" | "datepart", [part, value] if part.is_string:
            node.meta["type"] = "double" if part.name.lower() == "epoch" else "bigint"
            return _part(node, part.name.lower(), value, how) or spark("date_part(p, x)", p=part, x=value)
        case "now" | "get_current_timestamp", []:
            return exp.CurrentTimestamp()
        case "to_timestamp" | "to_timestamp_ntz", [value] if how.type_of(value) in ("string", "date", *TIMESTAMPS):
            return spark("cast(x as timestamp)", x=value)
    how.doubt(node, "Spark may lack this function, or mean something else by it")
    return None


def _part(node: exp.Expr, part: str, value: exp.Expr, how: Rewriting) -> exp.Expr | None:
    if part == "epoch":
        span, seconds = value.unnest(), "unix_micros(cast({} as timestamp))".format
        if isinstance(span, exp.Sub) and how.type_of(span.expression) != "interval":
            return spark(f"({seconds('a')} - {seconds('b')}) / 1000000", a=span.this, b=span.expression)
        return spark(f"{seconds('x')} / 1000000", x=value)
    if part == "second" and how.adapter != "postgres":
        return spark("second(x)", x=value)
    if part in _PARTS:
        return spark(_PARTS[part], x=value)
    if part not in (*DAY_UNITS, *_CLOCK_UNITS[:3]) or (part, how.adapter) == ("week", "bigquery"):
        how.doubt(node, "Spark lacks this part of a time, or counts it otherwise")
    return None


@rule(exp.Week, exp.Dayname, exp.Monthname)
def named_part(node: exp.Func, how: Rewriting) -> exp.Expr | None:
    if isinstance(node, exp.Week):
        return spark("weekofyear(x)", x=node.this)
    letter = "E" if isinstance(node, exp.Dayname) else "M"
    return spark(f"date_format(x, '{letter * (3 if how.adapter == 'snowflake' else 4)}')", x=node.this)


@rule(exp.UnixToTime)
def from_epoch(node: exp.UnixToTime, how: Rewriting) -> exp.Expr | None:
    """sqlglot's translation loses the fraction of a second."""
    return None if node.args.get("scale") else spark("timestamp_seconds(x)", x=node.this)


@rule(exp.AtTimeZone)
def zone(node: exp.AtTimeZone, how: Rewriting) -> exp.Expr | None:
    if (kind := how.type_of(node.this)) not in TIMESTAMPS:
        how.doubt_type(node, "this is right only for a time with a zone")
    return spark(f"{'to' if kind == 'timestamp' else 'from'}_utc_timestamp(x, z)", x=node.this, z=node.args["zone"])


@rule(exp.LastDay)
def last_day(node: exp.LastDay, how: Rewriting) -> None:
    if node.args.get("unit") and unit_of(node) != "month":
        how.doubt(node, "Spark gives only the last day of a month")
