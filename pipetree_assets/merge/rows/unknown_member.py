"""The unknown member: one extra row that facts without a match can point to."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from pipetree_assets.config.by_name import by_name
from pipetree_assets.config.model import Table
from pipetree_assets.engine.sql_text import all_of, any_of, null, quote, type_name
from pipetree_assets.errors import BatchError
from pipetree_assets.merge.change_set import ChangeSet, NewRows
from pipetree_assets.merge.rows.new_rows import as_table_rows, audit_of_new_row
from pipetree_assets.merge.schema.layout import Field, Layout, old
from pipetree_assets.merge.sql.frames import has_rows
from pipetree_assets.merge.sql.work_columns import SURROGATE
from pipetree_assets.merge.stored_rows import StoredRows
from pipetree_assets.merge.target import Target
from pipetree_assets.table.schema.conversion import TIMES


def is_unknown_member(target: Target, layout: Layout, slots: list[str]) -> str:
    """SQL that is true for the unknown member's key, given the key's slots."""
    if not target.has_unknown_member:
        return "false"
    return all_of([f"{slot} <=> {_key_value(key)}" for slot, key in zip(slots, layout.keys, strict=True)])


def is_stored_member(stored: StoredRows) -> str:
    """SQL that is true for the unknown member among stored rows."""
    return is_unknown_member(stored.target, stored.layout, old(stored.layout.keys))


def active_rows(stored: StoredRows) -> DataFrame:
    """Gives the current row of each key that is not deleted. The unknown member is not among them."""
    rows = stored.rows(only_current=stored.target.table.strategy.keeps_versions)
    return rows.where(f"not _is_deleted and not {is_stored_member(stored)}")


def lacks_key(target: Target, slots: list[str]) -> str:
    """SQL that is true for a key that is all NULL. Beside an unknown member, one NULL in it is enough."""
    return (any_of if target.has_unknown_member else all_of)([f"{slot} is null" for slot in slots])


def has_members_key(table: Table, schema: Mapping[str, Any]) -> str:
    """SQL that is true for the unknown member under the table's own names. `schema` is in Delta's JSON form."""
    fields = by_name(T.StructType.fromJson(dict(schema)).fields)
    keys = (fields[name] for name in table.business_key)
    return all_of([f"{quote(key.name)} <=> {_key_value(Field(0, key.name, key.dataType, None, None))}" for key in keys])


def add_unknown_member(stored: StoredRows, change: ChangeSet, former: DataFrame | None = None) -> ChangeSet:
    """Inserts its row, if the table is to have one and would otherwise be without.

    `former` is the one row that it has had, with the stored slots whose values are to be kept.
    """
    target, layout = stored.target, stored.layout
    stays = target.state.has_unknown_member and not (stored.has_outdated_member or change.clears_all)
    if stays or not target.has_unknown_member:
        return change
    keeps_rows = not target.is_replaced and not (stored.is_empty or change.clears_all)
    if keeps_rows and has_rows(stored.rows().where(is_stored_member(stored))):
        raise BatchError(
            "The table has a row whose key is the unknown member's. Leave out unknown_member, and let that row serve; "
            "or remove it with `pipetree erase`."
        )
    values = {key.old: _key_value(key) for key in layout.keys} | audit_of_new_row(target) | {SURROGATE: "-1L"}
    del values["_source_system"]
    if former is not None:
        values |= {slot: slot for slot in former.columns} | {"_valid_from": "_inserted_at"}
    if target.table.merge.history != "arrival":
        del values["_valid_from"]
    row = NewRows(as_table_rows(stored.work.session.range(1) if former is None else former, layout, values), 1)
    return replace(change, inserts=(*change.inserts, row))


def _key_value(key: Field) -> str:
    match key.type:
        case T.StringType():
            return null(key.type)
        case T.NumericType():
            return f"cast(-1 as {type_name(key.type)})"
        case _ if isinstance(key.type, TIMES):
            return f"cast('1900-01-01' as {type_name(key.type)})"
    raise BatchError(
        f"unknown_member needs key columns that are numbers, text, dates or timestamps, and `{key.name}` is "
        f"{key.type.simpleString()}. Cast it, or leave out unknown_member."
    )
