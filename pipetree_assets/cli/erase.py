"""`pipetree erase`."""

from pathlib import Path

import click

from pipetree_assets.cli import options
from pipetree_assets.cli.invocation import Invocation
from pipetree_assets.cli.targets import publishing_run
from pipetree_assets.report.digest import one_line


@click.command()
@options.pipeline
@click.option(
    "--key", "pairs", multiple=True, metavar="[TABLE.]COLUMN=VALUE", help="Repeatable; a row with any of them goes."
)
@click.option(
    "--keys-from",
    "files",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A CSV file whose header names the key's columns.",
)
@click.option("--mask", is_flag=True, help="Keep the rows, and blank their `pii` columns.")
@options.selection
@click.option("--undeclared", is_flag=True, help="Add the warehouse's tables that the file does not declare.")
@options.consent
@options.place
def erase(call: Invocation, pairs: tuple[str, ...], files: tuple[Path, ...], mask: bool, undeclared: bool) -> None:
    """Remove the rows of some keys from all versions, or mask them, for good."""
    from pipetree_assets.commands.erasing.keys import asked_keys
    from pipetree_assets.commands.erasing.plan import column_names, open_tables, plan_erase

    selected = call.selected()
    with publishing_run(call) as run:
        stored = open_tables(run)
        tables, columns = call.graph.pipeline.tables, column_names(stored)
        keys = asked_keys(pairs, files, tables, columns, lambda note: click.echo(one_line(note), err=True))
        erasure = plan_erase(run, stored, selected, keys, undeclared=undeclared, masks=mask)
        kinds = " or ".join(f"{len(texts)} key(s) of {' with '.join(columns)}" for columns, texts in keys.all.items())
        title = f"{'Masking' if mask else 'Erasing'} the rows that have any of {kinds}. This can't be undone:"
        if call.offer(run, title, erasure.alterations, erasure.remarks):
            samples = erasure.finish(run)
            click.echo(f"Erased, as run {run.execution_id}. {samples} row(s) of the run log lost their samples.")
