"""A key as one text that does not depend on its columns' types: 7, 7.0 and "7" are all `7`, and "007" is not.

Stored files are searched with Arrow, and a batch with SQL, since its rows must stay in the engine. Each writes a value
in plain digits, and then drops the zeros that `_ZEROS` names for its kind of type.
"""

import re
from collections.abc import Sequence
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

# Between the values of a key of several columns, and in place of NULL.
SEPARATOR, NULL = "\x1f", "\x1e"
# The first group of a match stays. In text only a whole number loses its zeros: `1.50` and `1.5` may be two codes.
_OF_FRACTION, _OF_WHOLE_NUMBER = "([.][0-9]*[1-9])0+$|[.]0+$", "^(-?[0-9]+)[.]0+$"
_ZEROS = dict.fromkeys(["decimal", "float", "double", "timestamp"], _OF_FRACTION) | {"string": _OF_WHOLE_NUMBER}
# Programs print numbers so, as in `-0.0` and `1e+16`.
_ZERO_OR_EXPONENT = re.compile(r"-0([.]0*)?|-?[0-9]([.][0-9]+)?[eE][-+]?[0-9]{1,3}")
# A float between these has no exponent.
_SMALLEST_FLOAT, _LARGEST_FLOAT = 1e-6, 1e18


def key_texts(columns: Sequence[pa.Array]) -> pa.Array:
    texts = [pc.fill_null(_text(column), NULL) for column in columns]
    return texts[0] if len(texts) == 1 else pc.binary_join_element_wise(*texts, SEPARATOR)


def key_text_sql(texts: Sequence[str]) -> str:
    """Gives SQL for the same text. Takes the `value_text_sql` of each column."""
    return f"concat_ws(chr({ord(SEPARATOR)}), {', '.join(f'coalesce({text}, chr({ord(NULL)}))' for text in texts)})"


def as_stored(key: str, type_names: Sequence[str]) -> str:
    """A key that the user has written, as columns of these types have it: `1.50` is `1.5` in a column of numbers."""
    return SEPARATOR.join(map(_as_stored, key.split(SEPARATOR), map(_kind, type_names)))


def _as_stored(value: str, kind: str) -> str:
    if kind in ("decimal", "float", "double") and _ZERO_OR_EXPONENT.fullmatch(value):
        number = Decimal(value)
        if kind == "decimal":
            value = f"{number:f}" if number else "0"
        else:
            return _text(pa.array([float(number)], pa.float32() if kind == "float" else pa.float64()))[0].as_py()
    return re.sub(_ZEROS[kind], r"\1", value) if kind in _ZEROS else value


def loosely(texts: pa.Array) -> pa.Array:
    """Without letter case, surrounding spaces and leading zeros, and with accents encoded in one way."""
    return pc.utf8_ltrim(pc.utf8_lower(pc.utf8_trim_whitespace(pc.utf8_normalize(texts, "NFD"))), "0")


def _kind(type_name: str) -> str:
    """Arrow's names and Spark's give the same word, such as `decimal` for `decimal128(9, 2)` and `decimal(9,2)`."""
    return re.split(r"[^a-z]", type_name.removeprefix("large_"))[0]


def _text(values: pa.Array) -> pa.Array:
    if types.is_dictionary(values.type):
        return _text(values.dictionary_decode())
    if "binary" in str(values.type):
        return pa.array([None if value is None else value.hex().upper() for value in values.to_pylist()], pa.string())
    kind = _kind(str(values.type))
    if kind == "timestamp":
        values = values.cast(pa.timestamp(values.type.unit)).cast(pa.timestamp("us"), safe=False)
    text = values.cast(pa.string())
    if kind == "decimal":
        text = _without_exponent(text, pc.is_valid(values))
    elif kind in ("float", "double"):
        is_plain = pc.less(pc.abs(values), _LARGEST_FLOAT)
        is_whole = pc.and_(is_plain, pc.equal(pc.floor(values), values))
        whole = pc.if_else(is_whole, values, pa.scalar(0, values.type)).cast(pa.int64(), safe=False)
        text = _without_exponent(text, pc.and_(is_plain, pc.greater_equal(pc.abs(values), _SMALLEST_FLOAT)))
        text = pc.if_else(is_whole, whole.cast(pa.string()), text)
    if kind not in _ZEROS or not pc.ends_with(text, "0").true_count:
        return text
    return pc.replace_substring_regex(text, _ZEROS[kind], r"\1")


def _without_exponent(numbers: pa.Array, where: pa.Array) -> pa.Array:
    has_one = pc.fill_null(pc.and_(where, pc.match_substring(numbers, "e", ignore_case=True)), False)
    plain = pa.array([f"{Decimal(number):f}" for number in numbers.filter(has_one).to_pylist()], pa.string())
    return pc.replace_with_mask(numbers, has_one, plain)


def value_text_sql(value: str, type_name: str) -> str:
    kind = _kind(type_name)
    text = f"hex({value})" if kind == "binary" else f"cast({value} as string)"
    if kind in ("float", "double"):
        whole, plain = f"try_cast({value} as bigint)", f"cast(try_cast({text} as decimal(38,20)) as string)"
        text = f"""case
            when abs({value}) < {_LARGEST_FLOAT:.0f}d and {whole} = {value} then cast({whole} as string)
            when abs({value}) between {_SMALLEST_FLOAT:f}d and {_LARGEST_FLOAT:.0f}d then coalesce({plain}, {text})
            else lower({text})
        end"""
    return f"regexp_replace({text}, '{_ZEROS[kind]}', '$1')" if kind in _ZEROS else text
