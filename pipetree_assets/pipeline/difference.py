"""What a write does to a table's live rows. It reads only the files that went and came."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame, Row
from pyspark.sql import types as T

from pipetree_assets.config.model import AUDIT_COLUMNS, Table
from pipetree_assets.config.rules import KEYED
from pipetree_assets.config.type_names import sql_name
from pipetree_assets.engine.base import union
from pipetree_assets.engine.sql_text import quote, text
from pipetree_assets.graph.dependencies import Graph
from pipetree_assets.logic.table_view import TableView
from pipetree_assets.merge.schema.types import without_trailing_zeros
from pipetree_assets.merge.sql.compare import same
from pipetree_assets.merge.sql.frames import first_rows, join, project, show, totals
from pipetree_assets.pipeline.refresh.parent_rows import ParentRows
from pipetree_assets.report.difference import ColumnChange, Difference, Sample
from pipetree_assets.table.changes import CAME, WENT, Piece
from pipetree_assets.table.conversion import convert
from pipetree_assets.table.row_hash import row_hash
from pipetree_assets.table.workspace import Workspace

_SAMPLES, _EXAMPLES = 5, 3
_NUMBER = re.compile(r"(tiny|small|big)?int|float|double|decimal.*")
# A column's changes are shown from among so many changed rows.
_SEARCHED = 200


@dataclass(frozen=True)
class _Column:
    name: str
    slot: str
    # Its name and type before and after, by the sign of those rows.
    sides: dict[int, tuple[str, str]]

    @property
    def names(self) -> list[str]:
        """With those of the fields within it."""
        return [self.name, *(name for _, kind in self.sides.values() for name in re.findall(r"[<,]([^<,:]+):", kind))]

    def as_text(self, value: str, kind: T.DataType) -> str:
        """A number stays equal to itself in a wider type."""
        types = {name for _, name in self.sides.values()}
        if len(types) == 1 or not all(map(_NUMBER.fullmatch, types)):
            return convert(value, kind, T.StringType())
        value = f"cast({value} as double)" if types & {"float", "double"} else value
        return without_trailing_zeros(f"cast({value} as string)")


def difference(
    graph: Graph, work: Workspace, table: Table, before: TableView, after: TableView, pieces: Sequence[Piece]
) -> Difference:
    """Values are compared as text, so that a column may have changed its type."""
    columns = _columns(table, before, after)
    wanted = table.business_key or list(after.state.inputs.sliced_by)
    key = [column for column in columns if column.name.lower() in map(str.lower, wanted)]
    remarks = list(filter(None, map(_remark, columns))) if before.schema["fields"] else []
    sides = [
        _as_text(ParentRows(work, table.fqn, view), table, columns, own, sign)
        for sign, view in ((WENT, before), (CAME, after))
        if (own := [piece for piece in pieces if piece.sign == sign])
    ]
    if not sides:
        return Difference(remarks=remarks)
    rows = _uncancelled(work, union(sides), columns)
    if table.strategy.keeps_versions:
        came, went = _counts(rows.where("version is not null"))
        remarks += [f"closed versions: {came} come, {went} go"] if came or went else []
    single, pairs = _paired(work, rows.where("version is null"), key, [column.slot for column in columns])
    # The old values may have been made of other columns than today's logic reads.
    masked = {c.slot for c in columns if any(table.is_pii(n) or n.lower() in before.state.pii for n in c.names)}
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
        return first_rows(rows.orderBy(*(column.slot for column in (self.key or self.columns)[:4])), count)

    def _shown(self, row: Row, column: _Column, prefix: str = "") -> str:
        value = row[prefix + column.slot]
        # Quotes tell these from the values that they would look like.
        if value is not None and (value != value.strip() or not value.isprintable() or value in ("", "NULL")):
            value = repr(value)
        return show(value, is_pii=column.slot in self.masked_slots)


def _uncancelled(work: Workspace, signed: DataFrame, columns: list[_Column]) -> DataFrame:
    """Each row that is more or less frequent than before, once, with that difference as `net`."""
    values = [*(column.slot for column in columns), "version"]
    rows = project(signed, "*", f"{row_hash((value, T.StringType()) for value in values)} as digest")
    left = totals(project(rows, "digest as found", "sign"), ["found"], "sum(sign) as net").where("net <> 0")
    return work.materialize(join(rows, left, "digest = found", "inner").select(*values, "net").distinct())


def _columns(table: Table, before: TableView, after: TableView) -> list[_Column]:
    ours = {*AUDIT_COLUMNS, (table.surrogate_key or "").lower()}
    found: dict[str, _Column] = {}
    for sign, view in ((CAME, after), (WENT, before)):
        for field in (field for field in view.schema["fields"] if field["name"].lower() not in ours):
            name = field["name"]
            name = name if name.lower() in found else table.new_names.get(name.lower(), name)
            column = found.setdefault(name.lower(), _Column(name, f"c{len(found)}", {}))
            column.sides[sign] = field["name"], sql_name(field["type"])
    return list(found.values())


def _remark(column: _Column) -> str | None:
    old, new = column.sides.get(WENT), column.sides.get(CAME)
    if old and new:
        return None if old == new else f"column changed: {' '.join(old)} -> {' '.join(new)}"
    return f"column added: {' '.join(new)}" if new else f"column removed: {column.name}"


def _as_text(stored: ParentRows, table: Table, columns: list[_Column], pieces: list[Piece], sign: int) -> DataFrame:
    """`version` is NULL for a live row, and tells closed versions apart by when they were valid."""

    def value(column: _Column) -> str:
        if sign not in column.sides:
            return text(None)
        name = column.sides[sign][0]
        return column.as_text(quote(name), stored.schema[name].dataType)

    rows, version = stored.exchanged(pieces), text(None)
    if "_is_current" in stored.schema.names:
        version = "if(_is_current, null, concat_ws(' ', cast(_valid_from as string), cast(_valid_to as string)))"
    elif table.strategy in KEYED:
        rows = rows.where("not _is_deleted")
    return project(rows, *(f"{value(c)} as {c.slot}" for c in columns), f"{version} as version", f"{sign}L as sign")


def _paired(
    work: Workspace, rows: DataFrame, key: list[_Column], slots: list[str]
) -> tuple[DataFrame, DataFrame | None]:
    """A key of which just one row went and one came has changed. Gives all other rows, and those pairs."""
    if not key:
        return rows, None
    ours, theirs = [column.slot for column in key], [f"old_{column.slot}" for column in key]
    old = project(rows, *(f"{slot} as old_{slot}" for slot in slots), "net as old_net")
    counted = totals(old, theirs, "sum(abs(old_net)) as copies", "sum(old_net) as balance")
    changed = work.materialize(counted.where("copies = 2 and balance = 0"))
    came = join(rows.where("net > 0"), changed, same(ours, theirs), "left_semi")
    pairs = work.materialize(join(came, old.where("old_net < 0"), same(ours, theirs), "inner"))
    return work.materialize(join(rows, changed, same(ours, theirs), "left_anti")), pairs


def _counts(rows: DataFrame) -> tuple[int, int]:
    ((came, went),) = rows.selectExpr("sum(if(net > 0, net, 0))", "sum(if(net < 0, -net, 0))").collect()
    return came or 0, went or 0
