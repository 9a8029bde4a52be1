"""A warehouse with its one engine, which starts on first use."""

import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipetree_assets.engine.errors import classify, is_from_engine
from pipetree_assets.engine.memory import memory_limit, working_memory
from pipetree_assets.errors import EngineError
from pipetree_assets.logic.handover.local_spark import LocalSpark
from pipetree_assets.logic.settings import Settings
from pipetree_assets.redaction import Redactor
from pipetree_assets.storage import LocalLocation, Location, Tokens, locate
from pipetree_assets.storage.credentials import secret_values
from pipetree_assets.table.state.model import new_token
from pipetree_assets.table.warehouse import Warehouse

if TYPE_CHECKING:
    from pipetree_assets.engine.base import Engine
    from pipetree_assets.table.workspace import Workspace

# Gives the process's Spark session, built with these settings if there is none.
SparkStarter = Callable[[dict[str, str]], Any]
_PATIENCE_SECONDS = 2


class Platform:
    def __init__(self, settings: Settings, start_spark: SparkStarter, credential: Any = None) -> None:
        self.settings = settings
        self.verbose = False
        # Without a given limit, the embedded engine then trades time for memory.
        self.saves_memory = False
        # Knows the keys of every store that was located, and the secrets that a run has resolved.
        self.redact = Redactor()
        self.started_engine: Engine | None = None
        # Computes logic that the embedded engine hands over.
        self.local_spark = LocalSpark(settings.memory_limit)
        self._start_spark = start_spark
        self._tokens = None if credential is None else Tokens(credential)
        self._jars: set[str] = set()
        self._scratch: list[Location] = []
        self._failure: EngineError | None = None
        self._is_interrupted = False
        self._lock = threading.Lock()

    @cached_property
    def warehouse(self) -> Warehouse:
        return Warehouse(self.locate(self.settings.warehouse))

    def locate(self, where: str, base_dir: Path | None = None) -> Location:
        location = locate(where, base_dir, self.settings.storage_options, self._tokens)
        self.redact.remember(*secret_values(location.storage_options))
        return location

    def need_jars(self, coordinates: Iterable[str]) -> None:
        """A Spark session that we start can't take jars later."""
        self._jars.update(coordinates)

    @property
    def engine(self) -> "Engine":
        with self._lock:
            if self._failure:
                raise EngineError(str(self._failure))
            try:
                self.started_engine = self.started_engine or self._start()
            except EngineError as error:
                self._failure = error
                raise
            return self.started_engine

    def scratch(self) -> Location:
        """Gives a folder that lasts as long as the run. Only a cluster needs it to be in the warehouse."""
        if self.settings.engine == "embedded":
            folder: Location = LocalLocation(Path(tempfile.mkdtemp(prefix="pipetree-")))
        else:
            folder = self.warehouse.dry_runs / new_token()
        self._scratch.append(folder)
        return folder

    def workspace(self, staging: Location | None = None) -> "Workspace":
        from pipetree_assets.table.workspace import Workspace

        return Workspace(lambda: self.engine, staging or self.scratch())

    def unregister(self, fqn: str) -> None:
        """Call this before a table's files go, or a catalog would go on naming their place."""
        if self.settings.catalog:
            schema, _, name = fqn.partition(".")
            self.engine.unregister(schema, name, self.warehouse.location(fqn))

    @contextmanager
    def classifying_errors(self) -> Iterator[None]:
        """This surrounds every call of the engine, so that only our own types of error come out."""
        try:
            yield
        except Exception as error:
            if not is_from_engine(error):
                raise
            advice = self.started_engine.advice(error) if self.started_engine else None
            raise classify(error, advice, self.redact) from error

    def interrupt(self) -> None:
        """Returns at once, since a busy engine may not answer."""
        self._is_interrupted = True
        _in_background(self.local_spark.close)
        if engine := self.started_engine:
            _in_background(engine.interrupt)

    def close(self) -> None:
        self.local_spark.close()
        engine, self.started_engine = self.started_engine, None
        if engine and self._is_interrupted:
            _in_background(engine.close).join(_PATIENCE_SECONDS)
        elif engine:
            engine.close()
        self._delete_scratch()

    def end_round(self) -> None:
        """Frees what a run has left behind, and keeps the engines for the next one."""
        if self.started_engine:
            self.started_engine.forget_queries()
        self._delete_scratch()

    def _delete_scratch(self) -> None:
        while self._scratch:
            self._scratch.pop().delete()

    def _start(self) -> "Engine":
        if self.settings.engine == "spark":
            from pipetree_assets.engine.spark import SparkEngine

            return SparkEngine(
                self._start_spark,
                self.settings.spark_conf,
                warehouse=self.warehouse.root,
                scratch=self.warehouse.dry_runs / new_token(),
                jars=sorted(self._jars),
                catalog=self.settings.catalog,
                verbose=self.verbose,
            )
        from pipetree_assets.engine.embedded import EmbeddedEngine

        given = self.settings.memory_limit
        return EmbeddedEngine(memory_limit(given), self.verbose, working_memory(given, is_small=self.saves_memory))


def _in_background(work: Callable[[], None]) -> threading.Thread:
    def quietly() -> None:
        with suppress(Exception):
            work()

    thread = threading.Thread(target=quietly, daemon=True)
    thread.start()
    return thread
