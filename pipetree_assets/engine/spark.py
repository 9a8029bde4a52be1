"""Apache Spark with Delta Lake. We work in sessions of our own, so the process's session stays as it was."""

import re
import tempfile
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache, partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from pyspark.sql import DataFrame, DataFrameReader, SparkSession
from pyspark.sql.types import StructType

from pipetree_assets.engine import pyspark_private, serverless, spark_settings
from pipetree_assets.engine.base import Engine
from pipetree_assets.engine.dialect import OnDoubt
from pipetree_assets.engine.pyspark_private import jvm, remote, sessions
from pipetree_assets.engine.spark_launch import root_session
from pipetree_assets.engine.spark_stores import hadoop_access, mounted_path, store_jars
from pipetree_assets.engine.sql_text import quote, text
from pipetree_assets.engine.udf_modules import is_local, on_workers, pack_modules
from pipetree_assets.errors import EngineError
from pipetree_assets.storage import LocalLocation, Location

_GLOB = re.compile(r"[][{}*?\\]")
_ADVICE = {
    r"DATA_SOURCE_NOT_FOUND.*delta|DELTA_CONFIGURE_SPARK_SESSION|DeltaCatalog": (
        "This Spark session has no Delta Lake. Start it with Delta's jars, extension and catalog."
    ),
    r"Class org\.apache\.hadoop\.fs\.(s3a|azurebfs)": (
        "This Spark session has no jars for that storage. Add hadoop-aws or hadoop-azure to spark.jars.packages."
    ),
    r"OutOfMemory": "Raise spark.driver.memory or spark.executor.memory with --spark-conf, or lower --max-workers.",
}


class SparkEngine(Engine):
    name = "spark"

    def __init__(
        self,
        start_spark: Callable[[dict[str, str]], Any],
        conf: Mapping[str, str],
        *,
        warehouse: Location,
        scratch: Location,
        jars: Sequence[str],
        catalog: str | None,
        verbose: bool,
    ) -> None:
        super().__init__()
        spark_settings.require_fixed(conf)
        self._warehouse, self._catalog = warehouse, catalog
        self._archives: dict[Path, Path] = {}
        self._copies = serverless.TableFileCopies(scratch)
        # The Hadoop settings that sign in to the stores that have been used so far.
        self._access: dict[str, str] = {}
        with ExitStack() as stack:
            stack.callback(self._copies.delete)
            jars = [*store_jars(warehouse.url), *jars]
            self._root = stack.enter_context(root_session(start_spark, conf, jars, verbose))
            self._is_connect = pyspark_private.is_connect(self._root)
            # Classic Spark 3.5 can't interrupt a session, so there each of our threads tags its jobs.
            is_old = not self._is_connect and pyspark_private.VERSION < (4, 0)
            self._job_tag = f"pipetree-{uuid.uuid4()}" if is_old else None
            self._inherit(conf)
            if not verbose:
                stack.enter_context(sessions.without_error_log())
            self._cleanup = stack.pop_all()

    @property
    def session(self) -> SparkSession:
        session = super().session
        self._activate_in_jvm(session)
        return session

    def read_parquet(self, session: SparkSession, files: Sequence[Location], schema: StructType) -> DataFrame:
        read = partial(super().read_parquet, session, schema=schema)
        return self._copies.read(read, files) if files and self._settings.may_refuse_table_files else read(files)

    def write_parquet(self, frame: DataFrame, folder: Location, partition_by: str | None = None) -> None:
        write = super().write_parquet if self._settings.can_write_parquet else serverless.write_here
        write(frame, folder, partition_by)

    def reaches(self, file: Location) -> bool:
        """Executors have the jars and the access for the warehouse's kind of storage, and maybe for no other."""
        # Hadoop takes what precedes a colon for a scheme. Told not to expand globs, Spark reads files twice.
        if ":" in file.name or _GLOB.search(file.url):
            return False
        if isinstance(file, LocalLocation) and not self._is_connect and is_local(self._root.sparkContext):
            return True
        return store_jars(file.url) == store_jars(self._warehouse.url)

    def running_python(self, session: SparkSession, folder: Path, on_doubt: OnDoubt) -> AbstractContextManager[None]:
        with self._lock:
            if folder not in self._archives:
                self._archives[folder] = pack_modules(folder, Path(_scratch().name))
        if not self._is_connect:
            return on_workers(session.sparkContext, folder, self._archives[folder])
        session.addArtifact(str(self._archives[folder]), pyfile=True)
        return nullcontext()

    def advice(self, error: Exception) -> str | None:
        return next((advice for sign, advice in _ADVICE.items() if re.search(sign, str(error))), None)

    def register(self, schema: str, name: str, table: Location) -> None:
        database = f"{quote(self._catalog or '')}.{quote(schema)}"
        full_name = f"{database}.{quote(name)}"
        self.session.sql(f"create schema if not exists {database}")
        self.session.sql(f"create table if not exists {full_name} using delta location {text(self._path(table))}")
        if found := self._other_location(full_name, table):
            raise EngineError(
                f"{table} is written, but {self._catalog}.{schema}.{name} names another table, at {found}. "
                "Drop that one, or choose another --catalog."
            )

    def unregister(self, schema: str, name: str, table: Location) -> None:
        full_name = ".".join(map(quote, [self._catalog or "", schema, name]))
        if self.session.catalog.tableExists(full_name) and not self._other_location(full_name, table):
            self.session.sql(f"drop table {full_name}")

    def _other_location(self, full_name: str, table: Location) -> str | None:
        described = self.session.sql(f"describe extended {full_name}").collect()
        found: str = next((value for field, value, _ in reversed(described) if field == "Location"), "no location")
        return None if _steps(self._path(table)) in (_steps(found), _steps(unquote(found))) else found

    def interrupt(self) -> None:
        if self._job_tag:
            self._root.sparkContext.cancelJobsWithTag(self._job_tag)
            return
        for session in list(self._sessions):
            session.interruptAll()

    def close(self) -> None:
        super().close()
        self._activate_in_jvm(self._root)
        self._cleanup.close()

    def _inherit(self, given: Mapping[str, str]) -> None:
        """Finds what a new session needs to be like the process's own, with the given settings on top."""
        trial = self._new_session()
        try:
            self._settings = spark_settings.settle(self._root, trial, given)
            place, usual = ([s.catalog.currentCatalog(), s.catalog.currentDatabase()] for s in (self._root, trial))
            self._place = None if place == usual else ".".join(map(quote, filter(None, place)))
        finally:
            self._release(trial)

    def _new_session(self) -> Any:
        return remote.sibling_session(self._root) if self._is_connect else self._root.newSession()

    def _open_session(self) -> SparkSession:
        session = self._new_session()
        for name, value in self._settings.values.items():
            session.conf.set(name, value)
        _sign_in(session, self._access)
        if self._is_connect and self._settings.substitutes_variables:
            remote.refuse_in_sql(session, "${", serverless.variables_refused)
        if self._place:
            session.sql(f"use {self._place}")
        return session

    def _release(self, session: SparkSession) -> None:
        # A classic session is only dropped: its `stop` would end the whole of Spark.
        if self._is_connect:
            remote.release_session(session)

    def _path(self, location: Location) -> str:
        if isinstance(location, LocalLocation):
            return mounted_path(location.url)
        url, access = hadoop_access(location)
        with self._lock:
            new = {k: v for k, v in access.items() if k not in self._access and k not in self._settings.values}
            self._access |= new
            for session in self._sessions:
                _sign_in(session, new)
        return url

    def _reader(self, session: SparkSession) -> DataFrameReader:
        return session.read.options(**spark_settings.READ_OPTIONS)

    @contextmanager
    def _activated(self, session: SparkSession) -> Iterator[None]:
        self._activate_in_jvm(session)
        try:
            with super()._activated(session):
                yield
        finally:
            self._activate_in_jvm(self._shared or self._root)

    def _activate_in_jvm(self, session: Any) -> None:
        if not self._is_connect:
            jvm.activate_in_jvm(session)
        if self._job_tag:
            context = self._root.sparkContext
            (context.removeJobTag if session is self._root else context.addJobTag)(self._job_tag)


def _sign_in(session: SparkSession, access: Mapping[str, str]) -> None:
    """A platform that withholds these settings signs in by itself, as Unity Catalog does."""
    for name, value in access.items():
        spark_settings.takes(session, name, value)


def _steps(url: str) -> list[str]:
    """Of a URL, whatever its scheme and however many slashes follow that."""
    return [step for step in url.split("/")[1:] if step]


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    """Spark serves a file that it was given to new executors for as long as it runs."""
    return tempfile.TemporaryDirectory(prefix="pipetree-")
