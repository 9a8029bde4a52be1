"""Delta's deletion vectors, as the log describes them and as their files hold them.

A vector is the set of positions, counted from 0, of the rows of one Parquet file that are no longer in the table.
A vector file is a version byte and then, for each vector, its size, its bytes and their CRC-32.
"""

import base64
import io
import struct
import uuid
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

from pipetree_assets.errors import MissingFileError, WarehouseError
from pipetree_assets.storage import LocalLocation, Location

if TYPE_CHECKING:
    from pyroaring import BitMap64

_FILE_VERSION = b"\x01"
# Stands before a 64-bit Roaring bitmap in its portable form.
_MAGIC = struct.pack("<I", 1681511377)
_NUMBER = struct.Struct(">I")
_UUID_LETTERS = 20
# Delta spells bytes in Z85, which is Python's base 85 with another alphabet.
_Z85 = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"
_B85 = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~"


@dataclass(frozen=True)
class DeletionVector:
    """The `deletionVector` of an `add` or `remove` action."""

    table: Location
    # `u`: `place` is a folder of the table and a UUID. `p`: it is a URL. `i`: it is the vector itself.
    storage: str
    place: str
    offset: int | None
    size: int
    # How many rows it deletes.
    count: int

    @staticmethod
    def from_json(table: Location, descriptor: Mapping[str, Any] | None) -> "DeletionVector | None":
        if not descriptor or not descriptor.get("storageType"):
            return None
        storage, place, offset = descriptor["storageType"], descriptor["pathOrInlineDv"], descriptor.get("offset")
        return DeletionVector(table, storage, place, offset, descriptor["sizeInBytes"], descriptor["cardinality"])

    @staticmethod
    def inline(table: Location, positions: "BitMap64") -> "DeletionVector":
        vector = _MAGIC + positions.serialize()
        return DeletionVector(table, "i", _to_z85(vector), None, len(vector), len(positions))

    def to_json(self) -> dict[str, Any]:
        where = {"storageType": self.storage, "pathOrInlineDv": self.place}
        offset = {} if self.offset is None else {"offset": self.offset}
        return where | offset | {"sizeInBytes": self.size, "cardinality": self.count}

    @property
    def id(self) -> str:
        return self.storage + self.place + ("" if self.offset is None else f"@{self.offset}")

    @property
    def file(self) -> Location | None:
        """Gives the vector file, or None if the vector is in the log."""
        if self.storage == "i":
            return None
        if self.storage == "p":
            return _at_url(self.table, self.place)
        folder, name = self.place[:-_UUID_LETTERS], self.place[-_UUID_LETTERS:]
        try:
            if self.storage != "u":
                raise ValueError(f"`{self.storage}` is no storage type")
            return self.table / _file_path(folder, uuid.UUID(bytes=_from_z85(name)))
        except ValueError as error:
            raise _damaged(f"A deletion vector in the log of {self.table}", str(error)) from None

    @property
    def file_name(self) -> str | None:
        """The name has a UUID in it, and so tells the file whichever way a URL spells the table's folder."""
        if self.storage == "p":
            return unquote(self.place.rpartition("/")[2])
        return file.name if (file := self.file) else None

    def read(self, whole_file: bytes | None = None) -> "BitMap64":
        """Takes the content of its file, if the caller has that already."""
        from pyroaring import BitMap64

        file = self.file
        subject = f"{file}, a file of deletion vectors," if file else f"A deletion vector in the log of {self.table}"
        try:
            content = self._read_from(file, whole_file) if file else _from_z85(self.place)[: self.size]
            if not content.startswith(_MAGIC):
                raise ValueError("it holds no bitmap of the kind that Delta specifies")
            positions = BitMap64.deserialize(content[len(_MAGIC) :])
        except FileNotFoundError:
            raise MissingFileError(f"{subject} is missing. Restore it from a backup.") from None
        except ValueError as error:
            raise _damaged(subject, str(error)) from None
        if len(positions) != self.count:
            raise _damaged(subject, f"it deletes {len(positions)} row(s), and the log says {self.count}")
        return positions

    def _read_from(self, file: Location, whole_file: bytes | None) -> bytes:
        with file.open() if whole_file is None else io.BytesIO(whole_file) as stream:
            stream.seek(len(_FILE_VERSION) if self.offset is None else self.offset)
            framed = stream.read(self.size + 2 * _NUMBER.size)
        content = framed[_NUMBER.size : -_NUMBER.size]
        if len(content) != self.size:
            raise ValueError("it is cut short")
        if framed != _framed(content):
            raise ValueError("its checksum is wrong")
        return content


def is_vector_file(name: str) -> bool:
    return name.startswith("deletion_vector_") and name.endswith(".bin")


def write_vectors(table: Location, folder: str, vectors: Sequence["BitMap64"]) -> list[DeletionVector]:
    """Writes the vectors into one new file in this folder of the table."""
    name, content, described = uuid.uuid4(), bytearray(_FILE_VERSION), []
    place = folder + _to_z85(name.bytes)
    for positions in vectors:
        packed = positions.copy()
        packed.run_optimize()
        vector = _MAGIC + packed.serialize()
        described.append(DeletionVector(table, "u", place, len(content), len(vector), len(positions)))
        content += _framed(vector)
    with (table / _file_path(folder, name)).writer() as stream:
        stream.write(content)
    return described


def _framed(vector: bytes) -> bytes:
    return _NUMBER.pack(len(vector)) + vector + _NUMBER.pack(zlib.crc32(vector))


def _file_path(folder: str, name: uuid.UUID) -> str:
    return f"{folder}/deletion_vector_{name}.bin" if folder else f"deletion_vector_{name}.bin"


def _to_z85(content: bytes) -> str:
    return base64.b85encode(content, pad=True).decode().translate(str.maketrans(_B85, _Z85))


def _from_z85(text: str) -> bytes:
    return base64.b85decode(text.translate(str.maketrans(_Z85, _B85)))


def _at_url(table: Location, url: str) -> Location:
    wanted, ours = urlsplit(url), urlsplit(table.url)
    path = unquote(wanted.path)
    if isinstance(table, LocalLocation) and wanted.scheme in ("file", ""):
        return table / path
    # Not by scheme, which has several spellings for one store, as `s3` and `s3a`.
    if wanted.netloc and wanted.netloc == ours.netloc and path.startswith(f"{ours.path}/"):
        return table / path.removeprefix(f"{ours.path}/")
    raise WarehouseError(
        f"{table} has a deletion vector outside its folder, at {url}. "
        "Fold it in with Spark's REORG TABLE ... APPLY (PURGE)."
    )


def _damaged(subject: str, cause: str) -> WarehouseError:
    return WarehouseError(f"{subject} is damaged: {cause}. Restore it from a backup.")
