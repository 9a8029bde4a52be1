"""The snapshot guard: refuses a snapshot that looks cut short."""

from collections.abc import Sequence

from pipetree_assets.config.model import Table
from pipetree_assets.errors import SnapshotGuardError
from pipetree_assets.merge.change_set import ChangeSet, JudgedDay, MissingKeys
from pipetree_assets.merge.judging.examples import lowest_values
from pipetree_assets.merge.preparing.prepare import Prepared
from pipetree_assets.merge.rows.unknown_member import active_rows
from pipetree_assets.merge.schema.layout import Layout
from pipetree_assets.merge.stored_rows import StoredRows
from pipetree_assets.results import SNAPSHOT_GUARD, Findings, Verdict

_NONE_MISSING = Findings(verdicts=(Verdict(SNAPSHOT_GUARD, True, "no active key is missing"),))


def guard_snapshot(stored: StoredRows, batch: Prepared, change: ChangeSet, *, is_accepted: bool) -> Findings:
    """Raises `SnapshotGuardError`, unless the run has `--accept-deletes` for the table, and so `is_accepted`."""
    table = stored.target.table
    if not table.is_guarded and batch.source_keys is None:
        return Findings()
    limit = 1 if is_accepted else table.merge.snapshot_max_missing_ratio
    may_be_empty = is_accepted or table.merge.snapshot_allow_empty
    if isinstance(change.missing, tuple):
        return _judge_days(stored.layout, change.missing, limit, may_be_empty)
    is_source = table.compares_keys or table.captures_log
    what = "source" if is_source else "snapshot"
    rows = batch.rows + batch.erased_rows + batch.rows_elsewhere if batch.source_keys is None else batch.source_keys
    if not (rows or may_be_empty or table.captures_log):
        active = _active_keys(stored)
        # A database that answers has not been cut short, as a first extract may have been.
        if active or not (table.compares_keys or stored.target.state.is_built):
            raise _refusal(
                f"The {what} has 0 rows, and the table has {active} active key(s). If that is right, "
                f"{_accepting(table)}. If it may always be empty, set merge.snapshot_allow_empty to true",
            )
    if change.missing is None:
        return _NONE_MISSING
    missing, active = change.missing.count, _active_keys(stored)
    message = f"{missing} of {active} active key(s) are not in the {what} ({missing / active:.1%})"
    message += "; accepted for this run" if is_accepted else f"; the limit is {limit:g}"
    if missing / active > limit:
        raise _refusal(
            f"{message}. Missing: {_lowest(stored.layout, change.missing)}. If they are really gone, "
            f"{_accepting(table)}. If that is usual here, raise merge.snapshot_max_missing_ratio"
        )
    deleted = f"{missing} key(s) not in the source were deleted"
    return Findings(
        verdicts=(Verdict(SNAPSHOT_GUARD, True, message),),
        figures={"snapshot_deleted": missing},
        effects=(deleted if is_source else f"snapshot: {deleted}",),
    )


def _accepting(table: Table) -> str:
    return f"run once with `--accept-deletes {table.fqn}`"


def _judge_days(layout: Layout, days: Sequence[JudgedDay], limit: float, may_be_empty: bool) -> Findings:
    shares = []
    for judged in days:
        if judged.rows == 0 and not may_be_empty:
            raise _refusal(
                f"The extract of {judged.day} has 0 rows. Deliver it again, or list the day in merge.skip_days. "
                f"If it is right, {_accepting(layout.table)}, or set merge.snapshot_allow_empty to true"
            )
        if judged.missing is None:
            continue
        share = judged.missing.count / judged.keys_before
        message = (
            f"{judged.missing.count} of the {judged.keys_before} key(s) of {judged.day_before or 'the table'} are not "
            f"in the extract of {judged.day} ({share:.1%}); the limit is {limit:g}"
        )
        if share > limit:
            raise _refusal(
                f"{message}. Missing: {_lowest(layout, judged.missing)}. Deliver the wrong extract again, or list its "
                f"day in merge.skip_days. If the keys are really gone, {_accepting(layout.table)}, or raise "
                "merge.snapshot_max_missing_ratio"
            )
        shares.append((share, message))
    if not shares:
        return _NONE_MISSING
    missing = sum(judged.missing.count for judged in days if judged.missing)
    return Findings(
        verdicts=(Verdict(SNAPSHOT_GUARD, True, max(shares)[1]),),
        figures={"snapshot_deleted": missing},
        effects=(f"snapshot: {missing} key(s) were deleted by {len(shares)} extract(s) that lack them",),
    )


def _active_keys(stored: StoredRows) -> int:
    return 0 if stored.is_empty else active_rows(stored).count()


def _lowest(layout: Layout, missing: MissingKeys) -> str:
    keys = lowest_values(layout.table, missing.keys, {key.name: key.new for key in layout.keys})
    return ", ".join(key[0] if len(key) == 1 else f"({', '.join(key)})" for key in keys)


def _refusal(reason: str) -> SnapshotGuardError:
    findings = Findings(verdicts=(Verdict(SNAPSHOT_GUARD, False, reason),))
    return findings.attach(SnapshotGuardError(f"{reason}. Nothing was written."))
