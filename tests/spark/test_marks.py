"""Apache Spark reads our deletion vectors, and we read its."""

import pytest

from tests.support.marks import QUERIES, SCD1, STAGES, answers, load, log_of, make_stages, marked_rows, towns
from tests.support.project import Project
from tests.support.spark import elsewhere

pytestmark = pytest.mark.spark


def ask(spark, folder, query):
    return list(map(tuple, spark.sql(query.format(f"delta.`{folder}`")).collect()))


def check_stages(spark, folder):
    for name in ("checkpoint", "plain"):
        assert [ask(spark, folder / name, query) for query in QUERIES] == answers(STAGES[name]), name


def test_spark_reads_our_marks_and_the_table_that_is_plain_again(spark, tmp_path):
    elsewhere(make_stages, tmp_path).result()
    check_stages(spark, tmp_path)


def test_the_marks_of_sparks_delete_are_read_and_merged(spark, tmp_path):
    project = Project(tmp_path)
    project.write("copy.sql", "select id, town from t")
    project.tables(t=SCD1, copy={"logic": "copy.sql", "depends_on": "auto", "strategy": "replace"})
    elsewhere(load, project, towns()).result()
    table = f"delta.`{project.warehouse}/lake/t`"
    spark.sql(f"alter table {table} set tblproperties ('delta.enableDeletionVectors' = true)")
    spark.sql(f"delete from {table} where id in (2, 3)")
    assert marked_rows(project) == 2

    elsewhere(load, project, {3: "Bern", 4: "Chur"}).result()

    expected = towns({2: "gone", 4: "Chur"})
    assert project.rows("lake.t", "id", "town") == project.rows("lake.copy", "id", "town") == expected
    assert ask(spark, project.warehouse / "lake/t", QUERIES[0]) == expected
    assert log_of(project).protocol.allows_vectors


def test_spark_itself_rewrites_a_file_with_too_many_changes_for_a_vector(spark, tmp_path, monkeypatch):
    monkeypatch.setenv("PIPETREE_FILE_SIZE", "16kB")
    project = Project(tmp_path, "spark")
    project.tables(t={"strategy": "scd1", "business_key": ["id"], "deletion_vectors": True})
    for price in (1, 2):
        project.write("data/t.parquet", [{"id": key, "text": f"{key * 7919:x}", "price": price} for key in range(3000)])
        project.build()
    assert project.rows("lake.t", "price") == [(2,)] * 3000
    # A file with patched columns has this name, and its bytes would have gone through the driver.
    assert not list(project.warehouse.glob("lake/t/v1-*/*/part-0.parquet"))
