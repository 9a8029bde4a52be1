"""Web APIs, through dlt's real client."""

import time
from decimal import Decimal

import pytest

from pipetree_assets.errors import SourceError
from pipetree_assets.sources.http.rest.reader import RestReader
from tests.support.server_reads import Reads
from tests.support.web import Answer, serve_web

ROWS = [{"id": number} for number in range(5)]


@pytest.fixture
def reads(tmp_path):
    return Reads(RestReader, tmp_path)


def system(server, **keys):
    return {"type": "rest", "base_url": f"{server.url}/v1", "max_attempts": 1} | keys


def paged(request):
    """Answers to each kind of paging."""
    start = int(request.query.get("offset", 0)) + 2 * (int(request.query.get("page", 1)) - 1)
    following = start + 2 if start + 2 < len(ROWS) else None
    link = following and f"http://{request.headers['Host']}{request.path}?offset={following}"
    body = {"items": ROWS[start : start + 2], "more": {"link": link, "cursor": following}}
    return Answer(body, headers={"Link": f'<{link}>; rel="next"'} if link else {})


@pytest.mark.parametrize(
    "paginator",
    [
        None,
        "header_link",
        {"type": "json_link", "next_url_path": "more.link"},
        {"type": "offset", "limit": "2", "total_path": None},
        {"type": "offset", "limit": 4, "total_path": None},
        {"type": "page_number", "base_page": 1, "total_path": None},
        {"type": "cursor", "cursor_path": "more.cursor", "cursor_param": "offset"},
    ],
)
def test_all_pages_are_read(reads, paginator):
    with serve_web(paged) as server:
        assert reads.ids(system(server, paginator=paginator), "people") == [0, 1, 2, 3, 4]
    assert ({request.path for request in server.requests}, reads.notes) == ({"/v1/people"}, [])


@pytest.mark.parametrize(
    ("auth", "header"),
    [
        ({"type": "bearer", "token": 123}, "Bearer 123"),
        ({"type": "api_key", "api_key": "k"}, "k"),
        ({"type": "http_basic", "username": "a", "password": "b"}, "Basic YTpi"),
        ({"type": "oauth2_client_credentials", "client_id": "a", "client_secret": "b"}, "Bearer lent"),
    ],
)
def test_each_page_is_signed(reads, auth, header):
    with serve_web(paged) as server, serve_web(lambda request: {"access_token": "lent"}) as issuer:
        auth = auth | ({"access_token_url": issuer.url} if "client_id" in auth else {})
        reads(system(server, auth=auth, headers={"X-Team": "data"}), "people")
    assert [(r.headers["Authorization"], r.headers["X-Team"]) for r in server.requests] == [(header, "data")] * 3


@pytest.mark.parametrize(("key", "shown"), [("TOPSECRET", r" \*\*\*"), ("LONG" * 99, "")])
def test_a_credential_that_the_server_repeats_is_hidden(reads, key, shown):
    auth = {"type": "api_key", "name": "key", "location": "query", "api_key": key}
    with (
        serve_web(lambda request: Answer(f"bad key {request.query['key']}", status=403)) as server,
        pytest.raises(SourceError, match=f'bad key{shown}"?[.] Check'),
    ):
        reads(system(server, auth=auth), "people")


def test_a_request_to_wait_is_heeded(reads):
    times = []

    def busy_at_first(request):
        times.append(time.monotonic())
        return Answer(status=429, headers={"Retry-After": 2}) if len(times) == 1 else ROWS

    with serve_web(busy_at_first) as server:
        assert len(reads(system(server, max_attempts=2), "people")) == 5
    assert times[1] - times[0] >= 2


@pytest.mark.parametrize(
    ("second_page", "message"),
    [
        (Answer(b"out of order", 500), "HTTP 500 Internal Server Error out of order"),
        (Answer(status=404), "HTTP 404"),
        (Answer(status=401), "Check the system's `auth`"),
        (Answer({"error": "quota"}), 'HTTP 200 OK {"error": "quota"}'),
        (Answer({"items": [], "errors": ["quota"]}), "quota"),
        (Answer({"message": "quota"}), "has no `items`. It has the keys message"),
        (Answer({"items": [1]}), "no JSON objects"),
        (Answer(b"<html>"), "no JSON"),
        (Answer(b'{"items": []}', headers={"Content-Length": 99}), "IncompleteRead"),
    ],
)
def test_a_failed_page_fails_the_table(reads, second_page, message):
    with (
        serve_web(lambda request: second_page if "offset" in request.query else paged(request)) as server,
        pytest.raises(SourceError, match=f"Page 2 of `people` of system `src` failed: .*{message}"),
    ):
        reads(system(server), "people")


def test_pages_that_never_end_are_refused(reads):
    paginator = {"type": "cursor", "cursor_path": "next"}
    with (
        serve_web(lambda request: {"items": [request.query], "next": "ab"[request.query == {"cursor": "a"}]}) as server,
        pytest.raises(SourceError, match="Page 3 .* would never end"),
    ):
        reads(system(server, paginator=paginator), "people")


@pytest.mark.parametrize("way", ["link", "redirect", "object"])
def test_credentials_go_to_no_other_host(reads, way):
    with serve_web(paged) as other:
        answers = {"link": {"items": ROWS, "next": other.url}, "redirect": Answer(None, 307, {"Location": other.url})}
        with serve_web(lambda request: answers[way]) as server, pytest.raises(SourceError, match="credentials go only"):
            keys = {"headers": {"X-Key": "hush"}, "paginator": "json_link"}
            reads(system(server, **keys), other.url if way == "object" else "people")
    assert other.requests == []


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"paginator": "ofset"}, "Did you mean `offset`"),
        ({"paginator": {"type": "offset"}}, "needs `limit`"),
        ({"auth": {"type": "bearer", "tokn": "x"}}, "Did you mean `token`"),
        ({"auth": {"type": "bearer"}}, "needs `token`"),
        ({"data_selector": "rows"}, "has no `rows`. It has the keys items, more"),
        ({"base_url": "example"}, "`base_url`"),
    ],
)
def test_a_wrong_setting_is_named(reads, keys, message):
    with serve_web(paged) as server, pytest.raises(SourceError, match=message):
        reads(system(server, **keys), "people")


def test_a_run_sends_its_watermark_and_keeps_all_digits(project, monkeypatch):
    monkeypatch.setenv("API_KEY", "hush-hush")
    row = b'{"id": 1, "at": "2026-03-01T12:00:00Z", "owed": 1234567890123456789.25, "home": {"city": "Bern"}}'

    def answer(request):
        if request.query["state"] == "refused":
            return Answer(f"bad key {request.query['key']}".encode(), 403)
        return Answer(b'{"data": {"edges": [%s]}}' % (b"" if "after" in request.query else b'{"node": %s}' % row))

    with serve_web(answer) as server:
        auth = {"type": "api_key", "name": "key", "location": "query", "api_key": {"secret": "api-key"}}
        api = system(server, auth=auth, data_selector="data.edges[*].node", columns={"owed": "decimal(21,2)"})
        tables = {
            state: {
                "source": {
                    "system": "api",
                    "object": f"x?state={state}&after={{since}}",
                    "incremental": {"column": "at"},
                },
                "strategy": "scd1",
                "business_key": ["id"],
            }
            for state in ("open", "refused")
        }
        project.pipeline({"systems": {"api": api | {"paginator": "single_page"}}, "lake": {"tables": tables}})
        assert "HTTP 403 Forbidden bad key ***" in project.run().results["lake.refused"].error_message
        assert project.build(select=["open"])["lake.open"].rows_written == 0

    assert server.requests[-1].query == {"state": "open", "after": "2026-03-01T10:00:00Z", "key": "hush-hush"}
    assert project.rows("lake.open", "owed", "home") == [(Decimal("1234567890123456789.25"), {"city": "Bern"})]
