"""Joins a pipeline file and those that it includes into one document, with each layer's defaults in its tables."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pipetree_assets.config.document import Documents, Mapping, as_mapping
from pipetree_assets.config.layers import defaults_of, over, with_defaults
from pipetree_assets.config.problems import KeyPath, Place, Problems, describe
from pipetree_assets.errors import ConfigError

RESERVED_KEYS = ("defaults", "systems", "notifications", "include", "vars")
YAML_ENDINGS = (".yaml", ".yml")
_MAX_NESTING = 32


class Joined:
    def __init__(self, problems: Problems) -> None:
        self._problems, self._documents = problems, Documents(problems)
        # Has `systems`, the main file's `defaults` and `notifications`, and `tables` under each layer.
        self.root = Mapping()
        self.layers: list[str] = []
        self.variables = Mapping()
        self.read: set[Path] = set()
        self._add(problems.file, {}, {})

    def _add(self, file: str, includers: dict[Path, str], inherited: dict[str, Mapping]) -> set[str]:
        """`inherited` has the layers' defaults so far. Gives the layers that have tables here or in a file below."""
        document = self._documents.read(file)
        if not isinstance(document, Mapping | None):
            raise ConfigError(f"{file}:1: a pipeline file is a mapping of layers, each with `tables`.")
        document, real = document or Mapping(), Path(file).expanduser().resolve()
        self.read.add(real)
        defaults, filled = dict(inherited), set()
        for key, value in document.items():
            place = document.places[key]
            if key in ("include", "vars") and isinstance(value, Mapping) and isinstance(value.get("tables"), Mapping):
                cause = f"no layer can have this name. Rename it, and give its `defaults` `table_schema: {key}`"
                self._problems.add((key,), cause, place)
                self._problems.raise_errors()
            if key not in RESERVED_KEYS:
                layer = self._layer(key, value, place)
                defaults[key] = over(inherited.get(key, Mapping()), defaults_of(key, layer, self._problems))
                filled |= {key} if self._add_tables(key, layer, defaults[key], place) else set()
            elif key != "include":
                self._add_section(key, value, place)
        for other, place in self._included(document):
            filled |= self._include(other, place, includers | {real: file}, defaults)
        for key in (key for key in document if defaults.get(key, {}) != inherited.get(key, {}) and key not in filled):
            cause = "reaches no table: it holds for this file and for those that it includes"
            self._problems.add((key, "defaults"), cause, document.places[key])
        return filled

    def _add_section(self, key: str, value: Any, place: Place) -> None:
        if key in ("systems", "vars"):
            into = self.variables if key == "vars" else self.root.entry(key, place)
            self._join(into, as_mapping(value, (key,), self._problems, place), (key,))
        elif place.file == self._problems.file:
            self.root.put(key, value, place)
        else:
            self._problems.add((key,), f"belongs in {self._problems.file}, not in a file that it includes", place)

    def _include(self, file: str, place: Place, includers: dict[Path, str], defaults: dict[str, Mapping]) -> set[str]:
        if (real := Path(file).expanduser().resolve()) in includers:
            cycle = [*list(includers.values())[list(includers).index(real) :], file]
            self._problems.add(("include",), f"these files include each other: {' -> '.join(cycle)}", place)
        elif len(includers) > _MAX_NESTING:
            self._problems.add(("include",), f"files are nested past the limit of {_MAX_NESTING} levels", place)
        elif real not in self.read:
            return self._add(file, includers, defaults)
        return set()

    def _included(self, document: Mapping) -> Iterator[tuple[str, Place]]:
        written = document.get("include")
        if written is None:
            return
        is_list = isinstance(written, list)
        for index, pattern in enumerate(written if is_list else [written]):
            place = written.places[index] if is_list else document.places["include"]
            if isinstance(pattern, str) and pattern.strip():
                yield from ((file, place) for file in self._matches(pattern, place))
            else:
                self._problems.add(("include",), f"takes paths such as `models/*.yaml`, not {describe(pattern)}", place)

    def _matches(self, pattern: str, place: Place) -> list[str]:
        found, ending = _files(pattern, place), os.path.splitext(pattern)[1]
        near = _files(pattern.removesuffix(ending) + ".*", place) if ending.lower() in YAML_ENDINGS else []
        missed = [file for file in near if file not in found and file.lower().endswith(YAML_ENDINGS)]
        if not found:
            hint = " Write paths with `/`." * ("\\" in pattern) or (f" There is {missed[0]}." if missed else "")
            hint = hint or f" For its files, write `{pattern.rstrip('/')}/*.yaml`." * (place.folder / pattern).is_dir()
            self._problems.add(("include",), f"`{pattern}` matches no file in {place.folder}.{hint}", place)
        elif missed and "*" in pattern:
            self._problems.warn(("include",), f"`{pattern}` leaves out {missed[0]}, whose ending differs", place)
        return found

    def _layer(self, name: str, data: Any, place: Place) -> Mapping:
        keys = ["tables", "defaults"]
        if data is not None and not (isinstance(data, Mapping) and (not data or data.keys() & keys)):
            hint = self._problems.nearest(name, RESERVED_KEYS)
            if hint or not isinstance(data, Mapping) or name == "tables":
                cause = f"a top-level key other than {', '.join(RESERVED_KEYS)} is a layer, which holds `tables`.{hint}"
                self._problems.add((name,), cause, place)
                return Mapping()
        for key in data or {}:
            if key not in keys:
                self._problems.add((name, key), self._problems.unknown_key(key, keys), data.places[key])
        return data or Mapping()

    def _add_tables(self, name: str, layer: Mapping, defaults: Mapping, place: Place) -> bool:
        tables = as_mapping(layer.get("tables"), (name, "tables"), self._problems, layer.places.get("tables", place))
        filled = Mapping()
        for table, data in tables.items():
            filled.put(table, with_defaults(defaults, data), tables.places[table])
        if name not in self.layers:
            self.layers.append(name)
        self._join(self.root.entry(name, place).entry("tables", place), filled, (name, "tables"))
        return bool(tables)

    def _join(self, into: Mapping, entries: Mapping, path: KeyPath) -> None:
        for key, value in entries.items():
            if key in into:
                self._problems.add((*path, key), f"is already declared at {into.places[key]}", entries.places[key])
            else:
                into.put(key, value, entries.places[key])


def _files(pattern: str, place: Place) -> list[str]:
    """Lists the matches as messages name them. A wildcard takes neither its own file nor hidden ones."""
    wanted, shown = Path(pattern).expanduser(), os.path.dirname(place.file)
    if os.path.isfile(place.folder / wanted):
        return [os.path.join(shown, wanted)]
    start, own = Path(wanted.anchor or place.folder), Path(place.file).expanduser().resolve()
    try:
        found = [file for file in start.glob(str(wanted).removeprefix(wanted.anchor)) if file.is_file()]
    except (ValueError, IndexError, OSError):
        return []
    kept = sorted(file for file in found if not file.name.startswith(".") and file.resolve() != own)
    return [str(file) if wanted.anchor else os.path.join(shown, file.relative_to(start)) for file in kept]
