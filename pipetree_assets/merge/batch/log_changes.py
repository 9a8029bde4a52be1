"""Takes in the changes of a database's log: fills in the values that it leaves out, and sets its own columns apart.

An update does not repeat a long value that it leaves alone. That is in the row's last change that had it, or else in
the stored row or the quarantine, or else in a copy that ends the batch. After a change of key it is under the former
key, so rows are followed by their lineage:

    place    lineage    id    body         becomes
             1          1     long         (the stored row)
    0        1          1     (deleted)
    1        1          2     unchanged    long
"""

from dataclasses import replace

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from pipetree_assets.config.by_name import by_name
from pipetree_assets.config.column_names import own_column
from pipetree_assets.config.model import Strategy
from pipetree_assets.engine.sql_text import any_of, null, quote
from pipetree_assets.errors import NeedsWhole
from pipetree_assets.merge.batch.intake import Batch, Clears, Column, take_batch
from pipetree_assets.merge.batch.naming import table_names
from pipetree_assets.merge.schema.layout import Field, new, old, old_values, stored_layout
from pipetree_assets.merge.sql.compare import same
from pipetree_assets.merge.sql.frames import among, has_rows, join, repeated
from pipetree_assets.merge.sql.windows import Window, last_value
from pipetree_assets.merge.sql.work_columns import COMMIT, LOG_PLACE, MARKS_DELETE, NEXT_CLEAR
from pipetree_assets.merge.stored_rows import StoredRows, latest_appended
from pipetree_assets.merge.target import Target
from pipetree_assets.table.scan import Scan
from pipetree_assets.table.schema.conversion import convert
from pipetree_assets.table.schema.log_changes import COMMITTED_AT, LogChanges
from pipetree_assets.table.schema.row_hash import row_hash
from pipetree_assets.table.workspace import Workspace

_IS_UNKNOWN, _IS_CHANGE = own_column("is_unknown"), own_column("is_change")
# A copy's rows come after all changes.
_LAST_PLACE = 1 << 62


def take_changes(
    work: Workspace,
    target: Target,
    frame: DataFrame,
    schema: T.StructType,
    changes: LogChanges,
    quarantine: Scan | None,
) -> Batch:
    """Raises `NeedsWhole` if a value is nowhere to be found, unless the batch ends with a copy."""
    if changes.unchanged:
        frame = _with_unchanged_values(work, target, frame, schema, changes, quarantine)
        schema = frame.schema
    commit = f"coalesce({LogChanges.COMMIT}, {changes.copied_at or 0}L)"
    if target.table.strategy is Strategy.APPEND:
        frame = frame.selectExpr("*", f"timestamp_micros({commit}) as {COMMITTED_AT}")
        schema = T.StructType([*schema, T.StructField(COMMITTED_AT, T.TimestampType())])
    batch = take_batch(work, target, frame, schema, is_pinned=True)

    ours = {c.name: c.slot for c in batch.columns if c.name in (*LogChanges.FIELDS.names, _IS_UNKNOWN)}
    rows, notes = batch.frame, batch.findings.notes
    # By now the rows of erased keys are gone, whose values are rightly nowhere.
    if changes.unchanged and has_rows(rows.where(ours[_IS_UNKNOWN])):
        lacking = "the log lacks a long value that an update left alone, and so does the table"
        if changes.copied_at is None:
            raise NeedsWhole(lacking)
        rows, notes = rows.where(f"not {ours[_IS_UNKNOWN]}"), (*notes, f"some versions are left out: {lacking}")
    is_delete = [f"coalesce({ours[LogChanges.IS_DELETE]}, false)", *[MARKS_DELETE] * (MARKS_DELETE in batch.computed)]
    values = {
        MARKS_DELETE: any_of(is_delete),
        COMMIT: commit.replace(LogChanges.COMMIT, ours[LogChanges.COMMIT]),
        LOG_PLACE: f"coalesce({ours[LogChanges.PLACE]}, {_LAST_PLACE}L)",
        NEXT_CLEAR: ours[LogChanges.NEXT_CLEAR],
    }
    columns = [column for column in batch.columns if column.name not in ours]
    kept = [column.slot for column in columns] + [slot for slot in batch.computed if slot not in values]
    added = {slot: Column(slot, slot, T.BooleanType() if slot == MARKS_DELETE else T.LongType()) for slot in values}
    return replace(
        batch,
        frame=rows.selectExpr(*kept, *(f"{value} as {slot}" for slot, value in values.items())),
        columns=columns,
        computed=added | batch.computed,
        clears=Clears(changes.first_clear, changes.copied_at, changes.is_only_copy),
        findings=replace(batch.findings, notes=notes),
    )


def _with_unchanged_values(
    work: Workspace,
    target: Target,
    frame: DataFrame,
    schema: T.StructType,
    changes: LogChanges,
    quarantine: Scan | None,
) -> DataFrame:
    """The result lacks the flags and the lineage, and has `_IS_UNKNOWN`."""
    slots = {field.name: f"s{place}" for place, field in enumerate(schema)}
    rows, count = frame.toDF(*slots.values()).selectExpr("*", f"true as {_IS_CHANGE}"), frame.count()
    lineage = [slots[name] for name in (changes.lineage if changes.has_lineage else changes.key)]
    flags = {name: f"coalesce({slots[changes.unchanged_flag(name)]}, false)" for name in changes.unchanged}
    options = target.table.merge
    # A change that is ignored as a delete may have brought another value than the stored one.
    if target.state.is_built and not (options.delete_when and options.delete_mode == "ignore"):
        wanted = rows.where(any_of(list(flags.values()))).select(*lineage[: len(changes.key)])
        values = _stored_values(work, target, schema, changes, wanted, quarantine)
        rows = rows.union(values.toDF(*slots.values()).selectExpr("*", f"false as {_IS_CHANGE}"))
    in_order = Window(lineage, [f"{slots[LogChanges.PLACE]} asc nulls last"])
    filled, unknown = {}, []
    for name, is_unchanged in flags.items():
        has_value = f"not {is_unchanged} and not coalesce({slots[LogChanges.IS_DELETE]}, false)"
        value = last_value(slots[name], has_value, in_order.so_far)
        is_known = f"max(if({has_value}, 1, 0)) {in_order.so_far} = 1"
        if changes.copy_follows:
            # If no change has set the value, the copy has it still. Only the copy's rows have no place.
            is_in_copy = (
                f"min(if({has_value}, if({slots[LogChanges.PLACE]} is null, 1, 0), null)) {in_order.whole} <=> 1"
            )
            value = f"if({is_in_copy}, {last_value(slots[name], has_value, in_order.whole)}, {value})"
            is_known += f" or {is_in_copy}"
        filled[name] = f"if({is_unchanged}, {value}, {slots[name]})"
        unknown.append(f"({is_unchanged} and not ({is_known}))")
    helpers = {*map(changes.unchanged_flag, changes.unchanged), *changes.lineage}
    names = [name for name in slots if name not in helpers]
    columns = [f"{filled.get(name, slots[name])} as {slots[name]}" for name in names]
    parts = (
        part.selectExpr(*columns, f"{any_of(unknown)} as {_IS_UNKNOWN}", _IS_CHANGE).where(_IS_CHANGE).drop(_IS_CHANGE)
        for part in work.in_slices(rows, count, lineage)
    )
    return work.materialize(*parts).toDF(*names, _IS_UNKNOWN)


def _stored_values(
    work: Workspace, target: Target, schema: T.StructType, changes: LogChanges, keys: DataFrame, quarantine: Scan | None
) -> DataFrame:
    """Gives what these keys had so far, in the batch's own columns, as changes that come before all others."""
    table, layout, given = target.table, stored_layout(target), by_name(schema.fields)
    names = dict(zip(schema.names, table_names(target, schema.fields, lambda note: None), strict=True))
    fields: dict[str, Field] = {name: field for name in names for field in layout.named([names[name] or ""])}
    key = [fields[name] for name in changes.key]
    pairs = zip(keys.schema, key, strict=True)
    keys = keys.selectExpr(*(f"{convert(own.name, own.dataType, field.type)} as {field.old}" for own, field in pairs))
    stored = StoredRows(work, target, layout, key).of_keys(keys.toDF(*new(key)))
    live = among(stored.rows(only_current=bool(layout.validity)), keys, old(key), layout.instants)
    live = latest_appended(stored, live) if table.strategy is Strategy.APPEND else live.where("not _is_deleted")
    wanted = {name: fields[name] for name in [*changes.key, *changes.unchanged] if name in fields}
    if quarantine:
        live = _with_quarantined(stored, live, keys, list(wanted.values()), quarantine.rows(work))
    values = {LogChanges.PLACE: "-1L", changes.lineage[-1]: "0L"}
    values |= {name: convert(field.old, field.type, given[name].dataType) for name, field in wanted.items()}
    values |= {first: values[name] for first, name in zip(changes.lineage, changes.key, strict=False)}
    # An expression needs the true value of a column that the table drops.
    dropped = (name for name in changes.unchanged if table.declared(names[name] or "").drop)
    values |= {changes.unchanged_flag(name): "true" for name in dropped if table.may_read(names[name] or "")}
    return live.selectExpr(*(f"{values.get(f.name) or null(f.dataType)} as v{n}" for n, f in enumerate(schema)))


def _with_quarantined(
    stored: StoredRows, live: DataFrame, keys: DataFrame, fields: list[Field], quarantined: DataFrame
) -> DataFrame:
    """Gives these fields of the live rows, and of the rows that went to quarantine since those were written.

    Any of them may be the key's latest, since a change back to the live row leaves no trace. So a key is left out
    unless all agree.
    """
    key, instants, columns = keys.columns, stored.layout.instants, by_name(quarantined.schema.fields)
    fields = list(dict.fromkeys(fields))
    types = {field: columns[field.name].dataType for field in fields if field.name in columns}
    # After a clash of types the quarantine has only text.
    exact = [f for f in types if f.old in key or (types[f] == T.StringType()) == (f.type == T.StringType())]
    values = (f"{convert(quote(f.name), types[f], f.type) if f in exact else null(f.type)} as {f.old}" for f in fields)
    since = among(quarantined.selectExpr(*values, "_execution_id as quarantined_by"), keys, key, instants)
    written = live.selectExpr(*(f"{slot} as live_{slot}" for slot in key), "_execution_id")
    is_superseded = f"{same(key, written.columns[:-1])} and _execution_id > quarantined_by"
    since, live = join(since, written, is_superseded, "left_anti").select(*old(fields)), live.select(*old(fields))
    # A row that `delete_when` marks may have brought yet another value.
    if exact != fields or stored.target.table.merge.delete_when:
        return among(live, since, key, instants, "left_anti")
    rows = stored.work.materialize(live.union(since).selectExpr("*", f"{row_hash(old_values(fields))} as content"))
    disputed = repeated(rows.select(*key, "content").distinct(), key)
    return among(rows, disputed, key, instants, "left_anti")
