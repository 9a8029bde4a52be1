"""Turns each key's events into the rows that the key should have: one in scd1, its versions in scd2.

    event        opens    shows    the version that it shows
    red@1        yes
    red@2                 yes      red  [1, 3)
    blue@3       yes      yes      blue [3, 5) deleted
    delete@5
    blue@6       yes      yes      blue [6, open)

A version is shown by its last data event, which has its latest values and is followed by the event that closes it.
"""

from pyspark.sql import DataFrame

from pipetree_assets.engine.sql_text import any_of, null, type_name
from pipetree_assets.merge.rows.first_version import start_of_version
from pipetree_assets.merge.schema.layout import new_values
from pipetree_assets.merge.sql.windows import last_value
from pipetree_assets.merge.sql.work_columns import DATA, IS_DATA, KIND
from pipetree_assets.merge.strategies.events.files import IS_PINNED, came_with
from pipetree_assets.merge.strategies.events.source import Timelines
from pipetree_assets.table.schema.row_hash import row_hash

_DATA_EVENTS = f"sum(if({IS_DATA}, 1, 0))"


def latest_rows(timelines: Timelines, events: DataFrame) -> DataFrame:
    """Gives each key's last data event, with the sequence of its last event of all, and whether that `is_deleted`."""
    layout, each_key = timelines.stored.layout, timelines.each_key
    is_hard = layout.table.merge.delete_mode == "hard"
    values = []
    for field in layout.fields:
        value = field.new
        if field in timelines.sequence:
            value = last_value(field.new, "true", each_key.whole)
        elif has := came_with(field, timelines.shapes):
            # A column that the last event lacks keeps its value, unless the row was removed in between.
            sets = f"not {IS_DATA} or {has}" if is_hard else f"{IS_DATA} and {has}"
            value = last_value(f"if({IS_DATA}, {field.new}, {null(field.type)})", sets, each_key.so_far)
        values.append(f"{value} as {field.new}")
    rows = events.selectExpr(
        *values,
        f"last({KIND}) {each_key.whole} <> {DATA} as is_deleted",
        f"{IS_DATA} and {_DATA_EVENTS} {each_key.so_far} = {_DATA_EVENTS} {each_key.whole} as shows",
    )
    return rows.where("shows and not is_deleted" if is_hard else "shows").drop("shows")


def versions(timelines: Timelines, events: DataFrame) -> DataFrame:
    """Gives the versions, with `valid_from`, `valid_to` and `is_deleted`."""
    layout, each_key = timelines.stored.layout, timelines.each_key
    values = []
    for field in layout.fields:
        value = field.new
        if field in timelines.sequence:
            value = last_value(field.new, "opens", each_key.so_far)
        elif has := came_with(field, timelines.shapes):
            value = last_value(field.new, f"opens or {has}", each_key.so_far)
        values.append(f"{value} as {field.new}")
    validity = layout.audit["_valid_from"]
    start = f"coalesce({timelines.settled_start}, {start_of_version(layout, 'moment', 'is_first')})"
    start = f"last(if(opens, {start}, {null(validity)}), true) {each_key.so_far}"
    rows = marking_openers(timelines, events).selectExpr(
        *values,
        f"cast({start} as {type_name(validity)}) as valid_from",
        f"cast(lead(moment) {each_key.over} as {type_name(validity)}) as valid_to",
        f"coalesce(lead({KIND}) {each_key.over} <> {DATA}, false) as is_deleted",
        f"is_in_version and coalesce(lead(opens or not {IS_DATA}) {each_key.over}, true) as shows",
    )
    return rows.where("shows").drop("shows")


def marking_openers(timelines: Timelines, events: DataFrame) -> DataFrame:
    """Adds `opens`, which says that an event starts a version, and `moment`, its time, which never falls."""
    layout, each_key, options = timelines.stored.layout, timelines.each_key, timelines.stored.layout.table.merge
    untracked = layout.keys + timelines.sequence + layout.named(options.ignore_columns)
    tracked = {field: came_with(field, timelines.shapes) for field in layout.fields if field not in untracked}
    # A column that came or went is compared only between the data events that have it.
    partial = {
        f"hash{field.place}": f"if({IS_DATA} and {has}, {row_hash(new_values([field]))}, null)"
        for field, has in tracked.items()
        if has
    }
    hashed = events.selectExpr(
        "*",
        f"{row_hash(new_values([field for field, has in tracked.items() if not has]))} as hash",
        *(f"{value} as {name}" for name, value in partial.items()),
        f"{IS_DATA} and (not ({timelines.is_settled}) or {timelines.settled_start} is not null) as is_in_version",
    )
    differs = [IS_PINNED, f"hash <> lag(hash) {each_key.over}"]
    differs += [f"{name} <> last({name}, true) {each_key.before}" for name in partial]
    changes = f"not ({timelines.is_settled}) and coalesce({any_of(differs)}, false)"
    follows_gap = f"not coalesce(lag(is_in_version) {each_key.over}, false)"
    moment = f"max({timelines.time}) {each_key.so_far}" if options.valid_from else timelines.time
    return hashed.selectExpr(
        "*",
        f"is_in_version and ({follows_gap} or {changes}) as opens",
        f"{moment} as moment",
        *[f"{_DATA_EVENTS} {each_key.so_far} = 1 as is_first"] * options.starts_at_beginning,
    )
