"""Sizes in bytes, as people write them."""

import os
import re

from pipetree_assets.errors import UsageError


def parse_size(text: str) -> int:
    """Returns 0 if the text is no size."""
    match = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*([KMGT])(?:i?B)?\s*", text, re.IGNORECASE)
    return int(float(match[1]) * 1024 ** ("KMGT".index(match[2].upper()) + 1)) if match else 0


def chosen_file_size() -> int | None:
    if not (given := os.environ.get("PIPETREE_FILE_SIZE")):
        return None
    if not (size := parse_size(given)):
        raise UsageError(f"PIPETREE_FILE_SIZE is `{given}`. Write a size, such as 64MB.")
    return size
