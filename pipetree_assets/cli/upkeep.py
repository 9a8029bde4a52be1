"""`pipetree rollback` and `pipetree maintain`."""

import sys
from typing import Any

import click

from pipetree_assets.cli import options
from pipetree_assets.cli.altering import offer, opened_run
from pipetree_assets.cli.platform import opened
from pipetree_assets.graph.dependencies import Graph
from pipetree_assets.graph.selection import select_tables
from pipetree_assets.logic.settings import settle


@click.command()
@options.pipeline
@click.argument("execution_id", type=int)
@options.selection
@options.consent
@click.option("--force", is_flag=True, help="Also undo what has written these tables since.")
@click.option("--keep-sources", is_flag=True, help="Leave the tables that have a source as they are.")
@options.place
def rollback(graph: Graph, execution_id: int, force: bool, keep_sources: bool, **arguments: Any) -> None:
    """Put the tables that a run wrote back as they were."""
    from pipetree_assets.commands.rollback import plan_rollback

    selected = select_tables(graph, **options.selection_of(arguments))
    selected = [fqn for fqn in selected if not (keep_sources and graph.pipeline.tables[fqn].source)]
    with opened_run(graph, arguments) as run:
        if not (steps := plan_rollback(run, selected, execution_id, force=force)):
            click.echo(f"Run {execution_id} has been rolled back already.")
        elif offer(run, f"Rolling back run {execution_id}:", steps, arguments):
            click.echo(f"Rolled back {len(steps)} table(s), as run {run.execution_id}.")


@click.command()
@options.pipeline
@options.selection
@click.option("--retain-days", type=float, default=7, show_default=True, help="How far back rollback must still work.")
@options.place
def maintain(graph: Graph, retain_days: float, **arguments: Any) -> None:
    """Put files in order, join small ones, fold marks in, and delete what nothing needs."""
    from pipetree_assets.commands import maintenance

    selected = select_tables(graph, **options.selection_of(arguments))
    with opened(settle(graph.pipeline.base_dir, **options.place_of(arguments))) as platform:
        outcomes = maintenance.maintain(graph, platform, selected, retain_days)
    click.echo("\n".join(map(str, outcomes)) or f"There are no tables in {platform.settings.warehouse}.")
    sys.exit(1 if any(outcome.error for outcome in outcomes) else 0)
