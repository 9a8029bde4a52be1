"""`pipetree show TABLE --since TIME`."""

import re
from datetime import UTC, datetime

from tests.support import daily

SOURCE = "<- the source `orders` of `files`"


def changes(project, table, since, *arguments):
    """Gives each paragraph's lines, without times and run ids."""
    result = project.invoke("show", table, "--since", since, *arguments)
    assert result.exit_code == 0, result.output
    text = re.sub(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d", "TIME", re.sub(r"\b\d{15}\b", "ID", result.stdout))
    return [part.replace("TIME  run ID  ", "").splitlines() for part in text.split("\n\n")]


def now():
    return datetime.now(UTC).isoformat()


def test_each_kind_of_cause_until_maintain_and_erase_remove_the_evidence(project):
    def deliver(*amounts):
        project.write("data/orders.parquet", [{"id": key, "amount": amount} for key, amount in enumerate(amounts)])

    def logic(condition):
        project.write("total.sql", f"select sum(amount) * {{{{ var('rate') }}}} as total from lake.open {condition}")

    tables = {
        "orders": {"source": {"system": "files", "object": "orders"}, "strategy": "scd1", "business_key": ["id"]},
        "open": {"logic": "open.sql", "strategy": "view"},
        "total": {"logic": "total.sql", "depends_on": "auto", "strategy": "replace"},
    }
    system = {"type": "parquet", "path": "data/{object}.parquet"}
    settings = {"systems": {"files": system}, "defaults": {"templates": True}, "vars": {"rate": 1}}
    project.pipeline(settings | {"lake": {"tables": tables}})
    project.write("open.sql", "select * from lake.orders where amount > 0")
    logic("")
    deliver(1, 2)
    project.build()
    start = now()
    assert changes(project, "total", start) == [["lake.total: no change(s) since TIME UTC"]]

    # Neither this edit nor this delivery changes the total, so neither is a cause of the next change.
    logic("where id < 99")
    deliver(1, 2, 0)
    project.build()
    deliver(5, 2, 0)
    project.build(select=["orders"])
    deliver(5, 2, 0, 4)
    project.build()
    project.build(vars={"rate": 2})
    logic("where id > 0")
    edited = project.run(vars={"rate": 2}).execution_id
    assert project.invoke("rollback", edited, "--yes").exit_code == 0
    replaced = "inserted=1 updated=0 deleted=1"
    assert changes(project, "total", start) == [
        ["lake.total: 4 change(s) since TIME UTC"],
        ["version 4  1 -> 1 row(s)", "  <- `pipetree rollback` of run ID"],
        [f"version 3  {replaced}", "  <- its logic or its settings were edited, or the view lake.open"],
        [f"version 2  {replaced}", "  <- the variable `rate` has changed"],
        [
            f"version 1  {replaced}",
            "  <- lake.orders (through the view lake.open) changed 2 times from TIME to TIME: "
            "inserted=1 updated=1 deleted=0",
            f"    {SOURCE}",
        ],
    ]
    assert changes(project, "open", "1h")[-1] == [
        "version 0  inserted=2 updated=0 deleted=0",
        "  <- it was built for the first time, from the source `orders` of `files`",
    ]

    project.build()
    later = now()
    project.delta("lake.orders").delete("id = 3")
    project.build(select=["total"])
    assert changes(project, "total", later)[1][1:] == [
        "  <- lake.orders (through the view lake.open) changed at TIME: 4 -> 3 row(s)",
        "    <- another program wrote it (DELETE)",
    ]

    project.invoke("maintain", "--retain-days", 0)
    assert changes(project, "total", start)[-1][1:] == [
        "  <- the cause is no longer known: `maintain` or `erase` has removed the inputs of that time"
    ]
    assert project.invoke("erase", "--select", "orders", "--key", "id=1", "--yes").exit_code == 0
    _, erased, *earlier, reach = changes(project, "orders", start)
    assert erased[1] == "  <- `pipetree erase`" and erased[0].endswith("deleted=1")
    assert earlier[0] == [
        "inserted=1 updated=0 deleted=0",
        "  <- the cause is no longer known: `maintain`, `erase` or `drop` has removed the commit",
    ]
    assert reach == ["Only the run log tells of changes before TIME; `erase` has removed its log up to then."]
    assert "a duration, such as `2d`" in project.invoke("show", "total", "--since", "lately").stderr


def test_a_day_is_traced_to_the_same_day_of_its_source_and_the_past_is_not_read(project):
    daily.set_up(project, [1, 2], ", ignore_changes: [shops]")
    tables = {"select": ["sales", "shops", "by_region"]}
    project.build(**tables)
    daily.sell(project, 1, [("a", 7), ("b", 100)])
    project.build(select=["sales"])
    daily.sell(project, 2, [("a", 8), ("b", 100)])
    project.build(select=["sales"])
    project.build(
        select=["by_region"], run_options={"run_mode": "range", "start_date": "2026-03-02", "end_date": "2026-03-02"}
    )
    start = now()
    project.build(**tables)
    project.write("shops.csv", "shop,region\na,east\nb,south\n")
    daily.sell(project, 3, [("a", 9)])
    project.build(**tables)

    # It would fail on the first run of the run log, if it read that far back.
    next(project.warehouse.glob("_meta/pipeline_run_log/v0-*/*.parquet")).write_text("damaged")
    assert changes(project, "by_region", start)[1:] == [
        [
            "version 3  inserted=1 updated=0 deleted=0; days: 2026-03-03",
            "  <- lake.sales changed in run ID: inserted=1 updated=0 deleted=0; days: 2026-03-03",
            "    <- the source `sales` of `till`",
        ],
        [
            "version 2  inserted=2 updated=0 deleted=2; days: 2026-03-01",
            "  <- lake.sales changed in run ID: inserted=2 updated=0 deleted=2; days: 2026-03-01",
            "    <- the source `sales` of `till`",
        ],
    ]


def test_import_and_migrate(project):
    project.tables(orders={"strategy": "scd1", "business_key": ["id"]})
    old = project.write("old.parquet", [{"id": 1, "amount": 1}])
    assert project.invoke("import", "orders", "--from", old, "--yes").exit_code == 0
    project.tables(orders={"strategy": "scd2", "business_key": ["id"]})
    assert project.invoke("migrate", "--yes").exit_code == 0
    _, migrated, imported = changes(project, "orders", "2000-01-01")
    assert migrated[1].startswith("  <- `pipetree migrate`: strategy: scd1 -> scd2")
    assert imported == ["version 0  inserted=1 updated=0 deleted=0", f"  <- `pipetree import` from {old}"]
