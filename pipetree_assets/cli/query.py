"""`pipetree sql`."""

import logging
import re
import sys
import warnings
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

import click

from pipetree_assets.cli import options
from pipetree_assets.cli.platform import opened
from pipetree_assets.errors import LogicError, UsageError
from pipetree_assets.graph.dependencies import Graph
from pipetree_assets.logic.settings import settle
from pipetree_assets.report.tables import as_json, table_lines, text_of

if TYPE_CHECKING:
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
@options.place
def sql(graph: Graph, query_text: str, form: str, raw: bool, embedded_only: bool, **place: Any) -> None:
    """Run a read-only Spark SQL query over the tables."""
    if raw and form != "csv":
        raise UsageError("--raw goes with --format csv.")
    settings = settle(graph.pipeline.base_dir, **place)
    warnings.simplefilter("ignore")
    if form != "table":
        # Data for another program must not depend on the locale, nor have its line breaks translated.
        sys.stdout.reconfigure(encoding="utf-8", newline="")  # type: ignore[union-attr]
    with opened(settings) as platform:
        print_query(graph, platform, query_text, form, raw, "embedded" if embedded_only else None)


def print_query(
    graph: Graph, platform: "Platform", text: str, form: str = "table", raw: bool = False, engine_key: str | None = None
) -> None:
    from pipetree_assets.commands.query import query

    log = logging.getLogger("pipetree_assets")
    limit = _TABLE_ROWS + 1 if form == "table" else None
    with query(
        graph, platform, text, lambda note: log.warning("%s", platform.redact(note)), limit, engine_key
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
