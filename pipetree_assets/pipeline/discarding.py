"""What `--init` discards."""

import shlex
from contextlib import suppress
from dataclasses import dataclass

from pipetree_assets.errors import WarehouseError
from pipetree_assets.graph.dependencies import Graph
from pipetree_assets.logic.settings import default_warehouse
from pipetree_assets.pipeline.attempt import Attempt
from pipetree_assets.results import Findings, row_figures
from pipetree_assets.table.scan import Scan
from pipetree_assets.table.snapshot import Snapshot
from pipetree_assets.table.warehouse import Warehouse


@dataclass(frozen=True)
class Discarded:
    rows: int
    closed_versions: int

    @staticmethod
    def of(table: Snapshot) -> "Discarded":
        rows = max((table.row_count or 0) - table.state.has_unknown_member, 0)
        return Discarded(rows, Scan.of(table).closed_versions)

    def __str__(self) -> str:
        return f"{self.rows} row(s)" + (
            f", {self.closed_versions} of them closed versions" * bool(self.closed_versions)
        )


def history_at_stake(graph: Graph, warehouse: Warehouse, selected: list[str]) -> dict[str, Discarded]:
    found = {}
    for fqn in selected:
        # A table that can't be opened fails in the run, and the others go on.
        with suppress(WarehouseError):
            found[fqn] = Discarded.of(warehouse.open(graph.pipeline.tables[fqn], starting_over=True))
    return {fqn: lost for fqn, lost in found.items() if lost.rows and graph.pipeline.tables[fqn].keeps_history}


def count_discarded(attempt: Attempt, inserted: int) -> Findings:
    """A strategy applies the batch to an empty table under `--init`, so it knows nothing of the rows that go."""
    run, table = attempt.run, attempt.table
    if not run.init or not (discarded := Discarded.of(attempt.stored)).rows:
        return Findings()
    if run.dry_run:
        note = f"--init would discard {discarded}"
    elif not attempt.stored.has_state:
        note = f"--init discarded {discarded}; Delta's RESTORE to version {attempt.stored.version} brings them back"
    else:
        pipeline, warehouse = run.graph.pipeline, run.platform.settings.warehouse
        command = ["pipetree", "rollback", "--config", str(pipeline.path), str(run.execution_id), "--select", table.fqn]
        # With its parents left as they are now, the next run would restate the days that have come back.
        command += ["--with-ancestors"] if table.ignore_changes else []
        command += [] if warehouse == default_warehouse(pipeline.base_dir) else ["--warehouse", warehouse]
        command += [f"--var={name}={value}" for name, value in pipeline.variables.given.items()]
        note = f"--init discarded {discarded}; to get them back: {shlex.join(command)}"
    return Findings(figures=row_figures(inserted, 0, discarded.rows), effects=(note,) if table.keeps_history else ())
