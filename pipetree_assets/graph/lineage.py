"""Which columns of which tables each column of a SQL table is computed from. Imports sqlglot."""

from collections.abc import Callable

from pipetree_assets.graph.dependencies import Graph
from pipetree_assets.graph.sql_code.tracing import Traced, Tracer, Untraceable


def column_lineage(
    graph: Graph, fqn: str, columns_of: Callable[[str], list[str] | None]
) -> dict[str, list[tuple[str, str]]]:
    """For each output column, the (table, column) pairs that give its value; columns without any are left out.

    `columns_of` gives a table's columns, or None if they are not known. In any doubt the result is empty.
    """
    logic = graph.logic.get(fqn)
    if logic is None or logic.language != "sql":
        return {}
    tables = {
        table: Traced.of_table(table, (name for name in names if name not in logic.hidden), is_open=False)
        for table in logic.tables
        if (names := columns_of(table))
    }
    try:
        result = Tracer(graph.resolve, tables, logic.views).result_of(logic.text)
    except Untraceable:
        return {}
    if result.is_open or result.mixed:
        return {}
    traced = {name: sorted(origin for origin in origins if origin[0] != fqn) for name, origins in result.columns}
    return {name: pairs for name, pairs in traced.items() if name and pairs}
