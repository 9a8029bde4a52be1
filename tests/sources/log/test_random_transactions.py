"""Random concurrent transactions, while runs and the server are killed. A trigger records what the history must be.

LOG_SEEDS=1,2,3 runs other seeds.
"""

import os
import random
import signal
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import timedelta
from statistics import median

import psycopg2
import pytest

from tests.support.captured import STRATEGIES, appended, capture, history
from tests.support.kills import start_run

SETUP = """
    create table t (id int primary key, v int, body text);
    alter table t alter body set storage external;
    create table debit (id int primary key, v int); create table credit (like debit including all);
    insert into debit values (1, 0); insert into credit values (1, 0);
    create table recorded (place serial, id int, v int, body text, is_deleted bool);
    create function record() returns trigger language plpgsql as $$ begin
        if old.id is distinct from new.id and tg_op <> 'INSERT' then
            insert into recorded (id, is_deleted) values (old.id, true);
        end if;
        if tg_op <> 'DELETE' then
            insert into recorded (id, v, body, is_deleted) values (new.id, new.v, new.body, false);
        end if;
        return null;
    end $$;
    create trigger record after insert or update or delete on t for each row execute function record()
"""
BODY = "repeat('{v}', {length})"
STATEMENTS = [
    *[f"insert into t values ({{id}}, {{v}}, {BODY}) on conflict do nothing"] * 3,
    *["update t set v = {v} where id between {id} and {id} + 1"] * 3,
    f"update t set body = {BODY} where id = {{id}}",
    "update t set id = {other} where id = {id} and not exists (select from t where id = {other})",
    "delete from t where id = {id}",
    "update debit set v = v + 1; update credit set v = v + 1",
]
_LOG = "pipetree_assets.sources.databases.log"
# A run dies when one of these returns: with files landed, the state saved, the slot confirmed, or one table committed.
DEATHS = [
    f"{_LOG}.landing.Landing.flush",
    f"{_LOG}.state.LogFolder.save",
    f"{_LOG}.server.LogServer.confirm",
    "pipetree_assets.table.transaction.Transaction.commit",
]


def write(url, seed, stopped):
    chance = random.Random(seed)
    while not stopped.wait(0.02):
        # The server may be down, and transactions may collide.
        with suppress(psycopg2.Error), closing(psycopg2.connect(url)) as connection, connection.cursor() as cursor:
            while not stopped.wait(0.03):
                cursor.execute("set local lock_timeout = '100ms'")
                for statement in chance.choices(STATEMENTS, k=chance.randint(1, 4)):
                    id, other, v = chance.randrange(20), chance.randrange(20), chance.randrange(4)
                    cursor.execute(statement.format(id=id, other=other, v=v, length=chance.choice([1, 3000])))
                    stopped.wait(chance.random() / 100)
                connection.rollback() if chance.random() < 0.1 else connection.commit()


def recorded(url):
    """Gives each key's states, with the time of the commit that brought each."""
    with closing(psycopg2.connect(url, options="-c datestyle=ISO")) as connection, connection.cursor() as cursor:
        cursor.execute("""
            select id, v, body, is_deleted, pg_xact_commit_timestamp(xmin) from recorded
            where place in (select max(place) from recorded group by id, xmin::text) order by place
        """)
        states = defaultdict(list)
        for id, v, body, is_deleted, time in cursor:
            state = None if is_deleted else (v, body)
            if state != (states[id][-1][0] if states[id] else None):
                states[id].append((state, time))
    return {id: found for id, found in states.items() if found}


@pytest.mark.long
@pytest.mark.parametrize("seed", os.environ.get("LOG_SEEDS", "0").split(","))
def test_the_history_is_what_a_trigger_recorded(project, db, seed):
    chance, stopped = random.Random(int(seed)), threading.Event()
    db.as_loader(SETUP)
    tables = {name: {"object": "t"} | keys for name, keys in STRATEGIES.items()}
    capture(project, db, debit={"strategy": "scd1"}, **tables, credit={"strategy": "scd1"})
    project.build()
    with ThreadPoolExecutor() as pool:
        try:
            writers = [pool.submit(write, db.url, f"{seed} {number}", stopped) for number in range(3)]
            for death in chance.sample([*DEATHS, "the server", "any time"], 6):
                if death in DEATHS:
                    db.execute("update debit set v = v + 0")
                    (run := start_run(project, dies_after=death)).join()
                    assert run.exitcode == -signal.SIGKILL
                    continue
                (run := start_run(project)).join(chance.uniform(0.3, 1.5))
                if death == "the server":
                    db.kill()
                    db.start()
                run.kill()
                run.join()
                assert not any(result.notes for result in project.build().values())
                assert project.rows("lake.debit", "v") == project.rows("lake.credit", "v")
        finally:
            stopped.set()
    assert [writer.result() for writer in writers] == [None] * 3
    assert not any(result.notes for result in project.build().values())

    expected = recorded(db.url)
    assert sum(map(len, expected.values())) > 50
    for place, column in enumerate(["v", "body"]):
        values = {id: [state[place] if state else "gone" for state, _ in found] for id, found in expected.items()}
        assert history(project, "lake.versions", column) == appended(project, "lake.changes", column) == values
    live = [(id, *found[-1][0]) for id, found in sorted(expected.items()) if found[-1][0]]
    assert project.rows("lake.latest", "id", "v", "body") == live
    commits = [time for _, found in sorted(expected.items()) for state, time in found if state]
    starts = [start for _, start in project.rows("lake.versions", "id", "_valid_from")]
    # A commit that overtook another on the way into the log is dated just after it.
    delays = [start - commit for start, commit in zip(starts, commits, strict=True)]
    assert min(delays) == median(delays) == timedelta(0)
