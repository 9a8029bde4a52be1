import pytest

from tests.sources.log import test_changes
from tests.sources.log.conftest import db, logging_postgres  # noqa: F401
from tests.support.captured import capture, history

pytestmark = [pytest.mark.spark, pytest.mark.usefixtures("spark")]


def test_a_log_with_changed_keys_long_values_and_a_truncate(project, db):  # noqa: F811
    db.as_loader("create table t (id int primary key, v int, body text)")
    db.execute(f"insert into t values (1, 0, {test_changes.LONG.format(1)}), (5, 0, 'short')")
    capture(project, db, t={"merge": {"ignore_columns": ["v"]}})
    project.build()
    db.execute("""
        update t set v = 1; update t set id = 2 where id = 1;
        begin; truncate t; insert into t values (5, 3, 'short'), (6, 0, 'a');
        update t set body = 'b' where id = 6; commit
    """)
    project.build()
    body = db.execute(f"select {test_changes.LONG.format(1)}")
    assert history(project, "lake.t", "body") == {1: [body, "gone"], 2: [body, "gone"], 5: ["short"], 6: ["b"]}
    assert project.rows("lake.t", "id", "v") == [(1, 1), (2, 1), (5, 3), (6, 0)]
