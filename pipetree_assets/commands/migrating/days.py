"""A `replace` table's partition column."""

from dataclasses import replace
from datetime import date

from pipetree_assets.commands.migrating.draft import Draft
from pipetree_assets.merge.batch.days import days_in
from pipetree_assets.merge.batch.intake import Batch, Column
from pipetree_assets.merge.schema.layout import Field
from pipetree_assets.table.state.inputs import Inputs
from pipetree_assets.table.state.model import Day, new_token


def change_days(draft: Draft) -> tuple[Draft, frozenset[date], dict[str, Day]]:
    """Gives the next draft, the days that the rows are on, and what the state is to say of each."""
    layout, table, state = draft.after.layout, draft.after.target.table, draft.before.target.state
    if table.partition_by is None:
        return draft, frozenset(), {}
    if table.partition_expr and not layout.named([table.partition_by]):
        slots = {field.name: field.old for field in layout.fields}
        frame, kind = draft.evaluate(draft.frame, slots, "partition_expr", table.partition_expr)
        added = Field(len(draft.before.layout.fields), table.partition_by, kind, None, None)
        draft = replace(draft, frame=frame).setting({added.old: "computed"}).with_layout(fields=[*layout.fields, added])
    (field,) = draft.require("partition_by", [table.partition_by])
    batch = Batch(draft.frame, [Column(field.name, field.old, field.type)], {})
    days = frozenset(days_in(batch, field.name, with_content=False, is_pii=table.is_pii(field.name)))
    if state.identity["partition_by"] == field.name.lower():
        return draft, days, state.days
    draft = draft.saying(
        f"sorts the rows into {len(days)} day(s); the next run builds those that its inputs still have"
    )
    return draft, days, {str(day): Day(Inputs(), None, new_token()) for day in sorted(days)}
