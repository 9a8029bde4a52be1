"""The first stage: which part of a table this run must work out. It lists and compares, and starts no engine."""

from pipetree_assets.errors import WarehouseError, did_you_mean, migrating, start_over
from pipetree_assets.pipeline.appending import is_appended
from pipetree_assets.pipeline.attempt import Attempt
from pipetree_assets.pipeline.day_inputs import UpstreamDays
from pipetree_assets.pipeline.extracts import extracts_to_load
from pipetree_assets.pipeline.scope import Days, Nothing, Whole
from pipetree_assets.pipeline.upstream import Upstream
from pipetree_assets.results import SKIPPED, Findings
from pipetree_assets.table import clock
from pipetree_assets.table.schema.declared_columns import pending_drops, pending_types
from pipetree_assets.table.state.identity import require_same_identity


def survey(attempt: Attempt, upstream: Upstream) -> Nothing | Whole | Days:
    run, report = attempt.run, attempt.report
    _require_writable(attempt)
    _note_oddities(attempt)
    # An earlier attempt may have committed, and then failed to learn of it.
    if attempt.number > 1 and (version := attempt.stored.version_by(run.token)) is not None:
        report.note("an earlier attempt had committed; its rows are not in these counts")
        report.set(version_before=version - 1 if version else None, version_after=version)
        return Nothing()
    if attempt.is_skipped:
        report.note(f"{attempt.table.strategy} tables do not run in mode {run.options.run_mode}")
        report.set(status=SKIPPED)
        return Nothing()
    if isinstance(scope := _compare(attempt, upstream), Nothing):
        report.set(up_to_date=not run.options.is_partial)
    return scope


def _compare(attempt: Attempt, upstream: Upstream) -> Nothing | Whole | Days:
    table, listing = attempt.table, upstream.listing
    nothing = Nothing(listing.fingerprint)
    if listing.nothing_new:
        return nothing
    if not table.strategy.is_idempotent:
        return nothing if is_appended(attempt, upstream) else Whole()
    if days := UpstreamDays.of(upstream):
        choice = days.choose()
    elif _is_up_to_date(attempt, upstream) and (listing.days or not table.merge.is_dated):
        return nothing
    elif table.merge.is_dated:
        choice = extracts_to_load(attempt, listing.days or {})
    else:
        return Whole()
    # Logic can make an empty table with the right columns; a source without files can't.
    if choice.build or choice.remove or not (attempt.state.is_built or table.source):
        return Days(choice)
    return Nothing(listing.fingerprint, choice.renewed)


def _is_up_to_date(attempt: Attempt, upstream: Upstream) -> bool:
    if not (attempt.run.options.detects_changes and upstream.inputs.is_conclusive):
        return False
    return not upstream.causes_since(upstream.committed) or not upstream.causes_since(upstream.latest)


def _require_writable(attempt: Attempt) -> None:
    table, stored, report = attempt.table, attempt.stored, attempt.report
    if stored.exists:
        report.set(version_before=stored.version, version_after=stored.version)
    stored.require_writable()
    if not attempt.state.is_built:
        return
    if stored.stateless_restore and table.keeps_history:
        raise WarehouseError(
            f"Another program has restored {table.fqn} to a version whose state is gone, so it is not known what the "
            f"table has taken in. Restore it to version {stored.stateless_restore - 1}. {start_over(table.fqn)}"
        )
    renames = stored.columns.renames
    require_same_identity(table, attempt.state)
    report.add(Findings(effects=tuple(f"the column `{old}` is now `{new}`" for old, new in renames.items())))
    for name, (kind, wanted) in pending_types(table, stored).items() if table.keeps_history else ():
        raise WarehouseError(
            f"Column `{name}` of {table.fqn} is stored as {kind}, and its file now says {wanted}. "
            f"Change it back, or {migrating(table.fqn)}."
        )
    if table.keeps_history and (dropped := pending_drops(table, stored)):
        report.note(f"the table still holds the dropped `{'`, `'.join(dropped)}`; {migrating(table.fqn)}")


def _note_oddities(attempt: Attempt) -> None:
    state, version, report = attempt.state, attempt.stored.outside_write, attempt.report
    names = list(attempt.stored.columns.names)
    known = {name.lower() for name in [*names, *attempt.table.columns]}
    for name in (name for name in attempt.table.cluster_by if state.is_built and name.lower() not in known):
        report.note(f"cluster_by: the table has no column `{name}` so far.{did_you_mean(name, names)}")
    if state.now and clock.is_ahead(state.now):
        report.note(
            f"the table has rows dated {clock.from_stamp(state.now):%Y-%m-%d %H:%M} UTC, ahead of the clock, "
            "and new rows are dated after them; set the clock, or roll back the run whose clock was wrong"
        )
    if version is None:
        return
    report.note(f"another program changed this table (version {version})")
    if state.event_files and not attempt.stored.restored_states:
        report.note("the table's remembered events are as they were, so a key's next event undoes that change to it")
