"""The graph as text, Mermaid and HTML."""

import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import TYPE_CHECKING

from pipetree_assets.graph.dependencies import Graph
from pipetree_assets.graph.selection import stale_input_notes
from pipetree_assets.report.page import NOT_SELECTED, SELECTED, Card, Heading, render_page

if TYPE_CHECKING:
    from pipetree_assets.report.page.catalog import StoredFacts


def render_graph(graph: Graph, selected: Iterable[str], format: str) -> str:
    return {"text": _text, "mermaid": _mermaid, "html": render_catalog}[format](graph, set(selected))


def render_catalog(
    graph: Graph, selected: set[str], stored: "Mapping[str, StoredFacts] | None" = None, read_at: datetime | None = None
) -> str:
    # Only the catalog needs the SQL parser, which is slow to import.
    from pipetree_assets.report.page.catalog import catalog_json

    notes = stale_input_notes(graph, selected)
    cards = {
        fqn: Card(SELECTED if fqn in selected else NOT_SELECTED, notes=notes.get(fqn, []))
        for fqn in graph.declared_parents
    }
    facts = f"Sizes and freshness as of {read_at:%Y-%m-%d %H:%M} UTC" if stored and read_at else ""
    heading = Heading(f"{len(cards)} table{'s' * (len(cards) > 1)}", facts)
    return render_page(graph, cards, heading, catalog_json(graph, stored or {}))


def _text(graph: Graph, selected: set[str]) -> str:
    notes = stale_input_notes(graph, selected)
    lines = []
    for fqn in sorted(graph.declared_parents, key=lambda fqn: (graph.depth[fqn], fqn)):
        table = graph.pipeline.declared[fqn]
        tags = f" [{', '.join(table.tags)}]" if table.tags else ""
        lines.append(f"{fqn} ({table.strategy}){tags}{'' if fqn in selected else ' - not selected'}")
        lines += [f"  <- {parent}" for parent in graph.declared_parents[fqn]]
        lines += [f"  ! {note}" for note in notes.get(fqn, [])]
    return "\n".join(lines)


def _mermaid(graph: Graph, selected: set[str]) -> str:
    # Ids are numbered because a name may be one of Mermaid's keywords.
    ids = {fqn: f"t{index}" for index, fqn in enumerate(graph.declared_parents)}
    # Mermaid reads labels as Markdown, where an underscore at the edge of a word starts italics.
    labels = {fqn: re.sub(r"(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])", "#95;", fqn) for fqn in ids}
    lines = [f'{ids[fqn]}["{labels[fqn]}"]' for fqn in ids]
    lines += [f"{ids[parent]} --> {ids[fqn]}" for fqn in ids for parent in graph.declared_parents[fqn]]
    if skipped := [ids[fqn] for fqn in ids if fqn not in selected]:
        lines += ["classDef skipped stroke-dasharray:4 3,opacity:0.5", f"class {','.join(skipped)} skipped"]
    return "\n  ".join(["flowchart LR", *lines])
