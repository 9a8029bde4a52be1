"""Finds the slices of a table that its parents' changes reach, and cuts the parents to what those slices need."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from pipetree_assets.engine.base import union
from pipetree_assets.engine.sql_text import quote
from pipetree_assets.errors import ChangesLost, NeedsWhole
from pipetree_assets.graph.slicing.cuts import Cut, Slicing
from pipetree_assets.merge.batch.slices import Slices, compared_as, slots_for
from pipetree_assets.merge.judging.checks import Referenced
from pipetree_assets.merge.sql.frames import first_rows, project
from pipetree_assets.merge.sql.signed import NET, net
from pipetree_assets.merge.target import Target
from pipetree_assets.pipeline.refresh.parent_rows import Match, ParentRows
from pipetree_assets.table.changes import Changes
from pipetree_assets.table.scan import Scan
from pipetree_assets.table.snapshot import Snapshot
from pipetree_assets.table.workspace import Workspace

# Past these shares of all the parents' rows, computing everything is quicker. Below the numbers, either way is quick.
_COMPARED_SHARE, _FEW_COMPARED = 0.5, 1_500_000
_RECOMPUTED_SHARE, _FEW_RECOMPUTED = 0.2, 50_000
# Each day's files are read by themselves.
_MOST_DAYS = 100


@dataclass(frozen=True)
class InSlices:
    work: Workspace
    target: Target
    slicing: Slicing
    # All that the logic or a check reads.
    parents: Mapping[str, Snapshot]
    # The data version of each that the stored rows were computed from.
    taken: Mapping[str, Sequence[str]]
    _staged: dict[Cut, Snapshot] = field(default_factory=dict, init=False)

    def views(self) -> dict[str, Snapshot]:
        """The parents that are cut, as the logic is to see them."""
        views = {}
        for fqn in dict.fromkeys(cut.table for cut in self.slicing.cuts):
            cuts = self.slicing.cuts_of(fqn)
            is_small_lookup = all(cut.anchor for cut in cuts) and Scan.of(self.parents[fqn]).is_small
            if cuts and not is_small_lookup:
                views[fqn] = self._rows_for(cuts[0]) if len(cuts) == 1 else self._cut_parent(cuts)
        return views

    @cached_property
    def slices(self) -> Slices:
        self._require_like_types()
        self._require_references()
        schema, keys = self._key_schema, list[DataFrame]()
        for fqn in {cut.table for cut in self.slicing.cuts} | self.slicing.whole.keys():
            if changes := self._changes.get(fqn):
                keys += self._keys_of_changes(fqn, changes)
        if not keys:
            return Slices(self.slicing.key, self.work.read([], schema), 0)
        return Slices(self.slicing.key, *self._materialize(union(keys).distinct(), schema))

    @cached_property
    def _changes(self) -> dict[str, Changes]:
        found, compared = {}, 0.0
        for fqn, view in self.parents.items():
            try:
                changes = Changes.since(view, self.taken[fqn])
            except ChangesLost as cause:
                raise NeedsWhole(f"the changes of {fqn} are not known: {cause}") from None
            if changes.alters_columns:
                raise NeedsWhole(f"the columns of {fqn} have changed")
            if changes.has_erasures:
                raise NeedsWhole(f"rows of {fqn} were erased")
            compared += changes.rows_to_read
            if compared > max(_FEW_COMPARED, _COMPARED_SHARE * self._all_rows) or len(changes.days) > _MOST_DAYS:
                raise NeedsWhole(f"so much of {fqn} was written that finding its changes would be slower")
            found[fqn] = changes
        return found

    def _keys_of_changes(self, fqn: str, changes: Changes) -> Iterator[DataFrame]:
        rows = self._rows(fqn)
        signed = rows.signed(changes)
        if fqn in self.slicing.whole and first_rows(net(signed, rows.row_hash()), 1):
            raise NeedsWhole(f"{fqn} has changed, and the logic has {self.slicing.whole[fqn]}")
        for cut in self.slicing.cuts_of(fqn):
            # A row counts as it was and as it is, so one that moves reaches both slices.
            typed = dict(zip(slots_for(cut.values), self._typed(fqn, cut.values), strict=True))
            values = net(signed, rows.row_hash(), typed).select(*typed)
            while cut.anchor:
                anchor, (wanted, _) = cut.anchor, self._materialize(values.distinct(), values.schema)
                reached = self._rows(anchor.table).matching([self._match(anchor.table, cut.anchor_values, wanted)])
                cut, values = anchor, self._values(anchor.table, reached, anchor.values)
            yield values

    def _rows_for(self, cut: Cut) -> Snapshot:
        if cut not in self._staged:
            self._staged[cut] = self._cut_parent([cut])
        return self._staged[cut]

    def _cut_parent(self, cuts: Sequence[Cut]) -> Snapshot:
        parent = self._rows(cuts[0].table)
        matches = [self._match(cut.table, cut.values, self._wanted(cut)) for cut in cuts]
        staged = self.work.stage_files(parent.matching(matches).limit(self._most_recomputed + 1))
        cut_parent = parent.table.with_files(staged, self.work)
        self._require_few(cut_parent.row_count or 0)
        return cut_parent

    def _wanted(self, cut: Cut) -> DataFrame:
        if cut.anchor is None:
            return self.slices.keys
        fqn = cut.anchor.table
        anchors = Scan.of(self._rows_for(cut.anchor)).in_types(self._rows(fqn).schema).rows(self.work)
        return self._values(fqn, anchors, cut.anchor_values).distinct()

    def _require_references(self) -> None:
        """The rows that are not computed again must still pass their checks."""
        for check in self.target.table.checks:
            if (reference := check.references) and (changes := self._changes[reference.table]):
                view, names = self.parents[reference.table], {name.lower() for name in reference.columns.values()}
                rows = ParentRows(self.work, reference.table, view, names | {"_is_current", "_is_deleted"})
                known = Referenced(rows.signed(changes), view.state.identity.get("surrogate_key")).known(reference)
                compared = [name for name in rows.schema.names if name.lower() in names]
                if first_rows(net(known, rows.row_hash(compared)).where(f"{NET} < 0"), 1):
                    raise NeedsWhole(f"{reference.table} has lost a value that the check {check.name} looks for")

    def _require_like_types(self) -> None:
        """`'007' = 7` holds in SQL, so only values of one type can be followed from table to table."""
        for cut in self.slicing.cuts:
            anchor = cut.anchor
            theirs = self._types(anchor.table, cut.anchor_values) if anchor else [f.dataType for f in self._key_schema]
            for value, one, other in zip(cut.values, self._types(cut.table, cut.values), theirs, strict=True):
                if one != other:
                    kinds = f"{one.simpleString()}, and is matched with a {other.simpleString()}"
                    where = "" if anchor else ", the table's key"
                    raise NeedsWhole(f"{value} of {cut.table} is a {kinds}{where}; cast one of them")
                if one == T.StringType() and self.slicing.has_unknown_types and len(self.slicing.cuts) > 1:
                    raise NeedsWhole(f"a UNION may turn the text {value} of {cut.table} into another type")

    @cached_property
    def _key_schema(self) -> T.StructType:
        stored = {column.name.lower(): compared_as(column.dataType) for column in self.target.schema}
        for name in (name for name in self.slicing.key if name not in stored):
            raise NeedsWhole(f"the table does not store the key `{name}` under that name")
        kinds = zip(slots_for(self.slicing.key), self.slicing.key, strict=True)
        return T.StructType([T.StructField(slot, stored[name]) for slot, name in kinds])

    def _types(self, fqn: str, values: Sequence[str]) -> list[T.DataType]:
        schema = self._rows(fqn).schema
        known = {quote(column.name): column.dataType for column in schema}
        if all(value in known for value in values):
            return [compared_as(known[value]) for value in values]
        found = self.work.read([], schema).selectExpr(*self._mended(fqn, values)).schema
        return [compared_as(column.dataType) for column in found]

    def _mended(self, fqn: str, values: Sequence[str]) -> list[str]:
        def refuse(doubt: str) -> None:
            raise NeedsWhole("the engines may differ on how the key is computed")

        schema, engine = self._rows(fqn).schema, self.work.engine
        plain = set(map(quote, schema.names))
        return [v if v in plain else engine.expression(self.work.read([], schema), v, refuse) for v in values]

    def _typed(self, fqn: str, values: Sequence[str]) -> list[str]:
        pairs = zip(self._mended(fqn, values), self._types(fqn, values), strict=True)
        return [f"cast({value} as bigint)" if kind == T.LongType() else value for value, kind in pairs]

    def _values(self, fqn: str, rows: DataFrame, values: Sequence[str]) -> DataFrame:
        return project(rows, *map("{} as {}".format, self._typed(fqn, values), slots_for(values)))

    def _match(self, fqn: str, values: Sequence[str], wanted: DataFrame) -> Match:
        return Match(self._mended(fqn, values), wanted)

    def _rows(self, fqn: str) -> ParentRows:
        # A file must have some column, so one is read even if the logic only counts rows.
        return ParentRows(self.work, fqn, self.parents[fqn], self.slicing.columns[fqn] or {"_is_deleted"})

    def _materialize(self, rows: DataFrame, schema: T.StructType) -> tuple[DataFrame, int]:
        found, count = self.work.materialize_and_count(rows.limit(self._most_recomputed + 1), schema)
        self._require_few(count)
        return found, count

    def _require_few(self, rows: int) -> None:
        if rows > self._most_recomputed:
            raise NeedsWhole("the changes reach so many rows that computing them apart would be slower")

    @property
    def _most_recomputed(self) -> int:
        return int(max(_FEW_RECOMPUTED, _RECOMPUTED_SHARE * self._all_rows))

    @cached_property
    def _all_rows(self) -> int:
        return sum(Scan.of(parent).known_rows for parent in self.parents.values())
