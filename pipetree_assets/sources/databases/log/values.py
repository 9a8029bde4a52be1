"""Turns the log's texts into the values and types that a plain read gives.

Arrow converts the common types. For all others the texts go back to the server, through the plain read's own SQL.
"""

import json
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pipetree_assets.config.column_names import own_column
from pipetree_assets.sources.databases.database import SqlColumn, SqlRelation
from pipetree_assets.sources.databases.postgres import Postgres

# A cast of these to text gives something else than the log has, such as `true` for `t`.
_RESPELLED = ("bool", "bpchar", "inet", "cidr", "money")
# Casting to these ends in no other value than the log has. Any other type is taken as text.
_READ_BACK = (*_RESPELLED, "int2", "int4", "int8", "float4", "float8", "bytea", "date", "timestamp", "timestamptz")
_PLACE = own_column("place")
# What the plain reader makes of columns, by server, shape and types. It spares each round of `--watch` a connection.
_KNOWN: dict[tuple[str, str, tuple[tuple[str, str], ...]], list[SqlColumn]] = {}


class LoggedValues:
    def __init__(self, database: Postgres, shape: str, resources: ExitStack) -> None:
        """It connects only when it has to, and stays connected for as long as `resources`."""
        self._database, self._shape, self._resources = database, shape, resources
        self._is_connected = False

    def columns(self, types: Mapping[str, str]) -> dict[str, SqlColumn]:
        """Takes each column's type as SQL spells it."""
        database, key = self._database, (self._database.address, self._shape, tuple(types.items()))
        if key not in _KNOWN:
            values = ", ".join(
                f"(SELECT NULL::{kind} WHERE false) AS {database.quote(name)}" for name, kind in types.items()
            )
            _KNOWN[key] = list(self._connected().query(f"(SELECT {values}) logged").columns)
        return {column.name: database.as_declared(column) for column in _KNOWN[key]}

    def typed(self, texts: pa.Array, column: SqlColumn) -> pa.Array:
        if pa.types.is_decimal(column.type) and column.native != "money":
            return self._database.typed(texts, column.type, column)
        if texts.null_count == len(texts):
            return pa.nulls(len(texts), column.type)
        with suppress(pa.ArrowInvalid):
            if (values := _by_arrow(texts, column)) is not None:
                return values
        return self._by_server(texts, column)

    def _by_server(self, texts: pa.Array, column: SqlColumn) -> pa.Array:
        database, distinct = self._connected(), pc.unique(texts).drop_null()
        kind = column.native if column.native in _READ_BACK else "text"
        kind = "numeric" if column.native in ("numeric", "unsized") else kind
        rows = f"json_array_elements_text({_json(distinct.to_pylist())}) WITH ORDINALITY AS logged (value, place)"
        value = f"value::{kind}{'[]' * column.is_array} AS {column.sql}"
        relation = SqlRelation(f"(SELECT {value}, place AS {_PLACE} FROM {rows}) typed ORDER BY {_PLACE}", [column])
        parts = [batch[0] for batch in database.rows(relation)]
        # A decimal without a declared size only ever widens.
        values = pa.concat_arrays([part.cast(parts[-1].type) for part in parts])
        return values.take(pc.index_in(texts, distinct))

    def computed(self, expression: str, kind: str, inputs: Mapping[str, tuple[str, pa.Array]], rows: int) -> pa.Array:
        """Has the server work a generated column out, from each input's type and texts. Gives it as the log would."""
        database = self._connected()
        texts = [values.to_pylist() for _, values in inputs.values()]
        named = [f"(value ->> {n})::{inputs[name][0]} AS {database.quote(name)}" for n, name in enumerate(inputs)]
        listed = f"json_array_elements({_json(list(zip(*texts, strict=True)) or [[]] * rows)}) WITH ORDINALITY"
        given = f"SELECT {', '.join([*named, f'place AS {_PLACE}'])} FROM {listed} AS logged (value, place)"
        results = f"(SELECT ({expression})::{kind} AS result, {_PLACE} FROM ({given}) given) computed ORDER BY {_PLACE}"
        as_text = SqlColumn("result", "CASE num_nulls(result) WHEN 0 THEN concat(result) END", pa.string())
        return pa.concat_arrays([batch[0] for batch in database.rows(SqlRelation(results, [as_text]))])

    def _connected(self) -> Postgres:
        if not self._is_connected:
            self._resources.enter_context(self._database.connected())
            self._is_connected = True
        return self._database


def _json(values: list[Any]) -> str:
    """Gives an SQL literal that means the same under any setting of the server."""
    return "E'" + json.dumps(values, ensure_ascii=False).replace("\\", "\\\\").replace("'", "''") + "'"


def _by_arrow(texts: pa.Array, column: SqlColumn) -> pa.Array | None:
    """Returns None, or raises, where the server has to do it: as for `infinity`, or a year before Christ."""
    kind = column.type
    if column.is_array or column.native == "money":
        return None
    if kind == pa.string():
        return None if column.native in _RESPELLED and column.form != "{0}" else texts
    if kind == pa.bool_():
        return pc.equal(texts, "t")
    if kind == pa.binary():
        is_hex = pc.all(pc.starts_with(texts, "\\x")).as_py()
        return pa.array([text and bytes.fromhex(text[2:]) for text in texts.to_pylist()], kind) if is_hex else None
    if column.native == "unsized":
        # The server refuses a number that no double holds, where Arrow would give infinity.
        return None
    return (texts.cast(pa.timestamp("us")) if column.native == "timestamp" else texts).cast(kind)
