"""Opens the database of a system for a command, outside any table's run."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from pipetree_assets.config.model import Source, Strategy, Table
from pipetree_assets.config.pipeline import Pipeline, System
from pipetree_assets.config.targets import LEDGER_SCHEMA
from pipetree_assets.errors import UsageError, did_you_mean
from pipetree_assets.pipeline.run import Run
from pipetree_assets.sources.databases.catalog.model import DatabaseTable
from pipetree_assets.sources.databases.database import Database
from pipetree_assets.sources.databases.reader import database_of
from pipetree_assets.storage import Location


def database_system(pipeline: Pipeline, name: str) -> System:
    if (system := pipeline.systems.get(name)) is None:
        raise UsageError(f"`{name}` is not declared under `systems`.{did_you_mean(name, pipeline.systems)}")
    if system.type not in ("sql", "sqlserver"):
        raise UsageError(f"`{name}` is a {system.type} system. Name one of type sql or sqlserver.")
    return system


@contextmanager
def connected(run: Run, system: System, staging: Location, *, hides_values: bool = False) -> Iterator[Database]:
    """The reader gets a table that declares nothing, so each column comes in the database's own type."""
    table = Table(layer="", name="", table_schema="", strategy=Strategy.REPLACE, has_untraced_pii=hides_values)
    request = run.read_request(table, Source.model_construct(system=system.name, object=""), system, staging)
    database = database_of(replace(request, engine="embedded"))
    with database.connected():
        yield database


def in_schemas(catalog: list[DatabaseTable], wanted: Sequence[str]) -> list[DatabaseTable]:
    """Keeps the tables of the schemas that `--schema` names, in any letter case, or all if it names none."""
    known = sorted({table.schema for table in catalog})
    for name in (name for name in wanted if name.lower() not in map(str.lower, known)):
        raise UsageError(
            f"--schema: no table is in `{name}`. The schemas with tables are: {', '.join(known) or 'none'}."
        )
    chosen = {name.lower() for name in wanted or known}
    return [table for table in catalog if table.schema.lower() in chosen and table.schema != LEDGER_SCHEMA]
