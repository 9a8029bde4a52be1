"""`duckdb:///FILE` as a source."""

from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb
import pytest

from tests.support.databases import DuckDb, declare

NOON = datetime(2026, 3, 1, 12, 0, 0, 123456, UTC)
# SQL for a value, its type in the table, and the value there.
TYPES = [
    ("127::tinyint", "int8", 127),
    ("18446744073709551615::ubigint", "decimal128(20, 0)", Decimal(2**64 - 1)),
    (f"{10**37 + 1}::hugeint", "decimal128(38, 0)", Decimal(10**37 + 1)),
    ("1.50::decimal(9,2)", "decimal128(9, 2)", Decimal("1.50")),
    ("0.5::float", "float", 0.5),
    ("'2026-03-01 13:00:00.123456+01'::timestamptz", "timestamp[us, tz=UTC]", NOON),
    ("'2026-03-01 12:00:00.123456789'::timestamp_ns", "timestamp[us, tz=UTC]", NOON),
    ("'2026-03-01 12:00:00'::timestamp_s", "timestamp[us, tz=UTC]", NOON.replace(microsecond=0)),
    ("'infinity'::date", "date32[day]", date.max),
    ("'-infinity'::timestamp", "timestamp[us, tz=UTC]", datetime.min.replace(tzinfo=UTC)),
    ("null::timestamp", "timestamp[us, tz=UTC]", None),
    ("interval 14 month", "string", "1 year 2 months"),
    ("'101'::bit", "string", "101"),
    ("'b'::enum('a', 'b')", "string", "b"),
    ("'\\xff'::blob", "binary", b"\xff"),
    ("[1, 2]::int[2]", "list<element: int32>", [1, 2]),
    ("{'a{0}': [interval 1 day]}", "struct<a{0}: list<element: string>>", {"a{0}": ["1 day"]}),
    ("map {'k': 1::hugeint}", "map<string, decimal128(38, 0)>", [("k", 1)]),
]


def test_every_type_arrives_exactly_and_the_file_is_not_changed(project):
    database = DuckDb(project.folder)
    values = ", ".join(f"{sql} as v{place}" for place, (sql, *_) in enumerate(TYPES))
    database.execute(f'create schema shop; create table shop.shop."a.b" as select 1 as id, {values}')
    before = database.file.read_bytes()
    declare(project, database, t={"object": 'shop."a.b"'})
    notes = project.build()["lake.t"].notes
    assert list(project.types("lake.t").values())[1:] == [kind for _, kind, _ in TYPES]
    assert list(project.rows("lake.t")[0].values())[1:] == [value for *_, value in TYPES]
    assert "Column `v8`: 1 value(s) were `infinity`, and are stored as 9999-12-31." in notes
    assert database.file.read_bytes() == before


def test_a_query_is_read_by_a_cursor_and_what_cannot_be_read_is_named(project):
    database = DuckDb(project.folder)
    database.execute(
        "create table t as select range as id, '2026-03-01'::timestamp + to_days(id) as seen from range(3)"
    )
    cursor = {"column": "seen", "deletes": "compare_keys"}
    declare(project, database, t={"object": "select * from t; -- all", "incremental": cursor})
    project.build()
    database.execute("delete from t where id = 0; insert into t values (7, '2026-04-01')")
    project.build()
    assert project.rows("lake.t", "id", "_is_current") == [(0, False), (1, True), (2, True), (7, True)]

    far, huge = "select 1 as id, ['infinity'::date] as v", f"select 1 as id, {2**127 - 1}::hugeint as v"
    declare(project, database, far={"object": far}, huge={"object": huge}, gone={"object": "nothing"})
    errors = {fqn: result.error_message for fqn, result in project.run().results.items()}
    assert "Column `v` holds a time outside the years 1 to 9999" in errors["lake.far"]
    assert "DECIMAL(38,0)" in errors["lake.huge"] and "nothing does not exist" in errors["lake.gone"]


@pytest.mark.parametrize("expected", ["which is no file", "open for writing"])
def test_a_file_that_is_missing_or_held_is_named(project, expected):
    database = DuckDb(project.folder)
    declare(project, database, t={"object": "t"})
    with duckdb.connect(database.file if "writing" in expected else ":memory:"):
        assert expected in project.invoke("verify", "--against", "db").stderr
