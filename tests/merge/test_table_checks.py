"""Checks on the table as it would be."""

import pytest

from pipetree_assets import ConfigError, build_definitions
from pipetree_assets.engine.base import Engine
from tests.support.code_location import QUIET

UNIQUE = {"name": "one_mail", "unique": ["Mail"], "scope": "table"}


@pytest.mark.parametrize("keys", [{"strategy": "append"}, {"strategy": "scd2", "deletion_vectors": True}])
def test_a_value_may_not_repeat_one_that_is_stored(project, keys):
    project.tables(t={**keys, "business_key": ["id"], "unknown_member": True, "checks": [UNIQUE]})
    project.write("data/t.parquet", [{"id": 1, "mail": "a"}, {"id": 2, "mail": None}])
    project.build()
    files = set((project.warehouse / "lake").rglob("*"))

    project.write("data/t.parquet", [{"id": 3, "mail": "a"}])
    for dry_run in (True, False):
        result = project.run(dry_run=dry_run).results["lake.t"]
        assert (result.error_type, result.failed_checks) == ("CheckError", ["one_mail"])
        assert "1 value(s) repeat in the table, such as (Mail=a, rows=2)" in result.error_message
    assert set((project.warehouse / "lake").rglob("*")) == files

    # A closed version gives its value up.
    project.write("data/t.parquet", [{"id": 1, "mail": "b"}, {"id": 3, "mail": "a"}])
    assert project.run().succeeded == (keys["strategy"] == "scd2")


def test_a_failed_first_load_leaves_no_folder_and_a_check_makes_no_further_write(project, monkeypatch):
    feed = {"strategy": "scd1", "business_key": ["id"], "merge": {"history": "sequence", "sequence_by": ["n"]}}
    project.tables(t=feed | {"checks": [UNIQUE]}, unchecked=feed)
    project.write("data/t.parquet", [{"id": 1, "n": 1, "mail": "a"}, {"id": 2, "n": 1, "mail": "a"}])
    assert project.run(select=["t"]).results["lake.t"].failed_checks == ["one_mail"]
    assert not any((project.warehouse / folder).exists() for folder in ("lake/t", "_meta/state/lake/t"))

    write, folders = Engine.write_parquet, []
    monkeypatch.setattr(Engine, "write_parquet", lambda *given: (folders.append(given[2].url), write(*given)))
    for name in ("t", "unchecked"):
        project.write(f"data/{name}.parquet", [{"id": 1, "n": 1, "mail": "a"}])
    project.build()
    assert 0 < sum("/lake/t/" in url for url in folders) == sum("/lake/unchecked/" in url for url in folders)


def test_a_query_sees_the_whole_table_and_others_and_is_run_though_no_row_changes(project):
    def declare(*checks):
        total = {"logic": "total.sql", "depends_on": "auto", "strategy": "replace", "checks": list(checks)}
        project.tables(orders={"strategy": "scd1", "business_key": ["id"]}, limits={"strategy": "replace"}, total=total)

    project.write("data/orders.parquet", [{"id": 1, "amount": 5}, {"id": 2, "amount": 5}])
    project.write("data/limits.parquet", [{"most": 8}])
    project.write("total.sql", "select id, amount from orders")
    project.write(
        "within.sql", "select * from (select sum(amount) as total from lake.total), limits where total > most"
    )
    declare()
    project.build()
    declare({"name": "within", "sql": "within.sql", "on_fail": "warn"})
    assert (
        project.build()["lake.total"].notes[0].startswith("check within: within.sql gives 1 row(s), such as (total=10")
    )

    declare({"name": "within", "sql": "within.sql"})
    project.write("data/limits.parquet", [{"most": 10}])
    project.build()
    project.write("data/orders.parquet", [{"id": 2, "amount": 6}])
    result = (
        build_definitions(project.config).resolve_job_def("all_tables").execute_in_process(QUIET, raise_on_error=False)
    )
    assert [check.check_name for check in result.get_asset_check_evaluations() if not check.passed] == ["within"]
    assert project.rows("lake.total", "amount") == [(5,), (5,)]


def test_the_days_that_stay_are_part_of_the_table(project):
    project.write("data/2026-03-01.parquet", [{"mail": "a"}])
    table = {
        "source": {"system": "files", "object": "t"},
        "strategy": "replace",
        "partition_by": "day",
        "checks": [UNIQUE],
    }
    project.pipeline(
        {"systems": {"files": {"type": "parquet", "path": "data/{date}.parquet"}}, "lake": {"tables": {"t": table}}}
    )
    project.build()
    project.write("data/2026-03-02.parquet", [{"mail": "a"}])
    assert project.run().results["lake.t"].error_type == "CheckError"


@pytest.mark.parametrize(
    ("check", "expected"),
    [
        (UNIQUE | {"on_fail": "drop"}, "can't `drop`"),
        ({"name": "c", "expect": "true", "scope": "table"}, "is for `unique`"),
        ({"name": "c", "sql": "missing.sql"}, "does not exist"),
        ({"name": "c", "sql": "writes.sql"}, "writes.sql:1: .* is not allowed"),
    ],
)
def test_mistakes(project, check, expected):
    project.write("writes.sql", "delete from lake.t")
    project.tables(t={"strategy": "append", "checks": [check]})
    with pytest.raises(ConfigError, match=expected):
        project.run()


def test_a_query_may_read_the_table_through_a_view_and_shows_no_private_value(project):
    project.write("data/t.parquet", [{"id": 1, "mail": "Ada@example.com"}])
    project.write("live.sql", "select * from t")
    project.write("c.sql", "select *, lower(mail) as folded from live")
    table = {"strategy": "append", "columns": {"mail": {"pii": True}}, "checks": [{"name": "c", "sql": "c.sql"}]}
    project.tables(t=table, live={"logic": "live.sql", "strategy": "view"})
    assert "such as (id=1, mail=***, folded=***)" in project.run().results["lake.t"].error_message
