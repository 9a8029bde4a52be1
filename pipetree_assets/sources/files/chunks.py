"""Stages the chunks of rows that the CSV, JSON and Parquet readers give, once every column's type is final."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import count, groupby

import pyarrow as pa
import pyarrow.compute as pc

from pipetree_assets.config.by_name import ByName
from pipetree_assets.config.column_names import safe_name
from pipetree_assets.errors import SourceError
from pipetree_assets.partitions.days import DAY_COLUMN, day_number
from pipetree_assets.redaction import MASK
from pipetree_assets.sources.base import ParquetFiles
from pipetree_assets.sources.files.column_types import Misfit, Rules, TextColumn
from pipetree_assets.sources.files.listing import ListedFile
from pipetree_assets.sources.files.row_order import RowOrder
from pipetree_assets.sources.staging import portable_schema, stage
from pipetree_assets.storage import Location


@dataclass(frozen=True)
class Chunk:
    """Rows of one or more files. It has every column of the chunks before it."""

    columns: dict[str, pa.Array]
    # Each file's place in the listing, and how many consecutive rows come from it.
    origins: Sequence[tuple[int, int]]


def stage_chunks(
    read: Callable[[], Iterable[Chunk]], files: Sequence[ListedFile], rules: Rules, order: RowOrder | None
) -> ParquetFiles:
    """Stages on the guess that the first rows show the types, and reads again if later rows prove it wrong."""
    from_paths = _path_columns(files, rules)
    for reading in count():
        staged: list[Location] = []
        latest = pa.schema([])
        rules.unsettled = False
        rules.rows_of.clear()
        batches = (_batch_of(chunk, from_paths, files, rules, order) for chunk in read())
        for schema, group in groupby(batches, key=lambda batch: batch.schema):
            kinds = dict(zip(schema.names, schema.types, strict=True))
            rules.unsettled |= any(field.type not in (pa.null(), kinds.get(field.name)) for field in latest)
            # Parquet can't hold rows without a column. The next reading knows what later rows held.
            rules.unsettled |= reading == 0 and set(schema.types) == {pa.null()}
            latest = schema
            if not rules.unsettled:
                staged += stage(group, schema, rules.request.staging).files
        if not rules.unsettled:
            rules.find_spellings()
        if not rules.unsettled:
            break
        for file in staged:
            file.delete()
    return ParquetFiles(staged, portable_schema(latest))


def _path_columns(files: Sequence[ListedFile], rules: Rules) -> dict[str, pa.Array]:
    """Returns the columns that `name=value` folders and `{date}` give, with one value for each file."""
    names = {name.lower(): name for match in files for name in match.columns}
    by_file = [ByName(match.columns.items()) for match in files]
    day_column = (rules.request.table.partition_by or "").lower() if any(match.day for match in files) else None
    columns = {}
    if rules.request.table.merge.is_dated:
        columns[DAY_COLUMN] = pa.array([day_number(match.day or date.min) for match in files], pa.int64())
    for key, name in names.items():
        declared = pa.date32() if key == day_column else rules.options.declared_types.get(key)
        column = TextColumn(name, rules, rules.request.stored_types.get(key), declared)
        try:
            columns[name] = column.convert(pa.array([values.get(key) for values in by_file], pa.string()))
        except Misfit as misfit:
            raise SourceError(f"{files[misfit.row].file.location}: {misfit}") from None
    return columns


def _batch_of(
    chunk: Chunk, from_paths: dict[str, pa.Array], files: Sequence[ListedFile], rules: Rules, order: RowOrder | None
) -> pa.RecordBatch:
    """Counts the chunk's rows, leaves out those that an earlier run took, and adds the columns that no file holds."""
    is_new, runs = [], []
    for place, rows in chunk.origins:
        old = min(max(files[place].rows_read - rules.rows_of[place], 0), rows)
        is_new += [(False, old), (True, rows - old)]
        runs.append((place, rules.rows_of[place] + old + 1, rows - old))
        rules.rows_of[place] += rows
    columns = dict(chunk.columns)
    if any(old for _, old in is_new[::2]):
        mask = pa.concat_arrays([pa.repeat(*run) for run in is_new])
        columns = {name: values.filter(mask) for name, values in columns.items()}
    if order:
        columns[order.column] = order.values(runs, columns)
    if from_paths:
        places = pa.concat_arrays([pa.repeat(pa.scalar(place, pa.int32()), rows) for place, _, rows in runs])
        own_names = {safe_name(name).lower(): name for name in columns if rules.request.table.column_names == "safe"}
        own_names |= {name.lower(): name for name in columns}
        for name, by_file in from_paths.items():
            values = by_file.take(places)
            if name.lower() in own_names:
                values = _agreed(name, values, columns.pop(own_names[name.lower()]), places, files, rules)
            columns[name] = values
    return pa.record_batch(columns)


def _agreed(
    name: str, from_path: pa.Array, own: pa.Array, places: pa.Array, files: Sequence[ListedFile], rules: Rules
) -> pa.Array:
    """A column that is both in the path and in the file must say the same in both."""

    def plain(values: pa.Array) -> pa.Array:
        text = values.cast(pa.string())
        if pa.types.is_date(from_path.type):
            return pc.replace_substring_regex(text, r"-| 00:00:00[.0]*Z?$", "")
        return pc.utf8_ltrim(text, "0")

    try:
        row = pc.index(pc.not_equal(plain(from_path), plain(own)), True).as_py()
        if row < 0:
            return pc.coalesce(from_path, own.cast(from_path.type)) if from_path.null_count else from_path
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        row = max(pc.index(own.is_valid(), True).as_py(), 0)
    in_row = MASK if rules.request.hides(name) else own[row]
    raise SourceError(
        f"{files[places[row].as_py()].file.location}: the path says that `{name}` is `{from_path[row]}`,"
        f" but a row says `{in_row}`. Move the row, or rename one of the two columns."
    )
