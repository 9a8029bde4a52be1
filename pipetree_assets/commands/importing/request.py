"""An import as it was asked for."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from typing import Any


@dataclass(frozen=True)
class ImportRequest:
    # Absolute, or a URL.
    path: str
    valid_from: str | None = None
    valid_to: str | None = None
    surrogate_key: str | None = None
    # A version that ends on this day or later is still valid.
    open_end: date | None = None
    # Options of a file system, such as `encoding`.
    options: Mapping[str, Any] = field(default_factory=dict)
