"""The catalogs of PostgreSQL, SQL Server and DuckDB. Each takes two queries, however many tables there are."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa

from pipetree_assets.sources.databases.catalog.model import DatabaseColumn, DatabaseTable, Trait
from pipetree_assets.sources.databases.database import Database, SqlColumn, SqlRelation
from pipetree_assets.sources.databases.duckdb_source import DuckDb
from pipetree_assets.sources.databases.postgres import Postgres


class _ColumnRow(NamedTuple):
    """A column of a table. The query gives each value as text, and a flag as 1 or 0."""

    schema_name: str
    table_name: str
    is_view: str
    is_default: str
    table_comment: str
    place: str
    column_name: str
    is_required: str
    column_comment: str
    trait: str


class _KeyRow(NamedTuple):
    """A column of a unique index that covers all rows. The primary key has the preference 0."""

    schema_name: str
    table_name: str
    preference: str
    index_name: str
    place: str
    column_name: str


_POSTGRES = (
    """SELECT n.nspname AS schema_name, c.relname AS table_name, (c.relkind IN ('v', 'm'))::int AS is_view,
        pg_table_is_visible(c.oid)::int AS is_default, obj_description(c.oid, 'pg_class') AS table_comment,
        a.attnum AS place, a.attname AS column_name, a.attnotnull::int AS is_required,
        col_description(c.oid, a.attnum) AS column_comment,
        CASE WHEN a.attndims > 1 THEN 'text only' END AS trait
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace JOIN pg_attribute a ON a.attrelid = c.oid
    WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT c.relispartition AND a.attnum > 0 AND NOT a.attisdropped
        AND n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'
        AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e')
    """,
    # An index of a table from which others inherit does not cover their rows, though a read has them.
    """SELECT n.nspname AS schema_name, c.relname AS table_name,
        CASE WHEN i.indisprimary THEN 0 WHEN i.indisreplident THEN 1 ELSE 2 END AS preference,
        i.indexrelid AS index_name, k.place, a.attname AS column_name
    FROM pg_index i JOIN pg_class c ON c.oid = i.indrelid JOIN pg_namespace n ON n.oid = c.relnamespace
        CROSS JOIN unnest(i.indkey::int2[]) WITH ORDINALITY k (attnum, place)
        JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum = k.attnum
    WHERE i.indisunique AND i.indisvalid AND i.indpred IS NULL AND i.indexprs IS NULL AND k.place <= i.indnkeyatts
        AND (c.relkind = 'p' OR NOT EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid))
    """,
)
_SQL_SERVER = (
    """SELECT s.name AS schema_name, o.name AS table_name, CASE WHEN o.type = 'V' THEN 1 ELSE 0 END AS is_view,
        CASE WHEN s.name = SCHEMA_NAME() THEN 1 ELSE 0 END AS is_default, t.value AS table_comment,
        c.column_id AS place, c.name AS column_name, CASE WHEN c.is_nullable = 0 THEN 1 ELSE 0 END AS is_required,
        d.value AS column_comment,
        CASE c.system_type_id WHEN 189 THEN 'rowversion' WHEN 240 THEN 'opaque' END AS trait
    FROM sys.objects o JOIN sys.schemas s ON s.schema_id = o.schema_id JOIN sys.columns c ON c.object_id = o.object_id
        LEFT JOIN sys.extended_properties t
            ON t.class = 1 AND t.major_id = o.object_id AND t.minor_id = 0 AND t.name = 'MS_Description'
        LEFT JOIN sys.extended_properties d
            ON d.class = 1 AND d.major_id = o.object_id AND d.minor_id = c.column_id AND d.name = 'MS_Description'
    WHERE o.type IN ('U', 'V') AND o.is_ms_shipped = 0 AND s.name <> 'sys' AND o.name <> 'sysdiagrams'
    """,
    """SELECT s.name AS schema_name, o.name AS table_name,
        CASE WHEN i.is_primary_key = 1 THEN 0 ELSE 1 END AS preference,
        i.name AS index_name, k.key_ordinal AS place, c.name AS column_name
    FROM sys.indexes i JOIN sys.objects o ON o.object_id = i.object_id JOIN sys.schemas s ON s.schema_id = o.schema_id
        JOIN sys.index_columns k ON k.object_id = i.object_id AND k.index_id = i.index_id
        JOIN sys.columns c ON c.object_id = k.object_id AND c.column_id = k.column_id
    WHERE i.is_unique = 1 AND i.has_filter = 0 AND i.is_disabled = 0 AND k.key_ordinal > 0
    """,
)
_DUCKDB = (
    """SELECT c.schema_name, c.table_name, (t.table_oid IS NULL)::int AS is_view,
        (c.schema_name = current_schema())::int AS is_default, coalesce(t.comment, v.comment) AS table_comment,
        c.column_index AS place, c.column_name, (NOT c.is_nullable)::int AS is_required,
        c.comment AS column_comment, NULL AS trait
    FROM duckdb_columns() c LEFT JOIN duckdb_tables() t ON t.table_oid = c.table_oid
        LEFT JOIN duckdb_views() v ON v.view_oid = c.table_oid
    WHERE c.database_name = current_database() AND NOT c.internal
    """,
    # DuckDB lists the columns of a unique index only as SQL, so just constraints count.
    """SELECT schema_name, table_name, (constraint_type <> 'PRIMARY KEY')::int AS preference,
        constraint_index AS index_name, generate_subscripts(constraint_column_names, 1) AS place,
        unnest(constraint_column_names) AS column_name
    FROM duckdb_constraints() WHERE database_name = current_database() AND constraint_type IN ('PRIMARY KEY', 'UNIQUE')
    """,
)


def tables(database: Database) -> list[DatabaseTable]:
    of_columns, of_keys = {Postgres: _POSTGRES, DuckDb: _DUCKDB}.get(type(database), _SQL_SERVER)
    found: dict[tuple[str, str], DatabaseTable] = {}
    for row in sorted(map(_ColumnRow._make, _rows(database, of_columns, _ColumnRow._fields)), key=_place):
        if (name := (row.schema_name, row.table_name)) not in found:
            flags = row.is_view == "1", row.is_default == "1"
            found[name] = DatabaseTable(*name, *flags, row.table_comment)
        column = DatabaseColumn(row.column_name, row.is_required == "1", row.column_comment, Trait(row.trait))
        found[name].columns.append(column)
    indexes = defaultdict(list)
    for key in sorted(map(_KeyRow._make, _rows(database, of_keys, _KeyRow._fields)), key=_place):
        indexes[key.preference, key.index_name, (key.schema_name, key.table_name)].append(key.column_name)
    for (preference, _, name), columns in sorted(indexes.items(), key=lambda item: (item[0][0], len(item[1]), item[1])):
        if name in found and preference == "0":
            found[name].primary_key.extend(columns)
        elif name in found:
            found[name].unique_keys.append(columns)
    return list(found.values())


def _rows(database: Database, sql: str, names: tuple[str, ...]) -> Iterator[list[str]]:
    text = "text" if isinstance(database, Postgres | DuckDb) else "nvarchar(4000)"
    columns = [SqlColumn(name, f"CAST({name} AS {text})", pa.string()) for name in names]
    for batch in database.rows(SqlRelation(f"({sql}) listed", columns)):
        yield from ([value or "" for value in row.values()] for row in batch.to_pylist())


def _place(row: _ColumnRow | _KeyRow) -> int:
    return int(row.place)
