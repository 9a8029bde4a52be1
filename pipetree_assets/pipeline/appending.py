"""Whether an `append` table has its batch already, so that a run that is repeated adds no row twice.

A batch is known by its *delivery*: a source's listing, or the data versions of the tables that logic reads together
with its variables. An edit of the logic is no new delivery. Where nothing identifies a delivery, as for a database or
for logic that reads the time, each run brings one. Logic that reads only the date brings one each day.
"""

from datetime import UTC, datetime

from pipetree_assets.partitions.options import RunMode
from pipetree_assets.pipeline.attempt import Attempt
from pipetree_assets.pipeline.upstream import Upstream
from pipetree_assets.table import clock
from pipetree_assets.table.state.inputs import Changed


def is_appended(attempt: Attempt, upstream: Upstream) -> bool:
    table, then = attempt.table, upstream.committed
    causes = upstream.causes_since(then)
    kinds = {cause.what for cause in causes}
    if table.source:
        return upstream.inputs.source is not None and Changed.SOURCE not in kinds
    is_full = attempt.run.options.run_mode is RunMode.FULL
    if not then.is_known or not (table.incremental or is_full or _would_repeat_itself(attempt)):
        return False
    read = set(table.incremental or upstream.read_by_logic)
    new = {cause.name for cause in causes if cause.what is Changed.NEW_PARENT} & read
    changed = {cause.name for cause in causes if cause.what in (Changed.PARENT, Changed.REBUILT_PARENT)} & read
    if table.incremental:
        return not (changed or new)
    # A table that an edit has joined in is no reason to append the other tables' rows again.
    if changed or (new and new == read) or Changed.VARIABLE in kinds:
        return False
    if is_full or Changed.LOGIC in kinds:
        attempt.report.note(
            "nothing is appended, since the tables that the logic reads are as they were when it last ran; "
            "--init builds the table anew"
        )
    return True


def _would_repeat_itself(attempt: Attempt) -> bool:
    """Says whether the same tables would give the rows that the logic gave last time."""
    dated = max(attempt.stored.maxima("_inserted_at"), default=0)
    was_today = bool(dated) and clock.from_stamp(dated).date() == datetime.now(UTC).date()
    graph, fqn = attempt.run.graph, attempt.table.fqn
    return graph.is_repeatable(fqn, lambda logic: logic.would_repeat_itself(on_one_day=was_today))
