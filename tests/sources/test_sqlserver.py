import random
import time
from datetime import date
from decimal import Decimal

import pytest

from pipetree_assets.errors import SourceError, TransientError
from pipetree_assets.sources.databases.reader import SqlReader
from pipetree_assets.sources.secrets import Secrets
from tests.support import sqlserver_types
from tests.support.credential import FakeCredential
from tests.support.server_reads import Reads
from tests.support.tds import DEADLOCK, PAUSED, Fault, SqlServer, people
from tests.support.tls import write_certificate
from tests.support.tsql import Relation

T = "[dbo].[t]"


@pytest.fixture
def server():
    with SqlServer() as server:
        server.database.tables[T] = people(3)
        yield server


@pytest.fixture
def read(tmp_path):
    return Reads(SqlReader, tmp_path)


def serve(server, declared, values):
    server.database.tables[T] = Relation({"id": "int", "v": declared}, list(enumerate(values)))


def split(server, lower, upper, count, column="v"):
    return server.system(partitionColumn=column, lowerBound=lower, upperBound=upper, numPartitions=count)


def test_every_type_arrives_exactly(server, read):
    server.database.tables[T] = sqlserver_types.served()
    table, expected = read(server.system()), sqlserver_types.expected()
    assert table.schema == expected.schema
    assert table.to_pylist() == expected.to_pylist()


@pytest.mark.parametrize("index", range(1, len(sqlserver_types.CASES) + 1), ids=sqlserver_types.NAMES)
def test_every_type_arrives_exactly_on_its_own(server, read, index):
    """Without a (max) column beside it, the driver fetches a column by another route."""
    everything = sqlserver_types.served()
    serve(server, list(everything.columns.values())[index], [row[index] for row in everything.rows])
    assert read(server.system())["v"] == sqlserver_types.expected().column(index)


def test_an_empty_table_keeps_its_types(server, read):
    server.database.tables[T] = Relation(sqlserver_types.served().columns)
    assert read(server.system()) == sqlserver_types.expected().slice(0, 0)


def test_a_result_of_many_batches_is_whole(server, read):
    server.database.tables[T] = people(25_000)
    assert read.ids(server.system()) == list(range(25_000))


@pytest.mark.parametrize(
    ("written", "quoted"),
    [
        ("t", "[t]"),
        ("dbo.Order Lines", "[dbo].[Order Lines]"),
        ("[dbo].[a.b]]c]", "[dbo].[a.b]]c]"),
        ('"dbo"."Größe"', "[dbo].[Größe]"),
        ("HR.dbo.x", "[dbo].[x]"),
        ("dbo.it's]; DROP TABLE x --", "[dbo].[it's]]; DROP TABLE x --]"),
    ],
)
def test_names_stay_names(server, read, written, quoted):
    server.database.tables = {quoted: Relation({"a.b] 'c'?": "int", "select": "int"}, [(1, 2)])}
    assert read(server.system(), written).to_pylist() == [{"a.b] 'c'?": 1, "select": 2}]


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("dbo.missing", r"no table or view \[dbo\].\[missing\]"),
        ("other.dbo.t", "Write `schema.table`"),
        ("dbo..t", "Write `schema.table`"),
        ("[dbo.t", "Write `schema.table`"),
        ("SELECT * FROM t", "Put the query in a view"),
    ],
)
def test_what_is_no_table_is_refused(server, read, written, message):
    with pytest.raises(SourceError, match=message):
        read(server.system(), written)


@pytest.mark.parametrize("what", ["between rows", "close", "reset", DEADLOCK])
@pytest.mark.parametrize("declared", ["nvarchar(40)", "nvarchar(max)"])
@pytest.mark.parametrize("after", [0, 679, 1999])
def test_a_result_that_breaks_off_is_never_delivered(server, read, what, declared, after):
    serve(server, declared, ["x" * 20] * 2000)
    server.fault = Fault(what, after, rows=2000)
    with pytest.raises(TransientError):
        read(server.system())


def test_one_failing_part_fails_a_split_read(server, read):
    server.database.tables[T] = people(4000)
    server.fault = Fault("between rows", 500, rows=1000, times=1)
    with pytest.raises(TransientError):
        read(split(server, 0, 4000, 4, "id"))


@pytest.mark.parametrize(
    "refusal",
    [
        (40501, "The service is currently busy. Retry the request after 10 seconds."),
        (40197, "The service has encountered an error processing your request. Please try again."),
        (10928, "Resource ID : 1. The request limit for the database is 60 and has been reached."),
        (49918, "Cannot process request. Not enough resources to process request."),
        (4060, 'Cannot open database "hr" requested by the login. The login failed.'),
    ],
)
def test_throttling_and_failover_are_transient(server, read, refusal):
    server.refusals = [refusal]
    with pytest.raises(TransientError, match=refusal[1][:20]):
        read(server.system())
    assert read.ids(server.system()) == [0, 1, 2]


def test_a_paused_database_gets_more_than_a_minute_to_resume(server, read):
    server.refusals = [PAUSED] * 6
    assert read.ids(server.system()) == [0, 1, 2]
    assert sum(read.pauses) == 45
    server.refusals = [PAUSED] * 99
    with pytest.raises(TransientError, match="not currently available"):
        read(server.system())
    assert sum(read.pauses) == 45 + 90


def test_a_wrong_password_is_not_retried(server, read):
    with pytest.raises(SourceError, match="(?s)Login failed for user 'reader'.*`auth`"):
        read(server.system(auth={"mode": "password", "user": "reader", "password": "wrong"}))
    assert len(server.logins) == 1


def test_a_server_error_after_some_rows_is_not_retried(server, read):
    server.database.tables[T] = people(500)
    server.fault = Fault((8134, "Divide by zero error encountered."))
    with pytest.raises(SourceError, match="Divide by zero"):
        read(server.system())


def test_a_slow_query_meets_the_timeout(server, read):
    server.before = lambda text: time.sleep(1.3)
    with pytest.raises(SourceError, match="`timeout`"):
        read(server.system(timeout=1))


@pytest.mark.parametrize("password", [" spaces ", "{braces}", "a;Encrypt=no", "quo'te\"", "pässwörd€"])
def test_any_password_arrives_as_written(server, read, password):
    server.password = password
    assert read.ids(server.system()) == [0, 1, 2]


def test_the_link_is_encrypted_by_default(server, read):
    with pytest.raises(SourceError, match="`encrypt`"):
        read(server.system(encrypt=None))
    assert server.logins == []


@pytest.fixture
def encrypting_server(tmp_path):
    with SqlServer(write_certificate(tmp_path)) as server:
        server.database.tables[T] = people(2000)
        yield server


def test_the_certificate_is_checked_by_default(encrypting_server, read):
    with pytest.raises(SourceError, match="trust_server_certificate"):
        read(encrypting_server.system(encrypt=None))
    assert encrypting_server.logins == []


def test_a_token_signs_in_over_an_encrypted_link(encrypting_server, read):
    server, credential = encrypting_server, FakeCredential()
    server.token, read.secrets = credential.token, Secrets(credential=credential)
    system = server.system(auth={"mode": "aad_token"}, encrypt=None, trust_server_certificate=True)
    assert len(read(system)) == 2000
    assert server.logins[-1] == {"user": "", "database": "hr", "encrypted": True, "by_token": True}
    assert set(credential.scopes) == {"https://database.windows.net/.default"}
    server.fault = Fault("between rows")
    with pytest.raises(TransientError):
        read(system)


@pytest.mark.parametrize("host", ["tcp:127.0.0.1,{}", "127.0.0.1:{}", " 127.0.0.1, {}\n", "127.0.0.1\\SQLEXPRESS,{}"])
def test_a_host_may_hold_its_port(server, read, host):
    assert read.ids(server.system(host=host.format(server.port), port=None)) == [0, 1, 2]


def test_secrets_may_stand_for_numbers_and_flags(server, read):
    read.secrets = Secrets({"port": str(server.port), "encrypt": "false"}.get)
    assert read.ids(server.system(port={"secret": "port"}, encrypt={"secret": "encrypt"})) == [0, 1, 2]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"host": "127.0.0.1;Encrypt=no"}, "`host`: must be a server's name"),
        ({"host": "127.0.0.1,1"}, "another port"),
        ({"port": "s3cret"}, "`port`: Input should be a valid integer"),
        ({"encrypt": "maybe"}, "`encrypt`"),
        ({"auth": {"mode": "password", "user": "u"}}, "`password`: Field required"),
        ({"partitionColumn": "id"}, "needs all of"),
    ],
)
def test_bad_keys_are_named_before_any_connection(server, read, keys, message):
    with pytest.raises(SourceError, match=message) as caught:
        read(server.system(**keys))
    assert "s3cret" not in str(caught.value)
    assert server.logins == []


def test_a_split_read_has_every_row_once(server, read):
    chance = random.Random(5)
    serve(server, "int", [None, *range(-30, 30)])
    for _ in range(8):
        lower = chance.randint(-40, 40)
        system = split(server, lower, lower + chance.choice([0, 1, 3, 50]), chance.randint(1, 10))
        assert read.ids(system) == list(range(61))


def test_a_read_is_split_by_dates(server, read):
    serve(server, "date", [None, "2025-01-01", "2026-01-02", "2026-01-03", "2027-01-01"])
    assert read.ids(split(server, "2026-01-01", date(2026, 1, 5), 4, "V")) == [0, 1, 2, 3, 4]
    assert sum("WHERE [split]" in text for text in server.statements) == 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((0, 9, 2, "nme"), "Did you mean `name`"),
        ((0, 9, 2, "name"), "is of type nvarchar"),
        ((9, 0, 2, "id"), "not above it"),
        ((0, "2026-01-01", 2, "id"), "same kind"),
        (("03/04/2026", 9, 2, "id"), "`lowerBound`: must be a whole number"),
        ((0, 9, 10**6, "id"), "`numPartitions`"),
    ],
)
def test_a_split_that_cannot_work_is_refused(server, read, arguments, message):
    with pytest.raises(SourceError, match=message):
        read(split(server, *arguments))


@pytest.mark.parametrize(
    ("declared", "values", "overlap", "again"),
    [
        ("int", [1, 5, 7], 0, [2]),
        ("bigint", [2**62, 2**62 + 1, 2**62 + 2], 1, [1, 2]),
        ("decimal(38,10)", [Decimal("9" * 28 + f".000000000{last}") for last in "123"], 0, [2]),
        ("real", [0.5, 1.5, 2.25], 0.75, [1, 2]),
        ("date", ["2026-01-01", "2026-01-02", "2026-01-03"], "1h", [1, 2]),
        ("datetime", [f"2026-01-01 10:00:00.{ms}" for ms in ("003", "007", "007")], 0, [1, 2]),
        ("datetime2(7)", [f"2026-01-01 10:{at}" for at in ("00:00", "01:00", "11:00.0000009")], "10m", [1, 2]),
        ("datetime2(7)", ["0001-01-01 00:00:00"] * 2, "1d", [0, 1]),
        ("datetimeoffset(7)", ["2026-01-01 12:00:00 +05:00", "2026-01-01 08:00:00 +00:00"], 0, [1]),
        ("timestamp", [version.to_bytes(8) for version in (254, 255, 256)], 1, [1, 2]),
    ],
)
def test_the_server_filters_by_the_watermark(server, read, declared, values, overlap, again):
    serve(server, declared, values)
    incremental = {"column": "V", "overlap": overlap}
    assert read.ids(server.system(), incremental=incremental) == list(range(len(values)))
    assert read.ids(server.system(), incremental=incremental) == again


def test_an_incremental_read_can_be_split(server, read):
    serve(server, "int", [None, 1, 2, 3])
    read(split(server, 0, 4, 2, "id"), incremental={"column": "v"})
    serve(server, "int", [None, 4, 2, 3])
    assert read.ids(split(server, 0, 4, 2, "id"), incremental={"column": "v"}) == [0, 1, 3]


def test_a_change_behind_the_scan_is_read_next_time(server, read):
    serve(server, "int", [1, 1])
    rows = server.database.tables[T].rows

    def change_ahead_of_the_scan(text):
        if text.startswith("SELECT [id]"):
            rows[1] = (1, 3)

    server.before = change_ahead_of_the_scan
    assert read(server.system(), incremental={"column": "v"})["v"].to_pylist() == [1, 3]
    rows[0] = (0, 2)
    assert read(server.system(), incremental={"column": "v"})["v"].to_pylist() == [2, 3]


@pytest.mark.parametrize("may_see_transactions", [True, False])
def test_a_row_that_commits_late_is_read(server, read, may_see_transactions):
    def next_read(*rows, is_open=()):
        server.database.tables[T].rows += rows
        server.database.open_transactions = list(is_open) if may_see_transactions else None
        return read.ids(server.system(), incremental={"column": "v"})

    serve(server, "int", [1, 5])
    next_read()
    assert next_read((2, 8), is_open=[77]) == [1, 2]
    assert next_read((3, 7)) == ([1, 2, 3] if may_see_transactions else [0, 1, 2, 3])
    assert next_read() == [2]


@pytest.mark.parametrize("full", [False, True])
def test_a_rowversion_waits_for_open_transactions(server, read, full):
    serve(server, "timestamp", [(10).to_bytes(8), (12).to_bytes(8)])
    server.database.oldest_open_version = 11
    assert read.ids(server.system(), incremental={"column": "v"}, full=full) == [0, 1]
    server.database.tables[T].rows.append((2, (11).to_bytes(8)))
    server.database.oldest_open_version = 13
    assert read.ids(server.system(), incremental={"column": "v"}) == [0, 1, 2]


def test_a_restored_database_is_noticed(server, read):
    serve(server, "timestamp", [(500).to_bytes(8)])
    read(server.system(), incremental={"column": "v"})
    serve(server, "timestamp", [(90).to_bytes(8)])
    server.database.oldest_open_version = 100
    with pytest.raises(SourceError, match="restored.*`--run-mode full`"):
        read(server.system(), incremental={"column": "v"})
    read(server.system(), incremental={"column": "v"}, full=True)
    assert read.ids(server.system(), incremental={"column": "v"}) == [0]


@pytest.mark.parametrize(("column", "message"), [("name", "holds nvarchar"), ("idd", "Did you mean `id`")])
def test_an_unfit_incremental_column_is_refused(server, read, column, message):
    with pytest.raises(SourceError, match=message):
        read(server.system(), incremental={"column": column})
