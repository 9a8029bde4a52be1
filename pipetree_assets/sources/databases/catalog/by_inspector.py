"""The catalog of MySQL, SQLite and any other database that SQLAlchemy can inspect."""

import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from pipetree_assets.errors import SourceError
from pipetree_assets.sources.databases.alchemy import Alchemy, MySql, Sqlite
from pipetree_assets.sources.databases.catalog.model import DatabaseColumn, DatabaseTable, Trait

_SYSTEM_SCHEMAS = {"information_schema", "mysql", "performance_schema", "sys"}
_ALWAYS_NOW = re.compile(r"(?i)current_timestamp(\(\d?\))? on update current_timestamp(\(\d?\))?")


def tables(database: Alchemy) -> list[DatabaseTable]:
    inspector = database.inspector()
    default = inspector.default_schema_name
    # A schema of MySQL is a database, and the URL names the one that is meant.
    has_one_schema = isinstance(database, Sqlite) or (isinstance(database, MySql) and default)
    schemas = [default] if has_one_schema else [s for s in inspector.get_schema_names() if s not in _SYSTEM_SCHEMAS]
    # SQLAlchemy warns of each type and index that it does not know.
    with warnings.catch_warnings(action="ignore", category=sa.exc.SAWarning):
        return [
            table for schema in schemas for table in _of_schema(database, inspector, schema or "", schema == default)
        ]


def _of_schema(database: Alchemy, inspector: sa.Inspector, schema: str, is_default: bool) -> Iterator[DatabaseTable]:
    asked = None if is_default else schema
    for name in inspector.get_view_names(asked):
        view = DatabaseTable(schema, name, True, is_default)
        with _skipping_unreadable():
            view.columns.extend(DatabaseColumn(column.name, False) for column in database.table(view.parts).columns)
        yield view
    for name in inspector.get_table_names(asked):
        table = DatabaseTable(schema, name, False, is_default)
        with _skipping_unreadable():
            table.columns.extend(map(_column, inspector.get_columns(name, asked)))
            table.primary_key.extend(inspector.get_pk_constraint(name, asked)["constrained_columns"])
            indexes = filter(_is_key, inspector.get_indexes(name, asked, include_auto_indexes=True))
            table.unique_keys.extend(sorted((list(map(str, index["column_names"])) for index in indexes), key=len))
            if inspector.dialect.supports_comments:
                table = replace(table, comment=inspector.get_table_comment(name, asked)["text"] or "")
        yield table


@contextmanager
def _skipping_unreadable() -> Iterator[None]:
    """The user may lack a right, or a view its table. It is still listed, and whoever reads it gets the error."""
    try:
        yield
    except (sa.exc.DBAPIError, sa.exc.InvalidRequestError, SourceError) as error:
        if getattr(error, "connection_invalidated", False):
            raise


def _column(column: Mapping[str, Any]) -> DatabaseColumn:
    # A DATETIME would be in the zone of whichever session wrote it.
    is_cursor = isinstance(column["type"], sa.TIMESTAMP) and _ALWAYS_NOW.fullmatch(column.get("default") or "")
    trait = Trait.ON_UPDATE if is_cursor else Trait.NONE
    return DatabaseColumn(column["name"], not column["nullable"], column.get("comment") or "", trait)


def _is_key(index: Mapping[str, Any]) -> bool:
    is_partial = any(option.endswith("_where") for option in index.get("dialect_options", {}))
    return bool(index["unique"]) and not is_partial and None not in index["column_names"]
