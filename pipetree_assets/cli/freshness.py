"""`pipetree freshness`."""

from datetime import UTC, datetime
from typing import Any

import click

from pipetree_assets.cli import options
from pipetree_assets.cli.platform import opened
from pipetree_assets.errors import SelectionError
from pipetree_assets.graph.dependencies import Graph
from pipetree_assets.graph.selection import select_tables
from pipetree_assets.logic.settings import settle
from pipetree_assets.report.digest import one_line


@click.command()
@options.pipeline
@options.selection
@options.warehouse
def freshness(graph: Graph, warehouse: str | None, **arguments: Any) -> None:
    """Say how old each table with `freshness` is. The exit code is 1 if one is past its `fail_after`."""
    tables = (graph.pipeline.tables[fqn] for fqn in select_tables(graph, **options.selection_of(arguments)))
    if not (rules := [(table, table.freshness) for table in tables if table.freshness]):
        raise SelectionError("No selected table has `freshness`. Add it, as in `freshness: {fail_after: 2d}`.")
    from pipetree_assets.commands.freshness import age_of

    with opened(settle(graph.pipeline.base_dir, warehouse)) as platform:
        ages = {table.fqn: age_of(platform.warehouse, table, rule, datetime.now(UTC)) for table, rule in rules}
        for fqn, age in ages.items():
            click.echo(f"{age.status:<6} {fqn:<30} {one_line(platform.redact(age.message))}")
    click.get_current_context().exit(int(any(age.status == "fail" for age in ages.values())))
