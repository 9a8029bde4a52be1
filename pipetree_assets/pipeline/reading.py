"""The stages that bring rows in: the batch from a source or logic, cut to the scope."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from pipetree_assets.engine.pyspark_private import from_arrow_schema
from pipetree_assets.errors import BatchError
from pipetree_assets.logic.computed_by import ComputedBy
from pipetree_assets.merge.batch.days import cut_to_days, days_in
from pipetree_assets.merge.batch.intake import Batch, take_batch
from pipetree_assets.merge.batch.log_changes import take_changes
from pipetree_assets.merge.judging.checks import Referenced
from pipetree_assets.merge.preparing.other_slices import cut_to_slices
from pipetree_assets.merge.schema.types import storable
from pipetree_assets.merge.target import Target
from pipetree_assets.partitions.choice import DayChoice
from pipetree_assets.partitions.days import with_lookback
from pipetree_assets.pipeline.attempt import Attempt
from pipetree_assets.pipeline.day_inputs import UpstreamDays
from pipetree_assets.pipeline.extract_batches import batch_of_extracts
from pipetree_assets.pipeline.logic_batch import compute_batch
from pipetree_assets.pipeline.scope import Days, Keys, Whole
from pipetree_assets.pipeline.upstream import Upstream
from pipetree_assets.results import Findings
from pipetree_assets.sources.base import ParquetFiles
from pipetree_assets.table.erasing.key_columns import is_erased_watermark
from pipetree_assets.table.scan import Scan
from pipetree_assets.table.workspace import Workspace


@dataclass(frozen=True)
class Delivery:
    """A batch, and what its source says about it. `sources.base.Extract` explains `memory` and the next three."""

    batch: Batch
    memory: Mapping[str, Any] = field(default_factory=dict)
    verify: Callable[[], None] = lambda: None
    is_once_only: bool = False
    keys: DataFrame | None = None
    # The engine that computed a table's logic; None for a source.
    computed_by: ComputedBy | None = None
    release: Callable[[], None] = lambda: None

    @property
    def findings(self) -> Findings:
        return self.batch.findings + Findings(self.batch.notes_on_erased_rows)


def read(attempt: Attempt, upstream: Upstream, target: Target, scope: Whole | Days | Keys) -> Delivery:
    if upstream.reader is None:
        with _naming_slips(attempt.run.graph.logic[attempt.table.fqn].slips):
            batch, computer = compute_batch(attempt, upstream, target, scope)
        return Delivery(batch, computed_by=computer)
    work, days = attempt.work, scope.choice if isinstance(scope, Days) else None
    given = scope.extract if isinstance(scope, Keys) else None
    extract = given or upstream.reader.read(list(days.build) if days else None)
    attempt.run.stop_if_cancelled()
    if not isinstance(extract.data, ParquetFiles):
        batch = take_batch(work, target, extract.data, extract.data.schema, is_pinned=False)
    elif extract.changes:
        quarantine = _quarantined(attempt) if extract.changes.unchanged else None
        batch = take_changes(work, target, *source_frame(work, extract.data), extract.changes, quarantine)
    elif target.table.merge.is_dated and days:
        batch = batch_of_extracts(work, target, extract.data, extract.days, days)
    else:
        batch = take_batch(work, target, *source_frame(work, extract.data), is_pinned=True)
    memory = extract.memory
    if batch.erased_rows and is_erased_watermark(attempt.stored, memory):
        # A lower watermark only makes the next run read some rows again.
        memory = attempt.state.source
    keys = source_frame(work, extract.keys)[0] if isinstance(extract.keys, ParquetFiles) else extract.keys
    release = partial(extract.release, bool(batch.erased_rows or batch.reached_keys))
    return Delivery(batch, memory, extract.verify, extract.is_once_only, keys, release=release)


def _quarantined(attempt: Attempt) -> Scan | None:
    """The check that dropped the rows may no longer be declared."""
    if not attempt.state.is_built:
        return None
    stored = attempt.run.platform.warehouse.open_quarantine(attempt.stored)
    return Scan.of(stored) if stored.state.is_built else None


def cut_to_scope(attempt: Attempt, upstream: Upstream, scope: Whole | Days | Keys, delivery: Delivery) -> Batch:
    """Leaves only the rows of the slices or days to build. Where only the batch can tell the days, settles them."""
    table, batch = attempt.table, delivery.batch
    if (column := table.partition_by) is None:
        return cut_to_slices(batch, scope.slices) if isinstance(scope, Keys) else batch
    found = days_in(batch, column, with_content=not isinstance(scope, Days), is_pii=table.is_pii(column))
    if not isinstance(scope, Days):
        choice = _days_of_batch(attempt, UpstreamDays(upstream, found, is_of_batch=True), delivery.is_once_only)
    elif outside := sorted(found.keys() - with_lookback((choice := scope.choice).build, table.lookback_days)):
        raise BatchError(
            f"The batch has rows for {outside[0]}, which is not among the days being built. A day's rows must come "
            f"from that day of its inputs: keep `{batch.column(column).name}` as it is, or partition by another name."
        )
    engine = upstream.engines.of(delivery.computed_by)
    choice = replace(choice, build={day: inputs._replace(engine=engine) for day, inputs in choice.build.items()})
    return cut_to_days(batch, column, found, choice)


def referenced_tables(attempt: Attempt) -> dict[str, Referenced]:
    """Gives the tables that the checks refer to, by full name."""
    names = {check.references.table for check in attempt.table.checks if check.references}
    views, work = {fqn: attempt.parents[fqn] for fqn in sorted(names)}, attempt.work
    return {
        fqn: Referenced(Scan.of(view).for_logic(work.engine, work.session), view.state.identity.get("surrogate_key"))
        for fqn, view in views.items()
    }


@contextmanager
def _naming_slips(slips: Mapping[str, str]) -> Iterator[None]:
    """An engine that can't find `bronze.ordres` may name only `bronze`, or only `ordres`."""
    try:
        yield
    except Exception as error:
        for name, sentence in slips.items():
            if any(part in str(error).lower() for part in name.replace("`", "").lower().split(".")):
                error.add_note(sentence)
        raise


def source_frame(work: Workspace, data: ParquetFiles) -> tuple[DataFrame, T.StructType]:
    """The files' rows, and their schema, which says void where the frame has NULLs of type string."""
    schema = from_arrow_schema(pa.schema(data.schema))
    physical = [T.StructField(f.name, storable(f.name, f.dataType, T.StringType())) for f in schema.fields]
    return work.read_source(data.files, T.StructType(physical)), schema


def _days_of_batch(attempt: Attempt, days: UpstreamDays, is_once_only: bool) -> DayChoice:
    choice, options, upstream = days.choose(), attempt.run.options, days.inputs
    if not is_once_only:
        return choice
    # The source will not deliver these rows again, so no day of theirs may be left out.
    if options.is_partial and upstream.keys() - choice.build.keys():
        raise BatchError(
            f"The new files also hold {min(upstream.keys() - choice.build.keys())}, which mode "
            f"{options.run_mode} leaves out, and each file is read only once. Use mode auto."
        )
    filled = Scan.of(attempt.stored).on_days(upstream)
    if attempt.state.is_built and (again := filled.days & upstream.keys()):
        days_again = f"{len(again)} day(s) that earlier files have filled, from {min(again)}"
        if not attempt.table.files_replace_days:
            raise BatchError(
                f"The new files have rows for {days_again}, and would replace {filled.row_count} row(s). If each "
                "delivery holds whole days, set `files_replace_days: true`. If a day comes in pieces, `append` the "
                "files, and partition a table made from that one."
            )
        attempt.report.add(Findings(effects=(f"new files replaced {days_again}, and {filled.row_count} row(s) went",)))
    return replace(choice, build=dict(sorted(upstream.items())))
