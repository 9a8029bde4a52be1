"""The `delta` system: a Delta table that someone else writes."""

from collections.abc import Sequence
from datetime import date

import pyarrow as pa
import pyarrow.compute as pc

from pipetree_assets.caching import cached_property
from pipetree_assets.config.model import AUDIT_COLUMNS
from pipetree_assets.errors import SourceError
from pipetree_assets.sources.base import Extract, ParquetFiles, Reader, Survey
from pipetree_assets.sources.staging import portable_batches, portable_schema, stage
from pipetree_assets.table.foreign import ForeignTable
from pipetree_assets.table.state.model import fingerprint

# How another warehouse's table tells its closed versions and deleted keys.
_DEAD = {"_is_current": False, "_is_deleted": True}
_MOST_VERSIONS = 100_000
# The Delta types of keys whose changes are followed, and what they are compared as.
_KEY_TYPES = {"string": pa.string()} | dict.fromkeys(["byte", "short", "integer", "long"], pa.int64())


class DeltaReader(Reader):
    @cached_property
    def _table(self) -> ForeignTable:
        request = self.request
        path = str(request.resolve(request.system.options["path"])).replace("{object}", request.source.object)
        return ForeignTable(request.locate(path), f", the `path` of system `{request.system.name}`")

    def survey(self) -> Survey:
        return Survey(fingerprint(self._table.id, self._table.version))

    def read(self, days: Sequence[date] | None = None) -> Extract:
        return self._read(None)

    def read_changes(self, since: str) -> tuple[ParquetFiles, Extract] | None:
        table, request = self._table, self.request
        recent = range(table.version, max(table.version - _MOST_VERSIONS, -1), -1)
        version = next((version for version in recent if fingerprint(table.id, version) == since), None)
        # On Spark, no rows are to pass through the driver.
        if version is None or request.engine == "spark" or (key := self._comparable_key()) is None:
            return None
        keys = table.changed_keys(version, key)
        return stage(keys.to_batches(), key, request.staging), self._read(keys)

    def _comparable_key(self) -> pa.Schema | None:
        """Gives None unless keys that differ in the source are sure to differ in our table too."""
        request, types = self.request, self._table.types
        if len({request.table.name_for(name).lower() for name in types}) < len(types):
            return None
        key = []
        for name in request.key_among(types):
            kind, stored = _KEY_TYPES.get(str(types[name])), request.stored_types.get(name.lower())
            if stored is None or kind != (pa.int64() if pa.types.is_integer(stored) else stored):
                return None
            key.append((name, kind))
        return pa.schema(key)

    def _read(self, keys: pa.Table | None) -> Extract:
        table, request, types = self._table, self.request, self._table.types
        if nested := [name for name, kind in types.items() if "'variant'" in repr(kind) and kind != "variant"]:
            raise SourceError(f"Column `{nested[0]}` has a variant inside it. Give the variant a column of its own.")
        variants = [name for name, kind in types.items() if kind == "variant"]
        dead = {name: value for name, value in _DEAD.items() if types.get(name) == "boolean"}
        # Another warehouse's audit columns tell of its runs, and would make a change here of each of its rewrites.
        left_out = [name for name in AUDIT_COLUMNS if name in dead or (name in types and "_execution_id" in types)]
        if dead:
            request.note(f"The source has `{'` and `'.join(dead)}`, so only its live rows are read.")
        if request.engine == "spark" and (frame := request.read_delta(table.location, table.version)) is not None:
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

        with table.batches(" Apache Spark may read it: run with `--engine spark`.", keys) as rows:
            schema = portable_schema(rows.schema)
            batches = map(readable, portable_batches(rows, schema, request.note))
            return Extract(stage(batches, readable(pa.RecordBatch.from_pylist([], schema)).schema, request.staging))

    def _finished(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        """A subclass may change the rows here."""
        return rows


def _as_json(variants: pa.Array) -> pa.Array:
    from pyspark.sql.types import VariantVal

    texts = [each and VariantVal(each["value"], each["metadata"]).toJson() for each in variants.to_pylist()]
    return pa.array(texts, pa.string())
