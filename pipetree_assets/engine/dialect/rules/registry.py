"""The table of rules."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache

from pipetree_assets.engine.dialect.terms import Call, Term

# A rule gives the rewritten call, or None where Sail is right. What it gives without a type, Sail is asked about.
Rule = Callable[[Call], Term | None]
RULES: dict[str, list[tuple[range, Rule]]] = defaultdict(list)
MANY = 1_000_000


@cache
def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def rule(names: str, least: int = 1, most: int | None = None) -> Callable[[Rule], Rule]:
    """Registers a rule for calls with that many arguments; the engine reports any other count."""

    def register(rewrite: Rule) -> Rule:
        for name in words(names):
            RULES[name].append((range(least, (most or least) + 1), rewrite))
        return rewrite

    return register
