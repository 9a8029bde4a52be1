"""Parsed blocks of delimited text, which are typed in groups and still know where each row came from."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import pyarrow as pa

from pipetree_assets.errors import SourceError
from pipetree_assets.sources.files import text as limits
from pipetree_assets.sources.files.column_types import Misfit
from pipetree_assets.sources.files.csv.delimited import Block
from pipetree_assets.sources.files.text import problem_at

# What a column of a small file costs in memory beside its text.
_COLUMN_OVERHEAD = 1000


@dataclass(frozen=True)
class ParsedBlock:
    # The file's place in the listing.
    place: int
    block: Block
    # Text, under lower-case names.
    table: pa.Table
    # If some of the block's rows were left out: the places of the others.
    kept: pa.Array | None = None


def in_groups(pieces: Iterable[ParsedBlock]) -> Iterator[list[ParsedBlock]]:
    group: list[ParsedBlock] = []
    size = 0
    for piece in pieces:
        group.append(piece)
        size += len(piece.block.text) + _COLUMN_OVERHEAD * piece.table.num_columns
        if size >= limits.BLOCK:
            yield group
            group, size = [], 0
    if group:
        yield group


def text_columns(pieces: Sequence[ParsedBlock], keys: Iterable[str]) -> Iterator[pa.Array]:
    """Returns each column over all the pieces; NULL where a piece lacks it."""
    table = pa.concat_tables([piece.table for piece in pieces], promote_options="default")
    present = set(table.column_names)
    return (table[key].combine_chunks() if key in present else pa.nulls(len(table), pa.string()) for key in keys)


def located(misfit: Misfit, pieces: Sequence[ParsedBlock]) -> SourceError:
    row = misfit.row
    for piece in pieces:
        if row < len(piece.table):
            break
        row -= len(piece.table)
    block, row = piece.block, row if piece.kept is None else piece.kept[row].as_py()
    lines = (line for line, text in block.rows() if not block.is_blank(text))
    return problem_at(block.file, next(islice(lines, row, None), block.first_line), str(misfit))
