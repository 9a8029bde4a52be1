"""Finds the keys of a table that its parents' changes reach, and cuts the parents to the rows that those keys need.

Each step gives its result, or else `Whole` with the reason why the table must be, or had better be, computed whole.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from pipetree_assets.caching import cached_property
from pipetree_assets.config.by_name import ByName
from pipetree_assets.engine.base import union
from pipetree_assets.errors import ChangesLost
from pipetree_assets.graph.slicing.cuts import Cut, Slicing
from pipetree_assets.merge.batch.slices import Slices, compared_as, slots_for
from pipetree_assets.merge.judging.checks import Referenced
from pipetree_assets.merge.preparing.other_slices import unique_across_slices
from pipetree_assets.merge.sql.frames import has_rows
from pipetree_assets.merge.sql.signed import NET, net
from pipetree_assets.merge.target import Target
from pipetree_assets.pipeline.refresh.key_values import KeyValues
from pipetree_assets.pipeline.refresh.parent_rows import ParentRows
from pipetree_assets.pipeline.scope import Keys, Whole
from pipetree_assets.table.changes import Changes
from pipetree_assets.table.scan import Scan
from pipetree_assets.table.snapshot import Snapshot
from pipetree_assets.table.state.inputs import Inputs
from pipetree_assets.table.workspace import Workspace

# Past these shares of all the parents' rows, computing everything is quicker. Below the numbers, either way is quick.
_COMPARED_SHARE, _FEW_COMPARED = 0.5, 1_500_000
_RECOMPUTED_SHARE, _FEW_RECOMPUTED = 0.2, 50_000
# Each day's files are read by themselves.
_MOST_DAYS = 100
_TOO_MANY = Whole("the changes reach so many rows that computing them apart would be slower")


@dataclass(frozen=True)
class InSlices:
    work: Workspace
    target: Target
    slicing: Slicing
    # These are all the tables that the logic or a check reads.
    parents: Mapping[str, Snapshot]
    # The stored rows were computed from these.
    then: Inputs

    def scope(self) -> Keys | Whole:
        stored = ByName((column.name, compared_as(column.dataType)) for column in self.target.schema)
        for name in (name for name in self.slicing.key if name not in stored):
            return Whole(f"the table does not store the key `{name}` under that name")
        for check in unique_across_slices(self.target.table, self.slicing.key):
            # A row that came late is in the logic's result and not in the table.
            if self.target.table.merge.sequence_by or any(name not in stored for name in check.unique or []):
                return Whole(f"only all rows can give the verdict of the check {check.name}")
        key_types = [stored[name] for name in self.slicing.key]
        if reason := self._values.obstacle(key_types):
            return Whole(reason)
        if isinstance(changes := self._changes(), Whole):
            return changes
        if reason := self._lost_reference(changes) or self._change_in_uncut_parent(changes):
            return Whole(reason)
        if isinstance(slices := self._reached(changes, key_types), Whole):
            return slices
        return self._with_cut_parents(slices)

    def _changes(self) -> dict[str, Changes] | Whole:
        found, compared = {}, 0.0
        for fqn, parent in self.parents.items():
            try:
                changes = Changes.since(parent, self.then.taken_from(parent.id, fqn))
            except ChangesLost as cause:
                return Whole(f"the changes of {fqn} are not known: {cause}")
            if changes.alters_columns:
                return Whole(f"the columns of {fqn} have changed")
            if changes.has_erasures:
                return Whole(f"rows of {fqn} were erased")
            compared += changes.rows_to_read
            if compared > max(_FEW_COMPARED, _COMPARED_SHARE * self._all_rows) or len(changes.days) > _MOST_DAYS:
                return Whole(f"so much of {fqn} was written that finding its changes would be slower")
            found[fqn] = changes
        return found

    def _lost_reference(self, changes: Mapping[str, Changes]) -> str | None:
        """The rows that are not computed again must still pass their checks."""
        for check in self.target.table.checks:
            if (reference := check.references) and changes[reference.table]:
                parent, names = self.parents[reference.table], {name.lower() for name in reference.columns.values()}
                rows = ParentRows(self.work, parent, names | {"_is_current", "_is_deleted"})
                signed = Referenced(rows.signed(changes[reference.table]), parent.state.identity.get("surrogate_key"))
                compared = [name for name in rows.schema.names if name.lower() in names]
                if has_rows(net(signed.known(reference), rows.row_hash(compared)).where(f"{NET} < 0")):
                    return f"{reference.table} has lost a value that the check {check.name} looks for"
        return None

    def _change_in_uncut_parent(self, changes: Mapping[str, Changes]) -> str | None:
        for fqn, construct in self.slicing.whole.items():
            rows = self._values.parent(fqn)
            if changes.get(fqn) and has_rows(net(rows.signed(changes[fqn]), rows.row_hash())):
                return f"{fqn} has changed, and the logic has {construct}"
        return None

    def _reached(self, changes: Mapping[str, Changes], key_types: Sequence[T.DataType]) -> Slices | Whole:
        values, keys = self._values, list[DataFrame]()
        for fqn in (fqn for fqn in self.parents if changes[fqn] and self.slicing.cuts_of(fqn)):
            rows = values.parent(fqn)
            signed = rows.signed(changes[fqn])
            for cut in self.slicing.cuts_of(fqn):
                # A row counts as it was and as it is, so one that moves reaches both slices.
                typed = values.by_slot(fqn, cut.values)
                if (found := self._keys_behind(cut, net(signed, rows.row_hash(), typed).select(*typed))) is None:
                    return _TOO_MANY
                keys.append(found)
        schema = T.StructType(list(map(T.StructField, slots_for(key_types), key_types)))
        if not keys:
            return Slices(self.slicing.key, self.work.read([], schema), 0)
        frame, count = self.work.materialize_and_count(union(keys).distinct().limit(self._most_rows + 1), schema)
        return _TOO_MANY if count > self._most_rows else Slices(self.slicing.key, frame, count)

    def _keys_behind(self, cut: Cut, found: DataFrame) -> DataFrame | None:
        """Follows values of a parent through the joins that lead to the table's key. None stands for too many."""
        values = self._values
        while anchor := cut.anchor:
            wanted, count = self.work.materialize_and_count(found.distinct().limit(self._most_rows + 1), found.schema)
            if count > self._most_rows:
                return None
            rows = values.parent(anchor.table).matching([values.match(anchor.table, cut.anchor_values, wanted)])
            cut, found = anchor, values.of_rows(anchor.table, rows, anchor.values)
        return found

    def _with_cut_parents(self, slices: Slices) -> Keys | Whole:
        cut_parents, staged = {}, dict[tuple[Cut, ...], Snapshot | None]()
        for fqn in dict.fromkeys(cut.table for cut in self.slicing.cuts):
            cuts = tuple(self.slicing.cuts_of(fqn))
            # A small table that is only looked into is read whole.
            if not cuts or (all(cut.anchor for cut in cuts) and Scan.of(self.parents[fqn]).is_small):
                continue
            if (parent := self._cut(cuts, slices, staged)) is None:
                return _TOO_MANY
            cut_parents[fqn] = parent
        return Keys(slices, cut_parents)

    def _cut(
        self, cuts: tuple[Cut, ...], slices: Slices, staged: dict[tuple[Cut, ...], Snapshot | None]
    ) -> Snapshot | None:
        """Gives a parent with only the rows of these cuts, or None if they are too many. `staged` is a cache."""
        if cuts in staged:
            return staged[cuts]
        values, matches = self._values, []
        for cut in cuts:
            wanted = slices.keys
            if anchor := cut.anchor:
                if (anchors := self._cut((anchor,), slices, staged)) is None:
                    return None
                rows = Scan.of(anchors).in_types(values.parent(anchor.table).schema).rows(self.work)
                wanted = values.of_rows(anchor.table, rows, cut.anchor_values).distinct()
            matches.append(values.match(cut.table, cut.values, wanted))
        parent = values.parent(cuts[0].table)
        found = parent.cut_to(parent.matching(matches).limit(self._most_rows + 1))
        staged[cuts] = found if (found.row_count or 0) <= self._most_rows else None
        return staged[cuts]

    @cached_property
    def _values(self) -> KeyValues:
        return KeyValues(self.work, self.slicing, self.parents)

    @cached_property
    def _most_rows(self) -> int:
        return int(max(_FEW_RECOMPUTED, _RECOMPUTED_SHARE * self._all_rows))

    @cached_property
    def _all_rows(self) -> int:
        return sum(Scan.of(parent).known_rows for parent in self.parents.values())
