"""`validate`, `graph`, `schema`, `explain` and `freshness`, which describe the pipeline and its tables."""

import json
from collections import Counter
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import click

from pipetree_assets.cli import options
from pipetree_assets.cli.invocation import Invocation
from pipetree_assets.errors import ConfigError, PipetreeError, SelectionError, UsageError
from pipetree_assets.graph.remarks import certain_failures, remarks
from pipetree_assets.graph.selection import select_tables
from pipetree_assets.report.digest import one_line, printable

if TYPE_CHECKING:
    from pipetree_assets.report.page.catalog import StoredFacts


@click.command()
@options.pipeline
@click.option("--list-tags", is_flag=True, help="Print each tag and its number of tables.")
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
def validate(call: Invocation, list_tags: bool, strict: bool) -> None:
    """Check the file, its logic and its graph."""
    warnings = [*call.graph.warnings, *certain_failures(call.graph)]
    for warning in warnings:
        click.echo(f"WARNING {one_line(warning)}", err=True)
    if strict and warnings:
        raise ConfigError(f"{call.graph.file} has {len(warnings)} warning(s), and --strict allows none.")
    if not list_tags:
        for remark in remarks(call.graph):
            click.echo(f"NOTE {one_line(remark)}")
        click.echo(f"{call.graph.file}: OK")
        return
    counts = Counter(tag for table in call.graph.pipeline.tables.values() for tag in table.tags)
    for tag in sorted(counts):
        click.echo(f"{tag:<{max(map(len, counts))}}  {counts[tag]}")


@click.command("graph")
@options.pipeline
@click.option("--format", "form", type=click.Choice(["text", "mermaid", "html"]), default="text", show_default=True)
@options.selection
@options.warehouse
def draw(call: Invocation, form: str) -> None:
    """Print the tables and their dependencies; as html, with a catalog of their columns."""
    from pipetree_assets.report.pictures import render_catalog, render_graph

    selected, now = call.selected(with_views=True), datetime.now(UTC)
    if form == "html":
        click.echo(render_catalog(call.graph, set(selected), _stored_facts(call, now), now).encode())
    elif call.place["warehouse"] is not None:
        raise UsageError("--warehouse goes with --format html.")
    else:
        click.echo(render_graph(call.graph, selected, form))


def _stored_facts(call: Invocation, now: datetime) -> "dict[str, StoredFacts] | None":
    """The page is of use without a warehouse too, so only one that was named on the command line must be there."""
    from pipetree_assets.commands.stored_facts import stored_facts

    is_named = call.place["warehouse"] is not None
    try:
        with call.open_platform() as platform:
            if platform.warehouse.tables():
                return stored_facts(call.graph, platform.warehouse, now)
            if is_named:
                raise UsageError(f"There are no tables in {platform.warehouse.root}. Check --warehouse.")
    except PipetreeError as error:
        if is_named:
            raise
        click.echo(f"WARNING The page has no sizes and no stored columns: {error}", err=True)
    return None


@click.command()
def schema() -> None:
    """Print the pipeline file's JSON Schema, for editors."""
    from pipetree_assets.config.schema import json_schema

    click.echo(json.dumps(json_schema(), indent=2))


@click.command()
@options.pipeline
@click.argument("names", metavar="[TABLE]...", nargs=-1)
@options.warehouse
def explain(call: Invocation, names: tuple[str, ...]) -> None:
    """Say by which key a table refreshes in part, or what prevents that. Without a TABLE, all that have logic."""
    graph, tables = call.graph, call.graph.pipeline.tables
    selected = select_tables(graph, select=names) if names else [fqn for fqn in tables if fqn in graph.logic]
    from pipetree_assets.pipeline.refresh.explanation import explanation

    with call.open_platform() as platform:
        for fqn in selected:
            click.echo(printable("\n".join(explanation(graph, platform.warehouse, tables[fqn]))))


@click.command()
@options.pipeline
@options.selection
@options.warehouse
def freshness(call: Invocation) -> None:
    """Say how old each table with `freshness` is, and how much log a server keeps for `capture: log`.

    The exit code is 1 if a table is past its `fail_after`, or if such a server can't be asked.
    """
    tables = [call.graph.pipeline.tables[fqn] for fqn in call.selected()]
    rules = [(table, table.freshness) for table in tables if table.freshness]
    if not (rules or any(table.captures_log for table in tables)):
        raise SelectionError("No selected table has `freshness`. Add it, as in `freshness: {fail_after: 2d}`.")
    from pipetree_assets.commands.freshness import age_of
    from pipetree_assets.commands.log_slots import held_logs

    with call.open_run() as run:
        platform = run.platform
        ages = {table.fqn: age_of(platform.warehouse, table, rule, datetime.now(UTC)) for table, rule in rules}
        systems = {table.source.system for table in tables if table.source and table.captures_log}
        ages |= {held.label: held.age for held in held_logs(run, systems).values()}
        for fqn, age in ages.items():
            click.echo(f"{age.status:<6} {fqn:<30} {one_line(platform.redact(age.message))}")
    click.get_current_context().exit(int(any(age.status == "fail" for age in ages.values())))
