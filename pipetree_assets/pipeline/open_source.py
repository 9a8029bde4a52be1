"""Opens a table's source, and tells its reader what the table remembers."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import pyarrow as pa

from pipetree_assets.config.model import AUDIT_COLUMNS
from pipetree_assets.pipeline.attempt import Attempt
from pipetree_assets.sources.base import LastAppend, Reader
from pipetree_assets.sources.registry import reader_for
from pipetree_assets.storage import Location
from pipetree_assets.table import clock

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def open_source(attempt: Attempt, *, is_second_read: bool) -> Reader | None:
    run, table = attempt.run, attempt.table
    if table.source is None:
        return None
    names = attempt.stored.stored_fields.names if attempt.state.is_built else []
    added_by_us = {*AUDIT_COLUMNS, (table.surrogate_key or "").lower()}

    def source_name(column: str) -> str:
        return attempt.state.source_names.get(column, column)

    filled = (field for field in _filled_columns(attempt) if field.name not in AUDIT_COLUMNS)
    types = table.by_either_name({source_name(field.name): field.type for field in filled})

    def read_delta(location: Location, version: int) -> "DataFrame | None":
        engine = run.platform.engine
        return engine.read_delta(engine.session, location, version) if engine.reaches(location) else None

    system = run.graph.pipeline.systems[table.source.system]
    staging = attempt.staging / ("whole_source" if is_second_read else "source")
    request = replace(
        run.read_request(table, table.source, system, staging),
        init=run.init,
        full=is_second_read or run.options.run_mode == "full",
        stored_types=types,
        memory=attempt.state.source,
        note=attempt.report.note,
        read_delta=read_delta,
        has_erased_keys=lambda: bool(attempt.stored.erasures.hashes),
        last_append=lambda: _last_append(attempt, system.name),
        stored_names=[source_name(name) for name in names if name.lower() not in added_by_us],
    )
    return reader_for(request)


def _filled_columns(attempt: Attempt) -> Sequence[pa.Field]:
    if not attempt.state.is_built:
        return []
    # A computed partition column says nothing about the source's column of that name.
    unknown = {*attempt.state.unfilled, attempt.stored.partition_by if attempt.table.partition_expr else None}
    return [field for field in attempt.stored.stored_fields if field.name not in unknown]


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
