"""Signs that a file's table does not start as it seems to. Each fails the table, naming the option that settles it."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import takewhile

import pyarrow as pa

from pipetree_assets.sources.files.csv.header import Header, Row
from pipetree_assets.sources.files.options import FileOptions
from pipetree_assets.sources.values.parse import NOT_FINITE
from pipetree_assets.sources.values.spellings import DAY, NO_VALUE, PLACEHOLDER, SAVED_POINT

_DATE = re.compile(rf"(\d{{4}}-\d\d(-\d\d)?|{DAY})(,?[ T].*)?")
# A number, a date or a boolean, in any spelling.
is_typed = re.compile(
    rf"(?!\d+-\d+$)[-+−($€£¥ ]*\.?\d[\d.,:/'\s{SAVED_POINT}TZAPMeE+%-]*[$€£)]*|{_DATE.pattern}"
    rf"|(?i:true|false)|{NOT_FINITE}"
).fullmatch
is_gap = re.compile(f"|{NO_VALUE}|{PLACEHOLDER}").fullmatch
_is_year = re.compile(r"(19|20)\d\d").fullmatch
_is_unit = re.compile(r"[$€£¥%]|kg|[mck]m|°[CF]|EUR|USD|GBP|CHF|pcs|\(.*\)|\[.*\]").fullmatch
_is_address = re.compile(r"\S+@\S+\.\w+|https?://\S+").fullmatch
_is_code = re.compile(r"(\D*\d){3}.*").fullmatch
_ROWS_JUDGED = 10

# The table's columns so far, in lower case, with the type of those that are stored or declared.
Known = Mapping[str, pa.DataType | None]


def is_word(cell: str) -> bool:
    return not (is_typed(cell) or is_gap(cell))


def doubts(
    header: Header, options: FileOptions, known: Known, skipped: int, whole: Sequence[str]
) -> Iterator[tuple[int, str]]:
    """Yields the line and the problem of each doubt.

    `skipped` lines came before those that the header was found in. `whole` has those lines if the file ends with them.
    """
    rows, line = header.rows, skipped + max(header.lines, 1)
    if not header.lines:
        if options.header is None and rows and _words_above_values(rows[0].cells, rows[1:]):
            yield line, "this looks like a header. If it is one, set `header: true`; if not, `header: false`."
        return
    if options.skip_rows is None and _may_be_one_column(header, options, known):
        yield (
            line,
            f"this may be a header below a title, or a value that holds {header.delimiter!r}."
            f' If it is the header, set `skip_rows: {line - 1}`; if the file is one column, `delimiter: ","`.',
        )
    later = _later_header(header) if options.skip_rows is None else None
    if options.header_rows is None and later in (None, *rows[:1]) and (more := _further_header_rows(header, known)):
        yield (
            skipped + rows[0].start + 1,
            f"this looks like more of the header, or like units. If so, set `header_rows: {more + 1}` to join the"
            f" names, or `skip_rows: {skipped + rows[more - 1].start}` to take only the lowest."
            " If it is a row, set `header_rows: 1`.",
        )
    if later and not (options.header_rows and later is rows[0]):
        footer = sum(not text.isspace() for text in whole[later.start :]) + (options.skip_footer or 0)
        or_footer = f" if it ends above this line, `skip_footer: {footer}`;" if whole else ""
        yield (
            skipped + later.start + 1,
            f"this looks like a header. If the table starts here, set `skip_rows: {skipped + later.start}`;"
            f"{or_footer} if this is one of its rows, `skip_rows: {line - 1}`.",
        )
    is_known = all(name.lower() in known for name in header.names)
    if options.header is None and not is_known and _looks_like_a_row(header):
        yield (
            line,
            "this looks like a row, not a header. If it is a row, set `header: false`, and `names: [...]` to name"
            " the columns. If it is the header, set `header: true`.",
        )


def repeats_are_headers(header: Header) -> bool | None:
    """Says whether a later line that equals the header is one, as in joined files. None means it may be a row."""
    words = list(filter(is_word, header.names))
    if len(header.names) < 2 or not words:
        return False
    others = [row for row in header.rows if row.cells != header.names]
    return True if len(words) > 2 or _words_above_values(header.names, others) else None


def _above_values(cells: Sequence[str], rows: Sequence[Row]) -> list[tuple[str, str]]:
    """Pairs the cell above with the first value, for each column that holds only numbers, dates or booleans."""
    columns = zip(cells, *(row.cells + [""] * len(cells) for row in rows[:_ROWS_JUDGED]), strict=False)
    filled = ((cell, [value for value in below if not is_gap(value)]) for cell, *below in columns)
    return [(cell, values[0]) for cell, values in filled if values and all(map(is_typed, values))]


def _words_above_values(cells: Sequence[str], rows: Sequence[Row]) -> list[str]:
    return [cell for cell, _ in _above_values(cells, rows) if is_word(cell)]


def _may_be_one_column(header: Header, options: FileOptions, known: Collection[str]) -> bool:
    """`remark`, `late;damaged`, `ok;fine` is one column, or two below a title."""
    if not header.titles or header.delimiter in (",", "\t", options.delimiter):
        return False
    is_set_off = any(len(row.cells) > 1 for row in header.titles) or header.lines > header.titles[-1].end + 1
    is_known = any(name.lower() in known for name in header.names)
    return not (is_set_off or is_known or _above_values(header.names, header.rows))


def _later_header(header: Header) -> Row | None:
    """Finds a header below a summary: a row of words, wider than those before it or after a blank line."""
    found, widest = [], len(list(filter(None, header.names)))
    for place, row in enumerate(header.rows[:-1]):
        width = len(row.filled)
        if (width > widest or row.follows_blank) and width > 1 and all(map(is_word, row.filled)):
            below = list(takewhile(lambda each: not each.follows_blank, header.rows[place + 1 :]))
            if _words_above_values(row.cells, below) or (width > widest and row.follows_blank):
                found.append(row)
        widest = max(widest, width)
    return max(found, key=lambda row: len(row.filled), default=None)


def _further_header_rows(header: Header, known: Known) -> int:
    rows = header.rows
    for count in range(1, min(len(rows), 3)):
        if all(_continues_header(header, row, rows[count:], known) for row in rows[:count]):
            return count
    return 0


def _continues_header(header: Header, row: Row, below: Sequence[Row], known: Known) -> bool:
    if row.follows_blank:
        return False
    cells = row.cells
    # A name that is merged over several columns leaves the others empty.
    fills_in = any(cell and not name for name, cell in zip(header.names[1:], cells[1:], strict=False))
    starts_empty = not cells[0] and all(each.cells[0] for each in below[:_ROWS_JUDGED])
    if any(map(is_typed, cells)):
        return fills_in and starts_empty
    words = _words_above_values(cells, below)
    if not words or fills_in or any(map(_is_unit, words)):
        return bool(words)
    # A word is no surprise in a column of text, and the same word in each column stands for a missing value.
    pairs = zip(header.names, cells, strict=False)
    odd = {cell for name, cell in pairs if cell in words and known.get(name.lower()) != pa.string()}
    return bool(odd) and (starts_empty or min(len(odd), len(below)) > 1)


def _looks_like_a_row(header: Header) -> bool:
    """A header is suspect if it has numbers or dates wherever the rows do, or a name like the values below it."""
    names, rows = header.names, header.rows
    if not rows:
        return any(map(is_typed, names))
    # A name such as `id` above a number settles it, and spares a folder of small files the closer look.
    if any(is_word(name) and is_typed(cell) for name, cell in zip(names, rows[0].cells, strict=False)):
        return any(map(_DATE.fullmatch, names)) and _has_values_as_names(names, rows)
    if _above_values(names, rows):
        return _has_values_as_names(names, rows)
    others = [row.cells for row in rows if row.cells != names]
    columns = zip(names, *others, strict=False)
    return any(name and sum(_are_alike(name, cell) for cell in below) > len(below) / 2 for name, *below in columns)


def _are_alike(name: str, cell: str) -> bool:
    are_codes = len(name) == len(cell) and _is_code(name) and _is_code(cell)
    return bool(name == cell or are_codes or (_is_address(name) and _is_address(cell)))


def _has_values_as_names(names: Sequence[str], rows: Sequence[Row]) -> bool:
    """Above amounts, dates and years in order are the names of periods, and 0, 1, 2 are those that pandas gives."""
    pairs = [(name, value) for name, value in _above_values(names, rows) if not is_gap(name)]
    years = [name for name, value in pairs if _is_year(name) and not _is_year(value)]
    has_periods = (len(set(years)) > 1 and years in (sorted(years), sorted(years, reverse=True))) or any(
        _DATE.fullmatch(name) and not _DATE.fullmatch(value) for name, value in pairs
    )
    is_numbered = len(pairs) > 2 and all(name == str(place) for place, (name, _) in enumerate(pairs))
    is_numbered = is_numbered and any({".", SAVED_POINT} & set(value) for _, value in pairs)
    return bool(pairs) and all(is_typed(name) for name, _ in pairs) and not (has_periods or is_numbered)
