"""Translates one compiled query, and tells whether some other text means the same on Spark."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol

from sqlglot import exp

from pipetree_assets.commands.converting.sql.inference import OTHERS, Columns, Inference, cte_of
from pipetree_assets.commands.converting.sql.layout import TOKEN, plain_sql, readable_sql
from pipetree_assets.commands.converting.sql.queries import apply_rules, hide_audit_flag
from pipetree_assets.commands.converting.sql.rules import Rewriting
from pipetree_assets.commands.converting.sql.types import DIALECTS
from pipetree_assets.config.column_names import safe_name
from pipetree_assets.config.sqlglot_private import quietly

# dbt puts each ephemeral model that a query reads into that query, as a CTE with this prefix.
EPHEMERAL = "__dbt__cte__"
# Spark reads these, though the translation spells them otherwise or leaves them out.
_SYNONYMS = frozenset(
    "as asc inner outer distinct is not null nulls first last true ( ) : ! < > = ; integer numeric real "  # noqa: SIM905
    "ifnull nvl substr ceiling pow date timestamp current_date current_timestamp now".split()
)


class Untranslatable(Exception):
    """The message is the cause, for the report."""


class ProjectTable(Protocol):
    """A table of the new project, as a query sees it."""

    @property
    def fqn(self) -> str: ...
    @property
    def ref(self) -> str: ...
    @property
    def visible_columns(self) -> Columns: ...


# It takes the parts of a name in lower case.
FindTable = Callable[[tuple[str, ...]], ProjectTable | None]


@dataclass(frozen=True)
class Translation:
    tree: exp.Query
    sql: str
    # The tables that it reads, by full name.
    relations: Mapping[str, ProjectTable]
    columns: Columns
    doubts: list[str]
    is_from_spark: bool

    @property
    def names(self) -> set[str]:
        return {identifier.name.lower() for identifier in self.tree.find_all(exp.Identifier)}

    def template(self) -> str:
        """Gives the query as a file of the new project, with `ref()` and in lower case."""
        sql = readable_sql(self.tree)
        sql = re.sub(r"\{[{%#]", lambda found: f"{{{{ '{found[0]}' }}}}", sql)
        return re.sub(r"`\0(.*?)\0`", lambda found: f"{{{{ {self.relations[found[1]].ref} }}}}", sql) + "\n"

    def expression(self) -> str:
        """Gives the first item of the select list."""
        return readable_sql(self.tree.expressions[0], on_one_line=True)

    def means_the_same_as(self, sql: str) -> bool:
        """Says whether Spark reads `sql`, which has our tables' full names, as it reads the translation."""
        try:
            tree = _parsed(sql, "spark")
        except Untranslatable:
            return False
        names = {tuple(fqn.lower().split(".")): relation for fqn, relation in self.relations.items()}
        _mark_relations(tree, names.get)
        _drop_idle_null_order(tree)
        if _spelled_alike(plain_sql(tree)[0]) != _spelled_alike(self.sql):
            return False
        # sqlglot reads more than Spark does, such as `cast(x as text)`, and gives both the same tree.
        known = {*_words(self.sql), *_SYNONYMS, *(word for name in names for word in name), "."}
        has_stray_comma = re.search(r" , (from|\)) ", f"{' '.join(_spelled_alike(sql))} ")
        return self.is_from_spark or (known.issuperset(_words(sql)) and not has_stray_comma)


def translate(sql: str, adapter: str, find: FindTable) -> Translation:
    tree = _parsed(sql, adapter)
    try:
        return _translate(tree, adapter, find)
    except RecursionError:
        raise Untranslatable("its SQL is nested too deeply to translate") from None
    except Exception as error:  # One query of an unforeseen shape must not keep all others from being converted.
        raise Untranslatable(f"its SQL can't be written for Spark ({type(error).__name__}: {error})") from None


def _translate(tree: exp.Query, adapter: str, find: FindTable) -> Translation:
    for cte in list(tree.find_all(exp.CTE)):
        if cte.alias.startswith(EPHEMERAL) and (clause := cte.parent):
            (cte if len(clause.expressions) > 1 else clause).pop()
    relations, outside = _mark_relations(tree, find)
    for identifier in tree.find_all(exp.Identifier):
        if isinstance(identifier.parent, exp.Column | exp.Alias | exp.Join | exp.TableAlias):
            identifier.set("this", safe_name(identifier.name))

    def columns_of(table: exp.Table) -> Columns:
        relation = relations.get(table.name.strip("\0"))
        return relation.visible_columns if relation else {OTHERS: None}

    while hide_audit_flag(tree, inference := Inference(adapter, columns_of)):
        pass
    how, is_from_spark = Rewriting(adapter, inference), adapter in ("databricks", "spark")
    how.doubts += [f"`{name}` is no model or source, so no table here has it" for name in outside]
    columns = inference.outputs(tree)
    if not is_from_spark:
        apply_rules(tree, how)
    _drop_idle_null_order(tree)
    sql, unsupported = plain_sql(tree)
    doubts = [*how.doubts, *(f"sqlglot says: {message}" for message in unsupported)]
    return Translation(tree, sql, relations, columns, list(dict.fromkeys(doubts)), is_from_spark)


def _parsed(sql: str, adapter: str) -> exp.Query:
    try:
        with quietly():
            trees = [tree for tree in DIALECTS[adapter].parse(sql) if tree and not isinstance(tree, exp.Semicolon)]
    except Exception as error:  # Some of sqlglot's function builders trip over wrong arguments.
        detail = (getattr(error, "errors", None) or [{}])[0]
        raise Untranslatable(f"sqlglot can't read line {detail.get('line', 1)} of its compiled SQL") from None
    if len(trees) != 1 or not isinstance(trees[0], exp.Query):
        raise Untranslatable("its compiled SQL is not one query")
    return trees[0]


def _mark_relations(tree: exp.Expr, find: FindTable) -> tuple[dict[str, ProjectTable], list[str]]:
    """Names each of the project's tables by its full name between two NULs. Gives them, and the names of others."""
    relations, outside = {}, []
    qualifiers = set()
    for column in tree.find_all(exp.Column):
        column.set("db", None)
        column.set("catalog", None)
        qualifiers.add(column.table.lower())
    for table in list(tree.find_all(exp.Table)):
        if not isinstance(table.this, exp.Identifier) or cte_of(table):
            continue
        if (relation := find(tuple(part.name.lower() for part in table.parts))) is None:
            outside.append(".".join(part.name for part in table.parts))
            continue
        if not table.alias and table.name.lower() in qualifiers:
            table.set("alias", exp.TableAlias(this=exp.to_identifier(table.name)))
        comments = [comment for part in table.parts for comment in part.pop_comments()]
        table.set("this", exp.Identifier(this=f"\0{relation.fqn}\0", quoted=True))
        table.set("db", None)
        table.set("catalog", None)
        table.add_comments(comments)
        table.meta.pop("quoted_table", None)
        relations[relation.fqn] = relation
    return relations, outside


def _drop_idle_null_order(tree: exp.Expr) -> None:
    """A table keeps no order, so the place of NULLs in a last `ORDER BY` makes no difference."""
    if (order := tree.args.get("order")) and not (
        tree.args.get("limit") or tree.args.get("offset") or tree.args.get("distinct")
    ):
        for key in order.expressions:
            key.set("nulls_first", not key.args.get("desc"))


def _words(sql: str) -> list[str]:
    return [word.lower() for word in TOKEN.findall(sql) if word]


def _spelled_alike(sql: str) -> list[str]:
    """Gives the tokens, without the differences of letter case that mean nothing."""
    sql = re.sub(r"(?i)date_trunc\('\w+'", lambda found: found[0].lower(), sql)
    return [found[0].lower() if found[1] else found[0] for found in TOKEN.finditer(sql)]
