"""A table's declaration as typed objects. The JSON Schema and the reference page are generated from these."""

from collections.abc import Iterable, Mapping
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Literal, TypeVar

from pydantic import Field

from pipetree_assets.config import values
from pipetree_assets.config.by_name import spellings
from pipetree_assets.config.checks import Check, Freshness
from pipetree_assets.config.column_names import safe_name
from pipetree_assets.config.options import Section
from pipetree_assets.config.problems import Place
from pipetree_assets.config.values import Columns, Expression, Name, Owner, Tag, Text, Unique

AUDIT_COLUMNS = (
    *("_inserted_at", "_updated_at", "_is_deleted", "_execution_id", "_source_system"),
    *("_valid_from", "_valid_to", "_is_current"),
)

_Value = TypeVar("_Value")


class Strategy(StrEnum):
    SCD1 = "scd1"
    SCD2 = "scd2"
    REPLACE = "replace"
    APPEND = "append"
    VIEW = "view"

    @property
    def is_idempotent(self) -> bool:
        """Says whether the same batch again leaves the table as it is."""
        return self is not Strategy.APPEND

    @property
    def keeps_versions(self) -> bool:
        return self is Strategy.SCD2


class SchemaPolicy(StrEnum):
    EVOLVE = "evolve"
    FAIL = "fail"
    IGNORE = "ignore"


ColumnNames = Literal["keep", "safe"]


class Incremental(Section):
    column: Text = Field(description="A column whose value rises whenever a row changes")
    overlap: values.Overlap | None = Field(
        default=None, description="How late a row can be, as a duration (`10m`) or a number; worked out if left out"
    )
    deletes: Literal["compare_keys"] | None = Field(
        default=None, description="`compare_keys` reads all of the source's keys, and deletes those that have gone"
    )


class Source(Section):
    system: Text = Field(description="A name under `systems`")
    object: Text = Field(description="The table, query, path or sheet to read. For files, what `{object}` stands for")
    incremental: Incremental | None = Field(
        default=None, description="Read only changed rows, from a server or a custom reader. Not for `replace`"
    )
    capture: Literal["log"] | None = Field(
        default=None, description="`log` reads every committed change from PostgreSQL's log. Not for `replace`"
    )


class Merge(Section):
    sequence_by: Columns = Field(default=[], description="Columns that order the versions of a key")
    delete_when: Expression | None = Field(default=None, description="A Spark SQL condition that marks a delete row")
    delete_mode: Literal["soft", "hard", "ignore"] = Field(
        default="soft", description="Flag a deleted key, remove its row (scd1 only), or keep it"
    )
    ignore_columns: Columns = Field(default=[], description="Columns whose changes make no new version; no key column")
    snapshot: bool = Field(default=False, description="The batch is the whole source, so a missing key is deleted")
    snapshot_max_missing_ratio: float = Field(
        default=0.5, ge=0, le=1, description="The share of active keys, 0 to 1, that a snapshot may lack"
    )
    snapshot_allow_empty: bool = Field(default=False, description="Accept a snapshot with no rows")
    history: Literal["arrival", "sequence", "dated", "log"] = Field(
        default="arrival",
        description="The same table in any order: `sequence` for feeds with `sequence_by`, `dated` for daily "
        "snapshots. `log` comes with `source.capture`",
    )
    skip_days: list[values.Day] = Field(
        default=[], description="With `history: dated`: days whose extracts are left out, or withdrawn if loaded"
    )
    valid_from: Expression | None = Field(
        default=None, description="For scd2 with `history: sequence`: a Spark SQL expression for an event's time"
    )
    first_version: Literal["first_seen", "beginning_of_time"] = Field(
        default="first_seen", description="For scd2: when a key's very first version starts"
    )
    on_duplicate: Literal["fail", "pick"] = Field(
        default="fail",
        description="For a batch's rows of one key and sequence that differ: fail the table, or keep one",
    )
    on_tie: Literal["fail", "latest", "highest"] | None = Field(
        default=None,
        description="With `history: sequence`, for an event that comes again with other values. "
        "If left out, `fail` for a source and `latest` for logic",
    )
    on_null_sequence: Literal["fail", "lowest"] = Field(
        default="fail",
        description="For a row whose sequence is NULL where its key has one: fail the table, or take it for the oldest",
    )

    @property
    def starts_at_beginning(self) -> bool:
        return self.first_version == "beginning_of_time"

    @property
    def is_dated(self) -> bool:
        return self.history == "dated"


class DeclaredColumn(Section):
    renamed_from: Text | None = Field(default=None, description="Its former name. The column keeps its past")
    type: values.TypeName | None = Field(
        default=None, description="A simple Spark type, such as `string` or `decimal(18,2)`. No run changes it"
    )
    description: str | None = Field(default=None, description="The column's comment in Delta, also shown in Dagster")
    pii: bool = Field(default=False, description="Keep its values out of messages, the run log and file statistics")
    drop: bool = Field(default=False, description="Leave it out of batches. `pipetree migrate` removes what is stored")

    @property
    def is_cleared(self) -> bool:
        """`pii: false` in so many words, which ends a mark that the column would inherit."""
        return "pii" in self.model_fields_set and not self.pii


_NOTHING_DECLARED = DeclaredColumn.model_construct()


class Declaration(Section):
    """A table as the file declares it."""

    table_schema: Name | None = Field(
        default=None, description="The first part of the full name; the layer if left out"
    )
    renamed_from: values.FullName | None = Field(
        default=None, description="Its former full name. The next run carries that table over"
    )
    source: Source | None = Field(default=None, description="What to read. A table has either `source` or `logic`")
    # Absolute, once loaded.
    logic: Path | None = Field(default=None, description="A `.sql` or `.py` file that computes the batch")
    engine: Literal["embedded", "spark"] | None = Field(
        default=None, description="What computes the `logic` in an embedded run; chosen by what it uses if left out"
    )
    strategy: Strategy = Field(description="How the batch is merged into the table; a `view` is not stored")
    business_key: Columns = Field(default=[], description="The key. Required for scd1, scd2 and `unknown_member`")
    merge: Merge = Field(default_factory=Merge, description="Options of scd1 and scd2")
    depends_on: values.DependsOn = Field(
        default=[], description="The tables to build first, by full or bare name, or `auto` to find them in the logic"
    )
    unknown_member: bool = Field(default=False, description="Keep one extra row for facts without a match")
    surrogate_key: Text | None = Field(default=None, description="The name of a generated key column; scd1 and scd2")
    schema_policy: SchemaPolicy | None = Field(
        default=None, description="What to do when columns change; from `defaults` if left out"
    )
    columns: dict[Text, DeclaredColumn] = Field(
        default={}, description="What is declared about single columns, by name"
    )
    column_names: ColumnNames | None = Field(
        default=None, description="`safe` puts `_` for characters that Delta forbids; from `defaults` if left out"
    )
    tags: Annotated[list[Tag], Unique] = Field(
        default=[], description="For selection, jobs and schedules: up to 40 lower-case letters, digits, `_` and `-`"
    )
    description: str | None = Field(default=None, description="The table's comment in Delta, also shown in Dagster")
    owners: list[Owner] = Field(default=[], description="E-mail addresses or `team:NAME`, shown in Dagster")
    partition_by: Text | None = Field(default=None, description="A date column by which `replace` builds day by day")
    partition_expr: Expression | None = Field(
        default=None, description="A Spark SQL expression that computes the `partition_by` column"
    )
    # It changes no day that is built, so it is no part of the table's version.
    files_replace_days: bool = Field(
        default=False, exclude=True, description="A landing file for a day that has rows takes their place"
    )
    lookback_days: int = Field(
        default=0, ge=0, le=36500, description="How many earlier days of its partitioned parents the logic sees"
    )
    # Full names, once loaded.
    ignore_changes: list[Text] = Field(default=[], description="Parents whose changes rebuild no old days")
    refresh: Literal["auto", "full"] = Field(
        default="auto", description="`full` computes the `logic` whole each time, though a part would do"
    )
    # Full names, once loaded.
    incremental: Annotated[list[Text], Unique] = Field(
        default=[], description="Parents of which the `logic` sees only the rows that changed since its last commit"
    )
    # Full names, once loaded.
    all_rows: Annotated[list[Text], Unique] = Field(
        default=[], description="Parents whose closed and deleted rows the `logic` is meant to take, unfiltered"
    )
    cluster_by: Columns = Field(default=[], description="The columns by which rows are ordered into files")
    deletion_vectors: bool | None = Field(
        default=None, description="Mark changed rows instead of rewriting their files; from `defaults` if left out"
    )
    checks: list[Check] = Field(default=[], description="Tests that the batch or the table must pass before the commit")
    freshness: Freshness | None = Field(default=None, description="How old the table's newest data may be")
    # It changes no row, so it is no part of the table's version.
    publish_to: Annotated[list[Text], Unique] = Field(
        default=[], exclude=True, description="The `sql` systems that get a copy: PostgreSQL, or a DuckDB file"
    )


class Table(Declaration):
    """A table with its defaults filled in. `merge` is all defaults unless the strategy is scd1 or scd2."""

    layer: str
    name: str
    table_schema: str
    schema_policy: SchemaPolicy = SchemaPolicy.EVOLVE
    column_names: ColumnNames = "keep"
    # Where the table is declared.
    place: Place = Place("", 0)
    # Those that judge the table as it would be. `checks` keeps those that judge the batch.
    table_checks: list[Check] = []
    # From the graph: the columns that logic makes of `pii` columns, in lower case, and whether any other may be one.
    derived_pii: frozenset[str] = Field(default=frozenset(), exclude=True)
    has_untraced_pii: bool = Field(default=False, exclude=True)

    @property
    def fqn(self) -> str:
        return f"{self.table_schema}.{self.name}"

    @property
    def is_view(self) -> bool:
        return self.strategy is Strategy.VIEW

    @property
    def is_checked_view(self) -> bool:
        """Says whether it is a view that a run must judge, and that therefore has a step."""
        return self.is_view and bool(self.table_checks or any(column.type for column in self.columns.values()))

    @property
    def listed_parents(self) -> list[str]:
        return [] if self.depends_on == "auto" else self.depends_on

    @property
    def keeps_history(self) -> bool:
        """Says whether it may hold rows that its source or logic would no longer give."""
        return self.strategy is not Strategy.REPLACE or self.partition_by is not None

    @property
    def on_tie(self) -> str:
        """Logic that gives an event other values has been edited, or its parent has been corrected."""
        return self.merge.on_tie or ("latest" if self.logic else "fail")

    @property
    def compares_keys(self) -> bool:
        return bool(self.source and self.source.incremental and self.source.incremental.deletes)

    @property
    def captures_log(self) -> bool:
        return bool(self.source and self.source.capture)

    @property
    def is_guarded(self) -> bool:
        """Says whether a key that the source lacks is deleted, which the snapshot guard watches over."""
        return self.merge.snapshot or self.compares_keys or self.captures_log

    @property
    def flags_deletes(self) -> bool:
        return self.merge.delete_mode == "soft" and bool(self.is_guarded or self.merge.delete_when)

    def name_for(self, given: str) -> str:
        """Returns the table's name for a column of its source."""
        name = safe_name(given) if self.column_names == "safe" else given
        return self.new_names.get(given.lower()) or self.todays_name(name)

    def todays_name(self, name: str) -> str:
        """While `renamed_from` stays, the source may send a column under either name."""
        return self.new_names.get(name.lower(), name)

    def by_either_name(self, values: Mapping[str, _Value]) -> dict[str, _Value]:
        """Lists each column's value under all names that the source may use for it, in lower case."""
        found = {name.lower(): value for name, value in values.items()}
        for former, name in self.new_names.items():
            if known := [found[key] for key in (former, name.lower()) if key in found]:
                found[former] = found[name.lower()] = known[0]
        return found

    @property
    def new_names(self) -> dict[str, str]:
        """Returns each renamed column's name, by its former name in lower case."""
        return {column.renamed_from.lower(): name for name, column in self.columns.items() if column.renamed_from}

    def declared(self, column: str) -> DeclaredColumn:
        """Returns what `columns` says about the column that has or had this name, in any letter case."""
        for name, found in self.columns.items():
            if column.lower() in (name.lower(), (found.renamed_from or "").lower()):
                return found
        return _NOTHING_DECLARED

    @property
    def pii_columns(self) -> set[str]:
        """The names are in lower case, and include former names and the spellings of `column_names: safe`."""
        marked = [(name, column.renamed_from) for name, column in self.columns.items() if column.pii]
        marked += [(name, None) for name in self.derived_pii]
        return {form.lower() for names in marked for name in names if name for form in (name, safe_name(name))}

    def is_pii(self, column: str | None) -> bool:
        """Takes the table's name for the column or the source's. Given None, it says whether any column is `pii`."""
        if column is None:
            return self.has_untraced_pii or bool(self.pii_columns)
        is_ours = column in AUDIT_COLUMNS or column == self.surrogate_key
        may_be = self.has_untraced_pii and not (is_ours or self.declared(column).is_cleared)
        return may_be or safe_name(column).lower() in self.pii_columns

    def listing(self, columns: Iterable[str]) -> str:
        """Lists the columns for a message, unless the names may be personal values from a file without a header."""
        return "" if self.pii_columns else f" It has: {', '.join(columns)}."

    @property
    def expressions(self) -> list[str]:
        """Returns every Spark SQL expression in the declaration."""
        written = [self.merge.delete_when, self.merge.valid_from, self.partition_expr]
        return [text for text in [*written, *(check.expect for check in self.checks)] if text]

    def may_read(self, column: str) -> bool:
        """Says whether an expression may need this column, even if the table drops it."""
        return any(column.lower() in text.lower() for text in self.expressions)

    @property
    def references(self) -> set[str]:
        """Returns the tables in which its checks look."""
        return {check.references.table for check in self.checks if check.references}

    def with_checks(self, checks: list[Check]) -> "Table":
        """Sorts the declared checks into `checks` and `table_checks`. A view has no batch."""
        if self.is_view:
            return self.model_copy(update={"checks": [], "table_checks": checks})
        of_batch, of_table = [], []
        for check in checks:
            is_open = check.unique and not check.scope and check.on_fail != "drop" and self.keeps_history
            if is_open and self.partition_by:
                # Taking it out of `checks` would change the table's version, and so restate every day.
                of_batch.append(check)
                spans_days = self.partition_by not in spellings(check.unique or [])
                of_table += [check] * spans_days
            else:
                (of_table if is_open or check.judges_table else of_batch).append(check)
        return self.model_copy(update={"checks": of_batch, "table_checks": of_table})

    def without_warnings(self) -> "Table":
        """Returns the table without its `warn` checks, which can't change its rows."""
        return self.model_copy(update={"checks": [check for check in self.checks if check.on_fail != "warn"]})
