"""Compares the batch's columns with the table's, and settles the table's columns by its policy."""

from collections.abc import Iterator

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from pipetree_assets.config.by_name import by_name, spellings
from pipetree_assets.config.model import SchemaPolicy
from pipetree_assets.engine.sql_text import quote
from pipetree_assets.errors import SchemaError, migrating
from pipetree_assets.merge.batch.intake import Batch, Column
from pipetree_assets.merge.schema.layout import Field, Layout
from pipetree_assets.merge.schema.types import common, is_narrower, storable
from pipetree_assets.merge.sql.frames import has_rows, lost_value
from pipetree_assets.merge.sql.work_columns import AUDIT, EVENT_TIME, HISTORY
from pipetree_assets.merge.target import Target
from pipetree_assets.results import SCHEMA_POLICY, Findings, Verdict
from pipetree_assets.table.schema.conversion import NESTED
from pipetree_assets.table.workspace import Workspace

# These are the arguments for a `Field` after its number: name, type, stored type, and the batch's column.
Settled = tuple[str, T.DataType, T.DataType | None, Column | None]


def apply_schema_policy(work: Workspace, target: Target, batch: Batch, *, falls_back_to_text: bool = False) -> Layout:
    """With `falls_back_to_text`, a column whose types clash becomes text: a quarantine table must take any row."""
    policy = _Policy(work, target, batch, falls_back_to_text)
    try:
        return policy.layout()
    except SchemaError as error:
        refusal = Verdict(SCHEMA_POLICY, False, str(error))
        Findings(verdicts=(refusal,), figures={"schema_changes": policy.drift}).attach(error)
        raise


class _Policy:
    def __init__(self, work: Workspace, target: Target, batch: Batch, falls_back_to_text: bool) -> None:
        self.work, self.target, self.batch, self.falls_back_to_text = work, target, batch, falls_back_to_text
        self.keeps_rows = target.keeps_rows(batch.days)
        self.policy = target.table.schema_policy
        declared = target.table.surrogate_key
        self.surrogate_key = declared and spellings(target.schema.names).get(declared, declared)
        ours = {*AUDIT, *HISTORY, self.surrogate_key}
        self.stored = by_name(field for field in target.schema.fields if field.name not in ours)
        self.incoming = by_name(batch.columns)
        self.unfilled = {*target.state.unfilled, *self._empty_nested_columns()}
        self.drift: list[str] = []

    def layout(self) -> Layout:
        # Where no stored row stays, the table takes the batch's columns as they are.
        takes_batch = not self.target.state.is_built or (self.policy is SchemaPolicy.EVOLVE and not self.keeps_rows)
        if self.target.state.is_built:
            self._find_drift(takes_batch)
        if self.drift and self.policy is SchemaPolicy.FAIL:
            raise SchemaError(
                f"The batch's columns differ from the table's: {'; '.join(self.drift)}. "
                "Correct the batch, or change schema_policy from fail to evolve or ignore."
                + "".join(f" {advice[0].upper()}{advice[1:]}." for advice in self._advice_on_renames())
            )
        if not takes_batch:
            self._require_lasting_pii()
        settled = self._as_in_batch() if takes_batch else self._merged()
        fields = [Field(place, *field) for place, field in enumerate(settled)]
        validity = self._validity(fields) if self.target.table.strategy.keeps_versions else None
        retypes = self.target.is_renaming or any(field.stored_type not in (None, field.type) for field in fields)
        retypes |= self._stored_validity() not in (None, validity)
        findings = Findings(
            (*(f"schema: {change}" for change in self.drift), *self._advice_on_renames()),
            (Verdict(SCHEMA_POLICY, True, "; ".join(self.drift) or "no drift"),),
            {"schema_changes": self.drift},
        )
        return Layout(
            self.target.table,
            fields,
            self.surrogate_key,
            validity,
            retypes,
            self.target.schema,
            self.batch.source_names,
            findings,
        )

    def _empty_nested_columns(self) -> Iterator[str]:
        """Files have no statistics for nested columns, so the rows are asked, and only when the types differ."""
        for key, field in self.stored.items():
            column = self.incoming.get(key)
            is_retyped = column and isinstance(field.dataType, NESTED) and not is_narrower(column.type, field.dataType)
            if is_retyped and not has_rows(self._stored_rows().where(f"{quote(field.name)} is not null")):
                yield field.name

    def _find_drift(self, takes_batch: bool) -> None:
        for key, column in self.incoming.items():
            if key not in self.stored:
                self.drift.append(f"added: {column.name} ({_with_type(column).simpleString()})")
        for key, field in self.stored.items():
            before = field.dataType.simpleString()
            if (found := self.incoming.get(key)) is None:
                if not self.target.table.declared(key).drop:
                    self.drift.append(f"removed: {field.name} ({before})")
            elif field.name not in self.unfilled and not self.target.table.declared(key).type:
                narrows = takes_batch and _with_type(found, field).simpleString().lower() != before.lower()
                if narrows or not is_narrower(found.type, field.dataType):
                    self.drift.append(f"retyped: {field.name} ({before} -> {found.type.simpleString()})")

    def _advice_on_renames(self) -> Iterator[str]:
        """A column that comes while another of its type goes may be the same one. Only the user can know."""
        table = self.target.table
        gone = [
            field for key, field in self.stored.items() if key not in self.incoming and not table.declared(key).drop
        ]
        added = [column for key, column in self.incoming.items() if key not in self.stored]
        for column in added if self.keeps_rows else ():
            fitting = [field for field in gone if is_narrower(column.type, field.dataType)]
            if len(fitting) == 1 and sum(is_narrower(other.type, fitting[0].dataType) for other in added) == 1:
                declaration = f"columns: {{{column.name}: {{renamed_from: {fitting[0].name}}}}}"
                yield f"if `{fitting[0].name}` is now called `{column.name}`, `{declaration}` keeps its past"

    def _require_lasting_pii(self) -> None:
        """An inherited mark ends when the logic no longer gives the column, though the stored values stay."""
        table, stored = self.target.table, self.target.stored
        for name in (field.name for key, field in self.stored.items() if table.logic and key not in self.incoming):
            if stored.was_pii(name) and not (table.is_pii(name) or table.declared(name).is_cleared):
                raise SchemaError(
                    f"The logic no longer gives the column `{name}`, whose stored values would so lose their mark "
                    f"`pii`. Keep it with `columns: {{{name}: {{pii: true}}}}`. Or declare `renamed_from: {name}` for "
                    "its new name, or `drop: true` and run `pipetree migrate`."
                )

    def _as_in_batch(self) -> list[Settled]:
        pairs = [(column, self.stored.get(key)) for key, column in self.incoming.items()]
        return [(c.name, _with_type(c, field), field.dataType if field else None, c) for c, field in pairs]

    def _merged(self) -> list[Settled]:
        settled: list[Settled] = []
        for key, field in self.stored.items():
            column = self.incoming.get(key)
            settled.append(
                (field.name, self._settle(field, column) if column else field.dataType, field.dataType, column)
            )
        for key, column in self.incoming.items():
            if key not in self.stored and self.policy is SchemaPolicy.EVOLVE:
                settled.append((column.name, _with_type(column), None, column))
        known = spellings(name for name, *_ in settled)
        for name in self.target.table.business_key + self.target.table.merge.sequence_by:
            if name not in known:
                raise SchemaError(
                    f"The table has no column `{name}`, and schema_policy ignore adds none. Use evolve for one run."
                )
        return settled

    def _settle(self, stored: T.StructField, column: Column) -> T.DataType:
        """Gives the stored type, or a wider one, that keeps every value."""
        if column.type in (stored.dataType, T.NullType()):
            return stored.dataType
        if self.target.table.declared(stored.name).type:
            # The batch has the declared type, and the survey has seen to it that no kept row has another.
            return column.type
        if stored.name in self.unfilled:
            is_filled = has_rows(self.batch.frame.where(f"{column.slot} is not null"))
            return _with_type(column) if is_filled else stored.dataType
        wider = common(stored.dataType, column.type) if self.policy is SchemaPolicy.EVOLVE else stored.dataType
        lost, is_pii = None, self.target.table.is_pii(stored.name)
        for candidate in [wider] if wider == stored.dataType else [wider, stored.dataType]:
            lost = lost_value(self.batch.frame, column.slot, column.type, candidate, is_pii=is_pii)
            if not lost and self.keeps_rows and candidate != stored.dataType:
                lost = lost_value(self._stored_rows(), quote(stored.name), stored.dataType, candidate, is_pii=is_pii)
            if not lost:
                return candidate
        if self.falls_back_to_text:
            return T.StringType()
        raise SchemaError(
            f"Column `{stored.name}` is {stored.dataType.simpleString()} in the table and "
            f"{column.type.simpleString()} in the batch, and the value {lost} would be lost. "
            + _how_to_retype(self.target, stored.name)
        )

    def _stored_rows(self) -> DataFrame:
        # Remembered events hold values that no row shows.
        scan = self.target.scan
        return scan.rows(self.work).union(scan.reader(self.work).events(self.target.state.event_files))

    def _validity(self, fields: list[Field]) -> T.DataType:
        if self.target.table.merge.is_dated:
            return T.DateType()
        if self.target.table.merge.history == "log":
            return T.TimestampType()
        if not self.target.is_feed:
            return T.LongType()
        if event_time := self.batch.computed.get(EVENT_TIME):
            stored = self._stored_validity()
            return self._settle(T.StructField("_valid_from", stored), event_time) if stored else event_time.type
        return by_name(fields)[self.target.table.merge.sequence_by[0]].type

    def _stored_validity(self) -> T.DataType | None:
        return self.target.schema["_valid_from"].dataType if "_valid_from" in self.target.schema.names else None


def _with_type(column: Column, stored: T.StructField | None = None) -> T.DataType:
    if stored and isinstance(column.type, T.NullType):
        return stored.dataType
    return storable(column.name, column.type, T.StringType())


def _how_to_retype(target: Target, name: str) -> str:
    if name == "_valid_from":
        return f"Cast merge.valid_from to one type that holds every value, and {migrating(target.table.fqn)}."
    return (
        f"Correct or cast the batch's column. Or declare a type that holds both, as in `columns: {{{name}: "
        f"{{type: string}}}}`, and {migrating(target.table.fqn)}."
    )
