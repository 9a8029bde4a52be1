"""Works out by which keys a table knows the person: by name, by column lineage, and by value in `pii` columns.

Say the user gives `email=ada@new.org`, and `customer` is scd2 by `id`:

    customer    (7, ada@old.org), (7, ada@new.org)      found by name; leads to id 7 and to her old address
    mailing     select email as contact from customer   `contact` is a copy, so it is searched for both addresses
    revenue     select id as buyer, count(id) as n ...  `buyer` is searched for 7; `n` is computed, and is not
    payment     payer: {pii: true}                      `payer` is searched for the value that was given
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import product

from pipetree_assets.caching import cached_property
from pipetree_assets.commands.erasing.keys import AskedKeys
from pipetree_assets.commands.erasing.run_log import SHORTEST_WORD
from pipetree_assets.config.model import Table
from pipetree_assets.graph.dependencies import Graph
from pipetree_assets.graph.lineage import column_origins
from pipetree_assets.graph.sql_code.tracing import NORMALIZERS, Origins
from pipetree_assets.table.erasing.hashes import Keys, joined
from pipetree_assets.table.erasing.search import Searched, TableSearch
from pipetree_assets.table.snapshot import Snapshot
from pipetree_assets.table.warehouse import Warehouse


@dataclass(frozen=True)
class Trail:
    """How one table was searched. All keys are by the ids of its columns."""

    table: Table
    search: TableSearch
    # The user's keys, with those of their values that `pii` columns have.
    given: Keys
    # The keys that its parents have handed down.
    followed: Keys
    # The names of the columns by which it knows the person and that the user did not name.
    other_columns: list[str]
    # What may be about the person and was left, one sentence each.
    doubts: list[str]
    found: Searched

    @cached_property
    def former_values(self) -> dict[tuple[str, ...], tuple[set[str], int]]:
        """See `TableSearch.former_values`. Only the versions of a business key have any."""
        related = self.found.business_keys
        single = (ids for ids in joined(self.given, self.followed) if related and len(ids) == 1 and ids not in related)
        return {ids: self.search.former_values(self.found, ids) for ids in single}

    @cached_property
    def handed_down(self) -> Keys:
        return joined(self.found.search.keys, {ids: own for ids, (own, _) in self.former_values.items()})

    def normalized(self, name: str, texts: set[str], origins: Origins) -> set[str]:
        """Adds what a child's `lower`, `upper` or `trim` makes of a column's values, unless another row has that."""
        spellings = set(texts)
        for normalize in (NORMALIZERS[each] for each in NORMALIZERS if each in origins):
            spellings |= set(map(normalize, spellings))
        if not (added := spellings - texts - {""}):
            return texts
        ids = self.search.ids_of([name])
        return texts | (added - self.search.probe({ids: added})[0].get(ids, set()))

    def name_of(self, column_id: str) -> str:
        return column.name if (column := self.search.main.columns.by_id(column_id)) else column_id


@dataclass(frozen=True)
class Follower:
    graph: Graph
    warehouse: Warehouse
    stored: Mapping[str, Snapshot]
    asked: AskedKeys
    masks: bool

    def trails(self, tables: Mapping[str, Table]) -> dict[str, Trail]:
        """Parents come before their children."""
        trails: dict[str, Trail] = {}
        for fqn in sorted(tables, key=lambda fqn: (self.graph.depth.get(fqn, 0), fqn)):
            parents = {name: trails[name] for name in self.graph.parents.get(fqn, ()) if name in trails}
            parents = {name: trail for name, trail in parents.items() if trail.found.is_judged}
            if parents or self.asked.of(fqn):
                trails[fqn] = self._trail(tables[fqn], parents)
        return trails

    def _trail(self, table: Table, parents: Mapping[str, Trail]) -> Trail:
        search = TableSearch(self.warehouse, table)
        named, doubts = search.by_id(self.asked.of(table.fqn)), list[str]()
        values = {text for names, texts in self.asked.of(None).items() if len(names) == 1 for text in texts}
        given = joined(named, _in_pii_columns(table, search, values, named, doubts.append))
        followed: Keys = {}
        if parents and table.logic and search.main.exists:
            origins = column_origins(self.graph, table.fqn, self._column_names)
            if origins is None:
                doubts.append("its column lineage is not known, so only the keys' and `pii` columns were searched")
                followed = _in_pii_columns(table, search, _former_pii(parents), given, doubts.append)
            else:
                followed = _copied(search, origins, parents, named, doubts.append)
        keys = joined(given, followed)
        found = search.search(keys, frozenset(search.ids_of(table.pii_columns)) if self.masks else None)
        others = {each for ids in found.matched.keys() - named.keys() for each in ids}
        names = [column.name for column in search.main.columns if column.id in others]
        return Trail(table, search, given, followed, names, doubts, found)

    def _column_names(self, fqn: str) -> list[str] | None:
        return self.stored[fqn].columns.names if fqn in self.stored else None


def _in_pii_columns(
    table: Table, search: TableSearch, values: set[str], known: Keys, doubt: Callable[[str], None]
) -> Keys:
    """A short value or one without a letter is never taken: customer 1815 is also somebody else's postcode."""
    columns = {search.ids_of([name]): name for name in search.main.columns.names if table.is_pii(name)}
    if not (sought := joined({ids: values - known.get(ids, set()) for ids in columns})):
        return {}
    found, near_misses = search.probe(sought)
    taken = {ids: set(filter(_is_telling, texts)) for ids, texts in found.items()}
    for name in (columns[ids] for ids in found if found[ids] != taken[ids]):
        doubt(
            f"rows may STAY whose `{name}` has a key's value, which may be chance; if it is not, add "
            f"--key {table.fqn}.{name}=VALUE"
        )
    if near_misses:
        doubt(f"{near_misses} row(s) may STAY whose `pii` columns have a key's value in another spelling")
    return joined(taken)


def _is_telling(value: str) -> bool:
    return len(value) >= SHORTEST_WORD and any(map(str.isalpha, value))


def _former_pii(parents: Mapping[str, Trail]) -> set[str]:
    return {
        text
        for trail in parents.values()
        for ids, texts in trail.handed_down.items()
        if len(ids) == 1 and trail.table.is_pii(trail.name_of(ids[0])) and ids not in trail.found.business_keys
        for text in texts
    }


def _copied(
    search: TableSearch,
    origins: Mapping[str, Origins],
    parents: Mapping[str, Trail],
    named: Keys,
    doubt: Callable[[str], None],
) -> Keys:
    """Gives the parents' keys under the columns that copy them.

    A column with several origins, as after a UNION of customers and suppliers, takes a key only if all of them have it.
    """
    handed = {
        tuple((fqn, trail.name_of(each)) for each in ids): texts
        for fqn, trail in parents.items()
        for ids, texts in trail.handed_down.items()
    }
    keys, unfollowed = dict[tuple[str, ...], set[str]](), []
    for name, pairs in origins.items():
        each = [
            parents[fqn].normalized(column, handed[((fqn, column),)], pairs) if ((fqn, column),) in handed else set()
            for fqn, column in pairs - NORMALIZERS.keys()
        ]
        if any(each):
            keys[name,] = set.intersection(*each)
            if set.union(*each) - keys[name,] - named.get(search.ids_of([name]), set()):
                unfollowed.append(f"`{name}`")
    for key, texts in handed.items():
        keys |= dict.fromkeys(_copies(key, origins), texts) if len(key) > 1 else {}
    if unfollowed:
        doubt(f"not judged, being computed from a key or mixed with other values: {', '.join(unfollowed)}")
    return {ids: texts for ids, texts in search.by_id(keys).items() if search.has_columns([ids])}


def _copies(key: tuple[tuple[str, str], ...], origins: Mapping[str, Origins]) -> Iterator[tuple[str, ...]]:
    columns = {name: pairs - NORMALIZERS.keys() for name, pairs in origins.items()}
    return product(*([name for name, pairs in columns.items() if pairs == {pair}] for pair in key))
