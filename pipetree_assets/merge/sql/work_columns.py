"""The columns that stages hand to each other beside the user's, and the audit columns that a table stores.

The user's columns travel under slot names, so none of them can clash with these: `c0`, `c1`, ... in a `Batch`, and from
`prepare` on `b0`, `b1`, ... for the batch's values and `t0`, `t1`, ... for the table's (see `layout.Field`).
"""

from pyspark.sql import types as T

# From `take_batch`: the values of `merge.delete_when`, `merge.valid_from` and `partition_expr`.
MARKS_DELETE = "marks_delete"
EVENT_TIME = "event_time"
COMPUTED_DAY = "computed_day"
# From `take_batch`, with `history: dated`: the `day_number` of the row's extract.
EXTRACT_DAY = "extract_day"
EXTRACT_DATE = f"date_add(date'1970-01-01', cast({EXTRACT_DAY} as int))"
# From `take_changes`, with `capture: log`. `LogChanges` explains them.
COMMIT = "commit_time"
LOG_PLACE = "log_place"
NEXT_CLEAR = "next_clear"
OF_LOG = (COMMIT, LOG_PLACE, NEXT_CLEAR)


def meets_check(place: int) -> str:
    """From `take_batch`: whether a row meets the `expect` of the table's check at this place."""
    return f"meets_check{place}"


# From `prepare`: what a batch row is. A quarantined row changes nothing, but makes its key present in a snapshot.
KIND = "kind"
DATA, DELETE, QUARANTINED = 0, 1, 2
IS_DATA, IS_DELETE, IS_QUARANTINED = (f"{KIND} = {kind}" for kind in (DATA, DELETE, QUARANTINED))
# The key is not in a dated extract, or a log's clear has taken it away.
MISSING = 3

# From `StoredRows`.
SURROGATE = "surrogate"
# In a strategy's pairs of rows: true where there is a stored one, and otherwise NULL.
IS_STORED = "is_stored"

# From a strategy: what happens to a row, in the strategy's own words. The writer knows only `remove`.
ACTION = "action"
REMOVE = "remove"

AUDIT: dict[str, T.DataType] = {
    "_inserted_at": T.LongType(),
    "_updated_at": T.LongType(),
    "_is_deleted": T.BooleanType(),
    "_execution_id": T.LongType(),
    "_source_system": T.StringType(),
}
# Only in tables that keep versions.
HISTORY: dict[str, T.DataType] = {
    "_valid_from": T.LongType(),
    "_valid_to": T.LongType(),
    "_is_current": T.BooleanType(),
}
