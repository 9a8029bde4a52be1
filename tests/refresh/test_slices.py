"""SQL logic is computed again only for the slices that a change reaches."""

import json
import shutil

import pytest

from tests.support.marks import marked_rows
from tests.support.shop import MIRROR

COPY = "select * from orders where amount >= 0"
JOIN = "select o.id, o.amount, c.city from orders o left join customers c on o.customer = c.id"
TOTALS = "select customer, sum(amount) as total from orders group by customer"
KEYED = {"business_key": ["id"], "merge": MIRROR}


def told(result):
    return result.refresh, result.refresh_reason


def test_a_changed_row_flows_down_a_chain_and_the_other_rows_keep_their_audit_values(shop, project):
    project.write("totals.sql", TOTALS.replace("orders", "child"))
    shop.declare(COPY, more={"totals": {"logic": "totals.sql", "depends_on": "auto", "strategy": "replace"}})
    first = shop.refresh()
    assert told(first) == ("full", "a first load")

    shop.orders[5]["customer"] = 2
    shop.deliver()
    printed = json.loads(project.invoke("run", "--json").stdout)
    results = {row["table_fqn"]: row for row in printed["tables"]}

    assert [(row["refresh"], row["refresh_reason"], row["rows_written"]) for row in results.values()] == [
        ("incremental", "1 slice(s) by id", 2),
        (None, None, 0),
        (None, None, 1),
        ("incremental", "2 slice(s) by customer", 4),
        ("full", "the table has `refresh: full`", 24),
    ]
    assert project.rows("lake.totals", "customer", "total") == [(0, 120), (1, 100), (2, 230), (3, 210)]
    assert [key for key, run in project.rows("lake.child", "id", "_execution_id") if run != first._execution_id] == [5]
    assert ("lake.totals", "incremental") in project.rows("_meta.pipeline_run_log", "table_fqn", "refresh")
    # The same rows, computed whole, are known for the same.
    whole = shop.refresh(run_options={"run_mode": "full"})
    assert (*told(whole), whole.rows_written) == ("full", "run mode full", 0)


@pytest.mark.parametrize("keys", [{}, {"strategy": "scd2", **KEYED}], ids=["replace", "scd2"])
def test_a_changed_dimension_row_reaches_its_facts_and_a_column_that_is_not_read_reaches_none(shop, project, keys):
    shop.declare(JOIN, {"deletion_vectors": True}, deletion_vectors=True, **keys)
    shop.refresh()
    shop.customers[1]["city"] = "Zug"
    assert told(shop.refresh()) == ("incremental", "3 slice(s) by id")
    assert marked_rows(project, "lake.child") == 3

    shop.customers[2]["phone"] = "123"
    unmoved = shop.refresh()
    assert (*told(unmoved), unmoved.version_after) == ("incremental", "0 slice(s) by id", unmoved.version_before)
    assert project.invoke("maintain", "--retain-days", 0).exit_code == 0

    del shop.customers[3], shop.orders[0]
    assert told(shop.refresh()) == ("incremental", "4 slice(s) by id")


def test_a_window_recomputes_whole_partitions(shop):
    logic = "select id, sum(amount) over (partition by customer order by id) as so_far from orders"
    shop.declare(logic, strategy="scd1", **KEYED)
    shop.refresh()
    shop.orders[1]["amount"] = 11
    result = shop.refresh()
    assert (*told(result), result.rows_updated) == ("incremental", "3 slice(s) by id", 3)


def test_a_computed_key_is_followed(shop):
    shop.declare("select date_format(to_date(day), 'yyyy-MM') as month, count(*) as n from orders group by 1")
    shop.refresh()
    shop.orders[0]["day"] = "2026-07-09"
    assert told(shop.refresh()) == ("incremental", "2 slice(s) by month")


def test_a_child_that_skipped_runs_catches_up_until_a_vacuum_takes_the_changes(shop, project):
    shop.declare(COPY)
    shop.refresh()
    for key in (1, 2):
        shop.orders[key]["amount"] = -1
        shop.orders[20 + key] = shop.orders[0] | {"id": 20 + key}
        undone = shop.load_parents()._execution_id
        assert project.invoke("maintain").exit_code == 0
    assert project.invoke("rollback", undone, "--yes").exit_code == 0
    assert told(shop.refresh(select=["child", "twin"])) == ("incremental", "2 slice(s) by id")

    shop.load_parents()
    assert project.invoke("maintain", "--retain-days", 0).exit_code == 0
    assert told(shop.refresh()) == (
        "full",
        "the changes of lake.orders are not known: the files that held its rows have been vacuumed, or are lost",
    )


def test_a_dry_run_foresees_the_slices(shop, project):
    shop.declare(JOIN)
    shop.refresh()
    shop.customers[0]["city"], shop.orders[1]["amount"] = "Zug", 0
    before = project.warehouse_bytes()
    foreseen = shop.refresh(dry_run=True)
    assert project.warehouse_bytes() == before
    assert (told(foreseen), foreseen.rows_written) == (told(done := shop.refresh()), done.rows_written)
    assert told(done) == ("incremental", "4 slice(s) by id")


def test_what_could_make_the_other_slices_wrong_computes_the_table_whole(shop, project):
    shop.declare(TOTALS)
    shop.refresh()
    shop.declare(TOTALS.replace("sum", "max"))
    assert told(shop.refresh()) == ("full", "the logic or the table's keys have changed")

    project.delta("lake.child").delete("customer = 1")
    assert told(shop.refresh()) == ("full", "it is not known what the stored rows were computed from")

    assert project.invoke("erase", "--key", "id=7", "--select", "orders", "--yes").exit_code == 0
    assert told(shop.refresh()) == ("full", "rows of lake.orders were erased")

    shop.declare("select id from orders where amount > (select avg(id) from customers)")
    shop.refresh()
    shop.orders[0]["amount"] = 9
    assert told(shop.refresh()) == ("incremental", "1 slice(s) by id")
    shop.customers[99] = {"id": 99}
    assert told(shop.refresh()) == (
        "full",
        "lake.customers has changed, and the logic has a join or subquery that no `=` ties to the key",
    )

    shop.declare("select o.id, c.city from orders o join customers c on o.day = c.phone or o.customer = c.id limit 99")
    assert told(shop.refresh()) == ("full", "the logic has LIMIT")


def test_an_edit_is_not_overlooked_beside_a_parent_that_was_dropped_and_built_again(shop, project):
    shop.declare(TOTALS, depends_on=["orders", "customers"])
    shop.refresh()
    for folder in ("lake/customers", "_meta/state/lake/customers"):
        shutil.rmtree(project.warehouse / folder)
    shop.declare(TOTALS.replace("sum", "max"), depends_on=["orders", "customers"])
    both = "the logic or the table's keys have changed; lake.customers was dropped and built again"
    assert told(shop.refresh()) == ("full", both)
    for folder in ("lake/customers", "_meta/state/lake/customers"):
        shutil.rmtree(project.warehouse / folder)
    assert told(shop.refresh()) == ("full", "lake.customers was dropped and built again")


def test_values_of_two_types_are_not_followed(shop):
    shop.customers[0]["phone"] = "007"
    shop.declare("select o.id, c.city from orders o join customers c on o.id = c.phone")
    shop.refresh()
    shop.customers[0]["city"] = "Zug"
    assert told(shop.refresh()) == (
        "full",
        "`phone` of lake.customers is a string, and is matched with a bigint, the table's key; cast one of them",
    )


def test_sql_that_does_not_mean_what_it_seems_to_equals_a_full_computation(shop, project):
    queries = [
        "select not low as k, sum(amount) as s from (select id = 0 or id = 1 as low, amount from orders) group by 1",
        "select id from orders o where exists "
        "(select 1 from customers c where c.id = o.customer and to_json(struct(c.*)) like '%Zug%')",
        "select * from (select id, customer from orders) o left semi join "
        "(select id as customer from customers where city = 'Zug') c using (customer) union all select 99, 99",
        "select o.id, u.city from (select id, '00' || customer as code from orders) o "
        "join (select phone, city from customers union all select 99, '') u on o.code = u.phone",
        "select id from orders where exists "
        "(select 1 from (select cast(id as bigint), id as j from customers where city = 'Zug') where id = j)",
    ]
    tables = {}
    for place, query in enumerate(queries):
        project.write(f"{place}.sql", query)
        tables[f"q{place}"] = {"logic": f"{place}.sql", "strategy": "replace", "engine": "embedded"}
        tables[f"whole{place}"] = tables[f"q{place}"] | {"refresh": "full"}
    shop.declare(COPY, more=tables)
    shop.customers[1]["phone"] = "1"
    shop.refresh()
    shop.customers[1]["city"], shop.orders[1]["amount"] = "Zug", 7
    shop.refresh()
    for place, query in enumerate(queries):
        assert project.rows(f"lake.q{place}") == project.rows(f"lake.whole{place}") != [], query


def test_checks_give_the_verdicts_of_a_full_computation(shop):
    checks = [
        {"name": "enough", "min_rows": 11},
        {"name": "distinct", "unique": ["amount"]},
        {"name": "known", "references": {"table": "customers", "columns": {"customer": "id"}}},
        {"name": "small", "expect": "amount < 500", "on_fail": "warn"},
    ]
    shop.declare(COPY, checks=checks)
    shop.refresh()
    del shop.orders[11]
    shop.customers[4] = {"id": 4}
    assert told(shop.refresh()) == ("incremental", "1 slice(s) by id")

    for rows, key, wrong, failure in [
        (shop.orders, 10, None, "10 row(s), and at least 11"),
        (shop.orders, 10, shop.orders[10] | {"amount": 0}, "Check distinct failed: 2 row(s)"),
        (shop.customers, 1, None, "Check known failed: 3 row(s)"),
    ]:
        right = rows.pop(key)
        rows.update({key: wrong} if wrong else {})
        assert failure in shop.refresh().error_message
        rows[key] = right

    shop.orders[1]["amount"] = 600
    warned = shop.refresh()
    shop.orders[2]["amount"] = 21
    again = shop.refresh()
    assert (warned.refresh, told(again)) == ("incremental", ("full", "a check failed in the last run"))
    assert warned.notes == again.notes != []


def test_a_unique_check_on_rows_that_may_come_late_is_known_to_need_all_rows_before_any_slice(shop, monkeypatch):
    checks = [{"name": "distinct", "unique": ["amount"], "scope": "batch"}]
    shop.declare(COPY, strategy="scd1", business_key=["id"], merge={"sequence_by": ["amount"]}, checks=checks)
    shop.refresh()
    shop.orders[1]["amount"] = 600
    monkeypatch.setattr("pipetree_assets.pipeline.refresh.in_slices.InSlices._with_cut_parents", None)
    assert told(shop.refresh()) == ("full", "only all rows can give the verdict of the check distinct")


def test_the_guard_judges_the_whole_table(shop):
    shop.declare(COPY, strategy="scd2", business_key=["id"], merge={"snapshot": True})
    shop.refresh()
    del shop.orders[0]
    result = shop.refresh()
    assert (*told(result), result.snapshot_deleted) == ("incremental", "1 slice(s) by id", 1)

    shop.orders = {key: order for key, order in shop.orders.items() if key > 6}
    assert "6 of 11 active key(s) are not in the snapshot" in shop.refresh().error_message
    shop.orders = {}
    assert "The snapshot has 0 rows" in shop.refresh().error_message


def test_a_fault_of_ours_is_not_hidden_by_computing_everything(shop, project, monkeypatch):
    shop.declare("select id, amount from orders")
    shop.refresh()
    shop.orders[1]["amount"] = 11
    shop.deliver()
    monkeypatch.setattr("pipetree_assets.pipeline.refresh.in_slices.InSlices._with_cut_parents", None)
    assert project.run().results["lake.child"].error_type == "TypeError"


def test_a_child_reads_a_parent_under_its_new_names_before_the_parent_has_run(shop, project):
    shop.declare(TOTALS)
    shop.refresh()
    before, version = project.rows("lake.child", "customer", "total"), project.version("lake.orders")
    shop.declare(TOTALS.replace("amount", "price"), parents={"columns": {"price": {"renamed_from": "amount"}}})

    project.build(select=["child"], init=True)

    assert project.rows("lake.child", "customer", "total") == before == [(0, 120), (1, 150), (2, 180), (3, 210)]
    assert project.version("lake.orders") == version
