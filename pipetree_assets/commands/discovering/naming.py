"""Which of a database's tables are new to the pipeline, and the names that they get in it."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from pipetree_assets.commands.discovering.proposal import numbered, object_to_read
from pipetree_assets.config.includes import RESERVED_KEYS
from pipetree_assets.config.pipeline import Pipeline
from pipetree_assets.sources.databases.catalog.model import DatabaseTable, parts_read_by

_LONGEST_NAME = 100


def undeclared(pipeline: Pipeline, system: str, catalog: Sequence[DatabaseTable]) -> list[DatabaseTable]:
    """Gives the tables that none of the pipeline reads. A name counts in another letter case if none has its own."""
    spellings = [{*table.spellings, (object_to_read(table),)} for table in catalog]
    sources = [table.source for table in pipeline.tables.values() if table.source and table.source.system == system]
    read = {parts_read_by(source) or (source.object,) for source in sources}
    inexact = set(map(_lower, read.difference(*spellings)))
    return [
        table
        for table, own in zip(catalog, spellings, strict=True)
        if read.isdisjoint(own) and inexact.isdisjoint(map(_lower, own))
    ]


def layer_name(system: str) -> str:
    name = _safe(system)
    return f"{name}_source" if name in (*RESERVED_KEYS, "tables") else name


def table_names(pipeline: Pipeline, layer: str, tables: Sequence[DatabaseTable]) -> list[str]:
    """A name that the pipeline has in any schema is avoided, as logic may read that table by its bare name."""
    taken = {table.name.lower() for table in pipeline.declared.values()}
    plain = [_safe(table.name) for table in tables]
    schemas = Counter(name for name, _ in {(name, table.schema) for name, table in zip(plain, tables, strict=True)})
    wanted = []
    for name, table in zip(plain, tables, strict=True):
        if not table.is_in_default_schema and (schemas[name] > 1 or name in taken):
            name = _safe(f"{table.schema}_{table.name}")
        wanted.append(f"{layer}_{name}" if name in taken else name)
    # A table whose name needs no change has the first claim to it.
    order = sorted(range(len(tables)), key=lambda place: wanted[place] != tables[place].name)
    given = dict(zip(order, numbered([wanted[place] for place in order], taken), strict=True))
    return [given[place] for place in range(len(tables))]


def _safe(name: str) -> str:
    """`Order Lines` becomes `order_lines`, and `Größe` becomes `grosse`. SQL can name the result without quotes."""
    letters = "".join(c for c in unicodedata.normalize("NFKD", name.casefold()) if not unicodedata.combining(c))
    plain = "_".join(re.findall("[a-z0-9]+", letters))[:_LONGEST_NAME] or "unnamed"
    return f"t_{plain}" if plain[0].isdigit() else plain


def _lower(parts: Iterable[str]) -> tuple[str, ...]:
    return tuple(map(str.lower, parts))
