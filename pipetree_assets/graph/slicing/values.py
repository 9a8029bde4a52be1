"""The expressions by which rows can be told to belong to a slice: functions of one row that we can compute again."""

import re
from collections.abc import Callable, Iterator

from sqlglot import exp

# Each is written out by sqlglot with the meaning that it was read with.
_OF_ONE_ROW = (
    *(exp.Column, exp.Identifier, exp.Literal, exp.Null, exp.Boolean, exp.Paren, exp.Var),
    *(exp.Cast, exp.TryCast, exp.DataType, exp.DataTypeParam, exp.Coalesce, exp.Nullif, exp.Case, exp.If),
    *(exp.Add, exp.Sub, exp.Mul, exp.Mod, exp.IntDiv, exp.Neg),
    *(exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Is, exp.Not, exp.And, exp.Or),
    *(exp.Upper, exp.Lower, exp.Trim, exp.Substring, exp.Left, exp.Right, exp.Pad),
    *(exp.Concat, exp.ConcatWs, exp.DPipe, exp.MD5, exp.SHA, exp.SHA2),
    *(exp.TsOrDsToDate, exp.TimestampTrunc, exp.DateTrunc, exp.TimeToStr, exp.TimeStrToTime, exp.Extract),
    *(exp.Year, exp.Quarter, exp.Month, exp.WeekOfYear, exp.Day, exp.Hour),
)
# sqlglot translates a date's format there and back, and not every letter survives that.
_PLAIN_FORMAT = re.compile(r"(%[Ymd](strict)?|[-/. ])+")


def is_of_one_row(value: exp.Expr) -> bool:
    def is_known(node: exp.Expr) -> bool:
        form = node.args.get("format")
        if isinstance(node, exp.Cast) and node.to.is_type("float", "double"):
            return False
        return type(node) in _OF_ONE_ROW and (not form or bool(_PLAIN_FORMAT.fullmatch(form.name)))

    return value.find(exp.Column) is not None and all(map(is_known, value.walk()))


def column(name: str) -> exp.Column:
    return exp.column(name, quoted=True)


def substituted(value: exp.Expr, meaning: Callable[[exp.Column], exp.Expr | None]) -> exp.Expr | None:
    """Returns the value with each column replaced by its meaning; None if one has none."""
    if isinstance(value := value.unnest(), exp.Column):
        return meaning(value)
    value = value.copy()
    for found in list(value.find_all(exp.Column)):
        if (meant := meaning(found)) is None:
            return None
        # AND and OR count as functions too.
        is_closed = isinstance(meant, exp.Column | exp.Func) and not isinstance(meant, exp.Binary)
        found.replace(meant.copy() if is_closed else exp.paren(meant))
    return value


def conjuncts(condition: exp.Expr | None) -> Iterator[exp.Expr]:
    pending = [condition] if condition else []
    while pending:
        if isinstance(part := pending.pop(), exp.And | exp.Paren | exp.Where):
            pending += reversed(list(part.iter_expressions()))
        else:
            yield part
