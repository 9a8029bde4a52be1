"""`pipetree import`."""

import os
from datetime import datetime
from typing import Any

import click
import yaml

from pipetree_assets.cli import options
from pipetree_assets.cli.invocation import Invocation
from pipetree_assets.cli.targets import publishing_run
from pipetree_assets.commands.importing.request import ImportRequest
from pipetree_assets.graph.selection import select_tables

_LISTS_AND_MAPPINGS = ("columns", "rename", "names", "null_values")


def _file_options(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> dict[str, Any]:
    found: dict[str, Any] = options.pairs(context, parameter, values)
    for name in found.keys() & _LISTS_AND_MAPPINGS:
        try:
            # This loader leaves every value as text, `NULL` and `no` too.
            found[name] = yaml.load(found[name], yaml.BaseLoader)
        except yaml.YAMLError:
            raise click.BadParameter(f"write `{name}` as in the pipeline file: [a, b] or {{a: b}}") from None
    return found


@click.command("import")
@options.pipeline
@click.argument("table")
@click.option("--from", "path", required=True, metavar="PATH", help="A Delta table, or Parquet or CSV files.")
@click.option("--valid-from", metavar="COLUMN", help="When a version starts.  [default: dbt's or pipetree's column]")
@click.option("--valid-to", metavar="COLUMN", help="When it ends.")
@click.option(
    "--open-end",
    type=click.DateTime(["%Y-%m-%d"]),
    metavar="DAY",
    help="A version that ends then or later is current.  [default: 9999-01-01]",
)
@click.option("--surrogate-key", metavar="COLUMN", help="The keys to keep.  [default: the column of that name]")
@click.option(
    "--option", multiple=True, metavar="K=V", callback=_file_options, help="A file option, such as encoding=cp1252."
)
@options.consent
@options.place
def import_(
    call: Invocation,
    table: str,
    path: str,
    valid_from: str | None,
    valid_to: str | None,
    open_end: datetime | None,
    surrogate_key: str | None,
    option: dict[str, Any],
) -> None:
    """Start a table from history that was kept elsewhere."""
    if bool(valid_from) != bool(valid_to):
        raise click.UsageError("Give both --valid-from and --valid-to, or neither.")
    if not path.strip():
        raise click.UsageError("--from is blank. Name the history's files.")
    fqn, *others = select_tables(call.graph, select=[table])
    if others:
        raise click.UsageError("Import one table at a time.")
    path = path if "://" in path else os.path.abspath(os.path.expanduser(path))
    asked = ImportRequest(path, valid_from, valid_to, surrogate_key, open_end.date() if open_end else None, option)
    from pipetree_assets.commands.importing.plan import plan_import

    with publishing_run(call) as run:
        if (alteration := plan_import(run, call.graph.pipeline.tables[fqn], asked)) is None:
            click.echo(f"{fqn} has been imported from there already. Nothing was changed.")
        elif call.offer(run, f"Importing {run.redact(path)}:", [alteration]):
            click.echo(f"Imported {fqn}, as run {run.execution_id}.")
