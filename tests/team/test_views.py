"""`strategy: view`."""

import pytest

from pipetree_assets import ConfigError, SelectionError, build_definitions
from pipetree_assets.graph.dependencies import load_graph
from pipetree_assets.graph.lineage import column_lineage
from tests.support.code_location import QUIET

ORDERS = [{"id": n, "shop": "ab"[n % 2], "cents": 100 * n} for n in range(1, 7)]
TOTALS = "select shop, sum(euros) as euros from lake.paid group by shop"


def declare(project, **more):
    project.write("data/orders.parquet", ORDERS)
    project.write(
        "clean.sql", "select id, upper(shop) as shop, cents / 100 as euros from orders where not _is_deleted;"
    )
    project.write("paid.sql", "select * from clean where euros > 1 -- the rest are samples")
    project.write("totals.sql", TOTALS)
    tables = {
        "orders": {"strategy": "scd1", "business_key": ["id"], "merge": {"snapshot": True}, "tags": ["daily"]},
        "clean": {"logic": "clean.sql", "strategy": "view"},
        "paid": {"logic": "paid.sql", "strategy": "view"},
        "totals": {"logic": "totals.sql", "depends_on": "auto", "strategy": "replace", "tags": ["daily"]},
    }
    project.tables(**tables | more)


def test_a_child_waits_for_the_tables_behind_a_view_and_refreshes_in_part(project):
    declare(project)
    results = project.build(tags=["daily"])
    assert (list(results), results["lake.totals"].notes) == (["lake.orders", "lake.totals"], [])
    assert project.rows("lake.totals", "shop", "euros") == [("A", 12), ("B", 8)]
    assert not project.exists("lake.paid")

    project.write("data/orders.parquet", ORDERS[:-1])
    assert project.build()["lake.totals"].refresh_reason == "1 slice(s) by shop"
    assert project.rows("lake.totals", "shop", "euros") == [("A", 6), ("B", 8)]
    assert project.build()["lake.totals"].up_to_date

    project.write("paid.sql", "select * from clean")
    project.build()
    assert project.rows("lake.totals", "shop", "euros") == [("A", 6), ("B", 9)]
    assert project.invoke("sql", "--format", "csv", "select count(*) as n from paid").stdout == "n\n5\n"


@pytest.mark.parametrize("engine", ["embedded", "spark"])
def test_python_and_a_hand_over_read_views_whatever_their_own_are_called(project, engine, request):
    if engine == "spark":
        request.getfixturevalue("shared_spark")
    project.write(
        "count.py",
        "spark.range(0).createOrReplaceTempView('orders')\n"
        "result = spark.table('paid').select('id').union(spark.sql('select id from lake.clean'))",
    )
    project.write("own.sql", "create temp view clean as select 1 as id; select id from paid union select id from clean")
    keys = {"depends_on": "auto", "strategy": "replace", "engine": engine}
    declare(project, count={"logic": "count.py", **keys}, own={"logic": "own.sql", **keys})
    project.build()
    assert (len(project.rows("lake.count")), len(project.rows("lake.own"))) == (11, 6)


def test_lineage_has_the_views_and_sees_through_them(project):
    declare(project)
    graph = load_graph(project.config)
    traced = column_lineage(graph, "lake.totals", lambda fqn: ["id", "shop", "cents", "_is_deleted"])
    assert traced == {"shop": [("lake.orders", "shop")], "euros": [("lake.orders", "cents")]}
    assert (
        "lake.paid (view)\n  <- lake.clean\nlake.totals (replace) [daily]\n  <- lake.paid"
        in project.invoke("graph").stdout
    )
    assert 'data-from="lake.clean" data-to="lake.paid"' in project.invoke("graph", "--format", "html").stdout

    definitions = build_definitions(project.config)
    parents = {
        spec.key.path[-1]: {dep.asset_key.path[-1] for dep in spec.deps}
        for spec in definitions.resolve_all_asset_specs()
    }
    assert (parents["paid"], parents["totals"]) == ({"clean"}, {"paid", "orders"})
    assert definitions.resolve_job_def("tag_daily").execute_in_process(QUIET).success


def test_selecting_a_view_leads_to_the_tables_around_it(project):
    declare(project)
    with pytest.raises(SelectionError, match="Only views are selected"):
        project.run(select=["paid"])
    assert project.build(select=["paid"], with_ancestors=True)["lake.totals"].status == "skipped"
    assert project.build(select=["clean"], with_dependents=True)["lake.orders"].status == "skipped"
    assert project.exists("lake.totals")


@pytest.mark.parametrize(
    ("keys", "text", "expected"),
    [
        ({"cluster_by": ["a"]}, "select 1", "cluster_by: a view is not stored"),
        ({"checks": [{"name": "c", "expect": "a > 0", "on_fail": "drop"}]}, "select 1", "it has no quarantine"),
        ({"checks": [{"name": "c"}]}, "select 1", "a check has exactly one of"),
        ({"columns": {"a": {"renamed_from": "b"}}}, "select 1", "Rename it in the query"),
        ({"columns": {"a": {"drop": True}}}, "select 1", "Leave this one out there"),
        ({"logic": "v.py"}, "select 1", "must be a `.sql` file"),
        ({}, "create temp view a as select 1; select * from a", "a view is one query"),
        ({}, "select * from v", "can't read itself"),
        ({"depends_on": ["v2"]}, "select 1", "form a cycle"),
    ],
)
def test_what_a_view_cannot_be(project, keys, text, expected):
    project.write("v.sql", text)
    project.write("v2.sql", "select * from v")
    declare(project, v={"logic": "v.sql", "strategy": "view"} | keys, v2={"logic": "v2.sql", "strategy": "view"})
    with pytest.raises(ConfigError, match=expected):
        load_graph(project.config)


def test_incremental_names_the_table_behind_the_view(project):
    project.write("log.sql", "select id from paid")
    log = {"logic": "log.sql", "depends_on": "auto", "strategy": "append"}
    declare(project, log=log | {"incremental": ["paid"]})
    with pytest.raises(ConfigError, match="is a view. Name a stored table; the view reads lake.orders"):
        project.run()
    declare(project, log=log | {"incremental": ["orders"]})
    project.build()
    project.write("data/orders.parquet", [*ORDERS, {"id": 9, "shop": "a", "cents": 900}])
    assert project.build()["lake.log"].rows_inserted == 1


def test_a_total_across_days_is_found_and_a_view_in_depends_on_counts(project):
    days = {"strategy": "replace", "partition_by": "day"}
    files = {
        "total": "with sold as (select * from sales) select sum(v) as total from sold",
        "daily": "select day, sum(v) as v from sales group by 1",
        "rates": "select max(rate) as rate from rate",
        "share": "select day, v / total as share from sales cross join total",
        "fine": "select day, v * rate as v from daily cross join rates",
    }
    for name, text in files.items():
        project.write(f"{name}.sql", text)
    project.write("steps.py", "def rated(spark):\n    return spark.table('sales').crossJoin(spark.table('rates'))")
    project.write("hidden.py", "import steps\nresult = steps.rated(spark).select('day', 'rate')")
    project.write("data/sales.parquet", [{"day": "2026-03-01", "v": 1}])
    project.tables(
        sales=days,
        rate={"strategy": "replace"},
        **{name: {"logic": f"{name}.sql", "strategy": "view"} for name in ("total", "daily", "rates")},
        **{name: {"logic": f"{name}.sql", "depends_on": "auto", **days} for name in ("share", "fine")},
        hidden={"logic": "hidden.py", "depends_on": ["sales", "rates"], **days},
    )
    for rate, query, expected in [(1, "max(rate)", 1), (2, "max(rate)", 2), (2, "max(rate) + 1", 3)]:
        project.write("data/rate.parquet", [{"rate": rate}])
        project.write("rates.sql", f"select {query} as rate from rate")
        results = project.build()
        assert (project.rows("lake.hidden", "rate"), results["lake.fine"].notes) == ([(expected,)], [])
        if rate == 1:
            assert "an aggregate across days" in results["lake.share"].notes[0]
