"""Values and rows as text."""

import json
import math
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

from pipetree_assets.report.digest import one_line


def table_lines(columns: list[str], rows: Iterable[Sequence[Any]]) -> list[str]:
    cells = [["NULL" if value is None else one_line(text_of(value)) for value in row] for row in rows]
    lines = [[one_line(column) for column in columns], *cells]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]


def as_json(value: Any) -> str:
    """Unlike `json.dumps`, this keeps every digit of a decimal."""
    match value:
        case dict():
            return "{" + ", ".join(f"{as_json(text_of(name))}: {as_json(item)}" for name, item in value.items()) + "}"
        case list():
            return "[" + ", ".join(map(as_json, value)) + "]"
        case Decimal():
            return text_of(value)
        case None | int() | str():
            return json.dumps(value, ensure_ascii=False)
    return json.dumps(value if isinstance(value, float) and math.isfinite(value) else text_of(value))


def text_of(value: Any) -> str:
    match value:
        case bool() | dict() | list():
            return as_json(value)
        case bytes():
            return value.hex()
        case Decimal():
            return f"{value:f}"
        case float():
            return json.dumps(value)
    return str(value)
