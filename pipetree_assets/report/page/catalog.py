"""What the page's catalog says about each table, as the JSON that entry.js shows. It has no value of any row."""

import json
import os
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from statistics import fmean
from typing import Any

from pipetree_assets.config.checks import Check
from pipetree_assets.config.model import AUDIT_COLUMNS, Strategy, Table
from pipetree_assets.graph.dependencies import Graph
from pipetree_assets.report.digest import printable
from pipetree_assets.report.page.columns import CatalogColumn, CatalogColumns, catalog_columns
from pipetree_assets.report.page.secrets import Censor

_ON_FAIL = {"fail": "fails the table", "warn": "warns", "drop": "drops the row"}


@dataclass(frozen=True)
class StoredFacts:
    """These are what the warehouse tells of one table."""

    # Each column's type, by name. A table that is not built has none.
    columns: Mapping[str, str] = field(default_factory=dict)
    size: str = ""
    changed_at: datetime | None = None
    # `fresh`, `warn` or `fail` with the reason, for a table that has `freshness`.
    freshness: tuple[str, str] | None = None
    # Why the latest commit is not published, if it is not.
    held_back: str | None = None


def catalog_json(graph: Graph, stored: Mapping[str, StoredFacts]) -> str:
    """The result can stand inside a `script` element."""
    censor = Censor(graph.pipeline)
    columns = catalog_columns(graph, {fqn: facts.columns for fqn, facts in stored.items() if facts.columns})
    entries = [
        _entry(graph, table, columns[table.fqn], stored.get(table.fqn, StoredFacts()), censor)
        for table in _in_order(graph)
    ]
    return json.dumps(_compact(entries), separators=(",", ":")).replace("<", "\\u003c")


def _in_order(graph: Graph) -> list[Table]:
    """Schemas come as the data flows through them, such as bronze, silver, gold; their tables by name."""
    depths = defaultdict(list)
    for fqn, table in graph.pipeline.declared.items():
        depths[table.table_schema].append(graph.depth[fqn])
    typical = {schema: fmean(found) for schema, found in depths.items()}
    return sorted(graph.pipeline.declared.values(), key=lambda table: (typical[table.table_schema], table.fqn))


def _entry(graph: Graph, table: Table, columns: CatalogColumns, stored: StoredFacts, censor: Censor) -> dict[str, Any]:
    logic = graph.logic.get(table.fqn)
    sql, sql_note = censor.sql(logic) if logic and logic.language == "sql" else ("", "")
    return {
        "id": table.fqn,
        "kind": table.strategy,
        "description": censor(table.description or ""),
        "owners": table.owners,
        "facts": [[label, censor(text)] for label, text in _facts(graph, table, stored).items() if text],
        "freshness": stored.freshness and stored.freshness[0],
        "columns": [_column(table, column, censor) for column in columns.columns],
        "isIncomplete": not columns.is_complete,
        "checks": [
            {
                "name": name,
                "rule": censor(_rule(check)),
                "onFail": _ON_FAIL[check.on_fail],
                "sql": check.sql and censor.sql(graph.check_logic[table.fqn][name])[0],
            }
            # A check may be in both lists.
            for name, check in {check.name: check for check in [*table.checks, *table.table_checks]}.items()
        ],
        "sql": sql,
        "sqlNote": sql_note,
    }


def _facts(graph: Graph, table: Table, stored: StoredFacts) -> dict[str, str | None]:
    system, rule = graph.pipeline.system_of(table), table.freshness
    limits = {"warns": rule.warn_after, "fails": rule.fail_after} if rule else {}
    freshness = ", ".join(f"{effect} after {limit}" for effect, limit in limits.items() if limit)
    return {
        "Holds": _what_it_holds(table),
        "Owners": ", ".join(table.owners),
        "Size": stored.size,
        "Last change": f"{stored.changed_at:%Y-%m-%d %H:%M} UTC" if stored.changed_at else None,
        "Held back": stored.held_back and f"Queries get an earlier version, because {stored.held_back}.",
        "Freshness": stored.freshness[1] if stored.freshness else freshness,
        "Source": f"{table.source.object} of {system.name} ({system.type})" if table.source and system else None,
        "Logic": os.path.relpath(table.logic, graph.pipeline.base_dir) if table.logic else None,
        "Published to": ", ".join(table.publish_to),
    }


def _what_it_holds(table: Table) -> str:
    """Says in a reader's words what the strategy means for a query."""
    key = ", ".join(table.business_key)
    deleted = " Deleted keys stay, with _is_deleted." * table.flags_deletes
    match table.strategy:
        case Strategy.SCD2:
            return f"Every version of each {key}; _is_current marks the latest.{deleted}"
        case Strategy.SCD1:
            return f"The latest row of each {key}.{deleted}"
        case Strategy.APPEND:
            return "The rows of every load."
        case Strategy.VIEW:
            return "Nothing: a view is computed whenever it is read."
    return f"The latest load of each {table.partition_by}." if table.partition_by else "The rows of the latest load."


def _column(table: Table, column: CatalogColumn, censor: Censor) -> dict[str, Any]:
    roles = [(name, "key") for name in table.business_key]
    roles += [(table.surrogate_key or "", "surrogate key"), (table.partition_by or "", "partition")]
    marks = [role for name, role in roles if name.lower() == column.name.lower()]
    return {
        "name": column.name,
        "type": column.type,
        "description": column.description and censor(column.description),
        "marks": marks + ["pii"] * column.is_pii,
        "isAudit": column.name in AUDIT_COLUMNS,
        "origins": column.origins,
    }


def _rule(check: Check) -> str:
    if check.references:
        table, columns = check.references.table, check.references.columns
        return " and ".join(f"{own} is in {table}.{other}" for own, other in columns.items())
    if check.unique:
        return f"unique by {', '.join(check.unique)}"
    if check.min_rows is not None:
        return f"at least {check.min_rows:,} row(s)"
    return check.expect or "this query finds no row"


def _compact(value: Any) -> Any:
    """Leaves out empty fields, which would be most of a large catalog, and characters that could disguise a text."""
    match value:
        case dict():
            return {name: _compact(item) for name, item in value.items() if item}
        case list() | tuple():
            return list(map(_compact, value))
    return printable(value) if isinstance(value, str) else value
