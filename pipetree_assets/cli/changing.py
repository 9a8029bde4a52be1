"""`migrate`, `drop`, `rollback` and `maintain`, which change stored tables."""

import sys

import click

from pipetree_assets.cli import options
from pipetree_assets.cli.invocation import Invocation
from pipetree_assets.cli.targets import publishing_run


@click.command()
@options.pipeline
@options.selection
@options.consent
@options.place
def migrate(call: Invocation) -> None:
    """Bring stored tables to their declarations, and keep their history."""
    selected = call.selected()
    from pipetree_assets.commands.migrating.plan import plan_migrations

    with publishing_run(call) as run:
        if not (steps := plan_migrations(run, selected)):
            click.echo("Nothing to migrate: every selected table that is built is as its file declares.")
        elif call.offer(run, "Migrating:", steps):
            click.echo(f"Migrated {len(steps)} table(s), as run {run.execution_id}. `pipetree rollback` undoes it.")


@click.command()
@options.pipeline
@click.argument("table")
@options.consent
@options.place
def drop(call: Invocation, table: str) -> None:
    """Delete a table for good, with its quarantine and state."""
    from pipetree_assets.commands.drop import plan_drop

    with publishing_run(call) as run:
        step = plan_drop(run, table)
        if call.offer(run, "Dropping:", [step]):
            click.echo(f"Dropped {step.fqn}, as run {run.execution_id}.")


@click.command()
@options.pipeline
@click.argument("execution_id", type=int)
@options.selection
@options.consent
@click.option("--force", is_flag=True, help="Also undo what has written these tables since.")
@click.option("--keep-sources", is_flag=True, help="Leave the tables that have a source as they are.")
@options.place
def rollback(call: Invocation, execution_id: int, force: bool, keep_sources: bool) -> None:
    """Put the tables that a run wrote back as they were."""
    from pipetree_assets.commands.alteration import carry_out
    from pipetree_assets.commands.rollback import move_of_rollback, plan_rollback

    selected = [fqn for fqn in call.selected() if not (keep_sources and call.graph.pipeline.tables[fqn].source)]
    with publishing_run(call) as run:
        move = move_of_rollback(run, selected, execution_id)
        if not (steps := plan_rollback(run, selected, execution_id, force=force)):
            if not call.dry_run:
                carry_out(run, [], move)
            click.echo(f"Run {execution_id} has been rolled back already.")
        elif call.offer(run, f"Rolling back run {execution_id}:", steps, move=move):
            click.echo(f"Rolled back {len(steps)} table(s), as run {run.execution_id}.")


@click.command()
@options.pipeline
@options.selection
@click.option("--retain-days", type=float, default=7, show_default=True, help="How far back rollback must still work.")
@options.place
def maintain(call: Invocation, retain_days: float) -> None:
    """Cluster and compact files, apply deletion vectors, and delete what nothing needs."""
    from pipetree_assets.commands import maintenance
    from pipetree_assets.commands.log_slots import release_unused

    selected = call.selected()
    with call.open_run() as run:
        outcomes = maintenance.maintain(call.graph, run.platform, selected, retain_days) + release_unused(run)
    click.echo("\n".join(map(str, outcomes)) or f"There are no tables in {run.platform.settings.warehouse}.")
    sys.exit(1 if any(outcome.error for outcome in outcomes) else 0)
