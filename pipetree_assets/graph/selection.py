"""Which tables a run takes."""

from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase
from typing import Any

from pipetree_assets.errors import ConfigError, SelectionError, did_you_mean
from pipetree_assets.graph.dependencies import Graph
from pipetree_assets.graph.walking import reachable


def split_values(values: Iterable[str]) -> list[str]:
    """Returns the comma-separated parts of an option's values, trimmed, each once."""
    parts = []
    for value in [values] if isinstance(values, str) else values:
        parts += [part.strip() for part in value.split(",")]
        if "" in parts:
            raise SelectionError(f"A table name or tag is blank in `{value}`.")
    return list(dict.fromkeys(parts))


def select_tables(
    graph: Graph,
    *,
    select: Iterable[str] = (),
    tags: Iterable[str] = (),
    exclude_tags: Iterable[str] = (),
    with_dependents: bool = False,
    with_ancestors: bool = False,
    changed: Iterable[str] | None = None,
    with_views: bool = False,
) -> list[str]:
    """Returns full names in order. An unknown name or tag, or an empty selection, is a `SelectionError`.

    With `changed`, only those tables and their dependents count, and they may be none.
    """
    tables = graph.pipeline.declared
    chosen = {fqn for name in split_values(select) for fqn in _matching(graph, name)} or set(tables)
    wanted, unwanted = _known_tags(graph, tags), _known_tags(graph, exclude_tags)
    if wanted:
        chosen = {fqn for fqn in chosen if wanted.intersection(tables[fqn].tags)}
        if not chosen:
            raise SelectionError(f"Nothing is selected: no named table has the tag {' or '.join(sorted(wanted))}.")
    if changed is not None:
        chosen &= reachable(changed, graph.declared_children)
    if with_dependents:
        chosen = reachable(chosen, graph.declared_children)
    if with_ancestors:
        chosen = reachable(chosen, graph.declared_parents)
    left = sorted(fqn for fqn in chosen if unwanted.isdisjoint(tables[fqn].tags))
    selected = [fqn for fqn in left if with_views or not tables[fqn].is_view]
    if selected or changed is not None:
        return selected
    if left:
        raise SelectionError(
            f"Only views are selected, such as {left[0]}, and a view is not stored. Query it with `pipetree sql`, "
            "or add --with-dependents for the tables that read it."
        )
    raise SelectionError(f"Nothing is selected: excluding {', '.join(sorted(unwanted))} leaves no table.")


def select_steps(graph: Graph, **selection: Any) -> tuple[list[str], list[str]]:
    """Returns the tables that a run builds and the views that it checks. It takes the arguments of `select_tables`."""
    chosen = [fqn for fqn in select_tables(graph, **selection, with_views=True) if fqn in graph.pipeline.runnable]
    # If no step is left, `select_tables` says why.
    chosen = chosen or select_tables(graph, **selection)
    return [fqn for fqn in chosen if fqn in graph.pipeline.tables], views_to_check(graph, chosen)


def views_to_check(graph: Graph, chosen: Iterable[str]) -> list[str]:
    """Returns the checked views that are chosen or read by what is. Unlike a table, a view has no last good rows."""
    names = {name for fqn in chosen for name in [fqn, *graph.views_read[fqn]]}
    return sorted(name for name in names if graph.pipeline.declared[name].is_checked_view)


def guarded_tables(graph: Graph, names: Iterable[str]) -> frozenset[str]:
    """Resolves the names of `--accept-deletes`. It takes no pattern, since each table needs a look of its own."""
    found = frozenset(full_name(graph, name) for name in split_values(names))
    for fqn in sorted(fqn for fqn in found if not graph.pipeline.declared[fqn].is_guarded):
        system = graph.pipeline.system_of(graph.pipeline.declared[fqn])
        if not (system and system.source_type.compares_keys_in_full_run):
            raise SelectionError(f"--accept-deletes: {fqn} has no guard, as it is no snapshot and compares no keys.")
    return found


def stale_input_notes(graph: Graph, selected: Iterable[str], deferred: Collection[str] = ()) -> dict[str, list[str]]:
    """Returns the notes of each selected table that reads a table outside the selection. Other tables have no entry."""
    running = set(selected)
    notes = {
        fqn: [
            f"input {'deferred' if parent in deferred else 'not refreshed'}: {parent}"
            for parent in graph.reads[fqn]
            if parent not in running
        ]
        for fqn in sorted(running)
    }
    return {fqn: lines for fqn, lines in notes.items() if lines}


def _matching(graph: Graph, name: str) -> list[str]:
    if not {*name} & {*"*?["}:
        return [full_name(graph, name)]
    tables, pattern = graph.pipeline.declared, (name if "." in name else f"*.{name}").lower()
    if not (found := [fqn for fqn in tables if fnmatchcase(fqn.lower(), pattern)]):
        schemas = {f"{table.table_schema}.*" for table in tables.values()}
        raise SelectionError(f"No table matches `{name}`.{did_you_mean(name, schemas)}")
    return found


def full_name(graph: Graph, name: str) -> str:
    try:
        fqn = graph.resolve(name)
    except ConfigError as error:
        raise SelectionError(str(error)) from None
    if fqn is None:
        tables = graph.pipeline.declared
        known = tables if "." in name else [table.name for table in tables.values()]
        raise SelectionError(f"No table is named `{name}`.{did_you_mean(name, known)}")
    return fqn


def _known_tags(graph: Graph, values: Iterable[str]) -> set[str]:
    known = {tag for table in graph.pipeline.declared.values() for tag in table.tags}
    tags = split_values(values)
    for tag in tags:
        if tag not in known:
            listed = f"The known tags are: {', '.join(sorted(known))}." if known else "The file has no tags."
            raise SelectionError(f"No table has the tag `{tag}`.{did_you_mean(tag, known)} {listed}")
    return set(tags)
