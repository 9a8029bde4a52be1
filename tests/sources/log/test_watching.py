"""`pipetree run --watch` on a database's log."""

import signal

import pytest

from tests.support.captured import capture, history
from tests.support.watching import watching


@pytest.mark.long
def test_it_outlasts_the_server_and_misses_no_version(project, db):
    db.as_loader("create table t (id int primary key, v text); insert into t values (1, 'a')")
    capture(project, db, t={})
    with watching(project) as watch:
        watch.until_it_says("inserted=1")
        db.execute("update t set v = 'b'")
        watch.until_it_says("updated=1")
        db.kill()
        try:
            watch.until_it_says(" failed ")
        finally:
            db.start()
        db.execute("update t set v = 'c'; update t set v = 'd'")
        watch.until_it_says(" succeeded ", times=3)
        watch.until(lambda: len(project.rows("lake.t")) == 4)
        assert watch.end(signal.SIGTERM) == 0
    assert history(project, "lake.t") == {1: ["a", "b", "c", "d"]}
    assert project.rows("_meta.pipeline_run_log", "status").count(("failed",)) == 1
