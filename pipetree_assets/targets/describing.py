"""Works out the layout of an original's copy."""

from collections import Counter

from pyspark.sql import types as T

from pipetree_assets.config.model import Strategy
from pipetree_assets.errors import TargetError
from pipetree_assets.table.schema.conversion import NESTED
from pipetree_assets.targets.database import TargetDatabase
from pipetree_assets.targets.layout import ROW_HASH, CopyColumn, CopyLayout, KeyKind
from pipetree_assets.targets.originals import Original
from pipetree_assets.targets.rows import SourceRows

_LIVE_ROWS = {Strategy.SCD1: "NOT _is_deleted", Strategy.SCD2: "_is_current AND NOT _is_deleted"}


def layout_of(database: TargetDatabase, original: Original, source: SourceRows) -> CopyLayout:
    table, stored, schema, times = original.table, original.stored, source.schema, source.times
    columns = tuple(
        CopyColumn(
            stored.columns.ids[field.name] if stored else field.name.lower(),
            field.name,
            database.type_of(
                T.TimestampType() if field.name in times and field.dataType == T.LongType() else field.dataType
            ),
            field.dataType.simpleString(),
            table.declared(field.name).description,
        )
        for field in schema
    )
    strategy = stored.state.identity["strategy"] if stored else Strategy.VIEW
    layout = CopyLayout(table.fqn, columns, *_key(original, schema), _LIVE_ROWS.get(strategy), table.description)
    _require_usable_names(database, layout)
    return layout


def _key(original: Original, schema: T.StructType) -> tuple[tuple[str, ...], KeyKind]:
    """A constraint is declared only where the strategy makes sure of it."""
    if original.stored is None:
        return (), "INDEX"
    identity, has_member = original.stored.state.identity, original.stored.state.has_unknown_member
    wanted = [identity["surrogate_key"]] if identity["surrogate_key"] else identity["business_key"]
    key = [field for field in schema if field.name.lower() in wanted]
    if not key or any(isinstance(field.dataType, NESTED) for field in key):
        # Only a rollback or an erasure takes appended rows away.
        return (() if identity["strategy"] == Strategy.APPEND else (ROW_HASH,)), "INDEX"
    names = tuple(field.name for field in key)
    if identity["surrogate_key"]:
        return names, "PRIMARY KEY"
    if identity["strategy"] != Strategy.SCD1:
        return names, "INDEX"
    may_be_null = len(key) > 1 or (has_member and key[0].dataType == T.StringType())
    return names, "UNIQUE" if may_be_null else "PRIMARY KEY"


def _require_usable_names(database: TargetDatabase, layout: CopyLayout) -> None:
    for name in [*layout.fqn.split("."), *layout.current_view.split(".")[1:] * bool(layout.live_rows)]:
        if fault := database.name_fault(name):
            raise TargetError(f"The name `{name}` {fault}. Rename it, with `renamed_from` if it is a table.")
    uses = Counter(name.lower() for name in [ROW_HASH, *(column.name for column in layout.columns)])
    for column in layout.columns:
        if uses[column.name.lower()] > 1:
            fault = "is there twice, letter case aside"
        elif database.folded(column.name) in database.system_columns:
            fault = "has the name of one of the database's own"
        else:
            fault = database.name_fault(column.name)
        if fault:
            raise TargetError(f"The column `{column.name}` {fault}. Rename it: with `renamed_from`, or `AS` in logic.")
