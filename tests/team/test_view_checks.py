"""`checks` and `columns` on views."""

import dagster as dg
import pytest

from pipetree_assets import build_definitions
from pipetree_assets.graph.dependencies import load_graph
from pipetree_assets.storage import LocalLocation
from pipetree_assets.table.published.store import published_state
from pipetree_assets.table.warehouse import Warehouse
from tests.support.code_location import QUIET

ORDERS = [{"id": n, "shop": str(n % 2), "cents": 100 * n, "buyer": f"buyer{n}"} for n in (1, 2, 3)]
CHECKS = [
    {"name": "positive", "expect": "cents > 0 -- no refunds"},
    {"name": "once", "unique": ["ID"]},
    {"name": "some", "min_rows": 3},
    {"name": "known", "references": {"table": "shops", "columns": {"shop": "number"}}},
    {"name": "known_too", "references": {"table": "open", "columns": {"shop": "number"}}},
    {"name": "modest", "sql": "modest.sql", "on_fail": "warn"},
]


def declare(project, checks=CHECKS, columns=None):
    project.write("data/orders.parquet", ORDERS)
    project.write("data/shops.parquet", [{"number": number} for number in range(3)])
    project.write("clean.sql", "select id, shop, cents, buyer as who from orders")
    project.write("paid.sql", "select * from clean")
    project.write("open.sql", "select number from shops where not _is_deleted")
    project.write("modest.sql", "select id, upper(who) as loud from clean where cents > 250")
    project.write("totals.sql", "select shop, max(who) as last, sum(cents) as cents from paid group by shop")
    columns = columns or {"who": {"pii": True, "description": "The buyer"}, "cents": {"type": "bigint"}}
    project.tables(
        orders={"strategy": "replace", "tags": ["daily"]},
        shops={"strategy": "scd1", "business_key": ["number"], "merge": {"snapshot": True}},
        clean={"logic": "clean.sql", "strategy": "view", "checks": checks, "columns": columns},
        paid={"logic": "paid.sql", "strategy": "view"},
        open={"logic": "open.sql", "strategy": "view"},
        totals={"logic": "totals.sql", "depends_on": "auto", "strategy": "replace", "tags": ["daily"]},
    )


def test_a_failed_check_stops_what_reads_the_view_and_a_passed_one_is_not_repeated(project):
    declare(project)
    first = project.build()["lake.clean"]
    assert (first.failed_checks, first.up_to_date) == (["modest"], False)
    assert first.notes == ["check modest: 1 row(s) come from modest.sql, such as (id=3, loud=***)"]
    assert project.build()["lake.clean"].up_to_date
    assert not project.exists("lake.clean")

    project.write("data/shops.parquet", [{"number": 0}, {"number": 1}])
    assert not project.build()["lake.clean"].up_to_date

    project.write("data/orders.parquet", [ORDERS[0] | {"cents": None}, ORDERS[0] | {"shop": "2"}])
    dry = project.invoke("run", "--dry-run")
    assert dry.exit_code == 1 and "Check positive failed" in dry.stdout
    for selection in ({}, {"select": ["totals"]}):
        digest = project.run(**selection)
        view = digest.results["lake.clean"]
        assert (digest.exit_code, digest.results["lake.totals"].status) == (1, "upstream_failed")
        assert view.failed_checks == ["known", "known_too", "once", "positive", "some"]
    assert "positive failed: 1 row(s) fail, such as (cents=NULL, id=1, shop=1, who=***)" in view.error_message
    assert "known failed: 1 row(s) have no match, such as (shop=2)" in view.error_message
    assert "Check once failed" in project.invoke("show", "clean").stdout
    held_back = published_state(Warehouse(LocalLocation(project.warehouse))).held_back
    assert held_back["lake.orders"].cause == "lake.clean has failed"
    assert project.rows("lake.totals", "shop", "cents") == [("0", 200), ("1", 400)]
    assert project.rows("_meta.pipeline_run_log", "table_fqn", "status").count(("lake.clean", "failed")) == 2


def test_a_check_that_reads_the_clock_is_repeated_and_an_edited_one_counts_as_changed(project):
    declare(project, [{"name": "past", "expect": "cents < unix_seconds(current_timestamp())"}])
    project.build()
    assert not project.build(select=["clean"])["lake.clean"].up_to_date
    assert project.build(changed=True)["lake.clean"].status == "skipped"
    declare(project, [{"name": "past", "expect": "cents < 0"}])
    assert project.run(changed=True).results["lake.clean"].failed_checks == ["past"]

    declare(project, [], {"cents": {"type": "int"}})
    assert "is declared as int and is bigint" in project.run(select=["clean"]).results["lake.clean"].error_message


@pytest.mark.parametrize(("on_table", "on_view", "expected"), [(False, True, {"last"}), (True, False, set())])
def test_a_view_sets_or_ends_the_mark_pii(project, on_table, on_view, expected):
    declare(project, [], {"who": {"pii": on_view}})
    marked = f"orders:\n      columns: {{buyer: {{pii: {on_table}}}}}\n"
    project.pipeline(project.config.read_text().replace("orders:\n", marked))
    assert load_graph(project.config).pipeline.tables["lake.totals"].pii_columns == expected


def test_dagster_has_the_checks_and_columns_and_keeps_a_warning(project, tmp_path):
    declare(project)
    definitions, key = build_definitions(project.config), dg.AssetKey(["lake", "clean"])
    with dg.DagsterInstance.local_temp(str(tmp_path), overrides={"telemetry": {"enabled": False}}) as instance:
        for job in ("all_tables", "tag_daily"):
            run = definitions.resolve_job_def(job).execute_in_process(QUIET, instance=instance)
            passed = {
                each.check_name: each.passed for each in run.get_asset_check_evaluations() if each.asset_key == key
            }
            assert passed == {check["name"]: check["name"] != "modest" for check in CHECKS}
            shown = instance.get_latest_materialization_event(key).asset_materialization.metadata
            assert shown["dagster/column_schema"].schema.columns[-1].description.startswith("The buyer")
