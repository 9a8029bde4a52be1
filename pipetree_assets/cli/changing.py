"""`pipetree migrate` and `pipetree drop`."""

from typing import Any

import click

from pipetree_assets.cli import options
from pipetree_assets.cli.altering import offer, opened_run
from pipetree_assets.graph.dependencies import Graph
from pipetree_assets.graph.selection import select_tables


@click.command()
@options.pipeline
@options.selection
@options.consent
@options.place
def migrate(graph: Graph, **arguments: Any) -> None:
    """Bring stored tables to their declarations, and keep their history."""
    selected = select_tables(graph, **options.selection_of(arguments))
    from pipetree_assets.commands.migrating.plan import plan_migrations

    with opened_run(graph, arguments) as run:
        if not (steps := plan_migrations(run, selected)):
            click.echo("Nothing to migrate: every selected table that is built is as its file declares.")
        elif offer(run, "Migrating:", steps, arguments):
            click.echo(f"Migrated {len(steps)} table(s), as run {run.execution_id}. `pipetree rollback` undoes it.")


@click.command()
@options.pipeline
@click.argument("table")
@options.consent
@options.place
def drop(graph: Graph, table: str, **arguments: Any) -> None:
    """Delete a table for good, with its quarantine and state."""
    from pipetree_assets.commands.drop import plan_drop

    with opened_run(graph, arguments) as run:
        step = plan_drop(run, table)
        if offer(run, "Dropping:", [step], arguments):
            click.echo(f"Dropped {step.fqn}, as run {run.execution_id}.")
