from decimal import Decimal

import pytest

from pipetree_assets.errors import SourceError
from pipetree_assets.sources.dynamics.d365_export import d365_export_reader
from tests.support.exports import FUND, MAIN, TABLE_COLUMNS, TIMES, change, d365_export, declare_fund, fund
from tests.support.file_reads import Runs

TABLE_FILE, FEED = f"lake/{MAIN}/Fund/FUND_00001.csv", "lake/ChangeFeed/Fund"


@pytest.fixture
def runs(folder):
    d365_export(folder.write)
    folder.write(TABLE_FILE, fund(1, "North") + fund(2, "East", "0x2a"))
    folder.write(f"lake/{MAIN}/Fund/index.json", "{}")
    return Runs(folder, d365_export_reader, "d365_export", "lake", entity="fund", table={"strategy": "scd1"})


def changes(rows):
    return [tuple(row.values()) for row in rows.select(["RECID", "NAME", "DML_Action", "Start_LSN"]).to_pylist()]


def position(digits):
    return "0X" + digits.rjust(20, "0")


def test_the_table_folder_comes_first_and_then_each_feed_file_once(folder, runs):
    folder.write(f"{FEED}/b.csv", change("AFTER_UPDATE", 2, "East", position("2A")))
    first = runs.next()
    assert first.schema.names == [*TIMES, *FUND, "Start_LSN", "Seq_Val", "DML_Action"]
    assert changes(first) == [
        (1, "North", "INSERT", None),
        (2, "East", "INSERT", position("2A")),
        (2, "East", "AFTER_UPDATE", position("2A")),
    ]
    assert runs.next() is None

    folder.write(f"{FEED}/a.csv", change(3, 1, "North", "0X2B") + change(4, 1, "West", "0X2B") + change(1, 2, "", ""))
    second = runs.next()
    assert second.schema == first.schema
    assert changes(second) == [(1, "West", "AFTER_UPDATE", position("2B")), (2, "", "DELETE", "0X" + "F" * 20)]
    assert folder.notes == []


@pytest.mark.parametrize("table", [{"strategy": "replace"}, {"strategy": "scd1", "merge": {"snapshot": True}}])
def test_a_table_that_needs_all_rows_reads_only_the_table_folder(folder, runs, table):
    folder.write(f"{FEED}/a.csv", change("INSERT", 3, "West", "0X2B"))
    assert runs.next(table=table)["RECID"].to_pylist() == runs.next(table=table)["RECID"].to_pylist() == [1, 2]
    assert runs.reader(table=table).survey().fingerprint


def test_without_a_feed_the_table_folder_is_read_each_time(folder, runs):
    (folder.root / "lake/ChangeFeed/ChangeFeed.manifest.cdm.json").unlink()
    assert len(runs.next()) == len(runs.next()) == 2
    d365_export(folder.write)
    assert len(runs.next()) == 2
    assert runs.next() is None


def test_files_from_before_a_new_field_are_padded(folder, runs):
    d365_export(folder.write, FUND | {"AMOUNT": "Decimal"})
    folder.write(f"lake/{MAIN}/Fund/FUND_00002.csv", fund(3, "West").replace("\r", ",1.2500\r"))
    assert runs.next()["AMOUNT"].to_pylist() == [None, None, Decimal("1.25")]


@pytest.mark.parametrize(
    "partitions",
    [
        {"dataPartitions": [{"location": "Fund/FUND_00001.csv"}]},
        {"dataPartitions": [{"location": f"adls:/env.example/{MAIN}/Fund/FUND_00001.csv"}]},
        {"dataPartitionPatterns": [{"rootLocation": "Fund/", "regularExpression": r"FUND_\d+\.csv$"}]},
        {"dataPartitionPatterns": [{"rootLocation": f"/{MAIN}", "globPattern": "/Fund/FUND_*.csv"}]},
    ],
)
def test_every_way_to_list_the_files(folder, runs, partitions):
    declare_fund(folder.write, MAIN, TABLE_COLUMNS | FUND, partitions)
    folder.write(f"lake/{MAIN}/Fund/other.csv", fund(9, "not listed"))
    assert runs.next()["RECID"].to_pylist() == [1, 2]


def test_a_wiped_feed_whose_position_is_not_stored_is_ranked_below_the_new_one(folder, runs):
    read = folder.write(f"{FEED}/a.csv", change("INSERT", 3, "West", "0X2B"))
    runs.next()
    read.unlink()
    del runs.memory["position"]
    with pytest.raises(SourceError, match="new table, or run with `--init --select bronze.t`"):
        runs.next(full=True, table={"strategy": "append"})
    with pytest.raises(SourceError, match="once the new feed has a change"):
        runs.next(full=True)
    folder.write(f"{FEED}/b.csv", change("INSERT", 4, "South", "0X40"))
    assert runs.next(full=True)["Start_LSN"].to_pylist() == [position("3F"), position("3F"), position("40")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (f"{FEED}/a.csv", change("MOVE", 1, "x", "0X2B"), "a.csv, line 1: `DML_Action` should be one of"),
        (f"{FEED}/a.csv", change("INSERT", 1, "x", "12"), "a.csv, line 1: `Start_LSN` should be hexadecimal"),
        (TABLE_FILE, fund(1, "North") + "2,,\r\n", "line 2: the row has 3 fields.*cut off"),
        ("lake/Tables/Finance/Old/Fund/a.csv", "1\r\n", "Remove the folder that is out of date"),
        (f"lake/{MAIN}/Fund.cdm.json", "", "Fund.cdm.json is missing or empty"),
        ("lake/Tables/Tables.manifest.cdm.json", "", "`path` must name the environment's folder"),
    ],
)
def test_a_broken_export_is_named(folder, runs, name, content, message):
    folder.write(name, content)
    with pytest.raises(SourceError, match=message):
        runs.next()


def test_an_unknown_table_names_the_nearest(runs):
    with pytest.raises(SourceError, match="no table `Funds`. Did you mean `Fund`"):
        runs.next(entity="Funds")
