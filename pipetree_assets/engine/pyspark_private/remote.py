"""Sessions on a Spark Connect server that is not ours."""

import copy
import sys
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from pipetree_assets.engine.pyspark_private import VERSION


def default_connect_session() -> Any:
    """The Connect session that the process has made for itself, if any."""
    module = sys.modules.get("pyspark.sql.connect.session")
    session = module and module.SparkSession._default_session
    return None if session is None or session.is_stopped else session


def connect(url: str) -> Any:
    """A session that does not become the process's default. Its client gives up in seconds, not in ten minutes."""
    from pyspark.sql.connect.session import SparkSession as ConnectSession

    session = ConnectSession(url)
    if VERSION < (4, 0):
        vars(session.client)["_retry_policy"]["max_retries"] = 3
    else:
        from pyspark.sql.connect.client.retries import DefaultPolicy

        session.client.set_retry_policies([DefaultPolicy(max_retries=3)])
    return session


def sibling_session(session: Any) -> Any:
    """A new session on the same Connect server."""
    from pyspark.sql.connect.session import SparkSession as ConnectSession

    channel = copy.deepcopy(session.client._builder)
    (channel._params if VERSION >= (4, 0) else channel.params).pop(channel.PARAM_SESSION_ID, None)
    return ConnectSession(channel)


def release_session(session: Any) -> None:
    """Frees a session on its server. `stop` would also end a server that PySpark has started."""
    if VERSION >= (4, 0):
        session.client.release_session()
    session.client.close()


def refuse_in_sql(session: Any, unwanted: str, refusal: Callable[[], Exception]) -> None:
    """Makes this session raise rather than send a statement or an expression whose SQL holds the unwanted text."""

    def holds_it(message: Any) -> bool:
        for field, value in message.ListFields():
            if isinstance(value, str):
                if field.containing_type.name in ("SQL", "SqlCommand", "ExpressionString") and unwanted in value:
                    return True
            elif field.message_type:
                several = value.values() if isinstance(value, Mapping) else value
                parts = [value] if hasattr(value, "ListFields") else several
                if any(hasattr(part, "ListFields") and holds_it(part) for part in parts):
                    return True
        return False

    def checked(send: Callable[..., Any], request: Any, **options: Any) -> Any:
        if unwanted.encode() in request.SerializeToString() and holds_it(request):
            raise refusal()
        return send(request, **options)

    stub = session.client._stub
    stub.ExecutePlan, stub.AnalyzePlan = partial(checked, stub.ExecutePlan), partial(checked, stub.AnalyzePlan)
