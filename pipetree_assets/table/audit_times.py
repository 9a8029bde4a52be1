"""Gives readers the audit times, which are stored as `yyMMddHHmmssSSS`, as timestamps."""

from collections.abc import Callable, Collection, Iterable, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from pipetree_assets.config.model import Strategy
from pipetree_assets.graph.sql_code.tracing import Traced, UnchangedTracer, Untraceable
from pipetree_assets.table import clock
from pipetree_assets.table.snapshot import Snapshot


def stamp_columns(tables: Iterable[Snapshot]) -> set[str]:
    """Names the columns that are stamps in all these tables. A `history: sequence` has its own kind of validity."""
    identities = (table.state.identity for table in tables)
    histories = {each.get("history", "arrival") for each in identities if each.get("strategy") == Strategy.SCD2}
    return {"_inserted_at", "_updated_at", *(["_valid_from", "_valid_to"] if histories <= {"arrival"} else [])}


def aliased_stamps(
    sql: str, views: Mapping[str, str], tables: Mapping[str, Snapshot], resolve: Callable[[str], str | None]
) -> set[str]:
    """Names the result's columns that are stamps and nothing more, as `_valid_from as since` is."""
    # The tracer knows all columns, so that one whose way is not certain has other origins than stamps.
    known = {fqn: Traced.of_table(fqn, table.columns.names, is_open=False) for fqn, table in tables.items()}
    stamps = {(fqn, name) for fqn, table in tables.items() for name in stamp_columns([table])}
    try:
        result = UnchangedTracer(resolve, known, views).result_of(sql)
    except Untraceable:
        return set()
    origins = {name: result.mixed.union(result.named(name) or ()) for name, _ in result.columns}
    return {name for name, each in origins.items() if each and each <= stamps}


def with_timestamps(rows: pa.Table, names: Collection[str]) -> pa.Table:
    """Raises `ValueError` if one of these columns has a whole number that is no stamp."""
    for place, field in enumerate(rows.schema):
        if field.name in names and field.type == pa.int64():
            # A run gives all its rows one stamp, so there are few.
            stamps = pc.unique(rows.column(place)).drop_null()
            times = pa.array(map(clock.from_stamp, stamps.to_pylist()), pa.timestamp("us", "UTC"))
            rows = rows.set_column(place, field.name, times.take(pc.index_in(rows.column(place), stamps)))
    return rows
