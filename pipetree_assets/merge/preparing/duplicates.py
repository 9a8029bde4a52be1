"""Leaves one row for each key of the batch."""

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from pipetree_assets.engine.sql_text import xxhash64
from pipetree_assets.errors import BatchError
from pipetree_assets.merge.judging.examples import lowest_keys
from pipetree_assets.merge.schema.layout import Field, Layout, new, new_values
from pipetree_assets.merge.sql.compare import highest_first
from pipetree_assets.merge.sql.frames import among, repeated, totals, with_values
from pipetree_assets.merge.sql.windows import Window, first_of_each
from pipetree_assets.merge.sql.work_columns import EVENT_TIME, EXTRACT_DATE, IS_DATA, KIND, LOG_PLACE
from pipetree_assets.table.schema.row_hash import Value, row_hash
from pipetree_assets.table.workspace import Workspace


def winner_first(layout: Layout, fields: list[Field]) -> list[str]:
    """Gives the order of rows with one key: the highest sequence, then a delete, then the highest values."""
    others = [field for field in fields if field not in layout.event_identity]
    by_sequence = [f"{slot} desc nulls last" for slot in new(layout.sequence)]
    return [*by_sequence, f"{KIND} desc", *highest_first(new_values(others) + _time(layout))]


def content(layout: Layout, *, with_ignored: bool = False) -> list[Field]:
    """Gives the columns in which two rows of one key and sequence can contradict each other."""
    left_out = layout.event_identity + ([] if with_ignored else layout.named(layout.table.merge.ignore_columns))
    return [field for field in layout.written if field not in left_out]


def content_hash(layout: Layout, fields: list[Field], *, with_time: bool = False) -> str:
    """SQL that differs between two such rows if these columns do. A time may come from an ignored column."""
    return row_hash([(KIND, T.IntegerType()), *new_values(fields), *(_time(layout) if with_time else [])])


def count_distinct(work: Workspace, keys: DataFrame, rows: int) -> int:
    """Counts the different ones among so many keys, in parts that fit in memory.

    Whole numbers mostly lie close together, so each 64 neighbours share one group, and have a bit each in it.
    """
    slots, values = keys.columns, {"bit": "1L"}
    numbers = [field.name for field in keys.schema if isinstance(field.dataType, T.IntegerType | T.LongType)]
    if number := numbers[-1] if numbers else None:
        values = {number: f"shiftright({number}, 6)", "bit": f"shiftleft(1L, cast(coalesce({number}, 0) & 63 as int))"}
    bits = with_values(keys, values)
    if number and rows > work.engine.rows_at_once(len(slots) + 1):
        rows = bits.selectExpr(f"approx_count_distinct({xxhash64(slots, 'bit = 0')})").collect()[0][0]
    groups = (totals(part, slots, "bit_or(bit) as bits") for part in work.in_slices(bits, rows, slots))
    return sum(part.selectExpr("sum(bit_count(bits))").collect()[0][0] for part in groups)


def without_duplicates(work: Workspace, frame: DataFrame, layout: Layout, slots: list[str]) -> tuple[DataFrame, int]:
    """Also counts the data rows that are left. Only the keys that repeat are ranked, as that sorts whole rows."""
    repeats = work.materialize(repeated(frame, slots))
    rivals, alone = (among(frame, repeats, slots, layout.instants, how) for how in ("left_semi", "left_anti"))
    if layout.table.merge.on_duplicate == "fail":
        _refuse_conflicts(work, rivals, layout, slots)
    winners = first_of_each(rivals, Window(slots, winner_first(layout, layout.written)))
    left, (data_rows,) = work.materialize_and_tally([alone.union(winners)], IS_DATA)
    return left, data_rows


def last_changes(work: Workspace, frame: DataFrame, rows: int, slots: list[str]) -> tuple[DataFrame, int]:
    """Leaves the last of a log's changes that are equal in these slots, and counts the data rows among them."""
    last_first = Window(slots, [f"{LOG_PLACE} desc"])
    parts = [first_of_each(part, last_first) for part in work.in_slices(frame, rows, slots)]
    left, (data_rows,) = work.materialize_and_tally(parts, IS_DATA)
    return left, data_rows


def _refuse_conflicts(work: Workspace, rivals: DataFrame, layout: Layout, slots: list[str]) -> None:
    """Refuses data rows that differ at their key's highest sequence, since only their values could choose a winner."""
    group = list(dict.fromkeys([*slots, *new(layout.sequence)]))
    hashed = rivals.selectExpr(*group, f"if({IS_DATA}, {content_hash(layout, content(layout))}, null) as content")
    ranges = totals(hashed, group, "min(content) as low", "max(content) as high")
    if group != slots:
        ranges = first_of_each(ranges, Window(slots, [f"{slot} desc nulls last" for slot in new(layout.sequence)]))
    conflicts, count = work.materialize_and_count(ranges.where("low <> high").select(*group))
    if not count:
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


def _time(layout: Layout) -> list[Value]:
    return [(EVENT_TIME, layout.validity)] if layout.table.merge.valid_from and layout.validity else []
