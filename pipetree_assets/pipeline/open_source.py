"""Opens a table's source, and tells its reader what the table remembers."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa

from pipetree_assets.config.model import AUDIT_COLUMNS, Source, Table
from pipetree_assets.errors import WarehouseError
from pipetree_assets.pipeline.attempt import Attempt
from pipetree_assets.pipeline.run import Run
from pipetree_assets.sources.base import LastAppend, Reader, ReadRequest, SharedRun
from pipetree_assets.sources.registry import reader_for
from pipetree_assets.storage import Location
from pipetree_assets.table import clock
from pipetree_assets.table.snapshot import Snapshot
from pipetree_assets.table.state.model import State

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def open_source(attempt: Attempt, *, is_second_read: bool) -> Reader | None:
    run, table = attempt.run, attempt.table
    if table.source is None:
        return None

    def read_delta(location: Location, version: int) -> "DataFrame | None":
        engine = run.platform.engine
        return engine.read_delta(engine.session, location, version) if engine.reaches(location) else None

    staging = attempt.staging / ("whole_source" if is_second_read else "source")
    request = remembering(run, table, table.source, attempt.stored, staging)
    is_deferred = run.production is not None
    other_requests = partial(log_requests, run, request.system.name, run.selected - {table.fqn})
    request = replace(
        request,
        full=is_second_read or request.full,
        note=attempt.report.note,
        read_delta=read_delta,
        last_append=lambda: _last_append(attempt, request.system.name),
        run=SharedRun(run.token, run.dry_run or is_deferred, is_deferred, other_requests),
    )
    return reader_for(request)


def remembering(run: Run, table: Table, source: Source, stored: Snapshot, staging: Location) -> ReadRequest:
    """Gives a request with all that the stored table has to tell its reader."""
    state = State() if run.init else stored.state
    names = stored.stored_fields.names if state.is_built else []
    added_by_us = {*AUDIT_COLUMNS, (table.surrogate_key or "").lower()}

    def source_name(column: str) -> str:
        return state.source_names.get(column, column)

    filled = (field for field in _filled_columns(table, stored, state) if field.name not in AUDIT_COLUMNS)
    return replace(
        run.read_request(table, source, run.graph.pipeline.systems[source.system], staging),
        init=run.init,
        full=run.options.run_mode == "full",
        stored_types=table.by_either_name({source_name(field.name): field.type for field in filled}),
        memory=state.source,
        has_erased_keys=lambda: bool(stored.erasures.hashes),
        stored_names=[source_name(name) for name in names if name.lower() not in added_by_us],
    )


def log_requests(run: Run, system: str, among: Collection[str]) -> list[ReadRequest]:
    """Gives a request for each of these tables that captures the system's log."""
    requests = []
    for fqn, table in run.graph.pipeline.tables.items():
        if fqn in among and table.source and table.captures_log and table.source.system == system:
            # A table that can't be opened says so in its own step.
            with suppress(WarehouseError):
                stored, staging = run.open(fqn, starting_over=run.init), run.platform.warehouse.staging_folder(fqn)
                requests.append(remembering(run, table, table.source, stored, staging))
    return requests


def _filled_columns(table: Table, stored: Snapshot, state: State) -> Sequence[pa.Field]:
    if not state.is_built:
        return []
    # A computed partition column says nothing about the source's column of that name.
    unknown = {*state.unfilled, stored.partition_by if table.partition_expr else None}
    return [field for field in stored.stored_fields if field.name not in unknown]


def _last_append(attempt: Attempt, system: str) -> LastAppend | None:
    """This goes by the statistics of the audit columns, which compaction and rollback keep true."""
    stored, state = attempt.stored, attempt.state
    if not (state.is_built and (dated := max(stored.maxima("_inserted_at"), default=0))):
        return None
    started = max(stored.maxima("_execution_id"), default=0) or dated
    is_only_imported = state.imported and not state.inputs.source
    is_of_system = system in stored.maxima("_source_system") and not is_only_imported
    began, ended = (clock.from_stamp(stamp).timestamp() for stamp in (started, dated))
    return LastAppend(state.inputs.source, began, ended, is_of_system)
