"""Runs one SQL statement, or rewrites one SQL expression."""

import re
from contextlib import suppress

from pyspark.errors import IllegalArgumentException
from pyspark.sql import DataFrame
from pyspark.sql.types import StructType
from sqlglot import exp
from sqlglot.errors import SqlglotError

from pipetree_assets.engine.dialect.failures import refusal
from pipetree_assets.engine.dialect.proven import report, unproven_uses
from pipetree_assets.engine.dialect.queries import expression_reader, read_query
from pipetree_assets.engine.dialect.scopes import Namespace, UnreadableError, VisibleColumn, outputs_of
from pipetree_assets.engine.dialect.syntax import has_doubled_quote, parse, parse_projection
from pipetree_assets.engine.dialect.terms import REFUSALS, Sail
from pipetree_assets.engine.sql_text import quote

UNREADABLE = (SqlglotError, UnreadableError, RecursionError)


def run(sail: Sail, statement: str) -> DataFrame:
    try:
        frame = _run(sail, statement)
    except REFUSALS as error:
        raise refusal(error, sail.mistakes) from error
    report(sail, unproven_uses(sail))
    return frame


def _run(sail: Sail, statement: str) -> DataFrame:
    try:
        rewritten = _rewritten(sail, parse(re.sub(r"(?i)^\s*table\s", "SELECT * FROM ", statement)))
    except UNREADABLE:
        sail.mistakes.clear()
        sail.uses.clear()
        frame = _resolved(sail, statement)
        unchecked(sail, statement)
        return frame
    if rewritten is None:
        return _resolved(sail, statement)
    if not sail.rewritten and not has_doubled_quote(statement):
        # Sail's grammar lacks some spellings, such as a keyword as an alias without AS.
        with suppress(IllegalArgumentException):
            return _resolved(sail, statement)
    return _resolved(sail, rewritten)


def _resolved(sail: Sail, text: str) -> DataFrame:
    frame = sail.sql(text)
    sail.note_order(text)
    frame.schema  # noqa: B018 - Sail resolves a query only when asked about it
    return frame


def unchecked(sail: Sail, text: str) -> None:
    sail.doubt(f"`{' '.join(text.split())[:40]}` could not be checked for differences from Spark")


def _rewritten(sail: Sail, node: exp.Expr) -> str | None:
    sail.has_distinct_aggregate = any(isinstance(word.parent, exp.Anonymous) for word in node.find_all(exp.Distinct))
    if isinstance(node, exp.Query | exp.Values):
        return read_query(sail, node, Namespace()).text
    if not isinstance(node, exp.Create | exp.Drop) or node.kind != "VIEW":
        return None
    view = node.find(exp.Table)
    if view is None or view.db:
        return None
    sail.rewritten |= view.name != view.name.lower()
    name = quote(view.name.lower())
    if isinstance(node, exp.Drop):
        return f"DROP VIEW {'IF EXISTS ' * bool(node.args.get('exists'))}{name}"
    if not node.expression or not node.find(exp.TemporaryProperty) or node.find(exp.GlobalProperty):
        raise UnreadableError(node.key)
    columns = f"({', '.join(quote(column.name) for column in node.this.expressions)})"
    query = read_query(sail, node.expression, Namespace()).text
    sail.note_order(view.name)
    replacing, if_new = "OR REPLACE " * bool(node.args.get("replace")), "IF NOT EXISTS " * bool(node.args.get("exists"))
    return f"CREATE {replacing}TEMPORARY VIEW {if_new}{name}{columns if node.this.expressions else ''} AS {query}"


def frame_scope(schema: StructType) -> Namespace:
    return Namespace([VisibleColumn.of(None, output) for output in outputs_of(schema)])


def rewritten_expression(sail: Sail, schema: StructType, expression: str) -> str:
    try:
        text = expression_reader(sail, frame_scope(schema)).text(parse_projection(expression))
    except UNREADABLE:
        unchecked(sail, expression)
        return expression
    if not sail.mistakes:
        report(sail, unproven_uses(sail))
    return text if sail.rewritten or has_doubled_quote(expression) else expression
