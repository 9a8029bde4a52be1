"""JSON values become Arrow arrays. Objects become structs and arrays lists; what fits neither stays JSON text."""

import json
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, chain
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pipetree_assets.sources.files.column_types import BOOLEANS, NUMBERS, TIMES, Misfit, Rules
from pipetree_assets.sources.files.json.rows import Number
from pipetree_assets.sources.values.parse import every

# Past these, an object is a lookup table or a document rather than a record.
_MAX_FIELDS, _MAX_DEPTH = 500, 15
_INFERABLE: dict[type, Sequence[pa.DataType]] = {bool: BOOLEANS, Number: NUMBERS, str: TIMES}
_NO_MEMBERS: dict[str, Any] = {}


class Irregular(Exception):
    """Arrow's parser can't be trusted with these values."""


class Members:
    """The members of objects, matched in any letter case."""

    def __init__(
        self, prefix: str, rules: Rules, stored: dict[str, pa.DataType], declared: dict[str, pa.DataType], depth: int
    ) -> None:
        self._prefix, self._rules, self._stored, self._declared, self._depth = prefix, rules, stored, declared, depth
        # By lower-case column name: the keys met that mean it, and the values' reader.
        self._known: dict[str, tuple[list[str], _Values]] = {}

    def convert(self, objects: Sequence[dict[str, Any]], limit: int) -> dict[str, pa.Array] | None:
        """Returns None if the objects have more than `limit` different keys."""
        for name in dict.fromkeys(chain.from_iterable(objects)):
            self.add(name)
            if len(self._known) > limit:
                return None
        return {
            self._column(names[0]): values.convert(self._pick(objects, names)) for names, values in self._known.values()
        }

    def parser_fields(self) -> list[pa.Field]:
        """Tells Arrow's parser how to read more objects like those converted so far."""
        return [pa.field(names[0], values.parser_type()) for names, values in self._known.values()]

    def adopt(self, parsed: Sequence[pa.Array]) -> dict[str, pa.Array]:
        """Returns what `convert` would give for the fields that Arrow parsed, provided that no type has to change."""
        members = zip(self._known.values(), parsed, strict=True)
        return {self._column(names[0]): values.adopt(field) for (names, values), field in members}

    def add(self, name: str) -> None:
        column = self._column(name)
        key = column.lower()
        if key not in self._known:
            stored, declared = self._stored.get(key), self._declared.get(key)
            self._known[key] = ([], _Values(self._prefix + column, self._rules, stored, declared, self._depth + 1))
        if name not in self._known[key][0]:
            self._known[key][0].append(name)

    def _column(self, key: str) -> str:
        return self._rules.options.rename.get(key, key)

    def _pick(self, objects: Sequence[dict[str, Any]], names: list[str]) -> list[Any]:
        if len(names) == 1:
            name = names[0]
            return [members.get(name) for members in objects]
        picked = []
        for row, members in enumerate(objects):
            found = [name for name in names if name in members]
            if len(found) > 1:
                clash = "differ only in letter case" if found[0].lower() == found[1].lower() else "get one name"
                raise Misfit(
                    row,
                    f"the keys `{found[0]}` and `{found[1]}` {clash}."
                    f" Give one another name on the system, as in `rename: {{{found[1]}: {found[1]}_2}}`.",
                )
            picked.append(members[found[0]] if found else None)
        return picked


class _Values:
    """The values under one key, or the items of its arrays."""

    def __init__(
        self, name: str, rules: Rules, stored: pa.DataType | None, declared: pa.DataType | None, depth: int
    ) -> None:
        self._name, self._rules, self._stored, self._depth = name, rules, stored, depth
        nested = stored is not None and pa.types.is_nested(stored)
        self._text = rules.column(name, None if nested else stored, declared)
        self._as_text = depth > _MAX_DEPTH or declared is not None or stored == pa.string()
        self._seen: set[type] = set()
        self._items: _Values | None = None
        fields = list(stored) if stored is not None and pa.types.is_struct(stored) else []
        self._members = Members(f"{name}.", rules, {field.name.lower(): field.type for field in fields}, {}, depth)
        # JSON writers leave out what is null, so a stored field that is absent is no change of type.
        for field in fields:
            self._members.add(field.name)

    def convert(self, values: list[Any]) -> pa.Array:
        self._seen |= set(map(type, values)) - {type(None)}
        if not self._seen and self._stored is not None and not self._as_text:
            return pa.nulls(len(values), self._stored)
        if not self._as_text and self._seen == {list}:
            return self._lists(values)
        if not self._as_text and self._seen == {dict} and (structs := self._structs(values)) is not None:
            return structs
        if self._seen - {str, Number}:
            values = [value if value is None or isinstance(value, str) else _json_text(value) for value in values]
        try:
            text = pa.array(values, pa.string())
        except UnicodeEncodeError as error:
            row = values.index(error.object)
            raise Misfit(row, f"`{self._name}` holds half of a `\\u` surrogate pair, which is no character.") from None
        return self._text.convert(text, _INFERABLE.get(next(iter(self._seen)), ()) if len(self._seen) == 1 else ())

    def parser_type(self) -> pa.DataType:
        if not self._seen:
            return pa.null()
        if self._seen == {str}:
            return pa.string()
        kind = self.convert([]).type
        if pa.types.is_list(kind) and self._items:
            return pa.list_(self._items.parser_type())
        if pa.types.is_struct(kind):
            return pa.struct(self._members.parser_fields())
        is_number = pa.types.is_integer(kind) or kind == pa.float64()
        if (self._seen == {Number} and is_number) or (self._seen == {bool} and kind == pa.bool_()):
            return kind
        raise Irregular

    def adopt(self, parsed: pa.Array) -> pa.Array:
        if pa.types.is_null(parsed.type):
            return pa.nulls(len(parsed), self.convert([]).type)
        if pa.types.is_list(parsed.type) and self._items:
            return pa.ListArray.from_arrays(parsed.offsets, self._items.adopt(parsed.values), mask=parsed.is_null())
        if pa.types.is_struct(parsed.type):
            return _struct(self._members.adopt(parsed.flatten()), parsed.is_null())
        if pa.types.is_string(parsed.type):
            parsed.validate(full=True)
            parsed = self._text.in_present_type(parsed)
        elif pa.types.is_floating(parsed.type) and not every(pc.less(pc.abs(parsed), float(2**53))):
            raise Irregular
        if parsed is None:
            raise Irregular
        return parsed

    def _structs(self, values: list[Any]) -> pa.Array | None:
        fields = self._members.convert([value or _NO_MEMBERS for value in values], _MAX_FIELDS)
        if fields is None:
            self._as_text = True
            self._rules.note_once(
                self._name, "keys", f"`{self._name}` has over {_MAX_FIELDS} keys, so it is JSON text."
            )
            return None
        return _struct(fields, _absent(values))

    def _lists(self, values: list[Any]) -> pa.Array:
        if self._items is None:
            stored = self._stored.value_type if self._stored is not None and pa.types.is_list(self._stored) else None
            self._items = _Values(f"{self._name}[]", self._rules, stored, None, self._depth + 1)
        offsets = [0, *accumulate(len(value or ()) for value in values)]
        try:
            items = self._items.convert([item for value in values for item in value or ()])
        except Misfit as misfit:
            raise Misfit(bisect_right(offsets, misfit.row) - 1, str(misfit)) from None
        return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), items, mask=_absent(values))


def _struct(fields: dict[str, pa.Array], absent: pa.Array) -> pa.Array | None:
    # A field gets its type, and its place in the struct, with its first value. Parquet has no empty struct.
    fields = {name: field for name, field in fields.items() if field.type != pa.null()}
    return pa.StructArray.from_arrays(fields.values(), list(fields), mask=absent) if fields else None


def _absent(values: list[Any]) -> pa.Array:
    return pa.array([value is None for value in values], pa.bool_())


def _json_text(value: Any) -> str:
    """Unlike `json.dumps`, it writes a `Number` without quotes."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{_json_text(key)}:{_json_text(member)}" for key, member in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_json_text, value)) + "]"
    if isinstance(value, bool):
        return "true" if value else "false"
    return value if isinstance(value, Number) else json.dumps(value, ensure_ascii=False)
