"""Finds the files that a patch touches, and chooses for each between marking its rows and writing it again."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pipetree_assets.engine.pyspark_private import arrow_batches
from pipetree_assets.errors import WarehouseError
from pipetree_assets.merge.change_set import Patch, is_one_of
from pipetree_assets.merge.rows.new_rows import as_table_rows
from pipetree_assets.merge.schema.layout import Layout
from pipetree_assets.merge.sql.frames import join, totals
from pipetree_assets.merge.sql.work_columns import ACTION, REMOVE
from pipetree_assets.merge.stored_rows import StoredRows
from pipetree_assets.table.files.picking import FILE, POSITION
from pipetree_assets.table.log.data_files import DataFile
from pipetree_assets.table.log.deleted_rows import marked_positions

if TYPE_CHECKING:
    from pyroaring import BitMap64

# Readers decode a marked row and then drop it, so a file with more marks than this share is written again.
_MOST_MARKED = 0.5


@dataclass(frozen=True)
class Touched:
    rewritten: Sequence[DataFile] = ()
    # Each with all the positions that it is to have marked.
    marked: Sequence[tuple[DataFile, "BitMap64"]] = ()
    # The stored rows that get a mark, as they are. None if they are all removed.
    marked_rows: DataFrame | None = None

    @property
    def new_marks(self) -> int:
        return sum(len(positions) - (file.marks.count if file.marks else 0) for file, positions in self.marked)


def touched_by(patch: Patch) -> Touched:
    if patch.among.target.marks_rows:
        return _marking(patch)
    stored = patch.among
    if len(stored.files_with(patch.only_current)) > 1:
        stored = stored.of_keys(patch.changes)
    if len(files := stored.files_with(patch.only_current)) == 1:
        return Touched(files)
    placed = stored.placed(patch.only_current, slots=re.findall(r"\w+", patch.matches))
    found = totals(join(placed, patch.changes, patch.matches, "left_semi"), [FILE], "count(*)")
    counts: dict[int, int] = dict(map(tuple, found.collect()))
    _require_found(patch, sum(counts.values()))
    return Touched([stored.files[number] for number in sorted(counts)])


def _marking(patch: Patch) -> Touched:
    from pyroaring import BitMap64

    # Where the strategy has picked its keys' rows already, those serve again.
    stored = patch.among if patch.among.scan.keys else patch.among.of_keys(patch.changes)
    placed, changed = stored.placed(patch.only_current), defaultdict[int, BitMap64](BitMap64)
    for places in arrow_batches(join(placed, patch.changes, patch.matches, "left_semi").select(FILE, POSITION)):
        grouped = places.group_by(FILE, use_threads=False).aggregate([(POSITION, "list")])
        for number, positions in zip(*grouped.to_pydict().values(), strict=True):
            changed[number].update(positions)
    _require_found(patch, sum(map(len, changed.values())))
    marked = {}
    for number, positions in changed.items():
        file = stored.files[number]
        every = positions | marked_positions(file)
        if len(every) <= _MOST_MARKED * (file.written_rows or 0):
            marked[number] = file, every
    rewritten = [stored.files[number] for number in sorted(changed.keys() - marked.keys())]
    rows = placed.where(F.col(FILE).isin(list(marked))) if rewritten else placed
    return_in_new_form = marked and patch.removed_rows < patch.rows
    return Touched(rewritten, list(marked.values()), rows.drop(FILE, POSITION) if return_in_new_form else None)


def _require_found(patch: Patch, found: int) -> None:
    if found < patch.rows:
        raise WarehouseError(
            f"Only {found} of the {patch.rows} row(s) to change were found in the table's files, so nothing was "
            "written. If another program has written the table, its statistics may be wrong."
        )


def patched(stored: StoredRows, rows: DataFrame, patch: Patch | None, *others: str, how: str = "left") -> DataFrame:
    """Stored rows as the patch leaves them, with the table's columns and these others. `inner`: only those changed."""
    if patch:
        rows = join(rows, patch.changes, patch.matches, how)
        rows = rows.where(f"not {is_one_of(REMOVE)}") if patch.removed_rows else rows
    return as_table_rows(rows, stored.layout, _values(stored.layout, patch.updates if patch else {}), *others)


def _values(layout: Layout, updates: Mapping[str, Mapping[str, str]]) -> dict[str, str]:
    values = {slot: slot for slot in layout.slots}
    for slot in values:
        cases = [f"when {ACTION} = '{action}' then {to[slot]}" for action, to in updates.items() if slot in to]
        if cases:
            values[slot] = f"case {' '.join(cases)} else {slot} end"
    return values
