"""Writes one entry of a Delta log, if no one else has written it.

`deltalake` can commit files that an engine wrote, but not all that one of our commits may need. In 1.7 it changes
the schema only by dropping every file, then gives the table a new id, and ignores a change of partition columns.
"""

import json
import logging
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

from deltalake import DeltaTable
from deltalake.exceptions import DeltaError

from pipetree_assets.caching import cached_property
from pipetree_assets.errors import CommitConflictError, TransientError, WarehouseError, looks_transient
from pipetree_assets.storage import Location
from pipetree_assets.table.log.data_files import DataFile, add_actions, listed_files
from pipetree_assets.table.log.protocol import Protocol

_CHECKPOINT_EVERY = 20
_TOKEN = "pipetree.run"
# How far back a run looks for its own commit. It does so within moments, so few others can have come since.
RECENT_COMMITS = 100


@dataclass(frozen=True)
class Commit:
    """The content of one log entry. `Transaction` builds it."""

    operation: str
    # Delta's JSON form of the schema.
    schema: Mapping[str, Any]
    partition_by: str | None = None
    added: Sequence[DataFile] = ()
    removed: Sequence[DataFile] = ()
    # Numbers that Delta keeps by name, through checkpoints too.
    transactions: Mapping[str, int] = field(default_factory=dict)
    info: Mapping[str, Any] = field(default_factory=dict)
    changes_data: bool = True
    # Lets the run that made the commit know it again.
    token: str | None = None
    # The table's comment. None leaves it as it is.
    description: str | None = None
    # Switches deletion vectors on or off. None leaves the table as it is.
    deletion_vectors: bool | None = None


class DeltaLog:
    """A Delta table at one version, or the place for one (version -1)."""

    def __init__(self, location: Location, version: int | None = None) -> None:
        self.location = location
        self.delta = self._load(version) if self._has_log() else None
        self.version = self.delta.version() if self.delta else -1
        self.schema: dict[str, Any] = json.loads(self.delta.schema().to_json()) if self.delta else {"fields": []}
        self.partition_by = next(iter(self.delta.metadata().partition_columns), None) if self.delta else None
        self.protocol = Protocol.of(self.delta) if self.delta else Protocol()
        self._transactions: dict[str, int | None] = {}

    @property
    def properties(self) -> Mapping[str, str]:
        return self.protocol.properties if self.delta else {}

    @cached_property
    def files(self) -> list[DataFile]:
        return listed_files(self.delta, self.location, self.partition_by) if self.delta else []

    def maxima(self, column: str) -> list[Any]:
        """Gives a column's highest value in each file whose statistics have one."""
        if self.delta is None:
            return []
        files = add_actions(self.delta)
        bounds = (files[name] for name in files.column_names if name.lower() == f"max.{column.lower()}")
        return [value for bound in bounds for value in bound.to_pylist() if value is not None]

    def transaction(self, name: str) -> int | None:
        if name not in self._transactions:
            self._transactions[name] = self.delta.transaction_version(name) if self.delta else None
        return self._transactions[name]

    def search_entries(self, name: str) -> tuple[int | None, int]:
        """Gives the newest value of a `txn` in the entries themselves, and the version at which the search ended.

        With `delta.setTransactionRetentionDuration` set, another program's checkpoint drops those of an idle table.
        """
        for version in range(self.version, -1, -1):
            if (transactions := self.actions(version, "txn")) is None:
                return None, version
            for transaction in transactions:
                if transaction["appId"] == name:
                    return transaction["version"], version
        return None, -1

    def actions(self, version: int, kind: str) -> list[dict[str, Any]] | None:
        """Gives the actions of one kind in one entry; None if the entry has expired."""
        try:
            lines = self._entry(version).read_bytes().splitlines()
        except FileNotFoundError:
            return None
        if not lines:
            raise self.unreadable(f"{self._entry(version).name} is empty")
        found = (json.loads(line).get(kind) for line in lines if f'"{kind}"'.encode() in line)
        return [action for action in found if action]

    def commit_info(self, version: int) -> dict[str, Any] | None:
        found = self.actions(version, "commitInfo")
        return None if found is None else next(iter(found), {})

    def history(self, since: int = 0) -> Iterator[tuple[int, dict[str, Any]]]:
        """Gives each version with its `commitInfo`, newest first, as far back as the log reaches."""
        for version in range(self.version, max(since, 0) - 1, -1):
            if (info := self.commit_info(version)) is None:
                return
            yield version, info

    def version_by(self, token: str) -> int | None:
        """Finds the recent version that was committed with this token."""
        recent = self.history(since=self.version - RECENT_COMMITS + 1)
        return next((version for version, info in recent if info.get(_TOKEN) == token), None)

    def changes_rows(self, version: int) -> bool:
        """Says whether the entry changes rows, or the names and types of columns. An expired one may have."""
        added, removed = self.actions(version, "add"), self.actions(version, "remove")
        if added is None or removed is None or any(file["dataChange"] for file in added + removed):
            return True
        for metadata in self.actions(version, "metaData") or []:
            if version == 0 or self.actions(version - 1, "commitInfo") is None:
                return True
            before = DeltaLog(self.location, version - 1).schema
            return plain_schema(json.loads(metadata["schemaString"])) != plain_schema(before)
        return False

    def entry_stamp(self) -> str | None:
        """Differs if the table has since been dropped, or made anew up to this version. None without an entry."""
        info = self._entry(self.version).info() if self.delta else None
        return info.stamp if info else None

    def has_moved(self) -> bool:
        return self._entry(self.version + 1).info() is not None or self._is_outdated()

    def require_writable(self) -> None:
        if features := self.protocol.unwritable_features:
            raise WarehouseError(
                f"{self.location} uses Delta features that we do not write: {', '.join(features)}. "
                "Switch them off or drop them with ALTER TABLE, or move the table away."
            )

    def changes_metadata(self, commit: Commit) -> bool:
        described = (None, self.delta.metadata().description if self.delta else None)
        return (
            (commit.schema, commit.partition_by) != (self.schema, self.partition_by)
            or commit.description not in described
            or self._protocol_after(commit) != self.protocol
        )

    def commit(self, commit: Commit) -> int:
        """Makes the next version, or raises `CommitConflictError` if someone else has."""
        content = "".join(json.dumps(action, separators=(",", ":")) + "\n" for action in self._actions(commit)).encode()
        version = self.version + 1
        entry = self._entry(version)
        if self._is_outdated():
            raise CommitConflictError(f"Someone else wrote {self.location}, and has removed the log before that.")
        try:
            entry.create(content)
        except (OSError, TransientError) as error:
            # The answer to a request that succeeded can get lost, and its repeat then finds the entry taken.
            found = entry.read_bytes() if entry.info() else None
            if found is None:
                raise
            if found != content:
                raise CommitConflictError(f"Someone else wrote version {version} of {self.location}.") from error
        if version == 0:
            # Tells a table that has lost its log from a first load that was killed.
            with suppress(OSError, TransientError):
                (self.location / "_committed").create(b"")
        # With a checkpoint, the readers of a table that is plain again need none of the entries that had vectors.
        is_plain_again = self.protocol.may_have_vectors and not self._protocol_after(commit).may_have_vectors
        if is_plain_again or (version and version % _CHECKPOINT_EVERY == 0):
            self._checkpoint(version)
        return version

    def _protocol_after(self, commit: Commit) -> Protocol:
        protocol, adds_vectors = self.protocol, any(file.deletion_vector for file in commit.added)
        if commit.deletion_vectors or (adds_vectors and not protocol.may_have_vectors):
            protocol = protocol.with_vectors_on()
        if commit.deletion_vectors is False:
            removed = {file.identity for file in commit.removed}
            keeps_vectors = any(file.deletion_vector and file.identity not in removed for file in self.files)
            protocol = protocol.with_vectors_off(some_remain=adds_vectors or keeps_vectors)
        return protocol

    def _actions(self, commit: Commit) -> list[dict[str, Any]]:
        now = int(time.time() * 1000)
        info = {"timestamp": now, "operation": commit.operation, "operationParameters": {}, "txnId": str(uuid.uuid4())}
        info |= {_TOKEN: commit.token} if commit.token else {}
        actions: list[dict[str, Any]] = [{"commitInfo": {**info, "engineInfo": "pipetree-assets", **commit.info}}]
        protocol = self._protocol_after(commit).to_json()
        if self.delta is None or protocol != self.protocol.to_json():
            actions.append({"protocol": protocol})
        if self.changes_metadata(commit):
            actions.append({"metaData": self._metadata(commit, now)})
        for file in commit.removed:
            removal = {"deletionTimestamp": now, "extendedFileMetadata": True}
            actions.append({"remove": _file_action(file, self.partition_by, commit) | removal})
        for file in commit.added:
            addition = {"modificationTime": now, "stats": json.dumps(file.stats, separators=(",", ":"))}
            actions.append({"add": _file_action(file, commit.partition_by, commit) | addition})
        for name, number in commit.transactions.items():
            actions.append({"txn": {"appId": name, "version": number, "lastUpdated": now}})
        return actions

    def _metadata(self, commit: Commit, now: int) -> dict[str, Any]:
        before = self.delta.metadata() if self.delta else None
        return {
            "id": before.id if before else str(uuid.uuid4()),
            "name": before.name if before else None,
            "description": before.description if before and commit.description is None else commit.description,
            "format": {"provider": "parquet", "options": {}},
            "schemaString": json.dumps(commit.schema),
            "partitionColumns": [commit.partition_by] if commit.partition_by else [],
            "configuration": dict(self._protocol_after(commit).properties),
            "createdTime": before.created_time if before else now,
        }

    def _checkpoint(self, version: int) -> None:
        try:
            self._load(version).create_checkpoint()
        except Exception as error:
            # The commit stands; without the checkpoint the table only opens more slowly.
            logging.getLogger(__name__).warning("No checkpoint was written for %s: %s", self.location, error)

    def _is_outdated(self) -> bool:
        """`erase` removes entries, oldest first. Our entry's name is then free again, where no reader looks."""
        if self.delta and self._entry(self.version).info():
            return False
        numbers = (file.path[:20] for file in (self.location / "_delta_log").children()[1])
        return any(number.isdigit() and int(number) > self.version for number in numbers)

    def _entry(self, version: int) -> Location:
        return self.location / f"_delta_log/{version:020d}.json"

    def _has_log(self) -> bool:
        # To list a log of a thousand entries takes longer than to read it.
        if self._entry(0).info() or (self.location / "_delta_log/_last_checkpoint").info():
            return True
        folders, files = self.location.children()
        _, entries = (self.location / "_delta_log").children()
        if any(not entry.path.startswith(".") for entry in entries):
            return True
        # Only a first load that was killed, or is under way, leaves files and no log.
        others = [name for name in folders if name != "_delta_log" and not name.startswith("v0-")]
        # Some object stores go on listing a folder whose files were deleted.
        has_files = any(not file.path.startswith(".") for file in files)
        if (has_files or any((self.location / name).files() for name in others)) and not self._entry(0).info():
            raise self.unreadable("the folder holds files but no Delta log")
        return False

    def _load(self, version: int | None) -> DeltaTable:
        scheme, is_url, rest = self.location.url.partition("://")
        url = f"{scheme}://{quote(rest, safe='/=@')}" if is_url else f"file://{quote(scheme)}"
        try:
            return DeltaTable(url, version=version, storage_options=self.location.storage_options)
        except (DeltaError, OSError) as error:
            if looks_transient(str(error)):
                raise TransientError(f"{self.location}: {error}") from None
            raise self.unreadable(str(error)) from None

    def unreadable(self, cause: str) -> WarehouseError:
        return WarehouseError(
            f"The Delta table at {self.location} can't be read: {cause}. "
            "Nothing was written. Restore its _delta_log from a backup, or move the folder away to start again."
        )


def plain_schema(kind: Any) -> Any:
    """Gives a schema or type in Delta's JSON form, without comments and constraints."""
    if isinstance(kind, dict):
        plain = {"metadata": {}, "nullable": True} if "nullable" in kind else {}
        return {key: plain_schema(part) for key, part in kind.items()} | plain
    return list(map(plain_schema, kind)) if isinstance(kind, list) else kind


def _file_action(file: DataFile, partition_by: str | None, commit: Commit) -> dict[str, Any]:
    values = {partition_by: file.partition_value} if partition_by else {}
    action = {"path": file.path, "partitionValues": values, "size": file.size, "dataChange": commit.changes_data}
    return action | ({"deletionVector": file.deletion_vector.to_json()} if file.deletion_vector else {})
