import re
from collections import defaultdict
from itertools import pairwise

import pytest

from pipetree_assets.report.page.graph_layout import lay_out
from pipetree_assets.report.pictures import render_graph
from tests.config.files import graph_of, platform

TABLES = {
    "bronze.client": {"tags": ["daily", "crm"]},
    "bronze._end_": {},
    "gold.dim": {"depends_on": ["client"], "tags": ["reporting"]},
    "gold.fact": {"depends_on": ["dim", "_end_"]},
}
SELECTED = ["gold.dim", "gold.fact", "bronze._end_"]


@pytest.fixture
def graph(tmp_path):
    return graph_of(tmp_path, TABLES)


def test_text(graph):
    assert render_graph(graph, SELECTED, "text").splitlines() == [
        "bronze._end_ (replace)",
        "bronze.client (replace) [daily, crm] - not selected",
        "gold.dim (replace) [reporting]",
        "  <- bronze.client",
        "  ! input not refreshed: bronze.client",
        "gold.fact (replace)",
        "  <- bronze._end_",
        "  <- gold.dim",
    ]


def test_mermaid(graph):
    assert render_graph(graph, SELECTED, "mermaid").split("\n  ") == [
        *("flowchart LR", 't0["bronze.#95;end#95;"]', 't1["bronze.client"]', 't2["gold.dim"]', 't3["gold.fact"]'),
        *(
            "t1 --> t2",
            "t0 --> t3",
            "t2 --> t3",
            "classDef skipped stroke-dasharray:4 3,opacity:0.5",
            "class t1 skipped",
        ),
    ]


def test_html_needs_no_other_file(graph):
    page = render_graph(graph, SELECTED, "html")
    assert not re.search(r"src=|href=|url\(|@import|https?:", page)
    about = re.search(r'<section id="about-bronze.client".*?</p>', page)[0]
    assert re.sub("<.*?>", "", about) == "bronze.client– not selected replace #daily #crm"
    assert re.findall(r'<pre class="note">(.*?)</pre>', page) == ["input not refreshed: bronze.client"]


@pytest.mark.parametrize("size", [1, 7, 40, 300])
def test_nothing_overlaps_and_columns_are_depths(tmp_path, size):
    graph = graph_of(tmp_path, platform(size))
    columns = defaultdict(list)
    for fqn, track in lay_out(graph).items():
        last = max((graph.depth[child] - 1 for child in graph.children[fqn]), default=graph.depth[fqn])
        assert [slot.column for slot in track] == list(range(graph.depth[fqn], last + 1))
        for slot in track:
            columns[slot.column].append((slot.y - slot.height / 2, slot.y + slot.height / 2))
    assert all(above[1] <= below[0] + 1e-6 for spans in columns.values() for above, below in pairwise(sorted(spans)))


def test_a_deep_graph_with_many_long_edges_stays_small(tmp_path):
    tables = {f"a.t{index}": {"depends_on": [f"t{index - 1}"] if index else []} for index in range(300)}
    graph = graph_of(tmp_path, tables | {"a.last": {"depends_on": list(tables)}})
    assert len(render_graph(graph, tables, "html")) < 300_000
