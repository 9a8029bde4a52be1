"""Reads and writes Thrift's compact encoding, as far as a Parquet footer uses it.

No definition of the structs is needed: each field is kept by its number with its type, so unknown ones pass through.
"""

from dataclasses import dataclass, field
from typing import Any, BinaryIO

_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET, _MAP, _STRUCT = range(1, 13)
_FIXED_BYTES = {_TRUE: 1, _FALSE: 1, _BYTE: 1, _DOUBLE: 8}
# Half a byte holds a list's size, or the step from one field's number to the next, unless it is larger.
_HALF_BYTE = 15


@dataclass
class ThriftList:
    kind: int
    items: list[Any]


@dataclass
class ThriftStruct:
    """Its values are numbers, bytes, lists and structs. A boolean field's value is in its type."""

    values: dict[int, Any] = field(default_factory=dict)
    kinds: dict[int, int] = field(default_factory=dict)

    def remove(self, *numbers: int) -> None:
        for number in numbers:
            self.values.pop(number, None)


def read_struct(stream: BinaryIO) -> ThriftStruct:
    struct, number = ThriftStruct(), 0
    while header := stream.read(1)[0]:
        step, kind = divmod(header, 16)
        number = number + step if step else _read(stream, _I16)
        struct.kinds[number] = kind
        struct.values[number] = None if kind in (_TRUE, _FALSE) else _read(stream, kind)
    return struct


def struct_bytes(struct: ThriftStruct) -> bytes:
    parts, previous = [], 0
    for number, value in struct.values.items():
        kind, step, previous = struct.kinds[number], number - previous, number
        parts.append(bytes([step * 16 + kind]) if 0 < step <= _HALF_BYTE else bytes([kind]) + _bytes(number, _I16))
        parts.append(b"" if kind in (_TRUE, _FALSE) else _bytes(value, kind))
    return b"".join(parts) + b"\0"


def _read(stream: BinaryIO, kind: int) -> Any:
    if kind in _FIXED_BYTES:
        return stream.read(_FIXED_BYTES[kind])
    if kind in (_I16, _I32, _I64):
        zigzag = _read_varint(stream)
        return (zigzag >> 1) ^ -(zigzag & 1)
    if kind == _BINARY:
        return stream.read(_read_varint(stream))
    if kind in (_LIST, _SET):
        size, item_kind = divmod(stream.read(1)[0], 16)
        size = _read_varint(stream) if size == _HALF_BYTE else size
        return ThriftList(item_kind, [_read(stream, item_kind) for _ in range(size)])
    if kind == _STRUCT:
        return read_struct(stream)
    raise ValueError(f"A Parquet footer has no field of Thrift's type {kind}.")


def _bytes(value: Any, kind: int) -> bytes:
    if kind in _FIXED_BYTES:
        return bytes(value)
    if kind in (_I16, _I32, _I64):
        return _varint((value << 1) ^ (value >> 63))
    if kind == _BINARY:
        return _varint(len(value)) + bytes(value)
    if kind in (_LIST, _SET):
        size = len(value.items)
        header = bytes([min(size, _HALF_BYTE) * 16 + value.kind]) + (_varint(size) if size >= _HALF_BYTE else b"")
        return header + b"".join(_bytes(item, value.kind) for item in value.items)
    return struct_bytes(value)


def _read_varint(stream: BinaryIO) -> int:
    number, shift = 0, 0
    while (byte := stream.read(1)[0]) >= 0x80:
        number, shift = number | (byte - 0x80) << shift, shift + 7
    return number | byte << shift


def _varint(number: int) -> bytes:
    encoded = bytearray()
    while number >= 0x80:
        number, low = divmod(number, 0x80)
        encoded.append(low + 0x80)
    return bytes([*encoded, number])
