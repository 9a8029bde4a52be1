"""Looks a source table up in the server's catalog, and refuses one whose log would not tell the truth."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from pipetree_assets.errors import SourceError
from pipetree_assets.sources.base import ReadRequest
from pipetree_assets.sources.databases.database import is_query, name_parts
from pipetree_assets.sources.databases.log.server import LogServer, for_administrator
from pipetree_assets.sources.databases.log.state import Generated
from pipetree_assets.sources.staging import refuse_repeats
from pipetree_assets.table.state.model import fingerprint

_WITHOUT = "Read it without `capture`."
# Texts in an expression are passed over, and so are the names of functions and types.
_WORD = re.compile(r"""'(?:[^']|'')*'|::\w+|\w+\(|"((?:[^"]|"")+)"|(\w+)""")
_TABLE = """
    SELECT c.oid, format('%%I.%%I', nspname, relname), relkind, relispartition, row_security_active(c.oid),
        relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid),
        relkind = 'p' AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary)
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = coalesce(to_regclass(%s), to_regclass(%s))
"""
_COLUMNS = """
    SELECT attname, format_type(atttypid, atttypmod), attnum,
        (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef
            WHERE (adrelid, adnum) = (attrelid, attnum) AND attgenerated <> ''),
        atttypid
    FROM pg_attribute WHERE attrelid = %s AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""
# The enums' labels and the composites' fields that these types have at any depth. Each shows in a value's text.
_MEMBERS_OF_TYPES = """
    WITH RECURSIVE used (kind) AS (
        SELECT unnest(%s::oid[])
        UNION SELECT unnest(ARRAY[typelem, typbasetype]
            || ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0)
            || ARRAY(SELECT rngsubtype FROM pg_range r
                WHERE kind IN (rngtypid, (to_json(r) ->> 'rngmultitypid')::oid)))
        FROM used JOIN pg_type ON oid = kind
    )
    SELECT kind, ARRAY(SELECT enumlabel::text FROM pg_enum WHERE enumtypid = kind ORDER BY oid),
        ARRAY(SELECT attnum FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0 AND NOT attisdropped ORDER BY 1)
    FROM used JOIN pg_type ON oid = kind ORDER BY kind
"""
# Types with a lower oid are built in.
_FIRST_USER_OID = 16384
# The table and its partitions, each with its file, the transaction that attached it, and its indexes that keep rows
# apart at every moment.
_PARTS = """
    SELECT c.oid::regclass::text, concat(relfilenode, ARRAY(SELECT xmin::text FROM pg_inherits WHERE inhrelid = c.oid)),
        relpersistence = 'p' AND relkind <> 'f', relreplident, (
        SELECT coalesce(json_agg(json_build_array(
            (SELECT quote_ident(relname) FROM pg_class WHERE oid = indexrelid),
            CASE relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident ELSE false END,
            (SELECT json_agg(attname) FROM pg_attribute WHERE attrelid = c.oid AND attnum = ANY (keys))
        ) ORDER BY indexrelid), '[]')
        FROM pg_index, LATERAL (SELECT (indkey::int2[])[0:indnkeyatts - 1] AS keys) k
        WHERE indrelid = c.oid AND indisunique AND indimmediate AND indisvalid AND indpred IS NULL AND indexprs IS NULL
            AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attnum = ANY (keys) AND NOT attnotnull)
    )
    FROM pg_class c WHERE c.oid = %s OR c.oid IN (SELECT relid FROM pg_partition_tree(%s::oid)) ORDER BY c.oid
"""


@dataclass(frozen=True)
class SourceTable:
    oid: int
    # With its schema, as SQL spells it.
    name: str
    # The type of each column that is read, as SQL spells it.
    columns: dict[str, str]
    generated: dict[str, Generated]
    key: list[str]
    left_out: list[str]
    # This differs after anything that can change rows without a word in the log: a new or retyped column, a rewritten
    # table, an altered enum or composite type, a partition that came or went.
    shape: str


def look_up(server: LogServer, request: ReadRequest) -> SourceTable:
    oid, name = _find(server, request.source.object.strip())
    listed = server.ask(_COLUMNS, oid)
    refuse_repeats((column for column, *_ in listed), "The source")
    generated = {
        column: Generated(expression=expression, inputs=_named_in(expression, (other for other, *_ in listed)))
        for column, _, _, expression, _ in listed
        if expression and not _is_left_out(request, column)
    }
    inputs = {column for each in generated.values() for column in each.inputs}
    left_out = [column for column, *_ in listed if _is_left_out(request, column) and column not in inputs]
    read = [row for row in listed if row[0] not in left_out]
    columns = {column: kind for column, kind, *_ in read}
    key, parts = request.key_among(columns), server.ask(_PARTS, oid, oid)
    if computed := generated.keys() & key:
        raise SourceError(f"The key column `{min(computed)}` of {name} is generated, so the log lacks it. {_WITHOUT}")
    for part, _, is_logged, identity, indexes in parts:
        if not is_logged:
            raise SourceError(f"{part} is unlogged, temporary or foreign, so it is not in the log. {_WITHOUT}")
        _require_key(part, key, identity == "f", indexes)
    files = [(file, identity) for _, file, _, identity, _ in parts]
    own_types = [kind for *_, kind in read if kind >= _FIRST_USER_OID]
    members = server.ask(_MEMBERS_OF_TYPES, own_types) if own_types else []
    return SourceTable(oid, name, columns, generated, key, left_out, fingerprint(oid, read, members, key, files))


def _find(server: LogServer, written: str) -> tuple[int, str]:
    if is_query(written):
        raise SourceError(f"`capture: log` reads a table, and `source.object` is a query. {_WITHOUT}")
    quoted = ".".join(map(server.database.quote, name_parts(written)))
    found = server.ask(_TABLE, quoted, quoted.lower())
    for oid, name, kind, is_partition, has_row_security, has_heirs, lacks_key in found:
        if kind not in "rp":
            raise SourceError(f"{name} is a view or a foreign table, so it is not in the log. {_WITHOUT}")
        if is_partition:
            raise SourceError(f"{name} is a partition. Capture the table that it belongs to.")
        if has_heirs:
            raise SourceError(f"Other tables inherit from {name}, and its log lacks their rows. {_WITHOUT}")
        if lacks_key:
            raise SourceError(
                f"{name} is partitioned and has no primary key, so once it is published the server would refuse "
                "updates in each new partition. Give it a primary key, or read it without `capture`."
            )
        if has_row_security:
            raise SourceError(f"Row security hides rows of {name} from this user, which the log would show. {_WITHOUT}")
        return oid, name
    raise SourceError(f"The database of system `{server.database.request.system.name}` has no table `{written}`.")


def _is_left_out(request: ReadRequest, column: str) -> bool:
    table = request.table
    name = table.name_for(column)
    return table.declared(name).drop and not table.may_read(name)


def _named_in(expression: str, columns: Iterable[str]) -> list[str]:
    """The server has spelled the expression, so a name is quoted unless it is a plain word."""
    words = {word.replace('""', '"') for match in _WORD.findall(expression) for word in match}
    return [column for column in columns if column in words]


def _require_key(table: str, key: list[str], logs_whole_rows: bool, indexes: list[tuple[str, bool, list[str]]]) -> None:
    """The log must name each changed row by the key. Publishing a table where it can't would stop its updates."""
    listed = ", ".join(key)
    within = [(index, is_identity, {*names} == {*key}) for index, is_identity, names in indexes if {*names} <= {*key}]
    if not within:
        others = " or ".join(f"[{', '.join(names)}]" for *_, names in indexes)
        raise SourceError(
            f"{table} has no primary key or unique index on [{listed}] that is NOT NULL and not deferrable, so its log "
            f"can't tell rows apart by that `business_key`. {f'Use {others}' if others else 'Give it a primary key'}, "
            "or read it without `capture`."
        )
    if logs_whole_rows or any(is_identity and is_key for _, is_identity, is_key in within):
        return
    identity = next((f"USING INDEX {index}" for index, _, is_key in within if is_key), "FULL")
    raise SourceError(
        f"The log of {table} does not name changed rows by the `business_key` [{listed}]. "
        + for_administrator(f"ALTER TABLE {table} REPLICA IDENTITY {identity};")
    )
