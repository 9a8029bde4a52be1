"""The rows that another strategy or business key can keep."""

from collections.abc import Sequence
from dataclasses import replace

from pipetree_assets.commands.migrating.draft import LOSES, Draft
from pipetree_assets.config.model import Strategy
from pipetree_assets.config.rules import KEYED
from pipetree_assets.errors import BatchError
from pipetree_assets.merge.judging.refusals import Fault
from pipetree_assets.merge.rows.unknown_member import is_unknown_member, lacks_key
from pipetree_assets.merge.schema.layout import old
from pipetree_assets.merge.sql.windows import Window
from pipetree_assets.table.schema.conversion import NESTED


def leave_versions(draft: Draft) -> Draft:
    """When scd2 gives way to another strategy, each key's last version becomes its row."""
    if not draft.before.layout.validity or draft.after.target.table.strategy.keeps_versions:
        return draft
    keys = old(draft.before.layout.keys)
    last_first = Window(keys, ["_is_current desc", "_valid_to desc", "_is_deleted desc", "_inserted_at desc"])
    values = {"place": f"row_number() {last_first.over}", "_inserted_at": f"min(_inserted_at) {Window(keys).over}"}
    draft = draft.setting_by_key(keys, values)
    facts = "; facts that hold their surrogate keys will find no row" if draft.before.layout.surrogate_key else ""
    return _without(draft, "place > 1", f"earlier version(s){facts}").with_layout(validity=None)


def leave_deleted_rows(draft: Draft) -> Draft:
    was, table = draft.before.target.table, draft.after.target.table
    if was.strategy is table.strategy or (table.strategy in KEYED and table.merge.delete_mode != "hard"):
        return draft
    return _without(draft, "_is_deleted", "row(s) of deleted keys")


def change_key(draft: Draft) -> Draft:
    before, target, layout = draft.before, draft.after.target, draft.after.layout
    fields = draft.require("business_key", target.table.business_key)
    keys, was_keyed = old(fields), before.target.table.strategy in KEYED
    if nested := next((field.name for field in fields if isinstance(field.type, NESTED)), None):
        raise BatchError(f"business_key: `{nested}` is nested. Use columns of simple types.")
    is_live = "not _is_deleted" + " and _is_current" * bool(layout.validity)
    if target.has_unknown_member:
        fault = Fault(is_unknown_member(target, layout, keys), "have the unknown member's key", "Leave that option out")
        draft.judge(*fields).refuse(draft.frame.where(is_live), [fault])
    if target.table.strategy not in KEYED or (was_keyed and set(keys) == set(old(before.layout.keys))):
        return draft
    values = {
        "live_rows": f"sum(if({is_live}, 1, 0)) {Window(keys).over}",
        "place": f"row_number() {Window(keys, ['_is_deleted', '_updated_at desc']).over}",
    }
    draft, remedy = draft.setting_by_key(keys, values), "Correct them in a run with the old key, or choose another key"
    nulls = lacks_key(target, keys)
    faults = [Fault(f"not {nulls} and live_rows > 1", "share the new key", remedy), Fault(nulls, "lack it", remedy)]
    draft.judge(*fields).refuse(draft.frame.where(is_live), faults)
    if not layout.validity:
        return _without(draft, "place > 1", "row(s) of deleted keys, whose new key another row has")
    return _line_up_versions(draft, keys, nulls)


def _line_up_versions(draft: Draft, keys: Sequence[str], has_no_key: str) -> Draft:
    """Under the new key a version may have lost the one that followed it, or have met another."""
    order = Window(keys, ["_valid_from", "_valid_to asc nulls last"]).over
    draft = draft.setting_by_key(keys, {"next_start": f"lead(_valid_from) {order}"})
    overlaps = f"not {has_no_key} and next_start is not null and coalesce(next_start < _valid_to, true)"
    if count := draft.frame.where(overlaps).count():
        draft = draft.saying(f"{count} version(s) overlap another of their new key, so a join by time finds both")
    # A closed version that nothing follows would pass for its key's present state in a later migration.
    ends_key = f"not _is_current and not _is_deleted and ({has_no_key} or coalesce(next_start > _valid_to, true))"
    if count := draft.frame.where(ends_key).count():
        draft = draft.saying(f"{count} old version(s) have no next one under their new key, and are marked deleted")
    return draft.setting({"_is_deleted": f"_is_deleted or ({ends_key})"})


def warn_of_replacing(draft: Draft) -> Draft:
    was, table = draft.before.target.table, draft.after.target.table
    if table.strategy is Strategy.REPLACE and was.keeps_history and not table.keeps_history:
        return draft.saying(f"{LOSES}, in the next run, every row that the source or logic no longer gives")
    if table.strategy is Strategy.APPEND and was.strategy is not Strategy.APPEND:
        return draft.saying("the next run appends all that it is given, also the rows that the table has")
    return draft


def _without(draft: Draft, condition: str, what: str) -> Draft:
    if not (count := draft.frame.where(condition).count()):
        return draft
    return replace(draft, frame=draft.frame.where(f"not ({condition})")).saying(f"{LOSES} {count} {what}")
