"""The batch that a database's log gives: the reader writes it, and the merge takes it in."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import pyarrow as pa

from pipetree_assets.config.column_names import own_column

# An `append` table's column for the time of each change.
COMMITTED_AT = "_committed_at"


@dataclass(frozen=True)
class LogChanges:
    """Describes a batch with one row for each change. Beside the source's columns it has `FIELDS`.

    A commit is known by its time, in microseconds since 1970, which rises with each. A *clear* is a commit that starts
    by emptying the table: a TRUNCATE, or a copy of the whole table. A copy comes last, and has NULL in `FIELDS`.
    """

    COMMIT: ClassVar = own_column("commit")
    # The row's number in the order of the log.
    PLACE: ClassVar = own_column("place")
    # A delete has only the key.
    IS_DELETE: ClassVar = own_column("is_delete")
    # The first clear after the row, if the batch has one.
    NEXT_CLEAR: ClassVar = own_column("next_clear")
    FIELDS: ClassVar = pa.schema({COMMIT: pa.int64(), PLACE: pa.int64(), IS_DELETE: pa.bool_(), NEXT_CLEAR: pa.int64()})

    # Columns go by their names in the source.
    key: Sequence[str]
    first_clear: int | None
    copied_at: int | None
    is_only_copy: bool
    # In these columns some rows lack a value that was left alone. Each has an `unchanged_flag` beside it.
    unchanged: Sequence[str]
    has_lineage: bool
    # The batch ends with a copy, and has all that happened to the table before it.
    copy_follows: bool

    def unchanged_flag(self, column: str) -> str:
        return own_column(f"unchanged{self.unchanged.index(column)}")

    @property
    def lineage(self) -> list[str]:
        """These columns tell a row through changes of its key: its first key, and 0 unless another row had that."""
        return [*(own_column(f"first_key{place}") for place in range(len(self.key))), own_column("generation")]
