"""A Delta table that someone else writes, which we only read: as a source, or to import it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
from deltalake.exceptions import DeltaError

from pipetree_assets.errors import SourceError, TransientError, WarehouseError, looks_transient
from pipetree_assets.storage import Location
from pipetree_assets.table.files.foreign_files import file_by_file, may_have_old_days
from pipetree_assets.table.files.parquet_files import DamagedFile
from pipetree_assets.table.log.delta_log import DeltaLog
from pipetree_assets.table.log.our_keys import HIGH_WATER_MARK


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
    def batches(self, if_unsupported: str = "") -> Iterator[pa.RecordBatchReader]:
        """The rows are to be read inside the block. `if_unsupported` is advice on a Delta feature that we lack."""
        log = self._log
        try:
            is_widened = any(feature.startswith("typeWidening") for feature in log.protocol.reader_features)
            if is_widened or may_have_old_days(log):
                yield file_by_file(self._delta, log)
            else:
                yield pa.RecordBatchReader.from_stream(self._delta.scan())
        except (DeltaError, DamagedFile, pa.ArrowException, OSError) as error:
            kind = TransientError if looks_transient(str(error)) else SourceError
            advice = if_unsupported if "Unsupported" in str(error) else ""
            raise kind(f"Version {self.version} of {self.location} can't be read: {error}.{advice}") from None
