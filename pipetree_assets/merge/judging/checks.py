"""The user's data checks, and the rows that they send to quarantine."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from pipetree_assets.config.by_name import by_name, spellings
from pipetree_assets.config.checks import Check, Reference
from pipetree_assets.config.model import Table
from pipetree_assets.engine.sql_text import all_of, any_of, quote, text
from pipetree_assets.errors import BatchError, CheckError, did_you_mean
from pipetree_assets.merge.batch.days import days_in
from pipetree_assets.merge.batch.intake import Batch, Column
from pipetree_assets.merge.judging.examples import examples
from pipetree_assets.merge.judging.rejected import Rejected, all_rejected
from pipetree_assets.merge.preparing.prepare import Prepared
from pipetree_assets.merge.sql.compare import comparable, same
from pipetree_assets.merge.sql.frames import join, totals
from pipetree_assets.merge.sql.work_columns import (
    COMMIT,
    EXTRACT_DATE,
    EXTRACT_DAY,
    IS_DATA,
    KIND,
    QUARANTINED,
    meets_check,
)
from pipetree_assets.results import Findings, Verdict
from pipetree_assets.table.schema.conversion import NESTED, TIMES
from pipetree_assets.table.workspace import Workspace

_SHOWN_ROWS, _SHOWN_COLUMNS = 3, 8
_Prepared = TypeVar("_Prepared", bound=Prepared)


@dataclass(frozen=True)
class Referenced:
    """A table that a `references` check looks in, with its closed and deleted rows."""

    rows: DataFrame
    # Its name is in lower case.
    surrogate_key: str | None

    def known(self, reference: Reference) -> DataFrame:
        """Gives the rows that count. A surrogate key names one version, and an old fact may point to an old one."""
        if self.surrogate_key in spellings(reference.columns.values()):
            return self.rows
        return self.rows.where("_is_current" if "_is_current" in self.rows.columns else "not _is_deleted")


def run_checks(
    work: Workspace, table: Table, batch: Batch, prepared: _Prepared, referenced: Mapping[str, Referenced]
) -> _Prepared:
    """The result has only the checks' findings. `referenced` has each table that a check refers to, by full name."""
    if not table.checks or (batch.days and not batch.days.build):
        return replace(prepared, findings=Findings())
    checks = {f"failed{place}": check for place, check in enumerate(table.checks)}
    frame = prepared.frame
    for place, (flag, check) in enumerate(checks.items()):
        try:
            frame, fails = _failing(work, batch, frame, check, place, referenced)
        except BatchError as error:
            raise BatchError(f"check {check.name}: {error}") from None
        frame = frame.selectExpr("*", f"{IS_DATA} and {fails} as {flag}").drop("found")
    dropping = {flag: check for flag, check in checks.items() if check.on_fail == "drop"}
    is_dropped = any_of(list(dropping))
    (counts,) = frame.selectExpr(*(f"count_if({f}) as {f}" for f in checks), f"count_if({is_dropped})").collect()
    verdicts = [
        _judge(table, batch, prepared, frame.where(flag), check, counts[flag] or 0) for flag, check in checks.items()
    ]
    findings = findings_of(verdicts, "warn or drop")
    if not (dropped := counts[-1]):
        return replace(prepared, findings=findings)
    frame = work.materialize(frame)
    kinds = f"if({is_dropped}, {QUARANTINED}, {KIND}) as {KIND}"
    kept = frame.selectExpr(*(kinds if slot == KIND else slot for slot in prepared.frame.columns))
    names = ", ".join(f"if({flag}, {text(check.name)}, {text(None)})" for flag, check in dropping.items())
    rejected = all_rejected(
        [prepared.rejected, Rejected.of(batch, frame.where(is_dropped), f"concat_ws(',', {names})")]
    )
    return replace(prepared, frame=kept, data_rows=prepared.data_rows - dropped, rejected=rejected, findings=findings)


def findings_of(verdicts: list[Verdict], milder: str) -> Findings:
    """Raises `CheckError` if one that blocks has failed. `milder` names the other values of `on_fail`."""
    failed = [verdict for verdict in verdicts if not verdict.passed]
    findings = Findings(tuple(f"check {v.name}: {v.message}" for v in failed if not v.blocks), tuple(verdicts))
    if found := " ".join(f"Check {v.name} failed: {v.message}." for v in failed if v.blocks):
        raise findings.attach(CheckError(f"{found} Correct the data, or set on_fail to {milder}."))
    return findings


def _failing(
    work: Workspace, batch: Batch, frame: DataFrame, check: Check, place: int, referenced: Mapping[str, Referenced]
) -> tuple[DataFrame, str]:
    """Gives the frame, with the column `found` if that is needed, and SQL that is true for a row that fails."""
    if check.unique:
        # Each dated extract is judged by itself, and so is each commit of a log.
        apart = [slot for slot in (EXTRACT_DAY, COMMIT) if slot in batch.computed]
        values = [_comparable(batch.column(name)) for name in check.unique] + apart
        slots = [f"found_{number}" for number in range(len(values))]
        used = frame.where(IS_DATA).selectExpr(*map("{} as {}".format, values, slots))
        repeats = work.materialize(totals(used, slots, "count(*) as found").where("found > 1"))
        return join(frame, repeats, same(values, slots), "left").drop(*slots), "found is not null"
    if check.references:
        columns = [batch.column(name) for name in check.references.columns]
        values = list(map(_comparable, columns))
        slots = [f"found_{number}" for number in range(len(values))]
        known = _referenced_values(batch, check.references, referenced[check.references.table])
        known = known.toDF(*slots).distinct().selectExpr("*", "1 as found")
        frame = join(frame, known, all_of(list(map("{} = {}".format, values, slots))), "left").drop(*slots)
        return frame, all_of(["found is null", *(f"{column.slot} is not null" for column in columns)])
    return frame, f"not {meets_check(place)}" if check.expect else "false"


def _referenced_values(batch: Batch, reference: Reference, table: Referenced) -> DataFrame:
    rows = table.known(reference)
    fields = by_name(rows.schema.fields)
    values = []
    for ours, theirs in reference.columns.items():
        if (field := fields.get(theirs)) is None:
            raise BatchError(f"{reference.table} has no column `{theirs}`.{did_you_mean(theirs, rows.columns)}")
        column, value = batch.column(ours), comparable(quote(field.name), field.dataType)
        if not isinstance(column.type, T.NullType):
            require_matchable(T.StructField(column.name, column.type), reference.table, field)
        # Text against a number is compared as text: a cast the other way fails, or matches `007` with 7.
        if isinstance(column.type, T.StringType | T.NullType):
            value = f"cast({value} as string)"
        elif isinstance(field.dataType, T.StringType):
            typed = f"try_cast({value} as {column.type.simpleString()})"
            value = f"if(cast({typed} as string) = {value}, {typed}, null)"
        values.append(value)
    return rows.selectExpr(*(f"{value} as v{number}" for number, value in enumerate(values)))


def _comparable(column: Column) -> str:
    return comparable(column.slot, column.type)


def require_matchable(ours: T.StructField, table: str, theirs: T.StructField) -> None:
    types = (ours.dataType, theirs.dataType)
    if any(isinstance(side, (*NESTED, T.BinaryType)) for side in types):
        can_match = types[0].simpleString() == types[1].simpleString()
    else:
        kinds = (T.NumericType, TIMES, T.BooleanType)
        can_match = T.StringType() in types or any(all(isinstance(side, kind) for side in types) for kind in kinds)
    if not can_match:
        raise BatchError(
            f"`{ours.name}` is {types[0].simpleString()}, which can't match `{theirs.name}` of {table}, "
            f"a {types[1].simpleString()}. Cast one of them."
        )


def _judge(table: Table, batch: Batch, prepared: Prepared, failing: DataFrame, check: Check, count: int) -> Verdict:
    blocks = check.on_fail == "fail"
    if check.min_rows is not None:
        fewest, where = prepared.rows_for_min_rows()
        message = f"{fewest} row(s){where}, and at least {check.min_rows} are needed"
        return Verdict(check.name, fewest >= check.min_rows, message, blocks)
    if not count:
        return Verdict(check.name, True, f"all {prepared.data_rows} row(s) pass", blocks)
    involved = " ".join(
        [check.expect or "", *(check.unique or []), *(check.references.columns if check.references else [])]
    )
    scalars = [column for column in batch.columns if not isinstance(column.type, (*NESTED, T.BinaryType))]
    chosen = sorted(scalars, key=lambda column: column.name.lower() not in involved.lower())[:_SHOWN_COLUMNS]
    shown = [column for column in scalars if column in chosen]
    such_as = examples(table, failing, {column.name: column.slot for column in shown}, _SHOWN_ROWS)
    outcome = "quarantined" if check.on_fail == "drop" else "fail"
    if EXTRACT_DAY in batch.computed:
        outcome += f", first in the extract of {failing.selectExpr(f'min({EXTRACT_DATE})').collect()[0][0]}"
    day_column, failed = table.partition_by, replace(batch, frame=failing)
    days = days_in(failed, day_column, with_content=False, is_pii=True) if day_column else {}
    return Verdict(check.name, False, f"{count} row(s) {outcome}, such as {such_as}", blocks, tuple(map(str, days)))
