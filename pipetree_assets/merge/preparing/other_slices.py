"""Compares a batch of some slices with the stored rows of the others, for the verdicts that concern all rows."""

from collections.abc import Sequence
from dataclasses import replace

from pyspark.sql import DataFrame

from pipetree_assets.config.by_name import spellings
from pipetree_assets.config.checks import Check
from pipetree_assets.config.model import Table
from pipetree_assets.errors import NeedsWhole
from pipetree_assets.merge.batch.intake import Batch
from pipetree_assets.merge.batch.slices import Slices, compared_as
from pipetree_assets.merge.preparing.prepare import Prepared
from pipetree_assets.merge.rows.unknown_member import active_rows
from pipetree_assets.merge.schema.layout import new, old
from pipetree_assets.merge.sql.compare import comparable, same
from pipetree_assets.merge.sql.frames import has_rows, join
from pipetree_assets.merge.stored_rows import StoredRows


def cut_to_slices(batch: Batch, slices: Slices) -> Batch:
    """Logic that sees too many rows of one parent gives rows of other slices too, and those may be wrong."""
    columns = [batch.column(name) for name in slices.names]
    if [compared_as(column.type) for column in columns] != [column.dataType for column in slices.keys.schema]:
        raise NeedsWhole("the table stores its key in another type than the logic gives")
    return replace(batch, frame=slices.among(batch.frame, [column.slot for column in columns]), slices=slices)


def with_other_slices(stored: StoredRows, batch: Prepared) -> Prepared:
    """Counts the other slices' rows where a verdict needs that. Raises `NeedsWhole` if only all rows can tell."""
    target, layout, slices = stored.target, stored.layout, batch.slices
    if slices is None:
        return batch
    if layout.schema != target.schema or layout.retypes_files:
        raise NeedsWhole("the table's columns change")
    stored.scan.require_intact()
    for check in unique_across_slices(target.table, slices.names):
        if _is_elsewhere_too(stored, batch, slices, check.unique or []):
            raise NeedsWhole(f"only all rows can give the verdict of the check {check.name}")
    needed = max([check.min_rows or 0 for check in target.table.checks], default=0)
    if not needed and (batch.rows or not target.table.merge.snapshot):
        return batch
    batch = replace(batch, rows_elsewhere=_count_elsewhere(stored, slices))
    if batch.data_rows + batch.rows_elsewhere < needed:
        raise NeedsWhole("only all rows can tell whether there are enough for min_rows")
    return batch


def unique_across_slices(table: Table, key: Sequence[str]) -> list[Check]:
    """Gives the `unique` checks that two rows of different slices may fail."""
    return [check for check in table.checks if check.unique and any(n not in spellings(check.unique) for n in key)]


def _count_elsewhere(stored: StoredRows, slices: Slices) -> int:
    """Gives a lower bound of the logic's rows in the other slices: 0 for a table that keeps rows which it has lost."""
    options = stored.target.table.merge
    is_mirror = options.snapshot and options.delete_mode != "ignore" and not options.sequence_by
    return _elsewhere(stored, slices).count() if is_mirror or stored.target.is_replaced else 0


def _is_elsewhere_too(stored: StoredRows, batch: Prepared, slices: Slices, names: Sequence[str]) -> bool:
    fields = stored.layout.named(names)
    values = batch.data.selectExpr(*dict.fromkeys(new(fields)))
    others = _elsewhere(replace(stored, key=fields).of_keys(values), slices)
    is_equal = same([comparable(f.old, f.type) for f in fields], [comparable(f.new, f.type) for f in fields])
    return has_rows(join(others, values, is_equal, "left_semi"))


def _elsewhere(among: StoredRows, slices: Slices) -> DataFrame:
    return slices.among(active_rows(among), old(among.layout.named(slices.names)), "left_anti")
