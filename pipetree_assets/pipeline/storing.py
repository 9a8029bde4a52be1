"""The last two stages of a table's way, which the IO manager runs."""

from pipetree_assets.logic.table_view import TableView
from pipetree_assets.pipeline.plan import Plan
from pipetree_assets.table.declared_columns import with_descriptions
from pipetree_assets.table.log.data_files import Files
from pipetree_assets.table.log.delta_log import Commit


def write(plan: Plan) -> Files:
    attempt = plan.attempt
    attempt.run.stop_if_cancelled()
    if plan.merge is None:
        return Files(attempt.stored.log.files)
    from pipetree_assets.merge.writing.write import write_files

    with attempt.classifying_errors():
        return write_files(plan.merge.write, dry_run=attempt.run.dry_run)


def commit(plan: Plan, files: Files) -> int | None:
    """Gives the table's version afterwards; None for a table that was left alone."""
    run, table, log, version = plan.attempt.run, plan.attempt.table, plan.attempt.stored.log, None
    with plan.attempt.classifying_errors():
        if plan.merge:
            from pipetree_assets.merge.writing.commit import commit_files
            from pipetree_assets.pipeline.quarantine import quarantine

            with files.discarded_on(BaseException):
                plan.merge.verify_source()
                if plan.merge.rejected:
                    quarantine(run, plan.merge.write.stored, plan.merge.rejected)
                run.stop_if_cancelled()
            version = commit_files(plan.merge.write, files, run.token)
        elif plan.renewed_days:
            stored = plan.attempt.stored
            state = stored.state.with_day_inputs(plan.renewed_days)
            version = stored.commit(Commit("WRITE", log.schema, log.partition_by), state, run.execution_id)
        described = with_descriptions(Commit("SET DESCRIPTION", log.schema, log.partition_by), table)
        if version in (None, log.version) and log.delta and log.changes_metadata(described):
            version = log.commit(described)
        if run.platform.settings.catalog and (plan.merge or log.delta):
            run.platform.engine.register(table.table_schema, table.name, log.location)
    return version


def preview(plan: Plan, files: Files) -> None:
    """A dry run's stand-in for `commit`: the table's children read the staged files."""
    if plan.merge is None:
        return
    from pipetree_assets.pipeline.quarantine import open_quarantine

    run, table = plan.attempt.run, plan.attempt.table
    plan.merge.verify_source()
    if plan.merge.rejected:
        open_quarantine(run, table)
    run.previews[table.fqn] = after = plan.preview(files)
    if run.differences is not None:
        from pipetree_assets.pipeline.difference import difference

        before, work = TableView.of(plan.attempt.stored), plan.merge.write.stored.work
        with plan.attempt.classifying_errors():
            pieces = after.exchange_since([before.state.data_version]).pieces
            run.differences[table.fqn] = difference(run.graph, work, table, before, after, pieces)
