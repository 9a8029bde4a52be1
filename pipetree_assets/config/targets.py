"""The rules of `publish_to`. A target is a `sql` system that gets copies of tables."""

import re
from collections.abc import Iterator, Mapping
from typing import Literal

from pipetree_assets.config.model import Table
from pipetree_assets.config.pipeline import System
from pipetree_assets.config.problems import Problems
from pipetree_assets.config.rules import KEYED

# The target's own record of what it holds is in this schema.
LEDGER_SCHEMA = "_pipetree"
# The view of an scd table's live rows has this after the table's name.
CURRENT = "_current"
TARGET_URLS = "postgresql://USER:PASSWORD@HOST:5432/DATABASE or duckdb:///FILE"


def target_kind(url: str) -> Literal["postgres", "duckdb"] | None:
    if re.match(r"(?i)\s*postgres(ql)?(\+\w+)?://", url):
        return "postgres"
    return "duckdb" if re.match(r"(?i)\s*duckdb:///(?!:memory:)[^?\s][^?]*$", url) else None


def target_faults(
    table: Table, tables: Mapping[str, Table], systems: Mapping[str, System | None], problems: Problems
) -> Iterator[tuple[int, str]]:
    """Gives each fault with its place in `publish_to`. A URL from a secret or a variable is judged when it is used."""
    for index, name in enumerate(table.publish_to):
        system = systems.get(name)
        url = system and system.options.get("url")
        if name not in systems:
            yield index, f"`{name}` is not declared under `systems`.{problems.nearest(name, systems)}"
        elif system and system.type != "sql":
            yield index, f"a target is a `sql` system, and `{name}` is {system.type}"
        elif isinstance(url, str) and not target_kind(url):
            yield index, f"the `url` of `{name}` must look like {TARGET_URLS}"
        elif table.table_schema.lower() == LEDGER_SCHEMA:
            yield index, f"the schema `{LEDGER_SCHEMA}` holds the target's own record. Use another name"
        elif table.strategy in KEYED and (other := tables.get(table.fqn + CURRENT)) and name in other.publish_to:
            yield index, f"`{other.fqn}` is published too, but is the name of this table's live rows there. Rename one"
