"""Finds in the Delta log the files, and the rows of files, that went and came in some versions."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pipetree_assets.errors import ChangesLost, WarehouseError
from pipetree_assets.table.files.change_records import named_record
from pipetree_assets.table.files.damage import is_intact
from pipetree_assets.table.log.data_files import DataFile, logged_file
from pipetree_assets.table.log.deleted_rows import deleted_positions
from pipetree_assets.table.log.delta_log import DeltaLog, plain_schema
from pipetree_assets.table.log.our_keys import ERASE, PURGED_RUNS
from pipetree_assets.table.snapshot import Snapshot

if TYPE_CHECKING:
    from pyroaring import BitMap64

WENT, CAME = -1, 1


@dataclass(frozen=True)
class Shape:
    """How a table's files were laid out at some version."""

    schema: Mapping[str, Any]
    partition_by: str | None

    @staticmethod
    def of(schema: Mapping[str, Any], partition_by: str | None) -> "Shape":
        return Shape(plain_schema(dict(schema)), partition_by)


@dataclass(frozen=True)
class ChangedFile:
    """Rows of one file that all went, or all came."""

    file: DataFile
    sign: int
    shape: Shape
    # None stands for all rows that its deletion vector leaves.
    positions: "BitMap64 | None" = None

    @property
    def rows(self) -> int | None:
        """The log does not say how many rows a removed file had."""
        return self.file.rows if self.positions is None else len(self.positions)


@dataclass(frozen=True)
class ChangedFiles:
    files: Sequence[ChangedFile]
    # The shape before the first of the versions.
    first_shape: Shape
    has_erasures: bool = False


def changed_files(table: Snapshot, versions: range, uncommitted: Sequence[ChangedFile] = ()) -> ChangedFiles:
    """`uncommitted` is what a dry run would add to those versions."""
    log = table.log
    if not log.protocol.is_parquet_but_for_vectors:
        raise ChangesLost("another program has given it a Delta feature that hides its columns")
    shape, found, has_erasures = Shape.of(log.schema, log.partition_by), list(uncommitted), False
    for version in reversed(versions):
        if (info := log.commit_info(version) or {}).get("operation") == ERASE:
            # An erasure that removed the log before it may stand for earlier ones too.
            has_erasures |= log.changes_rows(version) or PURGED_RUNS in info
            continue
        recorded = _in_record(table, info, shape)
        found += recorded or _in_entry(log, version, "add", shape)
        if version and log.actions(version, "metaData"):
            shape = _shape_at(log, version - 1)
        found += [] if recorded else _in_entry(log, version, "remove", shape)
    return ChangedFiles(list(without_returns(found)), shape, has_erasures)


def _shape_at(log: DeltaLog, version: int) -> Shape:
    try:
        earlier = DeltaLog(log.location, version)
    except WarehouseError:
        raise ChangesLost(f"its version {version} can no longer be read") from None
    return Shape.of(earlier.schema, earlier.partition_by)


def _in_record(table: Snapshot, info: Mapping[str, Any], shape: Shape) -> list[ChangedFile]:
    """Gives nothing unless the commit has a change record, and all of it is there."""
    went, came = named_record(info, table.state_folder)
    found = [ChangedFile(file, sign, shape) for sign, files in ((WENT, went), (CAME, came)) for file in files]
    return found if all(is_intact(each.file) for each in found) else []


def _in_entry(log: DeltaLog, version: int, kind: str, shape: Shape) -> Iterator[ChangedFile]:
    if (actions := log.actions(version, kind)) is None:
        raise ChangesLost(f"the log entry of its version {version} has expired")
    for action in (action for action in actions if action["dataChange"]):
        file = logged_file(log.location, action, shape.partition_by)
        if not file.size or (shape.partition_by and file.partition_value is None):
            raise ChangesLost(f"another program has not said enough about the files of its version {version}")
        yield ChangedFile(file, CAME if kind == "add" else WENT, shape)


def without_returns(files: Sequence[ChangedFile]) -> Iterator[ChangedFile]:
    """A file that came and went again is not read. If only its deletion vector differs, just those rows are."""
    signs: Counter[tuple[str, str | None]] = Counter()
    for each in files:
        signs[each.file.identity] += each.sign
    by_path = defaultdict(list)
    for each in files:
        if signs[each.file.identity] * each.sign > 0:
            signs[each.file.identity] -= each.sign
            by_path[each.file.path].append(each)
    for same in by_path.values():
        if not all(is_intact(each.file) for each in same):
            raise ChangesLost("the files that held its rows have been vacuumed, or are lost")
        if sorted(each.sign for each in same) != [WENT, CAME]:
            yield from same
            continue
        went, came = sorted(same, key=lambda each: each.sign)
        before, after = deleted_positions(went.file), deleted_positions(came.file)
        both = [
            ChangedFile(went.file, WENT, went.shape, after - before),
            ChangedFile(came.file, CAME, came.shape, before - after),
        ]
        yield from (each for each in both if each.positions)
