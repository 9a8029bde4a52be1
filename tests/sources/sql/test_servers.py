"""PostgreSQL and MariaDB, each a real server."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime
from decimal import Decimal
from types import SimpleNamespace

import pyarrow as pa
import pytest
import yaml

from pipetree_assets.errors import SourceError, TransientError
from pipetree_assets.sources.databases.reader import SqlReader
from tests.support.databases import PASSWORD, declare
from tests.support.server_reads import Reads

pytestmark = [pytest.mark.long, pytest.mark.services]
NOON = datetime(2026, 3, 1, 12, 0, 0, 123456, UTC)
UUID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
# Each type, a value as it is written, and that value as it must be stored.
BOTH = [
    ("smallint", "-32768", -32768),
    ("bigint", "9223372036854775807", 2**63 - 1),
    ("decimal(38,10)", "-1234567890123456789012345678.0123456789", Decimal("-1234567890123456789012345678.0123456789")),
    ("decimal(50,2)", "1" * 48 + ".50", "1" * 48 + ".50"),
    ("double precision", "0.30000000000000004", 0.1 + 0.2),
    ("varchar(20)", "'Zürich 😀 100%'", "Zürich 😀 100%"),
    ("text", "'2026-03-01'", "2026-03-01"),
    ("date", "'1582-10-10'", date(1582, 10, 10)),
    ("uuid", f"'{UUID}'", UUID),
    ("json", """'{"n": 12345678901234567890.10}'""", '{"n": 12345678901234567890.10}'),
]
TYPES = {
    "postgresql": [
        ("boolean", "true", True),
        ("real", "1.25", 1.25),
        ("numeric", "0.000000000000000001", Decimal("1e-18")),
        ("numeric(2,-3)", "12000", Decimal(12000)),
        ("money", "12.5", Decimal("12.5")),
        ("timestamp", "'2026-03-01 12:00:00.123456'", NOON),
        ("timestamptz", "'2026-03-01 13:00:00.123456+01'", NOON),
        ("time", "'24:00:00'", "24:00:00"),
        ("timetz", "'10:00:00.5+02'", "10:00:00.5+02"),
        ("interval", "'1 month 2 days 3.5 seconds'", "P1M2DT3.5S"),
        ("jsonb", """'{"b":1,"a":[1.10]}'""", '{"a": [1.10], "b": 1}'),
        ("bytea", r"'\x00ff'", b"\x00\xff"),
        ("inet", "'10.0.0.0/8'", "10.0.0.0/8"),
        ("int4range", "'[1,3)'", "[1,3)"),
        ("int[]", "'{1,null,3}'", [1, None, 3]),
        ("text[]", """'{"a,b",""}'""", ["a,b", ""]),
        ("numeric(5,2)[]", "'{1.25}'", [Decimal("1.25")]),
        ("uuid[]", f"'{{{UUID}}}'", [UUID]),
        ("timestamptz[]", """'{"2026-03-01 12:00:00.123456Z"}'""", [NOON]),
    ],
    "mysql": [
        ("bigint unsigned", "18446744073709551615", Decimal(2**64 - 1)),
        ("float", "16777215", 16777215.0),
        ("boolean", "2", 2),
        ("bit(9)", "257", 257),
        ("year", "2026", 2026),
        ("datetime(6)", "'2026-03-01 12:00:00.123456'", NOON),
        ("timestamp(6) null", "'2026-03-01 21:00:00.123456'", NOON),
        ("time(1)", "'-838:00:00.5'", "-838:00:00.5"),
        ("enum('a', 'b')", "'b'", "b"),
        ("set('a', 'b')", "'a,b'", "a,b"),
        ("blob", "x'00ff'", b"\x00\xff"),
    ],
}


class ServerReads(Reads):
    def __call__(self, server, name):
        return super().__call__({"type": "sql", "url": server.url}, name)


@pytest.fixture
def reads(tmp_path):
    return ServerReads(SqlReader, tmp_path)


def test_every_common_type_keeps_its_value_from_a_table_and_from_a_query(project, server):
    kinds, written, expected = zip(*BOTH, *TYPES[server.scheme], strict=True)
    names = [f"c{place}" for place in range(len(kinds))]
    server.execute(
        f"create table typed (id int, {', '.join(map('{} {}'.format, names, kinds))});"
        f"insert into typed (id) values (0); insert into typed values (1, {', '.join(written)})"
    )
    declare(project, server, table={"object": "typed"}, query={"object": "select * from typed -- 100%\n; -- all"})

    for run in range(2):
        assert [result.rows_written for result in project.build().values()] == [2 - 2 * run] * 2
    for fqn in ("lake.table", "lake.query"):
        nothing, found = project.rows(fqn, *names)
        assert (set(nothing), dict(zip(kinds, found, strict=True))) == ({None}, dict(zip(kinds, expected, strict=True)))
    assert project.types("lake.table")["c2"] == "decimal128(38, 10)"


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("'{{1},{2}}'::int[]", "`v` holds an array of several dimensions"),
        ("'10000-01-01'::date", "`v` holds a time outside the years 1 to 9999"),
        ("'NaN'::numeric(5,2)", "`v` holds NaN"),
        ("1e-39", "more digits than its decimal can take"),
    ],
)
def test_a_value_that_delta_has_no_place_for_is_refused(reads, postgres, value, message):
    with pytest.raises(SourceError, match=f"{message}.*type: string"):
        reads(postgres, f"select {value} as v")


def test_such_a_value_is_read_as_declared(project, postgres):
    columns = {"until": {"type": "string"}, "share": {"type": "decimal(25,20)"}}
    declare(
        project, postgres, t={"object": "select 1 id, 'infinity'::date until, 1 / 3.0 as share", "columns": columns}
    )
    project.build()
    assert project.rows("lake.t", "until", "share") == [("infinity", Decimal("0." + "3" * 20))]


def test_infinity_is_the_calendars_end(reads, postgres):
    rows = reads(postgres, "select 'infinity'::date d, '-infinity'::timestamp t, '{infinity}'::timestamptz[] a")
    assert rows.to_pylist() == [
        {"d": date.max, "t": datetime(1, 1, 1, tzinfo=UTC), "a": [datetime(9999, 12, 31, tzinfo=UTC)]}
    ]
    assert reads.notes[1:] == [
        "Column `d`: 1 value(s) were `infinity`, and are stored as 9999-12-31.",
        "Column `t`: 1 value(s) were `-infinity`, and are stored as 0001-01-01.",
    ]


def test_a_zero_date_is_null(reads, mariadb):
    mariadb.execute("create table zero (v date, t datetime); insert into zero values ('2026-03-01', 0), (0, 0)")
    assert reads(mariadb, "zero").to_pydict() == {"v": [date(2026, 3, 1), None], "t": [None, None]}
    assert reads.notes == [f"Column `{c}`: {n} value(s) were a zero date, and are NULL." for c, n in ("t2", "v1")]


def test_a_numeric_without_a_size_fits_its_values_and_widens_without_versions(project, postgres):
    postgres.execute("create table rate (id int, v numeric); insert into rate values (1, 0.00000045)")
    third = {"object": "select 1 id, 1 / 3::numeric v"}
    declare(project, postgres, t={"object": "rate"}, third=third, double=third | {"columns": {"v": {"type": "double"}}})
    pipeline = yaml.safe_load(project.config.read_text())
    project.write("thrice.sql", "select id, v * 3 as v from lake.t where id = 1")
    pipeline["lake"]["tables"]["thrice"] = {"logic": "thrice.sql", "strategy": "replace", "depends_on": ["t"]}
    project.pipeline(pipeline)
    project.build()
    assert [project.rows(f"lake.{name}", "v")[0][0] for name in ("thrice", "third", "double")] == [
        Decimal("0.00000135"),
        Decimal("0." + "3" * 20),
        1 / 3,
    ]
    assert project.types("lake.t")["v"] == "decimal128(18, 8)"

    postgres.execute("insert into rate values (2, 123456789012.123456789)")
    project.build(select=["t"])
    assert project.rows("lake.t", "v") == [(Decimal("0.00000045"),), (Decimal("123456789012.123456789"),)]


def test_a_stored_decimal_keeps_its_type(reads, server):
    reads.stored_types = {"v": pa.decimal128(38, 18)}
    assert reads(server, "select sum(1.5) as v")["v"] == pa.chunked_array([[Decimal("1.5")]], pa.decimal128(38, 18))


@pytest.mark.parametrize("name", ["reloaded", "select * from reloaded"])
@pytest.mark.parametrize(
    "change", ["truncate reloaded; insert into reloaded values (1), (2)", "alter table reloaded alter id type bigint"]
)
def test_a_table_that_is_being_rewritten_is_not_read_as_empty(reads, postgres, name, change):
    postgres.execute("drop table if exists reloaded; create table reloaded as select generate_series(1, 2) id")
    with ThreadPoolExecutor() as pool:
        with postgres.open_transaction(change):
            rows = pool.submit(reads, postgres, name)
            while postgres.execute("select count(*) from pg_locks where not granted") == "0":
                assert not rows.done()
        assert rows.result()["id"].to_pylist() == [1, 2]


def test_a_password_may_have_any_letters(reads, mariadb):
    mariadb.execute("grant select on shop.* to anna@'127.0.0.1' identified by 'pässwörd€'")
    url = f"mysql://anna:pässwörd€@127.0.0.1:{mariadb.port}/shop"
    assert reads(SimpleNamespace(url=url), "select 1 as id").to_pylist() == [{"id": 1}]


def test_mysqls_own_settings_for_encryption_work(reads, mariadb):
    def cipher(settings):
        sql = "select variable_value v from information_schema.session_status where variable_name = 'ssl_cipher'"
        return reads(SimpleNamespace(url=f"{mariadb.url}?{settings}"), sql)["v"][0].as_py()

    trusted = mariadb.certificate
    assert cipher("ssl-mode=REQUIRED") and cipher(f"ssl_ca={trusted}") and not cipher("ssl-mode=DISABLED")
    assert cipher(f"ssl-mode=VERIFY_IDENTITY&ssl-ca={trusted}")
    with pytest.raises(SourceError, match="certificate verify failed"):
        cipher("ssl-mode=VERIFY_IDENTITY")
    with pytest.raises(SourceError, match="unknown setting `sslmode`. Did you mean `ssl-mode`"):
        cipher("sslmode=require")


def test_names_are_quoted_and_a_query_cannot_write(reads, postgres):
    postgres.execute('create schema "Odd"; create table "Odd"."a.b" as select 1 "x"" y"; create table "user" (id int)')
    assert reads(postgres, 'Odd."a.b"').to_pylist() == [{'x" y': 1}]
    assert reads(postgres, "USER").column_names == ["id"]
    postgres.execute("create sequence counter; grant all on counter to loader")
    with pytest.raises(SourceError, match="read-only transaction"):
        reads(postgres, "select nextval('counter')")


def test_mistakes_are_named_without_the_password(project, server):
    systems = {
        "right": server.url,
        "wrong": server.url.replace("s3cret", "wr0ng"),
        "raw": server.url.replace("%40", "@"),
    }
    tables = {name: {"source": {"system": name, "object": "nowhere"}, "strategy": "replace"} for name in systems}
    declared = {name: {"type": "sql", "url": url} for name, url in systems.items()}
    project.pipeline({"systems": declared, "lake": {"tables": tables}})
    raw, right, wrong = project.run().results.values()

    assert "nowhere" in right.error_message and "loader" in wrong.error_message and "%40" in raw.error_message
    assert {result.attempts for result in (raw, right, wrong)} == {1}
    assert not any(part in str([raw, right, wrong]) for part in ("s3cret", "wr0ng", PASSWORD))


def test_a_key_that_comes_during_the_read_is_not_taken_for_deleted(project, server):
    sleep = "pg_sleep(seconds)::text" if server.scheme == "postgresql" else "sleep(seconds)"
    server.execute("create table moment (id int, v int); insert into moment values (1, 1), (2, 2), (3, 3)")
    server.execute("create table nap (seconds int); insert into nap values (0)")
    incremental = {"column": "v", "deletes": "compare_keys", "overlap": 0}
    query = f"select id, v, case when id = 3 then {sleep} end as pause from moment, nap"
    declare(project, server, t={"object": query, "incremental": incremental})
    project.build()

    server.execute("update nap set seconds = 3")
    with ThreadPoolExecutor() as pool:
        sql = "delete from moment where id = 1; insert into moment values (4, 4); update nap set seconds = 0"
        sql = f"begin; {sql}; commit"
        change = pool.submit(once_asleep, server, lambda: server.execute(sql))
        project.build()
        change.result()
    project.build()
    assert project.rows("lake.t", "id", "_is_deleted") == [(1, True), (2, False), (3, False), (4, False)]


def once_asleep(server, act):
    deadline = time.monotonic() + 60
    while not server.is_query_asleep():
        assert time.monotonic() < deadline
    act()


def test_a_server_that_is_killed_in_mid_read_gives_no_short_table(reads, server):
    rows = {
        "postgresql": "select n, case when n = 300000 then pg_sleep(60)::text end from generate_series(1, 400000) n",
        "mysql": "select seq, if(seq = 300000, sleep(60), 0) from seq_1_to_400000",
    }
    with ThreadPoolExecutor() as pool:
        kill = pool.submit(once_asleep, server, server.kill)
        with pytest.raises(TransientError):
            reads(server, rows[server.scheme])
        kill.result()
    with pytest.raises(TransientError):
        reads(server, "select 1")
    server.start()
