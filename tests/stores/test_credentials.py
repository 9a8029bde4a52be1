"""Our own check. No storage client is made here: one without credentials would ask the metadata address."""

from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import pytest
from dagster_deltalake.config import AzureConfig, S3Config

from pipetree_assets.engine.spark_stores import hadoop_access, mounted_path
from pipetree_assets.engine.token_endpoint import offering
from pipetree_assets.errors import EngineError, UsageError, WarehouseError
from pipetree_assets.storage import Tokens, locate, remote
from pipetree_assets.storage.credentials import store_options
from tests.support.credential import FakeCredential

ADLS = "abfss://lake@shop.dfs.core.windows.net"
APPLICATION = {"AZURE_CLIENT_ID": "id", "AZURE_CLIENT_SECRET": "secret", "AZURE_TENANT_ID": "tenant"}


@pytest.fixture(autouse=True)
def clients(monkeypatch):
    made = []
    monkeypatch.setattr(remote, "from_url", lambda root, **settings: made.append(root))
    return made


@pytest.fixture
def setenv(monkeypatch):
    return lambda variables: [monkeypatch.setenv(name, value) for name, value in variables.items()]


@pytest.mark.parametrize(
    ("root", "variables"),
    [
        ("s3://lake", {}),
        ("s3://lake", {"AWS_SECRET_ACCESS_KEY": "half"}),
        ("s3://lake", {"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": " "}),
        ("s3://lake", {"AWS_WEB_IDENTITY_TOKEN_FILE": "token"}),
        ("s3://lake", {"AWS_SKIP_SIGNATURE": "False", "PIPETREE_MACHINE_IDENTITY": "0"}),
        ("s3://lake", {"AZURE_STORAGE_ACCOUNT_KEY": "another store's"}),
        ("az://lake", {"AZURE_STORAGE_ACCOUNT_NAME": "shop"}),
        ("s3://lake", {"AWS_CONTAINER_CREDENTIALS_FULL_URI": "http://127.0.0.1/"}),
        (ADLS, APPLICATION | {"AZURE_TENANT_ID": ""}),
        (ADLS, {"AZURE_FABRIC_SESSION_TOKEN": "one of four"}),
    ],
)
def test_missing_credentials_are_refused_before_any_client_is_made(root, variables, setenv, clients):
    setenv(variables)
    with pytest.raises(WarehouseError, match=f"No credentials for {root}. Set A"):
        locate(f"{root}/warehouse")
    assert not clients


def test_a_run_without_credentials_fails_its_tables_with_that_message(project, clients):
    project.write("t.sql", "select 1 as id")
    project.tables(t={"strategy": "replace", "logic": "t.sql"})
    result = project.run(warehouse="s3://lake/warehouse").results["lake.t"]

    assert result.error_message.startswith("No credentials for s3://lake. Set AWS_ACCESS_KEY_ID") and not clients


def test_an_unknown_scheme_and_a_missing_account(setenv):
    with pytest.raises(UsageError, match="unknown kind of storage"):
        locate("gs://lake")
    setenv({"AZURE_STORAGE_ACCOUNT_KEY": "key"})
    with pytest.raises(WarehouseError, match="names no storage account"):
        locate("az://lake")


def test_a_class_wins_over_variables_for_its_own_store_only(setenv):
    setenv({"AWS_ACCESS_KEY_ID": "other", "AWS_DEFAULT_REGION": "eu-west-1", "AZURE_STORAGE_SAS_TOKEN": "sas\n"})
    given = S3Config(access_key_id="id", secret_access_key="secret", token="token").str_dict()

    assert store_options("s3://lake", given) == {
        "aws_access_key_id": "id",
        "aws_secret_access_key": "secret",
        "aws_session_token": "token",
        "aws_region": "eu-west-1",
    }
    assert store_options(ADLS, given) == {"azure_storage_sas_key": "sas"}


def test_hadoop_gets_azure_by_the_account(setenv):
    account, given = "shop.dfs.core.windows.net", AzureConfig(account_name="shop", account_key="key").str_dict()
    assert hadoop_access(locate("az://lake/w", options=given)) == (
        f"{ADLS}/w",
        {f"fs.azure.account.auth.type.{account}": "SharedKey", f"fs.azure.account.key.{account}": "key"},
    )

    setenv(APPLICATION)
    url, settings = hadoop_access(locate(f"{ADLS}/w"))
    assert (url, settings[f"fs.azure.account.oauth2.client.secret.{account}"]) == (f"{ADLS}/w", "secret")
    assert "/tenant/" in settings[f"fs.azure.account.oauth2.client.endpoint.{account}"]

    setenv({"AZURE_STORAGE_ENDPOINT": "http://127.0.0.1:10000/shop"})
    with pytest.raises(EngineError, match="Use --engine embedded"):
        hadoop_access(locate(f"{ADLS}/w"))


def test_the_credential_is_only_for_azure_storage_that_has_no_other(setenv):
    credential = FakeCredential("lent")
    tokens = Tokens(credential)
    assert [locate(ADLS, tokens=tokens).storage_options for _ in range(2)] == [{"azure_storage_token": "lent"}] * 2
    assert len(credential.scopes) == 1
    with pytest.raises(WarehouseError, match="No credentials for s3://lake"):
        locate("s3://lake", tokens=tokens)

    setenv({"AZURE_STORAGE_ACCOUNT_KEY": "key"})
    assert locate(ADLS, tokens=tokens).storage_options == {"azure_storage_account_key": "key"}


def test_the_embedded_engine_gets_tokens_only_at_the_secret_path_and_during_a_run():
    fetch = build_opener(ProxyHandler({})).open
    with offering(Tokens(FakeCredential("lent"))) as url:
        with fetch(url) as answer:
            assert b'"lent"' in answer.read()
        with pytest.raises(HTTPError, match="404"):
            fetch(url[:-1])
    with pytest.raises(HTTPError, match="404"):
        fetch(url)


def test_spark_on_databricks_gets_mounts_by_its_own_names(setenv):
    paths = ["/Volumes/a/b/c", "/dbfs/lake", "/tmp/lake"]
    assert list(map(mounted_path, paths)) == [f"file:{path}" for path in paths]
    setenv({"DATABRICKS_RUNTIME_VERSION": "17.3"})
    assert list(map(mounted_path, paths)) == ["dbfs:/Volumes/a/b/c", "dbfs:/lake", "file:/tmp/lake"]
