"""One of our tables at one version: its Delta log together with the state that the version names."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from pipetree_assets.caching import cached_property
from pipetree_assets.config.by_name import spellings
from pipetree_assets.config.model import Table
from pipetree_assets.errors import WarehouseError
from pipetree_assets.storage import Location
from pipetree_assets.table.erasing.hashes import Erasures
from pipetree_assets.table.log.data_files import DataFile, count_rows
from pipetree_assets.table.log.delta_log import DeltaLog
from pipetree_assets.table.log.our_keys import EXECUTION_ID, HIGH_WATER_MARK, OPTIMIZE
from pipetree_assets.table.schema.columns import Columns
from pipetree_assets.table.schema.former_names import FormerNames
from pipetree_assets.table.state.inputs import Inputs
from pipetree_assets.table.state.model import State, fingerprint, new_token
from pipetree_assets.table.state.reading import FoundState, find_state, state_number
from pipetree_assets.table.state.source_files import SourceFiles

if TYPE_CHECKING:
    from pipetree_assets.table.workspace import Workspace

# It is the one table that has no state.
RUN_LOG = "_meta.pipeline_run_log"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Snapshot:
    """Presents `columns`, `state` and `partition_by` under today's names. Only `log` has the stored ones.

    Today's names are those of `declared`. An earlier version and a quarantine table take them from `owner`, the
    newest snapshot of the table itself, by the columns' ids.
    """

    def __init__(
        self,
        fqn: str,
        log: DeltaLog,
        state_folder: Location,
        erasures: Erasures,
        *,
        starting_over: bool = False,
        declared: Table | None = None,
        owner: "Snapshot | None" = None,
    ) -> None:
        # The name that it is stored under, which is the former one while a rename is pending.
        self.fqn = fqn
        self.declared: Table | None = owner.declared if owner else declared
        self._owner = owner
        self.log = log
        self.state_folder = state_folder
        self.erasures = erasures
        self.is_starting_over = starting_over
        # For a snapshot from `with_files`: the committed one that it was made of, and where its new files are.
        self.base: Snapshot | None = None
        self.work: Workspace | None = None
        # Such a snapshot may be a `SavedVersion`, whose files are read without regard to the log.
        self.is_saved = False
        found, self.has_state = FoundState(State(), SourceFiles(state_folder, {})), True
        self.state_number = None
        if self.exists and fqn != RUN_LOG:
            self.state_number = state_number(log, state_folder)
            try:
                found = find_state(fqn, log, state_folder, self.state_number)
            except WarehouseError:
                if not starting_over:
                    raise
                self.has_state = False
        self.stored_state, self.source_files = found.state, found.source_files
        # `FoundState` explains these three.
        self.outside_write = found.outside_write
        self.restored_states = found.restored_states
        self.stateless_restore = found.stateless_restore

    @property
    def id(self) -> str:
        """The id survives a rename, and is new after a drop. A table that does not exist has an empty one."""
        return self.stored_state.table_id or (str(self.log.delta.metadata().id) if self.log.delta else "")

    @property
    def version(self) -> int:
        return self.log.version

    @property
    def exists(self) -> bool:
        return self.log.delta is not None

    @property
    def row_count(self) -> int | None:
        """It is unknown if another program has written files without statistics."""
        return count_rows(self.files)

    @cached_property
    def files(self) -> Sequence[DataFile]:
        return self.log.files

    @cached_property
    def schema(self) -> Mapping[str, Any]:
        """Gives the columns in Delta's JSON form."""
        if not (self._owner or (self.declared and self.declared.new_names)):
            return self.log.schema
        return {**self.log.schema, "fields": [{**column.stored[0], "name": column.name} for column in self.columns]}

    @cached_property
    def partition_by(self) -> str | None:
        return self.log.partition_by and self.columns.renames.get(self.log.partition_by, self.log.partition_by)

    @cached_property
    def columns(self) -> Columns:
        fields, recorded = self.log.schema["fields"], self.stored_state.column_ids
        if self._owner:
            return self._owner.columns.for_fields(fields, recorded)
        former_names = FormerNames.read(self.erasures.folder)
        ids = former_names.assign_ids([field["name"] for field in fields], recorded)
        new_names = self.declared.new_names if self.declared else {}
        return Columns(fields, ids, new_names, former_names.with_declared(new_names, ids), self.declared)

    @cached_property
    def state(self) -> State:
        stored = self.stored_state
        may_differ = self._owner or (self.declared and self.declared.new_names) or not stored.column_ids
        if not (stored.is_built and may_differ):
            return stored
        return replace(stored.renamed(self.columns.renames), column_ids=self.columns.ids)

    def at(self, version: int) -> "Snapshot":
        """Opens an earlier version, even if its state is gone."""
        log, owner = DeltaLog(self.log.location, version), self._owner or self
        return Snapshot(self.fqn, log, self.state_folder, self.erasures, starting_over=True, owner=owner)

    def with_files(
        self,
        files: Sequence[DataFile],
        work: "Workspace | None",
        *,
        schema: Mapping[str, Any] | None = None,
        partition_by: str | None = None,
        state: State | None = None,
    ) -> "Snapshot":
        """Gives the table with other rows, which no commit names: as a dry run would leave it, or cut to some keys.

        The files have today's names. Those that are not the table's own were staged in `work`, if there are any.
        """
        other, former_names = copy(self), self.columns.former_names
        other.base, other.work, other.files, other.partition_by = self.base or self, work, files, partition_by
        other.schema, other.state = schema or self.schema, state or self.state
        ids = former_names.assign_ids([field["name"] for field in other.schema["fields"]], self.columns.ids)
        other.columns = Columns(other.schema["fields"], ids, {}, former_names, self.declared)
        return other

    def stored_and_staged(self, files: Sequence[DataFile]) -> tuple[Sequence[DataFile], Sequence[DataFile]]:
        """Parts the files that the log lists from those that it does not."""
        if self.base is None:
            return files, []
        if self.is_saved:
            return [], files
        paths = {file.path for file in self.log.files}
        return [file for file in files if file.path in paths], [file for file in files if file.path not in paths]

    def is_pii(self, name: str | None) -> bool:
        """A `pii` mark holds under every name that its column has had. Given None, says whether any column has one."""
        if self.declared is None:
            return False
        if self.declared.is_pii(name):
            return True
        return name is not None and not self.declared.pii_columns.isdisjoint(self.columns.former_names.sharing(name))

    def was_pii(self, name: str) -> bool:
        """Says whether the column was marked `pii` when this version was written, under its name of that time."""
        column = self.columns.find(name)
        return any(each.lower() in self.state.pii for each in [name, *(column.stored_names if column else [])])

    def with_ids(self, state: State, names: list[str]) -> State:
        """Gives the state as it is to be stored with a schema of these names."""
        columns = self.columns
        if names == list(columns.stored_ids):
            ids = dict(columns.stored_ids)
        else:
            known = [state.column_ids, columns.ids, columns.stored_ids, self._owner.columns.ids if self._owner else {}]
            ids = columns.former_names.assign_ids(names, *known)
        # A commit that leaves a rename pending, or undoes one, stores the former name.
        today = {name: columns.by_id(column_id) for name, column_id in ids.items()}
        stored = spellings(names)
        back = {now.name: name for name, now in today.items() if now and now.name not in stored}
        return replace(state.renamed(back), table_id=self.id, column_ids=ids)

    @property
    def high_water_mark(self) -> int:
        """No surrogate key above this has been given."""
        return max(self.log.transaction(HIGH_WATER_MARK) or 0, self.state.high_water_mark)

    @property
    def location(self) -> Location:
        return self.log.location

    @property
    def stored_fields(self) -> pa.Schema:
        """The columns as Arrow fields, under their stored names."""
        return pa.schema(self.log.delta.schema().to_arrow() if self.log.delta else [])

    def maxima(self, column: str) -> list[Any]:
        """Gives the highest value of an audit column in each file whose statistics have one."""
        return self.log.maxima(column)

    def version_by(self, token: str) -> int | None:
        """Finds the recent version that a run committed with this token."""
        return self.log.version_by(token)

    def has_moved(self) -> bool:
        """Whether the table has a later version by now."""
        return self.log.has_moved()

    def is_outdated(self) -> bool:
        """Says whether the table has been written, dropped or moved since it was opened."""
        is_gone = self.exists and not (self.log.entry_stamp() or any((self.location / "_delta_log").children()))
        return is_gone or self.has_moved()

    def version_of_run(self, execution_id: int) -> int | None:
        """Finds the run's last commit. A compaction of events has the id of the run before it, and is passed over."""
        commits = ((version, info) for version, info in self.log.history() if info.get("operation") != OPTIMIZE)
        return next((version for version, info in commits if info.get(EXECUTION_ID) == execution_id), None)

    def committed_at(self, version: int) -> datetime | None:
        """Gives None if the entry has expired, or its writer gave no time."""
        milliseconds = (self.log.commit_info(version) or {}).get("timestamp")
        return _EPOCH + timedelta(milliseconds=milliseconds) if milliseconds else None

    def require_writable(self) -> None:
        self.log.require_writable()

    def new_folder_name(self) -> str:
        """Names the version it is meant for: once the table is past that, what it doesn't list is garbage."""
        return f"v{self.log.version + 1}-{new_token()}"

    def note_result_of(self, inputs: Inputs) -> None:
        """Records, without a commit, that these inputs change nothing. Losing the hint costs only work."""
        (self.state_folder / "hints").delete()
        with suppress(OSError):
            self._hint.create(json.dumps(inputs.to_json()).encode())

    def uncommitted_inputs(self) -> Inputs | None:
        """Gives those of the last run, if it changed nothing."""
        with suppress(OSError, ValueError, TypeError):
            return Inputs.of(json.loads(self._hint.read_bytes()))
        return None

    def state_to_keep(self) -> State:
        """Gives the state for a commit that builds nothing. A hint ends with any commit, so the state takes it in."""
        return replace(self.state, inputs=self.uncommitted_inputs() or self.state.inputs)

    @property
    def _hint(self) -> Location:
        return self.state_folder / f"hints/{fingerprint(self.state_number, self.outside_write)}"
