"""Finds the tables that a SQL file reads. Imports sqlglot."""

from sqlglot import exp

from pipetree_assets.config.spark_sql import DIALECT, SqlSyntaxError
from pipetree_assets.errors import LogicError
from pipetree_assets.graph.jinja import find_jinja
from pipetree_assets.graph.logic_scan import LogicScan
from pipetree_assets.graph.sql import sql_words
from pipetree_assets.graph.sql_code.purity import is_pure
from pipetree_assets.graph.sql_code.statement import Statement, split, statement_of


def scan_sql(text: str) -> LogicScan:
    if jinja := find_jinja(text):
        return LogicScan(errors=[jinja])
    try:
        statements = split(text)
    except SqlSyntaxError as error:
        return LogicScan(errors=[(f"the SQL does not parse: {error}", error.line)])
    if not statements:
        return LogicScan(errors=[("the file holds no SQL", 1)])
    found, views = LogicScan(words=sql_words(text)), set[str]()
    for statement, above in statements:
        try:
            statement.require_read_only(views)
        except LogicError as error:
            found.errors.append((str(error), above + 1))
            continue
        scan_statement(statement, above, views, found)
    last, above = statements[-1]
    if last.created_view or last.dropped_view:
        found.errors.append(("the last statement must be the query that gives the table's rows", above + 1))
    return found


def scan_statement(statement: Statement, above: int, views: set[str], found: LogicScan) -> None:
    """Add what the statement reads to `found`, and keep `views` to the temporary views that exist after it."""
    if statement.error:
        found.doubts.append((f"the SQL does not parse: {statement.error}", above + statement.error.line))
    if line := statement.run_time_name_line:
        found.doubts.append(("this table's name is known only at run time", above + line))
    for read in statement.reads:
        if len(read.parts) > 1 or read.parts[0].lower() not in views:
            found.reads.append((read.name, above + read.line))
    if statement.created_view:
        views.add(statement.created_view)
    if statement.dropped_view:
        views.discard(statement.dropped_view)


def aggregate_in(text: str) -> str | None:
    """Returns a call in the expression that would need all rows at once. A window or a subquery may have one."""
    tree = statement_of(f"SELECT {text}").tree
    calls = tree.find_all(exp.AggFunc) if tree else ()
    return next((c.sql(DIALECT) for c in calls if c.parent_select is tree and not c.find_ancestor(exp.Window)), None)


def is_pure_sql(text: str) -> bool:
    return all(is_pure(statement) for statement, _ in split(text))


def is_pure_expression(text: str) -> bool:
    statement = statement_of(f"SELECT {text}")
    return is_pure(statement) and not statement.reads
