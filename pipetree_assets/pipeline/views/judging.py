"""Judges a view's rows. Each check is a query for the rows that fail it, so the view is never stored."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from pyspark.sql import types as T

from pipetree_assets.config.by_name import by_name
from pipetree_assets.config.checks import Check, Reference
from pipetree_assets.config.model import Table
from pipetree_assets.errors import BatchError, PipetreeError, did_you_mean
from pipetree_assets.graph.logic_files import Logic
from pipetree_assets.graph.sql import quote, sql_words
from pipetree_assets.logic.answer import answering
from pipetree_assets.logic.handover.choice import ACCEPT_BY_STORING
from pipetree_assets.logic.handover.inputs import Input, finder
from pipetree_assets.logic.handover.messages import Task
from pipetree_assets.merge.judging.checks import findings_of, require_matchable
from pipetree_assets.pipeline.attempt import Parents
from pipetree_assets.pipeline.run import Run
from pipetree_assets.pipeline.table_checks import COUNTED_ROWS, count_and_examples
from pipetree_assets.results import Findings, Report, Verdict
from pipetree_assets.table.schema.conversion import NESTED

_EXAMPLE_COLUMNS = 8


def judge_view(run: Run, view: Table, parents: Parents) -> Findings:
    with Report() as report:
        queries = _Queries(run, parents, report)
        fields = queries.fields(view.fqn)
        _require_declared_columns(view, fields, report)
        verdicts = []
        for check in view.table_checks:
            with _naming(check):
                verdicts.append(_judge(queries, view, fields, check))
        report.add(findings_of(verdicts, "warn"))
    return report.findings


@dataclass(frozen=True)
class _Queries:
    run: Run
    parents: Parents
    report: Report

    def answer(self, logic: Logic, limit: int = COUNTED_ROWS + 1) -> tuple[T.StructType, list[list[Any]]]:
        graph, platform = self.run.graph, self.run.platform
        find = finder(graph, lambda fqn: Input(fqn, self.parents[fqn]))
        task = Task(logic, graph.pipeline.base_dir, limit=limit)
        with answering(platform, task, find, self.report.note, None, ACCEPT_BY_STORING) as answer:
            return answer.schema, list(answer.rows)

    def fields(self, fqn: str) -> list[T.StructField]:
        return self.answer(Logic.of_query(f"select * from {_quoted(fqn)}"), limit=0)[0].fields


@contextmanager
def _naming(check: Check) -> Iterator[None]:
    try:
        yield
    except PipetreeError as error:
        error.args = (f"check {check.name}: {error}",)
        raise


def _require_declared_columns(view: Table, fields: list[T.StructField], report: Report) -> None:
    found = by_name(fields)
    for name, column in view.columns.items():
        if name not in found and not column.type:
            report.note(f"`columns` has `{name}`, which the view lacks.{did_you_mean(name, [f.name for f in fields])}")
        elif column.type and (actual := _field(fields, name).dataType.simpleString()) != column.type:
            raise BatchError(
                f"Column `{name}` is declared as {column.type} and is {actual} in the view, which converts nothing. "
                f"Write `cast(... as {column.type})` in its query, or declare {actual}."
            )


def _judge(queries: _Queries, view: Table, fields: list[T.StructField], check: Check) -> Verdict:
    graph, name, blocks = queries.run.graph, _quoted(view.fqn), check.on_fail == "fail"
    if check.min_rows is not None:
        ((total,),) = queries.answer(Logic.of_query(f"select count(*) from {name}"))[1]
        message = f"{total} row(s), and at least {check.min_rows} are needed"
        return Verdict(check.name, total >= check.min_rows, message, blocks)
    if check.sql:
        logic, finding = graph.check_logic[view.fqn][check.name], f"row(s) come from {check.sql.name}"
    elif check.unique:
        logic, finding = Logic.of_query(_repeats(name, fields, check.unique)), "value(s) repeat"
    elif check.references:
        logic, finding = Logic.of_query(_unmatched(queries, name, fields, check.references)), "row(s) have no match"
    else:
        logic, finding = Logic.of_query(_unmet(name, fields, check.expect or "")), "row(s) fail"
    schema, rows = queries.answer(logic)
    if not rows:
        return Verdict(check.name, True, "the view passes", blocks)
    plain = by_name(field for field in fields if not isinstance(field.dataType, NESTED))
    # Anything that a query computes may be made of a `pii` column.
    may_derive = bool(check.sql) and graph.is_pii(view.fqn, None)
    masked = {n for n in schema.names if graph.is_pii(view.fqn, n) or (may_derive and n not in plain)}
    count, such_as = count_and_examples(schema.names, rows, masked)
    return Verdict(check.name, False, f"{count} {finding}, such as {such_as}", blocks)


def _unmet(view: str, fields: list[T.StructField], condition: str) -> str:
    """A row for which the condition is NULL fails. The examples start with the columns that it names."""
    words = sql_words(condition)
    scalars = [field.name for field in fields if not isinstance(field.dataType, (*NESTED, T.BinaryType))]
    shown = sorted(scalars, key=lambda name: name.lower() not in words)[:_EXAMPLE_COLUMNS]
    # The condition may end in a comment.
    return f"select {', '.join(map(quote, shown)) or '*'} from {view} where not coalesce(({condition}\n), false)"


def _repeats(view: str, fields: list[T.StructField], columns: list[str]) -> str:
    values = {quote(name): _value(_field(fields, name)) for name in columns}
    listed = ", ".join(f"{value} as {name}" for name, value in values.items())
    return f"select {listed}, count(*) as `rows` from {view} group by {', '.join(values.values())} having count(*) > 1"


def _unmatched(queries: _Queries, view: str, fields: list[T.StructField], reference: Reference) -> str:
    """As for a table, a row with a NULL in one of the columns passes, and text matches a number as text."""
    their_fields, shown, matches, filled = queries.fields(reference.table), [], [], []
    for our_name, their_name in reference.columns.items():
        ours, theirs = _field(fields, our_name), _field(their_fields, their_name, reference.table)
        if not isinstance(ours.dataType, T.NullType):
            require_matchable(ours, reference.table, theirs)
        pair = [_value(ours, "ours."), _value(theirs, "theirs.")]
        if T.StringType() in (ours.dataType, theirs.dataType):
            pair = [f"cast({value} as string)" for value in pair]
        shown.append(f"ours.{quote(ours.name)}")
        matches.append(" = ".join(pair))
        filled.append(f"{shown[-1]} is not null")
    known = f"select * from {_quoted(reference.table)} where {_counts(queries, reference)}"
    return (
        f"select {', '.join(shown)} from {view} as ours left anti join ({known}) as theirs "
        f"on {' and '.join(matches)} where {' and '.join(filled)}"
    )


def _counts(queries: _Queries, reference: Reference) -> str:
    """Gives SQL for the referenced rows that count: the live ones, or any version if a surrogate key is matched."""
    table = queries.run.graph.pipeline.declared[reference.table]
    if table.is_view or (table.surrogate_key or "").lower() in map(str.lower, reference.columns.values()):
        return "true"
    return "_is_current" if table.strategy.keeps_versions else "not _is_deleted"


def _field(fields: list[T.StructField], name: str, owner: str = "the view") -> T.StructField:
    if (field := by_name(fields).get(name)) is None:
        raise BatchError(f"{owner} has no column `{name}`.{did_you_mean(name, [each.name for each in fields])}")
    return field


def _value(field: T.StructField, prefix: str = "") -> str:
    """The embedded engine is not trusted to group or join by bytes."""
    column = prefix + quote(field.name)
    return f"hex({column})" if isinstance(field.dataType, T.BinaryType) else column


def _quoted(fqn: str) -> str:
    return ".".join(map(quote, fqn.split(".")))
