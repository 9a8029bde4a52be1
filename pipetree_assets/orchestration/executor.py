"""Runs independent steps side by side in one process, so that they share one engine. Dagster has no such executor."""

import ctypes
import queue
import threading
import time
from collections.abc import Iterator
from typing import Any

import dagster as dg

from pipetree_assets.orchestration import dagster_private as private
from pipetree_assets.orchestration.project import RUN
from pipetree_assets.report.digest import format_target

DEFAULT_WORKERS = 4
_POLL_SECONDS = 0.1
# How long an interrupted run waits for its steps: first for them to end by themselves, then after stopping them.
_GRACE_SECONDS = 2.5


@dg.executor(
    name="pipetree_threads",
    config_schema={"max_workers": dg.Field(int, default_value=DEFAULT_WORKERS, description="Tables built at once.")},
)
def thread_executor(context: dg.InitExecutorContext) -> dg.Executor:
    return _ThreadExecutor(max(1, int(str(context.executor_config["max_workers"]))))


class _ThreadExecutor(dg.Executor):
    def __init__(self, max_workers: int) -> None:
        self._max_workers = max_workers

    @property
    def retries(self) -> Any:
        return private.RETRIES_ENABLED

    def execute(self, plan_context: Any, execution_plan: Any) -> Iterator[dg.DagsterEvent]:
        states = []

        def run_steps(plan: private.RunningPlan) -> Iterator[dg.DagsterEvent]:
            states.append(plan.resource(RUN))
            return self._run_steps(plan)

        yield from private.execute_plan(plan_context, execution_plan, run_steps)
        # Publishing comes after the last step, so no step's failure tells Dagster of it.
        for digest in filter(None, (state.report.digest for state in states if state)):
            if causes := [*filter(None, [digest.publishing_error]), *map(format_target, digest.failed_targets)]:
                raise dg.Failure("\n".join(causes), allow_retries=False)

    def _run_steps(self, plan: private.RunningPlan) -> Iterator[dg.DagsterEvent]:
        state, workers = plan.resource(RUN), _Workers(plan)
        watching = state and state.project.watching
        if not (state and state.project.caller):
            yield plan.capture_output()
        while workers.running or not plan.is_complete:
            if plan.take_interrupt(is_asked_for=bool(watching and watching.cancelled.is_set())):
                if state:
                    state.run.cancel()
                yield from workers.wind_down()
                raise dg.DagsterExecutionInterruptedError
            if free := self._max_workers - len(workers.running):
                for step in plan.take_ready_steps(free):
                    workers.start(step)
                yield from plan.events_of_waiting_steps()
            yield from workers.conclude_one()


class _Workers:
    """A thread for each running step. Only the main thread touches the plan."""

    def __init__(self, plan: private.RunningPlan) -> None:
        self._plan = plan
        self.running: dict[str, threading.Thread] = {}
        # The steps that Dagster shows as under way: those that run, and those that wait for their next attempt.
        self._open: dict[str, private.Step] = {}
        self._ended: queue.Queue[tuple[private.Step, list[dg.DagsterEvent], BaseException | None]] = queue.Queue()

    def start(self, step: private.Step) -> None:
        self._open[step.key] = step
        self.running[step.key] = threading.Thread(target=self._run, args=[step], daemon=True)
        self.running[step.key].start()

    def conclude_one(self) -> Iterator[dg.DagsterEvent]:
        """Waits a moment for a step to end, and gives its events."""
        try:
            step, events, error = self._ended.get(timeout=_POLL_SECONDS)
        except queue.Empty:
            return
        del self.running[step.key]
        if error:
            raise error
        if not any(event.is_step_up_for_retry for event in events):
            del self._open[step.key]
        yield from self._plan.conclude(step, events)

    def wind_down(self) -> Iterator[dg.DagsterEvent]:
        """Ends every step. One that is stuck in a library's call is left behind, and stops when that returns."""
        yield from self._wait()
        for thread in self.running.values():
            _interrupt(thread)
        yield from self._wait()
        yield from (step.fail_as_interrupted() for step in self._open.values())

    def _wait(self) -> Iterator[dg.DagsterEvent]:
        deadline = time.monotonic() + _GRACE_SECONDS
        while self.running and time.monotonic() < deadline:
            yield from self.conclude_one()

    def _run(self, step: private.Step) -> None:
        """Events are logged as they are made; the plan needs them only once the step has ended."""
        events: list[dg.DagsterEvent] = []
        try:
            for event in step.execute():
                events.append(event)
        except BaseException as error:
            is_reported = any(event.is_step_failure for event in events) and not step.raises_errors
            self._ended.put((step, events, None if is_reported else error))
        else:
            self._ended.put((step, events, None))


def _interrupt(thread: threading.Thread) -> None:
    """Raises in the thread what Dagster's serial executors raise in a step. Signals reach only the main thread."""
    if thread.ident and thread.is_alive():
        error = ctypes.py_object(dg.DagsterExecutionInterruptedError)
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident), error)
