"""What one Spark SQL statement is and which tables it reads, by position in its text. Imports sqlglot."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

from sqlglot import Token, TokenType, exp

from pipetree_assets.config.spark_sql import SqlSyntaxError, parse, text_of, tokenize
from pipetree_assets.errors import LogicError

_QUERY_STARTS = ("select", "with", "from", "values", "table", "(")
_WRITES = ("insert", "update", "delete", "merge")
_BEFORE_TABLE_QUERY = ("", "(", ")", "as", "union", "all", "distinct", "except", "intersect", "minus")
_AFTER_FROM_LIST = {
    *("select", "where", "group", "order", "sort", "cluster", "distribute", "having", "qualify", "window", "limit"),
    *("union", "except", "intersect", "minus", "view", "|>"),
}
_NO_ALIAS = {
    *_AFTER_FROM_LIST,
    *("join", "inner", "left", "right", "full", "cross", "natural", "semi", "anti", "on", "using", "lateral"),
    *("pivot", "unpivot", "offset"),
}


@dataclass(frozen=True)
class TableRead:
    parts: tuple[str, ...]
    # Indexes of the name's first and last token.
    first: int
    last: int
    line: int

    @property
    def name(self) -> str:
        plain = (part if re.fullmatch(r"\w+", part) else f"`{part.replace('`', '``')}`" for part in self.parts)
        return ".".join(plain)


class Statement:
    def __init__(self, text: str) -> None:
        self.text = text

    @cached_property
    def tokens(self) -> list[Token]:
        return [token for token in tokenize(self.text) if token.token_type is not TokenType.SEMICOLON]

    @cached_property
    def words(self) -> list[str]:
        """These are the tokens in lower case. Quoted ones keep their quotes, so they never pass for keywords."""
        return [" ".join(self.text[token.start : token.end + 1].lower().split()) for token in self.tokens]

    def word(self, index: int) -> str:
        return self.words[index] if 0 <= index < len(self.words) else ""

    def is_name(self, index: int) -> bool:
        return bool(re.fullmatch(r"`.*`|\w*[^\W\d]\w*", self.word(index)))

    def chain(self, first: int) -> list[int]:
        """Returns the tokens of the dotted name that starts here."""
        indexes = [first]
        while self.word(indexes[-1] + 1) == "." and (
            self.is_name(indexes[-1] + 2) or self.word(indexes[-1] + 2) == "*"
        ):
            indexes.append(indexes[-1] + 2)
        return indexes

    def closing(self, opening: int) -> int:
        depth = 0
        for index in range(opening, len(self.words)):
            depth += (self.words[index] == "(") - (self.words[index] == ")")
            if depth == 0:
                return index
        return len(self.words) - 1

    def end_of_sample(self, read: TableRead) -> int:
        """Returns the last token before the place of the table's alias."""
        last = read.last
        while self.word(last + 1) in ("with", "tablesample", "repeatable") and self.word(last + 2) == "(":
            last = self.closing(last + 2)
        return last

    def has_alias(self, read: TableRead) -> bool:
        after = self.end_of_sample(read) + 1
        return self.is_name(after) and self.word(after) not in _NO_ALIAS

    @cached_property
    def _parsed(self) -> exp.Expr | SqlSyntaxError:
        tokens = []
        for index, token in enumerate(self.tokens):
            # sqlglot does not know that `TABLE t` is short for `SELECT * FROM t`.
            if self.is_table_query(index):
                short_for = [(TokenType.SELECT, "SELECT"), (TokenType.STAR, "*"), (TokenType.FROM, "FROM")]
                tokens += [Token(kind, text, token.line, token.col, token.start, token.end) for kind, text in short_for]
            else:
                tokens.append(token)
        try:
            return parse(tokens, self.text)
        except SqlSyntaxError as error:
            return error

    def is_table_query(self, index: int) -> bool:
        return (
            self.word(index) == "table"
            and self.word(index - 1) in _BEFORE_TABLE_QUERY
            and self.is_name(index + 1)
            and self.word(index + 1) not in _NO_ALIAS | {"from"}
        )

    @property
    def tree(self) -> exp.Expr | None:
        """All callers share this tree, so copy it before changing it."""
        return None if isinstance(self._parsed, SqlSyntaxError) else self._parsed

    @property
    def error(self) -> SqlSyntaxError | None:
        return self._parsed if isinstance(self._parsed, SqlSyntaxError) else None

    @cached_property
    def identifier_starts(self) -> set[int]:
        names = self.tree.find_all(exp.Identifier) if self.tree else ()
        return {name.meta["start"] for name in names if "start" in name.meta}

    @cached_property
    def relation_aliases(self) -> set[str]:
        """Returns the names given to tables, subqueries and CTEs, in lower case."""
        return {alias.name.lower() for alias in self.tree.find_all(exp.TableAlias)} if self.tree else set()

    def bare_qualifiers(self) -> Iterator[tuple[int, int, tuple[str, str]]]:
        """Yields where `table` stands, and its full name, for each `table.column` of one table without an alias."""
        for column in self.tree.find_all(exp.Column) if self.tree else ():
            name, select = column.parts[0], column.parent_select
            while select and column.table and "start" in name.meta:
                clauses = filter(None, [select.args.get("from_"), *(select.args.get("joins") or ())])
                meant = [clause.this for clause in clauses if clause.this.alias_or_name.lower() == name.name.lower()]
                if len(meant) == 1 and isinstance(meant[0], exp.Table) and not meant[0].alias:
                    yield name.meta["start"], name.meta["end"] + 1, (meant[0].db.lower(), meant[0].name.lower())
                select = None if meant else select.parent_select

    @cached_property
    def created_view(self) -> str | None:
        return self._view_after(r"create (or replace )?temp(orary)? view (if not exists )?")

    @cached_property
    def dropped_view(self) -> str | None:
        return self._view_after(r"drop view (if exists )?")

    def _view_after(self, pattern: str) -> str | None:
        match = re.match(pattern, " ".join(self.words[:9]))
        index = len(match[0].split()) if match else -1
        return self.tokens[index].text.lower() if self.is_name(index) and self.word(index + 1) != "." else None

    @property
    def is_query(self) -> bool:
        if self.word(0) not in _QUERY_STARTS:
            return False
        if self.tree:
            return not self.tree.find(exp.DML, exp.DDL, exp.Into, exp.MultitableInserts)
        return not any(self._starts_write(index) for index in range(len(self.words)))

    def require_read_only(self, own_views: Collection[str] | None) -> None:
        drops_own = self.dropped_view and (own_views is None or self.dropped_view in own_views)
        if not (self.created_view or drops_own or self.is_query):
            start = " ".join(self.text.split())
            raise LogicError(
                f"`{start[:60]}{'...' if len(start) > 60 else ''}` is not allowed: "
                "SQL here may only be a query, or create or drop a temporary view of its own."
            )

    def _starts_write(self, index: int) -> bool:
        word = self.words[index]
        follows_cte = word in _WRITES and self.word(index - 1) == ")" and self.word(0) == "with"
        return follows_cte or (word == "insert" and self.word(index + 1) in ("into", "overwrite"))

    @cached_property
    def reads(self) -> list[TableRead]:
        """Lists the tables and views that are read, in the text's order. It guesses if the statement does not parse."""
        if self.dropped_view:
            return []
        firsts = self._tables_in_tree(self.tree) if self.tree else self._tables_in_tokens()
        return [read for first in sorted(set(firsts)) if (read := self._read_at(first))]

    @property
    def run_time_name_line(self) -> int | None:
        """Returns the line of a table name that is computed, or is a parameter."""
        known = {read.first for read in self.reads}
        for index, word in enumerate(self.words):
            is_computed = word == "identifier" and self.word(index + 1) == "(" and index not in known
            if is_computed and self.word(index - 1) in ("from", "join"):
                return self.tokens[index].line
        lines = [token.line for token, word in zip(self.tokens, self.words, strict=True) if word[:1] in "$:?{"]
        for table in self.tree.find_all(exp.Table) if self.tree and lines else ():
            if any(isinstance(part, exp.Parameter | exp.Placeholder) for part in table.args.values()):
                return lines[0]
        return None

    def _read_at(self, first: int) -> TableRead | None:
        line = self.tokens[first].line
        if self.word(first) == "identifier" and self.word(first + 1) == "(":
            if self.word(first + 3) != ")" or self.tokens[first + 2].token_type is not TokenType.STRING:
                return None
            parts = tuple(part.strip("` ") for part in self.tokens[first + 2].text.split("."))
            return TableRead(parts, first, first + 3, line)
        chain = self.chain(first)
        if self.word(chain[-1] + 1) == "(":
            return None
        return TableRead(tuple(self.tokens[index].text for index in chain), first, chain[-1], line)

    def _tables_in_tree(self, tree: exp.Expr) -> Iterator[int]:
        starts = set()
        root = tree.args.get("expression") if isinstance(tree, exp.Create) else tree
        pending: list[tuple[exp.Expr, frozenset[str]]] = [(root, frozenset())] if root else []
        while pending:
            node, ctes = pending.pop()
            if clause := node.args.get("with_"):
                for cte in clause.expressions:
                    with_own = ctes | {cte.alias.lower()}
                    pending.append((cte.this, with_own if clause.recursive else ctes))
                    ctes = with_own
            if isinstance(node, exp.Table) and node.parts and (node.db or node.name.lower() not in ctes):
                starts.add(node.parts[0].meta.get("start"))
            pending += [
                (child, ctes) for child in node.iter_expressions() if not isinstance(child, exp.With | exp.Hint)
            ]
        return (index for index, token in enumerate(self.tokens) if token.start in starts)

    def _tables_in_tokens(self) -> Iterator[int]:
        no_tables = {"lateral", "table"} | {
            self.tokens[index].text.lower()
            for index in range(len(self.words))
            if self.word(index - 1) in ("with", "recursive", ",")
            and self.word(self.closing(index + 1) + 1 if self.word(index + 1) == "(" else index + 1) == "as"
            and self.word(self.closing(index + 1) + 2 if self.word(index + 1) == "(" else index + 2) == "("
        }
        # For each open parenthesis: whether it holds a query, and whether we are in that query's FROM list.
        levels = [[True, False]]
        for index, word in enumerate(self.words):
            before, level = self.word(index - 1), levels[-1]
            expected = (level[1] and before in ("from", "join", ",", "(")) or self.is_table_query(index - 1)
            if word == "(":
                levels.append([self.word(index + 1) in _QUERY_STARTS, expected])
            elif word == ")" and len(levels) > 1:
                levels.pop()
            elif word == "from" and before not in ("distinct", "."):
                level[1] = level[0]
            elif word.partition(" ")[0] in _AFTER_FROM_LIST | {"with", "values"} and before != ".":
                level[:] = [level[0] or word == "select", False]
            elif (
                expected and self.is_name(index) and not (word.strip("`") in no_tables and self.word(index + 1) != ".")
            ):
                yield index


statement_of = lru_cache(maxsize=8192)(Statement)


@lru_cache(maxsize=8192)
def split(text: str) -> list[tuple[Statement, int]]:
    """Returns each statement, without the comments around it, and the number of lines above it."""
    groups: list[list[Token]] = [[]]
    for token in tokenize(text):
        if token.token_type is TokenType.SEMICOLON:
            groups.append([])
        else:
            groups[-1].append(token)
    return [_cut_out(group, text) for group in groups if group]


def _cut_out(tokens: list[Token], text: str) -> tuple[Statement, int]:
    statement = statement_of(text_of(tokens, text))
    start, above = tokens[0].start, tokens[0].line - 1
    # Moving the tokens is much cheaper than finding them again.
    for token in tokens:
        token.start, token.end, token.line = token.start - start, token.end - start, token.line - above
    statement.tokens = tokens
    return statement, above
