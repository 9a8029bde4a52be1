"""Sessions on the Spark Connect server inside this process."""

import atexit
import copy
import importlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.types import StructType

from pipetree_assets.engine.errors import CUT_SHORT
from pipetree_assets.engine.pyspark_private.sessions import shared_patch


def require_connect_client() -> None:
    """Raises if gRPC, protobuf or another of the client's needs is missing or too old."""
    importlib.import_module("pyspark.sql.connect.session")


def shared_connection(url: str) -> Any:
    """A channel builder that always gives the same channel, for a Connect server inside this process."""
    from pyspark.sql.connect.client import DefaultChannelBuilder

    # The channel is left to the garbage collector: closing hangs while a result is half read.
    connection = DefaultChannelBuilder(url)
    channel = connection.toChannel()
    channel.close = lambda: None
    connection.toChannel = lambda: channel  # type: ignore[method-assign]
    return connection


def in_process_sessions(connection: Any, settings: Mapping[str, str]) -> Callable[[], Any]:
    """A maker of sessions with these settings, over a `shared_connection`."""
    from pyspark.sql.connect.session import SparkSession as ConnectSession

    def open_session() -> ConnectSession:
        session = ConnectSession(connection)
        # The exit hook would keep every session in memory until the process ends.
        atexit.unregister(session.client._on_exit)
        # There is no network between us, so nothing to reattach to or to retry.
        session.client.disable_reattachable_execute().set_retry_policies([])
        # Nor is a plan worth compressing. Unless it is told, the client asks the server about that.
        session.client._plan_compression_threshold, session.client._plan_compression_algorithm = -1, "NONE"
        vars(session.client)["parses_expressions"] = True
        stub = session.client._stub
        stub.ExecutePlan = partial(_whole_answer, stub.ExecutePlan)
        stub.Config = partial(_remembering_client_settings, stub.Config, {})
        session.conf._set_all(dict(settings), silent=False)
        return session

    return open_session


def _remembering_client_settings(
    send: Callable[..., Any], answers: dict[bytes, Any], request: Any, **options: Any
) -> Any:
    """Each `collect` asks the server how Python is to show bytes. The answer holds until any other request."""
    keys = [pair.key for pair in request.operation.get_with_default.pairs]
    if keys != ["spark.sql.execution.pyspark.binaryAsBytes"]:
        answers.clear()
        return send(request, **options)
    if (question := request.operation.SerializeToString()) not in answers:
        answers[question] = send(request, **options)
    return answers[question]


def _whole_answer(send: Callable[..., Any], request: Any, **options: Any) -> Iterator[Any]:
    """When Sail panics, its answer just stops, and the client would take the rows so far for all of them."""
    from pyspark.errors.exceptions.connect import SparkConnectException

    # Only then does a whole answer end with a mark.
    request.request_options.add().reattach_options.reattachable = True
    response = None
    for response in send(request, **options):
        yield response
    if response is None or not response.HasField("result_complete"):
        raise SparkConnectException(CUT_SHORT)


@shared_patch
def parsing_expressions() -> Iterator[None]:
    """Makes the `in_process_sessions` send a SQL expression as a message, wherever our parser can make one."""
    from pyspark.sql.connect.expressions import SQLExpression

    from pipetree_assets.engine import expression_parser

    as_text = SQLExpression.to_plan

    def to_plan(expression: Any, client: Any) -> Any:
        is_ours = getattr(client, "parses_expressions", False)
        parsed = expression_parser.parse_expression(expression._expr) if is_ours else None
        return as_text(expression, client) if parsed is None else copy.deepcopy(parsed)

    SQLExpression.to_plan = to_plan  # type: ignore[method-assign,assignment]
    yield
    SQLExpression.to_plan = as_text  # type: ignore[method-assign]


@contextmanager
def expressions_as_text(session: Any) -> Iterator[None]:
    """Suspends `parsing_expressions` for this session."""
    before, session.client.parses_expressions = session.client.parses_expressions, False
    try:
        yield
    finally:
        session.client.parses_expressions = before


def with_known_schema(frame: Any, schema: StructType) -> DataFrame:
    """Spares the request by which the frame would learn its schema."""
    frame._cached_schema = schema
    return frame


def unsent_query(session: Any, text: str) -> DataFrame:
    """`session.sql` would have the server parse the text once more, only to hear that it is no command."""
    from pyspark.sql.connect.dataframe import DataFrame as ConnectFrame
    from pyspark.sql.connect.plan import SQL

    return ConnectFrame(SQL(text), session)


def run_commands(session: Any, statements: Iterable[str]) -> None:
    """Sends SQL as it is, past all that edits this session's plans."""
    client = session.client
    for statement in statements:
        request = client._execute_plan_request_with_metadata()
        request.plan.command.sql_command.input.sql.query = statement
        type(client)._execute_and_fetch(client, request, {})


def send_queries_through(session: Any, run: Callable[[Callable[[], Any]], Any]) -> None:
    """Has `run` call each query of this session, which it may do more than once. Writes are not queries.

    For a result that is read piece by piece, the call ends with its first rows.
    """
    client = session.client
    fetch, stream = client._execute_and_fetch, client.to_table_as_iterator

    def fetch_all(request: Any, *args: Any, **options: Any) -> Any:
        if request.plan.HasField("root") or request.plan.command.HasField("checkpoint_command"):
            return run(lambda: fetch(copy.deepcopy(request), *args, **options))
        return fetch(request, *args, **options)

    def start(*args: Any) -> Iterator[Any]:
        parts, first = stream(*args), []
        for part in parts:
            first.append(part)
            if isinstance(part, pa.Table) and part.num_rows:
                break
        return chain(first, parts)

    client._execute_and_fetch = fetch_all
    client.to_table_as_iterator = lambda *args: run(partial(start, *args))
