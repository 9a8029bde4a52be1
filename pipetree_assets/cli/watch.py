"""`pipetree run --watch`: its output, its signals, and the renewal of its process."""

import json
import os
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import ExitStack, redirect_stdout, suppress
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import click

from pipetree_assets.cli import INTERRUPTED
from pipetree_assets.errors import UsageError
from pipetree_assets.orchestration.watcher import Watcher
from pipetree_assets.pipeline.request import RunRequest
from pipetree_assets.report.digest import format_result, format_target
from pipetree_assets.results import RunDigest
from pipetree_assets.watching.agenda import Agenda
from pipetree_assets.watching.lookout import unlistable
from pipetree_assets.watching.rounds import Round

# Names the file in which a process leaves its agenda to the next.
_AGENDA_FILE = "PIPETREE_WATCH_AGENDA"
_SIGNALS = (signal.SIGINT, signal.SIGTERM)
# How long the round under way may go on after a signal. Docker kills a process ten seconds after its SIGTERM.
_GRACE_SECONDS = 4


def watch(
    request: RunRequest,
    reload: Callable[[], RunRequest],
    *,
    every: timedelta | None,
    retain_versions: int,
    as_json: bool,
    verbose: bool,
) -> None:
    output = sys.stdout

    def show(digest: RunDigest, earlier: Round) -> None:
        for result in filter(earlier.is_worth_logging, digest.results.values()):
            line = f"{digest.execution_id}  {format_result(replace(result, notes=[]), rows=True)}"
            # A closed terminal or pipe is no reason to stop.
            with suppress(OSError):
                click.echo(json.dumps(result.as_row()) if as_json else line, output)
        for target in digest.targets.values():
            is_news = target.has_failed != (f"target {target.system}" in earlier.unpublished)
            if is_news or (target.tables and not as_json):
                with suppress(OSError):
                    click.echo(f"{digest.execution_id}  {format_target(target)}", sys.stderr if as_json else output)

    agenda = _inherited_agenda() or _begin(request, every)
    watcher = Watcher(reload, agenda, show, every=every, retain_versions=retain_versions, verbose=verbose)
    with ExitStack() as stack:
        # What users' logic prints must not mix with the rounds' lines.
        stack.enter_context(redirect_stdout(sys.stderr))
        received: list[int] = []
        for number in (number for number in _SIGNALS if signal.getsignal(number) is not signal.SIG_IGN):
            stack.callback(signal.signal, number, signal.signal(number, lambda number, _: received.append(number)))
        _hold_signals(False)
        _in_thread_until_signal(watcher, received)
        if watcher.cancel.is_set():
            click.echo("Interrupted. The next run goes on from each table's last commit.", err=True)
            sys.exit(INTERRUPTED)
        if not received:
            _renew_process(agenda, received)


def _begin(request: RunRequest, every: timedelta | None) -> Agenda:
    graph, selected = request.graph, request.selected
    blind = [] if every else unlistable(graph, selected)
    reads_others = any(parent not in selected for fqn in request.steps for parent in graph.reads[fqn])
    sources = [fqn for fqn in selected if graph.pipeline.tables[fqn].source]
    if not (every or reads_others or len(sources) > len(blind)):
        raise UsageError("No selected table has a source that shows what is new. Add --every, as in --every 5m.")
    if blind:
        click.echo(f"NOTE Without --every, these are read only at the start: {', '.join(blind)}", err=True)
    click.echo(f"Watching {len(selected)} table(s). Ctrl-C ends it.", err=True)
    return Agenda()


def _in_thread_until_signal(watcher: Watcher, received: list[int]) -> None:
    """In the main thread, Dagster would take the signals for itself, and lose one that comes as a run ends."""
    ended = Future[None]()

    def work() -> None:
        try:
            watcher.watch()
        except BaseException as error:
            ended.set_exception(error)
        else:
            ended.set_result(None)

    threading.Thread(target=work, daemon=True).start()
    deadline = float("inf")
    while not wait([ended], timeout=0.1).done:
        if received and not watcher.stop.is_set():
            watcher.stop.set()
            deadline = time.monotonic() + _GRACE_SECONDS
        if time.monotonic() > deadline or len(received) > 1:
            watcher.cancel.set()
            # A run gives its tables five seconds to heed that.
            wait([ended], timeout=2 * _GRACE_SECONDS)
            return
    ended.result()


def _renew_process(agenda: Agenda, received: list[int]) -> None:
    """Only a new process gives back what the embedded engine has leaked. It keeps the id, so a supervisor sees none."""
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", prefix="pipetree-", suffix=".json", delete=False) as file:
        file.write(agenda.model_dump_json())
    with suppress(OSError):
        sys.stderr.flush()
    # A signal that comes while the new process starts then waits for its handlers.
    _hold_signals(True)
    for number in (number for number in _SIGNALS if signal.getsignal(number) is not signal.SIG_IGN):
        signal.signal(number, signal.SIG_DFL)
    if received:
        os.unlink(file.name)
    else:
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | {_AGENDA_FILE: file.name})


def _hold_signals(are_held: bool) -> None:
    if hasattr(signal, "pthread_sigmask"):
        signal.pthread_sigmask(signal.SIG_BLOCK if are_held else signal.SIG_UNBLOCK, _SIGNALS)


def _inherited_agenda() -> Agenda | None:
    if not (name := os.environ.pop(_AGENDA_FILE, None)):
        return None
    agenda = Agenda.model_validate_json(Path(name).read_bytes())
    os.unlink(name)
    return agenda
