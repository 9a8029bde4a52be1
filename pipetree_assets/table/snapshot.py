"""One of our tables at one version: its Delta log together with the state that the version names."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cached_property

from pipetree_assets.config.model import Table
from pipetree_assets.errors import MissingFileError, WarehouseError, start_over
from pipetree_assets.storage import Location
from pipetree_assets.table.erasures import ColumnNames, Erasures
from pipetree_assets.table.log.data_files import DataFile
from pipetree_assets.table.log.delta_log import DeltaLog
from pipetree_assets.table.migrations import read_state
from pipetree_assets.table.source_files import SourceFiles
from pipetree_assets.table.state import Basis, State, fingerprint, new_token
from pipetree_assets.table.state_number import HIGH_WATER_MARK, STATE, lost_state_number

EXECUTION_ID = "pipetree.execution_id"
# The table's data version before and after a commit, by which a child finds the commits that it has not taken in.
DATA_VERSIONS = "pipetree.data_versions"
RENAMED_TO = "pipetree.renamed_to"


class Snapshot:
    def __init__(
        self, fqn: str, log: DeltaLog, state_folder: Location, erasures: Erasures, *, starting_over: bool = False
    ) -> None:
        self.fqn = fqn
        self.log = log
        self.state_folder = state_folder
        self.erasures = erasures
        self.is_starting_over = starting_over
        self.state_number = log.transaction(STATE)
        if self.state_number is None and log.delta:
            self.state_number = lost_state_number(log, state_folder)
        self.outside_write: int | None = None
        # After another program's RESTORE: the numbers of the states that it has brought back, or else its version.
        self.restored_states: list[int | None] = []
        self.stateless_restore: int | None = None
        self.has_state = False
        self.source_files = SourceFiles(state_folder, {})
        try:
            self.state = self._read_state()
            self.has_state = True
        except WarehouseError:
            if not starting_over:
                raise
            self.state = State()

    @property
    def high_water_mark(self) -> int:
        """No surrogate key above this has been given."""
        return self.log.transaction(HIGH_WATER_MARK) or self.state.high_water_mark

    def column_names(self, table: Table) -> ColumnNames:
        return self.erasures.column_names(table, (field["name"] for field in self.log.schema["fields"]))

    def new_folder_name(self) -> str:
        """Names the version it is meant for: once the table is past that, what it doesn't list is garbage."""
        return f"v{self.log.version + 1}-{new_token()}"

    def state_file(self, number: int) -> Location:
        return self.state_folder / f"{number}.json"

    def require_files(self, files: Iterable[DataFile], event_files: Iterable[str]) -> None:
        needed = [place for file in files for place in (file.location, file.marks and file.marks.file) if place]
        for location in [*needed, *(self.state_folder / path for path in event_files)]:
            if location.info() is None:
                raise MissingFileError(
                    f"{location}, a file of {self.fqn}, is missing. Restore it from a backup. {start_over(self.fqn)}"
                )

    def is_result_of(self, inputs: str | None) -> bool:
        return inputs is not None and (inputs == self.state.inputs or self._hint(inputs).info() is not None)

    def note_result_of(self, inputs: str, basis: Basis | None) -> None:
        """Records, without a commit, that these inputs change nothing. Losing the hint costs only work."""
        (self.state_folder / "hints").delete()
        with suppress(OSError):
            self._hint(inputs).create(json.dumps([inputs, asdict(basis)]).encode() if basis else b"")

    @cached_property
    def latest(self) -> State:
        """The state, with the inputs and the basis of a later run that changed nothing."""
        for hint in (self.state_folder / "hints").files():
            with suppress(OSError, ValueError, TypeError):
                inputs, basis = json.loads(hint.location.read_bytes())
                if hint.location.name == self._hint(inputs).name:
                    return replace(self.state, inputs=inputs, basis=Basis(**basis))
        return self.state

    def _hint(self, inputs: str) -> Location:
        return self.state_folder / f"hints/{fingerprint(self.state_number, self.outside_write, inputs)}"

    def _read_state(self) -> State:
        if self.log.version < 0:
            return State()
        if self.state_number is None:
            raise WarehouseError(
                f"{self.log.location} is a Delta table that we did not write. Move it away, or give ours another name. "
                + start_over(self.fqn)
            )
        file = self.state_file(self.state_number)
        try:
            state = read_state(file, self.log)
            layers = {}
            for path in state.source_files:
                file = self.state_folder / path
                layers[path] = dict(json.loads(file.read_bytes()))
        except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
            is_missing = isinstance(error, FileNotFoundError)
            raise (MissingFileError if is_missing else WarehouseError)(
                f"The state of {self.fqn}, {file}, is {'missing' if is_missing else 'damaged'}. "
                f"Restore it from a backup. {start_over(self.fqn)}"
            ) from None
        self.source_files = SourceFiles(self.state_folder, layers)
        state = self.source_files.unpack(state)
        later = range(self.log.version, state.version, -1)
        for version in later:
            info = self.log.commit_info(version) or {}
            # A newer commit of ours names a newer state in its last line. Delta found none, so that line is lost.
            if STATE in info:
                raise self.log.unreadable(f"the log entry of version {version} has been cut short")
            if (name := info.get(RENAMED_TO, self.fqn)) != self.fqn and self.log.commit_info(version + 1) is None:
                raise WarehouseError(
                    f"{self.fqn} is being renamed to {name}. Declare that, with renamed_from, and run it."
                )
            if self.log.changes_rows(version):
                self.outside_write = version
                return self._as_restored(state, later).after_outside_write(version)
        return state

    def _as_restored(self, state: State, later: range) -> State:
        """Delta's RESTORE brings back rows only. With the state of that time, what it took away is delivered again."""
        restores = (v for v in later if (self.log.commit_info(v) or {}).get("operation") == "RESTORE")
        if (restore := next(restores, None)) is None:
            return state
        with suppress(WarehouseError):
            then = Snapshot(self.fqn, self._log_restored_by(restore), self.state_folder, self.erasures)
            if then.stateless_restore is None:
                self.restored_states = [then.state_number, *then.restored_states]
                # These never go back.
                kept = ("version", "execution_id", "now", "high_water_mark", "data_version", "epoch")
                return replace(then.state, **{name: getattr(state, name) for name in kept})
        self.stateless_restore = restore
        return state

    def _log_restored_by(self, restore: int) -> DeltaLog:
        """A RESTORE may name a time in place of a version. The version is then the last one with the same files."""
        location = self.log.location
        named = str((self.log.commit_info(restore) or {}).get("operationParameters", {}).get("version"))
        files = {file.identity for file in DeltaLog(location, restore).files}
        for version in range(int(named) if named.isdigit() else restore - 1, -1, -1):
            log = DeltaLog(location, version)
            if {file.identity for file in log.files} == files:
                return log
        raise WarehouseError(f"No version of {self.fqn} has the files that version {restore} restored.")
