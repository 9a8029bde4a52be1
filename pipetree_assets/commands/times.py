"""SQL that takes times, however they were kept, to timestamps and on to the form in which a table keeps them."""

from datetime import datetime

from pyspark.sql import types as T

from pipetree_assets.engine.sql_text import null
from pipetree_assets.table import clock
from pipetree_assets.table.schema.conversion import TIMES, convert

TIMESTAMP = T.TimestampType()
# The type of the audit times of `table/clock.py`, which are written `yyMMddHHmmssSSS`.
STAMP = T.LongType()


def moment(time: datetime) -> str:
    return f"cast('{time.replace(tzinfo=None).isoformat(' ')}' as timestamp)"


def as_timestamp(value: str, kind: T.DataType) -> str:
    """The result is NULL for a value that is no time, such as any number."""
    if kind == T.StringType():
        # A cast alone would take `2026` for New Year.
        return f"try_cast(if(trim({value}) rlike '^[0-9]{{4}}-[0-9]+-[0-9]+', trim({value}), null) as timestamp)"
    return f"cast({value} as timestamp)" if isinstance(kind, TIMES) else null(TIMESTAMP)


def from_stamp(stamp: str) -> str:
    """Gives a timestamp, or NULL for a number that is no stamp."""
    digits = f"if({stamp} between 0 and {10**15 - 1}L, lpad(cast({stamp} as string), 15, '0'), null)"
    parts = (f"'{sign}', substr({digits}, {place * 2 + 1}, 2)" for place, sign in enumerate(["20", *"-- ::"]))
    return f"try_cast(concat({', '.join(parts)}, '.', substr({digits}, 13, 3)) as timestamp)"


def from_timestamp(time: str, validity: T.DataType) -> str:
    """Spells a time in a table's type of `_valid_from`. In a stamp, all times before 2000 become the start of 2000."""
    if validity != STAMP:
        return convert(time, TIMESTAMP, validity)
    earliest = moment(clock.from_stamp(clock.EARLIEST))
    time = f"if({time} < {earliest}, {earliest}, {time})"
    return f"cast(date_format({time}, 'yyMMddHHmmss') as bigint) * 1000 + pmod(unix_millis({time}), 1000)"
