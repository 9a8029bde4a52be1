"""Says how a table can refresh, without reading a row: for a run, and in words for `pipetree explain`."""

import json
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from pipetree_assets.config.model import Strategy, Table
from pipetree_assets.graph.dependencies import Graph
from pipetree_assets.graph.slicing.cuts import Cut, Slicing
from pipetree_assets.table.warehouse import Warehouse


def slicing_for(graph: Graph, table: Table, schemas: Mapping[str, Mapping[str, Any]]) -> Slicing:
    """This goes by the declaration and the logic alone. `schemas` has those of the parents that are built."""
    return _slicing(graph, table.fqn, json.dumps(schemas))


@lru_cache(maxsize=256)
def _slicing(graph: Graph, fqn: str, schemas: str) -> Slicing:
    """The proof takes a tenth as long as a small refresh, and `--watch` would repeat it in each round."""
    table = graph.pipeline.tables[fqn]
    logic, explicit = graph.logic[table.fqn], "the key `incremental` shows it only changed rows"
    causes = {
        "the table has `refresh: full`": table.refresh == "full",
        f"an `append` table takes all that its logic gives; {explicit}": table.strategy is Strategy.APPEND,
        f"the logic is Python; {explicit}": logic.language == "python",
        "the table reads itself": table.fqn in {*logic.tables, *table.references},
        "the SQL depends on more than the pipeline's tables, such as the clock, chance or an unknown function": (
            not graph.is_repeatable(table.fqn)
        ),
    }
    if cause := next((cause for cause, applies in causes.items() if applies), None):
        return Slicing(obstacle=cause)
    from pipetree_assets.graph.slicing.choice import slicing_of

    slicing = slicing_of(graph, table, json.loads(schemas))
    return Slicing(obstacle=f"the logic has {slicing.obstacle}") if slicing.obstacle else slicing


def explanation(graph: Graph, warehouse: Warehouse, table: Table) -> Iterator[str]:
    """Gives a verdict, and then a line for each parent."""
    fqn = table.fqn
    if table.source:
        column = table.source.incremental and table.source.incremental.column
        by = table.partition_by or column
        yield f"{fqn}: loaded from {table.source.system}{f', by {by}' if by else ''}; it has no logic to refresh"
    elif table.partition_by:
        yield _by_days(graph, warehouse, table)
    elif table.incremental:
        yield f"{fqn}: incremental, as its key `incremental` asks"
        for parent in graph.reads[fqn]:
            yield f"  {parent}: {'its changed rows' if parent in table.incremental else 'all its rows'}"
    else:
        yield from _by_slices(graph, warehouse, table)


def _by_days(graph: Graph, warehouse: Warehouse, table: Table) -> str:
    from pipetree_assets.graph.day_spans import span_of

    parents = graph.parents[table.fqn]
    schemas = _schemas(graph, warehouse, parents)
    if span := span_of(
        graph, table, graph.parents_by_day(table.fqn), schemas if len(schemas) == len(parents) else None
    ):
        return f"{table.fqn}: full, because the logic has {span}"
    return f"{table.fqn}: by day, on {table.partition_by}; see its parents that are partitioned alike"


def _by_slices(graph: Graph, warehouse: Warehouse, table: Table) -> Iterator[str]:
    parents = graph.logic[table.fqn].tables
    schemas = _schemas(graph, warehouse, parents)
    slicing = slicing_for(graph, table, schemas)
    if slicing.obstacle:
        yield f"{table.fqn}: full, because {slicing.obstacle}"
    else:
        yield f"{table.fqn}: incremental, by {', '.join(slicing.key)}"
    for fqn in parents if slicing.key else ():
        if cuts := slicing.cuts_of(fqn):
            yield f"  {fqn}: the rows {', and those '.join(map(_in_words, cuts))}"
        elif fqn in slicing.whole:
            yield f"  {fqn}: all its rows, and a change there computes everything: the logic has {slicing.whole[fqn]}"
    if unbuilt := [fqn for fqn in parents if fqn not in schemas]:
        yield f"  The columns of {', '.join(unbuilt)} are not known before a first run, which may change this."


def _schemas(graph: Graph, warehouse: Warehouse, names: list[str]) -> dict[str, Mapping[str, Any]]:
    """Leaves out the tables that are not stored yet."""
    tables = {fqn: warehouse.open(graph.pipeline.tables[fqn], starting_over=True) for fqn in names}
    return {fqn: table.schema for fqn, table in tables.items() if table.exists}


def _in_words(cut: Cut) -> str:
    def listed(values: tuple[str, ...]) -> str:
        return ", ".join(value.replace("`", "") for value in values)

    if cut.anchor is None:
        return f"whose {listed(cut.values)} is the key"
    return f"whose {listed(cut.values)} is the {listed(cut.anchor_values)} of those in {cut.anchor.table}"
