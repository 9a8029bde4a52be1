"""All that we use of Dagster that is not public, behind names of our own. Dagster's version is pinned for its sake.

After an upgrade of Dagster, this is the one file to check. A test keeps private names out of the others.
"""

import importlib.machinery
import importlib.util
import signal
import sys
import threading
import time
import uuid
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from functools import cache
from types import SimpleNamespace
from typing import Any, TypeVar

import dagster as dg
from dagster._config.pythonic_config import resource as pythonic_resource
from dagster._core.definitions.asset_checks.asset_check_evaluation import AssetCheckEvaluationTargetMaterializationData
from dagster._core.definitions.job_base import InMemoryJob
from dagster._core.definitions.source_asset import SYSTEM_METADATA_KEY_SOURCE_ASSET_OBSERVATION
from dagster._core.errors import raise_execution_interrupts
from dagster._core.events import EngineEventData
from dagster._core.execution.api import ExecuteRunWithPlanIterable, execute_run_iterator
from dagster._core.execution.compute_logs import create_compute_log_file_key
from dagster._core.execution.context_creation_job import PlanExecutionContextManager
from dagster._core.execution.plan.execute_plan import _trigger_hook, dagster_event_sequence_for_step
from dagster._core.execution.plan.instance_concurrency_context import InstanceConcurrencyContext
from dagster._core.execution.plan.objects import ErrorSource, step_failure_event_from_exc_info
from dagster._core.execution.retries import RetryMode
from dagster._core.instance.types import InstanceType
from dagster._core.storage.asset_check_execution_record import COMPLETED_ASSET_CHECK_EXECUTION_RECORD_STATUSES
from dagster._core.storage.root import TemporaryLocalArtifactStorage
from dagster._time import get_current_datetime
from dagster._utils.schedules import get_latest_completed_cron_tick
from dagster._utils.warnings import disable_dagster_warnings

_Value = TypeVar("_Value")

RETRIES_ENABLED = RetryMode.ENABLED
now = get_current_datetime
latest_cron_tick = get_latest_completed_cron_tick
# Code references and data versions are in beta, which our users can do nothing about.
without_beta_warnings = disable_dagster_warnings


def import_storage_configs_alone() -> None:
    """Imports `dagster_deltalake.config` without its package, which imports pandas for an IO manager that we don't use.

    The package takes the same module if it is imported later, but not as its attribute `config`. So this is for the
    command's own process, and not for our users'.
    """
    name = "dagster_deltalake.config"
    package = None if name in sys.modules else importlib.util.find_spec("dagster_deltalake")
    spec = package and importlib.machinery.PathFinder.find_spec(name, package.submodule_search_locations)
    if spec and spec.loader:
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])


def infer_config_schema_once(resource: type[_Value]) -> type[_Value]:
    """A class decorator. Dagster copies a resource three times in each run, and infers its schema for each copy."""
    infer = vars(pythonic_resource)["infer_schema_from_config_class"]
    inferred = cache(lambda omitted: infer(resource, fields_to_omit=set(omitted)))

    def schema_of(kind: type, fields_to_omit: set[str]) -> Any:
        return inferred(frozenset(fields_to_omit)) if kind is resource else infer(kind, fields_to_omit=fields_to_omit)

    vars(pythonic_resource)["infer_schema_from_config_class"] = schema_of
    return resource


# Runs and their events.


def is_temporary(instance: dg.DagsterInstance) -> bool:
    return instance.is_ephemeral


def events_of(instance: dg.DagsterInstance, run_id: str, *types: str) -> list[dg.EventLogEntry]:
    return list(instance.all_logs(run_id, of_type={dg.DagsterEventType[name] for name in types}))


def message_of(event: dg.DagsterEvent) -> str:
    return event.message or ""


def error_of(event: dg.DagsterEvent) -> Any:
    """Returns a failure's error, if it has one: `cls_name`, `message`, and the `cause` of the same kind."""
    return getattr(event.event_specific_data, "error", None)


def log_engine_event(instance: dg.DagsterInstance, run: dg.DagsterRun, message: str, metadata: dict[str, str]) -> None:
    instance.report_engine_event(message, run, EngineEventData(metadata=metadata))


def engine_event_value(event: dg.DagsterEvent, name: str) -> str | None:
    found = event.engine_event_data.metadata.get(name) if event.is_engine_event else None
    return None if found is None else str(found.value)


def add_run_tags(instance: dg.DagsterInstance, run: dg.DagsterRun, tags: Mapping[str, str]) -> None:
    instance.add_run_tags(run.run_id, tags)


def planned_steps(instance: dg.DagsterInstance, run: dg.DagsterRun) -> list[str]:
    plan = None if run.step_keys_to_execute else _plan_of(instance, run)
    return list(plan.step_keys_to_execute if plan else run.step_keys_to_execute or [])


def parents_of_steps(instance: dg.DagsterInstance, run: dg.DagsterRun) -> Mapping[str, Iterable[str]]:
    return plan.step_deps if (plan := _plan_of(instance, run)) else {}


def _plan_of(instance: dg.DagsterInstance, run: dg.DagsterRun) -> Any:
    return run.execution_plan_snapshot_id and instance.get_execution_plan_snapshot(run.execution_plan_snapshot_id)


def reexecuted_run(instance: dg.DagsterInstance, run: dg.DagsterRun) -> dg.DagsterRun | None:
    return instance.get_run_by_id(run.parent_run_id) if run.parent_run_id else None


def assets_of_backfill(instance: dg.DagsterInstance, backfill_id: str) -> set[dg.AssetKey]:
    backfill = instance.get_backfill(backfill_id)
    return set(backfill.asset_selection or ()) if backfill else set()


def resources_of_location(context: dg.RunFailureSensorContext) -> Mapping[str, dg.ResourceDefinition]:
    if context.repository_def is None:
        raise dg.DagsterInvariantViolationError("This sensor works only within its code location.")
    return context.repository_def.get_top_level_resources()


# What the instance knows of assets.


def output(value: _Value, version: dg.DataVersion, *, is_materialization: bool) -> dg.Output[_Value]:
    """Without `is_materialization`, the steps below run all the same, but the asset's status stays as it is."""
    metadata = {} if is_materialization else {SYSTEM_METADATA_KEY_SOURCE_ASSET_OBSERVATION: True}
    with without_beta_warnings():
        return dg.Output(value, data_version=version, metadata=metadata)


def output_name(check: dg.AssetCheckSpec) -> str:
    return check.get_python_identifier()


def check_results(instance: dg.DagsterInstance, key: dg.AssetCheckKey) -> Iterator[Any]:
    """Yields the newest result first. Each has `passed`, `severity`, `description` and `metadata`."""
    history, cursor = instance.event_log_storage.get_asset_check_execution_history, None
    while records := history(key, 5, cursor, COMPLETED_ASSET_CHECK_EXECUTION_RECORD_STATUSES):
        yield from (record.evaluation for record in records)
        cursor = records[-1].id


def shown_check_result(instance: dg.DagsterInstance, key: dg.AssetCheckKey) -> Any:
    """Returns the result that Dagster shows, if any. While a run is to judge the check, the last one counts."""
    record = instance.event_log_storage.get_latest_asset_check_execution_by_key([key]).get(key)
    if record is None:
        return None
    if record.status not in COMPLETED_ASSET_CHECK_EXECUTION_RECORD_STATUSES:
        run = instance.get_run_by_id(record.run_id)
        return next(check_results(instance, key), None) if run and not run.is_finished else None
    result: Any = record.evaluation
    newest = newest_materialization(instance, key.asset_key)
    is_current = not newest or newest.run_id == record.run_id or newest == result.target_materialization_data
    return result if is_current else None


def newest_materialization(instance: dg.DagsterInstance, key: dg.AssetKey) -> Any:
    """Returns it in the form in which a check's result names a materialization."""
    for record in instance.fetch_materializations(key, 1).records:
        return AssetCheckEvaluationTargetMaterializationData(
            storage_id=record.storage_id, run_id=record.run_id, timestamp=record.timestamp
        )
    return None


def open_checks(instance: dg.DagsterInstance, run: dg.DagsterRun) -> list[tuple[str | None, dg.AssetCheckKey]]:
    """Returns the step and key of each check that the run was to judge, and that has no result in it."""

    def checks_in(event_type: str) -> dict[dg.AssetCheckKey, str | None]:
        entries: list[Any] = events_of(instance, run.run_id, event_type)
        return {entry.dagster_event.event_specific_data.asset_check_key: entry.step_key for entry in entries}

    judged = checks_in("ASSET_CHECK_EVALUATION")
    return [(step, key) for key, step in checks_in("ASSET_CHECK_EVALUATION_PLANNED").items() if key not in judged]


def log_check(instance: dg.DagsterInstance, run: dg.DagsterRun, result: dg.AssetCheckEvaluation) -> None:
    """Logs the result as part of the run, but outside any step."""
    event = dg.DagsterEvent("ASSET_CHECK_EVALUATION", run.job_name, event_specific_data=result)
    instance.report_dagster_event(event, run.run_id)


def materialized_days(instance: dg.DagsterInstance, key: dg.AssetKey) -> set[str]:
    return instance.get_materialized_partitions(key)


def wipe_days(instance: dg.DagsterInstance, key: dg.AssetKey, days: Iterable[str]) -> bool:
    """Returns False if this instance can wipe only whole assets, as all can but Dagster+."""
    try:
        instance.wipe_asset_partitions(key, sorted(days))
    except NotImplementedError:
        return False
    return True


def daemon_cursor(instance: dg.DagsterInstance, key: str) -> str | None:
    """Returns None on Dagster+, whose storage gives a `NotImplementedError` in place of the values."""
    with suppress(NotImplementedError):
        values: object = instance.daemon_cursor_storage.get_cursor_values({key})
        return values.get(key) if isinstance(values, Mapping) else None
    return None


# Executing a run.


def execute(job: dg.JobDefinition, instance: dg.DagsterInstance, **run_settings: Any) -> list[str]:
    """Runs the job in this process under its own executor, which `execute_in_process` would replace.

    Gives what Dagster said about the run's failure.
    """
    if not instance.get_settings("python_logs").get("dagster_handler_config"):
        # Even with none to set up, Dagster would close the process's log handlers, which can deadlock other runs.
        vars(instance)["get_yaml_python_handlers"] = list
    run = instance.create_run_for_job(job, **run_settings)
    with _process_restored():
        events = execute_run_iterator(InMemoryJob(job), run, instance)
        failures = [event for event in events if event.is_job_failure or event.is_resource_init_failure]
    return [str(part) for event in failures for part in (event.message, error_of(event)) if part]


def raising_interrupts() -> AbstractContextManager[None]:
    """Outside a step, Dagster only notes a Ctrl-C. Within this, it raises `DagsterExecutionInterruptedError`."""
    return raise_execution_interrupts()


@contextmanager
def _process_restored() -> Iterator[None]:
    """Dagster leaves SIGTERM handled as SIGINT, and steps that run side by side leave its warnings filters behind."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            stack.enter_context(warnings.catch_warnings())
            if (handler := signal.getsignal(signal.SIGTERM)) is not None:
                stack.callback(signal.signal, signal.SIGTERM, handler)
        yield


class Step:
    """Stands for one attempt at one step of a plan."""

    def __init__(self, context: Any) -> None:
        self.context = context
        self.key: str = context.step.key
        self.raises_errors: bool = context.raise_on_error

    def execute(self) -> Iterator[dg.DagsterEvent]:
        return dagster_event_sequence_for_step(self.context)

    def fail_as_interrupted(self) -> dg.DagsterEvent:
        try:
            raise dg.DagsterExecutionInterruptedError("The run was interrupted.")
        except dg.DagsterExecutionInterruptedError:
            return step_failure_event_from_exc_info(self.context, sys.exc_info(), error_source=ErrorSource.INTERRUPT)


class RunningPlan:
    """The steps of a run under way: which may start, and what follows when one has ended."""

    def __init__(self, context: Any, plan: Any, stack: ExitStack) -> None:
        self._context, self._plan, self._stack = context, plan, stack
        pools = stack.enter_context(InstanceConcurrencyContext(context.instance, context.dagster_run))
        self._active = stack.enter_context(plan.start(retry_mode=RETRIES_ENABLED, instance_concurrency_context=pools))

    @property
    def is_complete(self) -> bool:
        # A property until Dagster 1.13.29, and a method from 1.13.33.
        answer = self._active.is_complete
        return answer() if callable(answer) else answer

    def resource(self, name: str) -> Any:
        return self._context.scoped_resources_builder.resource_instance_dict.get(name)

    def capture_output(self) -> dg.DagsterEvent:
        """Fills the run's stdout and stderr tabs."""
        manager = self._context.instance.compute_log_manager
        key = manager.build_log_key_for_run(self._context.run_id, create_compute_log_file_key())
        capture = self._stack.enter_context(manager.capture_logs(key))
        return dg.DagsterEvent.capture_logs(self._context, self._plan.step_keys_to_execute, key, capture)

    def take_interrupt(self, *, is_asked_for: bool = False) -> bool:
        """Returns True once for each Ctrl-C or termination."""
        if is_interrupted := is_asked_for or self._active.check_for_interrupts():
            self._active.mark_interrupted()
        return is_interrupted

    def take_ready_steps(self, limit: int) -> list[Step]:
        ready = self._active.get_steps_to_execute(limit=limit)
        return [Step(self._context.for_step(step, self._active.get_known_state())) for step in ready]

    def events_of_waiting_steps(self) -> Iterator[dg.DagsterEvent]:
        return self._active.concurrency_event_iterator(self._context)

    def conclude(self, step: Step, events: list[dg.DagsterEvent]) -> Iterator[dg.DagsterEvent]:
        """Returns the step's events, then those of the steps that it skips and of its hooks."""
        for event in events:
            yield event
            self._active.handle_event(event)
        self._active.verify_complete(self._context, step.key)
        consequences = list(self._active.plan_events_iterator(self._context))
        yield from consequences
        yield from _trigger_hook(step.context, events + consequences)


def execute_plan(
    context: Any, execution_plan: Any, run_steps: Callable[[RunningPlan], Iterator[dg.DagsterEvent]]
) -> Iterator[dg.DagsterEvent]:
    """This is the body of `Executor.execute`. It sets the resources up once, around `run_steps`."""

    def with_resources(job_context: Any, execution_plan: Any) -> Iterator[dg.DagsterEvent]:
        with ExitStack() as stack:
            yield from run_steps(RunningPlan(job_context, execution_plan, stack))

    names = ("job", "retry_mode", "run_config", "dagster_run", "instance", "raise_on_error", "output_capture")
    resources = PlanExecutionContextManager(execution_plan=execution_plan, **{n: getattr(context, n) for n in names})
    events = ExecuteRunWithPlanIterable(execution_plan, with_resources, resources)
    # All are logged already. What we pass on goes by Dagster's telemetry, which loads SQLAlchemy even when off.
    return (event for event in events if event.is_failure or not isinstance(context.instance, TemporaryInstance))


class TemporaryInstance(dg.DagsterInstance):
    """An instance for one run that nobody will look at again. It knows that run and its failures, and no asset.

    Dagster's own ephemeral instance is a SQLite database in memory. Importing and filling it costs a second at the
    start and tens of milliseconds for each table.
    """

    def __init__(self) -> None:
        self._instance_type = InstanceType.EPHEMERAL
        self._settings = {"telemetry": {"enabled": False}}
        self._ref = self._secrets_loader = self._defs_state_storage = None
        self._local_artifact_storage = TemporaryLocalArtifactStorage()
        self._initialize_run_monitoring()
        self._failures: list[dg.EventLogEntry] = []
        self._started = time.time()

    @property
    def event_log_storage(self) -> Any:
        return SimpleNamespace(
            supports_global_concurrency_limits=False,
            asset_records_have_last_observation=True,
            get_pool_config=lambda: None,
        )

    def create_run_for_job(self, job_def: dg.JobDefinition, *_: Any, **run: Any) -> dg.DagsterRun:
        self._run = dg.DagsterRun(job_def.name, str(uuid.uuid4()), **run)
        return self._run

    def get_run_by_id(self, run_id: str) -> dg.DagsterRun:
        return self._run

    def get_run_record_by_id(self, run_id: str) -> dg.RunRecord:
        created = datetime.fromtimestamp(self._started, UTC)
        return dg.RunRecord(0, self._run, created, created, start_time=self._started)

    def add_run_tags(self, run_id: str, new_tags: Mapping[str, str]) -> None:
        self._run = self._run.with_tags({**self._run.tags, **new_tags})

    def get_asset_records(self, asset_keys: Any = None) -> list[Any]:
        return []

    def get_latest_materialization_event(self, asset_key: dg.AssetKey) -> None:
        return None

    def handle_new_event(self, event: dg.EventLogEntry, **_: Any) -> None:
        if event.dagster_event and event.dagster_event.is_failure:
            self._failures.append(event)

    def all_logs(self, run_id: str, of_type: Any = None) -> list[dg.EventLogEntry]:
        return [event for event in self._failures if event.dagster_event_type in of_type]

    def dispose(self) -> None:
        self._local_artifact_storage.dispose()
