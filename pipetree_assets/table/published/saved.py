"""Versions that outlive their log, as lists of files.

A pin may keep a version for years, and `erase` must change one. Delta's log allows neither. So a vacuum or an erasure
writes down the files of each version that is still needed, and its commit names that list. The versions share the
table's folder, and any file that they have in common.
"""

import json
import secrets
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from pipetree_assets.errors import MissingFileError, WarehouseError
from pipetree_assets.storage import Location
from pipetree_assets.table.log.data_files import DataFile
from pipetree_assets.table.log.deletion_vectors import DeletionVector
from pipetree_assets.table.log.our_keys import SAVED_VERSIONS
from pipetree_assets.table.snapshot import Snapshot
from pipetree_assets.table.state.model import State
from pipetree_assets.table.transaction import Transaction

if TYPE_CHECKING:
    from pipetree_assets.table.workspace import Workspace

# What a reader needs of a version's state. The rest may quote values, as a watermark does.
_STATE_FIELDS = ("identity", "column_ids", "data_version", "pii", "has_unknown_member")


@dataclass(frozen=True)
class SavedVersion:
    """It has the names that the columns had in that version."""

    version: int
    schema: Mapping[str, Any]
    partition_by: str | None
    state: State
    files: Sequence[DataFile]

    @staticmethod
    def of(table: Snapshot) -> "SavedVersion":
        stored = replace(table.stored_state, column_ids=dict(table.columns.stored_ids))
        state = State(**{name: getattr(stored, name) for name in _STATE_FIELDS})
        return SavedVersion(table.version, table.log.schema, table.log.partition_by, state, table.log.files)

    def open(self, latest: Snapshot, work: "Workspace | None") -> Snapshot:
        """Presents it under today's names."""
        columns = latest.columns.for_fields(self.schema["fields"], self.state.column_ids)
        schema = {**self.schema, "fields": [{**column.stored[0], "name": column.name} for column in columns]}
        state = replace(self.state.renamed(columns.renames), column_ids=columns.ids)
        table = latest.with_files(self.files, work, schema=schema, partition_by=self.partition_by, state=state)
        table.columns, table.is_saved = columns, True
        return table


def saved_versions(table: Snapshot) -> dict[int, SavedVersion]:
    if (name := saved_file_name(table)) is None:
        return {}
    file = table.state_folder / name
    try:
        found = [_from_json(table.location, fields) for fields in json.loads(file.read_bytes())]
    except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
        kind, word = (MissingFileError, "missing") if isinstance(error, OSError) else (WarehouseError, "damaged")
        raise kind(
            f"The list of the pinned versions of {table.fqn}, {file}, is {word}. Restore it from a backup. "
            "To give those versions up, write [] into the file."
        ) from None
    return {saved.version: saved for saved in found}


def saved_file_name(table: Snapshot) -> str | None:
    """Gives the list's path in the state folder."""
    number = table.log.transaction(SAVED_VERSIONS)
    return f"{number}.saved" if number else None


def save_versions(transaction: Transaction, table: Snapshot, versions: Iterable[SavedVersion]) -> None:
    """These take the place of all that the table has saved."""
    if listed := list(map(_to_json, versions)):
        number = secrets.randbits(62) + 1
        transaction.name_file(
            SAVED_VERSIONS, number, table.state_folder / f"{number}.saved", json.dumps(listed).encode()
        )
    elif saved_file_name(table):
        transaction.set_number(SAVED_VERSIONS, 0)


def _to_json(saved: SavedVersion) -> dict[str, Any]:
    files = [
        [file.path, file.size, file.rows, file.open_rows, file.partition_value, vector and vector.to_json()]
        for file in saved.files
        for vector in [file.deletion_vector]
    ]
    return vars(saved) | {"state": {name: getattr(saved.state, name) for name in _STATE_FIELDS}, "files": files}


def _from_json(table: Location, fields: dict[str, Any]) -> SavedVersion:
    files = [
        DataFile(path, table / unquote(path), size, rows, open_rows, day, {}, DeletionVector.from_json(table, vector))
        for path, size, rows, open_rows, day, vector in fields["files"]
    ]
    return SavedVersion(fields["version"], fields["schema"], fields["partition_by"], State(**fields["state"]), files)
