"""Runs the cases of one file."""

from collections import Counter
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

import pyarrow as pa
from pyspark.sql.types import DataType

from pipetree_assets.commands.testing.cases import Case, Rows, Suite
from pipetree_assets.commands.testing.given import GivenParent
from pipetree_assets.commands.testing.values import by_column, typed
from pipetree_assets.config.by_name import ByName
from pipetree_assets.engine.pyspark_private import arrow_type, from_arrow_schema
from pipetree_assets.engine.user_code import importable
from pipetree_assets.errors import EngineError, LogicError, did_you_mean
from pipetree_assets.graph.dependencies import Graph
from pipetree_assets.logic.answer import Answer, answering
from pipetree_assets.logic.handover.inputs import Find, Input, finder
from pipetree_assets.logic.handover.messages import Task
from pipetree_assets.logic.platform import Platform
from pipetree_assets.report.failures import describe
from pipetree_assets.report.tables import table_lines, text_of

# A result that has so many rows more than expected is not read to its end.
_SPARE_ROWS = 1000
_SHOWN_ROWS = 20
# The engine works on one case while Python prepares another.
_AT_ONCE = 3


@dataclass(frozen=True)
class Outcome:
    case: Case
    # These say why it failed. There are none if it passed.
    faults: list[str]
    notes: list[str] = field(default_factory=list)


def run_suite(graph: Graph, platform: Platform, suite: Suite) -> Iterator[Outcome]:
    """The platform's warehouse is an empty folder for scratch files."""
    parents = {
        fqn: GivenParent.of(
            graph.pipeline.declared[fqn],
            [row for case in suite.cases for row in case.given.get(fqn, [])],
            suite.types.get(fqn, {}),
        )
        for fqn in {fqn for case in suite.cases for fqn in case.given}
    }
    base_dir, modules = graph.pipeline.base_dir, graph.modules[suite.fqn]
    engine_key = graph.pipeline.declared[suite.fqn].engine

    def run(case: Case) -> Outcome:
        logic = case.graph.logic[suite.fqn]
        task, notes = Task(logic, base_dir, modules, limit=len(case.expect) + _SPARE_ROWS), list[str]()
        try:
            find = _given(case.graph, platform, parents, case)
            with importable(base_dir, modules), answering(platform, task, find, notes.append, engine_key) as answer:
                faults = _differences(case.expect, answer)
        except Exception as error:
            if isinstance(error, EngineError) and platform.started_engine is None:
                raise
            faults = [describe(error, platform.redact).message]
            if "no column" in faults[0].lower():
                faults.append("A parent has the columns that some row in this file gives it. `name: null` will do.")
        return Outcome(case, faults, notes)

    with ThreadPoolExecutor(_AT_ONCE) as pool:
        yield from pool.map(run, suite.cases)


def _given(graph: Graph, platform: Platform, parents: Mapping[str, GivenParent], case: Case) -> Find:
    """A view that is given stands for itself, and any other is computed."""
    work, inputs, otherwise = platform.workspace(platform.warehouse.dry_runs), {}, finder(graph, _not_given)
    for fqn, rows in case.given.items():
        table = parents[fqn].holding(rows)
        schema = from_arrow_schema(table.schema).jsonValue()
        inputs[fqn] = Input(fqn, platform.warehouse.open(fqn).with_files(work.stage_arrow(table), work, schema=schema))
    return lambda name: inputs.get(graph.resolve(name) or "") or otherwise(name)


def _not_given(fqn: str) -> Input:
    raise LogicError(f"The logic reads {fqn}, which `given` lacks. For no rows, write `{fqn}: []`.")


def _differences(expected: Rows, answer: Answer) -> list[str]:
    """Only the columns that an expected row names are compared, and rows in any order."""
    places = ByName((name, place) for place, name in enumerate(answer.columns))
    if len(places) < len(answer.columns):
        return ["Two columns of the result have one name, which no table can store."]
    names = list(by_column(expected)) or answer.columns
    for name in (name for name in names if name not in places):
        return [f"The result lacks `{name}`.{did_you_mean(name, answer.columns)} It has: {', '.join(answer.columns)}."]
    types = {name: answer.schema[places[name]].dataType for name in names}
    actual = Counter(tuple(_shown(row[places[name]]) for name in types) for row in answer.rows)
    written = (ByName(row.items()) for row in expected)
    wanted = Counter(tuple(_expected(row.get(name), kind) for name, kind in types.items()) for row in written)
    if actual == wanted:
        return []
    sides = {"missing": wanted - actual, "unexpected": actual - wanted}
    rows = [[word, *row] for word, side in sides.items() for row in sorted(side.elements(), key=repr)[:_SHOWN_ROWS]]
    counts = ", ".join(f"{side.total()} {word}" for word, side in sides.items() if side)
    return [f"{(wanted & actual).total()} row(s) as expected, {counts}", *table_lines(["", *names], rows)]


def _expected(value: Any, kind: DataType) -> str | None:
    with suppress(ValueError, pa.ArrowException):
        return _shown(typed(value, arrow_type(kind)))
    return f"{text_of(value)} (not a {kind.simpleString()})"


def _shown(value: Any) -> str | None:
    return None if value is None else text_of(_rounded(value))


def _rounded(value: Any) -> Any:
    """The last digits of a double depend on the order in which it was summed."""
    match value:
        case float():
            return float(f"{value:.12g}") + 0
        case Decimal() if not value:
            return abs(value)
        case list():
            return list(map(_rounded, value))
        case dict():
            return {key: _rounded(value[key]) for key in sorted(value, key=str)}
    return value
