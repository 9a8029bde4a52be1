"""Erases the keys from one table and its quarantine, in an order that lets a second try finish a killed one.

1. Store the hashes. From here on no run takes the keys in.
2. Copy each file that holds them without those rows, and each file with marked rows without these. Commit the copies.
3. Remove the past: the log before that commit, and all files that it does not name.
"""

import json
from collections.abc import Iterator
from dataclasses import replace
from urllib.parse import unquote

from pipetree_assets.commands.alteration import Alteration
from pipetree_assets.commands.erasing.run_log import whole_words
from pipetree_assets.commands.erasing.search import Holding, Searched, has_erased_watermark
from pipetree_assets.errors import CommitConflictError, WarehouseError
from pipetree_assets.pipeline.run import Run
from pipetree_assets.results import Findings, row_figures
from pipetree_assets.storage import LocalLocation, Location
from pipetree_assets.table.files.key_search import Found, KeySearch
from pipetree_assets.table.log.data_files import DataFile, describe
from pipetree_assets.table.state import Day, State, after_erasure, new_token
from pipetree_assets.table.transaction import Transaction
from pipetree_assets.table.upkeep import purge
from pipetree_assets.table.upkeep.vacuum import delete_files, is_stale


def erasure_of(run: Run, searched: Searched) -> Alteration:
    main, keys = searched.main.stored, searched.search.keys
    names = main.column_names(searched.table)
    is_new = bool(main.erasures.unknown(keys, names))
    for holding in (searched.main, searched.quarantine):
        if holding.holds_any or (is_new and holding is searched.main):
            holding.stored.log.require_writable()

    def apply() -> int | None:
        main.erasures.remember_renames(searched.table)
        main.erasures.add(keys, names)
        if any(holding.stored.log.has_moved() for holding in (searched.main, searched.quarantine)):
            raise CommitConflictError(f"A run has written {main.fqn} since the plan was made.")
        if searched.holds_any:
            main.erasures.begin()
        if searched.quarantine.holds_any:
            _erase(run, searched, searched.quarantine)
        version = main.log.version if main.log.delta else None
        # Even without rows it takes a commit to stop a run that began before the hashes were there.
        if searched.main.holds_any or is_new:
            version = _erase(run, searched, searched.main)
        main.erasures.finish()
        return version

    plan = list(_plan(searched))
    findings = Findings((f"erase: {plan[0]}",), figures=row_figures(0, 0, searched.main.rows))
    return Alteration(searched.table, main, plan, apply, findings)


def _plan(searched: Searched) -> Iterator[str]:
    main, stored = searched.main, searched.main.stored
    counts = {
        "row(s)": main.rows,
        "remembered event(s)": sum(found.rows for found in main.events.values()),
        "quarantined row(s)": searched.quarantine.rows,
    }
    if going := ", ".join(f"{count} {what}" for what, count in counts.items() if count):
        files = len(main.files) + len(main.events) + len(searched.quarantine.files)
        yield f"{going} go, from {files} file(s)"
    elif searched.holds_any:
        yield "no row has the keys, but old files or statistics may, and go"
        yield "rows STAY that had such a value before it changed or its column was dropped; erase those by another key"
    else:
        yield f"{'nothing has the keys' if stored.log.delta else 'not built yet'}; they are kept out from now on"
    if marked := [file.marks.count for each in (main, searched.quarantine) for file in each.to_copy if file.marks]:
        yield f"{len(marked)} file(s) are written anew without their {sum(marked)} row(s) that are marked as deleted"
    if searched.related_rows:
        yield f"{searched.related_rows} of the rows lack the value, and are other versions of the same business key"
    if searched.near_misses:
        yield (
            f"{searched.near_misses} row(s) or event(s) STAY that differ from a key only in letter case, spaces, "
            "leading zeros or an accent's encoding; to erase them, give that spelling too"
        )
    if main.holds_any and stored.log.delta:
        yield f"rollback and time travel will reach back to this erasure, version {stored.log.version + 1}, only"
    elif searched.quarantine.holds_any:
        yield "no run that has quarantined rows so far can be rolled back afterwards"
    elif stored.log.delta:
        yield "rollback reaches as far as before"
    paths = json.dumps(list(stored.state.source.get("files", ())), ensure_ascii=False)
    if whole_words(searched.search.keys).search(paths) is not None:
        yield "the name of a source file has a key in it, and STAYS in the state, so that the file is not read again"


def _erase(run: Run, searched: Searched, holding: Holding) -> int | None:
    stored, warehouse = holding.stored, run.platform.warehouse
    log = stored.log
    data_files, state_files = (purge.data_files(log), stored.state_folder.files()) if holding.holds_any else ([], [])
    if log.delta is None:
        # Without a log, no commit can stop a first load that is under way, and only a disk has locks.
        if not (isinstance(log.location, LocalLocation) or all(map(is_stale, data_files + state_files))):
            raise WarehouseError(
                f"A first load of {stored.fqn} is under way or was killed, and its files may hold the keys. "
                "Run the table, then repeat the command."
            )
        delete_files(log.location, data_files)
        delete_files(stored.state_folder, state_files)
        return None
    version = _commit(run, searched, holding)
    if holding.holds_any:
        erased = warehouse.open(stored.fqn, version)
        purge.purge(erased.log, data_files)
        delete_files(stored.state_folder, purge.unnamed(erased, state_files))
    return version


def _commit(run: Run, searched: Searched, holding: Holding) -> int:
    stored, log, removed = holding.stored, holding.stored.log, holding.to_copy
    with Transaction(stored, purge.ERASE) as transaction:
        folder, events_folder = transaction.new_folder(), transaction.new_folder(stored.state_folder)
        for place, file in enumerate(removed):
            partition = [part for part in file.path.split("/")[:-1] if "=" in part]
            path = "/".join([folder, *partition, f"part-{place}.parquet"])
            copy = _copy(searched.search, file.location, holding.files.get(file.path, Found()), log.location, path)
            transaction.add([replace(copy, partition_value=file.partition_value)] if copy else [])
        transaction.remove(removed)
        events = {}
        for place, (path, found) in enumerate(holding.events.items()):
            source, root = stored.state_folder / path, stored.state_folder
            copy = _copy(searched.search, source, found, root, f"{events_folder}/events-{place}.parquet")
            events[path] = copy.path if copy else None
        state = _next_state(stored.state, [file for file in removed if file.path in holding.files], events)
        if has_erased_watermark(stored, searched.search.keys, stored.column_names(searched.table)):
            state = replace(state, source={key: kept for key, kept in state.source.items() if key != "watermark"})
        if holding.holds_any:
            transaction.record(purge.purge_info(log))
        if not holding.files:
            transaction.keep_rows()
        transaction.set_state(state, run.execution_id)
        return transaction.commit()


def _copy(search: KeySearch, file: Location, found: Found, root: Location, path: str) -> DataFile | None:
    """None if no row is left."""
    target = root / unquote(path)
    rows_left = search.copy_without(file, target) - found.rows
    info = target.info()
    if not (info and (copy := describe(path, info)).rows == rows_left):
        raise WarehouseError(f"The copy of {file} lacks the {rows_left} row(s) that were planned. Repeat the command.")
    if not rows_left:
        target.delete()
    return copy if rows_left else None


def _next_state(state: State, thinned: list[DataFile], events: dict[str, str | None]) -> State:
    """The fingerprints of the inputs stay: without the erased keys, those inputs give just these rows."""
    state = replace(state, event_files=[kept for path in state.event_files if (kept := events.get(path, path))])
    if not thinned:
        return state
    if state.inputs.passed_checks:
        # The keys may be let in again before the next run, which must then compute their slices too.
        state = replace(state, inputs=state.inputs._replace(passed_checks=new_token()))
    changed = {str(file.day) for file in thinned} & state.days.keys()
    days = state.days | {day: Day(state.days[day].inputs, None, new_token()) for day in changed}
    return replace(state, data_version=after_erasure(state.data_version), content=None, days=days)
