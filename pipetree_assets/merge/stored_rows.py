"""The stored rows in scope, as a strategy sees them: under slot names, in the types that the table will have."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from pipetree_assets.engine.sql_text import null, quote
from pipetree_assets.merge.batch.slices import Slices
from pipetree_assets.merge.file_choice import FileChoice, choose_files
from pipetree_assets.merge.schema.layout import Field, Layout, new
from pipetree_assets.merge.sql.frames import project
from pipetree_assets.merge.target import Target
from pipetree_assets.storage import Location
from pipetree_assets.table.conversion import convert
from pipetree_assets.table.files.bounds import bounds_by_footer
from pipetree_assets.table.files.damage import is_intact, require_intact
from pipetree_assets.table.files.picking import FILE, POSITION
from pipetree_assets.table.log.data_files import DataFile, count_rows
from pipetree_assets.table.workspace import Workspace

_PLACE = (T.StructField(FILE, T.IntegerType()), T.StructField(POSITION, T.LongType()))


@dataclass(frozen=True)
class StoredRows:
    work: Workspace
    target: Target
    layout: Layout
    # The columns by which `of_keys` looks rows up. By default, the business key.
    key: Sequence[Field] = ()
    # Set by `of_keys`.
    choice: FileChoice | None = None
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
        return is_retyped and state.has_unknown_member and count_rows(self.target.files) == 1

    @property
    def files(self) -> Sequence[DataFile]:
        """For the writer. Strategies use the other methods, which speak of rows."""
        if self.choice:
            return self.choice.files
        return [] if self.has_outdated_member else self.target.files

    @property
    def is_empty(self) -> bool:
        return not self.files

    @property
    def may_hold_closed_versions(self) -> bool:
        return any(file.may_hold_closed for file in self.files)

    @property
    def days(self) -> set[date]:
        return {file.day for file in self.files if file.day}

    def count(self, days: Collection[date] | None = None) -> int:
        """0 if another writer's files don't say."""
        return count_rows(file for file in self.files if days is None or file.day in days) or 0

    def is_damaged(self) -> bool:
        return not all(map(is_intact, self.files))

    def damaged_days(self, among: Collection[date]) -> set[date]:
        return {file.day for file in self.files if file.day and file.day in among and not is_intact(file)}

    def of_keys(self, keys: DataFrame) -> "StoredRows":
        """At least the rows and events of these keys, given in `new` slots. Files that hold none are left out."""
        is_small = len(self.files) <= 1 and not (self.files and self._has_marks)
        if is_small or self.layout.retypes_files:
            return self
        if not self.choice:
            require_intact(self.target.stored, self.files, self.target.state.event_files)
        columns = {each.new: T.StructField(each.name, each.type) for each in self.key or self.layout.keys}
        return replace(self, choice=choose_files(self.target.stored.log, self.files, columns, keys))

    def of_slices(self, slices: Slices) -> "StoredRows":
        """At least the rows of these slices."""
        key = self.layout.named(slices.names)
        return replace(self, key=key).of_keys(slices.keys.toDF(*new(key)))

    def rows(self, only_current: bool = False) -> DataFrame:
        files = self.files_with(only_current)
        if self.choice and self.choice.keys is not None and self._has_marks:
            # The writer will need the places of these few rows anyway.
            rows = self.placed(only_current).drop(FILE, POSITION)
        elif any(file.marks for file in files) and not self.target.stored.log.partition_by:
            # Of many rows, the engine leaves out the marked ones more quickly than we do.
            rows = self.in_slots(self.target.read_delta(self.work))
            # By this the engine skips the files of closed versions.
            rows = rows.where("_valid_to is null") if only_current else rows
        else:
            rows = self.rows_of(files)
        return rows.where("_is_current") if only_current else rows

    def files_with(self, only_current: bool) -> list[DataFile]:
        return [file for file in self.files if file.may_hold_open or not only_current]

    def rows_of(self, files: Sequence[DataFile]) -> DataFrame:
        """All rows of exactly these files, or of their days."""
        if files and self.target.stored.log.partition_by:
            return self.in_slots(self.target.read_delta(self.work, {file.day for file in files if file.day}))
        return self.in_slots(self.target.read(self.work, self.work.unmarked(files)))

    def placed(self, only_current: bool, slots: Collection[str] | None = None) -> DataFrame:
        """The rows with their `POSITION`, and as `FILE` their file's place in `files`. Other slots may be NULL."""
        # The files of a column that is being renamed have its former name.
        names = zip(self.layout.schema.names, self.layout.slots, strict=True)
        columns = None if slots is None or self.target.renames else [name for name, slot in names if slot in slots]
        picked = self._picked if columns is None else {}
        kinds = [True] if only_current else [True, False]
        for is_open in kinds:
            if is_open not in picked:
                files = [(number, file) for number, file in enumerate(self.files) if file.may_hold_open == is_open]
                keys = self.choice.keys if self.choice else None
                picked[is_open] = self.work.pick(files, keys, columns)
        copies = [copy for is_open in kinds for copy in picked[is_open]]
        return self.in_slots(self.target.read(self.work, copies, _PLACE), FILE, POSITION)

    def events(self, files: Sequence[str] | None = None) -> DataFrame:
        """The remembered events, or those of some files, under the table's own names and stored types."""
        folder = self.target.stored.state_folder
        found = [folder / path for path in files or self.target.state.event_files]
        if self.choice and (keys := self.choice.keys) is not None:
            found = [file for file in found if keys.within(bounds_by_footer(file, keys.columns))]
        return self.target.read(self.work, found)

    def in_slots(self, rows: DataFrame, *others: str) -> DataFrame:
        """Takes rows or events with the columns of `Target.schema`, and these others."""
        stored: dict[str, T.DataType] = {field.name: field.dataType for field in self.target.schema.fields}
        values = (
            f"{convert(quote(name), stored[name], kind) if name in stored else null(kind)} as {slot}"
            for name, (slot, kind) in zip(self.layout.schema.names, self.layout.slots.items(), strict=True)
        )
        return project(rows, *values, *others)

    @property
    def _has_marks(self) -> bool:
        """Now, or after this write."""
        return self.target.marks_rows or any(file.marks for file in self.files)
