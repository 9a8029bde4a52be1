"""A write that rewrites many rows to change a few records those few for the table's children."""

import pytest

from tests.support.erasing import erase, files_with

TOTALS = "select customer, sum(amount) as total from orders group by customer"


@pytest.fixture(autouse=True)
def twelve_rows_are_many(monkeypatch):
    monkeypatch.setattr("pipetree_assets.table.writing.change_record._FEWEST_REWRITTEN", 0)
    monkeypatch.setattr("pipetree_assets.table.writing.change_record._REWRITTEN_PER_CHANGE", 3)
    monkeypatch.setattr("pipetree_assets.pipeline.refresh.in_slices._FEW_COMPARED", 0)


def records(project, table="orders"):
    return sorted((project.warehouse / "_meta/state/lake" / table).rglob("*.parquet"))


def test_a_child_reads_the_record_while_it_lasts_and_else_the_files(shop, project):
    shop.declare(TOTALS)
    shop.refresh()
    shop.orders[1]["customer"] = 2
    shop.orders[20] = shop.orders.pop(3) | {"id": 20, "customer": 0}
    shop.customers[0]["city"] = "Sion"
    run = shop.load_parents()._execution_id
    assert project.invoke("maintain").exit_code == 0

    assert shop.refresh().refresh_reason == "4 slice(s) by customer"
    assert "customer" in project.invoke("show", "orders", "--run", run).stdout
    assert not records(project, "customers"), "it has no children"

    shop.orders[2]["amount"] = 7
    shop.load_parents()
    records(project)[-1].unlink()
    assert "finding its changes would be slower" in shop.refresh().refresh_reason

    assert records(project)
    assert project.invoke("maintain", "--retain-days", 0).exit_code == 0
    assert not records(project)


def test_records_follow_a_rename_and_a_rollback_and_go_with_an_erasure(shop, project):
    parent = {"strategy": "scd2", "business_key": ["id"], "merge": {"snapshot": True}}
    child = {"logic": "child.sql", "depends_on": "auto", "strategy": "append"}

    def load(name, changes, **keys):
        project.write("child.sql", f"select id, day, _is_current as is_current, _is_deleted from {name}")
        project.tables(**{name: parent | keys}, child=child | {"incremental": [name]})
        project.write(f"data/{name}.parquet", [order | changes.get(key, {}) for key, order in shop.orders.items()])
        return project.build(select=[name])[f"lake.{name}"]._execution_id

    def taken():
        run = project.build(select=["child"])["lake.child"]._execution_id
        return [row[:3] for row in project.rows("lake.child", "id", "day", "is_current", "_execution_id") if run in row]

    load("orders", {})
    taken()
    undone = load("orders", {4: {"day": "mistake"}})
    assert project.invoke("rollback", undone, "--yes").exit_code == 0
    load("orders", {5: {"day": "secret"}})
    load("sales", {5: {"day": "secret"}}, renamed_from="lake.orders")

    assert records(project, "sales")
    assert taken() == [(5, "2026-03-01", False), (5, "secret", True)]
    assert any("_meta/state" in path for path, _ in files_with(project.warehouse_bytes(), "secret"))
    erase(project, "--key", "id=5")
    assert not files_with(project.warehouse_bytes(), "secret")
