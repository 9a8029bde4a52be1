"""Reads parts of a parent: the rows that have changed, or those that have certain values."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from pipetree_assets.config.column_names import own_column
from pipetree_assets.engine.base import union
from pipetree_assets.engine.sql_text import any_of, null, quote, text, type_name
from pipetree_assets.errors import NeedsWhole
from pipetree_assets.logic.table_view import Preview, TableView
from pipetree_assets.merge.batch.slices import instants, slots_for
from pipetree_assets.merge.file_choice import FileChoice, choose_files
from pipetree_assets.merge.sql.compare import same
from pipetree_assets.merge.sql.frames import join, project, totals
from pipetree_assets.partitions.days import parse_day
from pipetree_assets.table.changes import Piece, Shape
from pipetree_assets.table.conversion import convert
from pipetree_assets.table.files.damage import is_intact
from pipetree_assets.table.log.data_files import DataFile
from pipetree_assets.table.row_hash import row_hash
from pipetree_assets.table.workspace import Workspace

# Beside a parent's own columns: whether a row went or came, a hash of it, and the sum of the signs of equal rows.
SIGN, ROW, NET = own_column("sign"), own_column("row"), own_column("net")


@dataclass(frozen=True)
class Match:
    # SQL over the parent's columns.
    values: Sequence[str]
    # One row for each combination of them that is wanted, under `slots_for`.
    wanted: DataFrame


@dataclass(frozen=True)
class ParentRows:
    work: Workspace
    fqn: str
    view: TableView
    # The columns to read, in lower case. None: all.
    names: Collection[str] | None = None
    # Each renamed column's name, by its former name in lower case.
    new_names: Mapping[str, str] | None = None

    @cached_property
    def schema(self) -> T.StructType:
        fields = [
            field for field in _columns(self.view.schema) if self.names is None or field.name.lower() in self.names
        ]
        return T.StructType(fields)

    def exchanged(self, pieces: Sequence[Piece]) -> DataFrame:
        """Their rows in today's columns, each with its `SIGN`."""
        groups = defaultdict(list)
        for piece in pieces:
            groups[piece.sign, repr(piece.shape), piece.file.partition_value].append(piece)
        nothing = project(self.work.read([], self.schema), "*", f"0L as {SIGN}")
        return union([self._alike(group) for group in groups.values()] or [nothing])

    def net(self, signed: DataFrame, compared: Collection[str] | None = None, *values: str) -> DataFrame:
        """Each `ROW` that is more or less frequent than before, with its `NET` and the values under `slots_for`."""
        slots = slots_for(values)
        named = (f"{value} as {slot}" for value, slot in zip(values, slots, strict=True))
        rows = project(signed, f"{self.row_hash(compared)} as {ROW}", SIGN, *named)
        return totals(rows, [ROW, *slots], f"sum({SIGN}) as {NET}").where(f"{NET} <> 0")

    def row_hash(self, compared: Collection[str] | None = None) -> str:
        return row_hash((quote(f.name), f.dataType) for f in self.schema if compared is None or f.name in compared)

    def matching(self, matches: Sequence[Match]) -> DataFrame:
        """Today's rows that meet any of these, each once."""
        rows, conditions = self._candidates(matches), list[str]()
        for match in matches:
            values, slots = [f"({value})" for value in match.values], slots_for(match.values)
            if len(matches) == 1:
                return join(rows, match.wanted, same(values, slots, instants(match.wanted)), "left_semi")
            conditions.append(own_column(f"meets{len(conditions)}"))
            rows = join(rows, project(match.wanted, "*", f"true as {conditions[-1]}"), same(values, slots), "left")
            rows = rows.drop(*slots)
        return rows.where(any_of(conditions)).drop(*conditions)

    def holding(self, files: Sequence[DataFile]) -> TableView:
        """The parent as logic sees it when it has only the rows of these staged files."""
        return replace(self.view, preview=Preview([], files, self.work), partition_by=None)

    def _candidates(self, matches: Sequence[Match]) -> DataFrame:
        view, work = self.view, self.work
        if view.partition_by:
            each = [self._days(match) for match in matches]
            days = None if None in each else {day for found in each for day in map(parse_day, found or ()) if day}
            return view.read(work.engine, work.session, days).select(*map(quote, self.schema.names))
        choices = [self._files(match) for match in matches]
        files = list({file.path: file for choice in choices for file in choice.files}.values())
        if not all(map(is_intact, files)):
            raise NeedsWhole(f"a file of {self.fqn} is damaged")
        keys = choices[0].keys if len(choices) == 1 else None
        staged = [file.location for file in view.preview.added] if view.preview else []
        return work.read(work.unmarked(files, keys, self.schema.names) + staged, self.schema)

    def _days(self, match: Match) -> list[str] | None:
        slots = dict(zip(match.values, slots_for(match.values), strict=True))
        if (slot := slots.get(quote(self.view.partition_by or ""))) is None:
            return None
        return [day for (day,) in match.wanted.selectExpr(f"cast({slot} as string)").distinct().collect()]

    def _files(self, match: Match) -> FileChoice:
        files = self.view.preview.kept if self.view.preview else self.view.log.files
        stored = {quote(field.name): field for field in self.schema}
        slots = zip(slots_for(match.values), match.values, strict=True)
        columns = {slot: stored[value] for slot, value in slots if value in stored}
        return choose_files(self.view.log, files, columns, match.wanted) if len(files) > 1 else FileChoice(files)

    def _alike(self, pieces: Sequence[Piece]) -> DataFrame:
        shape, day, sign = pieces[0].shape, pieces[0].file.partition_value, pieces[0].sign
        then = dict(self.then(shape))
        in_files = T.StructType([field for field in then.values() if day is None or field.name != shape.partition_by])
        files = self.work.unmarked([piece.file for piece in pieces if piece.positions is None], None, in_files.names)
        if parts := [piece for piece in pieces if piece.positions is not None]:
            positions = {number: piece.positions for number, piece in enumerate(parts) if piece.positions}
            files += self.work.pick(list(enumerate(piece.file for piece in parts)), None, in_files.names, positions)

        def value(field: T.StructField) -> str:
            if (old := then.get(field.name)) is None:
                return null(field.dataType)
            stored = quote(old.name) if old in in_files.fields else f"cast({text(day)} as {type_name(old.dataType)})"
            return convert(stored, old.dataType, field.dataType)

        values = (f"{value(field)} as {quote(field.name)}" for field in self.schema)
        return project(self.work.read_source(files, in_files), *values, f"{sign}L as {SIGN}")

    def then(self, shape: Shape) -> Iterator[tuple[str, T.StructField]]:
        """Today's columns that the table had in that shape, each with the name and type that it had."""
        earlier = {field.name.lower(): field for field in _columns(shape.schema)}
        renamed = {new.lower(): earlier[old] for old, new in (self.new_names or {}).items() if old in earlier}
        for field in self.schema:
            if found := renamed.get(field.name.lower()) or earlier.get(field.name.lower()):
                yield field.name, found


def _columns(schema: Mapping[str, object]) -> list[T.StructField]:
    return [T.StructField(field.name, field.dataType) for field in T.StructType.fromJson(dict(schema))]
