"""Finds the slices of a table that its parents' changes reach, and cuts the parents to what those slices need."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from pipetree_assets.engine.base import union
from pipetree_assets.engine.pyspark_private import nullable
from pipetree_assets.engine.sql_text import quote
from pipetree_assets.errors import NeedsWhole
from pipetree_assets.graph.slicing.cuts import Cut, Slicing
from pipetree_assets.logic.table_view import TableView
from pipetree_assets.merge.batch.slices import Slices, compared_as, slots_for
from pipetree_assets.merge.judging.checks import Referenced
from pipetree_assets.merge.sql.frames import first_rows, project
from pipetree_assets.merge.target import Target
from pipetree_assets.pipeline.refresh.parent_rows import NET, Match, ParentRows
from pipetree_assets.table.changes import ChangesLost, Piece, Shape
from pipetree_assets.table.log.data_files import DataFile, count_rows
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
    parents: Mapping[str, TableView]
    # The data version of each that the stored rows were computed from.
    taken: Mapping[str, Sequence[str]]
    _held: dict[Cut, list[DataFile]] = field(default_factory=dict, init=False)

    def views(self) -> dict[str, TableView]:
        """The parents that are cut, as the logic is to see them."""
        views = {}
        for fqn in dict.fromkeys(cut.table for cut in self.slicing.cuts):
            cuts = self.slicing.cuts_of(fqn)
            is_small_lookup = all(cut.anchor for cut in cuts) and len(self.parents[fqn].files) <= 1
            if cuts and not is_small_lookup:
                files = self._rows_for(cuts[0]) if len(cuts) == 1 else self._hold_rows(cuts)
                views[fqn] = self._rows(fqn).holding(files)
        return views

    @cached_property
    def slices(self) -> Slices:
        self._require_like_types()
        self._require_references()
        schema, keys = self._key_schema, list[DataFrame]()
        for fqn in {cut.table for cut in self.slicing.cuts} | self.slicing.whole.keys():
            if pieces := self._changes.get(fqn):
                keys += self._keys_of_changes(fqn, pieces)
        files = self._hold(union(keys).distinct()) if keys else []
        return Slices(self.slicing.key, self._read(files, schema), count_rows(files) or 0)

    @cached_property
    def _changes(self) -> dict[str, Sequence[Piece]]:
        found, compared = {}, 0.0
        for fqn, view in self.parents.items():
            try:
                exchange = view.exchange_since(self.taken[fqn])
            except ChangesLost as cause:
                raise NeedsWhole(f"the changes of {fqn} are not known: {cause}") from None
            shapes = [exchange.first_shape, *(piece.shape for piece in exchange.pieces)]
            if any(shape != Shape.of(view.schema, view.partition_by) for shape in shapes):
                raise NeedsWhole(f"the columns of {fqn} have changed")
            if exchange.erasures:
                raise NeedsWhole(f"rows of {fqn} were erased")
            # The log does not say how many rows a removed file had.
            per_byte = _rows(view) / max(sum(file.size for file in view.files), 1)
            compared += sum(len(p.positions) if p.positions else p.file.size * per_byte for p in exchange.pieces)
            days = {piece.file.day for piece in exchange.pieces}
            if compared > max(_FEW_COMPARED, _COMPARED_SHARE * self._all_rows) or len(days) > _MOST_DAYS:
                raise NeedsWhole(f"so much of {fqn} was written that finding its changes would be slower")
            found[fqn] = exchange.pieces
        return found

    def _keys_of_changes(self, fqn: str, pieces: Sequence[Piece]) -> Iterator[DataFrame]:
        rows = self._rows(fqn)
        signed = rows.exchanged(pieces)
        if fqn in self.slicing.whole and first_rows(rows.net(signed), 1):
            raise NeedsWhole(f"{fqn} has changed, and the logic has {self.slicing.whole[fqn]}")
        for cut in self.slicing.cuts_of(fqn):
            # A row counts as it was and as it is, so one that moves reaches both slices.
            values = rows.net(signed, None, *self._typed(fqn, cut.values)).select(*slots_for(cut.values))
            while cut.anchor:
                anchor, wanted = cut.anchor, self._read(self._hold(values.distinct()), values.schema)
                reached = self._rows(anchor.table).matching([self._match(anchor.table, cut.anchor_values, wanted)])
                cut, values = anchor, self._values(anchor.table, reached, anchor.values)
            yield values

    def _rows_for(self, cut: Cut) -> list[DataFile]:
        if cut not in self._held:
            self._held[cut] = self._hold_rows([cut])
        return self._held[cut]

    def _hold_rows(self, cuts: Sequence[Cut]) -> list[DataFile]:
        matches = [self._match(cut.table, cut.values, self._wanted(cut)) for cut in cuts]
        return self._hold(self._rows(cuts[0].table).matching(matches))

    def _wanted(self, cut: Cut) -> DataFrame:
        if cut.anchor is None:
            return self.slices.keys
        fqn = cut.anchor.table
        anchors = self._read(self._rows_for(cut.anchor), self._rows(fqn).schema)
        return self._values(fqn, anchors, cut.anchor_values).distinct()

    def _require_references(self) -> None:
        """The rows that are not computed again must still pass their checks."""
        for check in self.target.table.checks:
            if (reference := check.references) and (pieces := self._changes[reference.table]):
                view, names = self.parents[reference.table], {name.lower() for name in reference.columns.values()}
                rows = ParentRows(self.work, reference.table, view, names | {"_is_current", "_is_deleted"})
                known = Referenced(rows.exchanged(pieces), view.state.identity.get("surrogate_key")).known(reference)
                compared = [name for name in rows.schema.names if name.lower() in names]
                if first_rows(rows.net(known, compared).where(f"{NET} < 0"), 1):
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

    def _hold(self, rows: DataFrame) -> list[DataFile]:
        most = int(max(_FEW_RECOMPUTED, _RECOMPUTED_SHARE * self._all_rows))
        files = self.work.stage_files(rows.limit(most + 1))
        if (count_rows(files) or 0) > most:
            raise NeedsWhole("the changes reach so many rows that computing them apart would be slower")
        return files

    def _read(self, files: Sequence[DataFile], schema: T.StructType) -> DataFrame:
        return self.work.read([file.location for file in files], nullable(schema))

    @cached_property
    def _all_rows(self) -> int:
        return sum(map(_rows, self.parents.values()))


def _rows(view: TableView) -> int:
    return sum(file.rows or 0 for file in view.files)
