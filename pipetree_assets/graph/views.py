"""Sees through views: whoever reads one reads the stored tables behind it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from pipetree_assets.graph.logic_files import Logic
from pipetree_assets.graph.walking import reachable


class Views:
    def __init__(self, logic: Mapping[str, Logic], parents: Mapping[str, list[str]]) -> None:
        """Both mappings have only the views. Their logic's `tables` may still name views."""
        self._logic, self._names = logic, {*parents}
        self._parents = defaultdict(list, parents)
        self._reads = defaultdict(list, {fqn: view.tables for fqn, view in logic.items()})

    def tables_behind(self, names: Iterable[str]) -> set[str]:
        """Returns the names, with each view replaced by the stored tables that it waits for."""
        return reachable(names, self._parents) - self._names

    def among(self, names: Iterable[str]) -> set[str]:
        """Returns the views among the names, and the views that those read."""
        return reachable(names, self._parents) & self._names

    def queries_behind(self, names: Collection[str]) -> dict[str, str]:
        """Returns the SQL of the views among these, and of those that they read.

        A view comes after the ones it reads.
        """
        found = sorted(reachable(names, self._reads) & self._logic.keys())
        return {fqn: self._logic[fqn].text for fqn in sorted(found, key=lambda fqn: len(reachable([fqn], self._reads)))}

    def seen_through(self, logic: Logic) -> Logic:
        queries = self.queries_behind(logic.tables)
        views = [self._logic[fqn] for fqn in queries]
        return replace(
            logic,
            tables=sorted(reachable(logic.tables, self._reads) - self._names),
            is_closed=logic.is_closed and all(view.is_closed for view in views),
            slips={name: slip for each in [*views, logic] for name, slip in each.slips.items()},
            views=queries,
            asked=logic.asked.union(*(view.asked for view in views)),
            sources=tuple(dict.fromkeys(text for each in [logic, *views] for text in each.sources)),
            words=logic.words.union(*(view.words for view in views)),
        )
