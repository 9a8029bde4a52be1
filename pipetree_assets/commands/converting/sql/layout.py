"""Writes a tree as Spark SQL in the style of dbt projects: in lower case, and with short things on one line."""

import re

from sqlglot import ErrorLevel, exp

from pipetree_assets.config.spark_sql import DIALECT
from pipetree_assets.config.sqlglot_private import DatabricksWriter

# It finds each quoted text and comment, and as its group each word and sign outside of those.
TOKEN = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|`[^`]*`|/\*.*?\*/|--[^\n]*|(\w+|[^\w\s])""", re.DOTALL)
_WIDTH = 90
# sqlglot gives each of these clauses' contents a line of its own.
_SHORT_CLAUSE = re.compile(r"(?m)^( *)(select|where|having|qualify|group by|order by)\n\1    (\S.*)$(?!\n\1 )")


class _ReadableGenerator(DatabricksWriter):
    """Databricks' SQL is Spark's with `QUALIFY`, which Spark 4.2 has too."""

    def paren_sql(self, expression: exp.Paren) -> str:
        inner = self.sql(expression, "this")
        return f"({inner})" if "\n" not in inner and len(inner) < _WIDTH else super().paren_sql(expression)

    def filter_sql(self, expression: exp.Filter) -> str:
        return f"{self.sql(expression, 'this')} FILTER (WHERE {self.sql(expression.expression, 'this')})"

    def cte_sql(self, expression: exp.CTE) -> str:
        return "\n\n" * self.pretty + super().cte_sql(expression)


def plain_sql(tree: exp.Expr) -> tuple[str, list[str]]:
    """Gives one line without comments, and what sqlglot could not write for Spark."""
    generator = _ReadableGenerator(dialect=DIALECT, unsupported_level=ErrorLevel.IGNORE, comments=False)
    return generator.generate(tree), generator.unsupported_messages


def readable_sql(tree: exp.Expr, *, on_one_line: bool = False) -> str:
    tree, names = tree.copy(), {identifier.name for identifier in tree.find_all(exp.Identifier)}
    for cast in list(tree.find_all(exp.Cast)):
        if isinstance(cast.this, exp.Cast) and cast.this.to == cast.to and type(cast.this) is type(cast):
            cast.set("this", cast.this.this)
    sql = _ReadableGenerator(
        dialect=DIALECT,
        unsupported_level=ErrorLevel.IGNORE,
        pretty=not on_one_line,
        comments=not on_one_line,
        pad=4,
        indent=4,
        max_text_width=_WIDTH,
    ).generate(tree, copy=False)

    def respelled(found: re.Match[str]) -> str:
        """A comment that ends its line gets `--` back."""
        if found[0].startswith("/*") and "\n" not in found[0] and sql[found.end() : found.end() + 1] in "\n":
            return f"-- {found[0][2:-2].strip()}"
        return found[0].lower() if found[1] and found[1] not in names else found[0]

    text = TOKEN.sub(respelled, sql)
    # Text in quotes has no line breaks, which sqlglot writes as `\n`.
    text = re.sub(r"(within group \(order by|\*(?=\n +except \())\n +", r"\1 ", _SHORT_CLAUSE.sub(r"\1\2 \3", text))
    return re.sub(r"(?m) +$", "", text).replace("\n)\nselect", "\n)\n\nselect")
