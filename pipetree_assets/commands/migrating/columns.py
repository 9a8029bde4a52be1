"""Columns that are renamed, retyped or dropped, and the surrogate key."""

from dataclasses import replace

from pyspark.sql import types as T

from pipetree_assets.commands.migrating.draft import LOSES, Draft
from pipetree_assets.errors import BatchError
from pipetree_assets.merge.batch.declared_columns import declared_type
from pipetree_assets.merge.judging.refusals import Fault
from pipetree_assets.merge.rows.new_rows import surrogate_keys
from pipetree_assets.merge.schema.layout import old
from pipetree_assets.merge.schema.types import loses_as_declared
from pipetree_assets.merge.sql.work_columns import SURROGATE
from pipetree_assets.table.erasing.key_columns import has_erased_keys
from pipetree_assets.table.schema.conversion import NESTED, convert


def change_columns(draft: Draft) -> Draft:
    before, table = draft.before, draft.after.target.table
    fields, values = [], {}
    for field in before.layout.fields:
        kind = declared_type(table, field.name) or field.type
        if table.declared(field.name).drop:
            draft = draft.saying(f"{LOSES} the column `{field.name}`, in every version")
            continue
        fields.append(replace(field, type=kind))
        if kind == field.type:
            continue
        change = f"`{field.name}` from {field.type.simpleString()} to {kind.simpleString()}"
        if isinstance(field.type, NESTED):
            raise BatchError(f"{table.fqn} can't change {change}. Compute a new column in logic, and drop this one.")
        if lost := loses_as_declared(field.old, field.type, kind):
            fault = Fault(lost, f"would lose their value by changing {change}", "Declare a type that holds them")
            draft.judge(field).refuse(draft.frame, [fault])
            # Remembered events hold values that no row shows.
            draft.judge(field).refuse(before.in_slots(before.events()), [fault])
        values[field.old] = convert(field.old, field.type, kind)
        draft = draft.saying(f"changes {change}")
        if field.type == T.StringType() and has_erased_keys(before.target.stored, field.name):
            draft = draft.saying("keys were erased by that column; erase again any whose spelling changes, as 007 does")
        if field in before.layout.sequence and T.StringType() in (kind, field.type):
            draft = draft.saying(f"`{field.name}` orders the rows, and text has another order: 9 comes after 10")
    return draft.setting(values).with_layout(fields=fields)


def change_surrogate_key(draft: Draft) -> tuple[Draft, int]:
    """Gives the next draft, and the highest surrogate key that this step has given out."""
    layout, stored = draft.after.layout, draft.after.target.stored
    was, name = draft.before.layout.surrogate_key, layout.table.surrogate_key
    if (was or "").lower() == (name or "").lower():
        return draft, 0
    if name and layout.named([name]):
        raise BatchError(f"{layout.table.fqn} has a column `{name}` already. Give the surrogate key another name.")
    draft = draft.with_layout(surrogate_key=name)
    if name is None:
        return draft.saying(f"{LOSES} the surrogate key `{was}`; facts that hold it will find no row"), 0
    if was:
        return draft.saying(f"renames the surrogate key `{was}` to `{name}`, and keeps its values"), 0
    order = old(layout.keys) + ["_valid_from", "_inserted_at"] * bool(layout.validity)
    numbers, mark = surrogate_keys(stored.high_water_mark, max(draft.frame.count(), 1), order)
    draft = draft.setting({SURROGATE: numbers}).saying(f"numbers the rows in the new surrogate key `{name}`")
    return replace(draft, frame=draft.after.work.materialize(draft.frame)), mark
