"""`vars`: the values that logic asks for with `var()`."""

import os
import re
from collections import abc
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from pipetree_assets.config.document import Documents, Mapping, Plain
from pipetree_assets.config.problems import Problems
from pipetree_assets.config.values import check_deferred, is_deferred
from pipetree_assets.errors import ConfigError, did_you_mean

_REQUIRED: Any = object()
_KINDS = {bool: "`true` or `false`", (int, float): "a number", list: "a list such as `[a, b]`", dict: "a mapping"}


class _Fraction(float):
    """Shows as it was written, so that 1.10 does not turn into 1.1."""

    text: str

    def __repr__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Variables:
    declared: abc.Mapping[str, Any]
    # These win. One from a command line or the environment is `Plain`: it takes the type of the value it replaces.
    given: abc.Mapping[str, Any]

    @property
    def names(self) -> set[str]:
        return {*self.declared, *self.given}

    def only(self, names: set[str]) -> "Variables":
        return Variables(*({n: v for n, v in some.items() if n in names} for some in (self.declared, self.given)))

    def described(self) -> list[str]:
        """Spells each variable with its value and type, wherever that was set."""
        return [f"{name}={self._attempt(name)!r}" for name in sorted(self.names)]

    def _attempt(self, name: str) -> Any:
        try:
            return self.value(name, None)
        except ConfigError:
            # The logic's own default may give it another type. If not, the logic fails when it asks.
            return str(self.given[name])

    def value(self, name: str, default: Any = _REQUIRED) -> Any:
        standing = default if self.declared.get(name) is None else self.declared[name]
        value = self.given.get(name, standing)
        if value is _REQUIRED:
            hint = "" if name in self.declared else did_you_mean(str(name), self.names)
            raise ConfigError(f"the variable `{name}` has no value.{hint} Set it under `vars` or with --var")
        # A template may append to a list, which the next one must not see.
        return _like(standing, value, name) if isinstance(value, Plain) else deepcopy(value)


def read_variables(written: Mapping, given: abc.Mapping[str, Any], problems: Problems) -> Variables:
    declared, from_environment = {}, {}
    for name, value in written.items():
        try:
            if is_deferred(value):
                if "secret" in check_deferred(value):
                    raise ValueError("can't be a secret, since it becomes part of the logic and its messages")
                if value["env"] in os.environ:
                    from_environment[name] = Plain(os.environ[value["env"]])
                value = value.get("default")
            declared[name] = typed_value(value)
        except ValueError as error:
            problems.add(("vars", name), str(error), written.places[name])
    return Variables(declared, {**from_environment, **given})


def typed_value(value: Any) -> Any:
    """Only what is plainly a number becomes one: `0815` stays text."""
    if isinstance(value, dict):
        return {key: typed_value(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(typed_value, value))
    if not isinstance(value, Plain):
        return value
    if value.lower() in ("yes", "no", "on", "off"):
        raise ValueError(f"`{value}` could be text or a boolean. Put it in quotes, or write `true` or `false`")
    if value.lower() in ("true", "false"):
        return value.lower() == "true"
    if not re.fullmatch(r"-?(0|[1-9][0-9]{0,99})(\.[0-9]+)?", value):
        return str(value)
    if "." not in value:
        return int(value)
    number = _Fraction(value)
    number.text = str(value)
    return number


def _like(standing: Any, text: Plain, name: str) -> Any:
    if isinstance(standing, str):
        return str(text)
    try:
        is_nested = text.lstrip().startswith(("[", "{"))
        value = typed_value(Documents(Problems(name)).parse(f"--var {name}", text.encode()) if is_nested else text)
    except ValueError as error:
        raise ConfigError(f"the variable `{name}`: {error}") from None
    if (wanted := _kind(standing)) not in (None, _kind(value)):
        raise ConfigError(f"the variable `{name}` is {wanted}, not `{text}`")
    return value


def _kind(value: Any) -> str | None:
    return next((words for kind, words in _KINDS.items() if isinstance(value, kind)), None)  # type: ignore[arg-type]
