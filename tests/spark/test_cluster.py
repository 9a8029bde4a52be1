import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pyspark
import pytest
import yaml

from tests.support.equal_tables import assert_equal_tables
from tests.support.flights import flights_project
from tests.support.java import QUICK_JAVA
from tests.support.project import Project
from tests.support.servers import free_ports, serving
from tests.support.spark import elsewhere

pytestmark = pytest.mark.spark
CODES = """
from pyspark.sql import functions as F

import naming

result = spark.table("gold.dim_airline").where("carrier = 'UA'").select(F.udf(naming.code)("carrier").alias("code"))
"""


@contextmanager
def standalone_cluster(folder):
    """A master and two workers. Gives the master's URL."""
    home, (port, *others) = Path(pyspark.__file__).parent, free_ports(4)
    url, logs = f"spark://127.0.0.1:{port}", [folder / f"{name}.log" for name in ("master", "first", "second")]
    env = {"SPARK_HOME": str(home), "SPARK_DAEMON_JAVA_OPTS": f"{QUICK_JAVA} -Dspark.master.rest.enabled=false"}
    roles = [["master.Master", "--port", port]]
    roles += [["worker.Worker", "--cores", 1, "--memory", "2g", "--work-dir", log.stem, url] for log in logs[1:]]
    with ExitStack() as stack:
        for (role, *options), log, pages in zip(roles, logs, others, strict=True):
            command = [home / "bin/spark-class", f"org.apache.spark.deploy.{role}", "--host", "127.0.0.1"]
            wait_until = stack.enter_context(serving([*command, "--webui-port", pages, *options], log, env))
            if log == logs[0]:
                wait_until(lambda: "I have been elected leader" in logs[0].read_text())
        wait_until(lambda: logs[0].read_text().count("Registering worker") == 2)
        yield url


def flights(folder):
    """January's first days, and a table whose UDF needs a module from beside the pipeline file."""
    project = flights_project(folder, months=[1])
    header, *lines = (folder / "data/flights.csv").read_text().splitlines(keepends=True)
    project.write("data/flights.csv", header + "".join(line for line in lines if int(line.split(",")[2]) <= 9))
    project.write("naming.py", "def code(carrier):\n    return carrier.lower()\n")
    project.write("codes.py", CODES)
    pipeline = yaml.safe_load(project.config.read_text())
    pipeline["gold"]["tables"]["codes"] = {"logic": "codes.py", "depends_on": "auto", "strategy": "replace"}
    project.pipeline(pipeline)
    return project


@pytest.mark.thorough
def test_the_flights_example_on_a_cluster_equals_the_embedded_engines(tmp_path):
    clustered, embedded = flights(tmp_path / "clustered"), flights(tmp_path / "embedded")
    other = elsewhere(Project.build, embedded)
    with standalone_cluster(tmp_path) as url:
        conf = {
            "spark.master": url,
            "spark.driver.host": "127.0.0.1",
            "spark.pyspark.python": sys.executable,
            "spark.driver.extraJavaOptions": QUICK_JAVA,
            "spark.executor.extraJavaOptions": QUICK_JAVA,
            "spark.sql.shuffle.partitions": 2,
            "spark.databricks.delta.snapshotPartitions": 1,
            "spark.locality.wait": 0,
        }
        options = [f"--spark-conf={name}={value}" for name, value in conf.items()]
        done = clustered.command("run", "--engine", "spark", *options, timeout=900)
    other.result()

    assert done.returncode == 0, done.stdout
    names = [line.split()[1] for line in done.stdout.splitlines()[1:]]
    assert len(names) == len(done.stderr.splitlines()) == 7, done.stdout + done.stderr
    assert_equal_tables(clustered, embedded, names)
    assert clustered.rows("gold.codes", "code") == [("ua",)]
    for worker in ("first", "second"):
        assert "Finished task" in next((tmp_path / worker).glob("app-*/*/stderr")).read_text()
