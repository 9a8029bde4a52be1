"""Decides which of a write's rows share a file.

A well-filled file that is in order is written again by itself, and so stays in order. All other rows are pooled and cut
anew: those of small or loose files, the changed rows of marked files, and new rows.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pipetree_assets.engine.base import MOST_FOLDERS_AT_ONCE, union
from pipetree_assets.engine.sql_text import is_on, quote, text
from pipetree_assets.merge.sql.frames import project, totals
from pipetree_assets.merge.writing.next_state import Write
from pipetree_assets.merge.writing.patching import Touched, patched
from pipetree_assets.partitions.days import parse_day
from pipetree_assets.table.files.picking import FILE
from pipetree_assets.table.log.data_files import DataFile
from pipetree_assets.table.writing.clustering import UNCLUSTERED
from pipetree_assets.table.writing.file_writer import FileWriter

_FOLDER_SAFE = re.compile(r"[A-Za-z][A-Za-z0-9_]*")
# Closed versions leave the files that are written again once they are this share of them.
_CLOSED_SHARE = 0.2


@dataclass(frozen=True)
class Placing:
    writer: FileWriter
    plan: Write
    kept: Sequence[DataFile]
    touched: Touched

    def all_rows(self) -> DataFrame | None:
        return self._pooled(self.touched.rewritten)

    def write(self) -> list[DataFile]:
        if self.plan.stored.layout.partition_by:
            return self._write_days(rows) if (rows := self.all_rows()) else []
        writer, rewritten = self.writer, self.touched.rewritten
        alone = [file for file in rewritten if self._stays_in_order(file)]
        paths = {file.path for file in alone}
        others = [file for file in rewritten if file.path not in paths]
        rows = self._pooled(others)
        count = self.writer.count(others) + self.touched.new_marks + sum(new.count for new in self.plan.change.inserts)
        added, closed = [], self._closed_to_set_apart()
        if closed and (every := self.all_rows()):
            added += writer.write_in_ranges(every.where("not _is_current"), closed)
            rows = rows.where("_is_current") if rows else None
        step = self._files_per_query()
        for start in range(0, len(alone), step):
            added += self._write_alone(alone[start : start + step], only_current=bool(closed))
        if rows:
            staying = [*self.kept, *alone, *(file for file, _ in self.touched.marked)]
            has_room = not any(writer.clustering.holds(file) and file.may_hold_open for file in staying)
            added += writer.write_in_ranges(rows, count, writer.clustering.label if has_room else UNCLUSTERED)
        return added

    def _pooled(self, files: Sequence[DataFile]) -> DataFrame | None:
        stored, change = self.plan.stored, self.plan.change
        parts = [patched(stored, stored.rows_of(files), change.patch)] if files else []
        if self.touched.marked_rows:
            parts.append(patched(stored, self.touched.marked_rows, change.patch, how="inner"))
        parts += [rows.frame for rows in change.inserts]
        return union(parts) if parts else None

    def _stays_in_order(self, file: DataFile) -> bool:
        layout, patch, order = self.plan.stored.layout, self.plan.change.patch, self.writer.clustering
        slots = dict(zip(layout.schema.names, layout.slots, strict=True))
        updated = {slot for values in (patch.updates.values() if patch else ()) for slot in values}
        moves_rows = layout.retypes_files or any(slots[field.name] in updated for field in order.fields)
        return order.holds(file) and file.size >= self.writer.size // 2 and not moves_rows

    def _closed_to_set_apart(self) -> int:
        patch, rewritten = self.plan.change.patch, self.touched.rewritten
        closed = sum(file.closed_rows for file in rewritten) + (patch.closed_rows if patch else 0)
        return closed if self.writer.are_many(closed) and closed > _CLOSED_SHARE * self.writer.count(rewritten) else 0

    def _files_per_query(self) -> int:
        """Each file costs memory until its query ends, but each query reads all of the patch."""
        writer, patch = self.writer, self.plan.change.patch
        worth_the_patch = 2 * (patch.rows if patch else 0) // writer.rows_per_file
        return min(max(writer.work.engine.files_to_keep_busy, worth_the_patch), writer.files_at_once)

    def _write_alone(self, files: Sequence[DataFile], only_current: bool) -> list[DataFile]:
        stored = self.plan.stored
        parts = [project(stored.rows_of([file]), "*", f"{number}L as {FILE}") for number, file in enumerate(files)]
        rows = patched(stored, union(parts), self.plan.change.patch, FILE)
        rows = rows.where("_is_current") if only_current else rows
        return self.writer.write_numbered(rows, F.col(FILE), self.writer.clustering.label)

    def _write_days(self, rows: DataFrame) -> list[DataFile]:
        """A day gets a folder. One that is too large for a file is cut as a table is."""
        layout, writer, inserts = self.plan.stored.layout, self.writer, self.plan.change.inserts
        name = layout.partition_by or ""
        column, kind, added = quote(name), layout.schema[name].dataType, []
        days = {day for new in inserts for day in new.days} | {f.day for f in self.touched.rewritten if f.day}
        if writer.needs_ranges(self.writer.count(self.touched.rewritten) + sum(new.count for new in inserts)):
            spelling = f"cast({column} as string)"
            for value, count in totals(rows.selectExpr(f"{spelling} as day"), ["day"], "count(*)").collect():
                if writer.needs_ranges(count):
                    day = rows.where(is_on(column, kind, filter(None, [parse_day(value)]))).where(
                        f"{spelling} = {text(value)}"
                    )
                    files = writer.write_in_ranges(day.drop(name), count, writer.clustering.label)
                    added += [replace(file, partition_value=value) for file in files]
            if large := {file.partition_value for file in added}:
                rows = rows.where(f"{spelling} not in ({', '.join(map(text, large))})")
        parts, listed = [rows], sorted(days)
        if len(listed) > MOST_FOLDERS_AT_ONCE:
            starts = range(0, len(listed), MOST_FOLDERS_AT_ONCE)
            parts = [rows.where(is_on(column, kind, listed[at : at + MOST_FOLDERS_AT_ONCE])) for at in starts]
        # The name appears only in the folders, and the log says which column they stand for.
        folder = name if _FOLDER_SAFE.fullmatch(name) else "pipetree_day"
        return added + [file for part in parts for file in writer.write(part.withColumnRenamed(name, folder), folder)]
