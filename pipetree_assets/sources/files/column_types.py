"""Which type a column of text gets: the declared one, else the stored one, else the first that holds all its values.

A column that no type holds as it is written is searched for a spelling, such as `1.234,5` or `($7.75)`. The search
sees all values. The files are then read again: in the spelling if just one fits, or else up to the value in doubt, so
that the error can name its line.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field, replace

import pyarrow as pa
import pyarrow.compute as pc

from pipetree_assets.config.column_names import safe_name
from pipetree_assets.config.type_names import arrow_type_name
from pipetree_assets.redaction import MASK
from pipetree_assets.sources.base import TIMESTAMP, ReadRequest
from pipetree_assets.sources.files.options import FileOptions
from pipetree_assets.sources.staging import DIGITS_CUT
from pipetree_assets.sources.values.parse import Spelling, every, first_misfit, matches, parse
from pipetree_assets.sources.values.spellings import (
    CURRENCY,
    NO_TEXT,
    NO_VALUE,
    PLACEHOLDER,
    SHAPES,
    SpellingSearch,
    currency_in,
    first,
    from_serials,
    misspelled,
    normalized,
)

BOOLEANS, NUMBERS, TIMES = (pa.bool_(),), (pa.int64(), pa.float64()), (pa.date32(), TIMESTAMP)
_PLAIN = r"[+-]?[\d.]+|\d{4}-\d\d-\d\d.*"
# How Excel saves a number of twelve digits or more from a column of ordinary width.
_SHORTENED = r"\d[.,]\d{4,5}E\+(1[1-9]|2\d)"
# Beside other fractions, such a number is a measurement.
_WHOLE_OR_HUGE = r"[^.,]*|\s*\d[.,]\d+E\+(1[1-9]|2\d)\s*"
_MAY_GROUP_THOUSANDS = r"\D*(\d{1,3}|[1-9]\d{0,2}\.\d{3})?\D*"
_EXCERPT = 60
_SAMPLE = 64


class Misfit(Exception):
    """A value that fails the table. The format knows the file and line of the row."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(problem)
        self.row = row


@dataclass
class Rules:
    """All columns of one read share these settings and findings."""

    request: ReadRequest
    options: FileOptions
    spelling: Spelling
    # The files must be read again, as a column's type or spelling changed after some of its values were staged.
    unsettled: bool = False
    # By lower-case column name: the options that were found to fit its values, in this batch or an earlier one.
    spellings: dict[str, dict[str, str]] = field(default_factory=dict)
    # By each file's place in the listing: how many rows it has, and the names of its columns.
    rows_of: Counter[int] = field(default_factory=Counter)
    columns_of: defaultdict[int, set[str]] = field(default_factory=lambda: defaultdict(set))
    has_semicolons: bool = False
    _columns: list["TextColumn"] = field(default_factory=list)
    _noted: set[tuple[str, str]] = field(default_factory=set)

    def note_once(self, subject: str, topic: str, text: str) -> None:
        if (subject, topic) not in self._noted:
            self._noted.add((subject, topic))
            self.request.note(text)

    def column(self, name: str, stored: pa.DataType | None, declared: pa.DataType | None) -> "TextColumn":
        """Adds a column of the files' content, whose spelling `find_spellings` finds from all its values."""
        self._columns.append(TextColumn(name, self, stored, declared, finds_spelling=True))
        return self._columns[-1]

    def find_spellings(self) -> None:
        """Call this after a whole reading. It sets `unsettled` if a column is to be read again."""
        for column in self._columns:
            column.settle_spelling()

    def expects_decimal_commas(self, column: str) -> bool:
        """Says whether the delimiter or another column speaks for decimal commas."""
        others = (options for name, options in self.spellings.items() if name != column.lower())
        return self.has_semicolons or any(options.get("decimal") == "," for options in others)


class TextColumn:
    """Converts a column piece by piece, dropping each candidate type that a value rules out. The last is text."""

    def __init__(
        self,
        name: str,
        rules: Rules,
        stored: pa.DataType | None = None,
        declared: pa.DataType | None = None,
        *,
        finds_spelling: bool = False,
    ) -> None:
        self.name, self._rules, self._stored, self._declared = name, rules, stored, declared
        self.is_key = safe_name(name).lower() in (safe_name(key).lower() for key in rules.request.table.business_key)
        # The type that the table or the user expects.
        self.expected = declared or stored
        # CSV and sheets, where values are formatted for people to read, as opposed to JSON and paths.
        self._is_from_people = finds_spelling and rules.spelling.padded
        self._finds_spelling = finds_spelling and not declared
        self._search: SpellingSearch | None = None
        # What made the column text, if most of its values are numbers or dates.
        self._odd_value: str | None = None
        # The value at which the next reading is to fail, and the problem.
        self._doubt: tuple[str, str] | None = None
        # A value such as `1.234`, while no other has shown what its point means.
        self._grouped: str | None = None
        self._may_be_grouped = self._is_from_people and not rules.spelling.decimal
        self._start(rules.spellings.get(name.lower(), {}) if stored and stored != pa.string() else {})

    def _start(self, own_options: dict[str, str], is_spelled: bool = False) -> None:
        given, stored, declared = self._rules.spelling, self._stored, self._declared
        self.spelling = given.completed({"currency": CURRENCY} if declared else {}).completed(own_options)
        # A named format such as `yyyyMMdd` goes before numbers.
        has_format = given.date_format or given.timestamp_format
        inferred = [*BOOLEANS, *TIMES, *NUMBERS] if has_format else [*BOOLEANS, *NUMBERS, *TIMES]
        # As doubles, the keys `1.1` and `1.10`, or `12E3` and `12000`, would be one.
        if given.padded and self.is_key:
            inferred.remove(pa.float64())
        self._candidates = [declared] if declared else [*([stored] if stored else []), *inferred, pa.string()]
        self._has_type = bool(self.expected)
        # The keys `1,5` or `(7)` are codes, not amounts.
        self._is_normalized = self._is_from_people and not self.is_key and (is_spelled or self._has_type)
        self._dropped_blanks = False

    def keep_as_text(self) -> None:
        self._candidates, self._finds_spelling, self._search = [pa.string()], False, None

    def settle_spelling(self) -> None:
        search, self._search = self._search, None
        if self._grouped and self._may_be_grouped and self._candidates[0] != pa.string():
            problem = 'whose point may group thousands. Set `decimal: ","` if so, and `decimal: "."` if not.'
            self._fail_next_reading(self._grouped, problem)
        elif search and search.spellings:
            self._settle(search)
        elif search and self._odd_value:
            note = f"Column `{self.name}` is text because of {self._shown(self._odd_value)}."
            self._rules.note_once(self.name, "odd value", note)

    def _settle(self, search: SpellingSearch) -> None:
        or_text = "" if self._stored else f" If the column is text, {self._declare('string')}."
        if search.placeholder:
            problem = f"among values. If it stands for none, set `null_values: ['{search.placeholder}']`.{or_text}"
            self._fail_next_reading(search.placeholder, problem)
        elif (options := search.certain) is not None:
            found = [*search.settings, *([f"amounts in {options['currency']}"] if "currency" in options else [])]
            note = (
                f"Column `{self.name}` was read with {' and '.join(found) or 'its signs, spaces and `N/A` resolved'}."
            )
            self._rules.note_once(self.name, "spelling", note)
            options = (self._rules.spellings.get(self.name.lower(), {}) if self._stored else {}) | options
            self._rules.spellings[self.name.lower()] = options
            self._rules.unsettled, self._finds_spelling = True, False
            self._start(options, is_spelled=True)
        # A member of a JSON object or array can't be declared as text, so it stays text.
        elif self._stored or self._rules.spelling.padded or not re.search(r"[.\[]", self.name):
            century = " A year of two digits is read as 2000 to 2099." if search.lacks_century else ""
            problem = f"which can be read in several ways. Set {' or '.join(search.settings)}.{century}{or_text}"
            self._fail_next_reading(search.example, problem)

    def _fail_next_reading(self, value: str, problem: str) -> None:
        self._doubt, self._rules.unsettled = (value, problem), True

    def convert(
        self,
        text: pa.Array,
        inferable: Collection[pa.DataType] = (*BOOLEANS, *NUMBERS, *TIMES),
        as_typed: pa.Array | None = None,
    ) -> pa.Array:
        """Returns the values in the column's type so far, which is null until there is a value.

        `as_typed` is the text with a 0 for each number that a workbook holds as such, and that shows no spelling.
        """
        as_typed = text if as_typed is None else as_typed
        if self._doubt:
            self._refuse(as_typed, pc.equal(self._trimmed(as_typed), self._doubt[0]), self._doubt[1])
        converted = self._convert(text, inferable)
        if converted.type == pa.string() and self._search:
            self._search.narrow(self._trimmed(as_typed))
        if self._is_from_people and not self._declared:
            self._refuse_mangled_ids(text, converted.type)
        if self._may_be_grouped and converted.type not in (pa.string(), *BOOLEANS, *TIMES):
            self._watch_points(as_typed)
        return converted

    def _convert(self, text: pa.Array, inferable: Collection[pa.DataType]) -> pa.Array:
        if self._candidates[0] == pa.string():
            return text
        if not (self._rules.options.allow_quoted_nulls or self.expected) and pc.equal(text, "").true_count:
            self.keep_as_text()
            return text
        values = self._trimmed(text)
        if values.null_count == len(values):
            self._dropped_blanks |= text.null_count < len(text)
            return pa.nulls(len(text), self._candidates[0] if self._has_type else pa.null())
        self._has_type = True
        while (kind := self._candidates[0]) != pa.string():
            if kind in inferable or kind == self.expected:
                converted = self._parse(values, kind)
                if converted is not None:
                    return converted
            if self._declared:
                raise self._not_as_declared(values, kind)
            self._candidates.pop(0)
        self._explain_text(values)
        if self._finds_spelling and inferable:
            self._search = SpellingSearch(self.spelling, reads_numbers=self._is_from_people and not self.is_key)
        self._rules.unsettled |= self._dropped_blanks
        return text

    def in_present_type(self, text: pa.Array) -> pa.Array | None:
        """Converts the text, but returns None if the type would have to change or `convert` would fail."""
        if self._search:
            self._search.narrow(text)
        return None if self._doubt else self._parse(text, self._candidates[0])

    def _parse(self, values: pa.Array, kind: pa.DataType) -> pa.Array | None:
        def cut_nanoseconds() -> None:
            self._rules.note_once(self.name, "nanoseconds", DIGITS_CUT.format(self.name))

        def exactly(text: pa.Array) -> pa.Array | None:
            if pa.types.is_integer(kind) and (self.is_key or kind == self._stored):
                text = _without_point_zero(text, self.spelling.decimal or ".")
            return parse(text, kind, self.spelling, declared=bool(self._declared), cut_nanoseconds=cut_nanoseconds)

        has_serials = self._is_from_people and kind in TIMES and self.expected in TIMES
        if (converted := exactly(values)) is not None or not (self._is_normalized or has_serials):
            return converted
        # A declared column may have any currency, but only one.
        if self.spelling.currency == CURRENCY and (sign := currency_in(values)):
            self.spelling = replace(self.spelling, currency=sign)
        values = normalized(values, self.spelling.currency) if self._is_normalized else values
        return exactly(from_serials(values) if has_serials else values)

    def _not_as_declared(self, values: pa.Array, kind: pa.DataType) -> Misfit:
        row = first_misfit(values, lambda some: self._parse(some, kind) is not None)
        value = values[row].as_py()
        shapes = SHAPES | {"null_values": f"{NO_VALUE}|{PLACEHOLDER}"}
        options = [option for option, shape in shapes.items() if re.fullmatch(shape, value)]
        advice = f" If it is rightly written, set `{options[0]}`." if options else ""
        return Misfit(
            row,
            f"column `{self.name}` is declared as {arrow_type_name(kind)}, but holds {self._shown(value)}.{advice}",
        )

    def _explain_text(self, values: pa.Array) -> None:
        """Fails for a typed column with a value that breaks the spelling of an option, or of earlier files."""
        sample = values.drop_null()[:_SAMPLE]
        if self._is_from_people and matches(sample, _PLAIN).true_count > len(sample) / 2:
            self._odd_value = first(values, pc.invert(matches(values, _PLAIN)))
        for option, shape in SHAPES.items():
            if (setting := getattr(self.spelling, option)) and (value := misspelled(values, shape, self.spelling)):
                self._odd_value = value
                origin = "the system's" if getattr(self._rules.spelling, option) else "the spelling of earlier files"
                if self._stored:
                    problem = f"which does not fit `{setting}`, {origin}. Set `{option}` to match."
                    self._refuse(values, pc.equal(values, value), problem)

    def _refuse_mangled_ids(self, text: pa.Array, kind: pa.DataType) -> None:
        """Spreadsheets cut long IDs short, and pandas saves whole ones as `1.0`."""
        sample = text.drop_null()[:_SAMPLE] if kind == pa.string() else None
        if sample and self.is_key and self._stored == pa.string() and every(matches(sample, r"-?\d+\.0")):
            problem = (
                f"but is stored as text, where that is no whole number. If it is meant, {self._declare('string')}."
            )
            self._refuse(text, text.is_valid(), problem)
        may_be_ids = kind == pa.float64() or (sample and (self.is_key or every(matches(sample, r"\d[\d.,E+]*"))))
        if may_be_ids and pc.match_substring(text, "E+").true_count and every(matches(text, _WHOLE_OR_HUGE)):
            problem = (
                "which is how a spreadsheet saves a long ID without its last digits. Export it again as text."
                f" If it is a number, {self._declare('double')}."
            )
            self._refuse(text, matches(self._trimmed(text), _SHORTENED), problem)

    def _watch_points(self, text: pa.Array) -> None:
        """`1.234` is in doubt if the column and its file speak for different decimal marks."""
        has_comma = self.spelling.decimal == ","
        holds_fractions = self._stored and not has_comma and not pa.types.is_integer(self._stored)
        if not holds_fractions and has_comma != self._rules.expects_decimal_commas(self.name):
            self._may_be_grouped = every(matches(text, _MAY_GROUP_THOUSANDS))
            self._grouped = self._grouped or first(self._trimmed(text), pc.match_substring(text, "."))

    def _declare(self, kind: str) -> str:
        return f"set `columns: {{{self.name}: {kind}}}`"

    def _refuse(self, text: pa.Array, is_wrong: pa.Array, problem: str) -> None:
        if (row := pc.index(is_wrong, True).as_py()) >= 0:
            raise Misfit(row, f"column `{self.name}` holds {self._shown(text[row].as_py())}, {problem}")

    def _trimmed(self, text: pa.Array) -> pa.Array:
        if not self.spelling.padded:
            return text
        trimmed = pc.utf8_trim_whitespace(text)
        blank = pc.equal(pc.binary_length(trimmed), 0)
        return pc.if_else(blank, NO_TEXT, trimmed) if blank.true_count else trimmed

    def _shown(self, value: str) -> str:
        # A JSON member is named by its path.
        if any(map(self._rules.request.hides, [self.name, re.split(r"[.\[]", self.name)[0]])):
            return f"`{MASK}`"
        return f"`{value[:_EXCERPT]}{'...' * (len(value) > _EXCERPT)}`"


def _without_point_zero(values: pa.Array, mark: str) -> pa.Array:
    """pandas saves whole numbers as `1.0` once their column has had a gap."""
    has_it = pc.ends_with(values, f"{mark}0")
    return pc.if_else(has_it, pc.utf8_slice_codeunits(values, 0, -2), values) if has_it.true_count else values
