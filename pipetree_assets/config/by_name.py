"""Spark and Delta match the names of columns in any letter case. This is the one type that does so for us."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Protocol, TypeVar

V = TypeVar("V")


class _HasName(Protocol):
    @property
    def name(self) -> str: ...


_Named = TypeVar("_Named", bound=_HasName)


class ByName(Mapping[str, V]):
    """A mapping that finds a key in any letter case, and iterates over the keys as they were spelled."""

    def __init__(self, items: Iterable[tuple[str, V]] = ()) -> None:
        self._items = {name.lower(): (name, value) for name, value in items}

    def __getitem__(self, name: str) -> V:
        return self._items[name.lower()][1]

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name.lower() in self._items

    def __iter__(self) -> Iterator[str]:
        return (name for name, _ in self._items.values())

    def __len__(self) -> int:
        return len(self._items)


def by_name(things: Iterable[_Named]) -> ByName[_Named]:
    return ByName((thing.name, thing) for thing in things)


def spellings(names: Iterable[str]) -> ByName[str]:
    """Serves as a set of names too: `spellings(["Id"])["ID"]` is `Id`."""
    return ByName((name, name) for name in names)
