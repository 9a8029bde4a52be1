"""`pipetree_assets.query`. It is here because a Spark session is started through Dagster's resource."""

import logging
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from pipetree_assets.commands.query import Reading, query_as_arrow
from pipetree_assets.graph.dependencies import load_graph
from pipetree_assets.logic.settings import settle
from pipetree_assets.orchestration.spark_session import open_platform
from pipetree_assets.report.digest import one_line
from pipetree_assets.table.published.past import AsOf

if TYPE_CHECKING:
    from pipetree_assets.orchestration.io_manager import StorageOptions

log = logging.getLogger("pipetree_assets")


def query(
    sql: str,
    path: str | Path = "pipeline.yaml",
    as_of: AsOf | None = None,
    *,
    latest: bool = False,
    embedded_only: bool = False,
    vars: Mapping[str, Any] | None = None,
    warehouse: str | Path | None = None,
    engine: str | None = None,
    spark_conf: Mapping[str, str] | None = None,
    memory_limit: str | None = None,
    storage_options: "StorageOptions | None" = None,
    credential: Any = None,
) -> pa.Table:
    """Runs read-only Spark SQL over the published tables and views, as `pipetree sql` does.

    `as_of` is a time, a run's id or a pin's name. `latest` reads each table's latest commit. The result's audit times
    are timestamps. A table that is held back is logged as a warning.
    """
    graph = load_graph(path, vars)
    settings = settle(graph.pipeline.base_dir, warehouse, engine, spark_conf, None, memory_limit)
    if storage_options is not None:
        from pipetree_assets.orchestration.io_manager import as_settings

        settings = replace(settings, storage_options=as_settings(storage_options))
    with closing(open_platform(settings, credential)) as platform:

        def note(text: str) -> None:
            log.warning("%s", one_line(platform.redact(text)))

        engine_key = "embedded" if embedded_only else None
        return query_as_arrow(graph, platform, sql, note, engine_key, Reading(as_of, latest))
