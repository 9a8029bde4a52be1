"""The `delta` system: a Delta table that someone else writes."""

from collections.abc import Sequence
from datetime import date
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError

from pipetree_assets.config.model import AUDIT_COLUMNS
from pipetree_assets.errors import SourceError, TransientError, WarehouseError, looks_transient
from pipetree_assets.sources.base import Extract, Reader, Survey
from pipetree_assets.sources.staging import portable_batches, portable_schema, stage
from pipetree_assets.table.files.foreign_files import file_by_file, may_have_old_days
from pipetree_assets.table.files.parquet_files import DamagedFile
from pipetree_assets.table.log.delta_log import DeltaLog
from pipetree_assets.table.state import fingerprint

# How another warehouse's table tells its closed versions and deleted keys.
_DEAD = {"_is_current": False, "_is_deleted": True}


class DeltaReader(Reader):
    @cached_property
    def _log(self) -> DeltaLog:
        request = self.request
        path = str(request.resolve(request.system.options["path"])).replace("{object}", request.source.object)
        try:
            return DeltaLog(request.locate(path))
        except WarehouseError as error:
            # What follows is advice for a table of our own.
            raise SourceError(str(error).partition(" Nothing was written.")[0]) from None

    @property
    def _table(self) -> DeltaTable:
        if self._log.delta is None:
            system = self.request.system.name
            raise SourceError(f"There is no Delta table at {self._log.location}, the `path` of system `{system}`.")
        return self._log.delta

    def survey(self) -> Survey:
        # A table that was made anew counts its versions from 0 again, and has another id.
        return Survey(fingerprint(self._table.metadata().id, self._log.version))

    def read(self, days: Sequence[date] | None = None) -> Extract:
        table, log, request = self._table, self._log, self.request
        types = {field["name"]: field["type"] for field in log.schema["fields"]}
        if nested := [name for name, kind in types.items() if "'variant'" in repr(kind) and kind != "variant"]:
            raise SourceError(f"Column `{nested[0]}` has a variant inside it. Give the variant a column of its own.")
        variants = [name for name, kind in types.items() if kind == "variant"]
        dead = {name: value for name, value in _DEAD.items() if types.get(name) == "boolean"}
        # Another warehouse's audit columns tell of its runs, and would make a change here of each of its rewrites.
        left_out = [name for name in AUDIT_COLUMNS if name in dead or (name in types and "_execution_id" in types)]
        if dead:
            request.note(f"The source has `{'` and `'.join(dead)}`, so only its live rows are read.")
        if request.engine == "spark" and (frame := request.read_delta(log.location, log.version)) is not None:
            from pyspark.sql.functions import to_json

            frame = frame.withColumns({name: to_json(frame[f"`{name}`"]) for name in variants})
            is_live = " and ".join(["true", *(f"not ({name} <=> {value})" for name, value in dead.items())])
            return Extract(frame.where(is_live).drop(*left_out))

        def readable(rows: pa.RecordBatch) -> pa.RecordBatch:
            for name, value in dead.items():
                rows = rows.filter(pc.not_equal(rows[name], value).fill_null(True))
            for name in variants:
                if request.stored_types.get(name.lower(), pa.string()) == pa.string():
                    rows = rows.set_column(rows.schema.get_field_index(name), name, _as_json(rows[name]))
            return self._finished(rows.drop_columns(left_out))

        try:
            is_widened = any(feature.startswith("typeWidening") for feature in log.protocol.reader_features)
            is_beyond_deltalake = is_widened or may_have_old_days(log)
            rows = file_by_file(table, log) if is_beyond_deltalake else pa.RecordBatchReader.from_stream(table.scan())
            schema = portable_schema(rows.schema)
            batches = map(readable, portable_batches(rows, schema, request.note))
            return Extract(stage(batches, readable(pa.RecordBatch.from_pylist([], schema)).schema, request.staging))
        except (DeltaError, DamagedFile, pa.ArrowException, OSError) as error:
            kind = TransientError if looks_transient(str(error)) else SourceError
            advice = " Apache Spark may read it: run with `--engine spark`." if "Unsupported" in str(error) else ""
            raise kind(f"Version {log.version} of {log.location} can't be read: {error}.{advice}") from None

    def _finished(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        """For a subclass that changes the rows."""
        return rows


def _as_json(variants: pa.Array) -> pa.Array:
    from pyspark.sql.types import VariantVal

    texts = [each and VariantVal(each["value"], each["metadata"]).toJson() for each in variants.to_pylist()]
    return pa.array(texts, pa.string())
