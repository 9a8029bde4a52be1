"""Declares dbt's database as the system `dbt`, and each source as a table that is loaded from there."""

import os
import re
from pathlib import Path

from pipetree_assets.commands.converting.draft import DraftProject, DraftTable
from pipetree_assets.commands.converting.manifest import Node, label
from pipetree_assets.commands.converting.report import Topic
from pipetree_assets.commands.converting.sql.inference import OTHERS
from pipetree_assets.commands.converting.sql.types import written_type
from pipetree_assets.config.column_names import folded

_FILE = re.compile(r"(?:read_\w+\(\s*)?'([^']+\.(csv|json|parquet)\w*(?:\.gz)?)'\s*\)?")


def declare_database(draft: DraftProject, folder: Path) -> None:
    """dbt's profile may hold passwords, so it is never read. A DuckDB database has the name of its file."""
    manifest = draft.manifest
    names = sorted({table.node["database"] for table in draft.tables if table.node["database"]})
    wanted = {f"{name}{ending}" for name in names for ending in (".duckdb", ".db")}
    beside, below = (sorted(file for file in manifest.folder.glob(at) if file.name in wanted) for at in ("*", "*/*"))
    if manifest.adapter == "duckdb" and (beside or len(below) == 1):
        draft.systems["dbt"] = {"type": "sql", "url": f"duckdb:///{_relative((beside or below)[0], folder)}"}
    else:
        draft.systems["dbt"] = {"type": "sql", "url": {"secret": "dbt-url"}}
        url = "`duckdb:///FILE`" if manifest.adapter == "duckdb" else "its SQLAlchemy URL"
        sentence = f"Sources and `verify --against dbt` read dbt's database. Set `DBT_URL` to {url}."
        draft.report.add(Topic.DECIDE, "systems.dbt", sentence)


def convert_source(draft: DraftProject, table: DraftTable, folder: Path) -> None:
    node, limits = table.node, table.node.get("freshness") or {}
    is_watched = any((limits.get(key) or {}).get("count") for key in ("warn_after", "error_after"))
    is_missing = draft.manifest.catalog and node["unique_id"] not in draft.manifest.catalog
    if table not in draft.read_tables and (is_missing or not is_watched):
        draft.report.add(Topic.LEFT, label(node), "A source that nothing reads, and that a run would only copy.")
        return
    read_from_dbt(draft, table)
    if file := _FILE.fullmatch(node["relation_name"]):
        path = file[1] if "://" in file[1] else _relative(draft.manifest.folder / file[1], folder)
        system = draft.free_name(f"{table.name}_files", "systems")
        draft.systems[system] = {"type": file[2], "path": path}
        table.keys["source"] = {"system": system, "object": table.name}
    elif is_external(node):
        sentence = "dbt reads it from an `external_location`. Give it a system of files as its `source`."
        draft.report.add(Topic.DECIDE, label(node), sentence)
    else:
        sentence = "Each run copies it whole from dbt's database. For a large one, see `source.incremental`."
        draft.report.add(Topic.DIFFERS, label(node), sentence)
    draft.report.counts["Sources"] += 1


def is_external(node: Node) -> bool:
    """dbt-duckdb can put a path or a call in the place of a source's name."""
    return node["resource_type"] == "source" and bool(re.search(r"['(]", node["relation_name"]))


def read_from_dbt(draft: DraftProject, table: DraftTable) -> None:
    node, adapter = table.node, draft.manifest.adapter
    parts = [node["schema"], node.get("alias") or node["identifier"]]
    name = ".".join(f'"{part}"' if "." in part else part for part in (part.strip('"`') for part in parts))
    is_elsewhere = adapter not in ("duckdb", "postgres") and node["database"]
    table.keys = {
        "source": {"system": "dbt", "object": f"select * from {node['relation_name']}" if is_elsewhere else name}
    }
    table.keys["strategy"] = "replace"
    described = {
        folded(name): written_type(column["data_type"], adapter)
        for name, column in node["columns"].items()
        if column.get("data_type")
    }
    table.columns = draft.manifest.stored_columns(node) or {**described, OTHERS: None}


def add_freshness(draft: DraftProject, table: DraftTable, node: Node) -> None:
    written = node.get("freshness") or {}
    limits = {
        ours: f"{limit['count']}{limit['period'][0]}"
        for theirs, ours in (("warn_after", "warn_after"), ("error_after", "fail_after"))
        if (limit := written.get(theirs)) and limit.get("count") and limit.get("period")
    }
    if not limits:
        return
    field = node.get("loaded_at_field") or ""
    column = re.fullmatch(r"""(?i)(?:cast\()?["`]?(\w+)["`]?(?:::\w+| as \w+\))?""", field.strip())
    table.keys["freshness"] = limits | ({"column": column[1]} if column else {})
    if (field and not column) or node.get("loaded_at_query"):
        sentence = "Its freshness goes by its last change of rows, as `freshness.column` takes no expression."
        draft.report.add(Topic.DECIDE, label(node), sentence)
    if written.get("filter"):
        draft.report.add(Topic.LEFT, label(node), "The `filter` of its freshness. All rows count.")


def _relative(path: Path, folder: Path) -> str:
    return Path(os.path.relpath(path.resolve(), folder.resolve())).as_posix()
