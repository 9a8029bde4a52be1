"""Carries over what describes a table, and reports all else that has no place here."""

import re

from pipetree_assets.commands.converting.draft import DraftProject, DraftTable
from pipetree_assets.commands.converting.manifest import Node, label
from pipetree_assets.commands.converting.report import Topic
from pipetree_assets.commands.converting.sql.inference import OTHERS
from pipetree_assets.config.column_names import folded

_LONGEST_TAG = 40
_SECTIONS = {
    "exposures": "An exposure.",
    "metrics": "A metric.",
    "semantic_models": "A semantic model.",
    "saved_queries": "A saved query.",
    "groups": "A group. A table can have `owners`.",
    "selectors": "A selector. Select by tags.",
    "functions": "A user-defined function.",
}
_SETTINGS = (
    *("grants", "meta", "sql_header", "indexes", "partition_by", "cluster_by", "liquid_clustered_by", "sort", "dist"),
    *("tblproperties", "labels", "location", "location_root", "deprecation_date", "constraints"),
)
_DIVISION = "A quotient or an average may have another number of digits after the point than it had."


def describe(draft: DraftProject, table: DraftTable, node: Node) -> None:
    """A table that is a seed and a source is described by both."""
    config, report = node["config"], draft.report
    if description := node.get("description", "").strip():
        table.keys.setdefault("description", description)
    for written in node.get("tags", []):
        tag = re.sub(r"[^a-z0-9_-]+", "_", written.lower()).strip("_-")[:_LONGEST_TAG] or "tag"
        table.keys["tags"] = list(dict.fromkeys([*table.keys.get("tags", []), tag]))
        if tag != written:
            report.add(Topic.DIFFERS, written, f"This tag is `{tag}` here.")
    for name, column in node.get("columns", {}).items():
        name = name.strip('"`')
        if text := column.get("description", "").strip():
            if folded(name) in table.columns or OTHERS in table.columns:
                table.declare_column(name, description=text)
            else:
                report.add(Topic.LEFT, f"{label(node)}.{name}", "The description of a column that the table lacks.")
        for setting in filter(column.get, ("constraints", "meta", "tags")):
            report.add(Topic.LEFT, label(node), f"The `{setting}` of its columns.")
    if config.get("pre-hook") or config.get("post-hook"):
        report.add(Topic.DECIDE, label(node), "Its hooks are not run here.")
    if (config.get("contract") or {}).get("enforced"):
        report.add(Topic.LEFT, label(node), "Its contract. See `schema_policy`, and `type` under `columns`.")
    for setting in (setting for setting in _SETTINGS if config.get(setting) or node.get(setting)):
        report.add(Topic.LEFT, label(node), f"The setting `{setting}`.")


def report_the_rest(draft: DraftProject) -> None:
    manifest, report = draft.manifest, draft.report
    for section, sentence in _SECTIONS.items():
        for name, node in manifest.section(section).items():
            report.add(Topic.LEFT, node.get("name", name), sentence)
    for node in manifest.nodes("analysis"):
        report.add(Topic.LEFT, node["name"], "An analysis. `pipetree sql` runs a query.")
    for node in manifest.nodes("operation"):
        report.add(Topic.DECIDE, node["name"], "This hook is not run here.")
    listed = [*manifest.section("nodes").values(), *manifest.section("sources").values()]
    disabled = [node for nodes in manifest.section("disabled").values() for node in nodes]
    for node in [*disabled, *(node for node in listed if not node["config"].get("enabled", True))]:
        report.add(Topic.LEFT, node["name"], f"A disabled {node['resource_type'].replace('_', ' ')}.")
    if report.counts["Tests carried over"]:
        sentence = "A check runs before the commit, so a failed one keeps the rows out of its table."
        report.add(Topic.DIFFERS, "All tests", sentence)
    if report.counts["Models that keep their text"]:
        sentence = (
            "`config()` is gone, a few names differ, and sorts say where NULLs go. "
            "The SQL was compared with dbt's for the variables' present values only."
        )
        report.add(Topic.DIFFERS, "Models that keep their text", sentence)
    report.add(Topic.DIFFERS, "All tables", "A column's name has `_` for spaces and for `,;{}()=`.")
    if any(table.is_view for table in draft.tables):
        sentence = "A view is not stored, so other programs can't read it. Give one that they need `strategy: replace`."
        report.add(Topic.DIFFERS, "All views", sentence)
    if not manifest.catalog:
        sentence = (
            "It is missing, so the types of sources are not known, and a number or time that becomes text may be "
            "spelled otherwise without a word here. Run `dbt docs generate`, and convert again."
        )
        report.add(Topic.DECIDE, "target/catalog.json", sentence)
    if manifest.adapter == "duckdb":
        report.add(Topic.DIFFERS, "All models", "A division by zero fails the table. `try_divide` gives NULL.")
    if manifest.adapter in ("postgres", "snowflake", "bigquery"):
        report.add(Topic.DIFFERS, "All models", f"{_DIVISION} Times are in UTC, and text is sorted by its bytes.")
