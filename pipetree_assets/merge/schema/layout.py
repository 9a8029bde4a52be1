"""The table's columns after this write, and the role of each."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from pyspark.sql import types as T

from pipetree_assets.caching import cached_property
from pipetree_assets.config.by_name import by_name, spellings
from pipetree_assets.config.model import Table
from pipetree_assets.merge.batch.intake import Column
from pipetree_assets.merge.sql.work_columns import AUDIT, HISTORY, SURROGATE
from pipetree_assets.merge.target import Target
from pipetree_assets.results import Findings
from pipetree_assets.table.schema.row_hash import Value
from pipetree_assets.table.writing.constraints import INVARIANT

# What other programs may have put on a column.
_KEPT_METADATA = ("comment", INVARIANT)


@dataclass(frozen=True, eq=False)
class Field:
    """A column of the user's. `new` and `old` name the work frames' columns with the batch's and the stored value."""

    place: int
    name: str
    type: T.DataType
    # None for a column that this write adds.
    stored_type: T.DataType | None
    # None for a column that the batch lacks.
    column: Column | None

    @property
    def new(self) -> str:
        return f"b{self.place}"

    @property
    def old(self) -> str:
        return f"t{self.place}"


@dataclass(frozen=True)
class Layout:
    table: Table
    fields: list[Field]
    surrogate_key: str | None
    # The type of `_valid_from` and `_valid_to`; None for a table without versions.
    validity: T.DataType | None
    # Stored files hold another type or name than the table will, so all must be rewritten.
    retypes_files: bool
    stored_schema: T.StructType
    # For each column that `column_names: safe` has renamed: the name that it came with.
    source_names: Mapping[str, str]
    findings: Findings

    @cached_property
    def audit(self) -> dict[str, T.DataType]:
        validity = {"_valid_from": self.validity, "_valid_to": self.validity} if self.validity else {}
        return AUDIT | (HISTORY | validity if validity else {})

    @cached_property
    def schema(self) -> T.StructType:
        surrogate = {self.surrogate_key: T.LongType()} if self.surrogate_key else {}
        types = surrogate | {field.name: field.type for field in self.fields} | self.audit
        kept = {
            f.name: {key: f.metadata[key] for key in _KEPT_METADATA if key in f.metadata} for f in self.stored_schema
        }
        return T.StructType([T.StructField(name, kind, metadata=kept.get(name)) for name, kind in types.items()])

    @cached_property
    def slots(self) -> dict[str, T.DataType]:
        """A stored row has these slots, in the order of `schema`."""
        surrogate: dict[str, T.DataType] = {SURROGATE: T.LongType()} if self.surrogate_key else {}
        return surrogate | {field.old: field.type for field in self.fields} | self.audit

    @cached_property
    def written(self) -> list[Field]:
        """These are the columns that the batch has."""
        return [field for field in self.fields if field.column]

    @cached_property
    def keys(self) -> list[Field]:
        return self.named(self.table.business_key)

    @cached_property
    def instants(self) -> set[str]:
        """These slots hold timestamps with a zone."""
        return {slot for f in self.fields if f.type == T.TimestampType() for slot in (f.new, f.old)}

    @cached_property
    def sequence(self) -> list[Field]:
        return self.named(self.table.merge.sequence_by)

    @cached_property
    def event_identity(self) -> list[Field]:
        """The key and the sequence identify an event."""
        return self.keys + [field for field in self.sequence if field not in self.keys]

    @cached_property
    def ignored(self) -> list[Field]:
        """A change in these columns makes no version. The run that adds a column fills it in like one of these."""
        listed = self.named(self.table.merge.ignore_columns)
        return [f for f in self.written if f not in self.keys and (f in listed or f.stored_type is None)]

    @cached_property
    def tracked(self) -> list[Field]:
        return [field for field in self.written if field not in self.keys + self.ignored]

    @cached_property
    def partition_by(self) -> str | None:
        return next((field.name for field in self.named([self.table.partition_by or ""])), None)

    @property
    def has_no_sequence(self) -> str:
        """This is SQL about a batch row. Without `sequence_by` it is false."""
        return f"{self.sequence[0].new} is null" if self.sequence else "false"

    def named(self, names: Iterable[str]) -> list[Field]:
        fields = by_name(self.fields)
        return [fields[name] for name in names if name in fields]


def stored_layout(target: Target) -> Layout:
    """Gives the columns as they are stored, under today's names, for a write that has no batch."""
    schema, key = target.schema, target.state.identity["surrogate_key"]
    surrogate = spellings(schema.names).get(key or "")
    own = [column for column in schema if column.name not in {*AUDIT, *HISTORY, surrogate}]
    fields = [Field(place, column.name, column.dataType, column.dataType, None) for place, column in enumerate(own)]
    validity = schema["_valid_from"].dataType if "_valid_from" in schema.names else None
    return Layout(target.table, fields, surrogate, validity, target.is_renaming, schema, {}, Findings())


def new(fields: list[Field]) -> list[str]:
    return [field.new for field in fields]


def old(fields: list[Field]) -> list[str]:
    return [field.old for field in fields]


def new_values(fields: list[Field]) -> list[Value]:
    """The values are in name order, so that hashes and ties don't depend on the order of the columns."""
    return [(field.new, field.type) for field in sorted(fields, key=lambda field: field.name.lower())]


def old_values(fields: list[Field]) -> list[Value]:
    return [(field.old, field.type) for field in sorted(fields, key=lambda field: field.name.lower())]
