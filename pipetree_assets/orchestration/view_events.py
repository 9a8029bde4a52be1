"""Tells Dagster each view's columns. For a view without a step, a run of the tables around it does that at its end."""

from collections.abc import Callable, Collection
from typing import Any

import dagster as dg

from pipetree_assets.graph.sql import quote
from pipetree_assets.orchestration.metadata import column_metadata
from pipetree_assets.orchestration.project import Project
from pipetree_assets.orchestration.specs import Specs
from pipetree_assets.pipeline.run import Run
from pipetree_assets.report.failures import describe
from pipetree_assets.table.state.model import fingerprint

_DEFINITION = "definition"


def describe_views(
    project: Project, run: Run, instance: dg.DagsterInstance, built: Collection[str], warn: Callable[[str], None]
) -> None:
    """Describes the views that read a table in `built`, or that such a table reads."""
    graph, key_of = run.graph, Specs(project).key_of
    read = {view for fqn in built if fqn in graph.logic for view in graph.logic[fqn].views}
    for fqn in (fqn for fqn in graph.pipeline.views if fqn not in graph.pipeline.runnable):
        if fqn in read or any(parent in built for parent in graph.reads[fqn]):
            try:
                metadata, is_new = view_metadata(run, instance, fqn, key_of)
                if is_new:
                    # A data version would make Dagster take the tables that have just read the view for out of date.
                    event = dg.AssetMaterialization(key_of(fqn), "A view, which stores no rows.", metadata)
                    instance.report_runless_asset_event(event)
            except Exception as error:
                warn(f"{fqn}: the view can't be read: {describe(error, run.redact).message}")


def view_metadata(
    run: Run, instance: dg.DagsterInstance, fqn: str, key_of: Callable[[str], dg.AssetKey]
) -> tuple[dict[str, Any], bool]:
    """Also says whether it is new. Only the engine knows the types, so it is asked only when they may have changed."""
    graph, view = run.graph, run.graph.pipeline.views[fqn]
    parents = {parent: run.open(parent) for parent in graph.reads[fqn]}
    if not all(stored.exists for stored in parents.values()):
        return {}, False
    schemas = {parent: stored.schema for parent, stored in parents.items()}
    definition = fingerprint(graph.logic[fqn].texts, schemas, view.columns)
    shown = [record.asset_materialization for record in instance.fetch_materializations(key_of(fqn), 1).records]
    for event in shown:
        if event and event.metadata.get(_DEFINITION) == dg.MetadataValue.text(definition):
            return dict(event.metadata), False
    from pipetree_assets.commands.query import query

    sql = f"select * from {quote(view.table_schema)}.{quote(view.name)}"
    with query(graph, run.platform, sql, lambda note: None, limit=0) as empty:
        metadata = column_metadata(graph, view, empty.schema.jsonValue(), schemas, key_of)
    return metadata | {_DEFINITION: definition}, True
