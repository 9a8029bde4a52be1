"""Takes a source's or logic's rows in: checks their columns and materializes them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from pyspark.errors import PySparkException
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from pipetree_assets.config.by_name import ByName, by_name
from pipetree_assets.config.model import Table
from pipetree_assets.engine.base import Engine, Note
from pipetree_assets.engine.sql_text import null, quote, type_name
from pipetree_assets.errors import BatchError, SchemaError, did_you_mean
from pipetree_assets.merge.batch.absent_columns import judge_absent_columns
from pipetree_assets.merge.batch.declared_columns import declared_type, join_renamed_columns
from pipetree_assets.merge.batch.erased_keys import without_erased_keys
from pipetree_assets.merge.batch.naming import table_names
from pipetree_assets.merge.batch.slices import Slices
from pipetree_assets.merge.schema.types import storable
from pipetree_assets.merge.sql.frames import lost_value
from pipetree_assets.merge.sql.work_columns import (
    COMPUTED_DAY,
    EVENT_TIME,
    EXTRACT_DAY,
    MARKS_DELETE,
    meets_check,
)
from pipetree_assets.merge.target import Target
from pipetree_assets.partitions.choice import DayChoice
from pipetree_assets.partitions.days import DAY_COLUMN
from pipetree_assets.results import Findings, Report
from pipetree_assets.table.erasing.hashes import Keys, Mask
from pipetree_assets.table.schema.conversion import NESTED, convert
from pipetree_assets.table.workspace import Workspace

_BAD_VALUE = re.compile("cast|divi[ds]|overflow|pars(e|ing)", re.IGNORECASE)


@dataclass(frozen=True)
class Column:
    """The work is done under slot names, which no user's name can clash with in spelling or letter case."""

    name: str
    slot: str
    # Void where the values are untyped NULLs; the frame has text there.
    type: T.DataType


@dataclass(frozen=True)
class Clears:
    """With `capture: log`, the commits in a batch that start by emptying the table. `LogChanges` explains them."""

    first: int | None = None
    copy: int | None = None
    is_only_copy: bool = False


@dataclass(frozen=True)
class Batch:
    frame: DataFrame
    columns: list[Column]
    # The user's expressions, evaluated on the columns as they came, by slot.
    computed: dict[str, Column]
    # For a partitioned table: the days that the batch stands for, even where it has no row for one.
    days: DayChoice | None = None
    # The slices that the batch stands for. With None it stands for the whole table.
    slices: Slices | None = None
    # For each column that `column_names: safe` has renamed: the name that it came with.
    source_names: Mapping[str, str] = field(default_factory=dict)
    # How many rows were left out because `pipetree erase` has erased their keys.
    erased_rows: int = 0
    # See `Sifted.reached`.
    reached_keys: Sequence[tuple[Keys, Mask]] = ()
    findings: Findings = Findings()
    clears: Clears = Clears()

    @property
    def notes_on_erased_rows(self) -> tuple[str, ...]:
        return (f"{self.erased_rows} row(s) of erased keys left out",) if self.erased_rows else ()

    def column(self, name: str) -> Column:
        if found := by_name(self.columns).get(name):
            return found
        raise BatchError(f"The batch has no column `{name}`.{did_you_mean(name, [c.name for c in self.columns])}")


def take_batch(
    work: Workspace,
    target: Target,
    frame: DataFrame,
    schema: T.StructType,
    *,
    is_pinned: bool,
    whole_keys: Sequence[str] = (),
) -> Batch:
    """`schema` is the frame's, except that it may say void where the frame has NULLs of some type.

    A frame `is_pinned` if it gives the same rows each time it is used. Any other is staged. The row of an erased
    key takes along those that share its `whole_keys`.
    """
    table, report = target.table, Report()
    stored_types = ByName((field.name, field.dataType) for field in target.schema)
    if is_pinned:
        frame, schema = join_renamed_columns(table, frame, schema)
    names = table_names(target, schema.fields, report.note)
    derived = table.partition_by.lower() if table.partition_by and table.partition_expr else None
    pairs = zip(names, schema.names, strict=True)
    renamed = {name: given for name, given in pairs if name and name != given and table.todays_name(given) == given}
    fields = [(f"c{place}", T.StructField(name, schema[place].dataType)) for place, name in enumerate(names) if name]
    if not fields:
        raise BatchError("The batch has no columns of its own. Check the source's path, or what the logic selects.")
    # With `incremental` it marks the rows that a parent has lost.
    flags = [f"c{place} as _is_deleted" for place, name in enumerate(schema.names) if name.lower() == "_is_deleted"]
    slots = [f"c{place}" for place in range(len(schema.fields))]
    placed = frame.toDF(*slots)
    typed = {given.name: _typed(slot, given, stored_types.get(given.name)) for slot, given in fields}
    named = placed.selectExpr(*(flags if table.incremental else []), *(f"{v} as {quote(n)}" for n, v in typed.items()))
    sifted = without_erased_keys(work, target, named, is_pinned=is_pinned, whole_keys=whole_keys)
    if sifted.masked_columns:
        report.note(f"the rows of erased keys are masked in {', '.join(sorted(sifted.masked_columns))}")
    columns = [Column(f.name, slot, storable(f.name, f.dataType, T.NullType())) for slot, f in fields]
    columns = [column for column in columns if column.name.lower() != derived and not table.declared(column.name).drop]
    removed = "_is_deleted" if flags and table.incremental else None
    computed = _evaluate(work.engine, table, sifted.frame, removed, report.note)
    if table.merge.is_dated and any(column.name == DAY_COLUMN for column in columns):
        columns = [column for column in columns if column.name != DAY_COLUMN]
        computed[EXTRACT_DAY] = (DAY_COLUMN, Column("The extract's day", EXTRACT_DAY, T.LongType()))
    if derived and table.partition_by:
        expression, day = computed.pop(COMPUTED_DAY)
        computed[COMPUTED_DAY] = (expression, Column(table.partition_by, day.slot, day.type))
    # Every later query plans each projection again, so those that nothing needs are left out.
    needs_names = bool(computed) or sifted.frame is not named
    selected = [(sifted.value(c.name) if needs_names else typed[c.name], c) for c in columns] + list(computed.values())
    slotted, values = sifted.frame if needs_names else placed, {c.slot: _physical(value, c) for value, c in selected}
    if needs_names or values != {slot: slot for slot in slots}:
        slotted = slotted.selectExpr(*(f"{value} as {slot}" for slot, value in values.items()))
    if not sifted.is_pinned or any(map(_must_be_materialized, table.expressions)):
        physical = [T.StructField(c.slot, storable(c.name, c.type, T.StringType())) for _, c in selected]
        slotted = work.materialize(slotted, schema=T.StructType(physical))
    if derived:
        columns.append(computed.pop(COMPUTED_DAY)[1])
    batch = Batch(slotted, columns, {slot: column for slot, (_, column) in computed.items()})
    batch = _in_declared_types(table, batch)
    _check_required(table, batch)
    judge_absent_columns(target, [column.name for column in batch.columns], report.note)
    return replace(
        batch,
        source_names=renamed,
        erased_rows=sifted.erased_rows,
        reached_keys=sifted.reached,
        findings=report.findings,
    )


@contextmanager
def blaming_expressions(batch: Batch) -> Iterator[None]:
    """An expression that fails on some row's value does so in a later query, whose error does not name it."""
    try:
        yield
    except PySparkException as error:
        cause = _first_line(error)
        if not _BAD_VALUE.search(cause):
            raise
        for slot, column in batch.computed.items():
            try:
                batch.frame.selectExpr(f"max({slot})").collect()
            except PySparkException as again:
                if _first_line(again) == cause:
                    raise BatchError(f"{column.name} does not work on a row: {cause}") from error
        raise


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]


def _must_be_materialized(expression: str) -> bool:
    """Whether the expression's values must be staged rather than computed anew by each query.

    One that reads the clock would give the checks and the write different values, and the embedded engine fails on a
    filter with a lambda in it.
    """
    from pipetree_assets.graph.sql_code.scan import is_pure_expression

    return "->" in expression or not is_pure_expression(expression)


def _typed(slot: str, field: T.StructField, stored: T.DataType | None) -> str:
    """Gives untyped NULLs a type, so that expressions over them compile."""
    if isinstance(field.dataType, T.NullType):
        return null(stored or T.StringType())
    wanted = storable(field.name, field.dataType, T.StringType())
    is_same = wanted.simpleString() == field.dataType.simpleString()
    return slot if is_same else f"cast({slot} as {type_name(wanted)})"


def _physical(value: str, column: Column) -> str:
    return null(T.StringType()) if isinstance(column.type, T.NullType) else value


def _evaluate(
    engine: Engine, table: Table, named: DataFrame, removed: str | None, note: Note
) -> dict[str, tuple[str, Column]]:
    """`removed` names the column that flags deleted rows, if the batch has one."""
    conditions = {MARKS_DELETE: ("merge.delete_when", table.merge.delete_when or removed)}
    conditions |= {
        meets_check(place): (f"check {check.name}", check.expect) for place, check in enumerate(table.checks)
    }
    values = {
        COMPUTED_DAY: ("partition_expr", table.partition_expr),
        EVENT_TIME: ("merge.valid_from", table.merge.valid_from),
    }
    computed = {}
    for slot, (option, written) in (conditions | values).items():
        if written is None:
            continue
        from pipetree_assets.graph.sql_code.scan import aggregate_in

        if call := aggregate_in(written):
            raise BatchError(
                f"{option} `{written}` is worked out for one row at a time, so it can't use the aggregate {call}. "
                "Compute that in a table's logic, and use the column there."
            )
        try:
            # The line break ends a trailing comment.
            expression = f"({engine.table_expression(named, written, table.engine, note)}\n)"
            found = named.selectExpr(expression).schema.fields[0].dataType
        except Exception as error:
            cause = _first_line(error)
            if name := engine.unknown_column(error):
                cause = f"there is no column `{name}`.{did_you_mean(name, named.columns)}"
            raise BatchError(f"{option} `{written}` does not work on the batch: {cause}") from None
        if slot in conditions and not isinstance(found, T.BooleanType | T.NullType):
            raise BatchError(f"{option} `{written}` gives {found.simpleString()}. Write a condition, true or false.")
        kind = T.BooleanType() if slot in conditions else storable(option, found, T.StringType())
        value = f"cast({expression} as {type_name(kind)})"
        computed[slot] = (f"coalesce({value}, false)" if slot in conditions else value, Column(option, slot, kind))
    return computed


def _in_declared_types(table: Table, batch: Batch) -> Batch:
    wanted = {c.slot: kind for c in batch.columns if (kind := declared_type(table, c.name)) not in (None, c.type)}
    if not wanted:
        return batch
    values = {slot: slot for slot in [*(column.slot for column in batch.columns), *batch.computed]}
    for column in batch.columns:
        if kind := wanted.get(column.slot):
            is_pii = table.is_pii(column.name)
            if lost := lost_value(batch.frame, column.slot, column.type, kind, is_pii=is_pii, is_declared=True):
                raise SchemaError(
                    f"Column `{column.name}` is declared as {kind.simpleString()} and is {column.type.simpleString()} "
                    f"in the batch, and the value {lost} would be lost. Mend the batch, or declare a wider type."
                )
            values[column.slot] = convert(column.slot, column.type, kind)
    frame = batch.frame.selectExpr(*(f"{value} as {slot}" for slot, value in values.items()))
    return replace(batch, frame=frame, columns=[replace(c, type=wanted.get(c.slot) or c.type) for c in batch.columns])


def _check_required(table: Table, batch: Batch) -> None:
    required = {"business_key": table.business_key, "merge.sequence_by": table.merge.sequence_by}
    for option, names in (required | {"partition_by": [table.partition_by] if table.partition_by else []}).items():
        for name in names:
            try:
                column = batch.column(name)
            except BatchError as error:
                raise BatchError(f"{option}: {error}{table.listing(c.name for c in batch.columns)}") from None
            if isinstance(column.type, NESTED):
                raise BatchError(f"{option}: `{name}` is a {column.type.simpleString()}. Use columns of simple types.")
    if table.partition_by and len(batch.columns) == 1:
        raise BatchError(f"The batch has only the partition column `{table.partition_by}`. Add another column.")
