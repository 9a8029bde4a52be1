"""How old a table's newest data is, and whether that is too old. It starts no engine."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from pipetree_assets.config.checks import Freshness
from pipetree_assets.config.durations import duration_text, parse_duration
from pipetree_assets.config.model import Table
from pipetree_assets.errors import PipetreeError, WarehouseError, did_you_mean
from pipetree_assets.results import FRESHNESS, Verdict
from pipetree_assets.table import clock
from pipetree_assets.table.scan import Scan
from pipetree_assets.table.snapshot import Snapshot
from pipetree_assets.table.warehouse import Warehouse

# A row that is dated further ahead would keep its table fresh until then. No time zone is so far from UTC.
_AHEAD = timedelta(days=1)


@dataclass(frozen=True)
class Age:
    status: Literal["fresh", "warn", "fail"]
    message: str
    # The message is that of an error, which kept the age from being told.
    is_error: bool = False

    @property
    def verdict(self) -> Verdict:
        return Verdict(FRESHNESS, self.status == "fresh", self.message, blocks=self.status == "fail")


def age_of(warehouse: Warehouse, table: Table, rule: Freshness, now: datetime) -> Age:
    """A table whose age can't be told is not fresh."""
    worst: Literal["warn", "fail"] = "fail" if rule.fail_after else "warn"
    try:
        stored = warehouse.open(table)
        if not stored.state.is_built:
            return Age(worst, "it has never been built")
        newest = _newest_value(stored, rule.column, now) if rule.column else last_change(stored)
    except (PipetreeError, OSError) as error:
        return Age("fail", str(error), is_error=True)
    if newest is None:
        return Age(worst, f"it has no `{rule.column}` up to today" if rule.column else "its rows have never changed")
    what = f"the newest `{rule.column}` is" if rule.column else "the last change of rows is"
    message = f"{what} {duration_text(max(now - newest, timedelta()))} old"
    if rule.fail_after and now - newest > parse_duration(rule.fail_after):
        return Age("fail", f"{message}, past fail_after {rule.fail_after}")
    if rule.warn_after and now - newest > parse_duration(rule.warn_after):
        return Age("warn", f"{message}, past warn_after {rule.warn_after}")
    return Age("fresh", message)


def last_change(stored: Snapshot) -> datetime | None:
    if stored.outside_write is not None and (at := stored.committed_at(stored.outside_write)):
        return at
    return clock.from_stamp(stored.state.now) if stored.state.now else None


def _newest_value(stored: Snapshot, name: str, now: datetime) -> datetime | None:
    if (column := stored.columns.find(name)) is None:
        advice = did_you_mean(name, stored.columns.names)
        raise WarehouseError(f"freshness.column: the table has no column `{name}`.{advice}")
    if column.type not in ("date", "timestamp", "timestamp_ntz", "string"):
        raise WarehouseError(f"freshness.column: `{name}` must hold dates, timestamps or ISO texts of them.")
    return Scan.of(stored).newest_time(column, until=now + _AHEAD)
