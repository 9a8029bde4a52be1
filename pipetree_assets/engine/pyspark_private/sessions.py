"""Patches to the sessions of both clients."""

import logging
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from pipetree_assets.engine.pyspark_private import VERSION, is_connect

_thread = threading.local()


def shared_patch(patch: Callable[[], Iterator[None]]) -> Callable[[], AbstractContextManager[None]]:
    """Makes a process-wide patch safe for runs that overlap: the first user applies it, and the last undoes it."""
    lock, applied, users = threading.Lock(), ExitStack(), 0

    @contextmanager
    def held() -> Iterator[None]:
        nonlocal users
        with lock:
            if not users:
                applied.enter_context(contextmanager(patch)())
            users += 1
        try:
            yield
        finally:
            with lock:
                users -= 1
                if not users:
                    applied.close()

    return held


def all_settings(session: Any) -> dict[str, str]:
    if VERSION >= (4, 0):
        return session.conf.getAll
    if is_connect(session):
        from pyspark.sql.connect.proto import ConfigRequest

        return dict(session.client.config(ConfigRequest.Operation(get_all=ConfigRequest.GetAll())).pairs)
    return dict(session._jvm.scala.collection.JavaConverters.mapAsJavaMap(session.conf._jconf.getAll()))


@contextmanager
def active_in_thread(session: Any) -> Iterator[None]:
    """Makes `SparkSession.getActiveSession()` and `builder.getOrCreate()` give this session in this thread."""
    with ExitStack() as stack:
        for holder in (_thread, type(session)._active_session) if is_connect(session) else (_thread,):
            stack.callback(setattr, holder, "session", getattr(holder, "session", None))
            holder.session = session
        # With SPARK_REMOTE set, PySpark asks the Connect client, which goes by the thread already.
        if not (is_connect(session) and "SPARK_REMOTE" in os.environ):
            stack.enter_context(_thread_first())
        yield


@shared_patch
def _thread_first() -> Iterator[None]:
    """Classic PySpark knows one active session for all threads, and each table needs its own."""
    declared_active = vars(SparkSession)["getActiveSession"]
    plain_active, plain_create = SparkSession.getActiveSession, SparkSession.Builder.getOrCreate

    def active() -> Any:
        return getattr(_thread, "session", None) or plain_active()

    def get_or_create(builder: SparkSession.Builder) -> Any:
        if (session := getattr(_thread, "session", None)) is None:
            return plain_create(builder)
        for name, value in builder._options.items():
            if session.conf.isModifiable(name):
                session.conf.set(name, value)
        return session

    SparkSession.getActiveSession = staticmethod(active)  # type: ignore[method-assign]
    SparkSession.Builder.getOrCreate = get_or_create  # type: ignore[method-assign,assignment]
    yield
    SparkSession.getActiveSession = declared_active  # type: ignore[method-assign]
    SparkSession.Builder.getOrCreate = plain_create  # type: ignore[method-assign]


def answer_table_reads(session: SparkSession, sql: Callable[..., DataFrame], table: Callable[[str], DataFrame]) -> None:
    """Replaces `sql`, `table` and `read.table` of this one session, for whichever module gets hold of it."""
    plain_read = type(session).read

    def read(_: SparkSession) -> Any:
        reader = plain_read.__get__(session)
        reader.table = table
        return reader

    vars(session).update(sql=sql, table=table)
    session.__class__ = type("SparkSession", (type(session),), {"read": property(read)})


@contextmanager
def without_error_log() -> Iterator[None]:
    """PySpark logs a failed query with its stack trace, as well as raising the error that we report."""
    if VERSION < (4, 0):
        yield
        return
    from pyspark.logger import PySparkLogger

    names = ["SQLQueryContextLogger", "DataFrameQueryContextLogger", "pyspark.sql.connect.logging"]
    nothing = logging.Filter("no logger has this name")
    with ExitStack() as stack:
        for logger in map(PySparkLogger.getLogger, names):
            logger.addFilter(nothing)
            stack.callback(logger.removeFilter, nothing)
        yield
