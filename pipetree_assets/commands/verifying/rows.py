"""Compares two results row by row, in any order. The engine does the work, so their size does not matter."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from pipetree_assets.logic.handover.messages import Rows
from pipetree_assets.merge.sql.frames import totals
from pipetree_assets.redaction import MASK
from pipetree_assets.storage import LocalLocation
from pipetree_assets.table.changes import CAME, WENT
from pipetree_assets.table.schema.conversion import FLOATS, NESTED, TIMES
from pipetree_assets.table.schema.row_hash import Value, row_hash
from pipetree_assets.table.workspace import Workspace

# Engines add doubles in different orders, which shows in the last few of their 16 digits. Two numbers count as equal
# if they round to the same at this many digits or at one fewer, since close numbers may lie across a rounding limit.
DOUBLE_DIGITS, FLOAT_DIGITS = 12, 6


@dataclass(frozen=True)
class Side:
    """One of the two results."""

    columns: list[str]
    rows: int
    # How many of its rows the other result lacks, and the first of them.
    extra_rows: int
    examples: list[list[Any]]

    def masked(self, is_pii: Callable[[str], bool]) -> "Side":
        hidden = {place for place, name in enumerate(self.columns) if is_pii(name)}
        rows = [[MASK if place in hidden else value for place, value in enumerate(row)] for row in self.examples]
        return replace(self, examples=rows)


@dataclass(frozen=True)
class Comparison:
    status: Literal["same", "differs", "spark only", "missing", "skipped", "failed"]
    remarks: list[str] = field(default_factory=list)
    # By the words for where each is, such as `on spark`. It is empty unless both gave a result.
    sides: dict[str, Side] = field(default_factory=dict)


@dataclass(frozen=True)
class Result:
    names: list[str]
    # Its columns are named `c0`, `c1` and so on.
    frame: DataFrame
    types: list[T.DataType]

    @staticmethod
    def of(work: Workspace, rows: Rows) -> "Result":
        schema = T.StructType.fromJson(dict(rows.file_schema))
        frame = work.read([LocalLocation(file) for file in rows.files], schema)
        return Result([field["name"] for field in rows.schema["fields"]], frame, [field.dataType for field in schema])

    def only(self, places: Sequence[int]) -> "Result":
        frame = self.frame.selectExpr(*(f"c{place} as c{new}" for new, place in enumerate(places)))
        return Result([self.names[place] for place in places], frame, [self.types[place] for place in places])


def compare_rows(work: Workspace, results: Mapping[str, Result], examples: int) -> dict[str, Side]:
    """Takes two results with as many columns, and matches those by their places."""
    first, second = results.values()
    frames = [
        own.frame.selectExpr(
            "*", *(f"{row_hash(_values(own, other, fewer))} as {name}" for fewer, name in enumerate(["fine", "coarse"]))
        )
        for own, other in ((first, second), (second, first))
    ]
    signed = frames[0].selectExpr("fine", "coarse", f"{CAME} as sign")
    signed = signed.union(frames[1].selectExpr("fine", "coarse", f"{WENT} as sign"))
    unequal = totals(signed, ["fine"], "sum(sign) as sign", "min(coarse) as coarse").where("sign <> 0")
    unequal = work.materialize(unequal)
    sides = {}
    for (where, result), frame, sign in zip(results.items(), frames, (CAME, WENT), strict=True):
        own = unequal.selectExpr("coarse", f"sign * {sign} as copies", f"if(sign * {sign} > 0, fine, null) as fine")
        surplus = totals(own, ["coarse"], "sum(copies) as copies", "min(fine) as fine").where("copies > 0")
        count = surplus.selectExpr("coalesce(sum(copies), 0)").collect()[0][0]
        shown = frame.join(surplus.select("fine").orderBy("fine").limit(examples), "fine", "left_semi").dropDuplicates(
            ["fine"]
        )
        found = sorted(work.engine.rows(shown.drop("fine", "coarse")), key=str) if count and examples else []
        sides[where] = Side(result.names, result.frame.count(), count, found)
    return sides


def unequal_columns(first: Result, second: Result) -> list[int]:
    """Gives the places of the columns whose values differ, each taken by itself."""

    def sums(own: Result, other: Result, fewer_digits: int) -> Sequence[Any]:
        values = _values(own, other, fewer_digits)
        return own.frame.selectExpr(*(f"sum(cast({row_hash([v])} as decimal(28, 0)))" for v in values)).collect()[0]

    pairs = [list(zip(sums(first, second, fewer), sums(second, first, fewer), strict=True)) for fewer in (0, 1)]
    return [place for place in range(len(first.names)) if all(each[place][0] != each[place][1] for each in pairs)]


def _values(own: Result, other: Result, fewer_digits: int) -> list[Value]:
    return [
        _value(f"c{place}", *kinds, fewer_digits)
        for place, kinds in enumerate(zip(own.types, other.types, strict=True))
    ]


def _value(column: str, own: T.DataType, other: T.DataType, fewer_digits: int) -> Value:
    """A column whose types differ is compared by value: as a number, as a time or as text."""
    kinds, text = (own, other), T.StringType()
    are_numbers = all(isinstance(kind, T.NumericType) for kind in kinds)
    if are_numbers and any(isinstance(kind, FLOATS) for kind in kinds):
        digits = (FLOAT_DIGITS if T.FloatType() in kinds else DOUBLE_DIGITS) - fewer_digits
        number = f"cast({column} as double)"
        rounded = f"if(isnan({number}), 'NaN', format_string('%.{digits - 1}e', {number} + 0d))"
        return f"if({number} is null, null, {rounded})", text
    if own.simpleString() == other.simpleString():
        return column, own
    if are_numbers:
        scale = max(getattr(kind, "scale", 0) for kind in kinds)
        return f"coalesce(cast(try_cast({column} as decimal(38, {scale})) as string), cast({column} as string))", text
    if all(isinstance(kind, TIMES) for kind in kinds):
        return f"cast({column} as timestamp)", T.TimestampType()
    return (f"to_json({column})" if isinstance(own, NESTED) else f"cast({column} as string)"), text
