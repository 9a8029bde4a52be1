"""The steps of an import, up to the commit that the user is asked about."""

from dataclasses import asdict, replace
from typing import cast

from pipetree_assets import merge
from pipetree_assets.commands.adopting import plan_commit
from pipetree_assets.commands.alteration import Alteration, require_renamed
from pipetree_assets.commands.importing.history_files import find_history
from pipetree_assets.commands.importing.request import ImportRequest
from pipetree_assets.commands.importing.roles import assign_roles
from pipetree_assets.commands.importing.rows import Taken, finish_rows, take_history
from pipetree_assets.commands.importing.source_types import SourceTypes, ask_source
from pipetree_assets.config.model import Strategy, Table
from pipetree_assets.engine.sql_text import quote
from pipetree_assets.errors import CommitConflictError, UsageError, WarehouseError
from pipetree_assets.merge.sql.work_columns import SURROGATE
from pipetree_assets.merge.strategies.base import History
from pipetree_assets.pipeline.discarding import Discarded
from pipetree_assets.pipeline.reading import source_frame
from pipetree_assets.pipeline.run import Run
from pipetree_assets.results import Findings, Report, row_figures
from pipetree_assets.sources.base import ParquetFiles
from pipetree_assets.sources.registry import jars_for
from pipetree_assets.table import clock
from pipetree_assets.table.snapshot import Snapshot
from pipetree_assets.table.state.model import fingerprint


def plan_import(run: Run, table: Table, asked: ImportRequest) -> Alteration | None:
    """Gives None if the table was started by this very import."""
    if table.strategy is Strategy.REPLACE:
        raise UsageError(
            f"{table.fqn} is a `replace` table, whose rows its runs replace. To keep old rows, import them into an "
            "append, scd1 or scd2 table, and build this one from that."
        )
    require_renamed(run, table)
    report, found = Report(), run.platform.warehouse.open(table)
    found.require_writable()
    files = find_history(run, table, asked, report.note)
    imported = fingerprint(files.fingerprint, asdict(asked))
    if found.state.imported == imported:
        return None
    _require_empty(found)

    # A file's reader finds a stored column's type by the source's name for it, which the history may not have.
    asks_source = files.format == "csv" or (table.source and table.column_names == "safe")
    run.platform.need_jars(jars_for(run.graph.pipeline, [table.fqn]) if asks_source else [])
    strategy = merge.strategy_for(table)
    target = merge.Target.of(table, found, run.execution_id, init=True)
    work = run.platform.workspace()
    source = ask_source(run, target) if asks_source else SourceTypes()
    if source.failure and files.format == "csv":
        report.note(f"{source.failure}, so the types are guessed from the CSV text; --option columns=... sets any")
    extract = files.read(source)
    frame, schema = source_frame(work, cast(ParquetFiles, extract.data))
    roles = assign_roles(table, asked, schema.names)
    taken = take_history(work, target, frame, schema, roles, report.note)
    history = finish_rows(taken, asked, report.note)
    extract.verify()

    if given := roles.special.get(SURROGATE):
        # Facts may still point to a row that was left out, such as one of an erased key.
        ((highest,),) = frame.selectExpr(f"max(try_cast({quote(given)} as bigint))").collect()
        history = replace(history, high_water_mark=max(history.high_water_mark, highest or 0, files.high_water_mark))
    target = replace(target, now=_latest_time(taken.stored, history, report))
    layout = replace(taken.stored.layout, source_names={**taken.stored.layout.source_names, **source.names})
    stored = merge.StoredRows(work, target, layout)
    change = strategy.adopt(stored, history)
    if (joined := history.rows - change.counts.total) > 0:
        report.note(f"{joined} version(s) repeat the one before them in all tracked columns, and become part of it")
        if SURROGATE in roles.special:
            report.note("LOSES the surrogate keys of those versions, so facts that hold them will find no row")
    commit = plan_commit(run, stored, history, change, {"imported": imported})

    def apply() -> int:
        # An erasure makes no commit to a table that is not built.
        if run.platform.warehouse.erasures(table.fqn).hashes != found.erasures.hashes:
            raise CommitConflictError(f"Keys were erased from {table.fqn} since this plan was made.")
        for keys, mask in taken.erased_keys:
            found.erasures.add(keys, mask)
        version = commit()
        if run.platform.settings.catalog:
            run.platform.engine.register(table.table_schema, table.name, found.location)
        return version

    _note_what_follows(run, table, report)
    notes = (*report.findings.notes, *change.notes)
    findings = Findings((f"import from {asked.path}", *notes), figures=row_figures(change.counts.total, 0, 0))
    return Alteration(table, found, [*_summary(taken, history), *notes], apply, findings)


def _require_empty(found: Snapshot) -> None:
    if (held := Discarded.of(found)).rows or found.state.event_files:
        raise WarehouseError(
            f"An import starts a table, and {found.fqn} has {held if held.rows else 'remembered events'}. If they can "
            f"go, remove the table with `pipetree drop {found.fqn}`, or undo its runs with `pipetree rollback`. "
            "To keep them, import into a table of another name."
        )


def _latest_time(stored: merge.StoredRows, history: History, report: Report) -> int:
    """Runs date their rows after this, so that none closes a version before it has begun."""
    has_stamps = stored.layout.validity and stored.target.table.merge.history == "arrival"
    stamps = ["_inserted_at", "_updated_at", *(["_valid_from", "_valid_to"] if has_stamps else [])]
    (highest,) = history.frame.selectExpr(*(f"max({name})" for name in stamps)).collect()
    latest = max(stored.target.now, *filter(None, highest))
    if clock.is_ahead(latest):
        report.note(
            f"the history reaches to {clock.from_stamp(latest):%Y-%m-%d %H:%M} UTC, ahead of the clock, and new rows "
            "will be dated after that; a time without a zone is taken for UTC"
        )
    return latest


def _summary(taken: Taken, history: History) -> list[str]:
    layout, roles = taken.stored.layout, taken.roles
    counts = f"{history.rows} row(s)"
    if roles.has_versions:
        keys = history.frame.select(*(key.old for key in layout.keys)).distinct().count()
        current = history.frame.where("_is_current").count()
        counts = f"{history.rows} version(s) of {keys} key(s): {current} current, {keys - current} deleted"
    origin = {"dbt": ", from a dbt snapshot", "pipetree": ", with pipetree's audit values", None: ""}[roles.written_by]
    lines = [counts + origin, "columns: " + ", ".join(f"{f.name} {f.type.simpleString()}" for f in layout.fields)]
    return lines + ([f"new surrogate keys start above {history.high_water_mark}"] if layout.surrogate_key else [])


def _note_what_follows(run: Run, table: Table, report: Report) -> None:
    system = run.graph.pipeline.system_of(table)
    if not (table.strategy.is_idempotent or table.captures_log):
        report.note("the next run appends all that it is given, so take rows that the history has out of the source")
    elif system and system.delivers_once and table.merge.history == "arrival" and not table.merge.sequence_by:
        report.note("the next run reads every file of the source, so move away those that the history has")
