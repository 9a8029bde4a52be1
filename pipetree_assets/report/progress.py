"""A run's progress on standard error."""

import logging
import os
import sys
import threading
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Self

from pipetree_assets.report.digest import format_error, format_rows, one_line
from pipetree_assets.results import RUNNING, SKIPPED, WAITING, TableResult

if TYPE_CHECKING:
    import rich.progress


class Progress:
    """Prints a line for each finished table. On a terminal, a bar and the running tables stay below those lines."""

    def __init__(self, total: int) -> None:
        self._total = total
        self._rows_by_finished: dict[str, int] = {}
        self._lock = threading.Lock()
        self._exit = ExitStack()
        self._stream = sys.stderr
        self._live: rich.progress.Progress | None = None
        self._running: dict[str, rich.progress.TaskID] = {}

    def __enter__(self) -> Self:
        self._stream = sys.stderr
        if self._stream.isatty() and os.environ.get("TERM") != "dumb":
            self._start_live()
        return self

    def __exit__(self, *exception: object) -> None:
        with self._lock, suppress(OSError):
            self._live = None
            self._exit.close()

    def update(self, result: TableResult) -> None:
        """Show a table's new status. A table that waits, or that is skipped without having begun, is not shown."""
        fqn = result.table_fqn
        # A closed terminal or pipe is no reason to stop a run.
        with self._lock, suppress(OSError):
            if result.status == WAITING or (result.status == SKIPPED and not result.attempts):
                return
            if fqn in self._rows_by_finished:
                return
            if result.status != RUNNING:
                self._finish(result)
            elif self._live and fqn not in self._running:
                self._running[fqn] = self._live.add_task(fqn, total=None)

    def _finish(self, result: TableResult) -> None:
        self._rows_by_finished[result.table_fqn] = result.rows_written
        done, wrote = len(self._rows_by_finished), result.has_succeeded
        outcome = "up to date" if result.up_to_date else format_rows(result) if wrote else format_error(result)
        count = f"[{done:>{len(str(self._total))}}/{self._total}]"
        line = f"{count} {result.status:<18} {result.table_fqn:<30} {one_line(outcome)}".rstrip()
        if self._live is None:
            self._stream.write(f"{line}\n")
            self._stream.flush()
            return
        if result.table_fqn in self._running:
            self._live.remove_task(self._running.pop(result.table_fqn))
        summary = f"{done}/{self._total} tables, {sum(self._rows_by_finished.values()):,} rows written"
        self._live.update(self._bar, completed=done, description=summary)
        colour = "green" if wrote else "yellow" if result.status == SKIPPED else "red"
        self._live.console.out(line, style=colour, highlight=False)

    def _start_live(self) -> None:
        from rich import progress
        from rich.console import Console

        self._live = progress.Progress(
            progress.SpinnerColumn(),
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(bar_width=24),
            progress.TimeElapsedColumn(),
            console=Console(file=self._stream, soft_wrap=True),
            transient=True,
            refresh_per_second=5,
            redirect_stdout=sys.stdout is self._stream,
        )
        self._bar = self._live.add_task(f"0/{self._total} tables", total=self._total)
        self._exit.enter_context(self._live)
        # rich has replaced `sys.stderr` by a stream that prints above the bar, but log handlers hold the old one.
        for logger in [logging.root, *list(logging.root.manager.loggerDict.values())]:
            for handler in getattr(logger, "handlers", ()):
                if isinstance(handler, logging.StreamHandler) and vars(handler).get("stream") is self._stream:
                    self._exit.callback(handler.setStream, handler.setStream(sys.stderr))
