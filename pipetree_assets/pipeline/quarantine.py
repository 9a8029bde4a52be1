"""Appends the rows that have no key, or that checks dropped, to the table's quarantine table."""

from dataclasses import replace

from pipetree_assets import merge
from pipetree_assets.config.model import DeclaredColumn, Strategy, Table
from pipetree_assets.merge.batch.intake import take_batch
from pipetree_assets.merge.judging.rejected import Rejected
from pipetree_assets.merge.sql.compare import rows_digest
from pipetree_assets.merge.writing.write import commit_files, write_files
from pipetree_assets.pipeline.run import Run
from pipetree_assets.table.snapshot import Snapshot
from pipetree_assets.table.state.inputs import Inputs
from pipetree_assets.table.state.model import fingerprint
from pipetree_assets.table.warehouse import QUARANTINE


def open_quarantine(run: Run, owner: Snapshot) -> Snapshot:
    stored = run.platform.warehouse.open_quarantine(owner, starting_over=run.init)
    stored.require_writable()
    return stored


def quarantine(run: Run, main: merge.StoredRows, rejected: Rejected) -> None:
    """Comes before the table's own commit, so that a crash between the two loses no row."""
    owner, work = main.target.table, main.work
    found = open_quarantine(run, main.target.stored)
    digest = rows_digest((field.name, field.dataType) for field in rejected.frame.schema.fields)
    content = fingerprint(*rejected.frame.selectExpr("count(*)", digest).collect()[0])
    inputs, state = Inputs(source=fingerprint(main.target.stored.state_number, content)), found.state
    # An earlier attempt that failed before the table's commit has stored these very rows already.
    if not run.init and (state.inputs == inputs or (state.execution_id, state.content) == (run.execution_id, content)):
        return
    names = [*rejected.schema.names, *found.columns.names]
    table = Table(
        layer=owner.layer,
        table_schema=owner.table_schema,
        name=owner.name + QUARANTINE,
        # It takes every row, also one that an incremental read has brought before.
        source=owner.source.model_copy(update={"incremental": None, "capture": None}) if owner.source else None,
        strategy=Strategy.APPEND,
        columns={name.lower(): DeclaredColumn(pii=True) for name in names if found.is_pii(name)},
    )
    strategy = merge.strategy_for(table)
    target = merge.Target.of(table, found, run.execution_id, init=run.init)
    batch = take_batch(work, target, rejected.frame, rejected.schema, is_pinned=True)
    layout = merge.apply_schema_policy(work, target, batch, falls_back_to_text=True)
    stored = merge.StoredRows(work, target, layout)
    change = strategy.changes(stored, merge.prepare(work, target, batch, layout))
    write = merge.decide_write(stored, replace(change, remembers={"content": content}), inputs, {})
    with write_files(write) as transaction:
        run.stop_if_cancelled()
        commit_files(write, transaction, run.token)
