"""The SQL values by which a key is followed from table to table, such as `customer_id` or `month(at)`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from pipetree_assets.engine.sql_text import quote
from pipetree_assets.graph.slicing.cuts import Slicing
from pipetree_assets.merge.batch.slices import compared_as, slots_for
from pipetree_assets.pipeline.refresh.parent_rows import Match, ParentRows
from pipetree_assets.table.snapshot import Snapshot
from pipetree_assets.table.workspace import Workspace


@dataclass(frozen=True)
class KeyValues:
    work: Workspace
    slicing: Slicing
    parents: Mapping[str, Snapshot]
    # What the engine has said against the values that were rewritten for it.
    _doubts: list[str] = field(default_factory=list, init=False)

    def obstacle(self, key_types: Sequence[T.DataType]) -> str | None:
        """Says why the values can't be followed. For one, `'007' = 7` holds in SQL, so their types must be equal."""
        for cut in self.slicing.cuts:
            theirs = self._types(cut.anchor.table, cut.anchor_values) if cut.anchor else key_types
            ours = self._types(cut.table, cut.values)
            if self._doubts:
                return "the engines may differ on how the key is computed"
            for value, one, other in zip(cut.values, ours, theirs, strict=True):
                if one != other:
                    kinds = f"{one.simpleString()}, and is matched with a {other.simpleString()}"
                    where = "" if cut.anchor else ", the table's key"
                    return f"{value} of {cut.table} is a {kinds}{where}; cast one of them"
                if one == T.StringType() and self.slicing.has_unknown_types and len(self.slicing.cuts) > 1:
                    return f"a UNION may turn the text {value} of {cut.table} into another type"
        return None

    def parent(self, fqn: str) -> ParentRows:
        # A file must have some column, so one is read even if the logic only counts rows.
        return ParentRows(self.work, self.parents[fqn], self.slicing.columns[fqn] or {"_is_deleted"})

    def by_slot(self, fqn: str, values: Sequence[str]) -> dict[str, str]:
        """Gives the SQL of each value, in the type that it is compared as."""
        pairs = zip(self._rewritten(fqn, values), self._types(fqn, values), strict=True)
        typed = (f"cast({value} as bigint)" if kind == T.LongType() else value for value, kind in pairs)
        return dict(zip(slots_for(values), typed, strict=True))

    def of_rows(self, fqn: str, rows: DataFrame, values: Sequence[str]) -> DataFrame:
        return rows.selectExpr(*(f"{value} as {slot}" for slot, value in self.by_slot(fqn, values).items()))

    def match(self, fqn: str, values: Sequence[str], wanted: DataFrame) -> Match:
        return Match(self._rewritten(fqn, values), wanted)

    def _types(self, fqn: str, values: Sequence[str]) -> list[T.DataType]:
        schema = self.parent(fqn).schema
        known = {quote(column.name): column.dataType for column in schema}
        if all(value in known for value in values):
            return [compared_as(known[value]) for value in values]
        found = self.work.read([], schema).selectExpr(*self._rewritten(fqn, values)).schema
        return [compared_as(column.dataType) for column in found]

    def _rewritten(self, fqn: str, values: Sequence[str]) -> list[str]:
        """Gives SQL that means on this engine what the values mean on Spark."""
        schema, engine = self.parent(fqn).schema, self.work.engine
        plain = set(map(quote, schema.names))
        return [
            v if v in plain else engine.expression(self.work.read([], schema), v, self._doubts.append) for v in values
        ]
