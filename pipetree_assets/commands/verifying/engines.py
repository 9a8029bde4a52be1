"""Computes a table's logic on both engines and compares the results. Nothing is written to the warehouse."""

from contextlib import ExitStack
from dataclasses import replace
from functools import cache, partial
from itertools import zip_longest
from pathlib import Path

from pyspark.sql import types as T

from pipetree_assets.commands.verifying.rows import Comparison, Result, compare_rows
from pipetree_assets.engine.dialect import Refused
from pipetree_assets.engine.errors import is_from_engine
from pipetree_assets.engine.user_code import importable
from pipetree_assets.errors import WarehouseError
from pipetree_assets.graph.dependencies import Graph
from pipetree_assets.logic.handover.engines import Engines
from pipetree_assets.logic.handover.inputs import Input, finder
from pipetree_assets.logic.handover.messages import Rows, Task
from pipetree_assets.logic.handover.result_files import write_rows
from pipetree_assets.logic.mistakes import explaining
from pipetree_assets.logic.platform import Platform
from pipetree_assets.redaction import without_quoted_values
from pipetree_assets.report.failures import describe
from pipetree_assets.storage import LocalLocation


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
    sides = {where: side.masked(partial(graph.is_pii, fqn)) for where, side in comparison.sides.items()}
    remarks = [f"a run with Java hands this over, as {doubt}" for doubt in doubts[:1]]
    remarks = remarks or ["a run computes this on the embedded engine; for Spark's result, set `engine: spark`"]
    if graph.pipeline.tables[fqn].engine:
        remarks = [f"a run uses `engine: {graph.pipeline.tables[fqn].engine}`"]
    if task.logic.language == "sql" and not task.logic.pure:
        remarks.append("the logic may read the clock, chance or outside data, which differ between any two runs")
    return replace(comparison, remarks=comparison.remarks + remarks, sides=sides)


def _compare(platform: Platform, folder: Path, embedded: Rows, on_spark: Rows, examples: int) -> Comparison:
    schemas = [T.StructType.fromJson(dict(rows.schema)) for rows in (embedded, on_spark)]
    remarks = _column_differences(*schemas)
    if len(schemas[0]) != len(schemas[1]):
        return Comparison("differs", remarks)
    work = platform.workspace(LocalLocation(folder))
    results = {"on embedded": Result.of(work, embedded), "on spark": Result.of(work, on_spark)}
    sides = compare_rows(work, results, examples)
    is_same = not (remarks or any(side.extra_rows for side in sides.values()))
    return Comparison("same" if is_same else "differs", remarks, sides)


def _column_differences(embedded: T.StructType, on_spark: T.StructType) -> list[str]:
    described = ([f"`{f.name}` {f.dataType.simpleString()}" for f in schema.fields] for schema in (embedded, on_spark))
    return [
        f"column {place} is {ours} on the embedded engine, and {theirs} on Spark"
        for place, (ours, theirs) in enumerate(zip_longest(*described, fillvalue="missing"), 1)
        if ours != theirs
    ]
