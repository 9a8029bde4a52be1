"""Decides which of a write's rows share a file.

A well-filled, clustered file is rewritten by itself, and so stays clustered. All other rows are pooled and written in
new ranges: those of small or unclustered files, the changed rows that deletion vectors take away, and new rows.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pipetree_assets.engine.base import MOST_FOLDERS_AT_ONCE, union
from pipetree_assets.engine.sql_text import is_on, quote, text
from pipetree_assets.partitions.days import parse_day
from pipetree_assets.table.log.data_files import DataFile
from pipetree_assets.table.schema.row_places import FILE
from pipetree_assets.table.writing.clustering import UNCLUSTERED
from pipetree_assets.table.writing.column_patches import patch_columns
from pipetree_assets.table.writing.file_writer import FileWriter, numbered
from pipetree_assets.table.writing.touched import Touched
from pipetree_assets.table.writing.update import RowUpdate

_FOLDER_SAFE = re.compile(r"[A-Za-z][A-Za-z0-9_]*")
# Closed versions leave the files that are rewritten once they are this share of them.
_CLOSED_SHARE = 0.2
# Each join reads all of the edits.
_MOST_JOINS = 16


@dataclass(frozen=True)
class Placing:
    writer: FileWriter
    update: RowUpdate
    touched: Touched

    def all_rows(self) -> DataFrame | None:
        return self._pooled(self.touched.rewritten)

    def write(self) -> list[DataFile]:
        if self.update.partition_by:
            return self._write_days(rows, self.update.partition_by) if (rows := self.all_rows()) else []
        writer, touched = self.writer, self.touched
        alone = [file for file in touched.rewritten if self._stays_clustered(file)]
        paths = {file.path for file in alone}
        others = [file for file in touched.rewritten if file.path not in paths]
        rows, count = self._pooled(others), writer.count(others) + touched.newly_deleted + self.update.inserted
        added, closed = [], self._closed_to_set_apart()
        if closed:
            added += self._write_closed(closed)
            rows = rows.where("_is_current") if rows else None
        patched, left = ([], alone) if closed else patch_columns(writer, self.update, alone)
        added, step = added + patched, self._files_per_query()
        for start in range(0, len(left), step):
            added += self._write_alone(left[start : start + step], only_current=bool(closed))
        if rows:
            staying = [*touched.kept, *alone, *(file for file, _ in touched.vectors)]
            has_room = not any(writer.clustering.holds(file) and file.may_hold_open for file in staying)
            added += writer.write_in_ranges(rows, count, writer.clustering.label if has_room else UNCLUSTERED)
        return added

    def _rows_of(self, files: Sequence[DataFile]) -> DataFrame:
        return self.update.stored.only(files).reader(self.writer.work).rows()

    def _pooled(self, files: Sequence[DataFile]) -> DataFrame | None:
        parts = [self.update.rewrite(self._rows_of(files))] if files else []
        parts += [self.touched.moved_rows] if self.touched.moved_rows else []
        parts += self.update.inserts
        return union(parts) if parts else None

    def _stays_clustered(self, file: DataFile) -> bool:
        update, clustering = self.update, self.writer.clustering
        moves_rows = update.rewrites_all or any(field.name in update.edits.columns for field in clustering.fields)
        return clustering.holds(file) and file.size >= self.writer.size // 2 and not moves_rows

    def _closed_to_set_apart(self) -> int:
        rewritten = self.touched.rewritten
        closed = sum(file.closed_rows for file in rewritten) + self.update.edits.closed
        return closed if self.writer.are_many(closed) and closed > _CLOSED_SHARE * self.writer.count(rewritten) else 0

    def _files_per_query(self) -> int:
        """Each file costs memory until its query ends, but each query reads all of the edits."""
        worth_the_edits = 2 * self.update.edits.count // self.writer.rows_per_file
        wanted = max(self.writer.work.engine.files_to_keep_busy, worth_the_edits)
        return min(wanted, self.writer.files_at_once, self._files_per_join())

    def _files_per_join(self) -> int:
        """A join holds its smaller side in memory. If the edits are too many for that, the files must be few."""
        files, room = len(self.touched.rewritten), self.writer.work.engine.keys_at_once(len(self.update.schema))
        if self.update.edits.count <= room:
            return max(files, 1)
        return max(room // self.writer.rows_per_file, -(-files // _MOST_JOINS), 1)

    def _write_closed(self, count: int) -> list[DataFile]:
        """Only the first part is pooled, so that the moved rows and the new ones are written once."""
        files, step = self.touched.rewritten, self._files_per_join()
        further = (self._rows_of(files[start : start + step]) for start in range(step, len(files), step))
        parts = list(filter(None, [self._pooled(files[:step]), *map(self.update.rewrite, further)]))
        written = (self.writer.write_in_ranges(part.where("not _is_current"), count // len(parts)) for part in parts)
        return [file for some in written for file in some]

    def _write_alone(self, files: Sequence[DataFile], only_current: bool) -> list[DataFile]:
        rows = self.update.rewrite(numbered([self._rows_of([file]) for file in files]), FILE)
        rows = rows.where("_is_current") if only_current else rows
        return self.writer.write_numbered(rows, F.col(FILE), self.writer.clustering.label)

    def _write_days(self, rows: DataFrame, name: str) -> list[DataFile]:
        """A day gets a folder. One that is too large for a file is written in ranges, as a table is."""
        update, writer, rewritten = self.update, self.writer, self.touched.rewritten
        column, kind, added = quote(name), update.schema[name].dataType, []
        if writer.needs_ranges(writer.count(rewritten) + update.inserted):
            spelling = f"cast({column} as string)"
            for value, count in rows.groupBy(F.expr(spelling).alias("day")).count().collect():
                if writer.needs_ranges(count):
                    day = rows.where(is_on(column, kind, filter(None, [parse_day(value)])))
                    day = day.where(f"{spelling} = {text(value)}").drop(name)
                    files = writer.write_in_ranges(day, count, writer.clustering.label)
                    added += [replace(file, partition_value=value) for file in files]
            if large := {file.partition_value for file in added}:
                rows = rows.where(f"{spelling} not in ({', '.join(map(text, large))})")
        parts, days = [rows], sorted(update.inserted_days | {file.day for file in rewritten if file.day})
        if len(days) > MOST_FOLDERS_AT_ONCE:
            starts = range(0, len(days), MOST_FOLDERS_AT_ONCE)
            parts = [rows.where(is_on(column, kind, days[at : at + MOST_FOLDERS_AT_ONCE])) for at in starts]
        # The name appears only in the folders, and the log says which column they stand for.
        folder = name if _FOLDER_SAFE.fullmatch(name) else "pipetree_day"
        return added + [file for part in parts for file in writer.write(part.withColumnRenamed(name, folder), folder)]
