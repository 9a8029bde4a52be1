"""`history: sequence`: works out each key of the batch again from all its events, and changes the rows that differ.

Say a key has had the events red@1 and red@3, and the batch brings blue@2:

    events    stored rows        wanted rows       decision
    red@1     red [1, open)      red  [1, 2)       update: same opening event, so it keeps its surrogate key
    blue@2                       blue [2, 3)       insert
    red@3                        red  [3, open)    insert

red@3 had left no row, which is why all events are remembered and not only the versions.
"""

from abc import abstractmethod
from dataclasses import replace

from pyspark.sql import DataFrame

from pipetree_assets.engine.sql_text import any_of, null, type_name
from pipetree_assets.merge.change_set import ChangeSet, Counts, NewRows
from pipetree_assets.merge.preparing.prepare import Prepared
from pipetree_assets.merge.rows.first_version import start_of_version
from pipetree_assets.merge.rows.new_rows import as_table_rows, new_rows
from pipetree_assets.merge.schema.layout import Layout, new, new_values, old
from pipetree_assets.merge.sql.compare import same
from pipetree_assets.merge.sql.frames import join, project
from pipetree_assets.merge.sql.work_columns import DELETE, EVENT_TIME, IS_DATA, IS_DELETE, KIND
from pipetree_assets.merge.stored_rows import StoredRows
from pipetree_assets.merge.strategies.base import History, MergeStrategy
from pipetree_assets.merge.strategies.differences import Wanted, differences, last_value
from pipetree_assets.merge.strategies.events import Events, as_stored, gather_events, with_events
from pipetree_assets.merge.strategies.replay import events_of, require_placeable
from pipetree_assets.merge.target import Needs
from pipetree_assets.table.row_hash import row_hash


class _BySequence(MergeStrategy):
    def changes(self, stored: StoredRows, batch: Prepared) -> ChangeSet:
        stored = stored.of_keys(batch.frame)
        events = gather_events(stored, batch)
        if not events.fresh:
            return with_events(stored, events, ChangeSet())
        slices = stored.work.in_slices(events.frame, events.rows, by=new(stored.layout.keys))
        wanted, *others = (self._wanted(stored.layout, replace(events, frame=part)) for part in slices)
        if others:
            wanted = replace(wanted, frame=stored.work.materialize_all([part.frame for part in (wanted, *others)]))
        return with_events(stored, events, differences(stored, events.frame, wanted))

    def adopt(self, stored: StoredRows, history: History) -> ChangeSet:
        """The rows are worked out from the events, as every later batch will. The history's lend their audit values."""
        layout, work, keys = stored.layout, stored.work, new(stored.layout.keys)
        events = history.events or events_of(stored, history.frame)
        frame = work.materialize(events.frame)
        require_placeable(stored, frame)
        parts = [
            self._wanted(layout, replace(events, frame=part)) for part in work.in_slices(frame, frame.count(), keys)
        ]
        wanted, rows = parts[0], [part.frame for part in parts]
        is_pair = same(old(wanted.identity), new(wanted.identity))
        if not history.has_versions:
            order = ", ".join(f"{slot} desc" for slot in new(layout.sequence))
            is_last = f"row_number() over (partition by {', '.join(keys)} order by {order}) = 1"
            rows, is_pair = (
                [part.selectExpr("*", f"{is_last} as is_last") for part in rows],
                f"{same(old(layout.keys), keys)} and is_last",
            )
        pairs = work.materialize(join(history.frame, work.materialize_all(rows), is_pair, "right"))
        ((total, known),) = pairs.selectExpr("count(*)", "count(_is_deleted)").collect()
        values = {field.old: field.new for field in layout.fields} | {"_is_deleted": "is_deleted", **wanted.audit}
        kept = as_table_rows(pairs.where("_is_deleted is not null"), layout, {s: s for s in layout.slots} | values)
        fresh = new_rows(
            stored, pairs.where("_is_deleted is null"), total - known, values, above=history.high_water_mark
        )
        return ChangeSet(
            Counts(inserted=total - known, updated=known),
            (NewRows(kept, known, history.high_water_mark), *fresh),
            clears_all=True,
            events=as_stored(layout, frame),
            remembers={"event_files": [], "event_shapes": events.shapes},
        )

    @property
    def _event_identity(self) -> list[str]:
        return [*self.table.business_key, *self.table.merge.sequence_by]

    @abstractmethod
    def _wanted(self, layout: Layout, events: Events) -> Wanted: ...


class Scd1BySequence(_BySequence):
    @property
    def needs(self) -> Needs:
        return Needs(self.key_columns, self._event_identity, event_times=True)

    def _wanted(self, layout: Layout, events: Events) -> Wanted:
        """Each key's highest data event, with the sequence of its highest event of all, and whether that deletes."""
        whole = _window(layout, "rows between unbounded preceding and unbounded following")
        is_hard = self.table.merge.delete_mode == "hard"
        values = []
        for field in layout.fields:
            value = field.new
            # A column that the last event lacks keeps its value, unless the row was removed in between.
            if has := events.has(field):
                sets = f"{IS_DELETE} or {has}" if is_hard else f"{IS_DATA} and {has}"
                value = last_value(f"if({IS_DATA}, {field.new}, {null(field.type)})", sets, whole)
            values.append(
                f"{last_value(field.new, 'true', whole) if field in layout.sequence else value} as {field.new}"
            )
        numbered = events.frame.selectExpr("*", f"row_number() {_window(layout, '')} as place")
        rows = project(
            numbered,
            *values,
            f"last({KIND}) {whole} = {DELETE} as is_deleted",
            f"place = max(if({IS_DATA}, place, 0)) {whole} as shows",
        )
        return Wanted(rows.where("shows and not is_deleted" if is_hard else "shows").drop("shows"), layout.keys)


class Scd2BySequence(_BySequence):
    @property
    def needs(self) -> Needs:
        return Needs(self.key_columns, self._event_identity, event_times=True, versions=True)

    def _wanted(self, layout: Layout, events: Events) -> Wanted:
        """Each version is shown by its last data event, since the event after that one closes it."""
        ordered = _window(layout, "")
        so_far = _window(layout, "rows between unbounded preceding and current row")
        values = []
        for field in layout.fields:
            has = events.has(field)
            value = last_value(field.new, f"opens or {has}", so_far) if has else field.new
            values.append(
                f"{last_value(field.new, 'opens', so_far) if field in layout.sequence else value} as {field.new}"
            )
        validity = layout.audit["_valid_from"]
        start = f"cast(last(if(opens, moment, {null(validity)}), true) {so_far} as {type_name(validity)})"
        versions = project(
            self._marking_openers(layout, events),
            *values,
            start_of_version(layout, start, f"sum(if(opens, 1, 0)) {so_far} = 1") + " as valid_from",
            f"cast(lead(moment) {ordered} as {type_name(validity)}) as valid_to",
            f"coalesce(lead({KIND}) {ordered} = {DELETE}, false) as is_deleted",
            f"{IS_DATA} and coalesce(lead(opens or {IS_DELETE}) {ordered}, true) as shows",
        )
        audit = {"_valid_from": "valid_from", "_valid_to": "valid_to", "_is_current": "valid_to is null"}
        return Wanted(versions.where("shows").drop("shows"), layout.event_identity, ["valid_from", "valid_to"], audit)

    def _marking_openers(self, layout: Layout, events: Events) -> DataFrame:
        """The events with `opens`, which says that one starts a version, and `moment`, a time that never falls."""
        ordered = _window(layout, "")
        untracked = layout.keys + layout.sequence + layout.named(self.table.merge.ignore_columns)
        tracked = [field for field in layout.fields if field not in untracked]
        # A column that came or went is compared only between data events that have it.
        partial = {f"hash{field.place}": field for field in tracked if events.has(field)}
        hashed = events.frame.selectExpr(
            "*",
            f"{row_hash(new_values([field for field in tracked if not events.has(field)]))} as hash",
            *(
                f"if({IS_DATA} and {events.has(f)}, {row_hash(new_values([f]))}, null) as {name}"
                for name, f in partial.items()
            ),
        )
        before = _window(layout, "rows between unbounded preceding and 1 preceding")
        differs = [f"hash <> lag(hash) {ordered}", *(f"{name} <> last({name}, true) {before}" for name in partial)]
        follows_gap = f"coalesce(lag({KIND}) {ordered}, {DELETE}) = {DELETE}"
        opens = f"{IS_DATA} and ({follows_gap} or coalesce({any_of(differs)}, false))"
        so_far = _window(layout, "rows between unbounded preceding and current row")
        time = f"max({EVENT_TIME}) {so_far}" if self.table.merge.valid_from else EVENT_TIME
        return hashed.selectExpr("*", f"{opens} as opens", f"{time} as moment")


def _window(layout: Layout, frame: str) -> str:
    order = ", ".join(f"{slot} asc nulls first" for slot in [*new(layout.sequence), KIND])
    return f"over (partition by {', '.join(new(layout.keys))} order by {order} {frame})"
