from datetime import timedelta

import pytest

from pipetree_assets import query
from tests.changes import test_import
from tests.support.erasing import erase
from tests.support.merge_property import check_random_histories

pytestmark = [pytest.mark.spark, pytest.mark.usefixtures("spark")]


def test_a_dbt_snapshot_is_carried_on(project):
    test_import.test_a_dbt_snapshot_is_carried_on(project)


def test_a_pin_is_read_after_an_erasure(project):
    project.tables(a={"strategy": "replace", "partition_by": "day"})
    for town in ("Bern", "Chur"):
        project.write("data/a.parquet", [{"day": "2026-03-01", "id": n, "town": town} for n in (1, 2)])
        project.build()
        assert project.invoke("pin", town).exit_code == 0
    sql = "select id, town, _updated_at from a"
    assert query(sql, project.config, "Bern", engine="spark")["town"].to_pylist() == ["Bern", "Bern"]

    erase(project, "--key", "id=2")

    (row,) = query(sql, project.config, "Bern", engine="spark").to_pylist()
    assert (row["id"], row["town"], row["_updated_at"].utcoffset()) == (1, "Bern", timedelta(0))


@pytest.mark.thorough
def test_migrated_tables_follow_the_model(project):
    seen = check_random_histories(project, [78], runs=4, init_at=None, with_changes=True)

    assert seen["change_type"] and seen["rename_column"] and seen["drop_column"], seen
