"""The names that a batch's columns get in the table."""

from collections import Counter
from collections.abc import Iterator, Sequence

from pyspark.sql import types as T

from pipetree_assets.config.by_name import ByName, spellings
from pipetree_assets.config.column_names import is_safe, safe_name
from pipetree_assets.engine.base import Note
from pipetree_assets.errors import BatchError
from pipetree_assets.merge.sql.work_columns import AUDIT, HISTORY
from pipetree_assets.merge.target import Target

_SHOWN = 3
_OURS = spellings(AUDIT | HISTORY)


def table_names(target: Target, fields: Sequence[T.StructField], note: Note) -> list[str | None]:
    """Gives each column its name, or None if it is an audit column, which logic passes on with every `select *`."""
    table = target.table
    stored = spellings(target.schema.names)
    # Renaming a stored column here would leave its earlier values behind under the old name.
    is_fixed = not target.is_replaced or table.partition_by
    is_safe_wanted = table.column_names == "safe"
    respelled = ByName((given, name) for name, given in target.state.source_names.items() if is_fixed)

    def name_of(given: str) -> str:
        given = apart_from_audit(given) if table.source else given
        if (name := table.todays_name(given)) != given or (is_fixed and given in stored):
            return name
        return table.todays_name(safe_name(given) if is_safe_wanted else respelled.get(given, given))

    names = [name_of(field.name) for field in fields]
    own = [name if name not in _OURS else None for name in names]
    _refuse_clashes(target, fields, own)
    pairs = [(name, field) for name, field in zip(own, fields, strict=True) if name]
    unsafe = [name for name, _ in pairs if not is_safe(name)]
    if is_safe_wanted and unsafe:
        note(f"column_names: safe leaves {_listed(unsafe)} as it is, since the table has a column of that name")
    elif added := [name for name in unsafe if name not in stored]:
        note(
            f"Delta forbids spaces and `,;{{}}()=` in a column name such as {_listed(added)}, so Spark can read this "
            "table but not alter or copy it; `column_names: safe` puts `_` in their place"
        )
    inner = (f"{name}.{part}" for name, f in pairs if name not in stored for part in _field_names(f.dataType))
    if nested := [path for path in inner if not is_safe(path.partition(".")[2])]:
        note(f"Delta forbids spaces and `,;{{}}()=` in a field name such as {_listed(nested)}; rename it in logic")
    return own


def apart_from_audit(name: str) -> str:
    """A source's own `_updated_at` is stored as `source_updated_at`."""
    return f"source{name}" if name in _OURS else name


def _refuse_clashes(target: Target, fields: Sequence[T.StructField], names: Sequence[str | None]) -> None:
    counts = Counter(name.lower() for name in names if name)
    if repeated := next((name for name in names if name and counts[name.lower()] > 1), None):
        given = [f.name for f, name in zip(fields, names, strict=True) if name and name.lower() == repeated.lower()]
        why = "letter case aside" if all(map(is_safe, given)) else f"{_listed(given)} under column_names: safe"
        if any(name in _OURS for name in given):
            why = f"{_listed(given)}, as one has an audit column's name"
        if any(target.table.todays_name(form) != form for name in given for form in (name, safe_name(name))):
            why = f"{_listed(given)} under renamed_from"
        raise BatchError(f"The batch has more than one column named `{repeated}` ({why}). Rename or drop one.")
    if (surrogate := target.table.surrogate_key) and surrogate.lower() in counts:
        raise BatchError(f"The batch has a column named like the surrogate key, `{surrogate}`. Rename one of them.")


def _field_names(kind: T.DataType) -> Iterator[str]:
    match kind:
        case T.StructType():
            for field in kind.fields:
                yield from (field.name, *_field_names(field.dataType))
        case T.ArrayType():
            yield from _field_names(kind.elementType)
        case T.MapType():
            yield from _field_names(kind.valueType)


def _listed(names: Sequence[str]) -> str:
    return ", ".join(f"`{name}`" for name in names[:_SHOWN]) + (", ..." if len(names) > _SHOWN else "")
