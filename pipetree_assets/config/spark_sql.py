"""Spark SQL as sqlglot's tokens and trees. Importing this module imports sqlglot."""

import re
from functools import lru_cache

from sqlglot import Token, TokenType, exp
from sqlglot.dialects.databricks import Databricks
from sqlglot.errors import ParseError, TokenError

from pipetree_assets.config.sqlglot_private import quietly

# A superset of Spark's.
DIALECT = Databricks()
_CURLY_QUOTES = frozenset("‘’‚“”„")


class SqlSyntaxError(ValueError):
    def __init__(self, cause: str, line: int = 1) -> None:
        super().__init__(cause)
        self.line = line


def tokenize(text: str) -> list[Token]:
    tokenizer = DIALECT.tokenizer()
    try:
        tokens = tokenizer.tokenize(text)
    except TokenError:
        end = tokenizer.tokens[-1].end + 1 if tokenizer.tokens else 0
        start = len(text) - len(text[end:].lstrip())
        raise SqlSyntaxError("a quote or comment is not closed", text.count("\n", 0, start) + 1) from None
    for token in tokens:
        if token.token_type is TokenType.VAR and not _CURLY_QUOTES.isdisjoint(token.text):
            raise SqlSyntaxError(f"`{token.text}` has a curly quote, where SQL needs a straight one", token.line)
    return tokens


def parse(tokens: list[Token], text: str) -> exp.Expr:
    """Returns the tree of one statement or expression."""
    try:
        with quietly():
            tree = DIALECT.parser().parse(tokens, text)[0]
    except ParseError as error:
        detail = error.errors[0] if error.errors else {}
        cause = re.sub(r" but got <Token.*| for <class.*", "", detail.get("description") or "not valid", flags=re.S)
        raise SqlSyntaxError(f"{cause.rstrip('.')} near `{detail.get('highlight')}`", detail.get("line") or 1) from None
    except Exception as error:  # Some of sqlglot's function builders trip over wrong arguments.
        raise SqlSyntaxError(f"a function has the wrong arguments ({error})") from None
    if tree is None or isinstance(tree, exp.Command):
        raise SqlSyntaxError("its syntax is not known")
    return tree


def text_of(tokens: list[Token], text: str) -> str:
    """Returns the text from the first token to the last, with plain spaces for no-break ones between tokens."""
    if text.isascii():
        return text[tokens[0].start : tokens[-1].end + 1]
    pieces, position = [], tokens[0].start
    for token in tokens:
        # Several tokens may share one place, as those of the literal `1.5d` do.
        gap, word = text[position : token.start], text[max(position, token.start) : token.end + 1]
        pieces += [re.sub(r"[^\S\t-\r]", " ", gap), word]
        position = token.end + 1
    return "".join(pieces)


@lru_cache(maxsize=8192)
def checked_expression(text: str) -> str:
    """Returns the expression without the comments around it. Raises `ValueError` unless the text is exactly one."""
    # Inside a query, a column named `comment` or `delete` is not taken for the start of a statement.
    query = f"SELECT {text}"
    try:
        tokens = tokenize(query)
        if len(tokens) < 2 or any(token.token_type is TokenType.SEMICOLON for token in tokens):
            raise SqlSyntaxError("write one expression, with no `;`")
        tree = parse(tokens, query)
        items = tree.expressions if [key for key, value in tree.args.items() if value] == ["expressions"] else []
        if len(items) != 1 or not isinstance(items[0], exp.Condition | exp.Subquery | exp.Interval | exp.AtTimeZone):
            raise SqlSyntaxError("write one expression, with no alias and no statement")
    except SqlSyntaxError as error:
        raise ValueError(f"`{text}` is no Spark SQL expression: {error}") from None
    return text_of(tokens[1:], query)
