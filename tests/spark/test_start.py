"""Each start that fails gives one message, and nothing else."""

import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib.metadata import PackageNotFoundError

import pytest

from pipetree_assets.engine import pyspark_private, spark_launch
from pipetree_assets.errors import EngineError
from pipetree_assets.logic.settings import Settings
from pipetree_assets.orchestration.spark_session import open_platform
from tests.support.servers import free_ports


def failure(project, *settings, env=None):
    project.write("t.sql", "select 1 as id")
    project.tables(t={"strategy": "replace", "logic": "t.sql"})
    options = [word for setting in settings for word in ("--spark-conf", setting)]
    done = project.command("run", "--engine", "spark", *options, env=env)
    _, line = done.stdout.splitlines()
    assert done.returncode == 1 and len(done.stderr.splitlines()) == 1, done.stderr
    return line.partition("EngineError: ")[2]


def test_without_java(project):
    message = failure(project, env={"JAVA_HOME": str(project.folder)})
    assert message.startswith("Apache Spark needs Java 17 or later") and "--engine embedded" in message


@pytest.mark.parametrize(
    ("spark", "installed", "jar"),
    [
        ((3, 5), "3.2.0", "delta-spark_2.12:3.2.0"),
        ((3, 5), "4.4.1", "delta-spark_2.12:3.3.3"),
        ((4, 0), None, "delta-spark_2.13:4.0.1"),
        ((4, 0), "4.4.1", "delta-spark_4.0_2.13:4.4.1"),
        ((4, 1), "4.0.1", "delta-spark_4.1_2.13:4.4.1"),
        ((4, 2), None, "delta-spark_4.2_2.13:4.4.1"),
    ],
)
def test_the_delta_jar_suits_the_spark(monkeypatch, spark, installed, jar):
    def version(name):
        if installed is None:
            raise PackageNotFoundError(name)
        return installed

    monkeypatch.setattr(spark_launch, "version", version)
    monkeypatch.setattr(pyspark_private, "VERSION", spark)
    assert spark_launch.delta_jar() == f"io.delta:{jar}"


def test_without_a_connect_server(project):
    address = f"sc://127.0.0.1:{free_ports(1)[0]}"
    message = failure(project, f"spark.remote={address}/;user_id=private")
    assert message.startswith(f"No Spark Connect session at {address}: ") and "private" not in message


@pytest.mark.spark
def test_jars_that_the_maven_mirror_lacks(project):
    asked = []

    class Mirror(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(404)

        do_HEAD = do_GET

        def log_message(self, *_):
            asked.append(self.path)

    with HTTPServer(("127.0.0.1", 0), Mirror) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        mirror = f"<mirror><mirrorOf>*</mirrorOf><url>http://127.0.0.1:{server.server_port}/maven/</url></mirror>"
        settings = f'<settings xmlns="http://maven.apache.org/SETTINGS/1.0.0"><mirrors>{mirror}</mirrors></settings>'
        project.write(".m2/settings.xml", settings)
        message = failure(project, f"spark.jars.ivy={project.folder}/ivy", env={"HOME": str(project.folder)})
        server.shutdown()

    assert message.startswith(f"Spark could not download {spark_launch.delta_jar()}. ")
    assert asked[0].startswith("/maven/io/delta/")


def test_the_embedded_engine_of_another_run_is_not_taken_for_spark(tmp_path):
    with closing(open_platform(Settings(str(tmp_path)))) as embedded:
        assert embedded.engine.name == "embedded"
        with pytest.raises(EngineError, match="one engine at a time"):
            assert open_platform(Settings(str(tmp_path), "spark")).engine
