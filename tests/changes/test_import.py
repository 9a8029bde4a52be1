"""`pipetree import`."""

import random
import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from tests.support.project import Project

SCD2 = {"strategy": "scd2", "business_key": ["id"]}
SNAPSHOT = SCD2 | {"merge": {"snapshot": True}}
SPANS = ("--valid-from", "since", "--valid-to", "until")


def day(number):
    return number and datetime(2024, 3, number)


def stamp(number):
    return number and 240300000000000 + number * 10**9


def spans(*versions, names=("id", "colour", "since", "until")):
    return [dict(zip(names, (key, colour, day(a), day(b)), strict=True)) for key, colour, a, b in versions]


def imported(project, path, *arguments, status=0, table="a"):
    arguments = ("--from", project.folder / path, "--engine", project.engine, "--yes", *arguments)
    result = project.invoke("import", table, *arguments)
    assert result.exit_code == status, result.output
    return result.output


def versions(project, table="lake.a"):
    return project.rows(table, "id", "_valid_from", "_valid_to", "colour", "_is_current", "_is_deleted")


def test_a_dbt_snapshot_is_carried_on(project):
    project.tables(a=SNAPSHOT | {"surrogate_key": "sk", "unknown_member": True})
    history = [
        (1, "red", day(1), day(2), "False"),
        (1, "blue", day(2), datetime(9999, 12, 31), "False"),
        (2, "red", day(1), day(3), "False"),
        (2, "red", day(3), None, "True"),
        (3, "red", day(1), day(2), "False"),
        (3, "green", day(4) + timedelta(microseconds=123999), None, "False"),
    ]
    names = ["id", "colour", "DBT_VALID_FROM", "DBT_VALID_TO", "DBT_IS_DELETED"]
    rows = [dict(zip(names, row, strict=True)) | {"dbt_scd_id": "x", "dbt_updated_at": row[2]} for row in history]
    table = pa.Table.from_pylist(rows)
    project.write("old/1.parquet", table.set_column(0, "id", table["id"].cast(pa.int32())))
    assert "5 version(s) of 3 key(s): 2 current, 1 deleted, from a dbt snapshot" in imported(project, "old")
    assert list(project.types("lake.a")) == ["sk", "id", "colour"]
    assert versions(project)[1:] == [
        (1, stamp(1), stamp(2), "red", False, False),
        (1, stamp(2), None, "blue", True, False),
        (2, stamp(1), stamp(3), "red", False, True),
        (3, stamp(1), stamp(2), "red", False, True),
        (3, stamp(4) + 123, None, "green", True, False),
    ]
    project.write("data/a.parquet", [{"id": 1, "colour": "blue", "size": 1}, {"id": 3, "colour": "pink", "size": 1}])
    assert project.build()["lake.a"].rows_inserted == 1
    assert project.rows("lake.a", "sk", "id") == [(-1, -1), (1, 1), (2, 1), (3, 2), (4, 3), (5, 3), (6, 3)]


def test_plan_consent_repeat_children_and_rollback(project):
    project.write("b.sql", "select count(*) as n from lake.a")
    project.tables(a=SCD2, b={"strategy": "replace", "logic": "b.sql", "all_rows": ["a"]})
    project.write("data/a.parquet", pa.schema({"id": pa.int64(), "colour": pa.string()}).empty_table())
    project.build()
    file = project.write("old.parquet", spans((1, "red", 1, 2), (1, "blue", 2, None)))
    before = project.warehouse_bytes()
    assert "2 version(s) of 1 key(s)" in imported(project, file, *SPANS, "--dry-run")
    assert project.invoke("import", "a", "--from", file, *SPANS, input="n\n").exit_code == 1
    assert project.warehouse_bytes() == before

    run = int(re.search(r"as run (\d+)", imported(project, file, *SPANS))[1])
    log = project.rows("_meta.pipeline_run_log", "_execution_id", "rows_inserted", "version_after", "notes")
    assert log[-1] == (run, 2, 1, [f"import from {file}"])
    project.build(select=["b"])
    assert project.rows("lake.b", "n") == [(2,)]
    assert "already" in imported(project, file, *SPANS)
    project.write("other.parquet", spans((2, "red", 1, None)))
    assert "has 2 row(s), 1 of them closed versions" in imported(project, "other.parquet", *SPANS, status=1)
    assert project.version("lake.a") == 1

    assert project.invoke("rollback", run, "--yes").exit_code == 0
    assert project.rows("lake.a") == []
    assert "Imported" in imported(project, file, *SPANS)


def test_a_table_of_ours_is_taken_as_it_is(project, tmp_path):
    merge = {"snapshot": True, "sequence_by": ["n"]}
    keyed = {"business_key": ["id"], "surrogate_key": "sk", "unknown_member": True}
    tables = {
        "a": keyed | {"strategy": "scd2", "merge": merge},
        "b": keyed | {"strategy": "scd1", "merge": merge},
        "c": {"strategy": "append"},
    }
    old = Project(tmp_path / "old")
    for place in (old, project):
        place.tables(**tables)
    for batch in ([(1, 1), (2, 2), (3, 1)], [(1, 3), (2, 1)]):
        for name in tables:
            for place in (old, project):
                place.write(f"data/{name}.parquet", [{"id": key, "n": n, "colour": f"c{n}"} for key, n in batch])
        old.build()
    for name in tables:
        imported(project, f"old/warehouse/lake/{name}", table=name)
        columns = old.arrow(f"lake.{name}").column_names
        assert project.arrow(f"lake.{name}").schema == old.arrow(f"lake.{name}").schema
        assert project.rows(f"lake.{name}", *columns) == old.rows(f"lake.{name}", *columns)
    assert [result.rows_written for result in project.build(select=["a", "b"]).values()] == [0, 0, 0]

    project.tables(d=SCD2)
    assert "unknown_member: true" in imported(project, "old/warehouse/lake/a", table="d", status=1)


def test_csv_as_a_spreadsheet_saves_it_takes_the_types_of_the_source(project):
    project.tables(a=SNAPSHOT | {"column_names": "safe", "surrogate_key": "sk"})
    types = {"id": pa.int32(), "Zip Code": pa.string(), "price": pa.decimal128(9, 2), "rate": pa.float32()}
    row = {"id": 1, "Zip Code": "1234", "price": Decimal("1.50"), "rate": 0.1, "open": True, "remark": ""}
    project.write(
        "data/a.parquet", pa.Table.from_pylist([row], pa.schema(types | {"open": "bool", "remark": "string"}))
    )
    lines = [
        "Key;id;Zip Code;price;rate;open;remark;gone;Valid From;Valid To",
        "70;1;1000;1,00;0,1;0;Zoë;x;01.01.1900;01.03.2024",
        '90;1;1234;1,50;0,1;1;"";x;02.03.2024;31.12.2999',
    ]
    project.write("old.csv", "\r\n".join(lines).encode("cp1252"))
    arguments = ["--valid-from", "valid from", "--valid-to", "Valid_To", "--surrogate-key", "key"]
    arguments += ["--option", "encoding=cp1252", "--option", "date_format=dd.MM.yyyy", "--option", "decimal=,"]
    assert "--open-end" in imported(project, "old.csv", *arguments, status=1)
    plan = imported(project, "old.csv", *arguments, "--open-end", "2999-12-31")
    assert "last day" in plan
    assert "LOSES dates: 1 version(s) start before 2000" in plan
    assert project.rows("lake.a", "sk", "Zip_Code", "remark", "_valid_from", "_valid_to", "_is_deleted") == [
        (70, "1000", "Zoë", 101000000000, stamp(2), False),
        (90, "1234", "", stamp(2), None, False),
    ]
    assert project.build()["lake.a"].rows_written == 0
    project.write("data/a.parquet", [row | {"Zip Code": "SW1A"}])
    project.build()
    assert project.rows("lake.a", "sk")[-1] == (91,)


def test_sql_servers_end_of_day_is_no_delete_and_a_real_gap_is_counted(project):
    project.tables(a=SCD2)
    last_moment = timedelta(milliseconds=-3)
    history = [("red", day(1), day(2) + last_moment), ("blue", day(2), day(3) + last_moment), ("pink", day(5), None)]
    project.write("old.parquet", [{"id": 1, "colour": colour, "since": a, "until": b} for colour, a, b in history])
    assert "1 version(s) end before their key's next one starts" in imported(project, "old.parquet", *SPANS)
    assert project.rows("lake.a", "colour", "_is_deleted") == [("blue", True), ("pink", False), ("red", False)]


def test_history_in_local_time_is_not_closed_before_it_begins(project):
    project.tables(a=SCD2)
    ahead = datetime.now(UTC) + timedelta(hours=9)
    project.write("old.csv", f"id,colour,dbt_valid_from,dbt_valid_to\n1,red,{ahead:%F %T},\n")
    plan = imported(project, "old.csv")
    assert "ahead of the clock" in plan
    assert "the source can't be read" in plan
    project.write("data/a.parquet", [{"id": 1, "colour": "blue"}])
    project.build()
    (_, start, end, *_), _ = versions(project)
    assert start < end


def test_only_the_present_rows_of_a_partitioned_delta_table_are_read(project):
    project.tables(a=SCD2)
    rows = pa.Table.from_pylist(spans((1, "red", 1, 2), (1, "blue", 2, None), (2, "red", 1, None), (3, "red", 1, None)))
    write_deltalake(project.folder / "old", rows, partition_by=["colour"])
    DeltaTable(project.folder / "old").delete("id = 2")
    imported(project, "old", *SPANS)
    assert project.rows("lake.a", "id", "colour") == [(1, "blue"), (1, "red"), (3, "red")]


HEADER = "id,sk,since,until\n"
REFUSED = {
    "overlap": ("1,1,2024-03-01,2024-03-03\n1,2,2024-03-02,\n2,3,2024-03-01,", "2 row(s) overlap another version"),
    "open and overlapped": ("1,1,2024-03-01,\n1,2,2024-03-02,2024-03-03", "(id=1, since=2024-03-01, until=NULL, sk=1)"),
    "two current": ("1,1,2024-03-01,\n1,2,2024-03-02,9999-12-31", "2 row(s) are current versions of the same key"),
    "backwards": ("1,1,2024-03-02,2024-03-01", "end before they start"),
    "repeated surrogate": ("1,7,2024-03-01,\n2,7,2024-03-01,", "2 row(s) share their surrogate key"),
    "no surrogate": ("1,,2024-03-01,\n2,7,2024-03-01,", "1 row(s) have no surrogate key: (id=1,"),
    "hashed surrogate": ("1,9f3a,2024-03-01,", "`sk` that is no bigint"),
    "no key": (",1,2024-03-01,\n2,7,2024-03-01,", "1 row(s) have no key"),
    "no start": ("1,1,,", "have no `since`"),
    "no time": ("1,1,2024-03-01,soon\n2,2,2024-03-01,2024-03-02", "1 row(s) have a `until` that is no date or time"),
    "day or month": ("1,1,01/02/2024,", "date_format"),
    "number": ("1,1,20240301,", "`since` that is no date or time"),
    "future": ("1,1,2061-03-01,", "start in the future"),
    "last century": ("1,1,1998-03-01,1999-03-01", "end before 2000"),
    "empty": ("", "no rows"),
}


@pytest.mark.parametrize(("rows", "message"), REFUSED.values(), ids=REFUSED)
def test_an_impossible_history_is_refused_with_its_rows(project, rows, message):
    project.tables(a=SCD2 | {"surrogate_key": "sk"})
    project.write("old.csv", HEADER + rows)
    assert message in imported(project, "old.csv", *SPANS, status=1)
    assert not project.exists("lake.a")


def test_what_does_not_fit_the_table_is_refused(project):
    project.tables(a=SCD2, one={"strategy": "scd1", "business_key": ["id"]}, all={"strategy": "replace"})
    file = project.write("old.parquet", spans((1, "red", 1, 2), (1, "blue", 2, None)))
    assert "Name them with --valid-from" in imported(project, file, status=2)
    assert "Give both" in imported(project, file, *SPANS[:2], status=2)
    assert "Did you mean `until`?" in imported(project, file, *SPANS[:3], "untill", status=2)
    assert "needs a `surrogate_key`" in imported(project, file, *SPANS, "--surrogate-key", "id", status=2)
    assert "Did you mean `encoding`?" in imported(project, file, *SPANS, "--option", "encodng=x", status=2)
    assert "No file matches" in imported(project, "olt*.parquet", *SPANS, status=1)
    assert "`replace` table" in imported(project, file, table="all", status=2)
    assert "Declare it as scd2" in imported(project, file, *SPANS, table="one", status=1)
    assert "2 row(s) share their key" in imported(project, file, table="one", status=1)
    project.write("keyless.parquet", [{"key": 1, "since": day(1), "until": None}])
    assert "The history has no column `id`. It has: key." in imported(project, "keyless.parquet", *SPANS, status=1)


def test_random_histories_come_back_as_they_were_made(project):
    chance, expected = random.Random(14), []
    for key in range(200):
        times = [*sorted(chance.sample(range(1, 29), chance.randint(1, 6))), None]
        kept = [place for place in range(len(times) - 1) if chance.random() < 0.7]
        expected += [(key, f"c{p}", times[p], times[p + 1], bool(times[p + 1]) and p + 1 not in kept) for p in kept]
    rows = spans(*(version[:4] for version in expected))
    chance.shuffle(rows)
    for part in range(3):
        project.write(f"old/{part}.parquet", rows[part::3])
    project.tables(a=SNAPSHOT)
    imported(project, "old/*.parquet", *SPANS)
    assert versions(project) == [(key, stamp(a), stamp(b), c, not b, gone) for key, c, a, b, gone in expected]
    project.write("data/a.parquet", [{"id": key, "colour": colour} for key, colour, _, end, _ in expected if not end])
    assert project.build()["lake.a"].rows_written == 0


def test_dated_extracts_carry_on_after_the_last_day_of_the_history(project):
    table = SCD2 | {"source": {"system": "s", "object": "a"}, "merge": {"snapshot": True, "history": "dated"}}
    project.pipeline(
        {"systems": {"s": {"type": "parquet", "path": "{date}.parquet"}}, "lake": {"tables": {"a": table}}}
    )
    project.write("2024-03-02.parquet", [{"id": 1, "colour": "left out"}])
    project.write("2024-03-06.parquet", [{"id": 1, "colour": "blue"}, {"id": 2, "colour": "red"}])
    rows = spans((1, "red", 1, 4), (1, "blue", 4, None), (2, "red", 1, 3))
    project.write("old.csv", [*rows, rows[0] | {"colour": "brief", "since": day(4), "until": day(4)}])
    assert "only extracts after 2024-03-04 will be loaded" in imported(project, "old.csv", *SPANS)
    assert project.build()["lake.a"].rows_written == 1
    assert [(key, a.day, b and b.day, colour) for key, a, b, colour, *_ in versions(project)] == [
        (1, 1, 4, "red"),
        (1, 4, None, "blue"),
        (1, 4, 4, "brief"),
        (2, 1, 3, "red"),
        (2, 6, None, "red"),
    ]


def test_declared_columns_and_safe_names_apply_to_the_history(project):
    columns = {"colour": {"renamed_from": "color"}, "is_current": {"drop": True}, "id": {"type": "string"}}
    project.tables("csv", a=SNAPSHOT | {"columns": columns, "column_names": "safe"})
    project.write("data/a.csv", "id,colour,Part No\n1,red,1.50\n")
    row = {"id": 1, "color": "red", "Part_No": "1.50"}
    project.write("old.parquet", [row | {"is_current": True, "since": day(1), "until": None}])
    imported(project, "old.parquet", *SPANS)
    assert project.build()["lake.a"].rows_written == 0
    assert project.rows("lake.a") == [{"id": "1", "colour": "red", "Part_No": "1.50"}]


@pytest.mark.parametrize("more", [{}, {"valid_from": "at", "first_version": "beginning_of_time"}])
def test_late_events_find_their_place_in_an_imported_history(project, more):
    merge = {"history": "sequence", "sequence_by": ["at"], **more}
    project.tables(a=SCD2 | {"merge": merge, "surrogate_key": "sk"})
    history = spans((1, "red", 2, 4), (1, "red", 4, 6), (1, "blue", 6, 8), (2, "red", 2, None))
    rows = [row | {"at": row["since"], "sk": place + 10} for place, row in enumerate(history)]
    beginning = datetime(1900, 1, 1) if more else None
    rows[0]["since"] = beginning or day(2)
    project.write("old.parquet", [rows[0] | {"at": day(9)}, *rows[1:]])
    assert "no higher sequence than the version before" in imported(project, "old.parquet", *SPANS, status=1)
    project.write("old.parquet", rows)
    assert "1 version(s) repeat the one before" in imported(project, "old.parquet", *SPANS)
    late = [(1, "green", 1), (1, "pink", 5), (2, "red", 2)]
    project.write("data/a.parquet", [{"id": key, "colour": colour, "at": day(at)} for key, colour, at in late])
    project.build()
    found = project.rows("lake.a", "id", "_valid_from", "_valid_to", "colour", "sk")
    assert [(key, a.replace(tzinfo=None), b and b.day, *rest) for key, a, b, *rest in found] == [
        (1, beginning or day(1), 2, "green", 14),
        (1, day(2), 5, "red", 10),
        (1, day(5), 6, "pink", 15),
        (1, day(6), 8, "blue", 12),
        (2, beginning or day(2), None, "red", 13),
    ]


def test_an_erased_key_is_not_imported_and_its_surrogate_key_stays_taken(project):
    project.tables(a=SCD2 | {"surrogate_key": "sk"})
    project.write("data/a.parquet", [{"id": 2, "colour": "red"}])
    project.build()
    assert project.invoke("erase", "--key", "id=2", "--yes").exit_code == 0
    project.write("old.parquet", [row | {"sk": row["id"] * 10} for row in spans((1, "a", 1, None), (2, "b", 1, None))])
    plan = imported(project, "old.parquet", *SPANS)
    assert "erased" in plan
    assert "start above 20" in plan
    assert project.rows("lake.a", "id") == [(1,)]
