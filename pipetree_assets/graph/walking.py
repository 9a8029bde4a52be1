"""Following a graph's edges."""

from collections.abc import Container, Iterable, Mapping


def reachable(start: Iterable[str], edges: Mapping[str, list[str]], within: Container[str] | None = None) -> set[str]:
    """Returns the tables of `start`, and all that the edges lead to from them without leaving `within`."""
    found = set(start)
    pending = list(found)
    while pending:
        new = [fqn for fqn in edges[pending.pop()] if fqn not in found and (within is None or fqn in within)]
        found.update(new)
        pending += new
    return found


def reversed_edges(parents: Mapping[str, Iterable[str]]) -> dict[str, list[str]]:
    children: dict[str, list[str]] = {fqn: [] for fqn in parents}
    for fqn, its_parents in parents.items():
        for parent in its_parents:
            children.setdefault(parent, []).append(fqn)
    return children
