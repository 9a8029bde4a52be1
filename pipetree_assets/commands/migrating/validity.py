"""`_valid_from` and `_valid_to`, which each kind of `history` spells in its own way.

    arrival     when we loaded it, as a stamp of `table/clock.py`
    sequence    the event's time: `merge.valid_from`, or else the first column of `sequence_by`
    dated       the extract's day
    log         the commit's time

All pass through timestamps where they can. A counter is no time, so there the time of loading stands in.
"""

from dataclasses import replace

from pyspark.sql import types as T

from pipetree_assets.commands.migrating.draft import LOSES, Draft
from pipetree_assets.commands.times import STAMP, as_timestamp, from_stamp, from_timestamp, moment
from pipetree_assets.engine.sql_text import null
from pipetree_assets.merge.judging.refusals import Fault
from pipetree_assets.merge.rows.first_version import beginning_of_time
from pipetree_assets.merge.schema.layout import new, old
from pipetree_assets.merge.schema.types import storable
from pipetree_assets.merge.sql.compare import same
from pipetree_assets.merge.sql.frames import join, totals, with_values
from pipetree_assets.merge.sql.windows import Window
from pipetree_assets.merge.sql.work_columns import EXTRACT_DATE, IS_DATA
from pipetree_assets.merge.strategies.events.extracts import DatedExtracts
from pipetree_assets.table import clock
from pipetree_assets.table.schema.conversion import TIMES


def change_validity(draft: Draft) -> Draft:
    was, options = draft.before.target.table.merge, draft.after.target.table.merge
    if not draft.after.target.table.strategy.keeps_versions:
        return draft
    had_versions = bool(draft.before.layout.validity)
    if had_versions and was.history == options.history != "sequence" and not was.starts_at_beginning:
        return draft
    draft = _as_timestamps(draft) if had_versions else _open_versions(draft)
    if options.history == "sequence":
        return _by_sequence(draft)
    if options.history == "dated" and had_versions and was.history != "dated":
        draft = draft.saying(f"{LOSES} the time of day of each version; one that began and ended on a day is empty")
    if options.history == "arrival" and was.history != "arrival":
        now, earliest = (moment(clock.from_stamp(stamp)) for stamp in (draft.after.target.now, clock.EARLIEST))
        is_future = f"greatest(_valid_from, _valid_to) > {now}"
        draft.judge().refuse(draft.frame, [Fault(is_future, "are dated in the future", "Keep the table's history key")])
        if early := draft.frame.where(f"_valid_from < {earliest}").count():
            draft = draft.saying(f"{LOSES} the start of {early} version(s) before 2000, the earliest audit time")
    kind = {"dated": T.DateType(), "log": T.TimestampType()}.get(options.history, STAMP)
    values = {name: from_timestamp(name, kind) for name in ("_valid_from", "_valid_to")}
    return draft.setting(values).with_layout(validity=kind)


def _open_versions(draft: Draft) -> Draft:
    """A row without versions was the answer for all of its key's past, so it is valid since the key came."""
    start, end = from_stamp("_inserted_at"), from_stamp("_updated_at")
    if draft.before.target.table.merge.history == "dated":
        draft, start, end = _with_event_days(draft), f"coalesce(first_day, {start})", f"coalesce(last_day, {end})"
    values = {"_valid_from": start, "_valid_to": f"if(_is_deleted, {end}, null)", "_is_current": "not _is_deleted"}
    return draft.setting(values).saying("each row becomes its key's first version, valid since the key came")


def _as_timestamps(draft: Draft) -> Draft:
    layout, was = draft.before.layout, draft.before.target.table.merge
    kind = layout.audit["_valid_from"]
    if was.history == "sequence" and not isinstance(kind, TIMES):
        return _by_time_of_loading(draft)
    start, end = (
        from_stamp(name) if kind == STAMP else as_timestamp(name, kind) for name in ("_valid_from", "_valid_to")
    )
    if was.starts_at_beginning:
        own_start = from_stamp("_inserted_at")
        if was.history == "dated":
            draft, own_start = _with_event_days(draft), f"coalesce(first_day, {own_start})"
        elif was.history == "sequence" and not was.valid_from:
            own_start = as_timestamp(layout.sequence[0].old, draft.frame.schema[layout.sequence[0].old].dataType)
        start = f"if(_valid_from = {beginning_of_time(layout)}, least({own_start}, {end}), {start})"
    return draft.setting({"_valid_from": start, "_valid_to": end})


def _by_time_of_loading(draft: Draft) -> Draft:
    """A late event was loaded after the versions that follow it, which then start no earlier than it does."""
    layout = draft.before.layout
    keys = old(layout.keys)
    each_key = Window(keys, old(layout.sequence))
    draft = draft.setting_by_key(keys, {"since": f"max(_inserted_at) {each_key.so_far}"})
    next_start = f"lead(since) {each_key.over}"
    end = f"if(_is_deleted, least(greatest(_updated_at, since), {next_start}), {next_start})"
    draft = draft.setting_by_key(keys, {"ends": end})
    draft = draft.setting({"_valid_from": from_stamp("since"), "_valid_to": from_stamp("ends")})
    if draft.after.target.table.merge.history == "sequence":
        return draft
    return draft.saying(f"{LOSES} the versions' validity, which is no time; they are dated by when they were loaded")


def _with_event_days(draft: Draft) -> Draft:
    """`history: dated` remembers on which day each key was first seen, and on which it last changed."""
    keys = draft.before.layout.keys
    day = f"if(year({EXTRACT_DATE}) > 1, cast({EXTRACT_DATE} as timestamp), null)"
    days = totals(
        DatedExtracts().files(draft.after).read(),
        new(keys),
        f"min(if({IS_DATA}, {day}, null)) as first_day",
        f"max({day}) as last_day",
    )
    return replace(draft, frame=join(days, draft.frame, same(new(keys), old(keys)), "right").drop(*new(keys)))


def _by_sequence(draft: Draft) -> Draft:
    """The strategy works the ends out from the next version. Only a delete's time is worth handing over."""
    layout, options = draft.after.layout, draft.after.target.table.merge
    frame, value, kind = draft.frame, layout.sequence[0].old, layout.sequence[0].type
    if options.valid_from:
        frame, kind = draft.evaluate(
            frame, {f.name: f.old for f in layout.fields}, "merge.valid_from", options.valid_from
        )
        kind = storable("merge.valid_from", kind, T.StringType())
        value = f"cast(computed as {kind.simpleString()})"
    deleted_at = (
        f"if(_is_deleted, {from_timestamp('_valid_to', kind)}, null)" if isinstance(kind, TIMES) else null(kind)
    )
    draft = replace(draft, frame=with_values(frame, {"_valid_from": value, "_valid_to": deleted_at})).with_layout(
        validity=kind
    )
    if options.valid_from:
        so_far = f"max(_valid_from) {Window(old(layout.keys), old(layout.sequence)).so_far}"
        draft = draft.setting_by_key(old(layout.keys), {"_valid_from": f"if(_valid_from is null, null, {so_far})"})
    if draft.before.layout.validity and draft.before.target.table.merge.history != "sequence":
        return draft.saying(f"{LOSES} the versions' validity, which their events' times replace")
    return draft
