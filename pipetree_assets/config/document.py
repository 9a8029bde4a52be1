"""A YAML file as dictionaries, lists and text that know their places.

Scalars stay text, so that `on`, `no` and `0815` mean what they say: the model converts those that it wants as numbers
or booleans. The tree is built from the parser's events, so that the limits hold before anything is expanded.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from pipetree_assets.config.problems import KeyPath, Place, Problems, describe
from pipetree_assets.errors import ConfigError
from pipetree_assets.redaction import MASK, is_password_key

MAX_BYTES = 16 * 2**20
MAX_NODES = 1_000_000
MAX_DEPTH = 64
_NULLS = frozenset(["", "~", "null", "Null", "NULL"])
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_STANDARD_TAG = "tag:yaml.org,2002:"
_SYNTAX_HINTS = {
    "mapping values are not allowed": "Check the indentation, and put quotes around a value that holds `: `.",
    "cannot start any token": "Indent with spaces, not tabs. Quote a value that starts with `@`, `%` or a backtick.",
    "tab character": "Indent with spaces, not tabs.",
    "escape character": "In double quotes a backslash starts an escape: use `/` in paths, or single quotes.",
    "expected hexdecimal": "In double quotes a backslash starts an escape: use `/` in paths, or single quotes.",
    "expected ',' or": "Inside `{...}` and `[...]`, put quotes around a value that holds `{`, `[` or `,`.",
    "expected key": "Check the indentation, and that quotes enclose a whole value.",
    "expected alphabetic": "Put quotes around a value that starts with `*` or `&`.",
}


class Plain(str):
    """A scalar without quotes, which YAML might read as a number, a boolean or null."""

    __slots__ = ()


class Mapping(dict[str, Any]):
    __slots__ = ("places",)

    def __init__(self) -> None:
        self.places: dict[str, Place] = {}

    def put(self, key: str, value: Any, place: Place) -> None:
        self[key], self.places[key] = value, place

    def entry(self, key: str, place: Place) -> "Mapping":
        """Returns the mapping under the key, which is added if there is none."""
        if key not in self:
            self.put(key, Mapping(), place)
        return self[key]


class Sequence(list[Any]):
    __slots__ = ("places",)

    def __init__(self) -> None:
        self.places: dict[int, Place] = {}


class _Anchor(NamedTuple):
    """An anchored value, and its size with every alias expanded."""

    value: Any
    nodes: int
    characters: int
    depth: int


class Documents:
    """Reads files, whose limits hold for all of them together."""

    def __init__(self, problems: Problems) -> None:
        self.problems, self.file = problems, problems.file
        self._anchors: dict[str, _Anchor] = {}
        self._nodes = self._characters = self._deepest = 0

    def read(self, file: str) -> Any:
        """Raises `ConfigError` if the file can't be read at all, and adds lesser faults to the problems."""
        try:
            with Path(file).expanduser().open("rb") as stream:
                content = stream.read(MAX_BYTES + 1)
        except OSError as error:
            raise ConfigError(f"{file}: the pipeline file can't be read: {error.strerror}") from None
        if len(content) > MAX_BYTES:
            raise ConfigError(f"{file}: the file is over the limit of 16 MB")
        return self.parse(file, content)

    def parse(self, file: str, content: bytes) -> Any:
        self.file, self._anchors = file, {}
        try:
            return self._build(content)
        except yaml.reader.ReaderError as error:
            line = content.count(b"\n", 0, error.position) + 1
            raise self._fatal(line, f"{error.reason}. Save the file as UTF-8 text") from None
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            start = f" {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
            hint = next((f" {hint}" for words, hint in _SYNTAX_HINTS.items() if words in str(error.problem)), "")
            raise ConfigError(f"{file}:{line}: not valid YAML: {error.problem}{start}.{hint}") from None

    def _build(self, content: bytes) -> Any:
        document, events = None, yaml.parse(content, _LOADER)
        for event in events:
            if isinstance(event, yaml.NodeEvent) and (value := nullable(self._value(event, events, ()))) is not None:
                if document is not None:
                    raise self._fatal(_line(event), "a second YAML document starts here. Remove the `---` above it")
                document = value
        return document

    def _value(self, event: Any, events: Iterator[Any], path: KeyPath) -> Any:
        """Reads the value that starts with this event, and remembers it if it has an anchor."""
        if isinstance(event, yaml.AliasEvent):
            if (anchor := self._anchors.get(str(event.anchor))) is None:
                shown = _shown(f"&{event.anchor}", path)
                raise self._fatal(_line(event), f"no anchor `{shown}` ends above. If this is text, put it in quotes")
            self._count(event, anchor.nodes, anchor.characters, len(path) + anchor.depth)
            return anchor.value
        if not event.anchor:
            return self._written(event, events, path)
        nodes, characters, deepest, self._deepest = self._nodes, self._characters, self._deepest, 0
        value = self._written(event, events, path)
        size = self._nodes - nodes, self._characters - characters, self._deepest - len(path)
        self._anchors[event.anchor], self._deepest = _Anchor(value, *size), max(deepest, self._deepest)
        return value

    def _written(self, event: Any, events: Iterator[Any], path: KeyPath) -> Any:
        if event.tag and (not event.tag.startswith(_STANDARD_TAG) or "python" in event.tag):
            cause = f"the YAML tag `{_shown(event.tag, path)}` has no meaning here. If it is text, put it in quotes"
            raise self._fatal(_line(event), cause)
        if isinstance(event, yaml.ScalarEvent):
            self._count(event, 1, len(event.value), len(path))
            is_text = event.tag == f"{_STANDARD_TAG}str" or (event.style and not event.tag)
            return event.value if is_text else Plain(event.value)
        self._count(event, 1, 0, len(path) + 1)
        if isinstance(event, yaml.MappingStartEvent):
            return self._mapping(events, path)
        items = Sequence()
        while not isinstance(event := next(events), yaml.SequenceEndEvent):
            items.places[len(items)] = Place(self.file, _line(event))
            items.append(self._value(event, events, (*path, len(items))))
        return items

    def _mapping(self, events: Iterator[Any], path: KeyPath) -> Mapping:
        mapping = Mapping()
        while not isinstance(event := next(events), yaml.MappingEndEvent):
            place = Place(self.file, _line(event))
            if not isinstance(written := self._value(event, events, (*path, len(mapping))), str):
                raise self._fatal(place.line, "a key must be text. Put quotes around a value that starts with `{`")
            key = str(written)
            value = self._value(next(events), events, (*path, key))
            if key in mapping:
                cause = f"the key is given twice, first on line {mapping.places[key].line}"
                self.problems.add((*path, key), cause, place)
            else:
                mapping.put(key, nullable(value), place)
        merged = mapping.pop("<<", [])
        for other in merged if isinstance(merged, list) else [merged]:
            if not isinstance(other, Mapping):
                raise self._fatal(mapping.places["<<"].line, "`<<` takes a mapping or a list of mappings")
            for key, value in other.items():
                if key not in mapping:
                    mapping.put(key, value, other.places[key])
        return mapping

    def _count(self, event: Any, nodes: int, characters: int, depth: int) -> None:
        self._nodes += nodes
        self._characters += characters
        self._deepest = max(self._deepest, depth)
        if self._nodes > MAX_NODES:
            raise self._fatal(_line(event), "the file expands past the limit of a million nodes")
        if self._characters > MAX_BYTES:
            raise self._fatal(_line(event), "the file expands past the limit of 16 MB")
        if depth > MAX_DEPTH:
            raise self._fatal(_line(event), f"the file is nested past the limit of {MAX_DEPTH} levels")

    def _fatal(self, line: int, cause: str) -> ConfigError:
        return ConfigError(f"{self.file}:{line}: {cause}.")


def nullable(value: Any) -> Any:
    return None if isinstance(value, Plain) and value in _NULLS else value


def _line(event: Any) -> int:
    return event.start_mark.line + 1


def _shown(text: str, path: KeyPath) -> str:
    """YAML takes a password that starts with `!` or `*` for a tag or an alias."""
    return MASK if any(map(is_password_key, path[-1:])) else text


def as_mapping(data: Any, path: KeyPath, problems: Problems, place: Place | None = None) -> Mapping:
    """Null counts as an empty mapping. So does any other value, which is reported."""
    if not isinstance(data, Mapping | None):
        problems.add(path, f"must be a mapping of keys to values, not {describe(data)}", place)
    return data if isinstance(data, Mapping) else Mapping()
