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
# The conversion acts on these settings, or reports them in words of their own. Any other that is set is reported.
_KNOWN_SETTINGS = frozenset(
    """enabled materialized database schema alias target_database target_schema tags pre-hook post-hook contract
    column_types delimiter quote_columns freshness loaded_at_field loaded_at_query
    unique_key incremental_strategy event_time batch_size begin lookback
    merge_update_columns merge_exclude_columns incremental_predicates predicates
    strategy updated_at check_cols hard_deletes invalidate_hard_deletes dbt_valid_to_current snapshot_meta_column_names
    severity warn_if error_if fail_calc where limit""".split()  # noqa: SIM905
)
_BESIDE_CONFIG = ("meta", "deprecation_date", "constraints", "time_spine", "loader", "external")
# dbt writes these into the manifest where nothing is set.
_UNSET = {
    "on_schema_change": "ignore",
    "on_configuration_change": "apply",
    "access": "protected",
    "docs": {"show": True, "node_color": None},
}
_DIVISION = "A quotient or an average may have another number of digits after the point than it had."


def describe(draft: DraftProject, table: DraftTable, node: Node) -> None:
    """A table that is a seed and a source is described by both."""
    config, report = node["config"], draft.report
    if description := (node.get("description") or "").strip():
        table.keys.setdefault("description", description)
    for written in node.get("tags", []):
        tag = re.sub(r"[^a-z0-9_-]+", "_", written.lower()).strip("_-")[:_LONGEST_TAG] or "tag"
        table.keys["tags"] = list(dict.fromkeys([*table.keys.get("tags", []), tag]))
        if tag != written:
            report.add(Topic.DIFFERS, written, f"This tag is `{tag}` here.")
    for name, column in node.get("columns", {}).items():
        name = name.strip('"`')
        if text := (column.get("description") or "").strip():
            if folded(name) in table.columns or OTHERS in table.columns:
                table.declare_column(name, description=text)
            else:
                report.add(Topic.LEFT, f"{label(node)}.{name}", "The description of a column that the table lacks.")
        for setting in filter(column.get, ("constraints", "meta", "tags", "granularity")):
            report.add(Topic.LEFT, label(node), f"The `{setting}` of its columns.")
    if config.get("pre-hook") or config.get("post-hook"):
        report.add(Topic.DECIDE, label(node), "Its hooks are not run here.")
    if (config.get("contract") or {}).get("enforced"):
        report.add(Topic.LEFT, label(node), "Its contract. See `schema_policy`, and `type` under `columns`.")
    if config.get("materialized") == "incremental" and config.get("on_schema_change") == "ignore":
        report.add(Topic.DIFFERS, label(node), "A column that its query gains is added. See `schema_policy`.")
    if node.get("version"):
        sentence = "Each version is a table of its own. A `ref()` names the one that dbt chose, not the latest."
        report.add(Topic.DIFFERS, node["name"], sentence)
    if node.get("source_description"):
        report.add(Topic.LEFT, node["source_name"], "The description of a source as a whole.")


def _report_settings(draft: DraftProject, node: Node) -> None:
    beside = {key: node[key] for key in _BESIDE_CONFIG if node.get(key)}
    if node["resource_type"] in ("test", "unit_test"):
        # A check has no place for these, though a table has.
        beside |= {key: node[key] for key in ("tags", "description") if node.get(key)}
    settings = {key: value for key, value in node["config"].items() if key not in _KNOWN_SETTINGS} | beside
    for key, value in settings.items():
        if value not in (None, "", [], {}, _UNSET.get(key)):
            draft.report.add(Topic.LEFT, label(node), f"The setting `{key}`.")


def report_the_rest(draft: DraftProject) -> None:
    manifest, report = draft.manifest, draft.report
    for section, sentence in _SECTIONS.items():
        for name, node in manifest.section(section).items():
            report.add(Topic.LEFT, node.get("name", name), sentence)
    for node in [
        *manifest.nodes("seed", "model", "snapshot", "source", "test"),
        *manifest.section("unit_tests").values(),
    ]:
        _report_settings(draft, node)
    for node in manifest.nodes("analysis"):
        report.add(Topic.LEFT, node["name"], "An analysis. `pipetree sql` runs a query.")
    for node in manifest.nodes("operation"):
        report.add(Topic.DECIDE, node["name"], "This hook is not run here.")
    listed = [*manifest.section("nodes").values(), *manifest.section("sources").values()]
    disabled = [node for nodes in manifest.section("disabled").values() for node in nodes]
    for node in [*disabled, *(node for node in listed if not node["config"].get("enabled", True))]:
        report.add(Topic.LEFT, node["name"], f"A disabled {node['resource_type'].replace('_', ' ')}.")
    if report.counts["Tests carried over"]:
        sentence = (
            "A check runs before the commit, so a failed one keeps the rows out of its table. "
            "Where `dbt test` fails today, mend the data or give the check `on_fail: warn`."
        )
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
