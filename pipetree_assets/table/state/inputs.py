"""What a table, or one of its days, was built from, and the one comparison that says why it must be built again.

    stored                         now                            causes
    logic 3f, orders at a1         logic 3f, orders at b2         the parent orders
    logic 3f, `since` is 7c        logic 90, `since` is e4        the variable `since`
    logic 3f, client at c1         logic 3f, customer at c1       none: it is the same table, under a new name

Parents are known by their ids, also inside the logic's fingerprint, so a rename is no cause.
"""

from collections.abc import Collection, Iterator, Mapping
from enum import StrEnum
from typing import Any, NamedTuple


class Changed(StrEnum):
    """Each kind of input that can differ, in the words of a run's report."""

    UNKNOWN = "it is not known what the stored rows were computed from"
    LOGIC = "the logic or the table's keys have changed"
    VARIABLE = "the variable `{name}` has changed"
    ENGINE = "the engine has changed"
    SOURCE = "the source has changed"
    PARENT = "{name} has changed"
    NEW_PARENT = "{name} is a new parent"
    REBUILT_PARENT = "{name} was dropped and built again"
    IGNORED_PARENT = "{name} has changed, which ignore_changes passes over"


class Cause(NamedTuple):
    what: Changed
    # A parent's or a variable's name.
    name: str = ""

    def __str__(self) -> str:
        return self.what.format(name=self.name)


class ParentInput(NamedTuple):
    id: str
    # The name that the parent had then. It finds a parent that was dropped and built again, which has another id.
    name: str
    # The parent's data version. A day that sees only some days of the parent has a fingerprint of theirs.
    data_version: str
    # A day that sees only some days of the parent also depends on its columns. This is their fingerprint.
    columns: str = ""
    # Only a parent in `ignore_changes` has this. The day then follows the parent's epoch, and not its data version.
    epoch: str | None = None

    def at(self, data_version: str) -> "ParentInput":
        return ParentInput(self.id, self.name, data_version, self.columns, self.epoch)


class Inputs(NamedTuple):
    """This is a tuple, because a state may hold thousands of them."""

    # A fingerprint of the table's keys and of its logic as rendered. None: unknown.
    logic: str | None = None
    # The name of each variable that the logic asks for, and a fingerprint of its value. They count through `logic`.
    variables: tuple[tuple[str, str], ...] = ()
    # A fingerprint of the code as it is written, without ids or values. It tells an edit from those two.
    written: str = ""
    # How the rows were computed. See `EngineStamps`.
    engine: str = ""
    # A fingerprint of the source's listing. For a day that is known only from the batch, a fingerprint of its rows.
    source: str | None = None
    parents: tuple[ParentInput, ...] = ()
    # Whether the same inputs prove that a run would change nothing. They don't if the logic reads the clock, say, or
    # if days were left out, or if another program has written the table.
    is_conclusive: bool = False
    # The next refresh needs these two, and they are no cause to build. The first is a fingerprint of the checks and
    # the erased keys, if all rows passed the checks. The second has the columns by which the logic falls into slices.
    passed_checks: str | None = None
    sliced_by: tuple[str, ...] = ()
    # The hash that an earlier format stored in place of all this, until `former_inputs.py` has recognised it.
    former_hash: str | None = None

    @property
    def is_known(self) -> bool:
        """A table that was imported, or that format 1 stored, has no inputs of its logic."""
        return bool(self.logic or self.parents)

    def causes_since(self, then: "Inputs", engines: Collection[str] | None) -> list[Cause]:
        """Says why rows built from `then` are out of date. `engines` are those whose rows may stay; None is any."""
        causes = [] if then.logic and then.is_conclusive and self.is_conclusive else [Cause(Changed.UNKNOWN)]
        if then.logic not in (None, self.logic):
            causes += self._causes_in_logic(then)
        if engines is not None and then.engine not in engines:
            causes.append(Cause(Changed.ENGINE))
        if then.source != self.source:
            causes.append(Cause(Changed.SOURCE))
        return causes if then.parents == self.parents else [*causes, *self._causes_in_parents(then)]

    def _causes_in_logic(self, then: "Inputs") -> list[Cause]:
        """The fingerprint also changes with a variable's value and a parent's id, and neither is an edit."""
        values = dict(then.variables)
        causes = [Cause(Changed.VARIABLE, name) for name, value in self.variables if values.get(name, value) != value]
        is_explained = causes or any(cause.what is Changed.REBUILT_PARENT for cause in self._causes_in_parents(then))
        return causes if is_explained and then.written == self.written else [Cause(Changed.LOGIC), *causes]

    def _causes_in_parents(self, then: "Inputs") -> Iterator[Cause]:
        for now in self.parents:
            if (was := then.parent(now.id, now.name)) is None:
                yield Cause(Changed.NEW_PARENT, now.name)
            elif was.id != now.id:
                yield Cause(Changed.REBUILT_PARENT, now.name)
            elif (was.columns, was.epoch) != (now.columns, now.epoch):
                yield Cause(Changed.PARENT, now.name)
            elif was.data_version != now.data_version:
                yield Cause(Changed.PARENT if now.epoch is None else Changed.IGNORED_PARENT, now.name)

    def parent(self, table_id: str, name: str) -> ParentInput | None:
        by_id = (parent for parent in self.parents if parent.id == table_id)
        return next(by_id, None) or next((parent for parent in self.parents if parent.name == name), None)

    def taken_from(self, table_id: str, name: str) -> list[str]:
        """Gives the data version of that parent which was last taken in, or else those of the parents without ids."""
        parent = self.parent(table_id, name)
        return [parent.data_version] if parent else [each.data_version for each in self.parents if not each.id]

    def of_day(self, source: str | None, parents: tuple[ParentInput, ...]) -> "Inputs":
        """Gives the inputs of one day that has this logic and engine."""
        return Inputs(self.logic, engine=self.engine, source=source, parents=parents, is_conclusive=True)

    def with_logic_of(self, other: "Inputs") -> "Inputs":
        return self._replace(logic=other.logic, variables=other.variables, written=other.written, former_hash=None)

    def in_doubt(self) -> "Inputs":
        """The rows were changed in some other way than by building them, so these inputs no longer explain them."""
        return self._replace(is_conclusive=False)

    def to_json(self) -> dict[str, Any]:
        fields = self._asdict() | {"parents": [_without_defaults(parent) for parent in self.parents]}
        return {name: value for name, value in fields.items() if value}

    @staticmethod
    def of(fields: Mapping[str, Any]) -> "Inputs":
        return Inputs(**fields)._replace(
            variables=tuple(map(tuple, fields.get("variables", ()))),
            parents=tuple(ParentInput(**parent) for parent in fields.get("parents", ())),
            sliced_by=tuple(fields.get("sliced_by", ())),
        )


def _without_defaults(parent: ParentInput) -> dict[str, Any]:
    return {name: value for name, value in parent._asdict().items() if value != parent._field_defaults.get(name, ...)}


class DayPacking:
    """Keeps the state of thousands of days small, by storing once what their inputs have in common.

    A day is stored as `[place, own hash, data version of each parent...]`, where `place` is an index into `shared`.
    """

    def __init__(self, shared: Collection[Mapping[str, Any]] = ()) -> None:
        self._shared = list(map(Inputs.of, shared))
        self._places: dict[Inputs, int] = {}

    def pack(self, inputs: Inputs) -> list[Any]:
        parents = tuple(parent.at("") for parent in inputs.parents)
        shared = inputs._replace(source=None, former_hash=None, parents=parents)
        place = self._places.setdefault(shared, len(self._places))
        own = inputs.source if inputs.logic else inputs.former_hash
        return [place, own, *(parent.data_version for parent in inputs.parents)]

    def unpack(self, packed: list[Any]) -> Inputs:
        place, own, *versions = packed
        shared = self._shared[place]
        if shared.logic is None:
            return Inputs(former_hash=own)
        pairs = zip(shared.parents, versions, strict=True)
        parents = tuple([parent.at(version) for parent, version in pairs]) if versions else ()
        return shared.of_day(own, parents)

    @property
    def shared(self) -> list[dict[str, Any]]:
        """What the days that were packed have in common."""
        return [inputs.to_json() for inputs in self._places]
