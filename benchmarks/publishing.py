"""A first copy of an scd1 table to PostgreSQL against a bare COPY, and then 1,000 changed rows, at two sizes.

python -m benchmarks.publishing [--rows 5000000] [--repeats 3]

Our times are those that the run reports for the target, from connecting to the commit, with the engine's start.
The bare COPY is psql's, of the same rows from a file into a table without a key.
"""

import argparse
import json
import os
import shutil
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import duckdb
import yaml

from benchmarks.contenders import WORK
from benchmarks.process import timed
from tests.support.databases import Postgres

_CHANGED = 1000
_ROWS = """
    select n as id, 'Customer ' || left(md5(n::text), 8) as name, left(md5(n::text), 12) || '@example.com' as email,
        'City ' || n % 1000 as city, (n % 11 + {round} * 100)::int as segment, nullif(n % 9973, 0) / 7.0 as balance,
        date '2020-01-01' + (n % 2000)::int as joined, to_timestamp(1.7e9 + n) as seen_at
    from range({round} % {step}, {rows}, {step}) t(n)
"""
_CHECKSUM = "select count(*), sum(id), sum(segment), count(balance), max(email) from {}"


@dataclass(frozen=True)
class Shop:
    server: Postgres
    folder: Path
    rows: int

    def deliver(self, round: int) -> None:
        """Round 0 has all rows. Each later one changes some that are spread over the whole table."""
        rows = _ROWS.format(round=round, rows=self.rows, step=self.rows // _CHANGED if round else 1)
        duckdb.sql(f"copy ({rows}) to '{self.folder}/customers.parquet'")

    def run(self, *targets: str) -> tuple[dict, float]:
        """Gives what the run says of the target, and its peak memory in gigabytes."""
        systems = {
            "file": {"type": "parquet", "path": "customers.parquet"},
            "bi": {"type": "sql", "url": self.server.url},
        }
        table = {"source": {"system": "file", "object": "customers"}, "strategy": "scd1", "business_key": ["id"]}
        pipeline = {"systems": systems, "lake": {"tables": {"customers": table | {"publish_to": list(targets)}}}}
        (self.folder / "pipeline.yaml").write_text(yaml.safe_dump(pipeline))
        log = self.folder / "log"
        timing = timed([sys.executable, "-m", "pipetree_assets", "run", "--json"], self.folder, os.environ, log, 900)
        output = log.read_text()
        return next(iter(json.loads(output[output.index("{\n") :]).get("targets", [])), {}), timing.gigabytes

    def first_copy(self) -> tuple[float, float]:
        self.server.execute("drop schema if exists lake, _pipetree cascade; checkpoint")
        sent, gigabytes = self.run("bi")
        return sent["duration_ms"] / 1000, gigabytes

    def bare_copy(self, format: str) -> float:
        file = self.folder / "rows"
        columns = "select string_agg(attname, ',') from pg_attribute where attrelid = 'bare'::regclass and attnum > 0"
        self.server.execute("create table bare (like lake.customers); alter table bare drop _pipetree_row")
        names = self.server.execute(f"{columns} and not attisdropped")
        self.server.execute(f"\\copy lake.customers ({names}) to '{file}' (format {format})\ncheckpoint")
        started = time.perf_counter()
        self.server.execute(f"\\copy bare from '{file}' (format {format})")
        seconds = time.perf_counter() - started
        self.server.execute("drop table bare")
        file.unlink()
        return seconds

    def changes(self, round: int) -> float:
        self.deliver(round)
        sent, _ = self.run("bi")
        if (sent["rows_inserted"], sent["rows_deleted"]) != (_CHANGED, _CHANGED):
            raise SystemExit(f"Other rows were sent than have changed: {sent}")
        return sent["duration_ms"] / 1000

    def require_equal(self) -> None:
        from deltalake import DeltaTable

        stored = DeltaTable(self.folder / "warehouse/lake/customers").to_pyarrow_dataset()
        (found,) = duckdb.from_arrow(stored).query("stored", _CHECKSUM.format("stored")).fetchall()
        if "|".join(map(str, found)) != self.server.execute(_CHECKSUM.format("lake.customers")):
            raise SystemExit("The target has other rows than the table.")


def measure(server: Postgres, rows: int, repeats: int) -> float:
    shop = Shop(server, WORK / "publishing", rows)
    shutil.rmtree(shop.folder, ignore_errors=True)
    shop.folder.mkdir(parents=True)
    shop.deliver(0)
    shop.run()
    seconds, gigabytes = shop.first_copy()
    print(f"{rows:,} rows, first copy with its key: {seconds:.1f} s, {gigabytes:.2f} GB", flush=True)
    for format in ("csv", "binary"):
        bare = shop.bare_copy(format)
        print(f"{rows:,} rows, bare COPY of {format}: {bare:.1f} s. Ours takes {seconds / bare:.2f} times", flush=True)
    server.execute("checkpoint")
    changed = median(shop.changes(round + 1) for round in range(repeats))
    print(f"{rows:,} rows, {_CHANGED:,} of them changed: {changed:.2f} s", flush=True)
    print(f"{rows:,} rows, nothing to send: {shop.run('bi')[0]['duration_ms']} ms", flush=True)
    shop.require_equal()
    shutil.rmtree(shop.folder)
    return changed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000, help="A multiple of 100,000")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    with Postgres.started() as server:
        server.execute("alter database shop owner to loader")
        small, large = (measure(server, rows, arguments.repeats) for rows in (arguments.rows // 100, arguments.rows))
    print(f"The changes to a hundred times the rows take {large / small:.2f} times as long")


if __name__ == "__main__":
    main()
