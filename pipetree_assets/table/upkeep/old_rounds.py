"""Takes out of the run log the rows of old rounds that went well, of which `--watch` may add several each second."""

import pyarrow as pa
import pyarrow.compute as pc

from pipetree_assets.results import SUCCEEDED
from pipetree_assets.table.files.parquet_files import live_batches, opened
from pipetree_assets.table.log.data_files import DataFile
from pipetree_assets.table.log.deleted_rows import deleted_positions
from pipetree_assets.table.snapshot import Snapshot
from pipetree_assets.table.transaction import Transaction

_TABLE, _RUN = "table_fqn", "_execution_id"
_JUDGED = [_TABLE, _RUN, "is_round", "status", "failed_checks", "schema_changes"]


def forget_old_rounds(run_log: Snapshot, retain: int) -> None:
    """Each table keeps its newest `retain` of those rows. Failures, warnings and other runs' rows all stay."""
    found = {file.path: _routine_rows(file) for file in run_log.files}
    runs: dict[str, list[int]] = {}
    for fqn, run in (row for rows in found.values() for row in rows.values()):
        runs.setdefault(fqn, []).append(run)
    oldest_kept = {fqn: min(sorted(its_runs)[-retain:]) for fqn, its_runs in runs.items()}
    with Transaction(run_log, "DELETE") as transaction:
        for file in run_log.files:
            if going := {place for place, (fqn, run) in found[file.path].items() if run < oldest_kept[fqn]}:
                rows = _read(file)
                kept = rows.filter([place not in going for place in range(len(rows))])
                transaction.remove([file])
                if len(kept):
                    transaction.write_file([kept], kept.schema)
        if transaction.removed:
            transaction.commit()


def _routine_rows(file: DataFile) -> dict[int, tuple[str, int]]:
    """Gives their tables and runs, by their places in the file."""
    if "is_round" not in (rows := _read(file, _JUDGED)).column_names:
        return {}
    warnings = pc.add(pc.list_value_length(rows["failed_checks"]), pc.list_value_length(rows["schema_changes"]))
    is_routine = pc.and_(rows["is_round"], pc.and_(pc.equal(rows["status"], SUCCEEDED), pc.equal(warnings, 0)))
    places = pc.indices_nonzero(is_routine)
    tables, runs = (rows[name].take(places).to_pylist() for name in (_TABLE, _RUN))
    return dict(zip(places.to_pylist(), zip(tables, runs, strict=True), strict=True))


def _read(file: DataFile, columns: list[str] | None = None) -> pa.Table:
    with opened(file.location) as parquet:
        batches = list(live_batches(parquet, deleted_positions(file), columns))
    return pa.Table.from_batches(batches) if batches else pa.table({})
