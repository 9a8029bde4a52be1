"""One CSV file becomes pieces of text columns, under the names that its header or `names` gives."""

import io
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import count, islice
from typing import TextIO, cast

import pyarrow as pa
import pyarrow.compute as pc

from pipetree_assets.errors import SourceError
from pipetree_assets.sources.files import text as limits
from pipetree_assets.sources.files.csv.delimited import Block, blocks, read_line
from pipetree_assets.sources.files.csv.footer import TAIL, Footer, find_footer
from pipetree_assets.sources.files.csv.header import DELIMITERS, Header, find_header, is_spaced
from pipetree_assets.sources.files.csv.header_doubts import Known, doubts, repeats_are_headers
from pipetree_assets.sources.files.csv.line_filters import LineStream, with_doubled_quotes, without_footer
from pipetree_assets.sources.files.options import FileOptions
from pipetree_assets.sources.files.text import problem_at
from pipetree_assets.sources.values.parse import every
from pipetree_assets.sources.values.spellings import SAVED_POINT
from pipetree_assets.storage import Location

_SAMPLE_LINES = 60


class CsvRows:
    def __init__(
        self,
        stream: TextIO,
        file: Location,
        options: FileOptions,
        note: Callable[[str, str], None],
        known: Known,
    ) -> None:
        """Reads as far as the header. `note` takes a topic and a text."""
        self._file, self._note, self._options = file, note, options
        self._stream = self._filtered(stream)
        lines = iter(partial(read_line, self._stream, file), "")
        self._first_line = 1 + (self._options.skip_rows or 0)
        while (sample := list(islice(lines, _SAMPLE_LINES))) and not "".join(sample).strip():
            self._first_line += len(sample)
        self._sample = sample
        header = find_header(sample, self._options, known)
        if header is None and any(map(str.isalnum, "".join(sample))):
            problem = "a value is too long for a header, or to count the columns by. Set `header: false` and `names`."
            raise problem_at(file, self._first_line, problem)
        whole = sample if len(sample) < _SAMPLE_LINES else []
        if header and (doubt := next(doubts(header, options, known, self._first_line - 1, whole), None)):
            raise problem_at(file, *doubt)
        self._repeats_are_headers = header and header.lines > 0 and repeats_are_headers(header)
        # None for a file that is blank.
        self.header = header and self._named(header)

    def line_of(self, header: Header) -> int:
        """Returns the header's last line, or the first row's if the file has no header."""
        return self._first_line + max(header.lines - 1, 0)

    def tables(self, header: Header) -> Iterator[tuple[Block, pa.Table]]:
        """Returns the rows that are not blank, as text under lower-case names.

        The last block is never a small remainder.
        """
        # The added blank line makes a block, and so the columns, of a file without rows.
        start = "".join(self._sample[header.lines :]) or "\n"
        spaced = is_spaced(self._sample[max(header.lines - 1, 0) :], header.delimiter)
        parts = blocks(self._stream, self._file, header.delimiter, start, self._first_line + header.lines, spaced)
        if self._repeats_are_headers is not False:
            parts = (self._without_header(block, self._sample[header.lines - 1].rstrip("\n")) for block in parts)
        block = next(parts)
        for following in parts:
            if len(following.text) < min(TAIL, limits.BLOCK):
                block = replace(block, text=block.text + following.text)
            else:
                yield block, self._table(header, block, None)
                block = following
        footer = find_footer(block, header, self._options.null_padding)
        if footer and footer.is_evident and self._options.skip_footer is None:
            problem = (
                f"this looks like a footer. If it is one, set `skip_footer: {footer.lines}`; if not, `skip_footer: 0`."
            )
            raise problem_at(self._file, footer.first_line, problem)
        yield block, self._table(header, block, footer)

    def _without_header(self, block: Block, header: str) -> Block:
        """Files that were joined end to end repeat their header."""
        if (rest := block.without(header)).text == block.text:
            return block
        if not (self._repeats_are_headers or self._options.header):
            if self._options.skip_footer == 0:
                return block
            problem = "this equals the header. To leave it out, set `header: true`; to load it, `skip_footer: 0`."
            raise problem_at(self._file, next(line for line, row in block.rows() if row.endswith(header)), problem)
        self._note("joined", f"{self._file}: the header is repeated among the rows, and was left out there.")
        return rest

    def _table(self, header: Header, block: Block, footer: Footer | None) -> pa.Table:
        options, keys = self._options, _keys(header)
        null_values = None if options.allow_quoted_nulls else ["", *options.null_values]

        def with_right_width(line: int, row: str, width: int) -> str:
            if width == header.width:
                return row
            if block.is_blank(row):
                return ""
            if width < header.width and options.null_padding:
                return row + header.delimiter * (header.width - width)
            raise self._wrong_width(header, line, width, footer.lines if footer and line >= footer.first_line else 0)

        table = block.parse(keys + [""] * header.has_trailing_delimiter, with_right_width, null_values)
        if header.has_trailing_delimiter and not every(pc.ascii_is_space(table[""])):
            lines = (line for line, row in block.rows() if not row.rstrip(" ").endswith(header.delimiter))
            raise self._wrong_width(header, next(lines, block.first_line), header.width, 0)
        return _without_blank_rows(table.select(keys))

    def _filtered(self, stream: TextIO) -> TextIO:
        options = self._options
        if not (options.skip_footer or options.escape):
            return stream
        lines: Iterator[str] = iter(partial(read_line, stream, self._file), "")
        if options.skip_footer:
            lines = without_footer(lines, options.skip_footer)
        if options.escape:
            lines = with_doubled_quotes(lines, options.escape, options.delimiter or DELIMITERS)
        return cast(TextIO, LineStream(lines))

    def _named(self, header: Header) -> Header:
        options, line = self._options, self.line_of(header)
        if header.lines and any("\n" in name for name in header.names):
            # Python's reader lets an unclosed quote swallow the rows below it.
            head = io.StringIO("".join(self._sample[: header.lines]))
            next(blocks(head, self._file, header.delimiter, line=self._first_line))
        if header.titles:
            self._note("titles", f"{self._file}: the header is in line {line}. The title above it was left out.")
        names = options.names or [name.replace(SAVED_POINT, options.decimal or ".") for name in header.names]
        if len(names) > len(header.names) or any(header.names[len(names) :]):
            raise problem_at(
                self._file, line, f"the header has {len(header.names)} fields, but `names` has {len(names)}."
            )
        names = [options.rename.get(name, name) for name in names] + header.names[len(names) :]
        keys = _keys(replace(header, names=names))
        for place, name in enumerate(names if len(set(keys)) < len(keys) else ()):
            if keys[place] in keys[:place]:
                stem = name or keys[place]
                names[place] = next(f"{stem}_{n}" for n in count(2) if f"{stem}_{n}".lower() not in keys)
                keys[place] = names[place].lower()
                self._note("repeats", f"{self._file}: a name that the header repeats got a number, as in `name_2`.")
        return replace(header, names=names)

    def _wrong_width(self, header: Header, line: int, width: int, footer_lines: int) -> SourceError:
        owner = "the header" if header.lines else "`names`" if self._options.names else "the first row"
        expected = f"{owner} has {len(header.names)}"
        if width > len(header.names):
            advice = "A value that holds the delimiter needs quotes."
        else:
            advice = "The row may be cut off. If rows leave out empty last fields, set `null_padding: true`."
            expected = "the rows above end with a delimiter" if width == len(header.names) else expected
        if footer_lines:
            skip_footer = footer_lines + (self._options.skip_footer or 0)
            advice += f" If the file ends with lines that are no rows, set `skip_footer: {skip_footer}`."
        return problem_at(
            self._file,
            line,
            f"the row has {width} field{'s' * (width > 1)}, but {expected} (delimiter {header.delimiter!r})."
            f" {advice} If the header was misjudged, set `delimiter` or `skip_rows`.",
        )


def _keys(header: Header) -> list[str]:
    return [name.lower() or f"_c{place}" for place, name in enumerate(header.names)]


def _without_blank_rows(table: pa.Table) -> pa.Table:
    """Spreadsheets save empty rows as nothing but delimiters."""
    if not (table.column(0).null_count or pc.ascii_is_space(table.column(0).combine_chunks()).true_count):
        return table
    blank = None
    for values in table.columns:
        empty = pc.fill_null(pc.ascii_is_space(values), True)
        blank = empty if blank is None else pc.and_(blank, empty)
        if not pc.any(blank).as_py():
            return table
    return table.filter(pc.invert(blank))
