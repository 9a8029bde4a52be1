"""PySpark's private names stay in one package, and its patches last no longer than the runs that need them."""

import ast
import logging
import os
import re
from contextlib import ExitStack, closing
from pathlib import Path

import pyspark
import pytest
from pyspark.sql import SparkSession

import pipetree_assets
from pipetree_assets.logic.settings import Settings
from pipetree_assets.orchestration.spark_session import open_platform

PACKAGE = Path(pipetree_assets.__file__).parent
ALLOWED = ("engine/pyspark_private/",)
UNDOCUMENTED = ("pyspark.sql.connect", "pyspark.sql.classic", "pyspark.sql.pandas", "pyspark.java_gateway")
# The messages of Spark Connect are a published protocol.
PROTOCOL = "pyspark.sql.connect.proto"
LOGGERS = ["SQLQueryContextLogger", "DataFrameQueryContextLogger", "pyspark.sql.connect.logging"]


@pytest.fixture(scope="module")
def private_names():
    """The attributes with a leading underscore that PySpark's sessions, frames and contexts define."""
    folder = Path(pyspark.__file__).parent
    files = [file for part in ("core", "sql", "errors") for file in (folder / part).rglob("*.py")]
    defined = re.compile(r"(?:def |self\.|cls\.|^    )(_[a-z]\w*)", re.MULTILINE)
    names = {name for file in files if "tests" not in file.parts for name in defined.findall(file.read_text())}
    # These are public on every named tuple.
    return names - {"_replace", "_asdict", "_fields"}


def private_uses(source, private_names):
    """Private names of PySpark in a module, but for those that the module defines itself."""
    nodes = list(ast.walk(ast.parse(source)))
    own = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    for node in nodes:
        match node:
            case ast.Attribute(value=ast.Name(id="self" | "cls") | ast.Call(func=ast.Name(id="super"))):
                pass
            case ast.Attribute(attr=name) | ast.Constant(value=str(name)) if name in private_names - own:
                yield name
            case ast.Import() | ast.ImportFrom():
                names = [".".join(filter(None, [getattr(node, "module", ""), alias.name])) for alias in node.names]
                names = [name for name in names if not name.startswith(PROTOCOL)]
                yield from (name for name in names if name.startswith(UNDOCUMENTED) or re.match(r"pyspark.*\._", name))


def test_no_other_module_uses_private_names(private_names):
    modules = {file.relative_to(PACKAGE).as_posix(): file.read_text() for file in PACKAGE.rglob("*.py")}
    uses = {
        name: list(private_uses(source, private_names))
        for name, source in modules.items()
        if not name.startswith(ALLOWED) and re.search("pyspark|engine", source)
    }
    assert {name: found for name, found in uses.items() if found} == {}


@pytest.mark.parametrize(
    "source",
    [
        "self._session._jvm",
        "vars(frame)['_plan']",
        "from pyspark.sql import connect",
        "from pyspark.sql.types import _parse_datatype_string",
    ],
)
def test_each_kind_of_use_is_seen(source, private_names):
    assert list(private_uses(source, private_names))


def patchable():
    loggers = [logging.Logger.manager.loggerDict.get(name) for name in LOGGERS]
    filters = [found for logger in loggers for found in getattr(logger, "filters", [])]
    variables = [os.environ.get(name) for name in ("SPARK_CONNECT_MODE_ENABLED", "SPARK_REMOTE")]
    return vars(SparkSession)["getActiveSession"], SparkSession.Builder.getOrCreate, filters, variables


@pytest.mark.parametrize("engine", ["embedded", pytest.param("spark", marks=pytest.mark.spark)])
def test_two_runs_that_overlap_leave_pyspark_as_it_was(tmp_path, engine, request):
    if engine == "spark":
        request.getfixturevalue("spark")
    before = patchable()
    with ExitStack() as first, ExitStack() as second:
        for run in (first, second):
            platform = run.enter_context(closing(open_platform(Settings(str(tmp_path), engine))))
            session = run.enter_context(platform.engine.private_session())
        assert SparkSession.getActiveSession() is session and SparkSession.builder.getOrCreate() is session
        active, create, filters, variables = patchable()
        first.close()
        assert patchable() == (active, create, filters[1::2], variables) != before
        assert (active is not before[0]) == (engine == "spark")
    assert patchable() == before
