"""Column types: which a table can store, which hold which, and which values a conversion would lose."""

from pyspark.sql import types as T

from pipetree_assets.config.by_name import ByName, by_name
from pipetree_assets.config.type_names import MAX_PRECISION
from pipetree_assets.engine.sql_text import any_of, quote
from pipetree_assets.errors import BatchError
from pipetree_assets.table.schema.conversion import FLOATS, TIMES, can_cast, convert
from pipetree_assets.table.schema.row_hash import canonical

_INTEGER_DIGITS: dict[type, int] = {T.ByteType: 3, T.ShortType: 5, T.IntegerType: 10, T.LongType: 19}
_PLAIN = (*_INTEGER_DIGITS, *FLOATS, *TIMES, T.DecimalType, T.BooleanType, T.BinaryType)


def storable(column: str, found: T.DataType, void: T.DataType) -> T.DataType:
    """Gives the type as a table keeps it, nullable at every depth, with `void` in place of untyped NULLs."""
    match found:
        case T.StructType() if found.fields:
            return T.StructType([T.StructField(f.name, storable(column, f.dataType, void)) for f in found.fields])
        case T.ArrayType():
            return T.ArrayType(storable(column, found.elementType, void))
        case T.MapType():
            return T.MapType(storable(column, found.keyType, void), storable(column, found.valueType, void))
        case T.NullType():
            return void
        case T.StringType() | T.CharType() | T.VarcharType():
            return T.StringType()
        case T.TimestampNTZType():
            # It needs a Delta reader feature that many readers lack, and in UTC it means the same.
            return T.TimestampType()
    if not isinstance(found, _PLAIN):
        raise BatchError(
            f"Column `{column}` has the type {found.simpleString()}, which a plain Delta table can't store. "
            "Cast it, for example to string."
        )
    return found


def common(stored: T.DataType, batch: T.DataType) -> T.DataType:
    """Gives the type to widen `stored` to for values of type `batch`, or `stored` itself where there is none."""
    match stored, batch:
        case T.StructType() as old, T.StructType() as new:
            incoming = by_name(new.fields)
            kept = [(f.name, common(f.dataType, incoming.get(f.name, f).dataType)) for f in old.fields]
            added = [(f.name, storable(f.name, f.dataType, T.StringType())) for f in _only_in(new, old)]
            return T.StructType([T.StructField(*field) for field in kept + added])
        case T.ArrayType() as old, T.ArrayType() as new:
            return T.ArrayType(common(old.elementType, new.elementType))
        case T.MapType() as old, T.MapType() as new:
            return T.MapType(common(old.keyType, new.keyType), common(old.valueType, new.valueType))
        case T.NumericType(), T.NumericType():
            return _common_number(stored, batch)
    return stored


def _common_number(stored: T.DataType, batch: T.DataType) -> T.DataType:
    if stored == batch or _holds(stored, batch):
        return stored
    if isinstance(stored, FLOATS) or isinstance(batch, FLOATS):
        return stored if isinstance(stored, T.DecimalType) else T.DoubleType()
    if _holds(batch, stored):
        return batch
    whole, scale = map(max, _digits(stored), _digits(batch))
    return T.DecimalType(min(whole + scale, MAX_PRECISION), scale)


def is_narrower(batch: T.DataType, stored: T.DataType) -> bool:
    """Says whether the batch's type is the stored one or a narrower one, which is no drift."""
    match batch, stored:
        case T.NullType(), _:
            return True
        case T.StructType() as new, T.StructType() as old:
            fields = by_name(old.fields)
            same_fields = len(fields) == len(by_name(new.fields)) and not _only_in(new, old)
            return same_fields and all(is_narrower(f.dataType, fields[f.name].dataType) for f in new.fields)
        case T.ArrayType() as new, T.ArrayType() as old:
            return is_narrower(new.elementType, old.elementType)
        case T.MapType() as new, T.MapType() as old:
            return is_narrower(new.keyType, old.keyType) and is_narrower(new.valueType, old.valueType)
        case T.IntegralType(), T.DoubleType():
            return True
    return _holds(stored, batch)


def loses(value: str, source: T.DataType, target: T.DataType, depth: int = 0) -> str | None:
    """Gives SQL that is true where `convert` would not keep the value, or None if it keeps every value."""
    item = f"x{depth}"
    parts: list[str | None]
    match source, target:
        case T.NullType(), _:
            return None
        case T.StructType() as old, T.StructType() as new:
            fields = ByName((field.name, field.dataType) for field in new.fields)
            parts = [
                loses(f"{value}.{quote(f.name)}", f.dataType, fields.get(f.name, T.NullType()), depth)
                for f in old.fields
            ]
        case T.ArrayType() as old, T.ArrayType() as new:
            inner = loses(item, old.elementType, new.elementType, depth + 1)
            parts = [inner and f"exists({value}, {item} -> {inner})"]
        case T.MapType() as old, T.MapType() as new:
            parts = [
                loses(f"map_keys({value})", T.ArrayType(old.keyType), T.ArrayType(new.keyType), depth),
                loses(f"map_values({value})", T.ArrayType(old.valueType), T.ArrayType(new.valueType), depth),
            ]
        case _ if _holds(target, source):
            return None
        case _ if not can_cast(source, target):
            return f"{value} is not null"
        case _:
            back = convert(convert(value, source, target), target, source)
            if isinstance(source, T.StringType) and isinstance(target, T.FractionalType):
                back, value = without_trailing_zeros(back), without_trailing_zeros(value)
            parts = [f"not ({canonical(back, source)} <=> {canonical(value, source)})"]
            if isinstance(source, T.LongType) and isinstance(target, FLOATS):
                # Spark's cast back saturates, which hides that this one was rounded.
                parts.append(f"{value} = {2**63 - 1}L")
    found = [part for part in parts if part]
    return f"coalesce({any_of(found)}, false)" if found else None


def loses_as_declared(value: str, source: T.DataType, target: T.DataType) -> str | None:
    """Does the same for a type that the user has asked for: text then keeps bytes too, as their hex digits."""
    return None if (source, target) == (T.BinaryType(), T.StringType()) else loses(value, source, target)


def without_trailing_zeros(number: str) -> str:
    """`1.50` and `1.5` are one number, as are `6.0` and `6`. Leading zeros mark a code, so they stay."""
    return f"regexp_replace(regexp_replace({number}, '([.][0-9]*?)0+$', '$1'), '[.]$', '')"


def _holds(wide: T.DataType, narrow: T.DataType) -> bool:
    """Says whether every scalar of the narrow type is exactly one of the wide type."""
    if wide == narrow:
        return True
    exact = (T.IntegralType, T.DecimalType)
    match wide, narrow:
        case T.DoubleType(), T.FloatType() | T.ByteType() | T.ShortType() | T.IntegerType():
            return True
        case T.FloatType(), T.ByteType() | T.ShortType():
            return True
        case T.IntegralType(), T.DecimalType():
            return _digits(narrow)[1] == 0 and _digits(narrow)[0] < _digits(wide)[0]
        case _ if isinstance(wide, exact) and isinstance(narrow, exact):
            return all(have >= need for have, need in zip(_digits(wide), _digits(narrow), strict=True))
    return False


def _digits(number: T.DataType) -> tuple[int, int]:
    """Counts the digits before and after the point."""
    if isinstance(number, T.DecimalType):
        return number.precision - number.scale, number.scale
    return _INTEGER_DIGITS[type(number)], 0


def _only_in(struct: T.StructType, other: T.StructType) -> list[T.StructField]:
    known = by_name(other.fields)
    return [field for field in struct.fields if field.name not in known]
