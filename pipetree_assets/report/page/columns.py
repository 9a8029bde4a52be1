"""Each table's columns and what they are made of, as far as the warehouse, the SQL and the pipeline file tell."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from pipetree_assets.config.by_name import ByName
from pipetree_assets.config.model import AUDIT_COLUMNS, Table
from pipetree_assets.graph.dependencies import Graph
from pipetree_assets.graph.sql_code.tracing import COMPUTED, Origins, Traced, UnchangedTracer, Untraceable


@dataclass(frozen=True)
class CatalogColumn:
    name: str
    # Empty where it is not known.
    type: str = ""
    description: str = ""
    is_pii: bool = False
    # The tables or views that the logic names, each with the column that goes into this one.
    origins: Sequence[tuple[str, str]] = ()


@dataclass(frozen=True)
class CatalogColumns:
    columns: Sequence[CatalogColumn] = ()
    is_complete: bool = False

    @cached_property
    def by_name(self) -> dict[str, CatalogColumn]:
        return {column.name: column for column in self.columns}


def catalog_columns(graph: Graph, stored: Mapping[str, Mapping[str, str]]) -> dict[str, CatalogColumns]:
    """`stored` has the types of each built table's columns, by name."""
    known: dict[str, CatalogColumns] = {}
    for fqn in sorted(graph.pipeline.declared, key=graph.depth.__getitem__):
        table, traced = graph.pipeline.declared[fqn], _trace(graph, fqn, known)
        inherited = ByName(
            (name, _inherited(name, origins, known)) for name, origins in (traced.columns if traced else ()) if name
        )
        names = list(stored[fqn]) if fqn in stored else _expected_names(table, traced)
        columns = [_column(table, name, stored.get(fqn, {}).get(name), inherited.get(name)) for name in names]
        is_query_whole = bool(traced and not traced.is_open and all(name for name, _ in traced.columns))
        known[fqn] = CatalogColumns(columns, is_complete=fqn in stored or (table.is_view and is_query_whole))
    return known


def _trace(graph: Graph, fqn: str, known: Mapping[str, CatalogColumns]) -> Traced | None:
    """Gives None for a source, for Python, and for SQL whose columns can't be followed with certainty."""
    if (logic := graph.logic.get(fqn)) is None or logic.language != "sql":
        return None
    parents = {}
    for parent in graph.declared_parents[fqn]:
        names = [column.name for column in known[parent].columns if column.name not in logic.hidden]
        parents[parent] = Traced.of_table(parent, names, is_open=not known[parent].is_complete)
    try:
        traced = UnchangedTracer(graph.resolve, parents, {}).result_of(logic.text)
    except Untraceable:
        return None
    return None if traced.mixed else traced


def _inherited(name: str, origins: Origins, known: Mapping[str, CatalogColumns]) -> CatalogColumn:
    """A column that is passed on unchanged keeps its type and its description."""
    pairs = sorted(origins - {COMPUTED})
    parents = [known[fqn].by_name[column] for fqn, column in pairs]
    column = CatalogColumn(name, is_pii=any(parent.is_pii for parent in parents), origins=pairs)
    # `address.city` names the column `address` too, but has another type.
    if COMPUTED in origins or len(parents) != 1 or ("<" in parents[0].type and parents[0].name != name):
        return column
    return replace(column, type=parents[0].type, description=parents[0].description)


def _expected_names(table: Table, traced: Traced | None) -> list[str]:
    from_logic = [name for name, _ in traced.columns if table.is_view or name not in AUDIT_COLUMNS] if traced else []
    names: dict[str, str] = {}
    for name in filter(None, [table.surrogate_key, *from_logic, *table.business_key, *table.columns]):
        names.setdefault(table.todays_name(name).lower(), table.todays_name(name))
    return [name for name in names.values() if not table.declared(name).drop]


def _column(table: Table, name: str, stored_type: str | None, inherited: CatalogColumn | None) -> CatalogColumn:
    declared, inherited = table.declared(name), inherited or CatalogColumn(name)
    if name in AUDIT_COLUMNS and not table.is_view:
        return CatalogColumn(name, stored_type or "")
    return CatalogColumn(
        name,
        stored_type or declared.type or inherited.type,
        declared.description or inherited.description,
        not declared.is_cleared and (inherited.is_pii or name.lower() in table.pii_columns),
        inherited.origins,
    )
