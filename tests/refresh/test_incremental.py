"""The table key `incremental`: logic sees only the rows that changed."""

import pytest

from pipetree_assets import ConfigError

FEED = "select id, amount, _is_deleted as gone from orders"


def taken(shop, **options):
    """The rows that one run adds to the child."""
    shop.deliver()
    run = shop.project.build(**options)["lake.child"]._execution_id
    return [
        row[1:] for row in shop.project.rows("lake.child", "_execution_id", "id", "amount", "gone") if row[0] == run
    ]


@pytest.mark.parametrize(
    "parents",
    [{}, {"deletion_vectors": True}, {"strategy": "replace", "merge": None}],
    ids=["scd1", "marks", "replace"],
)
def test_an_append_child_takes_each_change_once(shop, project, parents):
    shop.declare(FEED, parents, strategy="append", incremental=["orders"])
    assert len(taken(shop)) == 12
    assert project.build()["lake.child"].up_to_date

    shop.orders[1]["amount"], shop.orders[20] = 11, shop.orders.pop(2) | {"id": 20}
    shop.load_parents()
    shop.orders[1]["amount"] = 12
    shop.load_parents()
    kept = project.invoke("maintain", "--retain-days", 0).stdout
    assert "its changes are kept until they are taken in by lake.child" in kept
    assert taken(shop, dry_run=True) == []
    assert taken(shop) == [(1, 12, False), (2, 20, True), (20, 20, False)]

    shop.declare(f"{FEED} where id > 0", parents, strategy="append", incremental=["orders"])
    shop.orders[3]["amount"] = 31
    assert taken(shop, run_options={"run_mode": "full"}) == [(3, 31, False)]


def test_rows_that_are_rolled_back_and_loaded_again_come_once(shop, project):
    shop.declare(FEED, strategy="append", incremental=["orders"])
    taken(shop)
    shop.orders[20] = shop.orders[0] | {"id": 20}
    shop.deliver()
    assert project.invoke("rollback", project.run().execution_id, "--yes").exit_code == 0
    assert taken(shop) == [(20, 0, False)]

    shop.orders[21] = shop.orders[0] | {"id": 21}
    parents_run = shop.load_parents()._execution_id
    assert taken(shop) == [(21, 0, False)]
    assert project.invoke("rollback", parents_run, "--yes").exit_code == 0
    assert taken(shop) == []
    assert taken(shop, select=["orders"], init=True) == taken(shop) == []


def test_a_renamed_or_retyped_parent_brings_no_row_again(shop, project):
    shop.declare(FEED, strategy="append", incremental=["orders"])
    taken(shop)
    shop.orders[1]["amount"] = 11
    shop.load_parents()
    columns = {"client": {"renamed_from": "customer", "type": "bigint"}}
    text = (
        project.config.read_text()
        .replace("- orders", "- sales")
        .replace("    orders:", "    sales:\n      renamed_from: lake.orders\n      columns: " + repr(columns))
    )
    project.pipeline(text)
    project.write("child.sql", FEED.replace("orders", "sales"))
    project.run(select=["sales"])
    done = project.invoke("migrate", "--select", "sales", "--yes")
    assert done.exit_code == 0, done.output
    assert taken(shop) == [(1, 11, False)]

    project.pipeline(
        text.replace("- sales", "- orders").replace("lake.orders", "lake.sales").replace(" sales:", " orders:")
    )
    project.write("child.sql", FEED)
    assert taken(shop) == []


def test_an_append_child_stores_the_flag_of_a_removed_row_and_logic_without_it_is_warned_of(shop, project):
    shop.declare("select id from orders", strategy="append", incremental=["orders"])
    assert "has lost for live ones" in project.invoke("validate").output
    shop.declare("select * from orders", strategy="append", incremental=["orders"])
    assert "has lost for live ones" not in project.invoke("validate").output
    shop.deliver()
    project.build()
    del shop.orders[0]
    shop.deliver()
    assert project.build()["lake.child"].rows_inserted == 1
    assert project.rows("lake.child", "id", "_is_deleted")[:3] == [(0, False), (0, True), (1, False)]


def test_a_key_that_loses_only_closed_versions_stays_alive(shop, project):
    history = {"strategy": "scd2", "merge": {"sequence_by": ["amount"]}}
    keys = {"strategy": "scd1", "business_key": ["id"], "incremental": ["orders"]}
    shop.declare("select id, amount, _is_deleted from orders where _is_current or _is_deleted", history, **keys)
    for amount in (10, 1):
        shop.orders[1]["amount"] = amount
        shop.deliver()
        late = project.build(select=["orders"])["lake.orders"]._execution_id
    project.build(select=["child"])
    assert project.invoke("rollback", late, "--yes").exit_code == 0
    project.build(select=["child"])
    assert project.rows("lake.child", "id", "amount", "_is_deleted")[1] == (1, 10, False)


def test_python_sees_the_changed_rows_and_a_removed_one_deletes_its_key(shop, project):
    project.write("child.py", "result = spark.table('orders')\nprint('saw', result.count())")
    keys = {"strategy": "scd1", "business_key": ["id"], "merge": {"delete_mode": "hard"}}
    shop.declare("", incremental=["orders"], **keys)
    project.pipeline(project.config.read_text().replace("child.sql", "child.py"))
    shop.deliver()
    project.build()
    shop.orders[1]["amount"] = 11
    del shop.orders[2]
    shop.deliver()
    said = project.invoke("run")
    assert "saw 2" in said.output
    assert "incremental: the changed rows of lake.orders" in said.stdout
    assert project.rows("lake.child") == project.rows("lake.orders")


def test_erase_waits_for_a_child_that_is_behind_and_a_lost_past_is_never_taken_twice(shop, project):
    shop.declare(FEED, strategy="append", incremental=["orders"])
    taken(shop)
    shop.orders[1]["amount"] = 11
    shop.load_parents()
    assert "First run: pipetree run --select lake.child" in project.invoke("erase", "--key", "id=7", "--yes").stderr
    taken(shop)
    assert project.invoke("erase", "--key", "id=7", "--yes").exit_code == 0
    shop.orders[1]["amount"] = 12
    assert taken(shop) == [(1, 12, False)]

    for folder in ("lake/orders", "_meta/state/lake/orders"):
        (project.warehouse / folder).rename(project.folder / folder.replace("/", "-"))
    assert "It is not known which rows of lake.orders" in project.run().results["lake.child"].error_message


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({}, "`replace` would lose all others"),
        ({"strategy": "scd1", "business_key": ["id"], "merge": {"snapshot": True}}, "`snapshot` would delete"),
        ({"strategy": "append", "refresh": "full"}, "exclude each other"),
        ({"strategy": "append", "incremental": ["customers"]}, "`lake.customers` is no parent"),
        ({"strategy": "append", "incremental": ["ordres"]}, "Did you mean"),
    ],
)
def test_what_would_lose_rows_is_refused(shop, project, keys, message):
    shop.declare(FEED, **{"incremental": ["orders"]} | keys)
    with pytest.raises(ConfigError, match=message):
        project.run()


def test_updates_and_removals_in_parents_whose_keys_do_not_name_one_row(project):
    parents = {
        "keyless": {"strategy": "replace"},
        "repeated": {"strategy": "replace", "business_key": ["Ärende"]},
        "keyed": {"strategy": "scd1", "business_key": ["Ärende"], "merge": {"snapshot": True, "delete_mode": "hard"}},
    }
    tables = {}
    for name in parents:
        project.write(f"{name}.sql", f"select `Ärende` as id, city, _is_deleted from {name}")
        child = {"logic": f"{name}.sql", "depends_on": "auto", "incremental": [name]}
        tables[f"{name}_state"] = child | {"strategy": "scd2", "business_key": ["id"]}
        tables[f"{name}_log"] = child | {"strategy": "append"}
    project.write("careless.sql", "select city from keyless")
    careless = {"logic": "careless.sql", "strategy": "append", "incremental": ["keyless"]}
    project.tables(**parents, **tables, careless=careless)
    for rows in ([(1, "Oslo"), (2, "Rome"), (2, "Rome"), (3, "Chur")], [(1, "Bern"), (2, "Rome")]):
        for name in parents:
            project.write(f"data/{name}.parquet", [{"Ärende": key, "city": city} for key, city in rows])
        results = project.run().results
    assert {fqn: r.error_message for fqn, r in results.items() if r.error_type}.keys() == {"lake.careless"}
    assert "Select `_is_deleted`" in results["lake.careless"].error_message
    removed = {"keyless": [1, 2, 3], "repeated": [2, 3], "keyed": [3]}
    for name in parents:
        versions = project.rows(f"lake.{name}_state", "_is_current", "id", "city")
        assert [row[1:] for row in versions if row[0]] == [(1, "Bern"), (2, "Rome")]
        assert [key for gone, key in project.rows(f"lake.{name}_log", "_is_deleted", "id") if gone] == removed[name]


def test_a_late_delete_of_a_closed_version_leaves_the_key_alive(project):
    merge = {"history": "sequence", "sequence_by": ["n"], "delete_when": "op = 'D'", "ignore_columns": ["op"]}
    project.write("child.sql", "select id, v, _is_deleted from feed where _is_current or _is_deleted")
    child = {"logic": "child.sql", "strategy": "scd1", "business_key": ["id"], "incremental": ["feed"]}
    project.tables("csv", feed={"strategy": "scd2", "business_key": ["id"], "merge": merge}, child=child)
    for events, is_deleted in [("1,1,red,U\n1,3,blue,U", False), ("1,2,,D", False), ("1,4,,D", True)]:
        project.write("data/feed.csv", f"id,n,v,op\n{events}\n")
        project.build()
        assert project.rows("lake.child", "id", "v", "_is_deleted") == [(1, "blue", is_deleted)]


@pytest.mark.parametrize("first_end", ["1,2,green,U", "1,2,,D"])
def test_a_migration_of_a_closed_version_leaves_the_key_alive(project, first_end):
    merge = {"history": "sequence", "sequence_by": ["n"], "delete_when": "op = 'D'", "ignore_columns": ["op"]}
    project.write("child.sql", "select id, v, _is_deleted from feed where _is_current or _is_deleted")
    child = {"logic": "child.sql", "strategy": "scd1", "business_key": ["id"], "incremental": ["feed"]}
    project.write("data/feed.csv", f"id,n,v,op\n1,1,red,U\n{first_end}\n1,3,blue,U\n")
    for dating in ({}, {"first_version": "beginning_of_time"}):
        project.tables("csv", feed={"strategy": "scd2", "business_key": ["id"], "merge": merge | dating}, child=child)
        if dating:
            assert project.invoke("migrate", "--yes").exit_code == 0 and project.version("lake.feed") == 1
        project.build()
        assert project.rows("lake.child", "id", "v", "_is_deleted") == [(1, "blue", False)]


def test_removals_that_are_no_longer_known_stop_a_table_that_would_keep_their_keys(shop, project):
    keys = {"strategy": "scd1", "business_key": ["id"], "incremental": ["orders"]}
    shop.declare("select id, amount, _is_deleted from orders", **keys)
    shop.deliver()
    project.build()
    for folder in ("lake/orders", "_meta/state/lake/orders"):
        (project.warehouse / folder).rename(project.folder / folder.replace("/", "-"))
    assert "not known which rows lake.orders has lost" in project.run().results["lake.child"].error_message
    project.build(run_options={"run_mode": "full"})


def test_a_child_of_only_a_new_column_reads_deleted_rows_of_files_that_lack_it(project, monkeypatch):
    monkeypatch.setattr("pipetree_assets.pipeline.refresh.in_slices._FEW_COMPARED", 0)
    parent = {"strategy": "scd1", "business_key": ["id"], "deletion_vectors": True}
    project.tables(t=parent)
    project.write("data/t.parquet", [{"id": key} for key in range(100)])
    project.build()
    project.write("tags.sql", "select tag, count(*) as n from t group by tag")
    project.tables(t=parent, tags={"logic": "tags.sql", "depends_on": "auto", "strategy": "replace"})
    for key in (1, 2):
        project.write("data/t.parquet", [{"id": key, "tag": "new"}])
        result = project.build()["lake.tags"]
    assert result.refresh_reason == "2 slice(s) by tag"
    assert project.rows("lake.tags", "tag", "n") == [(None, 98), ("new", 2)]
