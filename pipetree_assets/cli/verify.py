"""`pipetree verify`."""

import sys
import warnings
from collections import Counter
from contextlib import redirect_stdout
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from pipetree_assets.cli import options
from pipetree_assets.cli.platform import opened
from pipetree_assets.errors import EngineError, SelectionError
from pipetree_assets.graph.dependencies import Graph
from pipetree_assets.graph.selection import select_tables
from pipetree_assets.logic.settings import settle
from pipetree_assets.report.digest import one_line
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
def verify(graph: Graph, warehouse: str | None, memory_limit: str | None, rows: int, **selection: Any) -> None:
    """Compute logic on both engines and show what differs."""
    selected = [fqn for fqn in select_tables(graph, **selection) if fqn in graph.logic]
    if not selected:
        raise SelectionError("None of the selected tables has `logic`, so there is nothing to verify.")
    # Whatever PIPETREE_ENGINE and PIPETREE_CATALOG say, this takes the embedded engine and a local Spark.
    settings = settle(graph.pipeline.base_dir, warehouse, "spark", memory_limit=memory_limit)
    warnings.simplefilter("ignore")
    from pipetree_assets.commands import verify as operation

    counts: Counter[str] = Counter()
    with opened(replace(settings, engine="embedded", catalog=None)) as platform:
        if problem := platform.local_spark.start():
            raise EngineError(f"`verify` needs Apache Spark, but {problem}.")
        if python := [fqn for fqn in selected if graph.logic[fqn].language == "python"]:
            click.echo(f"Python logic runs once on each engine, side effects included: {', '.join(python)}", err=True)
        for fqn in selected:
            with redirect_stdout(sys.stderr):
                comparison = operation.verify(graph, platform, fqn, rows)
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
