"""Finds the spellings of dates and numbers that fit every value of a column, such as `d.M.yyyy` for `15.01.2026`."""

import re
from datetime import datetime

import pyarrow as pa
import pyarrow.compute as pc

from pipetree_assets.sources.base import TIMESTAMP
from pipetree_assets.sources.values.parse import Spelling, every, first_misfit, matches, parse

_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DAY = (
    r"(\d\d?[./-]\d\d?[./-]\d{4}|\d\d?[/-]\d\d?[/-]\d\d|\d\d\.\d\d\.\d\d|\d{4}[./]\d\d?[./]\d\d?|\d{4}-(\d-\d\d?|\d\d-\d)"
    rf"|\d\d?\.?[ -]{_MONTH}[ -]\d\d(\d\d)?|{_MONTH} \d\d?,? \d{{4}})"
)
# For each option, the shape of the values that are read only under it.
SHAPES = {
    "date_format": DAY,
    "timestamp_format": rf"{DAY},?[ T]\d\d?:\d\d.*",
    "decimal": "-?([1-9]\\d{0,2}([.,'’ \u00a0\u202f]\\d{3})+([.,]\\d+)?|(0|[1-9]\\d{0,14})[.,]\\d{1,15})",
}
CURRENCY = "[$€£¥₹]"
# Among numbers or dates, these can only mean that there is no value.
NO_VALUE = r"(?i:n/?a|null)|None|\\N"
SPREADSHEET_ERROR = (
    r"#(N/A|(DIV/0|VALUE|REF|NUM|NULL|SPILL|CALC|FIELD|BLOCKED|CONNECT|BUSY|UNKNOWN|PYTHON)!|NAME\?|GETTING_DATA)"
)
# These may also mean zero, or that a value was lost.
PLACEHOLDER = rf"none|NONE|(?i:nil)|[-–—?]+|###+|{SPREADSHEET_ERROR}"
# The decimal point of a workbook's number cell. Unlike one that was typed, it can't be grouping thousands.
SAVED_POINT = "\u2396"
NO_TEXT = pa.scalar(None, pa.string())
_DAY_PARTS = re.compile(r"(\w+)(\W+)(\w+)(\W+)(\d+)")
_TIME_PARTS = re.compile(r"(,?[ T])\d\d?:\d\d(:\d\d)?([.,]\d+)?( ?[ap]m)?( ?(?:Z|[+-][\d:]+))?$", re.IGNORECASE)
_ADDRESS = r"\d{1,3}(\.[0-2]\d\d){3}"
_MAY_BE_TYPED = rf".*\pN.*|(?i:true|false|nan|-?inf.*)|{NO_VALUE}|{PLACEHOLDER}"
_PROBE = 64
_NUMBERS = (pa.int64(), pa.float64())


def normalized(text: pa.Array, currency: str | None) -> pa.Array:
    """Turns `(7.75)`, `7.75-`, `−7.75` and `-$7.75` into `-7.75`, and `N/A` into NULL."""
    text = pc.if_else(matches(text, "[０-９．，－]+"), pc.utf8_normalize(text, "NFKC"), pc.utf8_trim_whitespace(text))
    text = pc.if_else(matches(text, f"|{NO_VALUE}"), NO_TEXT, text)
    if currency:
        sign = currency if currency == CURRENCY else re.escape(currency)
        text = pc.replace_substring_regex(text, rf"^([-+−(]?)\s?{sign}\s?([-−(]?[\d.])", r"\1\2")
        text = pc.replace_substring_regex(text, rf"(\d)[\s\xa0]?{sign}([-)]?)$", r"\1\2")
    for written, meant in [
        (r"^(?:\(([\d.,'’\pZ]+)\)|([\d.,'’\pZ]+)-|−([\d.,'’\pZ]+))$", r"-\1\2\3"),
        # Without a fraction, a plus sign starts a telephone number.
        (r"^\+([\d.,]+[.,]\d\d?)$", r"\1"),
        # Twice, as one match takes the digit that the next would start with.
        *[("(\\d)[\u00a0\u202f](\\d{3})", r"\1\2")] * 2,
    ]:
        text = pc.replace_substring_regex(text, written, meant)
    return text


def currency_in(values: pa.Array) -> str | None:
    """Returns the first currency sign among the values."""
    sign = re.search(CURRENCY, first(values, f".*{CURRENCY}.*") or "")
    return sign[0] if sign else None


def from_serials(text: pa.Array, epoch: datetime = datetime(1899, 12, 30)) -> pa.Array:
    """A spreadsheet's serial numbers, such as 46082.5, become dates and times. Shorter numbers may be years."""
    serials = pc.if_else(matches(text, r"[1-9]\d{4}([.,]\d+)?"), pc.replace_substring(text, ",", "."), NO_TEXT)
    milliseconds = pc.round(pc.multiply(serials.cast(pa.float64()), 86_400_000)).cast(pa.int64())
    times = pc.add(pa.scalar(epoch, pa.timestamp("ms")), milliseconds.cast(pa.duration("ms")))
    return pc.coalesce(pc.replace_substring(times.cast(pa.string()), " 00:00:00.000", ""), text)


class SpellingSearch:
    """Starts with each way to read a column as other than text, and drops those that a value rules out."""

    def __init__(self, given: Spelling, reads_numbers: bool) -> None:
        """`given` has what the system's options and earlier files say, which the search does not question."""
        self._given, self._reads_numbers = given, reads_numbers
        # Each is a type, and a decimal mark or a day's format. The empty one needs no option.
        self._readings = [(TIMESTAMP, "")]
        if reads_numbers:
            self._readings += [(kind, "") for kind in (pa.bool_(), *_NUMBERS)]
            self._readings += [(kind, mark) for kind in _NUMBERS for mark in ".," if not given.decimal]
        # The format of the time after the day, once a value has had one.
        self._time, self._currency = "", given.currency
        self._has_values, self._has_bare_days, self._may_be_addresses = False, False, True
        # The first day and number that need an option, and the first value that `null_values` would have to list.
        self._day: str | None = None
        self._number: str | None = None
        self.placeholder: str | None = None

    def narrow(self, values: pa.Array) -> None:
        # One quick look spares most text the trial of each reading.
        if not every(matches(values[:_PROBE], _MAY_BE_TYPED)):
            self._readings = []
        if self._readings and self._reads_numbers:
            values = self._normalized(values)
        if not self._readings or values.null_count == len(values):
            return
        self._has_values, self._has_bare_days = True, self._has_bare_days or bool(first(values, DAY))
        self._may_be_addresses = self._may_be_addresses and every(matches(values, _ADDRESS))
        self._time = self._time or _time_format(first(values, SHAPES["timestamp_format"]) or "")
        if (TIMESTAMP, "") in self._readings and parse(values, TIMESTAMP, self._given) is None:
            self._day = misspelled(values, f"{DAY}.*", self._given)
            self._readings += [(TIMESTAMP, each) for each in _day_formats(self._day or "")]
        self._readings = [
            (kind, spelling)
            for kind, spelling in self._readings
            if parse(values, kind, self._given.completed(self._options(spelling))) is not None
        ]

    def _normalized(self, values: pa.Array) -> pa.Array:
        self.placeholder = self.placeholder or first(values, PLACEHOLDER)
        values = values.filter(pc.invert(matches(values, PLACEHOLDER)))
        self._currency = self._currency or currency_in(values)
        self._number = self._number or first(values, r".*[.,'’ )].*|.*\d-")
        # Without a fraction or a currency, `(4)` and `4-` may be labels.
        if not (self._currency or self._given.decimal) and first(values, r"\(.*\)|.*\d-"):
            self._readings = [reading for reading in self._readings if reading[1]]
        return normalized(values, self._currency)

    @property
    def example(self) -> str:
        return self._day or self._number or ""

    @property
    def spellings(self) -> list[str]:
        """Returns the spellings that fit all the values. A column of text has none."""
        if self._may_be_addresses or not self._has_values:
            return []
        fitting = list(dict.fromkeys(spelling for _, spelling in self._readings))
        return [""] if "" in fitting else fitting

    @property
    def lacks_century(self) -> bool:
        return any("yy" in spelling and "yyyy" not in spelling for spelling in self.spellings)

    @property
    def certain(self) -> dict[str, str] | None:
        """Returns the options to read the column with; None if there is doubt."""
        if len(fitting := self.spellings) != 1 or self.lacks_century:
            return None
        return self._options(fitting[0]) | ({"currency": self._currency} if self._currency else {})

    @property
    def settings(self) -> list[str]:
        """Returns each spelling that fits, as it is written in the pipeline file."""

        def needs(option: str) -> bool:
            is_unused = option == "date_format" and self._time and not self._has_bare_days
            return not (is_unused or getattr(self._given, option))

        return [
            " with ".join(f'`{option}: "{value}"`' for option, value in self._options(each).items() if needs(option))
            for each in self.spellings
            if each
        ]

    def _options(self, spelling: str) -> dict[str, str]:
        if len(spelling) < 2:
            return {"decimal": spelling} if spelling else {}
        return {"date_format": spelling} | ({"timestamp_format": spelling + self._time} if self._time else {})


def misspelled(values: pa.Array, shape: str, spelling: Spelling) -> str | None:
    """Returns the first value of this shape that the spelling does not read as a number or a time."""

    def fits(some: pa.Array) -> bool:
        return any(parse(some, kind, spelling) is not None for kind in (*_NUMBERS, TIMESTAMP))

    shaped = values.filter(matches(values, shape))
    return None if fits(shaped) else shaped[first_misfit(shaped, fits)].as_py()


def first(values: pa.Array, wanted: pa.Array | str) -> str | None:
    """Returns the first value that a mask selects, or that matches a pattern."""
    row = pc.index(matches(values, wanted) if isinstance(wanted, str) else wanted, True).as_py()
    return None if row < 0 else values[row].as_py()


def _day_formats(example: str) -> list[str]:
    parts = _DAY_PARTS.match(example)
    if parts is None:
        return []
    leading, gap, second, last_gap, last = parts.groups()
    year = "y" * len(last)
    if leading.isalpha():
        orders = [("MMM", "d", year)]
    elif len(leading) == 4:
        orders = [("yyyy", "M", "d")]
    elif second.isalpha():
        orders = [("d", "MMM", year)]
    else:
        orders = [("d", "M", year), ("M", "d", year), *[("yy", "M", "d")] * (year == "yy")]
    return [f"{one}{gap}{two}{last_gap}{three}" for one, two, three in orders]


def _time_format(example: str) -> str:
    parts = _TIME_PARTS.search(example)
    if parts is None:
        return ""
    gap, seconds, fraction, half, zone = parts.groups()
    written = gap.upper().replace("T", "'T'") + ("h:mm" if half else "H:mm") + (":ss" if seconds else "")
    written += f"{fraction[0]}SSS" if fraction else ""
    for part, letters in ((half, "a"), (zone, "XXX")):
        written += " " * part.startswith(" ") + letters if part else ""
    return written
