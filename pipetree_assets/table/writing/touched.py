"""Finds the files that an update touches, and chooses for each between a deletion vector and a rewrite."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pipetree_assets.engine.pyspark_private import arrow_batches
from pipetree_assets.errors import WarehouseError
from pipetree_assets.table.log.data_files import DataFile
from pipetree_assets.table.log.deleted_rows import deleted_positions
from pipetree_assets.table.schema.row_places import FILE, POSITION
from pipetree_assets.table.writing.switch import uses_deletion_vectors
from pipetree_assets.table.writing.update import Edits, Matches, RowUpdate

if TYPE_CHECKING:
    from pyroaring import BitMap64

# Readers decode a deleted row and then drop it, so a file with more than this share of them is rewritten.
_MOST_DELETED = 0.5


@dataclass(frozen=True)
class Touched:
    """What becomes of each stored file. Those that are in none of these lists go."""

    kept: Sequence[DataFile] = ()
    rewritten: Sequence[DataFile] = ()
    # The files that get a new deletion vector, each with all of its positions.
    vectors: Sequence[tuple[DataFile, "BitMap64"]] = ()
    # The rows that those vectors take away, in their new form. None if they all go for good.
    moved_rows: DataFrame | None = None

    @property
    def newly_deleted(self) -> int:
        return sum(
            len(positions) - (file.deletion_vector.count if file.deletion_vector else 0)
            for file, positions in self.vectors
        )


def touched_by(update: RowUpdate, *, drops_vectors: bool) -> Touched:
    remaining, edits = [file for file in update.stored.files if file.day not in update.cleared_days], update.edits
    if update.rewrites_all:
        return Touched(rewritten=remaining)
    if (matches := edits.matches) is None:
        touched = Touched()
    elif matches.places is None:
        touched = Touched(rewritten=matches.among.files)
    elif uses_deletion_vectors(update.declared, update.stored.table):
        touched = _choose_vectors(edits, matches, matches.places)
    else:
        counts: dict[int, int] = dict(map(tuple, matches.places.groupBy(FILE).count().collect()))
        _require_found(edits, sum(counts.values()))
        touched = Touched(rewritten=[matches.among.files[number] for number in sorted(counts)])
    if drops_vectors:
        # A partitioned table is read by the day.
        paths, days = {f.path for f in touched.rewritten}, {f.day for f in remaining if f.deletion_vector and f.day}
        touched = Touched(rewritten=[f for f in remaining if f.deletion_vector or f.path in paths or f.day in days])
    paths = {file.path for file in [*touched.rewritten, *(file for file, _ in touched.vectors)]}
    return replace(touched, kept=[file for file in remaining if file.path not in paths])


def _choose_vectors(edits: Edits, matches: Matches, places: DataFrame) -> Touched:
    from pyroaring import BitMap64

    files, changed = matches.among.files, defaultdict[int, BitMap64](BitMap64)
    for batch in arrow_batches(places):
        grouped = batch.group_by(FILE, use_threads=False).aggregate([(POSITION, "list")])
        for number, positions in zip(*grouped.to_pydict().values(), strict=True):
            changed[number].update(positions)
    _require_found(edits, sum(map(len, changed.values())))
    vectors = {}
    for number, positions in changed.items():
        every = positions | deleted_positions(files[number])
        if len(every) <= _MOST_DELETED * (files[number].written_rows or 0):
            vectors[number] = files[number], every
    rewritten = [files[number] for number in sorted(changed.keys() - vectors.keys())]
    moved = matches.after if vectors else None
    if moved and rewritten:
        moved = moved.where(F.col(FILE).isin(list(vectors)))
    return Touched((), rewritten, list(vectors.values()), moved and moved.drop(FILE, POSITION))


def _require_found(edits: Edits, found: int) -> None:
    if found < edits.count:
        raise WarehouseError(
            f"Only {found} of the {edits.count} row(s) to change were found in the table's files, so nothing was "
            "written. If another program has written the table, its statistics may be wrong."
        )
