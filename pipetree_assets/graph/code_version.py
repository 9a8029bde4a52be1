"""A table's code version: a hash of whatever in its keys and code can change its rows, and of nothing else.

Dagster shows the version of the code as it is written. A table's inputs hold that of the code with ids in place of the
tables' names, and a new one restates the table's days. So a hash must not depend on the version of Python or sqlglot.
"""

import ast
import hashlib
import json
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from pipetree_assets.config.checks import Check
from pipetree_assets.config.model import Table
from pipetree_assets.config.pipeline import System
from pipetree_assets.config.rules import KEYED
from pipetree_assets.config.variables import Variables
from pipetree_assets.graph.python_code.scan import parse_python

# `logic` and `depends_on` count by what they lead to, and `engine` by the stamp that is stored beside the hash.
_NO_EFFECT_ON_ROWS = {"layer", "place", "logic", "depends_on", "tags", "description", "owners", "engine"}
_NO_EFFECT_ON_ROWS |= {
    "renamed_from",
    "columns",
    "cluster_by",
    "deletion_vectors",
    "refresh",
    "freshness",
    "table_checks",
    "all_rows",
}
_EFFECT_ON_RUNS = {"engine", "cluster_by", "deletion_vectors", "refresh", "checks", "table_checks", "column_names"}
_EFFECT_ON_RUNS |= {"all_rows"}
# Words whose letter case a formatter may change. That of a name can show in the rows, as in `to_json(struct(Name))`.
_KEYWORDS = """
all and anti as asc between by case create cross desc distinct else end except exists false from full group having in
inner intersect is join lateral left like limit not null nulls on or order outer over partition qualify right select
semi temp temporary then true union using view when where with
"""


@dataclass(frozen=True)
class Code:
    table: Table
    system: System | None
    # The logic's language, its text and the pipeline's tables that it reads.
    logic: tuple[str, str, list[str]] | None
    # The source of each module beside the pipeline file that the table's Python imports, by dotted name.
    modules: Mapping[str, str | bytes]
    parents: list[str]
    # The SQL of the views that the logic reads, and that of the `sql` checks with their views.
    views: list[str]
    checks: list[str]
    # The variables that Python logic asks for. Those of a template show in its text.
    variables: Variables | None

    def version(self) -> str:
        table = self.table.without_warnings()
        return hash_of(
            _with_plain_sql(_with_duplicate_rule(keys_that_shape_rows(table), table), table.expressions),
            self.system and [self.system.type, self.system.options_that_affect_rows],
            self.logic and [self.logic[0], _meaning(*self.logic[:2]), self.logic[2]],
            self.parents_of_days(table),
            {name: _meaning("python", source) for name, source in self.modules.items()},
            *(_meaning("sql", text) for text in self.views),
            *(self.variables.described() if self.variables else []),
        )

    def declaration(self, of_parents: list[str]) -> str:
        """This hash also changes with what bears on a run but not on the rows, such as a `warn` check."""
        table = self.table
        keys = table.model_dump(mode="json", include=_EFFECT_ON_RUNS, exclude_defaults=True)
        columns = {
            name: c.model_dump(exclude={"description"}, exclude_defaults=True) for name, c in table.columns.items()
        }
        columns = {name: column for name, column in columns.items() if column}
        return hash_of(self.version(), keys, columns, of_parents, *(_meaning("sql", text) for text in self.checks))

    def with_tables_named(self, names: Mapping[str, str]) -> "Code":
        """Gives this code as it would be if those tables had these names, with or without a schema."""

        def listed(tables: list[str]) -> list[str]:
            return [names.get(fqn, fqn) for fqn in tables]

        def referring(check: Check) -> Check:
            if check.references is None:
                return check
            (name,) = listed([check.references.table])
            return check.model_copy(update={"references": check.references.model_copy(update={"table": name})})

        table = self.table
        schema, _, name = names.get(table.fqn, table.fqn).rpartition(".")
        keys = {
            "table_schema": schema,
            "name": name,
            "depends_on": "auto" if table.depends_on == "auto" else listed(table.listed_parents),
            "ignore_changes": listed(table.ignore_changes),
            "incremental": listed(table.incremental),
            "checks": list(map(referring, table.checks)),
        }
        code = replace(self, table=table.model_copy(update=keys), parents=sorted(listed(self.parents)))
        if self.logic is None:
            return code
        from pipetree_assets.graph.table_references import TableRenaming

        renaming, (language, text, tables) = TableRenaming(names), self.logic
        text = renaming.in_sql(text) if language == "sql" else str(renaming.in_python(text))
        return replace(
            code,
            logic=(language, text, sorted(listed(tables))),
            modules={name: renaming.in_python(source) for name, source in self.modules.items()},
            views=list(map(renaming.in_sql, self.views)),
        )

    def parents_of_days(self, table: Table) -> list[str]:
        """A partitioned table's parents decide which days it has. One that `depends_on` omits shows in the logic."""
        read = self.logic[2] if self.logic and table.depends_on == "auto" else list(table.depends_on)
        return [name for name in self.parents if name in {*read, *table.references}] if table.partition_by else []


def hash_of(*facts: Any) -> str:
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:16]


def keys_that_shape_rows(table: Table) -> dict[str, Any]:
    # A partitioned table's stored columns keep their names, so no built day would change.
    left_out = _NO_EFFECT_ON_ROWS | ({"column_names"} if table.partition_by else set())
    # Without defaults, so that a new option leaves existing versions alone.
    keys = table.model_dump(mode="json", exclude=left_out, exclude_defaults=True)
    # Where rows are kept, `migrate` changes the columns, and no built day needs to be computed again.
    shaping = {name: [c.type, c.drop] for name, c in table.columns.items() if c.type or c.drop}
    return keys | ({"columns": shaping} if shaping and not table.keeps_history else {})


def _with_duplicate_rule(keys: dict[str, Any], table: Table) -> dict[str, Any]:
    """Stored versions that name no `on_duplicate` stand for `pick`. Such a table is judged again under `fail`."""
    if table.strategy not in KEYED:
        return keys
    merge = {"on_duplicate": "fail"} | keys.get("merge", {})
    merge = {key: value for key, value in merge.items() if (key, value) != ("on_duplicate", "pick")}
    return {key: value for key, value in (keys | {"merge": merge}).items() if value != {}}


def _with_plain_sql(value: Any, expressions: Collection[str]) -> Any:
    match value:
        case dict():
            return {key: _with_plain_sql(item, expressions) for key, item in value.items()}
        case list():
            return [_with_plain_sql(item, expressions) for item in value]
    return _meaning("sql", value) if value in expressions else value


@lru_cache(maxsize=4096)
def _meaning(language: str, source: str | bytes) -> str:
    """A hash of code without its comments and layout. A module that does not parse counts as it is written."""
    with suppress(SyntaxError):
        return hash_of(*(_sql_words(str(source)) if language == "sql" else _python_nodes(source)))
    return hash_of(repr(source))


def _sql_words(text: str) -> Iterator[str]:
    """`SELECT a+1 -- next` and `select a + 1` both give `select`, `a`, `+`, `1`."""
    from pipetree_assets.graph.sql_code.statement import split

    keywords = set(_KEYWORDS.split())
    for statement, _ in split(text):
        words: list[str] = []
        # Several tokens may share one place, as those of the literal `1.5d` do.
        for start, end in dict.fromkeys((token.start, token.end) for token in statement.tokens):
            written = statement.text[start : end + 1]
            # A doubled quote, as in 'it''s', comes as two tokens.
            if start and written[0] == statement.text[start - 1] and written[0] in "'\"":
                words[-1] += written
                continue
            words += [written] if re.search("['\"`]", written) else re.findall(r"[\w.]+|\S", written)
        for word, following in zip(words, [*words[1:], ""], strict=True):
            is_function = following == "(" and word.isidentifier()
            yield word.lower() if is_function or word.lower() in keywords else word
        yield ";"


def _python_nodes(source: str | bytes) -> Iterator[list[object]]:
    """Each node with its values and its number of children. Empty fields are left out, as Python adds new ones."""
    pending: list[ast.AST] = [parse_python(source)]
    while pending:
        node = pending.pop()
        described: list[object] = [type(node).__name__]
        for name, value in ast.iter_fields(node):
            items = [item for item in value if not _is_docstring(item)] if isinstance(value, list) else [value]
            if items not in ([], [None]) and name != "kind":
                described.append([name, *("node" if isinstance(item, ast.AST) else ascii(item) for item in items)])
                pending += [item for item in items if isinstance(item, ast.AST)]
        yield described


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
