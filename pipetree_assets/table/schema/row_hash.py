"""SQL that hashes rows the same way on both engines."""

from collections.abc import Iterable

from pyspark.sql import types as T

from pipetree_assets.engine.sql_text import quote, type_name, xxhash64
from pipetree_assets.table.schema.conversion import FLOATS

Value = tuple[str, T.DataType]


def row_hash(values: Iterable[Value], depth: int = 0) -> str:
    """Gives 64 bits, never NULL. `xxhash64` skips NULLs and flattens nested values, hence flags and inner hashes."""
    parts = [part for value, kind in values for part in (_hashable(value, kind, depth), f"{value} is null")]
    return xxhash64(parts, parts[-1]) if parts else "0L"


def _hashable(value: str, data_type: T.DataType, depth: int) -> str:
    item = f"h{depth}"
    match data_type:
        case T.StructType():
            fields = sorted(data_type.fields, key=lambda field: field.name.lower())
            inner = row_hash(((f"{value}.{quote(field.name)}", field.dataType) for field in fields), depth)
            return f"if({value} is null, 0L, {inner})"
        case T.ArrayType():
            return f"transform({value}, {item} -> {row_hash([(item, data_type.elementType)], depth + 1)})"
        case T.MapType():
            entry = row_hash([(f"{item}.key", data_type.keyType), (f"{item}.value", data_type.valueType)], depth + 1)
            return f"sort_array(transform(map_entries({value}), {item} -> {entry}))"
    return canonical(value, data_type)


def canonical(value: str, data_type: T.DataType) -> str:
    """The value with one NaN and one zero; the embedded engine tells several apart."""
    if not isinstance(data_type, FLOATS):
        return value
    name = type_name(data_type)
    return f"if(isnan({value}), cast('NaN' as {name}), {value} + cast(0 as {name}))"
