"""The objects of a JSON file, one at a time, from Python's parser."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TextIO

from pipetree_assets.errors import SourceError
from pipetree_assets.sources.files import text as limits
from pipetree_assets.sources.files.text import problem_at, row_too_long
from pipetree_assets.storage import Location

_NEXT = re.compile(r"[^ \t\r\n]")
_NULL = re.compile(r"null\b")
_NEXT_LINE = re.compile(r"[ \t\n]*(\{)")
_NEXT_ITEM = re.compile(r'[ \t\n]*,[ \t\n]*(\{\s*"[^"]*")')
# An error this near to the end of what has been read may only be a token cut in two.
_LONGEST_TOKEN = 16
_NO_ROW = {"": "the file is cut off", "]": "JSON allows no comma before `]`", "/": "JSON allows no comments"}


class Number(str):
    """A number as it was written."""

    __slots__ = ()


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        repeated = next(key for key, _ in pairs if members.pop(key, pairs) is pairs)
        raise ValueError(f"an object has the key `{repeated}` twice. Rename one")
    return members


_DECODER = json.JSONDecoder(parse_int=Number, parse_float=Number, parse_constant=Number, object_pairs_hook=_unique_keys)


@dataclass(frozen=True)
class JsonLines:
    """Many rows as JSON Lines, cut out without parsing. The cut is right if the text parses to `rows` rows."""

    text: str
    rows: int
    end: int


class JsonRows:
    """Objects that follow each other, or that are the items of an array."""

    def __init__(self, stream: TextIO, file: Location) -> None:
        self._stream, self._file = stream, file
        self._text, self._at, self._line = "", 0, 1
        self._in_array = False
        # How many rows were `null`, as Debezium's tombstones are. They are skipped.
        self.nulls = 0

    def __iter__(self) -> Iterator[tuple[dict[str, Any], int, int]]:
        """Yields each object with its line and its length."""
        while sign := self._peek():
            self._in_array = sign == "["
            if not self._in_array:
                yield from self._row()
                continue
            self._at += 1
            sign = "]" if self._peek() == "]" else ","
            while sign == ",":
                yield from self._row()
                sign = self._peek()
                self._at += sign == ","
            if sign != "]":
                raise self._invalid("expected `,` or `]`" if sign else "the file ends before its array does")
            self._at += 1

    def ahead(self) -> JsonLines | None:
        """After a row, cuts out many next rows by looking for the text that stands between this row and the next."""
        if len(self._text) - self._at < limits.BLOCK // 4:
            self._read_more()
        start = (_NEXT_ITEM if self._in_array else _NEXT_LINE).match(self._text, self._at)
        if start is None or (end := self._text.rfind("}" + start[0], self._at) + 1) == 0:
            return None
        text, joint = self._text[start.start(1) : end], "}" + start[0]
        lines = text.replace(joint, "}\n" + start[1]) if self._in_array else text
        return JsonLines(lines, text.count(joint) + 1, end)

    def skip(self, run: JsonLines) -> None:
        self._move(run.end)

    def _peek(self) -> str:
        """Moves to the next character that is no space; empty at the end."""
        while not (found := _NEXT.search(self._text, self._at)):
            self._move(len(self._text))
            if not self._read_more():
                return ""
        self._move(found.start())
        return found[0]

    def _move(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _read_more(self) -> bool:
        rest = self._text[self._at :]
        if len(rest) >= limits.MAX_ROW:
            raise row_too_long(self._file)
        more = self._stream.read(max(limits.BLOCK // 2, len(rest)))
        if more:
            self._text, self._at = rest + more, 0
        return bool(more)

    def _row(self) -> Iterator[tuple[dict[str, Any], int, int]]:
        if self._peek() == "n":
            if len(self._text) - self._at < _LONGEST_TOKEN:
                self._read_more()
            if null := _NULL.match(self._text, self._at):
                self._at = null.end()
                self.nulls += 1
                return
        yield self._object()

    def _object(self) -> tuple[dict[str, Any], int, int]:
        if (sign := self._peek()) != "{":
            raise self._invalid(_NO_ROW.get(sign, f"a row must be an object, but starts with `{sign}`"))
        while True:
            try:
                row, end = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                may_be_cut = error.pos > len(self._text) - _LONGEST_TOKEN or error.msg.startswith("Unterminated")
                if may_be_cut and self._read_more():
                    continue
                self._move(min(error.pos, len(self._text.rstrip())))
                raise self._invalid(f"not valid JSON ({error.msg.removesuffix(' at')})") from None
            except RecursionError:
                raise self._invalid("the row is nested too deeply") from None
            except ValueError as error:
                raise self._invalid(str(error)) from None
            line, length = self._line, end - self._at
            self._move(end)
            return row, line, length

    def _invalid(self, problem: str) -> SourceError:
        return problem_at(self._file, self._line, f"{problem}.")
