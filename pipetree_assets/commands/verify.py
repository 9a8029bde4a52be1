"""Computes a table's logic on both engines and compares the results. Nothing is written to the warehouse."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import zip_longest
from pathlib import Path
from typing import Any, Literal

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from pipetree_assets.engine.dialect import Refused
from pipetree_assets.engine.errors import is_from_engine
from pipetree_assets.engine.footers import Footers
from pipetree_assets.engine.user_code import importable
from pipetree_assets.errors import WarehouseError
from pipetree_assets.graph.dependencies import Graph
from pipetree_assets.logic.handover.engines import Engines
from pipetree_assets.logic.handover.inputs import Input, finder
from pipetree_assets.logic.handover.messages import Rows, Task
from pipetree_assets.logic.handover.result_files import write_rows
from pipetree_assets.logic.mistakes import explaining
from pipetree_assets.logic.platform import Platform
from pipetree_assets.merge.sql.signed import NET, ROW, net
from pipetree_assets.redaction import MASK, without_quoted_values
from pipetree_assets.report.failures import describe
from pipetree_assets.storage import LocalLocation
from pipetree_assets.table.changes import CAME, SIGN, WENT
from pipetree_assets.table.schema.conversion import NESTED
from pipetree_assets.table.schema.row_hash import row_hash

# The engines add doubles in different orders, which shows in the last few of their 16 digits.
_DOUBLE_FORMAT = "%.11e"


@dataclass(frozen=True)
class Side:
    """One engine's result."""

    columns: list[str]
    rows: int
    # How many of its rows the other engine's result lacks, and the first of them.
    extra_rows: int
    examples: list[list[Any]]


@dataclass(frozen=True)
class Comparison:
    status: Literal["same", "differs", "spark only", "failed"]
    remarks: list[str] = field(default_factory=list)
    # By engine, where both gave a result.
    sides: dict[str, Side] = field(default_factory=dict)


def verify(graph: Graph, platform: Platform, fqn: str, examples: int) -> Comparison:
    """The platform's engine is the embedded one, and its local Spark has started."""

    @cache
    def pinned(parent: str) -> Input:
        view = platform.warehouse.open(graph.pipeline.tables[parent])
        if not view.state.is_built:
            raise WarehouseError(f"The input {parent} has never been built. Run it first.")
        return Input(parent, view)

    def redact(text: str) -> str:
        return without_quoted_values(platform.redact(text)) if graph.handles_pii(fqn) else platform.redact(text)

    task = Task(graph.logic[fqn], graph.pipeline.base_dir, graph.modules[fqn])
    with ExitStack() as cleanup:
        engines = Engines(platform, task, finder(graph, pinned), cleanup)
        folder = cleanup.enter_context(platform.local_spark.folder())
        cleanup.enter_context(importable(task.base_dir, task.modules))
        try:
            on_spark = engines.on_local_spark()
        except Exception as error:
            return Comparison("failed", [f"on Apache Spark: {describe(error, redact).message}"])
        doubts: list[str] = []
        try:
            with platform.classifying_errors(), explaining(task):
                embedded = write_rows(platform.engine, engines.on_own(doubts.append), folder / "embedded")
        except Exception as error:
            message = describe(error, redact).message
            if isinstance(error, Refused) or is_from_engine(error.__cause__ or error):
                return Comparison("spark only", [f"the embedded engine fails on it: {message}"])
            return Comparison("differs", [f"only the embedded engine fails: {message}"])
        comparison = _compare(platform, folder, embedded, on_spark, examples)
    if comparison.status == "same":
        return comparison
    comparison = replace(comparison, sides={name: _masked(graph, fqn, side) for name, side in comparison.sides.items()})
    remarks = [f"a run with Java hands this over, as {doubt}" for doubt in doubts[:1]]
    remarks = remarks or ["a run computes this on the embedded engine; for Spark's result, set `engine: spark`"]
    if graph.pipeline.tables[fqn].engine:
        remarks = [f"a run uses `engine: {graph.pipeline.tables[fqn].engine}`"]
    if task.logic.language == "sql" and not task.logic.pure:
        remarks.append("the logic may read the clock, chance or outside data, which differ between any two runs")
    return replace(comparison, remarks=comparison.remarks + remarks)


def _masked(graph: Graph, fqn: str, side: Side) -> Side:
    hidden = {place for place, name in enumerate(side.columns) if graph.is_pii(fqn, name)}
    rows = [[MASK if place in hidden else value for place, value in enumerate(row)] for row in side.examples]
    return replace(side, examples=rows)


def _compare(platform: Platform, folder: Path, embedded: Rows, on_spark: Rows, examples: int) -> Comparison:
    engine = platform.engine
    results = {"embedded": embedded, "spark": on_spark}
    schemas = {name: T.StructType.fromJson(dict(result.schema)) for name, result in results.items()}
    remarks = _column_differences(*schemas.values())
    if len(schemas["embedded"]) != len(schemas["spark"]):
        return Comparison("differs", remarks)
    stored = {name: T.StructType.fromJson(dict(result.file_schema)) for name, result in results.items()}
    footers, frames = Footers(LocalLocation(folder)), {}
    for name, result in results.items():
        rows = footers.read(engine, engine.session, [LocalLocation(file) for file in result.files], stored[name])
        frames[name] = rows.selectExpr("*", f"{_digest(stored[name], list(stored.values()))} as digest")
    sides = {}
    for (name, frame), other in zip(frames.items(), reversed(frames.values()), strict=True):
        surplus = _surplus(frame, other)
        count = surplus.selectExpr("coalesce(sum(copies), 0)").collect()[0][0]
        shown = frame.join(surplus.orderBy("digest").limit(examples), "digest", "left_semi").dropDuplicates(["digest"])
        found = sorted(engine.rows(shown.select(*stored[name].names)), key=str) if count else []
        sides[name] = Side(schemas[name].names, frame.count(), count, found)
    return Comparison(
        "differs" if remarks or any(side.extra_rows for side in sides.values()) else "same", remarks, sides
    )


def _column_differences(embedded: T.StructType, on_spark: T.StructType) -> list[str]:
    described = ([f"`{f.name}` {f.dataType.simpleString()}" for f in schema.fields] for schema in (embedded, on_spark))
    return [
        f"column {place} is {ours} on the embedded engine, and {theirs} on Spark"
        for place, (ours, theirs) in enumerate(zip_longest(*described, fillvalue="missing"), 1)
        if ours != theirs
    ]


def _digest(own: T.StructType, both: Sequence[T.StructType]) -> str:
    """Gives SQL for a hash of the row. A column whose types differ is compared by value, as a number or as text."""
    values: list[tuple[str, T.DataType]] = []
    for column in own.fields:
        kinds = [schema[column.name].dataType for schema in both]
        is_mixed = kinds[0] != kinds[1]
        if all(isinstance(kind, T.NumericType) for kind in kinds) and (is_mixed or kinds[0] == T.DoubleType()):
            number = f"cast({column.name} as double)"
            text = f"if(isnan({number}), 'NaN', format_string('{_DOUBLE_FORMAT}', {number} + 0d))"
            values.append((f"if({number} is null, null, {text})", T.StringType()))
        elif is_mixed and not isinstance(column.dataType, NESTED):
            values.append((f"cast({column.name} as string)", T.StringType()))
        else:
            values.append((column.name, column.dataType))
    return row_hash(values)


def _surplus(frame: DataFrame, other: DataFrame) -> DataFrame:
    """Gives each digest that `frame` has more often than `other`, with the number of `copies` more."""
    signed = frame.selectExpr("digest", f"{CAME} as {SIGN}").union(other.selectExpr("digest", f"{WENT} as {SIGN}"))
    return net(signed, "digest").where(f"{NET} > 0").selectExpr(f"{ROW} as digest", f"{NET} as copies")
