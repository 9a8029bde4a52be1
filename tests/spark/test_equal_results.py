import pytest

from tests.support import mixed
from tests.support.embedded_runs import build_retail, build_rounds, rebuild_without_a_change
from tests.support.equal_tables import assert_equal_tables
from tests.support.merge_property import check_random_histories
from tests.support.project import Project
from tests.support.spark import elsewhere
from tests.support.stores import StoreProject, s3_server

pytestmark = [pytest.mark.spark, pytest.mark.usefixtures("spark")]


@pytest.mark.parametrize(("history", "seeds", "runs"), [("arrival", range(4), 3), ("sequence", range(2), 3)])
def test_random_histories_follow_the_model_and_equal_the_embedded_engines(tmp_path, history, seeds, runs):
    on_spark, embedded = Project(tmp_path / "spark", "spark"), Project(tmp_path / "embedded")
    other = elsewhere(check_random_histories, embedded, seeds, history, runs)
    seen = check_random_histories(on_spark, seeds, history, runs)
    other.result()

    assert seen["rows_inserted"] and seen["rows_updated"]
    assert_equal_tables(on_spark, embedded, [fqn for seed in seeds if embedded.exists(fqn := f"lake.t{seed}")])


@pytest.mark.long
def test_the_retail_example_on_s3_equals_the_embedded_engines(tmp_path, monkeypatch):
    embedded = Project(tmp_path / "embedded")
    other = elsewhere(build_retail, embedded)
    with s3_server(tmp_path) as store:
        for name, value in store.variables.items():
            monkeypatch.setenv(name, value)
        on_spark = StoreProject(tmp_path / "spark", store, "spark", "my é warehouse")
        results = build_retail(on_spark)
        other.result()
        assert_equal_tables(on_spark, embedded, results)
        assert not [key for key in store.keys(on_spark.warehouse) if "staging" in key or "_temporary" in key]

        # And a source there, with the warehouse on disk.
        on_disk, landing = Project(tmp_path / "disk", "spark"), store.new_folder()
        store.put(f"{landing}/t.parquet", on_disk.write("t.parquet", [{"id": 7}]).read_bytes())
        table = {"source": {"system": "s", "object": "t"}, "strategy": "replace"}
        systems = {"s": {"type": "parquet", "path": landing + "/{object}.parquet"}}
        on_disk.pipeline({"systems": systems, "lake": {"tables": {"t": table}}})
        on_disk.build()
        assert on_disk.rows("lake.t", "id") == [(7,)]


@pytest.mark.thorough
def test_the_engines_take_turns_at_one_warehouse(tmp_path):
    on_spark, embedded = Project(tmp_path / "turns", "spark"), Project(tmp_path / "turns")
    alone = Project(tmp_path / "alone")
    other = elsewhere(build_rounds, alone, [0, 1, 2])
    elsewhere(build_rounds, embedded, [0]).result()

    mixed.deliver(on_spark, 1)
    before = on_spark.warehouse_bytes()
    foreseen = on_spark.build(dry_run=True, select=["sales", "rolling"])["lake.rolling"]
    assert on_spark.warehouse_bytes() == before
    assert on_spark.build()["lake.rolling"].rows_written == foreseen.rows_written > 0

    elsewhere(rebuild_without_a_change, embedded, ["lake.report", "lake.rolling", "lake.sales"]).result()
    elsewhere(build_rounds, embedded, [2]).result()
    other.result()
    assert_equal_tables(on_spark, alone, [*mixed.TABLES, mixed.QUARANTINE])
