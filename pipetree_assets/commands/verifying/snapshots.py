"""Finds the columns with which a snapshot of dbt dates its versions."""

from collections.abc import Collection
from dataclasses import replace

from pyspark.sql import types as T

from pipetree_assets.commands.verifying.rows import Result
from pipetree_assets.config.column_names import folded
from pipetree_assets.table.schema.conversion import TIMES

SNAPSHOT_COLUMNS = {"dbt_scd_id", "dbt_updated_at", "dbt_valid_from", "dbt_valid_to", "dbt_is_deleted"}


def is_current(slots: dict[str, str]) -> str:
    """Gives SQL for a snapshot's current rows. They may end on a far day, and a delete may have a row of its own."""
    is_deleted = slots.get("dbt_is_deleted", "false")
    return f"{_is_open(slots['dbt_valid_to'])} and lower(coalesce(cast({is_deleted} as string), '')) <> 'true'"


def with_usual_names(theirs: Result, our_names: Collection[str]) -> Result:
    """A project may rename these columns. They are then known by their values, among the columns that we lack.

    Nothing is renamed unless just one column fits each name, so that a column which is really missing still shows.
    """
    known, missing = {*map(folded, our_names), *SNAPSHOT_COLUMNS}, SNAPSHOT_COLUMNS - {*map(folded, theirs.names)}
    extra = [place for place, name in enumerate(theirs.names) if folded(name) not in known]
    times = [place for place in extra if isinstance(theirs.types[place], TIMES)]
    texts = [place for place in extra if isinstance(theirs.types[place], T.StringType)]

    def has_row(condition: str) -> bool:
        return theirs.frame.where(condition).count() > 0

    def all_match(pattern: str) -> list[int]:
        return [place for place in texts if not has_row(f"not coalesce(c{place}, '') rlike '^({pattern})$'")]

    found = {}
    if "dbt_scd_id" in missing:
        found["dbt_scd_id"] = all_match("[0-9a-f]{32}")
    if "dbt_valid_to" in missing:
        found["dbt_valid_to"] = [place for place in times if has_row(_is_open(f"c{place}"))]
    if "dbt_is_deleted" in missing and (flags := all_match("True|False")):
        found["dbt_is_deleted"] = flags
    # These two are only left out, so it does not matter which is which.
    starts = sorted(missing & {"dbt_updated_at", "dbt_valid_from"})
    others = [place for place in times if place not in found.get("dbt_valid_to", [])]
    if any(len(places) != 1 for places in found.values()):
        return theirs
    usual = {places[0]: name for name, places in found.items()}
    usual |= dict(zip(others, starts, strict=True)) if len(others) == len(starts) else {}
    return replace(theirs, names=[usual.get(place, name) for place, name in enumerate(theirs.names)])


def _is_open(end: str) -> str:
    return f"({end} is null or cast({end} as timestamp) > current_timestamp() + interval 1 day)"
