"""CSV files become typed chunks."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import TextIO

import pyarrow as pa
import pyarrow.compute as pc

from pipetree_assets.redaction import MASK
from pipetree_assets.sources.files.chunks import Chunk
from pipetree_assets.sources.files.column_types import Misfit, Rules, TextColumn
from pipetree_assets.sources.files.csv.header import Header
from pipetree_assets.sources.files.csv.parsed_blocks import ParsedBlock, in_groups, located, text_columns
from pipetree_assets.sources.files.csv.rows import CsvRows
from pipetree_assets.sources.files.csv.totals import (
    Totals,
    places_without_label,
    starts_with_total,
    totals_above,
    totals_below,
    with_last,
)
from pipetree_assets.sources.files.listing import ListedFile
from pipetree_assets.sources.files.text import open_text, problem_at
from pipetree_assets.sources.values.parse import every
from pipetree_assets.storage import Location

KEEP_TOTALS = "set `skip_footer: 0` to load every row, and filter out any totals in a table that reads this one."


class CsvFiles:
    def __init__(self, files: Sequence[ListedFile], rules: Rules) -> None:
        self._files, self._rules, self._options = files, rules, rules.options
        self._declared = rules.options.declared_types
        self._columns: dict[str, TextColumn] = {}
        # For each file with subtotals, by its place: the column that labels them.
        self._labels: dict[int, str] = {}
        # Otherwise the parser finds them, as only it sees the quotes.
        self._null_values = pa.array(self._options.null_values if self._options.allow_quoted_nulls else [], pa.string())

    def chunks(self) -> Iterator[Chunk]:
        pieces = (piece for place in range(len(self._files)) for piece in self._without_totals(place))
        return map(self._typed, in_groups(pieces))

    def _without_totals(self, place: int) -> Iterator[ParsedBlock]:
        for number, (piece, is_last) in enumerate(with_last(self._pieces(place))):
            if place not in self._labels and (totals := self._totals(piece, number == 0, is_last)):
                rows = "each row with a label such as `Total`" if totals.label else "the last row"
                self._rules.note_once("", "totals", f"{piece.block.file}: {rows} holds totals, and was left out.")
                if totals.label:
                    self._labels[place] = totals.label
                    self._rules.unsettled |= number > 0
                else:
                    piece = replace(piece, table=piece.table[:-1])
            if label := self._labels.get(place):
                kept = places_without_label(piece.table, label)
                piece = replace(piece, table=piece.table.take(kept), kept=kept)
            yield piece

    def _totals(self, piece: ParsedBlock, is_first: bool, is_last: bool) -> Totals | None:
        """Returns totals that are certain. Doubtful ones fail the table, unless `skip_footer` says where rows end."""

        def all_rows() -> Iterator[pa.Table]:
            return (each.table for each in self._pieces(piece.place))

        if self._options.skip_footer == 0 or not len(piece.table):
            return None
        totals, row = None, 0
        if is_first and starts_with_total(piece.block.text):
            totals = totals_above(piece.table, all_rows)
        if is_last and not totals:
            totals, row = totals_below(piece.table, all_rows), len(piece.table) - 1
        if not totals or totals.is_certain:
            return totals
        if self._options.skip_footer:
            return None
        if totals.label:
            problem = f"this and other rows with such a label may be totals; {KEEP_TOTALS}"
        else:
            texts = [text for _, text in piece.block.rows()]
            lines = next(count for count, text in enumerate(reversed(texts), 1) if not piece.block.is_blank(text))
            problem = (
                f"this may be a row of totals. To leave it out, set `skip_footer: {lines}`;"
                " to load it, `skip_footer: 0`."
            )
        raise located(Misfit(row, problem), [piece])

    def _pieces(self, place: int) -> Iterator[ParsedBlock]:
        file, rules = self._files[place].file.location, self._rules
        with self._open(file) as stream:
            known = dict.fromkeys(self._columns) | dict(rules.request.stored_types) | self._declared
            rows = CsvRows(stream, file, self._options, lambda topic, text: rules.note_once("", topic, text), known)
            if (header := rows.header) is None:
                rules.note_once("", "empty", f"{file} is empty.")
                return
            names = [name for name in header.names if name]
            if names and self._columns and self._columns.keys().isdisjoint(map(str.lower, names)):
                first = MASK if rules.request.hides(None) else names[0]
                raise problem_at(
                    file,
                    rows.line_of(header),
                    f"the header (`{first}`, ...) has no column in common with the files before it."
                    " Give the file its header, or leave it out with a pattern such as `*.csv` in `path`."
                    " If no file has a header, set `header: false` and `names: [...]`.",
                )
            for name in names:
                self._add_column(name)
            rules.columns_of[place].update(names)
            rules.has_semicolons |= header.delimiter == ";"
            for block, table in rows.tables(header):
                used = self._without_unused_columns(table, header)
                rules.columns_of[place].update(used.column_names)
                yield ParsedBlock(place, block, used)

    def _open(self, file: Location) -> AbstractContextManager[TextIO]:
        return open_text(file, self._options.encoding, skip_lines=self._options.skip_rows or 0)

    def _add_column(self, name: str) -> None:
        key = name.lower()
        if key not in self._columns:
            stored = self._rules.request.stored_types.get(key)
            self._columns[key] = self._rules.column(name, stored, self._declared.get(key))

    def _without_unused_columns(self, table: pa.Table, header: Header) -> pa.Table:
        """Spreadsheets save empty columns without a name."""
        if all(header.names):
            return table
        used = []
        for key, name in zip(table.column_names, header.names, strict=True):
            if not name and header.lines:
                if every(pc.ascii_is_space(table[key])):
                    continue
                note = f"A column with values has no name in the header, and is called `{key}`."
                self._rules.note_once("", "unnamed", note)
            self._add_column(key)
            used.append(key)
        return table.select(used)

    def _typed(self, pieces: list[ParsedBlock]) -> Chunk:
        texts = text_columns(pieces, self._columns)
        columns = {}
        try:
            for column, text in zip(self._columns.values(), texts, strict=True):
                if len(self._null_values):
                    missing = pc.is_in(pc.utf8_trim_whitespace(text), self._null_values)
                    text = pc.if_else(missing, pa.scalar(None, pa.string()), text)
                columns[column.name] = self._converted(column, text)
        except Misfit as misfit:
            raise located(misfit, pieces) from None
        return Chunk(columns, [(piece.place, len(piece.table)) for piece in pieces])

    def _converted(self, column: TextColumn, text: pa.Array) -> pa.Array:
        return column.convert(text)
