"""What the commands that change stored tables share: they print their plan, and ask."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from pipetree_assets.cli import options
from pipetree_assets.cli.platform import opened
from pipetree_assets.graph.dependencies import Graph
from pipetree_assets.logic.settings import settle
from pipetree_assets.report.digest import one_line

if TYPE_CHECKING:
    from pipetree_assets.commands.alteration import Alteration
    from pipetree_assets.pipeline.run import Run


@contextmanager
def opened_run(graph: Graph, arguments: dict[str, Any]) -> Iterator["Run"]:
    from pipetree_assets.commands.alteration import open_run

    settings = settle(graph.pipeline.base_dir, **options.place_of(arguments))
    with opened(settings) as platform, open_run(graph, platform) as run, platform.classifying_errors():
        yield run


def offer(
    run: "Run", title: str, alterations: Sequence["Alteration"], arguments: dict[str, Any], remarks: Sequence[str] = ()
) -> bool:
    """Prints the plan, and carries it out if the user agrees. False in a dry run."""
    from pipetree_assets.commands.alteration import carry_out

    click.echo(title)
    for alteration in alterations:
        for place, line in enumerate(alteration.plan):
            click.echo(f"  {'' if place else alteration.fqn:<30} {one_line(run.redact(line))}")
    for remark in remarks:
        click.echo(one_line(remark))
    if arguments["dry_run"]:
        click.echo("Dry run: nothing was changed.")
        return False
    if not arguments["yes"]:
        click.confirm("Go ahead?", abort=True, err=True)
    carry_out(run, alterations)
    return True
