"""The last two stages of a table's way, which the IO manager runs."""

from contextlib import suppress

from pipetree_assets.errors import TransientError
from pipetree_assets.pipeline.plan import Plan
from pipetree_assets.table.changes import Changes
from pipetree_assets.table.transaction import Transaction


def write(plan: Plan) -> Transaction:
    attempt = plan.attempt
    if plan.written:
        return plan.written
    attempt.run.stop_if_cancelled()
    if plan.merge is None:
        return Transaction(attempt.stored, "WRITE")
    from pipetree_assets.merge.writing.write import write_files

    with attempt.classifying_errors():
        return write_files(plan.merge.write, dry_run=attempt.run.dry_run)


def commit(plan: Plan, transaction: Transaction) -> int | None:
    """Gives the table's version afterwards; None for a table that was left alone."""
    run, table, stored, version = plan.attempt.run, plan.attempt.table, plan.attempt.stored, None
    with plan.attempt.classifying_errors():
        if plan.merge:
            from pipetree_assets.merge.writing.changed_keys import record_changes
            from pipetree_assets.merge.writing.write import commit_files
            from pipetree_assets.pipeline.quarantine import quarantine

            with transaction:
                if run.graph.children[table.fqn] or table.publish_to:
                    record_changes(plan.merge.write, transaction)
                plan.merge.verify_source()
                if plan.merge.rejected:
                    quarantine(run, plan.merge.write.stored, plan.merge.rejected)
                run.stop_if_cancelled()
            version = commit_files(plan.merge.write, transaction, run.token)
            # What stays is garbage for `maintain`, and no reason to fail a table that has committed.
            with suppress(OSError, TransientError):
                plan.merge.release_source()
        elif plan.renewed_days:
            transaction.set_state(stored.state.with_day_inputs(plan.renewed_days), run.execution_id)
            version = transaction.commit()
        described = Transaction(stored, "SET DESCRIPTION")
        described.set_descriptions(table)
        if version in (None, stored.version) and stored.exists and described.changes_metadata:
            version = described.commit()
        if run.platform.settings.catalog and (plan.merge or stored.exists):
            run.platform.engine.register(table.table_schema, table.name, stored.location)
    return version


def preview(plan: Plan, transaction: Transaction) -> None:
    """A dry run's stand-in for `commit`: the table's children read the staged files."""
    if plan.merge is None:
        return
    from pipetree_assets.pipeline.quarantine import open_quarantine

    run, table = plan.attempt.run, plan.attempt.table
    plan.merge.verify_source()
    if plan.merge.rejected:
        open_quarantine(run, plan.attempt.stored)
    run.previews[table.fqn] = after = plan.preview(transaction)
    if run.differences is not None:
        from pipetree_assets.pipeline.difference import difference

        before, work = plan.attempt.stored, plan.attempt.work
        with plan.attempt.classifying_errors():
            changes = Changes.since(after, [before.state.data_version])
            run.differences[table.fqn] = difference(run.graph, work, table, before, changes)
