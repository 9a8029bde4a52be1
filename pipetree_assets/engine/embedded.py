"""Sail: a Spark Connect server inside our process."""

import os
import re
import tempfile
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from pathlib import Path
from urllib.parse import quote

import pyarrow.parquet as pq
import pyspark
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType

from pipetree_assets.engine import dialect
from pipetree_assets.engine.base import Engine
from pipetree_assets.engine.dialect import OnDoubt
from pipetree_assets.engine.dialect.failures import unknown_column
from pipetree_assets.engine.environment import variables
from pipetree_assets.engine.errors import is_out_of_memory
from pipetree_assets.engine.loopback import only_for
from pipetree_assets.engine.memory import USUAL_WORKING_MEMORY
from pipetree_assets.engine.pyspark_private import VERSION, from_arrow_schema
from pipetree_assets.engine.pyspark_private.in_process import (
    in_process_sessions,
    parsing_expressions,
    require_connect_client,
    send_queries_through,
    shared_connection,
    unsent_query,
    with_known_schema,
)
from pipetree_assets.engine.pyspark_private.sessions import without_error_log
from pipetree_assets.engine.serverless import FILE_PREFIX, write_here
from pipetree_assets.engine.spilling import BATCH_ROWS, Spilling
from pipetree_assets.engine.token_endpoint import offering
from pipetree_assets.errors import EngineError
from pipetree_assets.storage import LocalLocation, Location

# Generous: a sort holds several copies of each row.
_BYTES_PER_SORTED_VALUE = 200
_BYTES_PER_JOINED_VALUE = 80
_TIGHT_LIMIT = 3 << 30
_PLAIN_PATH = re.compile(r"[A-Za-z0-9_./=-]+")
# Arrow's names of the types that come out of a Parquet file as they went in.
_PLAIN_TYPE = re.compile(r"bool|int32|int64|double|string|date32\[day]|timestamp\[us, tz=UTC]|decimal128.*")
_QUERY = re.compile(r"(?i)(select|with)\b")
_ODD_IN_URL = re.compile(r"[^A-Za-z0-9_./=:@-]")
# Sail reads its settings from the environment while a server starts.
_starting = threading.Lock()


class EmbeddedEngine(Engine):
    name = "embedded"
    files_per_write = 4
    trusts_footers = True
    files_to_keep_busy = max(3 * (os.cpu_count() or 1), 6)

    def __init__(self, memory_limit: int, verbose: bool, working_memory: int | None = None) -> None:
        super().__init__()
        _require_client()
        self.memory_limit, self._working_memory = memory_limit, working_memory or memory_limit
        self._spilling = Spilling(memory_limit)
        self._links: dict[Path, Path] = {}
        self._stores: set[str] = set()
        self._cleanup = ExitStack()
        self._scratch = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="pipetree-")))
        settings = {
            "RUST_LOG": "info" if verbose else "off",
            # The idle time-out also ends a query that is running.
            "SAIL_SPARK__SESSION_TIMEOUT_SECS": str(30 * 24 * 3600),
            # In a greedy pool, one sort takes the room that the next needs in order to spill. Each session has a pool.
            "SAIL_RUNTIME__MEMORY_POOL__TYPE": "fair",
            "SAIL_RUNTIME__MEMORY_POOL__FAIR__MAX_SIZE": str(memory_limit),
            # Writing Parquet is most of a large merge. These make it a quarter quicker, for files 5% larger.
            "SAIL_EXECUTION__BATCH_SIZE": str(BATCH_ROWS),
            "SAIL_PARQUET__WRITE_BATCH_SIZE": "8192",
            "SAIL_PARQUET__STATISTICS_ENABLED": "chunk",
            "SAIL_PARQUET__DICTIONARY_PAGE_SIZE_LIMIT": str(128 << 10),
            # A row group of each file is held in memory while it is written.
            "SAIL_PARQUET__MAX_ROW_GROUP_SIZE": "131072",
            # Without a limit, the footer of every staged file stays in memory for half an hour.
            "SAIL_PARQUET__FILE_METADATA_CACHE__SIZE_LIMIT": str(32 << 20),
            "SAIL_EXECUTION__CHECKPOINT__PATH": (self._scratch / "checkpoints").as_uri(),
        }
        if memory_limit < _TIGHT_LIMIT or self._working_memory < USUAL_WORKING_MEMORY:
            # Sail's allocator reads these as it is imported. Giving freed memory back at once costs a fifth more time.
            # A huge page could only be given back once all of it is free.
            settings |= {"MIMALLOC_PURGE_DELAY": "0", "MIMALLOC_ALLOW_THP": "0"}
        with _starting, variables({name: value for name, value in settings.items() if name not in os.environ}):
            from pysail.spark import SparkConnectServer

            self._server = SparkConnectServer(ip="127.0.0.1", port=0)
            self._server.start()
        self._cleanup.callback(self._server.stop)
        host, port = self._server.listening_address
        url = f"sc://{host}:{port}"
        connection = shared_connection(url)
        try:
            self._cleanup.enter_context(only_for(connection.toChannel(), (host, port)))
        except EngineError:
            self._cleanup.close()
            raise
        conf = {"spark.sql.session.timeZone": "UTC", "spark.python.sql.dataFrameDebugging.enabled": "false"}
        self._new_session = in_process_sessions(connection, conf | dialect.SESSION_CONF)
        self._cleanup.enter_context(without_error_log())
        self._cleanup.enter_context(parsing_expressions())
        # `pyspark.sql.functions` chooses its client by the first variable. `getOrCreate` needs the second.
        self._cleanup.enter_context(variables({"SPARK_CONNECT_MODE_ENABLED": "1", "SPARK_REMOTE": url}))

    def read_parquet(self, session: SparkSession, files: Sequence[Location], schema: StructType) -> DataFrame:
        frame = super().read_parquet(session, files, schema)
        return with_known_schema(frame, schema) if files else frame

    def rows_at_once(self, columns: int) -> int:
        return max(self._working_memory // (columns * _BYTES_PER_SORTED_VALUE), 1)

    def keys_at_once(self, columns: int) -> int:
        return max(self._working_memory // (_BYTES_PER_JOINED_VALUE * (columns + 1)), 1)

    def files_at_once(self, size: int) -> int:
        # It holds the last row group of each until all are written.
        return min(max(self._working_memory // (2 * size), 4), 128)

    def gathered(self, frame: DataFrame, column: str) -> DataFrame:
        return frame

    def write_parquet(self, frame: DataFrame, folder: Location, partition_by: str | None = None) -> None:
        def through_this_process() -> None:
            # Sail's own writer can't spill, and sorts that do may leave it no room in the pool.
            folder.delete()
            write_here(frame, folder, partition_by)
            # A task of the failed write may have outlived it.
            for file in folder.files():
                if not file.location.name.startswith(FILE_PREFIX):
                    file.location.delete()

        write = partial(super().write_parquet, frame, folder, partition_by)
        self._spilling.run(frame.sparkSession, write, again=through_this_process)

    def written_schema(self, frame: DataFrame, files: Sequence[Location]) -> StructType:
        # To tell a frame's schema, Sail plans the whole query again. A footer is quicker, where it leaves no doubt.
        if files and isinstance(files[0], LocalLocation):
            with files[0].open() as stream:
                written = pq.read_schema(stream)
            if all(_PLAIN_TYPE.fullmatch(str(kind)) for kind in written.types):
                return from_arrow_schema(written)
        return frame.schema

    def has_spilled(self, session: SparkSession) -> bool:
        return session in self._spilling.spilled_sessions

    def read_only_sql(self, session: SparkSession, text: str) -> DataFrame:
        return unsent_query(session, text) if _QUERY.match(text) else session.sql(text)

    def run_statement(
        self, sql: Callable[[str], DataFrame], session: SparkSession, text: str, on_doubt: OnDoubt
    ) -> DataFrame:
        return dialect.run_statement(sql, session, text, on_doubt)

    def expression(self, frame: DataFrame, text: str, on_doubt: OnDoubt) -> str:
        return dialect.rewrite_expression(frame, text, on_doubt)

    def running_python(self, session: SparkSession, folder: Path, on_doubt: OnDoubt) -> AbstractContextManager[None]:
        return dialect.python_logic(session, on_doubt)

    def accept_frame(self, frame: DataFrame, on_doubt: OnDoubt) -> DataFrame:
        return dialect.rewrite_frame(frame, on_doubt)

    def unknown_column(self, error: Exception) -> str | None:
        return unknown_column(error)

    def advice(self, error: Exception) -> str | None:
        if is_out_of_memory(error):
            return (
                f"The embedded engine's memory limit is {self.memory_limit >> 20} MB. "
                "Raise --memory-limit, or use --engine spark."
            )
        return dialect.explain_failure(error)

    def interrupt(self) -> None:
        self._spilling.cancel()
        for session in list(self._sessions):
            session.interruptAll()

    def forget_queries(self) -> None:
        # A session keeps each query's plan and answer until it ends.
        super().close()

    def close(self) -> None:
        # Sessions go first, while there is a server to release them.
        super().close()
        self._cleanup.close()

    def _open_session(self) -> SparkSession:
        session = self._new_session()
        self._spilling.prepare(session)
        send_queries_through(session, partial(self._spilling.run, session))
        return session

    def _release(self, session: SparkSession) -> None:
        session.stop()

    def _path(self, location: Location) -> str:
        # Sail would write there, and then fail to find the table's log.
        if not isinstance(location, LocalLocation) and (odd := _ODD_IN_URL.search(location.url)):
            raise EngineError(
                f"The embedded engine can't use `{odd[0]}` in a warehouse's URL. "
                "Keep to the letters A to Z, digits and `._-=/`, or use --engine spark."
            )
        return self._read_path(location)

    def _read_path(self, location: Location) -> str:
        if not isinstance(location, LocalLocation):
            self._sign_in(location)
            scheme, _, rest = location.url.partition("://")
            return f"{scheme}://{quote(rest, safe='/=@')}"
        if _PLAIN_PATH.fullmatch(location.url):
            return location.url
        # Sail takes some characters for globs and escapes others twice, so it gets a link with a plain name.
        odd = next(path for path in (location.path, *location.path.parents) if not _PLAIN_PATH.fullmatch(path.name))
        with self._lock:
            if odd not in self._links:
                link = self._scratch / f"{len(self._links)}{'.parquet' if odd.is_file() else ''}"
                link.symlink_to(odd)
                self._links[odd] = link
        return (self._links[odd] / location.path.relative_to(odd)).as_posix()

    def _sign_in(self, location: Location) -> None:
        """Sail takes storage credentials from the environment only."""
        scheme = location.url.partition("://")[0]
        with self._lock:
            if scheme not in self._stores:
                self._stores.add(scheme)
                options = {name.upper(): value for name, value in location.storage_options.items()}
                if location.tokens:
                    del options["AZURE_STORAGE_TOKEN"]
                    # Of this variable's two names, our own look for credentials reads only the other.
                    options["AZURE_IDENTITY_ENDPOINT"] = self._cleanup.enter_context(offering(location.tokens))
                if options.pop("ALLOW_HTTP", None):
                    options["AWS_ALLOW_HTTP" if scheme == "s3" else "AZURE_ALLOW_HTTP"] = "true"
                self._cleanup.enter_context(variables(options))


def _require_client() -> None:
    """The package installs beside a cluster's own PySpark, which Sail and our dialect are not made for."""
    advice = (
        "Use --engine spark, or replace it where no cluster depends on it. "
        "In the pipetree-assets checkout, run: pip install '.[embedded]'"
    )
    if VERSION != (4, 2):
        raise EngineError(f"The embedded engine needs PySpark 4.2, and this is {pyspark.__version__}. {advice}")
    try:
        require_connect_client()
    except Exception as error:
        raise EngineError(f"The embedded engine needs PySpark's Connect client: {error} {advice}") from None
