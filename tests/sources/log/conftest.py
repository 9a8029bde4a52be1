import pytest

from tests.conftest import require
from tests.support.databases import LoggingPostgres


@pytest.fixture(scope="session")
def logging_postgres():
    require(LoggingPostgres.program, "These tests need PostgreSQL: see .ci/run")
    with LoggingPostgres.started() as server:
        yield server


@pytest.fixture
def db(logging_postgres):
    """The server, without the tables, slots and publications of earlier tests."""
    logging_postgres.reset()
    return logging_postgres
