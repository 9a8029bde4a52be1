"""Makes a table or a view of each model."""

import posixpath

from pipetree_assets.commands.converting.draft import DraftProject, DraftTable
from pipetree_assets.commands.converting.manifest import label
from pipetree_assets.commands.converting.queries import Queries, QueryFile
from pipetree_assets.commands.converting.report import Topic
from pipetree_assets.commands.converting.sql.inference import OTHERS
from pipetree_assets.commands.converting.sql.queries import AUDIT_FLAG
from pipetree_assets.commands.converting.sql.translation import Untranslatable
from pipetree_assets.graph.logic_files import LOAD_COLUMNS

_STRATEGIES = {"view": "view", "ephemeral": "view", "table": "replace"}


def convert_model(draft: DraftProject, queries: Queries, table: DraftTable) -> None:
    node, kind = table.node, table.node["config"]["materialized"]
    query = queries.file_for(node, queries.translate(node, node["compiled_code"]), node["raw_code"])
    table.keys["strategy"] = _STRATEGIES.get(kind, "replace")
    if kind not in _STRATEGIES:
        draft.report.add(Topic.DECIDE, label(node), f"It was materialized as `{kind}`, and is a plain table now.")
    add_logic(draft, table, query)


def require_sql(table: DraftTable) -> None:
    if table.node.get("language", "sql") != "sql":
        raise Untranslatable("it is a Python model, which has to be rewritten as PySpark logic")


def add_logic(draft: DraftProject, table: DraftTable, query: QueryFile) -> None:
    """The table has its strategy already."""
    node, place = table.node, draft.place_of(table.node)
    if node["resource_type"] == "snapshot":
        place = posixpath.join(posixpath.dirname(place), f"{table.name}.sql")
    table.keys["logic"] = table.path_to(draft.add_file(place, query.text))
    table.parents = [
        read for read in query.translation.relations.values() if isinstance(read, DraftTable) and read is not table
    ]
    table.columns = _columns(draft, table, query)
    table.words, table.variables = query.translation.names, query.variables
    if not table.is_view:
        table.keys["depends_on"] = "auto"
    if node["resource_type"] == "model":
        draft.report.counts["Models that keep their text" if query.is_own_text else "Models translated"] += 1


def _columns(draft: DraftProject, table: DraftTable, query: QueryFile) -> dict[str, str | None]:
    """Joins the columns that the query is seen to give with those that dbt's catalog lists."""
    node, columns = table.node, dict(query.translation.columns)
    stored = draft.manifest.stored_columns(node)
    if OTHERS in columns and stored and node["resource_type"] == "model":
        columns = {**stored, **({AUDIT_FLAG: "boolean"} if AUDIT_FLAG in columns else {})}
    # Snowflake's catalog has no scales, so it says less than the query does.
    is_better = draft.manifest.adapter != "snowflake"
    columns = {name: (is_better and stored.get(name)) or kind or stored.get(name) for name, kind in columns.items()}
    if any(name.startswith("_c") and name[2:].isdigit() for name in columns):
        draft.report.add(Topic.CHECK, label(node), "A column has no alias, and gets another name here.")
    if table.is_view:
        return columns
    named = {item.output_name.lower() for item in query.translation.tree.selects}
    for name in sorted(
        (named | stored.keys() | columns.keys() - {AUDIT_FLAG}) & {*LOAD_COLUMNS, AUDIT_FLAG, "_is_current"}
    ):
        draft.report.add(Topic.DECIDE, label(node), f"Rename its column `{name}`, which an audit column replaces here.")
    return {name: kind for name, kind in columns.items() if name != AUDIT_FLAG}
