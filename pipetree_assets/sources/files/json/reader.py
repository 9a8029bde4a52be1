"""JSON files become typed chunks.

Python's parser finds out what the rows are like, as Arrow's rounds long numbers and stops at a column of mixed types.
Arrow's, which is many times faster, then takes each block of rows that brings nothing new.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from pipetree_assets.errors import SourceError
from pipetree_assets.sources.files import text as limits
from pipetree_assets.sources.files.chunks import Chunk
from pipetree_assets.sources.files.column_types import Misfit, Rules
from pipetree_assets.sources.files.json.rows import JsonLines, JsonRows
from pipetree_assets.sources.files.json.values import Irregular, Members
from pipetree_assets.sources.files.listing import ListedFile
from pipetree_assets.sources.files.text import open_text, problem_at
from pipetree_assets.storage import Location

_MAX_COLUMNS = 5000
# As Python objects, rows take many times the size of their text.
_OBJECT_OVERHEAD = 8
_LARGE_FILE = 64 << 10
# A fraction of 18 digits or more, or a number too small for a double.
_ROUNDED = (
    r"[:,\[]\s*-?(0\.0*[1-9]\d{17}|\d{18,}[.eE]|[\d.]+[eE]-\d{3}|"
    + "|".join(rf"[1-9]\d{{{before}}}\.\d{{{17 - before}}}" for before in range(17))
    + ")"
)


class JsonFiles:
    def __init__(self, files: Sequence[ListedFile], rules: Rules) -> None:
        self._files, self._rules = files, rules
        self._members = Members("", rules, dict(rules.request.stored_types), rules.options.declared_types, 0)

    def chunks(self) -> Iterator[Chunk]:
        group: list[tuple[int, int, dict[str, Any]]] = []
        size, shape_known, nulls = 0, False, 0
        for place, match in enumerate(self._files):
            with open_text(match.file.location, self._rules.options.encoding) as stream:
                rows = JsonRows(stream, match.file.location)
                hurry = shape_known and match.file.size >= _LARGE_FILE
                for row, line, length in rows:
                    group.append((place, line, row))
                    size += length
                    if hurry or size * _OBJECT_OVERHEAD >= limits.BLOCK:
                        yield self._converted(group)
                        yield from self._more_of_the_same(rows, place)
                        group, size, shape_known, hurry = [], 0, True, False
            nulls += rows.nulls
        if group:
            yield self._converted(group)
        if nulls:
            self._rules.note_once("", "nulls", f"Skipped {nulls} row(s) that were `null` and not an object.")

    def _converted(self, group: list[tuple[int, int, dict[str, Any]]]) -> Chunk:
        places, lines, rows = zip(*group, strict=True)
        try:
            columns = self._members.convert(rows, _MAX_COLUMNS)
        except Misfit as misfit:
            raise problem_at(self._file(places[misfit.row]), lines[misfit.row], str(misfit)) from None
        except RecursionError:
            raise SourceError(f"{self._file(places[-1])}, or a file before it, is nested too deeply.") from None
        if not columns:
            count = "no keys" if columns == {} else f"over {_MAX_COLUMNS} different keys, which is the limit"
            raise SourceError(f"{self._file(places[-1])}: the rows have {count}. Each key is a column.")
        if self._rules.request.table.merge.is_dated:
            keys = {(place, key) for place, _, row in group for key in row}
            for place, key in keys:
                self._rules.columns_of[place].add(self._rules.options.rename.get(key, key))
        return Chunk(columns, [(place, len(list(run))) for place, run in groupby(places)])

    def _more_of_the_same(self, rows: JsonRows, place: int) -> Iterator[Chunk]:
        while run := rows.ahead():
            try:
                columns = self._members.adopt(_parse(run, pa.schema(self._members.parser_fields())))
            except (Irregular, pa.ArrowInvalid):
                return
            rows.skip(run)
            self._rules.columns_of[place].update(name for name, of in columns.items() if of.null_count < len(of))
            yield Chunk(columns, [(place, run.rows)])

    def _file(self, place: int) -> Location:
        return self._files[place].file.location


def _parse(run: JsonLines, schema: pa.Schema) -> list[pa.Array]:
    content = run.text.encode()
    if "double" in str(schema.types) and pc.match_substring_regex(pa.scalar(content), _ROUNDED).as_py():
        raise Irregular
    table = pyarrow.json.read_json(
        pa.BufferReader(content),
        pyarrow.json.ReadOptions(use_threads=False, block_size=len(content) + 1),
        pyarrow.json.ParseOptions(schema, newlines_in_values=True, unexpected_field_behavior="error"),
    )
    if len(table) != run.rows:
        raise Irregular
    return [column.combine_chunks() for column in table.columns]
