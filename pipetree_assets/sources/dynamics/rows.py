"""The CSV files of an export: no header, declared types, and old rows that lack the newer columns."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from pipetree_assets.sources.base import ReadRequest
from pipetree_assets.sources.files.column_types import Misfit, Rules, TextColumn
from pipetree_assets.sources.files.csv.delimited import Block, blocks
from pipetree_assets.sources.files.csv.parsed_blocks import ParsedBlock, in_groups, located, text_columns
from pipetree_assets.sources.files.options import FileOptions
from pipetree_assets.sources.files.text import open_text, problem_at
from pipetree_assets.sources.values.parse import Spelling
from pipetree_assets.storage import FileInfo

# Columns that every row has, however old it is. Later columns are added after them.
_ANCHORS = {"isdelete", "isdeleted", "sinkmodifiedon", "versionnumber", "recid"}

Columns = dict[str, pa.Array]


@dataclass(frozen=True)
class Part:
    file: FileInfo
    schema: pa.Schema
    # Rows are only ever added to it, so they never get narrower.
    appended: bool


def united(schemas: Iterable[pa.Schema], options: FileOptions) -> pa.Schema:
    """Returns all the columns, each with the type that `columns` or else the last schema gives it."""
    fields = {field.name.lower(): field for schema in schemas for field in schema}
    declared = options.declared_types
    return pa.schema((field.name, declared.get(key, field.type)) for key, field in fields.items())


def typed_batches(
    request: ReadRequest,
    options: FileOptions,
    parts: Sequence[Part],
    schema: pa.Schema,
    finish: Callable[[Columns], pa.RecordBatch],
) -> Iterator[pa.RecordBatch]:
    """`finish` gets the schema's columns by lower-case name, and may raise `Misfit`."""
    rules = Rules(request, options, Spelling(options.decimal, options.date_format, options.timestamp_format))
    columns = {field.name.lower(): TextColumn(field.name, rules, declared=field.type) for field in schema}
    for pieces in in_groups(piece for place, part in enumerate(parts) for piece in _pieces(place, part, options)):
        texts = zip(columns.items(), text_columns(pieces, columns), strict=True)
        try:
            batch = finish({key: column.convert(text) for (key, column), text in texts})
        except Misfit as misfit:
            raise located(misfit, pieces) from None
        yield batch


def _pieces(place: int, part: Part, options: FileOptions) -> Iterator[ParsedBlock]:
    keys = [name.lower() for name in part.schema.names]
    widths = _Widths(keys, part.appended)
    with open_text(part.file.location, options.encoding, newline="") as stream:
        for block in blocks(stream, part.file.location, options.delimiter or ","):
            yield ParsedBlock(place, block, widths.parse(block))


class _Widths:
    """Pads the rows of one file that predate a column, and tells them from rows that were cut off."""

    def __init__(self, keys: list[str], appended: bool) -> None:
        self._keys, self._appended = keys, appended
        self._least = max((place + 1 for place, key in enumerate(keys) if key in _ANCHORS), default=1)
        self._previous = 0

    def parse(self, block: Block) -> pa.Table:
        before, self._previous = self._previous, len(self._keys)
        # A last row without a line break may be one that is being written.
        open_line = None if block.text.endswith("\n") else block.first_line + block.text.count("\n")

        def pad(line: int, row: str, width: int) -> str:
            nonlocal before
            counts = f"the row has {width} fields, and the metadata lists {len(self._keys)} columns"
            if width > len(self._keys):
                raise problem_at(block.file, line, f"{counts}. The metadata may be behind; run again later.")
            must_not_narrow = self._appended or line + row.count("\n") == open_line
            if width < self._least or (must_not_narrow and width < before):
                raise problem_at(
                    block.file, line, f"{counts}; it was cut off. If the export is writing, run again later."
                )
            before = self._previous = width
            return row + block.delimiter * (len(self._keys) - width)

        return block.parse(self._keys, pad, unquoted_nulls=[""])
