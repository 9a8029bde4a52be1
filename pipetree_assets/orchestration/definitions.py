"""The code location."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import dagster as dg

from pipetree_assets.graph.dependencies import load_graph
from pipetree_assets.logic.settings import settle
from pipetree_assets.orchestration.assets import build_assets
from pipetree_assets.orchestration.automation import build_schedules, build_sensors
from pipetree_assets.orchestration.executor import thread_executor
from pipetree_assets.orchestration.io_manager import StorageOptions, io_manager_for
from pipetree_assets.orchestration.jobs import build_jobs
from pipetree_assets.orchestration.project import IO_MANAGER, RUN, Project
from pipetree_assets.orchestration.run_state import run_resource


def build_definitions(
    path: str | Path,
    *,
    vars: Mapping[str, Any] | None = None,
    warehouse: str | Path | None = None,
    engine: str | None = None,
    spark_conf: Mapping[str, str] | None = None,
    catalog: str | None = None,
    memory_limit: str | None = None,
    storage_options: StorageOptions | None = None,
    secret_resolver: Callable[[str], str] | None = None,
    credential: Any = None,
    adjust_spec: Callable[[dg.AssetSpec], dg.AssetSpec] | None = None,
    executor: dg.ExecutorDefinition | None = thread_executor,
) -> dg.Definitions:
    """Turns the pipeline file into Dagster definitions. Loading them starts no engine and opens no table."""
    project = Project(load_graph(path, vars), secret_resolver, credential, adjust_spec)
    settings = settle(project.graph.pipeline.base_dir, warehouse, engine, spark_conf, catalog, memory_limit)
    pipeline = project.graph.pipeline
    assets = build_assets(project, pipeline.runnable, [fqn for fqn in pipeline.views if fqn not in pipeline.runnable])
    keys = {fqn: asset.key for fqn, asset in zip(pipeline.runnable, assets, strict=False)}
    return dg.Definitions(
        assets=assets,
        jobs=build_jobs(project, keys),
        schedules=build_schedules(project),
        sensors=build_sensors(project, keys),
        resources={IO_MANAGER: io_manager_for(settings, storage_options, credential), RUN: run_resource(project)},
        executor=executor,
    )
