"""Names a warehouse's column types as Spark does."""

from contextlib import suppress
from functools import cache

from sqlglot import exp
from sqlglot.dialects.bigquery import BigQuery
from sqlglot.dialects.databricks import Databricks
from sqlglot.dialects.dialect import Dialect
from sqlglot.dialects.duckdb import DuckDB
from sqlglot.dialects.postgres import Postgres
from sqlglot.dialects.snowflake import Snowflake
from sqlglot.errors import SqlglotError

from pipetree_assets.config.type_names import MAX_PRECISION

# By dbt's name of the adapter.
DIALECTS: dict[str, Dialect] = {
    "duckdb": DuckDB(),
    "postgres": Postgres(),
    "snowflake": Snowflake(),
    "bigquery": BigQuery(),
    "databricks": Databricks(),
    "spark": Databricks(),
}
INTEGERS = ("tinyint", "smallint", "int", "bigint")
FLOATS = ("float", "double")
# Spark has one type for both, but they differ in what `AT TIME ZONE` does.
TIMESTAMPS = ("timestamp", "timestamptz")
# This stands for a decimal whose digits are not declared. It leaves Spark room for the digits of a quotient.
SOME_DECIMAL = "decimal(28,10)"

_NAMES = {
    "string": "TEXT VARCHAR NVARCHAR CHAR NCHAR BPCHAR UUID JSON JSONB VARIANT ENUM NAME TIME",
    "boolean": "BOOLEAN",
    "tinyint": "TINYINT",
    "smallint": "SMALLINT UTINYINT",
    "int": "INT USMALLINT",
    "bigint": "BIGINT UINT",
    "decimal(38,0)": "INT128 UBIGINT",
    "float": "FLOAT",
    "double": "DOUBLE",
    "date": "DATE",
    "timestamp": "TIMESTAMP TIMESTAMPNTZ DATETIME TIMESTAMP_S TIMESTAMP_MS TIMESTAMP_NS",
    "timestamptz": "TIMESTAMPTZ TIMESTAMPLTZ",
    "interval": "INTERVAL",
}
_SPARK_NAMES = {name: spark for spark, names in _NAMES.items() for name in names.split()}
_BARE_DECIMALS = {"bigquery": "decimal(38,9)", "postgres": SOME_DECIMAL}


def type_name(kind: exp.DataType, adapter: str) -> str | None:
    """Gives None for a nested type, and for one that Spark lacks."""
    name = getattr(kind.this, "name", "")
    if name in ("DECIMAL", "BIGDECIMAL"):
        sizes = [int(size.name) for size in kind.expressions if size.name.isdigit()]
        if not sizes or sizes[0] > MAX_PRECISION:
            return _BARE_DECIMALS.get(adapter, "decimal(10,0)")
        return f"decimal({sizes[0]},{sizes[1] if sizes[1:] else 0})"
    spark = _SPARK_NAMES.get(name)
    if adapter in ("snowflake", "bigquery"):
        # Each of these warehouses has one size under many names.
        return "bigint" if spark in INTEGERS else "double" if spark in FLOATS else spark
    return spark


@cache
def written_type(text: str, adapter: str) -> str | None:
    """Takes a type as the catalog or a YAML file spells it."""
    if adapter == "snowflake" and text.upper() == "NUMBER":
        # The catalog leaves out the scale.
        return SOME_DECIMAL
    with suppress(SqlglotError, ValueError):
        return type_name(exp.DataType.build(text, dialect=DIALECTS[adapter]), adapter)
    return None


def declarable(kind: str | None) -> str | None:
    """Gives the name for a pipeline file, if that can declare the type."""
    return {"timestamptz": "timestamp", "interval": None, "null": None}.get(kind or "", kind)


def is_decimal(kind: str | None) -> bool:
    return bool(kind and kind.startswith("decimal"))


def common_type(kinds: list[str | None]) -> str | None:
    """Gives the type of a `CASE`, a `UNION` or a sum of such values. It is unknown if an unknown one could widen it."""
    kinds = [kind for kind in kinds if kind != "null"]
    if len(set(kinds)) <= 1:
        return kinds[0] if kinds else "null"
    if wide := next((kind for kind in ("double", "timestamptz", "timestamp", "boolean") if kind in kinds), None):
        return wide
    if None in kinds:
        return None
    if "float" in kinds:
        return "double"
    if any(map(is_decimal, kinds)):
        return SOME_DECIMAL
    return "bigint" if set(kinds) & set(INTEGERS) else "date" if "date" in kinds else None
