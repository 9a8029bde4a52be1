"""A key as one text that does not depend on its columns' types: 7, 7.0 and "7" are all `7`, and "007" is not.

This is for Arrow, which searches files. `merge/batch/erased_keys.py` writes the same text in SQL, for batches.
"""

import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

# Between the values of a key of several columns, and in place of NULL.
SEPARATOR, NULL = "\x1f", "\x1e"
WHOLE_NUMBER = "^(-?[0-9]+)[.]0+$"
# A float below this is written as a whole number if it is one.
WHOLE_FLOAT_LIMIT = 1e18


def key_texts(columns: Sequence[pa.Array]) -> pa.Array:
    texts = [pc.fill_null(_text(column), NULL) for column in columns]
    return texts[0] if len(texts) == 1 else pc.binary_join_element_wise(*texts, SEPARATOR)


def shortest_number(text: str) -> str:
    """`1.50` gives `1.5`, and `7.00` gives `7`. Text that is no such number stays."""
    return text.rstrip("0").rstrip(".") if re.fullmatch(r"-?[0-9]+[.][0-9]+", text) else text


def loosely(texts: pa.Array) -> pa.Array:
    """Without letter case, surrounding spaces and leading zeros, and with accents encoded in one way."""
    return pc.utf8_ltrim(pc.utf8_lower(pc.utf8_trim_whitespace(pc.utf8_normalize(texts, "NFD"))), "0")


def _text(values: pa.Array) -> pa.Array:
    kind = values.type
    if types.is_dictionary(kind):
        return _text(values.dictionary_decode())
    if types.is_timestamp(kind):
        text = values.cast(pa.timestamp(kind.unit)).cast(pa.timestamp("us"), safe=False).cast(pa.string())
        return pc.utf8_rtrim(pc.utf8_rtrim(text, "0"), ".")
    if types.is_floating(kind):
        is_whole = pc.and_(pc.equal(pc.floor(values), values), pc.less(pc.abs(values), WHOLE_FLOAT_LIMIT))
        whole = pc.if_else(is_whole, values, pa.scalar(0, kind)).cast(pa.int64(), safe=False)
        return pc.if_else(is_whole, whole.cast(pa.string()), values.cast(pa.string()))
    if types.is_decimal(kind):
        text = values.cast(pa.string())
        # Arrow writes small numbers with an exponent: 0 can be `0E-10`.
        is_small = pc.fill_null(pc.match_substring(text, "E"), False)
        plain = pa.array([f"{value:f}" for value in values.filter(is_small).to_pylist()], pa.string())
        text = pc.replace_with_mask(text, is_small, plain)
        return pc.utf8_rtrim(pc.utf8_rtrim(text, "0"), ".") if kind.scale > 0 else text
    if "binary" in str(kind):
        return pa.array([None if value is None else value.hex().upper() for value in values.to_pylist()], pa.string())
    text = values.cast(pa.string())
    if types.is_integer(kind) or not pc.match_substring(text, ".0").true_count:
        return text
    return pc.replace_substring_regex(text, WHOLE_NUMBER, r"\1")
