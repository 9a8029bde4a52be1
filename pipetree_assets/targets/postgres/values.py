"""Turns Arrow columns into what PostgreSQL takes. Structs, maps and arrays of such become `jsonb`."""

import json
import math
from datetime import date
from decimal import Decimal
from typing import Any

import pyarrow as pa


def for_postgres(rows: pa.Table) -> pa.Table:
    for place, field in enumerate(rows.schema):
        if pa.types.is_nested(field.type.value_type if pa.types.is_list(field.type) else field.type):
            values = rows.column(place).to_pylist(maps_as_pydicts="lossy" if _has_plain_keys(field.type) else None)
            texts = pa.array([None if value is None else _json(value) for value in values], pa.string())
            rows = rows.set_column(place, field.name, texts.cast(pa.json_()))
    return rows


def _has_plain_keys(kind: pa.DataType) -> bool:
    """A map whose keys are nested can't be an object, and becomes an array of pairs."""
    if pa.types.is_map(kind) and pa.types.is_nested(kind.key_type):
        return False
    return all(_has_plain_keys(kind.field(place).type) for place in range(kind.num_fields))


def _json(value: Any) -> str:
    """The engines' `to_json` would drop NULL fields and microseconds, and `json.dumps` takes no decimal."""
    match value:
        case dict():
            return "{" + ",".join(f"{_json(_text(key))}:{_json(item)}" for key, item in value.items()) + "}"
        case list() | tuple():
            return "[" + ",".join(map(_json, value)) + "]"
        case Decimal():
            return f"{value:f}"
        case date() | bytes():
            return _json(_text(value))
        case float() if not math.isfinite(value):
            return _json(_text(value))
    return json.dumps(value, ensure_ascii=False)


def _text(value: Any) -> str:
    """Spells the value so that PostgreSQL can cast it back."""
    match value:
        case str():
            return value
        case bytes():
            return f"\\x{value.hex()}"
        case date():
            return value.isoformat()
        case Decimal():
            return f"{value:f}"
    return json.dumps(value)
