"""What only a server has: readers and senders at the same time, roles, and limits of its own."""

import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, nullcontext

import pytest

from pipetree_assets.table.warehouse import Warehouse
from tests.support.databases import PASSWORD
from tests.support.kills import start_run
from tests.support.servers import free_ports
from tests.support.targets import assert_published, columns_of, declare, send
from tests.support.web import serve_web

pytestmark = [pytest.mark.services, pytest.mark.long]
SCD1 = {"strategy": "scd1", "business_key": ["id"]}


def declare_shop(project, target):
    project.write("totals.sql", "select sum(amount) as total from lake.orders")
    declare(project, target, orders=SCD1, totals={"logic": "totals.sql", "strategy": "replace", "depends_on": "auto"})


def deliver(project, amount, **more):
    """Three of the five orders have this amount."""
    project.write("data/orders.parquet", [{"id": n, "amount": amount * (n < 3), **more} for n in range(5)])


@contextmanager
def reading_all_along(target):
    """Gives the pairs of totals that a reader has seen. It takes the tables in the order that we don't."""
    seen, stop = set(), threading.Event()

    def read():
        with closing(target.connect()) as connection, connection.cursor() as cursor:
            while not stop.wait(0.005):
                cursor.execute("begin isolation level repeatable read; select total from lake.totals")
                (total,) = cursor.fetchone()
                stop.wait(0.02)
                cursor.execute("select sum(amount) from lake.orders_current")
                seen.add((total, *cursor.fetchone()))
                cursor.execute("commit")

    with ThreadPoolExecutor(1) as pool:
        reader = pool.submit(read)
        try:
            yield seen
        finally:
            stop.set()
        reader.result()


def test_a_changed_row_takes_no_row_of_a_users_table_with_it(project, postgres):
    declare(project, postgres, orders=SCD1)
    deliver(project, 1)
    send(project)
    postgres.sql("create table lake.notes (id bigint constraint fk references lake.orders on delete cascade)")
    postgres.sql("insert into lake.notes values (1); create table lake.archive () inherits (lake.orders)")
    deliver(project, 2)
    assert "The foreign key fk of lake.notes would act" in project.run().targets["bi"].error_message
    postgres.sql(
        "alter table lake.notes drop constraint fk, add foreign key (id) references lake.orders initially deferred"
    )
    assert "Another table inherits from it" in project.run().targets["bi"].error_message
    postgres.sql("alter table lake.archive no inherit lake.orders")
    send(project)
    assert postgres.sql("select amount from lake.notes join lake.orders using (id)") == [(2,)]

    deliver(project, 2, xmin=1)
    assert "`xmin` has the name of one of the database's own. Rename" in project.run().targets["bi"].error_message


def test_a_reader_never_sees_a_mix(project, postgres, monkeypatch):
    declare_shop(project, postgres)
    deliver(project, 1)
    send(project)
    deaths = ["database.TargetDatabase.delete", "filling.Filling.update", "shipping.write_ledger"]
    with reading_all_along(postgres) as seen:
        for amount, place in enumerate(deaths, 2):
            deliver(project, amount)
            process = start_run(project, f"pipetree_assets.targets.{place}")
            process.join()
            assert process.exitcode == -signal.SIGKILL
            assert postgres.sql("select total from lake.totals") == [(3,)]

        # As on an object store, only the server makes these two senders queue. The second finds nothing left to send.
        with monkeypatch.context() as patch, ThreadPoolExecutor(2) as pool:
            patch.setattr(Warehouse, "turn", lambda *_: nullcontext(False))
            sent = list(pool.map(send, [project, project]))
        assert sorted((each.rows_inserted, each.rows_deleted) for each in sent) == [(0, 0), (4, 4)]

        # Both tables get a column, so both are locked.
        project.write("totals.sql", "select sum(amount) as total, count(note) as notes from lake.orders")
        deliver(project, 5, note="new")
        send(project)
        assert_published(project, postgres, "lake.orders", "lake.totals")
    assert {(3, 3), (12, 12)} <= seen <= {(3, 3), (12, 12), (15, 15)}


def test_views_keep_their_owners_and_grants_through_a_new_type(project, postgres):
    declare(project, postgres, orders=SCD1)
    deliver(project, 1)
    send(project)
    postgres.sql("""
        reset role; grant usage, create on schema lake to analyst, stranger;
        grant select on lake.orders_current to analyst; grant select (amount) on lake.orders to stranger;
        create view lake."Mine" with (security_barrier) as select id, amount from lake.orders_current;
        alter view lake."Mine" owner to analyst; grant select (id) on lake."Mine" to stranger with grant option;
        comment on view lake."Mine" is 'it''s mine'; comment on column lake."Mine".id is 'the order';
        create view lake.above as select amount from lake."Mine"; alter view lake.above owner to stranger;
        alter default privileges for role loader grant select on tables to public""")
    facts = """
        select relname, relowner, reloptions, nullif(relacl, acldefault('r', relowner))::text, attname, attacl::text,
            obj_description(c.oid), col_description(c.oid, attnum)
        from pg_class c join pg_attribute on attrelid = c.oid and attnum > 0
        where relnamespace = 'lake'::regnamespace and relkind <> 'i' order by relname, attname"""
    # A new column needs no right to their views.
    deliver(project, 1, note="new")
    send(project)
    assert postgres.sql("select distinct note from lake.orders_current", "analyst") == [("new",)]

    deliver(project, 1.5, note="new")
    message = project.run().targets["bi"].error_message
    assert """the view "lake"."above" can't be made again""" in message and "member of the role stranger" in message
    assert postgres.sql("select max(amount) from lake.orders") == [(1,)]

    postgres.sql("alter view lake.above owner to analyst", "admin")
    before = postgres.sql(facts)
    send(project)
    assert postgres.sql(facts) == before
    assert postgres.sql("select max(amount) from lake.above", "analyst") == [(1.5,)]

    declare(project, postgres, orders=SCD1 | {"publish_to": []})
    assert send(project).notes == ["lake.orders is no longer published. Views read it, so it was emptied"]
    assert postgres.sql("select count(*) from lake.above") == [(0,)]


def test_what_postgres_cannot_hold_is_refused_with_the_fix(project, postgres):
    def failure(rows, **keys):
        declare(project, postgres, orders={"strategy": "replace", **keys})
        project.write("data/orders.parquet", rows)
        digest = project.run(init=True)
        assert digest.exit_code == 1 and digest.results["lake.orders"].has_succeeded
        assert columns_of(postgres, "lake.orders") == {}
        return digest.targets["bi"].error_message

    assert f"The column `{'é' * 32}` is longer than PostgreSQL's 63 bytes" in failure([{"é" * 32: 1}])
    assert "column note" in (message := failure([{"note": "a\0b"}])) and "replace(COLUMN, chr(0), '')" in message
    message = failure([{"who": {"name": "Ada\0"}}], columns={"who": {"pii": True}})
    assert "such as NUL" in message and "Ada" not in message


def test_an_unreachable_target_fails_the_run_once_and_shows_no_secret(project, postgres, monkeypatch):
    url, postgres.url = postgres.url, {"secret": "bi-url"}
    declare_shop(project, postgres)
    deliver(project, 1)
    with serve_web(lambda request: {}) as hook:
        project.pipeline(project.config.read_text() + f"notifications: {{channels: [{{url: '{hook.url}'}}]}}")
        for wrong, cause in [
            (url.replace(f":{postgres.port}/", f":{free_ports(1)[0]}/"), "Connection refused"),
            (url.replace("%2F", "/").replace("%40", "@"), "write `@` as %40"),
        ]:
            monkeypatch.setenv("BI_URL", wrong)
            hook.requests.clear()
            done = project.invoke("run")
            (told,) = (json.loads(request.body) for request in hook.requests)
            assert done.exit_code == 1 and "FAILED" in told["title"] and "target bi" in told["title"]
            for text in (done.output, told["message"]):
                assert cause in text and PASSWORD[:6] not in text
    monkeypatch.setenv("BI_URL", url)
    assert send(project).rows_inserted == 6
