"""What a small change costs a process that is already running: 100 rows through a table, a join and a total.

Run:  python -m benchmarks.warm [--runs 300]
"""

import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import linear_regression, median
from typing import Any
from unittest.mock import patch

import click
import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable
from pyspark.sql.connect.proto import SparkConnectServiceStub

import pipetree_assets

_FILES = {
    "pipeline.yaml": """
systems:
  files: {type: parquet, path: "{object}.parquet"}
lake:
  tables:
    orders: {source: {system: files, object: orders}, strategy: scd1, business_key: [id]}
    customers: {source: {system: files, object: customers}, strategy: scd1, business_key: [customer]}
    joined: {logic: joined.sql, depends_on: auto, strategy: replace}
    totals: {logic: totals.sql, depends_on: auto, strategy: replace}
""",
    "joined.sql": "select o.id, o.amount, o.customer, c.city from orders o join customers c on o.customer = c.customer",
    "totals.sql": "select customer, sum(amount) as amount from orders group by customer",
}
_CHANGED = 100
_CALLS = {"ExecutePlan": "queries", "AnalyzePlan": "analyses", "Config": "configuration calls"}


@contextmanager
def counting_calls() -> Iterator[Counter[str]]:
    calls, plain = Counter[str](), SparkConnectServiceStub.__init__

    def counted(stub: Any, method: str) -> Any:
        send = getattr(stub, method)
        return lambda *args, **options: calls.update([_CALLS[method]]) or send(*args, **options)

    def start(stub: Any, channel: Any) -> None:
        plain(stub, channel)
        vars(stub).update({method: counted(stub, method) for method in _CALLS})

    with patch.object(SparkConnectServiceStub, "__init__", start):
        yield calls


def load(folder: Path, ids: np.ndarray, amount: int) -> None:
    pq.write_table(
        pa.table({"id": ids, "customer": ids // 10, "amount": [amount] * len(ids)}), folder / "orders.parquet"
    )
    if not pipetree_assets.run_pipeline(folder / "pipeline.yaml").succeeded:
        raise click.ClickException("A run has failed.")


@click.command(help=__doc__)
@click.option("--runs", default=300, type=click.IntRange(4), show_default=True)
@click.option("--rows", default=200_000, type=click.IntRange(_CHANGED), show_default=True)
def main(runs: int, rows: int) -> None:
    with tempfile.TemporaryDirectory() as scratch, counting_calls() as calls:
        folder, ids = Path(scratch), np.arange(rows)
        for name, text in _FILES.items():
            (folder / name).write_text(text)
        customers = np.unique(ids // 10)
        pq.write_table(pa.table({"customer": customers, "city": customers % 50}), folder / "customers.parquet")
        load(folder, ids, 0)
        cpu, wall, megabytes = [], [], []
        for amount in range(1, runs + 1):
            calls.clear()
            cpu_before, wall_before = time.process_time(), time.perf_counter()
            load(folder, ids[-_CHANGED:], amount)
            cpu.append(time.process_time() - cpu_before)
            wall.append(time.perf_counter() - wall_before)
            megabytes.append(psutil.Process().memory_info().rss / 1e6)
        for table in ("joined", "totals"):
            amounts = pq.read_table(DeltaTable(folder / "warehouse/lake" / table).file_uris(), partitioning=None)[
                "amount"
            ]
            if sum(amounts.to_pylist()) != _CHANGED * runs:
                raise click.ClickException(f"The table {table} has the wrong amounts.")
    print(f"A run: {median(wall):.2f} s, {median(cpu):.2f} s of CPU")
    print("Calls to the engine:", ", ".join(f"{calls[kind]} {kind}" for kind in _CALLS.values()))
    # The allocators and caches fill during the first runs.
    later = megabytes[runs // 3 :]
    growth = linear_regression(range(len(later)), later).slope
    print(f"Memory: {later[0]:.0f} MB after {runs // 3 + 1} runs, {later[-1]:.0f} MB at the end; {growth:.2f} MB a run")


if __name__ == "__main__":
    main()
