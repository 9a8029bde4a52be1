"""The classic client's JVM."""

from collections.abc import Mapping
from typing import IO, Any

from pyspark import SparkConf, SparkContext
from pyspark.java_gateway import launch_gateway
from pyspark.sql import SparkSession


def has_context() -> bool:
    return SparkContext._active_spark_context is not None


def has_jvm() -> bool:
    return SparkContext._gateway is not None


def launch_jvm(conf: Mapping[str, str], output: IO[bytes] | int) -> None:
    """As the first SparkContext would, but with Java's output sent to a file of our choice."""
    launch_conf = SparkConf(loadDefaults=False).setAll(list(conf.items()))
    SparkContext._ensure_initialized(gateway=launch_gateway(launch_conf, {"stdout": output, "stderr": output}))


def activate_in_jvm(session: Any) -> None:
    """Spark parses expressions by the settings of the thread's active session, not of their frame's."""
    finder = getattr(SparkSession, "_get_j_spark_session_class", lambda jvm: jvm.SparkSession)
    finder(session._jvm).setActiveSession(session._jsparkSession)


def replace_worker_paths(context: SparkContext, old: set[str], new: set[str]) -> None:
    """Changes where the workers of UDFs import from. The list is a new one, as other threads may be reading the old."""
    context._python_includes = [*(path for path in context._python_includes or [] if path not in old), *sorted(new)]
