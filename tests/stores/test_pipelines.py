import json
import os
import subprocess
from datetime import date

import pyarrow as pa
import pytest

from pipetree_assets.storage import locate
from pipetree_assets.table.log.delta_log import Commit, DeltaLog
from tests.support import dated
from tests.support.equal_tables import RETAIL, assert_equal_tables, copy_retail, second_day
from tests.support.handover import DIFFERS, declare
from tests.support.project import Project
from tests.support.stores import StoreProject

pytestmark = [pytest.mark.long, pytest.mark.services]


@pytest.fixture(scope="session")
def retail_on_disk(tmp_path_factory):
    project = copy_retail(Project(tmp_path_factory.mktemp("retail")))
    project.build()
    second_day(project)
    project.build()
    return project


def test_the_example_with_warehouse_and_sources_in_the_store(store, signed_in, retail_on_disk, tmp_path, monkeypatch):
    project, landing = copy_retail(StoreProject(tmp_path, store)), store.new_folder("in box")
    monkeypatch.setenv("RETAIL_FILES", landing + "/{object}.csv")
    for day in ("data", "day2"):
        for file in (RETAIL / day).iterdir():
            store.put(f"{landing}/{file.name}", file.read_bytes())
        results = project.build()

    assert_equal_tables(project, retail_on_disk, results)
    assert not [key for key in store.keys(project.warehouse) if key.startswith("_meta/staging")]
    assert project.build(select=["product"])["bronze.product"].up_to_date


def test_a_configuration_class_signs_in_and_leaves_no_variables(store, tmp_path, monkeypatch):
    for name, value in store.config_variables.items():
        monkeypatch.setenv(name, value)
    project, before = StoreProject(tmp_path, store), dict(os.environ)
    project.warehouse = project.warehouse.replace("az://lake", "abfss://lake@shop.dfs.core.windows.net")
    project.write("data/a.parquet", [{"id": 1}])
    project.write("b.sql", "select id + 1 as id from lake.a")
    project.tables(a={"strategy": "replace"}, b={"strategy": "replace", "logic": "b.sql", "depends_on": "auto"})
    project.build(storage_options=store.config)

    assert dict(os.environ) == before
    assert project.rows("lake.b", "id") == [(2,)]


def test_parquet_files_with_odd_names_feed_a_warehouse_on_disk(store, signed_in, project):
    landing, names = store.new_folder("é x"), ["plain", "a b", "50%", "a%20b", "x[1]", "x1", "x#?", "09:15"]
    for name in names:
        store.put(f"{landing}/{name}.parquet", project.write("one.parquet", pa.table({"name": [name]})).read_bytes())
    system = {"type": "parquet", "path": f"{landing}/*.parquet"}
    table = {"source": {"system": "s", "object": "t"}, "strategy": "replace"}
    project.pipeline({"systems": {"s": system}, "lake": {"tables": {"t": table}}})
    project.build()

    assert project.rows("lake.t", "name") == sorted(zip(names))


def test_racing_runs_end_as_if_one_followed_the_other(store, signed_in, tmp_path):
    """Each run's logic waits for the other's, so both have read the same version before either commits."""
    first, second = StoreProject(tmp_path / "first", store), Project(tmp_path / "second")
    table = {"logic": "t.py", "strategy": "scd2", "business_key": ["id"], "surrogate_key": "sk"}
    for project, other in ((first, second), (second, first)):
        project.tables(t=table)
        name = project.folder.name
        project.write(
            "t.py",
            "import pathlib, time\n"
            f"pathlib.Path('{project.folder}/here').touch()\n"
            f"while not pathlib.Path('{other.folder}/here').exists():\n    time.sleep(0.01)\n"
            f"result = spark.sql(\"select * from values ('both', '{name}'), ('{name}', '{name}') t(id, writer)\")\n",
        )
    lines = [project.command_line("run", "--json", "--warehouse", first.warehouse) for project in (first, second)]
    runs = [subprocess.Popen(line, stdout=subprocess.PIPE) for line in lines]
    try:
        results = [json.loads(run.communicate(timeout=300)[0])["tables"][0] for run in runs]
    finally:
        for run in runs:
            run.kill()

    outcomes = sorted(zip([(r["attempts"], r["version_after"]) for r in results], ["first", "second"], strict=True))
    assert [outcome for outcome, _ in outcomes] == [(1, 0), (2, 1)]
    winner, loser = (name for _, name in outcomes)
    assert first.rows("lake.t", "sk", "id", "writer", "_is_current") == [
        (1, "both", winner, False),
        (2, winner, winner, True),
        (3, "both", loser, True),
        (4, loser, loser, True),
    ]
    assert len(first.rows("_meta.pipeline_run_log", "status")) == 2


def test_a_wrong_key_is_one_message_without_the_key(store, signed_in, tmp_path, monkeypatch):
    wrong = "d3Jvbmcga2V5"
    monkeypatch.setenv(next(name for name in store.variables if name.endswith("_KEY")), wrong)
    project = StoreProject(tmp_path, store)
    project.write("data/t.parquet", [{"id": 1}])
    project.tables(t={"strategy": "replace"})
    result = project.run().results["lake.t"]

    assert result.attempts == 1
    assert project.warehouse in result.error_message and "Check the credentials" in result.error_message
    assert wrong not in result.error_message and "\n" not in result.error_message


def test_a_warehouse_url_that_the_engine_could_not_read_back_is_refused(store, signed_in, tmp_path):
    project = StoreProject(tmp_path, store, name="my warehouse")
    project.write("data/t.csv", [{"id": 1}])
    project.tables("csv", t={"strategy": "replace"})

    assert "can't use ` ` in a warehouse's URL" in project.run().results["lake.t"].error_message
    assert not store.keys(f"{project.warehouse}/lake")


def test_partitions_rollback_and_maintenance(store, signed_in, tmp_path):
    project = StoreProject(tmp_path, store)
    project.tables(t={"strategy": "replace", "partition_by": "day"})
    for value in "ab":
        project.write("data/t.parquet", [{"day": date(2026, 3, 1), "v": "kept"}, {"day": date(2026, 3, 2), "v": value}])
        last = project.build()["lake.t"]
    assert project.invoke("rollback", last["_execution_id"], "--yes", "--warehouse", project.warehouse).exit_code == 0
    done = project.invoke("maintain", "--retain-days", 0, "--warehouse", project.warehouse)

    assert project.rows("lake.t", "v") == [("a",), ("kept",)]
    assert sum("/day=" in key for key in store.keys(project.warehouse)) == 2
    assert done.exit_code == 0 and len(project.delta("_meta.pipeline_run_log").file_uris()) == 1, done.output


def test_a_long_log_opens_from_its_checkpoint(store, signed_in):
    table = locate(store.new_folder())
    schema = {"type": "struct", "fields": [{"name": "id", "type": "long", "nullable": True, "metadata": {}}]}
    for number in range(22):
        DeltaLog(table).commit(Commit("WRITE", schema, transactions={f"n{number}": number}))

    assert "_delta_log/_last_checkpoint" in store.keys(table.url)
    assert [DeltaLog(table).transaction(name) for name in ("n1", "n21")] == [1, 21]


def test_logic_is_handed_over_with_its_parents_in_the_store(store, signed_in, shared_spark, tmp_path):
    project = StoreProject(tmp_path, store)
    declare(project, {"median.sql": DIFFERS})
    project.build()
    assert project.rows("lake.median", "v") == [(2.0,)]


def test_a_dated_extract_is_corrected_in_the_store(store, signed_in, tmp_path):
    project, dumps = StoreProject(tmp_path, store), store.new_folder("dumps")
    dated.declare(project, path=dumps + "/{date}.csv")
    for extracts in ({1: "a=red", 2: "a=junk", 3: "a=blue"}, {2: "a=blue"}):
        for number, rows in extracts.items():
            store.put(f"{dumps}/{dated.day(number)}.csv", dated.as_csv(rows).encode())
        project.build()
    assert dated.versions(project) == [("a", 1, 2, "red", False), ("a", 2, None, "blue", False)]
