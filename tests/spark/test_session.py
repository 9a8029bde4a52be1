import os
import threading
import time

import pyarrow.parquet as pq
import pytest
from pyspark.sql import SparkSession

from pipetree_assets.logic.settings import Settings
from pipetree_assets.orchestration.spark_session import open_platform
from tests.support.project import Project

pytestmark = [pytest.mark.spark, pytest.mark.usefixtures("spark")]
LOGIC = """
from pyspark.sql import SparkSession, functions as F
from helpers.words import shout

def late(word):
    import suffix
    return word + suffix.TEXT

spark = SparkSession.builder.getOrCreate()
result = SparkSession.getActiveSession().table("word").select(F.udf(late)(F.udf(shout)("word")).alias("word"))
"""


def words(project, ending):
    project.write("data/word.parquet", [{"word": "hey"}])
    project.write("helpers/words.py", "def shout(word):\n    return word.upper()\n")
    project.write("suffix.py", f"TEXT = '{ending}'\n")
    project.write("loud.py", LOGIC)
    project.tables(
        word={"strategy": "replace"}, loud={"strategy": "replace", "logic": "loud.py", "depends_on": ["word"]}
    )


def test_modules_reach_udfs_and_edits_count_in_a_folder_of_any_name(tmp_path):
    project, warehouse = Project(tmp_path / "é [1] {a,b} 09:15 *", "spark"), tmp_path / "Žluť 50% #1 it's"
    project.warehouse = warehouse
    for ending in "!?":
        words(project, ending)
        project.build(warehouse=warehouse)
        found = (warehouse / "lake/loud").rglob("*.parquet")
        assert f"HEY{ending}" in [word for file in found for word in pq.read_table(file)["word"].to_pylist()]


def test_parquet_sources_of_any_name(project):
    names = ["09:15", "x[1]", "x1", "{a,b}", "a%20b"]
    for name in names:
        project.write(f"data/{name}.parquet", [{"name": name}])
    table = {"source": {"system": "s", "object": "t"}, "strategy": "append"}
    project.pipeline(
        {"systems": {"s": {"type": "parquet", "path": "data/*.parquet"}}, "lake": {"tables": {"t": table}}}
    )
    project.build()

    assert project.rows("lake.t", "name") == sorted(zip(names))


def test_the_active_session_lends_its_settings_and_stays_as_it_was(project, spark, request):
    own = {"spark.sql.session.timeZone": "Asia/Tokyo", "spark.sql.ansi.enabled": "false", "shop.token": "lent"}
    for name, value in own.items():
        spark.conf.set(name, value)
        request.addfinalizer(lambda name=name: spark.conf.unset(name))
    spark.range(1).createOrReplaceTempView("mine")
    request.addfinalizer(lambda: spark.catalog.dropTempView("mine"))

    def state():
        context, views = (
            spark.sparkContext,
            [view.name for view in spark.sql("show views").toDF("_", "name", "_").collect()],
        )
        return spark.conf.getAll, views, dict(context.environment), [*context._python_includes], dict(os.environ)

    before = state()
    logic = """
spark.range(1).createOrReplaceTempView("ours")
settings = "/".join(spark.conf.get(name) for name in ["shop.token", "shop.given", "spark.sql.ansi.enabled"])
spark.conf.set("shop.token", "changed")
result = spark.sql("select '" + settings + "' as a, string(timestamp_seconds(0)) as b, '${java.home}' as c", {})
"""
    project.write("t.py", logic)
    project.tables(t={"strategy": "replace", "logic": "t.py"})
    project.build(spark_conf={"shop.given": "given"})

    assert project.rows("lake.t", "a", "b", "c") == [("lent/given/true", "1970-01-01 00:00:00", "${java.home}")]
    assert state() == before
    assert SparkSession.getActiveSession() is spark and spark.range(3).count() == 3


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("spark.master", "local[7]", "Spark is running already, so spark.master can't change"),
        ("spark.executor.memory", "3g", "Spark is running already, so spark.executor.memory can't change"),
        ("spark.sql.session.timeZone", "CET", "is always UTC"),
        ("spark.sql.shuffle.partitions", "many", "Spark refuses the setting spark.sql.shuffle.partitions"),
    ],
)
def test_a_setting_that_would_not_count_is_refused(project, name, value, words):
    project.write("t.sql", "select 1 as id")
    project.tables(t={"strategy": "replace", "logic": "t.sql"})
    result = project.run(spark_conf={name: value}).results["lake.t"]

    assert result.error_type == "EngineError" and words in result.error_message


def test_a_fault_in_logic_is_a_line_without_a_java_stack(project, capfd):
    project.write("a.sql", "select regoin from range(1)")
    project.write("b.sql", "select 1 / id as n from range(1)")
    project.write(
        "c.py",
        "from pyspark.sql.functions import udf\nresult = spark.range(1).select(udf(lambda n: {}[n])('id').alias('n'))",
    )
    project.tables(**{file[0]: {"strategy": "replace", "logic": file} for file in ("a.sql", "b.sql", "c.py")})
    results = project.run().results

    for name, word in {"a": "`regoin`", "b": "DIVIDE_BY_ZERO", "c": "KeyError: 0"}.items():
        message = results[f"lake.{name}"].error_message
        assert word in message and "org.apache" not in message and len(message) < 500, message
    assert "org.apache" not in "".join(capfd.readouterr())


def test_the_catalog_follows_the_table(tmp_path, spark):
    project, other = Project(tmp_path / "a b's", "spark"), Project(tmp_path / "other", "spark")
    for rows in ([{"id": 1}], [{"id": 2, "more": "x"}]):
        project.write("data/listed.parquet", rows)
        project.tables(listed={"strategy": "replace"})
        result = project.build(catalog="spark_catalog", warehouse=project.warehouse)["lake.listed"]
        found = spark.table("spark_catalog.lake.listed").select(*rows[0])
        assert [row.asDict() for row in found.collect()] == rows
        assert project.version("lake.listed") == result.version_after

    other.write("data/listed.parquet", [{"id": 3}])
    other.tables(listed={"strategy": "replace"})
    result = other.run(catalog="spark_catalog", warehouse=other.warehouse).results["lake.listed"]
    assert "spark_catalog.lake.listed names another table" in result.error_message

    project.tables(
        named={"strategy": "replace", "renamed_from": "lake.listed", "source": {"system": "files", "object": "listed"}}
    )
    project.build(catalog="spark_catalog", warehouse=project.warehouse)
    assert [table.tableName for table in spark.sql("show tables in lake").collect()] == ["named"]
    assert spark.table("lake.named").first().id == 2
    place = ("--engine", "spark", "--catalog", "spark_catalog", "--warehouse", project.warehouse)
    assert project.invoke("drop", "named", "--yes", *place).exit_code == 0
    assert spark.sql("show tables in lake").collect() == []


def test_an_interrupt_ends_our_query_and_spares_others(tmp_path, spark):
    platform, errors = open_platform(Settings(str(tmp_path), "spark")), {}
    endless = "select sum(hash(id)) from range(0, 1000000000000000, 1, 1)"

    def query(name, session):
        try:
            session().sql(endless).collect()
        except Exception as error:
            errors[name] = str(error)

    sessions = {"ours": lambda: platform.engine.session, "theirs": lambda: spark}
    ours, theirs = threads = [threading.Thread(target=query, args=pair, daemon=True) for pair in sessions.items()]
    for thread in threads:
        thread.start()
    while len(spark.sparkContext.statusTracker().getActiveJobsIds()) < 2 and not errors:
        time.sleep(0.05)
    platform.engine.interrupt()
    ours.join(120)
    spared = theirs.is_alive()
    spark.sparkContext.cancelAllJobs()
    theirs.join(120)
    platform.close()

    assert "cancelled" in errors["ours"] and spared


def test_spark_connect(tmp_path, connect_server):
    project = Project(tmp_path)
    words(project, "!")
    done = project.command("run", "--engine", "spark", "--spark-conf", f"spark.remote={connect_server}", timeout=600)

    assert done.returncode == 0, done.stdout
    assert project.rows("lake.loud", "word") == [("HEY!",)]
