"""Delta's own reader, on the log entries that we write ourselves."""

from collections import Counter
from functools import reduce

import pytest
from deltalake import DeltaTable

from tests.support.embedded_runs import ORDERED, make_every_kind_of_commit, patch_columns_of_files
from tests.support.merge_model import ranks
from tests.support.project import Project, read_delta
from tests.support.spark import elsewhere

pytestmark = pytest.mark.spark


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("commits"))
    elsewhere(make_every_kind_of_commit, project).result()
    return project


def read(spark, project, name, version):
    session = spark.newSession()
    session.conf.set("spark.sql.session.timeZone", "UTC")
    # Otherwise Spark hands its filters to Parquet in the Julian calendar, which lacks ten days of 1582.
    session.conf.set("spark.sql.datetime.java8API.enabled", "true")
    return session.read.format("delta").option("versionAsOf", version).load(str(project.warehouse / name))


def test_every_kind_of_commit_reads_as_in_deltalake(spark, written):
    versions = [("lake/changing", version) for version in range(5)]
    versions += [("lake/sorted", 4), ("_meta/pipeline_run_log", written.version("_meta.pipeline_run_log"))]
    assert len(written.delta("lake.sorted").file_uris()) == 1, "not compacted"
    for name, version in versions:
        found = read(spark, written, name, version).toArrow()
        expected = read_delta(DeltaTable(written.warehouse / name, version=version))
        rows = [Counter(ranks(row, found.column_names) for row in side.to_pylist()) for side in (found, expected)]
        assert found.column_names == expected.column_names and rows[0] == rows[1] and rows[0], (name, version)
    history = spark.sql(f"describe history delta.`{written.warehouse}/lake/changing`").collect()
    assert [entry.engineInfo for entry in history] == ["pipetree-assets"] * 5


def test_skipping_by_our_statistics_loses_no_row(spark, written):
    table = read(spark, written, "lake/sorted", 3)
    literals = {
        "n": [f"{value}L" for value in ORDERED["n"].to_pylist()],
        "a b.c": [f"'{value}'" for value in ORDERED["a b.c"].to_pylist()],
        "day": [f"date'{value}'" for value in ORDERED["day"].to_pylist()],
        "at": [f"timestamp'{value}'" for value in ORDERED["at"].to_pylist()],
    }
    tests = [f"`{name}` = {value}" for name, values in literals.items() for value in values]
    tests += ["real > 2", f"money = {ORDERED['money'][1]}"]
    matches = [table.where(test).selectExpr(f"{number} as number") for number, test in enumerate(tests)]

    assert sorted(row.number for row in reduce(type(table).union, matches).collect()) == list(range(len(tests)))
    assert (len(table.inputFiles()), len(table.where(f"n = {2**53}L").inputFiles())) == (4, 1)


def test_files_with_patched_columns_are_read(spark, tmp_path):
    project = Project(tmp_path)
    elsewhere(patch_columns_of_files, project).result()
    # The embedded engine gives its files random names.
    assert any(uri.endswith("/part-0.parquet") for uri in project.delta("lake.patched").file_uris())
    table = read(spark, project, "lake/patched", 1)
    assert sorted(map(tuple, table.where("price > 1").select("k", "text").collect())) == [
        (key, f"{key * 7919:x}") for key in range(0, 3000, 50)
    ]
    assert table.where("price = 1").count() == 2940
