"""Delimited text becomes columns of text. Arrow parses; this module refuses what Arrow would misread."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TextIO

import pyarrow as pa
import pyarrow.csv

from pipetree_assets.sources.files import text as limits
from pipetree_assets.sources.files.text import problem_at
from pipetree_assets.storage import Location


@dataclass(frozen=True)
class _Grammar:
    quoted: re.Pattern[str]
    # Matches up to the first quote that opens a value and is not rightly closed.
    sound: re.Pattern[str]
    row: re.Pattern[str]
    # The spaces that start a value, and then the value if it has quotes, closed or not.
    indent: re.Pattern[str]


@cache
def _grammar(delimiter: str) -> _Grammar:
    inside = rf"[^{re.escape(delimiter)}\r\n]"
    quoted = rf'"(?<!{inside}")[^"]*+(?:""[^"]*+)*+"(?!{inside})'
    return _Grammar(
        re.compile(quoted),
        re.compile(rf'[^"]*+(?:(?:{quoted}|(?<={inside})")[^"]*+)*+'),
        re.compile(rf'((?:[^"\r\n]++|{quoted}|")*+)(?:\r\n|\r|\n|\Z)'),
        re.compile(rf'(?<!{inside})(?=[ "]) *+("[^"]*+(?:""[^"]*+)*+"?)?'),
    )


_STILL_OPEN = re.compile(r'"[^"]*+(?:""[^"]*+)*+\Z')


@dataclass(frozen=True)
class Block:
    """Whole rows of a file, whose quotes are in order."""

    file: Location
    first_line: int
    text: str
    delimiter: str

    def rows(self) -> Iterator[tuple[int, str]]:
        """Returns the line and text of each row that is not blank."""
        line = self.first_line
        for row in _grammar(self.delimiter).row.finditer(self.text):
            if row[1].strip(" \t"):
                yield line, row[1]
            line += row[0].count("\n")

    def without(self, row: str) -> "Block":
        """Puts a blank line in place of each row that has this text, perhaps after a byte order mark."""

        def blanked(found: re.Match[str]) -> str:
            return "\n" if found[1].lstrip("\ufeff") == row else found[0]

        return replace(self, text=_grammar(self.delimiter).row.sub(blanked, self.text)) if row in self.text else self

    def is_blank(self, row: str) -> bool:
        return all(cell.strip() in ("", '""') for cell in row.split(self.delimiter))

    def width(self, row: str) -> int:
        return (_grammar(self.delimiter).quoted.sub("", row) if '"' in row else row).count(self.delimiter) + 1

    def parse(
        self, names: Sequence[str], repair: Callable[[int, str, int], str], unquoted_nulls: Sequence[str] | None
    ) -> pa.Table:
        """`repair` gets the line, text and width of each row, if any row has another width than `names`.

        `unquoted_nulls` mean NULL only without quotes. If that is None, an empty field is NULL in either form.
        """
        try:
            return self._read(self.text.encode(), names, unquoted_nulls)
        except pa.ArrowInvalid:
            repaired = "".join(f"{repair(line, row, self.width(row))}\n" for line, row in self.rows())
            return self._read(repaired.encode(), names, unquoted_nulls)

    def _read(self, content: bytes, names: Sequence[str], unquoted_nulls: Sequence[str] | None) -> pa.Table:
        return pyarrow.csv.read_csv(
            pa.BufferReader(content or b"\n"),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(content) + 1),
            pyarrow.csv.ParseOptions(delimiter=self.delimiter, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=unquoted_nulls or [""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=unquoted_nulls is None,
                check_utf8=False,
            ),
        )


def blocks(
    stream: TextIO, file: Location, delimiter: str, start: str = "", line: int = 1, spaced: bool = False
) -> Iterator[Block]:
    """Returns the rows of `start`, which begins at `line`, and of the rest of the stream. `spaced` is for `a, b`."""
    sound = _grammar(delimiter).sound
    unindent: Callable[[str], str] = partial(_grammar(delimiter).indent.sub, r"\1") if spaced else str
    while text := start + stream.read(limits.BLOCK) + read_line(stream, file):
        text, checked = unindent(text), 0
        while (checked := sound.match(text, checked).end()) < len(text):  # type: ignore[union-attr]
            rest = _up_to_closing_quote(stream, file) if _STILL_OPEN.match(text, checked) else ""
            if not rest:
                raise problem_at(
                    file,
                    line + text.count("\n", 0, checked),
                    "a quote opens here and is not closed at the end of a value."
                    ' Close it, and write a quote inside a quoted value twice (`""`).'
                    """ If the file writes it as `\\"`, set `escape: '\\'`.""",
                )
            text = text[:checked] + unindent(text[checked:] + rest)
        yield Block(file, line, text, delimiter)
        start, line = "", line + text.count("\n")


def read_line(stream: TextIO, file: Location) -> str:
    line = stream.readline(limits.MAX_ROW)
    if len(line) == limits.MAX_ROW:
        raise limits.row_too_long(file)
    return line


def _up_to_closing_quote(stream: TextIO, file: Location) -> str:
    """Reads on to the closing quote. Returns nothing if the file ends, or the row grows too long, before it."""
    lines, size = [], 0
    while size < limits.MAX_ROW and (line := read_line(stream, file)):
        lines.append(line)
        size += len(line)
        if '"' in line.replace('""', ""):
            return "".join(lines)
    return ""
