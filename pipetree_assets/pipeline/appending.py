"""Whether an `append` table has its batch already, so that a run that is repeated adds no row twice.

A batch is known by its *delivery*: a source's listing, or the data versions of the tables that logic reads together
with its variables. An edit of the logic is no new delivery. Where nothing identifies a delivery, as for a database or
for logic that reads the time, each run brings one. Logic that reads only the date brings one each day.
"""

from datetime import UTC, datetime

from pipetree_assets.partitions.options import RunMode
from pipetree_assets.pipeline.attempt import Attempt
from pipetree_assets.pipeline.fingerprints import Inputs
from pipetree_assets.results import Report
from pipetree_assets.sources.base import LastAppend
from pipetree_assets.table import clock
from pipetree_assets.table.log.data_files import add_actions
from pipetree_assets.table.state import fingerprint


def logic_delivery(attempt: Attempt) -> str | None:
    """The versions of the logic and of the variables. Those of its tables are in the state's `basis`."""
    graph, table = attempt.run.graph, attempt.table
    if table.strategy.is_idempotent:
        return None
    return f"{graph.code_version(table.fqn)}:{fingerprint(graph.pipeline.variables.described())}"


def last_append(attempt: Attempt, system: str) -> LastAppend | None:
    """By the statistics of the audit columns, which compaction and rollback keep true."""
    log = attempt.stored.log
    if not (log.delta and attempt.state.is_built and (dated := log.highest("_inserted_at"))):
        return None
    files = add_actions(log.delta)
    systems = files["max._source_system"].to_pylist() if "max._source_system" in files.column_names else []
    started, ended = (clock.from_stamp(stamp).timestamp() for stamp in (log.highest("_execution_id") or dated, dated))
    is_only_imported = attempt.state.imported and not attempt.state.listing
    return LastAppend(attempt.state.listing, started, ended, system in systems and not is_only_imported)


def is_appended(attempt: Attempt, inputs: Inputs, delivery: str | None, report: Report) -> bool:
    run, table, state = attempt.run, attempt.table, attempt.state
    if table.strategy.is_idempotent or not state.is_built:
        return False
    if table.source:
        return delivery is not None and delivery == state.listing
    is_full = run.options.run_mode is RunMode.FULL
    if state.basis is None or not (table.incremental or is_full or _would_repeat_itself(attempt)):
        return False
    read = table.incremental or inputs.read & (inputs.data_versions.keys() - {table.fqn})
    changed = [fqn for fqn in read if inputs.data_versions[fqn] not in state.taken_from(fqn)]
    if table.incremental:
        return not changed
    # A table that an edit has joined in is no reason to append the other tables' rows again.
    tables, known = run.graph.pipeline.tables, state.basis.parents
    if changed and (
        len(changed) == len(read) or any(fqn in known or tables[fqn].renamed_from in known for fqn in changed)
    ):
        return False
    if not (state.listing and delivery):
        return True
    (code, variables), (code_then, _, variables_then) = delivery.split(":"), state.listing.partition(":")
    if code != code_then and variables != variables_then:
        return False
    if is_full or code != code_then:
        report.note(
            "nothing is appended, since the tables that the logic reads are as they were when it last ran; "
            "--init builds the table anew"
        )
    return True


def _would_repeat_itself(attempt: Attempt) -> bool:
    """Whether the same tables would give the rows that the logic gave last time."""
    dated = attempt.stored.log.highest("_inserted_at")
    was_today = bool(dated) and clock.from_stamp(dated).date() == datetime.now(UTC).date()
    graph, fqn = attempt.run.graph, attempt.table.fqn
    return graph.is_repeatable(fqn, lambda logic: logic.would_repeat_itself(on_one_day=was_today))
