"""`capture: log`: runs take in a backlog of changes, one transaction of many inserts, and one of as many updates.

python -m benchmarks.log_backlog [--changes 1000000] [--transaction 5000000] [--memory-limit 500MB] [--dlt FOLDER]

dlt's `pg_replication` is not on PyPI. To time it on the backlog, name the folder in which `dlt init pg_replication
duckdb` has put it. It has no scd2, so it compares with scd1.
"""

import argparse
import os
import shutil
from dataclasses import replace
from pathlib import Path

import duckdb
import yaml

from benchmarks.cases import DLT, US
from benchmarks.contenders import CONTENDERS, WORK, Contender
from benchmarks.process import Timing, timed
from benchmarks.scenarios import HERE
from tests.support.databases import LoggingPostgres

_TABLE = """create table orders (
    id bigint primary key, customer_id int, status text, note text, quantity int, amount numeric(12, 2), due date,
    changed_at timestamptz
)"""
_INSERT = """
    insert into orders
    select n, n % 100000, 'new', md5(n::text), n % 9, n % 9973 / 7.0, date '2026-01-01' + (n % 365)::int, now()
    from generate_series(({})::bigint, {}) n
"""
# Each transaction has 100 changes: 45 inserts, 50 updates and 5 deletes, the last two all over the table.
_BACKLOG = f"""
    do $$ begin for t in 0 .. {{transactions}} - 1 loop
        {_INSERT.format("{rows} + t * 45 + 1", "{rows} + t * 45 + 45")};
        update orders set status = 'paid', amount = amount + 1, changed_at = now()
            where id = any (array(select t + 1 + n * {{transactions}} from generate_series(0, 49) n));
        delete from orders where id = any (array(select t + 1 + n * {{transactions}} from generate_series(50, 54) n));
        commit;
    end loop; end $$
"""
_CHECKSUM = "select count(*), sum(id), sum(amount), count(*) filter (where status = 'paid') from {}"
_STRATEGIES = {"scd1": {"merge": {"delete_mode": "hard"}}, "scd2": {}}


class Replica:
    """One contender's copy of the table, with a slot of its own."""

    def __init__(self, server: "Server", contender: Contender, label: str) -> None:
        self.server, self.contender, self.label = server, contender, label
        self.folder = WORK / "log" / label.replace(", ", "-")
        self.folder.mkdir(parents=True)

    def run(self) -> tuple[Timing, float]:
        """Also gives the contender's CPU seconds, which leave out the server's."""
        contender, before = self.contender, os.times()
        timing = timed(contender.command(), self.folder, contender.environment(), WORK / "log.log", 1800)
        after = os.times()
        with duckdb.connect() as database:
            rows = contender.read(database, self.folder, ["lake.orders"])
            rows += " where _is_current" if self.label.endswith("scd2") else ""
            found = database.sql(_CHECKSUM.format(rows)).fetchall()
        if "|".join(map(str, found[0])) != self.server.execute(_CHECKSUM.format("orders")):
            raise SystemExit(f"{self.label} has other rows: {found}")
        return timing, after.children_user + after.children_system - before.children_user - before.children_system

    def show(self, what: str, changes: int) -> None:
        timing, cpu = self.run()
        figures = f"{timing.seconds:.1f} s, {changes / timing.seconds:,.0f} a second, {timing.gigabytes:.2f} GB"
        print(f"{what} of {changes:,} changes, {self.label}: {figures}, {cpu:.0f} s of CPU", flush=True)


class Server(LoggingPostgres):
    # dlt reads times only in the usual spelling.
    output_settings = ()


def ours(server: Server, strategy: str, memory_limit: str | None) -> Replica:
    program = [*CONTENDERS[US].program, *(["--memory-limit", memory_limit] if memory_limit else [])]
    replica = Replica(server, replace(CONTENDERS[US], program=program), f"{US}, {strategy}")
    source = {"system": "db", "object": "orders", "capture": "log"}
    table = {"source": source, "strategy": strategy, "business_key": ["id"], **_STRATEGIES[strategy]}
    pipeline = {"systems": {"db": {"type": "sql", "url": server.url}}, "lake": {"tables": {"orders": table}}}
    (replica.folder / "pipeline.yaml").write_text(yaml.safe_dump(pipeline))
    return replica


def dlt(server: Server, source: Path) -> Replica:
    contender = replace(
        CONTENDERS[DLT],
        program=["python", "load.py"],
        installed_as="dlt-log",
        requirements=["dlt[duckdb,parquet,sql_database,postgres]", "sqlalchemy<2.1"],
        query="from peer.lake.{name}",
        variables={"SOURCES__PG_REPLICATION__CREDENTIALS": server.url},
    )
    replica = Replica(server, contender, "dlt")
    shutil.copytree(HERE / "peers/dlt-log", replica.folder, dirs_exist_ok=True)
    shutil.copytree(source / "pg_replication", replica.folder / "pg_replication")
    return replica


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--changes", type=int, default=1_000_000, help="The table starts with as many rows.")
    parser.add_argument("--transaction", type=int, default=5_000_000)
    parser.add_argument("--memory-limit")
    parser.add_argument("--dlt", type=Path)
    arguments = parser.parse_args()
    rows = arguments.changes // 100 * 100
    shutil.rmtree(WORK / "log", ignore_errors=True)
    with Server.started() as server:
        server.as_loader(f"{_TABLE}; {_INSERT.format(1, rows)}")
        own = [ours(server, strategy, arguments.memory_limit) for strategy in _STRATEGIES]
        replicas = own + ([dlt(server, arguments.dlt)] if arguments.dlt else [])
        for replica in replicas:
            replica.contender.install()
            replica.run()
        server.execute(_BACKLOG.format(transactions=rows // 100, rows=rows) + "; vacuum analyze orders")
        for replica in replicas:
            replica.show("A backlog", rows)
        transactions = {
            "One INSERT": _INSERT.format(2 * rows + 1, 2 * rows + arguments.transaction),
            "One UPDATE": f"update orders set status = 'paid', amount = amount + 1 where id > {2 * rows}",
        }
        for what, statement in transactions.items() if arguments.transaction else ():
            server.execute(f"{statement}; vacuum analyze orders")
            for replica in own:
                replica.show(what, arguments.transaction)
    shutil.rmtree(WORK / "log")


if __name__ == "__main__":
    main()
