"""A table's columns under today's names, whatever its files call them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pipetree_assets.config.by_name import ByName, by_name, spellings
from pipetree_assets.config.column_names import folded
from pipetree_assets.config.model import Table
from pipetree_assets.config.type_names import sql_name
from pipetree_assets.table.log.delta_log import plain_schema
from pipetree_assets.table.schema.former_names import FormerNames
from pipetree_assets.table.state.model import fingerprint

# A field of a schema in Delta's JSON form.
DeltaField = Mapping[str, Any]


@dataclass(frozen=True)
class TableColumn:
    # It stays the same through renames, rollbacks and rebuilds.
    id: str
    name: str
    # The fields that hold its values. There are two if runs added the new name before the rename was declared, and
    # then the first that is not NULL counts.
    stored: tuple[DeltaField, ...]

    @property
    def type(self) -> Any:
        """The type in Delta's JSON form."""
        return self.stored[0]["type"]

    @property
    def type_name(self) -> str:
        return sql_name(self.type)

    @property
    def definition(self) -> str:
        """Shows the column as it is stored, such as `amount double`."""
        return f"{self.stored_names[-1]} {self.type_name}"

    @property
    def has_two_names(self) -> bool:
        return len(self.stored) > 1

    @property
    def stored_names(self) -> list[str]:
        return [field["name"] for field in self.stored]


class Columns:
    def __init__(
        self,
        fields: Sequence[DeltaField],
        ids: Mapping[str, str],
        new_names: Mapping[str, str],
        former_names: FormerNames,
        declared: Table | None,
    ) -> None:
        """`ids` has each field's id by its name. `new_names` has today's name for each former one."""
        self.former_names = former_names
        self.stored_ids = ids
        self._declared = declared
        todays = ByName(new_names.items())
        # A column that is stored under its new name already keeps that spelling.
        staying = spellings(name for name in ids if name not in todays)
        # For each column that is still stored under a former name: today's.
        self.renames = {name: staying.get(new, new) for name in ids if (new := todays.get(name))}
        grouped: dict[str, list[DeltaField]] = defaultdict(list)
        for field in fields:
            grouped[self.renames.get(field["name"]) or field["name"]].append(field)
        columns = []
        for name, found in grouped.items():
            newest_first = sorted(found, key=lambda field: field["name"] in self.renames)
            columns.append(TableColumn(ids[newest_first[-1]["name"]], name, tuple(newest_first)))
        self._by_name = by_name(columns)
        self._by_id = {column.id: column for column in columns}

    def __iter__(self) -> Iterator[TableColumn]:
        return iter(self._by_name.values())

    def __len__(self) -> int:
        return len(self._by_name)

    @property
    def names(self) -> list[str]:
        return list(self._by_name)

    @property
    def all_names(self) -> set[str]:
        """These are all that `find` takes for a stored column."""
        return {*self.names, *self.stored_ids}

    @property
    def is_renaming(self) -> bool:
        """Says whether a column is still stored under a former name."""
        return bool(self.renames)

    @property
    def ids(self) -> dict[str, str]:
        return {column.name: column.id for column in self}

    def find(self, name: str) -> TableColumn | None:
        """Takes today's name or the one in `renamed_from`, in any letter case."""
        return self._by_name.get(self._declared.todays_name(name) if self._declared else name)

    def by_id(self, column_id: str) -> TableColumn | None:
        """A column that a late rename has joined to another is found as that one."""
        return self._by_id.get(column_id) or self._once_named(column_id)

    def identify(self, names: Sequence[str]) -> dict[str, TableColumn]:
        """Says which column each name stands for in a file that has these names, whenever it was written.

        Say `id` was renamed to `old_id`, and the table has since got a new `id`. In a file that has `id` without
        `old_id`, `id` is the column now called `old_id`.
        """
        ids = self.former_names.assign_ids(names)
        found = {
            name: self._by_id.get(ids[name]) or self.find(name) or self._once_named(folded(name)) for name in names
        }
        return {name: column for name, column in found.items() if column}

    def for_fields(self, fields: Sequence[DeltaField], recorded: Mapping[str, str]) -> "Columns":
        """Gives an earlier version's columns, or the quarantine's, these names. `recorded` has their ids, if any."""
        names = [field["name"] for field in fields]
        identified = {} if recorded else self.identify(names)
        # Two names of one column get the ids that a late rename leaves them, by which `by_id` finds it again.
        uses = Counter(column.id for column in identified.values())
        doubled = {name: folded(name) for name, column in identified.items() if uses[column.id] > 1}
        ids = self.former_names.assign_ids(names, recorded, doubled)
        found = {name: self.by_id(ids[name]) for name in names} if recorded else identified
        new_names = {}
        for name in names:
            if column := found.get(name):
                new_names[name] = column.name
            elif name in self._by_name and (others := self.former_names.of(ids[name]) - {*map(folded, self.names)}):
                # The column has been dropped, and another has this name now.
                new_names[name] = min(others)
        changed = {name: new for name, new in new_names.items() if new.lower() != name.lower()}
        return Columns(fields, ids, changed, self.former_names, self._declared)

    def _once_named(self, name: str) -> TableColumn | None:
        return next((column for column in self if name in self.former_names.of(column.id)), None)


def columns_fingerprint(schema: Mapping[str, Any]) -> str:
    """It changes with the columns' names and types, and not with their descriptions."""
    return fingerprint(plain_schema(dict(schema)))[:12]
