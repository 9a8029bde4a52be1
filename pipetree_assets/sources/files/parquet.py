"""Parquet files are read where they are if the engines can, and converted otherwise."""

from base64 import b64decode
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import types

from pipetree_assets.errors import SourceError
from pipetree_assets.sources.files.chunks import Chunk
from pipetree_assets.sources.files.column_types import Rules
from pipetree_assets.sources.files.listing import ListedFile, for_each
from pipetree_assets.sources.staging import conform, portable_schema, refuse_repeats
from pipetree_assets.storage import Location
from pipetree_assets.storage.old_calendar import in_our_calendar, old_columns

_BATCH_BYTES = 16 << 20
_BATCH_ROWS = 128 << 10
_CODECS = ("UNCOMPRESSED", "SNAPPY", "GZIP", "ZSTD")
# A file starts with the four bytes `PAR1`.
_FIRST_PAGE = 4


class ParquetSource:
    def __init__(self, files: Sequence[ListedFile], rules: Rules) -> None:
        self._files, self._rules = files, rules
        locations = [match.file.location for match in files]
        footers = for_each(partial(_footer, rules.options.rename), locations)
        fields: dict[str, pa.Field] = {}
        for place, ((schema, _, rows), file) in enumerate(zip(footers, locations, strict=True)):
            rules.rows_of[place] = rows
            rules.columns_of[place].update(schema.names)
            for field in schema:
                fields[field.name.lower()] = _common_field(fields.get(field.name.lower(), field), field, file)
        self.schema = pa.schema(fields.values())
        self.readable_in_place = (
            not any(match.columns for match in files)
            # The engines pass over other names.
            and all(file.name.endswith(".parquet") and file.name[0] not in "_." for file in locations)
            and all(
                plain and all(fields[field.name.lower()] == field for field in schema) for schema, plain, _ in footers
            )
        )

    def chunks(self) -> Iterator[Chunk]:
        for place, match in enumerate(self._files):
            with _opened(match.file.location) as file:
                yield self._chunk(pa.record_batch({}), place)
                for group in range(file.num_row_groups):
                    size = file.metadata.row_group(group)
                    rows = min(_BATCH_ROWS, _BATCH_BYTES * size.num_rows // max(size.total_byte_size, 1) + 1)
                    for batch in file.iter_batches(rows, row_groups=[group]):
                        yield self._chunk(in_our_calendar(batch, file.metadata), place)

    def _chunk(self, batch: pa.RecordBatch, place: int) -> Chunk:
        rename = self._rules.options.rename
        pairs = zip(batch.schema.names, batch.columns, strict=True)
        present = {rename.get(name, name).lower(): values for name, values in pairs}
        absent = pa.nulls(len(batch))
        columns = {
            field.name: conform(present.get(field.name.lower(), absent), field, self._note) for field in self.schema
        }
        return Chunk(columns, [(place, len(batch))])

    def _note(self, text: str) -> None:
        self._rules.note_once("", text, text)


@contextmanager
def _opened(file: Location) -> Iterator[pq.ParquetFile]:
    with file.open() as stream:
        try:
            # Read as nanoseconds, the old INT96 timestamps wrap around outside the years 1677 to 2262.
            yield pq.ParquetFile(stream, coerce_int96_timestamp_unit="us", pre_buffer=False, buffer_size=4 << 20)
        except SourceError as error:
            raise SourceError(f"{file}: {error}") from error
        except (pa.ArrowException, OSError) as error:
            if getattr(error, "errno", None):
                raise
            raise SourceError(f"{file} is not a Parquet file, or is damaged or cut off: {error}") from error


def _footer(rename: Mapping[str, str], file: Location) -> tuple[pa.Schema, bool, int]:
    """Returns the file's portable schema, whether both engines read its columns as that, and its row count."""
    with _opened(file) as parquet:
        named = pa.schema(field.with_name(rename.get(field.name, field.name)) for field in parquet.schema_arrow)
        refuse_repeats(named.names, "The file", "Give one another name with `rename` on the system.")
        portable = portable_schema(named)
        # The embedded engine goes by the Arrow schema that the writer left, and refuses a dictionary, for one.
        left = (parquet.metadata.metadata or {}).get(b"ARROW:schema")
        own = pa.ipc.read_schema(pa.py_buffer(b64decode(left))) if left else parquet.schema_arrow
        old_times = any([*old_columns(parquet.metadata), *(each.physical_type == "INT96" for each in parquet.schema)])
        is_plain = not old_times and own.names == portable.names and all(map(_reads_as, own.types, portable.types))
        return portable, is_plain and _is_regular(parquet.metadata), parquet.metadata.num_rows


def _is_regular(footer: pq.FileMetaData) -> bool:
    """Arrow forgives some writers' wrong counts and offsets, and knows more codecs. The engines do not."""
    groups = [footer.row_group(place) for place in range(footer.num_row_groups)]
    return footer.num_rows == sum(group.num_rows for group in groups) and all(
        column.compression in _CODECS
        and column.data_page_offset >= _FIRST_PAGE
        and (not column.has_dictionary_page or _FIRST_PAGE <= column.dictionary_page_offset < column.data_page_offset)
        for group in groups
        if group.num_rows
        for column in map(group.column, range(group.num_columns))
    )


def _reads_as(kind: pa.DataType, portable: pa.DataType) -> bool:
    if types.is_struct(kind):
        return all(_reads_as(own.type, field.type) for own, field in zip(kind, portable, strict=True))
    if types.is_list(kind):
        return _reads_as(kind.value_type, portable.value_type)
    if types.is_map(kind):
        return _reads_as(kind.key_type, portable.key_type) and _reads_as(kind.item_type, portable.item_type)
    if types.is_timestamp(kind):
        return kind.unit in ("ms", "us")
    return not types.is_null(kind) and (kind == portable or kind in (pa.large_string(), pa.large_binary()))


def _common_field(known: pa.Field, field: pa.Field, file: Location) -> pa.Field:
    kinds = (known.type, field.type)
    if known.type == field.type:
        return known
    try:
        if not _rounds(*kinds):
            schemas = [pa.schema([(known.name, kind)]) for kind in kinds]
            return portable_schema(pa.unify_schemas(schemas, promote_options="permissive")).field(0)
    except (pa.ArrowTypeError, pa.ArrowInvalid):
        pass
    raise SourceError(
        f"{file}: column `{field.name}` is {field.type} here, but {known.type} in the files before it,"
        " and no type holds both. Write the files with one type, or narrow `path`."
    )


def _rounds(first: pa.DataType, second: pa.DataType) -> bool:
    """Says whether Arrow would unite the two by turning a decimal into a float, or text into bytes."""
    if types.is_struct(first) and types.is_struct(second):
        return any(_rounds(field.type, second.field(field.name).type) for field in first if field.name in second.names)
    if first.num_fields == second.num_fields == 1:
        return _rounds(first.field(0).type, second.field(0).type)
    kinds = {first, second}
    decimal_and_float = any(map(types.is_decimal, kinds)) and any(map(types.is_floating, kinds))
    return decimal_and_float or kinds == {pa.string(), pa.binary()}
