"""What these commands share: all tables are planned before any is touched, and what is done goes into the run log."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pipetree_assets.commands.publishing import Altered, after_command
from pipetree_assets.config.model import Table
from pipetree_assets.errors import CommitConflictError, MissingFileError, WarehouseError
from pipetree_assets.pipeline.publishing import stored_version
from pipetree_assets.pipeline.run import Run
from pipetree_assets.results import SUCCEEDED, Findings, TableResult
from pipetree_assets.table import clock
from pipetree_assets.table.published.model import TableVersion
from pipetree_assets.table.published.renaming import under_todays_names
from pipetree_assets.table.published.saved import saved_versions
from pipetree_assets.table.published.store import keep_first_state
from pipetree_assets.table.run_log import Move, append_to_run_log
from pipetree_assets.table.snapshot import Snapshot
from pipetree_assets.table.warehouse import QUARANTINE


@dataclass(frozen=True)
class Alteration:
    """What a command would do to one table. No lock is held while the user reads it: the commit is conditional."""

    # The table itself, or the one whose quarantine it is. Its lock is held during `apply`.
    owner: Table
    # At the version that was planned for. None for one that can't be opened.
    stored: Snapshot | None
    # For the user, one fact to a line.
    plan: Sequence[str]
    # Gives the table's version afterwards.
    apply: Callable[[], int | None]
    # The notes and figures for the run log.
    findings: Findings

    @property
    def fqn(self) -> str:
        return (self.stored or self.owner).fqn


def require_renamed(run: Run, table: Table) -> None:
    if (stored_as := run.platform.warehouse.stored_name(table)) != table.fqn:
        raise WarehouseError(
            f"{table.fqn} is still stored as {stored_as}. Run `pipetree run --select {table.fqn}` first."
        )


def carry_out(run: Run, alterations: Sequence[Alteration], move: Move | None = None) -> None:
    """What is done is published, by `after_command`. A command with a `move` of its own publishes all or nothing."""
    warehouse, results = run.platform.warehouse, list[TableResult]()
    keep_first_state(warehouse)
    try:
        for alteration in alterations:
            _require_unchanged(alteration)
        for alteration in alterations:
            owner, stored, started_at = alteration.owner, alteration.stored, clock.now()
            with warehouse.turn(owner.fqn), run.platform.classifying_errors():
                version = _apply(alteration)
            result = TableResult(run.execution_id, alteration.fqn, owner.layer, owner.strategy, SUCCEEDED, attempts=1)
            result.started_at, result.ended_at = started_at, clock.now()
            result.version_before = stored.version if stored and stored.exists else None
            result.version_after = version
            result.notes = list(map(run.redact, alteration.findings.notes))
            vars(result).update(alteration.findings.figures)
            results.append(result)
    except CommitConflictError as error:
        done = f"{len(results)} table(s) are done" if results else "Nothing was changed"
        raise WarehouseError(f"{error} {done}. The table has changed; run the command again.") from None
    finally:
        if move is None:
            move = _move_of(run, alterations, results)
        elif len(results) < len(alterations):
            move = None
        if results or not alterations:
            append_to_run_log(warehouse, results, run.token, move)


def _move_of(run: Run, alterations: Sequence[Alteration], results: Sequence[TableResult]) -> Move:
    warehouse, altered = run.platform.warehouse, {}
    for alteration, result in zip(alterations, results, strict=False):
        if not (fqn := alteration.fqn).endswith(QUARANTINE):
            base = TableVersion.of(stored) if (stored := alteration.stored) and stored.state.is_built else None
            after = warehouse.open(fqn, starting_over=True)
            saved = {version: each.state.data_version for version, each in saved_versions(after).items()}
            altered[fqn] = Altered(base, stored_version(warehouse, fqn, result.version_after), saved)
    return lambda state: after_command(under_todays_names(warehouse, state, run.graph.pipeline.tables), altered)


def _apply(alteration: Alteration) -> int | None:
    _require_unchanged(alteration)
    try:
        return alteration.apply()
    except (MissingFileError, FileNotFoundError):
        # An object store has no locks, so another command may have cleared the file away just now.
        _require_unchanged(alteration)
        raise


def _require_unchanged(alteration: Alteration) -> None:
    if (stored := alteration.stored) and stored.is_outdated():
        raise CommitConflictError(f"Another command has written {stored.fqn} since this plan was made.")
