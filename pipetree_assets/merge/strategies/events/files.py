"""Reads and writes the remembered events, which are Parquet files beside the table's state. See docs/format.md."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from pipetree_assets.engine.base import union
from pipetree_assets.engine.sql_text import null, quote, type_name
from pipetree_assets.merge.change_set import ChangeSet
from pipetree_assets.merge.schema.layout import Field, Layout, new
from pipetree_assets.merge.sql.work_columns import KIND
from pipetree_assets.merge.stored_rows import StoredRows

# A shape is the sorted names of the columns that an event came with.
Shapes = list[list[str]]
# The place of an event's shape in `State.event_shapes`.
SHAPE = "shape"
# True for an event that opens a version although it repeats the event before it: see `ByEvents.pinning_versions`.
IS_PINNED = "is_pinned"


@dataclass(frozen=True)
class Events:
    # Has `EventFiles.columns`.
    frame: DataFrame
    shapes: Shapes


def came_with(field: Field, shapes: Shapes, shape: str = SHAPE) -> str | None:
    """SQL that says whether an event of this shape had the column; None if all did."""
    places = [str(place) for place, names in enumerate(shapes) if field.name in names]
    return None if len(places) == len(shapes) else f"{shape} in ({', '.join(places or ['-1'])})"


def shape_of(fields: Sequence[Field]) -> list[str]:
    return sorted(field.name for field in fields)


def ignored_names(layout: Layout) -> list[str]:
    """Gives the value of `State.event_ignores`. A table without versions has no use for it."""
    return shape_of(layout.named(layout.table.merge.ignore_columns)) if layout.validity else []


def batch_values(layout: Layout) -> dict[str, str]:
    """SQL over a batch row for the user's columns of its event."""
    return {field.new: field.new if field.column else null(field.type) for field in layout.fields}


@dataclass(frozen=True)
class EventFiles:
    """An event file has the table's schema, so renames, compaction and erasure treat it as they treat a file of rows.

    What an event has besides the user's columns is stored under the names of audit columns.
    """

    stored: StoredRows
    # The audit column that stores `KIND`, and those that store the source's own work columns.
    source_columns: Mapping[str, str]
    # All remembered events with new pins. They are read in place of the files, and the next write stores them.
    pinned_events: DataFrame | None

    @property
    def _stored_as(self) -> dict[str, str]:
        pinned = {IS_PINNED: "_is_current"} if self.stored.layout.validity else {}
        return {**self.source_columns, SHAPE: "_execution_id", **pinned}

    @property
    def columns(self) -> list[str]:
        """The columns of every frame of events, in their order."""
        return [*new(self.stored.layout.fields), *self._stored_as]

    def as_events(self, rows: DataFrame, values: Mapping[str, str], *others: str) -> DataFrame:
        """`values` has SQL for each of `columns` that the rows lack. The `others` are passed on."""
        values = {IS_PINNED: "false", **values}
        return rows.selectExpr(*(f"{values.get(name, name)} as {name}" for name in self.columns), *others)

    def read(self, paths: Sequence[str] | None = None) -> DataFrame:
        """Gives all events, or those of some of `State.event_files`, in the types that the table will have."""
        stored, layout = self.stored, self.stored.layout
        if not (stored.target.state.event_files if paths is None else paths):
            types = {field.new: field.type for field in layout.fields}
            types |= {slot: layout.audit[name] for slot, name in self._stored_as.items()} | {KIND: T.IntegerType()}
            return stored.work.read([], T.StructType([T.StructField(name, types[name]) for name in self.columns]))
        if self.pinned_events is not None:
            return self.pinned_events
        values = {field.new: field.old for field in layout.fields} | self._stored_as
        values[KIND] = f"cast({values[KIND]} as int)"
        return self.as_events(stored.in_slots(stored.events(paths)), values)

    def that_may_hold(self, column: str, values: Collection[int]) -> list[str]:
        """Names the files whose footers allow one of these values in that work column."""
        return self.stored.scan.reader(self.stored.work).event_files_with(self._stored_as[column], values)

    def adding(self, fresh: Events | None, rewritten: Sequence[str] = (), superseded: str = "false") -> ChangeSet:
        """Remembers the fresh events. The `rewritten` files lose the events for which the SQL `superseded` is true.

        When a column is retyped or renamed, or there are new pins, every file is rewritten.
        """
        paths = self.stored.target.state.event_files
        rewritten = paths if self.stored.layout.retypes_files or self.pinned_events is not None else rewritten
        parts = [self.read(rewritten).where(f"not {superseded}")] if rewritten else []
        parts += [fresh.frame.select(*self.columns)] if fresh else []
        if not parts:
            return ChangeSet()
        shapes = fresh.shapes if fresh else self.stored.target.state.event_shapes
        return self.replacing(Events(union(parts), shapes), kept=[path for path in paths if path not in rewritten])

    def replacing(self, events: Events, kept: Sequence[str] = ()) -> ChangeSet:
        """Remembers these events in the place of all others, but for those in the `kept` files."""
        layout = self.stored.layout
        kind = f"cast({KIND} as {type_name(layout.audit[self._stored_as[KIND]])})"
        values = [f"{field.new} as {quote(field.name)}" for field in layout.fields]
        values += [f"{kind if slot == KIND else slot} as {name}" for slot, name in self._stored_as.items()]
        remembers = {"event_files": list(kept), "event_shapes": events.shapes, "event_ignores": ignored_names(layout)}
        return ChangeSet(events=events.frame.selectExpr(*values), remembers=remembers)
