"""SQL that takes the history's times, however they were kept, to the form in which the table keeps them."""

from datetime import datetime

from pyspark.sql import types as T

from pipetree_assets.engine.sql_text import null
from pipetree_assets.table import clock
from pipetree_assets.table.conversion import TIMES

TIMESTAMP = T.TimestampType()


def moment(time: datetime) -> str:
    return f"cast('{time.replace(tzinfo=None).isoformat(' ')}' as timestamp)"


def as_timestamp(value: str, kind: T.DataType, *, may_be_stamp: bool) -> str:
    """NULL for a value that is no time. A number is one only as a stamp of `table/clock.py`."""
    if isinstance(kind, TIMES):
        return f"cast({value} as timestamp)"
    if kind == T.StringType():
        # A cast alone would take `2026` for New Year.
        return f"try_cast(if(trim({value}) rlike '^[0-9]{{4}}-[0-9]+-[0-9]+', trim({value}), null) as timestamp)"
    if not (may_be_stamp and kind == T.LongType()):
        return null(TIMESTAMP)
    digits = f"if({value} between 0 and {10**15 - 1}L, lpad(cast({value} as string), 15, '0'), null)"
    parts = (f"'{sign}', substr({digits}, {place * 2 + 1}, 2)" for place, sign in enumerate(["20", *"-- ::"]))
    return f"try_cast(concat({', '.join(parts)}, '.', substr({digits}, 13, 3)) as timestamp)"


def as_stamp(time: str) -> str:
    """A stamp has two digits for the year, so all earlier times become the start of 2000."""
    earliest = moment(clock.from_stamp(clock.EARLIEST))
    time = f"if({time} < {earliest}, {earliest}, {time})"
    return f"cast(date_format({time}, 'yyMMddHHmmss') as bigint) * 1000 + pmod(unix_millis({time}), 1000)"
