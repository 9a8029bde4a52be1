"""`pipetree explain`."""

import click

from pipetree_assets.cli import options
from pipetree_assets.cli.platform import opened
from pipetree_assets.graph.dependencies import Graph
from pipetree_assets.graph.selection import select_tables
from pipetree_assets.logic.settings import settle
from pipetree_assets.report.digest import printable


@click.command()
@options.pipeline
@click.argument("tables", metavar="[TABLE]...", nargs=-1)
@options.warehouse
def explain(graph: Graph, tables: tuple[str, ...], warehouse: str | None) -> None:
    """Say by which key a table refreshes in part, or what prevents that. Without a TABLE, all that have logic."""
    selected = (
        select_tables(graph, select=tables) if tables else [fqn for fqn in graph.pipeline.tables if fqn in graph.logic]
    )
    from pipetree_assets.pipeline.refresh.explanation import explanation

    with opened(settle(graph.pipeline.base_dir, warehouse)) as platform:
        for fqn in selected:
            click.echo(printable("\n".join(explanation(graph, platform.warehouse, graph.pipeline.tables[fqn]))))
