"""The stage that judges the table as it would be after the write: `sql` checks, and `unique` with `scope: table`."""

from collections.abc import Collection, Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from pipetree_assets.config.by_name import by_name, spellings
from pipetree_assets.config.checks import Check
from pipetree_assets.config.model import AUDIT_COLUMNS, Table
from pipetree_assets.errors import BatchError, PipetreeError, did_you_mean
from pipetree_assets.graph.logic_files import Logic
from pipetree_assets.graph.sql import quote
from pipetree_assets.logic.answer import answering
from pipetree_assets.logic.handover.inputs import Find, Input, finder
from pipetree_assets.logic.handover.messages import Task
from pipetree_assets.merge.judging.checks import findings_of
from pipetree_assets.merge.rows.unknown_member import has_members_key
from pipetree_assets.merge.sql.frames import show
from pipetree_assets.pipeline.plan import Plan
from pipetree_assets.pipeline.storing import write
from pipetree_assets.results import Report, Verdict
from pipetree_assets.table.snapshot import Snapshot

COUNTED_ROWS, _SHOWN_ROWS, _SHOWN_COLUMNS = 10_000, 3, 8


def check_table(plan: Plan) -> Plan:
    """Writes the files and judges the uncommitted result. A failure discards them; otherwise the plan keeps them."""
    attempt, graph, table = plan.attempt, plan.attempt.run.graph, plan.attempt.table
    with ExitStack() as stack, Report() as report, attempt.classifying_errors():
        report.add(plan.findings)
        written = stack.enter_context(write(plan))
        own = plan.preview(written) if plan.merge else attempt.stored
        find = finder(graph, lambda fqn: Input(fqn, own if fqn == table.fqn else attempt.parents[fqn]))
        verdicts = [
            _judge(plan, check, graph.check_logic[table.fqn], own, find, report) for check in table.table_checks
        ]
        report.add(findings_of(verdicts, "warn"))
    return replace(plan, findings=report.findings, written=written)


def _judge(plan: Plan, check: Check, files: Mapping[str, Logic], own: Snapshot, find: Find, report: Report) -> Verdict:
    run, table = plan.attempt.run, plan.attempt.table
    try:
        logic = files.get(check.name) or _repeats(table, own, check.unique or [])
        task = Task(logic, run.graph.pipeline.base_dir, limit=COUNTED_ROWS + 1)
        with answering(run.platform, task, find, report.note, table.engine) as answer:
            rows = list(answer.rows)
    except PipetreeError as error:
        error.args = (f"check {check.name}: {error}",)
        raise
    if not rows:
        return Verdict(check.name, True, "the table passes", check.on_fail == "fail")
    plain = by_name(column for column in own.columns if isinstance(column.type, str))
    # Anything that a query computes may be made of a `pii` column.
    may_derive = bool(check.sql) and run.graph.is_pii(table.fqn, None)
    masked = {n for n in answer.columns if run.graph.is_pii(table.fqn, n) or (may_derive and n not in plain)}
    count, such_as = count_and_examples(answer.columns, rows, masked)
    what = f"{logic.path.name} gives {count} row(s)" if check.sql else f"{count} value(s) repeat in the table"
    return Verdict(check.name, False, f"{what}, such as {such_as}", check.on_fail == "fail")


def count_and_examples(columns: list[str], rows: list[list[Any]], masked: Collection[str]) -> tuple[str, str]:
    """Describes the rows that a check has found, of which it has read at most one more than `COUNTED_ROWS`."""
    shown = [item for item in enumerate(columns) if item[1] not in AUDIT_COLUMNS] or [*enumerate(columns)]
    examples = (
        ", ".join(f"{name}={show(row[place], is_pii=name in masked)}" for place, name in shown[:_SHOWN_COLUMNS])
        for row in sorted(rows, key=repr)[:_SHOWN_ROWS]
    )
    count = f"over {COUNTED_ROWS}" if len(rows) > COUNTED_ROWS else str(len(rows))
    return count, f"({'), ('.join(examples)})"


def _repeats(table: Table, own: Snapshot, columns: list[str]) -> Logic:
    names = [field["name"] for field in own.schema["fields"]]
    for name in (name for name in columns if name not in spellings(names)):
        raise BatchError(f"the table has no column `{name}`.{did_you_mean(name, names)}")
    conditions = ["_is_current" if table.strategy.keeps_versions else "not _is_deleted"]
    if own.state.has_unknown_member:
        conditions.append(f"not {has_members_key(table, own.schema)}")
    # The embedded engine is not trusted to group by bytes.
    binary = by_name(column for column in own.columns if column.type == "binary")
    values = [f"hex({quote(name)})" if name in binary else quote(name) for name in columns]
    listed = ", ".join(f"{value} as {quote(name)}" for value, name in zip(values, columns, strict=True))
    return Logic.of_query(
        f"select {listed}, count(*) as `rows` from {quote(table.table_schema)}.{quote(table.name)} "
        f"where {' and '.join(conditions)} group by {', '.join(values)} having count(*) > 1"
    )
