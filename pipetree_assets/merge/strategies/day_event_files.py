"""`history: dated`: reads and writes the remembered events. docs/format.md describes their files."""

from collections.abc import Collection, Sequence
from datetime import date

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from pipetree_assets.engine.sql_text import quote
from pipetree_assets.merge.schema.layout import Layout, new
from pipetree_assets.merge.sql.compare import same
from pipetree_assets.merge.sql.frames import join, project, totals
from pipetree_assets.merge.sql.work_columns import EXTRACT_DAY, KIND
from pipetree_assets.merge.stored_rows import StoredRows
from pipetree_assets.partitions.days import day_number
from pipetree_assets.table.conversion import convert
from pipetree_assets.table.files.damage import require_intact
from pipetree_assets.table.log.data_files import describe

# The place in `State.event_shapes` of the columns that a data event came with.
SHAPE = "shape"
# These borrow the names of audit columns, as no user's column can have those.
_STORED_AS = {KIND: "_inserted_at", SHAPE: "_execution_id", EXTRACT_DAY: "_updated_at"}


def event_columns(layout: Layout) -> list[str]:
    return [*new(layout.fields), KIND, SHAPE, EXTRACT_DAY]


def remembered(stored: StoredRows, files: Sequence[str] | None = None) -> DataFrame:
    """All events, or those of some of `State.event_files`, in the types that the table will have."""
    layout = stored.layout
    if not (stored.target.state.event_files if files is None else files):
        types = {field.new: field.type for field in layout.fields} | {KIND: T.IntegerType()}
        fields = [T.StructField(name, types.get(name, T.LongType())) for name in event_columns(layout)]
        return stored.work.read([], T.StructType(fields))
    values = [
        convert(quote(f.name) if f.stored_type else "null", f.stored_type or T.NullType(), f.type) + f" as {f.new}"
        for f in layout.fields
    ]
    values += [f"cast({name} as {'int' if slot == KIND else 'bigint'}) as {slot}" for slot, name in _STORED_AS.items()]
    return project(stored.events(files), *values)


def as_stored(layout: Layout, events: DataFrame) -> DataFrame:
    values = [f"{field.new} as {quote(field.name)}" for field in layout.fields]
    return project(events, *values, *(f"cast({slot} as bigint) as {name}" for slot, name in _STORED_AS.items()))


def files_with(stored: StoredRows, days: Collection[date]) -> list[str]:
    """The event files that may hold events of these days, by their footers."""
    table, paths, numbers = stored.target.stored, stored.target.state.event_files, list(map(day_number, days))
    require_intact(table, [], paths)

    def may_hold(path: str) -> bool:
        info = (table.state_folder / path).info()
        stats = describe(path, info).stats if info else {}
        low, high = (stats.get(bound, {}).get(_STORED_AS[EXTRACT_DAY]) for bound in ("minValues", "maxValues"))
        return low is None or any(low <= number <= high for number in numbers)

    return list(filter(may_hold, paths))


def latest(events: DataFrame, by: Sequence[str]) -> DataFrame:
    """The last event for each value of these columns. Unlike a window, this sorts nothing."""
    last = totals(events, by, f"max({EXTRACT_DAY}) as last_day")
    last = project(last, *(f"{name} as last_{name}" for name in by), "last_day")
    is_last = same([*(f"last_{name}" for name in by), "last_day"], [*by, EXTRACT_DAY])
    return join(last, events, is_last, "inner").select(*events.columns)
