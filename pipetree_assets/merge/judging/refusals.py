"""Refuses a history that no table could have had, and shows the rows that prevent it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame

from pipetree_assets.config.model import Table
from pipetree_assets.errors import BatchError
from pipetree_assets.merge.judging.examples import SHOWN_ROWS, examples
from pipetree_assets.merge.schema.layout import Layout
from pipetree_assets.merge.sql.frames import flagged, repeated

_CORRECT = "Correct those rows"


@dataclass(frozen=True)
class Fault:
    # SQL that is true for a row with the fault.
    condition: str
    # Completes "3 row(s) ...".
    problem: str
    remedy: str = _CORRECT


@dataclass(frozen=True)
class Judge:
    table: Table
    # Completes the message's first sentence, which starts with the table's name.
    verdict: str
    # The frame's column for each name by which a message shows a row.
    shown: Mapping[str, str]

    @staticmethod
    def of(layout: Layout, verdict: str, more: Mapping[str, str]) -> "Judge":
        """Shows a row, which is in stored slots, by its key and these further columns."""
        return Judge(
            layout.table, verdict, {key.name: key.old for key in layout.keys or layout.fields[:1]} | dict(more)
        )

    def refuse(self, rows: DataFrame, faults: Sequence[Fault]) -> None:
        """Raises one `BatchError` that names every fault that some row has."""
        if not faults:
            return
        (counts,) = rows.selectExpr(*(f"count_if({f.condition}) as n{n}" for n, f in enumerate(faults))).collect()
        found = [
            f"{count} row(s) {fault.problem}: {self._examples(rows.where(fault.condition), count)}. {fault.remedy}."
            for fault, count in zip(faults, counts, strict=True)
            if count
        ]
        if found:
            raise BatchError(" ".join([f"{self.table.fqn} {self.verdict}.", *found]))

    def refuse_repeats(self, rows: DataFrame, slots: Sequence[str], problem: str, remedy: str = _CORRECT) -> None:
        """Refuses the rows that are equal to another in these slots."""
        self.refuse(flagged(rows, repeated(rows, slots), slots, "repeats"), [Fault("repeats", problem, remedy)])

    def _examples(self, rows: DataFrame, count: int) -> str:
        return examples(self.table, rows, self.shown) + (", ..." if count > SHOWN_ROWS else "")
