"""Reads the files that another program has written into a Delta table, and finds those in Spark's legacy calendar."""

import re
from collections.abc import Iterable, Iterator

import pyarrow as pa
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError

from pipetree_assets.errors import WarehouseError
from pipetree_assets.storage.old_calendar import in_our_calendar, old_columns
from pipetree_assets.table.files.parquet_files import live_batches, opened
from pipetree_assets.table.log.data_files import DataFile, add_actions
from pipetree_assets.table.log.delta_log import DeltaLog

_OUR_FOLDER = re.compile(r"v\d+-\w+/")
_READABLE_FEATURES = {"columnMapping", "deletionVectors", "timestampNtz", "v2Checkpoint", "vacuumProtocolCheck"}
_READABLE_FEATURES |= {"typeWidening", "typeWidening-preview", "variantType", "variantType-preview"}


def as_spark_reads(file: DataFile, columns: list[str] | None = None) -> Iterator[pa.RecordBatch]:
    """Gives the rows that are not deleted, as Spark reads them. Chosen `columns` must hold no dates or times."""
    with opened(file.location) as parquet:
        for rows in live_batches(parquet, file.deletion_vector.read() if file.deletion_vector else None, columns):
            yield rows if columns else in_our_calendar(rows, parquet.metadata)


def file_by_file(table: DeltaTable, log: DeltaLog, files: Iterable[DataFile]) -> pa.RecordBatchReader:
    """Reads these files of any table. `deltalake` reads all files, misreads old days, and refuses a widened column."""
    if unknown := log.protocol.reader_features - _READABLE_FEATURES:
        raise DeltaError(f"Unsupported table features: {', '.join(sorted(unknown))}")
    declared = pa.struct(pa.schema(table.schema().to_arrow()))
    schema, actions = pa.schema(map(plain_field, declared)), add_actions(table)
    places = {path: place for place, path in enumerate(actions["path"].to_pylist())}
    # Their values are in the log, not in the files.
    partitions = {
        name: actions[key]
        for name in table.metadata().partition_columns
        for spelled in reversed(_names(declared[name]))
        if (key := f"partition.{spelled}") in actions.column_names
    }

    def batches() -> Iterator[pa.RecordBatch]:
        for file in files:
            for rows in as_spark_reads(file):
                columns = dict(zip(schema.names, _as(rows.to_struct_array(), declared).flatten(), strict=True))
                columns |= {name: pa.repeat(of[places[file.path]], len(rows)) for name, of in partitions.items()}
                yield pa.record_batch(columns).cast(schema)

    return pa.RecordBatchReader.from_batches(schema, batches())


def _as(values: pa.Array, kind: pa.DataType) -> pa.Array:
    """Gives a file's values the table's type. Column mapping gives fields an id, and another name in files."""
    plain = plain_field(pa.field("", kind)).type
    if pa.types.is_struct(plain):
        found: dict[str | bytes | None, pa.Array] = {}
        for own, its in zip(values.type, values.flatten(), strict=True):
            found |= {own.name.lower(): its, (own.metadata or {}).get(b"PARQUET:field_id", b""): its}
        fields = []
        for field in getattr(kind, "storage_type", kind):
            its = found.get(_names(field)[0].lower(), found.get((field.metadata or {}).get(b"delta.columnMapping.id")))
            fields.append(pa.nulls(len(values), plain_field(field).type) if its is None else _as(its, field.type))
        return pa.StructArray.from_arrays(fields, fields=list(plain), mask=values.is_null())
    if not pa.types.is_nested(kind):
        return values.cast(plain)
    values = pa.concat_arrays([values])
    if pa.types.is_map(kind):
        keys, items = _as(values.keys, kind.key_type), _as(values.items, kind.item_type)
        return pa.MapArray.from_arrays(values.offsets, keys, items, plain, mask=values.is_null())
    return pa.ListArray.from_arrays(values.offsets, _as(values.values, kind.value_type), plain, mask=values.is_null())


def _names(field: pa.Field) -> tuple[str, str]:
    """Gives the field's name in files, and that in the table."""
    return (field.metadata or {}).get(b"delta.columnMapping.physicalName", b"").decode() or field.name, field.name


def may_have_old_days(log: DeltaLog) -> list[DataFile]:
    """Gives the files that neither the log's statistics nor their own footers clear."""
    foreign = [file for file in log.files if not _OUR_FOLDER.match(file.path)]
    if not (foreign and log.delta):
        return []
    actions, doubtful = add_actions(log.delta), set[str]()

    def text(name: str) -> list[str | None]:
        is_known = name in actions.column_names and not pa.types.is_nested(actions[name].type)
        return actions[name].cast(pa.string()).to_pylist() if is_known else [None] * len(actions)

    for field in log.schema["fields"]:
        if re.search("'(date|timestamp)'", repr(field["type"])) and (name := field["name"]) != log.partition_by:
            bounds = zip(*map(text, ("path", f"min.{name}", f"null_count.{name}", "num_records")), strict=True)
            doubtful |= {
                str(path) for path, low, nulls, rows in bounds if (low or "") < "1901" and nulls != (rows or "")
            }
    return [file for file in foreign if file.path in doubtful and _has_legacy_footer(file)]


def with_old_days(log: DeltaLog, checked_version: int) -> list[DataFile]:
    """Gives the files that our readers would misread. There were none at `checked_version`, our last commit."""
    return list(filter(_changes, may_have_old_days(log))) if log.version > checked_version else []


def require_our_calendar(log: DeltaLog, checked_version: int) -> None:
    if with_old_days(log, checked_version):
        raise WarehouseError(
            f"Another program has written dates before 1900 to {log.location} in Spark's legacy calendar."
            " Run that table, or `pipetree maintain`, to convert them."
        )


def _has_legacy_footer(file: DataFile) -> bool:
    with opened(file.location) as parquet:
        return any(old_columns(parquet.metadata))


def _changes(file: DataFile) -> bool:
    with opened(file.location) as parquet:
        return any(
            not converted.equals(values)
            for rows in parquet.iter_batches(use_threads=False)
            for converted, values in zip(in_our_calendar(rows, parquet.metadata).columns, rows.columns, strict=True)
            if re.search("date32|timestamp", str(values.type))
        )


def plain_field(column: pa.Field) -> pa.Field:
    """Makes the field nullable, with times in UTC. Arrow reads INT96 as a time without a zone."""
    kind = getattr(column.type, "storage_type", column.type)
    if pa.types.is_struct(kind):
        kind = pa.struct(map(plain_field, kind))
    elif pa.types.is_map(kind):
        kind = pa.map_(plain_field(kind.key_field).type, plain_field(kind.item_field).type)
    elif pa.types.is_list(kind):
        kind = pa.list_(plain_field(kind.value_field).type)
    return pa.field(column.name, pa.timestamp("us", "UTC") if pa.types.is_timestamp(kind) else kind)
