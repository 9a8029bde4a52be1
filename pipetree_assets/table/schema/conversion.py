"""SQL that converts a stored value to the type that its column has now."""

from collections.abc import Sequence

from pyspark.sql import types as T

from pipetree_assets.config.by_name import by_name
from pipetree_assets.engine.sql_text import null, quote, text, type_name
from pipetree_assets.table.schema.columns import DeltaField

FLOATS = (T.FloatType, T.DoubleType)
TIMES = (T.DateType, T.TimestampType)
NESTED = (T.StructType, T.ArrayType, T.MapType)


def spark_schema(fields: Sequence[DeltaField]) -> T.StructType:
    """The engines are given no NOT NULL, which the writer enforces."""
    return T.StructType.fromJson({"fields": [{**field, "nullable": True} for field in fields]})


def convert(value: str, source: T.DataType, target: T.DataType, depth: int = 0) -> str:
    """SQL for `value` as the target type. Struct fields go by name, since the engines' own casts disagree."""
    if source == target:
        return value
    item = f"x{depth}"
    match source, target:
        case T.NullType(), _:
            return null(target)
        case T.StructType() as old, T.StructType() as new:
            fields, parts = by_name(old.fields), []
            for field in new.fields:
                found = fields.get(field.name, T.StructField("", T.NullType()))
                part = convert(f"{value}.{quote(found.name)}", found.dataType, field.dataType, depth)
                parts.append(f"{text(field.name)}, {part}")
            return f"if({value} is null, {null(new)}, cast(named_struct({', '.join(parts)}) as {type_name(new)}))"
        case T.ArrayType() as old, T.ArrayType() as new:
            return f"transform({value}, {item} -> {convert(item, old.elementType, new.elementType, depth + 1)})"
        case T.MapType() as old, T.MapType() as new:
            keys = convert(f"map_keys({value})", T.ArrayType(old.keyType), T.ArrayType(new.keyType), depth)
            values = convert(f"map_values({value})", T.ArrayType(old.valueType), T.ArrayType(new.valueType), depth)
            return f"map_from_arrays({keys}, {values})"
        # For messages, quarantine and declared types only: `loses` counts bytes and nested values as lost in text.
        case T.BinaryType(), T.StringType():
            return f"hex({value})"
        case _, T.StringType() if isinstance(source, NESTED):
            return f"to_json({value})"
    return f"try_cast({value} as {type_name(target)})" if can_cast(source, target) else null(target)


def can_cast(source: T.DataType, target: T.DataType) -> bool:
    pair = (source, target)
    if any(isinstance(side, (*NESTED, T.BinaryType, T.NullType)) for side in pair):
        return False
    is_text = any(isinstance(side, T.StringType) for side in pair)
    return is_text or any(all(isinstance(side, kind) for side in pair) for kind in (T.NumericType, TIMES))
