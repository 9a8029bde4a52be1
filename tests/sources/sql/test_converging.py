"""With default settings, an incremental read ends up with the source's rows."""

import random
from contextlib import ExitStack

import pytest

from pipetree_assets.sources.databases.reader import SqlReader
from tests.support.databases import declare
from tests.support.server_reads import Reads

pytestmark = pytest.mark.services


def test_late_undated_and_future_rows_and_a_new_column_arrive(project, server):
    def check(*ids):
        project.build()
        assert project.rows("lake.history", "id") == project.rows("lake.log", "id") == [(key,) for key in ids]

    server.execute("create table late (id int, at date); insert into late values (1, '2026-03-01'), (2, '2999-01-01')")
    source = {"object": "late", "incremental": {"column": "at"}}
    declare(project, server, history=source, log=source | {"strategy": "append", "business_key": []})
    check(1, 2)
    with server.open_transaction("insert into late values (3, '2026-03-10')"):
        server.execute("insert into late values (4, '2026-03-20'), (5, null)")
        check(1, 2, 4, 5)
    check(1, 2, 3, 4, 5)
    server.execute("alter table late add column tier varchar(9) not null default 'standard'")
    check(1, 2, 3, 4, 5)
    assert project.rows("lake.history", "tier") == [("standard",)] * 5
    assert project.build(select=["history"], run_options={"run_mode": "full"})["lake.history"].rows_written == 0


def test_a_late_update_arrives_where_mariadb_shows_its_transactions(tmp_path, mariadb):
    mariadb.execute("create table bumped (id int primary key, v int); insert into bumped values (1, 1), (2, 2)")
    mariadb.execute("grant select, process on *.* to watcher@'127.0.0.1' identified by 'w'")
    reads, url = Reads(SqlReader, tmp_path), f"mysql://watcher:w@127.0.0.1:{mariadb.port}/shop"
    arguments = ({"type": "sql", "url": url}, "bumped", {"column": "v"})
    reads(*arguments)
    with mariadb.open_transaction("update bumped set v = 3 where id = 1"):
        # The server renews its list of transactions only when nobody has read it for 0.1 s.
        mariadb.execute("update bumped set v = 4 where id = 2; do sleep(0.2)")
        assert reads.ids(*arguments) == reads.ids(*arguments) == [2]
    mariadb.execute("do sleep(0.2)")
    assert reads.ids(*arguments) == [1, 2]
    assert reads.notes == ["The watermark waits for 1 transaction(s) that the last run found open too."]


@pytest.mark.parametrize(
    ("seed", "kind", "stamp"),
    [
        (0, "bigint", "nextval('tick')"),
        (1, "timestamptz", "timestamptz '2020-01-01' + nextval('tick') * interval '1d'"),
    ],
)
def test_overlapping_transactions_leave_the_table_equal_to_the_source(project, postgres, seed, kind, stamp):
    chance, name = random.Random(seed), f"busy{seed}"
    postgres.execute(f"create sequence if not exists tick; create table {name} (id int primary key, v int, at {kind})")
    postgres.execute(f"insert into {name} select n, 0, {stamp} from generate_series(0, 9) n")
    declare(project, postgres, t={"object": name, "strategy": "scd1", "incremental": {"column": "at"}})
    with ExitStack() as everything:
        is_open = {}
        for step in range(1, 61):
            if is_open and chance.random() < 0.4:
                is_open.pop(chance.choice(sorted(is_open))).close()
            elif (key := chance.randrange(20)) not in is_open:
                change = f"insert into {name} values ({key}, {step}, {stamp})"
                change += " on conflict (id) do update set v = excluded.v, at = excluded.at"
                if chance.random() < 0.5:
                    postgres.execute(change)
                else:
                    is_open[key] = everything.enter_context(ExitStack())
                    is_open[key].enter_context(postgres.open_transaction(change))
            if step % 10 == 0:
                # All that is committed by now, although other transactions are open.
                project.build()
                assert_equal(project, postgres, name)
    assert not any("every row" in note for note in project.build()["lake.t"].notes)
    assert_equal(project, postgres, name)


def assert_equal(project, postgres, name):
    stored = [f"{key}|{value}" for key, value in project.rows("lake.t", "id", "v")]
    assert stored == postgres.execute(f"select id, v from {name} order by id").split()
