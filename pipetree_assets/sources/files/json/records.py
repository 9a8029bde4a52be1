"""Rows that come as dicts. They are written as JSON Lines and read back, so they are typed as a JSON file is."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import date, time
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID, uuid4

import pyarrow as pa

from pipetree_assets.config.file_options import TypingOptions
from pipetree_assets.config.pipeline import System
from pipetree_assets.errors import SourceError
from pipetree_assets.sources.base import Extract, ParquetFiles, ReadRequest
from pipetree_assets.sources.files.contents import read_files
from pipetree_assets.sources.files.listing import ListedFile
from pipetree_assets.sources.files.options import FileOptions

# Python's encoder can't write a decimal as a number. It writes text between these, and they go with its quotes.
_OPEN, _CLOSE = uuid4().hex, uuid4().hex


def read_records(
    request: ReadRequest, rows: Iterable[Mapping[str, Any]], origin: str, options: Mapping[str, Any], *, is_whole: bool
) -> Extract:
    """Only those `options` count that say how to type values. Messages call the rows `origin`."""
    file, encode = request.staging / "records.jsonl", json.JSONEncoder(default=_plain).encode
    with file.writer() as stream:
        for number, row in enumerate(rows, start=1):
            try:
                line = encode(row).replace(f'"{_OPEN}', "").replace(f'{_CLOSE}"', "")
            except (TypeError, ValueError) as error:
                raise SourceError(f"{origin}, row {number}: {error}") from None
            stream.write(f"{line}\n".encode())
    typing = {key: value for key, value in options.items() if key in TypingOptions.model_fields}
    request = replace(request, system=System(request.system.name, "json", {"path": origin, **typing}))
    try:
        listed = [ListedFile(info, {}, None) for info in [file.info()] if info]
        extract = read_files(request, FileOptions.of(request), "json", listed)
    except SourceError as error:
        raise SourceError(str(error).replace(f"{file}, line", f"{origin}, row").replace(str(file), origin)) from None
    file.delete()
    if is_whole or not isinstance(extract.data, ParquetFiles):
        return extract
    return replace(extract, data=_with_stored_columns(request, extract.data))


def _with_stored_columns(request: ReadRequest, data: ParquetFiles) -> ParquetFiles:
    """Many APIs leave an empty field out. In a few changed rows, that does not mean that its column is gone."""
    schema, name_for = data.schema, request.table.name_for
    present = {name_for(name).lower() for name in schema.names}
    absent = [name for name in request.stored_names if name_for(name).lower() not in present]
    empty = [pa.field(name, request.stored_types.get(name.lower(), pa.null())) for name in absent]
    return replace(data, schema=pa.schema([*schema, *empty]))


def _plain(value: Any) -> Any:
    match value:
        case Decimal():
            return f"{_OPEN}{value:f}{_CLOSE}"
        case date() | time():
            return value.isoformat()
        case UUID():
            return str(value)
        case Enum():
            return value.value
        case Mapping():
            return dict(value)
    raise TypeError(f"JSON has no {type(value).__name__}. Convert the value, or yield Arrow tables.")
