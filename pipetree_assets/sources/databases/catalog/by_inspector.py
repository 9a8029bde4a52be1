"""The catalog of MySQL, SQLite and any other database that SQLAlchemy can inspect."""

import re
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import sqlalchemy as sa

from pipetree_assets.sources.databases.alchemy import Alchemy, MySql, Sqlite
from pipetree_assets.sources.databases.catalog.model import CatalogColumn, CatalogTable, Trait

_SYSTEM_SCHEMAS = {"information_schema", "mysql", "performance_schema", "sys"}
_ALWAYS_NOW = re.compile(r"(?i)current_timestamp(\(\d?\))? on update current_timestamp(\(\d?\))?")


def tables(database: Alchemy) -> list[CatalogTable]:
    inspector = database.inspector()
    default = inspector.default_schema_name
    # A schema of MySQL is a database, and the URL names the one that is meant.
    has_one_schema = isinstance(database, Sqlite) or (isinstance(database, MySql) and default)
    schemas = [default] if has_one_schema else [s for s in inspector.get_schema_names() if s not in _SYSTEM_SCHEMAS]
    # SQLAlchemy warns of each type and index that it does not know.
    with warnings.catch_warnings(action="ignore", category=sa.exc.SAWarning):
        return [table for schema in schemas for table in _of_schema(inspector, schema or "", schema == default)]


def _of_schema(inspector: sa.Inspector, schema: str, is_default: bool) -> Iterator[CatalogTable]:
    asked, views = None if is_default else schema, inspector.get_view_names(None if is_default else schema)
    for name in [*inspector.get_table_names(asked), *views]:
        try:
            columns = [_column(column) for column in inspector.get_columns(name, asked)]
        except (sa.exc.DBAPIError, sa.exc.InvalidRequestError) as error:
            if getattr(error, "connection_invalidated", False):
                raise
            # The user lacks a right, or a view has lost its table.
            yield CatalogTable(
                schema, name, name in views, is_default, why_unreadable=str(getattr(error, "orig", error))
            )
            continue
        if name in views:
            yield CatalogTable(schema, name, True, is_default, columns=columns)
            continue
        comment = inspector.get_table_comment(name, asked)["text"] if inspector.dialect.supports_comments else None
        primary_key = inspector.get_pk_constraint(name, asked)["constrained_columns"]
        indexes = inspector.get_indexes(name, asked, include_auto_indexes=True)
        unique = sorted((list(map(str, index["column_names"])) for index in indexes if _is_key(index)), key=len)
        yield CatalogTable(schema, name, False, is_default, comment or "", "", columns, primary_key, unique)


def _column(column: Mapping[str, Any]) -> CatalogColumn:
    # A DATETIME would be in the zone of whichever session wrote it.
    is_cursor = isinstance(column["type"], sa.TIMESTAMP) and _ALWAYS_NOW.fullmatch(column.get("default") or "")
    trait = Trait.ON_UPDATE if is_cursor else Trait.NONE
    return CatalogColumn(column["name"], not column["nullable"], column.get("comment") or "", trait)


def _is_key(index: Mapping[str, Any]) -> bool:
    is_partial = any(option.endswith("_where") for option in index.get("dialect_options", {}))
    return bool(index["unique"]) and not is_partial and None not in index["column_names"]
