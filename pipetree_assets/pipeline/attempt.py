"""One attempt at one table: its lock, its staging folder, and the versions of the tables that it reads."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pipetree_assets.caching import cached_property
from pipetree_assets.config.model import Table
from pipetree_assets.config.type_names import delta_name
from pipetree_assets.engine.user_code import importable
from pipetree_assets.errors import CommitConflictError, MissingFileError, TransientError, WarehouseError
from pipetree_assets.pipeline.run import Run
from pipetree_assets.results import Report
from pipetree_assets.storage import Location
from pipetree_assets.table.snapshot import Snapshot
from pipetree_assets.table.state.model import State
from pipetree_assets.table.upkeep.moving import move_table, start_without_former
from pipetree_assets.table.upkeep.old_days import convert_old_days

if TYPE_CHECKING:
    from pipetree_assets.table.workspace import Workspace


class Parents:
    """The tables that one table reads. Each is pinned on first use, so all reads of it see one version."""

    def __init__(self, run: Run, child: str, stored: Snapshot | None = None) -> None:
        """`stored` is the child as it is stored, which a view is not."""
        self._run, self._child, self._own_view = run, child, stored
        self.pinned: dict[str, Snapshot] = {}

    def __getitem__(self, fqn: str) -> Snapshot:
        own = self._own_view if fqn == self._child else None
        if own and self._run.init and own.exists:
            return own.with_files([], None, partition_by=own.partition_by)
        if own and not own.state.is_built and (fields := self._declared_fields()):
            return own.with_files([], None, schema={"type": "struct", "fields": fields})
        if fqn not in self.pinned:
            view = own or self._run.view(fqn)
            if not view.state.is_built:
                raise WarehouseError(f"The input {fqn} has never been built. {self._how_to_build(fqn)}.")
            self.pinned[fqn] = view
        return self.pinned[fqn]

    def _declared_fields(self) -> list[dict[str, Any]]:
        """Gives the columns that logic sees in its own table before that is built, as Delta describes them."""
        columns = self._run.graph.pipeline.declared[self._child].columns
        return [
            {"name": name, "type": delta_name(column.type), "nullable": True, "metadata": {}}
            for name, column in columns.items()
            if column.type and not column.drop
        ]

    def _how_to_build(self, fqn: str) -> str:
        if fqn == self._child:
            return "Give the columns that its own logic reads a `type` under `columns`"
        return "Run it first, or add --with-ancestors"


@dataclass(frozen=True)
class Attempt:
    run: Run
    table: Table
    # The first attempt has the number 1.
    number: int
    stored: Snapshot
    staging: Location
    parents: Parents
    # It has the notes of the survey and of the source's reader. The stages that handle rows may be run a second time,
    # and so return their own.
    report: Report

    @cached_property
    def work(self) -> "Workspace":
        return self.run.platform.workspace(self.staging)

    @property
    def is_skipped(self) -> bool:
        """A run of some days passes over a table that would take its rows twice."""
        return self.run.options.is_partial and not self.table.strategy.is_idempotent

    @property
    def state(self) -> State:
        """The batch is applied to this state."""
        return State() if self.run.init else self.stored.state

    @contextmanager
    def classifying_errors(self) -> Iterator[None]:
        """A missing file is a conflict if one of our tables has moved on: `maintain` may have cleared it away."""
        try:
            with self.run.platform.classifying_errors():
                yield
        except (MissingFileError, FileNotFoundError) as error:
            tables = [self.stored, *self.parents.pinned.values()]
            has_moved = False
            with suppress(OSError, TransientError):
                has_moved = any(table.has_moved() for table in tables)
            if has_moved:
                raise CommitConflictError(str(error)) from error
            raise


@contextmanager
def open_attempt(run: Run, table: Table, number: int) -> Iterator[Attempt]:
    """The attempt lasts from the survey to the commit."""
    graph, warehouse = run.graph, run.platform.warehouse
    with ExitStack() as stack:
        if not run.dry_run:
            stack.enter_context(warehouse.turn(table.fqn, run.stop_if_cancelled))
        report = Report()
        for note in _carry_over(run, table):
            report.note(note)
        # `--diff` shows what would change in production. Only a dry run has it, so that table is not written.
        theirs = run.in_production(table.fqn) if run.dry_run and run.differences is not None else None
        stored = theirs or run.open(table.fqn, starting_over=run.init)
        if not (run.dry_run or run.init) and convert_old_days(stored):
            stored = run.open(table.fqn)
        if run.dry_run:
            staging = run.platform.scratch()
        else:
            staging = warehouse.staging_folder(table.fqn) / stored.new_folder_name()
            stack.callback(_clear_staging, staging)
        logic, system = graph.logic.get(table.fqn), graph.pipeline.system_of(table)
        if (logic and logic.language == "python") or (system and system.source_type.user_class_option):
            # Users' functions may be called for as long as their frames are evaluated.
            stack.enter_context(importable(graph.pipeline.base_dir, graph.modules[table.fqn] if logic else ()))
        yield Attempt(run, table, number, stored, staging, Parents(run, table.fqn, stored), report)


def _carry_over(run: Run, table: Table) -> list[str]:
    """Moves a renamed table to its new name, whose lock is held, and gives notes. A dry run reads it where it is."""
    warehouse, declared = run.platform.warehouse, run.graph.pipeline.tables.values()
    if (stored_as := warehouse.stored_name(table)) == table.fqn:
        return start_without_former(warehouse, table, declared, dry_run=run.dry_run)
    if run.dry_run:
        return [f"{stored_as} would be renamed to this table"]
    with warehouse.turn(stored_as, run.stop_if_cancelled), run.platform.classifying_errors():
        run.platform.unregister(stored_as)
        move_table(warehouse, stored_as, table.fqn)
    return [f"{stored_as} was renamed to this table"]


def _clear_staging(folder: Location) -> None:
    # What stays is garbage for `maintain`, and no reason to fail a table that has committed.
    with suppress(OSError, TransientError):
        folder.delete()
