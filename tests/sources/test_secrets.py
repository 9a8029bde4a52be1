import json
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from urllib.parse import quote, quote_plus

import pytest

from pipetree_assets.errors import PipetreeError, SourceError, TransientError
from pipetree_assets.sources.secrets import VAULT_VARIABLE, Secrets
from tests.support.credential import FakeCredential
from tests.support.tls import serve_tls
from tests.support.vault import vault


@pytest.fixture(autouse=True)
def no_vault(monkeypatch):
    monkeypatch.delenv(VAULT_VARIABLE, raising=False)


@pytest.fixture
def key_vault(monkeypatch):
    credential, refusals, requests = FakeCredential(), [], []
    with serve_tls(vault({"hr-sql-host": "db.example"}, credential.token, refusals, requests)) as server:
        for name, value in (server.environment | {VAULT_VARIABLE: server.url}).items():
            monkeypatch.setenv(name, value)
        yield SimpleNamespace(secrets=Secrets(credential=credential), refusals=refusals, requests=requests)


def knowing(*values):
    secrets = Secrets(lambda name: values[int(name)])
    secrets.resolve([{"secret": str(index)} for index in range(len(values))])
    return secrets


def test_values_are_resolved_at_any_depth(monkeypatch):
    monkeypatch.setenv("HR_SQL_HOST", "db.example")
    monkeypatch.setenv("STAGE", "prod")
    written = {
        "a": [{"b": {"secret": "hr-sql host"}}, 7],
        "set": {"env": "STAGE", "default": "dev"},
        "unset": {"env": "NO_SUCH_VARIABLE", "default": 1433},
        "plain": {"secret": "x", "other": None},
    }
    secrets = Secrets()
    assert secrets.resolve(written) == written | {"a": [{"b": "db.example"}, 7], "set": "prod", "unset": 1433}
    assert secrets.redact("prod db.example") == "prod ***"


@pytest.mark.parametrize(
    ("resolver", "value", "message"),
    [
        (None, {"secret": "no-such-secret"}, "environment variable NO_SUCH_SECRET"),
        (None, {"env": "NO_SUCH_VARIABLE"}, "NO_SUCH_VARIABLE is not set"),
        ({}.get, {"secret": "a"}, "unknown to the run's secret resolver"),
        ({}.__getitem__, {"secret": "a"}, "unknown to the run's secret resolver"),
        (int, {"secret": "a"}, "resolver failed on `a`: ValueError"),
        (str.encode, {"secret": "a"}, "gave bytes"),
    ],
)
def test_a_missing_value_says_where_it_was_looked_for(resolver, value, message):
    with pytest.raises(SourceError, match=message):
        Secrets(resolver).resolve(value)


def test_the_vault_is_asked_once_whatever_the_threads(key_vault, monkeypatch):
    monkeypatch.setenv("HR_SQL_HOST", "not this")
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(key_vault.secrets.resolve, [{"secret": "hr-sql-host"}] * 8)) == {"db.example"}
    assert key_vault.requests == ["hr-sql-host"]
    assert key_vault.secrets.redact("db.example fake-token") == "*** ***"


def test_a_resolver_comes_before_the_vault(key_vault):
    assert Secrets(str.upper).resolve({"secret": "hr-sql-host"}) == "HR-SQL-HOST"
    assert key_vault.requests == []


@pytest.mark.parametrize(
    ("name", "refusals", "kind", "message"),
    [
        ("absent", [], SourceError, "`absent` is not in the Key Vault https://127.0.0.1"),
        ("hr_sql_host", [], SourceError, "only letters, digits and `-`"),
        ("hr-sql-host", [403], SourceError, "Key Vault Secrets User"),
        ("hr-sql-host", [429] * 3, TransientError, "can't be read from the Key Vault"),
        ("hr-sql-host", [503] * 3, TransientError, "can't be read from the Key Vault"),
    ],
)
def test_the_vaults_refusals_are_explained_and_not_remembered(key_vault, name, refusals, kind, message):
    key_vault.refusals += refusals
    with pytest.raises(kind, match=message):
        key_vault.secrets.resolve({"secret": name})
    assert key_vault.secrets.resolve({"secret": "hr-sql-host"}) == "db.example"


def test_a_token_that_the_vault_refuses_is_not_retried(key_vault):
    with pytest.raises(SourceError, match="Unauthorized"):
        Secrets(credential=FakeCredential("another")).resolve({"secret": "hr-sql-host"})


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "azure.identity", None)
    with pytest.raises(PipetreeError, match="`azure` extra"):
        Secrets().credential()


def test_an_sdk_cannot_close_the_users_credential():
    credential = FakeCredential()
    credential.close = lambda: pytest.fail("closed")
    with Secrets(credential=credential).credential() as lent:
        lent.close()
    assert lent.get_token("scope", claims=None).token == credential.token


def test_every_spelling_of_a_secret_is_masked():
    chance = random.Random(1)
    spellers = [str, str.upper, repr, json.dumps, quote, quote_plus, lambda value: "{" + value.replace("}", "}}") + "}"]
    spellers += [lambda value: repr(value.encode()), lambda value: repr(f"'\"{value}"), lambda value: quote(value, "")]
    for _ in range(100):
        value = "zq" + "".join(chance.choices("ab'\"\\/ \n{};%&=é😀", k=chance.randint(1, 8))) + "zq"
        for spell in spellers:
            assert "zq" not in knowing(value).redact(f"before {spell(value)} after").lower()


@pytest.mark.parametrize(
    ("values", "text", "shown"),
    [
        (["abcdef", "defghi"], "1 abcdefghi 2", "1 *** 2"),
        (["sa"], "The message for 'sa'", "The message for '***'"),
        (["hunter2\n"], "hunter2", "***"),
        (["", " "], "a b", "a b"),
        (["https://Logs.example/x"], "host='logs.example'", "host='***'"),
        (["tcp:db.example,1433"], "the host db.example, port", "the host ***, port"),
    ],
)
def test_masking_leaves_the_rest_readable(values, text, shown):
    assert knowing(*values).redact(text) == shown


def test_importing_loads_no_heavy_library():
    code = "import sys, pipetree_assets.sources.secrets; print({'azure', 'pyarrow', 'pyspark'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
