"""A Delta table that someone else writes, which we only read: as a source, or to import it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from deltalake.exceptions import DeltaError

from pipetree_assets.errors import ChangesLost, SourceError, TransientError, WarehouseError, looks_transient
from pipetree_assets.storage import Location
from pipetree_assets.table.files.changed_files import CAME, WENT, ChangedFile, Shape, without_returns
from pipetree_assets.table.files.foreign_files import as_spark_reads, file_by_file, may_have_old_days
from pipetree_assets.table.files.parquet_files import DamagedFile
from pipetree_assets.table.log.data_files import DataFile, count_rows
from pipetree_assets.table.log.delta_log import DeltaLog
from pipetree_assets.table.log.our_keys import HIGH_WATER_MARK

# Their keys are held in memory.
_MOST_CHANGED_ROWS = 5_000_000


class ForeignTable:
    """Stays at the version that the table had when it was opened."""

    def __init__(self, location: Location, if_missing: str = "") -> None:
        """`if_missing` ends the error's sentence if there is no table."""
        try:
            self._log = DeltaLog(location)
        except WarehouseError as error:
            # What follows is advice for a table of our own.
            raise SourceError(str(error).partition(" Nothing was written.")[0]) from None
        if self._log.delta is None:
            raise SourceError(f"There is no Delta table at {location}{if_missing}.")
        self._delta = self._log.delta
        self.location, self.version = location, self._log.version
        # A table that was made anew counts its versions from 0 again, and has another id.
        self.id = self._delta.metadata().id

    @property
    def types(self) -> Mapping[str, Any]:
        """Gives each column's type in Delta's JSON form."""
        return {field["name"]: field["type"] for field in self._log.schema["fields"]}

    @property
    def high_water_mark(self) -> int:
        """The table may have given higher surrogate keys than it still holds, by us or as an identity column."""
        marks = (field["metadata"].get("delta.identity.highWaterMark", 0) for field in self._log.schema["fields"])
        return max(self._log.transaction(HIGH_WATER_MARK) or 0, *map(int, marks))

    @contextmanager
    def batches(self, if_unsupported: str = "", keys: pa.Table | None = None) -> Iterator[pa.RecordBatchReader]:
        """The rows are to be read inside the block. `if_unsupported` is advice on a Delta feature that we lack.

        With `keys`, the files that hold none of them are left out.
        """
        log = self._log
        try:
            is_widened = any(feature.startswith("typeWidening") for feature in log.protocol.reader_features)
            if keys is not None:
                yield file_by_file(self._delta, log, self._files_with(keys))
            elif is_widened or may_have_old_days(log):
                yield file_by_file(self._delta, log, log.files)
            else:
                yield pa.RecordBatchReader.from_stream(self._delta.scan())
        except (DeltaError, DamagedFile, pa.ArrowException, OSError) as error:
            kind = TransientError if looks_transient(str(error)) else SourceError
            advice = if_unsupported if "Unsupported" in str(error) else ""
            raise kind(f"Version {self.version} of {self.location} can't be read: {error}.{advice}") from None

    def changed_keys(self, version: int, key: pa.Schema) -> pa.Table:
        """Gives, once each, the keys of all rows that went or came since that version, rewritten ones included.

        Raises `ChangesLost` if they are not known, or so many that reading all rows is quicker.
        """
        now, then = self._log, DeltaLog(self.location, version)
        if then.schema != now.schema:
            raise ChangesLost("its columns have changed")
        shape, sides = Shape.of(now.schema, None), [(then, WENT), (now, CAME)]
        changed = list(without_returns([ChangedFile(file, sign, shape) for log, sign in sides for file in log.files]))
        counts = [each.rows for each in changed]
        if None in counts or sum(filter(None, counts)) > min((count_rows(now.files) or 0) / 2, _MOST_CHANGED_ROWS):
            raise ChangesLost("so much of it was written that finding its changes would be slower")
        parts = [key.empty_table()]
        for each in changed:
            if each.positions is None:
                parts.append(self._keys_in(each.file, key))
            else:
                every = self._keys_in(replace(each.file, deletion_vector=None), key)
                parts.append(every.take(pa.array(each.positions, pa.int64())))
        return pa.concat_tables(parts).group_by(key.names, use_threads=False).aggregate([])

    def _files_with(self, keys: pa.Table) -> Iterator[DataFile]:
        """A key of a new file may be in an old one too, so the keys of all files are looked at."""
        for file in self._log.files if keys.num_rows else ():
            found, wanted = self._keys_in(file, keys.schema), keys
            for name in keys.column_names:
                low, high = pc.min_max(found[name]).values()
                is_within = pc.and_(pc.greater_equal(wanted[name], low), pc.less_equal(wanted[name], high))
                wanted = wanted.filter(is_within.fill_null(True))
            if all(pc.any(pc.is_in(found[name], wanted[name])).as_py() for name in keys.column_names):
                yield file

    def _keys_in(self, file: DataFile, key: pa.Schema) -> pa.Table:
        metadata = {field["name"]: field["metadata"] for field in self._log.schema["fields"]}
        names = [metadata[name].get("delta.columnMapping.physicalName", name) for name in key.names]
        parts = [key.empty_table()]
        for rows in as_spark_reads(file, names):
            if set(rows.column_names) != set(names):
                raise ChangesLost("one of its files lacks a column of the key")
            parts.append(pa.table(rows.select(names).columns, key.names).cast(key))
        return pa.concat_tables(parts)
