"""Finds each table's namesake among the tables of another database, whose schemas have other names."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from pipetree_assets.config.model import Table
from pipetree_assets.config.pipeline import Pipeline
from pipetree_assets.sources.databases.catalog.model import DatabaseTable, parts_read_by


def find_namesakes(pipeline: Pipeline, system: str, catalog: Sequence[DatabaseTable]) -> dict[str, list[DatabaseTable]]:
    """Gives the best candidates of every table and view, by full name. More than one means that it is ambiguous."""
    theirs, ours = defaultdict(list), defaultdict(list)
    for other in catalog:
        theirs[other.name.lower()].append(other)
    for table in pipeline.declared.values():
        ours[table.name.lower()].append(table)
    found = {}
    for name, tables in ours.items():
        for table in tables:
            # Of `raw.orders` and `main.orders`, the first is the namesake of our `raw.orders`, and so of no other.
            free = [o for o in theirs[name] if _fit(table, o, system) == max(_fit(t, o, system) for t in tables)]
            ranks = [(_fit(table, other, system), other.name == table.name) for other in free]
            found[table.fqn] = [other for other, rank in zip(free, ranks, strict=True) if rank == max(ranks)]
    return found


def _fit(table: Table, other: DatabaseTable, system: str) -> tuple[bool, ...]:
    """Ranks a match. dbt names a custom schema as `main_staging`, and stores models more often than sources."""
    ours, theirs, source = table.table_schema.lower(), other.schema.lower(), table.source
    is_its_source = source is not None and source.system == system and parts_read_by(source) in other.spellings
    return ours == theirs, theirs.endswith(f"_{ours}"), is_its_source, source is None


def without_namesake(catalog: Sequence[DatabaseTable], found: Mapping[str, list[DatabaseTable]]) -> list[DatabaseTable]:
    """Gives their other tables, in those schemas that have a namesake of ours."""
    matched = {(other.schema, other.name) for others in found.values() for other in others}
    schemas = {schema for schema, _ in matched}
    return [other for other in catalog if other.schema in schemas and (other.schema, other.name) not in matched]
