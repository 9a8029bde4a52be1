"""The rows of a batch that go to quarantine."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from pipetree_assets.config.by_name import by_name
from pipetree_assets.engine.base import union
from pipetree_assets.merge.batch.intake import Batch

CHECK_COLUMN = "_check"


@dataclass(frozen=True)
class Rejected:
    """Rows for the quarantine. `schema` has the batch's own names, and then the column that says why."""

    frame: DataFrame
    schema: T.StructType

    @staticmethod
    def of(batch: Batch, rows: DataFrame, reason: str) -> "Rejected":
        """`rows` has the batch's own slots, and `reason` is SQL over them."""
        taken, check_column = by_name(batch.columns), CHECK_COLUMN
        # The batch may itself come from a quarantine table.
        while check_column in taken:
            check_column += "_"
        return Rejected(
            rows.selectExpr(*(column.slot for column in batch.columns), f"{reason} as reason"),
            T.StructType([T.StructField(c.name, c.type) for c in batch.columns]).add(check_column, T.StringType()),
        )


def all_rejected(parts: Iterable[Rejected | None]) -> Rejected | None:
    found = [part for part in parts if part]
    return replace(found[0], frame=union([part.frame for part in found])) if found else None
