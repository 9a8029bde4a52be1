"""A web API's list is read whole, or the table fails."""

import random
import re
from pathlib import Path

import pyarrow as pa
import pytest
import yaml

from pipetree_assets.errors import SourceError, TransientError
from pipetree_assets.sources.http.rest.reader import RestReader
from tests.support.paged_api import PagedApi
from tests.support.server_reads import Reads
from tests.support.web import Answer, serve_web

IDS = [1, 2, 3, 4, 5]
ROWS = [{"id": number} for number in IDS]
BY_OFFSET = {"type": "offset", "limit": 2}
LINK_WITH_RESULTS = '</users?offset={}>; rel="next"; results="{}"'
BY_CURSOR = {"type": "cursor", "cursor_path": "next", "cursor_param": "offset"}


@pytest.fixture(scope="module")
def server():
    with serve_web(lambda request: server.answer(request)) as server:
        yield server


@pytest.fixture
def reads(tmp_path):
    return Reads(RestReader, tmp_path)


@pytest.fixture
def read(server, reads):
    def ids(answer, path="users", incremental=None, **keys):
        server.answer = answer
        rows = reads({"type": "rest", "base_url": server.url, "max_attempts": 1} | keys, path, incremental)
        return rows["id"].to_pylist() if len(rows) else []

    return ids


def by_offset(answer, name="offset"):
    """`answer` takes a page's rows and the following offset, which is None on the last page."""

    def respond(request):
        start = int(request.query.get(name, 0))
        return answer(ROWS[start : start + 2], start + 2 if start + 2 < len(ROWS) else None)

    return respond


def link(following, path="/users"):
    return following and f"{path}?offset={following}"


def page_0_is_page_1(request):
    start = 2 * max(int(request.query.get("page", 1)) - 1, 0)
    return {"users": ROWS[start : start + 2], "total_pages": 3}


def repeats_its_last_row(request):
    start = min(int(request.query.get("offset", 0)), len(ROWS) - 1)
    return {"users": ROWS[start : start + 2], "has_more": start + 2 < len(ROWS)}


def gives_the_cursor_back(request):
    start = int(request.query.get("offset", 0))
    return {"users": ROWS[start : start + 2], "next": str(min(start + 2, 4))}


def page_0_is_the_last(request):
    """As Django's `Paginator.get_page` has it."""
    page = int(request.query["page"])
    page = page if 1 <= page <= 3 else 3
    return {"users": ROWS[2 * page - 2 : 2 * page], "has_next": page < 3}


def by_token(name, more):
    """`more` takes the following token, and gives the keys that only a page with a successor has."""

    def respond(request):
        start = int(request.query.get(name, "t0")[1:])
        return {"users": ROWS[start : start + 2]} | (more(f"t{start + 2}") if start + 2 < len(ROWS) else {})

    return respond


def total_on_page_1(rows, following):
    return {"users": rows} | ({"total": 5} if following == 2 else {})


odata = by_offset(lambda rows, at: {"value": rows} | ({"@odata.nextLink": link(at)} if at else {}))
WHOLE = {
    "page 0 is page 1": (page_0_is_page_1, "page_number"),
    "page 0 is page 1, with a total's path": (page_0_is_page_1, {"type": "page_number", "total_path": "total_pages"}),
    "page 0 is page 1, guessed": (page_0_is_page_1, None),
    "OData": (odata, {"type": "json_link", "next_url_path": "@odata.nextLink"}),
    "OData, in JSONPath's quotes": (odata, {"type": "json_link", "next_url_path": "'@odata.nextLink'"}),
    "OData, guessed": (odata, None),
    "OData 2": (by_offset(lambda rows, at: {"d": {"results": rows, "__next": link(at)}}), None),
    "repeats its last row": (repeats_its_last_row, BY_OFFSET),
    "repeats its last row, guessed": (repeats_its_last_row, None),
    "ends with null": (by_offset(lambda rows, at: {"users": rows or None}), BY_OFFSET),
    "ends with {}": (by_offset(lambda rows, at: {"users": rows} if rows else {}), BY_OFFSET),
    "ends with 404": (by_offset(lambda rows, at: rows or Answer(status=404)), BY_OFFSET),
    "ends with its cursor": (gives_the_cursor_back, BY_CURSOR),
    "ends with an empty link": (by_offset(lambda rows, at: {"users": rows, "next": link(at) or ""}), "json_link"),
    "rows called messages": (by_offset(lambda rows, at: {"messages": rows, "next": link(at)}), None),
    "a list of links": (
        by_offset(lambda rows, at: {"users": rows, "links": [{"rel": "next", "href": link(at)}] if at else []}),
        None,
    ),
    "page 0 is the last": (page_0_is_the_last, "page_number"),
    "a token called cursor": (by_token("cursor", lambda token: {"cursor": token}), None),
    "a token called after": (by_token("after", lambda token: {"meta": {"after": token}}), None),
    "a token called continue": (by_token("continue", lambda token: {"metadata": {"continue": token}}), None),
    "Google's token": (by_token("pageToken", lambda token: {"nextPageToken": token}), None),
    "an offset that is no token": (lambda request: {"users": ROWS, "offset": "0"}, None),
    "a flag with a long name": (by_offset(lambda rows, at: {"users": rows, "more_items_left": bool(at)}), None),
    "Solr's total": (by_offset(lambda rows, at: {"docs": rows, "numFound": 5}), None),
    "Elasticsearch's totals": (
        by_offset(lambda rows, at: {"_shards": {"total": 9}, "hits": rows, "total": {"value": 5}}),
        None,
    ),
    "a total in a header": (by_offset(lambda rows, at: Answer(rows, headers={"Content-Range": "0-1/5"})), None),
    "lists that are no rows": (lambda request: {"schemas": ["urn:list"], "sort": [], "content": ROWS}, None),
    "keys with a colon": (
        by_offset(lambda rows, at: {"hydra:member": rows, "hydra:view": {"hydra:next": link(at)} if at else {}}),
        None,
    ),
    "a link to itself as its id": (lambda request: {"users": ROWS, "view": {"@id": "/users?page=1"}}, None),
    "a link that says that it has no results": (
        by_offset(lambda rows, at: Answer(rows, headers={"Link": LINK_WITH_RESULTS.format(at or 9, bool(at)).lower()})),
        "header_link",
    ),
    "total on page 1 only": (by_offset(total_on_page_1), BY_OFFSET),
}
SHORT = {
    "link under another key": (odata, "json_link", "`@odata.nextLink` leads to a further page"),
    "link under an unknown key": (
        by_offset(lambda rows, at: {"users": rows, "onward": link(at)}),
        "json_link",
        "`onward` leads to a further page",
    ),
    "errors with status 200": (
        by_offset(lambda rows, at: {"users": rows} if at == 2 else {"users": [], "errors": ["quota"]}),
        BY_OFFSET,
        "quota",
    ),
    "has_more, and then nothing": (
        by_offset(lambda rows, at: {"users": rows, "has_more": True} if at == 2 else {"users": []}),
        BY_OFFSET,
        "it is empty, although",
    ),
    "single_page, but more": (repeats_its_last_row, "single_page", "says that there is more"),
    "fewer than the total": (by_offset(lambda rows, at: {"users": rows, "total": 6}), BY_OFFSET, "counts 6 rows"),
    "another parameter": (by_offset(lambda rows, at: rows, "skip"), BY_OFFSET, "repeats the page before it"),
    "rows deeper down, and a null": (lambda request: {"data": {"users": ROWS}, "next": None}, None, "`data_selector`"),
    "rows deeper down, and a list": (lambda request: {"data": {"users": ROWS}, "tags": []}, None, "`data_selector`"),
    "one object": (lambda request: {"id": 1, "deleted_at": None}, None, "`data_selector`"),
    "a full page and no more": (lambda request: ROWS * 20, None, "100 rows look like a full page.*`single_page`"),
}


@pytest.mark.parametrize("case", WHOLE)
def test_every_row_comes_once(read, reads, case):
    answer, paginator = WHOLE[case]
    assert (read(answer, paginator=paginator), reads.notes) == (IDS, [])


@pytest.mark.parametrize("case", SHORT)
def test_a_sign_of_more_that_is_not_followed_fails(read, case):
    answer, paginator, message = SHORT[case]
    with pytest.raises(SourceError, match=message):
        read(answer, paginator=paginator)


@pytest.mark.parametrize("counted", [{"page": {"totalElements": 0}}, {"resultSizeEstimate": 0}])
def test_a_list_may_be_left_out_of_an_answer_that_counts_no_rows(read, reads, counted):
    reads.stored_types = {"id": pa.int64()}
    assert read(lambda request: counted, data_selector="_embedded.users") == []


@pytest.mark.parametrize(
    ("condition", "keys", "sent"),
    [
        ("at gt {since}", {}, None),
        ("at gt {since}", {"earliest": 0}, "at gt 0"),
        ("open eq true and at gt {since}", {}, "open eq true and at gt 1970-01-01T00:00:00Z"),
        ("SELECT Id FROM Account WHERE at > {since}", {}, "SELECT Id FROM Account WHERE at > 1970-01-01T00:00:00Z"),
        ("is:open at:>{since}", {}, "is:open at:>1970-01-01T00:00:00Z"),
    ],
)
def test_a_full_read_keeps_the_conditions_beside_the_watermark(read, server, condition, keys, sent):
    read(lambda request: ROWS, f"users?q={condition}", {"column": "id"}, **keys)
    assert server.requests[-1].query.get("q") == sent


def test_a_field_that_all_changed_rows_leave_out_is_null(project, server):
    source = {"system": "api", "object": "users?after={since}", "incremental": {"column": "at"}}
    table = {"source": source, "strategy": "scd1", "business_key": ["id"], "column_names": "safe"}
    project.pipeline({"systems": {"api": {"type": "rest", "base_url": server.url}}, "lake": {"tables": {"t": table}}})
    for rows in ([{"id": n, "at": n, "phone": "5a", "last name": "A"} for n in (1, 2)], [{"id": 1, "last name": "B"}]):
        server.answer = lambda request, rows=rows: rows
        assert project.build()["lake.t"].notes == []
    assert project.rows("lake.t", "id", "at", "phone", "last_name") == [(1, None, None, "B"), (2, 2, "5a", "A")]


def test_a_cursor_that_stays_the_same_is_followed_while_it_brings_rows(read):
    pages = iter([ROWS[:2], ROWS[2:4], ROWS[4:], []])
    assert read(lambda request: {"users": next(pages), "next": "handle"}, paginator=BY_CURSOR) == IDS


def test_rows_that_shift_between_pages_are_neither_lost_nor_doubled(read):
    def changing(later):
        def answer(request):
            start = int(request.query["offset"])
            rows = later if start else ROWS
            return {"users": rows[start : start + 2], "total": len(rows)}

        return answer

    assert read(changing([{"id": 0}, *ROWS]), paginator=BY_OFFSET) == IDS
    with pytest.raises(TransientError, match="fell from 5 to 4"):
        read(changing(ROWS[1:]), paginator=BY_OFFSET)


@pytest.mark.parametrize(
    ("column", "row", "sent"),
    [
        ("meta.at", {"meta": {"at": "2026-03-01T12:00:00Z"}}, "2026-03-01T10:00:00Z"),
        ("at", {"at": "1772366400"}, "1772366400"),
        ("at", {"at": "1772366400.000100"}, "1772366400.000100"),
    ],
)
def test_a_watermark_may_be_nested_or_be_digits_in_text(read, server, column, row, sent):
    for _ in range(2):
        read(lambda request: [{"id": 1} | row], "users?after={since}", {"column": column})
    assert server.requests[-1].query == {"after": sent}


def test_flags_are_sent_in_lower_case_and_json_is_utf_8(server, reads):
    server.answer = lambda request: Answer('[{"name": "Müller"}]'.encode(), headers={"Content-Type": "text/plain"})
    rows = reads({"type": "rest", "base_url": server.url, "params": {"archived": True}}, "users")
    assert (server.requests[-1].query, rows.to_pylist()) == ({"archived": "true"}, [{"name": "Müller"}])


def graph(request):
    """A page may be empty, and only the first has the count."""
    token = request.query.get("$skiptoken")
    rows, following = {None: (ROWS[:2], "a"), "a": ([], "b"), "b": (ROWS[2:], None)}[token]
    more = {"@odata.nextLink": f"http://{request.headers['Host']}/users?$skiptoken={following}"} if following else {}
    return {"@odata.context": "$metadata#users", "value": rows} | more | ({} if token else {"@odata.count": 5})


def stripe(request):
    if request.query.keys() - {"limit", "starting_after"}:
        return Answer({"error": {"message": "Received unknown parameter"}}, 400)
    rest = [row for row in ROWS if row["id"] > int(request.query.get("starting_after", 0))]
    return {"object": "list", "url": "/v1/customers", "has_more": len(rest) > 2, "data": rest[:2]}


def github(request):
    """Its links have another path than the one that was asked for."""
    page = int(request.query.get("page", 1))
    links = {"prev": page - 1, "next": page + 1, "last": 3, "first": 1}
    url = f"http://{request.headers['Host']}/repositories/7/issues"
    header = ", ".join(f'<{url}?page={to}>; rel="{rel}"' for rel, to in links.items() if 0 < to < 4 and to != page)
    return Answer(ROWS[2 * page - 2 : 2 * page], headers={"link": header})


slack = by_offset(
    lambda rows, at: {"ok": True, "members": rows, "response_metadata": {"next_cursor": str(at or "")}}, "cursor"
)


def salesforce(request):
    start = 0 if "q" in request.query else int(request.path.rpartition("-")[2])
    more = {"nextRecordsUrl": f"/services/data/v63.0/query/01gD-{start + 2}"} if start + 2 < len(ROWS) else {}
    return {"totalSize": 5, "done": not more, "records": ROWS[start : start + 2]} | more


def zendesk(rows, following):
    """The last page has a link too."""
    links = {"next": f"/tickets?page[after]={following or len(ROWS)}"}
    return {"tickets": rows, "meta": {"has_more": bool(following)}, "links": links}


KNOWN = {
    "Microsoft Graph": graph,
    "Stripe": stripe,
    "GitHub": github,
    "Slack": slack,
    "Salesforce": salesforce,
    "HubSpot": by_token("after", lambda token: {"paging": {"next": {"after": token}}}),
    "Zendesk": by_offset(zendesk, "page[after]"),
    "Airtable": by_token("offset", lambda token: {"offset": token}),
    "Notion": by_token("start_cursor", lambda token: {"next_cursor": token, "has_more": True}),
    "Jira": by_token("nextPageToken", lambda token: {"nextPageToken": token, "isLast": False}),
}


@pytest.mark.parametrize("name", KNOWN)
def test_the_manuals_settings_read_a_well_known_api(read, name):
    manual = (Path(__file__).parents[2] / "docs/sources/rest.md").read_text()
    path, paginator = re.search(rf"^\| {name} \| `(.+?)` \| `(.+?)` \|", manual, re.MULTILINE).groups()
    assert read(KNOWN[name], path, paginator=yaml.safe_load(paginator)) == IDS
    if name in ("Stripe", "Notion", "Jira"):
        with pytest.raises(SourceError, match="Set `paginator`"):
            read(KNOWN[name], path)
    else:
        assert read(KNOWN[name], path) == IDS


@pytest.mark.parametrize("seeds", [range(start, start + 100) for start in (0, 100, 200)], ids=str)
def test_any_paging_gives_exactly_the_rows_or_fails(read, reads, seeds):
    reads.stored_types = {"id": pa.int64()}
    for seed in seeds:
        api = PagedApi(random.Random(seed))
        try:
            found = read(api.answer, paginator=api.paginator)
        except SourceError as error:
            assert not api.must_succeed, (seed, vars(api), error)
        else:
            assert found == api.ids, (seed, vars(api))
