"""Writes other names for the tables that code reads, and touches nothing else. Imports sqlglot.

With the new name `t1` for `lake.customer`:

    select customer.id, c.customer from customer join sale c
    select t1.id, c.customer from t1 join sale c
"""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from sqlglot import TokenType

from pipetree_assets.config.names import TableNames
from pipetree_assets.errors import ConfigError
from pipetree_assets.graph.python_code.scan import assignments_in, parse_python
from pipetree_assets.graph.sql_code.statement import Statement, split

# This stands for the values between the pieces of an f-string.
_VALUE = " __value__ "


class TableRenaming:
    def __init__(self, new_names: Mapping[str, str]) -> None:
        """`new_names` is by full name. A new name may have a schema or none."""
        self._new_names, self._known = new_names, TableNames(new_names)

    def in_sql(self, text: str) -> str:
        return ";\n".join(renamed for _, renamed in self._statements(text))

    def in_python(self, source: str | bytes) -> str | bytes:
        """A table is named by SQL in a string, by a string that is its full name, or by the argument of `.table()`."""
        try:
            tree = parse_python(source)
        except SyntaxError:
            return source
        nodes, is_changed = list(ast.walk(tree)), False
        arguments = _table_arguments(nodes)
        for pieces in _strings(nodes):
            text = _VALUE.join(str(piece.value) for piece in pieces)
            renamed = self._name(text) if "." in text or pieces[0] in arguments else None
            if (renamed := renamed or self._in_string(text)) != text:
                is_changed = True
                for piece, value in zip(pieces, renamed.split(_VALUE), strict=False):
                    piece.value = value
        return ast.unparse(tree) if is_changed else source

    def _in_string(self, text: str) -> str:
        """SQL in a string keeps its layout. Text that only looks like SQL stays as it is."""
        with suppress(ValueError):
            for written, renamed in self._statements(text) if re.search(r"(?i)\b(from|join)\s", text) else ():
                text = text.replace(written, renamed)
        return text

    def _statements(self, text: str) -> Iterator[tuple[str, str]]:
        """Gives each statement as it is written, and with the new names."""
        own_views = set[str | None]()
        for statement, _ in split(text):
            pieces, position = [], 0
            for start, (end, name) in sorted(dict(self._edits(statement, own_views)).items()):
                pieces += [statement.text[position:start], name]
                position = end
            yield statement.text, "".join(pieces) + statement.text[position:]
            own_views = (own_views | {statement.created_view}) - {statement.dropped_view}

    def _edits(self, statement: Statement, own_views: set[str | None]) -> Iterator[tuple[int, tuple[int, str]]]:
        """Gives the start of each reference to a table, with its end and its new text."""
        tokens, text, renamed = statement.tokens, statement.text, dict[tuple[str, str], str]()
        for read in statement.reads:
            start, end = tokens[read.first].start, tokens[read.last].end + 1
            if read.name.lower() not in own_views and (name := self._name(read.name)):
                schema, table = ("", *map(str.lower, read.parts))[-2:]
                renamed[schema, table] = name.rpartition(".")[2]
                yield start, (end, _quoted_like(text[start:end], name))
        for start, end, table_read in statement.bare_qualifiers():
            if table_read in renamed:
                yield start, (end, _quoted_like(text[start:end], renamed[table_read]))
        bare, firsts = {table: name for (_, table), name in renamed.items()}, {read.first for read in statement.reads}
        for first, token in enumerate(tokens):
            if token.token_type is TokenType.HINT:
                hint = re.sub(
                    r"\w+", lambda word: bare.get(word[0].lower(), word[0]), text[token.start : token.end + 1]
                )
                yield token.start, (token.end + 1, hint)
            elif first not in firsts and statement.word(first - 1) != "." and len(chain := statement.chain(first)) > 2:
                # The column is written as `schema.table.column`.
                end = tokens[chain[1]].end + 1
                if name := self._name(text[token.start : end]):
                    yield token.start, (end, _quoted_like(text[token.start : end], name))

    def _name(self, written: str) -> str | None:
        """The new name has no more parts than the written one."""
        with suppress(ConfigError):
            if fqn := self._known.resolve(written):
                parts = written.split(".")
                return ".".join(parts[:-2] + self._new_names[fqn].split(".")[-len(parts) :])
        return None


def _quoted_like(written: str, name: str) -> str:
    return ".".join(f"`{part}`" for part in name.split(".")) if "`" in written else name


def _strings(nodes: Sequence[ast.AST]) -> list[list[ast.Constant]]:
    """Gives the pieces of text of each string. Only an f-string has several."""
    texts = {node for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}
    formatted = (node.values for node in nodes if isinstance(node, ast.JoinedStr))
    joined = [[piece for piece in values if isinstance(piece, ast.Constant)] for values in formatted]
    return [*filter(None, joined), *([text] for text in texts.difference(*joined))]


def _table_arguments(nodes: Sequence[ast.AST]) -> set[ast.AST]:
    """Finds what is passed to `.table()`, directly or through a name."""
    calls = (node for node in nodes if isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "table")
    passed: set[ast.AST] = {value for call in calls for value in [*call.args, *(k.value for k in call.keywords)]}
    names = {node.id for node in passed if isinstance(node, ast.Name)}
    return passed | {value for node in nodes for name, value in assignments_in(node) if name in names}
