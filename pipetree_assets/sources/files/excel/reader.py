"""A workbook's sheet is written out as CSV, so that the same rules find its header and its types."""

import csv
import io
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import islice
from typing import Any, TextIO, cast
from zipfile import BadZipFile, ZipFile

import pyarrow as pa
import pyarrow.compute as pc

from pipetree_assets.config.by_name import ByName
from pipetree_assets.errors import SourceError, did_you_mean, missing_extra
from pipetree_assets.sources.files.column_types import TIMES, Misfit, Rules, TextColumn
from pipetree_assets.sources.files.csv.header_doubts import is_word
from pipetree_assets.sources.files.csv.line_filters import LineStream
from pipetree_assets.sources.files.csv.parsed_blocks import ParsedBlock, located
from pipetree_assets.sources.files.csv.reader import KEEP_TOTALS, CsvFiles
from pipetree_assets.sources.files.csv.totals import mentions_total
from pipetree_assets.sources.files.excel.cell_facts import UNCALCULATED, CellFacts, cell_facts, clock
from pipetree_assets.sources.files.listing import ListedFile
from pipetree_assets.sources.files.text import problem_at
from pipetree_assets.sources.values.parse import every, matches
from pipetree_assets.sources.values.spellings import NO_TEXT, SAVED_POINT, SPREADSHEET_ERROR, from_serials
from pipetree_assets.storage import Location

# Follows a number in the further rows of its merged cell. The header's rules take it for a space.
_REPEATED = "\x1f"
# Likewise follows a whole number of 16 to 20 digits, of which a spreadsheet keeps 15.
_LONG = "\x1e"
_CUT_SHORT = rf"(\d{{11}}\d*[1-9]0+|\d{SAVED_POINT}\d{{11,}}e\+\d+){_LONG}"


class ExcelFiles(CsvFiles):
    def __init__(self, files: Sequence[ListedFile], rules: Rules) -> None:
        rules.options = rules.options.model_copy(update={"delimiter": ",", "escape": None, "allow_quoted_nulls": True})
        super().__init__(files, rules)
        self._counts_from_1904 = False
        # By column: each cell so far that looks like a number.
        self._numerals: defaultdict[str, set[str]] = defaultdict(set)

    def _pieces(self, place: int) -> Iterator[ParsedBlock]:
        for piece in super()._pieces(place):
            try:
                columns = {
                    key: self._cells(self._columns[key], text.combine_chunks())
                    for key, text in zip(piece.table.column_names, piece.table.columns, strict=True)
                }
            except Misfit as misfit:
                raise located(misfit, [piece]) from None
            yield replace(piece, table=pa.table(columns))

    def _cells(self, column: TextColumn, text: pa.Array) -> pa.Array:
        self._refuse_errors(column.name, text)
        text = self._with_whole_ids(column.name, self._unmerged(column, text))
        if self._counts_from_1904 and column.expected in TIMES:
            return from_serials(pc.replace_substring(text, SAVED_POINT, "."), datetime(1904, 1, 1))
        return text

    def _refuse_errors(self, name: str, text: pa.Array) -> None:
        is_error = matches(text, f"{SPREADSHEET_ERROR}|{UNCALCULATED}")
        if (row := pc.index(pc.and_not(is_error, pc.is_in(text, self._null_values)), True).as_py()) >= 0:
            if (error := text[row].as_py()) == UNCALCULATED:
                raise Misfit(row, f"column `{name}` has a formula without a result. Open the workbook and save it.")
            advice = f"Fix the cell or, if it stands for no value, set `null_values: ['{error}']`."
            raise Misfit(row, f"column `{name}` holds the error {error}. {advice}")

    def _unmerged(self, column: TextColumn, text: pa.Array) -> pa.Array:
        name, is_repeated = column.name, pc.ends_with(text, _REPEATED)
        if not is_repeated.true_count:
            return text
        choice = ByName(self._options.merged.items()).get(name)
        if not (choice or column.is_key or column.expected == pa.string()):
            raise Misfit(
                pc.index(is_repeated, True).as_py(),
                f"column `{name}` has a number that is merged over several rows. Set `merged: {{{name}: once}}`"
                f" to keep it in the first, as for an amount, or `merged: {{{name}: repeat}}` to give it to each.",
            )
        return pc.if_else(is_repeated, NO_TEXT if choice == "once" else pc.utf8_rtrim(text, _REPEATED), text)

    def _with_whole_ids(self, name: str, text: pa.Array) -> pa.Array:
        if not (is_long := pc.ends_with(text, _LONG)).true_count:
            return text
        if name.lower() not in self._declared and every(matches(text.filter(is_long), _CUT_SHORT)):
            raise Misfit(
                pc.index(is_long, True).as_py(),
                f"column `{name}` has a number of over 15 digits, and a spreadsheet keeps only 15. If it is an ID,"
                f" export it again as text. If it is a number, set `columns: {{{name}: double}}`.",
            )
        return pc.utf8_rtrim(text, _LONG)

    def _converted(self, column: TextColumn, text: pa.Array) -> pa.Array:
        as_typed = pc.if_else(pc.match_substring(text, SAVED_POINT), "0", text)
        if not column.expected and self._are_codes(column, as_typed):
            column.keep_as_text()
        return column.convert(
            pc.replace_substring(text, SAVED_POINT, column.spelling.decimal or "."), as_typed=as_typed
        )

    def _are_codes(self, column: TextColumn, text: pa.Array) -> bool:
        """Says whether text cells would be lost as numbers: `2E3`, or `1.1` beside `1.10`."""
        numerals = self._numerals[column.name]
        numerals.update(text.filter(matches(text, r"\d{1,15}(\.\d+)?")).to_pylist())
        return len(set(map(float, numerals))) < len(numerals) or matches(text, r"\d+[eE]\d+").true_count > 0

    @contextmanager
    def _open(self, file: Location) -> Iterator[TextIO]:
        try:
            import xlrd  # noqa: F401
            from python_calamine import CalamineError, CalamineWorkbook, PasswordError
        except ImportError:
            raise missing_extra("excel", "Reading a workbook") from None
        content = file.read_bytes()
        try:
            try:
                workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
            except CalamineError:
                if not content.startswith(b"PK"):
                    raise
                workbook = CalamineWorkbook.from_filelike(_zipped_again(content))
            with workbook:
                name = self._sheet_name(file, workbook.sheet_names)
                facts = cell_facts(file, content, name)
                sheet = workbook.get_sheet_by_name(name)
        except PasswordError:
            raise SourceError(f"{file} needs a password. Save a copy without one.") from None
        except (CalamineError, BadZipFile) as error:
            raise SourceError(f"{file} is no workbook, or is damaged: {error}. For text, use `type: csv`.") from None
        self._counts_from_1904 = facts.counts_from_1904
        yield cast(TextIO, LineStream(self._lines(file, sheet, facts)))

    def _sheet_name(self, file: Location, names: Sequence[str]) -> str:
        wanted = self._rules.request.source.object
        if found := [name for name in names if name.strip().lower() == wanted.strip().lower()]:
            return wanted if wanted in found else found[0]
        hint = did_you_mean(wanted, names) or f" It has: {', '.join(names)}."
        raise SourceError(f"{file} has no sheet `{wanted}`, which `source.object` names.{hint}")

    def _lines(self, file: Location, sheet: Any, facts: CellFacts) -> Iterator[str]:
        buffer = io.StringIO()
        writer = csv.writer(buffer, lineterminator="\n")
        for number, cells in islice(enumerate(_rows(sheet, facts)), self._options.skip_rows, None):
            if sums := facts.sums.get(number):
                others = [text for column, text in cells.items() if text and column not in sums]
                if self._holds_totals(file, number + 1, others):
                    cells = dict.fromkeys(cells, "")
            writer.writerow(text for _, text in sorted(cells.items()))
            yield from io.StringIO(buffer.getvalue(), newline=None)
            buffer.seek(0)
            buffer.truncate()

    def _holds_totals(self, file: Location, line: int, others: Sequence[str]) -> bool:
        """Judges a row that sums cells above it. A real row may do so too, but its `others` are more than a label."""
        footer = self._options.skip_footer
        is_certain = any(map(mentions_total, others)) or (len(others) <= 1 and all(map(is_word, others)))
        if not is_certain and footer is None:
            problem = "this row sums cells above it, but has values of its own. If it ends the sheet and holds totals,"
            raise problem_at(file, line, f"{problem} set `skip_footer: 1`. If not, {KEEP_TOTALS}")
        if is_certain and footer != 0:
            self._rules.note_once("", "totals", f"{file}: row {line} holds totals, and was left out.")
        return is_certain and footer != 0


def _rows(sheet: Any, facts: CellFacts) -> Iterator[dict[int, str]]:
    """Returns the text in each column. A cell that is merged over several rows belongs to each of them."""
    if sheet.start is None:
        return
    merged: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        merged[top].append((left, bottom))
    spanning: dict[int, tuple[str, int]] = {}
    for number, row in enumerate(sheet.iter_rows()):
        # Its rows start at the sheet's top, but its columns at the first one in use.
        values = dict(enumerate(row, sheet.start[1]))
        cells = {column: _text(value) for column, value in values.items()} | facts.texts.get(number, {})
        spanning = {column: (text, bottom) for column, (text, bottom) in spanning.items() if bottom >= number}
        cells |= {column: text for column, (text, _) in spanning.items() if any(row)}
        for column, bottom in merged.get(number, ()):
            if column in values:
                is_amount = type(values[column]) in (int, float) and cells[column] == _text(values[column])
                spanning[column] = cells[column] + _REPEATED * is_amount, bottom
        yield cells


def _text(value: Any) -> str:
    match value:
        case bool():
            return str(value).lower()
        case float() | int():
            # A spreadsheet means 15 digits: there, 0.1 + 0.2 is 0.3.
            text = str(int(value)) if value % 1 == 0 and abs(value) < 2**53 else f"{value:.15g}"
            return text.replace(".", SAVED_POINT) + _LONG * (1e15 <= value < 1e20)
        case timedelta():
            return clock(value)
    return str(value)


def _zipped_again(content: bytes) -> io.BytesIO:
    """calamine refuses a zip whose two headers for an entry disagree on its time, as some programs write them."""
    copy = io.BytesIO()
    with ZipFile(io.BytesIO(content)) as archive, ZipFile(copy, "w") as again:
        for name in archive.namelist():
            again.writestr(name, archive.read(name))
    return io.BytesIO(copy.getvalue())
