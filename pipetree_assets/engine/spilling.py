"""Runs a query of the embedded engine again, in a form that spills to disk, if it does not fit in memory.

Sail's usual form is the quickest: hash joins, large batches, every core. A hash join can't spill, but it fails as soon
as the pool is full, so the try that is lost costs in proportion to the limit and not to the data. The forms after it
join by sorting, and leave more and more of the pool free. They are settings of the query's own session, so the query
keeps its views and functions, and the Python that sent it does not run again.
"""

import os
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar
from weakref import WeakSet

from pipetree_assets.engine.errors import is_from_engine, is_out_of_memory
from pipetree_assets.engine.pyspark_private.in_process import run_commands
from pipetree_assets.errors import EngineError

_Result = TypeVar("_Result")
# DataFusion's settings, by their names after `datafusion.`.
Form = Mapping[str, object]

BATCH_ROWS = 16384
_HASH_JOINS = "optimizer.prefer_hash_join"
# A sorted semi or anti join refuses timestamps, arrays and structs, and panics on NaN.
_CANNOT_SORT_JOIN = re.compile("Unsupported data type in sort merge join|panicked")
# Each partition of each sort needs room to merge what it has spilled.
_BYTES_PER_PARTITION = 512 << 20
# Each file of a write keeps its buffer until the query ends. S3 takes no smaller part of an upload.
_WRITE_BUFFER_BYTES = 5 << 20


def _spilling_form(batch_rows: int, partitions: int, merged_files: int) -> Form:
    return {
        _HASH_JOINS: "false",
        "execution.batch_size": batch_rows,
        # With one partition, Sail would plan a hash join all the same.
        "execution.target_partitions": max(partitions, 2),
        "execution.sort_spill_reservation_bytes": batch_rows << 10,
        "runtime.max_spill_merge_fan_in": merged_files,
    }


class Spilling:
    def __init__(self, memory_limit: int) -> None:
        self._usual: Form = {
            _HASH_JOINS: os.environ.get("SAIL_OPTIMIZER__PREFER_HASH_JOIN", "true"),
            "execution.batch_size": os.environ.get("SAIL_EXECUTION__BATCH_SIZE", BATCH_ROWS),
            "execution.target_partitions": os.environ.get("SAIL_EXECUTION__DEFAULT_PARALLELISM", 0),
            "execution.sort_spill_reservation_bytes": 10 << 20,
            "runtime.max_spill_merge_fan_in": 0,
        }
        partitions = min(memory_limit // _BYTES_PER_PARTITION, os.cpu_count() or 1)
        batch_rows = min(max(memory_limit >> 17, 1024), 8192)
        self._forms = [
            _spilling_form(batch_rows, partitions, 16),
            _spilling_form(batch_rows // 4, 2, 8),
            _spilling_form(32, 2, 8),
        ]
        self._turns = _Turns()
        self.spilled_sessions: WeakSet[Any] = WeakSet()

    def prepare(self, session: Any) -> None:
        # A repartition that spills can wait for ever on a file that another task has left open. So none stays open.
        closed_spills = {"execution.max_spill_file_size_bytes": 1}
        _set(session, closed_spills | {"execution.objectstore_writer_buffer_size": _WRITE_BUFFER_BYTES})

    def run(self, session: Any, query: Callable[[], _Result], again: Callable[[], _Result] | None = None) -> _Result:
        """`again` takes the query's place after the first try."""
        if self._turns.is_mine:
            return query()
        try:
            with self._turns.beside_others():
                return query()
        except Exception as error:
            if not is_out_of_memory(error):
                raise
        self.spilled_sessions.add(session)
        # Alone, it has the whole limit, and no other query of its session meets these settings.
        with self._turns.alone():
            try:
                return self._in_each_form(session, again or query)
            finally:
                _set(session, self._usual)

    def cancel(self) -> None:
        """Fails the queries that are waiting for their turn. Sail knows nothing of them yet."""
        self._turns.cancel()

    def _in_each_form(self, session: Any, query: Callable[[], _Result]) -> _Result:
        forms, cancellations = list(self._forms), self._turns.cancellations
        while True:
            form = forms.pop(0)
            _set(session, form)
            try:
                return query()
            except Exception as error:
                if self._turns.cancellations != cancellations:
                    raise
                if is_from_engine(error) and _CANNOT_SORT_JOIN.search(str(error)) and form[_HASH_JOINS] == "false":
                    # The joins may fit now that the query is alone, and its sorts still spill.
                    forms = [{**each, _HASH_JOINS: "true"} for each in (form, *forms)]
                elif not (forms and is_out_of_memory(error)):
                    raise


def _set(session: Any, form: Form) -> None:
    run_commands(session, [f"set datafusion.{name} = '{value}'" for name, value in form.items()])


class _Turns:
    """Any number of queries side by side, or one alone. One that waits to be alone goes before later ones."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        # Threads, by their ids.
        self._running: set[int] = set()
        self._claimant: int | None = None
        self.cancellations = 0

    @property
    def is_mine(self) -> bool:
        return threading.get_ident() in self._running or threading.get_ident() == self._claimant

    @contextmanager
    def beside_others(self) -> Iterator[None]:
        with self._changed:
            self._wait_until(lambda: self._claimant is None)
            self._running.add(threading.get_ident())
        try:
            yield
        finally:
            with self._changed:
                self._running.remove(threading.get_ident())
                self._changed.notify_all()

    @contextmanager
    def alone(self) -> Iterator[None]:
        with self._changed:
            self._wait_until(lambda: self._claimant is None)
            self._claimant = threading.get_ident()
        try:
            with self._changed:
                self._wait_until(lambda: not self._running)
            yield
        finally:
            with self._changed:
                self._claimant = None
                self._changed.notify_all()

    def cancel(self) -> None:
        with self._changed:
            self.cancellations += 1
            self._changed.notify_all()

    def _wait_until(self, condition: Callable[[], bool]) -> None:
        before = self.cancellations
        self._changed.wait_for(lambda: condition() or self.cancellations != before)
        if self.cancellations != before:
            raise EngineError("The query was interrupted.")
