"""The one way to change a table: updates are collected, checked, and committed once if no one else has been first.

Say the table is at version 4, whose log entry names the state file `71.json`:

    before      _delta_log/…4.json -> v4-aa/part.parquet, 71.json
    write       v5-bb/part.parquet, and then 93.json          nothing refers to either, so a crash leaves version 4
    commit      _delta_log/…5.json -> v5-bb/part.parquet, 93.json

The log entry is created only if it does not exist. If another run has made version 5 first, ours fails with
`CommitConflictError`, its files are discarded, and the next attempt starts from that run's table.
"""

import secrets
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any, Self

import pyarrow as pa

from pipetree_assets.config.model import Table
from pipetree_assets.errors import CommitConflictError
from pipetree_assets.storage import LocalLocation, Location
from pipetree_assets.storage.parquet import Rows, write_parquet
from pipetree_assets.table.files.foreign_files import require_our_calendar
from pipetree_assets.table.log.data_files import DataFile, count_by_day, count_rows, describe
from pipetree_assets.table.log.delta_log import Commit
from pipetree_assets.table.log.our_keys import DATA_VERSIONS, EXECUTION_ID, HIGH_WATER_MARK, STATE
from pipetree_assets.table.snapshot import Snapshot
from pipetree_assets.table.state.model import State


class Transaction:
    """A write to one version of a table. An error in its `with` block discards all that it has written."""

    def __init__(self, table: Snapshot, operation: str) -> None:
        self._table, self._log = table, table.log
        self._commit = Commit(operation, self._log.schema, self._log.partition_by)
        self._folders: list[Location] = []
        self._named_files: list[Location] = []
        self._arrow_folder = ""
        self._may_stand = False
        # None leaves the table's state as it is.
        self.state: State | None = None
        # What the user should know about this write.
        self.notes: list[str] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        if error:
            self.discard()

    def new_folder(self, root: Location | None = None) -> str:
        """Names a folder for new files, by default within the table's own. The commit flushes it to disk."""
        name = self._table.new_folder_name()
        self._folders.append((root or self._log.location) / name)
        return name

    def write_file(self, batches: Iterable[Rows], schema: pa.Schema, partition_value: str | None = None) -> None:
        """Adds a file of rows that are in our own process."""
        self._arrow_folder = self._arrow_folder or self.new_folder()
        path = f"{self._arrow_folder}/part-{len(self._commit.added)}.parquet"
        write_parquet(self._log.location / path, batches, schema)
        if (written := (self._log.location / path).info()) is None:
            raise FileNotFoundError(self._log.location / path)
        self.add([replace(describe(path, written), partition_value=partition_value)])

    def add(self, files: Iterable[DataFile]) -> None:
        self._commit = replace(self._commit, added=[*self._commit.added, *files])

    def remove(self, files: Iterable[DataFile]) -> None:
        self._commit = replace(self._commit, removed=[*self._commit.removed, *files])

    def keep_rows(self) -> None:
        """Declares that the added files hold just the rows of the removed ones, so readers see no change."""
        self._commit = replace(self._commit, changes_data=False)

    def set_schema(self, schema: Mapping[str, Any], partition_by: str | None) -> None:
        """Takes the schema in Delta's JSON form."""
        self._commit = replace(self._commit, schema=schema, partition_by=partition_by)

    def set_descriptions(self, table: Table) -> None:
        """A comment that the pipeline file does not set stays, as another program may have written it."""

        def described(field: dict[str, Any]) -> dict[str, Any]:
            comment = table.declared(field["name"]).description
            return field if comment is None else field | {"metadata": field["metadata"] | {"comment": comment}}

        schema = {**self.schema, "fields": list(map(described, self.schema["fields"]))}
        self._commit = replace(self._commit, schema=schema, description=table.description)

    def switch_deletion_vectors(self, is_on: bool | None) -> None:
        """None leaves the table as it is."""
        self._commit = replace(self._commit, deletion_vectors=is_on)

    def set_state(self, state: State, execution_id: int, high_water_mark: int = 0) -> None:
        """The high-water mark of the surrogate keys never goes down, whatever `state` says."""
        highest = max(high_water_mark, self._table.high_water_mark)
        self.state = replace(state, version=self._log.version + 1, execution_id=execution_id, high_water_mark=highest)

    def name_file(self, key: str, number: int, file: Location, content: bytes) -> None:
        """Writes a file beside the table, which the commit names by its number."""
        self._named_files.append(file)
        file.create(content)
        self.set_number(key, number)

    def set_number(self, key: str, number: int) -> None:
        """The log keeps it through checkpoints too."""
        self._commit = replace(self._commit, transactions={**self._commit.transactions, key: number})

    def record(self, info: Mapping[str, Any]) -> None:
        """Adds these facts to the entry's `commitInfo`."""
        self._commit = replace(self._commit, info={**self._commit.info, **info})

    @property
    def schema(self) -> Mapping[str, Any]:
        return self._commit.schema

    @property
    def partition_by(self) -> str | None:
        return self._commit.partition_by

    @property
    def added(self) -> list[DataFile]:
        return list(self._commit.added)

    @property
    def removed(self) -> list[DataFile]:
        return list(self._commit.removed)

    @property
    def files(self) -> list[DataFile]:
        """The table's files as they will be after the commit."""
        removed = {file.identity for file in self._commit.removed}
        return [*(file for file in self._log.files if file.identity not in removed), *self._commit.added]

    @property
    def row_count(self) -> int | None:
        """The rows after the commit; None if another program has added a file without statistics."""
        return count_rows(self.files)

    def rows_by_day(self) -> tuple[dict[str, int | None], dict[str, int | None]]:
        """Counts each day's rows before and after the commit."""
        return count_by_day(self._log.files), count_by_day(self.files)

    @property
    def changes_metadata(self) -> bool:
        return self._log.changes_metadata(self._commit)

    def commit(self, token: str | None = None) -> int:
        """Gives the new version. A later attempt of the same run can find the commit by its `token`."""
        with self:
            if self.state:
                self._write_state(self.state)
            commit = replace(self._commit, added=self._with_safe_statistics(), token=token)
            for folder in self._folders:
                folder.sync()
            # After any error but a conflict the entry may have been written, and then needs its files.
            self._may_stand = True
            try:
                return self._log.commit(commit)
            except CommitConflictError:
                self._may_stand = False
                raise

    def discard(self) -> None:
        """Deletes what has been written, unless the commit may stand."""
        if self._may_stand:
            return
        # The state file must go, or `state_number` could take it for that of the run that won.
        for written in [*self._named_files, *self._folders]:
            written.delete()
        # A first load leaves no empty folder, which would count as a table.
        for folder in self._folders if self._log.version < 0 else ():
            if isinstance(folder, LocalLocation):
                with suppress(OSError):
                    folder.path.parent.rmdir()
        self._named_files, self._folders = [], []

    def _with_safe_statistics(self) -> list[DataFile]:
        """The added files, without the lowest and highest values of columns that may hold personal data."""
        if self._table.declared is None:
            # Only the declaration could tell which those are.
            return [file.without_column_statistics() for file in self._commit.added]
        # A rollback may bring back a column of which only its state still knows that it was marked.
        marked = self.state.pii if self.state else []
        is_pii = cache(lambda name: name.lower() in marked or self._table.is_pii(name))
        return [file.without_bounds(is_pii) for file in self._commit.added]

    def _write_state(self, state: State) -> None:
        table, number = self._table, secrets.randbits(63)
        if not table.is_starting_over:
            require_our_calendar(table.log, table.state.version)
        table.columns.former_names.save()
        state = table.with_ids(state, [field["name"] for field in self.schema["fields"]])
        if state.high_water_mark:
            self.set_number(HIGH_WATER_MARK, state.high_water_mark)
        # The state's number must be the entry's last line, by which `find_state` knows an entry that is cut short.
        content = table.source_files.pack(state, self.new_folder(table.state_folder)).to_json()
        self.name_file(STATE, number, table.state_folder / f"{number}.json", content)
        versions = [table.state.data_version, state.data_version]
        self.record({EXECUTION_ID: state.execution_id, STATE: number, DATA_VERSIONS: versions})
