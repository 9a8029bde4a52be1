"""`sql` and `show`, which print what is stored."""

import logging
import re
import sys
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

import click

from pipetree_assets.cli import options
from pipetree_assets.cli.invocation import Invocation
from pipetree_assets.errors import LogicError, UsageError
from pipetree_assets.graph.dependencies import Graph
from pipetree_assets.graph.selection import full_name
from pipetree_assets.report.digest import printable
from pipetree_assets.report.tables import as_json, table_lines, text_of

if TYPE_CHECKING:
    from pipetree_assets.commands.query import Reading
    from pipetree_assets.logic.platform import Platform

_TABLE_ROWS = 1000
# A spreadsheet may also split at `;` or a tab, and find a formula after it.
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]|\A\Z')
_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")


@click.command()
@options.pipeline
@click.argument("query_text", metavar="QUERY")
@click.option("--format", "form", type=click.Choice(["table", "csv", "json"]), default="table", show_default=True)
@click.option("--raw", is_flag=True, help="With csv: exact values, which a spreadsheet may run as formulas.")
@click.option("--embedded-only", is_flag=True, help="Take the embedded engine's result where Spark's may differ.")
@click.option("--as-of", metavar="TIME|RUN|PIN", help="Read what was published then. A day stands for its end, in UTC.")
@click.option("--latest", is_flag=True, help="Read each table's latest commit, published or not.")
@options.place
def sql(
    call: Invocation, query_text: str, form: str, raw: bool, embedded_only: bool, as_of: str | None, latest: bool
) -> None:
    """Run a read-only Spark SQL query over the published tables."""
    from pipetree_assets.commands.query import Reading

    reading = Reading(as_of, latest)
    if raw and form != "csv":
        raise UsageError("--raw goes with --format csv.")
    if form != "table":
        # Data for another program must not depend on the locale, nor have its line breaks translated.
        sys.stdout.reconfigure(encoding="utf-8", newline="")  # type: ignore[union-attr]
    with call.open_platform() as platform:
        print_query(call.graph, platform, query_text, reading, form, raw, "embedded" if embedded_only else None)


def print_query(
    graph: Graph,
    platform: "Platform",
    text: str,
    reading: "Reading",
    form: str = "table",
    raw: bool = False,
    engine_key: str | None = None,
) -> None:
    from pipetree_assets.commands.query import query

    log = logging.getLogger("pipetree_assets")
    limit = _TABLE_ROWS + 1 if form == "table" else None
    with query(
        graph, platform, text, lambda note: log.warning("%s", platform.redact(note)), limit, engine_key, reading
    ) as found:
        if form == "table":
            _table(found.columns, found.rows)
        elif form == "csv":
            _csv(found.columns, found.rows, raw)
        else:
            _json(found.columns, found.rows)


def _table(columns: list[str], rows: Iterator[list[Any]]) -> None:
    click.echo("\n".join(table_lines(columns, islice(rows, _TABLE_ROWS))))
    if next(rows, None) is not None:
        click.echo(f"Only the first {_TABLE_ROWS} rows are shown. Use --format csv or json for all.", err=True)


def _csv(columns: list[str], rows: Iterable[list[Any]], raw: bool) -> None:
    for row in chain([columns], rows):
        sys.stdout.write(",".join(_csv_field(value, raw) for value in row) + "\n")


def _csv_field(value: Any, raw: bool) -> str:
    """NULL is nothing and the empty text is `""`, as in PostgreSQL. Python 3.11's `csv` can't keep them apart."""
    if value is None:
        return ""
    text = text_of(value)
    if not raw and isinstance(value, str | list | dict) and _FORMULA.match(text):
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _json(columns: list[str], rows: Iterable[list[Any]]) -> None:
    if len(set(columns)) < len(columns):
        raise LogicError("Two columns of the result have one name, which JSON can't hold. Rename one with AS.")
    sys.stdout.write("[")
    for place, row in enumerate(rows):
        sys.stdout.write(("," if place else "") + "\n" + as_json(dict(zip(columns, row, strict=True))))
    sys.stdout.write("\n]\n")


@click.command()
@options.pipeline
@click.argument("name", metavar="TABLE")
@click.option("--key", "key", multiple=True, metavar="[COLUMN=]VALUE", help="This key's versions; one for each column.")
@click.option("--run", "execution_id", type=int, metavar="ID", help="What this run changed.")
@click.option("--since", metavar="TIME", help="Each change since then, and its cause: 2026-03-01, or 2d ago as 2d.")
@click.option("--logic", "shows_logic", is_flag=True, help="Its logic, with the template rendered.")
@options.place
def show(
    call: Invocation, name: str, key: tuple[str, ...], execution_id: int | None, since: str | None, shows_logic: bool
) -> None:
    """Print a table's columns, size and last runs."""
    table = call.graph.pipeline.declared[full_name(call.graph, name)]
    if bool(key) + (execution_id is not None) + (since is not None) + shows_logic > 1:
        raise UsageError("Give only one of --key, --run, --since and --logic.")
    if shows_logic:
        if table.source:
            raise UsageError(f"{table.fqn} has a source, and no logic.")
        click.echo(printable(call.graph.logic[table.fqn].text))
        return
    from pipetree_assets.commands import showing
    from pipetree_assets.commands.history.listing import changes_since, parse_since
    from pipetree_assets.commands.query import LATEST

    with call.open_platform() as platform:
        if key:
            print_query(call.graph, platform, showing.key_query(platform, table, key), LATEST)
        elif execution_id is not None:
            click.echo(showing.changes_of_run(call.graph, platform, table, execution_id))
        elif since is not None:
            lines = changes_since(call.graph, platform.warehouse, table, parse_since(since))
            click.echo(platform.redact("\n".join(lines)))
        else:
            click.echo(platform.redact("\n".join(showing.overview(call.graph, platform, table))))
