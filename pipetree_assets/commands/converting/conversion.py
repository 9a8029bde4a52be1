"""The steps of a conversion, in order."""

from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

from pipetree_assets.commands.converting.checks import Checks
from pipetree_assets.commands.converting.descriptions import describe, report_the_rest
from pipetree_assets.commands.converting.draft import DraftProject, DraftTable
from pipetree_assets.commands.converting.history import convert_snapshot
from pipetree_assets.commands.converting.incremental import convert_incremental
from pipetree_assets.commands.converting.manifest import label, read_manifest
from pipetree_assets.commands.converting.models import convert_model, require_sql
from pipetree_assets.commands.converting.queries import Queries
from pipetree_assets.commands.converting.report import REPORT_FILE, Topic
from pipetree_assets.commands.converting.seeds import convert_seed
from pipetree_assets.commands.converting.sources import add_freshness, convert_source, declare_database, read_from_dbt
from pipetree_assets.commands.converting.sql.translation import Untranslatable
from pipetree_assets.commands.converting.unit_tests import convert_unit_tests
from pipetree_assets.commands.converting.variables import carry_variables
from pipetree_assets.commands.converting.yaml_text import as_yaml
from pipetree_assets.errors import PipetreeError

_KEY_ORDER = (
    *("description", "source", "logic", "depends_on", "all_rows", "strategy", "business_key", "merge"),
    *("schema_policy", "tags", "freshness", "columns", "checks"),
)


def convert(project: Path, folder: Path) -> DraftProject:
    """Gives the files of a project that is to lie in `folder`, and the report."""
    draft = DraftProject(read_manifest(project))
    declare_database(draft, folder)
    carry_variables(draft)
    queries = Queries(draft)
    for table in _in_order(draft):
        _convert_table(draft, queries, table, folder)
    for node in draft.manifest.nodes("seed", "model", "snapshot", "source"):
        # A snapshot that is left to dbt is declared only under the name that its readers get.
        tables = draft.table_of[node["unique_id"]], draft.read_as[node["unique_id"]]
        if described := next((table for table in tables if table.is_declared), None):
            describe(draft, described, node)
            add_freshness(draft, described, node)
    Checks(draft, queries).convert()
    convert_unit_tests(draft)
    queries.own_texts.write_macros()
    report_the_rest(draft)
    _write_pipeline(draft)
    draft.files[REPORT_FILE] = draft.report.markdown(draft.manifest.name)
    return draft


def _in_order(draft: DraftProject) -> list[DraftTable]:
    """A query is translated after those that it reads, whose columns it needs."""
    parents = {
        table: [draft.table_of[parent.node["unique_id"]] for parent in draft.parents_of(table.node)]
        for table in draft.table_of.values()
    }
    try:
        return list(TopologicalSorter(parents).static_order())
    except CycleError as error:
        raise PipetreeError(f"These models read each other: {', '.join(t.name for t in error.args[1])}.") from None


def _convert_table(draft: DraftProject, queries: Queries, table: DraftTable, folder: Path) -> None:
    node = table.node
    try:
        require_sql(table)
        match node["resource_type"], node["config"].get("materialized"):
            case "seed", _:
                convert_seed(draft, table)
            case "source", _:
                convert_source(draft, table, folder)
            case "snapshot", _:
                convert_snapshot(draft, queries, table)
            case _, "incremental":
                convert_incremental(draft, queries, table)
            case _:
                convert_model(draft, queries, table)
    except Untranslatable as fault:
        _leave_to_dbt(draft, table, str(fault))
    if "logic" in table.keys and not table.is_view and (snapshots := _snapshots_behind(table)):
        table.keys["all_rows"] = snapshots


def _leave_to_dbt(draft: DraftProject, table: DraftTable, cause: str) -> None:
    """The table is copied from dbt's database until someone writes its logic, so that its readers can be built."""
    node, reader = table.node, draft.read_as[table.node["unique_id"]]
    table.keys, sentence = {}, f"`{node['original_file_path']}` is not converted, as {cause}."
    if node.get("relation_name"):
        read_from_dbt(draft, reader)
        sentence += f" Until `{reader.fqn}` has `logic`, it is a copy of the table that dbt builds."
    draft.report.add(Topic.DECIDE, label(node), sentence)
    draft.report.counts["Models and snapshots left to dbt"] += 1


def _snapshots_behind(table: DraftTable) -> list[str]:
    """In dbt a model sees all versions of a snapshot, and picks among them itself."""
    found, pending, seen = [], list(table.parents), set(table.parents)
    while pending:
        if (parent := pending.pop()).is_view:
            pending += (new := set(parent.parents) - seen)
            seen |= new
        elif parent.keys["strategy"] == "scd2":
            found.append(parent.short_name)
    return sorted(found)


def _write_pipeline(draft: DraftProject) -> None:
    """Each YAML file of the dbt project becomes one that declares the same tables. A schema is a layer."""
    files: dict[str, dict[str, Any]] = defaultdict(dict)
    for table in (table for table in draft.tables if table.is_declared):
        keys = {key: table.keys[key] for key in _KEY_ORDER if key in table.keys}
        files[table.file].setdefault(table.schema, {"tables": {}})["tables"][table.name] = keys
    if not files:
        raise PipetreeError(f"{draft.manifest.folder} has no enabled model, seed or source.")
    for file, layers in files.items():
        draft.files[file] = as_yaml(layers)
    sections = {
        "defaults": {"templates": True, "column_names": "safe"},
        "include": sorted({f"{file.split('/')[0]}/**/*.yaml" for file in files}),
        "vars": draft.variables,
        "systems": draft.systems,
    }
    draft.files["pipeline.yaml"] = "\n".join(as_yaml({key: value}) for key, value in sections.items() if value)
