"""What a rule is, and the tools with which one is written.

A rule takes a node whose arguments are translated already. It gives the Spark SQL for that node, or None if sqlglot's
is right. Where it can't be sure of the meaning it adds a doubt, which goes into the report.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeVar

from sqlglot import exp, parse_one

from pipetree_assets.commands.converting.sql.inference import Inference
from pipetree_assets.commands.converting.sql.layout import TOKEN
from pipetree_assets.commands.converting.sql.types import DIALECTS
from pipetree_assets.config.sqlglot_private import WrittenSpark

_QUOTED_LENGTH = 70


@dataclass
class Rewriting:
    adapter: str
    inference: Inference
    doubts: list[str] = field(default_factory=list)

    def type_of(self, node: exp.Expr) -> str | None:
        return self.inference.type_of(node)

    def doubt(self, node: exp.Expr, cause: str) -> None:
        text = " ".join(
            node.sql(
                DIALECTS[self.adapter],
                comments=False,
            ).split()
        )
        text = TOKEN.sub(lambda token: token[0].lower() if token[1] else token[0], text)
        self.doubts.append(f"`{text[:_QUOTED_LENGTH]}{'...' * (len(text) > _QUOTED_LENGTH)}`: {cause}")

    def doubt_type(self, node: exp.Expr, cause: str) -> None:
        self.doubt(node, f"{cause}, and the type is not known. `dbt docs generate` finds the types")


Rule = Callable[[Any, Rewriting], exp.Expr | None]
RULES: dict[type[exp.Expr], list[Rule]] = defaultdict(list)
_Rule = TypeVar("_Rule", bound=Rule)


def rule(*kinds: type[exp.Expr]) -> Callable[[_Rule], _Rule]:
    def register(function: _Rule) -> _Rule:
        for kind in kinds:
            RULES[kind].append(function)
        return function

    return register


def spark(template: str, **arguments: exp.Expr) -> exp.Expr:
    """Builds Spark SQL that is written out as it stands here: `spark("round(x)", x=node)`."""
    tree = exp.paren(_parsed(template))
    for column in list(tree.find_all(exp.Column)):
        if (argument := arguments.get(column.name)) is not None:
            column.replace(bracketed(argument.copy(), column.parent))
    return tree.this.pop()


def bracketed(node: exp.Expr, parent: exp.Expr | None) -> exp.Expr:
    """Keeps an operation together where it becomes the operand of another."""

    def is_operation(candidate: exp.Expr | None) -> bool:
        is_call = isinstance(candidate, exp.Paren | exp.Func) and not isinstance(candidate, exp.Connector)
        return isinstance(candidate, exp.Binary | exp.Unary | exp.Predicate) and not is_call

    return exp.paren(node, copy=False) if is_operation(node) and is_operation(parent) else node


@cache
def _parsed(template: str) -> exp.Expr:
    tree = parse_one(template, dialect=WrittenSpark)
    for division in tree.find_all(exp.Div):
        # sqlglot would guard it with `nullif`.
        division.set("safe", False)
    return tree
