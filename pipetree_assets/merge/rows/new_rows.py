"""Turns batch rows into rows of the table, with their audit values and surrogate keys."""

from collections.abc import Mapping, Sequence

from pyspark.sql import DataFrame

from pipetree_assets.engine.sql_text import null, quote, text
from pipetree_assets.merge.change_set import NewRows
from pipetree_assets.merge.schema.layout import Layout, new
from pipetree_assets.merge.sql.work_columns import SURROGATE
from pipetree_assets.merge.stored_rows import StoredRows
from pipetree_assets.merge.target import Target

_ROWS_PER_LANE = 1_000_000


def as_table_rows(frame: DataFrame, layout: Layout, values: Mapping[str, str], *others: str) -> DataFrame:
    """Gives the table's columns, and the `others`. `values` has SQL by stored slot; a slot without any is NULL."""
    pairs = zip(layout.schema.names, layout.slots.items(), strict=True)
    columns = (f"{values.get(slot) or null(kind)} as {quote(name)}" for name, (slot, kind) in pairs)
    return frame.selectExpr(*columns, *others)


def in_table_columns(frame: DataFrame, layout: Layout, values: Mapping[str, str] | None = None) -> DataFrame:
    """Takes rows under all of the layout's stored slots. `values` has SQL for the slots that change."""
    return as_table_rows(frame, layout, {slot: slot for slot in layout.slots} | dict(values or {}))


def audit_of_changed_row(target: Target) -> dict[str, str]:
    system = target.table.source.system if target.table.source else None
    return {"_updated_at": f"{target.now}L", "_execution_id": f"{target.execution_id}L", "_source_system": text(system)}


def audit_of_new_row(target: Target) -> dict[str, str]:
    """Gives SQL by stored slot. A table without versions has no use for `_valid_from` and `_is_current`."""
    now = f"{target.now}L"
    return audit_of_changed_row(target) | {
        "_inserted_at": now,
        "_is_deleted": "false",
        "_valid_from": now,
        "_is_current": "true",
    }


def new_rows(
    stored: StoredRows,
    frame: DataFrame,
    count: int,
    overrides: Mapping[str, str] | None = None,
    *,
    above: int = 0,
    order: Sequence[str] = (),
) -> tuple[NewRows, ...]:
    """Makes the `inserts` of a change set from `count` batch rows. `overrides` has SQL by stored slot.

    Their surrogate keys are higher than any that the table has given, and than `above`. They follow `order`, or else
    the key and sequence.
    """
    if not count:
        return ()
    layout, mark = stored.layout, max(stored.target.stored.high_water_mark, above)
    values = (
        {field.old: field.new for field in layout.written} | audit_of_new_row(stored.target) | dict(overrides or {})
    )
    if layout.surrogate_key:
        values[SURROGATE], mark = surrogate_keys(mark, count, order or new(layout.event_identity))
    return (NewRows(as_table_rows(frame, layout, values), count, mark),)


def surrogate_keys(mark: int, count: int, slots: Sequence[str]) -> tuple[str, int]:
    """Gives SQL that numbers `count` rows in the order of these slots, above a high-water mark; and the next mark."""
    # Large batches are numbered in interleaved lanes, so that no one task sorts them all.
    lanes = -(-count // _ROWS_PER_LANE)
    order = ", ".join(slots)
    lane = f"pmod(xxhash64({order}), {lanes})" if lanes > 1 else "0"
    number = f"row_number() over ({f'partition by {lane} ' if lanes > 1 else ''}order by {order})"
    return f"cast({mark + 1}L + (cast({number} as bigint) - 1) * {lanes} + {lane} as bigint)", mark + count * lanes
