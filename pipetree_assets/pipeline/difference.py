"""What a write does to a table's live rows. It reads only the rows that `Changes` gives."""

import re
from dataclasses import dataclass

from pyspark.sql import DataFrame, Row
from pyspark.sql import types as T

from pipetree_assets.config.by_name import by_name, spellings
from pipetree_assets.config.model import AUDIT_COLUMNS, Table
from pipetree_assets.config.rules import KEYED
from pipetree_assets.engine.base import union
from pipetree_assets.engine.sql_text import quote, text
from pipetree_assets.graph.dependencies import Graph
from pipetree_assets.merge.schema.types import without_trailing_zeros
from pipetree_assets.merge.sql.compare import same
from pipetree_assets.merge.sql.frames import join, show, totals
from pipetree_assets.merge.sql.signed import NET, uncancelled
from pipetree_assets.report.difference import ColumnChange, Difference, Sample
from pipetree_assets.table.changes import CAME, SIGN, WENT, Changes
from pipetree_assets.table.scan import Scan
from pipetree_assets.table.schema.columns import TableColumn
from pipetree_assets.table.schema.conversion import convert
from pipetree_assets.table.schema.row_hash import row_hash
from pipetree_assets.table.snapshot import Snapshot
from pipetree_assets.table.workspace import Workspace

_SAMPLES, _EXAMPLES = 5, 3
_NUMBER = re.compile(r"(tiny|small|big)?int|float|double|decimal.*")
# A column's changes are shown from among so many changed rows.
_SEARCHED = 200


@dataclass(frozen=True)
class _Column:
    name: str
    slot: str
    # The column before and after, by the sign of those rows.
    sides: dict[int, TableColumn]

    @property
    def names(self) -> list[str]:
        """Gives its name, and those of the fields within it."""
        inner = (name for side in self.sides.values() for name in re.findall(r"[<,]([^<,:]+):", side.type_name))
        return [self.name, *inner]

    def as_text(self, value: str, kind: T.DataType) -> str:
        """A number stays equal to itself in a wider type."""
        types = {side.type_name for side in self.sides.values()}
        if len(types) == 1 or not all(map(_NUMBER.fullmatch, types)):
            return convert(value, kind, T.StringType())
        value = f"cast({value} as double)" if types & {"float", "double"} else value
        return without_trailing_zeros(f"cast({value} as string)")


def difference(graph: Graph, work: Workspace, table: Table, before: Snapshot, changes: Changes) -> Difference:
    """Values are compared as text, so that a column may have changed its type."""
    after = changes.table
    columns = _columns(table, before, after)
    wanted = table.business_key or list(after.state.inputs.sliced_by)
    key = [column for column in columns if column.name in spellings(wanted)]
    remarks = list(filter(None, map(_remark, columns))) if before.columns else []
    sides = [_as_text(work, table, columns, side) for side in (changes.only(WENT, before), changes.only(CAME)) if side]
    if not sides:
        return Difference(remarks=remarks)
    rows = _uncancelled(work, union(sides), columns)
    if table.strategy.keeps_versions:
        came, went = _counts(rows.where("version is not null"))
        remarks += [f"closed versions: {came} come, {went} go"] if came or went else []
    single, pairs = _paired(work, rows.where("version is null"), key, [column.slot for column in columns])
    # The old values may have been made of other columns than today's logic reads.
    masked = {c.slot for c in columns if any(after.is_pii(n) or before.was_pii(n) for n in c.names)}
    masked |= {c.slot for c in columns if CAME not in c.sides and graph.is_pii(table.fqn, None)}
    samples = _Samples(columns, key, masked)
    came, went = _counts(single)
    changed, by_column = (0, []) if pairs is None else samples.of_changes(pairs)
    both = samples.of_rows(single, CAME, came), samples.of_rows(single, WENT, went)
    return Difference(*both, changed, [column.name for column in key], by_column, remarks)


@dataclass(frozen=True)
class _Samples:
    columns: list[_Column]
    key: list[_Column]
    masked_slots: set[str]

    def of_rows(self, rows: DataFrame, sign: int, count: int) -> Sample:
        present = [column for column in self.columns if sign in column.sides]
        found = self._first(rows.where(f"net * {sign} > 0"), _SAMPLES) if count else []
        return Sample(count, [c.name for c in present], [[self._shown(row, c) for c in present] for row in found])

    def of_changes(self, pairs: DataFrame) -> tuple[int, list[ColumnChange]]:
        differs = {column.slot: f"not ({column.slot} <=> old_{column.slot})" for column in self.columns}
        ((changed, *counts),) = pairs.selectExpr("count(*)", *(f"count_if({d})" for d in differs.values())).collect()
        first, changes = self._first(pairs, _SEARCHED) if changed else [], []
        for column, count in (pair for pair in zip(self.columns, counts, strict=True) if pair[1]):
            found = [row for row in first if row[column.slot] != row[f"old_{column.slot}"]][:_EXAMPLES]
            examples = [
                (
                    ", ".join(self._shown(row, c) for c in self.key),
                    self._shown(row, column, "old_"),
                    self._shown(row, column),
                )
                for row in found or self._first(pairs.where(differs[column.slot]), _EXAMPLES)
            ]
            changes.append(ColumnChange(column.name, count, examples))
        return changed, changes

    def _first(self, rows: DataFrame, count: int) -> list[Row]:
        return rows.orderBy(*(column.slot for column in (self.key or self.columns)[:4])).limit(count).collect()

    def _shown(self, row: Row, column: _Column, prefix: str = "") -> str:
        value = row[prefix + column.slot]
        # Quotes tell these from the values that they would look like.
        if value is not None and (value != value.strip() or not value.isprintable() or value in ("", "NULL")):
            value = repr(value)
        return show(value, is_pii=column.slot in self.masked_slots)


def _uncancelled(work: Workspace, signed: DataFrame, columns: list[_Column]) -> DataFrame:
    """Gives each row that is more or less frequent than before, once, with that difference as `net`."""
    values = [*(column.slot for column in columns), "version"]
    left = uncancelled(signed, row_hash((value, T.StringType()) for value in values))
    return work.materialize(left.selectExpr(*values, f"{NET} as net").distinct())


def _columns(table: Table, before: Snapshot, after: Snapshot) -> list[_Column]:
    ours = spellings([*AUDIT_COLUMNS, table.surrogate_key or ""])
    found: dict[str, _Column] = {}
    for sign, view in ((CAME, after), (WENT, before)):
        for stored in (stored for stored in view.columns if stored.name not in ours):
            column = found.setdefault(stored.name.lower(), _Column(stored.name, f"c{len(found)}", {}))
            column.sides[sign] = stored
    return list(found.values())


def _remark(column: _Column) -> str | None:
    old, new = column.sides.get(WENT), column.sides.get(CAME)
    if old and new:
        return None if old.definition == new.definition else f"column changed: {old.definition} -> {new.definition}"
    return f"column added: {new.definition}" if new else f"column removed: {column.name}"


def _as_text(work: Workspace, table: Table, columns: list[_Column], side: Changes) -> DataFrame:
    """`version` is NULL for a live row, and tells closed versions apart by when they were valid."""
    schema = Scan.of(side.table).schema
    fields = by_name(schema)

    def value(column: _Column) -> str:
        field = fields.get(column.name)
        return column.as_text(quote(field.name), field.dataType) if field else text(None)

    rows, version = side.rows(work, schema), text(None)
    if "_is_current" in fields:
        version = "if(_is_current, null, concat_ws(' ', cast(_valid_from as string), cast(_valid_to as string)))"
    elif table.strategy in KEYED:
        rows = rows.where("not _is_deleted")
    return rows.selectExpr(*(f"{value(c)} as {c.slot}" for c in columns), f"{version} as version", SIGN)


def _paired(
    work: Workspace, rows: DataFrame, key: list[_Column], slots: list[str]
) -> tuple[DataFrame, DataFrame | None]:
    """A key of which just one row went and one came has changed. Gives all other rows, and those pairs."""
    if not key:
        return rows, None
    ours, theirs = [column.slot for column in key], [f"old_{column.slot}" for column in key]
    old = rows.selectExpr(*(f"{slot} as old_{slot}" for slot in slots), "net as old_net")
    counted = totals(old, theirs, "sum(abs(old_net)) as copies", "sum(old_net) as balance")
    changed = work.materialize(counted.where("copies = 2 and balance = 0"))
    came = join(rows.where("net > 0"), changed, same(ours, theirs), "left_semi")
    pairs = work.materialize(join(came, old.where("old_net < 0"), same(ours, theirs), "inner"))
    return work.materialize(join(rows, changed, same(ours, theirs), "left_anti")), pairs


def _counts(rows: DataFrame) -> tuple[int, int]:
    ((came, went),) = rows.selectExpr("sum(if(net > 0, net, 0))", "sum(if(net < 0, -net, 0))").collect()
    return came or 0, went or 0
