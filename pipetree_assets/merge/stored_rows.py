"""The stored rows in scope, as a strategy sees them: under slot names, in the types that the table will have."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from datetime import date

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from pipetree_assets.caching import cached_property
from pipetree_assets.engine.sql_text import null, quote
from pipetree_assets.merge.batch.slices import Slices
from pipetree_assets.merge.schema.layout import Field, Layout, new, old
from pipetree_assets.merge.sql.windows import Window, first_of_each
from pipetree_assets.merge.target import Target
from pipetree_assets.storage import Location
from pipetree_assets.table.scan import Scan
from pipetree_assets.table.schema.conversion import convert
from pipetree_assets.table.schema.log_changes import COMMITTED_AT
from pipetree_assets.table.schema.row_places import FILE, POSITION
from pipetree_assets.table.workspace import Workspace
from pipetree_assets.table.writing.column_patches import is_worth_patching
from pipetree_assets.table.writing.switch import uses_deletion_vectors


@dataclass(frozen=True)
class StoredRows:
    work: Workspace
    target: Target
    layout: Layout
    # `of_keys` looks rows up by these columns, or else by the business key.
    key: Sequence[Field] = ()
    # It is set by `of_keys`.
    narrowed: Scan | None = None
    # What `placed` has copied, so that the writer need not read the files again.
    _picked: dict[bool, list[Location]] = field(default_factory=dict, init=False)

    @cached_property
    def has_outdated_member(self) -> bool:
        """Whether the only row is an unknown member whose key was typed before any real key had come.

        An empty first batch gives the member a text key, NULL. When numbers arrive, its key must be -1, so that row
        is left behind and a new member is made.
        """
        state = self.target.state
        is_retyped = any(key.stored_type != key.type and key.name in state.unfilled for key in self.layout.keys)
        return is_retyped and state.has_unknown_member and self.target.scan.row_count == 1

    @cached_property
    def scan(self) -> Scan:
        return self.narrowed or (self.target.scan.only([]) if self.has_outdated_member else self.target.scan)

    @property
    def is_empty(self) -> bool:
        return self.scan.is_empty

    def count(self, days: Collection[date] | None = None) -> int:
        """Gives 0 if another writer's files don't say."""
        return self.scan.on_days(days).row_count or 0

    def of_keys(self, keys: DataFrame) -> "StoredRows":
        """Gives at least the rows and events of these keys, which are in `new` slots."""
        if self.is_empty or (self.scan.is_small and not self._has_deletion_vectors) or self.layout.retypes_files:
            return self
        if self.narrowed is None:
            self.scan.require_intact(self.target.state.event_files)
        columns = {each.new: T.StructField(each.name, each.type) for each in self.key or self.layout.keys}
        return replace(self, narrowed=self.scan.with_keys(keys, columns))

    def of_slices(self, slices: Slices) -> "StoredRows":
        """Gives at least the rows of these slices."""
        key = self.layout.named(slices.names)
        return replace(self, key=key).of_keys(slices.keys.toDF(*new(key)))

    @cached_property
    def has_picked_rows(self) -> bool:
        """Whether the rows of the keys are copied out of their files, as the writer will need their places anyway."""
        if (keys := self.scan.keys) is None:
            return False
        return self._has_deletion_vectors or is_worth_patching(self.scan, self.work.engine, len(keys))

    def rows(self, only_current: bool = False) -> DataFrame:
        if self.has_picked_rows:
            rows = self.placed(only_current).drop(FILE, POSITION)
        else:
            rows = self.in_slots(self.scan_of(only_current).rows(self.work))
        return rows.where("_is_current") if only_current else rows

    def scan_of(self, only_current: bool) -> Scan:
        return self.scan.open_versions() if only_current else self.scan

    def placed(self, only_current: bool, slots: Collection[str] | None = None) -> DataFrame:
        """Gives the rows with their `POSITION`, and as `FILE` their file's place in the scan.

        Slots that are not named may be NULL.
        """
        reader, names = self.scan.reader(self.work), zip(self.layout.schema.names, self.layout.slots, strict=True)
        columns = None if slots is None else [name for name, slot in names if slot in slots]
        picked = self._picked if columns is None else {}
        kinds = [True] if only_current else [True, False]
        for is_open in kinds:
            if is_open not in picked:
                picked[is_open] = reader.copy_with_places(may_hold_open=is_open, names=columns)
        copies = [copy for is_open in kinds for copy in picked[is_open]]
        return self.in_slots(reader.rows_with_places(copies), FILE, POSITION)

    def events(self, files: Sequence[str] | None = None) -> DataFrame:
        """Gives the remembered events, or those of some files, under the table's own names and stored types."""
        return self.scan.reader(self.work).events(files or self.target.state.event_files)

    def in_slots(self, rows: DataFrame, *others: str) -> DataFrame:
        """Takes rows or events with the columns of `Target.schema`, and these others."""
        stored: dict[str, T.DataType] = {field.name: field.dataType for field in self.target.schema.fields}
        values = (
            f"{convert(quote(name), stored[name], kind) if name in stored else null(kind)} as {slot}"
            for name, (slot, kind) in zip(self.layout.schema.names, self.layout.slots.items(), strict=True)
        )
        return rows.selectExpr(*values, *others)

    @property
    def _has_deletion_vectors(self) -> bool:
        """Whether the table has some now, or may have after this write."""
        return uses_deletion_vectors(self.target.table, self.target.stored) or self.scan.has_deletion_vectors


def latest_appended(stored: StoredRows, rows: DataFrame) -> DataFrame:
    """Gives the live rows among those that an `append` table has from a log: each key's last, unless it is a delete."""
    layout = stored.layout
    last_first = [f"{slot} desc nulls last" for slot in [*old(layout.named([COMMITTED_AT])), "_inserted_at"]]
    return first_of_each(rows, Window(old(layout.keys), last_first)).where("not _is_deleted")
