"""Every private name of sqlglot that we use, and every change that we make to it. Look here first for a new sqlglot.

Dialects are imported as classes, and never looked up by name: sqlglot publishes a dialect's name before the class is
complete, so a second thread could get one that does not know its own quotes yet.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import pairwise
from typing import Any

from sqlglot import Token, TokenType, exp
from sqlglot.dialects.spark import Spark
from sqlglot.errors import ParseError
from sqlglot.generators.databricks import DatabricksGenerator
from sqlglot.generators.spark import SparkGenerator
from sqlglot.parsers.spark import SparkParser

_UNITS = {
    unit + plural
    for unit in ("YEAR", "MONTH", "WEEK", "DAY", "HOUR", "MINUTE", "SECOND", "MILLISECOND", "MICROSECOND")
    for plural in ("", "S")
}
_NOT_AFTER_COMMA = (TokenType.COMMA, TokenType.FROM, TokenType.R_PAREN, TokenType.WHERE)
# For those who write SQL in a layout of their own.
DatabricksWriter = DatabricksGenerator

_is_ours = ContextVar("is_ours", default=False)
logging.getLogger("sqlglot").addFilter(lambda _: not _is_ours.get())


@contextmanager
def quietly() -> Iterator[None]:
    """Drops sqlglot's warnings about syntax that it passes over, which we report. Other callers keep theirs."""
    before = _is_ours.set(True)
    try:
        yield
    finally:
        _is_ours.reset(before)


def function(name: str, *args: exp.Expr | None) -> exp.Anonymous:
    return exp.Anonymous(this=name, expressions=[arg for arg in args if arg is not None])


class _Parser(SparkParser):
    FUNCTIONS = {}
    FUNCTION_PARSERS = {
        "CAST": lambda self: self._parse_cast(True),
        "TRY_CAST": lambda self: self._parse_cast(False, safe=True),
        "EXTRACT": lambda self: self._extract(),
        "TRIM": lambda self: self._trim(),
        **{name: lambda self, name=name: self._worded(name) for name in ("SUBSTRING", "SUBSTR", "POSITION", "OVERLAY")},
    }
    NO_PAREN_FUNCTION_PARSERS = {"CASE": lambda self: self._searched_case()}
    STRICT_CAST = True
    ADD_JOIN_ON_TRUE = False
    COLON_IS_VARIANT_EXTRACT = True

    def parse(self, raw_tokens: list[Token], sql: str) -> list[exp.Expr | None]:
        for token, following in pairwise(raw_tokens):
            if token.token_type == TokenType.WINDOW and following.token_type in (TokenType.L_PAREN, TokenType.DOT):
                token.token_type = TokenType.VAR
            # sqlglot would skip the comma, and the query would fail only on Spark.
            if token.token_type == TokenType.COMMA and following.token_type in _NOT_AFTER_COMMA:
                raise ParseError("Stray comma")
        return super().parse(raw_tokens, sql)

    def _parse_bracket(self, this: exp.Expr | None = None) -> exp.Expr | None:
        """`a[0]` as it stands. sqlglot would shift the index, and read `[1, 2]` as an array."""
        while this is not None and self._match(TokenType.L_BRACKET):
            this = exp.Bracket(this=this, expressions=[self._parse_disjunction()])
            if not self._match(TokenType.R_BRACKET):
                self.raise_error("Expected ]")
        return this

    def _extract(self) -> exp.Expr:
        self._advance()
        part = exp.Literal.string(self._prev.text)
        self._match_set((TokenType.FROM, TokenType.COMMA))
        return function("date_part", part, self._parse_bitwise())

    def _trim(self) -> exp.Expr:
        trim = self._parse_trim()
        name = {"LEADING": "ltrim", "TRAILING": "rtrim"}.get(trim.args.get("position") or "", "trim")
        return function(name, trim.args.get("expression"), trim.this)

    def _worded(self, name: str) -> exp.Expr:
        """Parses words between a call's arguments: `substring(a FROM 2 FOR 3)` becomes `substring(a, 2, 3)`."""
        args = [self._parse_bitwise()]
        while self._match_texts((",", "FROM", "FOR", "IN", "PLACING")):
            args.append(self._parse_bitwise())
        return function(name, *args)

    def _searched_case(self) -> exp.Expr | None:
        """`CASE a WHEN 1` becomes `CASE WHEN a = 1`."""
        case = self._parse_case()
        if isinstance(case, exp.Case) and (subject := case.this):
            case.set("this", None)
            for arm in case.args["ifs"]:
                arm.set("this", exp.EQ(this=exp.paren(subject), expression=exp.paren(arm.this)))
        return case

    def _parse_interval(self, *args: Any, **options: Any) -> Any:
        """An interval literal is kept whole, as text."""
        start = self._curr
        values = (TokenType.NUMBER, TokenType.STRING)
        if start.token_type != TokenType.INTERVAL or self._next.token_type not in (*values, TokenType.DASH):
            return None
        self._advance()
        while (
            self._match_pair(TokenType.DASH, TokenType.NUMBER)
            or self._match_pair(TokenType.DASH, TokenType.STRING)
            or self._match_set(values)
        ):
            if self._match_texts(_UNITS) and self._match_text_seq("TO"):
                self._advance()
            if self._curr.token_type == TokenType.DASH:
                break
        return exp.Interval(this=exp.Var(this=self._find_sql(start, self._prev)))


class _Generator(SparkGenerator):
    TRANSFORMS = {
        exp.Interval: lambda _, node: node.name,
        exp.RegexpLike: lambda self, node: self.func("rlike", node.this, node.expression),
        exp.Bracket: lambda self, node: f"{self.sql(node, 'this')}[{self.expressions(node, flat=True)}]",
        exp.IgnoreNulls: lambda self, node: f"{self.sql(node, 'this')} IGNORE NULLS",
        exp.WithinGroup: lambda self, node: f"{self.sql(node.this)} WITHIN GROUP ({self.sql(node.expression).strip()})",
        exp.NullSafeEQ: lambda self, node: self.binary(node, "<=>"),
        exp.NullSafeNEQ: lambda self, node: self.binary(node, "IS DISTINCT FROM"),
    }
    MULTI_ARG_DISTINCT = True


class WrittenSpark(Spark):
    """Spark SQL taken literally: a function stays the call that was written, so that it is written back the same."""

    class Tokenizer(Spark.Tokenizer):
        STRING_ESCAPES = ["\\", "'", '"']

    Parser = _Parser
    Generator = _Generator
