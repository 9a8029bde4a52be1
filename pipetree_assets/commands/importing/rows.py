"""Makes a table's finished rows of the history's: their columns, keys, audit values and surrogate keys."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from pipetree_assets import merge
from pipetree_assets.commands.importing.request import ImportRequest
from pipetree_assets.commands.importing.roles import END, IS_TOMBSTONE, START, Roles
from pipetree_assets.commands.importing.versions import Dating
from pipetree_assets.commands.times import from_stamp, moment
from pipetree_assets.engine.sql_text import all_of, any_of, null, quote
from pipetree_assets.errors import BatchError
from pipetree_assets.merge.batch.intake import Column, take_batch
from pipetree_assets.merge.judging.refusals import Fault, Judge
from pipetree_assets.merge.rows.new_rows import as_table_rows, audit_of_new_row, surrogate_keys
from pipetree_assets.merge.rows.unknown_member import is_stored_member, is_unknown_member, lacks_key
from pipetree_assets.merge.schema.layout import old
from pipetree_assets.merge.schema.types import loses
from pipetree_assets.merge.sql.frames import with_values
from pipetree_assets.merge.sql.work_columns import AUDIT, EVENT_TIME, HISTORY, SURROGATE
from pipetree_assets.merge.strategies.base import History
from pipetree_assets.table.erasing.hashes import Keys, Mask
from pipetree_assets.table.schema.conversion import convert
from pipetree_assets.table.schema.row_hash import canonical
from pipetree_assets.table.workspace import Workspace

# The work columns that must have a type of ours.
_TYPES = {SURROGATE: T.LongType(), "_is_current": T.BooleanType()} | AUDIT
_MEMBER_KEYS = (T.StringType, T.NumericType, T.DateType, T.TimestampType)


@dataclass(frozen=True)
class Taken:
    """The history's rows, with the table's own columns in their stored slots, and the work columns of `Roles`."""

    stored: merge.StoredRows
    frame: DataFrame
    roles: Roles
    # The types that the work columns came with.
    types: Mapping[str, T.DataType]
    # The business keys that were left out or masked, since one of their versions has an erased value.
    erased_keys: Sequence[tuple[Keys, Mask]]


def take_history(
    work: Workspace,
    target: merge.Target,
    frame: DataFrame,
    schema: T.StructType,
    roles: Roles,
    note: Callable[[str], None],
) -> Taken:
    """The columns get their names and types as a first batch's do."""
    carried = {f"pipetree_import_{role}": role for role in roles.special}
    given = {name: name for name in roles.own} | {name: roles.special[role] for name, role in carried.items()}
    frame = frame.selectExpr(*(f"{quote(source)} as {quote(name)}" for name, source in given.items()))
    schema = T.StructType([T.StructField(name, schema[source].dataType) for name, source in given.items()])
    # These judge what a source delivers, and may name columns that a history does not keep.
    options = target.table.merge.model_copy(update={"delete_when": None})
    unjudged = replace(target, table=target.table.model_copy(update={"checks": [], "merge": options}))
    # All versions of an erased key are left out, as `erase` would have removed them from the table.
    whole_keys = target.table.business_key if target.is_keyed else []
    try:
        batch = take_batch(work, unjudged, frame, schema, is_pinned=True, whole_keys=whole_keys)
    except BatchError as error:
        message = str(error).replace("The batch", "The history").replace("the batch", "the history")
        for name in carried:
            message = message.replace(f", {name}", "")
        raise BatchError(message) from None
    special: dict[str, Column] = {carried[c.name]: c for c in batch.columns if c.name in carried}
    layout = merge.apply_schema_policy(
        work, target, replace(batch, columns=[column for column in batch.columns if column.name not in carried])
    )
    for text in batch.findings.notes + batch.notes_on_erased_rows:
        note(text)
    values = [f"{column.slot} as {role}" for role, column in special.items()]
    values += [EVENT_TIME] * (EVENT_TIME in batch.computed)
    for field in layout.fields:
        value = convert(field.column.slot, field.column.type, field.type) if field.column else null(field.type)
        values.append(f"{canonical(value, field.type) if field in layout.event_identity else value} as {field.old}")
    types = {role: T.StringType() if c.type == T.NullType() else c.type for role, c in special.items()}
    return Taken(
        merge.StoredRows(work, target, layout), batch.frame.selectExpr(*values), roles, types, batch.reached_keys
    )


def finish_rows(taken: Taken, asked: ImportRequest, note: Callable[[str], None]) -> History:
    stored, roles, rows = taken.stored, taken.roles, taken.frame
    layout, target = stored.layout, stored.target
    shown = {roles.special[role]: role for role in (START, END, SURROGATE) if role in roles.special}
    judge = Judge.of(layout, "can't start from this history", shown)
    if IS_TOMBSTONE in roles.special:
        # dbt marks a delete with a copy of the last version. Here the gap that the copy leaves says the same.
        rows = rows.where(f"not coalesce(lower(cast({IS_TOMBSTONE} as string)) in ('true', '1'), false)")
    judge.refuse(rows, _mistyped(taken))
    typed = {role: convert(role, kind, _TYPES[role]) for role, kind in taken.types.items() if role in _TYPES}
    rows, is_member = with_values(rows, typed), is_stored_member(stored)
    judge.refuse(rows, _misfits(taken, is_member))
    if SURROGATE in roles.special:
        judge.refuse_repeats(rows, [SURROGATE], "share their surrogate key")
    members, rows = rows.where(is_member), rows.where(f"not {is_member}")
    if not (count := rows.count()):
        raise BatchError(f"The history has no rows. {target.table.fqn} needs no import: run the pipeline.")

    values = {slot: slot for slot in old(layout.fields)} | audit_of_new_row(target)
    values["_source_system"] = null(T.StringType())
    if roles.has_versions:
        rows = Dating(stored, roles, taken.types, asked.open_end, judge, note).versions(rows, count)
        values |= {name: name for name in [*HISTORY, "_is_deleted"]}
    elif target.is_keyed:
        remedy = "Keep one row of each, or add the column that tells them apart to business_key"
        judge.refuse_repeats(rows, old(layout.keys), "share their key", remedy)
    values |= {role: role for role in typed}
    if layout.surrogate_key and SURROGATE not in roles.special:
        note(f"`{layout.surrogate_key}` is numbered anew, as the history lacks it; see --surrogate-key")
        order = old(layout.keys) + ["starts"] * roles.has_versions
        values[SURROGATE], _ = surrogate_keys(target.stored.high_water_mark, count, order)
    frame = stored.work.materialize(as_table_rows(rows, layout, values).toDF(*layout.slots))
    mark = frame.selectExpr(f"max({SURROGATE})").collect()[0][0] if layout.surrogate_key else 0
    return History(frame, count, max(mark, 0), _member(taken, members, note))


def _mistyped(taken: Taken) -> list[Fault]:
    return [
        Fault(lost, f"have a `{taken.roles.special[role]}` that is no {_TYPES[role].simpleString()}", remedy)
        for role, kind in taken.types.items()
        if role in _TYPES and (lost := loses(role, kind, _TYPES[role]))
        for remedy in ["Name another column with --surrogate-key" if role == SURROGATE else "Correct those rows"]
    ]


def _misfits(taken: Taken, is_member: str) -> list[Fault]:
    target, layout, special = taken.stored.target, taken.stored.layout, taken.roles.special
    has_no_key, faults = lacks_key(target, old(layout.keys)), []
    if target.has_unknown_member:
        faults.append(Fault(f"{has_no_key} and not {is_member}", "have NULL in their key", "Remove them"))
    elif target.is_keyed:
        remedy = "Remove them, or set `unknown_member: true` if that is the unknown member"
        faults.append(Fault(has_no_key, "have no key", remedy))
        if taken.roles.written_by == "pipetree" and all(isinstance(k.type, _MEMBER_KEYS) for k in layout.keys):
            with_member = replace(target, table=target.table.model_copy(update={"unknown_member": True}))
            has_its_key = is_unknown_member(with_member, layout, old(layout.keys))
            # A surrogate key that the table does not declare is among its own columns.
            others = (convert(f.old, f.type, T.StringType()) for f in layout.fields if f not in layout.keys)
            is_blank = all_of(["_source_system is null", *(f"coalesce({value}, '-1') = '-1'" for value in others)])
            looks_like_it = f"{has_its_key} and {is_blank} and not {has_no_key}"
            faults.append(Fault(looks_like_it, "are the unknown member", "Set `unknown_member: true`"))
    if SURROGATE in special:
        faults.append(Fault(f"{SURROGATE} is null and not {is_member}", "have no surrogate key"))
    if SURROGATE in special and target.has_unknown_member:
        remedy = "Only the unknown member has -1, and it has no other. Correct those rows, or leave out unknown_member"
        faults.append(Fault(f"({SURROGATE} = -1) <> {is_member}", "clash with the unknown member", remedy))
    if "_updated_at" in special:
        faults.append(
            Fault(any_of([f"{name} is null" for name in AUDIT if name != "_source_system"]), "lack audit values")
        )
        soon = moment(datetime.now(UTC) + timedelta(days=1))
        times = (from_stamp(name) for name in ("_inserted_at", "_updated_at"))
        is_wrong = f"_updated_at is not null and not coalesce({all_of([f'{time} <= {soon}' for time in times])}, false)"
        faults.append(Fault(is_wrong, "have an `_inserted_at` or `_updated_at` that is no past `yyMMddHHmmssSSS`"))
    return faults


def _member(taken: Taken, members: DataFrame, note: Callable[[str], None]) -> DataFrame | None:
    """Gives the unknown member's row if pipetree wrote it."""
    target, layout = taken.stored.target, taken.stored.layout
    if not (count := members.count() if target.has_unknown_member else 0):
        return None
    if count > 1:
        raise BatchError(
            f"{count} rows have the unknown member's key. Keep one, or leave out unknown_member if that is a real key."
        )
    if taken.roles.written_by != "pipetree":
        note("the row with the unknown member's key gives way to the table's own, whose other columns are NULL")
        return None
    return taken.stored.work.materialize(members.select(*old(layout.fields), *AUDIT))
