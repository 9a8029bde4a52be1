"""What a materialization says about its table."""

from collections.abc import Callable, Mapping
from typing import Any

import dagster as dg

from pipetree_assets.config.model import Table
from pipetree_assets.config.type_names import sql_name
from pipetree_assets.graph.dependencies import Graph
from pipetree_assets.pipeline.plan import Plan
from pipetree_assets.results import TableResult
from pipetree_assets.table.transaction import Transaction

URI = "dagster/uri"


def materialization_metadata(
    plan: Plan, written: Transaction, result: TableResult, key_of: Callable[[str], dg.AssetKey]
) -> dict[str, Any]:
    metadata: dict[str, Any] = {
        URI: plan.attempt.stored.location.url,
        "rows_inserted": result.rows_inserted,
        "rows_updated": result.rows_updated,
        "rows_deleted": result.rows_deleted,
        "up_to_date": result.up_to_date,
        # As text: a browser would round a number of this length.
        "execution_id": str(result._execution_id),
    }
    if result.refresh:
        metadata["refresh"] = f"{result.refresh}: {result.refresh_reason}"
    if result.notes:
        metadata["notes"] = "; ".join(result.notes)
    if result.version_after is None:
        return metadata
    if written.row_count is not None:
        metadata["dagster/row_count"] = written.row_count
    attempt = plan.attempt
    parents = {fqn: parent.schema for fqn, parent in attempt.parents.pinned.items()}
    columns = column_metadata(attempt.run.graph, attempt.table, plan.schema, parents, key_of)
    return metadata | {"delta_version": result.version_after} | columns


def day_metadata(plan: Plan, written: Transaction) -> dict[str, dict[str, Any]]:
    """Returns the counts of each day of a partitioned table. A day that changes is replaced whole."""
    stored = plan.attempt.stored
    rows_before, rows_after = written.rows_by_day()
    metadata = {}
    for day, built in plan.state.days.items():
        is_same = day in stored.state.days and stored.state.days[day].data_version == built.data_version
        before, after = rows_before.get(day, 0), rows_after.get(day, 0)
        metadata[day] = {
            "dagster/partition_row_count": after,
            "rows_inserted": 0 if is_same else after,
            "rows_updated": 0,
            "rows_deleted": 0 if is_same else before,
            "up_to_date": is_same,
        }
    return metadata


def column_metadata(
    graph: Graph,
    table: Table,
    schema: Mapping[str, Any],
    parent_schemas: Mapping[str, Mapping[str, Any]],
    key_of: Callable[[str], dg.AssetKey],
) -> dict[str, Any]:
    """Only Dagster+ draws column lineage, so each column's description names its inputs too."""
    from pipetree_assets.graph.lineage import column_lineage

    names = {fqn: [field["name"] for field in parent["fields"]] for fqn, parent in parent_schemas.items()}
    traced = column_lineage(graph, table.fqn, names.get)
    origins = {name.lower(): inputs for name, inputs in traced.items()}
    columns, lineage = [], {}
    for field in schema["fields"]:
        sentences = [table.declared(field["name"]).description]
        if inputs := origins.get(field["name"].lower()):
            sentences.append("From " + ", ".join(f"`{fqn}.{column}`" for fqn, column in inputs))
            lineage[field["name"]] = [dg.TableColumnDep(key_of(fqn), column) for fqn, column in inputs]
        description = "\n\n".join(filter(None, sentences)) or None
        columns.append(dg.TableColumn(field["name"], sql_name(field["type"]), description))
    metadata = {"dagster/column_schema": dg.TableSchema(columns)}
    return metadata | ({"dagster/column_lineage": dg.TableColumnLineage(lineage)} if lineage else {})
