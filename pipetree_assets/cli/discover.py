"""`discover`, which prints declarations for the tables of a database."""

from collections.abc import Sequence
from functools import partial

import click

from pipetree_assets.cli import options
from pipetree_assets.cli.invocation import Invocation
from pipetree_assets.logic.settings import Settings


@click.command()
@partial(options.pipeline, needs_tables=False)
@click.argument("system")
@click.option("--schema", "schemas", multiple=True, metavar="NAME", help="Only this schema's tables; repeatable.")
def discover(call: Invocation, system: str, schemas: Sequence[str]) -> None:
    """Print declarations for a database's tables that the pipeline lacks."""
    from pipetree_assets.commands.connecting import database_system
    from pipetree_assets.commands.discovering import layer

    found = database_system(call.graph.pipeline, system)
    # The warehouse is never opened.
    with call.open_run(Settings(str(call.graph.pipeline.base_dir), "embedded")) as run:
        lines = layer.discover(run, found, schemas)
    # A pipeline file is UTF-8, whatever the terminal's encoding.
    click.echo("\n".join(lines).encode())
