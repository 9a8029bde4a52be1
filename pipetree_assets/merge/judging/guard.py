"""The snapshot guard: refuses a snapshot that looks cut short."""

from collections.abc import Sequence

from pyspark.sql.types import StringType

from pipetree_assets.config.model import Table
from pipetree_assets.errors import SnapshotGuardError
from pipetree_assets.merge.change_set import ChangeSet, JudgedDay, MissingKeys
from pipetree_assets.merge.preparing.prepare import Prepared
from pipetree_assets.merge.rows.unknown_member import is_unknown_member
from pipetree_assets.merge.schema.layout import Layout, old
from pipetree_assets.merge.sql.frames import show
from pipetree_assets.merge.stored_rows import StoredRows
from pipetree_assets.results import SNAPSHOT_GUARD, Findings, Verdict
from pipetree_assets.table.conversion import convert

_SHOWN_KEYS = 5


def guard_snapshot(stored: StoredRows, batch: Prepared, change: ChangeSet, *, is_accepted: bool) -> Findings:
    """`is_accepted` is `--accept-deletes`."""
    table = stored.target.table
    if not table.is_guarded and batch.source_keys is None:
        return Findings()
    limit = 1 if is_accepted else table.merge.snapshot_max_missing_ratio
    may_be_empty = is_accepted or table.merge.snapshot_allow_empty
    if stored.target.needs.dated:
        return _judge_days(stored.layout, change.judged_days, limit, may_be_empty)
    what = "source" if table.compares_keys else "snapshot"
    rows = batch.rows + batch.erased_rows + batch.rows_elsewhere if batch.source_keys is None else batch.source_keys
    if not (rows or may_be_empty):
        active = _active_keys(stored)
        # A database that answers has not been cut short, as a first extract may have been.
        if active or not (table.compares_keys or stored.target.state.is_built):
            raise _refusal(
                f"The {what} has 0 rows, and the table has {active} active key(s). If that is right, "
                f"{_accepting(table)}. If it may always be empty, set merge.snapshot_allow_empty to true",
            )
    if change.missing is None:
        return Findings(verdicts=(Verdict(SNAPSHOT_GUARD, True, "no active key is missing"),))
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
        effects=(deleted if table.compares_keys else f"snapshot: {deleted}",),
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
        return Findings(verdicts=(Verdict(SNAPSHOT_GUARD, True, "no active key is missing"),))
    missing = sum(judged.missing.count for judged in days if judged.missing)
    return Findings(
        verdicts=(Verdict(SNAPSHOT_GUARD, True, max(shares)[1]),),
        figures={"snapshot_deleted": missing},
        effects=(f"snapshot: {missing} key(s) were deleted by {len(shares)} extract(s) that lack them",),
    )


def _active_keys(stored: StoredRows) -> int:
    target, layout = stored.target, stored.layout
    is_active = f"not _is_deleted and not {is_unknown_member(target, layout, old(layout.keys))}"
    return 0 if stored.is_empty else stored.rows(only_current=target.needs.versions).where(is_active).count()


def _lowest(layout: Layout, missing: MissingKeys) -> str:
    lowest = missing.keys.orderBy(*missing.keys.columns).limit(_SHOWN_KEYS)
    # Python would show a timestamp in the machine's zone.
    as_text = (f"{convert(key.name, key.dataType, StringType())} as {key.name}" for key in lowest.schema.fields)
    are_pii = [layout.table.is_pii(key.name) for key in layout.keys]
    found = [
        ", ".join(show(value, is_pii=is_pii) for value, is_pii in zip(key, are_pii, strict=True))
        for key in lowest.selectExpr(*as_text).collect()
    ]
    return ", ".join(key if len(are_pii) == 1 else f"({key})" for key in found)


def _refusal(reason: str) -> SnapshotGuardError:
    findings = Findings(verdicts=(Verdict(SNAPSHOT_GUARD, False, reason),))
    return findings.attach(SnapshotGuardError(f"{reason}. Nothing was written."))
