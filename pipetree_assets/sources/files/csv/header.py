"""Where a CSV file's header is, if it has one, and which delimiter the file uses."""

import csv
import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import accumulate, zip_longest
from typing import NamedTuple

from pipetree_assets.sources.files.options import FileOptions

DELIMITERS = ",;\t|"
# A first line such as `sep=;` tells Excel the delimiter.
_EXCEL_HINT = "sep="
_VALUE = re.compile(r"[-+]?\d[\d.,:/ -]*")


class Row(NamedTuple):
    cells: list[str]
    # How many lines come before it, and how many up to its end.
    start: int
    end: int
    follows_blank: bool

    @property
    def filled(self) -> list[str]:
        return list(filter(None, self.cells))


@dataclass(frozen=True)
class Header:
    delimiter: str
    # Empty for a column without a name.
    names: list[str]
    titles: list[Row]
    # How many lines the titles and the header take.
    lines: int
    # The rows below it, as far as they were sampled.
    rows: list[Row]
    # Each row ends with a delimiter that the header lacks.
    has_trailing_delimiter: bool = False

    @property
    def width(self) -> int:
        """Returns the number of fields in each row."""
        return len(self.names) + self.has_trailing_delimiter

    @property
    def agreement(self) -> float:
        """Returns the share of the rows that have the right width."""
        return sum(len(row.cells) == self.width for row in self.rows) / max(len(self.rows), 1)

    @property
    def is_plain(self) -> bool:
        """Says whether the header is the first row, and the second row has the right width."""
        return not self.titles and any(len(row.cells) == self.width for row in self.rows[:1])


def read_rows(lines: Iterable[str], delimiter: str) -> list[Row]:
    """Returns the rows that are not blank. A very long value ends them."""
    reader, start, rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 0, list[Row]()
    with suppress(csv.Error):
        for cells in reader:
            if any(stripped := list(map(str.strip, cells))):
                rows.append(Row(stripped, start, reader.line_num, bool(rows) and start > rows[-1].end))
            start = reader.line_num
    # Python on Windows ends lines with `\r\r\n` unless it is told not to. Such blank lines set nothing off.
    is_double_spaced = rows and (len(rows) > 2 or rows[0].start) and all(row.follows_blank for row in rows[1:])
    return [row._replace(follows_blank=False) for row in rows] if is_double_spaced else rows


def find_header(lines: Sequence[str], options: FileOptions, known: Collection[str]) -> Header | None:
    """Reads a file's first lines in the way that makes the best table. Returns None if they are all blank.

    Python's and DuckDB's sniffers give up on title lines and footers, so `csv.reader` tries each delimiter.
    A lone cell that names a `known` column is a header, never a title.
    """
    sample = "".join(lines)
    delimiters = options.delimiter or [each for each in DELIMITERS if each in sample or each == ","]
    readings = [header for each in delimiters if (header := _header(lines, each, options, known))]

    def merit(it: Header) -> tuple[float, ...]:
        fits_names = bool(options.names and it.lines and len(it.names) == len(options.names))
        # One column is taken to have commas, so that a value with a comma and no quotes is refused.
        if len(it.names) == 1:
            return fits_names, False, it.delimiter == ","
        # Only a header could show that the commas of `1,5;2,5` are decimal marks.
        tie_break = len(it.names) if it.lines else it.delimiter != ","
        return fits_names, True, it.is_plain, it.agreement, -len(it.titles), tie_break

    return max(readings, key=merit, default=None)


def is_spaced(lines: Sequence[str], delimiter: str) -> bool:
    """Says whether the first line and all the others put a space after each delimiter."""
    unquoted = re.sub(r'"[^"]*"?', '""', "".join(lines))
    return f"{delimiter} " in lines[0] and not re.search(f'{re.escape(delimiter)}[^ "\\n]', unquoted)


def _header(lines: Sequence[str], delimiter: str, options: FileOptions, known: Collection[str]) -> Header | None:
    rows = read_rows(lines, delimiter)

    def header_at(place: int) -> Header:
        own = rows[place : place + (options.header_rows or 1)]
        names, end, below = _joined(own), own[-1].end, rows[place + len(own) :]
        if below and _underlines(below[0].cells, names):
            end = below.pop(0).end
        return _with_trailing_delimiter(Header(delimiter, names, rows[:place], end, below))

    if not _has_header(rows[0].cells if rows else [], options):
        width = max((len(row.cells) for row in (rows if options.null_padding else rows[:1])), default=0)
        names = options.names or [""] * width
        is_blank = not "".join(lines).strip(f" \n{delimiter}")
        return None if is_blank or not names else _with_trailing_delimiter(Header(delimiter, names, [], 0, rows))
    if not rows:
        return None
    place = next((place for place, row in enumerate(rows) if len(row.filled) > 1), 0)
    first = rows[0].filled[0].lower()
    if not place or options.skip_rows is not None or first in known or _VALUE.fullmatch(rows[place].filled[0]):
        return header_at(0)
    # The supposed titles may be the start of one column, a few of whose values hold the delimiter.
    titled = header_at(place)
    is_table = (
        titled.agreement >= 0.5 or (" " in first and titled.rows) or any(n.lower() in known for n in titled.names)
    )
    return titled if is_table else header_at(0)


def _underlines(cells: Sequence[str], names: Sequence[str]) -> bool:
    """sqlcmd and SQL*Plus put dashes below each name."""
    if len(cells) != len(names) or "--" not in "|".join(cells):
        return False
    return all(set(cell) == {"-"} and len(cell) >= len(name) for cell, name in zip(cells, names, strict=True))


def _joined(rows: Sequence[Row]) -> list[str]:
    """`id,Sales,` above `,net,gross` gives `id`, `Sales net` and `Sales gross`."""
    names = rows[0].cells
    for row in rows[1:]:
        padded = names + [""] * len(row.cells)
        groups: Iterable[str] = accumulate(padded, lambda before, name: name or before)
        pairs = zip(groups, zip_longest(names, row.cells, fillvalue=""), strict=False)
        names = [f"{group} {cell}".strip() if cell not in ("", name) else name for group, (name, cell) in pairs]
    return names


def _has_header(first_row: list[str], options: FileOptions) -> bool:
    if options.header is not None:
        return options.header
    repeats_names = list(map(str.lower, first_row)) == list(map(str.lower, options.names))
    return not options.names or repeats_names or options.header_rows is not None


def _with_trailing_delimiter(header: Header) -> Header:
    """Allows for a delimiter at the end of the header alone, or of every row but not the header."""
    # The last row of a long sample may be cut in two.
    rows = [row.cells for row in (header.rows[:-1] if len(header.rows) > 5 else header.rows)]
    names, widths = header.names, set(map(len, rows))
    has_evidence = len(widths) == 1 and len(rows) > bool(header.titles) and not names[0].startswith(_EXCEL_HINT)
    if not has_evidence or (len(names) == 1 and header.delimiter != ","):
        return header
    (width,) = widths
    if width < len(names) and not any(names[width:]):
        return replace(header, names=names[:width])
    return replace(header, has_trailing_delimiter=width == len(names) + 1 and not any(row[-1] for row in rows))
