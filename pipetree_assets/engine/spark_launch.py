"""Finds the process's Apache Spark session, or starts one. What we start lives as long as the process."""

import os
import re
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import IO, Any
from xml.etree import ElementTree

from filelock import FileLock
from pyspark.sql import SparkSession

from pipetree_assets.engine import pyspark_private
from pipetree_assets.engine.environment import variables
from pipetree_assets.engine.java import missing_java
from pipetree_assets.engine.memory import memory_limit
from pipetree_assets.engine.pyspark_private import jvm, remote
from pipetree_assets.errors import EngineError

_EVERYWHERE = {
    "spark.app.name": "pipetree",
    # Delta asks for these, and Spark's own copies win anyway.
    "spark.jars.excludes": (
        "org.apache.hadoop:hadoop-client-*,org.apache.parquet:*,org.apache.logging.log4j:*,org.slf4j:*,"
        "com.fasterxml.jackson.core:*,org.roaringbitmap:*"
    ),
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    # With isolation each table's session has a class loader of its own, and compiles the same code again.
    "spark.sql.artifact.isolation.enabled": "false",
    "spark.python.sql.dataFrameDebugging.enabled": "false",
}
_ON_ONE_MACHINE = {
    "spark.master": "local[*]",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    # Spark makes up a secret, without which its ports answer no other program.
    "spark.authenticate": "true",
    "spark.sql.shuffle.partitions": str(2 * (os.cpu_count() or 1)),
    "spark.databricks.delta.snapshotPartitions": "1",
    "spark.sql.sources.parallelPartitionDiscovery.threshold": "10000",
}
# For each Spark: the Delta Lake that is tested with it, and a pattern of the versions that are built for it.
_DELTA: dict[tuple[int, ...], tuple[str, str]] = {
    (3, 5): ("3.3.3", r"3\.[1-3]\."),
    (4, 0): ("4.0.1", r"4\.[0-4]\."),
    (4, 1): ("4.4.1", r"4\.[1-4]\."),
    (4, 2): ("4.4.1", r"4\.4\."),
}
_LARGEST_HEAP = 8 << 30
_JAVA_NEEDED = "Apache Spark needs Java 17 or later, and {}. Install it and set JAVA_HOME, or use --engine embedded."
_starting = threading.Lock()


@contextmanager
def root_session(
    start_spark: Callable[[dict[str, str]], Any], conf: Mapping[str, str], jars: Sequence[str], verbose: bool
) -> Iterator[Any]:
    with ExitStack() as stack:
        with _starting:
            active = remote.default_connect_session()
            if url := conf.get("spark.remote"):
                session: Any = stack.enter_context(_connected(url))
            elif active:
                session = active
            elif "SPARK_CONNECT_MODE_ENABLED" in os.environ:
                raise EngineError("PySpark serves one engine at a time in a process. Let the other run end first.")
            elif url := os.environ.get("SPARK_REMOTE"):
                session = stack.enter_context(_connected(url))
            elif jvm.has_context():
                session = start_spark({})
            elif "PYSPARK_GATEWAY_PORT" in os.environ:
                # Under spark-submit, which has chosen the master and the jars.
                session = start_spark(dict(conf))
            else:
                session = _launch(start_spark, conf, jars, verbose)
        yield session


@contextmanager
def _connected(url: str) -> Iterator[SparkSession]:
    if not url.startswith("sc://"):
        raise EngineError("spark.remote takes a URL such as sc://host:15002. For a master, set spark.master.")
    # `pyspark.sql.functions` chooses its client by this variable.
    with variables({"SPARK_CONNECT_MODE_ENABLED": "1"}), ExitStack() as stack:
        try:
            session = remote.connect(url)
            stack.callback(session.client.close)
            session.conf.get("spark.sql.ansi.enabled")
        except Exception as error:
            details = re.search(r'details = "(.*)"', str(error))
            cause = details[1] if details else str(error).partition("\n")[0]
            # What follows the address may be a token.
            raise EngineError(f"No Spark Connect session at {url.partition('/;')[0]}: {cause}") from None
        yield session


def _launch(
    start_spark: Callable[[dict[str, str]], Any], given: Mapping[str, str], jars: Sequence[str], verbose: bool
) -> SparkSession:
    if missing := missing_java():
        raise EngineError(_JAVA_NEEDED.format(missing))
    is_local = given.get("spark.master", "local").startswith("local")
    conf = _EVERYWHERE | (_ON_ONE_MACHINE | _heap() if is_local else {}) | dict(given)
    if conf.get("spark.master", "").startswith("local-cluster"):
        # Its executors are processes of their own, for which Spark makes up no secret.
        conf["spark.authenticate"] = given.get("spark.authenticate", "false")
    conf["spark.sql.extensions"] = _joined("io.delta.sql.DeltaSparkSessionExtension", given.get("spark.sql.extensions"))
    # A blank list says that Spark has the jars already.
    if given.get("spark.jars.packages") != "":
        conf["spark.jars.packages"] = _joined(delta_jar(), *jars, given.get("spark.jars.packages"))
    defaults = {
        "PYSPARK_PYTHON": given.get("spark.pyspark.python", sys.executable if is_local else None),
        "SPARK_LOCAL_IP": "127.0.0.1" if is_local else None,
        "DEFAULT_ARTIFACT_REPOSITORY": _maven_mirror(),
    }
    with ExitStack() as stack:
        stack.enter_context(variables({k: v for k, v in defaults.items() if v and k not in os.environ}))
        output = stack.enter_context(tempfile.TemporaryFile())
        try:
            if not jvm.has_jvm():
                # Two processes that download the same jar at once make each other fail.
                with FileLock(Path(tempfile.gettempdir(), f"pipetree-jars-{os.getuid()}.lock")):
                    jvm.launch_jvm(conf, 2 if verbose else output)
            return start_spark(conf)
        except Exception as error:
            raise EngineError(_why_not_started(f"{error}\n{_text(output)}")) from None


def launch_plain(scratch: Path, memory: str | None, verbose: bool) -> SparkSession:
    """A local Spark with no Delta Lake, which downloads nothing and keeps its own files in `scratch`."""
    conf = {name: value for name, value in (_EVERYWHERE | _ON_ONE_MACHINE).items() if "delta" not in value}
    conf |= _heap(memory) | {
        "spark.local.dir": str(scratch),
        "spark.sql.warehouse.dir": str(scratch / "warehouse"),
        "spark.driver.extraJavaOptions": f'"-Djava.io.tmpdir={scratch}" -XX:-UsePerfData',
    }
    with tempfile.TemporaryFile() as output:
        try:
            jvm.launch_jvm(conf, 2 if verbose else output)
            return SparkSession.builder.config(map=dict(conf)).getOrCreate()
        except Exception as error:
            log = f"{_text(output)}\n{error}".strip()
            is_old = "UnsupportedClassVersionError" in log
            raise EngineError("this Java is too old" if is_old else log.partition("\n")[0][:300]) from None


def delta_jar() -> str:
    """By Maven coordinate: in the version of an installed `delta-spark` that suits this Spark, or else as tested."""
    spark = pyspark_private.VERSION
    tested, suitable = _DELTA[min(spark, max(_DELTA))]
    try:
        delta = version("delta-spark")
    except PackageNotFoundError:
        delta = tested
    delta = delta if re.match(suitable, delta) else tested
    # Since 4.1, Delta is built for several Sparks, and the name says for which.
    for_spark = "" if delta.startswith(("3.", "4.0.")) else f"_{spark[0]}.{spark[1]}"
    return f"io.delta:delta-spark{for_spark}_{'2.12' if spark < (4, 0) else '2.13'}:{delta}"


def _heap(given: str | None = None) -> dict[str, str]:
    size = memory_limit(given) if given else min(memory_limit(None), _LARGEST_HEAP)
    return {"spark.driver.memory": f"{max(size >> 20, 1024)}m"}


def _joined(*lists: str | None) -> str:
    return ",".join(dict.fromkeys(item.strip() for items in lists if items for item in items.split(",")))


def _maven_mirror() -> str | None:
    """The mirror of Maven Central in the user's Maven settings, or else in the machine's."""
    maven = shutil.which("mvn")
    files = [
        Path.home() / ".m2/settings.xml",
        *([Path(maven).resolve().parents[1] / "conf/settings.xml"] if maven else []),
    ]
    for file in filter(Path.is_file, files):
        try:
            mirrors = ElementTree.parse(file).findall(".//{*}mirror")
        except ElementTree.ParseError as error:
            raise EngineError(f"The Maven settings in {file} can't be read: {error}.") from None
        for mirror in mirrors:
            of = {name.strip() for name in mirror.findtext("{*}mirrorOf", "").split(",")}
            if of & {"central", "*", "external:*"} and "!central" not in of:
                return mirror.findtext("{*}url", "").strip()
    return None


def _text(output: IO[bytes]) -> str:
    output.seek(0)
    return output.read().decode(errors="replace")


def _why_not_started(output: str) -> str:
    if missing := re.findall(r"(?:unresolved dependency|download failed): ([\w.-]+)#([\w.-]+);([\w.-]+)", output):
        return (
            f"Spark could not download {', '.join(dict.fromkeys(map(':'.join, missing)))}. Check the network, or name "
            "a mirror of Maven Central in ~/.m2/settings.xml. To use jars that you have, add "
            "--spark-conf spark.jars.packages= --spark-conf spark.jars=FILE,FILE."
        )
    if "UnsupportedClassVersionError" in output:
        return _JAVA_NEEDED.format("this one is older")
    cause = re.search(r"(?:Exception|Error): (.+)|(Invalid .+)", output)
    said = cause[cause.lastindex or 0] if cause else output.partition("\n")[0]
    return f"Apache Spark did not start: {said.rstrip('.')}. Check --spark-conf; --verbose shows Spark's own log."
