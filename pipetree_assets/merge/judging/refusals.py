"""Refuses a history that no table could have had, and shows the rows that prevent it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from pipetree_assets.config.model import Table
from pipetree_assets.errors import BatchError
from pipetree_assets.merge.schema.layout import Layout
from pipetree_assets.merge.sql.frames import show_rows
from pipetree_assets.table.conversion import convert

_SHOWN_ROWS = 5


@dataclass(frozen=True)
class Fault:
    # SQL that is true for a row with the fault.
    condition: str
    # Completes "3 row(s) ...".
    problem: str
    remedy: str = "Mend those rows"


@dataclass(frozen=True)
class Judge:
    # The message's first sentence.
    verdict: str
    # What tells the user which row is meant: SQL for a text, by the column's name.
    shown: Mapping[str, str]
    table: Table

    @staticmethod
    def showing(table: Table, texts: Mapping[str, str], verdict: str) -> "Judge":
        return Judge(f"{table.fqn} {verdict}.", texts, table)

    @staticmethod
    def of(layout: Layout, more: Mapping[str, str]) -> "Judge":
        keys = {key.name: convert(key.old, key.type, T.StringType()) for key in layout.keys or layout.fields[:1]}
        return Judge.showing(layout.table, keys | dict(more), "can't start from this history")

    def refuse(self, rows: DataFrame, faults: Sequence[Fault]) -> None:
        """Names every fault that some row has."""
        if not faults:
            return
        (counts,) = rows.selectExpr(*(f"count_if({f.condition}) as n{n}" for n, f in enumerate(faults))).collect()
        found = [
            f"{count} row(s) {fault.problem}: {self._examples(rows.where(fault.condition), count)}. {fault.remedy}."
            for fault, count in zip(faults, counts, strict=True)
            if count
        ]
        if found:
            raise BatchError(" ".join([self.verdict, *found]))

    def _examples(self, rows: DataFrame, count: int) -> str:
        texts = rows.selectExpr(*(f"{sql} as shown{place}" for place, sql in enumerate(self.shown.values())))
        first = texts.orderBy(*texts.columns).limit(_SHOWN_ROWS).collect()
        slots = dict(zip(self.shown, texts.columns, strict=True))
        return show_rows(self.table, first, slots) + (", ..." if count > _SHOWN_ROWS else "")
