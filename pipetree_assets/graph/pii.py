"""Hands the mark `pii` down to the columns that logic makes of marked ones."""

from collections.abc import Callable, Mapping
from contextlib import suppress

from pipetree_assets.config.model import Table
from pipetree_assets.graph.logic_files import Logic


def with_derived_pii(
    table: Table, logic: Logic, parents: Mapping[str, Table], resolve: Callable[[str], str | None]
) -> Table:
    """`parents` have their own derived marks already. A view among them is not seen through, as its marks count."""
    marked = {fqn: parent for fqn, parent in parents.items() if parent.is_pii(None)}
    if not marked:
        return table
    # Where lineage is not known, a marked name keeps its mark, and any other column may hold the same.
    names = {name for parent in marked.values() for name in parent.pii_columns}
    is_untraced = True
    if logic.language == "sql":
        from pipetree_assets.graph.sql_code.tracing import Traced, Tracer, Untraceable

        tables = {fqn: Traced.of_table(fqn, sorted(p.pii_columns), is_open=True) for fqn, p in marked.items()}
        if table.pii_columns:
            tables[table.fqn] = Traced.of_table(table.fqn, sorted(table.pii_columns), is_open=True)
        views = {fqn: text for fqn, text in logic.views.items() if fqn not in parents}
        with suppress(Untraceable):
            result = Tracer(resolve, tables, views).result_of(logic.text)
            names = {name.lower() for name, origins in result.columns if origins}
            is_untraced = bool(result.mixed) or "" in names
            is_untraced |= any(marked[fqn].has_untraced_pii for fqn in [*logic.tables, *logic.views] if fqn in marked)
    derived = frozenset(name for name in names if name and not table.declared(name).is_cleared)
    return table.model_copy(update={"derived_pii": derived, "has_untraced_pii": is_untraced})
