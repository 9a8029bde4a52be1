"""What `validate` says of logic that is run otherwise than its file may suggest. It takes too long for each load."""

import re
from collections.abc import Iterator

from pipetree_assets.config.model import Table
from pipetree_assets.graph.dependencies import Graph
from pipetree_assets.graph.logic_files import LOAD_COLUMNS, Logic

_PYTHON_ON_WHOLE_ROWS = {"distinct", "dropduplicates", "drop_duplicates", "subtract", "exceptall", "intersect"}
_SQL_ON_WHOLE_ROWS = re.compile(
    r"\bnatural\b|\bdistinct (\S+ \. )?\*|\b(?!count\b)\w+ \( (\S+ \. )?\* \)"
    r"|^(?=.*\b(union(?! all)|except(?! \( (?!select))|intersect|minus)\b).*(\bselect|[.,]) \*"
)
# A first look at the plain text, which spares most files the tokenizer.
_MAY_BE_ON_WHOLE_ROWS = re.compile(r"(?i)natural|distinct|union|except|intersect|minus|\*\s*(\)|--|/\*)")
_COUNT_OF_ROWS = re.compile(r"(?i)\bcount\(\*\)")


def remarks(graph: Graph) -> Iterator[str]:
    for fqn, table in graph.pipeline.tables.items():
        for parent, place in graph.unlisted.get(fqn, {}).items():
            yield f"{place}: {fqn} waits for {parent}, which it reads, though `depends_on` leaves it out."
        if table.logic:
            yield from (f"{table.place}: {fqn} {text}." for text in _on_logic(graph, table))


def _on_logic(graph: Graph, table: Table) -> Iterator[str]:
    logic = graph.logic[table.fqn]
    if graph.parents[table.fqn] and logic.hidden == LOAD_COLUMNS and _compares_whole_rows(logic):
        yield "compares whole rows, in which its parents' load times, run id and source system take no part"
    if not table.ignore_changes and (span := _span(graph, table)):
        yield f"has {span}, and so is computed from all days"


def certain_failures(graph: Graph) -> Iterator[str]:
    for fqn, table in graph.pipeline.tables.items():
        if table.logic and table.ignore_changes and (span := _span(graph, table)):
            from pipetree_assets.graph.day_spans import why_it_fails

            yield f"{table.place}: {fqn} will fail. {why_it_fails(table, span)}"


def _span(graph: Graph, table: Table) -> str | None:
    if not (daily := graph.parents_by_day(table.fqn)):
        return None
    from pipetree_assets.graph.day_spans import span_of

    return span_of(graph, table, daily)


def _compares_whole_rows(logic: Logic) -> bool:
    if logic.language == "python":
        return not logic.words.isdisjoint(_PYTHON_ON_WHOLE_ROWS)
    if not any(_MAY_BE_ON_WHOLE_ROWS.search(_COUNT_OF_ROWS.sub("", text)) for text in logic.texts):
        return False
    from pipetree_assets.graph.sql_code.statement import split

    statements = (statement for text in logic.texts for statement, _ in split(text))
    return any(_SQL_ON_WHOLE_ROWS.search(" ".join(statement.words)) for statement in statements)
