"""Makes a Parquet file of the columns of two others, by copying their bytes. Arrow has no call for that.

A file is a run of column chunks, one for each column of each row group, and a footer that says where they are. A chunk
does not refer to its own place, so it can be moved if the footer follows.
"""

import io
import struct
from collections.abc import Iterator
from typing import BinaryIO

from pipetree_assets.storage.thrift import ThriftStruct, read_struct, struct_bytes

_MAGIC = b"PAR1"
_LENGTH = struct.Struct("<I")
# The numbers of fields in `parquet.thrift`: of FileMetaData, SchemaElement, RowGroup, ColumnChunk and ColumnMetaData.
_SCHEMA, _ROW_GROUPS, _KEY_VALUES, _COLUMN_ORDERS = 2, 4, 5, 7
_NAME, _CHILDREN = 4, 5
_CHUNKS, _GROUP_BYTES, _GROUP_ROWS, _GROUP_HINTS = 1, 2, 3, (4, 5, 6)
_CHUNK_OFFSET, _CHUNK_METADATA, _PAGE_INDEXES = 2, 3, (4, 5, 6, 7)
_UNCOMPRESSED_BYTES, _BYTES, _DATA_OFFSET, _DICTIONARY_OFFSET, _OTHER_OFFSETS = 6, 7, 9, 11, (10, 14, 15)


def splice_columns(original: BinaryIO, replacements: BinaryIO, out: BinaryIO) -> None:
    """Writes `original` with the columns of `replacements`, which are not nested, in place of their namesakes.

    Both files have row groups of the same sizes. Page indexes, Bloom filters and key-value metadata are left out.
    """
    footer, other = _footer(original), _footer(replacements)
    groups, other_groups = footer.values[_ROW_GROUPS].items, other.values[_ROW_GROUPS].items
    if [group.values[_GROUP_ROWS] for group in groups] != [group.values[_GROUP_ROWS] for group in other_groups]:
        raise ValueError("The row groups of the two files differ.")
    replaced = _replace_in_schema(footer, other)
    position = out.write(_MAGIC)
    for group, other_group in zip(groups, other_groups, strict=True):
        chunks = group.values[_CHUNKS].items
        for leaf in range(len(chunks)):
            if leaf in replaced:
                chunks[leaf] = other_group.values[_CHUNKS].items[replaced[leaf]]
            content = _move(chunks[leaf], replacements if leaf in replaced else original, position)
            out.write(content)
            position += len(content)
        group.values[_GROUP_BYTES] = sum(chunk.values[_CHUNK_METADATA].values[_UNCOMPRESSED_BYTES] for chunk in chunks)
        group.remove(*_GROUP_HINTS)
    footer.remove(_KEY_VALUES)
    content = struct_bytes(footer)
    out.write(content + _LENGTH.pack(len(content)) + _MAGIC)


def _footer(file: BinaryIO) -> ThriftStruct:
    end = file.seek(-_LENGTH.size - len(_MAGIC), io.SEEK_END)
    (length,) = _LENGTH.unpack(file.read(_LENGTH.size))
    file.seek(end - length)
    return read_struct(io.BytesIO(file.read(length)))


def _replace_in_schema(footer: ThriftStruct, other: ThriftStruct) -> dict[int, int]:
    """Gives the place of each replacement among the other file's columns, by its place among this file's leaves."""
    places = {name: (element, leaf) for name, element, leaf in _flat_columns(footer)}
    replaced = {}
    for name, its_element, its_leaf in _flat_columns(other):
        element, leaf = places[name]
        footer.values[_SCHEMA].items[element] = other.values[_SCHEMA].items[its_element]
        if _COLUMN_ORDERS in footer.values:
            footer.values[_COLUMN_ORDERS].items[leaf] = other.values[_COLUMN_ORDERS].items[its_leaf]
        replaced[leaf] = its_leaf
    return replaced


def _flat_columns(footer: ThriftStruct) -> Iterator[tuple[bytes, int, int]]:
    """Gives each one's name and its places among the schema's elements and leaves. The schema is a flattened tree."""
    leaf, descendants = 0, 0
    for place, element in enumerate(footer.values[_SCHEMA].items[1:], start=1):
        children = element.values.get(_CHILDREN, 0)
        if not (descendants or children):
            yield element.values[_NAME], place, leaf
        descendants = max(descendants - 1, 0) + children
        leaf += not children


def _move(chunk: ThriftStruct, file: BinaryIO, position: int) -> bytes:
    """Gives the chunk's bytes, and makes its description say that they are at this position."""
    metadata = chunk.values[_CHUNK_METADATA]
    # Some writers give 0 for a dictionary that is not there.
    offsets = {field: at for field in (_DATA_OFFSET, _DICTIONARY_OFFSET) if (at := metadata.values.get(field))}
    start = file.seek(min(offsets.values()))
    if len(content := file.read(metadata.values[_BYTES])) != metadata.values[_BYTES]:
        raise ValueError("A column chunk reaches past the end of its file.")
    metadata.values.update({field: offset - start + position for field, offset in offsets.items()})
    metadata.remove(*_OTHER_OFFSETS)
    chunk.values[_CHUNK_OFFSET] = 0
    chunk.remove(*_PAGE_INDEXES)
    return content
