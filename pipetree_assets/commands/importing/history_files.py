"""Finds the history at a path, and reads it with the readers of the file sources."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import cast

import pyarrow as pa

from pipetree_assets.commands.importing.request import ImportRequest
from pipetree_assets.commands.importing.source_types import SourceTypes
from pipetree_assets.config.model import Source, Table
from pipetree_assets.config.pipeline import System
from pipetree_assets.config.type_names import arrow_type_name
from pipetree_assets.errors import SourceError, UsageError, did_you_mean
from pipetree_assets.pipeline.run import Run
from pipetree_assets.sources.base import Extract, ParquetFiles, ReadRequest
from pipetree_assets.sources.files.contents import read_files
from pipetree_assets.sources.files.listing import ListedFile, find_files, fingerprint
from pipetree_assets.sources.files.options import FileOptions
from pipetree_assets.sources.staging import stage
from pipetree_assets.table.foreign import ForeignTable

_OPTIONS = FileOptions.model_fields.keys() - {"path", "format", "pick", "row_order"}
_ADVICE_FOR_RUNS = re.compile(r" (Once it is stored as text|If it is text, declare it)\b.*")


@dataclass(frozen=True)
class HistoryFiles:
    request: ReadRequest
    # csv, parquet or delta.
    format: str
    # Differs whenever the content may.
    fingerprint: str
    files: list[ListedFile]
    delta: ForeignTable | None = None

    @property
    def high_water_mark(self) -> int:
        return self.delta.high_water_mark if self.delta else 0

    def read(self, source: SourceTypes) -> Extract:
        if self.delta:
            with self.delta.batches() as rows:
                return Extract(stage(rows, rows.schema, self.request.staging, self.request.note))
        options = FileOptions.of(self.request)
        # Only a column that is declared as boolean may be written 0 and 1.
        declared = {name: arrow_type_name(kind) for name, kind in source.types.items() if kind == pa.bool_()}
        fitted: dict[str, object] = {"columns": declared | {name.lower(): to for name, to in options.columns.items()}}
        if source.has_empty_text and "allow_quoted_nulls" not in options.model_fields_set:
            fitted["allow_quoted_nulls"] = False
        request = replace(self.request, stored_types=source.types)
        try:
            extract = read_files(request, options.model_copy(update=fitted), self.format, self.files)
        except SourceError as error:
            raise SourceError(_in_words_of_import(str(error))) from None
        for column in pa.schema(cast(ParquetFiles, extract.data).schema):
            if (wanted := source.types.get(column.name.lower(), column.type)) != column.type:
                request.note(
                    f"`{column.name}` is {arrow_type_name(wanted)} in the source, but its history fits only "
                    f"{arrow_type_name(column.type)}; the next run opens a version wherever that makes a value differ"
                )
        return extract


def _in_words_of_import(message: str) -> str:
    """The readers speak of a system's options and a stored table."""
    message = _ADVICE_FOR_RUNS.sub("", message).replace("is stored as", "comes from the source as")
    message = message.replace(" on the system", "")
    names_option = any(f"`{name}`" in message or f"`{name}: " in message for name in _OPTIONS)
    return message + " Give such an option as --option KEY=VALUE." * names_option


def find_history(run: Run, table: Table, asked: ImportRequest, note: Callable[[str], None]) -> HistoryFiles:
    """Lists the files, and reads none of their rows."""
    for name in asked.options.keys() - _OPTIONS:
        raise UsageError(f"There is no --option `{name}`.{did_you_mean(name, _OPTIONS)} See docs/pipeline-file.md.")
    request = _read_request(run, table, asked, lambda text: note(_in_words_of_import(text)))
    FileOptions.of(request)
    place = run.locate(asked.path)
    if place.info() is None and (place / "_delta_log").children()[1]:
        if asked.options:
            raise UsageError(f"--option is for CSV and Parquet files, and {place} is a Delta table.")
        delta = ForeignTable(place)
        return HistoryFiles(request, "delta", f"{delta.id}@{delta.version}", [], delta)
    if not (files := find_files(request, asked.path)):
        raise SourceError(f"No file matches {place}. Names that start with `_` or `.` are passed over.")
    formats = {_format_of(match): match.file.location for match in (files[0], files[-1])}
    if len(formats) > 1:
        raise SourceError(
            f"{formats['parquet']} is a Parquet file and {formats['csv']} is not. "
            "Choose the files with a pattern, such as `*.parquet`."
        )
    return HistoryFiles(request, next(iter(formats)), fingerprint((match.file for match in files), ""), files)


def _format_of(match: ListedFile) -> str:
    with match.file.location.open() as stream:
        is_parquet = stream.read(4) == b"PAR1"
    return "parquet" if is_parquet or match.file.location.name.lower().endswith(".parquet") else "csv"


def _read_request(run: Run, table: Table, asked: ImportRequest, note: Callable[[str], None]) -> ReadRequest:
    system = System("--option", "csv", {**asked.options, "path": asked.path}, run.graph.pipeline.base_dir)
    request = run.read_request(table, Source(system=system.name, object=table.name), system, run.platform.scratch())
    return replace(request, init=True, full=True, note=note)
