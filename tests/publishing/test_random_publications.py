import os

import pytest

from tests.conftest import require
from tests.support.databases import Postgres
from tests.support.publishing_property import PARENTS, History
from tests.support.targets import DuckDbReader, PostgresReader


@pytest.fixture
def targets(project):
    require(Postgres.program, "This test needs PostgreSQL: see .ci/run")
    with Postgres.started() as server:
        yield {"server": PostgresReader(server), "file": DuckDbReader(project.folder)}


@pytest.mark.long
@pytest.mark.services
@pytest.mark.parametrize("seed", os.environ.get("PUBLISHING_SEEDS", "1").split(","))
def test_every_published_state_equals_a_computation_from_its_own_parents_and_each_target(project, targets, seed):
    def check(history):
        published = sorted((name, *row) for name, rows in history.published.items() for row in rows.items())
        sql = " union all ".join(f"select '{name}', id, v from lake.{name}" for name in PARENTS)
        for name, target in targets.items():
            assert sorted(target.sql(sql)) == published, (name, history.told)

    systems = {name: {"type": "sql", "url": target.url} for name, target in targets.items()}
    seen = History(project, int(seed), systems, {"publish_to": list(targets)}, check).play()

    assert seen["held back"] and seen["compared"] > 20, seen
