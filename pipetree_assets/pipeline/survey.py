"""The first stage: which part of a table this run must work out. It lists and compares, and starts no engine."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import TYPE_CHECKING

import pyarrow as pa

from pipetree_assets.config.model import AUDIT_COLUMNS
from pipetree_assets.errors import WarehouseError, did_you_mean, migrating, start_over
from pipetree_assets.graph.slicing.cuts import Slicing
from pipetree_assets.logic.table_view import TableView
from pipetree_assets.partitions.choice import DayChoice, choose_days
from pipetree_assets.pipeline.appending import is_appended, last_append, logic_delivery
from pipetree_assets.pipeline.attempt import Attempt
from pipetree_assets.pipeline.day_fingerprints import UpstreamDays
from pipetree_assets.pipeline.extracts import extracts_to_load
from pipetree_assets.pipeline.fingerprints import Inputs
from pipetree_assets.results import SKIPPED, Findings, Report
from pipetree_assets.sources.base import Reader, ReadRequest, Survey
from pipetree_assets.sources.registry import reader_for
from pipetree_assets.storage import Location
from pipetree_assets.table import clock
from pipetree_assets.table.declared_columns import pending_drops, pending_types
from pipetree_assets.table.identity import require_same_identity

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from pipetree_assets.merge.batch.slices import Slices


@dataclass(frozen=True)
class Nothing:
    """The table is left as it is."""

    findings: Findings
    listing: str | None = None
    # See `DayChoice.renewed`.
    renewed_days: Mapping[date, str] = field(default_factory=dict)


@dataclass(frozen=True)
class OpenSource:
    # It keeps the listing that it surveyed, so that it reads those very files.
    reader: Reader
    # Where the reader leaves its notes.
    report: Report


@dataclass(frozen=True)
class Scope:
    """The whole table, some of its days, or some of its slices."""

    inputs: Inputs
    # None for a table with logic.
    source: OpenSource | None
    # None for the whole table, and where only the batch can tell which days there are.
    days: DayChoice | None
    findings: Findings
    # See `State.listing`.
    listing: str | None
    # From `with_slicing`: how the logic can be computed in slices, and whether this run is to try that.
    slicing: Slicing = field(default_factory=Slicing)
    is_sliced: bool = False
    # From `narrow`: those slices, and the parents of which the logic sees only some rows.
    slices: "Slices | None" = None
    views: Mapping[str, TableView] = field(default_factory=dict)


def survey(attempt: Attempt) -> Scope | Nothing:
    run, table, stored = attempt.run, attempt.table, attempt.stored
    with Report() as report:
        report.add(attempt.findings)
        _require_writable(attempt, report)
        _note_oddities(attempt, report)
        # An earlier attempt may have committed, and then failed to learn of it.
        if attempt.number > 1 and (version := stored.log.version_by(run.token)) is not None:
            report.note("an earlier attempt had committed; its rows are not in these counts")
            report.set(version_before=version - 1 if version else None, version_after=version)
            return Nothing(report.findings)
        if run.options.is_partial and not table.strategy.is_idempotent:
            report.note(f"{table.strategy} tables do not run in mode {run.options.run_mode}")
            report.set(status=SKIPPED)
            return Nothing(report.findings)
        parents = {fqn: attempt.parents[fqn] for fqn in run.graph.reads[table.fqn]}
        source = _open_source(attempt, report)
        listing = source.reader.survey() if source else Survey()
        inputs = Inputs(run.graph, table, parents, listing, run.platform.settings.engine)
        is_proven = run.options.detects_changes and inputs.are_in(stored)
        upstream = inputs.of_upstream_days() if table.partition_by and not is_proven else None
        days = None if upstream is None else days_to_build(attempt, upstream, report)
        if table.merge.is_dated and not (is_proven and listing.days):
            days = extracts_to_load(attempt, listing.days or {}, report)
        # Logic can make an empty table with the right columns; a source without files can't.
        has_no_days = days and not (days.build or days.remove) and (attempt.state.is_built or source)
        delivery = listing.fingerprint if source else logic_delivery(attempt)
        is_taken = is_appended(attempt, inputs, delivery, report)
        if listing.nothing_new or is_proven or has_no_days or is_taken:
            report.set(up_to_date=not run.options.is_partial)
            return Nothing(report.findings, delivery, days.renewed if days else {})
        return Scope(inputs, source, days, report.findings, delivery)


def days_to_build(attempt: Attempt, upstream: UpstreamDays, report: Report) -> DayChoice:
    run, stored = attempt.run, attempt.stored
    built = {date.fromisoformat(day): known.inputs for day, known in attempt.state.days.items()}
    if stored.outside_write is not None and not run.init:
        built = dict.fromkeys(filter(None, (file.day for file in stored.log.files))) | built
    review = upstream.review(built)
    choice = choose_days(upstream.fingerprints, review.built, run.options, days_expire=attempt.table.source is not None)
    if run.options.is_partial and not choice.build:
        report.note("there is no upstream day among those asked for")
    if kept := sorted({*review.protected} - choice.build.keys()):
        report.note(
            f"{len(kept)} day(s) from {kept[0]} to {kept[-1]} stay as another engine or release computed them, so that "
            "no day that ignore_changes protects is restated; --run-mode full or range computes them again"
        )
    return replace(choice, renewed=review.renewed)


def _require_writable(attempt: Attempt, report: Report) -> None:
    log = attempt.stored.log
    if log.delta:
        report.set(version_before=log.version, version_after=log.version)
    log.require_writable()
    table, stored = attempt.table, attempt.stored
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


def _note_oddities(attempt: Attempt, report: Report) -> None:
    state, version = attempt.state, attempt.stored.outside_write
    names = [field["name"] for field in attempt.stored.log.schema["fields"]]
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


def with_whole_source(attempt: Attempt, scope: Scope) -> Scope:
    """The same scope, whose source is read from its start whatever the watermark says."""
    return replace(scope, source=_open_source(attempt, Report(), is_second_read=True))


def _open_source(attempt: Attempt, report: Report, *, is_second_read: bool = False) -> OpenSource | None:
    run, table = attempt.run, attempt.table
    if table.source is None:
        return None
    names = [field["name"] for field in attempt.stored.log.schema["fields"]] if attempt.state.is_built else []
    added_by_us = {*AUDIT_COLUMNS, (table.surrogate_key or "").lower()}

    def source_name(column: str) -> str:
        return attempt.state.source_names.get(column, column)

    filled = (field for field in _filled_columns(attempt) if field.name not in AUDIT_COLUMNS)
    types = table.by_either_name({source_name(field.name): field.type for field in filled})

    def read_delta(location: Location, version: int) -> "DataFrame | None":
        engine = run.platform.engine
        return engine.read_delta(engine.session, location, version) if engine.reaches(location) else None

    system = run.graph.pipeline.systems[table.source.system]
    request = ReadRequest(
        table=table,
        source=table.source,
        system=system,
        base_dir=run.graph.pipeline.base_dir,
        init=run.init,
        full=is_second_read or run.options.run_mode == "full",
        stored_types=types,
        memory=attempt.state.source,
        staging=attempt.staging / ("whole_source" if is_second_read else "source"),
        locate=lambda where: run.locate(where, system.folder),
        resolve=run.secrets.resolve,
        credential=run.secrets.credential,
        engine=run.platform.settings.engine,
        spark=lambda: run.platform.engine.session,
        note=report.note,
        pause=run.pause,
        read_delta=read_delta,
        has_erased_keys=lambda: bool(attempt.stored.erasures.hashes),
        last_append=lambda: last_append(attempt, system.name),
        stored_names=[source_name(name) for name in names if name.lower() not in added_by_us],
    )
    return OpenSource(reader_for(request), report)


def _filled_columns(attempt: Attempt) -> Sequence["pa.Field"]:
    log = attempt.stored.log
    if log.delta is None or not attempt.state.is_built:
        return []
    # A computed partition column says nothing about the source's column of that name.
    unknown = {*attempt.state.unfilled, log.partition_by if attempt.table.partition_expr else None}
    return [field for field in pa.schema(log.delta.schema().to_arrow()) if field.name not in unknown]
