"""A table's code version: a hash of whatever in its keys and code can change its rows, and of nothing else.

The hashes are stored with every day of a partitioned table, and a new one restates those days. So they must not
depend on the version of Python or of sqlglot.
"""

import ast
import hashlib
import json
import re
from codecs import BOM_UTF8
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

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
# Where a table's name without its schema may have been changed along with the table. Group 1 is the text before it.
BARE_NAMES = (
    # Nowhere, and everywhere.
    r"()(?!)",
    r"(?i)()\b{name}\b",
    # Only where a table is read, or also where it qualifies a column: a column or an alias may have the same name.
    r"""(?i)(\b(?:from|join)\s+`?|\b(?:read|table)\(\s*["']){name}\b(?!`?[.])""",
    r"(?i)(\b(?:from|join)\s+`?|(?<![.\w])(?={name}`?[.])){name}\b",
)


@dataclass(frozen=True)
class Code:
    table: Table
    system: System | None
    # The logic's language, its text and the pipeline's tables that it reads.
    logic: tuple[str, str, list[str]] | None
    # The source of each module beside the pipeline file that the table's Python imports, by dotted name.
    modules: Mapping[str, bytes]
    parents: list[str]
    # The SQL of the views that the logic reads, and that of the `sql` checks with their views.
    views: list[str]
    checks: list[str]
    # Those that Python logic asks for. A template's show in its text.
    variables: Variables | None

    def version(self) -> str:
        table = self.table.without_warnings()
        return _hash(
            _with_plain_sql(_with_duplicate_rule(_keys(table), table), table.expressions),
            self.system and [self.system.type, self.system.options_that_affect_rows],
            self.logic and [self.logic[0], _meaning(*self.logic[:2]), self.logic[2]],
            self._parents_of_days(table),
            {name: _meaning("python", source) for name, source in self.modules.items()},
            *(_meaning("sql", text) for text in self.views),
            *(self.variables.described() if self.variables else []),
        )

    def declaration(self, of_parents: list[str]) -> str:
        """Also changes with what bears on a run but not on the rows, such as a `warn` check or the order of files."""
        table = self.table
        keys = table.model_dump(mode="json", include=_EFFECT_ON_RUNS, exclude_defaults=True)
        columns = {
            name: c.model_dump(exclude={"description"}, exclude_defaults=True) for name, c in table.columns.items()
        }
        columns = {name: column for name, column in columns.items() if column}
        return _hash(self.version(), keys, columns, of_parents, *(_meaning("sql", text) for text in self.checks))

    def under_names(self, former: Mapping[str, str], bare: str) -> "Code":
        """A guess at this code before some tables were renamed.

        `former` has their old full names, by today's. `bare` is one of `BARE_NAMES`.
        """

        def listed(names: list[str]) -> list[str]:
            return [former.get(name, name) for name in names]

        def reworded(text: str) -> str:
            for new, old in former.items():
                (schema, name), (old_schema, old_name) = new.split("."), old.split(".")
                text = re.sub(rf"(?i)\b{schema}(`?[.]`?){name}\b", rf"{old_schema}\g<1>{old_name}", text)
                text = re.sub(bare.format(name=name), rf"\g<1>{old_name}", text)
            return text

        keys = self.table.model_dump()
        keys["table_schema"], keys["name"] = former.get(self.table.fqn, self.table.fqn).split(".")
        keys["ignore_changes"] = listed(keys["ignore_changes"])
        keys["depends_on"] = "auto" if keys["depends_on"] == "auto" else listed(keys["depends_on"])
        for reference in filter(None, (check["references"] for check in keys["checks"])):
            (reference["table"],) = listed([reference["table"]])
        logic = self.logic and (self.logic[0], reworded(self.logic[1]), sorted(listed(self.logic[2])))
        table, parents, views = (
            Table.model_validate(keys),
            sorted(listed(self.parents)),
            list(map(reworded, self.views)),
        )
        return replace(self, table=table, logic=logic, parents=parents, views=views)

    def version_in_first_release(self) -> str:
        """Release 0.1 hashed everything as it was written. This recognises the days that it built."""
        return _hash(
            _keys(self.table),
            self.system and [self.system.type, self.system.options],
            self.logic,
            self._parents_of_days(self.table),
            {name: _hash_of_lines(source) for name, source in self.modules.items()},
        )

    def _parents_of_days(self, table: Table) -> list[str]:
        """A partitioned table's parents decide which days it has. One that `depends_on` omits shows in the logic."""
        read = self.logic[2] if self.logic and table.depends_on == "auto" else list(table.depends_on)
        return [name for name in self.parents if name in {*read, *table.references}] if table.partition_by else []


def _hash(*facts: Any) -> str:
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:16]


def _hash_of_lines(source: bytes) -> str:
    return hashlib.sha256(b"\n".join(source.removeprefix(BOM_UTF8).splitlines())).hexdigest()


def _keys(table: Table) -> dict[str, Any]:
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
        return _hash(*(_sql_words(str(source)) if language == "sql" else _python_nodes(source)))
    return _hash(repr(source))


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
