import gc
import os
import shutil
import signal
import tempfile

import pytest

from pipetree_assets.logic import platform
from pipetree_assets.logic.handover.local_spark import LocalSpark
from tests.support.java import QUICK_JAVA
from tests.support.project import Project

# Nothing of the developer's own set-up may reach the tests, and nothing of the tests may leave the machine.
for name in list(os.environ):
    if name.startswith(("PIPETREE_", "AZURE_", "DAGSTER_HOME")) or (
        name.startswith("AWS_") and name != "AWS_CA_BUNDLE"
    ):
        del os.environ[name]
os.environ |= {"DAGSTER_DISABLE_TELEMETRY": "1", "RUNTIME__DLTHUB_TELEMETRY": "false", "SPARK_LOCAL_IP": "127.0.0.1"}
_CACHE = tempfile.TemporaryDirectory(prefix="pipetree-cache-")
os.environ["PIPETREE_CACHE_DIR"] = _CACHE.name
# By default, a tenth of the tests' time goes into looking through the libraries' objects for garbage.
gc.set_threshold(50_000, 20, 20)
# A shell's background job ignores SIGINT. Dagster would copy that to SIGTERM, and child processes would inherit both.
signal.signal(signal.SIGINT, signal.default_int_handler)
JAVA_HOME = os.environ.get("JAVA_HOME")


def require(is_there, reason):
    """Skips with a visible reason; in CI, where everything is installed, fails."""
    if not is_there:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Starting Java takes as long as a hundred other tests, so `make test` has only a sample of those that need it."""
    for item in items:
        if item.get_closest_marker("thorough") or (_uses_java(item) and not item.get_closest_marker("sample")):
            item.add_marker(pytest.mark.long)


def _uses_java(item):
    return item.get_closest_marker("spark") or "java" in item.fixturenames


def pytest_runtest_setup(item):
    if item.get_closest_marker("spark"):
        require(shutil.which("java"), "Apache Spark needs Java 17 or later")


@pytest.fixture
def project(tmp_path, request):
    """Runs on Apache Spark in a test with the marker `spark`."""
    return Project(tmp_path, "spark" if request.node.get_closest_marker("spark") else "embedded")


@pytest.fixture
def java(monkeypatch):
    # A test may ask for it only as it runs, when Java has been hidden already.
    if JAVA_HOME:
        monkeypatch.setenv("JAVA_HOME", JAVA_HOME)
    else:
        monkeypatch.delenv("JAVA_HOME", raising=False)
    require(shutil.which("java"), "Hand-over needs Java 17 or later")


@pytest.fixture(autouse=True)
def _java_only_on_request(request):
    """Any failure of logic is tried on Apache Spark, whose start takes many seconds."""
    if not _uses_java(request.node):
        request.getfixturevalue("no_java")


@pytest.fixture
def no_java(monkeypatch):
    monkeypatch.setenv("JAVA_HOME", "/no/java")


@pytest.fixture(scope="session")
def _one_spark():
    spark = LocalSpark("1GB")
    spark.close, close = lambda: None, spark.close
    yield spark
    close()


@pytest.fixture
def shared_spark(java, _one_spark, monkeypatch):
    """The runs in this process share one real child process, as each start of Spark takes many seconds."""
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", QUICK_JAVA)
    monkeypatch.setattr(platform, "LocalSpark", lambda memory_limit: _one_spark)
    return _one_spark
