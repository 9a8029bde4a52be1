import shutil
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from pipetree_assets.errors import SourceError, TransientError
from pipetree_assets.sources.dynamics.synapse_link import synapse_link_reader
from tests.support.exports import ACCOUNT, account, close_folder, folder_name, model
from tests.support.file_reads import Runs

WIDER = ACCOUNT | {"tier": "int64"}
SNAPSHOT = {"merge": {"snapshot": True}}


@pytest.fixture
def runs(folder):
    return Runs(folder, synapse_link_reader, "synapse_link", "lake", entity="Account")


def values(rows, name="Id"):
    return rows[name].to_pylist()


def test_names_and_types_come_from_the_model(folder, runs):
    columns = {
        "Id": "guid",
        "at": "dateTimeOffset",
        "memo": "string",
        "sum": "decimal",
        "rate": "double",
        "on": "boolean",
    }
    folder.write("lake/model.json", "\ufeff" + model(columns))
    folder.write(
        "lake/account/2026.csv",
        '007,"3/1/2026 4:05:09 PM","a ""b""\r\nc\\",1.5,1E-05,True\r\n'
        'NA,"2026-03-01T16:05:09.0000000+00:00","",-2,,False\r\n'
        'c,"0001-01-03T00:00:00.0000000",,,,\r\n'
        "d,2026-03-01T16:05:09Z,,,,",
    )
    folder.write("lake/account/1.csv", "")
    folder.write("lake/account/Snapshot/2026_1.csv", "again,,,,,\r\n")
    rows = runs.next()
    when = datetime(2026, 3, 1, 16, 5, 9, tzinfo=UTC)
    assert rows.schema.field("sum").type == pa.decimal128(12, 4)
    assert [list(row.values()) for row in rows.to_pylist()] == [
        ["007", when, 'a "b"\r\nc\\', Decimal("1.5"), 0.00001, True],
        ["NA", when, "", Decimal(-2), None, False],
        ["c", datetime(1, 1, 3, tzinfo=UTC), None, None, None, None],
        ["d", when, None, None, None, None],
    ]
    assert folder.notes == []


def test_a_table_folder_is_read_whole_and_has_a_fingerprint(folder, runs):
    folder.write("lake/model.json", model())
    assert runs.next().schema.names == list(ACCOUNT)
    folder.write("lake/account/2026.csv", account("a", "Ann", 1))
    prints = [runs.reader().survey().fingerprint for _ in range(2)]
    folder.write("lake/model.json", model(WIDER))
    prints.append(runs.reader().survey().fingerprint)
    folder.write("lake/account/2026.csv", account("b", '"B,\r\no"', 2, ",7") + account("a", "Ann", 1))
    prints.append(runs.reader().survey().fingerprint)
    assert [prints.index(each) for each in prints] == [0, 0, 2, 3]
    assert values(runs.next(), "tier") == values(runs.next(), "tier") == [7, None]


@pytest.mark.parametrize(
    ("last_row", "message"),
    [
        ('b,"3/1/2026 4:05:09 PM",Bo,1\r\n', "the row has 4 fields.*cut off"),
        ('b,"3/1/2026 4:05:09 PM",Bo,1,', "the row has 5 fields.*cut off"),
        ('b,"3/1/2026 4:0', "a quote opens here"),
        (account("b", "Bo", 1, ",7,8"), "the row has 7 fields, and the metadata lists 6"),
        (account("b", "Bo", "one", ",7"), "column `versionnumber` is declared as bigint, but holds `one`"),
    ],
)
def test_a_cut_or_wrong_row_fails(folder, runs, small_blocks, last_row, message):
    folder.write("lake/model.json", model(WIDER))
    folder.write("lake/account/2026.csv", account("a", "Ann", 1, ",7") + last_row)
    with pytest.raises(SourceError, match=f"2026.csv, line 2: {message}"):
        runs.next()


def test_a_model_that_was_behind_is_a_transient_failure(folder, runs):
    folder.write("lake/model.json", model())
    folder.write("lake/account/2026.csv", account("a", "Ann", 1, ",7"))
    reader = runs.reader()
    reader.survey()
    folder.write("lake/model.json", model(WIDER))
    with pytest.raises(TransientError, match="columns of `account` changed"):
        reader.read()


def test_another_culture_needs_its_time_format(folder, runs):
    folder.write("lake/model.json", model(culture="en-AU"))
    folder.write("lake/account/2026.csv", account("a", "Ann", 1))
    with pytest.raises(SourceError, match="set `timestamp_format`"):
        runs.next()
    assert values(runs.next(timestamp_format="d/M/yyyy h:mm:ss a"), "SinkModifiedOn")[0].month == 1


def test_no_deletes_are_inferred_during_the_first_copy(folder, runs):
    folder.write("lake/model.json", model(state="InProgress"))
    with pytest.raises(SourceError, match="a missing row is no delete"):
        runs.next(table=SNAPSHOT)
    runs.next()
    assert "more rows will follow" in folder.notes[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (model(name="accounts"), "lists no table `Account`. Did you mean `accounts`"),
        ("", "has no `model.json` that lists tables"),
        (model()[:-9], "model.json is damaged"),
        ('{"entities": [{"name": "account"}]}', "model.json is damaged"),
    ],
)
def test_unusable_metadata_is_named(folder, runs, content, message):
    folder.write("lake/model.json", content)
    with pytest.raises(SourceError, match=message):
        runs.next()


def test_closed_folders_are_read_once_each_with_its_own_columns(folder, runs):
    close_folder(folder.write, 0, {"account/2026.csv": account("a", "Ann", 1)})
    close_folder(folder.write, 1, {"contact/2026.csv": "x\r\n"})
    close_folder(folder.write, 2, {"account/2026.csv": account("b", "Bo", 2, ",7")}, WIDER)
    folder.write(f"lake/{folder_name(3)}/account/2026.csv", 'c,"3/1')
    folder.write(f"lake/{folder_name(3)}/model.json", "")
    assert runs.next().select(["Id", "tier"]).to_pydict() == {"Id": ["a", "b"], "tier": [None, 7]}
    assert runs.next() is None

    close_folder(folder.write, 3, {"account/2026.csv": account("c", "Cy", 3, ",")}, WIDER)
    assert values(runs.next()) == ["c"]
    close_folder(folder.write, 4, {"contact/2026.csv": "x\r\n"}, WIDER)
    assert runs.next() is None
    assert (runs.memory, folder.notes) == ({"folder": folder_name(3)}, [])


def test_the_first_run_makes_an_empty_table_if_no_folder_has_closed(folder, runs):
    close_folder(folder.write, 0, {})
    assert runs.next().schema.names == list(ACCOUNT)
    assert runs.next() is None
    close_folder(folder.write, 1, {"account/1.csv": account("a", "Ann", 1)})
    assert values(runs.next()) == ["a"]


def test_without_a_change_log_the_newest_folder_closes_with_its_model(folder, runs):
    for second, key in [("00.000", "a"), ("30.500", "b")]:
        folder.write(f"lake/2026-03-01T10:00:{second}Z/account/1.csv", account(key, "x", 1))
    folder.write("lake/2026-03-01T10:00:00.000Z/model.json", model())
    assert values(runs.next()) == ["a"]
    folder.write("lake/2026-03-01T10:00:30.500Z/model.json", model())
    assert values(runs.next()) == ["b"]


def test_a_folder_whose_model_lacks_the_table(folder, runs):
    for minute in (0, 1):
        close_folder(folder.write, minute, {"account/1.csv": account(minute, "x", 1)})
    folder.write(f"lake/{folder_name(0)}/model.json", model(name="abc"))
    folder.write(f"lake/{folder_name(0)}/Microsoft.Athena.TrickleFeedService/account-model.json", model())
    folder.write(f"lake/{folder_name(1)}/model.json", "")
    assert values(runs.next()) == ["0", "1"]
    assert [folder_name(1) in note for note in folder.notes] == [True]


def test_a_folder_that_has_just_closed_waits_for_its_model_and_holds_back_later_ones(folder, runs):
    names = [f"{datetime.now(UTC) - timedelta(minutes=ago):%Y-%m-%dT%H.%M.%SZ}" for ago in (15, 10, 5)]
    for key, name in enumerate(names[:2]):
        folder.write(f"lake/{name}/account/1.csv", account(key, "x", 1))
    for name in ("model.json", f"{names[1]}/model.json"):
        folder.write(f"lake/{name}", model())
    folder.write("lake/Changelog/changelog.info", names[2])
    assert values(runs.next()) == []
    assert "has no model.json yet" in folder.notes[0]
    folder.write(f"lake/{names[0]}/model.json", model())
    assert values(runs.next()) == ["0", "1"]


def test_removed_folders_fail_the_table_until_a_full_run(folder, runs):
    close_folder(folder.write, 0, {"account/1.csv": account("a", "x", 1)})
    runs.next()
    shutil.rmtree(folder.root / "lake" / folder_name(0))
    close_folder(folder.write, 9, {"account/1.csv": account("b", "x", 2)})
    with pytest.raises(SourceError, match="which was read last, is gone.*`--run-mode full"):
        runs.next()
    assert values(runs.next(full=True)) == ["b"]
    assert runs.next() is None


def test_a_table_without_changes_keeps_ahead_of_the_cleanup(folder, runs):
    close_folder(folder.write, 0, {"account/1.csv": account("a", "x", 1)})
    runs.next()
    folder.write("lake/2026-03-02T10.00.00Z/model.json", model())
    folder.write("lake/Changelog/changelog.info", "2026-03-02T11.00.00Z")
    assert values(runs.next()) == []
    shutil.rmtree(folder.root / "lake" / folder_name(0))
    assert runs.next() is None


def test_incremental_folders_refuse_narrowing_rows_snapshots_and_a_bad_marker(folder, runs):
    close_folder(folder.write, 0, {"account/1.csv": account("a", "x", 1, ",7") + account("b", "x", 1)}, WIDER)
    with pytest.raises(SourceError, match="line 2: .*cut off"):
        runs.next()
    with pytest.raises(SourceError, match="Remove `snapshot`"):
        runs.next(table=SNAPSHOT)
    folder.write("lake/Changelog/changelog.info", "soon")
    with pytest.raises(SourceError, match="holds `soon`"):
        runs.next()


def test_a_delete_without_a_version_ranks_highest(folder, runs):
    rows = account("a", "", "", "True") + account("b", "", 5, "True") + account("c", "x", "")
    close_folder(folder.write, 0, {"account/1.csv": rows})
    assert values(runs.next(), "versionnumber") == [2**63 - 1, 5, None]


def test_the_delta_layout_is_read_at_its_latest_version(folder, runs):
    close_folder(folder.write, 0, {"account/1.csv": account("staged", "x", 1)})
    where = folder.root / "lake/deltalake/account_partitioned"
    rows = {"Id": ["a", "b"], "versionnumber": [None, 2], "IsDelete": [True, None], "PartitionId": ["2025", "2026"]}
    write_deltalake(where, pa.table(rows), partition_by="PartitionId")
    before = runs.reader().survey()
    assert runs.reader().survey() == before
    DeltaTable(where).delete("PartitionId = '2026'")
    assert runs.reader().survey() != before
    assert runs.next().to_pylist() == [{"Id": "a", "versionnumber": 2**63 - 1, "IsDelete": True, "PartitionId": "2025"}]

    with pytest.raises(SourceError, match="no table `acount` yet. Did you mean `account`"):
        runs.next(entity="acount")
    shutil.rmtree(where / "PartitionId=2025")
    with pytest.raises(SourceError, match="account_partitioned can't be read"):
        runs.next()
