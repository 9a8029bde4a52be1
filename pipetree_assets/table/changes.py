"""Which rows have left a table and which have come since a child last read it.

The Delta log is the record of that. Each commit names the files and marks that went and came, and until a vacuum the
files still hold their rows, as they were before and after. Say a child has taken in the data version `aa`:

    version 7   aa -> bb    removes f, adds g            g is f with one row changed
    version 8               compacts g and h into i      no row changes, so it is passed over
    version 9   bb -> cc    marks row 4 of i, adds j

Then f and row 4 of i went, and g and j came. The rows that f and g have in common cancel when they are compared.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from pipetree_assets.errors import WarehouseError
from pipetree_assets.table.files.damage import is_intact
from pipetree_assets.table.log.data_files import DataFile
from pipetree_assets.table.log.deleted_rows import marked_positions
from pipetree_assets.table.log.deletion_vectors import DeletionVector
from pipetree_assets.table.log.delta_log import DeltaLog, plain_schema
from pipetree_assets.table.snapshot import DATA_VERSIONS
from pipetree_assets.table.state import before_erasures
from pipetree_assets.table.upkeep.purge import ERASE, PURGED_RUNS

if TYPE_CHECKING:
    from pyroaring import BitMap64

WENT, CAME = -1, 1


class ChangesLost(WarehouseError):
    """The log or the files no longer tell what has changed."""


@dataclass(frozen=True)
class Shape:
    """How a table's files were laid out at some version."""

    schema: Mapping[str, Any]
    partition_by: str | None

    @staticmethod
    def of(schema: Mapping[str, Any], partition_by: str | None) -> "Shape":
        return Shape(plain_schema(dict(schema)), partition_by)


@dataclass(frozen=True)
class Piece:
    """Rows of one file that all went, or all came."""

    file: DataFile
    sign: int
    shape: Shape
    # None: all that are not marked.
    positions: "BitMap64 | None" = None


@dataclass(frozen=True)
class Exchange:
    pieces: Sequence[Piece]
    # The columns that the table had when the child read it.
    first_shape: Shape
    # The versions whose erasure is left out: their rows are gone for good.
    erasures: Sequence[int] = ()


def versions_since(log: DeltaLog, data_versions: Collection[str]) -> range:
    """The versions after the latest at which the table had one of these data versions. They may be none."""
    for version in range(log.version, -1, -1):
        if (info := log.commit_info(version)) is None:
            break
        before, after = info.get(DATA_VERSIONS) or (None, None)
        if after in data_versions or (
            after is None and any(_is_of_outside_write(log, version, t) for t in data_versions)
        ):
            return range(version + 1, log.version + 1)
        if before in data_versions or (
            before and info.get("operation") == ERASE and only_erased(data_versions, before)
        ):
            return range(version, log.version + 1)
    raise ChangesLost("its log no longer reaches back to the version that was last taken in")


def only_erased(taken: Collection[str], data_version: str) -> bool:
    """Whether nothing but erasures lies between one of the taken data versions and this one."""
    return before_erasures(data_version) in map(before_erasures, taken)


def _is_of_outside_write(log: DeltaLog, version: int, data_version: str) -> bool:
    """Another program's write puts its version behind our last token, which tells it from a dropped table's."""
    token, _, number = data_version.rpartition("+")
    if number != str(version):
        return False
    earlier = takewhile(lambda info: info is not None, map(log.commit_info, range(version - 1, -1, -1)))
    return next((info[DATA_VERSIONS][1] == token for info in earlier if info and DATA_VERSIONS in info), True)


def exchange_in(log: DeltaLog, versions: range, uncommitted: Sequence[Piece] = ()) -> Exchange:
    """`uncommitted` is what a dry run would add to those versions."""
    if not log.protocol.is_parquet_but_for_marks:
        raise ChangesLost("another program has given it a Delta feature that hides its columns")
    shape, pieces, erasures = Shape.of(log.schema, log.partition_by), list(uncommitted), []
    for version in reversed(versions):
        if (info := log.commit_info(version) or {}).get("operation") == ERASE:
            # One that removed the log before it may stand for earlier erasures too.
            erasures += [version] * (log.changes_rows(version) or PURGED_RUNS in info)
            continue
        pieces += _pieces(log, version, "add", shape)
        if version and log.actions(version, "metaData"):
            shape = _shape_at(log, version - 1)
        pieces += _pieces(log, version, "remove", shape)
    return Exchange(list(_netted(pieces)), shape, erasures)


def _shape_at(log: DeltaLog, version: int) -> Shape:
    try:
        earlier = DeltaLog(log.location, version)
    except WarehouseError:
        raise ChangesLost(f"its version {version} can no longer be read") from None
    return Shape.of(earlier.schema, earlier.partition_by)


def _pieces(log: DeltaLog, version: int, kind: str, shape: Shape) -> Iterator[Piece]:
    if (actions := log.actions(version, kind)) is None:
        raise ChangesLost(f"the log entry of its version {version} has expired")
    for action in (action for action in actions if action["dataChange"]):
        day = (action.get("partitionValues") or {}).get(shape.partition_by)
        if "size" not in action or (shape.partition_by and day is None):
            raise ChangesLost(f"another program has not said enough about the files of its version {version}")
        marks, path = DeletionVector.from_json(log.location, action.get("deletionVector")), action["path"]
        file = DataFile(path, log.location / unquote(path), action["size"], None, partition_value=day, marks=marks)
        yield Piece(file, CAME if kind == "add" else WENT, shape)


def _netted(pieces: Sequence[Piece]) -> Iterator[Piece]:
    """A file that came and went again is not read. Of one that only has other marks, just those rows are."""
    signs: Counter[tuple[str, str | None]] = Counter()
    for piece in pieces:
        signs[piece.file.identity] += piece.sign
    by_path = defaultdict(list)
    for piece in pieces:
        if signs[piece.file.identity] * piece.sign > 0:
            signs[piece.file.identity] -= piece.sign
            by_path[piece.file.path].append(piece)
    for same in by_path.values():
        if not all(is_intact(piece.file) for piece in same):
            raise ChangesLost("the files that held its rows have been vacuumed, or are lost")
        if sorted(piece.sign for piece in same) != [WENT, CAME]:
            yield from same
            continue
        went, came = sorted(same, key=lambda piece: piece.sign)
        before, after = marked_positions(went.file), marked_positions(came.file)
        both = [Piece(went.file, WENT, went.shape, after - before), Piece(came.file, CAME, came.shape, before - after)]
        yield from (piece for piece in both if piece.positions)
