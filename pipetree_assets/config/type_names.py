"""The one table of simple column types, and what Spark SQL, Delta and Arrow call each.

Arrow and PySpark are imported only when asked for, since `validate` needs neither.
"""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from pipetree_assets.errors import did_you_mean

if TYPE_CHECKING:
    import pyarrow as pa
    from pyspark.sql.types import DataType

MAX_PRECISION = 38


class _TypeNames(NamedTuple):
    delta: str
    arrow: str
    # A pipeline file may name the type.
    is_declarable: bool = True


# By the name in Spark's `simpleString`. A decimal is `decimal(p,s)` in both Spark and Delta.
SIMPLE_TYPES = {
    "string": _TypeNames("string", "string"),
    "boolean": _TypeNames("boolean", "bool"),
    "tinyint": _TypeNames("byte", "int8"),
    "smallint": _TypeNames("short", "int16"),
    "int": _TypeNames("integer", "int32"),
    "bigint": _TypeNames("long", "int64"),
    "float": _TypeNames("float", "float32"),
    "double": _TypeNames("double", "float64"),
    "date": _TypeNames("date", "date32"),
    "timestamp": _TypeNames("timestamp", "timestamp[us]"),
    "timestamp_ntz": _TypeNames("timestamp_ntz", "timestamp[us]", is_declarable=False),
    "binary": _TypeNames("binary", "binary", is_declarable=False),
    "void": _TypeNames("void", "null", is_declarable=False),
}
_SPELLINGS = {
    **{spelling: name for name, kind in SIMPLE_TYPES.items() if kind.is_declarable for spelling in (name, kind.delta)},
    "real": "float",
    "decimal": "decimal(10,0)",
    "numeric": "decimal(10,0)",
}


def simple_type(written: str) -> str:
    """Gives the type as Spark's `simpleString` spells it: `VARCHAR(20)` gives `string`, and `long` gives `bigint`."""
    name = "".join(written.lower().split())
    if size := re.fullmatch(r"(?:decimal|numeric)\((\d+)(?:,(\d+))?\)", name):
        precision, scale = int(size[1]), int(size[2] or 0)
        if max(scale, 1) <= precision <= MAX_PRECISION:
            return f"decimal({precision},{scale})"
    if re.fullmatch(r"(var)?char\(\d+\)", name):
        return "string"
    if name not in _SPELLINGS:
        raise ValueError(
            f"`{written}` is not one of string, boolean, tinyint, smallint, int, bigint, float, double,"
            f" decimal(p,s) up to {MAX_PRECISION} digits, date and timestamp.{did_you_mean(name, _SPELLINGS)}"
        )
    return _SPELLINGS[name]


def sql_name(kind: str | Mapping[str, Any]) -> str:
    """Gives the same spelling for a type in Delta's JSON form."""
    if isinstance(kind, str):
        return _SPELLINGS.get(kind, kind)
    parts = [f"{field['name']}:{sql_name(field['type'])}" for field in kind.get("fields", [])]
    parts += [sql_name(kind[part]) for part in ("elementType", "keyType", "valueType") if part in kind]
    return f"{kind['type']}<{','.join(parts)}>"


def delta_name(name: str) -> str:
    """Takes a simple type's name as `simple_type` gives it."""
    return SIMPLE_TYPES[name].delta if name in SIMPLE_TYPES else name


def spark_type(name: str) -> "DataType":
    """Takes a simple type's name as `simple_type` gives it."""
    from pyspark.sql.types import StructField

    return StructField.fromJson({"name": name, "type": delta_name(name), "nullable": True, "metadata": {}}).dataType


def arrow_type(name: str) -> "pa.DataType":
    """Takes the same names, and raises `ValueError` for a nested type."""
    import pyarrow as pa

    if size := re.fullmatch(r"decimal\((\d+),(\d+)\)", name):
        return pa.decimal128(int(size[1]), int(size[2]))
    if name not in SIMPLE_TYPES:
        raise ValueError(f"`{name}` is no simple type")
    return pa.timestamp("us", "UTC") if name == "timestamp" else pa.type_for_alias(SIMPLE_TYPES[name].arrow)


def arrow_type_name(kind: "pa.DataType") -> str:
    """Gives the name that users write, or Arrow's own for a type that they can't declare."""
    import pyarrow as pa

    if pa.types.is_decimal(kind):
        return f"decimal({kind.precision},{kind.scale})"
    declarable = (name for name, names in SIMPLE_TYPES.items() if names.is_declarable)
    return next((name for name in declarable if arrow_type(name) == kind), str(kind))
