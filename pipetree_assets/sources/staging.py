"""Arrow batches become Parquet, in the types that both engines and Delta read."""

import uuid
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import chain, groupby

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import types

from pipetree_assets.config.type_names import MAX_PRECISION
from pipetree_assets.errors import SourceError
from pipetree_assets.sources.base import TIMESTAMP, ParquetFiles
from pipetree_assets.storage import Location
from pipetree_assets.storage.parquet import row_groups, write_parquet

_TOO_FINE = "Column `{}` has timestamps finer than a microsecond, which Delta can't store"
DIGITS_CUT = _TOO_FINE + "; the further digits were cut."
_FRACTION_DIGITS = {"s": 0, "ms": 3, "us": 6, "ns": 9}
_REPLACEMENTS = {
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
    pa.float16(): pa.float32(),
    pa.date64(): pa.date32(),
    pa.large_string(): pa.string(),
    pa.string_view(): pa.string(),
    pa.large_binary(): pa.binary(),
    pa.binary_view(): pa.binary(),
    # Only inside a nested type: a column of type null stays so.
    pa.null(): pa.string(),
}
_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType)


def stage(
    batches: Iterable[pa.RecordBatch],
    schema: pa.Schema,
    folder: Location,
    note: Callable[[str], None] | None = None,
) -> ParquetFiles:
    """Write the batches, whose columns are in the schema's order, to a new file in `folder`; no rows, no file.

    Digits of a timestamp past the microsecond are an error or, given `note`, are cut and noted.
    """
    portable = portable_schema(schema)
    written = pa.schema([field for field in portable if not types.is_null(field.type)])
    groups = row_groups(portable_batches(batches, portable, note))
    first = next(groups, None)
    if first is None:
        return ParquetFiles([], portable)
    if not written.names:
        raise SourceError("The source has rows, but no column holds a value in any of them.")
    target = folder / f"part-{uuid.uuid4().hex}.parquet"
    write_parquet(target, (group.select(written.names) for group in chain([first], groups)), written)
    return ParquetFiles([target], portable)


def stage_pages(pages: Iterable[pa.RecordBatch], folder: Location, note: Callable[[str], None]) -> ParquetFiles:
    """Stages one batch or more, whose columns may differ, and whose types may where one holds the other."""
    spellings: dict[str, str] = {}
    common, parts = pa.schema([]), []
    for given, group in groupby(pages, key=lambda page: page.schema):
        refuse_repeats(given.names, "The source")
        schema = pa.schema((spellings.setdefault(field.name.lower(), field.name), field.type) for field in given)
        try:
            common = pa.unify_schemas([common, schema], promote_options="permissive")
        except pa.ArrowException as error:
            raise SourceError(f"A column changes its type in mid-result. Give it one type. {error}") from None
        parts.append(stage(group, schema, folder, note))
    wanted, files = portable_schema(common), list[Location]()
    for part in parts:
        written = pa.schema(wanted.field(field.name) for field in part.schema if not types.is_null(field.type))
        if all(field == part.schema.field(field.name) for field in written):
            files += part.files
            continue
        for file in part.files:
            with file.open() as stream:
                files += stage(pq.ParquetFile(stream).iter_batches(), written, folder, note).files
            file.delete()
    return ParquetFiles(files, wanted)


def portable_schema(schema: pa.Schema) -> pa.Schema:
    """Returns the schema that `stage` turns this one into."""
    refuse_repeats(schema.names, "The source")
    return pa.schema(
        (field.name, field.type if types.is_null(field.type) else _portable_type(field.type, field.name))
        for field in schema
    )


def refuse_repeats(names: Iterable[str], owner: str, advice: str = "Rename one.") -> None:
    seen: dict[str, str] = {}
    for name in names:
        if name.lower() in seen:
            raise SourceError(
                f"{owner} has two columns of one name, `{seen[name.lower()]}` and `{name}`"
                f" (letter case does not count). {advice}"
            )
        seen[name.lower()] = name


def _portable_type(kind: pa.DataType, column: str) -> pa.DataType:
    if isinstance(kind, pa.BaseExtensionType):
        return _portable_type(kind.storage_type, column)
    if types.is_dictionary(kind) or types.is_run_end_encoded(kind):
        return _portable_type(kind.value_type, column)
    if types.is_map(kind):
        return pa.map_(_portable_type(kind.key_type, column), _portable_type(kind.item_type, column))
    if isinstance(kind, _LISTS):
        return pa.list_(_portable_type(kind.value_type, column))
    if types.is_struct(kind) and kind.num_fields:
        refuse_repeats(kind.names, f"The struct `{column}`")
        return pa.struct([(field.name, _portable_type(field.type, column)) for field in kind])
    if types.is_nested(kind) or types.is_interval(kind):
        raise SourceError(f"Column `{column}` has the type {kind}, which Delta can't store. Cast it in the source.")
    if types.is_decimal(kind):
        scale = max(kind.scale, 0)
        precision = max(kind.precision - kind.scale, 0) + scale
        return pa.decimal128(precision, scale) if precision <= MAX_PRECISION else pa.string()
    if types.is_timestamp(kind):
        return TIMESTAMP
    if types.is_time(kind) or types.is_duration(kind):
        return pa.string()
    if types.is_fixed_size_binary(kind):
        return pa.binary()
    return _REPLACEMENTS.get(kind, kind)


def portable_batches(
    batches: Iterable[pa.RecordBatch], schema: pa.Schema, note: Callable[[str], None] | None
) -> Iterator[pa.RecordBatch]:
    note_once = cache(note) if note else None
    for batch in batches:
        columns = [conform(values, field, note_once) for values, field in zip(batch.columns, schema, strict=True)]
        yield pa.RecordBatch.from_arrays(columns, schema=schema)


def conform(values: pa.Array, field: pa.Field, note: Callable[[str], None] | None) -> pa.Array:
    """Returns the values in the field's portable type."""

    def cut_nanoseconds() -> None:
        if note is None:
            raise SourceError(f"{_TOO_FINE.format(field.name)}. Round them in the source, or deliver them as text.")
        note(DIGITS_CUT.format(field.name))

    try:
        return _convert(values, field.type, cut_nanoseconds)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError) as error:
        raise SourceError(f"Column `{field.name}` can't be stored as {field.type}: {error}") from error


def _convert(values: pa.Array, target: pa.DataType, cut_nanoseconds: Callable[[], None]) -> pa.Array:
    kind = values.type
    if kind == target:
        return values
    if types.is_null(kind):
        return pa.nulls(len(values), target)
    if isinstance(kind, pa.BaseExtensionType):
        return _convert(values.storage, target, cut_nanoseconds)
    if types.is_dictionary(kind):
        return _convert(values.dictionary_decode(), target, cut_nanoseconds)
    if types.is_run_end_encoded(kind):
        return _convert(pc.run_end_decode(values), target, cut_nanoseconds)
    if types.is_struct(kind):
        present = dict(zip((name.lower() for name in kind.names), values.flatten(), strict=True))
        absent = pa.nulls(len(values))
        fields = [_convert(present.get(field.name.lower(), absent), field.type, cut_nanoseconds) for field in target]
        return pa.StructArray.from_arrays(fields, fields=list(target), mask=values.is_null())
    if types.is_map(kind):
        # A slice would bring the keys and items of the whole array.
        values = pa.concat_arrays([values])
        keys = _convert(values.keys, target.key_type, cut_nanoseconds)
        items = _convert(values.items, target.item_type, cut_nanoseconds)
        return pa.MapArray.from_arrays(values.offsets, keys, items, target, mask=values.is_null())
    if isinstance(kind, _LISTS):
        items = _convert(values.flatten(), target.value_type, cut_nanoseconds)
        return pa.ListArray.from_arrays(_list_offsets(values), items, target, mask=values.is_null())
    if types.is_duration(kind):
        digits = _FRACTION_DIGITS[kind.unit]
        text = pc.utf8_lpad(pc.abs_checked(values.cast(pa.int64())).cast(pa.string()), digits + 1, "0")
        seconds = pc.utf8_replace_slice(text, -digits, -digits, ".") if digits else text
        return pc.binary_join_element_wise(pc.if_else(pc.less(pc.sign(values), 0), "-PT", "PT"), seconds, "S", "")
    if types.is_timestamp(kind) and kind.unit == "ns":
        whole = pc.floor_temporal(values.cast(pa.timestamp("ns")), unit="microsecond")
        if not whole.equals(values.cast(pa.timestamp("ns"))):
            cut_nanoseconds()
        values = whole
    return values.cast(target)


def _list_offsets(lists: pa.Array) -> pa.Array:
    """Returns where each list starts in `lists.flatten()`, and where the last one ends."""
    lengths = pc.list_value_length(lists).fill_null(0).cast(pa.int32())
    return pa.concat_arrays([pa.array([0], pa.int32()), pc.cumulative_sum_checked(lengths)])
