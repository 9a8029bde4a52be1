"""Spark Connect's plans, which the embedded engine's dialect rewrites. A `relation` is the protocol's message."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql.types import DataType

from pipetree_assets.engine.pyspark_private.in_process import expressions_as_text
from pipetree_assets.engine.pyspark_private.sessions import shared_patch


def relation_of(frame: Any) -> Any:
    """Its SQL expressions are as they were written."""
    with expressions_as_text(frame.sparkSession):
        return frame._plan.plan(frame.sparkSession.client)


def with_relation(frame: Any, relation: Any) -> DataFrame:
    """A frame that computes this relation in place of the frame's own."""
    from pyspark.sql.connect.dataframe import DataFrame as ConnectFrame
    from pyspark.sql.connect.plan import LogicalPlan

    class Rewritten(LogicalPlan):
        def plan(self, session: object) -> Any:
            own = type(relation)()
            own.CopyFrom(relation)
            # Columns taken from the new frame refer to it by this id.
            own.common.plan_id = self._plan_id
            return own

    # The original plan stays alive as the child, since it holds on to what the server caches for it.
    return ConnectFrame(Rewritten(frame._plan), frame.sparkSession)


@contextmanager
def editing_plans(session: Any, query: Callable[[Any], object], command: Callable[[Any], object]) -> Iterator[None]:
    """Lets the two functions change each relation and each command, in place, before this session sends it."""
    client = session.client
    send_query, send_command = client._set_relation_in_plan, client.execute_command

    def edit_query(plan: Any, relation: Any) -> None:
        query(relation)
        send_query(plan, relation)

    def edit_command(message: Any, *args: Any, **options: Any) -> Any:
        command(message)
        return send_command(message, *args, **options)

    client._set_relation_in_plan, client.execute_command = edit_query, edit_command
    try:
        with _telling_dicts_from_subsets(), expressions_as_text(session):
            yield
    finally:
        del client._set_relation_in_plan, client.execute_command


@contextmanager
def noting_failures(session: Any) -> Iterator[list[Exception]]:
    """Gives a list that gains the error of each query that fails meanwhile, whoever catches it."""
    client, failures = session.client, []
    fetch = client._execute_and_fetch

    def noted(*args: Any, **options: Any) -> Any:
        try:
            return fetch(*args, **options)
        except Exception as error:
            failures.append(error)
            raise

    client._execute_and_fetch = noted
    try:
        yield failures
    finally:
        client._execute_and_fetch = fetch


@contextmanager
def watching_settings(session: Any, on_change: Callable[[str], None]) -> Iterator[None]:
    """Calls the function with the name of each setting of this session, before that gets another value."""
    client = session.client
    send = client.config

    def watched(operation: Any) -> Any:
        wanted = {pair.key: pair.value for pair in operation.set.pairs} | dict.fromkeys(operation.unset.keys)
        for name, value in wanted.items():
            if str(session.conf.get(name, None)).lower() != str(value).lower():
                on_change(name)
        return send(operation)

    client.config = watched
    try:
        yield
    finally:
        del client.config


def registered_functions(session: Any) -> set[str]:
    """The Python functions that were registered for this session's SQL since the first call, in lower case."""
    client = session.client
    if "registered_functions" not in vars(client):
        register, client.registered_functions = client.register_udf, set()

        def noted(*args: Any, **options: Any) -> str:
            client.registered_functions.add((name := register(*args, **options)).lower())
            return name

        client.register_udf = noted
    return client.registered_functions


@shared_patch
def _telling_dicts_from_subsets() -> Iterator[None]:
    """Connect sends `fillna({"a": x})` as `fillna(x, ["a"])`, which skips a column of another type than x.

    With its one entry twice, the plan is that of a dict again.
    """
    from pyspark.sql.connect.dataframe import DataFrame as ConnectFrame

    plain = ConnectFrame.fillna

    def fillna(frame: Any, value: Any, subset: Any = None) -> Any:
        filled: Any = plain(frame, value, subset)
        if isinstance(value, dict) and len(value) == 1:
            filled._plan.cols, filled._plan.values = [*filled._plan.cols] * 2, [*filled._plan.values] * 2
        return filled

    ConnectFrame.fillna = fillna  # type: ignore[method-assign,assignment]
    yield
    ConnectFrame.fillna = plain  # type: ignore[method-assign]


def data_type_of(message: Any) -> DataType:
    from pyspark.sql.connect.types import proto_schema_to_pyspark_data_type

    return proto_schema_to_pyspark_data_type(message)
