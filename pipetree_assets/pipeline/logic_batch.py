"""Computes a table's batch from its logic, which sees each parent at one version and only the rows in scope."""

from contextlib import ExitStack
from dataclasses import replace

from pyspark.sql import DataFrame
from pyspark.sql.types import StructType

from pipetree_assets.config.by_name import spellings
from pipetree_assets.config.model import Table
from pipetree_assets.errors import LogicError
from pipetree_assets.graph.dependencies import Graph
from pipetree_assets.graph.logic_files import RunFacts
from pipetree_assets.graph.walking import reachable
from pipetree_assets.logic.computed_by import ComputedBy
from pipetree_assets.logic.handover.choice import Choice
from pipetree_assets.logic.handover.engines import Engines
from pipetree_assets.logic.handover.inputs import Input, finder
from pipetree_assets.logic.handover.messages import Rows, Task
from pipetree_assets.merge.batch.intake import Batch, take_batch
from pipetree_assets.merge.target import Target
from pipetree_assets.partitions.days import with_lookback
from pipetree_assets.pipeline.attempt import Attempt
from pipetree_assets.pipeline.live_rows import require_nothing_removed
from pipetree_assets.pipeline.refresh.changed_parents import changed_parents
from pipetree_assets.pipeline.refresh.increments import without_outlived_removals
from pipetree_assets.pipeline.scope import Days, Keys, Whole
from pipetree_assets.pipeline.upstream import Upstream
from pipetree_assets.results import Report
from pipetree_assets.storage import LocalLocation


def compute_batch(
    attempt: Attempt, upstream: Upstream, target: Target, scope: Whole | Days | Keys
) -> tuple[Batch, ComputedBy]:
    graph, table, work, aligned = attempt.run.graph, attempt.table, attempt.work, upstream.aligned
    code = replace(graph.logic[table.fqn], run=RunFacts(attempt.run.dry_run, attempt.run.production is not None))
    seen_days = with_lookback(scope.choice.build if isinstance(scope, Days) else [], table.lookback_days)
    cut_parents = dict(scope.cut_parents) if isinstance(scope, Keys) else {}

    def parent(fqn: str) -> Input:
        _require_awaited(graph, table, fqn)
        return Input(fqn, cut_parents.get(fqn) or attempt.parents[fqn], seen_days if fqn in aligned else None)

    def as_batch(rows: DataFrame, schema: StructType) -> Batch:
        if table.incremental and "_is_deleted" not in spellings(schema.names):
            require_nothing_removed(attempt, cut_parents)
        # Not pinned even if it is in files, because those are removed before the merge.
        return take_batch(work, target, rows, schema, is_pinned=False)

    def from_frame(rows: DataFrame) -> Batch:
        return as_batch(rows, rows.schema)

    def from_files(rows: Rows) -> Batch:
        frame = work.read([LocalLocation(file) for file in rows.files], StructType.fromJson(dict(rows.file_schema)))
        return as_batch(frame, StructType.fromJson(dict(rows.schema)))

    with Report() as report, ExitStack() as cleanup:
        if table.incremental and attempt.state.is_built:
            cut_parents |= changed_parents(attempt, upstream.committed, report)
        if upstream.span:
            report.note(f"the logic has {upstream.span}, so it was computed from all days")
        task = Task(code, graph.pipeline.base_dir, graph.modules[table.fqn])
        engines = Engines(attempt.run.platform, task, finder(graph, parent), cleanup)
        batch, computer = Choice(engines, from_frame, from_files, report.note).compute(table.engine)
        report.add(batch.findings)
    if table.incremental:
        batch = without_outlived_removals(attempt, cut_parents, batch)
    return replace(batch, findings=report.findings), computer


def _require_awaited(graph: Graph, table: Table, fqn: str) -> None:
    """Parsing does not find a read in a module, or of a computed name. It might come before that table is built."""
    parents = graph.parents[table.fqn]
    # A partitioned table must also know what its days were built from.
    if fqn in (table.fqn, *parents) or (not table.partition_by and fqn in reachable(parents, graph.parents)):
        return
    listed = ", ".join([*(table.listed_parents or parents), fqn])
    raise LogicError(f"The logic reads {fqn}, which it does not wait for. Write `depends_on: [{listed}]`.")
