"""The file sources through real runs. The `merge` blocks under test are those of the docs."""

import re
import shutil
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest
import yaml
from deltalake import write_deltalake

from tests.support.exports import ACCOUNT, MAIN, account, change, close_folder, d365_export, fund, model

REPOSITORY = Path(__file__).parents[3]
DATAVERSE = {"Id": "guid", "SinkCreatedOn": "dateTime", "modifiedon": "dateTime"} | ACCOUNT
BOTH = ["scd1", "scd2"]


def declare(project, system, **tables):
    sourced = {name: {"source": {"system": "s", "object": name}} | table for name, table in tables.items()}
    project.pipeline({"systems": {"s": system}, "lake": {"tables": sourced}})


def declare_documented(project, kind, entity, key, heading):
    page = (REPOSITORY / "docs/sources/dynamics.md").read_text(encoding="utf-8")
    merge = yaml.safe_load(re.search(f"(?s)# {heading}\n.*?```yaml\n(.*?)```", page)[1])["merge"]
    merges = {"scd1": {name: value for name, value in merge.items() if name != "valid_from"}, "scd2": merge}
    shared = {"source": {"system": "s", "object": entity}, "business_key": [key]}
    tables = {name: shared | {"strategy": name, "merge": merges[name]} for name in BOTH}
    declare(project, {"type": kind, "path": "lake"}, **tables)


def versions(project, key, name):
    """Also checks that the scd1 table shows what the scd2 table calls current."""
    history = project.rows("lake.scd2", key, name, "_is_current", "_is_deleted")
    active = [row[:2] for row in project.rows("lake.scd1", key, name, "_is_deleted") if not row[2]]
    assert active == [row[:2] for row in history if row[2]]
    return [
        (key, name, "current" if current else "deleted" if deleted else "closed")
        for key, name, current, deleted in history
    ]


def row(key, name, version, deleted="", minute=0):
    modified = "" if deleted else f"2026-03-01T10:{version:02}:00Z"
    return account(f'{key},"3/1/2026 4:{minute:02}:00 PM",{modified}', name, version, deleted, minute)


def test_a_csv_file_from_a_german_spreadsheet_and_its_drift(project):
    options = {"encoding": "cp1252", "decimal": ",", "date_format": "dd.MM.yyyy", "columns": {"Preis": "decimal(8,2)"}}
    declare(
        project,
        {"type": "csv", "path": "Daten/Artikel ä.csv", **options},
        t={"strategy": "scd1", "business_key": ["Nr"]},
    )

    def save(rows):
        project.write("Daten/Artikel ä.csv", f"Stand März;;;;\r\nNr;Preis;ab;Größe;leer\r\n{rows}".encode("cp1252"))

    save("1;1.234,50;03.04.2026;6;\r\n;;;;\r\n")
    project.build()
    assert project.rows("lake.t") == [
        {"Nr": 1, "Preis": Decimal("1234.5"), "ab": date(2026, 4, 3), "Größe": 6, "leer": None}
    ]
    assert project.build()["lake.t"].up_to_date
    save("")
    assert not project.build()["lake.t"].schema_changes
    save("2;;;0815;\r\n")
    failed = project.run().results["lake.t"]
    assert (failed.error_type, "0815" in failed.error_message) == ("SchemaError", True)
    save("2;;;6,25;7\r\n")
    project.build()
    assert project.rows("lake.t", "Größe", "leer") == [(6.0, None), (6.25, 7)]


@pytest.mark.parametrize("engine", ["embedded", pytest.param("spark", marks=pytest.mark.spark)])
def test_parquet_types_reach_the_table_in_place_or_converted(project, engine):
    noon = datetime(2026, 3, 1, 12, tzinfo=UTC)
    in_place = {
        "text": (pa.large_string(), "é"),
        "naive": (pa.timestamp("ms"), noon),
        "zoned": (pa.timestamp("us", "Asia/Tokyo"), noon),
        "nested": (pa.list_(pa.struct({"at": pa.timestamp("us")})), [{"at": noon}]),
    }
    converted = {
        "category": (pa.dictionary(pa.int8(), pa.string()), "a"),
        "long_list": (pa.large_list(pa.int8()), [1]),
        "day": (pa.date64(), date(2026, 3, 1)),
        "unsigned": (pa.uint8(), 255),
    }
    tables = {"in_place": in_place}
    if engine == "embedded":
        # A table each, as any one of these columns has its whole file converted.
        tables |= {name: {name: column} for name, column in converted.items()}
    for name, columns in tables.items():
        project.write(
            f"data/{name}.parquet", pa.table({key: pa.array([value], kind) for key, (kind, value) in columns.items()})
        )
    project.tables(**dict.fromkeys(tables, {"strategy": "replace"}))
    project.build()
    for name, columns in tables.items():
        assert project.rows(f"lake.{name}") == [{key: value for key, (_, value) in columns.items()}]


def test_days_from_the_path(project):
    declare(project, {"type": "json", "path": "in/{date}.json"}, t={"strategy": "replace", "partition_by": "day"})
    for day in (1, 2):
        project.write(f"in/2026030{day}.json", [{"id": day}])
    project.build()
    project.write("in/20260302.json", [{"id": 7}])
    project.build()
    assert project.rows("lake.t", "day", "id") == [(date(2026, 3, 1), 1), (date(2026, 3, 2), 7)]
    project.write("in/20260302.json", "[]")
    project.build()
    assert project.rows("lake.t", "day", "id") == [(date(2026, 3, 1), 1)]


def test_a_landing_folder_through_a_failure_and_init(project):
    declare(project, {"type": "storage_stream", "format": "json", "path": "in"}, t={"strategy": "append"})
    project.build()
    assert not project.exists("lake.t")
    project.write("in/1.json", [{"id": 1, "home": {"city": "Ely", "zip": None}}])
    project.build()
    version = project.version("lake.t")
    project.build()
    project.write("in/2.json", [{"id": 2, "home": {"zip": 7}}])
    project.write("in/3.json", '{"id": 3')
    assert "3.json, line 1" in project.run().results["lake.t"].error_message
    assert project.version("lake.t") == version

    project.write("in/3.json", "[]")
    expected = [(1, {"city": "Ely", "zip": None}), (2, {"city": None, "zip": 7})]
    for init in (False, False, True):
        project.build(init=init)
        assert project.rows("lake.t", "id", "home") == expected


def test_synapse_link_in_place(project):
    declare_documented(project, "synapse_link", "account", "Id", "In place")
    project.write("lake/model.json", model(DATAVERSE))
    project.write("lake/account/2026.csv", row("a", "Ann", 1) + row("b", "Bo", 2) + row("c", "Cy", 3))
    project.build()
    project.write("lake/account/2026.csv", row("a", "Anna", 4) + row("b", "Bo", 2, minute=9))
    project.build()
    assert versions(project, "Id", "name") == [
        ("a", "Ann", "closed"),
        ("a", "Anna", "current"),
        ("b", "Bo", "current"),
        ("c", "Cy", "deleted"),
    ]


@pytest.mark.parametrize("incremental", [False, True], ids=["append only", "incremental folders"])
def test_synapse_link_changes_that_come_late_and_twice(project, incremental):
    declare_documented(project, "synapse_link", "account", "Id", "Append only")
    deliveries = [
        row("a", "A1", 1) + row("a", "A3", 3) + row("b", "Bo", 4) + row("c", "", "", "True"),
        row("a", "A2", 2) + row("b", "Bo", 4, minute=9) + row("c", "Cy", 5),
    ]
    for minute, rows in enumerate(deliveries):
        if incremental:
            close_folder(project.write, minute, {"account/2026.csv": rows}, DATAVERSE)
        else:
            project.write("lake/model.json", model(DATAVERSE))
            project.write("lake/account/2026.csv", "".join(deliveries[: minute + 1]))
        project.build()
    assert versions(project, "Id", "name") == [
        ("a", "A1", "closed"),
        ("a", "A2", "closed"),
        ("a", "A3", "current"),
        ("b", "Bo", "current"),
        ("c", "Cy", "deleted"),
    ]


def test_synapse_link_delta(project):
    declare_documented(project, "synapse_link", "account", "Id", "Delta")
    for rows in [
        [("a", "Ann", 1, False), ("b", "Bo", 2, False), ("c", "Cy", 3, False)],
        [("a", "Anna", 4, False), ("b", None, None, True)],
    ]:
        table = pa.table(list(zip(*rows, strict=True)), ["Id", "name", "versionnumber", "IsDelete"])
        write_deltalake(project.folder / "lake/deltalake/account_partitioned", table, mode="overwrite")
        project.build()
    assert versions(project, "Id", "name") == [
        ("a", "Ann", "closed"),
        ("a", "Anna", "current"),
        ("b", "Bo", "deleted"),
        ("c", "Cy", "deleted"),
    ]


@pytest.mark.parametrize("feed", [True, False], ids=["with a feed", "without"])
def test_d365_export(project, feed):
    declare_documented(
        project, "d365_export", "Fund", "RECID", "With a change feed" if feed else "Without a change feed"
    )
    d365_export(project.write, feed=feed)
    project.write(f"lake/{MAIN}/Fund/1.csv", fund(1, "North") + fund(2, "East", "0X09") + fund(3, "West"))
    project.write("lake/ChangeFeed/Fund/1.csv", change("AFTER_UPDATE", 2, "Earlier", "0X08"))
    project.build()
    project.write(f"lake/{MAIN}/Fund/1.csv", fund(1, "South", "0X10") + fund(2, "East", "0X0F"))
    changes = [
        (4, 1, "South", "0X10", "0X02"),
        (4, 1, "Between", "0X10", "0X01"),
        (4, 2, "East", "0X0F"),
        (1, 3, "", ""),
    ]
    project.write("lake/ChangeFeed/Fund/2.csv", "".join(change(*each) for each in changes))
    assert not any(result.schema_changes for result in project.build().values())
    assert versions(project, "RECID", "NAME") == [
        (1, "North", "closed"),
        (1, "South", "current"),
        (2, "East", "current"),
        (3, "West", "deleted"),
    ]


def test_a_wiped_feed_fails_until_a_full_read_mends_the_table(project):
    declare_documented(project, "d365_export", "Fund", "RECID", "With a change feed")
    d365_export(project.write)
    table_file, full = f"lake/{MAIN}/Fund/1.csv", {"run_mode": "full"}
    project.write(table_file, fund(1, "North") + fund(2, "East") + fund(3, "West"))
    project.write("lake/ChangeFeed/Fund/1.csv", change("AFTER_UPDATE", 1, "North", "0X10", "0X05"))
    project.build()

    (project.folder / "lake/ChangeFeed/Fund/1.csv").unlink()
    project.write(table_file, fund(1, "South"))
    assert all("`--run-mode full --select" in result.error_message for result in project.run().results.values())
    assert all("2 of 3 active" in result.error_message for result in project.run(run_options=full).results.values())
    assert project.run(run_options=full, accept_deletes=["scd1", "scd2"], dry_run=True).succeeded
    project.write(table_file, fund(1, "South") + fund(2, "East"))
    project.build(run_options=full)
    project.write("lake/ChangeFeed/Fund/2.csv", change("INSERT", 4, "New", "0X20"))
    project.build()
    assert versions(project, "RECID", "NAME") == [
        (1, "North", "closed"),
        (1, "South", "current"),
        (2, "East", "current"),
        (3, "West", "deleted"),
        (4, "New", "current"),
    ]


def test_the_dataverse_example_does_what_its_readme_says(project):
    ignored = shutil.ignore_patterns("warehouse")
    shutil.copytree(REPOSITORY / "examples/dataverse", project.folder, ignore=ignored, dirs_exist_ok=True)
    project.build()
    created, moved, deleted, raised = (
        datetime(2026, *time, tzinfo=UTC) for time in [(1, 5, 8), (3, 2, 9, 16), (3, 2, 9, 21), (3, 2, 9, 25)]
    )
    assert project.rows(
        "bronze.account", "name", "_valid_from", "_valid_to", "creditlimit", "industrycode", "_is_deleted"
    ) == [
        ("Alder Bakery", created, moved, 5000, None, False),
        ("Alder Bakery", moved, raised, 5000, None, False),
        ("Alder Bakery", raised, None, 7500, 12, False),
        ('Birch "Big" Bikes, Ltd', created, None, 12000.5, None, False),
        ("Cedar Tools", created, deleted, 800, None, True),
    ]
    version = project.version("bronze.account")
    project.build()
    assert project.version("bronze.account") == version

    shutil.copy(project.folder / "export/model.json", project.folder / "export/2026-03-02T09.30.00Z")
    project.write("export/Changelog/changelog.info", "2026-03-02T09.45.00Z")
    project.build()
    assert project.rows("bronze.account", "name")[5:] == [("Damson Dairy",)]
