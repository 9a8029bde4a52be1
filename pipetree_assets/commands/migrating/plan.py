"""The steps of a migration. Each takes a `Draft` and gives the next, with what it has to say."""

from collections.abc import Iterator
from dataclasses import replace

from pyspark.sql import DataFrame

from pipetree_assets import merge
from pipetree_assets.commands.adopting import plan_commit
from pipetree_assets.commands.alteration import Alteration, require_renamed
from pipetree_assets.commands.migrating.columns import change_columns, change_surrogate_key
from pipetree_assets.commands.migrating.days import change_days
from pipetree_assets.commands.migrating.draft import LOSES, Draft
from pipetree_assets.commands.migrating.events import keeps_events, take_over
from pipetree_assets.commands.migrating.keys import (
    change_key,
    leave_deleted_rows,
    leave_versions,
    warn_of_replacing,
)
from pipetree_assets.commands.migrating.validity import change_validity
from pipetree_assets.config.model import Merge, Strategy, Table
from pipetree_assets.errors import BatchError, SchemaError, WarehouseError
from pipetree_assets.merge.rows.unknown_member import is_stored_member
from pipetree_assets.merge.schema.layout import stored_layout
from pipetree_assets.merge.sql.frames import has_rows
from pipetree_assets.merge.sql.work_columns import AUDIT
from pipetree_assets.merge.strategies.base import History
from pipetree_assets.pipeline.discarding import Discarded
from pipetree_assets.pipeline.run import Run
from pipetree_assets.results import Findings, row_figures
from pipetree_assets.table.published.keeping import Keepers
from pipetree_assets.table.scan import Scan
from pipetree_assets.table.schema.declared_columns import pending_drops, pending_types
from pipetree_assets.table.snapshot import Snapshot
from pipetree_assets.table.state.identity import changed_options, identity_of


def plan_migrations(run: Run, selected: list[str]) -> list[Alteration]:
    steps, refusals = [], []
    for fqn in sorted(selected, key=run.graph.depth.__getitem__):
        try:
            steps.append(_plan(run, run.graph.pipeline.tables[fqn]))
        except (BatchError, SchemaError, WarehouseError) as error:
            refusals.append(str(error) if fqn in str(error) else f"{fqn}: {error}")
    if refusals:
        raise WarehouseError(" ".join([*refusals, "No table was touched."]))
    return [step for step in steps if step]


def _plan(run: Run, table: Table) -> Alteration | None:
    """Gives None for a table that is as declared, or has never been built."""
    require_renamed(run, table)
    stored = run.platform.warehouse.open(table)
    renames = stored.columns.renames if stored.state.is_built else {}
    options = changed_options(table, stored.state)
    if not (options or renames or pending_types(table, stored) or pending_drops(table, stored)):
        return None
    stored.require_writable()
    Scan.of(stored).require_intact(stored.state.event_files)

    draft = _as_stored(run, table, stored).saying(*(f"{name}: {was} -> {now}" for name, (was, now) in options.items()))
    draft = change_columns(draft.saying(*(f"renames `{was}` to `{now}`" for was, now in renames.items())))
    draft.require("merge.sequence_by", table.merge.sequence_by if table.merge.history == "sequence" else [])
    draft = warn_of_replacing(change_key(leave_deleted_rows(leave_versions(draft))))
    if options.keys() & {"strategy", "history", "first_version"} or (
        table.merge.history == "sequence" and not keeps_events(draft)
    ):
        draft = change_validity(draft)
    draft, days, built_days = change_days(draft)
    draft, mark = change_surrogate_key(draft)
    history = History(
        draft.frame.select(*draft.after.layout.slots), draft.frame.count(), mark, _member_audit(draft.before)
    )
    draft, change = take_over(draft, history)

    state, names = draft.after.target.state, draft.after.layout.schema.names
    unfilled = [name for name in state.unfilled if name in names]
    remembers = {"identity": identity_of(table), "days": built_days, "content": None, "unfilled": unfilled}
    inserts = tuple(replace(rows, days=days) for rows in change.inserts)
    commit = plan_commit(run, draft.after, history, replace(change, inserts=inserts), remembers)
    before, kept = Discarded.of(stored).rows, change.counts.updated
    figures = row_figures(change.counts.inserted, kept, max(before - kept, 0))
    stays = _what_stays(run, stored) if any(line.startswith(LOSES) for line in draft.plan) else ()
    plan = [*draft.plan, *stays, f"{before} -> {change.counts.total} row(s)"]
    findings = Findings(tuple(f"migrate: {line}" for line in draft.plan), figures=figures)
    return Alteration(table, stored, plan, commit, findings)


def _what_stays(run: Run, stored: Snapshot) -> Iterator[str]:
    """A column may be dropped for privacy, so the plan says where it can still be read."""
    keepers = Keepers.of(run.platform.warehouse)
    yield "what it loses stays in earlier commits until `maintain` clears them"
    if pins := keepers.pins_of(stored):
        yield f"what it loses STAYS in these pins until they are removed: {pins}"
    if cause := keepers.present.cause_for(stored.id):
        yield f"what it loses STAYS with readers and targets while the table is held back, as {cause}"


def _as_stored(run: Run, table: Table, stored: Snapshot) -> Draft:
    work = run.platform.workspace()
    target = merge.Target.of(table, stored, run.execution_id, init=False)
    identity = target.state.identity
    options = {name: identity[name] for name in identity.keys() & Merge.model_fields.keys()}
    built = table.model_copy(
        update={
            **{name: identity[name] for name in ("business_key", "surrogate_key", "partition_by")},
            "strategy": Strategy(identity["strategy"]),
            "merge": table.merge.model_copy(update=options),
            "unknown_member": target.state.has_unknown_member,
        }
    )
    was, notes = merge.with_late_versions(work, replace(target, table=built))
    target = replace(was, table=table)
    before = merge.StoredRows(work, was, stored_layout(was))
    rows = before.rows().where(f"not {is_stored_member(before)}")
    return Draft(before, merge.StoredRows(work, target, stored_layout(target)), rows).saying(*notes)


def _member_audit(stored: merge.StoredRows) -> DataFrame | None:
    """The unknown member keeps only its audit values, since its key follows the key's types."""
    if not stored.target.has_unknown_member:
        return None
    member = stored.rows().where(is_stored_member(stored)).select(*AUDIT).limit(1)
    return member if has_rows(member) else None
