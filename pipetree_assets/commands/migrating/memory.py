"""The events that `history: sequence` and `history: dated` remember: kept, worked through again, or forgotten."""

from dataclasses import replace

from pyspark.sql import DataFrame

from pipetree_assets import merge
from pipetree_assets.commands.migrating.draft import LOSES, Draft, with_values
from pipetree_assets.engine.sql_text import type_name
from pipetree_assets.merge.change_set import ChangeSet
from pipetree_assets.merge.restating import restated_events
from pipetree_assets.merge.sql.work_columns import EVENT_TIME
from pipetree_assets.merge.strategies.base import History, holding
from pipetree_assets.merge.strategies.events import Events, all_events
from pipetree_assets.table.conversion import convert
from pipetree_assets.table.identity import identity_of

_FORGOTTEN: dict[str, object] = {"event_files": [], "event_shapes": [], "extracts": {}, "adopted_until": None}


def keeps_events(draft: Draft) -> bool:
    """Whether the stored rows still follow from the remembered events."""
    before, after = draft.before, draft.after
    was, now = before.target.state.identity, identity_of(after.target.table)
    if was["history"] != now["history"] or now["history"] == "arrival" or was["business_key"] != now["business_key"]:
        return False
    same_order = [field.type for field in before.layout.sequence] == [field.type for field in after.layout.sequence]
    return now["history"] == "dated" or (same_order and was | {"surrogate_key": None} == now | {"surrogate_key": None})


def take_over(draft: Draft, history: History) -> tuple[Draft, ChangeSet]:
    after, state = draft.after, draft.before.target.state
    was, now = state.identity["history"], after.target.table.merge.history
    shapes = [[field.name for field in after.layout.named(shape)] for shape in state.event_shapes]
    if keeps_events(draft):
        events = restated_events(after)
        return draft, replace(
            holding(after, history), events=events.events, remembers={**events.remembers, "event_shapes": shapes}
        )
    # Under a new business key, events that were long superseded could each be the last of a key of their own.
    if was == now == "sequence" and state.identity["business_key"] == identity_of(after.target.table)["business_key"]:
        history = replace(
            history,
            events=Events(_under_new_settings(draft), 0, shapes),
            has_versions=bool(draft.before.layout.validity),
        )
        draft = draft.saying("works the rows out again from the remembered events")
    elif state.event_files:
        draft = draft.saying(f"{LOSES} the remembered events, by which late deliveries find their place")
    change = merge.strategy_for(after.target.table).adopt(after, history)
    if (joined := history.rows - change.counts.updated) and now == "sequence":
        draft = draft.saying(
            f"{LOSES} {joined} row(s) that the events don't give, such as a version that only repeats the last"
        )
    return draft.saying(*change.notes), replace(change, remembers=_FORGOTTEN | dict(change.remembers))


def _under_new_settings(draft: Draft) -> DataFrame:
    layout, written = draft.after.layout, draft.after.target.table.merge.valid_from
    values = {field.new: convert(field.new, field.stored_type or field.type, field.type) for field in layout.fields}
    events, time = with_values(all_events(draft.before), values), layout.sequence[0].new
    if written and layout.validity:
        events, _ = draft.evaluate(events, {f.name: f.new for f in layout.fields}, "merge.valid_from", written)
        time = f"cast(computed as {type_name(layout.validity)})"
    return with_values(events, {EVENT_TIME: time})
