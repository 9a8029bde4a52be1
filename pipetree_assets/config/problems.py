"""Collects what is wrong with a pipeline file, so that all of it is reported at once."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from pipetree_assets.errors import ConfigError, did_you_mean
from pipetree_assets.redaction import MASK, Redactor, is_password_key

KeyPath = tuple[str | int, ...]
Model = TypeVar("Model", bound=BaseModel)

MAX_SHOWN = 200
_MAX_COLLECTED = 5000
# Finding the nearest name takes time in proportion to the file.
_MAX_HINTS = 50
_MAX_CAUSE = 1000
_EXPECTED = {
    "string": "text",
    "path": "a path",
    "list": "a list",
    "dict": "a mapping of keys to values",
    "model": "a mapping of keys to values",
    "bool": "`true` or `false`",
    "int": "a whole number",
    "float": "a number such as 0.5",
}


class Place(NamedTuple):
    # As the user would name it, from the folder in which the command runs.
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    @property
    def path(self) -> Path:
        return Path(self.file).expanduser().absolute()

    @property
    def folder(self) -> Path:
        """Relative paths that are written at this place start in this folder."""
        return self.path.parent


@dataclass(frozen=True, order=True)
class _Problem:
    in_other_file: bool
    place: Place
    text: str


class Problems:
    def __init__(self, file: str) -> None:
        self.file = file
        # The document in which key paths are looked up for their places.
        self.root: Any = None
        self.start = Place(file, 1)
        self.warnings: list[str] = []
        self._errors: set[_Problem] = set()
        self._hints = 0

    @property
    def has_errors(self) -> bool:
        return bool(self._errors)

    def add(self, path: KeyPath, cause: str, place: Place | None = None) -> None:
        self._errors.add(self._problem(path, cause, place))
        if len(self._errors) == _MAX_COLLECTED:
            self.raise_errors()

    def warn(self, path: KeyPath, cause: str, place: Place | None = None) -> None:
        self.warnings.append(self._problem(path, cause, place).text)

    def nearest(self, word: str, known: Iterable[str]) -> str:
        self._hints += 1
        return did_you_mean(word[:200], known) if self._hints <= _MAX_HINTS else ""

    def place_of(self, path: KeyPath) -> Place:
        """Returns the place of the key, or of the nearest key above it that exists."""
        node, place = self.root, self.start
        for key in path:
            if key not in getattr(node, "places", ()) or (isinstance(node, dict) and key not in node):
                break
            node, place = node[key], node.places[key]
        return place

    def raise_errors(self) -> None:
        texts = [problem.text for problem in sorted(self._errors)]
        if len(texts) > 1:
            rest = [f"and {len(texts) - MAX_SHOWN} more"] if len(texts) > MAX_SHOWN else []
            count = f"at least {len(texts)}" if len(texts) == _MAX_COLLECTED else len(texts)
            raise ConfigError("\n  ".join([f"{self.file} has {count} problems:", *texts[:MAX_SHOWN], *rest]))
        if texts:
            raise ConfigError(texts[0])

    def validate(self, model: type[Model], data: Any, path: KeyPath) -> tuple[Model | None, set[str]]:
        """Returns the object, or None and the keys that are at fault."""
        try:
            return model.model_validate(data), set()
        except ValidationError as failure:
            errors = failure.errors(include_url=False)
        for error in errors:
            location = tuple(key for key in error["loc"] if key != "[key]")
            if error["type"] == "extra_forbidden" and (section := _section_with(model, location)):
                self.add((*path, *location), f"unknown key here. It belongs under `{section}`")
                continue
            self.add((*path, *location), self.explain(error, _keys_at(model, location[:-1])))
        return None, {str(error["loc"][0]) for error in errors if error["loc"]}

    def explain(self, error: Any, known_keys: list[str]) -> str:
        """Puts one of pydantic's errors in the file's own terms."""
        kind, value, context = error["type"], error["input"], error.get("ctx", {})
        if kind == "extra_forbidden":
            return self.unknown_key(error["loc"][-1], known_keys)
        if kind == "missing":
            return "this key is required"
        if kind == "value_error":
            return str(context["error"])
        if kind == "too_short":
            return "must not be empty"
        if kind in ("enum", "literal_error"):
            choices = context["expected"].replace("'", "`")
            hint = self.nearest(value, choices.split("`")[1::2]) if isinstance(value, str) else ""
            return f"must be {choices}, not {describe(value)}.{hint}"
        if expected := _EXPECTED.get(kind.partition("_")[0]):
            fix = f" Write `[{value}]`." if kind == "list_type" and isinstance(value, str) else ""
            return f"must be {expected}, not {describe(value)}.{fix}"
        return f"{error['msg'].replace('Input should', 'must')}, not {describe(value)}"

    def unknown_key(self, key: str, known: Iterable[str]) -> str:
        names = list(known)
        return f"unknown key.{self.nearest(key, names) or ' The keys here are: ' + ', '.join(names)}"

    def _problem(self, path: KeyPath, cause: str, place: Place | None) -> _Problem:
        place = place or self.place_of(path)
        keys = "".join(f"[{key}]" if isinstance(key, int) else f".{key[:200]}" for key in path).removeprefix(".")
        cause = _without_passwords(path, cause)
        if len(cause) > _MAX_CAUSE:
            cause = f"{cause[: _MAX_CAUSE // 2]} ... {cause[-_MAX_CAUSE // 2 :]}"
        stop = "" if cause.endswith((".", "?")) else "."
        text = f"{place}: {keys + ': ' if keys else ''}{cause}{stop}"
        shown = text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
        return _Problem(place.file != self.file, place, shown)


def describe(value: Any) -> str:
    if isinstance(value, dict | list):
        return "a mapping" if isinstance(value, dict) else "a list"
    return "empty" if value in (None, "") else f"`{value}`"


def _without_passwords(path: KeyPath, cause: str) -> str:
    if path[:1] == ("systems",) and path[2:] and (path[-1] == "auth" or is_password_key(path[-1])):
        cause = re.sub(r"not `.*`", f"not {MASK}", cause, flags=re.DOTALL)
    return Redactor()(cause)


def _section_with(model: Any, location: KeyPath) -> str | None:
    """Returns the sibling that has this key, as when a line is indented too little."""
    *above, key = location
    return next((name for name in _keys_at(model, (*above,)) if key in _keys_at(model, (*above, name))), None)


def _keys_at(model: Any, location: KeyPath) -> list[str]:
    for key in location:
        if isinstance(key, str) and key in getattr(model, "model_fields", ()):
            model = model.model_fields[key].annotation
            model = next((inner for inner in get_args(model) if hasattr(inner, "model_fields")), model)
    return list(getattr(model, "model_fields", ()))
