"""Leaves one row for each key of the batch."""

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from pipetree_assets.errors import BatchError
from pipetree_assets.merge.schema.layout import Field, Layout, new, new_values
from pipetree_assets.merge.sql.compare import highest_first, same
from pipetree_assets.merge.sql.frames import first_rows, join, show_rows, totals
from pipetree_assets.merge.sql.work_columns import EVENT_TIME, EXTRACT_DATE, IS_DATA, KIND
from pipetree_assets.table.conversion import convert
from pipetree_assets.table.row_hash import Value, row_hash
from pipetree_assets.table.workspace import Workspace

_SHOWN_KEYS = 5


def winner_first(layout: Layout, fields: list[Field]) -> list[str]:
    """The order of rows with one key: highest sequence, then a delete, then the highest values."""
    others = [field for field in fields if field not in layout.event_identity]
    by_sequence = [f"{slot} desc nulls last" for slot in new(layout.sequence)]
    return [*by_sequence, f"{KIND} desc", *highest_first(new_values(others) + _time(layout))]


def content(layout: Layout, *, with_ignored: bool = False) -> list[Field]:
    """The columns in which two rows of one key and sequence can contradict each other."""
    left_out = layout.event_identity + ([] if with_ignored else layout.named(layout.table.merge.ignore_columns))
    return [field for field in layout.written if field not in left_out]


def content_hash(layout: Layout, fields: list[Field], *, with_time: bool = False) -> str:
    """SQL that differs between two such rows if these columns do. A time may come from an ignored column."""
    return row_hash([(KIND, T.IntegerType()), *new_values(fields), *(_time(layout) if with_time else [])])


def without_duplicates(work: Workspace, frame: DataFrame, layout: Layout, slots: list[str]) -> DataFrame:
    """Ranks only the keys that repeat, since ranking needs a sort of whole rows."""
    is_repeat = same(slots, [f"r{slot}" for slot in slots], layout.instants)
    order = ", ".join(winner_first(layout, layout.written))
    rank = f"row_number() over (partition by {', '.join(slots)} order by {order}) as place"
    repeats = totals(frame, slots, "count(*) as copies").where("copies > 1")
    repeats = work.materialize(repeats.selectExpr(*(f"{slot} as r{slot}" for slot in slots)))
    rivals = join(frame, repeats, is_repeat, "left_semi")
    if layout.table.merge.on_duplicate == "fail":
        _refuse_conflicts(work, rivals, layout, slots)
    winners = rivals.selectExpr("*", rank).where("place = 1").drop("place")
    return work.materialize(join(frame, repeats, is_repeat, "left_anti").union(winners), frame.schema)


def _refuse_conflicts(work: Workspace, rivals: DataFrame, layout: Layout, slots: list[str]) -> None:
    """Data rows that differ at their key's highest sequence. Only their values could choose a winner."""
    group = list(dict.fromkeys([*slots, *new(layout.sequence)]))
    hashed = rivals.selectExpr(*group, f"if({IS_DATA}, {content_hash(layout, content(layout))}, null) as content")
    ranges = totals(hashed, group, "min(content) as low", "max(content) as high")
    if group != slots:
        order = ", ".join(f"{slot} desc nulls last" for slot in new(layout.sequence))
        rank = f"row_number() over (partition by {', '.join(slots)} order by {order}) as place"
        ranges = ranges.selectExpr("*", rank).where("place = 1")
    conflicts = work.materialize(ranges.where("low <> high").select(*group))
    if not (count := conflicts.count()):
        return
    since = ""
    if layout.table.merge.is_dated:
        since = f"The first is in the extract of {conflicts.selectExpr(f'min({EXTRACT_DATE})').collect()[0][0]}. "
    raise BatchError(
        f"{count} key(s) come with rows that differ{' at one sequence' if layout.sequence else ''}, such as "
        f"{lowest_keys(layout, conflicts)}. {since}Add the column that tells them apart to business_key, or the one "
        "that orders them to merge.sequence_by. If any one of them will do, set `merge.on_duplicate: pick`."
    )


def null_sequence_refusal(layout: Layout, rows: DataFrame, count: int) -> BatchError:
    return BatchError(
        f"{count} row(s) have NULL for `{layout.sequence[0].name}`, such as {lowest_keys(layout, rows)}, so it is not "
        "known whether they come before or after the row of their key that has a value. Give every row a value. "
        "If they are the oldest, and so change no current row, set `merge.on_null_sequence: lowest`."
    )


def lowest_keys(layout: Layout, rows: DataFrame) -> str:
    """For a message: the key and sequence of some of these batch rows."""
    fields = layout.event_identity
    as_text = (f"{convert(field.new, field.type, T.StringType())} as {field.new}" for field in fields)
    lowest = first_rows(rows.orderBy(*new(fields)).limit(_SHOWN_KEYS).selectExpr(*as_text), _SHOWN_KEYS)
    return show_rows(layout.table, lowest, {field.name: field.new for field in fields})


def _time(layout: Layout) -> list[Value]:
    return [(EVENT_TIME, layout.validity)] if layout.table.merge.valid_from and layout.validity else []
