"""What people put below a table: legends, sources and row counts."""

import io
import re
from typing import NamedTuple

from pipetree_assets.sources.files.csv.delimited import Block
from pipetree_assets.sources.files.csv.header import Header, Row, read_rows
from pipetree_assets.sources.files.csv.header_doubts import is_typed, is_word
from pipetree_assets.sources.files.csv.totals import TOTAL, is_total, mentions_total

# So many characters at a file's end are looked at.
TAIL = 16 << 10
_ROWS = 20
_is_summary = re.compile(rf"({TOTAL}|average|mean|median|min|max|count|mittelwert) ?:?", re.IGNORECASE).fullmatch
# How sqlcmd, SQL Server Management Studio and psql end their output.
_is_row_count = re.compile(r"\(\d+ rows?(\(s\))?( affected)?\)").fullmatch
_is_remark = re.compile(r"(\*|#|\w+:) ?\S.* .*|\w+: .*").fullmatch


class Footer(NamedTuple):
    first_line: int
    # As `skip_footer` counts them.
    lines: int
    # Otherwise they may as well be rows that are cut off, or that have a word for a number.
    is_evident: bool


class _Shape:
    """Knows what the table's rows look like, and so which lines may be no rows."""

    def __init__(self, header: Header, null_padding: bool) -> None:
        self._header, self._null_padding = header, null_padding
        first_row = header.rows[0].cells if header.rows else []
        self._typed = [place for place, cell in enumerate(first_row) if is_typed(cell)]

    def has_word_for_value(self, row: Row) -> bool:
        return any(is_word(row.cells[place]) for place in self._typed if place < len(row.cells))

    def is_prose(self, row: Row) -> bool:
        lone = row.filled[0] if len(row.filled) == 1 else ""
        is_sentence = _is_remark(lone) or (" " in lone and (row.follows_blank or self.has_word_for_value(row)))
        return bool(_is_row_count(lone) or (is_sentence and len(self._header.names) > 1))

    def is_legend(self, row: Row) -> bool:
        is_set_off = row.follows_blank and self.has_word_for_value(row) and is_word(row.filled[0])
        has_columns = len(self._header.names) > 1
        return self.is_prose(row) or (is_set_off and has_columns and not any(map(mentions_total, row.filled)))

    def is_scribble(self, row: Row) -> bool:
        """Says whether the row is only a few words, in a table that has numbers or dates."""
        is_sparse = len(row.filled) * 2 < len(self._header.names)
        return is_sparse and bool(self._typed) and not any(map(is_typed, row.cells))

    def is_stray(self, row: Row) -> bool:
        missing = self._header.width - len(row.cells)
        has_wrong_width = missing < 0 or (missing > 0 and not self._null_padding)
        return has_wrong_width or self.has_word_for_value(row) or self.is_prose(row) or self.is_scribble(row)


def find_footer(block: Block, header: Header, null_padding: bool) -> Footer | None:
    """Returns the lines at the end of a file's last block that may be no rows."""
    shape, lines = _Shape(header, null_padding), _last_lines(block.text)
    # Without a blank line, an ordinary last row settles it. That spares a folder of small files the closer look.
    if all(line.strip(f'" \t\n{header.delimiter}') for line in lines):
        last = read_rows(lines[-1:], header.delimiter)
        if not any(shape.is_stray(row) or any(map(_is_summary, row.filled)) for row in last):
            return None
    # The first of these lines may be inside a quoted value.
    while "".join(lines).count('"') % 2:
        del lines[0]
    rows = read_rows(lines, header.delimiter)[-_ROWS:]
    # A legend after a blank line reaches to the end, whatever its further lines look like.
    start = next((place for place, row in enumerate(rows) if row.follows_blank and shape.is_legend(row)), len(rows))
    is_label = _is_summary if any(is_total(row.filled[0]) for row in rows[-5:]) else is_total
    while start and (shape.is_stray(rows[start - 1]) or any(map(is_label, rows[start - 1].filled))):
        start -= 1
    if not (footer := rows[start:]):
        return None
    is_evident = (
        any(map(shape.is_legend, footer))
        or sum(shape.is_scribble(row) and shape.has_word_for_value(row) for row in footer) > 1
        or (start > 0 and _goes_on_after_total(footer))
    )
    below = lines[footer[0].start :]
    before = block.text.count("\n") - "".join(below).count("\n")
    return Footer(block.first_line + before, sum(not line.isspace() for line in below), is_evident)


def _last_lines(text: str) -> list[str]:
    lines = io.StringIO(text[-TAIL:]).readlines()
    whole = lines[1:] if len(text) > TAIL else lines
    return whole[-3 * _ROWS :]


def _goes_on_after_total(footer: list[Row]) -> bool:
    """Says whether another summary follows the total, as `Average` does below `Total`."""
    labels = [row.filled[0] for row in footer if _is_summary(row.filled[0])]
    return any(map(is_total, labels)) and not is_total(labels[-1])
