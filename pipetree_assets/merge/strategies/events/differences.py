"""Turns the rows that some keys should have into the changes that their stored rows need."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pyspark.sql import DataFrame

from pipetree_assets.merge.change_set import ChangeSet, Counts
from pipetree_assets.merge.rows.new_rows import audit_of_changed_row, new_rows
from pipetree_assets.merge.schema.layout import Field, Layout, new, new_values, old, old_values
from pipetree_assets.merge.sql.compare import same
from pipetree_assets.merge.sql.frames import join
from pipetree_assets.merge.sql.work_columns import ACTION, IS_STORED, REMOVE
from pipetree_assets.merge.stored_rows import StoredRows
from pipetree_assets.merge.strategies.decisions import Decisions
from pipetree_assets.table.schema.row_hash import row_hash


@dataclass(frozen=True)
class Wanted:
    """The rows that the keys should have, with all `new` slots and `is_deleted`; versions also have their validity."""

    frame: DataFrame
    # A wanted row and a stored row with the same values in these columns are the same row.
    identity: list[Field]
    # History columns that are part of the identity too, each with the column of the frame that it must equal.
    stored_as: Mapping[str, str] = field(default_factory=dict)
    # SQL for the stored rows that the frame stands for. The keys' other rows stay.
    in_scope: str = "true"
    # New rows get their surrogate keys in this order. By default it is that of key and sequence.
    numbered_by: Sequence[str] = ()


def status_of_wanted(layout: Layout) -> dict[str, str]:
    """SQL over a wanted row for the audit columns that say whether and when it is valid."""
    validity = {"_valid_from": "valid_from", "_valid_to": "valid_to", "_is_current": "valid_to is null"}
    return {"_is_deleted": "is_deleted"} | (validity if layout.validity else {})


def differences(stored: StoredRows, keys: DataFrame, wanted: Wanted) -> ChangeSet:
    """`keys` has the `new` slots of the key, and may repeat them. `stored` need hold only their rows."""
    layout, identity, status = stored.layout, wanted.identity, status_of_wanted(stored.layout)
    ignored = [field for field in layout.named(layout.table.merge.ignore_columns) if field not in identity]
    tracked = [field for field in layout.fields if field not in identity + ignored]

    rows = stored.rows().where(wanted.in_scope).selectExpr(*old(layout.fields), *status, f"true as {IS_STORED}")
    rows = of_keys_in(keys, rows, layout, old(layout.keys))
    is_same = same(
        [*status, row_hash(old_values(tracked))], [*(f"({v})" for v in status.values()), row_hash(new_values(tracked))]
    )
    action = f"""case
        when {IS_STORED} is null then 'insert'
        when is_deleted is null then '{REMOVE}'
        when is_deleted and not _is_deleted then 'delete'
        when not {is_same} then 'update'
        when {row_hash(old_values(ignored))} <> {row_hash(new_values(ignored))} then 'touch'
    end"""
    stored_slots = dict(zip(new(identity), old(identity), strict=True)) | {n: s for s, n in wanted.stored_as.items()}
    matches = same(list(stored_slots.values()), list(stored_slots), layout.instants)
    # A row that is removed has no wanted row, so it takes its identity from the stored one.
    values = [
        f"if(is_deleted is null, {stored_slots[name]}, {name}) as {name}" if name in stored_slots else name
        for name in [
            *(["valid_from", "valid_to"] if layout.validity else []),
            *wanted.stored_as.values(),
            *new(layout.fields),
        ]
    ]
    pairs = join(rows, wanted.frame, matches, "full")
    decided = Decisions.materialize(
        stored.work, pairs.selectExpr(f"{action} as {ACTION}", IS_STORED, "is_deleted", *values)
    )
    counts = Counts(decided.count("insert"), decided.count("update", "touch"), decided.count("delete", REMOVE))

    taken = {field.old: field.new for field in tracked + ignored}
    changed = taken | status | audit_of_changed_row(stored.target)
    patch = decided.patch(stored, matches, {"update": changed, "delete": changed, "touch": taken})
    all_values = {field.old: field.new for field in layout.fields} | status
    inserts = new_rows(stored, decided.rows("insert"), counts.inserted, all_values, order=wanted.numbered_by)
    return ChangeSet(counts, inserts, patch)


def of_keys_in(events: DataFrame, rows: DataFrame, layout: Layout, slots: list[str]) -> DataFrame:
    """Gives the rows whose key, in these slots, has one of the events."""
    # Without `distinct`, the embedded engine pairs each of a key's rows with each of its events.
    keys = events.selectExpr(*(f"{key} as k{key}" for key in new(layout.keys))).distinct()
    return join(rows, keys, same(slots, [f"k{key}" for key in new(layout.keys)], layout.instants), "left_semi")
