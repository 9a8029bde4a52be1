"""`test` and `verify`, which run logic and store nothing."""

import sys
import tempfile
from collections import Counter
from contextlib import redirect_stdout
from dataclasses import replace
from typing import TYPE_CHECKING

import click

from pipetree_assets.cli import options
from pipetree_assets.cli.invocation import Invocation, opened
from pipetree_assets.commands.testing.cases import read_suites
from pipetree_assets.errors import EngineError, SelectionError
from pipetree_assets.logic.settings import Settings, settle
from pipetree_assets.report.digest import one_line, printable
from pipetree_assets.report.tables import table_lines

if TYPE_CHECKING:
    from pipetree_assets.commands.verify import Comparison


@click.command()
@options.pipeline
@options.selection
@options.warehouse
@options.memory_limit
@click.option(
    "--rows", type=click.IntRange(0, 10_000), default=10, show_default=True, help="The most rows to show of each side."
)
def verify(call: Invocation, rows: int) -> None:
    """Compute logic on both engines and show what differs."""
    selected = [fqn for fqn in call.selected() if fqn in call.graph.logic]
    if not selected:
        raise SelectionError("None of the selected tables has `logic`, so there is nothing to verify.")
    # Whatever PIPETREE_ENGINE and PIPETREE_CATALOG say, this takes the embedded engine and a local Spark.
    settings = settle(call.graph.pipeline.base_dir, engine="spark", **call.place)
    from pipetree_assets.commands import verify as operation

    counts: Counter[str] = Counter()
    with opened(replace(settings, engine="embedded", catalog=None)) as platform:
        if problem := platform.local_spark.start():
            raise EngineError(f"`verify` needs Apache Spark, but {problem}.")
        if python := [fqn for fqn in selected if call.graph.logic[fqn].language == "python"]:
            click.echo(f"Python logic runs once on each engine, side effects included: {', '.join(python)}", err=True)
        for fqn in selected:
            with redirect_stdout(sys.stderr):
                comparison = operation.verify(call.graph, platform, fqn, rows)
            counts[comparison.status] += 1
            _show(fqn, comparison)
    click.echo(", ".join(f"{count} {status}" for status, count in counts.items()))
    click.get_current_context().exit(1 if counts["differs"] or counts["failed"] else 0)


def _show(fqn: str, comparison: "Comparison") -> None:
    count = f"{comparison.sides['spark'].rows} row(s)" if comparison.sides else ""
    click.echo(f"{comparison.status:<11} {fqn:<30} {count}".rstrip())
    lines = [one_line(remark) for remark in comparison.remarks]
    for engine, side in comparison.sides.items():
        if side.extra_rows:
            lines.append(f"{side.extra_rows} of {side.rows} row(s) only on {engine}")
        if side.examples:
            lines += [f"  {line}" for line in table_lines(side.columns, side.examples)]
    for line in lines:
        click.echo(f"  {line}")


@click.command()
@options.pipeline
@options.selection
@options.engine
def test(call: Invocation) -> None:
    """Run the logic on the cases in tests/*.yaml. It needs no warehouse."""
    selected = call.selected(with_views=True)
    if not (suites := [suite for suite in read_suites(call.graph) if suite.fqn in selected]):
        raise SelectionError("None of the selected tables has a test.")
    from pipetree_assets.commands.testing.running import run_suite

    counts, output = Counter(passed=0, failed=0), sys.stdout
    with (
        tempfile.TemporaryDirectory(prefix="pipetree-") as scratch,
        opened(Settings(scratch, call.place["engine"] or "embedded")) as platform,
        # What users' logic prints must not mix with the results.
        redirect_stdout(sys.stderr),
    ):
        for suite in suites:
            for outcome in run_suite(call.graph, platform, suite):
                counts[verdict := "failed" if outcome.faults else "passed"] += 1
                place = f" ({outcome.case.place})" if outcome.faults else ""
                click.echo(f"{verdict}  {suite.fqn}: {one_line(outcome.case.name)}{place}", output)
                for line in printable("\n".join([*outcome.faults, *outcome.notes])).splitlines():
                    click.echo(f"  {line}", output)
    click.echo(f"{counts['passed']} passed, {counts['failed']} failed")
    click.get_current_context().exit(int(counts["failed"] > 0))
