"""What the import contracts in pyproject.toml can't say, and what a run may import: imports are most of a short one."""

import ast
import re
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

import pipetree_assets

# What no run on a disk has a use for, without a terminal and without DAGSTER_HOME.
UNUSED = {
    "alembic",
    "azure",
    "dagster_deltalake",
    "dagster_pyspark",
    "obstore",
    "pyarrow.dataset",
    "rich",
    "sqlalchemy",
}
FOR_ROWS = {"grpc", "pandas", "pipetree_assets.merge", "pyarrow.compute", "pysail", "pyspark"}


def test_no_module_imports_one_that_imports_it():
    """Imports inside functions and under TYPE_CHECKING count too."""
    graph = grimp.build_graph("pipetree_assets", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(graph.modules) > 200


def test_only_the_kernel_and_the_config_know_a_former_name():
    package = Path(__file__).parents[1] / "pipetree_assets"
    telling = {"renamed_from", "new_names", "former_names", "stored_ids", "stored_state", "stored_names", "renames"}
    found = {
        (file.relative_to(package).as_posix(), node.attr)
        for file in package.rglob("*.py")
        # The engine is below the kernel, and `renames` is a field of Spark's plans there.
        if file.relative_to(package).parts[0] not in ("table", "config", "engine")
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.Attribute) and node.attr in telling
        # A source is told the names that it has sent before.
        if not ast.unparse(node).endswith("request.stored_names")
    }
    # These two tell the user what is being renamed.
    assert found == {("pipeline/survey.py", "renames"), ("commands/migrating/plan.py", "renames")}


def test_no_two_classes_share_a_name():
    files = (Path(__file__).parents[1] / "pipetree_assets").rglob("*.py")
    names = Counter(name for file in files for name in re.findall(r"(?m)^class (\w+)", file.read_text()))
    assert len(names) > 200 and [name for name, count in names.items() if count > 1] == []


def imported_by_run(project):
    done = project.command("run", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert done.returncode == 0, done.stdout
    return done.stdout, {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_a_run_imports_only_what_it_uses(project):
    project.write("data/plain.csv", [{"id": 1, "at": "01.03.2026"}])
    project.write("data/2026-03-01/daily.parquet", [{"id": 1}])
    project.write("data/landing/first.json", [{"id": 1}])
    project.pipeline("""
systems:
  csv: {type: csv, path: data/plain.csv, date_format: dd.MM.yyyy}
  days: {type: parquet, path: "data/{date}/daily.parquet"}
  landing: {type: storage_stream, format: json, path: "data/landing/*.json"}
lake:
  tables:
    plain: {source: {system: csv, object: plain}, strategy: scd2, business_key: [id]}
    daily: {source: {system: days, object: daily}, strategy: replace, partition_by: day}
    landed: {source: {system: landing, object: landed}, strategy: append}
""")
    _, imported = imported_by_run(project)
    assert imported >= FOR_ROWS
    assert not imported & (UNUSED | {"sqlglot"})

    project.write("child.sql", "select id from lake.plain")
    with project.config.open("a") as file:
        file.write("    child: {logic: child.sql, depends_on: auto, strategy: replace}\n")
    project.build()
    digest, imported = imported_by_run(project)
    assert digest.count("up to date") == 4
    assert not imported & (UNUSED | FOR_ROWS | {"pipetree_assets.commands.alteration", "pipetree_assets.report.page"})


def test_logic_can_import_the_package_of_which_the_command_took_one_module(project):
    project.write(
        "same.py",
        "import typing\n"
        "from dagster_deltalake import S3Config\n"
        "from pipetree_assets import PipetreeIOManager\n"
        "accepted = typing.get_args(PipetreeIOManager.model_fields['storage_options'].annotation)\n"
        "result = spark.range(int(S3Config in accepted))\n",
    )
    project.tables(same={"logic": "same.py", "depends_on": [], "strategy": "replace"})
    assert project.command("run").returncode == 0
    assert project.rows("lake.same", "id") == [(0,)]


def test_only_the_kernel_reaches_through_a_snapshot_to_its_log():
    """The import contracts can't see an attribute. Dagster's contexts have a `log` too, and its events are logged."""
    package = Path(pipetree_assets.__file__).parent
    outside = (file for file in package.rglob("*.py") if package / "table" not in file.parents)
    uses = re.compile(r"(?<!context)(?<!databases)\.log\b(?!\()")
    assert [str(file) for file in outside if uses.search(file.read_text())] == []
