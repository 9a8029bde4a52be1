import pytest

from pipetree_assets.table.upkeep.restore import Restore
from tests.support import mixed


def run_round(project, number):
    mixed.deliver(project, number)
    digest = project.run()
    assert digest.succeeded
    return digest.execution_id


def tables(project):
    return {fqn: project.rows(fqn, *project.arrow(fqn).column_names) for fqn in [*mixed.TABLES, mixed.QUARANTINE]}


def versions(project):
    return [project.version(fqn) for fqn in mixed.TABLES]


@pytest.fixture
def runs(project):
    """The ids of two runs, and the tables between them."""
    mixed.set_up(project)
    first = run_round(project, 0)
    between = tables(project)
    return first, between, run_round(project, 1)


def test_run_roll_back_and_run_again_gives_the_rows_of_one_run(project, runs):
    _, between, second = runs
    once = mixed.contents(project)
    given = {fqn: set(project.rows(fqn, "sk")) for fqn in ("lake.client", "lake.product")}

    done = project.invoke("rollback", second, input="y\n")

    assert done.exit_code == 0, done.output
    assert "lake.click                     version 1 -> version 0; 4 -> 2 row(s)" in done.stdout
    assert tables(project) == between
    logged = project.rows("_meta.pipeline_run_log", "table_fqn", "notes")
    assert ("lake.sales", [f"rollback of run {second}"]) in logged
    assert "rolled back already" in project.invoke("rollback", second).stdout
    project.build()
    assert mixed.contents(project) == once
    for fqn, keys in given.items():
        new_keys = set(project.rows(fqn, "sk")) - {row[:1] for row in between[fqn]}
        assert new_keys
        assert min(new_keys) > max(keys)


def test_a_later_run_must_be_undone_first_or_by_force(project, runs):
    first, _, second = runs
    before = versions(project)
    refused = project.invoke("rollback", first, "--yes")
    assert (refused.exit_code, versions(project)) == (1, before)
    assert f"lake.sales has since been written by run {second}" in refused.stderr
    assert project.invoke("rollback", second, input="n\n").exit_code == 1
    assert versions(project) == before

    assert project.invoke("rollback", first, "--yes", "--force", "--select", "client").exit_code == 0
    assert project.invoke("rollback", second, "--yes").exit_code == 0
    assert project.invoke("rollback", first, "--yes").exit_code == 0
    assert not any(tables(project).values())
    project.build()
    assert len(project.rows("lake.click")) == 4


def test_vacuumed_files_refuse_the_rollback_before_any_table_is_touched(project, runs):
    assert project.invoke("maintain", "--select", "price", "--retain-days", 0).exit_code == 0
    before = versions(project)
    done = project.invoke("rollback", runs[2], "--yes")
    assert (done.exit_code, versions(project)) == (1, before)
    assert "lake.price: the files of version 0 have been vacuumed" in done.stderr


def test_an_interrupted_rollback_can_be_repeated_and_compaction_is_no_obstacle(project, runs, monkeypatch):
    _, between, second = runs
    assert project.invoke("maintain").exit_code == 0
    apply = Restore.apply

    def stop_at_price(restore, *arguments):
        if restore.table.fqn == "lake.price":
            raise KeyboardInterrupt
        return apply(restore, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Restore, "apply", stop_at_price)
        assert project.invoke("rollback", second, "--yes").exit_code == 130
    assert tables(project) != between
    assert project.invoke("rollback", second, "--yes").exit_code == 0
    assert tables(project) == between


def test_a_change_of_schema_is_undone_and_an_unknown_run_refused(project):
    project.tables("csv", item={"strategy": "scd1", "business_key": ["k"]})
    project.write("data/item.csv", "k,n\n1,1\n")
    project.build()
    project.write("data/item.csv", "k,n,more\n1,1.5,x\n")
    run = project.run().execution_id
    assert "loaded none of the selected tables" in project.invoke("rollback", run + 1, "--yes").stderr
    assert project.invoke("rollback", run, "--yes").exit_code == 0
    assert (project.types("lake.item"), project.rows("lake.item")) == ({"k": "int64", "n": "int64"}, [{"k": 1, "n": 1}])


def test_a_table_that_is_yet_to_be_renamed_is_undone_with_its_quarantine_and_its_warning(project):
    table = {"strategy": "scd1", "business_key": ["id"], "source": {"system": "files", "object": "t"}}
    project.tables("csv", old=table)
    for rows in ("1,a\n,b\n", "1,c\n,d\n"):
        project.write("data/t.csv", f"id,v\n{rows}")
        run = project.run().execution_id
    project.tables("csv", new=table | {"renamed_from": "lake.old"})

    assert "LOSES the rows" in project.invoke("rollback", run, "--yes").output
    assert (project.rows("lake.old", "v"), project.rows("lake.old__quarantine", "v")) == ([("a",)], [("b",)])


def test_a_bad_deploy_is_undone_without_the_sources_history(project):
    versions = {"strategy": "scd2", "business_key": ["id"]}
    project.tables(c=versions, report={"logic": "report.sql", "depends_on": "auto", "strategy": "replace"})

    def deploy(segment, factor):
        project.write("data/c.parquet", [{"id": 1, "segment": segment}])
        project.write("report.sql", f"select count(*) * {factor} as n from c where _is_current")
        return project.run().execution_id

    deploy("small", 1)
    bad = deploy("large", 100)
    plan = project.invoke("rollback", bad, "--dry-run").stdout
    assert plan.count("LOSES") == 1 and "LOSES the versions" in plan and "--keep-sources" in plan
    assert "LOSES" not in project.invoke("rollback", bad, "--keep-sources", "--yes").stdout
    assert project.rows("lake.report", "n") == [(1,)]
    assert project.rows("lake.c", "segment") == [("large",), ("small",)]


@pytest.mark.parametrize(
    ("command", "meanwhile"),
    [
        ("rollback", ["maintain", "--retain-days", 0]),
        ("rollback", ["drop", "t", "--yes"]),
        ("erase", ["erase", "--key", "id=2", "--yes"]),
        ("drop", ["run", "--init", "--yes"]),
    ],
)
def test_a_commit_between_the_plan_and_the_yes(project, monkeypatch, command, meanwhile):
    project.tables(t={"strategy": "scd1", "business_key": ["id"]})
    for value in "ab":
        project.write("data/t.parquet", [{"id": 1, "v": value}, {"id": 2, "v": value}])
        last = project.run().execution_id
    left = {}

    def think_it_over(*_, **__):
        assert project.invoke(*meanwhile).exit_code == 0
        left.update(project.warehouse_bytes())

    monkeypatch.setattr("click.confirm", think_it_over)
    done = project.invoke(command, {"rollback": last, "erase": "--key=id=1", "drop": "t"}[command])
    assert done.exit_code == 1 and "The table has changed; run the command again" in done.stderr
    assert project.warehouse_bytes() == left
