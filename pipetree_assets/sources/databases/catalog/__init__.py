"""Lists a database's tables and views, with their columns, keys and comments."""

from pipetree_assets.sources.databases.alchemy import Alchemy
from pipetree_assets.sources.databases.catalog import by_inspector, by_queries
from pipetree_assets.sources.databases.catalog.model import DatabaseTable
from pipetree_assets.sources.databases.database import Database


def read_catalog(database: Database) -> list[DatabaseTable]:
    """The database is connected. Its own system tables, and the partitions of a table, are left out."""
    tables = by_inspector.tables(database) if isinstance(database, Alchemy) else by_queries.tables(database)
    return sorted(tables, key=lambda table: (table.schema, table.name))
