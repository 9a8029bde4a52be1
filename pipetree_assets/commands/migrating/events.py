"""The events that `history: sequence` and `history: dated` remember: kept, worked through again, or forgotten."""

from dataclasses import replace

from pyspark.sql import DataFrame

from pipetree_assets import merge
from pipetree_assets.commands.migrating.draft import LOSES, Draft
from pipetree_assets.engine.sql_text import type_name
from pipetree_assets.merge.change_set import ChangeSet
from pipetree_assets.merge.schema.layout import old
from pipetree_assets.merge.sql.frames import with_values
from pipetree_assets.merge.sql.work_columns import EVENT_TIME
from pipetree_assets.merge.strategies.base import History, restated
from pipetree_assets.merge.strategies.by_events import ByEvents
from pipetree_assets.merge.strategies.events.feed import Feed, standing
from pipetree_assets.merge.strategies.events.files import IS_PINNED, Events, shape_of
from pipetree_assets.table.schema.conversion import convert
from pipetree_assets.table.state.identity import identity_of

_FORGOTTEN: dict[str, object] = {"event_files": [], "event_shapes": [], "extracts": {}, "adopted_until": None}


def keeps_events(draft: Draft) -> bool:
    """Says whether the stored rows still follow from the remembered events."""
    before, after = draft.before, draft.after
    was, now = before.target.state.identity, identity_of(after.target.table)
    if was["history"] != now["history"] or was["business_key"] != now["business_key"]:
        return False
    if now["history"] in ("arrival", "log"):
        return False
    same_order = [field.type for field in before.layout.sequence] == [field.type for field in after.layout.sequence]
    return now["history"] == "dated" or (same_order and was | {"surrogate_key": None} == now | {"surrogate_key": None})


def take_over(draft: Draft, history: History) -> tuple[Draft, ChangeSet]:
    after, state, strategy = draft.after, draft.before.target.state, merge.strategy_for(draft.after.target.table)
    was, now = state.identity, identity_of(after.target.table)
    if isinstance(strategy, ByEvents) and keeps_events(draft):
        rows, files = restated(after, history), strategy.source.files(after)
        if not state.event_files:
            return draft, rows
        events = files.replacing(_in_new_columns(draft, strategy, files.read(), history))
        return draft, replace(rows, events=events.events, remembers=events.remembers)
    # Under a new business key, events that were long superseded could each be the last of a key of their own.
    is_same_feed = was["history"] == now["history"] == "sequence" and was["business_key"] == now["business_key"]
    if isinstance(strategy, ByEvents) and is_same_feed:
        events_again = _in_new_columns(draft, strategy, _under_new_settings(draft), history)
        history = replace(history, events=events_again, has_versions=bool(draft.before.layout.validity))
        draft = draft.saying("works the rows out again from the remembered events")
    elif state.event_files:
        draft = draft.saying(f"{LOSES} the remembered events, by which late deliveries find their place")
    change = strategy.adopt(after, history)
    if joined := history.rows - change.counts.updated:
        draft = draft.saying(
            f"{LOSES} {joined} row(s) that the events don't give, such as a version that only repeats the last"
        )
    return draft.saying(*change.notes), replace(change, remembers=_FORGOTTEN | dict(change.remembers))


def _in_new_columns(draft: Draft, strategy: ByEvents, frame: DataFrame, history: History) -> Events:
    """Versions stay apart even if they differ only in a column that is now dropped, retyped or ignored."""
    before, after = draft.before.layout, draft.after.layout
    events = Events(frame, [shape_of(after.named(shape)) for shape in draft.before.target.state.event_shapes])
    is_same_order = old(before.sequence) == old(after.sequence) or after.table.merge.is_dated
    if not (before.validity and after.validity and is_same_order):
        return events
    return strategy.pinning_versions(draft.after, events, history.frame)


def _under_new_settings(draft: Draft) -> DataFrame:
    before, layout, written = draft.before, draft.after.layout, draft.after.target.table.merge.valid_from
    events = before.work.materialize(standing(Feed().files(before).read(), before.layout))
    values = {field.new: convert(field.new, field.stored_type or field.type, field.type) for field in layout.fields}
    events, time = with_values(events, values), layout.sequence[0].new
    if written and layout.validity:
        events, _ = draft.evaluate(events, {f.name: f.new for f in layout.fields}, "merge.valid_from", written)
        time = f"cast(computed as {type_name(layout.validity)})"
    pins = {IS_PINNED: IS_PINNED} if before.layout.validity else {}
    return Feed().files(draft.after).as_events(events, {EVENT_TIME: time, **pins})
