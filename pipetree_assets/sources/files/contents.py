"""Reads listed files of one format. Imported late: a run that finds its files unchanged needs none of the parsers."""

from collections.abc import Sequence
from functools import partial

import pyarrow as pa

from pipetree_assets.errors import SourceError, did_you_mean
from pipetree_assets.partitions.days import DAY_COLUMN
from pipetree_assets.sources.base import Extract, ParquetFiles, ReadRequest
from pipetree_assets.sources.files.chunks import stage_chunks
from pipetree_assets.sources.files.column_types import Rules
from pipetree_assets.sources.files.csv.reader import CsvFiles
from pipetree_assets.sources.files.dated import are_large, files_by_day
from pipetree_assets.sources.files.excel.reader import ExcelFiles
from pipetree_assets.sources.files.json.reader import JsonFiles
from pipetree_assets.sources.files.listing import ListedFile, unchanged, verify_unchanged
from pipetree_assets.sources.files.options import FileOptions
from pipetree_assets.sources.files.parquet import ParquetSource
from pipetree_assets.sources.files.row_order import RowOrder
from pipetree_assets.sources.values.parse import Spelling
from pipetree_assets.storage import FileInfo

_FORMATS: dict[str, type[CsvFiles | JsonFiles | ParquetSource]] = {
    "csv": CsvFiles,
    "excel": ExcelFiles,
    "json": JsonFiles,
    "parquet": ParquetSource,
}


def read_files(request: ReadRequest, options: FileOptions, file_format: str, files: Sequence[ListedFile]) -> Extract:
    is_csv, is_dated = file_format in ("csv", "excel"), request.table.merge.is_dated
    spelling = Spelling(options.decimal if is_csv else None, options.date_format, options.timestamp_format, is_csv)
    rules = Rules(request, options, spelling, spellings=dict(request.memory.get("spellings", {})))
    listed = [match.file for match in files]
    with unchanged(listed):
        source = _FORMATS[file_format](files, rules)
        order = RowOrder(request, options.row_order, listed) if options.row_order else None
        is_plain = not order and (not is_dated or are_large(files, rules))
        if isinstance(source, ParquetSource) and source.readable_in_place and is_plain:
            in_place = ParquetFiles([file.location for file in listed], source.schema)
            days = files_by_day(files, rules, in_place=True) if is_dated else {}
            return Extract(in_place, verify=partial(verify_unchanged, listed), days=days)
        staged = stage_chunks(source.chunks, files, rules, order)
    remembered = {"spellings": rules.spellings, "row_order": order and order.deliveries}
    memory = {key: entries for key, entries in remembered.items() if entries}
    for place, file in enumerate(listed if is_dated else []):
        if not rules.columns_of[place]:
            _refuse_missing_header(request, options, file)
        if options.row_order:
            rules.columns_of[place].add(options.row_order)
    if (files or is_dated) and not set(staged.schema.names) - {DAY_COLUMN}:
        staged = ParquetFiles([], _schema_without_rows(request, options, listed[:1]))
    else:
        _note_misspelled_columns(request, options, staged.schema.names)
    days = files_by_day(files, rules, in_place=False) if is_dated else {}
    return Extract(staged, memory, days=days, rows_by_file=[rules.rows_of[place] for place in range(len(files))])


def _note_misspelled_columns(request: ReadRequest, options: FileOptions, names: Sequence[str]) -> None:
    """Tables that share a system share its `columns`, so only a likely typing error is noted."""
    declared, found = options.declared_types, {name.lower() for name in names}
    undeclared = [name for name in names if name.lower() not in declared]
    for name in options.columns:
        if name.lower() not in found and (advice := did_you_mean(name, undeclared)):
            request.note(f"`columns` names `{name}`, which the files do not have.{advice}")


def _refuse_missing_header(request: ReadRequest, options: FileOptions, file: FileInfo) -> None:
    has_no_header = options.header is False or (options.names and options.header is None)
    if request.system.type in ("csv", "excel") and not has_no_header:
        raise SourceError(f"{file.location} is empty: it has not even a header. Was it cut off?")


def _schema_without_rows(request: ReadRequest, options: FileOptions, files: Sequence[FileInfo]) -> pa.Schema:
    """Files such as `[]` name no columns, which does not mean that the table's have been removed."""
    for file in files:
        _refuse_missing_header(request, options, file)
        if not request.stored_types:
            raise SourceError(
                f"{file.location} has no rows, so the table's columns are not known. Run again once it has."
            )
    names = request.stored_names or list(request.stored_types)
    return pa.schema((name, request.stored_types.get(name.lower(), pa.null())) for name in names)
