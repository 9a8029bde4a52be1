"""Column names and types from the Common Data Model's `model.json` and `*.cdm.json` files."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from pipetree_assets.config.type_names import MAX_PRECISION
from pipetree_assets.errors import SourceError
from pipetree_assets.sources.base import TIMESTAMP
from pipetree_assets.sources.staging import refuse_repeats
from pipetree_assets.storage import Location

# Any other type, such as guid, is text.
_TYPES = {
    name: kind
    for names, kind in [
        ("boolean", pa.bool_()),
        ("int16 smallinteger byte", pa.int16()),
        ("int32 integer", pa.int32()),
        ("int64 biginteger", pa.int64()),
        ("float double", pa.float64()),
        ("date", pa.date32()),
        ("datetime datetimeoffset", TIMESTAMP),
    ]
    for name in names.split()
}
_DEFAULT_SCALE = 18


@contextmanager
def understood(file: Location) -> Iterator[None]:
    """Names the file whose content is not what the format prescribes."""
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise SourceError(f"{file} is damaged, or is not the metadata of an export ({error!r}).") from error


def read_document(file: Location) -> dict[str, Any]:
    """A file that is missing, or not filled in yet, gives an empty document."""
    content = file.read_bytes().strip() if file.info() else b""
    with understood(file):
        return dict(json.loads(content or b"{}"))


def schema_of(attributes: list[dict[str, Any]], file: Location) -> pa.Schema:
    with understood(file):
        schema = pa.schema((attribute["name"], _type_of(attribute)) for attribute in attributes)
    if not schema.names:
        raise SourceError(f"{file} lists no columns for the table.")
    refuse_repeats(schema.names, str(file))
    return schema


def _type_of(attribute: dict[str, Any]) -> pa.DataType:
    written = attribute.get("dataType") or attribute["dataFormat"]
    name = (written["dataTypeReference"] if isinstance(written, dict) else written).lower()
    if name != "decimal":
        return _TYPES.get(name, _TYPES.get(attribute.get("dataFormat", "").lower(), pa.string()))
    size = {
        argument["name"]: int(argument["value"])
        for key in ("cdm:traits", "traits", "appliedTraits")
        for trait in attribute.get(key) or []
        if isinstance(trait, dict) and trait.get("traitReference") == "is.dataFormat.numeric.shaped"
        for argument in trait.get("arguments", [])
    }
    return pa.decimal128(size.get("precision", MAX_PRECISION), size.get("scale", _DEFAULT_SCALE))
