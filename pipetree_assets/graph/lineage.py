"""Which columns of which tables each column of a SQL table is computed from. Imports sqlglot."""

from collections.abc import Callable

from pipetree_assets.graph.dependencies import Graph
from pipetree_assets.graph.sql_code.tracing import COMPUTED, NORMALIZERS, CopyTracer, Origins, Traced, Untraceable

ColumnsOf = Callable[[str], list[str] | None]
_NO_COLUMNS = {COMPUTED, *NORMALIZERS}


def column_lineage(graph: Graph, fqn: str, columns_of: ColumnsOf) -> dict[str, list[tuple[str, str]]]:
    """For each output column, the (table, column) pairs that give its value; columns without any are left out.

    `columns_of` gives a table's columns, or None if they are not known. In any doubt the result is empty.
    """
    traced = {
        name: sorted(found - _NO_COLUMNS) for name, found in (column_origins(graph, fqn, columns_of) or {}).items()
    }
    return {name: pairs for name, pairs in traced.items() if pairs}


def column_origins(graph: Graph, fqn: str, columns_of: ColumnsOf) -> dict[str, Origins] | None:
    """Also gives `NORMALIZERS`, and `COMPUTED` to tell `count(id) as n` from `id as n`. In any doubt it gives None."""
    logic = graph.logic.get(fqn)
    if logic is None or logic.language != "sql":
        return None
    tables = {
        table: Traced.of_table(table, (name for name in names if name not in logic.hidden), is_open=False)
        for table in logic.tables
        if (names := columns_of(table))
    }
    try:
        result = CopyTracer(graph.resolve, tables, logic.views).result_of(logic.text)
    except Untraceable:
        return None
    if result.is_open or result.mixed - _NO_COLUMNS:
        return None
    return {name: frozenset(pair for pair in origins if pair[0] != fqn) for name, origins in result.columns if name}
