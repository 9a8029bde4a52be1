"""Reads parts of a parent: the rows that have changed, or those that have certain values."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import reduce

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from pipetree_assets.caching import cached_property
from pipetree_assets.config.column_names import own_column
from pipetree_assets.engine.sql_text import any_of, quote
from pipetree_assets.merge.batch.slices import instants, slots_for
from pipetree_assets.merge.sql.compare import same
from pipetree_assets.merge.sql.frames import join
from pipetree_assets.partitions.days import parse_day
from pipetree_assets.table.changes import Changes
from pipetree_assets.table.scan import Scan
from pipetree_assets.table.schema.row_hash import row_hash
from pipetree_assets.table.snapshot import Snapshot
from pipetree_assets.table.workspace import Workspace


@dataclass(frozen=True)
class Match:
    # SQL over the parent's columns.
    values: Sequence[str]
    # One row for each combination of them that is wanted, under `slots_for`.
    wanted: DataFrame


@dataclass(frozen=True)
class ParentRows:
    work: Workspace
    table: Snapshot
    # The columns to read. None stands for all.
    names: Collection[str] | None = None

    @cached_property
    def scan(self) -> Scan:
        return Scan.of(self.table) if self.names is None else Scan.of(self.table).select(self.names)

    @property
    def schema(self) -> T.StructType:
        return self.scan.schema

    def signed(self, changes: Changes) -> DataFrame:
        return changes.rows(self.work, self.schema)

    def row_hash(self, compared: Collection[str] | None = None) -> str:
        return row_hash((quote(f.name), f.dataType) for f in self.schema if compared is None or f.name in compared)

    def matching(self, matches: Sequence[Match]) -> DataFrame:
        """Gives today's rows that meet any of these, each once."""
        rows, conditions = self._candidates(matches), list[str]()
        for match in matches:
            values, slots = [f"({value})" for value in match.values], slots_for(match.values)
            if len(matches) == 1:
                return join(rows, match.wanted, same(values, slots, instants(match.wanted)), "left_semi")
            conditions.append(own_column(f"meets{len(conditions)}"))
            rows = join(rows, match.wanted.selectExpr("*", f"true as {conditions[-1]}"), same(values, slots), "left")
            rows = rows.drop(*slots)
        return rows.where(any_of(conditions)).drop(*conditions)

    def cut_to(self, rows: DataFrame) -> Snapshot:
        """Gives the parent as logic is to see it: with only these rows, which are staged."""
        return self.table.with_files(self.work.stage_files(rows), self.work)

    def _candidates(self, matches: Sequence[Match]) -> DataFrame:
        if self.table.partition_by:
            each = [self._days(match) for match in matches]
            days = None if None in each else {day for found in each for day in map(parse_day, found or ()) if day}
            rows = Scan.of(self.table).on_days(days).for_logic(self.work.engine, self.work.session)
            return rows.select(*map(quote, self.schema.names))
        scan = reduce(Scan.__or__, map(self._with_keys, matches))
        scan.require_intact()
        return scan.rows(self.work)

    def _days(self, match: Match) -> list[str] | None:
        slots = dict(zip(match.values, slots_for(match.values), strict=True))
        if (slot := slots.get(quote(self.table.partition_by or ""))) is None:
            return None
        return [day for (day,) in match.wanted.selectExpr(f"cast({slot} as string)").distinct().collect()]

    def _with_keys(self, match: Match) -> Scan:
        stored = {quote(field.name): field for field in self.schema}
        slots = zip(slots_for(match.values), match.values, strict=True)
        columns = {slot: stored[value] for slot, value in slots if value in stored}
        return self.scan if self.scan.is_small else self.scan.with_keys(match.wanted, columns)
