"""Spark's data types, and the type to which Spark's ANSI mode brings two values."""

from collections.abc import Iterable, Iterator

from pyspark.sql import types as T

from pipetree_assets.config.type_names import MAX_PRECISION, SIMPLE_TYPES, spark_type

BOOLEAN, STRING, BINARY, NULL = T.BooleanType(), T.StringType(), T.BinaryType(), T.NullType()
INT, BIGINT, FLOAT, DOUBLE = T.IntegerType(), T.LongType(), T.FloatType(), T.DoubleType()
DATE, TIMESTAMP, TIMESTAMP_NTZ = T.DateType(), T.TimestampType(), T.TimestampNTZType()

DIGITS: dict[T.DataType | None, int] = {T.ByteType(): 3, T.ShortType(): 5, INT: 10, BIGINT: 20}
FLOATING = (FLOAT, DOUBLE)
MOMENTS = (DATE, TIMESTAMP_NTZ, TIMESTAMP)
BY_NAME = {name: spark_type(name) for name in SIMPLE_TYPES}


def same(left: T.DataType | None, right: T.DataType | None) -> bool:
    """Equal but for nullability."""
    return left is not None and right is not None and left.simpleString() == right.simpleString()


def leaves(kind: T.DataType | None) -> Iterator[T.DataType | None]:
    match kind:
        case T.ArrayType():
            yield from leaves(kind.elementType)
        case T.MapType():
            yield from leaves(kind.valueType)
        case T.StructType():
            yield from (leaf for field in kind for leaf in leaves(field.dataType))
        case _:
            yield kind


def nests_floats(kind: T.DataType | None) -> bool:
    return kind not in FLOATING and any(leaf in FLOATING for leaf in leaves(kind))


def family(kind: T.DataType | None) -> str:
    """Types that `proven.txt` does not tell apart, such as the widths of integers, have one name."""
    if kind is None:
        return "unknown"
    if kind in DIGITS or kind in FLOATING:
        return "integer" if kind in DIGITS else "double"
    if isinstance(kind, T.YearMonthIntervalType | T.DayTimeIntervalType):
        return "months" if isinstance(kind, T.YearMonthIntervalType) else "duration"
    return kind.typeName()


def as_decimal(kind: T.DataType | None) -> T.DecimalType | None:
    """The decimal type that holds every value of an exact number type."""
    if isinstance(kind, T.DecimalType):
        return kind
    return T.DecimalType(DIGITS[kind], 0) if kind in DIGITS else None


def common(kinds: Iterable[T.DataType | None]) -> T.DataType | None:
    """None if there is no common type, or one of the types is unknown."""
    result: T.DataType | None = NULL
    for kind in kinds:
        result = None if result is None or kind is None else _wider(result, kind)
    return result


def _wider(left: T.DataType, right: T.DataType) -> T.DataType | None:
    if right == NULL or same(left, right):
        return left
    if left == NULL:
        return right
    if STRING in (left, right):
        other = right if left == STRING else left
        if isinstance(other, T.NumericType):
            return BIGINT if other in DIGITS else DOUBLE
        return other if other in (*MOMENTS, BOOLEAN, BINARY) else None
    if left in DIGITS and right in DIGITS:
        return max(left, right, key=DIGITS.__getitem__)
    if (a := as_decimal(left)) and (b := as_decimal(right)):
        whole = max(a.precision - a.scale, b.precision - b.scale)
        scale = min(max(a.scale, b.scale), MAX_PRECISION - whole)
        return T.DecimalType(whole + scale, scale)
    if isinstance(left, T.NumericType) and isinstance(right, T.NumericType):
        return DOUBLE
    if left in MOMENTS and right in MOMENTS:
        return max(left, right, key=MOMENTS.index)
    if isinstance(left, T.ArrayType) and isinstance(right, T.ArrayType):
        element = _wider(left.elementType, right.elementType)
        return None if element is None else T.ArrayType(element)
    if isinstance(left, T.MapType) and isinstance(right, T.MapType) and same(left.keyType, right.keyType):
        value = _wider(left.valueType, right.valueType)
        return None if value is None else T.MapType(left.keyType, value)
    return None
