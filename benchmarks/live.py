"""From a commit in PostgreSQL to its publication by `pipetree run --watch`, through a join and totals.

Half of the changes are new orders. The others update one of the 50,000 newest orders, or with --scattered any order.

Run:  python -m benchmarks.live [--rows 5000000] [--minutes 30]
"""

import random
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import count
from pathlib import Path

import click
import numpy as np
import psutil
import psycopg2
import yaml

from benchmarks.scenarios import HERE
from pipetree_assets.storage import LocalLocation
from pipetree_assets.table.published.store import published_state
from pipetree_assets.table.snapshot import RUN_LOG
from pipetree_assets.table.warehouse import Warehouse
from tests.support.databases import LoggingPostgres

_CUSTOMERS, _NEWEST, _CHANGES_PER_COMMIT = 200_000, 50_000, 10
_TABLES = ("lake.orders", "lake.customers", "lake.joined", "lake.totals")
_NEW_ORDERS = f"""
    insert into orders
    select n, n * 2654435761 % {_CUSTOMERS}, 1 + n % 5, n * 7919 % 100000 / 100.0, 'new', to_timestamp(1.7e9 + n)
    from generate_series({{}}::bigint, {{}}) n
"""
_SET_UP = f"""
    create table customers as
    select n::bigint id, 'Customer ' || n as name, 'City ' || n % 1000 city, n % 11 segment
    from generate_series(0, {_CUSTOMERS - 1}) n;
    create table orders (
        order_id bigint, customer_id bigint, quantity int, amount numeric(12, 2), status text, ordered_at timestamptz
    );
    {_NEW_ORDERS};
    alter table customers add primary key (id);
    alter table orders add primary key (order_id)
"""
_UPDATE = "update orders set amount = amount + 1, status = 'paid' where order_id in ({})"
_CHECKSUMS = ("select count(*), sum(amount) from joined", "select sum(orders), sum(revenue) from totals")


class Shop(threading.Thread):
    """Commits at a steady rate, whether or not the pipeline keeps up."""

    def __init__(self, url: str, rows: int, rate: int, is_scattered: bool) -> None:
        super().__init__(daemon=True)
        self._url, self._rate, self._is_scattered = url, rate, is_scattered
        self.newest_order, self.stop = rows, threading.Event()
        # The time and the highest order of each commit that is not published yet.
        self.unpublished = deque[tuple[float, int]]()

    def run(self) -> None:
        half, began, choose = _CHANGES_PER_COMMIT // 2, time.monotonic(), random.Random(0).sample
        with closing(psycopg2.connect(self._url)) as connection, connection.cursor() as cursor:
            for number in count():
                if self.stop.wait(began + number * _CHANGES_PER_COMMIT / self._rate - time.monotonic()):
                    return
                last = self.newest_order
                updated = choose(range(1 if self._is_scattered else max(last - _NEWEST, 1), last), half)
                cursor.execute(f"{_NEW_ORDERS.format(last + 1, last + half)}; {_UPDATE.format(str(updated)[1:-1])}")
                self.newest_order += half
                self.unpublished.append((time.monotonic(), self.newest_order))
                connection.commit()


class Reader:
    """Sees what any reader of the published state would."""

    def __init__(self, warehouse: Warehouse, shop: Shop, watcher: psutil.Popen) -> None:
        self._warehouse, self._shop, self._watcher = warehouse, shop, watcher
        self._run_log = warehouse.open(RUN_LOG)
        self.delays: list[float] = []
        self.megabytes: list[float] = []

    def look(self) -> None:
        time.sleep(0.02)
        if self._watcher.poll() is not None:
            raise click.ClickException("The watcher has ended.")
        if not self._run_log.has_moved():
            return
        self._run_log = self._warehouse.open(RUN_LOG)
        state, now, waiting = published_state(self._warehouse, self._run_log), time.monotonic(), self._shop.unpublished
        if state.failed or state.held_back:
            raise click.ClickException(f"Not all tables were published: {state}")
        newest = max(self._warehouse.open("lake.joined", state.tables["lake.joined"].version).maxima("order_id"))
        while waiting and waiting[0][1] <= newest:
            self.delays.append(now - waiting.popleft()[0])
        self.megabytes.append(self._watcher.memory_info().rss / 1e6)


def write_pipeline(folder: Path, url: str) -> None:
    def captured(name: str, key: str) -> dict[str, object]:
        source = {"system": "shop", "object": name, "capture": "log"}
        return {"source": source, "strategy": "scd1", "business_key": [key], "merge": {"delete_mode": "hard"}}

    tables = {"orders": captured("orders", "order_id"), "customers": captured("customers", "id")}
    for name in ("joined", "totals"):
        shutil.copy(HERE / f"shop/{name}.sql", folder)
        tables[name] = {"logic": f"{name}.sql", "depends_on": "auto", "strategy": "replace", "deletion_vectors": True}
    pipeline = {"systems": {"shop": {"type": "sql", "url": url}}, "lake": {"tables": tables}}
    (folder / "pipeline.yaml").write_text(yaml.safe_dump(pipeline))


def pipetree(*arguments: str) -> list[str]:
    return [sys.executable, "-m", "pipetree_assets", *arguments]


@contextmanager
def watching(folder: Path) -> Iterator[psutil.Popen]:
    with psutil.Popen(pipetree("run", "--watch"), cwd=folder, stdout=subprocess.DEVNULL) as watcher:
        try:
            yield watcher
        finally:
            if watcher.poll() is None:
                watcher.send_signal(signal.SIGTERM)


def measure(folder: Path, shop: Shop, watcher: psutil.Popen, seconds: float, interval: float) -> list[float]:
    warehouse = Warehouse(LocalLocation(folder / "warehouse"))
    reader = Reader(warehouse, shop, watcher)
    shop.start()
    # The watcher's start, and the backlog from that time, are not counted.
    while len(reader.megabytes) < 3:
        reader.look()
    reader.delays.clear()
    print("minute  median     99%  rounds  CPU a round   memory  live files     disk")
    began = time.monotonic()
    for end in np.arange(interval, seconds + interval / 2, interval):
        first, cpu, reader.megabytes = len(reader.delays), sum(watcher.cpu_times()[:2]), []
        while time.monotonic() - began < end or len(reader.delays) == first:
            reader.look()
        (median, tail), rounds = np.percentile(reader.delays[first:], [50, 99]), len(reader.megabytes)
        spent = sum(watcher.cpu_times()[:2]) - cpu
        files = sum(len(warehouse.open(fqn).files) for fqn in (*_TABLES, RUN_LOG))
        disk = int(subprocess.run(["du", "-sm", folder], capture_output=True).stdout.split()[0])
        print(
            f"{end / 60:6.1f} {median:5.2f} s {tail:5.2f} s {rounds:7} {spent / rounds:10.2f} s"
            f" {max(reader.megabytes):5.0f} MB {files:11} {disk:5} MB",
            flush=True,
        )
    shop.stop.set()
    shop.join()
    while shop.unpublished:
        reader.look()
    return reader.delays


@click.command(help=__doc__)
@click.option("--rows", default=5_000_000, type=click.IntRange(100), show_default=True)
@click.option("--minutes", default=30.0, type=click.FloatRange(0.1), show_default=True)
@click.option("--rate", default=500, type=click.IntRange(1), show_default=True, help="Changes a second.")
@click.option("--scattered", is_flag=True)
def main(rows: int, minutes: float, rate: int, scattered: bool) -> None:
    began = time.monotonic()
    with LoggingPostgres.started() as server, tempfile.TemporaryDirectory() as scratch:
        server.as_loader(_SET_UP.format(1, rows))
        server.execute("vacuum analyze")
        write_pipeline(folder := Path(scratch), server.url)
        subprocess.run(pipetree("run"), cwd=folder, check=True, stdout=subprocess.DEVNULL)
        print(f"Set-up: {time.monotonic() - began:.0f} s", flush=True)
        with watching(folder) as watcher:
            shop = Shop(server.url, rows, rate, scattered)
            delays = measure(folder, shop, watcher, minutes * 60, max(minutes * 6, min(minutes * 60, 20)))
        expected = server.execute("select count(*), sum(amount) from orders").replace("|", ",")
        for query in _CHECKSUMS:
            found = subprocess.check_output(pipetree("sql", query, "--format", "csv"), cwd=folder, text=True).split()[
                -1
            ]
            if found != expected:
                raise click.ClickException(f"`{query}` gives {found}, and the server has {expected}.")
    median, tail = np.percentile(delays, [50, 99])
    print(f"{len(delays):,} commits: {median:.2f} s in the median, {tail:.2f} s for 99%, {max(delays):.2f} s at most")


if __name__ == "__main__":
    main()
