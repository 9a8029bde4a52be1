"""Stores a source reader's memory so that a commit writes what is new in it, not all of it.

The memory of a landing folder has an entry for every file ever read. Entries are therefore kept in layers: files that
never change, oldest first, and on top of them the few newest entries, which are in the state file itself.

    layer 1     {"files": {"a.csv": "1", "b.csv": "1"}}
    state file  {"files": {"b.csv": "2", "c.csv": "1"}}
    memory      {"files": {"a.csv": "1", "b.csv": "2", "c.csv": "1"}}

A new layer absorbs those below it that are not twice its size. So there are few layers, and an entry is written
again only a logarithmic number of times.
"""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from pipetree_assets.storage import Location
from pipetree_assets.table.state.model import State

_MAX_ENTRIES_IN_STATE = 100

_Memory = Mapping[str, Any]


@dataclass(frozen=True)
class SourceFiles:
    """The layers that one state names."""

    state_folder: Location
    # By path below the state folder, oldest first.
    layers: Mapping[str, _Memory]

    def unpack(self, stored: State) -> State:
        """Takes the state as its file has it, and gives it with the whole memory."""
        return replace(stored, source=_overlay([*self.layers.values(), stored.source]))

    def pack(self, state: State, new_folder: str) -> State:
        """Gives the next state as its file is to have it. A layer that it needs is written to `new_folder`."""
        layers = dict(self.layers)
        below = _overlay(layers.values())
        # A layer can't take an entry away, as `--init` and rollback do.
        if not _has_all_keys(state.source, below):
            layers, below = {}, {}
        newest = _changes(state.source, below)
        if _count(newest) <= _MAX_ENTRIES_IN_STATE:
            return replace(state, source=newest, source_files=list(layers))
        layer = {key: entries for key, entries in newest.items() if isinstance(entries, dict)}
        rest = {key: value for key, value in newest.items() if key not in layer}
        while layers and _count(next(reversed(layers.values()))) < 2 * _count(layer):
            layer = _overlay([layers.popitem()[1], layer])
        path = f"{new_folder}/source.json"
        (self.state_folder / path).create(json.dumps(layer, separators=(",", ":")).encode())
        return replace(state, source=rest, source_files=[*layers, path])


def _overlay(layers: Iterable[_Memory]) -> dict[str, Any]:
    memory: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            if isinstance(value, dict):
                memory.setdefault(key, {}).update(value)
            else:
                memory[key] = value
    return memory


def _has_all_keys(memory: _Memory, below: _Memory) -> bool:
    return all(isinstance(memory.get(key), dict) and known.keys() <= memory[key].keys() for key, known in below.items())


def _changes(memory: _Memory, below: _Memory) -> dict[str, Any]:
    changes = dict(memory)
    for key, known in below.items():
        changes[key] = {name: value for name, value in memory[key].items() if name not in known or known[name] != value}
    return changes


def _count(memory: _Memory) -> int:
    return sum(len(entries) for entries in memory.values() if isinstance(entries, dict))
