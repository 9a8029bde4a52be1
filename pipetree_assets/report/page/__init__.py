"""The graph as one HTML page that needs no other file.

An element with `data-live` may change during a run. The open page copies those from the newer file: see live.js.
"""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from html import escape
from importlib.resources import files
from itertools import accumulate

from pipetree_assets import results
from pipetree_assets.graph.dependencies import Graph
from pipetree_assets.report.digest import printable
from pipetree_assets.report.page.graph_layout import ROW_HEIGHT, lay_out

# The status of a table that a run would take, where there is no run.
SELECTED = "selected"
NOT_SELECTED = "not selected"
# The status of a view in a run, which never builds one.
VIEW = "view"
_SYMBOLS = {
    SELECTED: "●",
    results.WAITING: "○",
    results.RUNNING: "►",
    results.SUCCEEDED: "✓",
    results.RETRIED: "↻",
    results.FAILED: "✗",
    results.UPSTREAM_FAILED: "⊘",
    results.SKIPPED: "»",
    VIEW: "◇",
    NOT_SELECTED: "–",
}
_SCRIPTS = ["search.js", "entry.js", "drawing.js", "live.js", "page.js"]
_CHARACTER_WIDTH = 8
_MAX_EDGES_IN_FULL = 120


@dataclass(frozen=True)
class Card:
    """A card is what the page says about one table."""

    status: str
    details: Sequence[str] = ()
    notes: Sequence[str] = ()
    error: str = ""
    blocked_by: Sequence[str] = ()


@dataclass(frozen=True)
class Heading:
    """The heading tells of the whole graph or run. A narrow tab shows only the start of the `summary`."""

    summary: str
    facts: str = ""
    banner: str = ""
    # Differs between any two runs, so that an open page does not mix them.
    run: str = ""
    is_under_way: bool = False


@dataclass(frozen=True)
class _Drawing:
    width: int
    height: int
    # Each table's position, as CSS.
    places: dict[str, str]
    edges: str


def render_page(graph: Graph, cards: Mapping[str, Card], heading: Heading, catalog: str = "[]") -> str:
    """`catalog` comes from `catalog_json`. A run's page has none, since it is written and loaded again and again."""
    drawing = _draw(graph)
    counts = Counter(card.status for card in cards.values())
    # Without a selection, that a table is selected says nothing.
    body_class = "unselective" if counts.keys() == {SELECTED} else ""
    legend = "".join(
        f'<button id="count-{place}" data-live data-status="{status}" data-find="status:{status}">'
        + (f"<i>{symbol}</i> {counts[status]} {status}" if counts[status] else "")
        + "</button>"
        for place, (status, symbol) in enumerate(_SYMBOLS.items())
    )
    tables = "\n".join(_card(graph, fqn, cards[fqn], place) for fqn, place in drawing.places.items())
    details = "\n".join(_details(graph, fqn, cards[fqn]) for fqn in drawing.places)
    assets, name = files(__package__), graph.pipeline.path.name
    script = "\n".join(assets.joinpath(file).read_text("utf-8") for file in _SCRIPTS)
    heartbeat = f' data-heartbeat="{time.time() * 1000:.0f}"' if heading.is_under_way else ""
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title id="title" data-live>{_text(" · ".join(filter(None, [heading.summary, name, heading.facts])))}</title>
<style>{assets.joinpath("page.css").read_text("utf-8")}</style>
<body class="{body_class}" data-run="{heading.run}"{heartbeat}>
<header>
<h1 id="headline" data-live>{_text(name)}: {_text(heading.summary)} <small>{_text(heading.facts)}</small></h1>
<input type="search" placeholder="Find a table or column" aria-label="Find tables and columns" spellcheck="false"
 title="Press /. Words, or gold.*, column:email, owner:finance, tag:daily, status:failed, freshness:fail">
<output id="found"></output>
<p id="legend">{legend}</p>
<div id="zoom" role="group" aria-label="Zoom">
<button data-factor="0.8" aria-label="Zoom out">−</button><button data-factor="1.25" aria-label="Zoom in">+</button>
<button id="fit">Fit</button>
</div>
<p id="banner">{_text(heading.banner)}</p>
<p id="silence" role="alert" hidden></p>
</header>
<nav id="matches" aria-label="Tables"></nav>
<div id="details" role="region" aria-label="Details" tabindex="-1" hidden>
<menu><button id="copy">Copy</button><button id="widen" aria-pressed="false">Wide</button>\
<button id="close">Close</button></menu>
{details}
</div>
<main><div style="width:{drawing.width}px;height:{drawing.height}px">
{drawing.edges}
{tables}
</div></main>
<script id="catalog" type="application/json">{catalog}</script>
<script>{script}</script>
</body>
</html>"""


def _text(text: str) -> str:
    return escape(printable(text))


def _card(graph: Graph, fqn: str, card: Card, place: str) -> str:
    table = graph.pipeline.declared[fqn]
    badge = f'<b class="badge" title="Notes">{len(card.notes)}</b>' if card.notes else ""
    return (
        f'<button class="table" id="{_text(fqn)}" data-live data-status="{card.status}" '
        f'data-tags="{" ".join(table.tags)}" style="{place}">'
        f'<i role="img" aria-label="{card.status}">{_SYMBOLS[card.status]}</i>'
        f"<span><em>{_text(table.table_schema)}.</em>{_text(table.name)}</span>{badge}</button>"
    )


def _details(graph: Graph, fqn: str, card: Card) -> str:
    table = graph.pipeline.declared[fqn]
    tags = "".join(f' <button class="chip" data-find="tag:{tag}">#{tag}</button>' for tag in table.tags)
    news = {
        "Error": card.error and f"<pre>{_text(card.error)}</pre>",
        "Blocked by the failure of": _links(card.blocked_by),
        "Notes": "".join(f'<pre class="note">{_text(note)}</pre>' for note in card.notes),
    }
    neighbours = {"Parents": _links(graph.declared_parents[fqn]), "Children": _links(graph.declared_children[fqn])}
    return (
        f'<section id="about-{_text(fqn)}" data-live data-status="{card.status}" hidden><h2>{_text(fqn)}</h2>'
        f'<p><i>{_SYMBOLS[card.status]} {card.status}</i> <span class="chip">{table.strategy}</span>{tags}</p>'
        + "".join(f"<p>{_text(line)}</p>" for line in card.details)
        # entry.js puts the catalog's entry around the `div`.
        + f"{_parts(news)}<div>{_parts(neighbours)}</div></section>"
    )


def _parts(parts: Mapping[str, str]) -> str:
    return "".join(f"<h3>{title}</h3>{content}" for title, content in parts.items() if content)


def _links(tables: Sequence[str]) -> str:
    return "".join(f'<button class="link">{_text(fqn)}</button> ' for fqn in tables)


# A live page is drawn again after every change of status.
@lru_cache(maxsize=1)
def _draw(graph: Graph) -> _Drawing:
    tracks = lay_out(graph)
    is_dense = sum(map(len, graph.declared_parents.values())) > _MAX_EDGES_IN_FULL
    gap = 120 if is_dense else 64
    widths = [0] * (max(graph.depth.values()) + 1)
    for fqn, depth in graph.depth.items():
        widths[depth] = max(widths[depth], len(fqn) * _CHARACTER_WIDTH + 48)
    lefts = [0, *accumulate(width + gap for width in widths)]
    top = min(slot.y - slot.height / 2 for track in tracks.values() for slot in track)
    places, paths = {}, []
    for fqn, track in sorted(tracks.items(), key=lambda item: (item[1][0].column, item[1][0].y)):
        own = track[0]
        places[fqn] = (
            f"left:{lefts[own.column]}px;top:{own.y - top - ROW_HEIGHT / 2:.0f}px;width:{widths[own.column]}px"
        )
        for child in graph.declared_children[fqn]:
            x, y = lefts[own.column] + widths[own.column], round(own.y - top)
            steps = [f"M{x} {y}"]
            for slot in [*track[1 : graph.depth[child] - own.column], tracks[child][0]]:
                left, level = lefts[slot.column], round(slot.y - top)
                steps.append(f"C{x + gap // 2} {y} {left - gap // 2} {level} {left - 4} {level}")
                x, y = left + widths[slot.column], level
                steps.append("m-3 -3l4 3l-4 3" if slot is tracks[child][0] else f"H{x}")
            paths.append(f'<path data-from="{_text(fqn)}" data-to="{_text(child)}" d="{"".join(steps)}"/>')
    width = lefts[-1] - gap
    height = round(max(slot.y + slot.height / 2 for track in tracks.values() for slot in track) - top)
    edges = f'<svg class="{"dense" * is_dense}" width="{width}" height="{height}">\n' + "\n".join(paths) + "\n</svg>"
    return _Drawing(width, height, places, edges)
