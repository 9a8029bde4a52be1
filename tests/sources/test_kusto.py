import math
import random
import socket
import tracemalloc
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from pipetree_assets.errors import SourceError, TransientError
from pipetree_assets.sources.http.kusto.reader import KustoReader
from pipetree_assets.sources.secrets import Secrets
from tests.support.credential import FakeCredential
from tests.support.kusto import Kusto, one_api_error, table, tenant
from tests.support.server_reads import Reads
from tests.support.tls import serve_tls

LIMIT = one_api_error("LimitsExceeded", "E_QUERY_RESULT_SET_TOO_LARGE", permanent=False)
NODE_LOST = one_api_error("ServiceError", "A node went away.", permanent=False)
GUID = "74be27de-1e4e-49d9-b579-fe0b331d3642"


@pytest.fixture
def credential():
    return FakeCredential()


@pytest.fixture
def cluster(credential):
    with Kusto() as cluster:
        cluster.token, cluster.rows = credential.token, [[0], [1], [2]]
        yield cluster


@pytest.fixture
def read(tmp_path, credential):
    reads = Reads(KustoReader, tmp_path)
    reads.secrets = Secrets(credential=credential)
    return reads


def test_the_link_is_kept_alive_while_the_cluster_is_silent(cluster, read, monkeypatch):
    connect, keeps_alive = socket.socket.connect, []

    def watched(link, address):
        keeps_alive.append(bool(link.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)))
        connect(link, address)

    monkeypatch.setattr(socket.socket, "connect", watched)
    assert read.ids(cluster.system(), "T") == [0, 1, 2]
    assert keeps_alive == [True]


def result(frames):
    return next(frame for frame in frames if frame.get("TableId") == 1 and "Rows" in frame)


@pytest.mark.parametrize(
    ("kusto_type", "kind", "pairs"),
    [
        ("bool", pa.bool_(), [(True, True), (0, False), (1, True)]),
        ("int", pa.int32(), [(-(2**31), -(2**31))]),
        ("long", pa.int64(), [(2**63 - 1, 2**63 - 1), (-(2**63), -(2**63))]),
        ("real", pa.float64(), [(0.1 + 0.2, 0.1 + 0.2), (3, 3.0), (5e-324, 5e-324), ("-Infinity", -math.inf)]),
        (
            "decimal",
            pa.decimal128(34, 18),
            [(Decimal("1234567890123456.123456789012345678"),) * 2, ("-0.10", Decimal("-0.1")), (7, Decimal(7))],
        ),
        ("string", pa.string(), [("", ""), ('a"\n😀', 'a"\n😀')]),
        ("guid", pa.string(), [(GUID, GUID)]),
        (
            "datetime",
            pa.timestamp("us", "UTC"),
            [
                ("0001-01-01T00:00:00Z", datetime(1, 1, 1, tzinfo=UTC)),
                ("2026-03-29T02:30:00.5Z", datetime(2026, 3, 29, 2, 30, 0, 500000, UTC)),
                ("9999-12-31T23:59:59.9999999Z", datetime.max.replace(tzinfo=UTC)),
            ],
        ),
        (
            "timespan",
            pa.string(),
            [("-1.02:03:04.0000005",) * 2, (-937840000005, "-1.02:03:04.0000005"), (10**7, "00:00:01")],
        ),
        (
            "dynamic",
            pa.string(),
            [({"b": [1, 2.5, None], "a": "ü"}, '{"a":"ü","b":[1,2.5,null]}'), ('{"a":1}', r'"{\"a\":1}"'), (1, "1")],
        ),
    ],
)
def test_every_type_arrives_exactly(cluster, read, kusto_type, kind, pairs):
    cluster.columns, cluster.rows = {"v": kusto_type}, [[sent] for sent, _ in pairs] + [[None]]
    assert read(cluster.system()) == pa.table({"v": pa.array([stored for _, stored in pairs] + [None], kind)})
    cluster.rows = []
    empty = pa.decimal128(10, 0) if kusto_type == "decimal" else kind
    assert read(cluster.system()) == pa.table({"v": pa.array([], empty)})


def test_nan_is_not_null(cluster, read):
    cluster.columns, cluster.rows = {"v": "real"}, [["NaN"]]
    assert math.isnan(read(cluster.system())["v"][0].as_py())


@pytest.mark.parametrize("value", ["0." + "3" * 30, "1" + "0" * 38])
def test_a_decimal_is_never_rounded(cluster, read, value):
    cluster.columns, cluster.rows = {"price": "decimal"}, [[value]]
    with pytest.raises(SourceError, match=r"`price`.*`round\(\)`"):
        read(cluster.system())


@pytest.mark.parametrize(("fragments", "compress"), [(True, True), (False, False)])
def test_a_result_past_the_default_limit_is_whole(cluster, read, fragments, compress):
    cluster.rows, cluster.fragments, cluster.compress = [[number] for number in range(3500)], fragments, compress
    assert read.ids(cluster.system()) == list(range(3500))


def test_rows_are_not_held_as_python_objects(cluster, read):
    cluster.columns, cluster.rows = {"id": "long", "text": "string"}, [[1, "x" * 200]] * 40_000

    def measure_from_here(body):
        tracemalloc.start()
        return body

    read.extract(cluster.system())
    cluster.cut = measure_from_here
    try:
        read.extract(cluster.system())
        assert 0 < tracemalloc.get_traced_memory()[1] < 3 << 20  # The reply has 8 MB.
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("fragments", [True, False])
@pytest.mark.parametrize(
    ("edit", "kind", "message"),
    [
        (lambda frames: result(frames)["Rows"].append({"OneApiErrors": [LIMIT]}), SourceError, "TOO_LARGE"),
        (lambda frames: result(frames)["Rows"].append({"OneApiErrors": [NODE_LOST]}), TransientError, "went away"),
        (lambda frames: frames[-2]["Rows"].append([2, "E_LOW_MEMORY", "{}"]), SourceError, "E_LOW_MEMORY"),
        (lambda frames: frames[-2]["Rows"].append([3, "Skipped a shard", "{}"]), SourceError, "Skipped a shard"),
        (lambda frames: frames[-1].update(HasErrors=True), SourceError, "incomplete"),
        (lambda frames: frames[-1].update(HasErrors=True, OneApiErrors=[NODE_LOST]), TransientError, "went away"),
        (lambda frames: frames[-1].update(Cancelled=True), TransientError, "cancelled"),
        (lambda frames: frames.pop(), TransientError, "without saying"),
        (lambda frames: result(frames)["Rows"].append([1, 2]), SourceError, "columns"),
        (lambda frames: frames.insert(-2, table(5, "PrimaryResult", {}, Rows=[])), SourceError, "several results"),
    ],
)
def test_a_failure_inside_http_200_fails_the_read(cluster, read, fragments, edit, kind, message):
    cluster.fragments, cluster.edit = fragments, edit
    with pytest.raises(kind, match=message):
        read(cluster.system())


@pytest.mark.parametrize(
    ("edit", "kind", "message"),
    [
        (lambda frames: frames[-3].update(OneApiErrors=[LIMIT]), SourceError, "TOO_LARGE"),
        (lambda frames: frames[-3].update(RowCount=4), TransientError, "counted 4 rows, but sent 3"),
        (lambda frames: result(frames).update(TableFragmentType="DataReplace"), SourceError, "progressive"),
    ],
)
def test_fragments_must_add_up(cluster, read, edit, kind, message):
    cluster.edit = edit
    with pytest.raises(kind, match=message):
        read(cluster.system())


@pytest.mark.parametrize("compress", [False, True])
def test_a_reply_cut_anywhere_is_transient(cluster, read, compress):
    cluster.compress, chance = compress, random.Random(7)
    for share in [0, *(chance.uniform(0, 0.95) for _ in range(15))]:
        cluster.cut = lambda body, share=share: body[: int(len(body) * share)]
        with pytest.raises(TransientError):
            read(cluster.system())


@pytest.mark.parametrize(
    ("status", "body", "kind", "message"),
    [
        (429, one_api_error("TooManyRequests", "Throttled.", permanent=True), TransientError, "429.*Throttled"),
        (503, b"<html>Down</html>", TransientError, "503.*Down"),
        (520, NODE_LOST, TransientError, "went away"),
        (520, one_api_error("Internal", "For good.", permanent=True), SourceError, "For good"),
        (400, one_api_error("BadRequest", "Failed to resolve table 'T'", True), SourceError, "resolve table 'T'"),
        (403, b"", SourceError, "viewer of the database"),
        (302, b"", SourceError, "302"),
    ],
)
def test_refusals_are_classified(cluster, read, status, body, kind, message):
    cluster.refusals = [(status, body)]
    with pytest.raises(kind, match=message):
        read(cluster.system())


def test_a_token_is_asked_for_the_cluster_or_the_resource(cluster, read, credential):
    read(cluster.system(cluster=f" {cluster.url}/"))
    read(cluster.system(auth={"mode": "aad_token", "resource": "https://kusto.example/"}))
    assert credential.scopes == [f"{cluster.url}/.default", "https://kusto.example/.default"]


def test_an_application_signs_in_with_its_secret(cluster, read, monkeypatch):
    forms, cluster.token = [], "the-application's-token"
    with serve_tls(tenant("right", cluster.token, forms)) as login:
        for name, value in login.environment.items():
            monkeypatch.setenv(name, value)
        auth = {"mode": "app_secret", "appId": "app", "authority": f"{login.url}/contoso"}
        assert read.ids(cluster.system(auth=auth | {"appSecret": "right"})) == [0, 1, 2]
        with pytest.raises(SourceError, match="(?s)AADSTS7000215.*`auth.appSecret`"):
            read(cluster.system(auth=auth | {"appSecret": "wrong"}))
    assert (forms[0]["client_id"], forms[0]["scope"]) == ("app", f"{cluster.url}/.default")
    assert len(cluster.queries) == 1


def test_a_refused_token_is_neither_retried_nor_shown(cluster, read, credential):
    cluster.refusals = [(401, f"{credential.token} has expired".encode())]
    with pytest.raises(SourceError, match=r"(?s)401\. \*\*\* has expired.*`auth`"):
        read(cluster.system())


@pytest.mark.parametrize("url", ["https://logs.kusto.windows.invalid", "http://logs.invalid", "https://["])
def test_an_unknown_host_gets_no_token(cluster, read, url):
    read.secrets = Secrets(credential=object())  # Asking it for a token would fail with another message.
    with pytest.raises(SourceError, match="not a Kusto address"):
        read(cluster.system(cluster=url))


@pytest.mark.parametrize(
    ("written", "sent"), [("web-events", "['web-events']"), ("T | where a == 'b'\n", "T | where a == 'b'")]
)
def test_the_object_is_a_table_or_a_query(cluster, read, written, sent):
    read(cluster.system(timeout=90), written)
    (query,) = cluster.queries
    assert (query["db"], query["csl"], query["options"]["servertimeout"]) == ("logs", sent, "00:01:30")


def test_a_management_command_is_not_sent(cluster, read):
    with pytest.raises(SourceError, match="management command"):
        read(cluster.system(), ".show tables")
    assert cluster.queries == []


@pytest.mark.parametrize(
    ("kusto_type", "values", "overlap", "bound"),
    [
        ("long", [1, 8, 9], 1, "long(8)"),
        ("real", [1.0, 8.5, 9.0], 0.5, "real(8.5)"),
        ("decimal", ["1", "8.9", "9"], 0.1, "decimal(8.9)"),
        (
            "datetime",
            [f"2026-01-01T10:{at}Z" for at in ("00:00", "01:00", "11:00.0000009")],
            "10m",
            "datetime(2026-01-01T10:01:00.000000Z)",
        ),
    ],
)
def test_the_cluster_filters_by_the_watermark(cluster, read, kusto_type, values, overlap, bound):
    cluster.columns, cluster.rows = {"id": "long", "At": kusto_type}, [list(row) for row in enumerate(values)]
    arguments = (cluster.system(), "let x = T; x;", {"column": "at", "overlap": overlap})
    assert read.ids(*arguments) == [0, 1, 2]
    assert read.ids(*arguments) == [1, 2]
    assert cluster.queries[-1]["csl"] == f"let x = T; x\n| where ['At'] >= {bound} or isnull(['At'])"


def test_late_undated_and_future_rows_are_not_missed(cluster, read):
    def next_read(*rows):
        cluster.rows += rows
        return read.ids(cluster.system(), "T", {"column": "At"})

    cluster.columns, cluster.rows = {"id": "long", "At": "datetime"}, []
    assert next_read([0, "2026-03-01T01:00:00Z"], [1, "2026-03-01T12:00:00Z"], [2, "2999-01-01T00:00:00Z"]) == [0, 1, 2]
    assert next_read([3, None], [4, "2026-03-01T11:00:00Z"], [5, "2026-03-01T12:30:00Z"]) == [1, 2, 3, 4, 5]
    assert read.notes == []
    assert next_read([6, "2026-02-01T00:00:00Z"]) == list(range(7))
    assert read.notes == ["1 row(s) had arrived below the watermark, so every row was read."]


def test_a_table_with_an_overlap_of_its_own_still_gives_what_was_ingested_since(cluster, read):
    arguments = (cluster.system(), "T", {"column": "At", "overlap": "1m"})
    cluster.columns, cluster.rows = {"id": "long", "At": "datetime"}, [[0, "2026-03-01T12:00:00Z"]]
    read(*arguments)
    cluster.rows += [[1, "2026-01-01T00:00:00Z"], [2, "2026-01-01T00:00:00Z"]]
    cluster.ingested = {1: "2026-01-01T00:01:00Z", 2: "2026-03-01T12:05:00Z"}
    assert read.ids(*arguments) == [0, 2]
