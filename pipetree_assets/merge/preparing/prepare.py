"""Prepares the batch's rows: sets NULL keys aside, drops ignored deletes, and leaves one row per key."""

from dataclasses import dataclass

from pyspark.sql import DataFrame

from pipetree_assets.config.model import Strategy
from pipetree_assets.engine.sql_text import any_of, text
from pipetree_assets.errors import BatchError
from pipetree_assets.merge.batch.intake import Batch, Clears
from pipetree_assets.merge.batch.slices import Slices
from pipetree_assets.merge.judging.rejected import Rejected
from pipetree_assets.merge.preparing.duplicates import (
    count_distinct,
    last_changes,
    null_sequence_refusal,
    without_duplicates,
)
from pipetree_assets.merge.rows.unknown_member import is_unknown_member, lacks_key
from pipetree_assets.merge.schema.layout import Layout, new
from pipetree_assets.merge.sql.frames import among
from pipetree_assets.merge.sql.work_columns import (
    COMMIT,
    DATA,
    DELETE,
    EVENT_TIME,
    EXTRACT_DAY,
    IS_DATA,
    IS_DELETE,
    KIND,
    MARKS_DELETE,
    OF_LOG,
    meets_check,
)
from pipetree_assets.merge.target import Target
from pipetree_assets.partitions.choice import DayChoice
from pipetree_assets.results import Findings
from pipetree_assets.table.schema.conversion import convert
from pipetree_assets.table.schema.row_hash import canonical
from pipetree_assets.table.workspace import Workspace

# What the quarantine gives as the check that a row without a key has failed.
NULL_KEY = "null_key"
_FEW_ROWS = 100_000


@dataclass(frozen=True)
class Prepared:
    # Has `KIND` and the `new` slot of each written field; for checks, also the batch's own slots.
    frame: DataFrame
    rows: int
    # Rows of kind DATA.
    data_rows: int
    days: DayChoice | None
    findings: Findings
    # These two are passed on from the `Batch`.
    erased_rows: int = 0
    slices: Slices | None = None
    # The logic gives at least so many data rows in the other slices. Counted only where a verdict needs it.
    rows_elsewhere: int = 0
    # With `compare_keys`: how many keys the source has.
    source_keys: int | None = None
    # The rows without a key, and after the checks also those that they have dropped.
    rejected: Rejected | None = None
    clears: Clears = Clears()

    @property
    def data(self) -> DataFrame:
        return self.frame if self.data_rows == self.rows else self.frame.where(IS_DATA)

    def rows_for_min_rows(self) -> tuple[int, str]:
        """Gives the count that a `min_rows` check judges, and the words that follow it in the verdict."""
        return self.data_rows + self.rows_elsewhere, ""


def prepare(work: Workspace, target: Target, batch: Batch, layout: Layout) -> Prepared:
    options, identity = target.table.merge, layout.event_identity if target.is_feed else layout.keys
    is_log = COMMIT in batch.computed
    unique = list(dict.fromkeys(new(identity))) if target.is_keyed or is_log else []
    # Of a log's changes scd1 needs each key's last, and the other strategies its last in each commit.
    # The key stays last, where `count_distinct` makes use of numbers that lie close together.
    unique = [COMMIT] * (is_log and target.table.strategy is not Strategy.SCD1) + unique
    # Each dated extract has its own row of a key. A feed's delete is an event of its own, also at its row's sequence.
    unique += [EXTRACT_DAY] * (EXTRACT_DAY in batch.computed) + [KIND] * target.is_feed
    frame = _in_table_types(target, batch, layout, with_own_slots=bool(target.table.checks))
    has_no_key = _has_no_key(target, layout)
    is_kept = f"not {has_no_key}" + (f" and {IS_DATA}" if options.delete_mode == "ignore" else "")
    counts = {
        "no_key": has_no_key,
        "kept": is_kept,
        "data": f"{is_kept} and {IS_DATA}",
        "unordered_deletes": f"{is_kept} and {IS_DELETE} and {layout.has_no_sequence}",
        "timeless": f"{is_kept} and {_has_no_time(target, batch, layout)}",
    }
    # A unique index keeps the rows of a copy apart.
    found = _count(work, frame, counts, [] if batch.clears.is_only_copy else unique, is_kept)
    if found["timeless"]:
        what = f"`{layout.sequence[0].name}`" + (" or for merge.valid_from" if options.valid_from else "")
        raise BatchError(
            f"{found['timeless']} row(s) have NULL for {what}, so history: sequence can't place them. "
            "Give every row a value, or filter those rows out."
        )
    duplicates, data_rows, rejected = found["kept"] - found["unique"], found["data"], None
    dropped = 0 if is_log else duplicates
    notes = [f"{dropped} duplicate row(s) dropped"] * bool(dropped)
    if found["no_key"]:
        keyless = _in_table_types(target, batch, layout, with_own_slots=True).where(has_no_key)
        rejected = Rejected.of(batch, keyless, text(NULL_KEY))
        notes.append(f"{found['no_key']} NULL-key row(s) dropped")
    if found["no_key"] or options.delete_mode == "ignore":
        frame = frame.where(is_kept)
    if duplicates and is_log:
        frame, data_rows = last_changes(work, frame, found["kept"], unique)
    elif duplicates:
        with_duplicates = frame
        frame, data_rows = without_duplicates(work, frame, layout, unique)
        if found["unordered_deletes"] and options.history == "arrival" and options.on_null_sequence == "fail":
            _refuse_lost_deletes(with_duplicates, frame, layout, unique)
    findings = Findings(tuple(notes), figures={"duplicates_dropped": dropped, "null_keys_dropped": found["no_key"]})
    return Prepared(
        frame,
        found["unique"],
        data_rows,
        batch.days,
        findings,
        erased_rows=batch.erased_rows,
        slices=batch.slices,
        rejected=rejected,
        clears=batch.clears,
    )


def _refuse_lost_deletes(batch: DataFrame, winners: DataFrame, layout: Layout, slots: list[str]) -> None:
    """Refuses delete rows without a sequence whose key has a data row with one in the same batch."""
    deletes = batch.where(f"{IS_DELETE} and {layout.has_no_sequence}")
    lost = among(deletes, winners.where(IS_DATA), slots, layout.instants)
    if count := lost.count():
        raise null_sequence_refusal(layout, lost, count)


def _in_table_types(target: Target, batch: Batch, layout: Layout, *, with_own_slots: bool) -> DataFrame:
    values = [f"{f'if({MARKS_DELETE}, {DELETE}, {DATA})' if MARKS_DELETE in batch.computed else DATA} as {KIND}"]
    compared = layout.keys + layout.sequence if target.is_keyed else []
    for each in layout.fields:
        if each.column:
            value = convert(each.column.slot, each.column.type, each.type)
            values.append(f"{canonical(value, each.type) if each in compared else value} as {each.new}")
    if (time := batch.computed.get(EVENT_TIME)) and layout.validity:
        values.append(f"{convert(time.slot, time.type, layout.validity)} as {EVENT_TIME}")
    values += [slot for slot in (EXTRACT_DAY, *OF_LOG) if slot in batch.computed]
    if with_own_slots:
        values += [column.slot for column in batch.columns]
        values += [
            meets_check(place)
            for place, check in enumerate(target.table.checks)
            if meets_check(place) in batch.computed
        ]
    return batch.frame.selectExpr(*values)


def _has_no_key(target: Target, layout: Layout) -> str:
    """The unknown member's own key counts as none."""
    keys = new(layout.keys)
    if target.has_unknown_member:
        return any_of([lacks_key(target, keys), is_unknown_member(target, layout, keys)])
    return lacks_key(target, keys) if target.is_keyed else "false"


def _has_no_time(target: Target, batch: Batch, layout: Layout) -> str:
    needed = new(layout.sequence[:1]) + [EVENT_TIME] * (EVENT_TIME in batch.computed)
    return any_of([f"{slot} is null" for slot in needed] if target.is_feed else [])


def _count(
    work: Workspace, frame: DataFrame, conditions: dict[str, str], unique: list[str], is_kept: str
) -> dict[str, int]:
    """Takes a small batch's counts in one query. Keeping them out of the grouping by key makes that much quicker."""
    counts = [f"count_if({condition}) as {name}" for name, condition in conditions.items()]
    if unique:
        keys = frame.where(is_kept).select(*unique)
        summary = frame.selectExpr(*counts).crossJoin(keys.limit(_FEW_ROWS).distinct().selectExpr("count(*) as unique"))
    else:
        summary = frame.selectExpr(*counts, f"count_if({is_kept}) as unique")
    found = {name: count or 0 for name, count in summary.collect()[0].asDict().items()}
    if unique and found["kept"] > _FEW_ROWS:
        found["unique"] = count_distinct(work, keys, found["kept"])
    return found
