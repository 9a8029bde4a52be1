"""Text becomes a given type exactly, or not at all."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from pipetree_assets.sources.base import TIMESTAMP
from pipetree_assets.sources.values.times import to_iso

_NUMBER = r"-?((0|[1-9]\d*)(\.\d+)?|\.\d+)([eE][+-]?\d{1,3})?"
NOT_FINITE = r"NaN|nan|-?(Infinity|inf)"
_UNMISTAKABLE = [
    day + time for day in ("yyyy/M/d", "d MMM yyyy", "d-MMM-yyyy", "MMM d, yyyy") for time in ("", " H:mm", " H:mm:ss")
]
# A failing cast is slow, so a few values are tried first.
_PROBE = 64
# A double is printed with up to 17 digits, and holds every whole number of up to 15.
_DOUBLE_DIGITS, _SAFE_DIGITS = 17, 15


class _Inexact(ValueError):
    pass


@dataclass(frozen=True)
class Spelling:
    """A spelling says how a source writes its values."""

    # Once the decimal mark is named, the other mark, a space or `'` may group thousands.
    decimal: str | None = None
    date_format: str | None = None
    timestamp_format: str | None = None
    # Spaces around a value that is not text mean nothing.
    padded: bool = True
    # The one sign, such as `$`, that amounts may have.
    currency: str | None = None

    def completed(self, options: Mapping[str, Any]) -> "Spelling":
        """Returns a copy that also has those of the options that this spelling does not set."""
        return replace(self, **{option: value for option, value in options.items() if not getattr(self, option)})


def matches(text: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(text, f"^(?:{pattern})$")


def every(conditions: pa.Array) -> bool:
    return pc.all(conditions, min_count=0).as_py()


def parse(
    text: pa.Array,
    kind: pa.DataType,
    spelling: Spelling,
    *,
    declared: bool = False,
    cut_nanoseconds: Callable[[], None] = lambda: None,
) -> pa.Array | None:
    """Returns None unless every value fits. A `declared` number may be written `+007`, and a boolean 0 or 1."""
    if types.is_string(kind):
        return text
    if len(text) > _PROBE and parse(text.drop_null()[:_PROBE], kind, spelling, declared=declared) is None:
        return None
    try:
        if text.null_count == len(text):
            return pa.nulls(len(text), kind)
        if types.is_boolean(kind):
            _require(declared or every(pc.ascii_is_alpha(text)))
            return text.cast(kind)
        if types.is_date(kind):
            return _times(text, [spelling.date_format], lambda iso: _in_calendar(iso, kind))
        if types.is_timestamp(kind):
            formats = [spelling.timestamp_format, spelling.date_format]
            return _times(text, formats, lambda iso: _timestamps(iso, cut_nanoseconds))
        if types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind):
            return _numbers(_plain_digits(text, spelling.decimal), kind, declared)
    except (_Inexact, pa.ArrowInvalid):
        pass
    return None


def first_misfit(text: pa.Array, fits: Callable[[pa.Array], bool]) -> int:
    """Returns the place of the first value that keeps `text` from fitting."""
    start, end = 0, len(text)
    while end - start > 1:
        middle = (start + end) // 2
        start, end = (middle, end) if fits(text[start:middle]) else (start, middle)
    return start


def _require(condition: bool) -> None:
    if not condition:
        raise _Inexact


def _plain_digits(text: pa.Array, decimal: str | None) -> pa.Array:
    if decimal is None:
        return text
    grouping = "[" + (",.".replace(decimal, "")) + " '’\u00a0\u202f]"
    grouped = pc.match_substring_regex(text, grouping)
    if grouped.true_count:
        _require(every(matches(text.filter(grouped), rf"-?[1-9]\d{{0,2}}({grouping}\d{{3}})+(\{decimal}\d+)?")))
        text = pc.replace_substring_regex(text, grouping, "")
    return pc.replace_substring(text, ",", ".")


def _numbers(text: pa.Array, kind: pa.DataType, declared: bool) -> pa.Array:
    try:
        return _number_type(text, kind, declared)
    except (_Inexact, pa.ArrowInvalid):
        if not declared:
            raise
    text = pc.replace_substring_regex(text, r"^(?:\+|(-))?0*(\d)", r"\1\2")
    return _number_type(pc.replace_substring_regex(text, r"^(-?\d+)\.0+$", r"\1"), kind, declared)


def _number_type(text: pa.Array, kind: pa.DataType, declared: bool) -> pa.Array:
    if types.is_integer(kind):
        numbers = text.cast(kind)
        # The cast also takes `007` and `0x1F`.
        _require(numbers.cast(pa.string()).equals(text) or every(matches(text, r"-?(0|[1-9]\d*)")))
        return numbers
    if types.is_decimal(kind):
        _require(every(matches(text, _NUMBER)))
        numbers = text.cast(kind)
        # Arrow's parser wraps around on numbers far too long for the type.
        exact = text.cast(pa.float64())
        error = pc.abs(pc.subtract(numbers.cast(pa.float64()), exact))
        _require(every(pc.less_equal(error, pc.multiply(pc.abs(exact), 1e-9))) and every(pc.is_finite(exact)))
        return numbers
    _require(every(matches(text, f"{_NUMBER}|{NOT_FINITE}")))
    numbers = text.cast(kind)
    _require(every(matches(text.filter(pc.is_inf(numbers)), NOT_FINITE)))
    _require(every(matches(text.filter(pc.equal(numbers, 0)), r"[-0.]+([eE].*)?")))
    if not declared:
        _require_all_digits_kept(text, numbers)
    return numbers


def _require_all_digits_kept(text: pa.Array, numbers: pa.Array) -> None:
    if numbers.type == pa.float32():
        printed, exact = numbers.cast(pa.string()).cast(pa.float64()), text.cast(pa.float64())
        _require(every(pc.or_(pc.equal(printed, exact), pc.is_nan(exact))))
    long = text.filter(pc.greater(pc.binary_length(text), _SAFE_DIGITS))
    if len(long):
        too_many = rf"^[-0.]*[1-9](\.?\d){{{_DOUBLE_DIGITS - 1},}}\.?[1-9]"
        _require(not pc.match_substring_regex(long, too_many).true_count)
        # The casts refuse what is too long for a bigint, and what a double would round.
        long.filter(matches(long, r"-?\d+")).cast(pa.int64()).cast(pa.float64())


def _times(text: pa.Array, formats: list[str | None], from_iso: Callable[[pa.Array], pa.Array]) -> pa.Array:
    text = reduce(to_iso, filter(None, formats), text)
    try:
        return from_iso(text)
    except (_Inexact, pa.ArrowInvalid):
        # One quick look spares most text the trial of each format.
        _require(pc.match_substring_regex(text, r"^(\d{4}/|\d\d?[ -][A-Za-z]{3}|[A-Za-z]{3,9} \d\d?,)").true_count > 0)
    return from_iso(reduce(to_iso, _UNMISTAKABLE, text))


def _timestamps(text: pa.Array, cut_nanoseconds: Callable[[], None]) -> pa.Array:
    for kind in (TIMESTAMP, pa.timestamp("us")):
        try:
            text.drop_null()[:_PROBE].cast(kind)
            return _in_calendar(text, kind).cast(TIMESTAMP)
        except pa.ArrowInvalid:
            continue
    # Zones on some values only, or more than six digits after the second.
    _require(every(pc.match_substring_regex(text, r"^\d{4}-\d\d-\d\d")))
    finer = pc.match_substring_regex(text, r"\.\d{6}0*[1-9]").true_count
    text = pc.replace_substring_regex(text, r"(\.\d{6})\d+", r"\1")
    text = pc.replace_substring_regex(text, r" ?UTC$| (Z|[+-][\d:]+)$", r"\1")
    zoned = pc.match_substring_regex(text, r"[T ].*[Z+-]")
    nothing = pa.scalar(None, pa.string())
    times = pc.coalesce(
        _in_calendar(pc.if_else(zoned, text, nothing), TIMESTAMP),
        _in_calendar(pc.if_else(zoned, nothing, text), pa.timestamp("us")).cast(TIMESTAMP),
    )
    if finer:
        cut_nanoseconds()
    return times


def _in_calendar(text: pa.Array, kind: pa.DataType) -> pa.Array:
    _require(not pc.starts_with(text, "0000").true_count)
    return text.cast(kind)
