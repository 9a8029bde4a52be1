"""Rows of totals. A real row can look like one, so only those that can hardly be anything else are certain."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from pipetree_assets.caching import cached_property
from pipetree_assets.sources.files.csv.header_doubts import is_gap, is_typed, is_word
from pipetree_assets.sources.values.parse import Spelling, matches, parse
from pipetree_assets.sources.values.spellings import CURRENCY, DAY, SAVED_POINT, normalized

TOTAL = (
    r"(?:(?:grand |sub-?)?tota(?:l[est]?|al|ux)|sum(?:m[ae])?|(?:gesamt|end|zwischen)summe|gesamt|gesamtergebnis"
    r"|endergebnis|insgesamt|somme|suma|razem|celkem|yhteensä|i alt|toplam|итого|всего|合計|合计|总计|総計|합계)"
)
is_total = re.compile(rf"{TOTAL} ?:?", re.IGNORECASE).fullmatch
starts_with_total = re.compile(rf'[\s",;|]*{TOTAL} ?:?[",;|\t]', re.IGNORECASE).match
# Also `North Total` and SAP's `*`, and with them the product `Colgate Total`.
_LABEL = rf"(?i:\s*(?:{TOTAL}(?:[ :(].*)?|.* {TOTAL} ?:?|\*+)\s*)"
mentions_total = re.compile(_LABEL).fullmatch
# These are also people and places.
_is_name = re.compile("Sum|Summ?a|Somme", re.IGNORECASE).fullmatch
_is_day = re.compile(rf"(\d{{4}}-\d\d|{DAY}).*").fullmatch
_has_unit = re.compile(r"-?\d[\d.,' ]* [A-Za-z]{1,3}").fullmatch
# Whole numbers up to this add up by chance, as the ids 1, 2 and 3 do.
_SMALL = 20
# Three numbers or more don't add up by chance to one with so many digits.
_TELLING_DIGITS = 5

AllRows = Callable[[], Iterable[pa.Table]]
T = TypeVar("T")


class Totals(NamedTuple):
    # The column whose labels mark them. None stands for the last row alone.
    label: str | None
    is_certain: bool


@dataclass
class _Tally:
    """Adds up one column, read with one decimal mark."""

    # The sum of the ordinary rows, and how many of them are not zero.
    whole: float = 0.0
    terms: int = 0
    # For each supposed total: its value, and the sum of the ordinary rows above it.
    totals: list[tuple[float, float]] = field(default_factory=list)

    def add(self, values: pa.Array, is_marked: pa.Array) -> None:
        values = values.fill_null(0.0)
        ordinary = pc.if_else(is_marked, 0.0, values)
        above = pc.cumulative_sum(ordinary, start=self.whole)
        self.totals += zip(values.filter(is_marked).to_pylist(), above.filter(is_marked).to_pylist(), strict=True)
        self.whole, self.terms = above[-1].as_py(), self.terms + pc.not_equal(ordinary, 0).true_count

    @cached_property
    def adding_up(self) -> list[float]:
        """Returns the totals that sum the rows back to another total or the file's start, or else those below them."""
        upwards = [(total, self.whole - above) for total, above in reversed(self.totals)]
        return max(_closing_a_run(self.totals), _closing_a_run(upwards), key=len)

    @property
    def adds_up(self) -> bool:
        return len(self.adding_up) == len(self.totals)

    @property
    def is_large(self) -> bool:
        return self.terms > 1 and any(abs(total) > _SMALL or total % 1 for total in self.adding_up)

    @property
    def is_near(self) -> bool:
        """Says whether the last total is nearly right, as one is that was rounded or that an edit has outdated."""
        return self.terms > 1 and abs(self.whole) > _SMALL and math.isclose(self.totals[-1][0], self.whole, rel_tol=0.1)

    @property
    def is_beyond_chance(self) -> bool:
        digits = (len(f"{abs(total):.2f}".replace(".", "").strip("0")) for total in self.adding_up)
        return self.terms > 2 and max(digits, default=0) >= _TELLING_DIGITS


def _closing_a_run(totals: Iterable[tuple[float, float]]) -> list[float]:
    """Finds the totals that sum the rows since an earlier total. Each comes with the sum of all rows before it."""
    found, starts = [], {0.0}
    for total, before in totals:
        if round(total, 2) and any(round(before - total + error, 2) in starts for error in (-0.004, 0.004)):
            found.append(total)
        starts.add(round(before, 2))
    return found


class _Row:
    """Describes the first or last row of a file, among the rows of its block."""

    def __init__(self, rows: pa.Table, place: int) -> None:
        self._rows = rows
        self.cells = {key: (cell or "").strip() for key, cell in rows.slice(place, 1).to_pylist()[0].items()}
        filled = [key for key, cell in self.cells.items() if not is_gap(cell)]
        self.label = next((key for key in filled if mentions_total(self.cells[key])), None)
        self.numbers = [key for key in filled if is_typed(self.cells[key]) or _has_unit(self.cells[key])]
        self.has_other_words = any(key != self.label and key not in self.numbers for key in filled)
        # Cells that only this row leaves empty.
        self.gaps = [key for key in self.cells if key not in filled and rows[key].null_count <= 1]
        # It starts with `Total` itself, and has only numbers besides.
        self.is_marked = filled[:1] == [self.label] and not self.has_other_words and bool(is_total(self.called))

    @property
    def called(self) -> str:
        return self.cells[self.label] if self.label else ""

    def is_certain(self, sums: dict[str, _Tally]) -> bool:
        """A word, a day or a year beside its sums may tell what the row is about, as in a table of statistics."""
        others = [key for key in self.numbers if key not in sums and not self.cells[key].endswith("%")]
        if self.has_other_words or any(map(self._describes, others)):
            return False
        is_telling = any(tally.is_beyond_chance for tally in sums.values())
        if not self.label:
            return is_telling and not others and next(iter(self.cells)) in self.gaps
        return is_telling or (self.is_marked and (len(others) < len(sums) or bool(self.gaps)))

    def _describes(self, key: str) -> bool:
        cell = self.cells[key]
        is_usual = cell.isdigit() and pc.sum(pc.equal(self._rows[key], cell), min_count=0).as_py() > 1
        return is_usual or bool(_is_day(cell))


def totals_above(rows: pa.Table, all_rows: AllRows) -> Totals | None:
    """Looks for totals in a file that starts with these rows. `all_rows` reads the file again."""
    return _labelled(_Row(rows, 0), all_rows)


def totals_below(rows: pa.Table, all_rows: AllRows) -> Totals | None:
    """Looks for totals in a file that ends with these rows. Only a label or a rare gap has it read again."""
    row = _Row(rows, len(rows) - 1)
    if not row.numbers or not (row.label or (row.gaps and not row.has_other_words)):
        return None
    tallies = _tallies(all_rows(), row.numbers)
    least_terms = 1 if row.is_marked and row.gaps else 2
    sums = {key: tally for key, tally in tallies if tally.adds_up and tally.terms >= least_terms}
    large = sum(tally.is_large for tally in sums.values())
    if not row.label:
        has_terms = next(iter(row.cells)) in row.gaps and any(tally.terms > 2 for tally in sums.values())
        is_likely = large > 1 or (len(sums) == len(row.numbers) and (large > 0 or has_terms))
        return Totals(None, row.is_certain(sums)) if is_likely else None
    if large or (sums and row.is_marked):
        return Totals(None, row.is_certain(sums))
    if subtotals := _labelled(row, all_rows):
        return subtotals
    is_near = any(tally.is_near for _, tally in tallies)
    if row.is_marked:
        is_likely = is_near or bool(row.gaps) or not _is_name(row.called)
    else:
        is_likely = is_near and bool(row.gaps) and not row.has_other_words
    return Totals(None, is_certain=False) if is_likely else None


def places_without_label(rows: pa.Table, label: str) -> pa.Array:
    return pc.indices_nonzero(pc.invert(_is_labelled(rows, label)))


def with_last(items: Iterable[T]) -> Iterator[tuple[T, bool]]:
    """Returns each item, and whether it is the last."""
    pending: list[T] = []
    for item in items:
        if pending:
            yield pending.pop(), False
        pending.append(item)
    yield from ((item, True) for item in pending)


def _labelled(row: _Row, all_rows: AllRows) -> Totals | None:
    """Judges all rows with a label in the same column as this row's. Each must add up, or it may be a real row."""
    if not (label := row.label) or not row.numbers:
        return None
    are_bare = True

    def watched(rows: pa.Table) -> pa.Table:
        nonlocal are_bare
        are_bare = are_bare and all(map(_has_one_word, rows.filter(_is_labelled(rows, label)).to_pylist()))
        return rows

    tallies = _tallies(map(watched, all_rows()), row.numbers, label)
    telling = (tally for _, tally in tallies if tally.is_large or (row.is_marked and tally.terms > 1))
    if not any(len(tally.adding_up) * 2 > len(tally.totals) for tally in telling):
        return None
    sums = {key: tally for key, tally in tallies if tally.adds_up}
    return Totals(label, bool(sums) and are_bare and row.is_certain(sums))


def _has_one_word(cells: dict[str, str | None]) -> bool:
    return sum(is_word((cell or "").strip()) for cell in cells.values()) == 1


def _is_labelled(rows: pa.Table, label: str) -> pa.Array:
    if label not in rows.column_names:
        return pa.repeat(False, len(rows))
    return matches(rows[label].combine_chunks(), _LABEL).fill_null(False)


def _tallies(tables: Iterable[pa.Table], keys: Sequence[str], label: str | None = None) -> list[tuple[str, _Tally]]:
    """Adds up each column with each decimal mark. Without a `label`, the last row is the supposed total."""
    tallies = {(key, mark): _Tally() for key in keys for mark in ".,"}
    for table, is_last in with_last(filter(len, tables)):
        if label:
            is_marked = _is_labelled(table, label)
        else:
            is_marked = pa.concat_arrays([pa.repeat(False, len(table) - 1), pa.array([is_last])])
        for key, mark in [each for each in tallies if each[0] in table.column_names]:
            text = pc.replace_substring(table[key].combine_chunks(), SAVED_POINT, mark)
            values = parse(normalized(text, CURRENCY), pa.float64(), Spelling(mark), declared=True)
            if values is None:
                del tallies[key, mark]
            else:
                tallies[key, mark].add(values, is_marked)
    return [(key, tally) for (key, _), tally in tallies.items()]
