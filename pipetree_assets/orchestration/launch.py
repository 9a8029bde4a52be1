"""`run_pipeline`: the selected assets as one Dagster run in this process."""

import json
import logging
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import dagster as dg

from pipetree_assets.errors import PipetreeError, UsageError
from pipetree_assets.graph.dependencies import load_graph
from pipetree_assets.orchestration import dagster_private as private
from pipetree_assets.orchestration.assets import build_assets
from pipetree_assets.orchestration.executor import DEFAULT_WORKERS, thread_executor
from pipetree_assets.orchestration.io_manager import (
    PipetreeIOManager,
    StorageOptions,
    as_settings,
    io_manager_for,
)
from pipetree_assets.orchestration.project import IO_MANAGER, RUN, RUN_TAGS, SELECTION, Caller, Project
from pipetree_assets.orchestration.run_state import run_resource
from pipetree_assets.orchestration.spark_session import open_platform
from pipetree_assets.pipeline.deferring import with_production
from pipetree_assets.pipeline.request import RunRequest, make_request
from pipetree_assets.report.difference import Difference
from pipetree_assets.report.digest import one_line
from pipetree_assets.results import SKIPPED, RunDigest, TableResult
from pipetree_assets.table import clock
from pipetree_assets.watching.rounds import Round

log = logging.getLogger("pipetree_assets")


def run_pipeline(
    path: str | Path,
    *,
    select: Sequence[str] | None = None,
    tags: Sequence[str] | None = None,
    exclude_tags: Sequence[str] | None = None,
    with_dependents: bool = False,
    with_ancestors: bool = False,
    init: bool = False,
    accept_deletes: Sequence[str] | None = None,
    max_workers: int = DEFAULT_WORKERS,
    dry_run: bool = False,
    run_options: Mapping[str, Any] | None = None,
    vars: Mapping[str, Any] | None = None,
    defer: str | Path | None = None,
    changed: bool = False,
    warehouse: str | Path | None = None,
    engine: str | None = None,
    spark_conf: Mapping[str, str] | None = None,
    catalog: str | None = None,
    memory_limit: str | None = None,
    storage_options: StorageOptions | None = None,
    secret_resolver: Callable[[str], str] | None = None,
    credential: Any = None,
) -> RunDigest:
    """Runs the selected tables. Raises only for an invalid file, selection or option; failures are in the digest."""
    request = make_request(
        load_graph(path, vars),
        selection={
            "select": select,
            "tags": tags,
            "exclude_tags": exclude_tags,
            "with_dependents": with_dependents,
            "with_ancestors": with_ancestors,
        },
        place={
            "warehouse": warehouse,
            "engine": engine,
            "spark_conf": spark_conf,
            "catalog": catalog,
            "memory_limit": memory_limit,
        },
        init=init,
        max_workers=max_workers,
        dry_run=dry_run,
        run_options=run_options or {},
        defer=defer,
        changed=changed,
        accept_deletes=accept_deletes or (),
    )
    if request.defer or changed:
        settings = replace(request.settings, storage_options=as_settings(storage_options))
        with closing(open_platform(settings, credential)) as platform:
            request = with_production(request, platform)
    return launch(request, storage_options=storage_options, secret_resolver=secret_resolver, credential=credential)


def launch(
    request: RunRequest,
    *,
    verbose: bool = False,
    on_result: Callable[[TableResult], None] = lambda result: None,
    differences: dict[str, Difference] | None = None,
    storage_options: StorageOptions | None = None,
    secret_resolver: Callable[[str], str] | None = None,
    credential: Any = None,
) -> RunDigest:
    graph = request.graph
    for warning in request.warnings:
        _warn(warning)
    if not request.steps:
        _warn("--changed: no selected table differs, so nothing was run")
        now, tables = clock.now(), graph.pipeline.runnable.items()
        skipped = {fqn: TableResult(now, fqn, table.layer, table.strategy.value, SKIPPED) for fqn, table in tables}
        return RunDigest(now, skipped, dry_run=request.dry_run)
    caller = Caller(request, verbose, on_result, _warn, differences)
    project = Project(graph, secret_resolver, credential, caller=caller)
    return CommandJob(project, caller, io_manager_for(request.settings, storage_options, credential)).run()


class CommandJob:
    """The job of a caller's request. `--watch` runs it again for as long as the same tables are due."""

    def __init__(self, project: Project, caller: Caller, io_manager: PipetreeIOManager) -> None:
        self.caller = caller
        definitions = dg.Definitions(
            assets=build_assets(project, caller.request.steps),
            jobs=[dg.define_asset_job("pipetree_command")],
            resources={IO_MANAGER: io_manager, RUN: run_resource(project), "io_manager": dg.mem_io_manager},
            executor=thread_executor,
        )
        self._job = definitions.resolve_job_def("pipetree_command")

    def run(self, as_round: Round | None = None) -> RunDigest:
        caller, request = self.caller, self.caller.request
        options = {name: value for name, value in vars(request.options).items() if value is not None}
        options |= {"init": request.init, "accept_deletes": sorted(request.accept_deletes)}
        options |= {"round": asdict(as_round)} if as_round else {}
        run_config = {
            "resources": {RUN: {"config": json.loads(json.dumps(options, default=str))}},
            "execution": {"config": {"max_workers": request.max_workers}},
            "loggers": {"console": {"config": {"log_level": "DEBUG" if caller.verbose else "CRITICAL"}}},
        }
        with _instance(request.dry_run) as instance:
            tags = {RUN_TAGS: ",".join(request.tags), SELECTION: request.selection_text}
            failures = private.execute(self._job, instance, run_config=run_config, tags=tags)
        digest, caller.digest = caller.digest, None
        if digest is None:
            raise PipetreeError(" ".join(["Dagster could not run the pipeline.", *failures]))
        return digest


def _warn(text: str) -> None:
    log.warning("%s", one_line(text))


def _instance(dry_run: bool) -> dg.DagsterInstance:
    if dry_run or not os.environ.get("DAGSTER_HOME"):
        return private.TemporaryInstance()
    try:
        return dg.DagsterInstance.get()
    except dg.DagsterError as error:
        raise UsageError(f"The Dagster instance at DAGSTER_HOME can't be opened: {error}") from None
