"""Dates and times in a given format become ISO 8601 text.

Arrow's `strptime` is of no use here: it reads 31 February as 3 March, and knows no fractions of a second.
"""

import pyarrow as pa
import pyarrow.compute as pc

from pipetree_assets.sources.values.time_formats import MONTH_NAMES, time_pattern

# By the hour as written, the hour of the day. `13:00 AM` is no time.
_AM_HOURS = pa.array([str(hour % 12) if hour <= 12 else "99" for hour in range(24)])
_PM_HOURS = pa.array([str(hour % 12 + 12) for hour in range(24)])


def to_iso(text: pa.Array, written: str) -> pa.Array:
    """Values in the format are rewritten, valid or not; the others stay as they are."""
    matches = pc.extract_regex(text, time_pattern(written))
    if matches.null_count == len(matches):
        return text
    field = dict(zip(matches.type.names, matches.flatten(), strict=True))

    def two_digits(name: str) -> pa.Array | str:
        return pc.utf8_lpad(field[name], 2, "0") if name in field else "00"

    if "short_year" in field:
        field["year"] = pc.binary_join_element_wise("20", field["short_year"], "")
    if "month_name" in field:
        place = pc.index_in(pc.ascii_lower(field["month_name"]), pa.array(MONTH_NAMES))
        field["month"] = pa.array([str(month) for month in range(1, 13)] * 2).take(place)
    if "half" in field:
        hour = field["hour"].cast(pa.int64())
        is_pm = pc.equal(pc.ascii_lower(field["half"]), "pm")
        field["hour"] = pc.if_else(is_pm, _PM_HOURS.take(hour), _AM_HOURS.take(hour))
    parts = [field["year"], "-", two_digits("month"), "-", two_digits("day")]
    if "hour" in field:
        parts += ["T", two_digits("hour"), ":", two_digits("minute"), ":", two_digits("second")]
        parts += [".", field["fraction"]] if "fraction" in field else []
        parts += [pc.ascii_upper(field["zone"])] if "zone" in field else []
    return pc.coalesce(pc.binary_join_element_wise(*parts, ""), text)
