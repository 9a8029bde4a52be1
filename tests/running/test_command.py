"""The command line, as a user meets it."""

import json
import re
import subprocess
import sys

import pytest

from pipetree_assets.results import TableResult

RUN_LOG = "_meta.pipeline_run_log"


def logic(file, *tags):
    return {"logic": file, "depends_on": "auto", "strategy": "replace", "tags": list(tags)}


@pytest.fixture
def shop(project):
    project.tables(
        "csv",
        client={"strategy": "scd1", "business_key": ["id"], "tags": ["daily", "crm"]},
        stock={"strategy": "append"},
        dim=logic("dim.sql", "daily"),
        fact=logic("fact.py", "daily"),
    )
    project.write("data/client.csv", "id,name\n1,Zoë\n1,Zoë\n2,Lee\n")
    project.write("data/stock.csv", "n\n1\n")
    project.write("dim.sql", "select id, name from lake.client")
    project.write("fact.py", "print('noise')\nresult = spark.table('dim')")
    return project


def test_the_digest_is_all_that_goes_to_standard_output(shop):
    shop.write("dim.sql", "select id, regoin from lake.client")
    done = shop.command("run", "--tag", "daily")
    lines = re.sub(r"\d+ms", "0ms", done.stdout).splitlines()
    assert done.returncode == 1
    assert re.fullmatch(r"Run \d{15}: FAILED \(exit code 1\)", lines[0])
    assert lines[1] == f"  {'succeeded':18} {'lake.client':30} attempts=1 0ms  notes: 1 duplicate row(s) dropped"
    assert re.fullmatch(r"  failed +lake.dim +attempts=1 0ms  \w+: .*regoin.*", lines[2])
    assert lines[3:] == [
        f"  {'upstream_failed':18} {'lake.fact':30} attempts=0 0ms",
        f"  {'skipped':18} {'lake.stock':30} attempts=0 0ms",
    ]
    assert [line for line in done.stderr.splitlines() if not line.startswith("[")] == [
        "WARNING lake.client: 1 duplicate row(s) dropped"
    ]


def test_json_and_the_run_log_hold_the_same_rows(shop):
    done = shop.invoke("run", "--json", "--tag", "crm, daily")
    printed = json.loads(done.stdout)
    assert "noise" in done.stderr
    assert printed["exit_code"] == 0
    assert printed["tables"] == sorted(shop.arrow(RUN_LOG).to_pylist(), key=lambda row: row["table_fqn"])
    client = TableResult(**printed["tables"][0])
    assert (client.rows_written, client.duplicates_dropped, client.run_tags) == (2, 1, ["crm", "daily"])
    assert (client.version_before, client.version_after) == (None, 0)
    assert printed["execution_id"] <= client.started_at <= client.ended_at
    assert shop.rows("lake.client", "_execution_id", "_source_system")[0] == (printed["execution_id"], "files")


def test_an_input_that_is_not_refreshed_is_a_note_unless_it_was_never_built(shop):
    never = shop.run(select=["dim"]).results["lake.dim"]
    assert never.error_message.startswith("The input lake.client has never been built.")
    shop.build(select=["client"])
    done = shop.invoke("run", "--select", "dim")
    assert done.exit_code == 0
    assert done.stderr.splitlines()[0] == "WARNING lake.dim: input not refreshed: lake.client"
    assert done.stderr.count("not refreshed") == done.stdout.count("notes: input not refreshed: lake.client") == 1


BAD_INPUT = {
    "file": ("pipeline.yaml", "lake:\n  tables:\n    a: {strategy: scd3}\n", [], "pipeline.yaml:3"),
    "tag": (None, None, ["--tag", "dialy"], "crm, daily"),
    "table": (None, None, ["--select", "clint"], "client"),
    "sql": ("dim.sql", "\nselect from where", [], "dim.sql:2"),
    "python": ("fact.py", "rows = spark.table('dim')\n1 / 0", ["--select", "fact"], "by zero (fact.py, line 2)"),
    "no result": ("fact.py", "rows = spark.table('dim')", ["--select", "fact"], "`result`, which is not set"),
    "exit": ("fact.py", "result = None\nraise SystemExit(0)", ["--select", "fact"], "fact.py called exit(0)"),
    "source": ("data/client.csv", "id,name\n1,a\n2,b,c\n", ["--select", "client"], "client.csv, line 3"),
    "key": ("data/client.csv", "ids,name\n1,a\n", ["--select", "client"], "no column `id`. Did you mean `ids`?"),
}


@pytest.mark.parametrize("case", BAD_INPUT)
def test_bad_input_names_its_cause_and_changes_no_table(shop, case):
    path, content, options, message = BAD_INPUT[case]
    shop.build()
    if path:
        shop.write(path, content)
    done = shop.invoke("run", *options)
    assert done.exit_code == 1
    assert message in done.output
    assert "Traceback" not in done.output
    assert {shop.version(f"lake.{name}") for name in ("client", "stock", "dim", "fact")} == {0}


@pytest.mark.parametrize(
    "options",
    [
        ["--max-workers", "0"],
        ["--memory-limit", "lots"],
        ["--run-options", "[]"],
        ["--spark-conf", "a=b"],
        ["--engine", "spark", "--catalog", "main"],
        ["--warehouse", " "],
        ["--warehouse", "ftp://host/path"],
        ["--warehouse", "odd[1]"],
        ["--warehouse", "a%20b"],
        ["--live-html", "/dev/null/page.html"],
        ["--live-html", "."],
    ],
)
def test_wrong_usage_is_exit_code_2(shop, options):
    done = shop.invoke("run", *options)
    assert (done.exit_code, "Error:" in done.stderr, shop.warehouse.exists()) == (2, True, False)


def test_the_environment_says_where_the_warehouse_is(shop, monkeypatch):
    shop.warehouse = shop.folder / "größer als 100% #1"
    monkeypatch.setenv("PIPETREE_WAREHOUSE", str(shop.warehouse))
    shop.build()
    shop.write("data/client.csv", "id,name\n2,Kim\n")
    shop.build()
    assert "Kim" in shop.invoke("sql", "select name from fact").stdout
    assert sorted(path.name for path in shop.warehouse.iterdir()) == ["_meta", "lake"]


def test_the_live_page_ends_with_the_results(shop):
    page = shop.folder / "live.html"
    assert shop.invoke("run", "--live-html", page).exit_code == 0
    assert "1 duplicate row(s) dropped" in page.read_text()
    assert "data-heartbeat" not in page.read_text()


def test_validate_lists_tags(shop):
    assert shop.invoke("validate").stdout == f"{shop.config}: OK\n"
    assert shop.invoke("validate", "--list-tags").stdout == "crm    1\ndaily  3\n"


@pytest.mark.parametrize("command", [["validate"], ["graph"], ["graph", "--format", "html"], ["run", "--help"]])
def test_commands_that_run_nothing_import_neither_dagster_nor_spark(shop, command):
    line = shop.command_line(*command)
    done = subprocess.run([sys.executable, "-X", "importtime", *line[1:]], capture_output=True, text=True)
    imported = {entry.rpartition("|")[2].strip() for entry in done.stderr.splitlines()}
    assert done.returncode == 0
    assert "click" in imported
    assert not imported & {"dagster", "pyspark", "pysail", "pandas"}
    # Only the catalog reads the warehouse.
    assert ("pyarrow" in imported) == ("html" in command)


def test_sql_prints_three_formats_and_only_reads(shop):
    shop.build()
    query = "select name, cast(id / 8 as decimal(30, 20)) as d, array(id) as a, null as n from LAKE.Client order by id"
    assert shop.invoke("sql", query, "--format", "csv").stdout.splitlines()[:2] == [
        "name,d,a,n",
        "Zoë,0.12500000000000000000,[1],",
    ]
    assert json.loads(shop.invoke("sql", query, "--format", "json").stdout)[1] == {
        "name": "Lee",
        "d": 0.25,
        "a": [2],
        "n": None,
    }
    assert shop.invoke("sql", f"select count(*) as runs from {RUN_LOG}").stdout == "runs\n----\n4\n"
    assert shop.invoke("sql", "select id from client where false", "--format", "csv").stdout == "id\n"
    for bad in ("delete from lake.client", "select nope from client", "select * from nowhere"):
        done = shop.invoke("sql", bad)
        assert (done.exit_code, done.stderr[:6], done.stdout) == (1, "Error:", "")
    assert shop.version("lake.client") == 0


def test_no_option_takes_a_flag_and_the_page_replaces_no_other_file(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    project.write("data/a.parquet", [{"n": 1}])
    project.tables(a={"strategy": "replace"})
    declared = project.config.read_text()
    for arguments, cause in [
        (["run", "--live-html", "--dry-run"], "--live-html needs a value, and --dry-run follows it"),
        (["maintain", "--warehouse", "--select", "a"], "--warehouse needs a value"),
        (["run", "--live-html", "pipeline.yaml"], "would replace pipeline.yaml"),
    ]:
        refused = project.invoke(*arguments)
        assert refused.exit_code == 2 and cause in refused.stderr
    assert project.config.read_text() == declared and not project.warehouse.exists()
    for _ in range(2):
        assert project.invoke("run", "--diff", "--dry-run", "--live-html", "run.html").exit_code == 0
