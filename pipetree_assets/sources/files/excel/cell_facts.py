"""What calamine does not tell of a sheet: its errors, formulas without a result, padded numbers and rows of totals."""

import io
import posixpath
import re
import struct
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from xml.etree import ElementTree
from zipfile import ZipFile

from pipetree_assets.errors import SourceError
from pipetree_assets.storage import Location

# calamine holds every cell up to the last one in use, empty or not.
MAX_CELLS = 50_000_000
UNCALCULATED = "#UNCALCULATED!"
_PIECE = r'0|\\.|"[^"]*"|[- ]'
# Leading zeros, perhaps between signs, as in `00\-000`. What follows the digits, as in `0" kg"`, is a unit.
_PADDING = re.compile(rf"(?:{_PIECE})*0(?:{_PIECE})*0")
_CLOCK = re.compile(r"(\[\$[^]]*\])?(h+:m+|m+:s+)[^dy]*", re.IGNORECASE)
_BUILT_IN_FORMATS = dict.fromkeys(("18", "19", "20", "21", "45", "47"), "h:mm")
# The sum of cells above in the same column, or a function of a table's row of totals.
_SUM = re.compile(r"(?:SUM\(|SUBTOTAL\(\d+,)\$?([A-Z]+)\$?\d+:\$?\1\$?(\d+)\)|SUBTOTAL\(1\d\d,\w*\[[^@#]*\]\)")


@dataclass
class CellFacts:
    """Rows and columns are counted from 0."""

    # By row and then column: the text that a cell has in place of calamine's value.
    texts: defaultdict[int, dict[int, str]] = field(default_factory=lambda: defaultdict(dict))
    # By row: the columns with a formula that sums the cells above it.
    sums: defaultdict[int, set[int]] = field(default_factory=lambda: defaultdict(set))
    counts_from_1904: bool = False

    def add_number(self, row: int, column: int, value: float, form: str) -> None:
        """calamine reads 25:00 as a day in 1900, and 00123 as 123."""
        if _CLOCK.fullmatch(form) and abs(value) < 1000 and not 0 <= value < 1:
            self.texts[row][column] = clock(timedelta(days=value))
        elif _PADDING.fullmatch(form) and value >= 0 and value.is_integer():
            pieces = re.findall(_PIECE, form)
            places = pieces.count("0")
            digits = str(int(value)).zfill(places)
            parts = iter([digits[: 1 - places or None], *digits[len(digits) + 1 - places :]])
            shown = (next(parts) if piece == "0" else piece.removeprefix("\\").strip('"') for piece in pieces)
            self.texts[row][column] = "".join(shown)


def clock(duration: timedelta) -> str:
    minutes, seconds = divmod(round(abs(duration).total_seconds(), 3), 60)
    text = f"{minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:06.3f}".removesuffix(".000")
    return "-" * (duration < timedelta()) + text


def cell_facts(file: Location, content: bytes, sheet: str) -> CellFacts:
    import xlrd

    facts = CellFacts()
    try:
        if not content.startswith(b"PK"):
            _scan_xls(content, sheet, facts)
            return facts
        with ZipFile(io.BytesIO(content)) as archive:
            names = archive.namelist()
            scan = _scan_ods if "content.xml" in names else _scan_xlsb if "xl/workbook.bin" in names else _scan_xlsx
            scan(archive, sheet, facts)
    except (xlrd.XLRDError, ElementTree.ParseError, LookupError, ValueError, struct.error) as error:
        raise SourceError(f"{file} is damaged: {error}. Open it and save it again.") from None
    except SourceError as error:
        raise SourceError(f"{file}: {error}") from None
    return facts


def _scan_xlsx(archive: ZipFile, sheet: str, facts: CellFacts) -> None:
    workbook, formats = archive.read("xl/workbook.xml"), _telling_formats(archive)
    sheets = ElementTree.fromstring(workbook).iterfind("{*}sheets/{*}sheet")
    links = {s.get("name"): value for s in sheets for key, value in s.attrib.items() if key.endswith("}id")}
    facts.counts_from_1904 = bool(re.search(rb'date1904="(1|true)"', workbook))
    number, width = -1, 0
    # A library that can't calculate saves 0 for each formula, and asks the spreadsheet to calculate them all.
    may_be_placeholders, zeros = bool(re.search(rb'fullCalcOnLoad="(1|true)"', workbook)), []
    with archive.open(_linked_path(archive, "xml", links[sheet])) as stream:
        for _, row in ElementTree.iterparse(stream):
            if not row.tag.endswith("}row"):
                continue
            number, column, space = int(row.get("r", number + 2)) - 1, -1, row.tag.removesuffix("row")
            for cell in row:
                column = _column_of(cell.get("r", "")) if "r" in cell.attrib else column + 1
                if not len(cell):
                    continue
                value, is_formula = cell.findtext(f"{space}v"), cell[0].tag == f"{space}f"
                width = max(width, column + 1)
                if (number + 1) * width > MAX_CELLS:
                    raise SourceError(
                        f"sheet `{sheet}` reaches to row {number + 1} and column {width}, past the limit of "
                        f"{MAX_CELLS // 10**6} million cells. Delete any stray cell far from the table."
                    )
                if may_be_placeholders and is_formula:
                    may_be_placeholders = value == "0"
                    zeros.append((number, column))
                if is_formula and _sums_rows_above(cell[0].text or "", number, column):
                    facts.sums[number].add(column)
                if cell.get("t") == "e":
                    facts.texts[number][column] = value or "#N/A"
                elif not value and is_formula and cell.get("t") not in ("str", "inlineStr"):
                    facts.texts[number][column] = UNCALCULATED
                elif value and cell.get("t", "n") == "n" and (form := formats.get(cell.get("s", ""))):
                    facts.add_number(number, column, float(value), form)
            row.clear()
    for number, column in zeros if may_be_placeholders else ():
        facts.texts[number][column] = UNCALCULATED


def _sums_rows_above(formula: str, row: int, column: int) -> bool:
    summed = _SUM.fullmatch(formula)
    return bool(summed and (not summed[1] or (_column_of(summed[1]) == column and int(summed[2]) <= row)))


def _scan_xls(content: bytes, sheet: str, facts: CellFacts) -> None:
    import xlrd

    book = xlrd.open_workbook(file_contents=content, formatting_info=True, on_demand=True, logfile=io.StringIO())
    facts.counts_from_1904 = bool(book.datemode)
    for number, row in enumerate(book.sheet_by_name(sheet).get_rows()):
        for column, cell in enumerate(row):
            if cell.ctype == xlrd.XL_CELL_ERROR:
                facts.texts[number][column] = xlrd.error_text_from_code[cell.value]
            elif cell.ctype in (xlrd.XL_CELL_NUMBER, xlrd.XL_CELL_DATE):
                form = book.format_map[book.xf_list[cell.xf_index].format_key].format_str
                facts.add_number(number, column, cell.value, form or "")


def _scan_ods(archive: ZipFile, sheet: str, facts: CellFacts) -> None:
    def attributes(element: ElementTree.Element) -> dict[str, str]:
        # Of the two attributes called `value-type`, LibreOffice's own comes last, and only it knows errors.
        return {name.rpartition("}")[2]: value for name, value in element.attrib.items()}

    tables = ElementTree.fromstring(archive.read("content.xml")).iterfind(".//{*}table")
    number = 0
    for row in {attributes(table).get("name"): table for table in tables}[sheet].iterfind(".//{*}table-row"):
        rows, column = int(attributes(row).get("number-rows-repeated", 1)), 0
        for cell in row:
            given, shown = attributes(cell), cell.findtext("{*}p", "")
            columns, kind = int(given.get("number-columns-repeated", 1)), given.get("value-type")
            if kind == "error" or (kind == "float" and re.fullmatch(r"0\d+", shown)):
                text = "#VALUE!" if shown.startswith("Err:") else shown
                for each in range(number, number + rows):
                    facts.texts[each].update(dict.fromkeys(range(column, column + columns), text))
            column += columns
        number += rows


def _scan_xlsb(archive: ZipFile, sheet: str, facts: CellFacts) -> None:
    """Record 153 has the date system, 156 names a sheet, 0 starts a row, and 3 and 11 are cells with an error."""
    from xlrd import error_text_from_code

    links, number = {}, 0
    for kind, body in _records(archive.read("xl/workbook.bin")):
        if kind == 153:
            facts.counts_from_1904 = bool(body[0] & 1)
        elif kind == 156:
            end = 12 + 2 * struct.unpack_from("<I", body, 8)[0]
            links[body[end + 4 :].decode("utf-16-le")] = body[12:end].decode("utf-16-le")
    for kind, body in _records(archive.read(_linked_path(archive, "bin", links[sheet]))):
        if kind == 0:
            (number,) = struct.unpack_from("<I", body)
        elif kind in (3, 11):
            facts.texts[number][struct.unpack_from("<I", body)[0]] = error_text_from_code.get(body[8], "#VALUE!")


def _records(content: bytes) -> Iterator[tuple[int, bytes]]:
    stream = io.BytesIO(content)

    def number() -> int:
        byte = stream.read(1)[0]
        return byte if byte < 128 else byte - 128 + 128 * number()

    while stream.tell() < len(content):
        yield number(), stream.read(number())


def _column_of(reference: str) -> int:
    column = 0
    for letter in reference.rstrip("0123456789"):
        column = column * 26 + ord(letter) - ord("A") + 1
    return column - 1


def _linked_path(archive: ZipFile, ending: str, link: str) -> str:
    links = ElementTree.fromstring(archive.read(f"xl/_rels/workbook.{ending}.rels"))
    target = {each.get("Id"): each.get("Target", "") for each in links}[link]
    return posixpath.normpath(posixpath.join("/xl", target)).lstrip("/")


def _telling_formats(archive: ZipFile) -> dict[str, str]:
    """Returns the number format of each style that shows leading zeros or a time."""
    if "xl/styles.xml" not in archive.namelist():
        return {}
    styles = ElementTree.fromstring(archive.read("xl/styles.xml"))
    own = {form.get("numFmtId", ""): form.get("formatCode", "") for form in styles.iterfind("{*}numFmts/{*}numFmt")}
    codes = _BUILT_IN_FORMATS | own
    used = (codes.get(style.get("numFmtId", ""), "") for style in styles.iterfind("{*}cellXfs/{*}xf"))
    return {str(place): code for place, code in enumerate(used) if _PADDING.fullmatch(code) or _CLOCK.fullmatch(code)}
