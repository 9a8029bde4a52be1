"""The graph's page in Chromium."""

import os
import re
import signal
import subprocess

import pytest

from pipetree_assets.graph.selection import select_tables
from pipetree_assets.report.live_page import LivePage
from pipetree_assets.report.pictures import render_graph
from tests.config.files import graph_of, platform, write
from tests.report.runs import digest_of, result
from tests.support.browser import chromium, screenshot

pytestmark = pytest.mark.services
ERROR = '"><b id="injected">&amp;</script>\nsecond line'
READERS = f"""
import time
from pathlib import Path

import pyarrow as pa


def wait_for(name):
    while not Path(__file__).with_name(name).exists():
        time.sleep(0.05)


class Broken:
    def read(self, ctx):
        wait_for("break")
        raise ValueError({ERROR!r})


class Slow:
    def read(self, ctx):
        wait_for("go on")
        return pa.table({{"id": [1, 1]}})


class Endless:
    def read(self, ctx):
        wait_for("never")
"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def page(browser):
    errors = []
    with browser.new_context(permissions=["clipboard-read"], viewport={"width": 1400, "height": 700}) as context:
        context.set_default_timeout(120_000)
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        yield page
    assert errors == []


def card(page, fqn, status):
    found = page.locator(f'[id="{fqn}"][data-status="{status}"]')
    found.wait_for()
    return found


def focused(page):
    return page.evaluate("document.activeElement.innerText")


@pytest.mark.long
def test_a_run_with_a_failed_table_from_its_start_to_a_closed_terminal(project, page):
    project.write("readers.py", READERS)
    project.write("child.sql", "select * from lake.broken")
    names = ["broken", "slow", "endless"]
    tables = {name: {"source": {"system": name, "object": name}, "strategy": "replace"} for name in names}
    tables["slow"] |= {"strategy": "scd1", "business_key": ["id"]}
    tables["child"] = {"logic": "child.sql", "depends_on": "auto", "strategy": "replace"}
    tables["other"] = tables["child"] | {"tags": ["rare"]}
    systems = {name: {"type": "custom", "class": f"readers.{name.title()}"} for name in names}
    project.pipeline({"systems": systems, "lake": {"tables": tables}})
    file = project.folder / "live" / "run.html"
    command = project.command_line("run", "--live-html", file, "--exclude-tag", "rare")
    # As from a terminal, even if the tests run under nohup.
    command = ["env", "--default-signal=HUP", *command]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as run:
        try:
            while not file.exists():
                assert run.poll() is None
                page.wait_for_timeout(50)
            page.goto(file.as_uri())
            page.evaluate("window.neverReloaded = true")
            card(page, "lake.broken", "running")
            card(page, "lake.other", "not selected")

            page.keyboard.type("/bro")
            project.write("break", "")
            assert card(page, "lake.broken", "failed").locator("i").inner_text() == "✗"
            card(page, "lake.child", "upstream_failed")
            first_line = run.stderr.readline()
            assert "lake.broken" in first_line and ERROR.replace("\n", " ") in first_line
            page.keyboard.type("ken\n")
            assert page.get_by_role("searchbox").input_value() == "broken"
            details = page.get_by_role("region", name="Details")
            assert ERROR in details.inner_text()
            assert page.locator("#injected").count() == 0
            page.keyboard.press("Tab")
            page.keyboard.press("Enter")
            copied = page.evaluate("navigator.clipboard.readText()")
            assert copied.startswith("lake.broken") and ERROR in copied

            project.write("go on", "")
            assert card(page, "lake.slow", "succeeded").locator(".badge").inner_text() == "1"
            assert ERROR in page.evaluate("getSelection().toString()")
            assert focused(page) == "Copy"
            screenshot(page, "live-failed-table")

            run.send_signal(signal.SIGHUP)
            assert run.wait(120) == 130
        finally:
            run.kill()
    page.get_by_role("heading", name="was interrupted").wait_for()
    card(page, "lake.endless", "failed")
    assert page.evaluate("window.neverReloaded") and os.listdir(file.parent) == ["run.html"]
    page.wait_for_timeout(1500)
    last_look = page.locator("iframe").get_attribute("src")
    page.wait_for_timeout(1500)
    assert page.locator("iframe").get_attribute("src") == last_look


def test_the_page_of_a_killed_run_says_so_until_the_next_run_and_that_of_a_crashed_run_ends(tmp_path, page):
    graph = graph_of(tmp_path, {"a.first": {}, "a.second": {"depends_on": ["first"]}})
    file = tmp_path / "run.html"
    with pytest.raises(MemoryError), LivePage(file, graph, graph.parents) as live:
        live.update(result("a.first", "running", attempts=1))
        while 'id="a.first" data-live data-status="running"' not in (text := file.read_text()):
            page.wait_for_timeout(50)
        raise MemoryError
    page.goto(file.as_uri())
    assert page.locator("#legend").inner_text().split("\n") == ["✗ 1 failed", "» 1 skipped"]

    page.clock.install()
    page.goto(write(tmp_path, text, "killed.html").as_uri())
    page.clock.fast_forward(31_000)
    assert "the run has probably been killed" in page.get_by_role("alert").inner_text()
    assert page.title().startswith("No news since")
    screenshot(page, "live-killed-run")

    # The next run has a table that the open page lacks, and that one fails.
    graph = graph_of(tmp_path, {"a.first": {}, "a.new": {}})
    with LivePage(tmp_path / "killed.html", graph, graph.parents) as live:
        live.finish(digest_of(result("a.first", "succeeded"), result("a.new", "failed")))
    while not page.locator('[id="a.new"]').count():
        page.clock.fast_forward(10_000)
    assert page.locator(".table").all_inner_texts() == ["✓\na.first", "✗\na.new"]
    assert page.title().startswith("Run failed") and not page.get_by_role("alert").count()


def test_a_dry_run_with_a_view_and_a_blocked_table(project, page):
    project.write("data/good.parquet", [{"id": 1}])
    project.write("data/bad.parquet", "no Parquet")
    reads = {"seen": "bad", "child": "seen", "grandchild": "child"}
    for name, parent in reads.items():
        project.write(f"{name}.sql", f"select id from lake.{parent}")
    logic = {name: {"logic": f"{name}.sql", "depends_on": "auto", "strategy": "replace"} for name in reads}
    logic["seen"]["strategy"] = "view"
    project.tables(good={"strategy": "replace"}, bad={"strategy": "replace"}, **logic)
    file, details = project.folder / "run.html", page.get_by_role("region", name="Details")
    started = r" · pipeline.yaml · started 20\d\d-\d\d-\d\d \d\d:\d\d:\d\d UTC · run \d{15}"

    assert project.invoke("run", "--dry-run", "--live-html", file).exit_code == 1
    page.goto(file.as_uri())
    assert re.fullmatch(f"Dry run failed{started}", page.title())
    assert page.get_by_text("Dry run: nothing is written").is_visible()
    assert page.locator("#legend").inner_text().split("\n") == [
        "✓ 1 succeeded",
        "✗ 1 failed",
        "⊘ 2 upstream_failed",
        "◇ 1 view",
    ]
    card(page, "lake.good", "succeeded").click()
    assert "would have inserted=1" in details.inner_text()
    card(page, "lake.grandchild", "upstream_failed").click()
    assert "Blocked by the failure of\nlake.bad\n" in details.inner_text()
    screenshot(page, "dry-run")
    details.get_by_role("button", name="lake.bad").click()
    assert "SourceError" in details.inner_text()

    assert project.invoke("run", "--select", "good", "--live-html", file).exit_code == 0
    page.reload()
    assert re.fullmatch(f"Run succeeded{started}", page.title())
    assert "Dry run" not in page.locator("body").inner_text()


def test_a_wide_fan_of_long_names_opens_on_its_tables_and_zooms(tmp_path, page):
    tables = {f"bronze.source_{number}": {} for number in range(4)}
    stem = "silver.customer_contract_invoice_line_item_adjustment_history_of_the_region"
    tables |= {f"{stem}_{number}": {"depends_on": [f"source_{number % 4}"]} for number in range(48)}
    tables |= {f"gold.mart_{number}": {"depends_on": [f"{stem}_{number % 48}"]} for number in range(236)}
    page.goto(write(tmp_path, render_graph(graph_of(tmp_path, tables), tables, "html"), "fan.html").as_uri())
    assert all(page.locator(".table span").evaluate_all("all => all.map(name => name.scrollWidth <= name.clientWidth)"))

    def in_view():
        return page.locator(".table").evaluate_all("""all => all.filter(table => {
            const [box, view] = [table, table.closest("main")].map(element => element.getBoundingClientRect());
            return box.left >= view.left && box.right <= view.right && box.top >= view.top && box.bottom <= view.bottom;
        }).map(table => table.id)""")

    first = in_view()
    assert {fqn.partition(".")[0] for fqn in first} == {"bronze", "silver", "gold"}
    screenshot(page, "fan-opened")
    page.get_by_role("button", name="Zoom out").click()
    assert set(first) < set(in_view())
    page.get_by_role("button", name="Zoom in").click()
    assert in_view() == first
    page.get_by_role("button", name="Fit").click()
    assert len(in_view()) == len(tables)
    screenshot(page, "fan-fitted")
    page.locator('[id="gold.mart_29"]').hover()
    page.keyboard.down("Control")
    page.mouse.wheel(0, -1000)
    page.keyboard.up("Control")
    page.wait_for_function("document.querySelector('main > div').style.zoom > 0.3")
    assert "gold.mart_29" in in_view() and len(in_view()) < len(tables)


def test_enter_opens_the_table_that_is_named_exactly(tmp_path, page):
    tables = {"a.orders_raw": {}, "a.old_orders": {}, "a.orders": {"depends_on": ["orders_raw"]}}
    page.goto(write(tmp_path, render_graph(graph_of(tmp_path, tables), tables, "html"), "few.html").as_uri())
    for name, count in [("a.orders", 2), ("ORDERS", 3)]:
        page.keyboard.type(f"/{name}\n")
        assert page.locator(".pinned span").inner_text() == "a.orders"
        assert page.locator("#matches button").count() == count


def test_searching_300_tables(tmp_path, page):
    tables = platform(300)
    graph = graph_of(tmp_path, tables)
    page.goto(write(tmp_path, render_graph(graph, list(tables)[:-2], "html"), "large.html").as_uri())
    fits = page.locator(".table span").evaluate_all("all => all.map(name => name.scrollWidth <= name.clientWidth)")
    assert fits == [True] * 300

    def find(query):
        page.get_by_role("searchbox").fill(query)
        listed = page.locator("#matches button").all_inner_texts()
        assert page.get_by_role("status").inner_text() == f"{len(listed)} of 300 tables"
        assert page.locator(".table.lit span").all_inner_texts() == listed
        return listed

    assert find("tag:dail") == find("tag:") == []
    for query in ("status:not_selected", "status:not selected", 'status: "Not selected"', "not selected"):
        assert set(find(query)) == set(list(tables)[-2:])
    for pattern in ("gold.*", "*.sales_*_1?", "web_*"):
        assert set(find(pattern)) == set(select_tables(graph, select=[pattern]))
    assert find("(*") == []
    assert set(find("INVOICE")) == {fqn for fqn in tables if "invoice" in fqn}
    found = find("tag:daily gold")
    assert set(found) == {fqn for fqn, table in tables.items() if "daily" in table["tags"] and "gold" in fqn}
    for fqn in found[:6]:
        page.keyboard.press("ArrowDown")
        assert focused(page) == fqn
        page.keyboard.press("Enter")
        box, view = page.locator(f'[id="{fqn}"].pinned').bounding_box(), page.get_by_role("main").bounding_box()
        assert view["x"] <= box["x"] <= view["x"] + view["width"] - box["width"]
        assert view["y"] <= box["y"] <= view["y"] + view["height"] - box["height"]
        assert set(page.locator(".table.lit span").all_inner_texts()) >= {fqn, *graph.parents[fqn]}
        screenshot(page, "search-300-tables")
        page.keyboard.press("Escape")

    page.get_by_role("button", name="2 not selected").click()
    assert page.get_by_role("status").inner_text() == "2 of 300 tables"
    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.emulate_media(color_scheme="dark")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") != light


def test_the_catalog_of_a_warehouse_with_odd_names(project, page):
    odd, markup = "<img/src>&amp#`'\"", "</script><!--<b id='injected'>&amp;"
    project.write("data/orders.parquet", [{"id": 1, odd: "a value of a row", "__proto__": 2.5, "at": "2001-01-01"}])
    quoted = odd.replace("`", "``")
    query = f"select id, `{quoted}` as remark, __proto__ * 2 as amount from lake.orders -- {markup}"
    project.write("seen.sql", query)
    project.write("total.sql", "select sum(amount) as total, max(remark) as last_remark from lake.seen")
    project.tables(
        orders={
            "strategy": "scd1",
            "business_key": ["id"],
            "description": markup,
            "owners": ["team:sales"],
            "columns": {odd: {"description": markup, "pii": True}},
            "checks": [{"name": "plain", "expect": f'at <> "{markup}"', "on_fail": "warn"}],
            "freshness": {"column": "at", "fail_after": "1d"},
        },
        seen={"logic": "seen.sql", "strategy": "view"},
        total={"logic": "total.sql", "depends_on": "auto", "strategy": "replace"},
    )
    project.build()
    done = project.command("graph", "--format", "html", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert not re.search(r"\| +(dagster|pyspark|pysail)$", done.stderr, re.MULTILINE) and "deltalake" in done.stderr
    assert "a value of a row" not in done.stdout and str(project.folder) not in done.stdout
    requests, address = [], project.write("catalog.html", done.stdout).as_uri()
    page.on("request", lambda request: requests.append(request.url))
    details = page.get_by_role("region", name="Details")

    def marked():
        return details.locator("section:visible .marked").locator("th, td").all_inner_texts()

    page.goto(f"{address}#table=lake.seen&column=remark")
    assert marked() == ["remark pii", "string", f"{markup}\nfrom\nlake.orders.{odd}\nfeeds\nlake.total.last_remark"]
    assert details.locator("pre:visible").inner_text() == query
    details.get_by_role("button", name=odd).click()
    assert marked()[0] == f"{odd} pii"
    for words in (f"\n{markup}\n", "team:sales", "1 row(s), ", "past fail_after 1d", f'at <> "{markup}"\twarns'):
        assert words in details.inner_text()
    page.reload()
    assert marked()[0] == f"{odd} pii"
    page.go_back()
    assert marked()[0] == "remark pii"
    assert page.locator("#injected, img").count() == 0 and set(requests) == {address}

    def find(words):
        page.get_by_role("searchbox").fill(words)
        return page.locator("#matches button").all_inner_texts()

    assert find("remark") == ["lake.seen\nremark", "lake.total\nlast_remark"]
    assert find("column:remark") == find("seen.rem") == ["lake.seen\nremark"]
    assert find("owner:sales") == find("freshness:fail") == ["lake.orders"]
    assert find("inserted") == [] and len(find("_inserted")) == 2
    assert find("") == ["lake.orders", "lake.seen", "lake.total"]
    page.set_viewport_size({"width": 390, "height": 700})
    page.keyboard.type("__proto\n")
    assert marked()[:2] == ["__proto__", "double"]
    assert details.evaluate("panel => panel.scrollWidth") == details.bounding_box()["width"] == 390
    page.keyboard.press("Escape")
    assert page.locator("input:focus").count() == 1 and "table=" not in page.url
