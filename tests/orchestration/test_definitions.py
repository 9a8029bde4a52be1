"""What the code location declares."""

import os
import subprocess
import sys

import dagster as dg
import pytest

from pipetree_assets import ConfigError, PipetreeIOManager
from pipetree_assets.graph.dependencies import load_graph
from pipetree_assets.graph.selection import select_tables
from tests.support.code_location import REPOSITORY, copy_retail, definitions, run_job


@pytest.fixture
def retail(project):
    copy_retail(project)
    return project


def specs_of(project, **options):
    return {spec.key.to_user_string(): spec for spec in definitions(project, **options).resolve_all_asset_specs()}


def names(keys):
    return sorted(".".join(key.path) for key in keys if key.path[0] != "sources")


def test_a_table_is_an_asset_below_its_source(retail):
    retail.pipeline(retail.config.read_text().replace("tags: [daily]", "tags: [daily]\n      owners: ['team:shop']", 1))
    specs = specs_of(retail)
    product, fact = specs["bronze/product"], specs["gold/fact_order"]
    assert (product.group_name, product.kinds, product.owners) == ("bronze", {"csv", "deltalake"}, ["team:shop"])
    assert product.description.startswith("The catalogue.")
    assert product.tags["daily"] == ""
    assert [dep.asset_key.path for dep in product.deps] == [["sources", "shop", "product"]]
    assert names(dep.asset_key for dep in fact.deps) == ["bronze.orders", "bronze.product", "silver.client"]
    assert (fact.kinds, specs["gold/revenue_by_city"].kinds) == ({"sql", "deltalake"}, {"python", "deltalake"})
    links = fact.metadata["dagster/code_references"].code_references
    assert [link.file_path for link in links] == [str(retail.folder / "logic/fact_order.sql"), str(retail.config)]
    graph = definitions(retail).resolve_asset_graph()
    assert {key.path[0] for key in graph.external_asset_keys} == {"sources"}
    assert {graph.get(key).io_manager_key for key in graph.materializable_asset_keys} == {"pipetree_io_manager"}
    assert isinstance(definitions(retail).resources["pipetree_io_manager"], PipetreeIOManager)


def test_a_code_version_moves_only_with_its_own_table(retail):
    before = specs_of(retail)
    retail.write("logic/client.sql", "select * from bronze.client_changes")
    retail.pipeline("# A comment.\n" + retail.config.read_text().replace("quantity > 0", "quantity > 1"))
    moved = [key for key, spec in specs_of(retail).items() if spec.code_version != before[key].code_version]
    assert sorted(moved) == ["bronze/orders", "silver/client"]


@pytest.mark.parametrize(
    ("query", "options"),
    [
        ("tag:daily", {"tags": ["daily"]}),
        ("+tag:reporting", {"tags": ["reporting"], "with_ancestors": True}),
        ("tag:daily and not tag:crm", {"tags": ["daily"], "exclude_tags": ["crm"]}),
    ],
)
@pytest.mark.filterwarnings("ignore:Parameter `include_sources`.* is currently in beta")
def test_dagsters_selections_match_ours(retail, query, options):
    selected = dg.AssetSelection.from_string(query).resolve(definitions(retail).resolve_asset_graph())
    assert names(selected) == select_tables(load_graph(retail.config), **options)


def test_a_job_for_each_tag_and_none_takes_the_users_assets(retail):
    own = dg.Definitions(assets=[dg.asset(name="own", tags={"crm": ""})(lambda: 1)])
    merged = dg.Definitions.merge(definitions(retail), own)
    jobs = {job.name: job for job in merged.resolve_all_job_defs() if not job.name.startswith("__")}
    assert sorted(jobs) == ["all_tables", "maintain", "tag_crm", "tag_daily", "tag_reporting"]
    assert names(jobs["tag_crm"].asset_layer.selected_asset_keys) == ["bronze.client_changes", "silver.client"]
    assert len(jobs["all_tables"].asset_layer.selected_asset_keys) == 7


def test_the_schedules_and_sensors_of_tags_are_stopped_at_first(project):
    project.write("a.sql", "select 1 as id")
    tags = ["hourly", "daily", "weekly", "monthly", "month-end", "crm"]
    project.pipeline(
        {
            "defaults": {"timezone": "Europe/Oslo", "schedules": {"month-end": "0 6 L * *", "hourly": "@hourly"}},
            "lake": {"tables": {"a": {"logic": "a.sql", "strategy": "replace", "tags": tags}}},
        }
    )
    repository = definitions(project).get_repository_def()
    assert {s.name: (s.job_name, s.cron_schedule) for s in repository.schedule_defs} == {
        "hourly_schedule": ("tag_hourly", "@hourly"),
        "daily_schedule": ("tag_daily", "0 2 * * *"),
        "weekly_schedule": ("tag_weekly", "0 2 * * 1"),
        "monthly_schedule": ("tag_monthly", "0 2 1 * *"),
        "month_end_schedule": ("tag_month_end", "0 6 L * *"),
    }
    assert {schedule.execution_timezone for schedule in repository.schedule_defs} == {"Europe/Oslo"}
    sensors = {sensor.name: sensor for sensor in repository.sensor_defs}
    assert sensors.pop("pipetree_failures").default_status.value == "RUNNING"
    assert {name: sensor.job_name for name, sensor in sensors.items()} == {
        s.name.replace("_schedule", "_sensor"): s.job_name for s in repository.schedule_defs
    }
    assert {each.default_status.value for each in [*repository.schedule_defs, *sensors.values()]} == {"STOPPED"}


def test_every_name_that_our_file_allows_works_in_dagster(project):
    project.write("one.sql", "select 1 as id")
    project.write("data/a b.csv", "id\n1\n")
    project.write("data/a_b.csv", "id\n1\n")
    table = {"logic": "one.sql", "strategy": "replace"}
    checks = [{"name": name, "min_rows": 1} for name in ("result", "1", "class", "x" * 60)]
    project.pipeline(
        {
            "defaults": {"schedules": {"a-b": "0 1 * * *", "a_b": "0 2 * * *", "1": "0 3 * * *"}},
            "systems": {"my files": {"type": "csv", "path": "data/{object}.csv"}},
            "raw-1": {"tables": {"a-b": table | {"tags": ["a-b", "1"]}, "a_b": table | {"tags": ["a_b"]}}},
            "raw_1": {"tables": {"class": table | {"checks": checks, "owners": ["team:Data & BI"]}}},
            "sources": {
                "tables": {
                    name: {"source": {"system": "my files", "object": read}, "strategy": "replace"}
                    for name, read in {"my_files": "a b", "2": "a_b"}.items()
                }
            },
        }
    )
    repository = definitions(project).get_repository_def()
    repository.load_all_definitions()
    selections = {
        schedule.cron_schedule: names(repository.get_job(schedule.job_name).asset_layer.selected_asset_keys)
        for schedule in repository.schedule_defs
    }
    assert selections == {"0 1 * * *": ["raw-1.a-b"], "0 2 * * *": ["raw-1.a_b"], "0 3 * * *": ["raw-1.a-b"]}
    assert repository.get_schedule_def("a_b_schedule").job_name == "tag_a_b"
    assert len(run_job(project).get_asset_materialization_events()) == 5


def test_the_hook_renames_assets_and_their_children_follow(retail):
    def adjust(spec):
        return spec.replace_attributes(key=spec.key.with_prefix("shop"), group_name="shop")

    specs = specs_of(retail, adjust_spec=adjust)
    assert {(key.split("/")[0], spec.group_name) for key, spec in specs.items()} == {("shop", "shop")}
    assert [dep.asset_key.path for dep in specs["shop/silver/client"].deps] == [["shop", "bronze", "client_changes"]]
    result = definitions(retail, adjust_spec=adjust).resolve_job_def("tag_crm").execute_in_process()
    client = result.get_asset_materialization_events()[-1].materialization
    origin = client.metadata["dagster/column_lineage"].value.deps_by_column["city"]
    assert origin == [dg.TableColumnDep(dg.AssetKey(["shop", "bronze", "client_changes"]), "city")]


def test_dagster_shows_our_message_for_an_invalid_file(project):
    project.tables(a={"strategy": "scd3"})
    with pytest.raises(ConfigError) as raised:
        definitions(project)
    done = subprocess.run(
        [sys.executable, "-m", "dagster", "job", "list", "-f", REPOSITORY / "definitions.py"],
        cwd=project.folder,
        env=os.environ | {"PIPETREE_CONFIG": str(project.config)},
        capture_output=True,
        text=True,
    )
    assert done.returncode != 0
    assert str(raised.value) in done.stderr


_LOAD = """
import sys
touched = []
sys.addaudithook(
    lambda event, arguments: (event == "socket.connect" or "/lakehouse" in str(arguments[:1])) and touched.append(event)
    if event.startswith(("open", "os.", "socket.connect")) else None
)
from pipetree_assets import build_definitions
from pipetree_assets.logic.platform import Platform

Platform.__init__ = lambda *arguments: touched.append("platform")
repository = build_definitions("pipeline.yaml", warehouse="lakehouse/tables").get_repository_def()
repository.load_all_definitions()
engines = [name for name in ("pysail", "pyspark", "pipetree_assets.engine.embedded") if name in sys.modules]
print(len(repository.asset_graph.materializable_asset_keys), len(repository.get_all_jobs()), touched, engines)
"""


def test_a_thousand_tables_load_without_engine_or_storage(project):
    project.write("join.sql", "select * from t0 join t1 using (id)")
    tables = {
        f"t{number}": {"strategy": "replace", "tags": [f"g{number % 20}"]}
        | ({"logic": "join.sql", "depends_on": "auto"} if number > 900 else {"source": {"system": "s", "object": "o"}})
        for number in range(1000)
    }
    systems = {"s": {"type": "csv", "path": str(project.folder / "lakehouse/{object}.csv")}}
    project.pipeline({"systems": systems, "lake": {"tables": tables}})
    done = subprocess.run([sys.executable, "-c", _LOAD], cwd=project.folder, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("1000 23 [] []\n", "")


def test_the_component(project, monkeypatch):
    project.write("shop_defs/__init__.py", "")
    project.write("shop_defs/defs/__init__.py", "")
    project.write(
        "shop_defs/defs/lake/defs.yaml",
        "type: pipetree_assets.PipetreeComponent\n"
        "attributes:\n  path: ../../../pipeline.yaml\n  warehouse: '{{ env.LAKE }}'\n",
    )
    project.write("data/a.parquet", [{"id": 1}])
    project.tables(a={"strategy": "replace", "tags": ["daily"]})
    monkeypatch.syspath_prepend(project.folder)
    monkeypatch.setenv("LAKE", "../../../warehouse")
    project.write("pyproject.toml", "[tool.dg]\ndirectory_type = 'project'\nproject.root_module = 'shop_defs'\n")
    loaded = dg.load_from_defs_folder(path_within_project=project.folder)
    job = loaded.resolve_job_def("tag_daily")
    assert job.executor_def.name == "pipetree_threads"
    assert loaded.resolve_schedule_def("daily_schedule").job_name == "tag_daily"
    assert job.execute_in_process().success
    assert project.rows("lake.a") == [{"id": 1}]
