"""`pipetree show`."""

import warnings
from typing import Any

import click

from pipetree_assets.cli import options
from pipetree_assets.cli.platform import opened
from pipetree_assets.cli.query import print_query
from pipetree_assets.errors import UsageError
from pipetree_assets.graph.dependencies import Graph
from pipetree_assets.graph.selection import full_name
from pipetree_assets.logic.settings import settle
from pipetree_assets.report.digest import printable


@click.command()
@options.pipeline
@click.argument("name", metavar="TABLE")
@click.option("--key", "key", multiple=True, metavar="[COLUMN=]VALUE", help="This key's versions; one for each column.")
@click.option("--run", "execution_id", type=int, metavar="ID", help="What this run changed.")
@click.option("--logic", "shows_logic", is_flag=True, help="Its logic, with the template rendered.")
@options.place
def show(
    graph: Graph, name: str, key: tuple[str, ...], execution_id: int | None, shows_logic: bool, **place: Any
) -> None:
    """Print a table's columns, size and last runs."""
    table = graph.pipeline.declared[full_name(graph, name)]
    if bool(key) + (execution_id is not None) + shows_logic > 1:
        raise UsageError("Give only one of --key, --run and --logic.")
    if shows_logic:
        if table.source:
            raise UsageError(f"{table.fqn} has a source, and no logic.")
        click.echo(printable(graph.logic[table.fqn].text))
        return
    warnings.simplefilter("ignore")
    from pipetree_assets.commands import showing

    with opened(settle(graph.pipeline.base_dir, **place)) as platform:
        if key:
            print_query(graph, platform, showing.key_query(platform, table, key))
        elif execution_id is not None:
            click.echo(showing.changes_of_run(graph, platform, table, execution_id))
        else:
            click.echo(platform.redact("\n".join(showing.overview(graph, platform, table))))
