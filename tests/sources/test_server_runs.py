"""SQL Server, Kusto and custom sources in whole runs."""

import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from pipetree_assets.sources.secrets import VAULT_VARIABLE
from pipetree_assets.table.snapshot import RUN_LOG
from tests.support import sqlserver_types
from tests.support.credential import FakeCredential
from tests.support.kusto import Kusto, one_api_error, tenant
from tests.support.tds import PAUSED, Fault, SqlServer, people
from tests.support.tls import serve_tls, write_certificate
from tests.support.tsql import Relation
from tests.support.vault import vault

PLANTED = "pl4nted}S3cret/+="
LEAKY = """
class Source:
    def read(self, ctx):
        raise ValueError({"key": ctx.resolve(ctx.system.key)})
"""
FRAME = """
class Source:
    def read(self, ctx):
        rows = ctx.spark.range(ctx.system.rows).selectExpr("id", "timestamp_seconds(id * 7200) as `changed.at`")
        since = ctx.since.timestamp() if ctx.since else -1
        return rows.where(f"id * 7200 >= {since}").selectExpr("*", f"{since:.0f} as since")
"""


def table(system, name="dbo.t", incremental=None, strategy="scd1"):
    source = {"system": system, "object": name} | ({"incremental": {"column": incremental}} if incremental else {})
    return {"source": source, "strategy": strategy, "business_key": ["id"]}


def declare(project, systems, **tables):
    project.pipeline({"systems": systems, "lake": {"tables": tables}})


@pytest.fixture
def server(tmp_path):
    with SqlServer(write_certificate(tmp_path)) as server:
        server.database.tables["[dbo].[t]"] = people(3)
        yield server


@pytest.fixture
def cluster():
    with Kusto() as cluster:
        cluster.token, cluster.rows = FakeCredential().token, [[0], [1], [2]]
        yield cluster


def check_sql_server(project, server):
    """Types, both ways to sign in, a split read, a rowversion, and three failures."""
    credential, tables = FakeCredential(), server.database.tables
    server.token = credential.token
    tables["[dbo].[types]"], tables["[dbo].[t]"] = sqlserver_types.served(), people(2000)
    tables["[dbo].[versions]"] = Relation({"id": "int", "v": "timestamp"}, [(0, (7).to_bytes(8))])
    split = {"partitionColumn": "id", "lowerBound": 0, "upperBound": 2000, "numPartitions": 2}
    systems = {
        "plain": server.system(),
        "split": server.system(auth={"mode": "aad_token"}, encrypt=None, trust_server_certificate=True, **split),
        "wrong": server.system(auth={"mode": "password", "user": "reader", "password": "wrong"}),
    }
    declare(
        project,
        systems,
        types=table("plain", "dbo.types"),
        versions=table("plain", "dbo.versions", "v"),
        people=table("split"),
        refused=table("wrong"),
    )
    server.fault = Fault("close", after=600, times=1)
    results = project.run(credential=credential).results
    assert {name: (result.status, result.attempts) for name, result in results.items()} == {
        "lake.people": ("retried→succeeded", 2),
        "lake.refused": ("failed", 1),
        "lake.types": ("succeeded", 1),
        "lake.versions": ("succeeded", 1),
    }, str({name: result.error_message for name, result in results.items()})
    assert "Login failed" in results["lake.refused"].error_message
    assert project.rows("lake.people", "id") == [(number,) for number in range(2000)]
    expected = sqlserver_types.expected()
    assert project.types("lake.types") == {field.name: str(field.type) for field in expected.schema}
    assert project.rows("lake.types") == expected.to_pylist()

    tables["[dbo].[versions]"].rows += [(1, (6).to_bytes(8)), (2, (8).to_bytes(8)), (3, (10).to_bytes(8))]
    server.database.oldest_open_version = 9
    project.build(select=["versions"])
    assert project.rows("lake.versions", "id") == [(0,), (2,), (3,)]


def test_sql_server_on_the_embedded_engine(project, server):
    check_sql_server(project, server)


@pytest.mark.spark
def test_sql_server_through_jdbc(project, server):
    check_sql_server(project, server)


def test_sql_server_finds_hard_deletes_by_its_keys(project, server):
    rows = Relation({"id": "int", "v": "int"}, [(key, key) for key in range(4)])
    server.database.tables["[dbo].[t]"], declared = rows, table("hr", incremental="v", strategy="scd2")
    declared["source"]["incremental"]["deletes"] = "compare_keys"
    declare(project, {"hr": server.system()}, t=declared)
    project.build()
    del rows.rows[0]
    assert project.build()["lake.t"].snapshot_deleted == 1
    assert project.rows("lake.t", "id", "_is_deleted") == [(0, True), (1, False), (2, False), (3, False)]


def test_a_run_waits_for_a_paused_database_until_it_is_cancelled(project, server):
    declare(project, {"sql": server.system()}, t=table("sql"))
    server.refusals = [PAUSED]
    result = project.build()["lake.t"]
    assert (result.attempts, result.rows_inserted) == (1, 3)
    assert "Waited 1 s for the database" in result.notes[0]

    server.refusals = [PAUSED] * 99
    with subprocess.Popen(project.command_line("run"), stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        try:
            while len(server.refusals) > 97:
                assert process.poll() is None
                time.sleep(0.05)
            process.send_signal(signal.SIGINT)
            output = process.communicate(timeout=60)[0].decode()
        finally:
            process.kill()
    assert process.returncode == 130, output
    assert len(server.refusals) > 95


def test_a_partial_result_moves_neither_table_nor_watermark(project, server, cluster):
    systems = {"sql": server.system(), "kusto": cluster.system()}
    declare(project, systems, a=table("sql", incremental="id"), b=table("kusto", "T", "id"))
    project.build(credential=FakeCredential())
    server.database.tables["[dbo].[t]"], cluster.rows = people(1200), [[number] for number in range(1200)]

    server.fault, cluster.edit = Fault("between rows", 600), lambda frames: frames[-1].update(HasErrors=True)
    results = project.run(credential=FakeCredential()).results
    assert [(result.status, result.attempts) for result in results.values()] == [("failed", 3), ("failed", 1)]
    assert (project.version("lake.a"), project.version("lake.b")) == (0, 0)

    server.fault, cluster.edit = None, lambda frames: None
    server.refusals = [(40501, "The service is currently busy.")]
    cluster.refusals = [(429, one_api_error("TooManyRequests", "Throttled.", permanent=False))]
    for fqn, result in project.build(credential=FakeCredential()).items():
        assert (result.status, result.rows_inserted) == ("retried→succeeded", 1197)
        assert project.rows(fqn, "id") == [(number,) for number in range(1200)]
    assert cluster.queries[-1]["csl"].endswith(">= long(2) or isnull(['id'])")

    project.build(credential=FakeCredential(), select=["b"], run_options={"run_mode": "full"})
    assert cluster.queries[-1]["csl"] == "['T']"


def test_secrets_come_from_the_vault_and_a_missing_one_fails_one_table(project, server, monkeypatch):
    def system(secret):
        return server.system(auth={"mode": "password", "user": "reader", "password": {"secret": secret}})

    declare(project, {"known": system("sql"), "unknown": system("absent")}, a=table("known"), b=table("unknown"))
    credential = FakeCredential()
    with serve_tls(vault({"sql": server.password}, credential.token, [429], [])) as key_vault:
        for name, value in (key_vault.environment | {VAULT_VARIABLE: key_vault.url}).items():
            monkeypatch.setenv(name, value)
        results = project.run(credential=credential).results
    assert project.rows("lake.a", "id") == [(0,), (1,), (2,)]
    assert f"`absent` is not in the Key Vault {key_vault.url}" in results["lake.b"].error_message


def test_a_planted_secret_is_in_no_output_and_no_file(project, server, cluster):
    secret = {"secret": "planted"}
    project.write("leaky.py", LEAKY)
    with serve_tls(tenant("right", "token", [])) as login:
        application = {"mode": "app_secret", "appId": "app", "appSecret": secret, "authority": f"{login.url}/t"}
        systems = {
            "sql": server.system(auth={"mode": "password", "user": secret, "password": secret}),
            "kusto": cluster.system(auth=application),
            "own": {"type": "custom", "class": "leaky.Source", "key": secret},
        }
        declare(project, systems, **{name: table(name, "T") for name in systems})
        done = project.command("run", env=login.environment | {"PLANTED": PLANTED})
    assert done.returncode == 1, done.stderr
    logged = [message for (message,) in project.rows(RUN_LOG, "error_message")]
    assert len(logged) == 3 and all("***" in message for message in logged), logged
    assert "***" in done.stdout + done.stderr
    assert "pl4nted" not in done.stdout + done.stderr + repr(project.arrow(RUN_LOG).to_pylist())
    assert not [path for path, content in project.warehouse_bytes().items() if b"pl4nted" in content]


def test_a_custom_dataframe_has_a_watermark(project):
    project.write("frames.py", FRAME)
    for rows in (3, 5):
        system = {"type": "custom", "class": "frames.Source", "rows": rows}
        declare(project, {"own": system}, t=table("own", incremental="changed.at"))
        project.build()
    assert project.rows("lake.t", "id", "since") == [(0, -1), (1, 7200), (2, 7200), (3, 7200), (4, 7200)]


def test_the_custom_example_keeps_history(project):
    example = Path(__file__).parents[2] / "examples/custom_source"
    shutil.copytree(example, project.folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("warehouse"))
    project.build()
    with (project.folder / "helpdesk.sql").open("a") as dump:
        dump.write("UPDATE tickets SET status = 'closed', changed_at = '2026-03-04 10:00:00' WHERE ticket_id = 2;")
    project.build()
    assert project.rows("bronze.ticket", "ticket_id", "status", "_is_current") == [
        (1, "closed", True),
        (2, "closed", True),
        (2, "open", False),
        (3, "open", True),
    ]
