"""Gives readers the audit times, which are stored as `yyMMddHHmmssSSS`, as timestamps."""

from collections.abc import Collection, Iterable

import pyarrow as pa
import pyarrow.compute as pc

from pipetree_assets.config.model import Strategy
from pipetree_assets.table import clock
from pipetree_assets.table.snapshot import Snapshot


def stamp_columns(tables: Iterable[Snapshot]) -> set[str]:
    """Names the columns that are stamps in all these tables. A `history: sequence` has its own kind of validity."""
    identities = (table.state.identity for table in tables)
    histories = {each.get("history", "arrival") for each in identities if each.get("strategy") == Strategy.SCD2}
    return {"_inserted_at", "_updated_at", *(["_valid_from", "_valid_to"] if histories <= {"arrival"} else [])}


def with_timestamps(rows: pa.Table, names: Collection[str]) -> pa.Table:
    """Raises `ValueError` if one of these columns has a whole number that is no stamp."""
    for place, field in enumerate(rows.schema):
        if field.name in names and field.type == pa.int64():
            # A run gives all its rows one stamp, so there are few.
            stamps = pc.unique(rows.column(place)).drop_null()
            times = pa.array(map(clock.from_stamp, stamps.to_pylist()), pa.timestamp("us", "UTC"))
            rows = rows.set_column(place, field.name, times.take(pc.index_in(rows.column(place), stamps)))
    return rows
