import pytest

from tests.support.stores import StoreProject

pytestmark = [pytest.mark.long, pytest.mark.services]


def test_a_table_is_renamed_migrated_and_dropped(store, signed_in, tmp_path):
    project = StoreProject(tmp_path, store)
    table = {"strategy": "scd2", "business_key": ["id"], "source": {"system": "files", "object": "a"}}
    project.tables("csv", a=table)
    for postcode in (1010, 8001):
        project.write("data/a.csv", f"id,zip\n1,{postcode}\n")
        project.build()

    project.tables("csv", b=table | {"renamed_from": "lake.a"})
    project.build()
    project.tables("csv", b=table | {"columns": {"postcode": {"renamed_from": "zip", "type": "string"}}})
    migrated = project.invoke("migrate", "--yes", "--warehouse", project.warehouse)
    assert migrated.exit_code == 0, migrated.output
    project.write("data/a.csv", "id,postcode\n1,SW1A\n")
    project.build()
    assert project.rows("lake.b", "postcode", "_is_current") == [("1010", False), ("8001", False), ("SW1A", True)]

    dropped = project.invoke("drop", "b", "--yes", "--warehouse", project.warehouse)
    assert dropped.exit_code == 0, dropped.output
    assert {key.split("/")[1] for key in store.keys(project.warehouse)} == {"pipeline_run_log", "published", "erased"}
    project.tables("csv", b=table)
    project.build()
    assert project.rows("lake.b", "postcode") == [("SW1A",)]
