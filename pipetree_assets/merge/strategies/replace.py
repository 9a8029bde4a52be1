"""replace: the batch takes the place of the table, or of some of its days or slices.

The same rows again change nothing, so the audit columns stay and the table's children are left alone.
"""

from dataclasses import replace
from datetime import date

from pipetree_assets.engine.base import union
from pipetree_assets.engine.sql_text import is_on
from pipetree_assets.merge.batch.slices import Slices
from pipetree_assets.merge.change_set import ChangeSet, Counts, Patch
from pipetree_assets.merge.preparing.prepare import Prepared
from pipetree_assets.merge.rows.new_rows import new_rows
from pipetree_assets.merge.rows.unknown_member import is_stored_member
from pipetree_assets.merge.schema.layout import Layout, new, new_values, old, old_values
from pipetree_assets.merge.sql.compare import rows_digest, same
from pipetree_assets.merge.sql.frames import among, totals
from pipetree_assets.merge.sql.work_columns import ACTION, REMOVE
from pipetree_assets.merge.stored_rows import StoredRows
from pipetree_assets.merge.strategies.base import MergeStrategy
from pipetree_assets.partitions.choice import DayChoice
from pipetree_assets.partitions.days import parse_day
from pipetree_assets.table.schema.row_hash import row_hash
from pipetree_assets.table.state.model import Day, fingerprint, new_token


class Replace(MergeStrategy):
    def changes(self, stored: StoredRows, batch: Prepared) -> ChangeSet:
        if batch.slices:
            return _replace_slices(stored, batch, batch.slices)
        target, layout, state = stored.target, stored.layout, stored.target.state
        digest = batch.data.selectExpr(rows_digest(new_values(layout.written))).collect()[0][0]
        content = _content(layout, batch.data_rows, digest)
        is_same = (content, layout.schema) == (state.content, target.schema)
        if is_same and target.has_unknown_member == state.has_unknown_member and not stored.scan.is_damaged():
            return ChangeSet()
        deleted = max(stored.count() - state.has_unknown_member, 0)
        return ChangeSet(
            Counts(inserted=batch.data_rows, deleted=deleted),
            new_rows(stored, batch.data, batch.data_rows),
            clears_all=not stored.is_empty,
            remembers={"content": content, "digest": digest},
            notes=_notes_on_emptying(deleted, batch.data_rows),
        )


def _replace_slices(stored: StoredRows, batch: Prepared, slices: Slices) -> ChangeSet:
    """A slice whose rows come out as they were is left as it is, with its audit values."""
    layout, state, near = stored.layout, stored.target.state, stored.of_slices(slices)
    key, is_real = layout.named(slices.names), f"not {is_stored_member(stored)}"
    before = slices.among(near.rows().where(is_real), old(key))
    signed = union(
        [
            batch.data.selectExpr(*new(key), "1L as sign", f"{row_hash(new_values(layout.written))} as row_hash"),
            before.selectExpr(*old(key), "-1 as sign", f"{row_hash(old_values(layout.written))} as row_hash"),
        ]
    )
    shift = "sum(cast(row_hash as decimal(24, 0)) * cast(sign as decimal(1, 0))) as shift"
    each = totals(signed, new(key), "count_if(sign < 0) as went", "count_if(sign > 0) as came", shift)
    changed = stored.work.materialize(each.where("went <> came or shift <> 0"))
    went, came, moved = (int(n or 0) for n in changed.selectExpr("sum(went)", "sum(came)", "sum(shift)").collect()[0])
    if not (went or came):
        return ChangeSet()

    rows = stored.count() - state.has_unknown_member
    is_known = state.content == _content(layout, rows, state.digest)
    digest, left = str(int(state.digest or 0) + moved) if is_known else None, rows - went + came
    matches = f"{same(old(key), new(key), layout.instants)} and {is_real}"
    removals = changed.where("went > 0").selectExpr(*new(key), f"'{REMOVE}' as {ACTION}")
    arriving = among(batch.data, changed, new(key), layout.instants)
    return ChangeSet(
        Counts(inserted=came, deleted=went),
        new_rows(stored, arriving, came),
        Patch(near, removals, matches, {}, went, removed_rows=went) if went else None,
        remembers={"content": _content(layout, left, digest) if is_known else None, "digest": digest},
        notes=_notes_on_emptying(went, left),
    )


def _notes_on_emptying(removed: int, left: int) -> tuple[str, ...]:
    return (f"the batch is empty, so all {removed} row(s) were removed",) if removed and not left else ()


class ReplaceDays(MergeStrategy):
    """The state remembers, for each day, a fingerprint of its inputs and one of its rows.

    Say the table has 1 to 3 March. Upstream, the inputs of 2 and 3 March are delivered again, and 4 March is new:

        day       inputs   in scope   rows      what happens
        1 March   same     no                   nothing, and it is not even read
        2 March   new      yes        same      the state takes the new inputs; children see no change
        3 March   new      yes        differ    its rows are replaced, and its `data_version` is new
        4 March   new      yes        new       its rows are added

    A child's fingerprint of a day is made from that day's `data_version`, so the child builds 3 and 4 March.
    """

    def changes(self, stored: StoredRows, batch: Prepared) -> ChangeSet:
        layout, choice = stored.layout, batch.days or DayChoice({}, frozenset(), is_complete=True)
        (field,) = layout.named([self.table.partition_by or ""])
        spelled = batch.data.selectExpr("*", f"replace(cast({field.new} as string), '-', '') as spelling")
        summary = totals(spelled, ["spelling"], "count(*)", rows_digest(new_values(layout.written)))
        found = {parse_day(spelling): (rows, digest) for spelling, rows, digest in summary.collect()}
        is_same_schema = layout.schema == stored.target.schema
        known = {
            day: built
            for day, built in stored.target.state.with_day_inputs(choice.renewed).days.items()
            if date.fromisoformat(day) not in choice.remove
        }
        changed = stored.scan.on_days(choice.build).damaged_days()
        for day, inputs in choice.build.items():
            content, before = _content(layout, *found.get(day, (0, None))), known.get(day.isoformat())
            if before and before.content == content and is_same_schema and day not in changed:
                known[day.isoformat()] = replace(before, inputs=inputs)
            else:
                known[day.isoformat()] = Day(inputs, content, new_token())
                changed.add(day)

        cleared = stored.scan.days & (changed | choice.remove)
        inserted = sum(found[day][0] for day in changed if day in found)
        rows = batch.data if changed >= found.keys() else batch.data.where(is_on(field.new, field.type, changed))
        gone = len(choice.remove)
        return ChangeSet(
            Counts(inserted=inserted, deleted=stored.count(cleared)),
            tuple(replace(part, days=frozenset(changed & found.keys())) for part in new_rows(stored, rows, inserted)),
            cleared_days=frozenset(cleared),
            remembers={"days": dict(sorted(known.items()))},
            notes=(f"{gone} day(s) that the logic no longer yields were removed",) if gone else (),
        )


def _content(layout: Layout, rows: int, digest: str | None) -> str:
    columns = sorted((field.name, field.type.simpleString()) for field in layout.written)
    return fingerprint(columns, rows, digest) if rows else "empty"
