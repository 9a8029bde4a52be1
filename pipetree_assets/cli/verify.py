"""`verify`, which compares results and stores nothing."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from typing import TYPE_CHECKING

import click

from pipetree_assets.cli import options
from pipetree_assets.cli.invocation import Invocation
from pipetree_assets.errors import EngineError, SelectionError, UsageError
from pipetree_assets.logic.settings import Settings, settle
from pipetree_assets.report.digest import one_line
from pipetree_assets.report.tables import table_lines

if TYPE_CHECKING:
    from pipetree_assets.commands.verifying.rows import Comparison

Comparisons = Iterator[tuple[str, "Comparison"]]


@click.command()
@options.pipeline
@options.selection
@options.warehouse
@options.memory_limit
@click.option(
    "--rows", type=click.IntRange(0, 10_000), default=10, show_default=True, help="The most rows to show of each side."
)
@click.option("--against", metavar="SYSTEM", help="Compare with the tables of a database, such as dbt's.")
@click.option("--schema", "schemas", multiple=True, metavar="NAME", help="With --against: look only here; repeatable.")
@click.option("--ignore", multiple=True, metavar="COLUMN", help="With --against: leave this column out; repeatable.")
def verify(call: Invocation, rows: int, against: str | None, schemas: Sequence[str], ignore: Sequence[str]) -> None:
    """Compare logic on both engines, or tables with a database's."""
    if against is None and (schemas or ignore):
        raise UsageError("--schema and --ignore go with --against.")
    counts: Counter[str] = Counter()
    comparisons = _on_both_engines(call, rows) if against is None else _against(call, rows, against, schemas, ignore)
    for fqn, comparison in comparisons:
        counts[comparison.status] += 1
        _show(fqn, comparison)
    click.echo(", ".join(f"{count} {status}" for status, count in counts.items()))
    has_faults = counts["differs"] or counts["missing"] or counts["failed"]
    # If nothing was compared, nothing is verified.
    click.get_current_context().exit(1 if has_faults or counts.keys() == {"skipped"} else 0)


def _settings(call: Invocation) -> Settings:
    """Whatever PIPETREE_ENGINE and PIPETREE_CATALOG say, the embedded engine compares."""
    return replace(settle(call.graph.pipeline.base_dir, engine="spark", **call.place), engine="embedded", catalog=None)


def _on_both_engines(call: Invocation, rows: int) -> Comparisons:
    selected = [fqn for fqn in call.selected() if fqn in call.graph.logic]
    if not selected:
        raise SelectionError("None of the selected tables has `logic`, so there is nothing to verify.")
    from pipetree_assets.commands.verifying import engines

    with call.open_run(_settings(call)) as run:
        if problem := run.platform.local_spark.start():
            raise EngineError(f"`verify` needs Apache Spark, but {problem}.")
        if python := [fqn for fqn in selected if call.graph.logic[fqn].language == "python"]:
            click.echo(f"Python logic runs once on each engine, side effects included: {', '.join(python)}", err=True)
        for fqn in selected:
            with redirect_stdout(sys.stderr):
                comparison = engines.verify(call.graph, run.platform, fqn, rows)
            yield fqn, comparison


def _against(call: Invocation, rows: int, name: str, schemas: Sequence[str], ignore: Sequence[str]) -> Comparisons:
    from pipetree_assets.commands.connecting import connected, database_system, in_schemas
    from pipetree_assets.commands.verifying.against import Against
    from pipetree_assets.commands.verifying.namesakes import find_namesakes, without_namesake
    from pipetree_assets.commands.verifying.rows import DOUBLE_DIGITS, FLOAT_DIGITS
    from pipetree_assets.sources.databases.catalog import read_catalog

    pipeline, selected = call.graph.pipeline, call.selected(with_views=True)
    system = database_system(pipeline, name)
    with call.open_run(_settings(call)) as run:
        with connected(run, system, run.platform.scratch()) as database:
            catalog = in_schemas(read_catalog(database), schemas)
        namesakes, against = find_namesakes(pipeline, name, catalog), Against(run, system, rows, ignore)
        for fqn in selected:
            yield fqn, against.compare(pipeline.declared[fqn], namesakes[fqn])
    click.echo(
        f"Doubles count as equal if about {DOUBLE_DIGITS - 1} digits agree, and floats if {FLOAT_DIGITS - 1} do."
    )
    # They are no fault, since dbt never drops the table of a model that is gone.
    if len(selected) == len(pipeline.declared) and (others := without_namesake(catalog, namesakes)):
        click.echo(one_line(f"Only in {name}: {', '.join(other.object for other in others)}"))


def _show(fqn: str, comparison: "Comparison") -> None:
    count = f"{[*comparison.sides.values()][-1].rows} row(s)" if comparison.sides else ""
    click.echo(f"{comparison.status:<11} {fqn:<30} {count}".rstrip())
    lines = [one_line(remark) for remark in comparison.remarks]
    for where, side in comparison.sides.items():
        if side.extra_rows:
            lines.append(one_line(f"{side.extra_rows} of {side.rows} row(s) only {where}"))
        if side.examples:
            lines += [f"  {line}" for line in table_lines(side.columns, side.examples)]
    for line in lines:
        click.echo(f"  {line}")
