"""Erases the keys from one table and its quarantine, in an order that lets a second try finish a killed one.

1. Store the hashes. From here on no run takes the keys in.
2. Copy each file that holds them without their rows or with those masked, and each file that has a deletion vector
   without its deleted rows. Commit the copies.
3. Remove the past: the log before that commit, and all files that it does not name.

A version that is pinned, published or held back is copied in the same way, and the commit saves its list of files.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from pipetree_assets.errors import CommitConflictError, WarehouseError
from pipetree_assets.storage import LocalLocation, Location
from pipetree_assets.table.erasing.hashes import Keys, Mask
from pipetree_assets.table.erasing.kept import KeptHolding
from pipetree_assets.table.erasing.key_search import Found, KeySearch
from pipetree_assets.table.erasing.search import Holding, Searched, has_erased_watermark
from pipetree_assets.table.files.parquet_files import live_batches, opened, without_views
from pipetree_assets.table.log.data_files import DataFile, describe, unlisted
from pipetree_assets.table.log.deleted_rows import deleted_positions
from pipetree_assets.table.log.delta_log import DeltaLog
from pipetree_assets.table.log.our_keys import ERASE
from pipetree_assets.table.published.saved import SavedVersion, save_versions, saved_versions
from pipetree_assets.table.snapshot import RUN_LOG
from pipetree_assets.table.state.model import Day, State, after_erasure, new_token
from pipetree_assets.table.transaction import Transaction
from pipetree_assets.table.upkeep import purge
from pipetree_assets.table.upkeep.vacuum import delete_files, is_stale
from pipetree_assets.table.warehouse import Warehouse


@dataclass(frozen=True)
class Rewrite:
    searched: Searched
    # The keys that later batches lose, and what of their rows.
    lasting_keys: Keys
    lasting_mask: Mask

    def require_writable(self) -> None:
        for holding in self._to_commit:
            holding.stored.log.require_writable()

    def apply(self, warehouse: Warehouse, execution_id: int) -> int | None:
        """Gives the table's version afterwards."""
        searched, main = self.searched, self.searched.main.stored
        main.columns.former_names.save()
        main.erasures.add(self.lasting_keys, self.lasting_mask)
        if any(holding.stored.log.has_moved() for holding in (searched.main, searched.quarantine)):
            raise CommitConflictError(f"A run has written {main.fqn} since the plan was made.")
        if searched.holds_any:
            main.erasures.begin()
        version = main.version if main.exists else None
        for holding in self._to_commit:
            committed = _erase(warehouse, searched.search, holding, execution_id)
            version = committed if holding is searched.main else version
        main.erasures.finish()
        return version

    @property
    def _to_commit(self) -> list[Holding]:
        main, quarantine = self.searched.main, self.searched.quarantine
        # Even without rows it takes a commit to stop a run that began before the hashes were there.
        is_new = bool(main.stored.erasures.unknown(self.lasting_keys, self.lasting_mask))
        return [quarantine] * quarantine.holds_any + [main] * (main.holds_any or is_new)


def _erase(warehouse: Warehouse, search: KeySearch, holding: Holding, execution_id: int) -> int | None:
    stored, log = holding.stored, holding.stored.log
    data_files, state_files = (purge.data_files(log), stored.state_folder.files()) if holding.holds_any else ([], [])
    if not stored.exists:
        # Without a log, no commit can stop a first load that is under way, and only a disk has locks.
        if not (isinstance(log.location, LocalLocation) or all(map(is_stale, data_files + state_files))):
            raise WarehouseError(
                f"A first load of {stored.fqn} is under way or was killed, and its files may hold the keys. "
                "Run the table, then repeat the command."
            )
        delete_files(log.location, data_files)
        delete_files(stored.state_folder, state_files)
        return None
    version = _commit(search, holding, execution_id)
    if holding.holds_any:
        erased = warehouse.open(stored.fqn, version)
        kept = [file for saved in saved_versions(erased).values() for file in saved.files]
        # This reads the log, of which the purge leaves only a checkpoint.
        unnamed = purge.unnamed(erased, state_files)
        purge.purge(erased.log, unlisted(data_files, kept))
        delete_files(stored.state_folder, unnamed)
    return version


def _commit(search: KeySearch, holding: Holding, execution_id: int) -> int:
    stored, log, removed = holding.stored, holding.stored.log, holding.to_copy
    with Transaction(stored, ERASE) as transaction:
        copies, events_folder = (
            _Copies(log.location, transaction.new_folder()),
            transaction.new_folder(stored.state_folder),
        )
        transaction.add(copy for file in removed for copy in copies.of(file, search, holding.files))
        transaction.remove(removed)
        events = {}
        for place, (path, found) in enumerate(holding.events.items()):
            source, root = stored.state_folder / path, stored.state_folder
            copy = _copy(search, source, found, root, f"{events_folder}/events-{place}.parquet", holding.pinned)
            events[path] = copy.path if copy else None
        state = _next_state(stored.state_to_keep(), [file for file in removed if file.path in holding.files], events)
        if has_erased_watermark(stored, search):
            state = replace(state, source={key: kept for key, kept in state.source.items() if key != "watermark"})
        if search.mask and holding.files and stored.declared and stored.declared.logic:
            # The logic may make something other than NULL of its masked parents, and must get to do so.
            state = replace(state, inputs=state.inputs.in_doubt())
        if holding.holds_any:
            transaction.record(purge.purge_info(log))
            save_versions(transaction, stored, [_erased_version(kept, copies) for kept in holding.kept])
        if not holding.files:
            transaction.keep_rows()
        transaction.set_state(state, execution_id)
        return transaction.commit()


class _Copies:
    """Copies each data file once, however many versions have it."""

    def __init__(self, root: Location, folder: str) -> None:
        self._root, self._folder = root, folder
        self._made: dict[tuple[tuple[str, str | None], Mask], list[DataFile]] = {}

    def of(self, file: DataFile, search: KeySearch, found: Mapping[str, Found]) -> list[DataFile]:
        """Gives no file if no row is left."""
        if (key := (file.identity, search.mask)) not in self._made:
            partition = [part for part in file.path.split("/")[:-1] if "=" in part]
            path = "/".join([self._folder, *partition, f"part-{len(self._made)}.parquet"])
            copy = _copy(search, file.location, found.get(file.path, Found()), self._root, path)
            self._made[key] = [replace(copy, partition_value=file.partition_value)] if copy else []
        return self._made[key]


def _erased_version(holding: KeptHolding, copies: _Copies) -> SavedVersion:
    saved, files = holding.kept.saved, []
    for file in saved.files:
        files += copies.of(file, holding.search, holding.files) if holding.needs_copy(file) else [file]
    state = replace(saved.state, data_version=after_erasure(saved.state.data_version)) if holding.files else saved.state
    return replace(saved, files=files, state=state)


def _copy(
    search: KeySearch, file: Location, found: Found, root: Location, path: str, pinned: Keys | None = None
) -> DataFile | None:
    """Gives None if no row is left."""
    target = root / unquote(path)
    rows_left = search.copy(file, target, pinned) - (found.rows if search.mask is None else 0)
    info = target.info()
    if not (info and (copy := describe(path, info)).rows == rows_left):
        raise WarehouseError(f"The copy of {file} lacks the {rows_left} row(s) that were planned. Repeat the command.")
    if not rows_left:
        target.delete()
    return copy if rows_left else None


def _next_state(state: State, changed_files: list[DataFile], events: dict[str, str | None]) -> State:
    """The inputs stay: with the keys erased, those inputs give just these rows."""
    state = replace(state, event_files=[kept for path in state.event_files if (kept := events.get(path, path))])
    if not changed_files:
        return state
    if state.inputs.passed_checks:
        # The keys may be let in again before the next run, which must then compute their slices too.
        state = replace(state, inputs=state.inputs._replace(passed_checks=new_token()))
    changed = {str(file.day) for file in changed_files} & state.days.keys()
    days = state.days | {day: Day(state.days[day].inputs, None, new_token()) for day in changed}
    return replace(state, data_version=after_erasure(state.data_version), content=None, days=days)


def rewrite_run_log(warehouse: Warehouse, edit: Callable[[dict[str, Any]], dict[str, Any]]) -> int:
    """Passes each row's messages through `edit`, and removes the past. Gives the number of rows that changed."""
    with warehouse.turn(RUN_LOG):
        stored = warehouse.open(RUN_LOG)
        if (log := stored.log).delta is None:
            return 0
        log.require_writable()
        earlier_files, transaction, count = purge.data_files(log), Transaction(stored, ERASE), 0
        for file in log.files:
            # Another program's DELETE may have left a deletion vector, whose rows are still on disk.
            with opened(file.location) as parquet:
                schema = pa.schema(map(without_views, parquet.schema_arrow))
                table = pa.Table.from_batches(live_batches(parquet, deleted_positions(file)), schema)
            before = table.select(["table_fqn", "error_type", "error_message", "notes"]).to_pylist()
            after = list(map(edit, before))
            if after == before and not file.deletion_vector:
                continue
            count += sum(old != new for old, new in zip(before, after, strict=True))
            for name in ("error_message", "notes"):
                column = table.schema.field(name)
                values = pa.array([row[name] for row in after], column.type)
                table = table.set_column(table.column_names.index(name), column, values)
            transaction.write_file([table], table.schema)
            transaction.remove([file])
        purge.purge(DeltaLog(log.location, transaction.commit()), earlier_files)
    return count
