"""Brings the rows of one copy to those of its original, in the first of three ways that works.

1. The table's changes since the version that the copy holds are applied.
2. If those are lost, or don't fit the copy, the hashes of its rows are compared with the original's. So is any view.
3. If no row would stay, all are deleted and sent again.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pyarrow as pa

from pipetree_assets.errors import ChangesLost, TargetError
from pipetree_assets.pipeline.run import Run
from pipetree_assets.results import TargetResult
from pipetree_assets.table.audit_times import with_timestamps
from pipetree_assets.table.changes import CAME, WENT, Changes
from pipetree_assets.targets.database import TargetDatabase
from pipetree_assets.targets.layout import ROW_HASH, CopyLayout
from pipetree_assets.targets.ledger import LedgerEntry
from pipetree_assets.targets.originals import Original
from pipetree_assets.targets.rows import NetRows, SourceRows


@dataclass(frozen=True)
class Filling:
    run: Run
    database: TargetDatabase
    original: Original
    source: SourceRows
    layout: CopyLayout
    # It gets the counts.
    result: TargetResult

    def update(self, entry: LedgerEntry) -> tuple[int, bool]:
        """Gives the number of rows afterwards, and whether they are so new that the statistics should be renewed."""
        source, held = self.source, entry.row_count
        if (entry.table_id, entry.data_version) == (self.original.table_id, self.original.data_version):
            return held, False
        if (changes := _changes_since(self.original, entry)) is not None:
            net = source.since(changes)
            if net.going >= held:
                return self._replace_all(), True
            if (count := self._apply(net, held)) is not None and source.count in (None, count):
                return count, net.coming > held
        table = self.database.qualified(self.layout.fqn)
        ((held,),) = self.database.fetch(f"SELECT count(*) FROM {table}")
        net = source.compared_with(self.database.batches(f"SELECT {ROW_HASH} FROM {table}"))
        count = self._apply(net, held) if net.going < held else None
        return self._replace_all() if count is None else count, True

    def insert_all(self) -> int:
        return self._insert(self.source.whole())

    def _replace_all(self) -> int:
        self.result.rows_deleted += self.database.empty(self.layout.fqn)
        return self.insert_all()

    def _apply(self, net: NetRows, count: int) -> int | None:
        """Gives the number of rows afterwards. If the copy lacks a row that is to go, it stops and gives None."""
        if net.going:
            going = net.with_sign(WENT, [column.name for column in self.layout.key_columns])
            deleted, missing = self.database.delete(self.layout, self._converted(going))
            self.result.rows_deleted += deleted
            if missing:
                return None
            count -= deleted
        return count + self._insert(net.with_sign(CAME, self.source.schema.names)) if net.coming else count

    def _insert(self, tables: Iterator[pa.Table]) -> int:
        count = 0
        with ThreadPoolExecutor(1) as pool:
            # The engine goes on delivering while the database stores.
            storing = pool.submit(lambda: None)
            for rows in self._converted(tables):
                storing.result()
                storing = pool.submit(self.database.append, self.layout.fqn, rows)
                count += rows.num_rows
            storing.result()
        self.result.rows_inserted += count
        return count

    def _converted(self, tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
        times = self.source.times
        for rows in tables:
            self.run.stop_if_cancelled()
            try:
                yield with_timestamps(rows, times)
            except ValueError:
                names = " or ".join(f"`{name}`" for name in rows.column_names if name in times)
                raise TargetError(f"{names} has a number that is no audit time. Give it another name.") from None


def _changes_since(original: Original, entry: LedgerEntry) -> Changes | None:
    """Erased rows are not among the changes, and a held-back version that was erased from has no log."""
    if original.stored is None or original.stored.base or original.table_id != entry.table_id:
        return None
    try:
        changes = Changes.since(original.stored, [entry.data_version])
    except ChangesLost:
        return None
    return None if changes.has_erasures or changes.alters_columns else changes
