"""What the child process does with Apache Spark: starts it without Delta, and turns a task into Parquet files."""

import logging
import threading
from multiprocessing.connection import Connection
from pathlib import Path

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from pipetree_assets.engine.base import Engine
from pipetree_assets.engine.errors import classify, is_from_engine
from pipetree_assets.engine.spark_launch import launch_plain
from pipetree_assets.engine.sql_text import quote
from pipetree_assets.engine.user_code import importable
from pipetree_assets.logic.handover.messages import DAY_FOLDER, Failed, Rows, TableFiles, TableWanted, Task
from pipetree_assets.logic.handover.result_files import write_rows
from pipetree_assets.logic.mistakes import explaining
from pipetree_assets.logic.platform import Platform
from pipetree_assets.logic.session import Found, LogicSession
from pipetree_assets.logic.settings import Settings
from pipetree_assets.report.failures import describe


def start(scratch: Path, memory_limit: str | None, verbose: bool) -> Engine:
    """The engine is that of `--engine spark`, so logic means the same on both."""
    session = launch_plain(scratch, memory_limit, verbose)
    platform = Platform(Settings(str(scratch), engine="spark"), lambda _: session)
    platform.verbose = verbose
    if verbose:
        log = logging.getLogger("pipetree_assets")
        log.setLevel(logging.DEBUG)
        log.addHandler(logging.StreamHandler())
    return platform.engine


def serve(parent: Connection, engine: Engine) -> None:
    task, folder = parent.recv()
    try:
        with explaining(task):
            answer: Rows | Failed = _compute(parent, engine, task, folder)
    except Exception as error:
        advice = "Raise --memory-limit, or lower --max-workers." if "OutOfMemory" in str(error) else None
        failure = describe(classify(error, advice, str) if is_from_engine(error) else error)
        answer = Failed(failure.type, failure.message, failure.is_transient)
    parent.send(answer)


def _compute(parent: Connection, engine: Engine, task: Task, folder: Path) -> Rows:
    # Logic may read tables from threads of its own.
    asking = threading.Lock()
    with engine.private_session() as session, importable(task.base_dir):
        # The other tables of the run need Spark too.
        vars(session)["stop"] = lambda: None

        def rows_of(name: str) -> Found:
            with asking:
                parent.send(TableWanted(name))
                found = parent.recv()
            if isinstance(found, Exception):
                raise found
            return (found.fqn, _read(session, found)) if isinstance(found, TableFiles) else found

        frame = LogicSession(engine, session, rows_of, lambda doubt: None).run(task.logic, task.base_dir)
        return write_rows(engine, frame if task.limit is None else frame.limit(task.limit), folder / "result")


def _read(session: SparkSession, table: TableFiles) -> DataFrame:
    schema = T.StructType.fromJson(dict(table.schema))
    stored = [DAY_FOLDER if name == table.partition_by else name for name in schema.names]
    fields = [T.StructField(name, field.dataType) for name, field in zip(stored, schema.fields, strict=True)]
    rows = session.read.schema(T.StructType(fields)).parquet(f"file:{table.folder}")
    # Spark puts a column from the folders' names last.
    return rows.select(*map(quote, stored)).toDF(*schema.names)
