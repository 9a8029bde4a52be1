"""The cases, who takes part in each, and the targets."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from benchmarks.data import COMPOSITE, UUID
from benchmarks.orders import Shop
from benchmarks.scenarios import HERE, SNAPSHOT, Retail, Scenario, Scenarios

US, VECTORS = "pipetree-assets", "pipetree-assets-dv"
FULL, VECTORS_FULL = f"{US}-full", f"{VECTORS}-full"
RELEASE_COMMIT = "279c5b9"
RELEASE = f"release-{RELEASE_COMMIT}"
META, DBT, DUCKRUN, DLT, SCRIPT, COPY = "pipetree-meta", "dbt-duckdb", "duckrun", "dlt", "deltalake", "parquet-copy"
DBT_TABLES, DBT_INCREMENTAL = f"{DBT}-table", f"{DBT}-incremental"
SQLMESH, SQLMESH_INCREMENTAL = "sqlmesh", "sqlmesh-incremental"
OURS = (US, VECTORS)
PEERS = (DBT, DUCKRUN, SCRIPT, DLT, META)
_MERGERS = (*OURS, *PEERS)


@dataclass(frozen=True)
class Case:
    title: str
    scenario: Scenario
    contenders: tuple[str, ...] = (US,)
    once: bool = False


@dataclass(frozen=True)
class Target:
    """A figure of ours in `case` is at most `limit`: times another figure, if rivals or another case are named."""

    case: str
    limit: float
    # Of several, the one with the least median counts.
    rivals: tuple[str, ...] = ()
    other_case: str | None = None
    quantity: Literal["time", "memory", "written"] = "time"
    contender: str = US


TARGETS = [
    Target("small", 0.1, (META,)),
    Target("idle", 0.7, (RELEASE,)),
    Target("first-load", 0.4, (DBT,)),
    Target("snapshot", 0.75, (*PEERS, SQLMESH)),
    Target("snapshot", 0.5, (*PEERS, SQLMESH), contender=VECTORS),
    Target("snapshot", 0.5, (DBT,), quantity="memory"),
    Target("snapshot", 0.1, (META,)),
    Target("again", 0.35, (DBT,)),
    Target("batch", 0.75, (DBT,)),
    Target("batch", 0.9, (DLT,), contender=VECTORS),
    Target("newest-x100", 1.3, other_case="newest"),
    Target("newest-x100", 40, quantity="written"),
    Target("newest-x1000", 1.6, other_case="newest"),
    Target("newest-x1000", 1, quantity="memory"),
    Target("scattered", 1, quantity="written", contender=VECTORS),
    Target("scattered", 1 / 3, (RELEASE,), contender=VECTORS),
    Target("scattered", 0.8, (RELEASE,)),
    Target("daily-100", 1.3, other_case="daily-1", contender=VECTORS),
    Target("read-100", 1.3, other_case="read-0", contender=VECTORS),
    Target("snapshot-x10", 12, other_case="snapshot"),
    Target("snapshot-x10-limited", 2, quantity="memory"),
    Target("snapshot-x4-limited", 1.2, quantity="memory"),
    Target("closed-versions", 1.3, other_case="snapshot"),
    Target("tables", 7),
    Target("tables-x10", 12, other_case="tables"),
    Target("days-x10", 1.5, other_case="days"),
    Target("events-sequence", 2, other_case="events-arrival"),
    Target("orders-x10", 0.1, (FULL,)),
    Target("orders-x10", 0.2, (DBT_TABLES,)),
    Target("orders-x10", 0.75, (DBT_INCREMENTAL,)),
    Target("orders-x10", 2, other_case="orders"),
    Target("orders-dimension", 1 / 3, (VECTORS_FULL,), contender=VECTORS),
    Target("orders-half", 1.15, (FULL,)),
]


def cases(data_folder: Path, scale: float) -> dict[str, Case]:
    make = Scenarios(data_folder)
    rows = max(1, round(1000 * scale)) * 5000
    few, many, recent = rows // 25, rows * 4, rows // 500
    tables = max(1, round(200 * scale))
    days = max(15, round(365 * scale))
    shop, moved = Shop(data_folder, orders=many, customers=few), max(1, round(100 * scale))

    def events(history: str) -> Case:
        merge = {"sequence_by": ["updated_at"], "history": history}
        title = f"{rows // 100:,} events into {_short(rows)} versions, history: {history}"
        return Case(title, replace(make.scattered(rows, 100, merge), start=f"{history}-{rows}"))

    def newest(size: int) -> str:
        return f"The {recent:,} newest keys and {recent:,} new ones, into {_short(size)} rows"

    def newest_orders(shop: Shop, *contenders: str) -> Case:
        title = f"Three children of {_short(shop.orders)} orders, the {rows // 5000:,} newest changed"
        return Case(title, shop.newest_orders(rows // 5000), contenders)

    def read(scenario: Scenario) -> Scenario:
        return replace(scenario, afterwards=[str(HERE / "full_read.py"), "warehouse/lake/customers"])

    first_load, snapshot = f"{_short(rows)} rows, first load", f"{_short(rows)}-row snapshot, 1% changed"
    large = Case(f"{_short(rows * 10)}-row snapshot, 1% changed", make.scattered(rows * 10, 100, SNAPSHOT))
    daily, hundredth = f"daily batch of {rows // 1000:,} keys", make.daily_batch(rows, 1000, 100)
    return {
        "small": Case("The small example, cold", Retail("retail"), (US, META)),
        "idle": Case("A run with nothing to do", make.nothing_to_do(few), (US, RELEASE)),
        "first-load": Case(first_load, make.first_load(rows), (*_MERGERS, SQLMESH, COPY)),
        "snapshot": Case(snapshot, make.scattered(rows, 100, SNAPSHOT), (*_MERGERS, SQLMESH)),
        "again": Case(f"{_short(rows)}-row snapshot delivered again", make.delivered_again(rows), (*_MERGERS, SQLMESH)),
        "batch": Case("A batch of only the changed 1%", make.scattered(rows, 100, {}), _MERGERS),
        "newest": Case(newest(few), make.newest(few, recent), OURS),
        "newest-x100": Case(newest(many), make.newest(many, recent), OURS),
        "newest-x1000": Case(newest(many * 10), make.newest_after_pieces(many, 10, recent), once=True),
        "scattered": Case(
            f"{many // 20_000:,} scattered keys into {_short(many)} rows",
            make.scattered(many, 20_000, {}),
            (*OURS, RELEASE),
        ),
        "uuid-load": Case(f"{first_load}, UUID keys", make.first_load(rows, UUID), OURS),
        "uuid-newest": Case(f"{newest(rows)}, UUID keys", make.newest(rows, recent, UUID), OURS),
        "composite-load": Case(f"{first_load}, composite keys", make.first_load(rows, COMPOSITE), OURS),
        "composite-newest": Case(f"{newest(rows)}, composite keys", make.newest(rows, recent, COMPOSITE), OURS),
        "daily-1": Case(f"The first {daily}", make.daily_batch(rows, 1000, 1), (VECTORS,)),
        "daily-100": Case(f"The 100th {daily}", hundredth, (VECTORS,)),
        "read-0": Case("A full read before the daily batches", read(make.loaded(rows)), (VECTORS,)),
        "read-100": Case("A full read after 100 daily batches", read(hundredth), (VECTORS,)),
        "snapshot-x10": large,
        "snapshot-x10-limited": Case(
            f"{large.title}, --memory-limit 1GB", replace(large.scenario, options=["--memory-limit", "1GB"])
        ),
        "snapshot-x4-limited": Case(
            f"{_short(many)}-row snapshot, 1% changed, --memory-limit 500MB",
            replace(make.scattered(many, 100, SNAPSHOT), options=["--memory-limit", "500MB"]),
        ),
        "closed-versions": Case(
            f"{snapshot}, beside {_short(rows * 4)} closed versions", make.scattered(rows, 100, SNAPSHOT, loads=5)
        ),
        "tables": Case(f"{tables:,} small tables, all changed", make.small_tables(tables)),
        "tables-x10": Case(f"{tables * 10:,} small tables, all changed", make.small_tables(tables * 10)),
        "days": Case(f"One day of {days:,} corrected", make.corrected_day(days)),
        "days-x10": Case(f"One day of {days * 10:,} corrected", make.corrected_day(days * 10)),
        "events-arrival": events("arrival"),
        "events-sequence": events("sequence"),
        "orders": newest_orders(replace(shop, orders=many // 10), US, FULL),
        "orders-x10": newest_orders(shop, US, FULL, DBT_TABLES, DBT_INCREMENTAL, SQLMESH_INCREMENTAL),
        "orders-dimension": Case(
            f"Three children of {_short(many)} orders, {moved:,} customers changed",
            shop.scattered_customers(moved),
            (VECTORS, VECTORS_FULL),
        ),
        "orders-half": Case(
            f"Three children of {_short(many)} orders, half of them changed", shop.half_of_the_orders(), (US, FULL)
        ),
    }


def _short(rows: int) -> str:
    return f"{rows / 1e6:g} M" if rows >= 1e6 else f"{rows:,}"
