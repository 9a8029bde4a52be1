"""A change of engine computes again what may be wrong. Comments, layout and warnings compute nothing again."""

import yaml

from pipetree_assets.logic import computed_by
from tests.support import daily
from tests.support.handover import DIFFERS, declare


def computed(results):
    return sorted(fqn.removeprefix("lake.") for fqn, result in results.items() if not result.up_to_date)


def edit_table(project, name, **keys):
    pipeline = yaml.safe_load(project.config.read_text())
    pipeline["lake"]["tables"][name] |= keys
    project.pipeline(pipeline)


def with_protected_days(project):
    """Days 1 and 2 are built before a shop moves, and day 3 after."""
    daily.set_up(project, [1, 2], ", ignore_changes: [shops]")
    project.build()
    project.write("shops.csv", "shop,region\na,west\nb,south\n")
    daily.sell(project, 3, [("a", 3)])
    project.build()
    return project.rows("lake.by_region")


def test_dropping_the_key_computes_only_what_was_in_doubt(project, shared_spark, monkeypatch):
    logic = {"plain.sql": "select n from numbers", "differs.sql": DIFFERS}
    declare(project, logic, plain={"engine": "embedded"}, differs={"engine": "embedded"})
    project.build()
    assert project.rows("lake.differs", "v") == [(2.5,)]
    assert computed(project.build()) == []
    edit_table(project, "plain", engine=None)
    edit_table(project, "differs", engine=None)
    assert computed(project.build()) == ["differs"]
    assert project.rows("lake.differs", "v") == [(2.0,)]
    monkeypatch.setenv("JAVA_HOME", str(project.folder))
    assert computed(project.build()) == []


def test_another_engine_computes_the_days_that_are_not_protected(project, shared_spark):
    before = with_protected_days(project)
    edit_table(project, "by_region", engine="spark")
    result = project.build()["lake.by_region"]
    assert result.partitions == daily.days(3)
    assert len(result.notes) == 1 and result.notes[0].startswith("2 day(s)")
    assert project.rows("lake.by_region") == before
    results = project.build()
    assert (computed(results), results["lake.by_region"].notes) == ([], [])
    project.build(select="by_region", run_options={"run_mode": "full"})
    assert ("north",) not in project.rows("lake.by_region", "region")


def test_a_corrected_release_leaves_protected_days_and_what_would_restate_them(project, monkeypatch):
    daily.set_up(project, [1, 2], ", ignore_changes: [shops]")
    project.write("timed.sql", "select day, shop, amount, current_timestamp() as at from sales")
    project.write("by_region.sql", (daily.BY_REGION % 1).replace("from sales", "from timed"))
    timed = "    timed: {logic: timed.sql, depends_on: auto, strategy: replace, partition_by: day}\n"
    project.pipeline(project.config.read_text() + timed)
    project.build()
    project.write("shops.csv", "shop,region\na,west\nb,south\n")
    project.build()
    monkeypatch.setattr(computed_by, "EMBEDDED_REVISION", computed_by.EMBEDDED_REVISION + 1)
    stored = project.warehouse_bytes()
    project.build(dry_run=True)
    assert project.warehouse_bytes() == stored
    assert computed(project.build()) == ["rolling", "total"]
    assert ("west",) not in project.rows("lake.by_region", "region")


def test_comments_layout_and_warnings_restate_nothing(project):
    before = with_protected_days(project)
    formatted = (daily.BY_REGION % 1).replace("select", "SELECT /* what */\n ").replace("sum(", "SUM( ")
    project.write("by_region.sql", f"-- Sales by region\n{formatted};")
    known = {"name": "known", "references": {"table": "sales", "columns": {"day": "day"}}, "on_fail": "warn"}
    edit_table(project, "by_region", checks=[{"name": "big", "expect": "amount > 9", "on_fail": "warn"}, known])
    edit_table(project, "rolling", checks=[{**known, "references": {"table": "shops", "columns": {"day": "shop"}}}])
    assert computed(project.build()) == []
    assert project.rows("lake.by_region") == before
