import pytest

from tests.conftest import require
from tests.support.databases import Postgres
from tests.support.targets import DuckDbReader, PostgresReader


@pytest.fixture(scope="package")
def server():
    require(Postgres.program, "These tests need PostgreSQL: see .ci/run")
    with Postgres.started() as server:
        server.execute("create role analyst; create role stranger; grant analyst to loader", None)
        yield server


@pytest.fixture
def postgres(server):
    return PostgresReader(server)


@pytest.fixture
def duck(project):
    return DuckDbReader(project.folder)


@pytest.fixture(params=[pytest.param("postgres", marks=[pytest.mark.services, pytest.mark.long]), "duck"])
def target(request):
    return request.getfixturevalue(request.param)
